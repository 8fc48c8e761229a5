//! VolumeBinding and VolumeZone, for claims that are already bound.

use super::node_rules;
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::kinds::{Kind, PersistentVolume, PersistentVolumeClaim};
use crate::model::well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE, successor_of};
use crate::model::{Name, NodeTerm, NotChecked, Pod, Rule, Volume};

const UNMADE_CLAIMS: &str = "the pod's own claims have yet to be made and bound";

/// Where one claim's volume cannot be reached from.
#[derive(Clone, Debug)]
pub(super) struct Reach {
    pub claim: Name,
    pub outside_affinity: SlotSet,
    pub outside_zone: SlotSet,
}

#[derive(Clone, Debug, Default)]
pub struct Volumes {
    pub(super) reaches: Vec<Reach>,
    /// The scheduler's words when it refuses the pod before looking at any node.
    pub(super) veto: Option<String>,
    pub(super) gaps: Vec<NotChecked>,
}

impl Volumes {
    pub fn new(cluster: &Cluster, pod: &Pod) -> Self {
        let mut volumes = Self {
            veto: missing_claims(cluster, pod).next().map(|name| format!("persistentvolumeclaim {name:?} not found")),
            ..Self::default()
        };
        for volume in &pod.spec.volumes {
            match volume {
                Volume::Claim(name) | Volume::FutureClaim(name) => volumes.add_claim(cluster, pod, name, volume),
                Volume::InlineDisk(source) => {
                    volumes.gap(Rule::VolumeRestrictions, format!("another pod may hold the same {source} disk"));
                    volumes.gap(Rule::NodeVolumeLimits, format!("nodes may limit how many {source} disks they attach"));
                }
                Volume::Ephemeral => volumes.gap(Rule::VolumeBinding, UNMADE_CLAIMS.into()),
                Volume::EmptyDir => {}
            }
        }
        volumes
    }

    /// Leaves in `slots` the nodes from which every volume can be reached.
    pub fn keep_reaching(&self, slots: &mut SlotSet) {
        if self.veto.is_some() {
            slots.clear();
        }
        for reach in &self.reaches {
            slots.subtract(&reach.outside_affinity);
            slots.subtract(&reach.outside_zone);
        }
    }

    fn add_claim(&mut self, cluster: &Cluster, pod: &Pod, name: &Name, source: &Volume) {
        let catalog = cluster.catalog();
        let Some(claim) = catalog.get::<PersistentVolumeClaim>(&pod.namespace, name) else {
            match (source, cluster.why_unknown(Kind::PersistentVolumeClaim)) {
                (Volume::FutureClaim(_), _) => self.gap(Rule::VolumeBinding, UNMADE_CLAIMS.into()),
                (_, Some(why)) => self.gap(Rule::VolumeBinding, format!("claim {name} was not looked up: {why}")),
                (_, None) => {}
            }
            return;
        };
        if claim.is_terminating {
            self.veto.get_or_insert_with(|| format!("persistentvolumeclaim {name:?} is being deleted"));
        }
        if claim.is_read_write_once_pod {
            self.gap(
                Rule::VolumeRestrictions,
                format!("claim {name} is ReadWriteOncePod, and another pod may hold it"),
            );
        }
        let Some(volume_name) = &claim.volume else {
            return self.gap(Rule::VolumeBinding, format!("claim {name} is not bound yet"));
        };
        let Some(volume) = catalog.get::<PersistentVolume>("", volume_name) else {
            match cluster.why_unknown(Kind::PersistentVolume) {
                Some(why) => {
                    self.gap(Rule::VolumeBinding, format!("the volume of claim {name} was not looked up: {why}"))
                }
                None => drop(self.veto.get_or_insert_with(|| format!("persistentvolume {volume_name:?} not found"))),
            }
            return;
        };
        if let Some(driver) = &volume.driver {
            // An in-tree plugin's limits are filed under the CSI driver that replaced it.
            let is_in_tree = crate::model::well_known::INLINE_DISKS.contains(&driver.as_str());
            if is_in_tree || catalog.limits_volumes_of(driver) || cluster.why_unknown(Kind::CSINode).is_some() {
                self.gap(Rule::NodeVolumeLimits, format!("nodes may limit how many {driver} volumes they attach"));
            }
        }
        let nodes = cluster.nodes();
        self.reaches.push(Reach {
            claim: name.clone(),
            outside_affinity: outside_affinity(nodes, volume),
            outside_zone: outside_zone(nodes, volume),
        });
    }

    fn gap(&mut self, rule: Rule, message: String) {
        self.gaps.push(NotChecked::new(rule, message));
    }
}

/// The claims that the pod names and that are known not to exist.
pub fn missing_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Name> {
    let named =
        pod.spec.volumes.iter().filter_map(|volume| if let Volume::Claim(name) = volume { Some(name) } else { None });
    named.filter(|name| {
        cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, name).is_none()
            && cluster.why_unknown(Kind::PersistentVolumeClaim).is_none()
    })
}

fn outside_affinity(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    let Some(terms) = &volume.node_affinity else { return SlotSet::default() };
    // The scheduler tests a volume against a node's labels alone, so `matchFields` always holds.
    if terms.iter().any(|term| term.expressions.is_empty() && !term.fields.is_empty()) {
        return SlotSet::default();
    }
    let by_labels: Vec<NodeTerm> =
        terms.iter().map(|term| NodeTerm { expressions: term.expressions.clone(), fields: Vec::new() }).collect();
    let mut inside = nodes.all().clone();
    node_rules::keep_any(nodes, &by_labels, &mut inside);
    nodes.all().without(&inside)
}

fn outside_zone(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    if volume.topology_labels.is_empty() {
        return SlotSet::default();
    }
    let mut inside = nodes.all().clone();
    for (key, values) in &volume.topology_labels {
        if values.split("__").any(str::is_empty) {
            continue;
        }
        let mut listed = nodes.none();
        // A node without the deprecated label is judged by its successor.
        if let Some(successor) = successor_of(key) {
            values.split("__").for_each(|value| nodes.with_label(successor, value).add_to(&mut listed));
            nodes.label(key).inspect(|column| column.all().remove_from(&mut listed));
        }
        values.split("__").for_each(|value| nodes.with_label(key, value).add_to(&mut listed));
        inside.intersect_with(&listed);
    }
    // A node with no zone or region at all passes.
    let mut zoned = nodes.none();
    [ZONE, REGION, BETA_ZONE, BETA_REGION]
        .iter()
        .filter_map(|key| nodes.label(key))
        .for_each(|column| column.all().add_to(&mut zoned));
    zoned.without(&inside)
}
