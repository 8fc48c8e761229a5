//! Mistakes that the API server accepts.

mod against_cluster;
mod terms;
mod tolerations;

pub(super) use against_cluster::{near_miss_tolerations, remarks as against_cluster};

use super::findings::{Allowed, Remark};
use super::submission::{Entry, Submission};
use super::{Code, Error, namespace_or_default};
use crate::api::latest::{CheckRequest, Finding};
use crate::model::Workload;

/// The findings that need no cluster, and how many objects were not workloads.
pub fn lint(request: CheckRequest) -> Result<(Vec<Finding>, u32), Error> {
    let allowed = Allowed::from_request(&request.allow)?;
    let submission = Submission::read(request.documents, namespace_or_default(&request.namespace), &allowed)?;
    let findings = |entry: &Entry| {
        let mut remarks = Vec::new();
        if entry.is_valid() && entry.has_template {
            remarks = on_its_own(&entry.workload);
            let spec_path = entry.workload.kind.spec_path();
            remarks
                .extend(tolerations::pools_by_name(&entry.workload).into_iter().map(|remark| remark.under(&spec_path)));
        }
        entry.findings(remarks)
    };
    Ok((submission.entries.iter().flat_map(findings).collect(), submission.skipped))
}

/// What can be seen in a valid workload without a cluster.
pub(super) fn on_its_own(workload: &Workload) -> Vec<Remark> {
    let spec = &workload.template.spec;
    let mut remarks = terms::remarks(&spec.steering);
    remarks.extend(tolerations::remarks(workload));
    if spec.steering.node_name.is_some() {
        let message = "nodeName bypasses the scheduler: NoSchedule taints, cordons, spread and pod affinity are ignored, and the \
                       pod fails rather than waits if it does not fit. Use a nodeSelector on kubernetes.io/hostname";
        remarks.push(Remark::new(Code::NodeNameBypass, "nodeName", message));
    }
    for (position, constraint) in spec.spread.iter().enumerate() {
        let message = match &constraint.selector {
            None => "has no labelSelector, so it counts no pods and spreads nothing".to_owned(),
            Some(selector) if selector.is_empty() && constraint.match_label_keys.is_empty() => {
                "has an empty labelSelector, so it counts no pods and spreads nothing".to_owned()
            }
            Some(selector) if !selector.matches(&workload.template.labels) => {
                format!("selects {selector}, which the pod's own labels do not match, so its replicas are not spread")
            }
            Some(_) => continue,
        };
        let field = format!("topologySpreadConstraints[{position}]");
        remarks.push(Remark::new(
            Code::SpreadMissesSelf,
            format!("{field}.labelSelector"),
            format!("{field} {message}"),
        ));
    }
    let spec_path = workload.kind.spec_path();
    remarks.into_iter().map(|remark| remark.under(&spec_path)).collect()
}
