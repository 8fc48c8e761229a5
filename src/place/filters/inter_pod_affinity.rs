//! InterPodAffinity: the pod's own required terms, and the anti-affinity of the pods that are there already.

use std::borrow::Cow;

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Cluster, Coverage, NodeCount, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::well_known::NAMESPACE_NAME;
use crate::model::{AffinityTerm, LabelSelector, Labels, Name, NotChecked, Pod, Rule};
use crate::place::Rules;
use crate::place::domain_counts::{CountKey, Matches};
use crate::place::topology::Topology;

#[derive(Clone, Debug)]
pub struct InterPodAffinity {
    affinity: Vec<Term>,
    anti_affinity: Vec<Term>,
    existing: Vec<Existing>,
    /// The positions in `existing` that a replica's own anti-affinity adds to.
    closed_by_replicas: Vec<usize>,
    /// It had something to check when it was prepared, whichever pods are taken away afterwards.
    was_needed: bool,
}

/// `Affinity` and `AntiAffinity` have the position of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AffinityCause {
    Affinity(usize),
    AntiAffinity(usize),
    /// A pod nearby has anti-affinity to this one.
    Existing,
}

/// One of the pod's own terms.
#[derive(Clone, Debug)]
struct Term {
    domains: Domains,
    matches_itself: bool,
    /// For an affinity term that matches the pod itself, the nodes that have its key.
    labelled: SlotSet,
}

/// The anti-affinity terms of other pods that select this one and have one topology key.
#[derive(Clone, Debug)]
struct Existing {
    domains: Domains,
    /// The pod has these terms itself, as a fellow replica does.
    is_own: bool,
}

/// The nodes that share a domain with some pod of interest.
#[derive(Clone, Debug)]
struct Domains {
    topology: Topology,
    nodes: SlotSet,
}

impl Filter for InterPodAffinity {
    /// With whether it comes from a term that the pod has itself.
    type Part = (AffinityCause, bool);
    type Cause = AffinityCause;

    const PLUGIN: &'static str = "InterPodAffinity";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let attempt @ Attempt { cluster, pod, .. } = prepare.attempt;
        if !attempt.is_scheduled() {
            return None;
        }
        let spec = &pod.spec;
        // A pod counts for affinity only if it matches all the terms at once.
        let mut affinity: Vec<Term> =
            spec.affinity.iter().map(|term| Term::new(prepare, term, &spec.affinity)).collect();
        for term in affinity.iter_mut().filter(|term| term.matches_itself) {
            term.domains.topology.labelled().add_to(&mut term.labelled);
        }
        if why_targets_unknown(cluster, pod, spec.affinity.iter()).is_some() {
            // The pods that it seeks may well be running, so their absence from the index refuses nothing.
            affinity.retain(|term| term.matches_itself);
        }
        let anti_affinity =
            spec.anti_affinity.iter().map(|term| Term::new(prepare, term, std::slice::from_ref(term))).collect();
        let mut filter =
            Self { affinity, anti_affinity, existing: Vec::new(), closed_by_replicas: Vec::new(), was_needed: false };

