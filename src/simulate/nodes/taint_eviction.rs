//! The taint eviction controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::index::{Cluster, Slot};
use crate::model::{Delay, Effect, Node, Pod, Taint};
use crate::simulate::allowance::Cancelled;
use crate::simulate::outcome::{Event, Fate, Loss, Reason, Stay, TaintEviction, Unasked};
use crate::simulate::replay::{EvictionBatch, Replay};
use crate::simulate::running;
use crate::simulate::workloads::daemon_set::DaemonNodes;
use crate::simulate::workloads::job::Exit;
use crate::simulate::workloads::successor;

/// By the seconds after the change.
pub type Timeline<'a> = BTreeMap<u32, Vec<EvictionBatch<'a>>>;

pub fn run(replay: &mut Replay<'_>) -> Result<(), Cancelled> {
    let (timeline, staying) = timeline(replay);
    for pod in staying {
        replay.events.push(Event::Stays(pod, if pod.is_mirror { Stay::StaticPod } else { Stay::ToleratesTaint }));
    }
    note_bypassed_budgets(replay, &timeline);
    for (seconds, batches) in timeline {
        for EvictionBatch { pods, reason } in batches {
            for pod in pods {
                if replay.is_victim(pod) {
                    continue;
                }
                replay.evict(pod, seconds, reason.clone(), Exit::Evicted);
                if pod.is_daemon() && !is_made_again(replay.after.cluster(), pod) {
                    replay.conclude(&[replay.departures.len() - 1], &Fate::Lost(Loss::DaemonSetIsShutOut));
                }
            }
        }
        replay.replace_waiting()?;
    }
    replay.retry_stuck()
}

/// Who leaves the nodes that gain a `NoExecute` taint, and who stays.
pub(super) fn timeline<'a>(replay: &Replay<'a>) -> (Timeline<'a>, Vec<&'a Pod>) {
    let (before, changes) = (replay.before, changes(replay));
    let (mut timeline, mut staying) = (Timeline::new(), Vec::<&Pod>::new());
    if changes.is_empty() {
        return (timeline, staying);
    }
    let mut reasons: HashMap<(&Taint, Option<usize>, u32, bool), Reason> = HashMap::default();
    for pod in running::pods_on(before, &before.nodes().set_of(changes.keys().copied())) {
        let Some(&[old, new]) = pod.slot.and_then(|slot| changes.get(&slot)).filter(|_| !pod.is_terminating) else {
            continue;
        };
        let Some(due) = pod.steering().eviction_delay(new).filter(|_| !pod.is_mirror) else {
            staying.push(pod);
            continue;
        };
        // A timer that already runs is neither shortened nor extended, except to now by an untolerated taint.
        let running = pod.steering().eviction_delay(old).filter(|_| due.toleration.is_some());
        let (Delay { seconds, taint, toleration }, is_running) = (running.unwrap_or(due), running.is_some());
        let reason = reasons.entry((taint, toleration, seconds, is_running)).or_insert_with(|| {
            Reason::Taint(Arc::new(TaintEviction { taint: taint.clone(), toleration, seconds, is_running }))
        });
        let batches = timeline.entry(seconds).or_default();
        match batches.last_mut().filter(|batch| batch.reason == *reason && successor::are_twins(batch.pods[0], pod)) {
            Some(batch) => batch.pods.push(pod),
            None => batches.push(EvictionBatch { pods: vec![pod], reason: reason.clone() }),
        }
    }
    staying.sort_by_key(|pod| (&pod.node, &pod.namespace, &pod.name));
    (timeline, staying)
}

/// For each node that gains a `NoExecute` taint, the node as it was and as it is. Nodes with the same such taints
/// share one pair, which then stays in the processor's cache.
fn changes<'r>(replay: &'r Replay<'_>) -> HashMap<Slot, [&'r Node; 2]> {
    let mut by_taints: HashMap<[Vec<&Taint>; 2], [&Node; 2]> = HashMap::default();
    let mut changes = HashMap::default();
    for slot in replay.changed.iter() {
        let pair = [replay.before, replay.after.cluster()].map(|cluster| &**cluster.nodes().node(slot));
        let [old, new] =
            pair.map(|node| Vec::from_iter(node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute)));
        if new.iter().any(|taint| !old.contains(taint)) {
            changes.insert(slot, *by_taints.entry([old, new]).or_insert(pair));
        }
    }
    changes
}

fn is_made_again(cluster: &Cluster, pod: &Pod) -> bool {
    let workload = pod.owner.as_ref().and_then(|owner| cluster.catalog().workload(&pod.namespace, owner));
    let nodes = DaemonNodes::new(cluster.nodes(), workload.map_or(&pod.spec, |workload| &workload.template.spec));
    cluster.slot_under(pod).is_some_and(|slot| nodes.should_run.contains(slot))
}

/// Taint eviction is a plain delete, which no PodDisruptionBudget is asked about.
pub(super) fn note_bypassed_budgets<'a>(replay: &mut Replay<'a>, timeline: &Timeline<'a>) {
    let batches = timeline.values().flatten().map(|batch| batch.pods.iter().map(|indexed| &*indexed.pod).collect());
    replay.events.extend(replay.budgets().bypassed(Unasked::Taint, batches));
}
