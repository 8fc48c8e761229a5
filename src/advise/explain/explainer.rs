//! The report on one pod that is in the cluster, or that a controller fails to make.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::Value as Json;

use super::scale_up::Scaled;
use crate::api::latest::WorkloadReport;
use crate::api::patch;
use crate::diagnose::fix::{self, Evaluation, Subject, Untouchable};
use crate::diagnose::reports::Detail;
use crate::diagnose::{
    Autoscaler, Code, Describer, Finding, Miss, Pools, Remark, Verdict, limits, misses, pitfalls, preemption, reports,
    scores,
};
use crate::index::{Cluster, Slot};
use crate::kinds::{self};
use crate::manifest::Tree;
use crate::model::words::{count, listing};
use crate::model::{NotChecked, Pod, Rule, WorkloadKind};
use crate::place::preemption::may_preempt;
use crate::place::{Cause, Fit, Rules, Scoring, not_checked};
use crate::simulate::unmade::Unmade;
use crate::simulate::{Batch, Branch, Cancelled, PodRequest, Scaling, start};

pub(super) struct Explainer<'a> {
    pub branch: &'a Branch<'a>,
    pub pools: Pools,
    pub autoscaler: Autoscaler<'a>,
    /// `None` where no pool is known.
    pub scaling: Option<Scaling>,
    pub scaled: OnceCell<Branch<'a>>,
    pub detail: Detail,
}

