//! InterPodAffinity: the pod's own required terms, and the anti-affinity of the pods already there.

use super::fit::Impact;
use super::headcount::{Headcounts, Matches, Question};
use super::topology::Topology;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{AffinityTerm, LabelSelector, Pod};

#[derive(Clone, Debug)]
pub(super) struct Term {
    pub topology: Topology,
    /// The nodes that share a domain with a matching pod.
    pub near: SlotSet,
    pub matches_itself: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PodAffinity {
    pub attracting: Vec<Term>,
    pub repelling: Vec<Term>,
    /// The nodes that other pods' anti-affinity closes to this one.
    pub repelled: SlotSet,
    /// Those of `repelled` where the term is not simply the pod's own, held by its fellow replicas.
    pub repelled_by_others: SlotSet,
    /// For each anti-affinity term, whether a replica's copy of it closes a domain to the next replica.
    repels_replicas: Vec<bool>,
    /// Some term that bears on the pod chooses namespaces by their labels.
    pub reads_namespace_labels: bool,
}

impl PodAffinity {
    pub fn new(cluster: &Cluster, pod: &Pod, headcounts: &mut Headcounts) -> Self {
        let nodes = cluster.nodes();
        let spec = &pod.spec;
        let mut term = |own: &AffinityTerm, terms: &[AffinityTerm]| {
            let (matches, topology) =
                (Matches { home: &pod.namespace, terms }, Topology::new(nodes, &own.topology_key));
            let count = headcounts.count(cluster, Question { matches, topology: &topology, active_on: None });
            let mut near = SlotSet::default();
            topology.add_domains(&count.occupied, &mut near);
            Term { topology, near, matches_itself: matches.include(cluster, &pod.namespace, &pod.labels) }
        };
        // A pod counts for affinity only if it matches all the terms at once.
        let attracting = spec.affinity.iter().map(|own| term(own, &spec.affinity)).collect();
        let repelling = spec.anti_affinity.iter().map(|own| term(own, std::slice::from_ref(own))).collect();

        let mut reads_namespace_labels = spec.affinity.iter().chain(&spec.anti_affinity).any(needs_namespace_labels);
        let (mut repelled, mut repelled_by_others) = (SlotSet::default(), SlotSet::default());
        let namespace_labels = cluster.catalog().namespace_labels(&pod.namespace);
        let mut repellers = Vec::new();
        for (home, theirs, members) in cluster.occupancy().neighbours.repelling(pod) {
            reads_namespace_labels |= needs_namespace_labels(theirs);
            if theirs.reaches(home, &pod.namespace, &namespace_labels) {
                let is_own = *home == pod.namespace && spec.anti_affinity.contains(theirs);
                repellers.push(((is_own, &theirs.topology_key), members));
            }
        }
        repellers.sort_unstable_by_key(|(kind, _)| *kind);
        for alike in repellers.chunk_by(|a, b| a.0 == b.0) {
            let ((is_own, key), _) = alike[0];
            let hosts = alike.iter().flat_map(|(_, members)| *members).map(|member| member.slot);
            let closed = if is_own { &mut repelled } else { &mut repelled_by_others };
            Topology::new(nodes, key).add_around(hosts, closed);
        }
        repelled.union_with(&repelled_by_others);
        let repels = |own: &AffinityTerm| {
            own.selects(&pod.labels) && own.reaches(&pod.namespace, &pod.namespace, &namespace_labels)
        };
        let repels_replicas = spec.anti_affinity.iter().map(repels).collect();
        Self { attracting, repelling, repelled, repelled_by_others, repels_replicas, reads_namespace_labels }
    }

    /// The first of a group of pods that seek each other's company may go anywhere.
    pub fn is_first_of_its_group(&self) -> bool {
        !self.attracting.is_empty() && self.attracting.iter().all(|term| term.matches_itself && term.near.is_empty())
    }

    /// Leaves in `slots` the nodes that satisfy the pod's affinity terms.
    pub fn keep_attracting(&self, slots: &mut SlotSet) {
        let is_first = self.is_first_of_its_group();
        for term in &self.attracting {
            if is_first { term.topology.labelled().narrow(slots) } else { slots.intersect_with(&term.near) }
        }
    }

    pub fn place(&mut self, slot: Slot) -> Impact {
        let mut impact = Impact::None;
        for term in self.attracting.iter_mut().filter(|term| term.matches_itself && !term.near.contains(slot)) {
            if let Some(domain) = term.topology.domain_of(slot) {
                term.topology.add_domain(domain, &mut term.near);
                impact = Impact::ReachesOthers;
            }
        }
        for (term, repels_replicas) in self.repelling.iter_mut().zip(&self.repels_replicas) {
            let Some(domain) = term.topology.domain_of(slot) else { continue };
            for (applies, closed) in [(term.matches_itself, &mut term.near), (*repels_replicas, &mut self.repelled)] {
                if applies {
                    impact = impact.max(term.topology.close_domain(domain, closed));
                }
            }
        }
        impact
    }
}

fn needs_namespace_labels(term: &AffinityTerm) -> bool {
    let mut requirements = term.namespace_selector.iter().flat_map(LabelSelector::requirements);
    requirements.any(|requirement| requirement.key() != crate::model::well_known::NAMESPACE_NAME)
}
