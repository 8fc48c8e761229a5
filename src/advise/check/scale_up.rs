//! What the autoscalers would do for the workloads of an input.
//!
//! Verdicts are for the nodes that there are. From the first new node on, each workload is also placed on a second
//! branch that has them, so that no two count on the same room or the same limit.

use serde_json::Value as Json;

use super::draft::Draft;
use crate::api::latest::Fix;
use crate::diagnose::Code;
use crate::diagnose::fix::{Refused, Subject, scale_up_fixes};
use crate::diagnose::scale_up::{Account, Outcome, is_in_doubt, unread_pools};
use crate::lint::{self, Entry};
use crate::manifest::Tree;
use crate::model::Workload;
use crate::simulate::controllers::replicas::{Apply, Placed};
use crate::simulate::pools::Obstacle;
use crate::simulate::{Answer, Branch, Cancelled, Order, ScaleUps, Scheduler, autoscaler};

/// One workload, placed on the branch that scales.
pub(super) struct Scaled<'a> {
    pub before: Branch<'a>,
    pub after: Branch<'a>,
    pub placed: Placed,
    pub log: ScaleUps,
}

impl<'a> Scaled<'a> {
    /// `tries_one` asks for a node for a workload that has no replicas now, to see whether it could have any.
    pub fn new(before: Branch<'a>, workload: &Workload, apply: Apply, tries_one: bool) -> Result<Self, Cancelled> {
        let mut after = before.fork();
        let mut placed = apply.run(&mut after, workload)?;
        if let Some(scaling) = after.scaling().filter(|_| placed.daemon.is_some() && (placed.lacks_nodes || tries_one))
        {
            let answer = |pool| Answer { pool, obstacles: vec![Obstacle::DaemonSetPod] };
            let answers = scaling.pools(after.cluster()).ids().map(answer).collect();
            return Ok(Self {
                before,
                after,
                placed,
                log: ScaleUps { answers, is_refused: true, launches: Vec::new() },
            });
        }
        if tries_one {
            let mut scheduler = Scheduler::new(&mut after, placed.next.pod().clone(), Order::Likely);
            placed.slots.extend(autoscaler::schedule(&mut scheduler, None, None, 1));
        }
        let log = after.take_scale_ups();
        Ok(Self { before, after, placed, log })
    }

    pub fn report(&self, workload: &Workload, draft: &mut Draft) {
        let Self { after, placed, log, .. } = self;
        let (cluster, Some(scaling)) = (after.cluster(), after.scaling()) else { return };
        draft.not_checked.extend(placed.not_checked.iter().cloned());
        let uses_old_nodes =
            placed.placeable() as usize > placed.slots.iter().filter(|&&slot| scaling.pool_of(slot).is_some()).count();
        let outcome = if log.is_refused {
            draft.not_checked.extend(unread_pools(cluster));
            Outcome::of_refusal(cluster, &log.answers)
        } else if !placed.is_complete() {
            Outcome::No
        } else if is_in_doubt(&draft.not_checked, uses_old_nodes) {
            Outcome::Unknown
        } else {
            Outcome::Yes
        };
        let account =
            Account { cluster, scaling, launches: &log.launches, answers: &log.answers, slots: &placed.slots };
        draft.report.scale_up = Some(account.report(outcome, placed.placeable()));
        if !log.is_refused && !placed.is_complete() {
            draft.add_attachment(cluster, placed);
            draft.remarks.extend(super::remarks::refusals(workload, &placed.refusals));
        }
        if placed.slots.iter().any(|&slot| scaling.pool_of(slot).is_some()) {
            self.drop_cured_remarks(workload, draft);
        }
    }

    pub fn fixes(&self, entry: &Entry, apply: Apply, subject: &Subject<'_>) -> Vec<Fix> {
        let Self { before, after, placed, log } = self;
        let place = |object: &Json, branch: &mut Branch<'_>| {
            let placed = apply.run(branch, &entry.read_again(&Tree::from_json(object))?).ok()?;
            Some(placed.placeable())
        };
        let refused = Refused {
            before,
            after,
            next: &placed.next,
            answers: &log.answers,
            placeable: placed.placeable(),
            place: &place,
        };
        if log.is_refused { scale_up_fixes(subject, &refused) } else { Vec::new() }
    }

    /// A label that no node has is no mistake if the new nodes have it.
    fn drop_cured_remarks(&self, workload: &Workload, draft: &mut Draft) {
        let is_curable = |code: Code| {
            matches!(code, Code::UnknownLabel | Code::NearMissToleration | Code::AffinityWithoutToleration)
        };
        if draft.remarks.iter().any(|remark| is_curable(remark.code)) {
            let mut branch = self.after.fork();
            for pod in &self.placed.pods {
                branch.evict(pod);
            }
            let fit = branch.fit(self.placed.next.pod().clone());
            let still = lint::against_cluster(branch.cluster(), workload, &fit, &[]);
            let remains = |code: Code, field: &str| still.iter().any(|own| own.code == code && own.field == field);
            draft.remarks.retain(|remark| !is_curable(remark.code) || remains(remark.code, &remark.field));
        }
    }
}
