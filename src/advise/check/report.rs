//! From one workload's placement to its report.

use std::sync::Arc;

use serde_json::Value as Json;

use super::helm_values::Values;
use super::placement::{self, Deployed, Placed, Site};
use super::{Autoscaler, daemon_set, updates};
use crate::admit::{self, Ground, Replica};
use crate::advise::findings::Remark;
use crate::advise::fix::{self, Patient, Trial};
use crate::advise::pools::Pools;
use crate::advise::submission::{Entry, read_workload};
use crate::advise::{Code, Error, Severity, count, lint, not_checked, why};
use crate::api::latest::WorkloadReport;
use crate::index::{Cluster, SlotSet};
use crate::manifest::Tree;
use crate::model::{NotChecked, Rule, Workload};
use crate::place::certainty::Movable;
use crate::place::{Fit, Order, Policy, missing_claims, not_checked, preemption};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    Partial,
    Unschedulable,
    Unknown,
    Invalid,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Partial => "partial",
            Self::Unschedulable => "unschedulable",
            Self::Unknown => "unknown",
            Self::Invalid => "invalid",
        }
    }

    /// For replicas that no rule refuses.
    pub(in crate::advise) fn unless(gaps: &[NotChecked]) -> Self {
        if gaps.is_empty() { Self::Fits } else { Self::Unknown }
    }
}

/// The part of a report that is about the first replica.
pub fn first_replica(cluster: &Cluster, fit: &Fit, policy: &Policy, lists_nodes: bool) -> WorkloadReport {
    let feasible = fit.feasible().len() as u32;
    WorkloadReport {
        feasible_nodes: feasible,
        total_nodes: cluster.nodes().len() as u32,
        scheduler_message: (feasible == 0).then(|| fit.scheduler_message(cluster)),
        nodes: if lists_nodes { why::node_reports(cluster, fit, policy) } else { Vec::new() },
        placeable_exact: true,
        ..WorkloadReport::default()
    }
}

pub(super) struct Checker<'a> {
    pub site: Site<'a>,
    /// The cluster with no workload of the input placed.
    pub base: &'a Cluster,
    pub pools: &'a Pools,
    pub autoscaler: Autoscaler<'a>,
    pub added: &'a SlotSet,
    pub values: &'a Values,
    pub lists_nodes: bool,
}

pub(super) struct Checked {
    pub report: WorkloadReport,
    pub remarks: Vec<Remark>,
    /// Kept only for a workload that rolls.
    pub placed: Option<Placed>,
}