impl Explainer<'_> {
    pub fn pod(&self, pod: &Arc<Pod>, findings: &mut Vec<Finding>) -> Result<WorkloadReport, Cancelled> {
        let object = format!("Pod/{}", pod.key().unhidden());
        let report = if pod.node.is_some() {
            self.running(pod, &object, findings)
        } else {
            self.pending(pod, &object, findings)
        };
        Ok(WorkloadReport { replicas: 1, ..report? })
    }

    /// A row for the pods that a controller lacks.
    pub fn unmade(&self, unmade: &Unmade, findings: &mut Vec<Finding>) -> Result<WorkloadReport, Cancelled> {
        let fit = self.branch.fork().fit(Arc::clone(&unmade.pod));
        let mut report = reports::first_replica(self.branch, &fit, self.detail)?;
        let finding = limits::unmade(unmade);
        if finding.is_none() {
            let message = "Berth finds no reason why these pods are not made; the controller may wait for an earlier one, or its events may say";
            report.not_checked = reports::not_checked(vec![NotChecked::new(Rule::Controller, message)]);
        }
        let verdict = if finding.is_some() { Verdict::Invalid } else { Verdict::Unknown };
        findings.extend(finding);
        let [kind, namespace, name] =
            [&unmade.workload.kind, &unmade.namespace, &unmade.workload.name].map(ToString::to_string);
        let verdict = verdict.into_str().to_owned();
        Ok(WorkloadReport { kind, namespace, name, verdict, replicas: unmade.missing, ..report })
    }

    fn pending(&self, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> Result<WorkloadReport, Cancelled> {
        let (cluster, now) = (self.branch.cluster(), trial(self.branch, Arc::clone(pod)));
        let mut report = reports::first_replica(self.branch, &now.next, self.detail)?;
        let mut not_checked = not_checked::of_fit(cluster, &now.next);
        not_checked.extend(self.score_gaps(pod));
        findings.extend(
            pod.steering().unscorable().map(|problem| Code::UnscorablePreference.about(object, problem.to_string())),
        );
        // An operator that we do not know matches nothing here, which says nothing of the real scheduler.
        let verdict = if now.placeable > 0 || pod.steering().unknown_word().is_some() {
            report.pools = reports::open_pools(self.branch, &now.next, &self.pools)?;
            if let Some(message) = &pod.scheduler_message {
                not_checked.push(NotChecked::new(
                    Rule::PodScheduled,
                    format!("Berth finds no cause, and the pod's own condition says: {message}"),
                ));
            }
            Verdict::unless(&not_checked)
        } else {
            let misses = misses(cluster, &now.next, cluster.nodes().all(), self.branch.allowance)?;
            report.pools = reports::closed_pools(cluster, &now.next, &self.pools, &misses, self.branch.allowance)?;
            let scaled = self
                .scaling
                .as_ref()
                .map(|scaling| Scaled::new(self.scaled.get_or_init(|| Scaled::start(self.branch, scaling)), pod));
            report.scale_up = scaled.as_ref().and_then(|scaled| scaled.report(&mut not_checked));
            self.add_fixes(pod, &now, &misses, scaled.as_ref(), &mut report);
            not_checked.extend(not_checked::of_refusal(cluster, &now.next));
            let account = self.preempt(&now.next, &mut report)?;
            let mut remarks = if account.report.is_some() { account.remarks } else { self.remedies(&now.next) };
            remarks.retain(|remark| {
                remark.code != Code::ClaimNeverBinds || !scaled.as_ref().is_some_and(Scaled::has_node)
            });
            findings.extend(remarks.into_iter().map(|remark| remark.about(object)));
            not_checked.extend(account.not_checked);
            report.preemption = account.report;
            Verdict::Unschedulable
        };
        let not_checked = reports::not_checked(not_checked);
        Ok(WorkloadReport { verdict: verdict.into_str().to_owned(), placeable: now.placeable, not_checked, ..report })
    }

    fn score_gaps(&self, pod: &Pod) -> Vec<NotChecked> {
        if self.detail.all_scores { not_checked::of_scores(self.branch.cluster(), pod) } else { Vec::new() }
    }

    /// Whom the scheduler would evict for a pod that no node takes.
    fn preempt(&self, fit: &Fit, report: &mut WorkloadReport) -> Result<preemption::Account, Cancelled> {
        let cluster = self.branch.cluster();
        if !may_preempt(cluster, fit.pod()) || !fit.feasible().is_empty() {
            return Ok(preemption::Account::default());
        }
        preemption::add_victims(self.branch, fit, cluster.nodes().all(), &mut report.nodes)?;
        let (mut after, pod) = (self.branch.preempting(), fit.pod());
        let started =
            start(&mut after, Batch { is_created: true, ..Batch::new(Arc::clone(pod), vec![PodRequest::of(pod)]) })?;
        preemption::account(self.branch, after, started.members[0].slot.is_some().into())
    }

    /// What else there is to say of a pod that no node takes.
    fn remedies(&self, fit: &Fit) -> Vec<Remark> {
        let cluster = self.branch.cluster();
        let mut remarks = pitfalls::claims_that_never_bind(cluster, fit);
        if fit.pod().is_daemon() {
            remarks.extend(pitfalls::needs_priority(cluster, fit, cluster.nodes().all()));
        } else if remarks.is_empty() && self.scaling.is_none() {
            remarks.extend(self.autoscaler.remark(cluster, fit));
        }
        remarks
    }

    fn add_fixes(
        &self,
        pod: &Pod,
        now: &Evaluation,
        misses: &[Miss],
        scaled: Option<&Scaled<'_>>,
        report: &mut WorkloadReport,
    ) {
        let Some(object) = pod.written.as_ref().and_then(|written| serde_json::from_str(written).ok()) else {
            return;
        };
        let evaluate = |object: &Json, changed: Option<&Branch<'_>>| {
            Some(trial(changed.unwrap_or(self.branch), Arc::new(kinds::read_pod(&Tree::from_json(object)).ok()?)))
        };
        let subject = Subject {
            object,
            kind: &WorkloadKind::Pod,
            resource: None,
            untouchable: Untouchable::of_pod(self.branch.cluster(), pod),
            is_rendered: false,
            branch: self.branch,
            pools: &self.pools,
            replicas: 1,
            evaluate: &evaluate,
        };
        report.fixes = fix::fixes(&subject, now, misses);
        if let Some((scaled, report)) = scaled.zip(report.scale_up.as_mut()) {
            report.fixes = scaled.fixes(&subject, &now.next);
        }
        for fix in report.fixes.iter_mut().chain(report.scale_up.iter_mut().flat_map(|scale_up| &mut scale_up.fixes)) {
            let spec = fix.patch.as_ref().map(patch::to_json).unwrap_or_default();
            if ["containers", "initContainers"].iter().any(|list| spec["spec"].get(list).is_some()) {
                let warning = "it lists only the containers' placement fields, so merge it by container name";
                fix.caution = Some(
                    fix.caution.take().map_or_else(|| warning.to_owned(), |caution| format!("{caution}; {warning}")),
                );
            }
        }
    }

    fn running(&self, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> Result<WorkloadReport, Cancelled> {
        let mut branch = self.branch.fork();
        branch.evict(&pod.key());
        let fit = branch.fit(Arc::clone(pod));
        let without = branch.cluster();
        let node_name = pod.node.as_deref().unwrap_or("");
        findings.push(match without.slot_under(pod) {
            None => Code::CannotReturn.about(object, format!("it is bound to {node_name}, which is not in the cluster")),
            Some(slot) if fit.feasible().contains(slot) => Code::PlacedHere.about(object, self.why_here(without, &fit, slot)),
            Some(slot) if lacks_only_claimed_devices(without, &fit, slot) => {
Code::PlacedHere.about(object, format!("it is on {node_name}, where a DeviceClass may provide what the node does not list"))
}
Some(slot) => {
                let reasons = listing(Describer::new(without, &fit).messages(slot), 5);
                let message = format!("it is on {node_name} and could not be scheduled there now ({reasons}): the node has changed since, or the pod named it");
                Code::CannotReturn.about(object, message)
            }
        });
        findings.extend(pitfalls::waits_for_disk(self.branch.cluster(), pod).map(|remark| remark.about(object)));
        if let Some(slot) = without.slot_under(pod).filter(|_| !pod.has_started) {
            let windows =
                pitfalls::may_land_on_windows(without.nodes(), pod.steering(), &without.nodes().set_of([slot]));
            findings.extend(windows.map(|remark| remark.about(object)));
        }
        let not_checked = [not_checked::of_cluster(without), self.score_gaps(pod)].concat();
        Ok(WorkloadReport {
            verdict: Verdict::unless(&not_checked).into_str().to_owned(),
            placeable: 1,
            pools: reports::open_pools(&branch, &fit, &self.pools)?,
            not_checked: reports::not_checked(not_checked),
            ..reports::first_replica(&branch, &fit, self.detail)?
        })
    }

    fn why_here(&self, cluster: &Cluster, fit: &Fit, slot: Slot) -> String {
        let node = cluster.nodes().node(slot);
        let ranking = reports::ranking(cluster, fit, self.branch.policy);
        let total = ranking.scores(slot).total();
        let better: usize = ranking.tiers().take_while(|(score, _)| *score > total).map(|(_, slots)| slots.len()).sum();
        let preferences = reports::preferences(fit.pod(), self.branch.policy, node);
        let made_of = if preferences.is_empty() { String::new() } else { format!(" ({})", listing(preferences, 5)) };
        let standing = match better {
            0 => "and none scores higher".to_owned(),
            _ => format!("and {} would score higher", count(better, "node")),
        };
        let standing = standing + &self.by_all_scores(cluster, fit, slot, better > 0);
        let waiting = if fit.pod().has_started {
            ""
        } else {
            ". It has a node, so if it stays Pending the cause is its image, volumes or init containers"
        };
        let (node, nodes) = (&node.name, count(fit.feasible().len(), "node"));
        format!("it is on {node}, one of {nodes} that it fits; that node scores {total}{made_of}, {standing}{waiting}")
    }

    /// What the other plugins make of `slot` today. It `is_outranked` by the two that steer.
    fn by_all_scores(&self, cluster: &Cluster, fit: &Fit, slot: Slot, is_outranked: bool) -> String {
        if fit.rules() == Rules::Node {
            return if is_outranked { ": other scores can outvote a preference, or they were full then" } else { "" }
                .to_owned();
        }
        let scoring = Scoring::new(cluster, fit, &fit.feasible(), self.branch.policy);
        match scoring.outvoted(cluster.nodes(), slot) {
            Some(outvoted) => format!(". {}", scores::outvoted(cluster.nodes(), &outvoted)),
            None if is_outranked && scoring.count_above(slot) == 0 => format!(
                ". The profile {} does not score that preference, so no node comes before this one",
                cluster.profile_of(&fit.pod().spec).name
            ),
            None if is_outranked => format!(
                ". No other score outvotes that today, when {} would come before this one; they may have been full or absent then",
                count(scoring.count_above(slot), "node")
            ),
            None => String::new(),
        }
    }
}

fn lacks_only_claimed_devices(cluster: &Cluster, fit: &Fit, slot: Slot) -> bool {
    let is_unlisted = |cause: &Cause| matches!(cause, Cause::NodeResourcesFit(short) if cluster.nodes().node(slot).allocatable(&short.resource) == 0);
    not_checked::of_refusal(cluster, fit).is_some() && fit.causes(cluster, slot).iter().all(is_unlisted)
}

fn trial(branch: &Branch<'_>, pod: Arc<Pod>) -> Evaluation {
    let next = branch.fork().fit(pod);
    let (feasible, placeable) = (next.feasible(), next.would_bind().into());
    Evaluation { cluster: branch.cluster().clone(), feasible, placeable, next }
}
