//! One turn of the autoscalers, for replicas that have no node.

use std::sync::Arc;

use super::new_nodes::{self, MAX_NEW_NODES, NewNode};
use super::{cluster_autoscaler, karpenter};
use crate::index::Slot;
use crate::model::Pod;
use crate::place::{Cause, Fit};
use crate::simulate::branch::Branch;
use crate::simulate::pools::{KnownPools, Obstacle, PoolId};
use crate::simulate::scaled::{PoolAnswer, Scaling};

/// Adds the nodes that would come for `pending` pods. Returns the fit as it then is, unless nothing has changed.
pub(super) fn scale_up(branch: &mut Branch<'_>, fit: &Fit, pending: u32) -> Option<Fit> {
    let scaling = branch.scaling()?.clone();
    let known = scaling.pools(branch.cluster());
    let mut refuted: Vec<PoolAnswer> = Vec::new();
    loop {
        let scaling = branch.scaling()?.clone();
        let nodes = plan(branch, &scaling, fit, pending, &refuted);
        if nodes.is_empty() {
            if scaling.node_count >= MAX_NEW_NODES {
                branch.allowance.reach_limit(format!("Berth tries at most {MAX_NEW_NODES} new nodes, and an autoscaler may bring more for the pods that are left"));
            }
            if !branch.scale_ups.is_refused {
                branch.scale_ups.answers = answers_except(branch, &scaling, fit, &refuted);
                branch.scale_ups.is_refused = true;
            }
            return None;
        }
        let before = branch.checkpoint();
        let launches = new_nodes::add(branch, known, nodes);
        let after = branch.fit(Arc::clone(fit.pod()));
        if let Some(obstacles) = refutation(branch, &after, launches[0].slot) {
            refuted.push(PoolAnswer { pool: launches[0].pool, obstacles });
            branch.return_to(before);
            continue;
        }
        if branch.scale_ups.answers.is_empty() {
            branch.scale_ups.answers = answers_except(&before.branch, &scaling, fit, &refuted);
        }
        branch.scale_ups.launches.extend(launches);
        return Some(after);
    }
}

/// Where both autoscalers could help, Karpenter is taken to be the quicker.
fn plan(branch: &mut Branch<'_>, scaling: &Scaling, fit: &Fit, pending: u32, refuted: &[PoolAnswer]) -> Vec<NewNode> {
    if of_any_pool(scaling, fit).is_some() {
        return Vec::new();
    }
    let skipped: Vec<PoolId> = refuted.iter().map(|answer| answer.pool).collect();
    let mut nodes = karpenter::plan(branch, scaling, fit, pending, &skipped);
    if nodes.is_empty() {
        nodes = cluster_autoscaler::plan(branch, scaling, fit, pending, &skipped);
    }
    nodes.truncate(MAX_NEW_NODES.saturating_sub(scaling.node_count));
    nodes
}

/// What stops every pool alike.
fn of_any_pool(scaling: &Scaling, fit: &Fit) -> Option<Obstacle> {
    let steering = fit.pod().steering();
    if steering.node_name.is_some() {
        Some(Obstacle::NamesItsNode)
    } else if fit.pod().is_daemon() {
        Some(Obstacle::DaemonSetPod)
    } else if steering.unscorable().is_some() {
        Some(Obstacle::Unscorable)
    } else {
        (scaling.node_count >= MAX_NEW_NODES).then_some(Obstacle::TooManyNodes(MAX_NEW_NODES))
    }
}

/// What each pool would say if the pod of `fit` had no node.
pub fn answers(branch: &Branch<'_>, fit: &Fit) -> Vec<PoolAnswer> {
    branch.scaling().map_or_else(Vec::new, |scaling| answers_except(branch, scaling, fit, &[]))
}

/// Adds the node that a pool comes nearest to bringing for `pod`, though it would not.
pub fn add_nearest_node(branch: &mut Branch<'_>, pool: PoolId, pod: &Pod) -> Option<Slot> {
    let scaling = branch.scaling()?.clone();
    let known = scaling.pools(branch.cluster());
    let node = match pool {
        PoolId::Karpenter(index) => karpenter::nearest_node(branch.cluster(), known, index, pod)?,
        PoolId::Group(index) => cluster_autoscaler::new_node(index, known.groups[index].templates.first()?),
    };
    Some(new_nodes::add(branch, known, vec![node]).first()?.slot)
}

fn answers_except(branch: &Branch<'_>, scaling: &Scaling, fit: &Fit, refuted: &[PoolAnswer]) -> Vec<PoolAnswer> {
    let known: &KnownPools = scaling.pools(branch.cluster());
    if let Some(obstacle) = of_any_pool(scaling, fit) {
        return known.ids().map(|pool| PoolAnswer { pool, obstacles: vec![obstacle.clone()] }).collect();
    }
    let mut answers = karpenter::answers(branch.cluster(), scaling, fit);
    answers.extend(cluster_autoscaler::answers(branch, scaling, fit));
    for answer in &mut answers {
        if let Some(known) = refuted.iter().find(|known| known.pool == answer.pool) {
            answer.clone_from(known);
        }
    }
    answers
}

/// Why the pod would not run, or might not, though the autoscaler's rules have let this node come.
fn refutation(branch: &Branch<'_>, fit: &Fit, slot: Slot) -> Option<Vec<Obstacle>> {
    if fit.feasible().is_empty() {
        let obstacle = |cause: &Cause| cluster_autoscaler::of_cause(branch.cluster(), fit, cause, slot);
        return Some(fit.causes(branch.cluster(), slot).iter().map(obstacle).collect());
    }
    let (claim, _) = fit.landings().iter().find(|(_, landings)| landings.len() > 1)?;
    let why = format!(
        "claim {claim} is bound with no regard to its pod, perhaps where the pool brings no node; a class with \
         volumeBindingMode: WaitForFirstConsumer avoids that"
    );
    Some(vec![Obstacle::Volume { claim: claim.clone(), why, is_sure: false }])
}
