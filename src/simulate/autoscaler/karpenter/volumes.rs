//! What a pod's volumes ask of a new node (upstream's VolumeTopology).

use crate::index::Cluster;
use crate::model::autoscaling::{LabelSets, ValueSet};
use crate::model::well_known::HOSTNAME;
use crate::model::{Name, NodeTerm, Pod};
use crate::place::volumes::{Binding, Candidate, bindings, missing_claims};
use crate::simulate::pools::Obstacle;

/// One claim, and the places where its volume can be used.
pub(super) struct Tie {
    pub claim: Name,
    pub alternatives: Vec<LabelSets>,
}

pub(super) fn ties(cluster: &Cluster, pod: &Pod) -> Result<Vec<Tie>, Obstacle> {
    let never = |claim: &Name, why: String| Obstacle::Volume { claim: claim.clone(), why, is_sure: true };
    if let Some(claim) = missing_claims(cluster, pod).next() {
        return Err(never(claim, format!("claim {claim} does not exist")));
    }
    let mut ties = Vec::new();
    for (claim, binding) in bindings(cluster, pod) {
        let name = &claim.name;
        let alternatives = match binding {
            Binding::Bound(bound) => of_volume(&bound),
            Binding::Matched(tied) => of_volume(&tied[0]),
            Binding::Delayed(provisioner) if provisioner.class.provisioner.is_none() => {
                let why = format!(
                    "claim {name} needs a volume made by hand, since StorageClass {} has no provisioner",
                    provisioner.class_name
                );
                return Err(never(name, why));
            }
            Binding::Delayed(provisioner) | Binding::Provisioned(provisioner) => {
                provisioner.class.allowed_topologies.iter().map(of_term).collect()
            }
            Binding::Dangling(volume) => return Err(never(name, format!("claim {name} has lost its volume {volume}"))),
            Binding::Unbound(unbound) => {
                let why = unbound.explain(cluster, &claim);
                return Err(Obstacle::Volume { claim: name.clone(), why, is_sure: unbound.is_for_ever() });
            }
            Binding::Unknown(why) => return Err(Obstacle::Volume { claim: name.clone(), why, is_sure: false }),
        };
        let is_on_a_node = |sets: &LabelSets| sets.get(HOSTNAME).is_some_and(|names| names.listed().is_some());
        if !alternatives.is_empty() && alternatives.iter().all(is_on_a_node) {
            return Err(never(name, format!("the volume of claim {name} is on a node that is there already, or was")));
        }
        if !alternatives.is_empty() {
            ties.push(Tie { claim: name.clone(), alternatives });
        }
    }
    Ok(ties)
}

fn of_term(term: &NodeTerm) -> LabelSets {
    let mut sets = LabelSets::default();
    sets.add_all(&term.expressions);
    sets
}

/// Karpenter reads only the affinity. The zone labels of an old volume count too, since the scheduler reads them.
fn of_volume(Candidate { volume, .. }: &Candidate<'_>) -> Vec<LabelSets> {
    let mut alternatives: Vec<LabelSets> = volume.node_affinity.iter().flatten().map(of_term).collect();
    for (key, values) in volume.topology_labels() {
        if alternatives.is_empty() {
            alternatives.push(LabelSets::default());
        }
        for sets in &mut alternatives {
            sets.add(key, ValueSet::of(values.split("__")));
        }
    }
    alternatives
}
