//! cluster-autoscaler: it runs the scheduler's filters on each group's template, and grows the group that wastes least.

use std::sync::Arc;

use super::new_nodes::{self, MAX_NEW_NODES, NewNode};
use crate::index::{Cluster, Slot};
use crate::model::autoscaling::ValueSet;
use crate::model::well_known::{HOSTNAME, INSTANCE_TYPE, is_managed_node_label};
use crate::model::{CPU, Key, MEMORY, Name, Node, NodeTerm, Pod, Requirement};
use crate::place::{BindingCause, Cause, Fit};
use crate::simulate::branch::Branch;
use crate::simulate::pools::{Assumption, Group, KnownPools, Obstacle, PoolId, Template, runs_on};
use crate::simulate::scaled::{PoolAnswer, Scaling};

/// The default of `--expendable-pods-priority-cutoff`.
const LEAST_PRIORITY: i32 = -10;

pub(super) fn answers(branch: &Branch<'_>, scaling: &Scaling, fit: &Fit) -> Vec<PoolAnswer> {
    let (known, is_related) = (scaling.pools(branch.cluster()), is_related(branch.cluster(), fit.pod()));
    let answer = |index: usize| {
        let mut obstacles = judge(known, scaling, index, fit.pod()).err().unwrap_or_default();
        if is_related && obstacles.iter().all(Obstacle::is_passing) {
            obstacles.splice(0..0, filter(branch, known, index, fit.pod()));
        }
        PoolAnswer { pool: PoolId::Group(index), obstacles }
    };
    (0..known.groups.len()).map(answer).collect()
}

pub(super) fn plan(
    branch: &Branch<'_>,
    scaling: &Scaling,
    fit: &Fit,
    pending: u32,
    skipped: &[PoolId],
) -> Vec<NewNode> {
    let (known, pod) = (scaling.pools(branch.cluster()), fit.pod());
    let mut options: Vec<((Option<u32>, i64), usize, u32)> = Vec::new();
    for (index, group) in known.groups.iter().enumerate().filter(|(index, _)| !skipped.contains(&PoolId::Group(*index)))
    {
        if let Ok(holds) = judge(known, scaling, index, pod) {
            let count = pending.div_ceil(holds).min(headroom(scaling, index, group));
            let node = &group.templates[0].node;
            let waste = waste(node, pod, pending.min(count.saturating_mul(holds)), count);
            options.push(((crowding(branch.cluster(), fit, node), waste), index, count));
        }
    }
    options.sort_unstable();
    let is_related = is_related(branch.cluster(), pod);
    let passes = |index: usize| !is_related || filter(branch, known, index, pod).is_empty();
    let Some((_, index, count)) = options.into_iter().find(|&(_, index, _)| passes(index)) else { return Vec::new() };
    // How many such replicas a node takes shows only when they are bound.
    let count = if is_related { 1 } else { count.min(MAX_NEW_NODES as u32) };
    let so_far = scaling.growth(PoolId::Group(index)).map_or(0, |growth| growth.nodes.len());
    let templates = &known.groups[index].templates;
    let next = templates.iter().cycle().skip(so_far % templates.len()).take(count as usize);
    next.map(|template| new_node(index, template)).collect()
}

pub(super) fn new_node(index: usize, template: &Template) -> NewNode {
    NewNode {
        types: Vec::from_iter(template.node.label(INSTANCE_TYPE).map(Name::from)),
        assumption: template.is_computed.then_some(Assumption::Formula),
        model: template.model.clone(),
        mirror_pods: template.mirror_pods.clone(),
        ..NewNode::new(PoolId::Group(index), template.node.clone())
    }
}

fn headroom(scaling: &Scaling, index: usize, group: &Group) -> u32 {
    let launched = scaling.growth(PoolId::Group(index)).map_or(0, |growth| growth.launched);
    group.size.max.saturating_sub(group.target).saturating_sub(launched)
}

