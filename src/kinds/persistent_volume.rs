//! PersistentVolumes: which claims each can serve, where it can be reached from, and what attaches it.

use std::sync::LazyLock;

use super::claim_spec::{CLASS_ANNOTATION, access_modes, class_of};
use super::info::Info;
use super::keep::Keep;
use super::selector::node_selector;
use crate::manifest::field::Field;
use crate::model::well_known::{BETA_REGION, BETA_ZONE, INLINE_DISKS, REGION, ZONE};
use crate::model::{AccessModes, Key, Labels, MigratedPlugin, Name, NodeTerm, Quantity, VolumeId};

pub(super) static INFO: Info = Info {
    kind: "PersistentVolume",
    plural: "persistentvolumes",
    api_versions: &["v1"],
    is_namespaced: false,
    supports_workloads: true,
    // 2: all that a claim is matched against, and the handle.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let mut spec = Keep::presence_of(&INLINE_DISKS).with("fc", Keep::Presence);
        for name in
            ["nodeAffinity", "capacity", "accessModes", "storageClassName", "volumeMode", "volumeAttributesClassName"]
        {
            spec = spec.with(name, Keep::All);
        }
        for plugin in MigratedPlugin::ALL {
            spec = spec.with(plugin.source, Keep::fields(&[plugin.handle_field]));
        }
        let spec = spec
            .with("csi", Keep::fields(&["driver", "volumeHandle"]))
            .with("claimRef", Keep::fields(&["namespace", "name", "uid"]));
        let metadata = Keep::fields(&["name", "labels", "deletionTimestamp"])
            .with("annotations", Keep::fields(&[CLASS_ANNOTATION]));
        Keep::object(metadata, spec).with("status", Keep::fields(&["phase"]))
    }),
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub labels: Labels,
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// Empty for none.
    pub class: Name,
    pub capacity: Quantity,
    pub access_modes: AccessModes,
    pub is_block: bool,
    pub attributes_class: Option<Name>,
    pub state: VolumeState,
    /// For a CSI volume, or one that counts under a CSI driver.
    pub id: Option<VolumeId>,
    /// Its source is an in-tree plugin that attaches it to a node.
    pub is_in_tree_disk: bool,
    /// It comes with an input, so no controller has seen it yet.
    pub is_new: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum VolumeState {
    Available,
    /// Its `claimRef` keeps it for this claim, with this uid if it gives one.
    Reserved(Box<(Key, Option<Name>)>),
    /// It is Bound to the claim of this uid. The controller writes that to the claim only afterwards.
    Bound(Name),
    /// Released, failed, being deleted, or bound to a claim that is not known by its uid.
    #[default]
    Taken,
}

impl PersistentVolume {
    /// The zone and region labels.
    pub fn topology_labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().filter(|(key, _)| matches!(key.as_str(), ZONE | REGION | BETA_ZONE | BETA_REGION))
    }
}

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<PersistentVolume> {
    let spec = object.get("spec");
    Some(PersistentVolume {
        labels: object.at(&["metadata", "labels"]).labels(),
        node_affinity: node_selector(spec.at(&["nodeAffinity", "required"])),
        class: class_of(object).unwrap_or_default(),
        capacity: spec.get("capacity").quantities().remove("storage").unwrap_or_default(),
        access_modes: access_modes(spec),
        is_block: spec.get("volumeMode").text() == "Block",
        attributes_class: spec.get("volumeAttributesClassName").name(),
        state: state(object),
        id: id(spec, &key.name),
        is_in_tree_disk: INLINE_DISKS.into_iter().chain(["fc"]).any(|source| spec.get(source).is_set()),
        is_new: false,
    })
}

/// A volume with no phase has yet to be applied, and the controller will make it Available.
fn state(object: Field<'_>) -> VolumeState {
    let (claim, phase) = (object.at(&["spec", "claimRef"]), object.at(&["status", "phase"]).text());
    if object.at(&["metadata", "deletionTimestamp"]).is_set() {
        return VolumeState::Taken;
    }
    match (claim.get("name").name(), phase) {
        (None, "" | "Available") => VolumeState::Available,
        (Some(name), "" | "Available" | "Pending") => {
            VolumeState::Reserved(Box::new((Key::new(claim.get("namespace").text(), &name), claim.get("uid").name())))
        }
        (Some(_), "Bound") => claim.get("uid").name().map_or(VolumeState::Taken, VolumeState::Bound),
        _ => VolumeState::Taken,
    }
}

/// An older snapshot has dropped the handle, and the volume's own name then stands for it.
fn id(spec: Field<'_>, name: &Name) -> Option<VolumeId> {
    let (driver, handle) = match spec.at(&["csi", "driver"]).name() {
        Some(driver) => (driver, spec.at(&["csi", "volumeHandle"])),
        None => {
            let plugin = MigratedPlugin::ALL.into_iter().find(|plugin| spec.get(plugin.source).is_set())?;
            (Name::new_static(plugin.driver), spec.at(&[plugin.source, plugin.handle_field]))
        }
    };
    Some(VolumeId { driver, handle: handle.name().unwrap_or_else(|| name.clone()) })
}
