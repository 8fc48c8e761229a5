//! Mistakes that show only beside the cluster's own taints and labels.

use std::collections::BTreeSet;

use super::terms::terms_with_paths;
use super::tolerations::not_kept_there;
use crate::diagnose::{Code, Remark, near_miss, pitfalls};
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::model::well_known::ARCH;
use crate::model::well_known::{TEMPLATE_HASH, TaintRole, successor_of, taint_role};
use crate::model::words::count;
use crate::model::{Effect, Operator, Steering, Strategy, Taint, Toleration, Workload, WorkloadKind, is_extended};
use crate::place::{Fit, node_rules};

/// Generated manifests have more; each costs a search of the cluster's labels or taints.
const MAX_EXAMINED: usize = 64;

/// `fit` is the workload's first replica's. `known` are the remarks made already.
pub fn against_cluster(cluster: &Cluster, workload: &Workload, fit: &Fit, known: &[Remark]) -> Vec<Remark> {
    let nodes = cluster.nodes();
    let steering = &workload.template.spec.steering;
    let feasible = fit.feasible();
    let mut remarks = unknown_labels(nodes, steering, feasible.is_empty());
    remarks.extend(near_miss_tolerations(nodes, &steering.tolerations));
    if workload.kind != WorkloadKind::DaemonSet && steering.node_name.is_none() {
        remarks.extend(strays_from_pool(cluster, steering, fit));
        remarks.extend(soft_tainted_only(nodes, fit, &feasible));
    }
    remarks.extend(shut_out_of_pool(cluster, steering, fit));
    remarks.extend(pitfalls::may_land_on_windows(nodes, steering, fit.allowed()));
    remarks.extend(mixed_architectures(nodes, steering, fit.allowed()));
    remarks.extend(pitfalls::volumes_with_match_fields(cluster, fit.pod()));
    remarks.extend(skews_on_rollout(nodes, workload));
    if !known.iter().any(|remark| matches!(remark.code, Code::UselessPreference | Code::UnscorablePreference)) {
        remarks.extend(useless_preferences(nodes, steering, &feasible));
    }
    let spec_path = workload.kind.spec_path();
    remarks.into_iter().map(|remark| remark.under(&spec_path)).collect()
}

/// A label that no node has is often meant for another cluster, so it is worth a remark only when it keeps the
/// pod out or looks like a slip.
fn unknown_labels(nodes: &NodeIndex, steering: &Steering, fits_nowhere: bool) -> Vec<Remark> {
    let selector = steering
        .node_selector
        .iter()
        .map(|(key, value)| (format!("nodeSelector[{key}]"), key.as_str(), std::slice::from_ref(value), true));
    let required = steering.required_terms().len();
    let expressions = terms_with_paths(steering).enumerate().flat_map(|(index, (path, term))| {
        let numbered = term.expressions.iter().enumerate();
        let wanted =
            numbered.filter(|(_, requirement)| matches!(requirement.operator(), Operator::In | Operator::Exists));
        wanted.map(move |(position, requirement)| {
            (format!("{path}.matchExpressions[{position}]"), requirement.key(), requirement.values(), index < required)
        })
    });
    let remark = |(field, key, values, is_required): (String, &str, &[String], bool)| {
        let message = near_miss::label(nodes, key, values)?;
        let is_slip = match nodes.label(key) {
            None => near_miss::label_key(nodes, key)
                .is_some_and(|real| successor_of(key) != Some(real) && near_miss::resembles(key, real)),
            Some(_) => near_miss::meant_label(nodes, key, values).is_some_and(|meant| meant.is_sure),
        };
        (is_slip || (fits_nowhere && is_required)).then(|| Remark::new(Code::UnknownLabel, field, message))
    };
    selector.chain(expressions).take(MAX_EXAMINED).filter_map(remark).collect()
}

