//! VolumeRestrictions: one pod in the cluster at most uses a `ReadWriteOncePod` claim, and pods on one node cannot
//! share an inline disk.

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Feature, InlineDisk, Key, Name, NotChecked, Pod, Rule};
use crate::place::Rules;
use crate::place::volumes::claims;

/// The revision of a snapshot's pods from which they say which inline disks they name.
const WITH_DISK_IDS: u8 = 2;
const EXCLUSIVE_SOURCES: [&str; 4] = ["awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd"];

#[derive(Clone, Debug)]
pub struct VolumeRestrictions {
    /// The pod's inline disks, each with the nodes where it conflicts.
    disks: Vec<(InlineDisk, SlotSet)>,
    /// Its `ReadWriteOncePod` claims, each with how many times bound pods name it.
    claims: Vec<(Name, u32)>,
    /// While victims are chosen, this decides in place of those counts.
    conflicts: Option<i32>,
    /// It had something to check when it was prepared, whichever pods are taken away afterwards.
    was_needed: bool,
    nowhere: SlotSet,
}

/// Each has a position in `disks` or `claims`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Conflict {
    Disk(usize),
    Claim(usize),
}

impl VolumeRestrictions {
    /// Upstream's PreFilter skips the plugin if the pod has no inline disk, and no bound pod holds a claim of its.
    pub fn is_skipped(&self) -> bool {
        !self.was_needed && self.disks.is_empty() && self.claims.iter().all(|(_, uses)| *uses == 0)
    }

    /// Upstream's calPreFilterState counts one conflict for a claim however many pods hold it, and its RemovePod takes
    /// one off for any pod with a claim of that name, in whatever namespace. So its victims may not be enough.
    pub fn count_as_preemption_does(&mut self) {
        self.conflicts = Some(self.claims.iter().filter(|(_, uses)| *uses > 0).count() as i32);
    }

    fn count_conflicts(&mut self, pod: &Pod, sign: i32) {
        if let Some(conflicts) = &mut self.conflicts {
            let named = pod.spec.claim_names().filter(|name| self.claims.iter().any(|(claim, _)| claim == *name));
            *conflicts += sign * named.count() as i32;
        }
    }
}

impl Filter for VolumeRestrictions {
    type Part = Conflict;
    type Cause = Conflict;