/// How many pods the spreads count in the domains of `node`, or `None` for a new domain. The real one may fill those in
/// any order. Filling the emptiest first gives nodes that do, however they come.
fn crowding(cluster: &Cluster, fit: &Fit, node: &Node) -> Option<u32> {
    let mut total = 0;
    for spread in fit.spread() {
        let key = &fit.pod().spec.spread[spread.position].topology_key;
        if key != HOSTNAME {
            let members = cluster.nodes().with_label(key, node.label(key)?);
            let slot = members.iter().find(|&slot| spread.eligible.contains(slot))?;
            total += spread.count_and_minimum(slot).0;
        }
    }
    Some(total)
}

/// The share of cpu and of memory that stays free, in thousandths. The `least-waste` expander goes by it.
fn waste(node: &Node, pod: &Pod, replicas: u32, nodes: u32) -> i64 {
    let free = |resource: &str| {
        let whole = i128::from(node.allocatable(resource).max(1)) * i128::from(nodes);
        1000 - (i128::from(pod.demand.of(resource)) * i128::from(replicas) * 1000 / whole) as i64
    };
    free(CPU) + free(MEMORY)
}

/// Whether other pods or volumes have a say, so that a look at the template alone does not tell.
fn is_related(cluster: &Cluster, pod: &Pod) -> bool {
    pod.spec.pod_selectors().next().is_some()
        || pod.spec.has_storage()
        || cluster.occupancy().neighbours.anti_affinity_to(pod).next().is_some()
}

/// How many replicas a new node holds, going by the group alone.
fn judge(known: &KnownPools, scaling: &Scaling, index: usize, pod: &Pod) -> Result<u32, Vec<Obstacle>> {
    if pod.priority() < LEAST_PRIORITY {
        return Err(vec![Obstacle::Expendable(pod.priority())]);
    }
    let group = &known.groups[index];
    let (mut holds, mut refusals) = (u32::MAX, Vec::new());
    for template in &group.templates {
        match holds_on(known, template, pod) {
            Ok(replicas) => holds = holds.min(replicas),
            Err(obstacles) => refusals.push(obstacles),
        }
    }
    let mut obstacles = over_zones(refusals, group);
    if matches!(group.out_of_order, Some(Obstacle::AutoscalingOff)) {
        obstacles.insert(0, Obstacle::AutoscalingOff);
        return Err(obstacles);
    }
    obstacles.extend(group.no_template.iter().chain(&group.out_of_order).cloned());
    if headroom(scaling, index, group) == 0 {
        obstacles.push(Obstacle::AtMaximum(group.size.max));
    }
    if obstacles.is_empty() { Ok(holds) } else { Err(obstacles) }
}

/// The cloud picks the zone, so a group is sure to help only if each of its zones would.
fn over_zones(refusals: Vec<Vec<Obstacle>>, group: &Group) -> Vec<Obstacle> {
    if refusals.len() == group.templates.len() || refusals.is_empty() {
        refusals.into_iter().min_by_key(Vec::len).unwrap_or_default()
    } else {
        vec![Obstacle::SomeZones]
    }
}

fn holds_on(known: &KnownPools, template: &Template, pod: &Pod) -> Result<u32, Vec<Obstacle>> {
    let node = &template.node;
    let mut obstacles = by_node_rules(node, pod);
    for obstacle in obstacles.iter_mut().filter(|_| template.model.is_none()) {
        if let Obstacle::Undeclared { key, wanted } = obstacle
            && may_be_added(key)
        {
            *obstacle = Obstacle::Unseen { key: key.clone(), wanted: wanted.clone() };
        }
    }
    if obstacles.is_empty()
        && let Some(advertised) = &template.advertised
    {
        obstacles.extend(
            by_node_rules(advertised, pod).into_iter().map(|obstacle| Obstacle::NotAdvertised(obstacle.into())),
        );
    }
    let daemons = known.daemons.iter().map(|daemon| &daemon.pod).filter(|pod| runs_on(pod, node));
    let residents: Vec<&Arc<Pod>> = daemons.chain(&template.mirror_pods).collect();
    let mut holds = i64::from(u32::MAX);
    for (resource, needed) in pod.demand.iter() {
        let left =
            residents.iter().fold(node.allocatable(resource), |left, pod| left.saturating_sub(pod.demand.of(resource)));
        holds = holds.min(left / needed);
        if left < needed {
            // A formula may be a little off, and a plugin may add a resource that no file declares.
            let is_sure = template.model.is_some() || (node.allocatable(resource) > 0 && needed / 10 * 9 > left);
            let is_sure = is_sure || (resource.contains("gpu") && node.allocatable(resource) < needed);
            let (resource, most) = (resource.clone(), left.max(0));
            obstacles.push(Obstacle::TooSmall { resource, needed, most, is_left: true, is_sure });
        }
    }
    for port in pod.spec.host_ports() {
        holds = holds.min(1);
        if let Some(holder) = residents.iter().find(|pod| pod.spec.host_ports().any(|held| held.clashes_with(port))) {
            let name = holder.owner.as_ref().map_or(&holder.name, |owner| &owner.name);
            obstacles.push(Obstacle::PortTaken { port: port.port, daemon_set: Key::new(&holder.namespace, name) });
        }
    }
    if obstacles.is_empty() { Ok(holds as u32) } else { Err(obstacles) }
}

