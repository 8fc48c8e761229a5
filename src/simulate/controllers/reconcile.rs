//! A workload's controller at work, after the workload has been applied, scaled or restarted. It goes as far as it can,
//! and on from there once there is room.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::daemon_set::{self, DaemonNodes};
use super::deployed::Deployed;
use super::horizontal_pod_autoscaler::Limit;
use super::stateful_set::ordinal;
use crate::admit::quota;
use crate::index::{Cluster, Slot};
use crate::kinds::Kind;
use crate::model::{Name, Pod, Strategy, Workload, WorkloadKind};
use crate::place::not_checked;
use crate::simulate::allowance::Cancelled;
use crate::simulate::autoscaler;
use crate::simulate::outcome::{Arrival, Doubt};
use crate::simulate::replay::Replay;
use crate::simulate::scheduler::{Attachment, Scheduler};

/// What a controller has been asked for, and has yet to bring about.
#[derive(Clone)]
pub struct Target {
    pub workload: Arc<Workload>,
    /// For a DaemonSet, the nodes that should have a pod.
    pub replicas: u32,
    deployed: Deployed,
    is_new: bool,
    /// The pods of the old template, each by its `identity`.
    outdated: HashSet<Name>,
    /// From the latest try: how many pods it lacks, what stops the next, and a node that would do for that but is full.
    pub missing: u32,
    pub limit: Option<Limit>,
    pub full_node: Option<Name>,
    /// The fewest pods that were Ready during that try, if it replaced any.
    pub fewest_ready: Option<u32>,
}

impl Target {
    /// `cluster` has yet to store `workload`. With a `revision` its pods are replaced, as for a restart.
    pub fn new(cluster: &Cluster, workload: &Workload, revision: Option<String>) -> Self {
        let mut deployed = Deployed::of(cluster, workload);
        let rolls = match workload.kind {
            WorkloadKind::Deployment => !workload.is_suspended,
            WorkloadKind::StatefulSet => workload.rolling_update.is_some(),
            WorkloadKind::DaemonSet => workload.strategy != Strategy::Replace,
            WorkloadKind::Custom(_) => true,
            _ => false,
        };
        let partition = workload.rolling_update.as_ref().and_then(|update| update.partition).unwrap_or(0);
        let is_rolled = |pod: &&Arc<Pod>| {
            rolls && revision.is_some() && ordinal(pod).saturating_sub(workload.first_ordinal) >= partition
        };
        let outdated = deployed.running.iter().filter(is_rolled).map(|pod| identity(pod)).collect();
        deployed.revision = revision.unwrap_or(deployed.revision);
        let workload = Arc::new(Workload { replicas: Some(deployed.replicas), ..workload.clone() });
        Self {
            workload,
            replicas: deployed.replicas,
            deployed,
            is_new: true,
            outdated,
            missing: 0,
            limit: None,
            full_node: None,
            fewest_ready: None,
        }
    }

    /// Scaling a workload does not end the update that it is in the middle of.
    pub fn continuing(mut self, earlier: &Self) -> Self {
        if self.outdated.is_empty() && !earlier.outdated.is_empty() {
            (self.outdated, self.deployed.revision) = (earlier.outdated.clone(), earlier.deployed.revision.clone());
        }
        self
    }

    /// Whether its controller has yet to look at it.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub fn is_met(&self) -> bool {
        self.missing == 0 && self.outdated.is_empty()
    }

    pub fn outdated(&self) -> usize {
        self.outdated.len()
    }
}

/// What a pod has in common with those that replace it when it is evicted.
pub fn identity(pod: &Pod) -> Name {
    match &pod.node {
        Some(node) if pod.is_owned_by(Kind::DaemonSet.as_str()) => node.clone(),
        _ => pod.name.split('#').next().unwrap_or_default().into(),
    }
}

pub(in crate::simulate) fn run(replay: &mut Replay<'_>, target: &mut Target) -> Result<(), Cancelled> {
    let mut pods = replay.after().cluster().pods_of_workload(&target.workload);
    pods.retain(|pod| !pod.is_terminating);
    // A Pending pod is made again if it is still wanted.
    for pending in pods.extract_if(.., |pod| pod.node.is_none()) {
        replay.after_mut().evict(&pending.key());
    }
    let present: HashSet<Name> = pods.iter().map(|pod| identity(pod)).collect();
    target.outdated.retain(|pod| present.contains(pod));
    (target.limit, target.full_node, target.fewest_ready, target.is_new) = (None, None, None, false);
    let ready = pods.iter().filter(|pod| pod.is_ready).count() as u32;
    let mut controller = Controller { replay, target, ready };
    match controller.target.workload.kind {
        WorkloadKind::StatefulSet => controller.stateful_set(pods),
        WorkloadKind::DaemonSet => controller.daemon_set(pods),
        _ => controller.replica_sets(pods),
    }
}

