//! Load on the extender, with every node as a candidate, as a scheduler that scores all nodes sends it.

use bytes::Bytes;
use foldhash::HashSet;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::open_loop::{self, Fault};
use super::pods::Probe;
use crate::cli::args::TlsArgs;

/// Requests beyond this wait for a connection, and that wait counts as latency.
const CONNECTIONS: usize = 64;

pub(super) struct ExtenderLoad {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    connections: Semaphore,
    uri: Uri,
    filters: bool,
    /// Each request with the one node that its pod allows, if not all.
    bodies: Vec<(Bytes, Option<String>)>,
    names: HashSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HostPriority<'a> {
    host: &'a str,
    score: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FilterResult<'a> {
    #[serde(borrow)]
    node_names: Vec<&'a str>,
    failed_and_unresolvable_nodes: foldhash::HashMap<&'a str, &'a str>,
    not_checked: Option<String>,
}

impl ExtenderLoad {
    pub fn new(
        args: &TlsArgs,
        address: &str,
        filters: bool,
        probes: &[Probe],
        names: &[String],
    ) -> anyhow::Result<Self> {
        let url = args.url(address)?;
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(args.files()?.for_http()?).https_or_http();
        if let Some(name) = &args.tls_server_name {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let body = |probe: &Probe| {
            (
                serde_json::json!({"Pod": {"spec": probe.typed()}, "NodeNames": names}).to_string().into(),
                probe.only.clone(),
            )
        };
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(connector.enable_http1().wrap_connector(tcp)),
            connections: Semaphore::new(CONNECTIONS),
            uri: format!("{}/{}", url.trim_end_matches('/'), if filters { "filter" } else { "prioritize" }).parse()?,
            filters,
            bodies: probes.iter().map(body).collect(),
            names: names.iter().cloned().collect(),
        })
    }

    async fn post(&self, body: Bytes) -> anyhow::Result<Bytes> {
        let _connection = self.connections.acquire().await?;
        let response = self
            .client
            .request(Request::post(&self.uri).header("content-type", "application/json").body(Full::new(body))?)
            .await?;
        anyhow::ensure!(response.status().is_success(), "status {}", response.status());
        Ok(response.into_body().collect().await?.to_bytes())
    }

    fn is_right(&self, reply: &[u8], only: Option<&str>) -> serde_json::Result<bool> {
        if self.filters {
            let FilterResult { node_names, failed_and_unresolvable_nodes: failed, not_checked } =
                serde_json::from_slice(reply)?;
            let accounts_for_all = node_names.len() + failed.len() == self.names.len()
                && node_names.iter().all(|name| self.names.contains(*name));
            return Ok(
                accounts_for_all && (not_checked.is_some() || only.is_none_or(|only| node_names.contains(&only)))
            );
        }
        let priorities: Vec<HostPriority<'_>> = serde_json::from_slice(reply)?;
        let is_in_range =
            priorities.iter().all(|entry| (0..=10).contains(&entry.score) && self.names.contains(entry.host));
        Ok(is_in_range && (priorities.is_empty() || priorities.iter().any(|entry| entry.score == 10)))
    }
}

impl open_loop::Target for ExtenderLoad {
    async fn call(&self, sequence: u64) -> Result<(), Fault> {
        let (body, only) = &self.bodies[sequence as usize % self.bodies.len()];
        let reply = self.post(body.clone()).await.map_err(|error| Fault::Error(error.root_cause().to_string()))?;
        match self.is_right(&reply, only.as_deref()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Fault::WrongAnswer("the reply names other nodes, loses some, or is out of range".into())),
            Err(cause) => Err(Fault::WrongAnswer(format!("the reply is not what the scheduler expects: {cause}"))),
        }
    }
}
