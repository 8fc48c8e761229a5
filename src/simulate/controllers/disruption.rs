//! PodDisruptionBudgets, with their status worked out as the disruption controller works it out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::index::{BySelector, Cluster, ControllerPods};
use crate::kinds::{Kind, PodDisruptionBudget};
use crate::model::{Amount, Key, Labels, Name, Owner, Pod};
use crate::simulate::outcome::{Event, Unasked};

pub struct Status {
    pub key: Key,
    pub healthy: u32,
    pub desired: u32,
    /// The pods that it covers and that are not on their way out, and those of them that are not Ready.
    pub pods: u32,
    pub unready: Vec<Name>,
    /// The replicas that their workloads ask for, where the budget is a share of that.
    expected: Option<u32>,
    pub always_allows_unhealthy: bool,
    /// The controller finds no scale to take a share of, and then allows nothing.
    is_uncountable: bool,
}

impl Status {
    pub fn allowed(&self) -> u32 {
        if self.is_uncountable { 0 } else { self.healthy.saturating_sub(self.desired) }
    }

    /// Whether it would allow no eviction even with all its pods Ready.
    pub fn never_allows(&self) -> bool {
        self.is_uncountable || self.desired >= self.pods.max(self.expected.unwrap_or(0))
    }
}

/// Works out only the budgets of the namespaces that are asked about.
pub struct Budgets<'a> {
    cluster: &'a Cluster,
    statuses: Vec<Status>,
    /// For each namespace seen, the positions in `statuses` of the budgets that cover each set of labels. Replicas
    /// share their labels, so the address tells them apart.
    covering: HashMap<&'a Name, HashMap<*const Labels, Vec<usize>>>,
    /// The pods of the namespaces not seen yet.
    unsurveyed: HashMap<&'a Name, Vec<&'a ControllerPods>>,
}

/// What a budget's pods add up to.
#[derive(Clone, Default)]
struct Covered {
    healthy: u32,
    pods: u32,
    unready: Vec<Name>,
    /// The workloads of those that have a controller.
    workloads: BTreeSet<Owner>,
}

impl<'a> Budgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut unsurveyed: HashMap<_, Vec<_>> = HashMap::default();
        for (namespace, _, owned) in cluster.pods().by_controller().iter() {
            unsurveyed.entry(namespace).or_default().push(owned);
        }
        Self { cluster, statuses: Vec::new(), covering: HashMap::default(), unsurveyed }
    }

    pub fn get(&mut self, position: usize) -> &mut Status {
        &mut self.statuses[position]
    }

    /// `pod` is one of the cluster's own.
    pub fn covering(&mut self, pod: &Pod) -> &[usize] {
        if let Some((namespace, controllers)) = self.unsurveyed.remove_entry(&pod.namespace) {
            let covering = self.survey(namespace, controllers);
            self.covering.insert(namespace, covering);
        }
        self.covering[&pod.namespace].get(&Arc::as_ptr(&pod.labels)).map_or(&[], Vec::as_slice)
    }

    pub fn of_namespace(mut self, namespace: &Name) -> Vec<Status> {
        let controllers = self.unsurveyed.remove(namespace).unwrap_or_default();
        self.survey(namespace, controllers);
        self.statuses
    }

    /// An event for each budget that loses pods unasked. Each list in `deleted` is of pods with the same labels.
    pub fn bypassed<'p>(mut self, by: Unasked, deleted: impl Iterator<Item = Vec<&'p Pod>>) -> Vec<Event<'p>> {
        let mut victims: BTreeMap<usize, Vec<&Pod>> = BTreeMap::new();
        for pods in deleted {
            for &budget in self.covering(pods[0]) {
                victims.entry(budget).or_default().extend(&pods);
            }
        }
        let event = |(budget, pods): (usize, Vec<&'p Pod>)| {
            let status = &self.statuses[budget];
            Event::BypassesBudget { by, budget: status.key.clone(), allowed: status.allowed(), pods }
        };
        victims.into_iter().map(event).collect()
    }

    fn survey(&mut self, namespace: &Name, controllers: Vec<&ControllerPods>) -> HashMap<*const Labels, Vec<usize>> {
        let cluster = self.cluster;
        let mut covering = HashMap::default();
        let budgets = cluster.catalog().list::<PodDisruptionBudget>(namespace);
        if budgets.is_empty() {
            return covering;
        }
        let mut by_selector = BySelector::default();
        for (position, (_, budget)) in budgets.iter().enumerate() {
            let Some(selector) = &budget.selector else { continue };
            by_selector.update(namespace, selector, |budgets| budgets.push((position, selector)));
        }
        let (mut covered, first) = (vec![Covered::default(); budgets.len()], self.statuses.len());
        for owned in controllers {
            let pods: Vec<&Pod> = cluster.pods().of_controller(owned).map(|indexed| &*indexed.pod).collect();
            for alike in pods.chunk_by(|a, b| Arc::ptr_eq(&a.labels, &b.labels)) {
                let labels = &alike[0].labels;
                let matching =
                    by_selector.candidates(namespace, labels).filter(|(_, selector)| selector.matches(labels));
                let positions: BTreeSet<usize> = matching.map(|(position, _)| *position).collect();
                for &position in positions.iter() {
                    covered[position].add(cluster, alike);
                }
                covering.insert(Arc::as_ptr(labels), positions.into_iter().map(|position| first + position).collect());
            }
        }
        for ((name, budget), pods) in budgets.into_iter().zip(covered) {
            self.statuses.push(status(cluster, Key::new(namespace, name), budget, &pods));
        }
        covering
    }
}

