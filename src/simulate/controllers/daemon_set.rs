//! The DaemonSet controller. It picks the nodes and pins a pod to each, and the scheduler may refuse some.

use std::sync::Arc;

use crate::admit::{self, Injected, Replica, quota};
use crate::index::{Cluster, NodeIndex, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Effect, Name, NotChecked, Pod, PodSpec, Workload};
use crate::place::{node_rules, not_checked};
use crate::simulate::allowance::Cancelled;
use crate::simulate::branch::{Branch, Origin};
use crate::simulate::order::Order;
use crate::simulate::outcome::DaemonSetChange;
use crate::simulate::scheduler::Scheduler;

/// As upstream's NodeShouldRunDaemonPod has them.
#[derive(PartialEq, Eq)]
pub struct DaemonNodes {
    /// It makes a pod for these.
    pub should_run: SlotSet,
    /// It leaves a pod that is on one of these.
    pub should_continue: SlotSet,
}

impl DaemonNodes {
    pub fn new(nodes: &NodeIndex, template: &PodSpec) -> Self {
        let steering = admit::daemon_steering(template);
        let mut should_continue = node_rules::named(nodes, &steering);
        node_rules::keep_selected(nodes, &steering, &mut should_continue);
        node_rules::untolerated(nodes, &steering.tolerations, Effect::NoExecute).keep_zeros(&mut should_continue);
        let mut should_run = should_continue.clone();
        node_rules::untolerated(nodes, &steering.tolerations, Effect::NoSchedule).keep_zeros(&mut should_run);
        Self { should_run, should_continue }
    }
}

/// Calls `visit` for each of `slots`, with a scheduler that judges that node as it would the pod which is pinned there.
pub fn for_each_node(
    branch: &mut Branch<'_>,
    pod: &Pod,
    slots: impl IntoIterator<Item = Slot>,
    mut visit: impl FnMut(&mut Scheduler<'_, '_>, Slot),
) -> Result<(), Cancelled> {
    // The pin shows only in a spread, which then sees that node alone. Without one, all nodes can share a fit.
    if pod.spec.hard_spread().next().is_none() && !branch.cluster().profile_of(&pod.spec).has_hard_default_spread() {
        let mut scheduler = Scheduler::new(branch, pinned(pod, None), Order::First);
        for slot in slots {
            scheduler.branch().go_on()?;
            visit(&mut scheduler, slot);
        }
        return Ok(());
    }
    for slot in slots {
        branch.go_on()?;
        let pod = pinned(pod, Some(&branch.cluster().nodes().node(slot).name));
        visit(&mut Scheduler::new(branch, pod, Order::First), slot);
    }
    Ok(())
}

/// Binds the pod for `slot`, if it fits there.
pub fn bind(scheduler: &mut Scheduler<'_, '_>, slot: Slot, name: impl FnOnce() -> Option<Name>) -> bool {
    has_room(scheduler, slot) && scheduler.schedule(name(), Some(slot)).is_some()
}

/// On a branch that preempts, this makes the room if it can.
pub fn has_room(scheduler: &mut Scheduler<'_, '_>, slot: Slot) -> bool {
    scheduler.feasible().contains(slot) || scheduler.make_room(Some(slot)).is_some()
}

/// A pod with one node to go to is never scored, so its preferences play no part.
pub fn pinned(pod: &Pod, node: Option<&str>) -> Arc<Pod> {
    let mut spec = PodSpec::clone(&pod.spec);
    spec.steering.preferred.clear();
    if let Some(node) = node {
        admit::pin_to_node(&mut spec.steering, node);
    }
    Arc::new(Pod { spec: Arc::new(spec), ..pod.clone() })
}

/// The DaemonSets that want a pod on a node which they did not want `before`, and have none there.
pub fn left_short<'a>(before: &NodeIndex, cluster: &'a Cluster) -> Vec<&'a Workload> {
    let is_short = |workload: &&Workload| {
        let [old, new] = [before, cluster.nodes()].map(|nodes| DaemonNodes::new(nodes, &workload.template.spec));
        let is_its_own = |pod: &Arc<Pod>| pod.namespace == workload.namespace && pod.owner == Some(workload.as_owner());
        new.should_run.without(&old.should_run).iter().any(|slot| !cluster.pods().on_node(slot).any(is_its_own))
    };
    let all = cluster.catalog().workloads(Kind::DaemonSet).map(|(.., workload)| workload);
    let mut short = Vec::from_iter(all.filter(is_short));
    short.sort_by_key(|workload| workload.key());
    short
}

/// What the controller has done since the nodes changed.
pub struct Sync {
    pub change: DaemonSetChange,
    /// What its new pods are like, if it has made any.
    pub pod: Option<Arc<Pod>>,
    pub not_checked: Vec<NotChecked>,
}

/// The controller reacts at once to the labels and taints in which `branch` differs from `before`.
pub fn sync(branch: &mut Branch<'_>, before: &NodeIndex, workload: &Workload) -> Result<Sync, Cancelled> {
    let mut sync = Sync { change: DaemonSetChange::default(), pod: None, not_checked: Vec::new() };
    let [old, new] = [before, branch.cluster().nodes()].map(|nodes| DaemonNodes::new(nodes, &workload.template.spec));
    if old == new {
        return Ok(sync);
    }
    let dropped = old.should_continue.without(&new.should_continue);
    let mut gained = new.should_run.without(&old.should_run);
    let pods = branch.cluster().pods_of(&workload.namespace, &workload.as_owner());
    let sample = pods.first().cloned();
    for pod in pods {
        let Some(slot) = branch.cluster().slot_under(&pod) else { continue };
        gained.remove(slot);
        if dropped.contains(slot) && !pod.is_terminating {
            sync.change.removed.extend(branch.evict(&pod.key()));
        }
    }
    let gained = branch.cluster().nodes().first_by_name(&gained, usize::MAX);
    if gained.is_empty() {
        return Ok(sync);
    }
    let injected = sample.and_then(|pod| Injected::of(branch.cluster(), &pod));
    let mut new =
        branch.create_pod(workload, Replica { injected: injected.as_ref(), ..Replica::FIRST }, Origin::Cluster);
    if !new.refusals.is_empty() {
        sync.change.refused = Some((new.refusals.remove(0).problem, gained));
        return Ok(sync);
    }
    Arc::make_mut(&mut new.pod).owner = Some(workload.as_owner());
    let fit = branch.fit(Arc::clone(&new.pod));
    sync.not_checked = [new.not_checked, not_checked::of_pod(branch.cluster(), &fit)].concat();
    for_each_node(branch, &new.pod, gained, |scheduler, slot| {
        if let Some(refusal) = quota::refusal(scheduler.cluster(), &new.pod) {
            return sync.change.refused.get_or_insert_with(|| (refusal.problem, Vec::new())).1.push(slot);
        }
        let node = &scheduler.cluster().nodes().node(slot).name;
        let name = scheduler.branch().names_pods().then(|| smol_str::format_smolstr!("{}#{node}", workload.name));
        let list = if bind(scheduler, slot, || name) { &mut sync.change.added } else { &mut sync.change.pending };
        list.push(slot);
    })?;
    Ok(Sync { pod: Some(new.pod), ..sync })
}
