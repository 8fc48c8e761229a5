//! What a change does besides evicting: who gets in now, and who would not get back in later.

use std::sync::Arc;

use super::replay::{Replay, affected};
use crate::advise::fleet::{self, Group};
use crate::advise::successor::Next;
use crate::advise::{Code, Error, count, listing, why};
use crate::index::{Cluster, IndexedPod, SlotSet};
use crate::kinds::Kind;
use crate::model::Pod;
use crate::place::{Fit, Fitter, Order, Placer, Policy, Rules, node_rules};

/// Pending pods that had no node and now have one.
pub(super) fn admit_pending(replay: &mut Replay<'_>) -> Result<(), Error> {
    let before = replay.before;
    let mut pending: Vec<&Arc<Pod>> = before.pods().pending().filter(|pod| !pod.spec.has_scheduling_gates).collect();
    pending.sort_unstable_by_key(|pod| (std::cmp::Reverse(pod.priority()), pod.key()));
    for alike in pending.chunk_by(|a, b| (&a.namespace, &a.labels, &a.spec) == (&b.namespace, &b.labels, &b.spec)) {
        replay.context.cancel.check()?;
        if !Fit::new(before, Arc::clone(alike[0]), Rules::All).feasible().is_empty() {
            continue;
        }
        let mut placer =
            Placer::new(&replay.after, Arc::clone(alike[0]), Rules::All, replay.context.policy, Order::Likely);
        for pod in alike {
            let Some(slot) = placer.place(&mut replay.after, Some(pod.name.clone()), None) else { break };
            replay.arriving.push(affected(pod, &replay.after.nodes().node(slot).name, "was Pending, and can now run"));
            replay.shift(&pod.namespace, before.top_owner(pod), 1);
        }
    }
    Ok(())
}

pub(super) fn next_restart(replay: &mut Replay<'_>) -> Result<(), Error> {
    let before = replay.before;
    let untainted = lost_a_hard_taint(replay);
    let evicted: foldhash::HashSet<_> = replay.departures.iter().map(|departure| departure.pod.key()).collect();
    let (mut entrants, mut entered) = (Vec::new(), before.nodes().none());
    let mut rehearsals = [before, &replay.after].map(|cluster| Rehearsal::new(cluster, replay.context.policy));
    for group in fleet::groups(before).filter(|group| !group.is_daemon_set()) {
        replay.context.cancel.check()?;
        let Some(Next { pod: next, .. }) = group.next_pod(before) else { continue };
        let could = node_rules::feasible(before.nodes(), next.steering());
        let can = node_rules::feasible(replay.after.nodes(), next.steering());
        let opened = can.without(&could).intersection(&untainted);
        if !opened.is_empty() {
            entrants.push(group.id());
            entered.union_with(&opened);
        }
        let closed = could.without(&can);
        let is_affected = !closed.is_empty()
            || (next.spec.pod_selectors().next().is_some() && group.hosts(before).intersects(&replay.changed));
        if is_affected && group.bound().next().is_some() && !group.bound().any(|pod| evicted.contains(&pod.key())) {
            note_restart(replay, &mut rehearsals, &group, &next, &closed);
        }
    }
    if !entrants.is_empty() {
        let nodes = listing(why::names(before, &before.nodes().first_by_name(&entered, usize::MAX)), 3);
        let message =
            format!("{} could now enter {nodes}: {}", count(entrants.len(), "more workload"), listing(entrants, 20));
        replay.findings.push(Code::PoolOpened.about("", message));
    }
    Ok(())
}

fn lost_a_hard_taint(replay: &Replay<'_>) -> SlotSet {
    let (old, new) = (replay.before.nodes(), replay.after.nodes());
    old.set_of(replay.changed.iter().filter(|&slot| {
        old.node(slot).taints.iter().any(|taint| taint.effect.is_hard() && !new.node(slot).taints.contains(taint))
    }))
}

fn note_restart(
    replay: &mut Replay<'_>,
    [before, after]: &mut [Rehearsal<'_>; 2],
    group: &Group<'_>,
    next: &Arc<Pod>,
    closed: &SlotSet,
) {
    let on = |slots: &SlotSet| -> Vec<&IndexedPod> {
        group.bound().filter(|pod| pod.slot.is_some_and(|slot| slots.contains(slot))).collect()
    };
    let shut_out = on(closed);
    let restarting = if shut_out.is_empty() { on(&replay.changed) } else { shut_out.clone() };
    let (placed, miss) = after.restart(next, &restarting);
    let running = group.bound().count();
    if placed < restarting.len() && placed < before.restart(next, &restarting).0 {
        let left = running - (restarting.len() - placed);
        let names = listing(restarting.iter().map(|pod| &pod.name), 3);
        let message = format!(
            "nothing moves now, but after a restart of {names} only {left} of {} would have a node; {miss}",
            count(running, "pod")
        );
        replay.findings.push(Code::NowhereToGo.about(group.id(), message));
    } else if let Some(pod) = shut_out.first().filter(|pod| pod.owner.is_some() && !pod.is_owned_by(Kind::Job.as_str()))
    {
        let is_cordon = replay.after.slot_under(pod).is_some_and(|slot| replay.after.nodes().node(slot).unschedulable);
        let message = format!(
            "{} would move to another node at the next restart",
            listing(shut_out.iter().map(|pod| &pod.name), 3)
        );
        replay.findings.extend((!is_cordon).then(|| Code::CannotReturn.about(group.id(), message)));
    }
}

/// A cluster on which restarts are tried and undone, which costs less than a branch for each.
struct Rehearsal<'a> {
    cluster: Cluster,
    policy: &'a Policy,
    fitter: Fitter,
}

impl<'a> Rehearsal<'a> {
    fn new(cluster: &Cluster, policy: &'a Policy) -> Self {
        Self { cluster: cluster.clone(), policy, fitter: Fitter::default() }
    }

    /// How many of `pods` get a node again if they are deleted, and the nearest miss of the next.
    fn restart(&mut self, next: &Arc<Pod>, pods: &[&IndexedPod]) -> (usize, String) {
        let Self { cluster, policy, fitter } = self;
        let removed: Vec<Arc<Pod>> = pods.iter().filter_map(|pod| cluster.remove_pod(&pod.key())).collect();
        let fit = fitter.fit(cluster, Arc::clone(next));
        let mut placer = Placer::of_fit(cluster, fit, policy, Order::Likely);
        let placed =
            removed.iter().take_while(|pod| placer.place(cluster, Some(pod.name.clone()), None).is_some()).count();
        let miss = if placed < pods.len() { why::nearest_miss(cluster, placer.fit()) } else { String::new() };
        removed.into_iter().for_each(|pod| cluster.put_pod(pod));
        (placed, miss)
    }
}