/// Tolerations that match no taint in the cluster, but almost match one that nothing else tolerates.
pub fn near_miss_tolerations(nodes: &NodeIndex, tolerations: &[Toleration]) -> Vec<Remark> {
    let steering =
        Steering { tolerations: tolerations.iter().take(MAX_EXAMINED).cloned().collect(), ..Steering::default() };
    let mut taints = Vec::new();
    for effect in Effect::ALL {
        let keys = nodes.taint_keys(effect).filter(|(key, _)| taint_role(key).0 != TaintRole::Condition);
        for (key, column) in keys
            .filter(|(key, _)| steering.tolerations.iter().any(|toleration| near_miss::resembles(&toleration.key, key)))
        {
            taints.extend(column.values().map(|(value, _)| Taint::new(key, value, effect)));
        }
    }
    taints.sort_unstable();
    let mut remarks: Vec<Remark> = Vec::new();
    for taint in taints.iter().filter(|taint| !steering.tolerates(taint)) {
        let Some((position, fault)) = near_miss::toleration(&steering, taint) else { continue };
        let field = format!("tolerations[{position}]");
        if !remarks.iter().any(|remark| remark.field == field)
            && !taints.iter().any(|other| tolerations[position].tolerates(other))
        {
            let message = format!("the taint {taint} is not tolerated: {fault}");
            remarks.push(Remark::new(Code::NearMissToleration, field, message));
        }
    }
    remarks
}

/// The nodes that the pod's labels and device requests ask for, whatever their taints.
fn wanted_nodes(cluster: &Cluster, fit: &Fit) -> SlotSet {
    let nodes = cluster.nodes();
    let devices: Vec<_> = fit.pod().demand.iter().filter(|(name, _)| is_extended(name)).collect();
    if devices.is_empty() {
        return fit.selected().clone();
    }
    nodes.set_of(
        fit.selected().iter().filter(|&slot| devices.iter().all(|(name, _)| nodes.node(slot).allocatable(name) > 0)),
    )
}

fn strays_from_pool(cluster: &Cluster, steering: &Steering, fit: &Fit) -> Option<Remark> {
    let nodes = cluster.nodes();
    let reserved_for = |toleration: &Toleration| {
        let mut slots = nodes.none();
        for effect in Effect::ALL.into_iter().filter(|effect| effect.is_hard()) {
            let values = nodes.taint(&toleration.key, effect).into_iter().flat_map(|column| column.values());
            values
                .filter(|(value, _)| toleration.matches(&toleration.key, value, effect))
                .for_each(|(_, posting)| posting.add_to(&mut slots));
        }
        slots
    };
    let keyed = steering.tolerations.iter().enumerate().take(MAX_EXAMINED);
    let reserving =
        keyed.filter(|(_, toleration)| matches!(taint_role(&toleration.key).0, TaintRole::Dedicated | TaintRole::Gpu));
    let pools: Vec<(usize, SlotSet)> =
        reserving.map(|(position, toleration)| (position, reserved_for(toleration))).collect();
    let (position, _) = pools.iter().find(|(_, slots)| slots.intersects(fit.allowed()))?;
    let mut outside = wanted_nodes(cluster, fit).intersection(fit.allowed());
    for (_, slots) in pools.iter() {
        outside.subtract(slots);
    }
    // A preference for the pool says that falling back on other nodes is meant.
    let prefers_it = steering.preferred.iter().any(|preferred| {
        pools.iter().any(|(_, slots)| !node_rules::matching(nodes, &preferred.term, slots).is_empty())
    });
    let message = not_kept_there(&steering.tolerations[*position].key);
    (!outside.is_empty() && !prefers_it)
        .then(|| Remark::new(Code::TolerationWithoutAffinity, format!("tolerations[{position}]"), message))
}

fn shut_out_of_pool(cluster: &Cluster, steering: &Steering, fit: &Fit) -> Option<Remark> {
    let nodes = cluster.nodes();
    let wanted = wanted_nodes(cluster, fit);
    if wanted == *nodes.all() || wanted.intersects(fit.tolerated()) {
        return None;
    }
    let node = nodes.node(*nodes.first_by_name(&wanted, 1).first()?);
    let is_forgotten = |taint: &&Taint| {
        taint_role(&taint.key).0 != TaintRole::Condition && near_miss::toleration(steering, taint).is_none()
    };
    let taint = fit.pod().steering().blocking_taints(node).find(is_forgotten)?;
    let field = match (steering.node_selector.is_empty(), &steering.required) {
        (false, _) => "nodeSelector",
        (true, Some(_)) => "affinity",
        (true, None) => "containers",
    };
    let message =
        format!("the pod asks for {} that it may not enter: it does not tolerate {taint}", count(wanted.len(), "node"));
    Some(Remark::new(Code::AffinityWithoutToleration, field, message))
}

