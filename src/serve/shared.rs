//! What all handlers read.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::memory::MemoryGuard;
use super::telemetry::Metrics;
use crate::place::Policy;
use crate::source::discovery::Discovery;
use crate::source::reviews::Reviews;
use crate::source::store::Store;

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
    pub fn is_ready(&self) -> bool {
        !self.is_draining.load(Ordering::Relaxed) && self.store.state().is_synced()
    }
}
