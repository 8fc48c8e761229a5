//! PodDisruptionBudgets, with their status worked out as the disruption controller works it out.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::index::{BySelector, Cluster};
use crate::model::{Amount, Budget, Key, Kind, Labels, Name, Pod};

pub(super) struct Status {
    pub key: Key,
    pub healthy: u32,
    pub desired: u32,
    pub always_allows_unhealthy: bool,
    /// The controller finds no scale to take a share of, and then allows nothing.
    is_uncountable: bool,
}

impl Status {
    pub fn allowed(&self) -> u32 {
        if self.is_uncountable { 0 } else { self.healthy.saturating_sub(self.desired) }
    }
}

/// Works out only the budgets that are asked about.
pub(super) struct Budgets<'a> {
    cluster: &'a Cluster,
    statuses: Vec<Status>,
    /// For each namespace seen, the positions in `statuses` of the budgets that cover each set of labels.
    covering: HashMap<Name, HashMap<&'a Labels, Vec<usize>>>,
    /// The pods of the namespaces not seen yet, siblings together.
    unsurveyed: Option<HashMap<&'a Name, Vec<&'a Pod>>>,
}

impl<'a> Budgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, statuses: Vec::new(), covering: HashMap::default(), unsurveyed: None }
    }

    pub fn get(&mut self, position: usize) -> &mut Status {
        &mut self.statuses[position]
    }

    pub fn covering(&mut self, pod: &Pod) -> &[usize] {
        if !self.covering.contains_key(&pod.namespace) {
            let covering = self.survey(&pod.namespace);
            self.covering.insert(pod.namespace.clone(), covering);
        }
        self.covering[&pod.namespace].get(&*pod.labels).map_or(&[], Vec::as_slice)
    }

    fn survey(&mut self, namespace: &Name) -> HashMap<&'a Labels, Vec<usize>> {
        let cluster = self.cluster;
        let mut covering: HashMap<&Labels, Vec<usize>> = HashMap::default();
        let budgets = cluster.catalog().budgets(namespace);
        if budgets.is_empty() {
            return covering;
        }
        let mut by_selector = BySelector::default();
        for (position, (_, budget)) in budgets.iter().enumerate() {
            let Some(selector) = &budget.selector else { continue };
            by_selector.update(namespace, selector, |budgets| budgets.push((position, selector)));
        }
        let unsurveyed = self.unsurveyed.get_or_insert_with(|| {
            let mut by_namespace: HashMap<_, Vec<_>> = HashMap::default();
            for ((namespace, _), pods) in cluster.pods().by_controller() {
                by_namespace.entry(namespace).or_default().extend(pods.map(|resident| &*resident.pod));
            }
            by_namespace
        });
        let (mut covered, first) = (vec![Vec::new(); budgets.len()], self.statuses.len());
        let pods = unsurveyed.remove(namespace).unwrap_or_default();
        for alike in pods.chunk_by(|a, b| a.labels == b.labels) {
            let labels: &Labels = &alike[0].labels;
            let matching = by_selector.candidates(namespace, labels).filter(|(_, selector)| selector.matches(labels));
            let positions: BTreeSet<usize> = matching.map(|(position, _)| *position).collect();
            positions.iter().for_each(|&position| covered[position].extend(alike));
            covering.insert(labels, positions.into_iter().map(|position| first + position).collect());
        }
        for ((name, budget), pods) in budgets.into_iter().zip(covered) {
            self.statuses.push(status(cluster, Key::new(namespace, name), budget, &pods));
        }
        covering
    }
}

fn status(cluster: &Cluster, key: Key, budget: &Budget, pods: &[&Pod]) -> Status {
    let desired = match (budget.max_unavailable, budget.min_available) {
        (Some(unavailable), _) => scale(cluster, pods).map(|scale| scale.saturating_sub(unavailable.rounded_up(scale))),
        (None, Some(Amount::Count(available))) => Some(available),
        (None, Some(share)) => scale(cluster, pods).map(|scale| share.rounded_up(scale)),
        (None, None) => None,
    };
    Status {
        key,
        healthy: pods.iter().filter(|pod| pod.is_ready && !pod.is_terminating).count() as u32,
        desired: desired.unwrap_or(0),
        always_allows_unhealthy: budget.always_allows_unhealthy,
        is_uncountable: desired.is_none(),
    }
}

/// The replicas that the pods' controllers ask for, together. Pods without a controller count for nothing.
fn scale(cluster: &Cluster, pods: &[&Pod]) -> Option<u32> {
    let managed =
        pods.chunk_by(|a, b| a.owner == b.owner).map(|siblings| siblings[0]).filter(|pod| pod.owner.is_some());
    let owners: BTreeSet<_> = managed.map(|pod| (&pod.namespace, cluster.top_owner(pod))).collect();
    let mut total = 0_u32;
    for (namespace, owner) in owners {
        if [Kind::DaemonSet.as_str(), Kind::Job.as_str(), "CronJob"].contains(&owner.kind.as_str()) {
            return None;
        }
        let running = || cluster.pods_of(namespace, &owner).iter().filter(|pod| !pod.is_terminating).count() as u32;
        let replicas = cluster.catalog().workload(namespace, &owner).map(|workload| workload.replicas.unwrap_or(1));
        total = total.saturating_add(replicas.unwrap_or_else(running));
    }
    Some(total).filter(|total| *total > 0)
}