struct Controller<'r, 'a> {
    replay: &'r mut Replay<'a>,
    target: &'r mut Target,
    /// How many pods were Ready when it began.
    ready: u32,
}

impl Controller<'_, '_> {
    /// A Deployment's rolling update. Scaling is the same with no old pods, and `Recreate` with none that may stay.
    fn replica_sets(&mut self, mut pods: Vec<Arc<Pod>>) -> Result<(), Cancelled> {
        self.sort_for_deletion(&mut pods);
        let (mut old, mut new): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| self.target.outdated.contains(&identity(pod)));
        let replicas = self.target.replicas;
        let (surge, unavailable) = match self.target.workload.strategy {
            Strategy::Replace => (0, replicas),
            Strategy::Rolling { max_surge, max_unavailable } => {
                let surge = max_surge.rounded_up(replicas);
                (surge, max_unavailable.rounded_down(replicas).max(u32::from(surge == 0)))
            }
        };
        for pod in new.split_off(new.len().min(replicas as usize)) {
            self.delete(&pod);
        }
        let (mut updated, least) = (new.len() as u32, replicas.saturating_sub(unavailable));
        let mut is_first_turn = true;
        loop {
            // Old pods that may leave do so at once, before the scheduler has seen a new one.
            let ready_old = old.iter().filter(|pod| pod.is_ready).count() as u32;
            let leaving = old.split_off(ready_old.min(least.saturating_sub(updated)) as usize);
            let has_deleted = !leaving.is_empty();
            for pod in leaving {
                self.delete(&pod);
                self.note_ready(least);
            }
            if !std::mem::take(&mut is_first_turn) && !has_deleted {
                break;
            }
            let allowed = replicas.min(replicas.saturating_add(surge).saturating_sub(old.len() as u32));
            updated += self.create(updated, allowed.saturating_sub(updated), None)?;
        }
        self.target.missing = replicas.saturating_sub(updated + old.len() as u32);
        Ok(())
    }

    /// Those that go first come last, as upstream's ActivePodsWithRanks has them. Chance decides among equals.
    fn sort_for_deletion(&self, pods: &mut [Arc<Pod>]) {
        let (mut seen, order) = (HashMap::<Option<Name>, u32>::default(), self.replay.after().order());
        for pod in pods.iter() {
            *seen.entry(pod.node.clone()).or_default() += 1;
        }
        pods.sort_by_cached_key(|pod| {
            (Reverse(pod.is_ready), seen[&pod.node], pod.start_time.unwrap_or(i64::MAX), order.rank_of(&pod.name))
        });
    }

    fn stateful_set(&mut self, pods: Vec<Arc<Pod>>) -> Result<(), Cancelled> {
        let (workload, replicas) = (Arc::clone(&self.target.workload), self.target.replicas);
        let index_of = |pod: &Pod| ordinal(pod).wrapping_sub(workload.first_ordinal);
        let mut by_index: HashMap<u32, Arc<Pod>> = pods.into_iter().map(|pod| (index_of(&pod), pod)).collect();
        let (mut missing, mut is_waiting) = (0, false);
        for index in 0..replicas {
            let is_held_up = is_waiting && workload.starts_in_order;
            let is_ready = match by_index.get(&index) {
                Some(pod) => pod.is_ready,
                None if !is_held_up && self.create(index, 1, None)? == 1 => true,
                None => {
                    missing += 1;
                    false
                }
            };
            is_waiting |= !is_ready;
        }
        if !(is_waiting && workload.starts_in_order) {
            let mut extra = Vec::from_iter(by_index.extract_if(|index, _| *index >= replicas));
            extra.sort_unstable_by_key(|(index, _)| Reverse(*index));
            extra.iter().for_each(|(_, pod)| self.delete(pod));
        }
        // One at a time, from the top, and only while all the others are Ready.
        for index in (0..replicas).rev().filter(|_| !is_waiting) {
            let Some(pod) = by_index.get(&index).filter(|pod| self.target.outdated.contains(&pod.name)) else {
                continue;
            };
            self.delete(pod);
            self.note_ready(replicas - 1);
            if self.create(index, 1, None)? == 0 {
                missing += 1;
                break;
            }
        }
        self.target.missing = missing;
        Ok(())
    }

    fn daemon_set(&mut self, pods: Vec<Arc<Pod>>) -> Result<(), Cancelled> {
        let (cluster, workload) = (self.replay.after().cluster().clone(), Arc::clone(&self.target.workload));
        let DaemonNodes { mut should_run, should_continue } =
            DaemonNodes::new(cluster.nodes(), &workload.template.spec);
        let mut on_node: HashMap<Slot, Arc<Pod>> = HashMap::default();
        for pod in pods {
            match cluster.slot_under(&pod).filter(|&slot| should_continue.contains(slot)) {
                Some(slot) => drop(on_node.insert(slot, pod)),
                None => self.delete(&pod),
            }
        }
        should_run.extend(on_node.keys().copied());
        let (slots, wanted) = (cluster.nodes().first_by_name(&should_run, usize::MAX), should_run.len() as u32);
        let (surge, unavailable) = match workload.strategy {
            Strategy::Rolling { max_surge, max_unavailable } => {
                (max_surge.rounded_up(wanted), max_unavailable.rounded_up(wanted).max(1))
            }
            Strategy::Replace => (0, 0),
        };
        let (mut missing, mut stuck) = (0, 0);
        for &slot in slots.iter().filter(|slot| !on_node.contains_key(slot)) {
            missing += 1 - self.create(0, 1, Some(slot))?;
        }
        for slot in slots {
            let Some(pod) = on_node.get(&slot).filter(|pod| self.target.outdated.contains(&identity(pod))) else {
                continue;
            };
            if surge == 0 && missing < unavailable {
                self.delete(pod);
                self.note_ready(wanted.saturating_sub(unavailable));
                missing += 1 - self.create(0, 1, Some(slot))?;
            } else if stuck < surge && self.create(0, 1, Some(slot))? == 1 {
                self.delete(pod);
            } else {
                stuck += 1;
            }
        }
        (self.target.replicas, self.target.missing) = (wanted, missing);
        Ok(())
    }

    fn note_ready(&mut self, least: u32) {
        self.target.fewest_ready = Some(least.min(self.ready));
    }

    fn delete(&mut self, pod: &Pod) {
        self.target.outdated.remove(&identity(pod));
        if self.replay.after_mut().evict(&pod.key()).is_some() {
            self.replay.shift(&pod.namespace, self.target.workload.as_owner(), -1);
        }
    }

    /// Makes replica `index` and those like it, up to `count`, as long as they run. Returns how many do.
    fn create(&mut self, index: u32, count: u32, node: Option<Slot>) -> Result<u32, Cancelled> {
        if count == 0 {
            return Ok(0);
        }
        let (workload, diagnose) = (Arc::clone(&self.target.workload), self.replay.diagnose());
        let branch = self.replay.after_mut();
        let mut new = self.target.deployed.create_pod(branch, &workload, index);
        if let Some(refusal) = new.refusals.drain(..).next() {
            self.target.limit = Some(Limit::Quota(refusal.problem));
            return Ok(0);
        }
        let owner = Some(workload.as_owner()).filter(|_| workload.kind != WorkloadKind::Pod);
        let mut pod = Arc::new(Pod { owner, ..Pod::clone(&new.pod) });
        if let Some(slot) = node {
            pod = daemon_set::pinned(&pod, Some(&branch.cluster().nodes().node(slot).name));
        }
        let has_own_name = matches!(workload.kind, WorkloadKind::Pod | WorkloadKind::StatefulSet);
        let names = Vec::from_iter(
            (0..count).map(|_| if has_own_name { pod.name.clone() } else { branch.new_pod_name(&workload) }),
        );
        let order = branch.order();
        let mut scheduler = Scheduler::new(branch, Arc::clone(&pod), order);
        let mut doubts = Vec::from_iter(
            new.not_checked
                .into_iter()
                .chain(not_checked::of_pod(scheduler.cluster(), scheduler.fit()))
                .map(Doubt::NotChecked),
        );
        let (mut bound, mut unstarted, mut limit) = (Vec::new(), None, None);
        for (name, pending) in names.into_iter().zip((1..=count).rev()) {
            scheduler.branch().go_on()?;
            if let Some(refusal) = quota::refusal(scheduler.cluster(), &pod) {
                limit = Some(Limit::Quota(refusal.problem));
                break;
            }
            let Some(slot) = autoscaler::schedule(&mut scheduler, Some(name.clone()), node, pending) else {
                let nodes = scheduler.cluster().nodes();
                let full = nodes.first_by_name(scheduler.fit().allowed(), 1);
                self.target.full_node = full.first().map(|&slot| nodes.node(slot).name.clone());
                limit = Some(Limit::NoNode(diagnose(scheduler.cluster(), scheduler.fit())));
                break;
            };
            let placed = Arc::new(Pod { name, ..Pod::clone(&pod) });
            match scheduler.latest_attachment().clone() {
                Attachment::Sure => {}
                Attachment::Lucky(disk) => doubts.push(Doubt::MayMissDisk(disk)),
                Attachment::Blocked(disk) => {
                    (unstarted, limit) = (Some(placed.key()), Some(Limit::Disk(disk)));
                    break;
                }
            }
            bound.push((placed, slot));
        }
        if let Some(key) = unstarted {
            self.replay.after_mut().evict(&key);
        }
        self.target.limit = limit.or(self.target.limit.take());
        doubts.into_iter().for_each(|doubt| self.replay.doubt(doubt));
        for (pod, slot) in &bound {
            self.replay.arrive(pod, workload.as_owner(), *slot, Arrival::NewReplica);
        }
        Ok(bound.len() as u32)
    }
}