impl Covered {
    /// `pods` have one controller and the same labels.
    fn add(&mut self, cluster: &Cluster, pods: &[&Pod]) {
        self.healthy += pods.iter().filter(|pod| pod.is_ready && !pod.is_terminating).count() as u32;
        self.pods += pods.iter().filter(|pod| !pod.is_terminating).count() as u32;
        self.unready.extend(pods.iter().filter(|pod| !pod.is_ready && !pod.is_terminating).map(|pod| pod.name.clone()));
        self.workloads.extend(pods[0].owner.is_some().then(|| cluster.top_owner(pods[0])));
    }
}

fn status(cluster: &Cluster, key: Key, budget: &PodDisruptionBudget, pods: &Covered) -> Status {
    let is_a_share = budget.max_unavailable.is_some() || matches!(budget.min_available, Some(Amount::Percent(_)));
    let expected = is_a_share.then(|| scale(cluster, &key.namespace, &pods.workloads)).flatten();
    let desired = match (budget.max_unavailable, budget.min_available) {
        (Some(unavailable), _) => expected.map(|scale| scale.saturating_sub(unavailable.rounded_up(scale))),
        (None, Some(Amount::Count(available))) => Some(available),
        (None, Some(share)) => expected.map(|scale| share.rounded_up(scale)),
        (None, None) => None,
    };
    let mut unready = pods.unready.clone();
    unready.sort_unstable();
    Status {
        key,
        pods: pods.pods,
        unready,
        expected,
        healthy: pods.healthy,
        desired: desired.unwrap_or(0),
        always_allows_unhealthy: budget.always_allows_unhealthy,
        is_uncountable: desired.is_none(),
    }
}

/// The replicas that `workloads` ask for, together.
fn scale(cluster: &Cluster, namespace: &Name, workloads: &BTreeSet<Owner>) -> Option<u32> {
    let mut total = 0_u32;
    for owner in workloads {
        if [Kind::DaemonSet.as_str(), Kind::Job.as_str(), "CronJob"].contains(&owner.kind.as_str()) {
            return None;
        }
        let present = || cluster.pods_of(namespace, owner).iter().filter(|pod| !pod.is_terminating).count() as u32;
        let replicas = cluster.catalog().workload(namespace, owner).map(|workload| workload.replicas.unwrap_or(1));
        total = total.saturating_add(replicas.unwrap_or_else(present));
    }
    Some(total).filter(|total| *total > 0)
}
