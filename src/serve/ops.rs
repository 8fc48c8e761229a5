//! The ops address, for the kubelet and Prometheus. It names no node, pod or taint.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use prometheus::{Registry, TextEncoder};
use tonic::body::Body;

use super::http::reply;
use super::shared::Shared;

const TEXT: &str = "text/plain; charset=utf-8";

pub(super) struct Ops {
    pub shared: Arc<Shared>,
    pub registry: Registry,
}

impl Ops {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        match request.uri().path() {
            "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if self.shared.is_ready() => reply(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if self.shared.is_draining.load(Ordering::Relaxed) => {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            "/readyz" => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "waiting for the first full list\n"),
            "/metrics" => match TextEncoder::new().encode_to_string(&self.registry.gather()) {
                Ok(text) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, text),
                Err(cause) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, cause.to_string()),
            },
            _ => reply(StatusCode::NOT_FOUND, TEXT, "the paths here are /healthz, /readyz and /metrics\n"),
        }
    }
}
