//! What version a cluster has and which APIs it serves: as its API server says, or as its files show.

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::connection::{Connection, JSON};
use crate::kinds::{Identity, add_defined_kinds};
use crate::manifest::Tree;
use crate::model::{ApiResource, Capabilities};

/// How long a server goes by one answer.
const FRESH_FOR: Duration = Duration::from_secs(10);

/// It names every kind in one answer. A server that is too old for it names only the groups.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// `None` if the API server does not say, which leaves the kubelets' versions to go by.
pub async fn version(connection: &Connection) -> Option<String> {
    let answer: Json = serde_json::from_slice(&connection.get("/version", JSON).await.ok()?).ok()?;
    answer["gitVersion"].as_str().map(str::to_owned)
}

pub async fn capabilities(connection: &Connection) -> anyhow::Result<Capabilities> {
    let get = async |path: &str, accept: &str| -> anyhow::Result<Json> {
        Ok(serde_json::from_slice(&connection.get(path, accept).await?)?)
    };
    let answers =
        futures::future::try_join3(get("/version", JSON), get("/api", AGGREGATED), get("/apis", AGGREGATED)).await;
    let (version, core, groups) =
        answers.with_context(|| format!("cannot ask {} for its version and APIs", connection.url))?;
    let mut capabilities =
        Capabilities { kube_version: version["gitVersion"].as_str().map(str::to_owned), ..Capabilities::default() };
    for group in items(&core["items"]).iter().chain(items(&groups["items"])) {
        for version in items(&group["versions"]) {
            let group_name = group["metadata"]["name"].as_str().unwrap_or("");
            let api_version = format!("{}/{}", group_name, version["version"].as_str().unwrap_or(""));
            let api_version = api_version.trim_start_matches('/');
            for resource in items(&version["resources"]) {
                let Some(kind) = resource["responseKind"]["kind"].as_str() else { continue };
                capabilities.add_kind(api_version, kind);
                let has_verb = |verb: &str| items(&resource["verbs"]).iter().any(|known| known == verb);
                let described = ApiResource {
                    plural: resource["resource"].as_str().unwrap_or_default().to_owned(),
                    is_namespaced: resource["scope"] == "Namespaced",
                    is_stored: ["get", "create", "patch"].into_iter().all(has_verb),
                };
                // OpenShift has a second resource of some kinds, which only takes a create.
                if described.is_stored || !capabilities.resources.contains_key(&format!("{api_version}/{kind}")) {
                    capabilities.resources.insert(format!("{api_version}/{kind}"), described);
                }
            }
        }
    }
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    capabilities
        .api_versions
        .extend(versions.filter_map(|version| version["groupVersion"].as_str()).map(str::to_owned));
    Ok(capabilities)
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Adds what one object of a dump shows: a custom resource its own API, and a definition those that it serves.
pub(super) fn note_object(capabilities: &mut Capabilities, identity: Identity<'_>, object: &Tree) {
    if identity.kind == "CustomResourceDefinition" {
        add_defined_kinds(capabilities, object);
    } else if identity.is_custom()
        && let Some(api_version) = object.text_at(&["apiVersion"])
    {
        capabilities.add_kind(api_version, identity.kind);
    }
}

/// Asks on behalf of a server's callers, at most once in a while however many they are.
pub struct Discovery {
    connection: Connection,
    latest: Mutex<Option<(Instant, Result<Capabilities, String>)>>,
}

impl Discovery {
    pub fn new(connection: Connection) -> Self {
        Self { connection, latest: Mutex::new(None) }
    }

    pub async fn capabilities(&self) -> Result<Capabilities, String> {
        let mut latest = self.latest.lock().await;
        if let Some((_, answer)) = latest.as_ref().filter(|(asked, _)| asked.elapsed() < FRESH_FOR) {
            return answer.clone();
        }
        let answer = capabilities(&self.connection).await.map_err(|cause| format!("{cause:#}"));
        *latest = Some((Instant::now(), answer.clone()));
        answer
    }
}
