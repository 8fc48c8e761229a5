//! InterPodAffinity: the pod's own required terms, and the anti-affinity of the pods already there.

use super::fit::Impact;
use super::topology::Topology;
use crate::index::{Cluster, Member, NodeIndex, Slot, SlotSet};
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, Pod};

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
    pub fn new(cluster: &Cluster, pod: &Pod) -> Self {
        let nodes = cluster.nodes();
        let spec = &pod.spec;
        let term = |own: &AffinityTerm, hosts: &[Member], matches_itself: bool| {
            let topology = Topology::new(nodes, &own.topology_key);
            let mut near = SlotSet::default();
            topology.add_around(nodes, hosts.iter().map(|member| member.slot), &mut near);
            Term { topology, near, matches_itself }
        };
        let matches_itself =
            |own: &AffinityTerm| own.selects(&pod.labels) && looks_into(cluster, own, pod, &pod.namespace);

        // A pod counts for affinity only if it matches all the terms at once.
        let company = hosts_of_matches(cluster, pod, &spec.affinity);
        let matches_all = spec.affinity.iter().all(matches_itself);
        let attracting = spec.affinity.iter().map(|own| term(own, &company, matches_all)).collect();
        let rivals = |own: &AffinityTerm| hosts_of_matches(cluster, pod, std::slice::from_ref(own));
        let repelling = spec.anti_affinity.iter().map(|own| term(own, &rivals(own), matches_itself(own))).collect();

        let mut reads_namespace_labels = spec.affinity.iter().chain(&spec.anti_affinity).any(needs_namespace_labels);
        let (mut repelled, mut repelled_by_others) = (SlotSet::default(), SlotSet::default());
        let namespace_labels = cluster.catalog().namespace_labels(&pod.namespace);
        for (home, theirs, members) in cluster.occupancy().neighbours.repelling(pod) {
            reads_namespace_labels |= needs_namespace_labels(theirs);
            if theirs.reaches(home, &pod.namespace, &namespace_labels) {
                let hosts = members.iter().map(|member| member.slot);
                let is_own = *home == pod.namespace && spec.anti_affinity.contains(theirs);
                let closed = if is_own { &mut repelled } else { &mut repelled_by_others };
                Topology::new(nodes, &theirs.topology_key).add_around(nodes, hosts, closed);
            }
        }
        repelled.add(&repelled_by_others);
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
            if is_first { term.topology.labelled().narrow(slots) } else { slots.keep(&term.near) }
        }
    }

    pub fn place(&mut self, nodes: &NodeIndex, slot: Slot) -> Impact {
        let mut impact = Impact::None;
        for term in self.attracting.iter_mut().filter(|term| term.matches_itself && !term.near.contains(slot)) {
            if let Some(domain) = term.topology.domain_of(nodes, slot) {
                term.topology.add_domain(nodes, domain, &mut term.near);
                impact = Impact::ReachesOthers;
            }
        }
        for (term, repels_replicas) in self.repelling.iter_mut().zip(&self.repels_replicas) {
            let Some(domain) = term.topology.domain_of(nodes, slot) else { continue };
            for (applies, closed) in [(term.matches_itself, &mut term.near), (*repels_replicas, &mut self.repelled)] {
                if applies {
                    impact = impact.max(term.topology.close_domain(nodes, domain, closed));
                }
            }
        }
        impact
    }
}

/// The nodes that hold a pod which matches all of `terms`, some perhaps more than once. Terminating pods count.
pub(super) fn hosts_of_matches(cluster: &Cluster, pod: &Pod, terms: &[AffinityTerm]) -> Vec<Member> {
    let mut hosts = Vec::new();
    let selectors: Option<Vec<&LabelSelector>> = terms.iter().map(|term| term.selector.as_ref()).collect();
    let Some((selectors, first)) = selectors.zip(terms.first()) else { return hosts };
    let neighbours = &cluster.occupancy().neighbours;
    let candidates: Vec<&Name> = match (&first.namespace_selector, first.namespaces.is_empty()) {
        (Some(_), _) => neighbours.namespaces().collect(),
        (None, true) => vec![&pod.namespace],
        (None, false) => first.namespaces.iter().collect(),
    };
    for namespace in
        candidates.into_iter().filter(|namespace| terms.iter().all(|term| looks_into(cluster, term, pod, namespace)))
    {
        neighbours.visit_matching(namespace, &selectors, |member| hosts.push(*member));
    }
    hosts
}

/// For the incoming pod, the scheduler also tests the namespace selector against no labels at all, so one
/// made only of `NotIn` and `DoesNotExist` reaches every namespace.
fn looks_into(cluster: &Cluster, term: &AffinityTerm, pod: &Pod, namespace: &str) -> bool {
    term.reaches(&pod.namespace, namespace, &Labels::new())
        || (term.namespace_selector.is_some()
            && term.reaches(&pod.namespace, namespace, &cluster.catalog().namespace_labels(namespace)))
}

fn needs_namespace_labels(term: &AffinityTerm) -> bool {
    let mut requirements = term.namespace_selector.iter().flat_map(LabelSelector::requirements);
    requirements.any(|requirement| requirement.key() != crate::model::well_known::NAMESPACE_NAME)
}
