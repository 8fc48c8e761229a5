//! Places all the replicas of one workload, in place of those that it already has.

use std::sync::Arc;

use super::daemon_set;
use crate::admit::{self, Replica};
use crate::advise::{Cancel, Error};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::PersistentVolumeClaim;
use crate::model::{Key, Name, NotChecked, Pod, Volume, Workload, WorkloadKind};
use crate::place::certainty::is_order_free;
use crate::place::{Fit, Order, Placer, Policy, Rules, not_checked};

/// What every placement in one check shares.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub rules: Rules,
    pub policy: &'a Policy,
    pub cancel: &'a Cancel,
    /// Some workload of the input may tell one pod of a StatefulSet or an Indexed Job from another.
    pub reads_identity: bool,
}

/// What a workload already has in the cluster.
#[derive(Clone, Debug, Default)]
pub(super) struct Deployed {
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
}

/// The outcome for one workload.
#[derive(Clone, Debug)]
pub(super) struct Placed {
    pub deployed: Deployed,
    pub replicas: u32,
    /// Its pods in the branch: those that stay, and the new ones.
    pub pods: Vec<Key>,
    /// Where the new ones went.
    pub slots: Vec<Slot>,
    /// For the first replica that is left over, or else as the last one left it.
    pub next: Fit,
    /// For a DaemonSet: the nodes that should have a pod, and those that get none.
    pub daemon: Option<(SlotSet, SlotSet)>,
    pub is_order_free: bool,
    pub gaps: Vec<NotChecked>,
}

impl Placed {
    pub fn placeable(&self) -> u32 {
        self.replicas.min(self.pods.len() as u32)
    }

    pub fn is_complete(&self) -> bool {
        self.placeable() == self.replicas
    }
}

/// Hands out names that no real pod can have.
pub(super) struct Names {
    workload: usize,
    given: u32,
}

impl Names {
    pub fn next(&mut self) -> Name {
        self.given += 1;
        smol_str::format_smolstr!("#{}-{}", self.workload, self.given)
    }
}

/// `position` is the workload's in the input.
pub(super) fn place(
    site: Site<'_>,
    cluster: &mut Cluster,
    workload: &Workload,
    position: usize,
    order: Order,
) -> Result<Placed, Error> {
    let deployed = Deployed::of(cluster, workload);
    let replicas = if deployed.is_idle { 0 } else { workload.replicas.or(deployed.replicas).unwrap_or(1) };
    let is_daemon = workload.kind == WorkloadKind::DaemonSet;
    let staying = if !deployed.is_current {
        0
    } else if is_daemon {
        usize::MAX
    } else {
        replicas as usize
    };
    let pods: Vec<Key> = deployed.running.iter().take(staying).map(|pod| pod.key()).collect();
    let mut wishes = Vec::new();
    // Suspending a CronJob leaves the Jobs that it has started.
    let keeps_all = deployed.is_idle && workload.kind == WorkloadKind::CronJob;
    for pod in cluster.pods_of(&workload.namespace, &workload.as_owner()) {
        if !keeps_all && pods.binary_search(&pod.key()).is_err() {
            wishes.extend(cluster.slot_under(&pod));
            cluster.remove_pod(&pod.key());
        }
    }
    let next = fit_of(site, cluster, workload, 0, &deployed);
    let mut placed = Placed {
        deployed,
        replicas,
        pods,
        slots: Vec::new(),
        next,
        daemon: None,
        is_order_free: true,
        gaps: Vec::new(),
    };
    let mut names = Names { workload: position, given: 0 };
    if is_daemon {
        daemon_set::place(site, cluster, workload, &mut names, &mut placed)?;
        return Ok(placed);
    }

    let runs = runs(site, cluster, workload, &placed);
    let mut wishes = wishes.into_iter();
    for &(index, length) in &runs {
        // Only the first run can start at replica 0, whose fit is at hand.
        let fit =
            if index == 0 { placed.next.clone() } else { fit_of(site, cluster, workload, index, &placed.deployed) };
        let mut placer = Placer::of_fit(cluster, fit, site.policy, order);
        placed.is_order_free &= is_order_free(cluster, placer.fit(), if runs.len() > 1 { replicas } else { length });
        placed.gaps.extend(not_checked::of_fit(cluster, placer.fit()));
        let mut left = length;
        while left > 0 {
            site.cancel.check()?;
            let name = names.next();
            let Some(slot) = placer.place(cluster, Some(name.clone()), wishes.next()) else { break };
            placed.pods.push(Key { namespace: workload.namespace.clone(), name });
            placed.slots.push(slot);
            left -= 1;
        }
        // Replicas that differ can take each other's nodes, unless this one never had any.
        placed.is_order_free &= runs.len() == 1 || left == 0 || placer.fit().allowed().is_empty();
        if left > 0 || placed.is_complete() {
            placed.next = placer.into_fit();
        }
        if left > 0 && workload.starts_in_order {
            break;
        }
    }
    Ok(placed)
}

fn fit_of(site: Site<'_>, cluster: &Cluster, workload: &Workload, index: u32, deployed: &Deployed) -> Fit {
    let pod = admit::admit(cluster, workload, Replica { index, revision: &deployed.revision }).pod;
    Fit::new(cluster, Arc::new(pod), site.rules)
}

/// The replicas still to place, as runs of pods that are alike: the index of the first, and how many.
fn runs(site: Site<'_>, cluster: &Cluster, workload: &Workload, placed: &Placed) -> Vec<(u32, u32)> {
    let missing = placed.replicas - placed.placeable();
    let all_differ =
        (site.reads_identity && workload.has_indexed_pods()) || admit::has_own_placement(cluster, workload);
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
