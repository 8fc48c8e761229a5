//! OTLP exporters, as the standard `OTEL_*` variables describe them. They run on threads of their own.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use tokio::runtime::Handle;

use crate::serve::pem::ClientFiles;

const EXPORT_WITHIN: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

enum Transport {
    Grpc,
    Http,
}

/// `TRACES` or `METRICS`.
#[derive(Clone, Copy)]
struct Signal(&'static str);

impl Signal {
    fn setting(self, name: &str) -> Option<String> {
        variable(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.0))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    /// It is exported once it has an endpoint, unless it is switched off.
    fn transport(self) -> Option<Transport> {
        let (endpoint, exporter) = (self.setting("ENDPOINT"), variable(&format!("OTEL_{}_EXPORTER", self.0)));
        let is_on =
            exporter.map_or(endpoint.is_some(), |exporters| exporters.split(',').any(|name| name.trim() == "otlp"));
        if !is_on || variable("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return None;
        }
        let protocol = self.setting("PROTOCOL").map(|protocol| protocol.to_lowercase());
        if let Some(protocol) =
            protocol.as_ref().filter(|protocol| !["grpc", "http/protobuf"].contains(&protocol.as_str()))
        {
            tracing::warn!(?protocol, "ignoring OTEL_EXPORTER_OTLP_PROTOCOL; Berth speaks grpc and http/protobuf");
        }
        Some(match protocol.as_deref() {
            Some("grpc") => Transport::Grpc,
            Some(protocol) if protocol.starts_with("http") => Transport::Http,
            _ if endpoint.is_some_and(|url| url.contains(":4318") || url.contains("/v1/")) => Transport::Http,
            _ => Transport::Grpc,
        })
    }

    fn with_files<T>(self, read: impl FnOnce(ClientFiles<'_>) -> T) -> T {
        let files = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|name| self.setting(name));
        let [authority, certificate, key] = files.each_ref().map(|file| file.as_deref().map(Path::new));
        read(ClientFiles { authority, identity: certificate.zip(key) })
    }

    /// `builder`, with TLS unless the endpoint is in plain text.
    fn secured<B: WithTonicConfig + WithExportConfig>(self, builder: B) -> anyhow::Result<B> {
        let is_insecure = self.setting("INSECURE").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let builder = builder.with_protocol(Protocol::Grpc);
        if !self
            .setting("ENDPOINT")
            .is_some_and(|url| url.starts_with("https://") || !(url.contains("://") || is_insecure))
        {
            return Ok(builder);
        }
        Ok(builder.with_tls_config(self.with_files(|files| files.for_grpc())?))
    }

    /// Telemetry that is set up wrongly must not keep Berth from serving.
    fn exporter<T>(self, build: impl FnOnce(Transport) -> anyhow::Result<T>) -> Option<T> {
        build(self.transport()?)
            .inspect_err(
                |cause| tracing::error!(signal = self.0, cause = ?format!("{cause:#}"), "not exporting over OTLP"),
            )
            .ok()
    }
}

pub(super) fn span_exporter() -> Option<SpanExporter> {
    let signal = Signal("TRACES");
    signal.exporter(|transport| match transport {
        Transport::Grpc => Ok(signal.secured(SpanExporter::builder().with_tonic())?.build()?),
        Transport::Http => Ok(SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_http_client(Poster::new(signal)?)
            .build()?),
    })
}

pub(super) fn metric_exporter() -> Option<MetricExporter> {
    let signal = Signal("METRICS");
    signal.exporter(|transport| match transport {
        Transport::Grpc => Ok(signal.secured(MetricExporter::builder().with_tonic())?.build()?),
        Transport::Http => Ok(MetricExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_http_client(Poster::new(signal)?)
            .build()?),
    })
}

/// The exporters' threads have no runtime, so their requests are handed to one of ours.
#[derive(Debug)]
struct Poster {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
}

impl Poster {
    fn new(signal: Signal) -> anyhow::Result<Self> {
        let config = signal.with_files(|files| files.for_http())?;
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
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
            Ok::<_, HttpError>(Response::from_parts(head, body))
        };
        self.runtime.spawn(async { tokio::time::timeout(EXPORT_WITHIN, exchange).await }).await??
    }
}
