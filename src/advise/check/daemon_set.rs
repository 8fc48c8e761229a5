//! Which nodes a DaemonSet covers, and why not the others.

use std::sync::Arc;

use crate::admit;
use crate::api::latest::DaemonCoverage;
use crate::diagnose::reports::{names, node_groups};
use crate::diagnose::{Miss, misses};
use crate::index::{Cluster, SlotSet};
use crate::model::{Name, Pod, PodSpec, Steering, Workload};
use crate::place::{Fit, Rules};
use crate::simulate::rollout::{DaemonPlacement, Placed};
use crate::simulate::{Allowance, Cancelled};

/// `pending` are the misses of `placed.next` on the nodes that get no pod.
pub(super) fn coverage(
    cluster: &Cluster,
    allowance: &Allowance,
    workload: &Workload,
    placed: &Placed,
    pending: &[Miss],
) -> Result<Option<DaemonCoverage>, Cancelled> {
    let Some(DaemonPlacement { wanted, pending: unserved, refused }) = &placed.daemon else { return Ok(None) };
    let nodes = cluster.nodes();
    // The controller ignores cordons and minds NoSchedule even for a named node, as if the pod had no nodeName.
    let steering = Steering { node_name: None, ..admit::daemon_steering(&workload.template.spec) };
    // It knows nothing of the scheduler's profiles either, and no profile has an empty name.
    let spec = PodSpec { steering, scheduler_name: Some(Name::default()), ..PodSpec::default() };
    let pod = Pod::new(workload.namespace.clone(), workload.name.clone(), workload.template.labels.clone(), spec);
    let controller = Fit::new(cluster, Arc::new(pod), Rules::Node);
    let skipped = nodes.all().without(wanted);
    let groups =
        |fit: &Fit, slots: &SlotSet| node_groups(cluster, fit, &misses(cluster, fit, slots, allowance)?, allowance);
    Ok(Some(DaemonCoverage {
        covered: names(cluster, &nodes.by_name(&wanted.without(unserved).without(refused))),
        skipped: [groups(&controller, &skipped)?, groups(&placed.next, &skipped.intersection(&controller.feasible()))?]
            .concat(),
        pending: if unserved.is_empty() { Vec::new() } else { node_groups(cluster, &placed.next, pending, allowance)? },
    }))
}
