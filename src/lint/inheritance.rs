//! Custom resources that take fields from another in the same input, as a KafkaNodePool does from its Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::custom;
use super::entry::Entry;
use crate::kinds::{self, Identity, Parent};
use crate::manifest::{Document, InputError, Tree};
use crate::model::{NotChecked, Rule};

/// The resources that may be parents, each by `Kind/namespace/name`.
#[derive(Default)]
pub(super) struct Resources(BTreeMap<String, Tree>);

impl Resources {
    pub fn add(&mut self, identity: Identity<'_>, object: &Tree, namespace: &str) {
        if kinds::is_parent(identity) {
            let text = |key: &str| object.text_at(&["metadata", key]).filter(|text| !text.is_empty());
            let id =
                format!("{}/{}/{}", identity.kind, text("namespace").unwrap_or(namespace), text("name").unwrap_or(""));
            self.0.insert(id, object.clone());
        }
    }
}

pub(super) fn resolve(entries: &mut Vec<Entry>, resources: &Resources, namespace: &str) -> Result<(), InputError> {
    let mut used = BTreeSet::new();
    for entry in entries.iter_mut() {
        let Some(child) = entry.made_from.as_ref().map(|source| Arc::clone(&source.resource)) else { continue };
        let Some(parent) = Identity::of(&child).and_then(|identity| Parent::of(identity, &child.tree)) else {
            continue;
        };
        let id = format!("{}/{}/{}", parent.kind, entry.workload.namespace, parent.name);
        if let Some(tree) = resources.0.get(&id) {
            let mut merged = Document::clone(&child);
            let inherited = parent.pass_on(tree, &mut merged.tree);
            let doubt =
                parent.doubt(&child.tree, &inherited).map(|message| NotChecked::new(Rule::CustomResource, message));
            read_again(entry, merged, inherited, namespace)?;
            entry.unread_fields = entry.unread_fields.take().or(doubt);
            used.insert(id);
        } else if let Some(field) = parent.needed_by(&child.tree) {
            let message =
                format!("it takes spec.{field} from {} {}, which is not in the input", parent.kind, parent.name);
            entry.unread_fields = Some(NotChecked::new(Rule::CustomResource, message));
        }
    }
    // A parent with no pods of its own has now been read.
    entries.retain(|entry| entry.has_template || !used.contains(&entry.id()));
    Ok(())
}

fn read_again(
    entry: &mut Entry,
    resource: Document,
    inherited: Vec<&'static str>,
    namespace: &str,
) -> Result<(), InputError> {
    let (Some(source), Some(identity)) = (&mut entry.made_from, Identity::of(&resource)) else { return Ok(()) };
    let group = kinds::pod_groups(identity, &resource.tree).swap_remove(source.position);
    let read = custom::read_group(identity, &group, namespace);
    let read = read.map_err(|problem| {
        entry.source.input().error(Some(resource.tree.line), group.as_written(&problem.to_string()))
    })?;
    (entry.workload, entry.remarks, entry.tree) = (read.workload, read.faults, Arc::new(group.tree.clone()));
    entry.unread_fields = read.not_checked.or(entry.unread_fields.take());
    (source.resource, source.group, source.inherited) = (Arc::new(resource), group, inherited);
    Ok(())
}
