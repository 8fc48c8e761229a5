//! A workload's controller at work, after the workload has been applied, scaled or restarted. It goes as far as it can,
//! and on from there once there is room.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::daemon_set::{self, DaemonNodes};
use super::deployment::ReplicaSet;
use super::horizontal_pod_autoscaler::Limit;
use super::stateful_set::ordinal;
use super::target::{Target, identity};
use crate::admit::quota;
use crate::index::{Cluster, Slot};
use crate::kinds::{Kind, Object};
use crate::model::{Name, NotChecked, Pod, Rule, Strategy, Workload, WorkloadKind};
use crate::place::not_checked;
use crate::simulate::allowance::Cancelled;
use crate::simulate::autoscaler;
use crate::simulate::outcome::{Arrival, Doubt};
use crate::simulate::replay::Replay;
use crate::simulate::scheduler::{Attachment, Scheduler};

pub(in crate::simulate) fn run(replay: &mut Replay<'_>, target: &mut Target) -> Result<(), Cancelled> {
    let mut pods = replay.after().cluster().pods_of_workload(&target.workload);
    // On an unreachable node a pod never stops, and a StatefulSet needs its name.
    let cluster = replay.after().cluster();
    let lingering =
        Vec::from_iter(pods.extract_if(.., |pod| pod.is_terminating).filter(|pod| is_unreachable(cluster, pod)));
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
        WorkloadKind::StatefulSet => controller.stateful_set(pods, &lingering),
        WorkloadKind::DaemonSet => controller.daemon_set(pods),
        WorkloadKind::Deployment => controller.deployment(pods),
        _ => controller.replicas(pods),
    }
}

fn is_unreachable(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.slot_under(pod).is_some_and(|slot| cluster.nodes().node(slot).is_unreachable())
}

struct Controller<'r, 'a> {
    replay: &'r mut Replay<'a>,
    target: &'r mut Target,
    /// How many pods were Ready when it began.
    ready: u32,
}

impl Controller<'_, '_> {
    /// For the kinds that only keep a number. An operator is taken to replace all its pods at once.
    fn replicas(&mut self, mut pods: Vec<Arc<Pod>>) -> Result<(), Cancelled> {
        let (workload, replicas) = (Arc::clone(&self.target.workload), self.target.replicas);
        self.sort_for_deletion(&mut pods);
        let outdated = Vec::from_iter(pods.extract_if(.., |pod| self.target.outdated.contains(&identity(pod))));
        for pod in outdated.into_iter().chain(pods.split_off(pods.len().min(replicas as usize))) {
            self.delete(&pod);
        }
        let kept = pods.len() as u32;
        self.note_ready(kept);
        self.target.missing = replicas - kept - self.create(&workload, kept, replicas - kept, None)?.len() as u32;
        Ok(())
    }

    fn deployment(&mut self, mut pods: Vec<Arc<Pod>>) -> Result<(), Cancelled> {
        let (workload, replicas) = (Arc::clone(&self.target.workload), self.target.replicas);
        let mut sets = std::mem::take(&mut self.target.replica_sets);
        let doubt = sets.doubt.map(|why| NotChecked::new(Rule::Controller, format!("{}: {why}", workload.id())));
        if let Some(doubt) = doubt {
            self.replay.doubt(Doubt::NotChecked(doubt));
        }
        self.sort_for_deletion(&mut pods);
        let mut members: Vec<Vec<Arc<Pod>>> = Vec::new();
        for set in &mut sets.all {
            let owner = Some(set.workload.as_owner());
            let own = Vec::from_iter(pods.extract_if(.., |pod| pod.owner == owner));
            set.available = own.iter().filter(|pod| pod.is_ready).count() as u32;
            members.push(own);
            self.store(set);
        }
        // Chance decides whose Pending pods the scheduler sees first.
        let mut turns = Vec::from_iter(0..members.len());
        turns.sort_by_key(|&index| self.replay.after().order().rank_of(&sets.all[index].workload.name));
        let mut goes_on = true;
        while std::mem::take(&mut goes_on) {
            sets.sync(&workload, replicas);
            self.note_ready(sets.available());
            for (set, own) in sets.all.iter_mut().zip(&mut members) {
                for pod in own.split_off(own.len().min(set.desired as usize)) {
                    set.available -= u32::from(pod.is_ready);
                    self.delete(&pod);
                }
            }
            for &index in &turns {
                let (set, own) = (&mut sets.all[index], &mut members[index]);
                let made = self.create(&set.workload, 0, set.desired - own.len() as u32, None)?;
                // A pod that is not Ready stays last, so that it is the first to go.
                let unready = own.split_off(set.available as usize);
                (set.available, goes_on) = (set.available + made.len() as u32, goes_on || !made.is_empty());
                own.extend(made.into_iter().chain(unready));
            }
        }
        sets.all.iter().for_each(|set| self.store(set));
        let old = members.iter().rev().skip(1).flatten().filter(|_| !workload.is_suspended);
        self.target.outdated = old.map(|pod| identity(pod)).collect();
        self.target.missing = replicas.saturating_sub(members.iter().map(|own| own.len() as u32).sum());
        self.target.replica_sets = sets;
        Ok(())
    }

