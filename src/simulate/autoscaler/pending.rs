//! The cluster's own Pending pods. They were there first, so they come first on new nodes and under a pool's limits.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{arrivals, round};
use crate::index::Slot;
use crate::model::Pod;
use crate::simulate::branch::Branch;
use crate::simulate::order::Order;
use crate::simulate::scheduler::Scheduler;

/// Adds the nodes that are on their way, and binds Pending pods there. With `asks_for_more`, the rest of them get the
/// nodes that would come for them. Returns whether the branch has changed.
pub fn serve_pending(branch: &mut Branch<'_>, asks_for_more: bool) -> bool {
    let Some(scaling) = branch.scaling_mut().filter(|scaling| !scaling.has_begun) else { return false };
    scaling.has_begun = true;
    let scaling = scaling.clone();
    let known = scaling.pools(branch.cluster());
    let mut launches = arrivals::start(branch, known);
    // Where no pool has an end, what they get changes nothing for other pods.
    let is_bounded = !known.groups.is_empty() || known.node_pools.iter().any(|pool| !pool.spec.limits.is_empty());
    let asks_for_more = asks_for_more && is_bounded;
    if launches.is_empty() && !asks_for_more {
        return false;
    }
    let (earlier, waiting) = (branch.take_scale_ups(), branch.cluster().pods().pending());
    let mut pending =
        Vec::from_iter(waiting.filter(|pod| !pod.spec.has_scheduling_gates && pod.nominated_node.is_none()).cloned());
    pending.sort_unstable_by_key(|pod| (Reverse(pod.priority()), pod.key()));
    for alike in pending.chunk_by(|a, b| (&a.namespace, &a.labels, &a.spec) == (&b.namespace, &b.labels, &b.spec)) {
        if branch.go_on().is_ok() {
            bind(branch, alike, asks_for_more);
        }
    }
    launches.extend(std::mem::replace(branch.scale_ups_mut(), earlier).launches);
    for launch in launches.iter_mut() {
        launch.is_arriving = true;
    }
    let has_changed = !launches.is_empty();
    branch.scale_ups_mut().launches.extend(launches);
    has_changed
}

/// Only to new nodes: Pending pods hold no room on the old ones.
fn bind(branch: &mut Branch<'_>, alike: &[Arc<Pod>], asks_for_more: bool) {
    let mut scheduler = Scheduler::new(branch, Arc::clone(&alike[0]), Order::First);
    for (position, pod) in alike.iter().enumerate() {
        if asks_for_more && scheduler.feasible().is_empty() {
            scheduler.change_nodes(|branch, fit| round::run(branch, fit, (alike.len() - position) as u32));
        }
        let is_new = |slot: &Slot| scheduler.branch().scaling().is_some_and(|scaling| scaling.pool_of(*slot).is_some());
        let Some(slot) = scheduler.feasible().iter().find(is_new) else { return };
        scheduler.schedule(Some(pod.name.clone()), Some(slot));
    }
}
