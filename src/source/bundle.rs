//! The layouts of support bundles: those of troubleshoot.sh, of Rancher and of OpenShift's must-gather.

use std::collections::BTreeSet;
use std::path::Path;

use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::words::{count, listing};

/// troubleshoot.sh writes this in place of what it redacts. Unquoted, it is no valid YAML.
const HIDDEN: &str = "***HIDDEN***";
/// What is read in its place.
pub(super) const REDACTED: &str = "redacted-by-the-bundle";

fn parts(path: &Path) -> Vec<&str> {
    path.iter().filter_map(|part| part.to_str()).collect()
}

fn is_ranchers(path: &Path) -> bool {
    parts(path).windows(2).any(|pair| matches!(pair, ["yamls", "cluster" | "namespaced"]))
}

fn is_must_gathers(path: &Path) -> bool {
    parts(path).contains(&"cluster-scoped-resources")
}

/// Whether a file at `path` shows that it is part of a bundle.
pub(super) fn is_in_bundle(path: &Path) -> bool {
    parts(path).contains(&"cluster-resources") || is_must_gathers(path) || is_ranchers(path)
}

/// Whether a bundle keeps nodes or pods at `path`: `nodes.json`, `pods/shop.json` or `pods/web-0/web-0.yaml`.
pub(super) fn holds_nodes_or_pods(path: &Path) -> bool {
    let stem = path.with_extension("");
    match parts(&stem)[..] {
        [.., "nodes" | "pods"] | [.., "nodes" | "pods", _] => !stem.to_string_lossy().ends_with("-errors"),
        [.., "pods", folder, file] => folder == file,
        _ => false,
    }
}

/// Undoes in a block of the file at `path` what the bundle's tool has done to it.
pub(super) fn restore(path: &Path, mut block: String) -> String {
    if memchr::memmem::find(block.as_bytes(), HIDDEN.as_bytes()).is_some() {
        block = block.replace(HIDDEN, REDACTED);
    }
    if !is_ranchers(path) {
        return block;
    }
    // Rancher writes "null" for both null and the empty string, which differ only in these places.
    let restored =
        block.replace("storageClassName: \"null\"", "storageClassName: \"\"").replace("- \"null\"", "- \"\"");
    restored.replace(": \"null\"", ": null")
}

/// What the names of a bundle's files show of how much was collected.
#[derive(Default)]
pub(super) struct Extent {
    /// The names of its files and folders, among which are the namespaces that it has.
    names: BTreeSet<String>,
    is_must_gather: bool,
    has_failed_to_list_pods: bool,
}

impl Extent {
    pub fn add(&mut self, path: &Path) {
        self.is_must_gather |= is_must_gathers(path);
        self.has_failed_to_list_pods |= path.ends_with("cluster-resources/pods-errors.json");
        if holds_nodes_or_pods(path) || is_ranchers(path) {
            self.names.extend(parts(&path.with_extension("")).into_iter().map(str::to_owned));
        }
    }

    /// Which pods the bundle lacks, if it shows that it lacks some.
    pub fn missing_pods(&self, cluster: &Cluster) -> Option<String> {
        let namespaces = cluster.catalog().of_kind(Kind::Namespace).map(|(_, name, _)| name);
        let absent = BTreeSet::from_iter(
            namespaces.filter(|name| !self.names.is_empty() && !self.names.contains(name.as_str())),
        );
        let which = if self.is_must_gather {
            "must-gather collects the pods of only some namespaces".to_owned()
        } else if !absent.is_empty() {
            format!("the bundle has no pods of {} ({})", count(absent.len(), "namespace"), listing(&absent, 3))
        } else if self.has_failed_to_list_pods {
            "the bundle's collector could not list all pods".to_owned()
        } else {
            return None;
        };
        Some(format!("{which}, so nodes may be fuller than they seem"))
    }
}