impl Checker<'_> {
    /// Places the workload in `shared`.
    pub fn check(
        &self,
        entry: &Entry,
        position: usize,
        shared: &mut Cluster,
        movable: &mut Movable,
    ) -> Result<Checked, Error> {
        self.site.cancel.check()?;
        let workload = &entry.workload;
        let unplaced = |verdict: Verdict, remarks: Vec<Remark>| {
            let report = WorkloadReport {
                replicas: workload.replicas.unwrap_or(1),
                placeable_exact: verdict == Verdict::Invalid,
                total_nodes: self.base.nodes().len() as u32,
                nodes: if self.lists_nodes { why::unevaluated_nodes(self.base) } else { Vec::new() },
                ..WorkloadReport::default()
            };
            Ok(Checked {
                report: finish(entry, report, verdict, Vec::from_iter(entry.unread_fields.clone())),
                remarks,
                placed: None,
            })
        };
        if !entry.has_template || !entry.is_valid() {
            return unplaced(if entry.has_template { Verdict::Invalid } else { Verdict::Unknown }, Vec::new());
        }
        let mut remarks = lint::on_its_own(workload);
        let selector_gap = match updates::check_selector(self.base, workload) {
            Ok(gap) => gap,
            Err(refusal) => return unplaced(Verdict::Invalid, [vec![refusal], remarks].concat()),
        };
        let (alone, first, mut gaps) = match first_fit(self.site, self.base, workload) {
            Ok(first) => first,
            Err(refusals) => return unplaced(Verdict::Invalid, [refusals, remarks].concat()),
        };
        gaps.extend(entry.unread_fields.iter().cloned().chain(selector_gap));
        remarks.extend(lint::against_cluster(&alone, workload, &first, &remarks));
        remarks.extend(self.about_first_replica(workload, &first));
        let mut report = first_replica(&alone, &first, self.site.policy, self.lists_nodes);

        let before = shared.clone();
        let placed = placement::place(self.site, shared, workload, position, Order::Likely)?;
        gaps.extend(placed.gaps.iter().cloned());
        (report.replicas, report.placeable) = (placed.replicas, placed.placeable());
        let has_nothing_to_place = placed.is_complete() && placed.slots.is_empty();
        let is_contested =
            !has_nothing_to_place && movable.could_matter(shared, &placed.next, &placed.slots, placed.is_complete());
        report.placeable_exact = placed.is_order_free && !is_contested;
        movable.record(&placed.next, &placed.slots, report.placeable_exact);
        if !report.placeable_exact {
            remarks.push(self.order_dependence(&before, workload, position, &placed, &mut gaps)?);
        }

        let all_fit = placed.is_complete() && (placed.replicas > 0 || report.feasible_nodes > 0);
        let verdict = if placed.deployed.is_idle {
            report.pools = why::open_pools(&alone, &first, self.pools, self.site.policy);
            remarks.push(suspended(workload, &alone, &first, &mut gaps));
            Verdict::unless(&gaps)
        } else if all_fit {
            report.pools = why::open_pools(&alone, &first, self.pools, self.site.policy);
            report.daemon_set = daemon_set::coverage(shared, workload, &placed, &[]);
            if report.feasible_nodes == 0 {
                let message = format!(
                    "its pods run, but a replacement would have no node; {}",
                    why::nearest_miss(&alone, &first)
                );
                remarks.push(Remark::new(Code::NowhereToGo, "", message));
            }
            Verdict::unless(&gaps)
        } else {
            gaps.extend(preemption::gap(shared, &placed.next));
            remarks.extend(self.autoscaler.remark().filter(|_| placed.daemon.is_none()));
            let now = Trial {
                cluster: shared.clone(),
                next: placed.next.clone(),
                feasible: first.feasible(),
                placeable: placed.placeable(),
            };
            remarks.extend(self.diagnose(entry, position, &before, &placed, &now, &mut report));
            if report.placeable > 0 { Verdict::Partial } else { Verdict::Unschedulable }
        };
        let rolls = workload.strategy != crate::model::Strategy::Replace;
        Ok(Checked { report: finish(entry, report, verdict, gaps), remarks, placed: rolls.then_some(placed) })
    }

    fn about_first_replica(&self, workload: &Workload, first: &Fit) -> Vec<Remark> {
        let missing = missing_claims(self.base, first.pod()).map(|claim| {
            let message =
                format!("no PersistentVolumeClaim {claim:?} is in namespace {} or in the input", workload.namespace);
            Remark::new(Code::MissingReference, "volumes", message).under(&workload.kind.spec_path())
        });
        let feasible = first.feasible();
        let waits = (!feasible.is_empty() && feasible.without(self.added).is_empty()).then(|| {
            Remark::new(
                Code::NeedsScaleUp,
                "",
                "only added nodes fit, so its pods wait until the autoscaler brings one",
            )
        });
        missing.chain(waits).collect()
    }

    /// Tries the two most lopsided orders. If one of them strands replicas, "fits" would be a guess.
    fn order_dependence(
        &self,
        before: &Cluster,
        workload: &Workload,
        position: usize,
        placed: &Placed,
        gaps: &mut Vec<NotChecked>,
    ) -> Result<Remark, Error> {
        if placed.is_order_free {
            let message = "how many replicas fit may depend on where the scheduler puts the workloads before this one";
            return Ok(Remark::new(Code::OrderDependent, "", message));
        }
        let (mut fewest, mut most) = (placed.placeable(), placed.placeable());
        for order in [Order::First, Order::Last] {
            let other = placement::place(self.site, &mut before.clone(), workload, position, order)?.placeable();
            (fewest, most) = (fewest.min(other), most.max(other));
        }
        let message = match fewest == most {
            true => "how many replicas fit may depend on the nodes that the scheduler picks first, though three orders agreed".to_owned(),
            false => format!("how many replicas fit depends on the nodes that the scheduler picks first: from {fewest} to {most} in three orders"),
        };
        gaps.extend((fewest < most).then(|| {
            NotChecked::new(Rule::SchedulingOrder, format!("in some orders only {} fit", count(fewest, "replica")))
        }));
        Ok(Remark::new(Code::OrderDependent, "", message))
    }

    /// Fills in why the next replica has no node, and what would give it one.
    fn diagnose(
        &self,
        entry: &Entry,
        position: usize,
        before: &Cluster,
        placed: &Placed,
        now: &Trial,
        report: &mut WorkloadReport,
    ) -> Option<Remark> {
        let workload = &entry.workload;
        let unserved = placed.daemon.as_ref().map(|(_, pending)| pending).filter(|pending| !pending.is_empty());
        let misses = why::misses(&now.cluster, &now.next, unserved.unwrap_or(now.cluster.nodes().all()));
        report.pools = why::closed_pools(&now.cluster, &now.next, self.pools, &misses);
        report.daemon_set = daemon_set::coverage(&now.cluster, workload, placed, &misses);

        let judge = |object: &Json, changed: Option<&Cluster>| {
            let (edited, faults) = read_workload(&Tree::from_json(object), &workload.kind, &workload.namespace).ok()?;
            if faults.iter().any(|fault| matches!(fault.code, Code::InvalidField | Code::WrongType)) {
                return None;
            }
            // Like the report's own count, a fix's feasible nodes leave the rest of the input aside.
            let (_, first, _) = first_fit(self.site, changed.unwrap_or(self.base), &edited).ok()?;
            let mut cluster = changed.unwrap_or(before).clone();
            let placed = placement::place(self.site, &mut cluster, &edited, position, Order::Likely).ok()?;
            Some(Trial { cluster, feasible: first.feasible(), placeable: placed.placeable(), next: placed.next })
        };
        let patient = Patient {
            object: entry.tree.to_json(),
            kind: &workload.kind,
            cluster: before,
            pools: self.pools,
            replicas: placed.replicas,
            judge: &judge,
        };
        report.fixes = fix::fixes(&patient, now, &misses);
        self.values.not_received(workload, &misses)
    }
}

