//! A cluster's version and the APIs that it serves, which Helm charts ask about.

use std::collections::{BTreeMap, BTreeSet};

/// The version that Berth takes a cluster to have when nothing says.
pub const DEFAULT_KUBE_VERSION: &str = "v1.34.0";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub kube_version: Option<String>,
    /// As Helm has them: `group/version`, and `group/version/Kind`.
    pub api_versions: BTreeSet<String>,
    /// By `group/version/Kind`. Only an API server tells these.
    pub resources: BTreeMap<String, ApiResource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    pub plural: String,
    pub is_namespaced: bool,
    /// It can be read, created and patched, as a review or a metric cannot.
    pub is_stored: bool,
}

impl Capabilities {
    /// `None` unless all APIs are known, which a dump's are not.
    pub fn serves(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.api_versions.contains("v1/Pod").then(|| self.api_versions.contains(&format!("{api_version}/{kind}")))
    }

    pub fn add_kind(&mut self, api_version: &str, kind: &str) {
        self.api_versions.extend([api_version.to_owned(), format!("{api_version}/{kind}")]);
    }
}

/// The numbers of `1.31`, `v1.31.4` or `v1.31.4-eks-2d5f260`.
pub fn parse_version(text: &str) -> Option<(u32, u32, u32)> {
    let release = text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next()?;
    let numbers: Vec<u32> = release.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [major, minor] => Some((major, minor, 0)),
        [major, minor, patch] => Some((major, minor, patch)),
        _ => None,
    }
}
