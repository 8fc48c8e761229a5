//! Mistakes in one workload that the API server accepts.

use super::{terms, tolerations};
use crate::diagnose::{Code, Remark};
use crate::model::Workload;

/// What can be seen in a valid workload without a cluster.
pub fn on_its_own(workload: &Workload) -> Vec<Remark> {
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
        let message = format!("{field} {message}");
        remarks.push(Remark::new(Code::SpreadMissesSelf, format!("{field}.labelSelector"), message));
    }
    let spec_path = workload.kind.spec_path();
    remarks.into_iter().map(|remark| remark.under(&spec_path)).collect()
}

/// With the remarks that `against_cluster` would make better if there were a cluster.
pub fn without_cluster(workload: &Workload) -> Vec<Remark> {
    let spec_path = workload.kind.spec_path();
    let mut remarks = on_its_own(workload);
    remarks.extend(tolerations::pools_by_name(workload).into_iter().map(|remark| remark.under(&spec_path)));
    remarks
}
