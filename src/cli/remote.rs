//! The client side of `--remote`.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Runtime;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint, Uri};
use tonic::{Code, Request, Response, Status};

use super::args::{ClusterArgs, TlsArgs};
use crate::advise::MAX_RESPONSE_BYTES;
use crate::api::latest::placement_client::PlacementClient;
use crate::api::{self, latest};
use crate::model::Capabilities;
use crate::serve::pem::ClientFiles;
use crate::source::{connection, files};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(300);

pub(super) struct Remote {
    url: String,
    pub endpoint: Endpoint,
    timeout: Duration,
    pub authorization: Option<AsciiMetadataValue>,
}

/// The server's refusal of a caller who lacks a right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Denied(String);

impl TlsArgs {
    pub(super) fn files(&self) -> anyhow::Result<ClientFiles<'_>> {
        anyhow::ensure!(self.tls_cert.is_some() == self.tls_key.is_some(), "--tls-cert and --tls-key go together");
        let identity = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        Ok(ClientFiles { authority: self.tls_ca.as_deref(), identity })
    }

    /// `address` with a scheme: https if any TLS flag is given. A flag with http:// is refused, not ignored.
    pub(super) fn url(&self, address: &str) -> anyhow::Result<String> {
        let wants_tls = self.tls_ca.is_some() || self.tls_cert.is_some() || self.tls_server_name.is_some();
        anyhow::ensure!(
            !(wants_tls && address.starts_with("http://")),
            "{address} is plain text, and TLS flags were given; use https://"
        );
        Ok(if address.contains("://") {
            address.to_owned()
        } else {
            format!("{}://{address}", if wants_tls { "https" } else { "http" })
        })
    }
}

impl Remote {
    pub fn new(args: &ClusterArgs) -> anyhow::Result<Self> {
        let url = args
            .tls
            .url(args.remote.as_deref().context("give --remote URL, the gRPC address of a running `berth serve`")?)?;
        let timeout = args.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(ANSWER_WITHIN);
        let endpoint = Endpoint::from_shared(url.clone()).with_context(|| format!("--remote {url:?} is not a URL"))?;
        let mut endpoint = endpoint.connect_timeout(CONNECT_WITHIN).timeout(timeout);
        if url.starts_with("https://") {
            let mut tls = args.tls.files()?.for_grpc()?;
            if let Some(name) = &args.tls.tls_server_name {
                tls = tls.domain_name(name);
            }
            endpoint = endpoint.tls_config(tls).context("cannot use the TLS files")?;
        }
        let authorization =
            (args.send_token || args.token_file.is_some()).then(|| authorization(args, endpoint.uri())).transpose()?;
        Ok(Self { url, endpoint, timeout, authorization })
    }

    pub async fn connect(&self) -> anyhow::Result<Channel> {
        self.endpoint.connect().await.map_err(|error| self.unreachable(error.into()))
    }

    pub fn call<Q, R>(
        &self,
        message: Q,
        call: impl AsyncFnOnce(&mut PlacementClient<Channel>, Request<Q>) -> Result<Response<R>, Status>,
    ) -> anyhow::Result<R> {
        let mut request = Request::new(message);
        request.set_timeout(self.timeout);
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.clone());
        }
        runtime()?.block_on(async {
            let mut client = PlacementClient::new(self.connect().await?).max_decoding_message_size(MAX_RESPONSE_BYTES);
            let response = call(&mut client, request).await.map_err(|status| self.explain(status))?;
            let revision = response.metadata().get(api::REVISION_HEADER).and_then(|value| value.to_str().ok());
            if revision.and_then(|text| text.parse().ok()) < Some(api::REVISION) {
                return Err(self.too_old());
            }
            Ok(response.into_inner())
        })
    }

    pub fn capabilities(&self) -> anyhow::Result<Capabilities> {
        let answer =
            self.call(latest::CapabilitiesRequest {}, async |client, request| client.capabilities(request).await)?;
        let kube_version = Some(answer.kube_version).filter(|version| !version.is_empty());
        Ok(Capabilities {
            kube_version,
            api_versions: answer.api_versions.into_iter().collect(),
            ..Capabilities::default()
        })
    }

    /// A refusal reads as it would without a server.
    pub fn explain(&self, status: Status) -> anyhow::Error {
        match status.code() {
            Code::InvalidArgument | Code::NotFound | Code::ResourceExhausted => {
                anyhow::anyhow!("{}", status.message())
            }
            Code::PermissionDenied => Denied(status.message().to_owned()).into(),
            Code::Unauthenticated if self.authorization.is_none() => {
                anyhow::anyhow!(
                    "{} asks who you are; pass --send-token, --token-file, or --tls-cert and --tls-key",
                    self.url
                )
            }
            Code::Unimplemented => self.too_old(),
            _ if std::error::Error::source(&status).is_some() => self.unreachable(status.into()),
            code => anyhow::anyhow!("{} answered {code:?}: {}", self.url, status.message()),
        }
    }

    fn too_old(&self) -> anyhow::Error {
        anyhow::anyhow!("{} is an older Berth than this one, and would ignore part of a question; upgrade it", self.url)
    }

    fn unreachable(&self, error: anyhow::Error) -> anyhow::Error {
        let (url, cause) = (&self.url, error.root_cause());
        anyhow::anyhow!(
            "cannot reach a Berth at {url} (is it the gRPC address, and do the TLS flags match it?): {cause}"
        )
    }
}

fn authorization(args: &ClusterArgs, server: &Uri) -> anyhow::Result<AsciiMetadataValue> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    anyhow::ensure!(
        is_loopback || server.scheme_str() == Some("https"),
        "your token would go to {host} in plain text; use https://, or kubectl port-forward"
    );
    let token = match &args.token_file {
        Some(path) => files::read(path)?.text.trim().to_owned(),
        None => runtime()?.block_on(connection::token(&args.access()))?.context(
            "--send-token: the kubeconfig's user has no token; for a certificate use --tls-cert and --tls-key",
        )?,
    };
    anyhow::ensure!(!token.is_empty(), "the token is empty");
    let mut value =
        AsciiMetadataValue::try_from(format!("Bearer {token}")).context("the token is not one line of plain ASCII")?;
    value.set_sensitive(true);
    Ok(value)
}

/// For the few calls or lists that a command makes. A connection lives only as long as its runtime.
pub(super) fn runtime() -> std::io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