    /// The replacement of an evicted pod comes from the ReplicaSet that is stored.
    fn store(&mut self, set: &ReplicaSet) {
        let (branch, workload) = (self.replay.after_mut(), &set.workload);
        let stored = branch.cluster().catalog().workload(&workload.namespace, &workload.as_owner());
        if stored.is_none_or(|stored| stored.replicas != Some(set.desired)) {
            let scaled = Workload { replicas: Some(set.desired), ..Workload::clone(workload) };
            branch.put_object(Kind::ReplicaSet, &workload.key(), Object::Workload(scaled.into()));
        }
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

    fn stateful_set(&mut self, pods: Vec<Arc<Pod>>, lingering: &[Arc<Pod>]) -> Result<(), Cancelled> {
        let (workload, replicas) = (Arc::clone(&self.target.workload), self.target.replicas);
        let index_of = |pod: &Pod| ordinal(pod).wrapping_sub(workload.first_ordinal);
        let mut by_index: HashMap<u32, Arc<Pod>> = pods.into_iter().map(|pod| (index_of(&pod), pod)).collect();
        let (mut missing, mut is_waiting) = (0, false);
        let earlier =
            self.target.pending.take().filter(|(index, _)| *index < replicas && !by_index.contains_key(index));
        for index in 0..replicas {
            let is_held_up = is_waiting && workload.starts_in_order;
            if !is_held_up && !by_index.contains_key(&index) && lingering.iter().all(|pod| index_of(pod) != index) {
                let old = earlier.as_ref().filter(|(own, _)| *own == index).map(|(_, old)| &**old);
                by_index.extend(self.create_ordinal(index, old)?.map(|pod| (index, pod)));
            }
            missing += u32::from(!by_index.contains_key(&index));
            is_waiting |= !by_index.get(&index).is_some_and(|pod| pod.is_ready);
        }
        self.target.pending = earlier.filter(|(index, _)| !by_index.contains_key(index));
        let is_held_up = is_waiting && workload.starts_in_order;
        if !is_held_up {
            let mut extra = Vec::from_iter(by_index.extract_if(|index, _| *index >= replicas));
            extra.sort_unstable_by_key(|(index, _)| Reverse(*index));
            for (_, pod) in &extra {
                self.delete(pod);
            }
        }
        // One at a time, from the top, until one is not Ready.
        for index in (0..replicas).rev().filter(|_| !is_held_up) {
            match by_index.get(&index) {
                Some(pod) if is_unreachable(self.replay.after().cluster(), pod) => break,
                Some(pod) if self.target.outdated.contains(&pod.name) => self.delete(pod),
                Some(pod) if pod.is_ready => continue,
                _ => break,
            }
            self.note_ready(replicas - missing - 1);
            if self.create(&workload, index, 1, None)?.is_empty() {
                missing += 1;
                break;
            }
        }
        self.target.missing = missing;
        Ok(())
    }

    /// A pod that was made from the `old` template has to run before it is replaced.
    fn create_ordinal(&mut self, index: u32, old: Option<&Workload>) -> Result<Option<Arc<Pod>>, Cancelled> {
        if let Some(old) = old {
            let pod = self.create(old, index, 1, None)?.pop();
            self.target.outdated.extend(pod.as_ref().map(|pod| pod.name.clone()));
            // One that was refused does not exist.
            if pod.is_some() || !matches!(self.target.limit, Some(Limit::Quota(_))) {
                return Ok(pod);
            }
        }
        Ok(self.create(&Arc::clone(&self.target.workload), index, 1, None)?.pop())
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
            missing += u32::from(self.create(&workload, 0, 1, Some(slot))?.is_empty());
        }
        for slot in slots {
            let Some(pod) = on_node.get(&slot).filter(|pod| self.target.outdated.contains(&identity(pod))) else {
                continue;
            };
            if surge == 0 && missing < unavailable {
                self.delete(pod);
                self.note_ready(wanted.saturating_sub(unavailable));
                missing += u32::from(self.create(&workload, 0, 1, Some(slot))?.is_empty());
            } else if stuck < surge && !self.create(&workload, 0, 1, Some(slot))?.is_empty() {
                self.delete(pod);
            } else {
                stuck += 1;
            }
        }
        (self.target.replicas, self.target.missing) = (wanted, missing);
        Ok(())
    }

    fn note_ready(&mut self, least: u32) {
        self.target.fewest_ready = Some(least.min(self.target.fewest_ready.unwrap_or(self.ready)));
    }

    fn delete(&mut self, pod: &Pod) {
        self.target.outdated.remove(&identity(pod));
        if self.replay.after_mut().evict(&pod.key()).is_some() {
            self.replay.shift(&pod.namespace, self.target.workload.as_owner(), -1);
        }
    }

    /// Makes replica `index` and those like it, up to `count`, as long as they run. Returns those that do.
    fn create(
        &mut self,
        from: &Workload,
        index: u32,
        count: u32,
        node: Option<Slot>,
    ) -> Result<Vec<Arc<Pod>>, Cancelled> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (workload, diagnose) = (Arc::clone(&self.target.workload), self.replay.diagnose());
        let branch = self.replay.after_mut();
        let mut new = self.target.deployed.create_pod(branch, from, index);
        if let Some(refusal) = new.refusals.drain(..).next() {
            self.target.limit = Some(Limit::Quota(refusal.problem));
            return Ok(Vec::new());
        }
        let owner = Some(from.as_owner()).filter(|_| workload.kind != WorkloadKind::Pod);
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
            let placed = Arc::new(Pod { name, is_ready: true, ..Pod::clone(&pod) });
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
        for doubt in doubts {
            self.replay.doubt(doubt);
        }
        for (pod, slot) in &bound {
            self.replay.arrive(pod, workload.as_owner(), *slot, Arrival::NewReplica);
        }
        Ok(bound.into_iter().map(|(pod, _)| pod).collect())
    }
}
