//! What all handlers read.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;

use super::telemetry::Metrics;
use crate::place::Policy;
use crate::source::discovery::Discovery;
use crate::source::store::Store;

pub(super) struct Shared {
    pub store: Store,
    /// For a live cluster.
    pub discovery: OnceLock<Discovery>,
    pub policy: ArcSwap<Policy>,
    pub metrics: Metrics,
    pub is_draining: AtomicBool,
}

impl Shared {
    pub fn is_ready(&self) -> bool {
        !self.is_draining.load(Ordering::Relaxed) && self.store.state().is_synced()
    }
}
