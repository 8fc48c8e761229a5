//! One cell of the grid: why a workload can or cannot run in a pool, and what would let it.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::audited::AuditedWorkload;
use super::autoscaled::Autoscaled;
use super::reach::{Reaches, Sizes};
use crate::admit;
use crate::admit::quota;
use crate::advise::request::{Context, Error, Settings, require_sight};
use crate::api::latest::Target;
use crate::api::latest::{Fix, NodeGroup, NotChecked, Reason};
use crate::diagnose::fix::{self, Evaluation, Subject, Untouchable};
use crate::diagnose::scale_up::{ScaleUpOutcome, reason};
use crate::diagnose::{Pools, misses, reports};
use crate::index::SlotSet;
use crate::kinds;
use crate::manifest::Tree;
use crate::model::{NodeTerm, Owner, Pod, PodSpec, Requirement, Steering, Toleration, WorkloadKind};
use crate::place::{Cause, Rules, not_checked};
use crate::simulate::running::running;
use crate::simulate::{Branch, Scaling, autoscaler};

#[derive(Default)]
pub struct Cell {
    /// How many of the workload's pods are in the pool.
    pub running: usize,
    /// The pool's nodes; those that the node rules allow; and those that would take one more pod now.
    pub nodes: usize,
    pub allowed: usize,
    pub feasible: usize,
    /// Why the API server or the controller would make no more pods for those nodes.
    pub not_made: Option<String>,
    /// Each node that the node rules allow it is too small or lacks a device. If they allow none, each node is.
    pub is_too_small: bool,
    /// Why the others would not.
    pub refusals: Vec<NodeGroup>,
    /// For each of the pool's groups: whether its autoscaler would bring the workload a node, and if not, why not.
    pub scale_ups: Vec<(ScaleUpOutcome, Option<Reason>)>,
    /// For a pool that allows it no node.
    pub fixes: Vec<Fix>,
    /// Such a pool has no node with room for it either.
    pub is_too_full: bool,
    pub not_checked: Vec<NotChecked>,
}

