//! What all handlers read, and how it is set up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use tokio::runtime::Runtime;
use tonic::Status;

use super::budget::Budget;
use super::options::Source;
use super::telemetry::{Metrics, Telemetry};
use crate::place::{Policy, Rules};
use crate::source::access::Access;
use crate::source::connection::Connection;
use crate::source::discovery::Discovery;
use crate::source::reload::follow;
use crate::source::reviews::Reviews;
use crate::source::store::{State, Store};
use crate::source::{kinds, policy_file, watch};

/// What all requests may hold together, beside their bodies. With the index, that stays within the chart's 2Gi.
const MEMORY_BYTES: usize = 1 << 30;

pub(super) struct Shared {
    pub store: Store,
    /// For a live cluster.
    pub discovery: OnceLock<Discovery>,
    /// For a live cluster, if callers or the webhook need them.
    pub reviews: Option<Arc<Reviews>>,
    pub budget: Budget,
    pub policy: Arc<ArcSwap<Policy>>,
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

/// With `audiences`, even none, it can ask for reviews. Those run on `main`, and telemetry on `side`.
pub(super) fn start(
    source: Source,
    audiences: Option<Vec<String>>,
    main: &Runtime,
    side: &Runtime,
) -> anyhow::Result<Started> {
    let Source { cluster, watched, policy } = source;
    let store = Store::new(cluster, watched.as_ref().map_or(&[], |(_, rules)| kinds(*rules)));
    let telemetry = side.block_on(async { Telemetry::from_env(&store) })?;
    let mut reviews = None;
    if let Some(((access, _), audiences)) = watched.as_ref().zip(audiences) {
        // A connection of its own, so that no review waits for the thread that reads the watches.
        let connection = main.block_on(Connection::open(access.clone()))?;
        main.block_on(connection.authenticate())?;
        reviews = Some(Arc::new(Reviews::new(connection, audiences)));
    }
    let metrics = telemetry.metrics.clone();
    let policy = policy.map(|path| {
        follow("policy", vec![path.clone()], move || Ok(metrics.config_loaded("policy", policy_file::load(&path))?))
    });
    let shared = Arc::new(Shared {
        store,
        reviews,
        budget: Budget::start(MEMORY_BYTES)?,
        policy: policy.transpose()?.unwrap_or_default(),
        discovery: OnceLock::new(),
        metrics: telemetry.metrics.clone(),
        is_draining: AtomicBool::new(false),
    });
    Ok(Started { shared, telemetry, watched })
}
