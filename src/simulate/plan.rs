//! One change after another. What a step leaves undone, the controllers and the scheduler take up again in the next.

use std::sync::Arc;

use super::allowance::Cancelled;
use super::change::{Change, Scene};
use super::controllers::job::FailedPods;
use super::controllers::target::{Renewal, Target};
use super::controllers::{daemon_set, reconcile};
use super::outcome::{Fate, Outcome, Stranded};
use super::successor;
use crate::index::{Cluster, Slot};
use crate::kinds::Kind;
use crate::model::{Key, Name, Owner, Pod, Workload};

/// What earlier steps have left undone.
#[derive(Clone, Default)]
pub struct Backlog {
    /// The pods that have left, and whose replacements have no node.
    owed: Vec<Arc<Pod>>,
    jobs: FailedPods,
    /// The workloads that were applied, scaled or restarted.
    pub targets: Vec<Target>,
}

impl Backlog {
    pub fn owed(&self) -> u32 {
        self.owed.len() as u32
    }

    /// From here on its controller counts the workload's pods by itself, so none is owed.
    pub fn aim_at(&mut self, cluster: &Cluster, workload: &Workload, renewal: Option<Renewal>) -> &Target {
        let owner = workload.as_owner();
        let is_its = |namespace: &Name, other: Owner| *namespace == workload.namespace && other == owner;
        self.owed.retain(|pod| !is_its(&pod.namespace, cluster.top_owner(pod)));
        let position = self.targets.iter().position(|own| is_its(&own.workload.namespace, own.workload.as_owner()));
        let earlier = position.map(|position| self.targets.remove(position));
        self.targets.push(Target::new(cluster, workload, renewal, earlier));
        &self.targets[self.targets.len() - 1]
    }
}

impl<'a> Scene<'a> {
    /// Like `change_nodes`, on a branch that names its pods. The new backlog still has the targets that this step has met.
    pub fn step(
        &self,
        slots: &[Slot],
        change: Change,
        backlog: &'a Backlog,
    ) -> Result<(Outcome<'a>, Backlog), Cancelled> {
        let may_gain_daemons = matches!(change, Change::Edit(_) | Change::Add { .. });
        let mut replay = self.play(slots, change, &backlog.owed, backlog.jobs.clone())?;
        let mut targets = backlog.targets.clone();
        targets.retain(|target| !target.is_met() || target.is_new());
        if may_gain_daemons {
            let after = replay.after().cluster();
            for workload in daemon_set::left_short(self.before.cluster().nodes(), after) {
                if targets.iter().all(|own| own.workload.id() != workload.id()) {
                    targets.push(Target::new(after, workload, None, None));
                }
            }
        }
        // One workload may give back the room or the quota that another waits for.
        for turn in 0..2 {
            for target in targets.iter_mut().filter(|target| turn == 0 || !target.is_met()) {
                let fewest = target.fewest_ready.filter(|_| turn > 0);
                reconcile::run(&mut replay, target)?;
                target.fewest_ready = target.fewest_ready.into_iter().chain(fewest).min();
            }
        }
        replay.replace_victims()?;
        if !targets.is_empty() {
            self.schedule_pending(&mut replay)?;
        }
        replay.try_placing(&Vec::from_iter(0..backlog.owed.len()))?;
        let jobs = replay.failed_pods().clone();
        let mut outcome = replay.finish();
        let before = self.before.cluster();
        let is_managed = |pod: &Pod| {
            let owner = before.top_owner(pod);
            targets.iter().any(|own| own.workload.namespace == pod.namespace && own.workload.as_owner() == owner)
        };
        let mut owed = Vec::new();
        for departure in outcome.departures.iter().filter(|departure| matches!(departure.fate, Fate::Stranded(_))) {
            let pod = departure.pod;
            if !pod.is_owned_by(Kind::DaemonSet.as_str()) && !is_managed(pod) {
                // One that was bound and cannot attach its disk is tried afresh.
                if matches!(departure.fate, Fate::Stranded(Stranded::DiskIsHeld(_))) {
                    outcome.after.evict(&Key::new(&pod.namespace, &successor::name_after(pod)));
                }
                owed.push(Arc::new(pod.clone()));
            }
        }
        for (namespace, job) in jobs.failed_jobs().keys() {
            for pod in outcome.after.cluster().pods_of(namespace, job) {
                outcome.after.evict(&pod.key());
            }
            owed.retain(|pod| (&pod.namespace, pod.owner.as_ref()) != (namespace, Some(job)));
        }
        Ok((outcome, Backlog { owed, jobs, targets }))
    }
}
