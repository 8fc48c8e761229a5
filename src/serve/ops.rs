//! The ops address, for the kubelet and Prometheus. It names no node, pod or taint.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::routing::any;
use hyper::StatusCode;
use hyper::header::CONTENT_TYPE;
use prometheus::{Registry, TextEncoder};

use super::shared::Shared;

pub(super) fn router(shared: Arc<Shared>, registry: Registry) -> Router {
    let readiness = move || {
        std::future::ready(match (shared.is_ready(), shared.is_draining.load(Ordering::Relaxed)) {
            (true, _) => (StatusCode::OK, "ok\n"),
            (false, true) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            (false, false) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first full list\n"),
        })
    };
    let metrics = move || {
        std::future::ready(match TextEncoder::new().encode_to_string(&registry.gather()) {
            Ok(text) => Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
            Err(cause) => Err((StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())),
        })
    };
    Router::new()
        .route("/healthz", any("ok\n"))
        .route("/readyz", any(readiness))
        .route("/metrics", any(metrics))
        .fallback((StatusCode::NOT_FOUND, "the paths here are /healthz, /readyz and /metrics\n"))
}
