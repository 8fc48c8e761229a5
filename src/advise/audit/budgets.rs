//! PodDisruptionBudgets that would hold up a drain however healthy their pods are.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::diagnose::{Code, Finding};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::words::{count, listing};
use crate::simulate::disruption::Budgets;
use crate::simulate::running::RunningWorkload;

pub(super) struct BlockingBudgets<'a> {
    cluster: &'a Cluster,
    budgets: Budgets,
    reported: BTreeSet<Vec<usize>>,
}

impl<'a> BlockingBudgets<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, budgets: Budgets::new(cluster), reported: BTreeSet::new() }
    }

    /// Each budget is reported once, with the first workload that it holds.
    pub fn findings(&mut self, workload: &RunningWorkload<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if workload.is_daemon_set() || !self.cluster.catalog().has(Kind::PodDisruptionBudget, &workload.namespace) {
            return findings;
        }
        let mut pods: Vec<_> = workload.bound().filter(|pod| pod.has_started).collect();
        pods.dedup_by(|a, b| Arc::ptr_eq(&a.labels, &b.labels));
        for pod in pods {
            let covering = self.budgets.covering(pod).to_vec();
            let why = match covering[..] {
                [] => continue,
                [only] => match self.budgets.get(only) {
                    status if !status.never_allows() => continue,
                    status if status.desired == 0 => "its pods have no scale that it could take a share of".to_owned(),
                    status => format!("it wants {} available and covers {}", status.desired, count(status.pods, "pod")),
                },
                _ => {
                    let names = listing(covering.iter().map(|&budget| self.budgets.get(budget).key.name.clone()), 3);
                    format!("the API server evicts no pod that has more than one budget ({names})")
                }
            };
            let object =
                format!("{}/{}", Kind::PodDisruptionBudget.as_str(), self.budgets.get(covering[0]).key.unhidden());
            if self.reported.insert(covering) {
                let message = format!("it blocks every drain of a node that runs a pod such as {}: {why}", pod.name);
                findings.push(Code::BudgetBlocksDrain.about(object, message));
            }
        }
        findings
    }
}
