//! The report on one workload, as it is being made.

use super::first_replica::FirstReplica;
use super::remarks;
use crate::api::latest::WorkloadReport;
use crate::diagnose::scores;
use crate::diagnose::{Code, Remark, Severity, Verdict, limits, reports};
use crate::index::Cluster;
use crate::lint::Entry;
use crate::model::words::count;
use crate::model::{NotChecked, Rule, Workload};
use crate::place::certainty::EarlierReplicas;
use crate::place::{Policy, not_checked};
use crate::simulate::rollout::{Placed, place};
use crate::simulate::{Attachment, Branch, Cancelled, Order, Phase};

#[derive(Default)]
pub(super) struct Draft {
    pub report: WorkloadReport,
    pub remarks: Vec<Remark>,
    pub not_checked: Vec<NotChecked>,
    /// How it is placed where autoscalers have added nodes.
    pub scaled: Option<Placed>,
}

/// One workload, placed on the nodes that there are and with nobody evicted.
pub(super) struct Baseline<'r, 'a> {
    pub workload: &'r Workload,
    pub first: &'r FirstReplica<'r>,
    pub before: &'r Branch<'a>,
    pub after: &'r Branch<'a>,
    pub placed: &'r Placed,
}

pub(super) struct Placement {
    pub placed: Placed,
    /// The same where autoscalers have added nodes, if any pod had asked for one by then.
    pub scaled: Option<Placed>,
}

pub(super) struct Checked {
    pub report: WorkloadReport,
    pub remarks: Vec<Remark>,
    pub placement: Option<Placement>,
}

impl Draft {
    /// All that placing the replicas shows, on the nodes that there are and with nobody evicted.
    pub fn add_placement(
        &mut self,
        baseline: &Baseline<'_, '_>,
        earlier: &mut EarlierReplicas,
    ) -> Result<(), Cancelled> {
        let Baseline { workload, first, before, after, placed } = *baseline;
        let (cluster, settled) = (after.cluster(), &placed.settled);
        self.not_checked.extend(settled.not_checked.iter().cloned());
        (self.report.replicas, self.report.placeable) = (placed.replicas, placed.placeable());
        let is_contested = !placed.has_nothing_to_place()
            && earlier.could_matter(cluster, &placed.next, &settled.slots, !placed.lacks_nodes);
        self.report.placeable_exact = !settled.depends_on_order && !is_contested;
        earlier.record(&placed.next, &settled.slots, self.report.placeable_exact);
        if !self.report.placeable_exact {
            self.add_order_dependence(before, workload, placed)?;
        }
        self.add_attachment(cluster, placed);
        self.remarks.extend(remarks::refusals(workload, &settled.refusals));
        self.remarks.extend(remarks::injected(workload, placed));
        self.remarks.extend(remarks::autoscaled(cluster, workload, placed));
        let has_scoring_extender = not_checked::extenders(cluster, first.fit.pod()).any(|extender| extender.scores);
        if *before.policy == Policy::default() && !has_scoring_extender {
            self.remarks.extend(scores::outvoted_replicas(cluster.nodes(), &settled.outvoted, placed.replicas));
        }
        Ok(())
    }

    /// Tries the two most lopsided orders. If one of them strands replicas, "fits" would be a guess.
    fn add_order_dependence(
        &mut self,
        before: &Branch<'_>,
        workload: &Workload,
        placed: &Placed,
    ) -> Result<(), Cancelled> {
        const FIRST_PICKS: &str = "on the nodes that the scheduler picks first";
        let mut remark = |how: String| {
            self.remarks.push(Remark::new(Code::OrderDependent, "", format!("how many replicas fit {how}")));
        };
        if !placed.settled.depends_on_order {
            remark("may depend on where the scheduler puts the workloads before this one".to_owned());
            return Ok(());
        }
        let (mut fewest, mut most) = (placed.placeable(), placed.placeable());
        for order in [Order::First, Order::Last] {
            let other = place(&mut before.fork().in_order(order), workload)?.placeable();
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

    pub fn add_attachment(&mut self, cluster: &Cluster, placed: &Placed) {
        const ADVICE: &str =
            "give each replica a claim of its own, use ReadWriteMany, or keep the pods together by pod affinity";
        match &placed.settled.attachment {
            Attachment::Sure => return,
            Attachment::Blocked(disk) => {
                // FindPodVolumes holds every pod to the claim's selected node until the volume is there.
                let race = if disk.is_unmade {
                    " (while a WaitForFirstConsumer volume is being made, the scheduler may keep them together until one is replaced)"
                } else {
                    ""
                };
                let message = format!(
                    "{} would go to other nodes{race}: {}; {ADVICE}",
                    count(
                        placed.rollout.members().filter(|member| member.phase == Phase::AwaitsDisk).count(),
                        "replica"
                    ),
                    limits::disk(cluster, disk)
                );
                self.remarks.push(Remark::new(Code::MultiAttach, "", message));
            }
            Attachment::ByChance(disk) => {
                let message = format!("{}, and nothing keeps this one there; {ADVICE}", limits::disk(cluster, disk));
                self.remarks.push(Remark::new(Code::MultiAttach, "", message).with_severity(Severity::Warning));
                let message = format!("it starts only if the scheduler picks the node that has claim {}", disk.claim);
                self.not_checked.push(NotChecked::new(Rule::MultiAttach, message));
            }
        }
        self.report.placeable_exact = false;
    }

    pub fn finish(self, entry: &Entry, verdict: Verdict, placement: Option<Placement>) -> Checked {
        let (workload, place) = (&entry.workload, entry.source.place(entry.tree.line));
        let report = WorkloadReport {
            kind: workload.kind.as_ref().to_owned(),
            namespace: workload.namespace.to_string(),
            name: entry.name(),
            verdict: verdict.into_str().to_owned(),
            not_checked: reports::not_checked(self.not_checked),
            file: Some(place.file.to_owned()),
            line: Some(place.line),
            source: place.template.map(str::to_owned),
            ..self.report
        };
        Checked { report, remarks: self.remarks, placement }
    }
}

impl Checked {
    /// For a hook that this install or upgrade does not run.
    pub fn excuse(&mut self) {
        if matches!(Verdict::of(&self.report), Some(Verdict::Fits | Verdict::Unknown)) {
            return;
        }
        let message = "it could not run now, but this install or upgrade does not wait for the hook";
        self.report.not_checked.extend(reports::not_checked(vec![NotChecked::new(Rule::Hook, message)]));
        Verdict::Unknown.into_str().clone_into(&mut self.report.verdict);
        for remark in &mut self.remarks {
            remark.severity = remark.severity.max(Severity::Warning);
        }
    }
}
