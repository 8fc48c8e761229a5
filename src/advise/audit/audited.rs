//! One workload as an audit sees it.

use std::rc::Rc;
use std::sync::Arc;

use super::reach::{Reach, Reaches};
use crate::index::SlotSet;
use crate::simulate::Branch;
use crate::simulate::running::RunningWorkload;
use crate::simulate::workloads::successor::Next;

/// A workload, where it runs and where it could.
pub(super) struct AuditedWorkload<'a> {
    pub workload: RunningWorkload<'a>,
    pub next: Next,
    pub hosts: SlotSet,
    pub reach: Rc<Reach>,
}

impl<'a> AuditedWorkload<'a> {
    pub fn new(branch: &Branch<'_>, reaches: &mut Reaches<'_>, workload: RunningWorkload<'a>) -> Option<Self> {
        let cluster = branch.cluster();
        let mut next = workload.next_pod(branch)?;
        if workload.is_daemon_set() && cluster.catalog().workload(&workload.namespace, &workload.owner).is_none() {
            // Its pod names one node, where the template that we lack may have named none.
            Arc::make_mut(&mut Arc::make_mut(&mut next.pod).spec).steering.required = None;
        }
        let reach =
            if workload.is_daemon_set() { reaches.of_daemon_set(&next.pod.spec) } else { reaches.of(&next.pod.spec) };
        Some(Self { hosts: workload.hosts(cluster), workload, next, reach })
    }
}
