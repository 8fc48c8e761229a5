//! Every filter, one node at a time and over plain lists, as the scheduler runs it. It shares the model's tests of one
//! label or taint with Berth, and nothing of the index.

use std::collections::{BTreeMap, BTreeSet};

use berth::kinds::{Kind, Object};
use berth::model::{AffinityTerm, Key, Labels, Node, Operator, Pod, SpreadConstraint};

use super::reference_storage::Storage;

/// A cluster with every kind listed.
#[derive(Clone, Default)]
pub struct Reference {
    pub objects: BTreeMap<(Kind, Key), Object>,
}

/// A pod, and the node that it is bound to.
type Bound<'a> = (&'a Pod, &'a Node);

impl Reference {
    pub fn nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::new();
        for object in self.objects.values() {
            if let Object::Node(node) = object {
                nodes.push(&**node);
            }
        }
        nodes
    }

    /// By node name, the upstream plugins that refuse `pod` there.
    pub fn refusals(&self, pod: &Pod) -> BTreeMap<&str, BTreeSet<&'static str>> {
        let (nodes, bound, steering) = (self.nodes(), self.bound(), pod.steering());
        // The kubelet judges a pod that names its node, and knows nothing of other nodes.
        let is_scheduled = steering.node_name.is_none();
        let spreads: Vec<Spread> =
            pod.spec.hard_spread().map(|(_, own)| Spread::new(own, pod, &nodes, &bound)).collect();
        let affinity = Affinity::new(self, pod, &bound);
        let (storage, has_its_claims) = (Storage(&self.objects), self.has_its_claims(pod, &bound));

        let mut refusals = BTreeMap::new();
        for node in nodes {
            let residents: Vec<&Pod> =
                bound.iter().filter(|(_, on)| on.name == node.name).map(|(pod, _)| *pod).collect();

            let outcomes = [
                ("NodeUnschedulable", !(node.unschedulable && steering.is_stopped_by_cordon())),
                ("NodeName", steering.node_name.as_ref().is_none_or(|name| *name == node.name)),
                ("TaintToleration", steering.blocking_taints(node).next().is_none()),
                ("NodeAffinity", steering.selects(node)),
                ("NodePorts", has_free_ports(pod, &residents)),
                ("NodeResourcesFit", has_room(pod, node, &residents)),
                ("VolumeRestrictions", !is_scheduled || (has_its_claims && has_its_disks(pod, &residents))),
                ("NodeVolumeLimits", !is_scheduled || storage.attaches(pod, node, &residents)),
                ("VolumeBinding", storage.binds(pod, node)),
                ("VolumeZone", storage.is_in_zone(pod, node)),
                ("PodTopologySpread", !is_scheduled || spreads.iter().all(|spread| spread.allows(node))),
                ("InterPodAffinity", !is_scheduled || affinity.allows(node)),
            ];
            let refusing = outcomes.iter().filter(|(_, passes)| !passes).map(|(plugin, _)| *plugin);
            refusals.insert(node.name.as_str(), refusing.collect());
        }
        refusals
    }

    fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.objects.get(&(kind, Key::new(namespace, name)))
    }

    fn bound(&self) -> Vec<Bound<'_>> {
        let mut bound = Vec::new();
        for object in self.objects.values() {
            if let Object::Pod(pod) = object
                && let Some(name) = &pod.node
                && let Some(Object::Node(node)) = self.get(Kind::Node, "", name)
            {
                bound.push((&**pod, &**node));
            }
        }
        bound
    }

    fn namespace_labels(&self, name: &str) -> Labels {
        match self.get(Kind::Namespace, "", name) {
            Some(Object::Namespace(namespace)) => namespace.labels.clone(),
            _ => Labels::new(),
        }
    }

    fn has_its_claims(&self, pod: &Pod, bound: &[Bound<'_>]) -> bool {
        pod.spec.claim_names().all(|name| {
            let claim = self.get(Kind::PersistentVolumeClaim, &pod.namespace, name);
            let is_exclusive =
                matches!(claim, Some(Object::PersistentVolumeClaim(claim)) if claim.spec.access_modes.is_for_one_pod());
            let names_it =
                |other: &Pod| other.namespace == pod.namespace && other.spec.claim_names().any(|own| own == name);
            !is_exclusive || !bound.iter().any(|(other, _)| names_it(other))
        })
    }
}

fn has_free_ports(pod: &Pod, residents: &[&Pod]) -> bool {
    let mut held = residents.iter().flat_map(|resident| resident.spec.host_ports());
    !held.any(|theirs| pod.spec.host_ports().any(|own| own.clashes_with(theirs)))
}

fn has_its_disks(pod: &Pod, residents: &[&Pod]) -> bool {
    for own in pod.spec.inline_disks() {
        for theirs in residents.iter().flat_map(|resident| resident.spec.inline_disks()) {
            let either_writes = !own.is_read_only || !theirs.is_read_only;
            let conflicts = match own.source {
                "awsElasticBlockStore" => true,
                "gcePersistentDisk" | "iscsi" => either_writes,
                "rbd" => either_writes && own.monitors.iter().any(|monitor| theirs.monitors.contains(monitor)),
                _ => false,
            };
            if conflicts && own.source == theirs.source && own.id == theirs.id {
                return false;
            }
        }
    }
    true
}

