//! Managed Kubernetes services, and the optional admission plugins that each has on.

use std::str::FromStr;

use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE", const_into_str)]
pub enum Platform {
    Aks,
    Eks,
    Gke,
    #[strum(serialize = "OpenShift")]
    OpenShift,
}

impl Platform {
    pub const ALL: [Self; 4] = [Self::OpenShift, Self::Aks, Self::Eks, Self::Gke];

    /// Labels that only its nodes have.
    pub fn node_labels(self) -> &'static [&'static str] {
        match self {
            Self::Aks => &["kubernetes.azure.com/cluster", "kubernetes.azure.com/agentpool"],
            Self::Eks => {
                &["eks.amazonaws.com/nodegroup", "eks.amazonaws.com/compute-type", "alpha.eksctl.io/cluster-name"]
            }
            Self::Gke => &["cloud.google.com/gke-nodepool"],
            Self::OpenShift => &["node.openshift.io/os_id"],
        }
    }

    pub fn has_built(self, kubelet_version: &str) -> bool {
        match self {
            Self::Eks => kubelet_version.contains("-eks-"),
            Self::Gke => kubelet_version.contains("-gke."),
            Self::Aks | Self::OpenShift => false,
        }
    }

    pub fn plugins(self) -> Plugins {
        use Plugin::{ExtendedResourceToleration, OriginPodNodeEnvironment, PodNodeSelector, PodTolerationRestriction};
        Plugins::of(match self {
            Self::Aks => &[ExtendedResourceToleration, PodNodeSelector, PodTolerationRestriction],
            Self::Eks | Self::Gke => &[ExtendedResourceToleration],
            Self::OpenShift => &[OriginPodNodeEnvironment, PodNodeSelector, PodTolerationRestriction],
        })
    }
}

/// An admission plugin that is off unless the API server is told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(const_into_str)]
pub enum Plugin {
    ExtendedResourceToleration,
    /// OpenShift's project node selector.
    OriginPodNodeEnvironment,
    PodNodeSelector,
    PodTolerationRestriction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plugins(u8);

impl Plugins {
    pub fn of(plugins: &[Plugin]) -> Self {
        Self(plugins.iter().fold(0, |bits, &plugin| bits | 1 << plugin as u8))
    }

    pub fn has(self, plugin: Plugin) -> bool {
        self.0 & 1 << plugin as u8 != 0
    }

    pub fn names(self) -> Vec<String> {
        Plugin::VARIANTS.iter().filter(|&&plugin| self.has(plugin)).map(|plugin| plugin.into_str().to_owned()).collect()
    }
}

impl FromStr for Plugins {
    type Err = String;

    /// Names with commas between them, or `none`.
    fn from_str(list: &str) -> Result<Self, String> {
        if list.trim().eq_ignore_ascii_case("none") {
            return Ok(Self::default());
        }
        let mut plugins = Vec::new();
        for name in list.split(',').map(str::trim) {
            let bare = name.strip_prefix("scheduling.openshift.io/").unwrap_or(name);
            let Some(&plugin) = Plugin::VARIANTS.iter().find(|plugin| plugin.into_str().eq_ignore_ascii_case(bare))
            else {
                let known = Self::of(Plugin::VARIANTS).names().join(", ");
                return Err(format!(
                    "{name:?} is no optional plugin that bears on placement; use some of {known}, or none"
                ));
            };
            plugins.push(plugin);
        }
        Ok(Self::of(&plugins))
    }
}

impl std::fmt::Display for Plugins {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0 == 0 { out.write_str("none") } else { out.write_str(&self.names().join(",")) }
    }
}
