//! Applying a workload: its controller makes all its replicas, in place of those that it already has.

use std::sync::Arc;

use super::daemon_set::{self, DaemonNodes};
use crate::admit::{self, Refusal, Replica};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::PersistentVolumeClaim;
use crate::model::{Key, Name, NotChecked, Pod, Volume, Workload, WorkloadKind};
use crate::place::certainty::is_order_free;
use crate::place::{Fit, not_checked};
use crate::simulate::branch::{Branch, Origin};
use crate::simulate::cancel::Cancelled;
use crate::simulate::scheduler::{Order, Scheduler};

/// How to apply one workload of an input.
#[derive(Clone, Copy)]
pub struct Apply {
    /// The workload's in the input, which keeps the names of its pods apart from the others'.
    pub position: usize,
    pub order: Order,
    /// Some workload of the input may tell one pod of a StatefulSet or an Indexed Job from another.
    pub reads_identity: bool,
}

/// Why a workload was not applied to the end.
pub enum Interruption {
    Cancelled,
    /// The API server would not create one of its pods.
    Refused(Vec<Refusal>),
}

impl From<Cancelled> for Interruption {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

/// What a workload already has in the cluster.
#[derive(Clone, Debug, Default)]
pub struct Deployed {
    /// Its pods that hold a node and are not on their way out.
    pub running: Vec<Arc<Pod>>,
    /// The cluster has another template for it.
    pub is_changed: bool,
    /// The running pods come from this very template, so they stay.
    pub is_current: bool,
    /// The hash that its pods carry or would carry.
    pub revision: String,
    /// The input suspends it, so that its controller makes no pod.
    pub is_idle: bool,
    replicas: Option<u32>,
}

impl Deployed {
    pub fn of(cluster: &Cluster, workload: &Workload) -> Self {
        let owner = workload.as_owner();
        let mut pods = cluster.pods_of(&workload.namespace, &owner);
        pods.retain(|pod| !pod.is_terminating);
        let existing = cluster.catalog().workload(&workload.namespace, &owner);
        let is_same =
            existing.filter(|_| !workload.digest.is_empty()).map(|existing| existing.digest == workload.digest);
        let has_pods = !pods.is_empty();
        let is_rolling = pods.windows(2).any(|pair| pair[0].revision() != pair[1].revision());
        let is_current = is_same == Some(true) && !is_rolling;
        Self {
            revision: pods
                .first()
                .and_then(|pod| pod.revision())
                .filter(|_| is_current)
                .unwrap_or(Replica::FIRST.revision)
                .to_owned(),
            running: pods.into_iter().filter(|pod| cluster.slot_under(pod).is_some()).collect(),
            is_changed: is_same == Some(false),
            is_current,
            // A Deployment that is paused still scales the ReplicaSets that it has.
            is_idle: workload.is_suspended && (workload.job.is_some() || (existing.is_none() && !has_pods)),
            replicas: existing.and_then(|existing| existing.replicas),
        }
    }

    /// Whether applying the input starts a rollout.
    pub fn is_updated(&self) -> bool {
        self.is_changed && !self.running.is_empty()
    }
}

/// The outcome for one workload.
#[derive(Clone, Debug)]
pub struct Placed {
    pub deployed: Deployed,
    pub replicas: u32,
    /// Its pods in the branch: those that stay, and the new ones.
    pub pods: Vec<Key>,
    /// Where the new ones went.
    pub slots: Vec<Slot>,
    /// For the first replica that is left over, or else as the last one left it.
    pub next: Fit,
    pub daemon: Option<DaemonPlacement>,
    pub is_order_free: bool,
    pub not_checked: Vec<NotChecked>,
}

impl Placed {
    pub fn placeable(&self) -> u32 {
        self.replicas.min(self.pods.len() as u32)
    }

    pub fn is_complete(&self) -> bool {
        self.placeable() == self.replicas
    }
}

#[derive(Clone, Debug)]
pub struct DaemonPlacement {
    /// The nodes that should have a pod.
    pub wanted: SlotSet,
    /// Those of them that get none.
    pub pending: SlotSet,
}

impl Apply {
    pub fn run(self, branch: &mut Branch<'_>, workload: &Workload) -> Result<Placed, Interruption> {
        let deployed = Deployed::of(branch.cluster(), workload);
        let first = create(branch, workload, &deployed, 0)?;
        let replicas = if deployed.is_idle { 0 } else { workload.replicas.or(deployed.replicas).unwrap_or(1) };
        let is_daemon = workload.kind == WorkloadKind::DaemonSet;
        let staying = match (deployed.is_current, is_daemon) {
            (false, _) => 0,
            (true, true) => usize::MAX,
            (true, false) => replicas as usize,
        };
        let pods: Vec<Key> = deployed.running.iter().take(staying).map(|pod| pod.key()).collect();
        let mut vacated = Vec::new();
        // Suspending a CronJob leaves the Jobs that it has started.
        let keeps_all = deployed.is_idle && workload.kind == WorkloadKind::CronJob;
        for pod in branch.cluster().pods_of(&workload.namespace, &workload.as_owner()) {
            if !keeps_all && pods.binary_search(&pod.key()).is_err() {
                vacated.extend(branch.cluster().slot_under(&pod));
                branch.evict(&pod.key());
            }
        }
        let mut placed = Placed {
            deployed,
            replicas,
            pods,
            slots: Vec::new(),
            next: branch.fit(first),
            daemon: None,
            is_order_free: true,
            not_checked: Vec::new(),
        };
        if is_daemon {
            self.place_daemons(branch, workload, &mut placed)?;
        } else {
            self.place_replicas(branch, workload, vacated, &mut placed)?;
        }
        Ok(placed)
    }

