//! What a change that evicts nothing still does: who could now get in, and who would not get back in later.

use foldhash::HashSet;

use crate::diagnose::{Code, Finding, nearest_open_miss, reports};
use crate::index::{IndexedPod, NodeIndex, SlotSet};
use crate::kinds::Kind;
use crate::model::well_known::UNSCHEDULABLE;
use crate::model::words::{count, listing};
use crate::model::{Key, NotChecked, Taint};
use crate::place::node_rules;
use crate::simulate::running::{RunningWorkload, running};
use crate::simulate::workloads::successor::Next;
use crate::simulate::{Branch, Cancelled, Outcome, Restart, restart};

/// The findings, and the rules that could not be checked for the pods that they are about.
pub(super) fn findings(
    before: &Branch<'_>,
    outcome: &Outcome<'_>,
) -> Result<(Vec<Finding>, Vec<NotChecked>), Cancelled> {
    let cluster = before.cluster();
    let (old, new) = (cluster.nodes(), outcome.after.cluster().nodes());
    let untainted = lost_a_hard_taint(old, new, &outcome.changed);
    let evicted: HashSet<Key> = outcome.departures.iter().map(|departure| departure.pod.key()).collect();
    let (mut findings, mut entrants, mut entered) = (Vec::new(), Vec::new(), old.none());
    let mut unchecked = Vec::new();
    let mut branches = [before.fork(), outcome.after.fork()];
    for workload in running(cluster).filter(|workload| !workload.is_daemon_set()) {
        before.go_on()?;
        let Some(Next { pod: next, .. }) = workload.next_pod(before) else { continue };
        let [could, can] =
            [old, new].map(|nodes| node_rules::feasible_under(nodes, next.steering(), cluster.profile_of(&next.spec)));
        let opened = can.without(&could).intersection(&untainted);
        if !opened.is_empty() {
            entrants.push(workload.id());
            entered.union_with(&opened);
        }
        let closed = could.without(&can);
        let is_affected = !closed.is_empty()
            || (next.spec.pod_selectors().next().is_some() && workload.hosts(cluster).intersects(&outcome.changed));
        if is_affected && workload.bound().next().is_some() && !workload.bound().any(|pod| evicted.contains(&pod.key()))
        {
            findings.extend(on_restart(&mut branches, &workload, &closed, &outcome.changed, &mut unchecked));
        }
    }
    if !entrants.is_empty() {
        let nodes = listing(reports::names(cluster, &old.by_name(&entered)), 3);
        let message =
            format!("{} could now enter {nodes}: {}", count(entrants.len(), "more workload"), listing(&entrants, 20));
        findings.push(Code::PoolOpened.about("", message).naming(entrants));
    }
    Ok((findings, unchecked))
}

fn lost_a_hard_taint(old: &NodeIndex, new: &NodeIndex, changed: &SlotSet) -> SlotSet {
    old.set_of(changed.iter().filter(|&slot| {
        let kept_others_out = |taint: &&Taint| taint.effect.is_hard() && taint.key != UNSCHEDULABLE;
        old.node(slot).taints.iter().filter(kept_others_out).any(|taint| !new.node(slot).taints.contains(taint))
    }))
}

/// `closed` are the nodes that the change takes from `next`.
fn on_restart(
    [before, after]: &mut [Branch<'_>; 2],
    workload: &RunningWorkload<'_>,
    closed: &SlotSet,
    changed: &SlotSet,
    unchecked: &mut Vec<NotChecked>,
) -> Option<Finding> {
    let on = |slots: &SlotSet| -> Vec<&IndexedPod> {
        workload.bound().filter(|pod| pod.slot.is_some_and(|slot| slots.contains(slot))).collect()
    };
    let shut_out = on(closed);
    let restarting = if shut_out.is_empty() { on(changed) } else { shut_out.clone() };
    let names = || restarting.iter().map(|pod| &pod.name);
    let Ok(Restart { placed, miss, not_checked }) = restart(after, &restarting, false, nearest_open_miss) else {
        return None;
    };
    unchecked.extend(not_checked);
    if let Some(miss) = miss
        && placed < restart(before, &restarting, false, nearest_open_miss).ok()?.placed
    {
        let running = workload.bound().count();
        let message = format!(
            "nothing moves now, but after a restart of {} only {} of {} would have a node; {miss}",
            listing(names(), 3),
            running - (restarting.len() - placed),
            count(running, "pod")
        );
        return Some(Code::NowhereToGo.about(workload.id(), message).naming(names()));
    }
    let pod = shut_out.first().filter(|pod| pod.owner.is_some() && !pod.is_owned_by(Kind::Job.as_str()))?;
    // Moving is what a cordon is for.
    if after.cluster().nodes().node(pod.slot?).unschedulable {
        return None;
    }
    let message = format!("{} would move to another node at the next restart", listing(names(), 3));
    Some(Code::CannotReturn.about(workload.id(), message).naming(names()))
}
