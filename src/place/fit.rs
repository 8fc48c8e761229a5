use std::borrow::Cow;
use std::sync::Arc;

use super::headcount::Headcounts;
use super::pod_affinity::PodAffinity;
use super::sample::Sample;
use super::steered::Steered;
use super::volumes::Volumes;
use super::{Cause, Rules, Spread};
use crate::index::{Cluster, Coverage, NodeCount, NodeIndex, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{AffinityTerm, Name, Node, NodeTerm, Pod, Steering};

/// How far one more replica changes which nodes are feasible. The greater covers the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Impact {
    None,
    ClosesItsNode,
    ReachesOthers,
}

/// What every filter says of one pod, kept up to date as its replicas are placed.
#[derive(Clone, Debug)]
pub struct Fit {
    pub(super) pod: Arc<Pod>,
    pub(super) rules: Rules,
    pub(super) steered: Arc<Steered>,
    /// What volumes and unreadable pods leave of the nodes that the node rules allow, if they take any away.
    pub(super) narrowed: Option<SlotSet>,
    pub(super) port_clashes: SlotSet,
    /// For each resource that the pod takes, the nodes that lack it.
    pub(super) short: Vec<(Name, SlotSet)>,
    pub(super) volumes: Volumes,
    pub(super) spread: Vec<Spread>,
    pub(super) affinity: PodAffinity,
    /// Nodes that hold a pod which could not be read, so that their room is unknown.
    pub(super) unreadable: SlotSet,
}

impl Fit {
    pub fn new(cluster: &Cluster, pod: Arc<Pod>, rules: Rules) -> Self {
        let steered = Arc::new(Steered::new(cluster.nodes(), pod.steering()));
        Self::from_steered(cluster, pod, rules, steered, &mut Headcounts::default())
    }

    /// The sets of refusing nodes start with no width, so those that stay empty cost nothing to subtract.
    pub(super) fn from_steered(
        cluster: &Cluster,
        pod: Arc<Pod>,
        rules: Rules,
        steered: Arc<Steered>,
        headcounts: &mut Headcounts,
    ) -> Self {
        let mut fit = Self {
            pod,
            rules,
            steered,
            narrowed: None,
            port_clashes: SlotSet::default(),
            short: Vec::new(),
            volumes: Volumes::default(),
            spread: Vec::new(),
            affinity: PodAffinity::default(),
            unreadable: SlotSet::default(),
        };
        if rules == Rules::All {
            fit.add_pod_rules(cluster, headcounts);
        }
        fit
    }

    fn add_pod_rules(&mut self, cluster: &Cluster, headcounts: &mut Headcounts) {
        let (nodes, occupancy, pod) = (cluster.nodes(), cluster.occupancy(), &self.pod);
        self.volumes = Volumes::new(cluster, pod);
        self.unreadable.clone_from(self.steered.unreadable.get_or_init(|| {
            let mut hosts = SlotSet::default();
            hosts.extend(
                cluster.catalog().unreadable().filter_map(|(.., unreadable)| nodes.slot_of(unreadable.node.as_ref()?)),
            );
            hosts
        }));
        if self.volumes.veto.is_some() || !self.volumes.reaches.is_empty() || !self.unreadable.is_empty() {
            self.volumes.keep_reaching(self.narrowed.insert(self.steered.allowed.without(&self.unreadable)));
        }

        pod.spec.host_ports().for_each(|port| occupancy.add_clashes(port, &mut self.port_clashes));
        self.short = pod
            .demand
            .iter()
            .map(|(name, amount)| (name.clone(), occupancy.short_of(name, amount, nodes.all())))
            .collect();
        // The kubelet, which alone judges a pod that names its node, knows nothing of other nodes.
        if pod.steering().node_name.is_none() {
            self.spread = Spread::all(cluster, pod, &self.steered.selected, &self.steered.tolerated, headcounts);
            self.affinity = PodAffinity::new(cluster, pod, headcounts);
            if cluster.coverage(Kind::Pod) != Coverage::Listed {
                // The pods that it seeks may well be running, so their absence from the index refuses nothing.
                self.affinity.attracting.retain(|term| term.matches_itself);
            }
        }
    }

    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    /// The nodes that pass the filters which no other pod has a say in.
    pub fn allowed(&self) -> &SlotSet {
        self.narrowed.as_ref().unwrap_or(&self.steered.allowed)
    }