pub fn cell(context: Context<'_>, namespace: &str, owner: &Owner, pool: &str) -> Result<Cell, Error> {
    let cluster = context.cluster;
    require_sight(cluster, [namespace])?;
    let (pools, scaling) = (Pools::new(cluster.nodes()), Scaling::new(cluster, &[]));
    let mut branch = context.branch(Rules::All, Settings::default())?.with_scaling(scaling.clone());
    let workload = running(cluster).find(|workload| workload.namespace == namespace && workload.owner == *owner);
    let audited =
        workload.and_then(|workload| AuditedWorkload::new(&branch, &mut Reaches::new(cluster, &pools), workload));
    let audited = audited.ok_or_else(|| {
        Error::NotFound(format!("there is no {} {:?} in namespace {namespace}", owner.kind, owner.name))
    })?;
    let autoscaled = scaling.as_ref().map(|scaling| Autoscaled::new(scaling.pools(cluster), &pools));
    let names =
        pools.all.iter().map(|pool| &pool.name).chain(autoscaled.iter().flat_map(|autoscaled| &autoscaled.empty_pools));
    let column = names
        .into_iter()
        .position(|name| name == pool)
        .ok_or_else(|| Error::NotFound(format!("there is no pool {pool:?}")))?;
    let mut slots = pools.all.get(column).map_or_else(|| cluster.nodes().none(), |pool| pool.slots.clone());

    let (running, nodes) =
        (audited.workload.bound().filter(|pod| pod.slot.is_some_and(|slot| slots.contains(slot))).count(), slots.len());
    let (fit, is_daemon) = (branch.fit(Arc::clone(&audited.next.pod)), audited.workload.is_daemon_set());
    let allowed = audited.reach.slots.intersection(&slots);
    let judged = if allowed.is_empty() { &slots } else { &allowed };
    let is_too_small =
        nodes > 0 && Sizes::default().narrow(cluster, judged, &audited.next.pod).is_some_and(|large| large.is_empty());
    // A pool that is closed is explained by the rules that close it, unless its size does too, and an open one by what fills it.
    let bare = Arc::new(steered(&audited.next.pod, audited.next.pod.steering().clone()));
    let fit = if allowed.is_empty() && !is_too_small { branch.fit(Arc::clone(&bare)) } else { fit };
    let mut feasible = fit.feasible().intersection(&allowed);
    let refusal = audited.next.refusal.clone().or_else(|| Some(quota::refusal(cluster, &audited.next.pod)?.problem));
    let mut not_made = refusal.map(|problem| format!("the API server would refuse another pod: {problem}"));
    if is_daemon {
        // Its pod on a node is no reason why that node refuses it.
        slots.subtract(&audited.hosts);
        feasible.subtract(&audited.hosts);
        let is_covered = !allowed.is_empty() && allowed.without(&audited.hosts).is_empty();
        not_made = is_covered.then(|| "a DaemonSet has one pod on each node".to_owned()).or(not_made);
    }
    let refusing = misses(cluster, &fit, &slots, context.allowance)?;
    let mut cell = Cell {
        running,
        nodes,
        not_made,
        is_too_small,
        allowed: allowed.len(),
        feasible: feasible.len(),
        refusals: reports::node_groups(cluster, &fit, &refusing, context.allowance)?,
        not_checked: reports::not_checked(not_checked::of_fit(cluster, &fit)),
        ..Cell::default()
    };

    let (ids, sized) = (
        Vec::from_iter(autoscaled.iter().flat_map(|autoscaled| autoscaled.ids_in(column))),
        Pod { spec: Arc::clone(&bare.spec), ..Pod::clone(&audited.next.pod) },
    );
    let fit = branch.fit(Arc::new(sized));
    for answer in autoscaler::answers(&branch, &fit).iter().filter(|answer| ids.contains(&answer.pool) && !is_daemon) {
        cell.scale_ups.push((
            ScaleUpOutcome::of_answer(answer),
            answer.obstacle().map(|obstacle| reason(cluster.sight(), answer.pool, obstacle)),
        ));
    }
    for &id in ids.iter().filter(|_| is_daemon) {
        let gets_one = scaling.as_ref().is_some_and(|scaling| scaling.pools(cluster).runs_daemon(id, &bare));
        cell.scale_ups.push((if gets_one { ScaleUpOutcome::Yes } else { ScaleUpOutcome::No }, None));
    }
    // No toleration helps on nodes that are too small, unless larger ones can come.
    let can_be_helped = allowed.is_empty() && (!is_too_small || !ids.is_empty());
    if can_be_helped && cell.scale_ups.iter().all(|(outcome, _)| *outcome != ScaleUpOutcome::Yes) {
        let has_nodes = !slots.is_empty();
        if let Some(&id) = ids.first().filter(|_| !has_nodes) {
            let slot = autoscaler::add_nearest_node(&mut branch, id, fit.pod());
            slots = branch.cluster().nodes().set_of(slot);
        }
        let fit = branch.fit(Arc::clone(&audited.next.pod));
        let members = branch.cluster().nodes().by_name(&slots);
        let causes = fit.causes_of_each(branch.cluster(), &members);
        let is_full = |causes: &Vec<Cause>| causes.iter().any(|cause| matches!(cause, Cause::NodeResourcesFit(_)));
        let full = members.iter().zip(&causes).filter(|(_, causes)| is_full(causes)).map(|(slot, _)| *slot);
        let full = branch.cluster().nodes().set_of(full);
        cell.is_too_full = has_nodes && full.len() == slots.len();
        cell.fixes = fixes(context, &branch, &audited, &slots, &full)?;
        cell.fixes.retain(|fix| has_nodes || fix.command.is_none());
        // The question is what would let this workload in, and not what would change the pool for all.
        cell.fixes.sort_by_key(|fix| fix.command.is_some());
    }
    Ok(cell)
}

/// A pod with nothing but `steering` for the rules to judge.
fn steered(like: &Pod, steering: Steering) -> Pod {
    let spec = PodSpec { steering, scheduler_name: like.spec.scheduler_name.clone(), ..PodSpec::default() };
    Pod::new(like.namespace.clone(), like.name.clone(), (*like.labels).clone(), spec)
}

