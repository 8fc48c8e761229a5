//! The DaemonSet controller. It picks the nodes and pins a pod to each, and the scheduler may refuse some.

use std::sync::Arc;

use super::controller::{Action, Controller, Revision, Status};
use super::pods::{Age, Pods, State};
use crate::admit;
use crate::index::{Cluster, NodeIndex, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Effect, Owner, Pod, PodSpec, Strategy, Workload};
use crate::place::node_rules;
use crate::simulate::batch::Member;
use crate::simulate::order::Order;

/// Upstream takes the next nodes from a Go map, in no order. Another `Order` picks among this many.
const MOST_SHUFFLED: usize = 64;

/// As upstream's NodeShouldRunDaemonPod has them.
#[derive(Clone, PartialEq, Eq)]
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

/// A pod with one node to go to is never scored, so its preferences play no part.
pub fn pinned(pod: &Pod, node: Option<&str>) -> Arc<Pod> {
    let mut spec = PodSpec::clone(&pod.spec);
    spec.steering.preferred.clear();
    if let Some(node) = node {
        admit::pin_to_node(&mut spec.steering, node);
    }
    Arc::new(Pod { spec: Arc::new(spec), ..pod.clone() })
}

pub fn has_pod_on(cluster: &Cluster, namespace: &str, owner: Option<&Owner>, slot: Slot) -> bool {
    cluster.pods().on_node(slot).any(|pod| pod.namespace == namespace && pod.owner.as_ref() == owner)
}

/// The DaemonSets that want a pod on a node which they did not want `before`, and have none there.
pub fn left_short<'a>(before: &NodeIndex, cluster: &'a Cluster) -> Vec<&'a Workload> {
    let is_short = |workload: &&Workload| {
        let [old, new] = [before, cluster.nodes()].map(|nodes| DaemonNodes::new(nodes, &workload.template.spec));
        let has_pod = |slot: Slot| has_pod_on(cluster, &workload.namespace, Some(&workload.as_owner()), slot);
        !new.should_run.without(&old.should_run).iter().all(has_pod)
    };
    let all = cluster.catalog().workloads(Kind::DaemonSet).map(|(.., workload)| workload);
    let mut short = Vec::from_iter(all.filter(is_short));
    short.sort_by_key(|workload| workload.key());
    short
}

/// The node that a DaemonSet's pod has, or is pinned to. That is its group.
pub fn node_of(nodes: &NodeIndex, member: &Member) -> Option<Slot> {
    let pin = || member.pod.steering().required.as_ref()?.first()?.fields.first()?.values().first();
    member.slot.or(member.request.node).or_else(|| nodes.slot_of(pin()?))
}

pub struct DaemonSet {
    latest: Revision,
    nodes: DaemonNodes,
    order: Order,
    /// Both are 0 for `OnDelete`.
    max_surge: u32,
    max_unavailable: u32,
    /// Every node that should have a pod and has none is among these.
    vacant: Vec<Slot>,
    /// The nodes that may have both an old and a new pod.
    surging: Vec<Slot>,
    /// The nodes that keep a pod, and would get no new one.
    closed: Vec<Slot>,
    /// The pods that it deletes before all else.
    unwanted: Vec<Action>,
}

impl DaemonSet {
    pub fn new(index: &NodeIndex, latest: Revision, nodes: DaemonNodes, order: Order, pods: &Pods) -> Self {
        let desired = nodes.should_run.len() as u32;
        let (max_surge, max_unavailable) = match latest.workload.strategy {
            Strategy::Replace => (0, 0),
            Strategy::Rolling { max_surge, max_unavailable } => {
                (max_surge.rounded_up(desired), max_unavailable.rounded_up(desired).max(1))
            }
        };
        let (mut unwanted, mut surging, mut closed) = (Vec::new(), Vec::new(), Vec::new());
        for slot in index.set_of(pods.iter(State::ACTIVE).map(|(_, slot, _)| slot)).iter() {
            let [old, new] = Age::BOTH.map(|age| pods.count(age, State::ACTIVE, slot));
            let kept = if !nodes.should_continue.contains(slot) {
                [0, 0]
            } else if max_surge > 0 || old == 0 || new == 0 {
                [1, 1]
            } else if pods.count(Age::Outdated, State::RUNNING, slot) > 0 {
                [1, 0]
            } else {
                [0, 1]
            };
            for ((age, has), kept) in Age::BOTH.into_iter().zip([old, new]).zip(kept) {
                unwanted.extend((has > kept).then(|| Action::Delete { age, group: slot, count: has - kept }));
            }
            surging.extend((old > 0 && new > 0).then_some(slot));
            closed.extend((!nodes.should_run.contains(slot)).then_some(slot));
        }
        let mut vacant = index.by_name(&nodes.should_run);
        if order != Order::Likely {
            vacant.sort_by_cached_key(|&slot| order.rank_of(index.name(slot)));
        }
        Self { latest, nodes, order, max_surge, max_unavailable, vacant, surging, closed, unwanted }
    }

