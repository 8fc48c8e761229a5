//! How each claim comes by its volume: it has one, the scheduler chooses one, or the PersistentVolume controller does.

use super::claims::{Claim, claims};
use super::matching::{Candidate, candidates, is_reserved_for, mismatch, unmatched};
use super::provisioning::Provisioner;
use crate::index::Cluster;
use crate::kinds::{Kind, PersistentVolume, StorageClass, VolumeState};
use crate::model::words::listing;
use crate::model::{Name, Pod, format_bytes};

/// The revision of a snapshot's claims and volumes from which they can be matched.
const WITH_SIZES: u8 = 2;

pub enum Binding<'a> {
    /// It is bound, or names a volume that the controller will bind it to.
    Bound(Candidate<'a>),
    /// The scheduler finds it a volume that the node reaches, or has one provisioned.
    Delayed(Provisioner<'a>),
    /// The controller binds it to one of these, with no regard to the pod.
    Matched(Vec<Candidate<'a>>),
    /// A volume is provisioned at once, with no regard to the pod.
    Provisioned(Provisioner<'a>),
    /// It is bound to a volume of this name, which is gone.
    Dangling(&'a Name),
    Unbound(Unbound),
    /// Why that cannot be told.
    Unknown(String),
}

/// Why a claim has no volume, and gets none from the scheduler.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unbound {
    NoDefaultClass,
    /// It asks for no class.
    Classless,
    ClassNotFound(Name),
    /// The class has no provisioner.
    NoVolume(Name),
    NamedVolumeNotFound(Name),
    NamedVolumeDiffers(Name, &'static str),
    /// Its class waits for the scheduler, which never sees a pod that names its node.
    NeedsScheduler(Name),
    /// The cluster has it, and this provisioner, or with `None` the controller, has yet to act.
    Waiting(Option<Name>),
}

impl Unbound {
    pub fn is_for_ever(&self) -> bool {
        !matches!(self, Self::Waiting(_))
    }

    pub fn explain(&self, cluster: &Cluster, claim: &Claim<'_>) -> String {
        let classes = || match cluster.catalog().list::<StorageClass>("") {
            all if all.is_empty() => "the cluster has no class".to_owned(),
            all => format!("the cluster has {}", listing(all.iter().map(|(name, _)| name), 5)),
        };
        let size = format_bytes(claim.spec.storage.unwrap_or_default());
        let why = match self {
            Self::NoDefaultClass => {
                format!("it names no StorageClass, and none is the default ({}); set storageClassName", classes())
            }
            Self::Classless => {
                format!("its storageClassName is empty, and no free volume of {size} without a class suits it")
            }
            Self::ClassNotFound(class) => format!("there is no StorageClass {class:?} ({})", classes()),
            Self::NoVolume(class) => {
                format!("StorageClass {class} has no provisioner, and no free volume of {size} suits it")
            }
            Self::NamedVolumeNotFound(volume) => format!("it names the volume {volume:?}, which does not exist"),
            Self::NamedVolumeDiffers(volume, fault) => format!("it names the volume {volume}, which {fault}"),
            Self::NeedsScheduler(class) => {
                format!("StorageClass {class} waits for the scheduler, which nodeName bypasses; use a nodeSelector")
            }
            Self::Waiting(Some(provisioner)) => {
                return format!("claim {} waits for {provisioner} to make its volume", claim.name);
            }
            Self::Waiting(None) => return format!("claim {} waits to be bound to a volume that suits it", claim.name),
        };
        format!("claim {} can never bind: {why}", claim.name)
    }
}

/// In the order of the pod's volumes.
pub fn bindings<'a>(cluster: &'a Cluster, pod: &'a Pod) -> Vec<(Claim<'a>, Binding<'a>)> {
    let (mut bindings, mut taken) = (Vec::new(), Vec::new());
    for claim in claims(cluster, pod) {
        let binding = match volume_name(cluster, &claim) {
            Some(name) => by_name(cluster, pod, &claim, name),
            None => by_class(cluster, pod, &claim, &taken),
        };
        if let Binding::Matched(tied) = &binding {
            taken.push(tied[0].name);
        }
        bindings.push((claim, binding));
    }
    bindings
}

/// The volumes that the pod's claims are bound to, each with its claim.
pub fn bound_volumes<'a>(
    cluster: &'a Cluster,
    pod: &'a Pod,
) -> impl Iterator<Item = (Claim<'a>, &'a PersistentVolume)> {
    claims(cluster, pod).filter_map(|claim| match by_name(cluster, pod, &claim, volume_name(cluster, &claim)?) {
        Binding::Bound(bound) => Some((claim, bound.volume)),
        _ => None,
    })
}

/// Upstream's `bind` writes the volume first, so for a while only that tells of the binding.
fn volume_name<'a>(cluster: &'a Cluster, claim: &Claim<'a>) -> Option<&'a Name> {
    claim.spec.volume_name.as_ref().or_else(|| cluster.catalog().storage().volume_bound_to(claim.stored?.uid.as_ref()?))
}

fn by_name<'a>(cluster: &'a Cluster, pod: &Pod, claim: &Claim<'a>, name: &'a Name) -> Binding<'a> {
    let is_bound = claim.stored.is_some_and(|stored| stored.is_bound);
    let Some(volume) = cluster.catalog().get::<PersistentVolume>("", name) else {
        return match cluster.why_unknown(Kind::PersistentVolume) {
            Some(why) => Binding::Unknown(format!("the volume of claim {} was not looked up: {why}", claim.name)),
            None if is_bound => Binding::Dangling(name),
            None => Binding::Unbound(Unbound::NamedVolumeNotFound(name.clone())),
        };
    };
    let bound = Binding::Bound(Candidate { name, volume });
    let claim_uid = claim.stored.and_then(|stored| stored.uid.as_ref());
    if is_bound || matches!(&volume.state, VolumeState::Bound(uid) if Some(uid) == claim_uid) {
        return bound;
    }
    if let Some(why) = why_not_matchable(cluster, claim) {
        return Binding::Unknown(why);
    }
    // Only admission gives the default class to a claim that names its volume.
    let class = if claim.is_new() {
        cluster.catalog().class_of(claim.spec)
    } else {
        claim.spec.class.clone().unwrap_or_default()
    };
    let fault = match &volume.state {
        _ if is_reserved_for(volume, pod, claim) => None,
        VolumeState::Available if volume.class != class => Some("has another StorageClass"),
        VolumeState::Available => mismatch(claim.spec, volume),
        VolumeState::Reserved(_) | VolumeState::Bound(_) | VolumeState::Taken => {
            Some("belongs to another claim, or did")
        }
    };
    match fault {
        Some(fault) => Binding::Unbound(Unbound::NamedVolumeDiffers(name.clone(), fault)),
        None if claim.is_new() || volume.is_new => bound,
        None => Binding::Unbound(Unbound::Waiting(None)),
    }
}