/// Whether a cloud may give a node this label, though the description of its group does not say so.
fn may_be_added(key: &str) -> bool {
    const DESCRIBED: [&str; 8] = [
        "nodegroup",
        "nodegroup-name",
        "gke-nodepool",
        "gke-spot",
        "gke-preemptible",
        "gke-accelerator",
        "scalesetpriority",
        "compute-type",
    ];
    let is_described = key.rsplit('/').next().is_some_and(|name| DESCRIBED.contains(&name));
    is_managed_node_label(key) && !is_described && !key.contains("karpenter")
}

fn by_node_rules(node: &Node, pod: &Pod) -> Vec<Obstacle> {
    let steering = pod.steering();
    let mut obstacles: Vec<Obstacle> = steering.blocking_taints(node).cloned().map(Obstacle::Taint).collect();
    let mismatch = |key: &str, wanted: ValueSet| match node.label(key) {
        Some("") if key == HOSTNAME => Obstacle::SelectsByName,
        Some(value) => Obstacle::Requirement { key: key.into(), wanted, offered: ValueSet::of([value]).into() },
        None => Obstacle::Undeclared { key: key.into(), wanted },
    };
    for (key, value) in steering.node_selector.iter().filter(|(key, value)| node.label(key) != Some(value)) {
        obstacles.push(mismatch(key, ValueSet::of([value])));
    }
    let misses = |term: &NodeTerm| {
        let failing = term.expressions.iter().filter(|requirement: &&Requirement| !requirement.matches(&node.labels));
        let by_name = (term.is_empty() || term.fields.iter().any(|requirement| !requirement.matches_name("")))
            .then_some(Obstacle::SelectsByName);
        let mismatches = failing.map(|requirement| mismatch(requirement.key(), ValueSet::of_requirement(requirement)));
        mismatches.chain(by_name).collect::<Vec<_>>()
    };
    obstacles.extend(steering.required_terms().iter().map(misses).min_by_key(Vec::len).unwrap_or_default());
    obstacles
}

/// What the scheduler's filters say of a new node of the group.
fn filter(branch: &Branch<'_>, known: &KnownPools, index: usize, pod: &Arc<Pod>) -> Vec<Obstacle> {
    let (group, mut refusals) = (&known.groups[index], Vec::new());
    for template in &group.templates {
        let mut trial = branch.fork();
        let slot = new_nodes::add(&mut trial, known, vec![new_node(index, template)])[0].slot;
        let fit = trial.fit(Arc::clone(pod));
        let causes = fit.causes(trial.cluster(), slot);
        if !causes.is_empty() {
            refusals.push(causes.iter().map(|cause| of_cause(trial.cluster(), &fit, cause, slot)).collect());
        }
    }
    over_zones(refusals, group)
}

pub(super) fn of_cause(cluster: &Cluster, fit: &Fit, cause: &Cause, slot: Slot) -> Obstacle {
    // A driver reports its room for a node only once that node is there.
    let is_sure = !matches!(cause, Cause::VolumeBinding(BindingCause::NoRoom(..)) | Cause::NodeResourcesFit(_));
    Obstacle::Filter { plugin: cause.plugin(), description: fit.describe(cluster, cause, &[slot]), is_sure }
}
