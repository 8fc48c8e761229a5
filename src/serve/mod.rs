//! `berth serve`: gRPC, JSON, the scheduler extender, the webhook and the ops endpoints, over one store.

mod batch;
mod caller;
mod delivery;
mod extender;
mod gate;
mod grpc;
mod http;
mod json;
mod listener;
mod memory;
mod ops;
mod options;
mod packed_body;
pub mod pem;
mod shared;
pub mod telemetry;
pub mod tls;
mod web;
mod webhook;
mod wire;
mod workers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use self::extender::{Verb, answer as extender_answer};
use self::listener::{Listener, service};
use self::memory::MemoryGuard;
pub use self::options::{Options, WebhookOptions};
use self::shared::Shared;
use self::telemetry::Telemetry;
use self::tls::{ServerTls, TlsFiles};
use crate::index::Cluster;
use crate::place::Rules;
use crate::source::access::Access;
use crate::source::connection::Connection;
use crate::source::discovery::Discovery;
use crate::source::reload::Followed;
use crate::source::reviews::Reviews;
use crate::source::store::Store;
use crate::source::{kinds, policy_file, skipping_all_but, watch};

/// How long requests that were accepted get to finish, at shutdown.
const FINISH_WITHIN: Duration = Duration::from_secs(20);

pub enum Source {
    Fixed(Box<Cluster>),
    Watch(Access, Rules),
}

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
    let (mut cluster, watched) = match source {
        Source::Fixed(cluster) => (*cluster, None),
        Source::Watch(access, rules) => (skipping_all_but(kinds(rules)), Some((access, rules))),
    };
    if let Some(plugins) = options.plugins {
        cluster.set_plugins(plugins);
    }
    if let Some(release) = options.release {
        cluster.set_release(release);
    }
    if let Some(config) = &options.scheduler_config {
        cluster.set_scheduler_config(Arc::clone(config));
    }
    cluster.set_given_pools(Arc::clone(&options.given_pools));
    let store = Store::new(cluster, watched.as_ref().map_or(&[], |(_, rules)| kinds(*rules)));
    let telemetry = side.block_on(async { Telemetry::from_env(&store) })?;
    let mut reviews = None;
    if let Some((access, _)) = watched.as_ref().filter(|_| options.authorizes || options.webhook.is_some()) {
        // A connection of its own, so that no review waits for the thread that reads the watches.
        let connection = main.block_on(Connection::open(access.clone()))?;
        main.block_on(connection.authenticate())?;
        reviews = Some(Arc::new(Reviews::new(connection)));
    }
    anyhow::ensure!(reviews.is_some() || !options.authorizes, "--authorize kubernetes needs a live cluster to ask");
    let shared = Arc::new(Shared {
        store,
        reviews,
        memory: MemoryGuard::new(),
        policy: ArcSwap::default(),
        discovery: OnceLock::new(),
        metrics: telemetry.metrics(),
        is_draining: AtomicBool::new(false),
    });
    if let Some(path) = &options.policy {
        follow_policy(path.clone(), Arc::clone(&shared))?;
    }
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
    if let Some(WebhookOptions { address, tls, secret_file }) = &options.webhook {
        // Every write that it is asked about waits for it, so it has a thread of its own too.
        let own = runtime("admission", 1)?;
        let listener = bind(&own, "webhook", *address, follow("webhook_tls", Some(tls.clone()))?)?;
        webhook = Some((listener, webhook::Webhook::new(Arc::clone(&shared), secret_file.clone())?, own));
    }
    let addresses = Addresses {
        grpc: grpc.address(),
        extender: extender.address(),
        ops: ops.address(),
        web: web.as_ref().map(Listener::address),
        webhook: webhook.as_ref().map(|(listener, ..)| listener.address()),
    };
    if let Some((access, rules)) = watched {
        let connection = watch::spawn(access, rules, shared.store.feed(shared.metrics.clone())?)?;
        shared.discovery.get_or_init(|| Discovery::new(connection));
    }

    let health = HealthReporter::new();
    main.block_on(report_health(&shared, &health));
    let routes = grpc::routes(Arc::clone(&shared), health.clone(), main.handle())?;
    let gate = Arc::new(gate::Gate::new(Arc::clone(&shared), routes, options.authorizes, addresses.web));
    let mut serving = vec![
        grpc.serve(main.handle(), service(Arc::clone(&gate), gate::Gate::handle)),
        extender
            .serve(side.handle(), service(extender::Extender::new(Arc::clone(&shared))?, extender::Extender::handle)),
    ];
    if let Some(listener) = web {
        let is_local = listener.address().ip().is_loopback() && options.tls.is_none();
        serving.push(
            listener
                .serve(main.handle(), service(web::Web::new(Arc::clone(&shared), gate, is_local)?, web::Web::handle)),
        );
    }
    let admission = webhook.map(|(listener, webhook, runtime)| {
        serving.push(listener.serve(runtime.handle(), service(webhook, webhook::Webhook::handle)));
        runtime
    });
    let _ops = ops.serve(
        side.handle(),
        service(ops::Ops { shared: Arc::clone(&shared), registry: telemetry.registry() }, ops::Ops::handle),
    );
    main.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let [web, webhook] = [addresses.web, addresses.webhook].map(|own| own.map(tracing::field::display));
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

fn follow_policy(path: PathBuf, shared: Arc<Shared>) -> anyhow::Result<()> {
    let followed = Followed::new(vec![path.clone()]);
    shared.policy.store(Arc::new(policy_file::load(&path)?));
    shared.metrics.config_loaded("policy", true);
    followed.on_change(move || {
        let loaded = policy_file::load(&path);
        shared.metrics.config_loaded("policy", loaded.is_ok());
        match loaded {
            Ok(policy) => {
                shared.policy.store(Arc::new(policy));
                tracing::info!(file = %path.display(), "reloaded the policy");
            }
            Err(error) => {
                tracing::error!(line = error.line, cause = ?error.to_string(), "keeping the last good policy");
            }
        }
    })?;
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
