//! What the autoscalers would do for a pod that is Pending.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::api::latest::{Fix, ScaleUp};
use crate::diagnose::fix::{Owned, Refused, scale_up_fixes};
use crate::diagnose::scale_up::{Account, ScaleUpOutcome, is_in_doubt, unread_pools};
use crate::index::Slot;
use crate::model::{NotChecked, Pod};
use crate::place::Fit;
use crate::simulate::{self, Batch, Branch, Launch, Scaling, autoscaler};

pub(super) struct Scaled<'a> {
    before: Branch<'a>,
    after: Branch<'a>,
    slot: Option<Slot>,
    launches: Vec<Launch>,
}

impl<'a> Scaled<'a> {
    /// A fork that has the nodes which are on their way, with the Pending pods that get room there.
    pub fn start(branch: &Branch<'a>, scaling: &Scaling) -> Branch<'a> {
        let mut start = branch.with_scaling(Some(scaling.clone()));
        autoscaler::serve_pending(&mut start, false);
        start
    }

    pub fn new(start: &Branch<'a>, pod: &Arc<Pod>) -> Self {
        let (cluster, mut before) = (start.cluster(), start.fork());
        let arriving = cluster.pods().get(&pod.key()).and_then(|pod| cluster.slot_under(pod));
        before.evict(&pod.key());
        let mut after = before.fork();
        let slot = arriving.or_else(|| place(&mut after, Arc::clone(pod)));
        let arrivals = start.scale_ups.launches.iter().filter(|launch| Some(launch.slot) == slot);
        let launches = arrivals.chain(&after.scale_ups.launches).cloned().collect();
        Self { before, after, slot, launches }
    }

    pub fn has_node(&self) -> bool {
        self.slot.is_some()
    }

    pub fn report(&self, not_checked: &mut Vec<NotChecked>) -> Option<ScaleUp> {
        let (cluster, scaling, log) = (self.after.cluster(), self.after.scaling()?, &self.after.scale_ups);
        let outcome = if self.slot.is_none() {
            not_checked.extend(unread_pools(cluster));
            ScaleUpOutcome::of_refusal(cluster, &log.answers)
        } else if is_in_doubt(not_checked, false) {
            ScaleUpOutcome::Unknown
        } else {
            ScaleUpOutcome::Yes
        };
        let account =
            Account { cluster, scaling, launches: &self.launches, answers: &log.answers, slots: self.slot.as_slice() };
        Some(account.report(outcome, self.slot.is_some().into()))
    }

    pub fn fixes(&self, owned: &Owned<'_>, next: &Fit) -> Vec<Fix> {
        let Self { before, after, slot: None, .. } = self else { return Vec::new() };
        let place =
            |object: &Json, branch: &mut Branch<'_>| Some(place(branch, owned.pod_from(object)?).is_some().into());
        let refused = Refused { before, after, next, answers: &after.scale_ups.answers, placeable: 0, place: &place };
        owned.with_subject(|subject| scale_up_fixes(subject, &refused))
    }
}

fn place(branch: &mut Branch<'_>, pod: Arc<Pod>) -> Option<Slot> {
    simulate::start(branch, Batch::probe(pod, 1)).ok()?.members.first()?.slot
}