    const PLUGIN: &'static str = "VolumeRestrictions";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        let mut filter = Self {
            disks: Vec::new(),
            claims: Vec::new(),
            conflicts: None,
            was_needed: false,
            nowhere: SlotSet::default(),
        };
        for disk in pod.spec.inline_disks() {
            let Some(id) = &disk.id else { continue };
            let users = cluster.occupancy().volumes.of_disk(id).iter().map(|(slot, _)| *slot);
            let taken = users.filter(|&slot| cluster.pods().on_node(slot).any(|other| conflicts_with(disk, other)));
            filter.disks.push((disk.clone(), cluster.nodes().set_of(taken)));
        }
        for name in exclusive_claims(cluster, pod) {
            filter.claims.push((name.clone(), users(cluster, pod, &name).map(|(_, uses)| uses).sum()));
        }
        filter.was_needed = !filter.is_skipped();
        let applies = !filter.disks.is_empty() || !filter.claims.is_empty();
        (applies && prepare.attempt.is_scheduled()).then_some(filter)
    }

    fn refusals(&self) -> impl Iterator<Item = (Conflict, Refused<'_>)> {
        let disks =
            self.disks.iter().enumerate().map(|(index, (_, taken))| (Conflict::Disk(index), Refused::Inside(taken)));
        let in_use =
            self.claims.iter().enumerate().filter(|(_, (_, uses))| self.conflicts.map_or(*uses > 0, |all| all > 0));
        disks.chain(in_use.map(|(index, _)| (Conflict::Claim(index), Refused::Outside(&self.nowhere))))
    }

    fn reason(&self, attempt: Attempt<'_>, part: Conflict) -> Reason {
        Reason::nodes(match part {
            Conflict::Disk(_) => "node(s) had no available disk",
            Conflict::Claim(_) if !attempt.cluster.release().has(Feature::SaysClaimIsInUse) => {
                "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"
            }
            Conflict::Claim(_) => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
        })
    }

    fn causes(&self, _: Attempt<'_>, part: Conflict, _: Slot, causes: &mut Vec<Conflict>) {
        causes.push(part);
    }

    fn describe(&self, Attempt { cluster, pod, .. }: Attempt<'_>, cause: &Conflict, _: &[Slot]) -> Description {
        match *cause {
            Conflict::Disk(index) => {
                let disk = &self.disks[index].0;
                let id = disk.id.as_deref().unwrap_or("");
                Description::keyed(id, format!("another pod here holds the {} disk {id}", disk.source))
            }
            Conflict::Claim(index) => {
                let claim = &self.claims[index].0;
                let holder = match users(cluster, pod, claim).next() {
                    Some((slot, _)) => format!("a pod on {}", cluster.nodes().node(slot).name),
                    None => "another pod".to_owned(),
                };
                Description::keyed(claim, format!("claim {claim} is ReadWriteOncePod, and {holder} holds it"))
            }
        }
    }

    fn distance(cause: &Conflict) -> u32 {
        match cause {
            Conflict::Disk(_) => 3,
            Conflict::Claim(_) => 30,
        }
    }

    fn not_checked(attempt @ Attempt { cluster, pod, rules }: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if rules == Rules::Node || pod.spec.volumes.is_empty() {
            return;
        }
        // The kubelet admits such a pod, and then cannot mount what another pod holds.
        let unscheduled = (!attempt.is_scheduled()).then(|| "it names its node, so no scheduler checks".to_owned());
        let why = unscheduled.or_else(|| cluster.why_unknown(Kind::Pod));
        for disk in pod.spec.inline_disks().filter(|disk| EXCLUSIVE_SOURCES.contains(&disk.source)) {
            let why = why.clone().or_else(|| cluster.why_fields_unknown(Kind::Pod, WITH_DISK_IDS));
            if let Some(why) = why.or_else(|| disk.id.is_none().then(|| "which one it is was not given".to_owned())) {
                let message = format!("another pod may hold the same {} disk: {why}", disk.source);
                not_checked.push(NotChecked::new(Rule::VolumeRestrictions, message));
            }
        }
        let Some(why) = why else { return };
        for name in exclusive_claims(cluster, pod) {
            let message = format!("claim {name} is ReadWriteOncePod, and another pod may hold it: {why}");
            not_checked.push(NotChecked::new(Rule::VolumeRestrictions, message));
        }
    }

    fn add(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, pod: &Pod) -> Impact {
        let mut impact = Impact::None;
        self.count_conflicts(pod, 1);
        for (_, taken) in self.disks.iter_mut().filter(|(disk, _)| conflicts_with(disk, pod)) {
            taken.insert(node.slot);
            impact = Impact::ClosesItsNode;
        }
        for (claim, uses) in &mut self.claims {
            *uses += uses_by(attempt.pod, claim, pod);
            if *uses > 0 {
                impact = Impact::ReachesOthers;
            }
        }
        impact
    }

    fn remove(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, gone: &[&Pod]) {
        for pod in gone {
            self.count_conflicts(pod, -1);
        }
        for (disk, taken) in &mut self.disks {
            if taken.contains(node.slot) && !node.pods_on(node.slot).any(|other| conflicts_with(disk, other)) {
                taken.remove(node.slot);
            }
        }
        for (claim, uses) in &mut self.claims {
            *uses -= gone.iter().map(|pod| uses_by(attempt.pod, claim, pod)).sum::<u32>();
        }
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        if self.claims.is_empty() { Vec::new() } else { vec![Coupling::CountsAgainst] }
    }

    fn capacity(&self, attempt: Attempt<'_>, _: Slot) -> Option<u64> {
        (!self.claims.is_empty() || self.disks.iter().any(|(disk, _)| conflicts_with(disk, attempt.pod))).then_some(1)
    }

    fn is_related_to(&self, attempt: Attempt<'_>, earlier: &EarlierPods) -> bool {
        earlier.all.iter().any(|other| {
            self.disks.iter().any(|(disk, _)| conflicts_with(disk, other))
                || self.claims.iter().any(|(claim, _)| uses_by(attempt.pod, claim, other) > 0)
        })
    }

    fn victims_nodes(&self, attempt: Attempt<'_>) -> Option<SlotSet> {
        let holders = self.disks.iter().flat_map(|(_, taken)| taken.iter());
        self.claims.iter().all(|(_, uses)| *uses == 0).then(|| attempt.cluster.nodes().set_of(holders))
    }
}

fn exclusive_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = Name> {
    let named = claims(cluster, pod).filter(|claim| claim.volume.template().is_none());
    named.filter(|claim| claim.spec.access_modes.is_for_one_pod()).map(|claim| claim.name)
}

/// The nodes whose pods name a claim of `pod`. A view without some nodes still has their pods, which do not count.
fn users<'a>(cluster: &'a Cluster, pod: &Pod, claim: &Name) -> impl Iterator<Item = (Slot, u32)> + use<'a> {
    let users = cluster.occupancy().volumes.of_claim(&Key::new(&pod.namespace, claim));
    users.iter().copied().filter(|(slot, _)| cluster.nodes().all().contains(*slot))
}

/// How many times `other` names a claim of `pod`.
fn uses_by(pod: &Pod, claim: &Name, other: &Pod) -> u32 {
    other.spec.claim_names().filter(|name| *name == claim && other.namespace == pod.namespace).count() as u32
}

/// Upstream's isVolumeConflict. Readers may share any disk but an EBS volume.
fn conflicts_with(disk: &InlineDisk, other: &Pod) -> bool {
    other.spec.inline_disks().any(|theirs| {
        let can_share = disk.is_read_only && theirs.is_read_only && disk.source != "awsElasticBlockStore";
        let is_same_store =
            disk.source != "rbd" || disk.monitors.iter().any(|monitor| theirs.monitors.contains(monitor));
        (disk.source, &disk.id) == (theirs.source, &theirs.id) && is_same_store && !can_share
    })
}
