//! What could change a verdict and was not evaluated.

use super::certainty::surely_takes;
use super::filters::Filters;
use super::fit::Fit;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{NotChecked, Rule};

pub fn of_fit(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    [of_cluster(cluster), of_pod(cluster, fit)].concat()
}

/// Without those that every pod in the cluster has.
pub fn of_pod(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    let (spec, mut not_checked) = (&fit.pod().spec, Vec::new());

    Filters::not_checked(fit.attempt(cluster), &mut not_checked);
    not_checked.extend(of_landings(cluster, fit, 1));
    if spec.has_resource_claims {
        not_checked.push(NotChecked::new(Rule::DynamicResources, "the pod has resource claims"));
    }
    if spec.has_scheduling_gates {
        not_checked.push(NotChecked::new(Rule::SchedulingGates, "the pod waits until its scheduling gates are lifted"));
    }
    if let Some(name) = spec.scheduler_name.as_ref().filter(|_| spec.steering.node_name.is_none()) {
        let message = format!("the pod asks for the scheduler {name}, which may be absent or judge otherwise");
        not_checked.push(NotChecked::new(Rule::SchedulerName, message));
    }
    if let Some(word) = spec.steering.unknown_word() {
        let message = format!("the pod uses {word:?}, perhaps from a newer Kubernetes");
        not_checked.push(NotChecked::new(Rule::UnknownOperator, message));
    }
    let mut requirements = spec.pod_selectors().flat_map(|selector| selector.requirements());
    if let Some(requirement) = requirements.find(|requirement| !requirement.parses()) {
        let message = format!("the pod selects others by `{requirement}`, perhaps from a newer Kubernetes");
        not_checked.push(NotChecked::new(Rule::UnknownOperator, message));
    }
    not_checked
}

/// A volume that is bound at once may come to be anywhere, so `wanted` replicas must fit in each such place.
pub fn of_landings(cluster: &Cluster, fit: &Fit, wanted: u32) -> Option<NotChecked> {
    fit.landings().iter().find_map(|(claim, landings)| {
let feasible = fit.feasible();
// Two volumes that land apart leave the pod no node at all.
let is_alone = fit.landings().len() == 1;
let tight = landings.iter().find(|landing| !is_alone || !surely_takes(cluster, fit, &feasible.intersection(&landing.nodes), wanted));
let message = format!(
"claim {claim} is bound with no regard to its pod, and may end up at {}, where not every replica is sure to fit; \
a class with volumeBindingMode: WaitForFirstConsumer avoids that",
tight.filter(|_| !feasible.is_empty())?.place
);
Some(NotChecked::new(Rule::VolumeBinding, message))
})
}

/// The objects that could not be read: one entry for each kind.
pub fn of_cluster(cluster: &Cluster) -> Vec<NotChecked> {
    let mut unreadable: Vec<_> = cluster.catalog().unreadable().collect();
    unreadable.sort_unstable_by_key(|(kind, key, _)| (*kind, *key));
    let describe = |same_kind: &[(Kind, &crate::model::Key, &crate::kinds::Unreadable)]| {
        let (kind, key, first) = same_kind[0];
        let consequence = match kind {
            Kind::Node => "are left out",
            Kind::Pod => "close their nodes",
            _ => "are ignored",
        };
        let count = same_kind.len();
        NotChecked::new(
            Rule::Unreadable,
            format!("{count} {} could not be read and {consequence}; {key}: {}", kind.plural(), first.problem),
        )
    };
    unreadable.chunk_by(|a, b| a.0 == b.0).map(describe).collect()
}