        let mut terms: Vec<_> = existing_terms(cluster, pod)
            .map(|(namespace, term, counts)| ((is_own(pod, namespace, term), &term.topology_key), counts))
            .collect();
        terms.sort_unstable_by_key(|(group, _)| *group);
        for alike in terms.chunk_by(|a, b| a.0 == b.0) {
            let ((is_own, key), _) = alike[0];
            let position = filter.position_of(cluster, key, is_own);
            let Domains { topology, nodes } = &mut filter.existing[position].domains;
            topology.add_around(alike.iter().flat_map(|(_, counts)| *counts).map(|count| count.slot), nodes);
        }
        filter.closed_by_replicas = filter.closed_by(attempt, pod);
        filter.was_needed = !filter.is_skipped();
        Some(filter)
    }

    fn refusals(&self) -> impl Iterator<Item = (Self::Part, Refused<'_>)> {
        let is_first = self.is_first_of_its_group();
        let affinity = self.affinity.iter().enumerate().map(move |(position, term)| {
            let allowed = if is_first { &term.labelled } else { &term.domains.nodes };
            ((AffinityCause::Affinity(position), true), Refused::Outside(allowed))
        });
        let anti_affinity = self.anti_affinity.iter().enumerate().map(|(position, term)| {
            ((AffinityCause::AntiAffinity(position), true), Refused::Inside(&term.domains.nodes))
        });
        let existing = self
            .existing
            .iter()
            .map(|terms| ((AffinityCause::Existing, terms.is_own), Refused::Inside(&terms.domains.nodes)));
        affinity.chain(anti_affinity).chain(existing)
    }

    fn reason(&self, _: Attempt<'_>, (cause, _): Self::Part) -> Reason {
        Reason::nodes(match cause {
            AffinityCause::Affinity(_) => "node(s) didn't match pod affinity rules",
            AffinityCause::AntiAffinity(_) => "node(s) didn't match pod anti-affinity rules",
            AffinityCause::Existing => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }

    fn is_resolvable((cause, _): Self::Part) -> bool {
        !matches!(cause, AffinityCause::Affinity(_))
    }

    fn causes(&self, _: Attempt<'_>, (cause, is_own): Self::Part, _: Slot, causes: &mut Vec<AffinityCause>) {
        // Replicas that keep apart refuse each other both ways, which is one reason and not two.
        let is_told = match causes.last() {
            Some(AffinityCause::Existing) => true,
            Some(AffinityCause::AntiAffinity(_)) => cause == AffinityCause::Existing && is_own,
            Some(AffinityCause::Affinity(_)) | None => false,
        };
        if !is_told {
            causes.push(cause);
        }
    }

    fn describe(
        &self,
        Attempt { cluster, pod, .. }: Attempt<'_>,
        cause: &AffinityCause,
        slots: &[Slot],
    ) -> Description {
        let (term, lead, middle) = match *cause {
            AffinityCause::Affinity(position) => {
                (&pod.spec.affinity[position], "pod affinity: no pod".to_owned(), "is in the same")
            }
            AffinityCause::AntiAffinity(position) => {
                (&pod.spec.anti_affinity[position], "pod anti-affinity: a pod".to_owned(), "is in the same")
            }
            AffinityCause::Existing => match existing_anti_affinity(cluster, pod, slots[0]).first() {
                Some(&(namespace, term)) if cluster.sight().shows(namespace) => {
                    (term, format!("a pod in namespace {namespace} keeps pods"), "out of its")
                }
                _ => return Description::new("another pod's anti-affinity keeps this one out"),
            },
        };
        let selector = term.selector.as_ref().map_or_else(|| "(no labelSelector)".to_owned(), ToString::to_string);
        Description::keyed(&term.topology_key, format!("{lead} {selector} {middle} {}", term.topology_key))
    }

    fn distance(cause: &AffinityCause) -> u32 {
        match cause {
            AffinityCause::Affinity(_) => 10,
            AffinityCause::AntiAffinity(_) | AffinityCause::Existing => 3,
        }
    }

    fn not_checked(attempt @ Attempt { cluster, pod, rules }: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if !attempt.is_scheduled() {
            return;
        }
        if let Some(why) = why_targets_unknown(cluster, pod, own_terms(pod)) {
            not_checked
                .push(NotChecked::new(Rule::InterPodAffinity, format!("where other pods run is unknown: {why}")));
        }
        let existing = || cluster.occupancy().neighbours.anti_affinity_to(pod).map(|(_, term, _)| term);
        if rules == Rules::All
            && cluster.coverage(Kind::Namespace) != Coverage::Listed
            && own_terms(pod).chain(existing()).any(needs_namespace_labels)
            && let Some(why) = cluster.why_unknown(Kind::Namespace)
        {
            not_checked
                .push(NotChecked::new(Rule::InterPodAffinity, format!("a term selects namespaces by label: {why}")));
        }
    }

    fn add(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, pod: &Pod) -> Impact {
        let (spec, is_replica) = (&attempt.pod.spec, attempt.is_replica(pod));
        let selects = |term: &Term, terms: &[AffinityTerm]| {
            if is_replica { term.matches_itself } else { own_terms_select(attempt, terms, pod) }
        };
        let mut impact = Impact::None;
        for term in &mut self.affinity {
            if !term.domains.nodes.contains(node.slot)
                && selects(term, &spec.affinity)
                && term.domains.add(node.slot) != Impact::None
            {
                impact = Impact::ReachesOthers;
            }
        }
        for (term, written) in self.anti_affinity.iter_mut().zip(&spec.anti_affinity) {
            if selects(term, std::slice::from_ref(written)) {
                impact = impact.max(term.domains.add(node.slot));
            }
        }
        let closed =
            if is_replica { Cow::Borrowed(&self.closed_by_replicas) } else { Cow::Owned(self.closed_by(attempt, pod)) };
        for &position in closed.iter() {
            impact = impact.max(self.existing[position].domains.add(node.slot));
        }
        impact
    }

    fn remove(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, _: &[&Pod]) {
        let spec = &attempt.pod.spec;
        for term in &mut self.affinity {
            term.domains.remove(node, |other| own_terms_select(attempt, &spec.affinity, other));
        }
        for (term, written) in self.anti_affinity.iter_mut().zip(&spec.anti_affinity) {
            term.domains.remove(node, |other| own_terms_select(attempt, std::slice::from_ref(written), other));
        }
        for Existing { domains, is_own: group_is_own } in &mut self.existing {
            let key = Name::from(domains.topology.key());
            domains.remove(node, |other| {
                terms_against(attempt, other).any(|term| {
                    term.topology_key == key && is_own(attempt.pod, &other.namespace, term) == *group_is_own
                })
            });
        }
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        let mut couplings = Vec::new();
        for term in &self.affinity {
            let is_first = self.is_first_of_its_group();
            couplings.push(if is_first { Coupling::Gathers(&term.domains.topology) } else { Coupling::Follows });
        }
        for term in &self.anti_affinity {
            if term.matches_itself && !term.domains.topology.is_per_node() {
                couplings.push(Coupling::CountsAgainst);
            }
        }
        couplings
    }

    fn capacity(&self, _: Attempt<'_>, slot: Slot) -> Option<u64> {
        let keeps_apart = |term: &Term| term.matches_itself && term.domains.topology.labelled().contains(slot);
        self.anti_affinity.iter().any(keeps_apart).then_some(1)
    }

    fn is_related_to(&self, Attempt { pod, .. }: Attempt<'_>, earlier: &EarlierPods) -> bool {
        let mut theirs = earlier.with_anti_affinity.iter().flat_map(|other| &other.spec.anti_affinity);
        own_terms(pod).any(|term| earlier.all.iter().any(|other| term.selects(&other.labels)))
            || theirs.any(|term| term.selects(&pod.labels))
    }

    fn victims_nodes(&self, Attempt { cluster, pod, .. }: Attempt<'_>) -> Option<SlotSet> {
        let mut counts: Vec<NodeCount> =
            existing_terms(cluster, pod).flat_map(|(.., counts)| counts).copied().collect();
        for term in &pod.spec.anti_affinity {
            counts.extend(Matches { own_namespace: &pod.namespace, terms: std::slice::from_ref(term) }.hosts(cluster));
        }
        // Evicting the last of its group would make the pod the first again.
        if self.affinity.iter().any(|term| term.matches_itself) {
            counts.extend(Matches { own_namespace: &pod.namespace, terms: &pod.spec.affinity }.hosts(cluster));
        }
        Some(
            cluster
                .nodes()
                .set_of(counts.iter().filter(|count| count.priority_floor < pod.priority()).map(|count| count.slot)),
        )
    }
}

impl InterPodAffinity {
    /// Upstream's PreFilter skips the plugin if neither the pod nor a bound pod has a term that bears on it.
    pub fn is_skipped(&self) -> bool {
        !self.was_needed
            && self.affinity.is_empty()
            && self.anti_affinity.is_empty()
            && self.existing.iter().all(|terms| terms.domains.nodes.is_empty())
    }

    /// A pod whose affinity matches itself, and no running pod, may go anywhere: satisfyPodAffinity.
    fn is_first_of_its_group(&self) -> bool {
        !self.affinity.is_empty()
            && self.affinity.iter().all(|term| term.matches_itself && term.domains.nodes.is_empty())
    }

    /// The positions in `existing` that the anti-affinity of `other` adds to.
    fn closed_by(&mut self, attempt: Attempt<'_>, other: &Pod) -> Vec<usize> {
        let position = |term: &AffinityTerm| {
            self.position_of(attempt.cluster, &term.topology_key, is_own(attempt.pod, &other.namespace, term))
        };
        terms_against(attempt, other).map(position).collect()
    }

    fn position_of(&mut self, cluster: &Cluster, key: &str, is_own: bool) -> usize {
        let known =
            self.existing.iter().position(|terms| terms.is_own == is_own && terms.domains.topology.key() == key);
        known.unwrap_or_else(|| {
            let domains = Domains { topology: Topology::new(cluster.nodes(), key), nodes: SlotSet::default() };
            self.existing.push(Existing { domains, is_own });
            self.existing.len() - 1
        })
    }
}

impl Term {
    /// For the term `own`, which counts the pods that match all of `terms`.
    fn new(prepare: &mut Prepare<'_>, term: &AffinityTerm, terms: &[AffinityTerm]) -> Self {
        let attempt @ Attempt { cluster, pod, .. } = prepare.attempt;
        let (topology, mut nodes) = (Topology::new(cluster.nodes(), &term.topology_key), SlotSet::default());
        let matches = Matches { own_namespace: &pod.namespace, terms };
        topology.add_domains(
            &prepare.count(CountKey { matches, topology: &topology, active_on: None }).occupied,
            &mut nodes,
        );
        Self {
            domains: Domains { topology, nodes },
            matches_itself: own_terms_select(attempt, terms, pod),
            labelled: SlotSet::default(),
        }
    }
}

impl Domains {
    /// Takes in the domain of `slot`, and returns the impact of closing it.
    fn add(&mut self, slot: Slot) -> Impact {
        let Some(domain) = self.topology.domain_of(slot) else { return Impact::None };
        self.topology.add_domain(domain, &mut self.nodes);
        Impact::of_closing(&self.topology)
    }

    /// Gives up the domain of `node`, if its absent pods were the last there that are of interest.
    fn remove(&mut self, node: NodeInfo<'_>, is_of_interest: impl Fn(&Pod) -> bool) {
        if self.nodes.contains(node.slot)
            && node.absent.iter().any(|pod| is_of_interest(pod))
            && let Some(domain) = self.topology.domain_of(node.slot)
            && !self.topology.nodes_in(domain).iter().any(|slot| node.pods_on(slot).any(&is_of_interest))
        {
            self.topology.remove_domain(domain, &mut self.nodes);
        }
    }
}

fn own_terms(pod: &Pod) -> impl Iterator<Item = &AffinityTerm> {
    pod.spec.affinity.iter().chain(&pod.spec.anti_affinity)
}

fn own_terms_select(Attempt { cluster, pod, .. }: Attempt<'_>, terms: &[AffinityTerm], other: &Pod) -> bool {
    Matches { own_namespace: &pod.namespace, terms }.include(cluster, &other.namespace, &other.labels)
}

/// The anti-affinity terms of `other` that select the pod.
fn terms_against<'a>(
    Attempt { cluster, pod, .. }: Attempt<'a>,
    other: &'a Pod,
) -> impl Iterator<Item = &'a AffinityTerm> {
    other
        .spec
        .anti_affinity
        .iter()
        .filter(move |term| term.selects(&pod.labels) && reaches(cluster, term, &other.namespace, pod))
}

