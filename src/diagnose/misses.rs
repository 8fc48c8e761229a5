//! The nodes that refuse a pod, grouped by cause, and the nearest to taking it first.

use std::cmp::Reverse;

use super::describe::Describer;
use super::near_miss;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::well_known::{TaintRole, UNSCHEDULABLE, taint_role};
use crate::model::words::{count, listing};
use crate::model::{Node, Pod};
use crate::place::{Cause, Fit, Rules, SelectorCause, volumes};
use crate::simulate::{Allowance, Cancelled, Diagnosis};

/// Nodes that refuse a pod for exactly the same causes.
pub struct Miss {
    pub causes: Vec<Cause>,
    /// In name order.
    pub slots: Vec<Slot>,
    /// How far they are from fitting.
    pub distance: u32,
}

/// The nodes among `slots` that refuse the pod, nearest miss first.
pub fn misses(cluster: &Cluster, fit: &Fit, slots: &SlotSet, allowance: &Allowance) -> Result<Vec<Miss>, Cancelled> {
    let (mut groups, mut held) = (Groups::default(), allowance.hold());
    // A few at a time, so that the causes of a whole cluster are never held at once.
    for slots in cluster.nodes().by_name(&slots.without(&fit.feasible())).chunks(128) {
        held.add(group(cluster, fit, slots, &mut groups) * size_of::<Cause>())?;
    }
    Ok(nearest_first(cluster, fit, groups))
}

type Groups = foldhash::HashMap<Vec<Cause>, Vec<Slot>>;

/// `slots` are in name order. Returns how many causes the new groups have.
fn group(cluster: &Cluster, fit: &Fit, slots: &[Slot], groups: &mut Groups) -> usize {
    let mut added = 0;
    for (causes, &slot) in fit.causes_of_each(cluster, slots).into_iter().zip(slots) {
        let count = causes.len();
        let members = groups.entry(causes).or_default();
        added += if members.is_empty() { count } else { 0 };
        members.push(slot);
    }
    added
}

fn nearest_first(cluster: &Cluster, fit: &Fit, mut groups: Groups) -> Vec<Miss> {
    let nodes = cluster.nodes();
    groups.retain(|causes, _| !causes.is_empty());
    let miss = |(causes, slots): (Vec<Cause>, Vec<Slot>)| {
        let distance = causes.iter().map(|cause| distance(fit.pod(), cause, nodes.node(slots[0]))).sum();
        Miss { causes, slots, distance }
    };
    let mut misses: Vec<Miss> = groups.into_iter().map(miss).collect();
    misses.sort_unstable_by_key(|miss| (miss.distance, Reverse(miss.slots.len()), nodes.rank(miss.slots[0])));
    misses
}

/// A slip is nearer than anything that the pod means.
fn distance(pod: &Pod, cause: &Cause, node: &Node) -> u32 {
    match cause {
        Cause::TaintToleration(taint)
            if !matches!(taint_role(&taint.key).0, TaintRole::Condition | TaintRole::ControlPlane)
                && near_miss::toleration(pod.steering(), taint).is_some() =>
        {
            1
        }
        Cause::NodeAffinity(SelectorCause::Entry(position))
            if let (key, value) = &pod.steering().node_selector[*position]
                && node.label(key).is_some_and(|real| near_miss::resembles(value, real)) =>
        {
            2
        }
        _ => cause.distance(),
    }
}

/// The nearest miss in one sentence: `gpu-a, gpu-b: taint ... is not tolerated`.
pub fn nearest_miss(cluster: &Cluster, fit: &Fit) -> Diagnosis {
    let sample = fit.sample(cluster.nodes());
    let mut groups = Groups::default();
    group(cluster, fit, &sample.slots, &mut groups);
    let misses = nearest_first(cluster, fit, groups);
    let Some(nearest) = misses.first() else { return "there are no nodes".into() };
    let describer = Describer::new(cluster, fit);
    let is_cordoned = |miss: &Miss| miss.causes.iter().any(|cause| matches!(cause, Cause::NodeUnschedulable(_)));
    let words = |miss: &Miss| {
        // A cordon brings its taint, which would only say the same again.
        let is_echo = |cause: &Cause| {
            is_cordoned(miss) && matches!(cause, Cause::TaintToleration(taint) if taint.key == UNSCHEDULABLE)
        };
        let reasons =
            miss.causes.iter().filter(|cause| !is_echo(cause)).map(|cause| describer.message(cause, &miss.slots));
        let place = match cluster.nodes().node(miss.slots[0]).name.to_string() {
            name if sample.is_partial => format!("{name}, among others"),
            name if miss.slots.len() == 1 => name,
            name => format!("{name} and {}", count(miss.slots.len() - 1, "other node")),
        };
        format!("{place}: {}", listing(reasons, 3))
    };
    let mut diagnosis = format!("nearest is {}", words(nearest));
    // A disk that closes the other nodes is the real culprit.
    let is_named = nearest.causes.iter().any(|cause| matches!(cause, Cause::VolumeBinding(_) | Cause::VolumeZone(_)));
    let mut disks = volumes::bound_volumes(cluster, fit.pod()).filter(|_| !is_named && fit.rules() == Rules::All);
    if let Some((claim, volume)) =
        disks.find(|(_, volume)| volumes::reach_of(cluster.nodes(), volume).len() < cluster.nodes().len())
    {
        diagnosis += &format!("; claim {} ties it to {}", claim.name, volumes::ties(cluster.nodes(), volume));
    } else if is_cordoned(nearest) {
        // Whoever drains a node knows of its cordon, and wants to know why no other will do.
        if let Some(open) = misses.iter().find(|miss| !is_cordoned(miss)) {
            diagnosis += &format!("; next is {}", words(open));
        } else if !sample.is_partial && sample.slots.len() < cluster.nodes().len() {
            diagnosis += "; its nodeSelector or node affinity allows only cordoned nodes";
        }
    }
    diagnosis.into()
}