    /// The nodes with no taint that stops the pod.
    pub fn tolerated(&self) -> &SlotSet {
        &self.steered.tolerated
    }

    /// The nodes that its `nodeSelector` and required node affinity choose.
    pub fn selected(&self) -> &SlotSet {
        &self.steered.selected
    }

    pub fn sample(&self, nodes: &NodeIndex) -> Cow<'_, Sample> {
        let [of_selected, with_allowed] = self.steered.samples.get_or_init(|| {
            let of_selected = Sample::of_selected(nodes, self.selected());
            let with_allowed = of_selected.with_allowed(nodes, &self.steered.allowed);
            [of_selected, with_allowed]
        });
        self.narrowed
            .as_ref()
            .map_or(Cow::Borrowed(with_allowed), |allowed| Cow::Owned(of_selected.with_allowed(nodes, allowed)))
    }

    pub fn spread(&self) -> &[Spread] {
        &self.spread
    }

    pub fn feasible(&self) -> SlotSet {
        let mut slots = self.allowed().without(&self.port_clashes);
        self.short.iter().for_each(|(_, short)| slots.subtract(short));
        self.keep_well_placed(&mut slots);
        slots
    }

    /// Leaves in `slots` the nodes that pass the spread constraints and pod affinity.
    pub(super) fn keep_well_placed(&self, slots: &mut SlotSet) {
        for spread in &self.spread {
            slots.subtract(&spread.unlabelled);
            slots.subtract(&spread.skewed);
        }
        self.affinity.keep_attracting(slots);
        self.affinity.repelling.iter().for_each(|term| slots.subtract(&term.near));
        slots.subtract(&self.affinity.repelled);
    }

    /// Takes account of a replica that `cluster` now has on `slot`.
    pub(super) fn place(&mut self, cluster: &Cluster, slot: Slot) -> Impact {
        let mut impact = Impact::None;
        if self.rules == Rules::Node {
            return impact;
        }
        if self.pod.spec.host_ports().next().is_some() {
            self.port_clashes.insert(slot);
            impact = Impact::ClosesItsNode;
        }
        for ((resource, short), (_, amount)) in self.short.iter_mut().zip(self.pod.demand.iter()) {
            if cluster.occupancy().free(resource, slot) < amount {
                short.insert(slot);
                impact = Impact::ClosesItsNode;
            }
        }
        let spreads = self.spread.iter_mut().map(|spread| spread.place(slot));
        spreads.fold(impact, Impact::max).max(self.affinity.place(slot))
    }

    /// The anti-affinity terms of other pods that close `slot` to this one, each with its holders' namespace.
    pub fn repellers<'a>(&'a self, cluster: &'a Cluster, slot: Slot) -> Vec<(&'a Name, &'a AffinityTerm)> {
        let nodes = cluster.nodes();
        let namespace_labels = cluster.catalog().namespace_labels(&self.pod.namespace);
        let closes_it = |(home, term, members): &(&Name, &AffinityTerm, &[NodeCount])| {
            let domain =
                nodes.node(slot).label(&term.topology_key).map(|value| nodes.with_label(&term.topology_key, value));
            term.reaches(home, &self.pod.namespace, &namespace_labels)
                && domain.is_some_and(|domain| members.iter().any(|member| domain.contains(member.slot)))
        };
        let repelling = cluster.occupancy().neighbours.repelling(&self.pod);
        let mut terms: Vec<_> = repelling.filter(closes_it).map(|(home, term, _)| (home, term)).collect();
        terms.sort_by_cached_key(|(home, term)| (*home, format!("{term:?}")));
        terms
    }

    /// Every reason why the node refuses the pod, in the scheduler's order. None, if it fits.
    pub fn causes(&self, cluster: &Cluster, slot: Slot) -> Vec<Cause> {
        let node = cluster.nodes().node(slot);
        let mut causes =
            if self.steered.allowed.contains(slot) { Vec::new() } else { node_causes(self.pod.steering(), node) };
        if self.port_clashes.contains(slot) {
            let held = || cluster.pods().on_node(slot).flat_map(|other| other.spec.host_ports());
            let clashing = self.pod.spec.host_ports().filter(|own| held().any(|other| other.clashes_with(own)));
            causes.extend(clashing.cloned().map(Cause::Port));
        }
        for (resource, _) in self.short.iter().filter(|(_, short)| short.contains(slot)) {
            causes.push(Cause::Short {
                resource: resource.clone(),
                is_too_small: node.allocatable(resource) < self.pod.demand.of(resource),
            });
        }
        causes.extend(self.unreadable.contains(slot).then_some(Cause::UnreadablePod));
        causes.extend(self.volumes.veto.clone().map(Cause::ClaimVeto));
        for reach in &self.volumes.reaches {
            causes.extend(reach.outside_affinity.contains(slot).then(|| Cause::VolumeAffinity(reach.claim.clone())));
            causes.extend(reach.outside_zone.contains(slot).then(|| Cause::VolumeZone(reach.claim.clone())));
        }
        for spread in &self.spread {
            causes.extend(spread.unlabelled.contains(slot).then_some(Cause::SpreadLabel(spread.position)));
            causes.extend(spread.skewed.contains(slot).then_some(Cause::Skew(spread.position)));
        }
        let is_first = self.affinity.is_first_of_its_group();
        for (position, term) in self.affinity.attracting.iter().enumerate() {
            let holds = if is_first { term.topology.labelled().contains(slot) } else { term.near.contains(slot) };
            causes.extend((!holds).then_some(Cause::PodAffinity(position)));
        }
        let repelling = self.affinity.repelling.iter().enumerate().filter(|(_, term)| term.near.contains(slot));
        causes.extend(repelling.map(|(position, _)| Cause::PodAntiAffinity(position)));
        // Replicas that keep apart repel each other both ways, which is one reason and not two.
        let is_told = matches!(causes.last(), Some(Cause::PodAntiAffinity(_)));
        let repelled = if is_told { &self.affinity.repelled_by_others } else { &self.affinity.repelled };
        causes.extend(repelled.contains(slot).then_some(Cause::Repelled));
        causes
    }
}

