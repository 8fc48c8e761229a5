//! What a workload's controller does with it, in the room that the whole input leaves: this update, or else the next.

use super::draft::Placement;
use crate::api::latest::UpdateReport;
use crate::diagnose::stalls::{Stall, stall};
use crate::diagnose::{Code, Remark, Severity, limits, preemption};
use crate::index::Cluster;
use crate::model::WorkloadKind;
use crate::simulate::rollout::{Placed, Update, UpdateEnd};
use crate::simulate::{Branch, Cancelled, Limit, Order, Stuck, horizontal_pod_autoscaler};

#[derive(Default)]
pub(super) struct Growth {
    pub remarks: Vec<Remark>,
    pub update: Option<UpdateReport>,
}

/// A branch, and how it holds the workload.
type Setting<'r, 'a> = (&'r Branch<'a>, &'r Placed);

/// On `scaling`, autoscalers act.
pub(super) fn growth<'a>(
    branch: &mut Branch<'a>,
    scaling: Option<&mut Branch<'a>>,
    Placement { placed, scaled }: &Placement,
) -> Result<Growth, Cancelled> {
    let (mut growth, scaled) = (Growth::default(), scaled.as_ref().unwrap_or(placed));
    let with_new_nodes = scaling.as_deref().map(|scaling| (scaling, scaled));
    let (first, second) = match with_new_nodes {
        Some(setting) if !placed.is_complete() && scaled.is_complete() => (setting, None),
        _ => ((&*branch, placed), with_new_nodes),
    };
    let is_stalled = growth.follow(Update::due, first, second)?;
    let deployed = &placed.rollout.deployed;
    if !is_stalled && (growth.update.is_none() || !deployed.is_changed) {
        growth.follow(Update::next, first, second)?;
    }
    let workload = &placed.rollout.workload;
    if first.1.is_complete() {
        let next = |branch: &Branch<'_>| Some(deployed.create_pod(branch, workload, placed.replicas).pod);
        let target = (&workload.namespace, &workload.as_owner());
        let shortfall = horizontal_pod_autoscaler::shortfall(scaling.unwrap_or(branch), target, placed.replicas, next)?;
        growth.remarks.extend(shortfall.as_ref().map(limits::shortfall));
    }
    Ok(growth)
}

impl Growth {
    /// Runs the update that `begin` gives, and again `with_new_nodes` if it lacks a node. Returns whether it stalls.
    fn follow<'a>(
        &mut self,
        begin: fn(&Branch<'a>, &Placed) -> Option<Update<'a>>,
        (branch, placed): Setting<'_, 'a>,
        with_new_nodes: Option<Setting<'_, 'a>>,
    ) -> Result<bool, Cancelled> {
        let Some(mut update) = begin(branch, placed) else { return Ok(false) };
        let mut end = update.run(Order::Likely)?;
        if matches!(end.stuck, Some(Stuck { limit: Limit::NoNode(_), .. }))
            && placed.is_complete()
            && placed.daemon.is_none()
            && let Some(scaled) = with_new_nodes.and_then(|(branch, placed)| begin(branch, placed))
        {
            (end, update) = (scaled.run(Order::Likely)?, scaled);
            if end.stuck.is_none() {
                let message =
                    "the surge pod of an update has no node, so each update waits for an autoscaler to bring one";
                self.remarks.push(Remark::new(Code::NeedsScaleUp, "spec.strategy", message));
            }
        }
        let others = if update.is_due { update.in_other_orders().collect::<Result<_, _>>()? } else { Vec::new() };
        if update.is_due {
            self.update = Some(report(&update, &end, &others));
            self.remarks.extend(kept_pods(placed));
        }
        // Where there is no room for its replicas, the verdict has said so.
        if !placed.is_complete() {
            return Ok(true);
        }
        let stalled = if end.stuck.is_some() { Some(&end) } else { others.iter().find(|other| other.stuck.is_some()) };
        match stalled.map(|stalled| stall(&update, stalled)).transpose()?.flatten() {
            Some(stall) => self.remarks.push(stall_remark(&update, stall, &end, &others)),
            None => self.remarks.extend(victims(branch.cluster(), &end, update.is_due)),
        }
        Ok(stalled.is_some())
    }
}

fn report(update: &Update<'_>, end: &UpdateEnd, others: &[UpdateEnd]) -> UpdateReport {
    let workload = update.workload();
    let agrees = |other: &UpdateEnd| other.is_sure && (other.status, other.running) == (end.status, end.running);
    let [kind, namespace, name] = [workload.kind.as_ref(), &workload.namespace, &workload.name].map(str::to_owned);
    let (stalls, exact) = (end.stuck.is_some(), end.is_sure && others.iter().all(agrees));
    UpdateReport { kind, namespace, name, stalls, running: end.running, outdated: end.status.outdated, exact }
}

/// An error if this input starts the update, and it is likely to stall.
fn stall_remark(update: &Update<'_>, stall: Stall, likely: &UpdateEnd, others: &[UpdateEnd]) -> Remark {
    let (Stall { field, cause, constraint, advice, .. }, doubt) = (stall, update.doubt());
    let is_avoidable = others.iter().any(|other| other.stuck.is_none());
    let (outcome, severity) = match (update.is_due, likely.stuck.is_some()) {
        (false, _) => ("the next update will stall", Severity::Warning),
        (true, false) => {
            ("this update stalls in some orders in which the scheduler and controllers may act", Severity::Warning)
        }
        (true, true) if is_avoidable || doubt.is_some() => ("this update is likely to stall", Severity::Error),
        (true, true) => ("this update will stall", Severity::Error),
    };
    let mut message = format!("all replicas fit, but {outcome}: {cause}");
    message.extend(constraint.map(|constraint| format!(", and {constraint}")));
    message.extend(advice.map(|advice| format!(". {}{}", advice[..1].to_uppercase(), &advice[1..])));
    message.extend(doubt.filter(|_| update.is_due).map(|doubt| format!(" ({})", doubt.message)));
    Remark::new(Code::RolloutStalls, field, message).with_severity(severity)
}

/// The verdict is for a time when every pod has the new template, and applying does not bring that about.
fn kept_pods(placed: &Placed) -> Option<Remark> {
    let workload = &placed.rollout.workload;
    let has_update_strategy = matches!(workload.kind, WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
    if !has_update_strategy || workload.updates_all_pods() || !placed.rollout.deployed.is_changed {
        return None;
    }
    let kept = match workload.rolling_update.as_ref().and_then(|update| update.partition) {
        Some(partition) => format!("the pods below its partition of {partition} keep the old template"),
        None => "it updates OnDelete, so its pods keep the old template until they are deleted".to_owned(),
    };
    let message = format!("{kept}; the verdict is for a time when all have the new one");
    Some(Remark::new(Code::PodsKept, "spec.updateStrategy", message))
}

/// A warning if this input starts the update.
fn victims(cluster: &Cluster, end: &UpdateEnd, is_due: bool) -> Vec<Remark> {
    let preemptions = Vec::from_iter(&end.preempted);
    if preemptions.is_empty() {
        return Vec::new();
    }
    let (when, severity) =
        if is_due { ("this update", Severity::Warning) } else { ("the next update", Severity::Note) };
    let evicted = preemption::evicted(cluster, &preemptions);
    let message = format!("all replicas fit, but the surge pods of {when} will evict {evicted}");
    let mut remarks = vec![Remark::new(Code::Preempts, "", message).with_severity(severity)];
    if is_due {
        remarks.extend(preemption::budget_remarks(cluster, &preemptions));
    }
    remarks
}
