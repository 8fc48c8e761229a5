//! Makes one change to nodes, and follows it through the controllers.

use std::cmp::Reverse;
use std::sync::Arc;

use super::allowance::Cancelled;
use super::autoscaler;
use super::branch::Branch;
use super::controllers::disruption::Surveys;
use super::controllers::job::FailedPods;
use super::controllers::{daemon_set, node_lifecycle, pod_gc, taint_eviction};
use super::drain::{self, DrainOptions};
use super::outcome::{Arrival, Diagnose, Doubt, Event, Fate, Outcome, Stranded};
use super::preemption;
use super::replay::Replay;
use super::scheduler::Scheduler;
use crate::index::{Coverage, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Name, Node, Pod};

#[derive(Clone)]
pub enum Change {
    /// The nodes, with other labels or taints.
    Edit(Vec<Node>),
    Cordon,
    Drain(DrainOptions),
    /// The nodes are lost.
    Remove,
    /// The Node objects go.
    Delete,
    /// New nodes join, which may be copies of one that is there.
    Add {
        nodes: Vec<Node>,
        model: Option<Name>,
    },
}

impl Change {
    pub fn leaves_pods_running(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::Cordon)
    }

    pub fn asks_budgets(&self) -> bool {
        matches!(self, Self::Drain(options) if !options.disable_eviction)
    }
}

/// A cluster that changes start from. They share what has been worked out about it.
pub struct Scene<'a> {
    pub before: &'a Branch<'a>,
    diagnose: Diagnose,
    surveys: Arc<Surveys>,
}

impl<'a> Scene<'a> {
    pub fn new(before: &'a Branch<'a>, diagnose: Diagnose) -> Self {
        Self { before, diagnose, surveys: Arc::new(Surveys::new(before.cluster())) }
    }

    /// `slots` are in the order in which kubectl would take them.
    pub fn change_nodes(&self, slots: &[Slot], change: Change) -> Result<Outcome<'a>, Cancelled> {
        Ok(self.play(slots, change, &[], FailedPods::default())?.finish())
    }

    fn replay(&self, after: Branch<'a>, changed: SlotSet) -> Replay<'a> {
        Replay::new(self.before.cluster(), after, changed, self.diagnose, Arc::clone(&self.surveys))
    }

    /// `owed` and `jobs` are what earlier changes have left.
    pub(super) fn play(
        &self,
        slots: &[Slot],
        change: Change,
        owed: &'a [Arc<Pod>],
        jobs: FailedPods,
    ) -> Result<Replay<'a>, Cancelled> {
        let nodes = self.before.cluster().nodes();
        let chosen = nodes.set_of(slots.iter().copied());
        // A new node may get the slot of one that is deleted, and no replacement comes back to that.
        let changed = if matches!(change, Change::Delete) { SlotSet::default() } else { chosen.clone() };
        let mut replay = self.replay(self.before.preempting(), changed);
        replay.carry(owed, jobs);
        let mut edit_each = |edit: fn(&mut Node)| {
            let mut edited: Vec<Node> = slots.iter().map(|&slot| Node::clone(nodes.node(slot))).collect();
            edited.iter_mut().for_each(edit);
            replay.after_mut().put_nodes(edited);
        };
        match change {
            Change::Edit(edited) => {
                replay.after_mut().put_nodes(edited);
                self.follow_edit(&mut replay)?;
            }
            Change::Cordon => {
                edit_each(node_lifecycle::cordon);
                self.follow_edit(&mut replay)?;
            }
            Change::Drain(options) => {
                edit_each(node_lifecycle::cordon);
                drain::run(&mut replay, slots, &options)?;
            }
            Change::Remove => {
                edit_each(node_lifecycle::make_unreachable);
                node_lifecycle::run(&mut replay)?;
            }
            Change::Delete => {
                pod_gc::run(&mut replay, &chosen)?;
                // Only a spread or an anti-affinity can let a pod in when a node goes.
                self.schedule_pending_if(&mut replay, |pod| pod.spec.pod_selectors().next().is_some())?;
            }
            Change::Add { nodes, model } => {
                add_nodes(&mut replay, nodes, model.as_ref());
                self.schedule_pending(&mut replay)?;
            }
        }
        Ok(replay)
    }

    fn follow_edit(&self, replay: &mut Replay<'_>) -> Result<(), Cancelled> {
        taint_eviction::run(replay)?;
        if !replay.changed().is_empty() {
            sync_daemon_sets(replay)?;
        }
        replay.replace_victims()?;
        self.schedule_pending(replay)
    }

    pub(super) fn schedule_pending(&self, replay: &mut Replay<'_>) -> Result<(), Cancelled> {
        self.schedule_pending_if(replay, |_| true)
    }

    fn schedule_pending_if(&self, replay: &mut Replay<'_>, is_tried: fn(&Pod) -> bool) -> Result<(), Cancelled> {
        schedule_pending(replay, &mut self.before.fork(), is_tried)
    }
}

