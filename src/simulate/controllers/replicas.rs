//! Applying a workload: its controller makes all its replicas, in place of those that it already has.

use std::sync::Arc;

use foldhash::HashSet;

use super::applied_objects;
use super::daemon_set::{self, DaemonNodes};
use super::deployed::Deployed;
use crate::admit::{self, Refusal, quota};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::VolumeState;
use crate::model::{Key, Name, NotChecked, Volume, Workload, WorkloadKind};
use crate::place::certainty::is_order_free;
use crate::place::{Fit, Outvoted, not_checked};
use crate::simulate::allowance::Cancelled;
use crate::simulate::branch::Branch;
use crate::simulate::order::Order;
use crate::simulate::scheduler::Scheduler;
use crate::simulate::{Attachment, NewPod, autoscaler};

/// How to apply one workload of an input.
#[derive(Clone, Copy)]
pub struct Apply {
    /// The workload's in the input, which keeps the names of its pods apart from the others'.
    pub position: usize,
    pub order: Order,
    /// Some workload of the input may tell one pod of a StatefulSet or an Indexed Job from another.
    pub reads_identity: bool,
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
    /// Some replica was made, and found no node.
    pub lacks_nodes: bool,
    /// Why the API server did not make the first replica that it refused.
    pub refusals: Vec<Refusal>,
    /// The worst that a shared disk meant for a replica, and how many of `pods` never start for it.
    pub attachment: Attachment,
    pub blocked: u32,
    pub outvoted: Vec<Outvoted>,
}

impl Placed {
    pub fn placeable(&self) -> u32 {
        self.replicas.min(self.pods.len() as u32) - self.blocked
    }

    pub fn is_complete(&self) -> bool {
        self.placeable() == self.replicas
    }

    fn refuse(&mut self, refusals: impl IntoIterator<Item = Refusal>) {
        if self.refusals.is_empty() {
            self.refusals.extend(refusals);
        }
    }
}

#[derive(Clone, Debug)]
pub struct DaemonPlacement {
    /// The nodes that should have a pod.
    pub wanted: SlotSet,
    /// Those of them whose pod stays Pending, and those whose pod is never made.
    pub pending: SlotSet,
    pub refused: SlotSet,
}

impl Apply {
    pub fn run(self, branch: &mut Branch<'_>, workload: &Workload) -> Result<Placed, Cancelled> {
        let deployed = Deployed::of(branch.cluster(), workload);
        let (mut first, replicas) = (deployed.create_pod(branch, workload, 0), deployed.replicas);
        first.refusals.extend(applied_objects::store_workload(branch, workload, &deployed));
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
        for pod in branch.cluster().pods_of_workload(workload) {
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
            next: branch.fit(Arc::clone(&first.pod)),
            daemon: None,
            is_order_free: true,
            not_checked: Vec::new(),
            lacks_nodes: false,
            refusals: Vec::new(),
            attachment: Attachment::Sure,
            blocked: 0,
            outvoted: Vec::new(),
        };
        if is_daemon {
            self.place_daemons(branch, workload, first, &mut placed)?;
        } else {
            self.place_replicas(branch, workload, first, vacated, &mut placed)?;
        }
        Ok(placed)
    }

    /// Each replica goes back to one of the `vacated` nodes, if it can.
    fn place_replicas(
        self,
        branch: &mut Branch<'_>,
        workload: &Workload,
        first: NewPod,
        vacated: Vec<Slot>,
        placed: &mut Placed,
    ) -> Result<(), Cancelled> {
        let runs = self.runs(branch.cluster(), workload, placed);
        let (mut first, mut vacated) = (Some(first), vacated.into_iter());
        for &(index, length) in &runs {
            let NewPod { pod, refusals, .. } = first
                .take()
                .filter(|_| index == 0)
                .unwrap_or_else(|| placed.deployed.create_pod(branch, workload, index));
            let charges = quota::charges_of(&pod);
            let made = if refusals.is_empty() {
                length.min(quota::room(branch.cluster(), &pod.namespace, &charges))
            } else {
                0
            };
            let mut scheduler = Scheduler::new(branch, Arc::clone(&pod), self.order);
            let wanted = if runs.len() > 1 { placed.replicas } else { made };
            placed.is_order_free &= is_order_free(scheduler.cluster(), scheduler.fit(), wanted);
            placed.not_checked.extend(not_checked::of_fit(scheduler.cluster(), scheduler.fit()));
            placed.not_checked.extend(not_checked::of_landings(scheduler.cluster(), scheduler.fit(), wanted));
            let mut pending = made;
            while pending > 0 && !(workload.starts_in_order && placed.blocked > 0) {
                scheduler.branch().go_on()?;
                let (name, waiting) =
                    (self.next_name(workload, placed), if workload.starts_in_order { 1 } else { pending });
                let Some(slot) = autoscaler::schedule(&mut scheduler, Some(name), vacated.next(), waiting) else {
                    placed.lacks_nodes = true;
                    break;
                };
                self.record(placed, workload, slot, scheduler.latest_attachment());
                pending -= 1;
            }
            placed.outvoted.extend(scheduler.outvoted());
            // Replicas that differ can take each other's nodes, unless this one never had any.
            placed.is_order_free &= runs.len() == 1 || pending == 0 || scheduler.fit().reach().is_empty();
            if pending > 0 || !placed.lacks_nodes {
                placed.next = scheduler.into_fit();
                // Its claims are named after the pod that is left over.
                if pending > 0 && pending < made && !workload.claim_templates.is_empty() {
                    placed.next = branch.fit(placed.deployed.create_pod(branch, workload, index + made - pending).pod);
                }
            }
            let is_held_up = workload.starts_in_order && (pending > 0 || placed.blocked > 0);
            branch.charge_quota(&pod.namespace, &charges, if is_held_up { placed.lacks_nodes.into() } else { pending });
            if made < length && !is_held_up {
                placed.refuse(refusals);
                placed.refuse(quota::refusal(branch.cluster(), &pod));
            }
            if workload.starts_in_order && (is_held_up || made < length) {
                break;
            }
        }
        Ok(())
    }

