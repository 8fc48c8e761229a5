//! One group of pods of a custom resource.

use crate::manifest::{Tree, Value};
use crate::model::Labels;

#[derive(Clone, Debug)]
pub struct PodGroup {
    pub name: String,
    /// It has the resource's `metadata`, and `replicas`, `template` and `volumeClaimTemplates` in its `spec`.
    pub tree: Tree,
    pub links: Vec<Link>,
    /// The labels by which its running pods are known, where the table of operators gives them.
    pub selector: Option<Labels>,
    /// The JSON pointers of fields that are accounted for, besides those of `links`.
    pub understood: Vec<String>,
    /// A field that may change the pods or their number, and was not read.
    pub uncounted: Option<String>,
}

/// A field of the resource, and its place in the group's tree. Both are JSON pointers.
#[derive(Clone, Debug)]
pub struct Link {
    pub from: String,
    pub to: String,
}

impl Link {
    pub fn is_within(&self, other: &Self) -> bool {
        self.to.strip_prefix(&other.to).is_some_and(|rest| rest.starts_with('/'))
    }
}

impl PodGroup {
    /// The parts of `object` that the group accounts for.
    pub fn sources<'a>(&self, object: &'a Tree) -> Vec<&'a Tree> {
        let pointers = self.links.iter().map(|link| &link.from).chain(&self.understood);
        pointers.filter_map(|pointer| object.pointer(pointer)).collect()
    }

    /// `text`, with a leading path into the group's tree turned into one into the resource.
    pub fn as_written(&self, text: &str) -> String {
        let rests = self.links.iter().filter_map(|link| Some((link, text.strip_prefix(&dotted(&link.to))?)));
        rests
            .min_by_key(|(_, rest)| rest.len())
            .map_or_else(|| text.to_owned(), |(link, rest)| dotted(&link.from) + rest)
    }
}

/// `/spec/a/0` as `spec.a[0]`.
pub(super) fn dotted(pointer: &str) -> String {
    let mut path = String::new();
    for step in pointer.split('/').skip(1) {
        path = if step.parse::<usize>().is_ok() {
            format!("{path}[{step}]")
        } else {
            Tree::join_path(&path, &step.replace("~1", "/"))
        };
    }
    path
}

pub(super) fn map(line: u32, entries: impl IntoIterator<Item = (&'static str, Tree)>) -> Tree {
    Tree { line, value: Value::Map(entries.into_iter().map(|(key, tree)| (key.into(), tree)).collect()) }
}

/// `spec` is a map that still lacks `replicas`.
pub(super) fn workload_tree(object: &Tree, mut spec: Tree, replicas: u64) -> Tree {
    let line = spec.line;
    if let Value::Map(entries) = &mut spec.value {
        entries.push((
            "replicas".into(),
            Tree { line, value: Value::Number(replicas.min(u32::MAX.into()).to_string().into()) },
        ));
    }
    map(
        line,
        object.get("metadata").cloned().map(|metadata| ("metadata", metadata)).into_iter().chain([("spec", spec)]),
    )
}

pub(super) fn whole_number(tree: &Tree) -> Option<u64> {
    if let Value::Number(text) | Value::Text(text) = &tree.value { text.parse().ok() } else { None }
}