/// The scheduler does not know what an image is built for.
fn mixed_architectures(nodes: &NodeIndex, steering: &Steering, allowed: &SlotSet) -> Option<Remark> {
    let open = nodes.label(ARCH)?.values().filter(|(_, members)| members.intersects(allowed));
    let architectures = BTreeSet::from_iter(open.map(|(architecture, _)| architecture));
    let mut required = steering.required_terms().iter().flat_map(|term| &term.expressions);
    if architectures.len() < 2 || required.any(|expression| expression.key().ends_with(ARCH)) {
        return None;
    }
    let message = format!(
        "it may land on nodes of {}, so its images must be built for each; if they are not, add a nodeSelector on {ARCH}",
        Vec::from_iter(architectures.into_iter().map(|name| name.as_str())).join(" and of ")
    );
    Some(Remark::new(Code::MixedArchitectures, "", message))
}

/// Old pods count while new ones are placed, so when they leave they can leave the new ones lopsided.
fn skews_on_rollout(nodes: &NodeIndex, workload: &Workload) -> Option<Remark> {
    if workload.kind != WorkloadKind::Deployment || workload.strategy == Strategy::Replace {
        return None;
    }
    let (position, constraint) = workload.template.spec.hard_spread().find(|(_, constraint)| {
        let selector = constraint.selector.as_ref();
        let counts_itself =
            selector.is_some_and(|selector| !selector.is_empty() && selector.matches(&workload.template.labels));
        let has_domains = nodes.label(&constraint.topology_key).is_some_and(|column| column.value_count() > 1);
        let has_enough = workload.replicas.is_none_or(|replicas| i64::from(replicas) > constraint.max_skew.into());
        counts_itself && has_domains && has_enough && constraint.match_label_keys.is_empty()
    })?;
    let message = format!(
        "the spread over {} counts old and new pods together, so a rolling update can end more skewed than maxSkew allows; \
add matchLabelKeys: [{TEMPLATE_HASH}]",
        constraint.topology_key
    );
    Some(Remark::new(Code::SpreadSkewsOnRollout, format!("topologySpreadConstraints[{position}]"), message))
}

fn useless_preferences(nodes: &NodeIndex, steering: &Steering, feasible: &SlotSet) -> Option<Remark> {
    let first = feasible.iter().next().filter(|_| feasible.len() > 1 && !steering.preferred.is_empty())?;
    let unweighted = Steering {
        tolerations: vec![Toleration { operator: crate::model::TolerationOperator::Exists, ..Toleration::default() }],
        ..steering.clone()
    };
    let (policy, labels) = Default::default();
    let ranking = crate::place::Ranking::new(nodes, feasible.clone(), &unweighted, &policy, "", &labels);
    if ranking.tiers().nth(1).is_some() {
        return None;
    }
    let why = if ranking.scores(first).node_affinity == 0 { "none of them matches" } else { "they match alike" };
    let message =
        format!("the preferred terms give all {} the same score: {why}", count(feasible.len(), "feasible node"));
    Some(Remark::new(Code::UselessPreference, Steering::PREFERRED_PATH, message))
}

fn soft_tainted_only(nodes: &NodeIndex, fit: &Fit, feasible: &SlotSet) -> Option<Remark> {
    let mut untainted = feasible.clone();
    node_rules::untolerated(nodes, &fit.pod().steering().tolerations, Effect::PreferNoSchedule)
        .keep_zeros(&mut untainted);
    let message = "every node that the pod fits has a PreferNoSchedule taint that it does not tolerate";
    (untainted.is_empty() && !feasible.is_empty()).then(|| Remark::new(Code::SoftTaintedOnly, "tolerations", message))
}

/// A pod that names a scheduler which does not exist stays Pending with no event.
pub fn near_miss_scheduler(cluster: &Cluster, workload: &Workload) -> Option<Remark> {
    let name = near_miss::idle_scheduler(cluster, &workload.template.spec)?;
    let meant = near_miss::scheduler(cluster, name)?;
    let message =
        format!("no pod here was bound by a scheduler {name:?}, so these may wait for ever; did you mean {meant}?");
    Some(Remark::new(Code::NearMissScheduler, "schedulerName", message).under(&workload.kind.spec_path()))
}
