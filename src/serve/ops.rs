//! The ops address, for the kubelet and Prometheus. It names no node, pod or taint.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use prometheus::{Registry, TextEncoder};

use super::Shared;
use super::http::reply;
use super::listener::{Handler, Reply};

const TEXT: &str = "text/plain; charset=utf-8";

pub(super) struct Ops {
    pub shared: Arc<Shared>,
    pub registry: Registry,
}

impl Handler for Ops {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let response = match request.uri().path() {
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
        };
        response.into()
    }
}