/// The anti-affinity terms of bound pods that select `pod`, each with its holders' namespace and nodes.
pub fn existing_terms<'a>(
    cluster: &'a Cluster,
    pod: &'a Pod,
) -> impl Iterator<Item = (&'a Name, &'a AffinityTerm, &'a [NodeCount])> {
    let terms = cluster.occupancy().neighbours.anti_affinity_to(pod);
    terms.filter(|(namespace, term, _)| reaches(cluster, term, namespace, pod))
}

/// Whether a term that is held in `namespace` looks into that of `pod`.
pub fn reaches(cluster: &Cluster, term: &AffinityTerm, namespace: &str, pod: &Pod) -> bool {
    let labels = match term.namespace_selector {
        Some(_) => cluster.catalog().namespace_labels(&pod.namespace),
        None => Cow::Owned(Labels::new()),
    };
    term.reaches(namespace, &pod.namespace, &labels)
}

fn is_own(pod: &Pod, namespace: &str, term: &AffinityTerm) -> bool {
    pod.namespace == namespace && pod.spec.anti_affinity.contains(term)
}

/// The anti-affinity terms of other pods that close `slot` to `pod`, each with its holders' namespace.
pub fn existing_anti_affinity<'a>(cluster: &'a Cluster, pod: &'a Pod, slot: Slot) -> Vec<(&'a Name, &'a AffinityTerm)> {
    let nodes = cluster.nodes();
    let mut terms = Vec::new();
    for (namespace, term, counts) in existing_terms(cluster, pod) {
        let Some(value) = nodes.node(slot).label(&term.topology_key) else { continue };
        let domain = nodes.with_label(&term.topology_key, value);
        if counts.iter().any(|count| domain.contains(count.slot)) {
            terms.push((namespace, term));
        }
    }
    terms.sort_by_cached_key(|(namespace, term)| (*namespace, format!("{term:?}")));
    terms
}

/// Why the pods that `terms` of `pod` look for are not all known.
fn why_targets_unknown<'a>(
    cluster: &Cluster,
    pod: &Pod,
    mut terms: impl Iterator<Item = &'a AffinityTerm>,
) -> Option<String> {
    terms.find_map(|term| match term.named_namespaces(&pod.namespace) {
        Some(namespaces) => namespaces.iter().find_map(|namespace| cluster.why_pods_unknown_in(namespace)),
        None => cluster.why_unknown(Kind::Pod),
    })
}

fn needs_namespace_labels(term: &AffinityTerm) -> bool {
    let mut requirements = term.namespace_selector.iter().flat_map(LabelSelector::requirements);
    requirements.any(|requirement| requirement.key() != NAMESPACE_NAME)
}
