//! Where a class can make a volume, and which nodes will then reach it.

use super::reach::Landing;
use crate::index::{Cluster, Slot, SlotSet, future_handle};
use crate::kinds::{CsiDriver, CsiStorageCapacity, Kind, Object, PersistentVolume, StorageClass};
use crate::model::well_known::{HOSTNAME, ZONE};
use crate::model::{AccessModes, ClaimSpec, Key, MigratedPlugin, Name, NodeTerm, Requirement, VolumeId};
use crate::place::node_rules;

/// Provisioners that are no CSI drivers, and make a folder on the node.
const NODE_LOCAL: [&str; 4] =
    ["rancher.io/local-path", "openebs.io/local", "microk8s.io/hostpath", "k8s.io/minikube-hostpath"];

#[derive(Clone)]
pub struct Provisioner<'a> {
    pub class_name: Name,
    pub class: &'a StorageClass,
}

impl Provisioner<'_> {
    /// The nodes that `allowedTopologies` leaves.
    pub fn allowed_nodes(&self, cluster: &Cluster) -> SlotSet {
        let mut allowed = cluster.nodes().all().clone();
        if !self.class.allowed_topologies.is_empty() {
            node_rules::keep_any(cluster.nodes(), &self.class.allowed_topologies, &mut allowed);
        }
        allowed
    }

    fn reports_capacity(&self, cluster: &Cluster) -> bool {
        let driver = self.class.provisioner.as_ref().and_then(|name| cluster.catalog().get::<CsiDriver>("", name));
        driver.is_some_and(|driver| driver.reports_capacity)
    }

    /// The nodes with room for `claim`, where the driver reports that. Upstream's hasEnoughCapacity never subtracts.
    pub fn nodes_with_room(&self, cluster: &Cluster, claim: &ClaimSpec) -> Option<SlotSet> {
        if !self.reports_capacity(cluster) || cluster.why_unknown(Kind::CSIStorageCapacity).is_some() {
            return None;
        }
        let (nodes, mut roomy) = (cluster.nodes(), cluster.nodes().none());
        for (_, _, object) in cluster.catalog().of_kind(Kind::CSIStorageCapacity) {
            let Object::CSIStorageCapacity(capacity) = object else { continue };
            let CsiStorageCapacity { class, nodes: Some(selector), largest_volume } = &**capacity else { continue };
            if *class != self.class_name || *largest_volume < claim.storage {
                continue;
            }
            if let ([label], []) = (selector.labels.as_slice(), selector.expressions.as_slice()) {
                nodes.with_label(label.key(), label.only_value().unwrap_or("")).add_to(&mut roomy);
                continue;
            }
            let mut selected = nodes.all().clone();
            for requirement in selector.requirements() {
                nodes.narrow(requirement, &mut selected);
            }
            roomy.union_with(&selected);
        }
        Some(roomy)
    }

    /// Why a volume might not be made where the scheduler's rules say that it can.
    pub fn doubt(&self, cluster: &Cluster, claim: &ClaimSpec) -> Option<String> {
        let driver = self.class.driver()?;
        if claim.selector.is_some() {
            return Some("provisioners make none for a claim with a selector".to_owned());
        }
        let makes_disks =
            MigratedPlugin::ALL.iter().any(|plugin| plugin.driver == driver && plugin.source != "portworxVolume");
        if makes_disks
            && !claim.is_block
            && claim.access_modes.includes(AccessModes::parse(["ReadWriteMany"].into_iter()))
        {
            return Some(format!("{driver} makes disks, which several nodes cannot write to as a file system"));
        }
        let unknown_room =
            self.reports_capacity(cluster).then(|| cluster.why_unknown(Kind::CSIStorageCapacity)).flatten();
        if let Some(why) = cluster.why_withheld(Kind::CSIDriver).or(unknown_room) {
            return Some(format!("whether {driver} has room for it is unknown: {why}"));
        }
        self.absent_driver(cluster).map(|driver| {
            format!(
                "no node runs {driver}, the driver of StorageClass {}, so its volume may never come",
                self.class_name
            )
        })
    }

    /// Its CSI driver, if no node runs that. Other provisioners register nowhere, and the scheduler does not look.
    pub fn absent_driver(&self, cluster: &Cluster) -> Option<Name> {
        let (driver, storage) = (self.class.driver()?, cluster.catalog().storage());
        let is_csi = driver.contains("csi") || MigratedPlugin::ALL.iter().any(|plugin| plugin.driver == driver);
        (is_csi && storage.has_csi_nodes() && storage.topology_keys_of_driver(&driver).is_none()).then_some(driver)
    }

    /// The labels that will tie its volumes to some nodes: by its driver, else by its other volumes, else by zone.
    pub fn topology_keys(&self, cluster: &Cluster) -> Vec<Name> {
        let (driver, storage) = (self.class.driver().unwrap_or_default(), cluster.catalog().storage());
        let known =
            storage.topology_keys_of_driver(&driver).or_else(|| storage.topology_keys_of_class(&self.class_name));
        let assumed = if NODE_LOCAL.contains(&driver.as_str()) { HOSTNAME } else { ZONE };
        known.map_or_else(|| vec![Name::new_static(assumed)], <[Name]>::to_vec)
    }

    /// The places among which a volume is put if it is made at once.
    pub fn landings(&self, cluster: &Cluster) -> Vec<Landing> {
        let (nodes, allowed) = (cluster.nodes(), self.allowed_nodes(cluster));
        let keys = self.topology_keys(cluster);
        let columns = keys.iter().filter_map(|key| Some((key, nodes.label(key)?)));
        let Some((key, column)) = columns.max_by_key(|(_, column)| column.value_count()) else {
            return vec![Landing { place: format!("StorageClass {}", self.class_name), nodes: allowed }];
        };
        let mut landings = Vec::new();
        for (value, members) in column.values().filter(|(_, members)| members.intersects(&allowed)) {
            let mut inside = nodes.none();
            members.add_to(&mut inside);
            landings.push(Landing { place: format!("{key}={value}"), nodes: inside });
        }
        landings.sort_unstable_by(|a, b| a.place.cmp(&b.place));
        landings
    }
}

/// The volume that is made for the claim `key` once its pod is given `slot`.
pub fn provisioned_volume(
    cluster: &Cluster,
    provisioner: &Provisioner<'_>,
    key: &Key,
    claim: &ClaimSpec,
    slot: Slot,
) -> PersistentVolume {
    let (node, keys) = (cluster.nodes().node(slot), provisioner.topology_keys(cluster));
    let expressions: Vec<Requirement> =
        keys.iter().filter_map(|key| Some(Requirement::equals(key, node.label(key)?))).collect();
    let mut terms = provisioner.class.allowed_topologies.clone();
    if !expressions.is_empty() {
        terms = vec![NodeTerm { expressions, fields: Vec::new() }];
    }
    let driver = provisioner.class.driver().filter(|driver| !NODE_LOCAL.contains(&driver.as_str()));
    PersistentVolume {
        node_affinity: (!terms.is_empty()).then_some(terms),
        class: provisioner.class_name.clone(),
        capacity: claim.storage.unwrap_or_default(),
        access_modes: claim.access_modes,
        id: driver.map(|driver| VolumeId { driver, handle: future_handle(&key.namespace, &key.name) }),
        is_new: true,
        ..PersistentVolume::default()
    }
}
