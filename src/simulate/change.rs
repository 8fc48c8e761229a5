//! Makes one change to nodes, and follows it through the controllers.

use std::cmp::Reverse;
use std::sync::Arc;

use super::allowance::Cancelled;
use super::branch::Branch;
use super::controllers::{daemon_set, node_lifecycle, taint_eviction};
use super::drain::{self, DrainOptions};
use super::outcome::{Arrival, Diagnose, Doubt, Event, Fate, Outcome, Stranded};
use super::preemption;
use super::replay::Replay;
use super::scheduler::{Order, Scheduler};
use crate::index::{Coverage, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Node, Pod};

#[derive(Clone)]
pub enum Change {
    /// The nodes, with other labels or taints.
    Edit(Vec<Node>),
    Cordon,
    Drain(DrainOptions),
    /// The nodes are lost.
    Remove,
}

/// `slots` are in the order in which kubectl would take them.
pub fn change_nodes<'a>(
    before: &'a Branch<'a>,
    slots: &[Slot],
    change: Change,
    diagnose: Diagnose,
) -> Result<Outcome<'a>, Cancelled> {
    let nodes = before.cluster().nodes();
    let start = |changed: Vec<Node>| {
        let mut after = before.preempting();
        after.put_nodes(changed);
        Replay::new(before.cluster(), after, nodes.set_of(slots.iter().copied()), diagnose)
    };
    let each = |edit: fn(&mut Node)| {
        let mut changed: Vec<Node> = slots.iter().map(|&slot| Node::clone(nodes.node(slot))).collect();
        changed.iter_mut().for_each(edit);
        changed
    };
    let mut replay;
    match change {
        Change::Edit(changed) => {
            replay = start(changed);
            follow_edit(&mut replay, before)?;
        }
        Change::Cordon => {
            replay = start(each(node_lifecycle::cordon));
            follow_edit(&mut replay, before)?;
        }
        Change::Drain(options) => {
            replay = start(each(node_lifecycle::cordon));
            drain::run(&mut replay, slots, &options)?;
        }
        Change::Remove => {
            replay = start(each(node_lifecycle::make_unreachable));
            node_lifecycle::run(&mut replay)?;
        }
    }
    Ok(replay.finish())
}

/// What becomes of the victims that were evicted on `after`, a fork of `before`.
pub fn follow_victims<'a>(
    before: &'a Branch<'a>,
    after: Branch<'a>,
    diagnose: Diagnose,
) -> Result<Outcome<'a>, Cancelled> {
    let mut replay = Replay::new(before.cluster(), after, SlotSet::default(), diagnose);
    replay.replace_victims()?;
    Ok(replay.finish())
}

fn follow_edit(replay: &mut Replay<'_>, before: &Branch<'_>) -> Result<(), Cancelled> {
    taint_eviction::run(replay)?;
    sync_daemon_sets(replay)?;
    replay.replace_victims()?;
    schedule_pending(replay, &mut before.fork())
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
fn schedule_pending(replay: &mut Replay<'_>, before: &mut Branch<'_>) -> Result<(), Cancelled> {
    let cluster = replay.before();
    let mut pending: Vec<&Arc<Pod>> = cluster.pods().pending().filter(|pod| !pod.spec.has_scheduling_gates).collect();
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
        let mut scheduler = Scheduler::new(replay.after_mut(), Arc::clone(alike[0]), Order::Likely);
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
