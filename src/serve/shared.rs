//! What all handlers read, and how it is set up.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use tokio::runtime::Runtime;
use tonic::Status;

use super::memory::MemoryGuard;
use super::options::{Settings, Source};
use super::telemetry::{Metrics, Telemetry};
use crate::place::{Policy, Rules};
use crate::source::access::Access;
use crate::source::connection::Connection;
use crate::source::discovery::Discovery;
use crate::source::reload::Followed;
use crate::source::reviews::Reviews;
use crate::source::store::{State, Store};
use crate::source::{kinds, policy_file, skipping_all_but, watch};

pub(super) struct Shared {
    pub store: Store,
    /// For a live cluster.
    pub discovery: OnceLock<Discovery>,
    /// For a live cluster, if callers or the webhook need them.
    pub reviews: Option<Arc<Reviews>>,
    pub memory: MemoryGuard,
    pub policy: ArcSwap<Policy>,
    pub metrics: Metrics,
    pub is_draining: AtomicBool,
}

impl Shared {
    pub fn synced_state(&self) -> Result<Arc<State>, Status> {
        Some(self.store.state())
            .filter(|state| state.is_synced())
            .ok_or_else(|| Status::unavailable("Berth has not listed the cluster yet"))
    }

    pub fn is_ready(&self) -> bool {
        !self.is_draining.load(Ordering::Relaxed) && self.store.state().is_synced()
    }
}

/// It has yet to watch, so that a port which is taken is told before a cluster is asked for anything.
pub(super) struct Started {
    pub shared: Arc<Shared>,
    telemetry: Telemetry,
    watched: Option<(Access, Rules)>,
}

impl Started {
    pub fn watch(self) -> anyhow::Result<Telemetry> {
        if let Some((access, rules)) = self.watched {
            let connection = watch::spawn(access, rules, self.shared.store.feed(self.shared.metrics.clone())?)?;
            self.shared.discovery.get_or_init(|| Discovery::new(connection));
        }
        Ok(self.telemetry)
    }
}

/// Reviews run on `main`, and telemetry on `side`.
pub(super) fn start(
    source: Source,
    settings: &Settings,
    needs_reviews: bool,
    main: &Runtime,
    side: &Runtime,
) -> anyhow::Result<Started> {
    let (mut cluster, watched) = match source {
        Source::Fixed(cluster) => (*cluster, None),
        Source::Watch(access, rules) => (skipping_all_but(kinds(rules)), Some((access, rules))),
    };
    if let Some(plugins) = settings.plugins {
        cluster.set_plugins(plugins);
    }
    if let Some(release) = settings.release {
        cluster.set_release(release);
    }
    if let Some(config) = &settings.scheduler_config {
        cluster.set_scheduler_config(Arc::clone(config));
    }
    cluster.set_given_pools(Arc::clone(&settings.given_pools));
    let store = Store::new(cluster, watched.as_ref().map_or(&[], |(_, rules)| kinds(*rules)));
    let telemetry = side.block_on(async { Telemetry::from_env(&store) })?;
    let mut reviews = None;
    if let Some((access, _)) = watched.as_ref().filter(|_| needs_reviews) {
        // A connection of its own, so that no review waits for the thread that reads the watches.
        let connection = main.block_on(Connection::open(access.clone()))?;
        main.block_on(connection.authenticate())?;
        reviews = Some(Arc::new(Reviews::new(connection)));
    }
    let shared = Arc::new(Shared {
        store,
        reviews,
        memory: MemoryGuard::new(),
        policy: ArcSwap::default(),
        discovery: OnceLock::new(),
        metrics: telemetry.metrics(),
        is_draining: AtomicBool::new(false),
    });
    if let Some(path) = &settings.policy {
        follow_policy(path.clone(), Arc::clone(&shared))?;
    }
    Ok(Started { shared, telemetry, watched })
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
