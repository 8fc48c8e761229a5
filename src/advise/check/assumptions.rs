//! What a check took for granted, since it could not read it.

use crate::diagnose::{Code, Finding};
use crate::index::{Cluster, Coverage};
use crate::kinds::Kind;
use crate::lint::Entry;
use crate::model::WorkloadKind;

pub(super) fn findings(cluster: &Cluster, entries: &[Entry]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |code: Code, kind: Kind, consequence: &str| {
        let why = cluster.why_unknown(kind).filter(|_| cluster.coverage(kind) != Coverage::Skipped);
        findings.extend(why.map(|why| code.about("", format!("{why}, so {consequence}"))));
    };
    let taken = if cluster.has_only_own_pods() {
        "those were taken to need no room"
    } else {
        "every node was taken to be empty"
    };
    add(Code::NoPodsKnown, Kind::Pod, taken);

    let workloads = || entries.iter().map(|entry| &entry.workload);
    let has_claims =
        workloads().any(|workload| workload.template.spec.has_storage() || !workload.claim_templates.is_empty());
    if has_claims
        && cluster.coverage(Kind::CSINode) == Coverage::Absent
        && cluster.coverage(Kind::StorageClass) == Coverage::Listed
    {
        add(Code::Assumed, Kind::CSINode, "a node was taken to attach any number of volumes");
    }
    let may_scale =
        workloads().any(|workload| matches!(workload.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet));
    if may_scale && cluster.coverage(Kind::HorizontalPodAutoscaler) == Coverage::Forbidden {
        add(Code::Assumed, Kind::HorizontalPodAutoscaler, "none in the cluster was taken to change the replicas");
    }
    let is_older = |kind: Kind| {
        cluster.coverage(kind) == Coverage::Listed && cluster.field_revision(kind) < kind.info().field_revision
    };
    if is_older(Kind::Namespace) || is_older(Kind::Deployment) {
        let message = "the snapshot is from an older Berth, so no namespace was taken to be Terminating, and no workload to have \
        fields that its manifest lacks; take a new one";
        findings.push(Code::Assumed.about("", message));
    }
    findings
}