/// `taken` are the volumes that the pod's earlier claims get.
fn by_class<'a>(cluster: &'a Cluster, pod: &Pod, claim: &Claim<'a>, taken: &[&Name]) -> Binding<'a> {
    if let Some(why) = why_not_matchable(cluster, claim) {
        return Binding::Unknown(why);
    }
    let name = cluster.catalog().class_of(claim.spec);
    let class = cluster.catalog().get::<StorageClass>("", &name);
    let provisioner = class.map(|class| Provisioner { class_name: name.clone(), class });
    let mut suitable = Vec::new();
    if claim.is_new() || !class.is_some_and(|class| class.is_delayed) {
        suitable = candidates(cluster, pod, claim);
        suitable.retain(|candidate| !taken.contains(&candidate.name));
    }
    // The controller binds a volume that is kept for the claim, whatever its class says.
    let is_reserved = suitable.first().is_some_and(|first| first.volume.state != VolumeState::Available);
    if let Some(provisioner) = provisioner.clone().filter(|provisioner| provisioner.class.is_delayed && !is_reserved) {
        let is_scheduled = pod.steering().node_name.is_none();
        return if is_scheduled {
            Binding::Delayed(provisioner)
        } else {
            Binding::Unbound(Unbound::NeedsScheduler(name))
        };
    }
    if class.is_none()
        && claim.spec.class.as_deref() != Some("")
        && !is_reserved
        && let Some(why) = cluster.why_unknown(Kind::StorageClass)
        && !suitable.iter().any(|candidate| candidate.volume.is_new && claim.spec.class.is_some())
    {
        return Binding::Unknown(format!("the class of claim {} was not looked up: {why}", claim.name));
    }
    // Upstream's findByClaim tries the volumes with the fewest access modes first.
    let rank = |candidate: &Candidate<'_>| (candidate.volume.access_modes.count(), candidate.volume.capacity);
    if let Some(best) = suitable.iter().map(rank).min() {
        suitable.retain(|candidate| rank(candidate) == best);
        let will_bind = claim.is_new() || suitable[0].volume.is_new;
        return if will_bind { Binding::Matched(suitable) } else { Binding::Unbound(Unbound::Waiting(None)) };
    }
    Binding::Unbound(match provisioner {
        Some(provisioner) if provisioner.class.provisioner.is_none() => Unbound::NoVolume(name),
        Some(provisioner) if claim.is_new() || provisioner.class.is_new => return Binding::Provisioned(provisioner),
        Some(provisioner) => Unbound::Waiting(provisioner.class.provisioner.clone()),
        None if claim.spec.class.is_none() => Unbound::NoDefaultClass,
        None if name.is_empty() => Unbound::Classless,
        None => Unbound::ClassNotFound(name),
    })
}

