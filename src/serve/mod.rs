//! `berth serve`: gRPC, the scheduler extender and the ops endpoints, over one store.

mod batch;
mod delivery;
mod extender;
mod gate;
mod grpc;
mod http;
mod listener;
mod memory;
mod ops;
mod packed_body;
pub mod pem;
mod shared;
pub mod telemetry;
pub mod tls;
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
use self::shared::Shared;
use self::telemetry::Telemetry;
use self::tls::{ServerTls, TlsFiles};
use crate::index::Cluster;
use crate::model::autoscaling::GivenPools;
use crate::model::{Plugins, Release, SchedulerConfig};
use crate::place::Rules;
use crate::source::access::Access;
use crate::source::discovery::Discovery;
use crate::source::reload::Followed;
use crate::source::store::Store;
use crate::source::{kinds, policy_file, skipping_all_but, watch};

/// How long requests that were accepted get to finish, at shutdown.
const FINISH_WITHIN: Duration = Duration::from_secs(20);

pub enum Source {
    Fixed(Box<Cluster>),
    Watch(Access, Rules),
}

pub struct Options {
    pub grpc_addr: SocketAddr,
    pub extender_addr: SocketAddr,
    pub ops_addr: SocketAddr,
    pub policy: Option<PathBuf>,
    /// For requests that name none.
    pub plugins: Option<Plugins>,
    pub release: Option<Release>,
    pub scheduler_config: Option<Arc<SchedulerConfig>>,
    pub given_pools: Arc<GivenPools>,
    pub tls: Option<TlsFiles>,
    pub allow_unauthenticated: bool,
    /// How long to go on serving after SIGTERM, while load balancers notice that readiness has dropped.
    pub drain_delay: Duration,
}

/// The addresses that were bound.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub grpc: SocketAddr,
    pub extender: SocketAddr,
    pub ops: SocketAddr,
}

impl Options {
    /// Taints, pod names and placement are not public.
    pub fn check_exposure(&self) -> anyhow::Result<()> {
        let authenticates = self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
        for (flag, address) in [("--grpc-addr", self.grpc_addr), ("--extender-addr", self.extender_addr)] {
            anyhow::ensure!(
                address.ip().is_loopback() || authenticates || self.allow_unauthenticated,
                "{flag} {address} would show the cluster's taints and pods to anyone who can reach it; \
                 require client certificates with --tls-cert, --tls-key and --tls-client-ca, or pass --allow-unauthenticated"
            );
        }
        Ok(())
    }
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
    let shared = Arc::new(Shared {
        store,
        policy: ArcSwap::default(),
        discovery: OnceLock::new(),
        metrics: telemetry.metrics(),
        is_draining: AtomicBool::new(false),
    });
    if let Some(path) = &options.policy {
        follow_policy(path.clone(), Arc::clone(&shared))?;
    }
    let tls = options.tls.clone().map(|files| ServerTls::follow(files, shared.metrics.clone())).transpose()?;

    let bind = |runtime: &Runtime, name: &'static str, address: SocketAddr, tls: Option<ServerTls>| {
        let listener = runtime.block_on(Listener::bind(name, address, tls, shared.metrics.clone()));
        listener.with_context(|| format!("cannot listen on {address} (--{name}-addr)"))
    };
    let grpc = bind(&main, "grpc", options.grpc_addr, tls.clone())?;
    let extender = bind(&side, "extender", options.extender_addr, tls)?;
    let ops = bind(&side, "ops", options.ops_addr, None)?;
    let addresses = Addresses { grpc: grpc.address(), extender: extender.address(), ops: ops.address() };
    if let Some((access, rules)) = watched {
        let connection = watch::spawn(access, rules, shared.store.feed(shared.metrics.clone())?)?;
        shared.discovery.get_or_init(|| Discovery::new(connection));
    }

    let health = HealthReporter::new();
    main.block_on(report_health(&shared, &health));
    let serving = [
        grpc.serve(
            main.handle(),
            service(
                gate::Gate::new(Arc::clone(&shared), grpc::routes(Arc::clone(&shared), health.clone(), main.handle())?),
                gate::Gate::handle,
            ),
        ),
        extender
            .serve(side.handle(), service(extender::Extender::new(Arc::clone(&shared))?, extender::Extender::handle)),
    ];
    let _ops = ops.serve(
        side.handle(),
        service(ops::Ops { shared: Arc::clone(&shared), registry: telemetry.registry() }, ops::Ops::handle),
    );
    main.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tracing::info!(grpc = %addresses.grpc, extender = %addresses.extender, ops = %addresses.ops, "listening");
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
        let finished = futures::future::join_all(serving.map(listener::Serving::finish));
        tokio::select! {
            _ = tokio::time::timeout(FINISH_WITHIN, finished) => {}
            _ = interrupt.recv() => {}
        }
        anyhow::Ok(())
    })?;
    telemetry.flush();
    [main, side].into_iter().for_each(Runtime::shutdown_background);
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