/// The causes that the node rules give.
pub fn node_causes(steering: &Steering, node: &Node) -> Vec<Cause> {
    let mut causes = Vec::new();
    causes.extend((node.unschedulable && steering.is_stopped_by_cordon()).then_some(Cause::Cordoned));
    causes.extend(steering.node_name.as_ref().filter(|name| **name != node.name).map(|_| Cause::OtherNode));
    causes.extend(steering.blocking_taints(node).cloned().map(Cause::Taint));
    let entries = steering.node_selector.iter().enumerate();
    causes.extend(
        entries
            .filter(|(_, (key, value))| node.label(key) != Some(value))
            .map(|(position, _)| Cause::Selector(position)),
    );
    if let Some(terms) = steering.required.as_ref().filter(|terms| !terms.iter().any(|term| term.matches(node))) {
        let failures = terms.iter().map(|term| failing_parts(term, node)).enumerate();
        // An empty term fails with no part to blame, and is the least useful to point at.
        let (term, failing) =
            failures.min_by_key(|(_, failing)| (failing.is_empty(), failing.len())).unwrap_or_default();
        causes.push(Cause::RequiredTerm { term, failing });
    }
    causes
}

fn failing_parts(term: &NodeTerm, node: &Node) -> Vec<usize> {
    let expressions = term.expressions.iter().map(|expression| expression.matches(&node.labels));
    let outcomes = expressions.chain(term.fields.iter().map(|field| field.matches_name(&node.name)));
    outcomes.enumerate().filter(|(_, holds)| !holds).map(|(position, _)| position).collect()
}
