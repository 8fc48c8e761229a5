//! From one workload of the input to its verdict.

use serde_json::Value as Json;

use super::{daemon_set, remarks};
use crate::admit::{Refusal, Replica};
use crate::api::latest::WorkloadReport;
use crate::diagnose::fix::{self, Subject, Trial};
use crate::diagnose::{Autoscaler, Code, Pools, Remark, Verdict, misses, nearest_miss, reports};
use crate::index::SlotSet;
use crate::lint::{self, Entry, Values, read_workload, updates};
use crate::manifest::Tree;
use crate::model::words::count;
use crate::model::{NotChecked, Rule, Strategy, Workload};
use crate::place::certainty::EarlierReplicas;
use crate::place::{Fit, not_checked, preemption};
use crate::simulate::controllers::replicas::{Apply, Deployed, Interruption, Placed};
use crate::simulate::{Branch, Cancelled, Order, Origin};

pub(super) struct Checker<'a> {
    /// With no workload of the input placed.
    pub base: &'a Branch<'a>,
    pub pools: &'a Pools,
    pub autoscaler: Autoscaler<'a>,
    pub added: &'a SlotSet,
    pub values: &'a Values,
    pub lists_nodes: bool,
    /// See `Apply`.
    pub reads_identity: bool,
}

pub(super) struct Checked {
    pub report: WorkloadReport,
    pub remarks: Vec<Remark>,
    /// Kept only for a workload that rolls.
    pub placed: Option<Placed>,
}

/// A report as it is being made.
#[derive(Default)]
struct Draft {
    report: WorkloadReport,
    remarks: Vec<Remark>,
    not_checked: Vec<NotChecked>,
}

/// A workload's first replica, with the rest of the input and its own deployed pods left out.
struct FirstReplica<'a> {
    branch: Branch<'a>,
    fit: Fit,
    not_checked: Vec<NotChecked>,
}

impl<'a> FirstReplica<'a> {
    fn new(base: &Branch<'a>, workload: &Workload) -> Result<Self, Vec<Refusal>> {
        let revision = Deployed::of(base.cluster(), workload).revision;
        let new = base.create_pod(workload, Replica { index: 0, revision: &revision }, Origin::Input);
        let new = new.map_err(|refused| refused.refusals)?;
        let mut branch = base.without_pods_of(workload);
        let fit = branch.fit(new.pod);
        let not_checked = [new.not_checked, not_checked::of_fit(branch.cluster(), &fit)].concat();
        Ok(Self { branch, fit, not_checked })
    }
}

