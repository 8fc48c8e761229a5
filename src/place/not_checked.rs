//! What could change a verdict and was not evaluated.

use super::Rules;
use super::filters::{Filters, bound_volumes};
use super::fit::Fit;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::INLINE_DISKS;
use crate::model::{NotChecked, Pod, Rule};

pub fn of_fit(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    [of_cluster(cluster), of_pod(cluster, fit)].concat()
}

/// Without those that every pod in the cluster has.
pub fn of_pod(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    let (spec, mut not_checked) = (&fit.pod().spec, Vec::new());
    if fit.rules() == Rules::All {
        volume_limits(cluster, fit.pod(), &mut not_checked);
    }
    Filters::not_checked(fit.attempt(cluster), &mut not_checked);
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

/// NodeVolumeLimits has no filter yet.
fn volume_limits(cluster: &Cluster, pod: &Pod, not_checked: &mut Vec<NotChecked>) {
    for disk in pod.spec.inline_disks() {
        let message = format!("nodes may limit how many {} disks they attach", disk.source);
        not_checked.push(NotChecked::new(Rule::NodeVolumeLimits, message));
    }
    for driver in bound_volumes(cluster, pod).filter_map(|(_, volume)| volume.driver.as_ref()) {
        // An in-tree plugin's limits are filed under the CSI driver that replaced it.
        let is_in_tree = INLINE_DISKS.contains(&driver.as_str());
        if is_in_tree || cluster.catalog().limits_volumes_of(driver) || cluster.why_unknown(Kind::CSINode).is_some() {
            let message = format!("nodes may limit how many {driver} volumes they attach");
            not_checked.push(NotChecked::new(Rule::NodeVolumeLimits, message));
        }
    }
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