fn why_not_matchable(cluster: &Cluster, claim: &Claim<'_>) -> Option<String> {
    let kinds = [Kind::PersistentVolumeClaim, Kind::PersistentVolume];
    let why = kinds.iter().find_map(|&kind| cluster.why_fields_unknown(kind, WITH_SIZES));
    let why = why.or_else(|| cluster.why_withheld(Kind::PersistentVolume));
    let why = why.or_else(|| claim.spec.storage.is_none().then(|| "its size is not given".to_owned()))?;
    Some(format!("claim {} is not bound yet, and {why}", claim.name))
}

/// Why a claim that waits for the scheduler would get a volume on no node at all.
pub fn why_nowhere(cluster: &Cluster, pod: &Pod, claim: &Claim<'_>, provisioner: &Provisioner<'_>) -> Option<String> {
    let (nodes, class) = (cluster.nodes(), &provisioner.class_name);
    if let Some(node) = claim.stored.and_then(|stored| stored.selected_node.as_ref()) {
        let message = || {
            format!("it is promised to {node}, which is gone; remove its annotation volume.kubernetes.io/selected-node")
        };
        return nodes.slot_of(node).is_none().then(message);
    }
    if unmatched(nodes, &[candidates(cluster, pod, claim)])[0] != *nodes.all() {
        return None;
    }
    let (size, allowed) = (format_bytes(claim.spec.storage.unwrap_or_default()), provisioner.allowed_nodes(cluster));
    if provisioner.class.provisioner.is_none() {
        Some(format!("StorageClass {class} has no provisioner, and no free volume of {size} suits it"))
    } else if allowed.is_empty() {
        Some(format!("no node is in the allowedTopologies of StorageClass {class}"))
    } else {
        let roomy = provisioner.nodes_with_room(cluster, claim.spec)?;
        (!roomy.intersects(&allowed)).then(|| format!("StorageClass {class} reports no room for {size}"))
    }
}
