//! Why an update does not get through, and what would let it.

use super::limits;
use crate::model::{WorkloadKind, words::count};
use crate::simulate::rollout::{Update, UpdateEnd};
use crate::simulate::{Cancelled, Limit};
use serde_json::{Value as Json, json};

const OUTAGE: &str = ", which means a short outage at each update";

pub struct Stall {
    /// The field of the workload that the advice is about, if any.
    pub field: &'static str,
    pub cause: String,
    /// Why the controller does not get round that.
    pub constraint: Option<String>,
    pub advice: Option<String>,
    /// The advice as a merge patch for the workload, where it is a change of strategy.
    pub patch: Option<Json>,
    /// The API server refuses the next pod, so the controller backs off.
    pub is_refused: bool,
}

/// `None` for an update that gets through.
pub fn stall(update: &Update<'_>, end: &UpdateEnd) -> Result<Option<Stall>, Cancelled> {
    let Some(stuck) = &end.stuck else { return Ok(None) };
    let (workload, why) = (update.workload(), limits::limit(stuck));
    let mut stall = Stall {
        field: "",
        cause: format!("the next pod {why}"),
        constraint: None,
        advice: limits::end_of_wait(stuck),
        patch: None,
        is_refused: matches!(stuck.limit, Limit::Refused(_)),
    };
    let has_old_pods = end.status.outdated > 0 || matches!(stuck.limit, Limit::Disk(_));
    if matches!(stuck.limit, Limit::Awaits { .. }) || !has_old_pods {
        return Ok(Some(stall));
    }
    if workload.kind == WorkloadKind::DaemonSet && workload.strategy.surges() {
        stall.field = "spec.updateStrategy";
        stall.cause = format!("beside the old one, the surge pod {why}");
        stall.advice = Some("set maxSurge: 0 and maxUnavailable: 1".to_owned());
        stall.patch =
            Some(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}));
    } else if let Some(max_unavailable) = update.max_unavailable() {
        stall.field = "spec.strategy";
        if workload.strategy.surges() {
            stall.cause = format!("the surge pod {why}");
        }
        if end.status.outdated > update.pods_at_start() {
            let old_pods = count(end.status.outdated, "pod");
            stall.cause = format!("the old ReplicaSet first grows, and with {old_pods} of it left {}", stall.cause);
        }
        stall.constraint = Some(format!("with maxUnavailable at {max_unavailable} no old pod may leave"));
        let enough = if matches!(stuck.limit, Limit::Disk(_)) { None } else { update.enough_unavailable()? };
        let strategy = match enough {
            Some(enough) => json!({"rollingUpdate": {"maxUnavailable": enough}}),
            None => json!({"type": "Recreate", "rollingUpdate": null}),
        };
        stall.patch = Some(json!({"spec": {"strategy": strategy}}));
        stall.advice = Some(match (&stuck.limit, enough) {
            (Limit::Disk(_), _) => format!("use strategy.type: Recreate{OUTAGE}"),
            (_, None) => format!("make room, or use strategy.type: Recreate{OUTAGE}"),
            (_, Some(enough)) => {
                let outage = if enough >= end.status.replicas { OUTAGE } else { "" };
                format!("set strategy.rollingUpdate.maxUnavailable: {enough}{outage}")
            }
        });
    }
    Ok(Some(stall))
}
