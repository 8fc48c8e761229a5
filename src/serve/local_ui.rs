//! `berth ui`: the page alone, on loopback. With `--remote` the server draws each view, and this only hands it on.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, IF_NONE_MATCH, WWW_AUTHENTICATE};
use hyper::{Response, StatusCode};
use tokio::runtime::{Builder, Runtime};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

use super::http::reply;
use super::listener::{HttpService, Listener, routed, service};
use super::options::Source;
use super::telemetry::{Metrics, Telemetry};
use super::ui_token::Token;
use super::web::{RELAYED, Web};
use super::{origin, shared, ui, workers};
use crate::index::Cluster;
use crate::render::html::Visit;
use crate::render::html::frame::Freshness;
use crate::source::store::Store;
use axum::extract::Request;

/// Serves until it is interrupted. `on_listening` gets the address of the first view.
pub fn run(
    source: Source,
    address: SocketAddr,
    needs_token: bool,
    on_listening: impl FnOnce(String),
) -> anyhow::Result<()> {
    let runtime = Builder::new_multi_thread().worker_threads(workers::cores()).enable_all().build()?;
    let started = shared::start(source, None, &runtime, &runtime)?;
    let (shared, listener) = (Arc::clone(&started.shared), bind(&runtime, address, started.shared.metrics.clone())?);
    started.watch()?;
    let web = Web::new(&shared, HealthReporter::new(), None, true)?;
    serve(&runtime, listener, needs_token, routed(Arc::new(web).router()), on_listening)
}

pub fn relay(
    server: &Endpoint,
    token: Option<HeaderValue>,
    address: SocketAddr,
    on_listening: impl FnOnce(String),
) -> anyhow::Result<()> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let telemetry = runtime.block_on(async { Telemetry::from_env(&Store::new(Cluster::default(), &[])) })?;
    let (listener, channel) =
        (bind(&runtime, address, telemetry.metrics.clone())?, runtime.block_on(async { server.connect_lazy() }));
    serve(&runtime, listener, true, service(Relay { channel, token }, Relay::handle), on_listening)
}

fn bind(runtime: &Runtime, address: SocketAddr, metrics: Metrics) -> anyhow::Result<Listener> {
    runtime
        .block_on(Listener::bind("web", address, None, metrics))
        .with_context(|| format!("cannot listen on {address} (--addr)"))
}

fn serve(
    runtime: &Runtime,
    listener: Listener,
    needs_token: bool,
    pages: impl HttpService,
    on_listening: impl FnOnce(String),
) -> anyhow::Result<()> {
    let token = if needs_token { Some(Token::random()?) } else { None };
    let url = match &token {
        Some(token) => format!("http://{}/{}/", listener.address, token.as_str()),
        None => format!("http://{}/", listener.address),
    };
    let guarded = tower::service_fn(move |mut request: Request| {
        let is_admitted = token.as_ref().is_none_or(|token| token.take_from(&mut request));
        let pages = pages.clone();
        async move {
            if is_admitted {
                return pages.oneshot(request).await;
            }
            let advice = "This page needs its token. Open the address that `berth ui` printed.\n";
            Ok(reply(StatusCode::FORBIDDEN, "text/plain; charset=utf-8", advice))
        }
    });
    let _serving = listener.serve(runtime.handle(), guarded);
    on_listening(url);
    Ok(runtime.block_on(tokio::signal::ctrl_c())?)
}

struct Relay {
    channel: Channel,
    token: Option<HeaderValue>,
}

impl Relay {
    async fn handle(self: Arc<Self>, request: Request) -> Response<Body> {
        let refusal = |status: Status| ui::refusal(&Visit::default(), &status, Freshness::Waiting);
        if let Err(status) = origin::check(&request, true) {
            return refusal(status);
        }
        let (head, body) = request.into_parts();
        let mut onward = Request::<Body>::new(Body::new(body));
        (*onward.method_mut(), *onward.uri_mut()) = (head.method, head.uri);
        let headers = [
            (CONTENT_TYPE, Some(HeaderValue::from_static(RELAYED))),
            (AUTHORIZATION, self.token.clone()),
            (IF_NONE_MATCH, head.headers.get(IF_NONE_MATCH).cloned()),
        ];
        onward.headers_mut().extend(headers.into_iter().filter_map(|(name, value)| Some((name, value?))));
        match self.channel.clone().oneshot(onward).await {
            Ok(answer) if answer.headers().contains_key(WWW_AUTHENTICATE) => refusal(Status::permission_denied(
                "the server asks who you are; start `berth ui` again with --send-token",
            )),
            Ok(answer) => answer,
            Err(_) => {
                let mut response = refusal(Status::unavailable("the server of --remote cannot be reached"));
                *response.status_mut() = StatusCode::BAD_GATEWAY;
                response
            }
        }
    }
}
