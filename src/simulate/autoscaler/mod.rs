//! Node autoscalers. They act in rounds: the scheduler binds what it can, they bring nodes for the rest, and so on.

mod arrivals;
mod cluster_autoscaler;
mod karpenter;
mod new_nodes;
mod pending;
mod round;

pub use new_nodes::add_nodes;
pub use pending::serve_pending;
pub use round::{add_nearest_node, answers};

use super::scheduler::Scheduler;
use crate::index::Slot;
use crate::model::Name;

/// Like `Scheduler::schedule`. On a branch that scales, a replica with no node gets one if some pool would bring it.
/// `pending` replicas, this one among them, are waiting, and an autoscaler plans for all of them at once.
pub fn schedule(
    scheduler: &mut Scheduler<'_, '_>,
    name: Option<Name>,
    preferred_node: Option<Slot>,
    pending: u32,
) -> Option<Slot> {
    let slot = scheduler.schedule(name.clone(), preferred_node);
    if slot.is_some() || scheduler.branch().scaling().is_none() {
        return slot;
    }
    scheduler.change_nodes(|branch, fit| serve_pending(branch, true).then(|| branch.fit(fit.pod().clone())));
    if scheduler.feasible().is_empty() || scheduler.fit().pod().steering().unscorable().is_some() {
        scheduler.change_nodes(|branch, fit| round::run(branch, fit, pending.max(1)));
    }
    scheduler.schedule(name, None)
}
