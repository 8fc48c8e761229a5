//! Whether evicting pods of lower priority could make room. Berth says so, and does not pick victims.

use super::headcount::Matches;
use super::{Cause, Fit};
use crate::index::{Cluster, NodeCount, Slot, SlotSet};
use crate::model::{NotChecked, Rule};

pub fn gap(cluster: &Cluster, fit: &Fit) -> Option<NotChecked> {
    gap_within(cluster, fit, usize::MAX)
}

/// Looks at the pods of `most` nodes at most. If that settles nothing, preemption may still help.
pub fn gap_within(cluster: &Cluster, fit: &Fit, most: usize) -> Option<NotChecked> {
    let pod = &fit.pod;
    let may_preempt = pod.spec.never_preempts != Some(true) && pod.steering().node_name.is_none();
    if !may_preempt || cluster.occupancy().lowest_priority()? >= pod.priority() {
        return None;
    }
    let (nodes, candidates) = (cluster.nodes(), candidates(cluster, fit));
    let cleared = nodes.first_by_name(&candidates, most).into_iter().find(|&slot| could_be_cleared(cluster, fit, slot));
    let example = match cleared {
        Some(slot) => format!(", on {} for one", nodes.node(slot).name),
        None if candidates.len() > most => String::new(),
        None => return None,
    };
    Some(NotChecked::new(
        Rule::DefaultPreemption,
        format!("the scheduler may make room by evicting pods of lower priority{example}"),
    ))
}

/// Victims come from one node, so a node that other pods' whereabouts close can open only if some of them are its victims.
fn candidates(cluster: &Cluster, fit: &Fit) -> SlotSet {
    let (pod, neighbours) = (&fit.pod, &cluster.occupancy().neighbours);
    let mut related: Vec<NodeCount> = neighbours.repelling(pod).flat_map(|(_, _, members)| members).copied().collect();
    for selector in pod.spec.hard_spread().filter_map(|(_, constraint)| constraint.selector.as_ref()) {
        neighbours.visit_matching(&pod.namespace, &[selector], |member| related.push(*member));
    }
    for term in &pod.spec.anti_affinity {
        related.extend(Matches { home: &pod.namespace, terms: std::slice::from_ref(term) }.hosts(cluster));
    }
    let mut slots = fit.allowed().clone();
    fit.keep_well_placed(&mut slots);
    slots.extend(related.iter().filter(|member| member.priority_floor < pod.priority()).map(|member| member.slot));
    fit.allowed().intersection(&slots)
}

fn could_be_cleared(cluster: &Cluster, fit: &Fit, slot: Slot) -> bool {
    let pod = &fit.pod;
    let victims = || cluster.pods().on_node(slot).filter(|other| other.priority() < pod.priority());
    let yields = |cause: &Cause| match cause {
        Cause::Short { resource, .. } => {
            let free = cluster.occupancy().free(resource, slot);
            victims().fold(free, |free, victim| free.saturating_add(victim.demand.of(resource)))
                >= pod.demand.of(resource)
        }
        Cause::Port(port) => victims().flat_map(|victim| victim.spec.host_ports()).any(|held| held.clashes_with(port)),
        Cause::Skew(position) => {
            let selector = pod.spec.spread[*position].selector.as_ref();
            victims().any(|victim| selector.is_some_and(|selector| selector.matches(&victim.labels)))
        }
        Cause::PodAntiAffinity(position) => {
            victims().any(|victim| pod.spec.anti_affinity[*position].selects(&victim.labels))
        }
        Cause::Repelled => {
            victims().flat_map(|victim| &victim.spec.anti_affinity).any(|term| term.selects(&pod.labels))
        }
        _ => false,
    };
    victims().next().is_some() && fit.causes(cluster, slot).iter().all(yields)
}
