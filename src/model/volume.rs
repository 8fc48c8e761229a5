//! A pod's volumes, and what a claim asks for.

use std::sync::Arc;

use super::{LabelSelector, Name, Quantity};

/// The volumes that bear on placement or on a drain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    Claim(Name),
    /// A claim that a StatefulSet has yet to make for the pod.
    FutureClaim(Arc<ClaimTemplate>),
    /// A claim that is made with the pod, and goes with it.
    Ephemeral(Arc<ClaimTemplate>),
    EmptyDir,
    InlineDisk(Box<InlineDisk>),
}

impl Volume {
    /// For a volume that each replica has its own of.
    pub fn template(&self) -> Option<&ClaimTemplate> {
        match self {
            Self::FutureClaim(template) | Self::Ephemeral(template) => Some(template),
            Self::Claim(_) | Self::EmptyDir | Self::InlineDisk(_) => None,
        }
    }

    /// The name of its claim in the pod of this name.
    pub fn claim_name(&self, pod: &str) -> Option<Name> {
        match self {
            Self::Claim(name) => Some(name.clone()),
            Self::FutureClaim(template) => Some(smol_str::format_smolstr!("{}-{pod}", template.name)),
            Self::Ephemeral(template) => Some(smol_str::format_smolstr!("{pod}-{}", template.name)),
            Self::EmptyDir | Self::InlineDisk(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimTemplate {
    pub name: Name,
    pub spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    /// `None` gets the default class, and an empty name gets none.
    pub class: Option<Name>,
    /// The API server demands it, so it is missing only from an older snapshot or a shortened file.
    pub storage: Option<Quantity>,
    pub access_modes: AccessModes,
    pub is_block: bool,
    pub attributes_class: Option<Name>,
    pub selector: Option<Box<LabelSelector>>,
    pub volume_name: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccessModes(u8);

impl AccessModes {
    pub const NAMES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
    const MANY: u8 = 0b0110;
    const ONCE_POD: u8 = 0b1000;

    pub fn parse<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut bits = 0;
        for name in names {
            if let Some(position) = Self::NAMES.iter().position(|known| *known == name) {
                bits |= 1 << position;
            }
        }
        Self(bits)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn is_for_one_pod(self) -> bool {
        self.0 & Self::ONCE_POD != 0
    }

    /// Upstream's IsMultiAttachAllowed, turned round. With no mode at all, any number of nodes may attach.
    pub fn is_for_one_node(self) -> bool {
        self.0 != 0 && self.0 & Self::MANY == 0
    }
}

/// A disk that is named in the pod itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineDisk {
    /// The name of its field in the volume.
    pub source: &'static str,
    /// Tells it from the others of its source, where VolumeRestrictions does so. An older snapshot has dropped it.
    pub id: Option<Name>,
    /// The same for a CSI driver, where one has taken over the source.
    pub handle: Option<Name>,
    /// The Ceph monitors of an RBD image.
    pub monitors: Vec<String>,
    pub is_read_only: bool,
}

/// A volume as NodeVolumeLimits counts it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VolumeId {
    pub driver: Name,
    pub handle: Name,
}

/// An in-tree plugin whose volumes count under the CSI driver that replaced it.
pub struct MigratedPlugin {
    /// Its field in a volume, and the field in that which names the disk.
    pub source: &'static str,
    pub handle_field: &'static str,
    pub provisioner: &'static str,
    pub driver: &'static str,
}

impl MigratedPlugin {
    pub const ALL: [Self; 5] = [
        Self::new("awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
        Self::new("gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
        Self::new("azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
        Self::new("cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
        Self::new("portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ];

    const fn new(
        source: &'static str,
        handle_field: &'static str,
        provisioner: &'static str,
        driver: &'static str,
    ) -> Self {
        Self { source, handle_field, provisioner, driver }
    }

    pub fn of_source(source: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|plugin| plugin.source == source)
    }
}
