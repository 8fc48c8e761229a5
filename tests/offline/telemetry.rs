//! Metrics, traces and their export.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use berth::latest;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustix::process::Signal;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig};

use crate::support::berth::{RUNTIME, Server, assert_mentions, command, typed};
use crate::support::certificates::Authority;
use crate::support::message;
use crate::support::oracle::serve_http;
use crate::support::process::Folder;
use crate::support::until;

fn one_query() -> berth::latest::ScoreRequest {
    message!(latest::ScoreRequest { queries: vec![typed(Default::default())] })
}

#[test]
fn the_ops_address_counts_requests_and_names_nothing_of_the_cluster_or_the_caller() {
    let server = Server::ready(&["--demo"]);
    server.score(one_query()).unwrap();
    server.post("/secret-path", "");
    server.post("/filter", "{");
    let metrics = server.get("/metrics").1;
    for line in [
        "berth_index_nodes 12",
        "berth_stale 0",
        "_count{code=\"OK\",method=\"Score\"} 1",
        "_count{code=\"INVALID_ARGUMENT\",method=\"/filter\"} 1",
    ] {
        assert!(metrics.contains(line), "{line} is not in\n{metrics}");
    }
    assert!(["gen-a", "nvidia", "trainer", "secret"].iter().all(|word| !metrics.contains(word)));
    assert_eq!(server.get("/filter").0, 404);
}

#[test]
fn traces_continue_the_callers_and_go_out_with_the_metrics_over_otlp() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&received);
    let collector = serve_http(move |path, body| {
        log.lock().unwrap().push((path.to_owned(), body));
        String::new()
    });
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.as_str()),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "100"),
    ];
    let server = Server::start_with(command().args(["serve", "--demo"]).envs(settings));
    let mut request = tonic::Request::new(one_query());
    request
        .metadata_mut()
        .insert("traceparent", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)).parse().unwrap());
    RUNTIME.block_on(server.client().score(request)).unwrap();
    let has = |path: &str, part: &[u8]| {
        received.lock().unwrap().iter().any(|(to, body)| to == path && memchr::memmem::find(body, part).is_some())
    };
    until("the span", || {
        has("/v1/traces", &[0xab; 16])
            && has("/v1/traces", &[0xcd; 8])
            && has("/v1/traces", b"berth.v1.Placement/Score")
    });
    until("the metrics", || has("/v1/metrics", b"berth.request.duration"));
}

#[test]
fn a_collector_that_never_answers_holds_up_no_request_and_no_exit() {
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.local_addr().unwrap())),
        ("OTEL_BSP_SCHEDULE_DELAY", "1".into()),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000".into()),
    ];
    let mut server = Server::start_with(command().args(["serve", "--demo", "--drain-delay", "0"]).envs(settings));
    server.score(one_query()).unwrap();
    let _stalled_export = collector.accept().unwrap();
    (0..20).for_each(|_| drop(server.score(one_query()).unwrap()));
    server.process.signal(Signal::TERM);
    assert!(server.process.wait().success());
}

/// A collector behind mutual TLS, for gRPC and HTTP alike. It notes the path and the encoding of each export.
#[allow(deprecated, reason = "ring is the provider that Berth is built with")]
fn collector_with_tls([cert, key, ca]: &[String; 3]) -> (String, Arc<Mutex<BTreeSet<String>>>) {
    let (mut roots, provider) = (RootCertStore::empty(), Arc::new(rustls::crypto::ring::default_provider()));
    roots.add(CertificateDer::from_pem_file(ca).unwrap()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build().unwrap();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let (cert, key) = (CertificateDer::from_pem_file(cert).unwrap(), PrivateKeyDer::from_pem_file(key).unwrap());
    let mut config = builder.with_client_cert_verifier(clients).with_single_cert(vec![cert], key).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (acceptor, received) = (TlsAcceptor::from(Arc::new(config)), Arc::new(Mutex::new(BTreeSet::new())));
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, log) = (format!("https://{}", listener.local_addr().unwrap()), Arc::clone(&received));
    let service = hyper::service::service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let encoding = ["grpc-encoding", "content-encoding"].into_iter().find_map(|name| request.headers().get(name));
        log.lock().unwrap().insert(format!(
            "{} {}",
            request.uri().path(),
            encoding.map_or("", |name| name.to_str().unwrap())
        ));
        std::future::ready(Ok::<_, std::convert::Infallible>(hyper::Response::new(String::new())))
    });
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, service) = (acceptor.accept(stream), service.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
            });
        }
    });
    (url, received)
}

#[test]
fn exports_use_the_certificates_and_the_compression_that_the_variables_name() {
    let (folder, authority) = (Folder::new(), Authority::new());
    let (own, [cert, key, ca]) = (authority.issue(&folder, "collector"), authority.issue(&folder, "client"));
    let grpc = [
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export gzip",
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export gzip",
    ];
    let http = ["/v1/metrics gzip", "/v1/traces gzip"];
    // SSL_CERT_FILE stands for the system's roots.
    for roots in ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"] {
        for (protocol, expected) in [("grpc", grpc), ("http/protobuf", http), ("http/json", http), ("thrift", grpc)] {
            let (url, received) = collector_with_tls(&own);
            let settings = [
                (roots, ca.as_str()),
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &cert),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
                ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
                ("OTEL_BSP_SCHEDULE_DELAY", "50"),
                ("OTEL_METRIC_EXPORT_INTERVAL", "100"),
            ];
            let server = Server::start_with(command().args(["serve", "--demo"]).envs(settings));
            server.score(one_query()).unwrap();
            until(&format!("exports by {protocol}"), || received.lock().unwrap().len() >= 2);
            assert_eq!(Vec::from_iter(received.lock().unwrap().clone()), expected);
        }
    }
}

#[test]
fn telemetry_that_is_set_up_wrongly_is_logged_and_stops_nothing() {
    for (name, value) in [("OTEL_EXPORTER_OTLP_CERTIFICATE", "/absent.pem"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "rar")]
    {
        let settings = [("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:1"), (name, value)];
        let server = Server::start_with(command().args(["serve", "--demo"]).envs(settings));
        server.score(one_query()).unwrap();
        assert_mentions(&server.process.log(), &["OTLP", value]);
    }
}
