//! Finding a cluster as kubectl does, and listing its objects. Every request here is a GET.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use hyper::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::{convert, kinds};
use crate::index::{Cluster, Coverage, Interner};
use crate::kinds::{Kind, Object};
use crate::manifest::{Tree, for_each_document};
use crate::model::Key;
use crate::place::Rules;

const PAGE_SIZE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// kubectl's connection flags.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
    /// For each page of a list.
    pub request_timeout: Duration,
}

impl Access {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)
                    .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options)
                    .await
                    .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?
            }
            None => match Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(cause) => Config::incluster().ok().filter(|_| self.context.is_none()).with_context(|| {
                    format!("no cluster: {cause}. Use --kubeconfig, --from FILE, --remote URL or --demo")
                })?,
            },
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = false;
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        let url = config.cluster_url.to_string();
        let client = Client::try_from(config).with_context(|| format!("cannot set up a client for {url}"))?;
        Ok(Connection { client, url, request_timeout: self.request_timeout })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message} ({code})")]
    Refused { code: u16, message: String },
    #[error("no answer in {} s", .0.as_secs())]
    Silent(Duration),
    #[error("{0}")]
    Broken(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// What is known of `kind` after this failure to list it, if Berth can go on without it.
    pub(super) fn coverage(&self, kind: Kind) -> Option<Coverage> {
        match self.code() {
            _ if kind == Kind::Node => None,
            Some(403) => Some(Coverage::Forbidden),
            Some(404) => Some(Coverage::NotServed),
            _ => None,
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            other => Self::Broken(anyhow::Error::new(other).root_cause().to_string()),
        }
    }
}

/// All objects of one kind, at one version.
pub struct Listing {
    pub objects: Vec<(Key, Object)>,
    pub api_version: &'static str,
    pub resource_version: String,
}

#[derive(Clone)]
pub struct Connection {
    pub(super) client: Client,
    pub(super) url: String,
    pub(super) request_timeout: Duration,
}

impl Connection {
    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Lists the cluster once. A kind that is forbidden or not served is left unknown; only nodes are indispensable.
    pub async fn load(&self, rules: Rules, observe: &mut dyn FnMut(Kind, &Tree)) -> anyhow::Result<Cluster> {
        let (interner, observe) = (Interner::default(), RefCell::new(observe));
        let list = async |kind: Kind| match self.list(kind, &interner, &|tree| observe.borrow_mut()(kind, tree)).await {
            Ok(listing) => Ok((kind, Coverage::Listed, listing.objects)),
            Err(failure) => match failure.coverage(kind) {
                Some(coverage) => Ok((kind, coverage, Vec::new())),
                None => Err(anyhow::anyhow!("cannot list {} from {}: {failure}", kind.plural(), self.url)),
            },
        };
        let listings = futures::future::try_join_all(kinds(rules).iter().map(|&kind| list(kind))).await?;
        let mut cluster = Cluster::default();
        let mut edit = cluster.edit();
        for (kind, coverage, objects) in listings {
            edit.cover(kind, coverage);
            edit.replace(kind, objects);
        }
        drop(edit);
        Ok(cluster)
    }

    /// Lists `kind` in the newest of its versions that the server has.
    pub(super) async fn list(
        &self,
        kind: Kind,
        interner: &Interner,
        observe: &impl Fn(&Tree),
    ) -> Result<Listing, Failure> {
        let mut outcome = self.list_in(kind.api_version(), kind, interner, observe).await;
        for older in kind.info().api_versions.iter().skip(1) {
            if outcome.as_ref().is_err_and(|failure| failure.code() == Some(404)) {
                outcome = self.list_in(older, kind, interner, observe).await;
            }
        }
        outcome
    }

    async fn list_in(
        &self,
        api_version: &'static str,
        kind: Kind,
        interner: &Interner,
        observe: &impl Fn(&Tree),
    ) -> Result<Listing, Failure> {
        let mut listing = Listing { objects: Vec::new(), api_version, resource_version: String::new() };
        let mut continuation = String::new();
        loop {
            let request = get(kind, api_version, &format!("limit={PAGE_SIZE}&continue={}", escape(&continuation)))?;
            let page = tokio::time::timeout(self.request_timeout, self.client.request_text(request)).await;
            let page = page.map_err(|_| Failure::Silent(self.request_timeout))??;
            let mut metadata = None;
            let parsed = for_each_document(&page, &mut |document| {
                if document.is_list {
                    metadata = document.tree.get("metadata").cloned();
                } else if let (key, Some(object)) = convert(kind, &document.tree, interner) {
                    observe(&document.tree);
                    listing.objects.push((key, object));
                }
            });
            let metadata = parsed
                .ok()
                .and(metadata)
                .ok_or_else(|| Failure::Broken("the answer is not a Kubernetes list".into()))?;
            metadata.text_at(&["resourceVersion"]).unwrap_or("").clone_into(&mut listing.resource_version);
            metadata.text_at(&["continue"]).unwrap_or("").clone_into(&mut continuation);
            if continuation.is_empty() {
                return Ok(listing);
            }
        }
    }
}

pub(super) fn get(kind: Kind, api_version: &str, query: &str) -> Result<Request<Vec<u8>>, Failure> {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let request = Request::get(format!("/{root}/{api_version}/{}?{query}", kind.plural()));
    request
        .header("user-agent", concat!("berth/", env!("CARGO_PKG_VERSION")))
        .body(Vec::new())
        .map_err(|cause| Failure::Broken(cause.to_string()))
}

pub(super) fn escape(token: &str) -> String {
    form_urlencoded::byte_serialize(token.as_bytes()).collect()
}