    fn create(&self, groups: Vec<Slot>) -> Action {
        Action::Create { revision: self.latest.clone(), age: Age::Latest, groups }
    }

    /// `count` of the nodes whose old pod is Ready.
    fn candidates(&self, pods: &Pods, count: u32, is_eligible: impl Fn(Slot) -> bool) -> Vec<Slot> {
        let eligible = pods.by_group(Age::Outdated, State::Ready).keys().copied().filter(|&slot| is_eligible(slot));
        let spare = if self.order == Order::Likely { 0 } else { MOST_SHUFFLED };
        let mut slots = Vec::from_iter(eligible.take((count as usize).saturating_add(spare)));
        if spare > 0 {
            slots.sort_by_cached_key(|slot| self.order.rank_of(&slot.to_string()));
        }
        slots.truncate(count as usize);
        slots
    }

    fn broken_old_pods(pods: &Pods) -> impl Iterator<Item = Slot> {
        State::BROKEN.iter().flat_map(|&state| pods.by_group(Age::Outdated, state).keys().copied())
    }

    /// Upstream's rollingUpdate with no surge. A pod that stays Terminating uses up `maxUnavailable` too.
    fn replace_in_place(&mut self, pods: &Pods) -> Vec<Action> {
        let budget = self.max_unavailable.saturating_sub(pods.total(State::UNAVAILABLE));
        let slots = Vec::from_iter(Self::broken_old_pods(pods).chain(self.candidates(pods, budget, |_| true)));
        self.vacant.extend(slots.iter().filter(|&&slot| self.nodes.should_run.contains(slot)));
        slots.into_iter().map(|slot| Action::delete_one(Age::Outdated, slot)).collect()
    }

    /// Upstream's rollingUpdate with a surge.
    fn replace_by_surge(&mut self, pods: &Pods) -> Vec<Action> {
        let has = |age: Age, states: &[State], slot: Slot| pods.count(age, states, slot) > 0;
        self.surging.retain(|&slot| Age::BOTH.iter().all(|&age| has(age, State::ACTIVE, slot)));
        let is_done =
            |slot: &Slot| has(Age::Latest, &[State::Ready], *slot) || has(Age::Outdated, State::BROKEN, *slot);
        let mut leaving = Vec::from_iter(self.surging.iter().copied().filter(is_done));
        if leaving.is_empty() {
            let spare = (pods.total(&[State::Ready]) as usize).saturating_sub(self.nodes.should_run.len());
            let closed = || self.closed.iter().copied();
            leaving.extend(closed().filter(|&slot| has(Age::Outdated, State::BROKEN, slot)));
            leaving.extend(closed().filter(|&slot| has(Age::Outdated, &[State::Ready], slot)).take(spare));
        }
        if !leaving.is_empty() {
            return leaving.into_iter().map(|slot| Action::delete_one(Age::Outdated, slot)).collect();
        }
        let is_open = |slot: Slot| self.nodes.should_run.contains(slot) && !has(Age::Latest, State::ACTIVE, slot);
        let budget = self.max_surge.saturating_sub(self.surging.len() as u32);
        let mut slots = Vec::from_iter(Self::broken_old_pods(pods).filter(|&slot| is_open(slot)));
        slots.extend(self.candidates(pods, budget, is_open));
        self.surging.extend(&slots);
        vec![self.create(slots)]
    }

    /// The nodes that should have a pod, or keep the one that they have.
    pub fn wanted(nodes: &DaemonNodes, pods: &Pods) -> SlotSet {
        let mut wanted = nodes.should_run.clone();
        wanted.extend(pods.iter(State::RUNNING).map(|(_, slot, _)| slot));
        wanted
    }
}

impl Controller for DaemonSet {
    fn sync(&mut self, pods: &Pods) -> Vec<Action> {
        if !self.unwanted.is_empty() {
            return std::mem::take(&mut self.unwanted);
        }
        // Only with a surge does a node get a pod beside one that is Terminating.
        let occupying = if self.max_surge > 0 { State::ACTIVE } else { State::ALL };
        self.vacant.retain(|&slot| !pods.has(occupying, slot));
        // A pod that the API server refuses ends the controller's turn, so nothing is updated meanwhile.
        if !self.vacant.is_empty() {
            vec![self.create(self.vacant.clone())]
        } else if self.max_surge > 0 {
            self.replace_by_surge(pods)
        } else if self.max_unavailable > 0 {
            self.replace_in_place(pods)
        } else {
            Vec::new()
        }
    }

    fn status(&self, pods: &Pods) -> Status {
        let wanted = Self::wanted(&self.nodes, pods);
        Status {
            replicas: wanted.len() as u32,
            missing: wanted.iter().filter(|&slot| !pods.has(State::RUNNING, slot)).count() as u32,
            outdated: if self.max_unavailable > 0 { pods.total_of(Age::Outdated, State::ACTIVE) } else { 0 },
        }
    }
}
