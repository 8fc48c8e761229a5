//! VolumeBinding, VolumeZone and NodeVolumeLimits for one node, over plain lists, as the scheduler runs them.

use std::collections::{BTreeMap, BTreeSet};

use berth::kinds::{
    CsiDriver, CsiNode, CsiStorageCapacity, Kind, Object, PersistentVolume, PersistentVolumeClaim, StorageClass,
    Tracked, VolumeAttachment, VolumeState,
};
use berth::model::well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE};
use berth::model::{ClaimSpec, Key, Node, NodeTerm, Pod, Volume};

pub struct Storage<'a>(pub &'a BTreeMap<(Kind, Key), Object>);

/// A driver, and what tells one of its volumes from the others.
type Attached = (String, String);

impl<'a> Storage<'a> {
    fn get<T: Tracked>(&self, namespace: &str, name: &str) -> Option<&'a T> {
        T::of(self.0.get(&(T::KIND, Key::new(namespace, name)))?)
    }

    fn all<T: Tracked>(&self) -> Vec<(&'a str, &'a T)> {
        let of_kind = self.0.range((T::KIND, Key::default())..).take_while(|((kind, _), _)| *kind == T::KIND);
        of_kind.filter_map(|((_, key), object)| Some((key.name.as_str(), T::of(object)?))).collect()
    }

    fn class(&self, claim: &ClaimSpec) -> Option<(&'a str, &'a StorageClass)> {
        self.all::<StorageClass>()
            .into_iter()
            .find(|(name, class)| claim.class.as_ref().map_or(class.is_default, |own| own == name))
    }

    /// Each with its name, and `None` where it is missing.
    fn claims(&self, pod: &Pod) -> Vec<(String, Option<PersistentVolumeClaim>)> {
        let claim = |volume: &Volume| match volume {
            Volume::Claim(name) => Some((name.to_string(), self.get(&pod.namespace, name).cloned())),
            Volume::Ephemeral(template) => Some((
                format!("{}-{}", pod.name, template.name),
                Some(PersistentVolumeClaim { spec: template.spec.clone(), ..Default::default() }),
            )),
            _ => None,
        };
        pod.spec.volumes.iter().filter_map(claim).collect()
    }

    fn bound(&self, claim: &PersistentVolumeClaim) -> Option<&'a PersistentVolume> {
        self.get("", claim.spec.volume_name.as_ref()?)
    }

    pub fn binds(&self, pod: &Pod, node: &Node) -> bool {
        let mut delayed = Vec::new();
        for (_, claim) in self.claims(pod) {
            let Some(claim) = claim else { return false };
            if claim.spec.volume_name.is_some() {
                if !self.bound(&claim).is_some_and(|volume| is_in_affinity(volume, node)) {
                    return false;
                }
                continue;
            }
            match self.class(&claim.spec) {
                Some(class) if class.1.is_delayed && pod.steering().node_name.is_none() => delayed.push((claim, class)),
                _ => return false,
            }
        }
        delayed.sort_by_key(|(claim, _)| claim.spec.storage);
        let mut taken = BTreeSet::new();
        delayed.iter().all(|(claim, (class_name, class))| {
            if let Some(selected) = &claim.selected_node {
                return *selected == node.name && self.provisions(&claim.spec, class_name, class, node);
            }
            let suits = |(name, volume): &(&str, &PersistentVolume)| {
                !taken.contains(name)
                    && volume.state == VolumeState::Available
                    && volume.class == *class_name
                    && Some(volume.capacity) >= claim.spec.storage
                    && volume.is_block == claim.spec.is_block
                    && volume.access_modes.includes(claim.spec.access_modes)
                    && claim.spec.selector.as_ref().is_none_or(|selector| selector.matches(&volume.labels))
                    && is_in_affinity(volume, node)
            };
            match self.all::<PersistentVolume>().into_iter().filter(suits).min_by_key(|(_, volume)| volume.capacity) {
                Some((name, _)) => taken.insert(name),
                None => self.provisions(&claim.spec, class_name, class, node),
            }
        })
    }

    fn provisions(&self, claim: &ClaimSpec, class_name: &str, class: &StorageClass, node: &Node) -> bool {
        let Some(provisioner) = &class.provisioner else { return false };
        let has_room = |(_, capacity): &(&str, &CsiStorageCapacity)| {
            capacity.class == class_name
                && capacity.largest_volume >= claim.storage
                && capacity.nodes.as_ref().is_some_and(|nodes| nodes.matches(&node.labels))
        };
        (class.allowed_topologies.is_empty() || class.allowed_topologies.iter().any(|term| term.matches(node)))
            && (!self.get::<CsiDriver>("", provisioner).is_some_and(|driver| driver.reports_capacity)
                || self.all().iter().any(has_room))
    }

    pub fn is_in_zone(&self, pod: &Pod, node: &Node) -> bool {
        if [ZONE, REGION, BETA_ZONE, BETA_REGION].iter().all(|key| node.label(key).is_none()) {
            return true;
        }
        let claims = self.claims(pod);
        let volumes = claims.iter().filter_map(|(_, claim)| self.bound(claim.as_ref()?));
        volumes.flat_map(PersistentVolume::topology_labels).all(|(key, values)| {
            let successor = match key.as_str() {
                BETA_ZONE => ZONE,
                BETA_REGION => REGION,
                current => current,
            };
            let own = node.label(key).or(node.label(successor));
            values.split("__").any(|value| Some(value) == own)
        })
    }

    fn attached_by(&self, pod: &Pod) -> BTreeSet<Attached> {
        let mut attached = BTreeSet::new();
        for (name, claim) in self.claims(pod) {
            let Some(claim) = claim else { continue };
            attached.extend(match self.bound(&claim) {
                Some(volume) => volume.id.as_ref().map(|id| (id.driver.to_string(), id.handle.to_string())),
                None => self
                    .class(&claim.spec)
                    .and_then(|(_, class)| Some((class.driver()?.to_string(), format!("claim {name}")))),
            });
        }
        for disk in pod.spec.inline_disks().filter(|disk| disk.source == "awsElasticBlockStore") {
            attached.insert(("ebs.csi.aws.com".to_owned(), disk.id.as_ref().unwrap().to_string()));
        }
        attached
    }

    pub fn attaches(&self, pod: &Pod, node: &Node, residents: &[&Pod]) -> bool {
        let Some(csi_node) = self.get::<CsiNode>("", &node.name) else { return true };
        let mut in_use: BTreeSet<Attached> = residents.iter().flat_map(|resident| self.attached_by(resident)).collect();
        let new = &self.attached_by(pod) - &in_use;
        for (_, attachment) in
            self.all::<VolumeAttachment>().iter().filter(|(_, attachment)| attachment.node == node.name)
        {
            let volume = self.get::<PersistentVolume>("", &attachment.volume).filter(|volume| !volume.is_in_tree_disk);
            in_use.extend(
                volume.and_then(|volume| Some((attachment.driver.to_string(), volume.id.as_ref()?.handle.to_string()))),
            );
        }
        csi_node.drivers.iter().all(|driver| {
            let count =
                |volumes: &BTreeSet<Attached>| volumes.iter().filter(|(name, _)| *name == driver.name).count() as u32;
            count(&new) == 0 || driver.limit.is_none_or(|limit| count(&in_use) + count(&new) <= limit)
        })
    }
}

/// Upstream's CheckNodeAffinity has only the node's labels, so `matchFields` always holds.
fn is_in_affinity(volume: &PersistentVolume, node: &Node) -> bool {
    let matches = |term: &NodeTerm| !term.is_empty() && term.expressions.iter().all(|own| own.matches(&node.labels));
    volume.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(matches))
}