fn has_room(pod: &Pod, node: &Node, residents: &[&Pod]) -> bool {
    pod.demand.iter().all(|(resource, amount)| {
        let taken: i64 = residents.iter().map(|resident| resident.demand.of(resource)).sum();
        taken + amount <= node.allocatable(resource)
    })
}

/// What PodTopologySpread's PreFilter works out for one constraint.
struct Spread<'a> {
    constraint: &'a SpreadConstraint,
    counts: BTreeMap<&'a str, i32>,
    minimum: i32,
    matches_itself: bool,
}

impl<'a> Spread<'a> {
    fn new(constraint: &'a SpreadConstraint, pod: &Pod, nodes: &[&'a Node], bound: &[Bound<'a>]) -> Self {
        let mut selector = constraint.selector.clone();
        if let Some(selector) = &mut selector {
            selector.require_own(&constraint.match_label_keys, &Operator::In, &pod.labels);
        }
        let domain_of = |node: &'a Node| {
            let has_all_keys = pod.spec.hard_spread().all(|(_, own)| node.label(&own.topology_key).is_some());
            let is_left_out = (constraint.honors_node_affinity && !pod.steering().selects(node))
                || (constraint.honors_taints && pod.steering().blocking_taints(node).next().is_some());
            node.label(&constraint.topology_key).filter(|_| has_all_keys && !is_left_out)
        };
        let mut counts: BTreeMap<&str, i32> = nodes.iter().filter_map(|node| Some((domain_of(node)?, 0))).collect();
        for (other, node) in bound {
            let is_selected = selector.as_ref().is_some_and(|own| !own.is_empty() && own.matches(&other.labels));
            if is_selected
                && other.namespace == pod.namespace
                && !other.is_terminating
                && let Some(domain) = domain_of(node)
            {
                *counts.entry(domain).or_default() += 1;
            }
        }
        let has_enough_domains = counts.len() as i32 >= constraint.min_domains.unwrap_or(1);
        let minimum = counts.values().copied().min().filter(|_| has_enough_domains).unwrap_or(0);
        Self { constraint, counts, minimum, matches_itself: selector.is_some_and(|own| own.matches(&pod.labels)) }
    }

    fn allows(&self, node: &Node) -> bool {
        let Some(domain) = node.label(&self.constraint.topology_key) else { return false };
        let count = self.counts.get(domain).copied().unwrap_or(0);
        count + i32::from(self.matches_itself) - self.minimum <= self.constraint.max_skew
    }
}

/// What InterPodAffinity's PreFilter works out: domains, each as a label's key and value.
struct Affinity<'a> {
    terms: &'a [AffinityTerm],
    sought: BTreeSet<(&'a str, &'a str)>,
    closed: BTreeSet<(&'a str, &'a str)>,
    matches_itself: bool,
}

impl<'a> Affinity<'a> {
    fn new(cluster: &Reference, pod: &'a Pod, bound: &[Bound<'a>]) -> Self {
        let selects = |term: &AffinityTerm, holder: &Pod, other: &Pod| {
            term.selects(&other.labels)
                && term.reaches(&holder.namespace, &other.namespace, &cluster.namespace_labels(&other.namespace))
        };
        // Upstream tests the incoming pod's namespaceSelector against no labels too.
        let own_selects = |term: &AffinityTerm, other: &Pod| {
            selects(term, pod, other)
                || (term.selects(&other.labels) && term.reaches(&pod.namespace, &other.namespace, &Labels::new()))
        };
        let domain = |term: &'a AffinityTerm, node: &'a Node| {
            node.label(&term.topology_key).map(|value| (term.topology_key.as_str(), value))
        };
        let terms = pod.spec.affinity.as_slice();
        let (mut sought, mut closed) = (BTreeSet::new(), BTreeSet::new());
        for &(other, node) in bound {
            if terms.iter().all(|term| own_selects(term, other)) {
                sought.extend(terms.iter().filter_map(|term| domain(term, node)));
            }
            let own = pod.spec.anti_affinity.iter().filter(|term| own_selects(term, other));
            let theirs = other.spec.anti_affinity.iter().filter(|term| selects(term, other, pod));
            closed.extend(own.chain(theirs).filter_map(|term| domain(term, node)));
        }
        Self { terms, sought, closed, matches_itself: terms.iter().all(|term| own_selects(term, pod)) }
    }

    fn allows(&self, node: &Node) -> bool {
        let is_first_of_its_group = self.sought.is_empty() && self.matches_itself;
        let holds = |term: &AffinityTerm| {
            let key = term.topology_key.as_str();
            node.label(key).is_some_and(|value| is_first_of_its_group || self.sought.contains(&(key, value)))
        };
        self.terms.iter().all(holds) && !self.closed.iter().any(|(key, value)| node.label(key) == Some(value))
    }
}
