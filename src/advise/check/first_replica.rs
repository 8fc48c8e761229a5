//! A workload's first replica, with the rest of the input and its own deployed pods left out.

use crate::admit::Refusal;
use crate::model::{NotChecked, Workload};
use crate::place::{Fit, not_checked};
use crate::simulate::Branch;
use crate::simulate::workloads::Deployed;

pub(super) struct FirstReplica<'a> {
    pub branch: Branch<'a>,
    pub fit: Fit,
    pub not_checked: Vec<NotChecked>,
    /// Why the API server would not make it, however much room its quotas have.
    pub refusals: Vec<Refusal>,
    /// The workload runs as the input has it, so it may need no new pod.
    pub is_deployed: bool,
}

impl<'a> FirstReplica<'a> {
    pub fn new(base: &Branch<'a>, workload: &Workload) -> Self {
        let deployed = Deployed::of(base.cluster(), workload);
        let new = deployed.create_pod(base, workload, 0);
        let mut branch = base.without_pods_of(workload);
        let fit = branch.fit(new.pod);
        let not_checked = [new.not_checked, not_checked::of_fit(branch.cluster(), &fit)].concat();
        let is_deployed = deployed.is_current && !deployed.running.is_empty();
        Self { branch, fit, not_checked, refusals: new.refusals, is_deployed }
    }
}
