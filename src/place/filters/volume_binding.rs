//! VolumeBinding, for claims that are already bound: each must exist, and its volume's affinity must match the node.

use super::claims::{bound_volumes, claims, missing_claims};
use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{Cluster, NodeIndex, Slot, SlotSet};
use crate::kinds::{Kind, PersistentVolume, PersistentVolumeClaim};
use crate::model::{Name, NodeTerm, NotChecked, Pod, Rule, Volume};
use crate::place::{Rules, node_rules};

const UNMADE_CLAIMS: &str = "the pod's own claims have yet to be made and bound";

#[derive(Clone, Debug)]
pub struct VolumeBinding {
    /// Each with the nodes that it leaves.
    limits: Vec<(BindingCause, SlotSet)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BindingCause {
    /// The scheduler's words when it refuses the pod over a claim before it looks at any node.
    Veto(String),
    /// The volume of this claim cannot be reached from the node.
    Unreachable(Name),
}

impl Filter for VolumeBinding {
    /// A position in `limits`.
    type Part = usize;
    type Cause = BindingCause;

    const PLUGIN: &'static str = "VolumeBinding";
    const DEPENDS_ON: DependsOn = DependsOn::Objects;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        let mut limits =
            Vec::from_iter(veto(cluster, pod).map(|words| (BindingCause::Veto(words), SlotSet::default())));
        for (claim, volume) in bound_volumes(cluster, pod) {
            if let Some(terms) = &volume.node_affinity {
                limits.push((BindingCause::Unreachable(claim.clone()), in_affinity(cluster.nodes(), terms)));
            }
        }
        (!limits.is_empty()).then_some(Self { limits })
    }

    fn refusals(&self) -> impl Iterator<Item = (usize, Refused<'_>)> {
        self.limits.iter().map(|(_, left)| Refused::Outside(left)).enumerate()
    }

    fn reason(&self, _: Attempt<'_>, part: usize) -> Reason {
        match &self.limits[part].0 {
            BindingCause::Veto(words) => Reason::Veto(words.clone()),
            BindingCause::Unreachable(_) => Reason::nodes("node(s) didn't match PersistentVolume's node affinity"),
        }
    }

    fn causes(&self, _: Attempt<'_>, part: usize, _: Slot, causes: &mut Vec<BindingCause>) {
        causes.push(self.limits[part].0.clone());
    }

    fn describe(&self, _: Attempt<'_>, cause: &BindingCause, _: &[Slot]) -> Description {
        match cause {
            BindingCause::Veto(words) => Description::new(words),
            BindingCause::Unreachable(claim) => {
                Description::keyed(claim, format!("the volume of claim {claim} cannot be reached from here"))
            }
        }
    }

    fn distance(_: &BindingCause) -> u32 {
        30
    }

    fn not_checked(Attempt { cluster, pod, rules }: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        let disks = pod.spec.volumes.iter().filter(|volume| **volume != Volume::EmptyDir);
        for volume in disks {
            let message = match rules {
                Rules::Node => Some("the pod has volumes, and only the node rules were asked for".to_owned()),
                Rules::All => why_not_checked(cluster, pod, volume),
            };
            not_checked.extend(message.map(|message| NotChecked::new(Rule::VolumeBinding, message)));
        }
    }
}

fn veto(cluster: &Cluster, pod: &Pod) -> Option<String> {
    if let Some(name) = missing_claims(cluster, pod).next() {
        return Some(format!("persistentvolumeclaim {name:?} not found"));
    }
    for (name, claim) in claims(cluster, pod) {
        if claim.is_terminating {
            return Some(format!("persistentvolumeclaim {name:?} is being deleted"));
        }
        if let Some(volume) = &claim.volume
            && cluster.catalog().get::<PersistentVolume>("", volume).is_none()
            && cluster.why_unknown(Kind::PersistentVolume).is_none()
        {
            return Some(format!("persistentvolume {volume:?} not found"));
        }
    }
    None
}

/// Upstream's CheckNodeAffinity has only a node's labels, so `matchFields` always holds.
fn in_affinity(nodes: &NodeIndex, terms: &[NodeTerm]) -> SlotSet {
    let mut inside = nodes.all().clone();
    if !terms.iter().any(|term| term.expressions.is_empty() && !term.fields.is_empty()) {
        let by_labels: Vec<NodeTerm> =
            terms.iter().map(|term| NodeTerm { expressions: term.expressions.clone(), fields: Vec::new() }).collect();
        node_rules::keep_any(nodes, &by_labels, &mut inside);
    }
    inside
}

fn why_not_checked(cluster: &Cluster, pod: &Pod, volume: &Volume) -> Option<String> {
    let name = match volume {
        Volume::Claim(name) | Volume::FutureClaim(name) => name,
        Volume::Ephemeral => return Some(UNMADE_CLAIMS.to_owned()),
        Volume::EmptyDir | Volume::InlineDisk(_) => return None,
    };
    let Some(claim) = cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, name) else {
        if matches!(volume, Volume::FutureClaim(_)) {
            return Some(UNMADE_CLAIMS.to_owned());
        }
        return Some(format!("claim {name} was not looked up: {}", cluster.why_unknown(Kind::PersistentVolumeClaim)?));
    };
    let Some(bound) = &claim.volume else { return Some(format!("claim {name} is not bound yet")) };
    if cluster.catalog().get::<PersistentVolume>("", bound).is_some() {
        return None;
    }
    Some(format!("the volume of claim {name} was not looked up: {}", cluster.why_unknown(Kind::PersistentVolume)?))
}
