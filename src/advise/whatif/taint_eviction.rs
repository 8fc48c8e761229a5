//! The taint eviction controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::budgets::Budgets;
use super::jobs::Exit;
use super::replay::{Outcome, Replay, affected};
use crate::advise::check::daemon_nodes;
use crate::advise::{Error, fleet, successor};
use crate::index::{IndexedPod, Slot};
use crate::kinds::Kind;
use crate::model::{Effect, Node, Pod, Steering, Taint};

/// When a node's taints evict a pod, and the taint and toleration that decide it.
#[derive(Clone, Copy)]
pub(super) struct Delay<'n> {
    pub seconds: u32,
    taint: &'n Taint,
    toleration: Option<usize>,
}

/// For each taint the first matching toleration counts, not the most generous. `None` if the pod stays for ever.
pub(super) fn delay<'n>(steering: &Steering, node: &'n Node) -> Option<Delay<'n>> {
    let delays = node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute).filter_map(|taint| {
        let Some(position) = steering.tolerations.iter().position(|own| own.tolerates(taint)) else {
            return Some(Delay { seconds: 0, taint, toleration: None });
        };
        let seconds = steering.tolerations[position].seconds.filter(|seconds| *seconds < i64::MAX)?;
        Some(Delay { seconds: seconds.clamp(0, u32::MAX.into()) as u32, taint, toleration: Some(position) })
    });
    delays.min_by_key(|delay| (delay.seconds, delay.toleration.is_some()))
}

/// Twins that leave together, for one reason. Later steps read only the first, which spares them most cache misses.
pub(super) struct Wave<'a> {
    pub pods: Vec<&'a IndexedPod>,
    pub reason: Arc<str>,
}

pub(super) type Timeline<'a> = BTreeMap<u32, Vec<Wave<'a>>>;

/// Who leaves the nodes that gain a `NoExecute` taint, by time; and who stays.
pub(super) fn timeline<'a>(replay: &Replay<'a>, slots: &[Slot]) -> (Timeline<'a>, Vec<&'a Arc<Pod>>) {
    let changes = changes(replay, slots);
    if changes.is_empty() {
        return Default::default();
    }
    let (mut timeline, mut staying) = (Timeline::new(), Vec::new());
    let mut reasons: HashMap<(&Taint, Option<usize>, u32, bool), Arc<str>> = HashMap::default();
    let tainted = replay.before.nodes().set_of(changes.keys().copied());
    for resident in fleet::pods_on(replay.before, &tainted).filter(|resident| !resident.is_terminating) {
        let Some(&[old, new]) = resident.slot.and_then(|slot| changes.get(&slot)) else { continue };
        let Some(due) = delay(resident.steering(), new).filter(|_| !resident.is_mirror) else {
            staying.push(&resident.pod);
            continue;
        };
        // A timer that already runs is neither shortened nor extended, except to now by an untolerated taint.
        let running = delay(resident.steering(), old).filter(|_| due.toleration.is_some());
        let Delay { seconds, taint, toleration } = running.unwrap_or(due);
        let reason =
            reasons.entry((taint, toleration, seconds, running.is_some())).or_insert_with(|| match toleration {
                None => format!("does not tolerate {taint}").into(),
                Some(_) if running.is_some() => {
                    format!("its timer of {seconds} s for {taint} is already running, so it goes sooner").into()
                }
                Some(position) => format!("tolerations[{position}] allows {taint} for {seconds} s").into(),
            });
        let waves = timeline.entry(seconds).or_default();
        match waves.last_mut().filter(|wave| wave.reason == *reason && successor::are_twins(wave.pods[0], resident)) {
            Some(wave) => wave.pods.push(resident),
            None => waves.push(Wave { pods: vec![resident], reason: Arc::clone(reason) }),
        }
    }
    staying.sort_by_key(|pod| (&pod.node, &pod.namespace, &pod.name));
    (timeline, staying)
}

/// For each of `slots` that gains a `NoExecute` taint, a node as it was and as it is. Nodes with the same such taints
/// share one pair, which then stays in the cache.
fn changes<'r>(replay: &'r Replay<'_>, slots: &[Slot]) -> HashMap<Slot, [&'r Node; 2]> {
    let mut by_taints: HashMap<[Vec<&Taint>; 2], [&Node; 2]> = HashMap::default();
    let change = |&slot: &Slot| {
        let pair = [replay.before, &replay.after].map(|cluster| &**cluster.nodes().node(slot));
        let [old, new] =
            pair.map(|node| Vec::from_iter(node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute)));
        new.iter().any(|taint| !old.contains(taint)).then(|| (slot, *by_taints.entry([old, new]).or_insert(pair)))
    };
    slots.iter().filter_map(change).collect()
}

pub(super) fn run(replay: &mut Replay<'_>, slots: &[Slot]) -> Result<(), Error> {
    let (timeline, staying) = timeline(replay, slots);
    for pod in staying {
        let reason = if pod.is_mirror {
            "a static pod, which the kubelet keeps running"
        } else {
            "tolerates the taint for ever"
        };
        replay.staying.push(affected(pod, pod.node.as_deref().unwrap_or(""), reason));
    }
    note_bypassed_budgets(replay, &timeline);
    for (seconds, waves) in timeline {
        for (pod, reason) in waves.iter().flat_map(|wave| wave.pods.iter().map(|&pod| (pod, &wave.reason))) {
            replay.evict(pod, seconds, Arc::clone(reason), Exit::Evicted);
            if pod.is_owned_by(Kind::DaemonSet.as_str()) && !is_made_again(replay, pod) {
                replay.settle(
                    &[replay.departures.len() - 1],
                    Outcome::Lost,
                    "its DaemonSet does not tolerate the node's taints",
                );
            }
        }
        replay.replace_waiting()?;
    }
    replay.retry_stuck()
}

fn is_made_again(replay: &Replay<'_>, pod: &Pod) -> bool {
    let workload = pod.owner.as_ref().and_then(|owner| replay.after.catalog().workload(&pod.namespace, owner));
    let (makes, _) = daemon_nodes(replay.after.nodes(), workload.map_or(&pod.spec, |workload| &workload.template.spec));
    replay.after.slot_under(pod).is_some_and(|slot| makes.contains(slot))
}

/// Taint eviction is a plain delete, which no PodDisruptionBudget is asked about.
pub(super) fn note_bypassed_budgets(replay: &mut Replay<'_>, timeline: &Timeline<'_>) {
    let waves = timeline.values().flatten().map(|wave| wave.pods.iter().map(|resident| &*resident.pod).collect());
    replay.findings.extend(Budgets::new(replay.before).bypassed("taints evict", waves));
}
