//! What could change a verdict and was not evaluated.

use super::{Fit, Rules};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::{NotChecked, Rule, Volume};

pub fn of_fit(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    [of_cluster(cluster), of_pod(cluster, fit)].into_iter().flatten().collect()
}

/// Without those that every pod in the cluster has.
pub fn of_pod(cluster: &Cluster, fit: &Fit) -> Vec<NotChecked> {
    let pod = &fit.pod;
    let spec = &pod.spec;
    let mut gaps = fit.volumes.gaps.clone();
    let mut note =
        |applies: bool, rule: Rule, message: String| gaps.extend(applies.then(|| NotChecked::new(rule, message)));

    let is_scheduled = spec.steering.node_name.is_none();
    if let Some(why) = cluster.why_unknown(Kind::Pod) {
        note(pod.demand.has_requests(), Rule::NodeResourcesFit, format!("what other pods request is unknown: {why}"));
        note(
            spec.host_ports().next().is_some(),
            Rule::NodePorts,
            format!("the ports that other pods hold are unknown: {why}"),
        );
        let unknown = format!("where other pods run is unknown: {why}");
        note(is_scheduled && spec.hard_spread().next().is_some(), Rule::PodTopologySpread, unknown.clone());
        note(
            is_scheduled && !(spec.affinity.is_empty() && spec.anti_affinity.is_empty()),
            Rule::InterPodAffinity,
            unknown,
        );
    }
    let has_disks = spec.volumes.iter().any(|volume| *volume != Volume::EmptyDir);
    note(
        fit.rules == Rules::Node && has_disks,
        Rule::VolumeBinding,
        "the pod has volumes, and only the node rules were asked for".into(),
    );
    if let Some(why) = cluster.why_unknown(Kind::Namespace) {
        note(
            fit.affinity.reads_namespace_labels,
            Rule::InterPodAffinity,
            format!("a term selects namespaces by label: {why}"),
        );
    }
    note(spec.has_resource_claims, Rule::DynamicResources, "the pod has resource claims".into());
    note(
        spec.has_scheduling_gates,
        Rule::SchedulingGates,
        "the pod waits until its scheduling gates are lifted".into(),
    );
    if let Some(name) = &spec.scheduler_name {
        note(
            is_scheduled,
            Rule::SchedulerName,
            format!("the pod asks for the scheduler {name}, which may be absent or judge otherwise"),
        );
    }
    if let Some(word) = spec.steering.unknown_word() {
        note(true, Rule::UnknownOperator, format!("the pod uses {word:?}, perhaps from a newer Kubernetes"));
    }
    let unparsed =
        spec.pod_selectors().flat_map(|selector| selector.requirements()).find(|requirement| !requirement.parses());
    if let Some(requirement) = unparsed {
        note(
            true,
            Rule::UnknownOperator,
            format!("the pod selects others by `{requirement}`, perhaps from a newer Kubernetes"),
        );
    }
    gaps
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