/// What becomes of the victims that were evicted on `after`, a fork of `before`.
pub fn follow_victims<'a>(
    before: &'a Branch<'a>,
    after: Branch<'a>,
    diagnose: Diagnose,
) -> Result<Outcome<'a>, Cancelled> {
    let mut replay = Scene::new(before, diagnose).replay(after, SlotSet::default());
    replay.replace_victims()?;
    Ok(replay.finish())
}

fn add_nodes(replay: &mut Replay<'_>, nodes: Vec<Node>, model: Option<&Name>) {
    for slot in autoscaler::add_nodes(replay.after_mut(), nodes, model).iter() {
        let daemons =
            Vec::from_iter(replay.after().cluster().pods().on_node(slot).filter(|pod| !pod.is_mirror).cloned());
        for pod in daemons {
            replay.arrive(&pod, replay.before().top_owner(&pod), slot, Arrival::DaemonSet);
        }
    }
}

fn sync_daemon_sets(replay: &mut Replay<'_>) -> Result<(), Cancelled> {
    let before = replay.before();
    let may_have_some = match before.coverage(Kind::DaemonSet) {
        Coverage::Listed => false,
        Coverage::Forbidden => true,
        _ => before.pods().iter().any(|pod| pod.is_owned_by(Kind::DaemonSet.as_str())),
    };
    if may_have_some {
        replay.doubt(Doubt::DaemonSetsUnknown);
    }
    let mut daemon_sets: Vec<_> = before.catalog().workloads(Kind::DaemonSet).collect();
    daemon_sets.sort_unstable_by_key(|&(namespace, name, _)| (namespace, name));
    for (namespace, _, workload) in daemon_sets {
        let sync = daemon_set::sync(replay.after_mut(), before.nodes(), workload)?;
        if !sync.change.removed.is_empty() {
            replay.shift(namespace, workload.as_owner(), -(sync.change.removed.len() as i64));
        }
        if let Some(pod) = &sync.pod {
            for &slot in &sync.change.added {
                replay.arrive(pod, workload.as_owner(), slot, Arrival::DaemonSet);
            }
        }
        for entry in sync.not_checked {
            replay.doubt(Doubt::NotChecked(entry));
        }
        replay.note(Event::DaemonSetChanges(workload, sync.change));
    }
    Ok(())
}

/// Binds the Pending pods that had no node `before`, and now have one.
fn schedule_pending(
    replay: &mut Replay<'_>,
    before: &mut Branch<'_>,
    is_tried: fn(&Pod) -> bool,
) -> Result<(), Cancelled> {
    let cluster = replay.before();
    let mut pending: Vec<&Arc<Pod>> = cluster.pods().pending().filter(|pod| !pod.spec.has_scheduling_gates).collect();
    let after = replay.after().cluster().pods();
    pending.retain(|pod| is_tried(pod) && after.get(&pod.key()).is_some_and(|own| own.node.is_none()));
    pending.sort_unstable_by_key(|pod| (Reverse(pod.priority()), pod.key()));
    let are_alike = |a: &&Arc<Pod>, b: &&Arc<Pod>| {
        (&a.namespace, &a.labels, &a.spec) == (&b.namespace, &b.labels, &b.spec)
            && a.nominated_node.is_none()
            && b.nominated_node.is_none()
    };
    for alike in pending.chunk_by(are_alike) {
        before.go_on()?;
        let fit = before.fit(Arc::clone(alike[0]));
        if fit.would_bind() || (fit.feasible().is_empty() && preemption::choose(before, &fit, None).is_some()) {
            continue;
        }
        let order = replay.after().order();
        let mut scheduler = Scheduler::new(replay.after_mut(), Arc::clone(alike[0]), order);
        let slots: Vec<Slot> = alike.iter().map_while(|pod| scheduler.schedule(Some(pod.name.clone()), None)).collect();
        for (pod, slot) in alike.iter().zip(slots) {
            replay.arrive(pod, cluster.top_owner(pod), slot, Arrival::WasPending);
        }
    }
    replay.replace_victims()?;
    // One of them may be the pod that a StatefulSet was waiting for.
    let is_behind =
        |index: &usize| matches!(replay.departures()[*index].fate, Fate::Stranded(Stranded::BehindOrdinal(_)));
    let behind: Vec<usize> = (0..replay.departures().len()).filter(is_behind).collect();
    replay.try_placing(&behind)
}