/// Nothing waits for a node while a workload is suspended, and a queue may yet change its pods before resuming it.
fn suspended(workload: &Workload, cluster: &Cluster, first: &Fit, gaps: &mut Vec<NotChecked>) -> Remark {
    let (field, state) = if workload.job.is_some() { ("spec.suspend", "suspended") } else { ("spec.paused", "paused") };
    let idle = format!("it is {state}, so it makes no pods and takes no room");
    if !first.feasible().is_empty() {
        return Remark::new(Code::Suspended, field, idle);
    }
    gaps.push(NotChecked::new(
        Rule::Suspended,
        format!("it is {state}, and its pods would have no node if it were resumed now"),
    ));
    let message = format!("{idle}; resumed now, its pods would have no node: {}", why::nearest_miss(cluster, first));
    Remark::new(Code::Suspended, field, message).with_severity(Severity::Warning)
}

/// The first replica on the cluster without the workload's own pods; or why no pod would be made.
fn first_fit<'c>(
    site: Site<'_>,
    cluster: &'c Cluster,
    workload: &Workload,
) -> Result<(std::borrow::Cow<'c, Cluster>, Fit, Vec<NotChecked>), Vec<Remark>> {
    let revision = Deployed::of(cluster, workload).revision;
    let mut admitted = admit::admit(cluster, workload, Replica { index: 0, revision: &revision });
    if !admitted.refusals.is_empty() {
        let remark = |refusal: admit::Refusal| {
            let problem = refusal.problem.under(&workload.kind.spec_path());
            Remark::new(
                if refusal.ground == Ground::MissingClass { Code::MissingReference } else { Code::PodRefused },
                problem.field.clone(),
                problem.to_string(),
            )
        };
        return Err(admitted.refusals.into_iter().map(remark).collect());
    }
    let alone = cluster.without_pods_of(workload);
    let fit = Fit::new(&alone, Arc::new(admitted.pod), site.rules);
    admitted.gaps.extend(not_checked::of_fit(&alone, &fit));
    Ok((alone, fit, admitted.gaps))
}

fn finish(entry: &Entry, report: WorkloadReport, verdict: Verdict, gaps: Vec<NotChecked>) -> WorkloadReport {
    let place = entry.source.place(entry.tree.line);
    WorkloadReport {
        kind: entry.workload.kind.as_str().to_owned(),
        namespace: entry.workload.namespace.to_string(),
        name: entry.workload.name.to_string(),
        verdict: verdict.as_str().to_owned(),
        not_checked: not_checked(gaps),
        file: Some(place.file.to_owned()),
        line: Some(place.line),
        source: place.template.map(str::to_owned),
        ..report
    }
}
