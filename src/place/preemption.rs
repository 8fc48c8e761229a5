//! Whether evicting pods of lower priority could make room. Berth says so, and does not pick victims.

use super::filters::NodeInfo;
use super::fit::Fit;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{NotChecked, Pod, Rule};

pub fn not_checked(cluster: &Cluster, fit: &Fit) -> Option<NotChecked> {
    not_checked_within(cluster, fit, usize::MAX)
}

/// Looks at the pods of `most` nodes at most. If that settles nothing, preemption may still help.
pub fn not_checked_within(cluster: &Cluster, fit: &Fit, most: usize) -> Option<NotChecked> {
    let pod = fit.pod();
    let may_preempt = pod.spec.never_preempts != Some(true) && pod.steering().node_name.is_none();
    if !may_preempt || cluster.occupancy().lowest_priority()? >= pod.priority() {
        return None;
    }
    let (nodes, candidates, mut trial) = (cluster.nodes(), candidates(cluster, fit), fit.clone());
    let cleared =
        nodes.first_by_name(&candidates, most).into_iter().find(|&slot| could_be_cleared(cluster, &mut trial, slot));
    let example = match cleared {
        Some(slot) => format!(", on {} for one", nodes.node(slot).name),
        None if candidates.len() > most => String::new(),
        None => return None,
    };
    let message = format!("the scheduler may make room by evicting pods of lower priority{example}");
    Some(NotChecked::new(Rule::DefaultPreemption, message))
}

/// Victims come from one node, so a refusal can be lifted only there if some of the pods behind it are on that node.
fn candidates(cluster: &Cluster, fit: &Fit) -> SlotSet {
    let mut slots = fit.allowed().clone();
    for filter in fit.filters() {
        if let Some(hosts) = filter.victims_nodes(fit.attempt(cluster)) {
            let with_victims = slots.intersection(&hosts);
            filter.remove_refused(&mut slots);
            slots.union_with(&with_victims);
        }
    }
    slots
}

/// Upstream's SelectVictimsOnNode begins the same way. `fit` is left as it was.
fn could_be_cleared(cluster: &Cluster, fit: &mut Fit, slot: Slot) -> bool {
    let priority = fit.pod().priority();
    let victims: Vec<&Pod> =
        cluster.pods().on_node(slot).map(|pod| &**pod).filter(|pod| pod.priority() < priority).collect();
    if victims.is_empty() {
        return false;
    }
    fit.remove(NodeInfo { cluster, slot, absent: &victims });
    let is_cleared = fit.is_feasible(slot);
    for victim in victims {
        fit.add(NodeInfo { cluster, slot, absent: &[] }, victim);
    }
    is_cleared
}
