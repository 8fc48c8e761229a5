//! Placement fields that are misspelt or at the wrong depth. Lenient tools drop them without a word.

use super::Tree;
use crate::model::well_known::{PREFERRED, REQUIRED};
use crate::model::{Problem, WorkloadKind};

/// A field that Kubernetes does not know where it stands.
#[derive(Clone, Debug)]
pub struct Stray {
    pub problem: Problem,
    /// A real field at the wrong depth, rather than an unknown one.
    pub is_misplaced: bool,
}

const MAX_STRAYS: usize = 50;

/// The fields that a map may hold, each with the shape of its own value. A leaf has none.
struct Shape(&'static [(&'static str, Shape)]);

const LEAF: Shape = Shape(&[]);
const EXPRESSION: Shape = Shape(&[("key", LEAF), ("operator", LEAF), ("values", LEAF)]);
const NODE_TERM: Shape = Shape(&[("matchExpressions", EXPRESSION), ("matchFields", EXPRESSION)]);
const SELECTOR: Shape = Shape(&[("matchLabels", LEAF), ("matchExpressions", EXPRESSION)]);
const POD_TERM: Shape = Shape(&[
    ("labelSelector", SELECTOR),
    ("namespaceSelector", SELECTOR),
    ("namespaces", LEAF),
    ("topologyKey", LEAF),
    ("matchLabelKeys", LEAF),
    ("mismatchLabelKeys", LEAF),
]);
const POD_AFFINITY: Shape =
    Shape(&[(REQUIRED, POD_TERM), (PREFERRED, Shape(&[("weight", LEAF), ("podAffinityTerm", POD_TERM)]))]);
const NODE_AFFINITY: Shape = Shape(&[
    (REQUIRED, Shape(&[("nodeSelectorTerms", NODE_TERM)])),
    (PREFERRED, Shape(&[("weight", LEAF), ("preference", NODE_TERM)])),
]);
const AFFINITY: Shape =
    Shape(&[("nodeAffinity", NODE_AFFINITY), ("podAffinity", POD_AFFINITY), ("podAntiAffinity", POD_AFFINITY)]);
const TOLERATION: Shape =
    Shape(&[("key", LEAF), ("operator", LEAF), ("value", LEAF), ("effect", LEAF), ("tolerationSeconds", LEAF)]);
const SPREAD: Shape = Shape(&[
    ("maxSkew", LEAF),
    ("topologyKey", LEAF),
    ("whenUnsatisfiable", LEAF),
    ("labelSelector", SELECTOR),
    ("minDomains", LEAF),
    ("nodeAffinityPolicy", LEAF),
    ("nodeTaintsPolicy", LEAF),
    ("matchLabelKeys", LEAF),
]);
const RESOURCES: Shape = Shape(&[("requests", LEAF), ("limits", LEAF), ("claims", LEAF)]);

/// The placement fields of a pod spec that are valid nowhere else in a workload.
const POD_FIELDS: Shape = Shape(&[
    ("tolerations", TOLERATION),
    ("affinity", AFFINITY),
    ("topologySpreadConstraints", SPREAD),
    ("nodeSelector", LEAF),
    ("nodeName", LEAF),
    ("priorityClassName", LEAF),
    ("runtimeClassName", LEAF),
    ("schedulerName", LEAF),
    ("schedulingGates", LEAF),
    ("hostNetwork", LEAF),
]);

/// Deeper placement fields, with the part of the pod spec that holds each.
const INNER_FIELDS: [(&str, &str); 8] = [
    ("nodeAffinity", "affinity"),
    ("podAffinity", "affinity"),
    ("podAntiAffinity", "affinity"),
    (REQUIRED, "affinity.nodeAffinity"),
    (PREFERRED, "affinity.nodeAffinity"),
    ("nodeSelectorTerms", "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"),
    ("tolerationSeconds", "tolerations[]"),
    ("topologyKey", "topologySpreadConstraints[]"),
];

/// Fields whose keys are the user's own.
const FREE_FORM: [&str; 8] =
    ["labels", "annotations", "selector", "matchLabels", "volumeAttributes", "options", "managedFields", "status"];

pub fn stray_fields(object: &Tree, kind: &WorkloadKind) -> Vec<Stray> {
    let mut search = Search { spec_path: kind.spec_path(), strays: Vec::new() };
    match (kind, object.at(kind.template_path())) {
        // Outside its template, a custom resource's schema is its own.
        (WorkloadKind::Custom(_), Some(template)) => search.anywhere(template, "spec.template"),
        _ => search.anywhere(object, ""),
    }
    search.strays
}

/// The path of a placement field anywhere in `tree` but under `except`.
pub fn placement_field_in(tree: &Tree, except: &[&Tree]) -> Option<String> {
    fn find<'a>(tree: &'a Tree, except: &[&Tree]) -> Option<&'a Tree> {
        if except.iter().any(|except| std::ptr::eq(tree, *except)) {
            return None;
        }
        let in_entry = |(key, child): &'a (smol_str::SmolStr, Tree)| {
            let steers = matches!(
                key.as_str(),
                "tolerations" | "affinity" | "nodeAffinity" | "nodeSelector" | "topologySpreadConstraints"
            );
            let is_filled = !child.entries().is_empty() || !child.items().is_empty();
            let is_pod_spec = key == "containers" && child.items().iter().any(|item| item.get("image").is_some());
            let is_read = except.iter().any(|except| std::ptr::eq(child, *except));
            if !is_read && ((steers && is_filled) || is_pod_spec) { Some(child) } else { find(child, except) }
        };
        tree.entries().iter().find_map(in_entry).or_else(|| tree.items().iter().find_map(|item| find(item, except)))
    }
    tree.path_of(find(tree.get("spec")?, except)?)
}