/// The changes after which the node rules allow it one of `slots`, and if it can be, not one of those that are `full`.
fn fixes(
    context: Context<'_>,
    branch: &Branch<'_>,
    audited: &AuditedWorkload<'_>,
    slots: &SlotSet,
    full: &SlotSet,
) -> Result<Vec<Fix>, Error> {
    let (workload, next) = (&audited.workload, &audited.next.pod);
    let stored = branch.cluster().catalog().workload(&workload.namespace, &workload.owner);
    let kind = WorkloadKind::built_in("", &workload.owner.kind).unwrap_or(WorkloadKind::Pod);
    let written = stored.map_or(next.steering(), |workload| &workload.template.spec.steering);
    let object =
        kind.template_path().iter().rev().fold(json!({"spec": as_written(written)}), |inner, key| json!({*key: inner}));
    let nodes_only = Branch::new(branch.cluster(), Rules::Node, context.policy, context.allowance);
    let evaluate = |object: &Json, changed: Option<&Branch<'_>>| {
        let mut spec = kinds::read_submitted(&Tree::from_json(object), &kind, &workload.namespace).0.template.spec;
        // What admission has added to the pod, it will add again.
        let added = next.steering().tolerations.iter().filter(|toleration| !written.tolerations.contains(toleration));
        spec.steering.tolerations.extend(added.cloned());
        spec.steering.node_selector.extend(
            next.steering().node_selector.iter().filter(|entry| !written.node_selector.contains(entry)).cloned(),
        );
        let steering = if workload.is_daemon_set() { admit::daemon_steering(&spec) } else { spec.steering };
        let mut branch = changed.unwrap_or(&nodes_only).fork();
        // The node rules pass over its requests, but a fix's caution asks whether it uses a GPU.
        let fit = branch.fit(Arc::new(Pod { demand: Arc::clone(&next.demand), ..steered(next, steering) }));
        let feasible = fit.feasible().intersection(slots);
        let placeable = (!feasible.is_empty()).into();
        Some(Evaluation { cluster: branch.cluster().clone(), placeable, feasible, next: fit })
    };
    let Some(now) = evaluate(&object, None).filter(|now| now.placeable == 0) else { return Ok(Vec::new()) };
    let subject = Subject {
        object,
        kind: &kind,
        resource: None,
        target: Target::new(&workload.owner.kind, &workload.namespace, &workload.owner.name),
        applier: None,
        untouchable: stored
            .map_or_else(|| Untouchable::of_pod(branch.cluster(), next), |workload| Untouchable::of_workload(workload)),
        is_rendered: false,
        branch: &nodes_only,
        pools: &Pools::new(nodes_only.cluster().nodes()),
        replicas: 1,
        evaluate: &evaluate,
    };
    let targets = Some(slots.without(full)).filter(|roomy| !roomy.is_empty());
    let misses = misses(&now.cluster, &now.next, targets.as_ref().unwrap_or(slots), context.allowance)?;
    Ok(fix::fixes(&subject, &now, &misses))
}

/// The index keeps no manifests, and a fix is a patch for one.
fn as_written(steering: &Steering) -> Json {
    let toleration = |toleration: &Toleration| {
        without_empty(
            json!({"key": toleration.key, "operator": toleration.operator.as_ref(), "value": toleration.value, "effect": toleration.effect.as_str(), "tolerationSeconds": toleration.seconds}),
        )
    };
    let requirement = |requirement: &Requirement| {
        without_empty(
            json!({"key": requirement.key(), "operator": requirement.operator().as_ref(), "values": requirement.values()}),
        )
    };
    let term = |term: &NodeTerm| {
        let [expressions, fields] =
            [&term.expressions, &term.fields].map(|list| Json::from_iter(list.iter().map(requirement)));
        without_empty(json!({"matchExpressions": expressions, "matchFields": fields}))
    };
    let required = |terms: &Vec<NodeTerm>| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": Json::from_iter(terms.iter().map(term))}}});
    without_empty(json!({
        "nodeName": steering.node_name,
        "nodeSelector": Json::from_iter(steering.node_selector.iter().cloned()),
        "tolerations": Json::from_iter(steering.tolerations.iter().map(toleration)),
        "affinity": steering.required.as_ref().map(required),
    }))
}

fn without_empty(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![Json::Null, json!(""), json!([]), json!({})].contains(value));
    }
    object
}
