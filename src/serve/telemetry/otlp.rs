//! OTLP exporters, as the standard `OTEL_*` variables describe them. They run on threads of their own.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Response};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithHttpConfig};
use tokio::runtime::Handle;
use tokio_rustls::rustls::RootCertStore;

use crate::serve::pem;

const EXPORT_WITHIN: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

enum Transport {
    Grpc,
    Http,
}

/// `signal` is `TRACES` or `METRICS`. It is exported once it has an endpoint, unless it is switched off.
fn transport(signal: &str) -> anyhow::Result<Option<Transport>> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let (endpoint, exporter) = (setting("ENDPOINT"), variable(&format!("OTEL_{signal}_EXPORTER")));
    let is_on = exporter.map_or(endpoint.is_some(), |exporters| exporters.split(',').any(|name| name.trim() == "otlp"));
    if !is_on || variable("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    match setting("PROTOCOL").as_deref() {
        None if endpoint.is_some_and(|url| url.contains(":4318") || url.contains("/v1/")) => Ok(Some(Transport::Http)),
        None | Some("grpc") => Ok(Some(Transport::Grpc)),
        Some("http/protobuf") => Ok(Some(Transport::Http)),
        Some(other) => anyhow::bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; Berth speaks grpc and http/protobuf"),
    }
}

pub(super) fn span_exporter() -> anyhow::Result<Option<SpanExporter>> {
    Ok(match transport("TRACES")? {
        Some(Transport::Grpc) => Some(SpanExporter::builder().with_tonic().build()?),
        Some(Transport::Http) => Some(SpanExporter::builder().with_http().with_http_client(Poster::new()?).build()?),
        None => None,
    })
}

pub(super) fn metric_exporter() -> anyhow::Result<Option<MetricExporter>> {
    Ok(match transport("METRICS")? {
        Some(Transport::Grpc) => Some(MetricExporter::builder().with_tonic().build()?),
        Some(Transport::Http) => Some(MetricExporter::builder().with_http().with_http_client(Poster::new()?).build()?),
        None => None,
    })
}

/// The exporters' threads have no runtime, so their requests are handed to one of ours.
#[derive(Debug)]
struct Poster {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
}

impl Poster {
    fn new() -> anyhow::Result<Self> {
        // A machine with no trusted roots can still reach a collector in plain text.
        let no_roots = pem::client_builder()?.with_root_certificates(RootCertStore::empty());
        let config = pem::client_builder()?.with_native_roots().unwrap_or(no_roots).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http().enable_http1().build();
        Ok(Self { client: Client::builder(TokioExecutor::new()).build(connector), runtime: Handle::current() })
    }
}

#[tonic::async_trait]
impl HttpClient for Poster {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let exchange = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            Ok::<_, HttpError>(Response::from_parts(
                head,
                Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes(),
            ))
        };
        self.runtime.spawn(async { tokio::time::timeout(EXPORT_WITHIN, exchange).await }).await??
    }
}
