//! What version a cluster has and which APIs it serves: as its API server says, or as its files show.

use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::Mutex;

use super::api_server::{Access, Connection, Failure};
use crate::kinds::Identity;
use crate::manifest::Tree;
use crate::model::Capabilities;

/// How long a server goes by one answer.
const FRESH_FOR: Duration = Duration::from_secs(10);

impl Connection {
    pub async fn capabilities(&self) -> anyhow::Result<Capabilities> {
        let answer = tokio::time::timeout(self.request_timeout, self.discover()).await;
        let answer = answer.map_err(|_| Failure::Silent(self.request_timeout)).and_then(|answer| Ok(answer?));
        answer.with_context(|| format!("cannot ask {} for its version and APIs", self.url))
    }

    async fn discover(&self) -> kube::Result<Capabilities> {
        let client = &self.client;
        let (version, core, groups) = futures::future::try_join3(
            client.apiserver_version(),
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated(),
        )
        .await?;
        let mut capabilities = Capabilities { kube_version: Some(version.git_version), ..Capabilities::default() };
        for group in core.items.into_iter().chain(groups.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in group.versions {
                let api_version = format!("{name}/{}", version.version.unwrap_or_default());
                for kind in version.resources.into_iter().filter_map(|resource| resource.response_kind?.kind) {
                    capabilities.add_kind(api_version.trim_start_matches('/'), &kind);
                }
            }
        }
        Ok(capabilities)
    }
}

/// Adds what one object of a dump shows: a custom resource its own API, and a definition those that it serves.
pub(super) fn note_object(capabilities: &mut Capabilities, identity: Identity<'_>, object: &Tree) {
    if identity.kind == "CustomResourceDefinition"
        && let Some((group, kind)) = object.text_at(&["spec", "group"]).zip(object.text_at(&["spec", "names", "kind"]))
    {
        for version in object.at(&["spec", "versions"]).map_or(&[][..], Tree::items) {
            if let Some(name) = version.text_at(&["name"])
                && version.get("served").is_some_and(|served| served.to_json() == true)
            {
                capabilities.add_kind(&format!("{group}/{name}"), kind);
            }
        }
    } else if identity.is_custom()
        && let Some(api_version) = object.text_at(&["apiVersion"])
    {
        capabilities.add_kind(api_version, identity.kind);
    }
}

/// Asks on behalf of a server's callers, at most once in a while however many they are.
pub struct Discovery {
    access: Access,
    latest: Mutex<Option<(Instant, Result<Capabilities, String>)>>,
}

impl Discovery {
    pub fn new(access: Access) -> Self {
        Self { access, latest: Mutex::new(None) }
    }

    pub async fn capabilities(&self) -> Result<Capabilities, String> {
        let mut latest = self.latest.lock().await;
        if let Some((_, answer)) = latest.as_ref().filter(|(asked, _)| asked.elapsed() < FRESH_FOR) {
            return answer.clone();
        }
        let answer =
            async { self.access.connect().await?.capabilities().await }.await.map_err(|cause| format!("{cause:#}"));
        *latest = Some((Instant::now(), answer.clone()));
        answer
    }
}
