//! Whether evicting pods of lower priority could make room. Berth says so, and does not pick victims.

use super::{Cause, Fit};
use crate::index::{Cluster, Slot};
use crate::model::Gap;

pub fn gap(cluster: &Cluster, fit: &Fit) -> Option<Gap> {
    let pod = &fit.pod;
    let may_preempt = !pod.spec.never_preempts && pod.steering().node_name.is_none();
    if !may_preempt || cluster.occupancy().lowest_priority()? >= pod.priority() {
        return None;
    }
    let nodes = cluster.nodes();
    let slot = nodes
        .first_by_name(fit.allowed(), usize::MAX)
        .into_iter()
        .find(|&slot| could_be_cleared(cluster, fit, slot))?;
    let message =
        format!("the scheduler may make room by evicting pods of lower priority, on {} for one", nodes.node(slot).name);
    Some(Gap::new("DefaultPreemption", message))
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