impl Checker<'_> {
    /// Places the workload in `shared`, which holds the workloads before it.
    pub fn check(
        &self,
        entry: &Entry,
        position: usize,
        shared: &mut Branch<'_>,
        earlier: &mut EarlierReplicas,
    ) -> Result<Checked, Cancelled> {
        shared.go_on()?;
        let workload = &entry.workload;
        if !entry.has_template || !entry.is_valid() {
            let verdict = if entry.has_template { Verdict::Invalid } else { Verdict::Unknown };
            return Ok(self.unplaced(entry, verdict, Vec::new()));
        }
        let own_remarks = lint::on_its_own(workload);
        let invalid = |refusals: Vec<Remark>| {
            Ok(self.unplaced(entry, Verdict::Invalid, [refusals, own_remarks.clone()].concat()))
        };
        let selector_doubt = match updates::check_selector(self.base.cluster(), workload) {
            Ok(doubt) => doubt,
            Err(refusal) => return invalid(vec![refusal]),
        };
        let apply = Apply { position, order: Order::Likely, reads_identity: self.reads_identity };
        match self.place(entry, apply, own_remarks.clone(), shared, earlier, selector_doubt) {
            Ok(checked) => Ok(checked),
            Err(Interruption::Refused(refusals)) => invalid(remarks::refusals(workload, refusals)),
            Err(Interruption::Cancelled) => Err(Cancelled),
        }
    }

    fn unplaced(&self, entry: &Entry, verdict: Verdict, remarks: Vec<Remark>) -> Checked {
        let cluster = self.base.cluster();
        let report = WorkloadReport {
            replicas: entry.workload.replicas.unwrap_or(1),
            placeable_exact: verdict == Verdict::Invalid,
            total_nodes: cluster.nodes().len() as u32,
            nodes: if self.lists_nodes { reports::unevaluated_nodes(cluster) } else { Vec::new() },
            ..WorkloadReport::default()
        };
        Draft { report, remarks, not_checked: Vec::from_iter(entry.unread_fields.clone()) }.finish(entry, verdict, None)
    }

    fn place(
        &self,
        entry: &Entry,
        apply: Apply,
        mut remarks: Vec<Remark>,
        shared: &mut Branch<'_>,
        earlier: &mut EarlierReplicas,
        selector_doubt: Option<NotChecked>,
    ) -> Result<Checked, Interruption> {
        let workload = &entry.workload;
        let FirstReplica { branch: alone, fit: first, mut not_checked } =
            FirstReplica::new(self.base, workload).map_err(Interruption::Refused)?;
        let (alone, policy) = (alone.cluster(), alone.policy());
        not_checked.extend(entry.unread_fields.iter().cloned().chain(selector_doubt));
        remarks.extend(lint::against_cluster(alone, workload, &first, &remarks));
        remarks.extend(remarks::first_replica(alone, workload, &first, self.added));
        let mut draft =
            Draft { report: reports::first_replica(alone, &first, policy, self.lists_nodes), remarks, not_checked };

        let before = shared.fork();
        let placed = apply.run(shared, workload)?;
        draft.not_checked.extend(placed.not_checked.iter().cloned());
        (draft.report.replicas, draft.report.placeable) = (placed.replicas, placed.placeable());
        let has_nothing_to_place = placed.is_complete() && placed.slots.is_empty();
        let is_contested = !has_nothing_to_place
            && earlier.could_matter(shared.cluster(), &placed.next, &placed.slots, placed.is_complete());
        draft.report.placeable_exact = placed.is_order_free && !is_contested;
        earlier.record(&placed.next, &placed.slots, draft.report.placeable_exact);
        if !draft.report.placeable_exact {
            draft.add_order_dependence(&before, workload, apply, &placed)?;
        }

        let has_no_node = draft.report.feasible_nodes == 0;
        let all_fit = placed.is_complete() && (placed.replicas > 0 || !has_no_node);
        if !placed.deployed.is_idle && !all_fit {
            let (cluster, placeable) = (shared.cluster().clone(), placed.placeable());
            let now = Trial { cluster, next: placed.next.clone(), feasible: first.feasible(), placeable };
            self.diagnose(entry, apply, &before, &placed, &now, &mut draft);
            let verdict = if placeable > 0 { Verdict::Partial } else { Verdict::Unschedulable };
            return Ok(draft.finish(entry, verdict, Some(placed)));
        }
        draft.report.pools = reports::open_pools(alone, &first, self.pools, policy);
        if placed.deployed.is_idle {
            draft.remarks.push(remarks::suspended(workload, alone, &first, &mut draft.not_checked));
        } else {
            draft.report.daemon_set = daemon_set::coverage(shared.cluster(), workload, &placed, &[]);
            if has_no_node {
                let message =
                    format!("its pods run, but a replacement would have no node; {}", nearest_miss(alone, &first));
                draft.remarks.push(Remark::new(Code::NowhereToGo, "", message));
            }
        }
        let verdict = Verdict::unless(&draft.not_checked);
        Ok(draft.finish(entry, verdict, Some(placed)))
    }

    /// Fills in why the next replica has no node, and what would give it one.
    fn diagnose(
        &self,
        entry: &Entry,
        apply: Apply,
        before: &Branch<'_>,
        placed: &Placed,
        now: &Trial,
        draft: &mut Draft,
    ) {
        let (workload, cluster) = (&entry.workload, &now.cluster);
        draft.not_checked.extend(preemption::not_checked(cluster, &now.next));
        if placed.daemon.is_none() {
            draft.remarks.extend(self.autoscaler.remark());
        }
        let unserved = placed.daemon.as_ref().map(|daemon| &daemon.pending).filter(|pending| !pending.is_empty());
        let misses = misses(cluster, &now.next, unserved.unwrap_or(cluster.nodes().all()));
        draft.report.pools = reports::closed_pools(cluster, &now.next, self.pools, &misses);
        draft.report.daemon_set = daemon_set::coverage(cluster, workload, placed, &misses);

        let evaluate = |object: &Json, changed: Option<&Branch<'_>>| {
            let (edited, faults) = read_workload(&Tree::from_json(object), &workload.kind, &workload.namespace).ok()?;
            if faults.iter().any(|fault| matches!(fault.code, Code::InvalidField | Code::WrongType)) {
                return None;
            }
            // Like the report's own count, a fix's feasible nodes leave the rest of the input aside.
            let feasible = FirstReplica::new(changed.unwrap_or(self.base), &edited).ok()?.fit.feasible();
            let mut branch = changed.unwrap_or(before).fork();
            let placed = apply.run(&mut branch, &edited).ok()?;
            Some(Trial {
                cluster: branch.cluster().clone(),
                feasible,
                placeable: placed.placeable(),
                next: placed.next,
            })
        };
        let subject = Subject {
            object: entry.tree.to_json(),
            kind: &workload.kind,
            branch: before,
            pools: self.pools,
            replicas: placed.replicas,
            evaluate: &evaluate,
        };
        draft.report.fixes = fix::fixes(&subject, now, &misses);
        draft.remarks.extend(self.values.not_received(workload, &misses));
    }
}