    /// Each replica goes back to one of the `vacated` nodes, if it can.
    fn place_replicas(
        self,
        branch: &mut Branch<'_>,
        workload: &Workload,
        vacated: Vec<Slot>,
        placed: &mut Placed,
    ) -> Result<(), Interruption> {
        let (first, runs) = (Arc::clone(placed.next.pod()), self.runs(branch.cluster(), workload, placed));
        let mut vacated = vacated.into_iter();
        for &(index, length) in &runs {
            let pod = if index == 0 { Arc::clone(&first) } else { create(branch, workload, &placed.deployed, index)? };
            let mut scheduler = Scheduler::new(branch, pod, self.order);
            let wanted = if runs.len() > 1 { placed.replicas } else { length };
            placed.is_order_free &= is_order_free(scheduler.cluster(), scheduler.fit(), wanted);
            placed.not_checked.extend(not_checked::of_fit(scheduler.cluster(), scheduler.fit()));
            let mut left = length;
            while left > 0 {
                scheduler.branch().go_on()?;
                let Some(slot) = scheduler.schedule(Some(self.next_name(placed)), vacated.next()) else { break };
                self.record(placed, workload, slot);
                left -= 1;
            }
            // Replicas that differ can take each other's nodes, unless this one never had any.
            placed.is_order_free &= runs.len() == 1 || left == 0 || scheduler.fit().allowed().is_empty();
            if left > 0 || placed.is_complete() {
                placed.next = scheduler.into_fit();
            }
            if left > 0 && workload.starts_in_order {
                break;
            }
        }
        Ok(())
    }

    fn place_daemons(self, branch: &mut Branch<'_>, workload: &Workload, placed: &mut Placed) -> Result<(), Cancelled> {
        let (cluster, pod) = (branch.cluster(), Arc::clone(placed.next.pod()));
        let nodes = cluster.nodes();
        let held = nodes.set_of(placed.pods.iter().filter_map(|key| cluster.slot_under(cluster.pods().get(key)?)));
        let mut wanted = DaemonNodes::new(nodes, &workload.template.spec).should_run;
        wanted.union_with(&held);
        placed.not_checked = not_checked::of_fit(cluster, &placed.next);
        let (missing, mut pending) = (nodes.first_by_name(&wanted.without(&held), usize::MAX), nodes.none());
        daemon_set::for_each_node(branch, &pod, missing, |scheduler, slot| {
            if daemon_set::bind(scheduler, slot, || Some(self.next_name(placed))) {
                self.record(placed, workload, slot);
            } else {
                pending.insert(slot);
            }
        })?;
        placed.replicas = wanted.len() as u32;
        placed.next = branch.fit(pod);
        placed.daemon = Some(DaemonPlacement { wanted, pending });
        Ok(())
    }

    /// A name that no real pod can have.
    fn next_name(self, placed: &Placed) -> Name {
        smol_str::format_smolstr!("#{}-{}", self.position, placed.slots.len() + 1)
    }

    fn record(self, placed: &mut Placed, workload: &Workload, slot: Slot) {
        placed.pods.push(Key { namespace: workload.namespace.clone(), name: self.next_name(placed) });
        placed.slots.push(slot);
    }

    /// The replicas still to place, as runs of pods that are alike: the index of the first, and how many.
    fn runs(self, cluster: &Cluster, workload: &Workload, placed: &Placed) -> Vec<(u32, u32)> {
        let missing = placed.replicas - placed.placeable();
        let all_differ =
            (self.reads_identity && workload.has_indexed_pods()) || admit::has_own_placement(cluster, workload);
        if workload.kind != WorkloadKind::StatefulSet && !all_differ {
            return Vec::from_iter((missing > 0).then_some((0, missing)));
        }
        let mut runs: Vec<(u32, u32)> = Vec::new();
        let mut last_stood_alone = true;
        for index in 0..placed.replicas {
            let name = admit::stateful_name(workload, index);
            if placed.pods.binary_search(&Key::new(&workload.namespace, &name)).is_ok() {
                continue;
            }
            let has_claim = |claim: Volume| matches!(claim, Volume::FutureClaim(name) if cluster.catalog().get::<PersistentVolumeClaim>(&workload.namespace, &name).is_some());
            let stands_alone = all_differ || admit::stateful_claims(workload, &name).any(has_claim);
            match runs.last_mut() {
                Some((_, length)) if !stands_alone && !last_stood_alone => *length += 1,
                _ => runs.push((index, 1)),
            }
            last_stood_alone = stands_alone;
        }
        runs
    }
}

fn create(branch: &Branch<'_>, workload: &Workload, deployed: &Deployed, index: u32) -> Result<Arc<Pod>, Interruption> {
    match branch.create_pod(workload, Replica { index, revision: &deployed.revision }, Origin::Input) {
        Ok(new) => Ok(new.pod),
        Err(refused) => Err(Interruption::Refused(refused.refusals)),
    }
}
