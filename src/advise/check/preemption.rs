//! What preemption would do for the workloads of an input.
//!
//! Verdicts are for a cluster where nobody is evicted. From the first victim on, each workload is also placed on a
//! second branch where they are, so that no two count on the same room.

use super::draft::{Baseline, Draft};
use crate::api::latest::Preemption;
use crate::diagnose::preemption::{account, add_victims};
use crate::place::preemption::may_preempt;
use crate::simulate::rollout::place;
use crate::simulate::workloads::daemon_set;
use crate::simulate::{Branch, Cancelled};

impl<'a> Baseline<'_, 'a> {
    /// `with_preemption` is the second branch, once there is one.
    pub fn follow(&self, with_preemption: &mut Option<Branch<'a>>, draft: &mut Draft) -> Result<(), Cancelled> {
        let Self { workload, before, after, placed, .. } = *self;
        // A pod that cannot be scored has feasible nodes, and so never preempts.
        let has_no_node = placed.daemon.is_some() || placed.next.feasible().is_empty();
        let is_hopeful = placed.lacks_nodes && has_no_node && may_preempt(after.cluster(), placed.next.pod());
        if is_hopeful {
            self.add_candidates(draft)?;
        } else if with_preemption.is_none() {
            return Ok(());
        }
        let start = with_preemption.as_ref().unwrap_or(before).fork();
        let mut branch = start.preempting();
        let placeable = place(&mut branch, workload)?.placeable();
        if with_preemption.is_some() || !branch.preemption.log.done.is_empty() {
            *with_preemption = Some(branch.fork());
        }
        let account = account(&start, branch, placeable)?;
        draft.remarks.extend(account.remarks);
        draft.not_checked.extend(account.not_checked);
        let is_affected = with_preemption.is_some() && placeable != placed.placeable();
        draft.report.preemption =
            account.report.or_else(|| is_affected.then(|| Preemption { placeable, ..Preemption::default() }));
        Ok(())
    }

    fn add_candidates(&self, draft: &mut Draft) -> Result<(), Cancelled> {
        let Some(daemon) = &self.placed.daemon else {
            // The rest of `nodes` leaves the other workloads of the input aside, and so does this where it can.
            let (branch, fit) = if self.first.fit.feasible().is_empty() {
                (&self.first.branch, &self.first.fit)
            } else {
                (self.after, &self.placed.next)
            };
            return add_victims(branch, fit, branch.cluster().nodes().all(), &mut draft.report.nodes);
        };
        if draft.report.nodes.is_empty() {
            return Ok(());
        }
        let fit = self.after.fork().fit(daemon_set::pinned(self.placed.next.pod(), None));
        add_victims(self.after, &fit, &daemon.pending, &mut draft.report.nodes)
    }
}
