//! The cluster's own Pending pods. They were there first, so they come first on new nodes and under a pool's limits.

use super::arrivals;
use crate::simulate::batch::{Batch, Nodes};
use crate::simulate::branch::Branch;
use crate::simulate::start::start;

/// Adds the nodes that are on their way, and binds Pending pods there. With `asks_for_more`, the rest of them get the
/// nodes that would come for them. Returns whether the branch has changed.
pub fn serve_pending(branch: &mut Branch<'_>, asks_for_more: bool) -> bool {
    let Some(scaling) = branch.scaling.as_mut().filter(|scaling| !scaling.has_begun) else { return false };
    scaling.has_begun = true;
    let scaling = scaling.clone();
    let known = scaling.pools(branch.cluster());
    let mut launches = arrivals::add(branch, known);
    // Where no pool has an end, what they get changes nothing for other pods.
    let is_bounded = !known.groups.is_empty() || known.node_pools.iter().any(|pool| !pool.spec.limits.is_empty());
    let asks_for_more = asks_for_more && is_bounded;
    if launches.is_empty() && !asks_for_more {
        return false;
    }
    let earlier = branch.take_scale_ups();
    // Pending pods hold no room on the old nodes. If the work is called off, the caller's next step sees that.
    for batch in Batch::of_pending(branch.cluster().pods().pending().filter(|pod| pod.nominated_node.is_none())) {
        if start(branch, Batch { nodes: Nodes::Added { asks_for_more }, ..batch }).is_err() {
            break;
        }
    }
    launches.extend(std::mem::replace(&mut branch.scale_ups, earlier).launches);
    for launch in launches.iter_mut() {
        launch.is_arriving = true;
    }
    let has_changed = !launches.is_empty();
    branch.scale_ups.launches.extend(launches);
    has_changed
}