    fn place_daemons(
        self,
        branch: &mut Branch<'_>,
        workload: &Workload,
        first: NewPod,
        placed: &mut Placed,
    ) -> Result<(), Cancelled> {
        let (cluster, NewPod { pod, refusals, .. }) = (branch.cluster(), first);
        let nodes = cluster.nodes();
        let held = nodes.set_of(placed.pods.iter().filter_map(|key| cluster.slot_under(cluster.pods().get(key)?)));
        let mut wanted = DaemonNodes::new(nodes, &workload.template.spec).should_run;
        wanted.union_with(&held);
        placed.not_checked = not_checked::of_fit(cluster, &placed.next);
        let (mut missing, mut pending) = (nodes.first_by_name(&wanted.without(&held), usize::MAX), nodes.none());
        let charges = quota::charges_of(&pod);
        let room = if refusals.is_empty() { quota::room(cluster, &pod.namespace, &charges) } else { 0 };
        let refused = nodes.set_of(missing.split_off(missing.len().min(room as usize)));
        daemon_set::for_each_node(branch, &pod, missing, |scheduler, slot| {
            if daemon_set::bind(scheduler, slot, || Some(self.next_name(workload, placed))) {
                self.record(placed, workload, slot, scheduler.latest_attachment());
            } else {
                pending.insert(slot);
            }
        })?;
        branch.charge_quota(&pod.namespace, &charges, pending.len() as u32);
        if !refused.is_empty() {
            placed.refuse(refusals);
            placed.refuse(quota::refusal(branch.cluster(), &pod));
        }
        (placed.replicas, placed.lacks_nodes) = (wanted.len() as u32, !pending.is_empty());
        placed.next = branch.fit(Arc::clone(&pod));
        placed.daemon = Some(DaemonPlacement { wanted, pending, refused });
        Ok(())
    }

    /// A name that no real pod can have.
    fn next_name(self, workload: &Workload, placed: &Placed) -> Name {
        smol_str::format_smolstr!("{}#{}-{}", workload.name, self.position, placed.slots.len() + 1)
    }

    fn record(self, placed: &mut Placed, workload: &Workload, slot: Slot, attachment: &Attachment) {
        placed.pods.push(Key { namespace: workload.namespace.clone(), name: self.next_name(workload, placed) });
        placed.slots.push(slot);
        placed.blocked += u32::from(matches!(attachment, Attachment::Blocked(_)));
        if *attachment != Attachment::Sure && !matches!(placed.attachment, Attachment::Blocked(_)) {
            placed.attachment = attachment.clone();
        }
    }

    /// The replicas still to place, as runs of pods that are alike: the index of the first, and how many.
    fn runs(self, cluster: &Cluster, workload: &Workload, placed: &Placed) -> Vec<(u32, u32)> {
        let missing = placed.replicas - placed.placeable();
        let all_differ =
            (self.reads_identity && workload.has_indexed_pods()) || admit::has_own_placement(cluster, workload);
        if workload.kind != WorkloadKind::StatefulSet && workload.claim_templates.is_empty() && !all_differ {
            return Vec::from_iter((missing > 0).then_some((0, missing)));
        }
        let mut runs: Vec<(u32, u32)> = Vec::new();
        let reserved = reserved_claims(cluster, workload);
        let mut last_stood_alone = true;
        for index in 0..placed.replicas {
            let name = admit::stateful_name(workload, index);
            if placed.pods.binary_search(&Key::new(&workload.namespace, &name)).is_ok() {
                continue;
            }
            // A volume may be kept for the very claim that this pod would get.
            let has_claim = |volume: Volume| {
                matches!(volume, Volume::Claim(_))
                    || volume.claim_name(&name).is_some_and(|claim| reserved.contains(&claim))
            };
            let stands_alone = all_differ
                || placed.deployed.bequeather(workload, index).is_some()
                || admit::stateful_claims(cluster, workload, &name).any(has_claim);
            match runs.last_mut() {
                Some((_, length)) if !stands_alone && !last_stood_alone => *length += 1,
                _ => runs.push((index, 1)),
            }
            last_stood_alone = stands_alone;
        }
        runs
    }
}

/// The claims in the workload's namespace that volumes of its classes are kept for.
fn reserved_claims<'a>(cluster: &'a Cluster, workload: &Workload) -> HashSet<&'a Name> {
    let (catalog, mut claims) = (cluster.catalog(), HashSet::default());
    for template in &workload.claim_templates {
        for (_, volume) in catalog.storage().unbound_volumes(&catalog.class_of(&template.spec)) {
            if let VolumeState::Reserved(holder) = &volume.state
                && holder.0.namespace == workload.namespace
            {
                claims.insert(&holder.0.name);
            }
        }
    }
    claims
}
