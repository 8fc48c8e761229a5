//! `berth serve`: gRPC, JSON, the page, the scheduler extender, the webhook and the ops endpoints, over one store.

mod batch;
mod budget;
mod caller;
mod delivery;
mod extender;
mod gate;
mod grpc;
mod http;
mod json;
mod listener;
pub mod local_ui;
mod ops;
mod options;
mod origin;
mod packed_body;
pub mod pem;
mod reports;
mod shared;
pub mod telemetry;
mod ticket;
pub mod tls;
mod turns;
mod ui;
mod ui_token;
mod web;
mod webhook;
mod wire;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use self::budget::Budget;
pub use self::extender::{Verb, answer as extender_answer};
use self::listener::{Listener, routed, service};
pub use self::options::{Options, Source, WebhookOptions};
use self::shared::Shared;
use self::tls::{ServerTls, TlsFiles};
use self::web::Web;

/// How long requests that were accepted get to finish, at shutdown.
const FINISH_WITHIN: Duration = Duration::from_secs(20);

/// The addresses that were bound.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub grpc: SocketAddr,
    pub extender: SocketAddr,
    pub ops: SocketAddr,
    pub web: Option<SocketAddr>,
    pub webhook: Option<SocketAddr>,
}

/// Serves until SIGTERM or SIGINT.
pub fn run(source: Source, options: &Options, on_listening: impl FnOnce(Addresses)) -> anyhow::Result<()> {
    options.check_exposure()?;
    listener::raise_file_limit();
    // The extender has threads of its own, so that no gRPC load can keep the scheduler waiting.
    let runtime = |name: &str, threads: usize| {
        Builder::new_multi_thread().thread_name(name).worker_threads(threads).enable_all().build()
    };
    let (main, side) = (runtime("grpc", workers::cores())?, runtime("extender", 1)?);
    let audiences = (options.authorizes || options.webhook.is_some()).then(|| options.token_audiences.clone());
    let started = shared::start(source, audiences, &main, &side)?;
    let shared = Arc::clone(&started.shared);
    anyhow::ensure!(
        shared.reviews.is_some() || !options.authorizes,
        "--authorize kubernetes needs a live cluster to ask"
    );
    let follow = |name: &'static str, files: Option<TlsFiles>| {
        files.map(|files| ServerTls::follow(name, files, shared.metrics.clone())).transpose()
    };
    let extender_tls = follow("tls", options.tls.clone())?;
    // A caller with a token needs no certificate.
    let lenient =
        options.tls.clone().filter(|_| options.authorizes).map(|files| TlsFiles { admits_anonymous: true, ..files });
    let tls = follow("tls", lenient)?.or(extender_tls.clone());

    let bind = |runtime: &Runtime, name: &'static str, address: SocketAddr, tls: Option<ServerTls>| {
        let listener = runtime.block_on(Listener::bind(name, address, tls, shared.metrics.clone()));
        listener.with_context(|| format!("cannot listen on {address} (--{name}-addr)"))
    };
    let grpc = bind(&main, "grpc", options.grpc_addr, tls.clone())?;
    let extender = bind(&side, "extender", options.extender_addr, extender_tls)?;
    let ops = bind(&side, "ops", options.ops_addr, None)?;
    let web = options.web_addr.map(|address| bind(&main, "web", address, tls)).transpose()?;
    let mut webhook = None;
    if let Some(WebhookOptions { address, tls, secret_file, is_terse }) = &options.webhook {
        // Every write that it is asked about waits for it, so it has a thread of its own too.
        let runtime = runtime("admission", 1)?;
        let listener = bind(&runtime, "webhook", *address, follow("webhook_tls", Some(tls.clone()))?)?;
        webhook =
            Some((listener, webhook::Webhook::new(Arc::clone(&shared), secret_file.clone(), *is_terse)?, runtime));
    }
    let addresses = Addresses {
        grpc: grpc.address,
        extender: extender.address,
        ops: ops.address,
        web: web.as_ref().map(|listener| listener.address),
        webhook: webhook.as_ref().map(|(listener, ..)| listener.address),
    };
    let telemetry = started.watch()?;

    let health = HealthReporter::new();
    main.block_on(report_health(&shared, &health));
    let is_local = addresses.web.is_some_and(|address| address.ip().is_loopback()) && options.tls.is_none();
    let access = shared.reviews.clone().filter(|_| options.authorizes);
    let calls = Web::new(&shared, health.clone(), access, is_local)?;
    let calls = Arc::new(Web { web_addr: addresses.web, ..calls });
    let mut serving = vec![
        grpc.serve(main.handle(), service(Arc::clone(&calls), Web::handle_grpc)),
        extender.serve(side.handle(), routed(extender::Extender::new(Arc::clone(&shared))?.router())),
    ];
    serving.extend(web.map(|listener| listener.serve(main.handle(), routed(calls.router()))));
    let admission = webhook.map(|(listener, webhook, runtime)| {
        serving.push(listener.serve(runtime.handle(), routed(webhook.router())));
        runtime
    });
    let _ops = ops.serve(side.handle(), routed(ops::router(Arc::clone(&shared), telemetry.registry.clone())));
    main.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let [web, webhook] = [addresses.web, addresses.webhook].map(|address| address.map(tracing::field::display));
        tracing::info!(grpc = %addresses.grpc, extender = %addresses.extender, ops = %addresses.ops, web, webhook, "listening");
        on_listening(addresses);
        let delay = tokio::select! {
            _ = terminate.recv() => options.drain_delay,
            _ = interrupt.recv() => Duration::ZERO,
            never = announce_readiness(&shared, &health) => never,
        };
        tracing::info!("draining");
        shared.is_draining.store(true, Ordering::Relaxed);
        report_health(&shared, &health).await;
        tokio::time::sleep(delay).await;
        let finished = futures::future::join_all(serving.into_iter().map(listener::Serving::finish));
        tokio::select! {
            _ = tokio::time::timeout(FINISH_WITHIN, finished) => {}
            _ = interrupt.recv() => {}
        }
        anyhow::Ok(())
    })?;
    telemetry.flush();
    [main, side].into_iter().chain(admission).for_each(Runtime::shutdown_background);
    Ok(())
}

async fn report_health(shared: &Shared, health: &HealthReporter) {
    let status = if shared.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
    for service in ["", wire::placement_server::SERVICE_NAME] {
        health.set_service_status(service, status).await;
    }
}

/// Never returns.
async fn announce_readiness<T>(shared: &Shared, health: &HealthReporter) -> T {
    while !shared.is_ready() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    report_health(shared, health).await;
    let state = shared.store.state();
    tracing::info!(nodes = state.cluster.nodes().len(), pods = state.cluster.pods().len(), "ready");
    drop(state);
    std::future::pending().await
}