struct Search {
    spec_path: String,
    strays: Vec<Stray>,
}

impl Search {
    /// Walks parts of the object whose other fields are none of our business.
    fn anywhere(&mut self, tree: &Tree, path: &str) {
        for (index, item) in tree.items().iter().enumerate() {
            self.anywhere(item, &format!("{path}[{index}]"));
        }
        let is_pod_spec = path == self.spec_path;
        let is_container = self.is_container(path);
        for (key, child) in tree.entries().iter().filter(|(key, _)| !FREE_FORM.contains(&key.as_str())) {
            let child_path = Tree::join_path(path, key);
            if let Some(shape) = POD_FIELDS.get(key).filter(|_| is_pod_spec) {
                self.within(child, &child_path, shape);
            } else if key == "resources" && (is_pod_spec || is_container) {
                self.within(child, &child_path, &RESOURCES);
            } else if !self.report_if_placement(key, path, &child_path) {
                self.anywhere(child, &child_path);
            }
        }
    }

    /// Walks a placement field, all of whose keys we know.
    fn within(&mut self, tree: &Tree, path: &str, shape: &Shape) {
        if shape.0.is_empty() {
            return;
        }
        for (index, item) in tree.items().iter().enumerate() {
            self.within(item, &format!("{path}[{index}]"), shape);
        }
        for (key, child) in tree.entries() {
            let child_path = Tree::join_path(path, key);
            if let Some(inner) = shape.get(key) {
                self.within(child, &child_path, inner);
            } else if let Some(parent) = shape.parent_of(key) {
                self.misplaced(&child_path, key, &format!("{path}.{parent}"));
            } else if let Some(meant) = closest(key, shape.names()) {
                self.unknown(&child_path, format!("did you mean `{meant}`?"));
            } else if !self.report_if_placement(key, path, &child_path) {
                self.unknown(
                    &child_path,
                    format!("the fields here are {}", shape.names().collect::<Vec<_>>().join(", ")),
                );
            }
        }
    }

    fn report_if_placement(&mut self, key: &str, parent: &str, path: &str) -> bool {
        let spec = self.spec_path.clone();
        let is_container = self.is_container(parent);
        let is_above_spec = spec.starts_with(parent) && spec != parent;
        if POD_FIELDS.get(key).is_some() {
            self.misplaced(path, key, &spec);
        } else if let Some((_, home)) = INNER_FIELDS.iter().find(|(name, _)| *name == key) {
            self.misplaced(path, key, &format!("{spec}.{home}"));
        } else if matches!(key, "requests" | "limits") && is_container {
            self.misplaced(path, key, &format!("{parent}.resources"));
        } else if key == "resources" && is_above_spec {
            self.misplaced(path, key, &format!("{spec}.containers[]"));
        } else if key == "taints" && (parent == spec || is_above_spec) {
            self.unknown(path, format!("nodes have taints; a pod has `tolerations`, under {spec}"));
        } else if let Some(meant) =
            closest(key, POD_FIELDS.names().chain(INNER_FIELDS[..3].iter().map(|(name, _)| *name)))
        {
            let place = if parent == spec { String::new() } else { format!(", under {spec}") };
            self.unknown(path, format!("did you mean `{meant}`{place}?"));
        } else if is_container && closest(key, ["resources"].into_iter()).is_some() {
            self.unknown(path, "did you mean `resources`?".to_owned());
        } else {
            return false;
        }
        true
    }

    fn is_container(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.spec_path).and_then(|rest| rest.split_once('['));
        rest.is_some_and(|(list, index)| {
            matches!(list, ".containers" | ".initContainers") && !index.contains(['.', '['])
        })
    }

    fn misplaced(&mut self, path: &str, key: &str, home: &str) {
        self.push(path, format!("`{key}` is not a field here and would be dropped; move it under {home}"), true);
    }

    fn unknown(&mut self, path: &str, advice: String) {
        self.push(path, format!("unknown field, which would be dropped; {advice}"), false);
    }

    fn push(&mut self, path: &str, message: String, is_misplaced: bool) {
        if self.strays.len() < MAX_STRAYS {
            self.strays.push(Stray { problem: Problem::invalid(path, message), is_misplaced });
        }
    }
}

impl Shape {
    fn get(&self, key: &str) -> Option<&Self> {
        self.0.iter().find(|(name, _)| *name == key).map(|(_, shape)| shape)
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(name, _)| *name)
    }

    /// The field that is missing between this map and `key`.
    fn parent_of(&self, key: &str) -> Option<&'static str> {
        self.0.iter().find(|(_, shape)| shape.get(key).is_some()).map(|(name, _)| *name)
    }
}

fn closest(key: &str, names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let plain = key.replace(['_', '-'], "").to_lowercase();
    let distances = names
        .filter(|name| name.len().abs_diff(plain.len()) <= 2)
        .map(|name| (strsim::osa_distance(&plain, &name.to_lowercase()), name));
    distances.filter(|(distance, name)| *distance <= if name.len() > 8 { 2 } else { 1 }).min().map(|(_, name)| name)
}
