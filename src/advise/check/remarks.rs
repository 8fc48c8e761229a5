//! What a check remarks on, besides the findings of `lint`.

use crate::admit::{Ground, Refusal};
use crate::diagnose::{Code, Remark, Severity, nearest_miss};
use crate::index::{Cluster, SlotSet};
use crate::model::words::count;
use crate::model::{NotChecked, Rule, Workload};
use crate::place::{Fit, missing_claims};
use crate::simulate::controllers::rollout::Stall;

pub(super) fn refusals(workload: &Workload, refusals: Vec<Refusal>) -> Vec<Remark> {
    let remark = |refusal: Refusal| {
        let code = if refusal.ground == Ground::MissingClass { Code::MissingReference } else { Code::PodRefused };
        let problem = refusal.problem.under(&workload.kind.spec_path());
        Remark::new(code, problem.field.clone(), problem.to_string())
    };
    refusals.into_iter().map(remark).collect()
}

/// `added` are the nodes of `--add-nodes`.
pub(super) fn first_replica(cluster: &Cluster, workload: &Workload, first: &Fit, added: &SlotSet) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for claim in missing_claims(cluster, first.pod()) {
        let message =
            format!("no PersistentVolumeClaim {claim:?} is in namespace {} or in the input", workload.namespace);
        remarks.push(Remark::new(Code::MissingReference, "volumes", message).under(&workload.kind.spec_path()));
    }
    let feasible = first.feasible();
    if !feasible.is_empty() && feasible.without(added).is_empty() {
        let message = "only added nodes fit, so its pods wait until the autoscaler brings one";
        remarks.push(Remark::new(Code::NeedsScaleUp, "", message));
    }
    remarks
}

/// Nothing waits for a node while a workload is suspended, and a queue may yet change its pods before resuming it.
pub(super) fn suspended(
    workload: &Workload,
    cluster: &Cluster,
    first: &Fit,
    not_checked: &mut Vec<NotChecked>,
) -> Remark {
    let (field, state) = if workload.job.is_some() { ("spec.suspend", "suspended") } else { ("spec.paused", "paused") };
    let idle = format!("it is {state}, so it makes no pods and takes no room");
    if !first.feasible().is_empty() {
        return Remark::new(Code::Suspended, field, idle);
    }
    not_checked.push(NotChecked::new(
        Rule::Suspended,
        format!("it is {state}, and its pods would have no node if it were resumed now"),
    ));
    let message = format!("{idle}; resumed now, its pods would have no node: {}", nearest_miss(cluster, first));
    Remark::new(Code::Suspended, field, message).with_severity(Severity::Warning)
}

/// `is_due` says that this input starts the rollout.
pub(super) fn stall(stall: &Stall, is_due: bool) -> Remark {
    let (field, cause) = match stall {
        Stall::Crowded(nodes) => {
            let nodes = count(*nodes, "node");
            let advice = "Set maxSurge: 0 and maxUnavailable: 1";
            ("spec.updateStrategy", format!("on {nodes} the surge pod does not fit beside the old one. {advice}"))
        }
        Stall::NoSurge { diagnosis, max_unavailable, enough } => {
            let advice = match enough {
                Some(enough) => format!("Set strategy.rollingUpdate.maxUnavailable: {enough}"),
                None => "Use strategy.type: Recreate, or make room".to_owned(),
            };
            let held = format!("with maxUnavailable at {max_unavailable} no old pod may leave");
            ("spec.strategy", format!("the surge pod has no node ({diagnosis}), and {held}. {advice}"))
        }
    };
    let (when, severity) =
        if is_due { ("this update", Severity::Error) } else { ("the next update", Severity::Warning) };
    Remark::new(Code::RolloutStalls, field, format!("all replicas fit, but {when} will stall: {cause}"))
        .with_severity(severity)
}
