//! The nodes that refuse a pod, grouped by cause, and the nearest to taking it first.

use std::cmp::Reverse;

use super::describe::Describer;
use super::near_miss;
use crate::index::NodeIndex;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::Steering;
use crate::model::is_extended;
use crate::model::well_known::{TaintRole, UNSCHEDULABLE, taint_role};
use crate::model::words::{count, listing};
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
    let (nodes, steering) = (cluster.nodes(), fit.pod().steering());
    groups.retain(|causes, _| !causes.is_empty());
    let is_unselected = |causes: &[Cause]| causes.iter().any(|cause| matches!(cause, Cause::NodeAffinity(_)));
    let meant =
        if groups.keys().any(|causes| is_unselected(causes)) { meant_nodes(nodes, steering) } else { nodes.none() };
    let mut misses = Vec::new();
    for (causes, slots) in groups {
        // The nodes that a slip was meant for have the same cause as all others, and are nearer.
        let (near, far) = slots.into_iter().partition(|&slot| is_unselected(&causes) && meant.contains(slot));
        for (slots, is_meant) in [(near, true), (far, false)] {
            if !Vec::is_empty(&slots) {
                let distance = causes.iter().map(|cause| distance(nodes, steering, cause, is_meant, slots[0])).sum();
                misses.push(Miss { causes: causes.clone(), slots, distance });
            }
        }
    }
    misses.sort_unstable_by_key(|miss| (miss.distance, Reverse(miss.slots.len()), nodes.rank(miss.slots[0])));
    misses
}

/// Those with all the labels that the pod's slips were meant to be, or else with any of them.
fn meant_nodes(nodes: &NodeIndex, steering: &Steering) -> SlotSet {
    let (mut with_all, mut with_any) = (nodes.all().clone(), nodes.none());
    for meant in near_miss::meant_labels(nodes, steering) {
        let Some(column) = nodes.label(meant.key) else { continue };
        let members = meant.value.map_or(column.all(), |(_, real)| column.with_value(real));
        members.narrow(&mut with_all);
        members.add_to(&mut with_any);
    }
    if with_all.intersects(&with_any) { with_all } else { with_any }
}

/// A slip is nearer than anything that the pod means.
fn distance(nodes: &NodeIndex, steering: &Steering, cause: &Cause, is_meant: bool, slot: Slot) -> u32 {
    match cause {
        Cause::TaintToleration(taint)
            if !matches!(taint_role(&taint.key).0, TaintRole::Condition | TaintRole::ControlPlane)
                && near_miss::meant_toleration(nodes, steering, taint).is_some() =>
        {
            1
        }
        Cause::NodeAffinity(SelectorCause::Entry(_) | SelectorCause::RequiredTerm { .. }) if is_meant => 2,
        // A node that has too few of a device is nearer than one that has none.
        Cause::NodeResourcesFit(short)
            if short.is_too_small
                && is_extended(&short.resource)
                && nodes.node(slot).allocatable(&short.resource) > 0 =>
        {
            3
        }
        _ => cause.distance(),
    }
}

/// The nearest miss in one sentence: `nearest is gpu-a: taint ... is not tolerated`.
pub fn nearest_miss(cluster: &Cluster, fit: &Fit) -> Diagnosis {
    let (misses, is_partial) = sampled(cluster, fit);
    in_words(cluster, fit, &misses, is_partial).into()
}

/// The same from the misses of all nodes.
pub fn nearest_of(cluster: &Cluster, fit: &Fit, misses: &[Miss]) -> String {
    in_words(cluster, fit, misses, false)
}

/// The same without cordoned nodes. Whoever drains a node knows of its cordon, and wants to know why no other will do.
pub fn nearest_open_miss(cluster: &Cluster, fit: &Fit) -> Diagnosis {
    let (mut misses, is_partial) = sampled(cluster, fit);
    let has_nodes = !misses.is_empty();
    misses.retain(|miss| !is_cordoned(miss));
    if misses.is_empty() && has_nodes {
        let open = fit.selected().iter().filter(|&slot| !cluster.nodes().node(slot).unschedulable);
        let mut groups = Groups::default();
        group(cluster, fit, &Vec::from_iter(open.take(1)), &mut groups);
        misses = nearest_first(cluster, fit, groups);
    }
    if !misses.is_empty() || !has_nodes {
        in_words(cluster, fit, &misses, is_partial).into()
    } else if fit.selected().len() == cluster.nodes().len() {
        "every node is cordoned".into()
    } else {
        "its nodeSelector or node affinity allows only cordoned nodes".into()
    }
}

/// The misses of some nodes, and whether others that are as near were left out.
fn sampled(cluster: &Cluster, fit: &Fit) -> (Vec<Miss>, bool) {
    let (nodes, mut groups) = (cluster.nodes(), Groups::default());
    let mut sample = fit.sample(nodes);
    if sample.is_partial && fit.selected().is_empty() {
        let meant = nodes.first_by_name(&meant_nodes(nodes, fit.pod().steering()), 1);
        sample.to_mut().slots.extend(meant);
    }
    group(cluster, fit, &sample.slots, &mut groups);
    (nearest_first(cluster, fit, groups), sample.is_partial)
}

fn is_cordoned(miss: &Miss) -> bool {
    miss.causes.iter().any(|cause| matches!(cause, Cause::NodeUnschedulable(_)))
}

fn in_words(cluster: &Cluster, fit: &Fit, misses: &[Miss], is_partial: bool) -> String {
    let Some(nearest) = misses.first() else { return "there are no nodes".to_owned() };
    let describer = Describer::new(cluster, fit);
    let words = |miss: &Miss| {
        // A cordon brings its taint, which would only say the same again.
        let is_echo = |cause: &Cause| {
            is_cordoned(miss) && matches!(cause, Cause::TaintToleration(taint) if taint.key == UNSCHEDULABLE)
        };
        let reasons =
            miss.causes.iter().filter(|cause| !is_echo(cause)).map(|cause| describer.message(cause, &miss.slots));
        let place = match cluster.nodes().node(miss.slots[0]).name.to_string() {
            name if is_partial => format!("{name}, among others"),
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
    } else if let Some(open) = misses.iter().find(|miss| is_cordoned(nearest) && !is_cordoned(miss)) {
        diagnosis += &format!("; next is {}", words(open));
    }
    diagnosis
}