impl Draft {
    /// Tries the two most lopsided orders. If one of them strands replicas, "fits" would be a guess.
    fn add_order_dependence(
        &mut self,
        before: &Branch<'_>,
        workload: &Workload,
        apply: Apply,
        placed: &Placed,
    ) -> Result<(), Interruption> {
        const FIRST_PICKS: &str = "on the nodes that the scheduler picks first";
        let mut remark = |how: String| {
            self.remarks.push(Remark::new(Code::OrderDependent, "", format!("how many replicas fit {how}")));
        };
        if placed.is_order_free {
            remark("may depend on where the scheduler puts the workloads before this one".to_owned());
            return Ok(());
        }
        let (mut fewest, mut most) = (placed.placeable(), placed.placeable());
        for order in [Order::First, Order::Last] {
            let other = Apply { order, ..apply }.run(&mut before.fork(), workload)?.placeable();
            (fewest, most) = (fewest.min(other), most.max(other));
        }
        if fewest == most {
            remark(format!("may depend {FIRST_PICKS}, though three orders agreed"));
        } else {
            remark(format!("depends {FIRST_PICKS}: from {fewest} to {most} in three orders"));
            let message = format!("in some orders only {} fit", count(fewest, "replica"));
            self.not_checked.push(NotChecked::new(Rule::SchedulingOrder, message));
        }
        Ok(())
    }

    fn finish(self, entry: &Entry, verdict: Verdict, placed: Option<Placed>) -> Checked {
        let (workload, place) = (&entry.workload, entry.source.place(entry.tree.line));
        let report = WorkloadReport {
            kind: workload.kind.as_str().to_owned(),
            namespace: workload.namespace.to_string(),
            name: workload.name.to_string(),
            verdict: verdict.as_str().to_owned(),
            not_checked: reports::not_checked(self.not_checked),
            file: Some(place.file.to_owned()),
            line: Some(place.line),
            source: place.template.map(str::to_owned),
            ..self.report
        };
        Checked { report, remarks: self.remarks, placed: placed.filter(|_| workload.strategy != Strategy::Replace) }
    }
}
