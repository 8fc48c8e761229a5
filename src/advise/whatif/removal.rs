//! Nodes that are lost. They turn unreachable, and stay in the cluster until someone deletes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::node_edits::ensure_taint;
use super::replay::{Outcome, Replay, affected, pod_id};
use super::taint_eviction;
use crate::advise::successor::{self, Successor};
use crate::advise::{Code, Error, Severity, listing};
use crate::api::latest::Finding;
use crate::index::{NodeIndex, Slot};
use crate::kinds::Kind;
use crate::model::well_known::{BETA_ZONE, NOT_READY, UNREACHABLE, ZONE};
use crate::model::{Effect, Node, Pod};
use crate::place::Fitter;

/// With at least this share of a zone down, and more than two nodes, the node controller slows or stops.
const UNHEALTHY_ZONE_PERCENT: usize = 55;
const LARGE_ZONE: usize = 50;

pub(super) fn make_unreachable(node: &mut Node) {
    ensure_taint(node, UNREACHABLE, Effect::NoSchedule);
    ensure_taint(node, UNREACHABLE, Effect::NoExecute);
}

pub(super) fn run(replay: &mut Replay<'_>, slots: &[Slot]) -> Result<(), Error> {
    replay.findings.push(pace(replay.after.nodes()));
    let (timeline, staying) = taint_eviction::timeline(replay, slots);
    staying.into_iter().for_each(|pod| leave_on_dead_node(replay, pod));
    taint_eviction::note_bypassed_budgets(replay, &timeline);
    for (seconds, waves) in timeline {
        waves.iter().for_each(|wave| replay.abandon(wave, seconds));
        replay.replace_waiting()?;
    }
    replay.retry_stuck()?;
    once_nodes_are_deleted(replay)
}

fn leave_on_dead_node(replay: &mut Replay<'_>, pod: &Arc<Pod>) {
    let node = pod.node.as_deref().unwrap_or("");
    if pod.is_mirror || pod.is_owned_by(Kind::DaemonSet.as_str()) {
        replay.staying.push(affected(pod, node, "goes down with its node"));
    } else {
        let reason = "tolerates an unreachable node for ever, so nothing replaces it until the Node is deleted";
        replay.staying.push(affected(pod, node, reason));
        let finding = Code::WaitsForNodeDeletion.about(pod_id(pod), format!("{} {reason}", pod.name));
        replay.findings.push(Finding { severity: Severity::Error.as_str().to_owned(), ..finding });
    }
    if !pod.is_mirror {
        replay.shift(&pod.namespace, replay.before.top_owner(pod), -1);
    }
}

/// Says of each stranded pod whether deleting the Nodes would free it.
fn once_nodes_are_deleted(replay: &mut Replay<'_>) -> Result<(), Error> {
    let is_stranded = |index: &usize| replay.departures[*index].outcome == Outcome::Stranded;
    let stranded: Vec<usize> = (0..replay.departures.len()).filter(is_stranded).collect();
    if stranded.is_empty() {
        return Ok(());
    }
    let mut later = replay.after.without_nodes(&replay.changed);
    let mut fitter = Fitter::default();
    for run in replay.runs(&stranded) {
        replay.context.cancel.check()?;
        let first = replay.departures[run[0]].pod;
        let (Successor::Made(next, _) | Successor::Perhaps(next)) = successor::of(&later, first) else { continue };
        let fit = fitter.fit(&mut later, next);
        let would_fit = !fit.feasible().is_empty();
        let names = listing(run.iter().map(|&index| &replay.departures[index].pod.name), 3);
        let controller = first.owner.as_ref().map_or("", |owner| &owner.kind);
        let detail = match (replay.departures[run[0]].is_awaited, would_fit) {
            (true, true) => {
                format!("it stays Terminating, and its {controller} replaces it only once the Node is deleted")
            }
            (true, false) => format!(
                "it stays Terminating until the Node is deleted, and even then its {controller} finds no node; {}",
                crate::advise::why::nearest_miss(&later, &fit)
            ),
            (false, true) => {
                format!("until the Nodes are deleted, {}", replay.departures[run[0]].detail.as_deref().unwrap_or(""))
            }
            (false, false) => continue,
        };
        if would_fit {
            replay.findings.push(Code::WaitsForNodeDeletion.about(pod_id(first), format!("{names}: {detail}")));
        }
        replay.settle(&run, Outcome::Stranded, &detail);
    }
    Ok(())
}

/// How the node controller paces the taints that start the clocks.
fn pace(nodes: &NodeIndex) -> Finding {
    let mut zones: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for node in nodes.all().iter().map(|slot| nodes.node(slot)) {
        let (down, total) = zones.entry(node.label(ZONE).or_else(|| node.label(BETA_ZONE)).unwrap_or("")).or_default();
        *down += usize::from(node.taints.iter().any(|taint| taint.key == UNREACHABLE || taint.key == NOT_READY));
        *total += 1;
    }
    let is_disrupted =
        |(down, total): (usize, usize)| down > 2 && down < total && down * 100 >= total * UNHEALTHY_ZONE_PERCENT;
    let (severity, pace) = match zones.iter().find(|(_, counts)| is_disrupted(**counts)) {
        _ if zones.values().all(|(down, total)| down == total) => {
            (Severity::Warning, "With every zone down it stops, so these pods may never be evicted".to_owned())
        }
        Some((zone, (_, total))) => {
            let rate = if *total > LARGE_ZONE {
                "taints only one node in 100 s"
            } else {
                "taints none, and their pods are never evicted"
            };
            (Severity::Warning, format!("With most but not all of zone {zone:?} down, it {rate}"))
        }
        None => (Severity::Note, "It taints one node in 10 s in each zone".to_owned()),
    };
    let message = format!(
        "times are lower bounds: they count from when the node controller taints a node, about 50 s after its last heartbeat. {pace}"
    );
    Finding { severity: severity.as_str().to_owned(), ..Code::TimesAreLowerBounds.about("", message) }
}
