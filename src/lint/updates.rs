//! Workloads that are applied over another: one in the cluster, or an earlier copy in the same input.

use foldhash::{HashMap, HashSet};

use super::entry::Entry;
use crate::diagnose::{Code, Remark, Severity};
use crate::index::Cluster;
use crate::manifest::Tree;
use crate::model::{LabelSelector, Name, NotChecked, Owner, Rule, Workload, WorkloadKind};

const SELECTOR: &str = "spec.selector";

/// Leaves one entry for each object, as applying them in order would: the last that is taken, where the first stood.
pub fn merge_copies(entries: Vec<Entry>) -> Vec<Entry> {
    let mut positions: HashMap<String, usize> = HashMap::default();
    let mut merged: Vec<Entry> = Vec::with_capacity(entries.len());
    for mut entry in entries {
        let Some(object) = entry.stored_as.clone().filter(|_| entry.is_valid()) else {
            merged.push(entry);
            continue;
        };
        let position = *positions.entry(object).or_insert(merged.len());
        let Some(earlier) = merged.get(position) else {
            merged.push(entry);
            continue;
        };
        let place = earlier.source.place(earlier.tree.line);
        let place = format!("{}:{}", place.file, place.line);
        if entry.workload.kind != WorkloadKind::ReplicationController
            && earlier.workload.selector != entry.workload.selector
        {
            entry.remarks.push(cannot_change(&format!("the copy at {place}"), earlier.workload.selector.as_ref()));
            merged.push(entry);
            continue;
        }
        if is_immutable(&entry) && earlier.workload.template.spec != entry.workload.template.spec {
            let (field, kind) = (entry.workload.kind.spec_path(), entry.workload.kind.as_str());
            let message = format!("{field}: differs from the copy at {place}, and that of a {kind} cannot change");
            entry.remarks.push(Remark::new(Code::InvalidField, field, message));
            merged.push(entry);
            continue;
        }
        let spec = |entry: &Entry| entry.tree.get("spec").map(Tree::to_json);
        entry.repeats = Some(
            if spec(earlier) == spec(&entry)
                && earlier.repeats.as_ref().is_none_or(|remark| remark.severity == Severity::Note)
            {
                let message = format!("is also given at {place}, and counts once");
                Remark::new(Code::DuplicateObject, "", message).with_severity(Severity::Note)
            } else {
                Remark::new(
                    Code::DuplicateObject,
                    "",
                    format!("is also given at {place}; the copies differ, and only this one counts"),
                )
            },
        );
        merged[position] = entry;
    }
    merged
}

/// A hook is deleted before it is made again, so its copies never meet.
fn is_immutable(entry: &Entry) -> bool {
    matches!(entry.workload.kind, WorkloadKind::Pod | WorkloadKind::Job) && entry.hook().is_none()
}

/// Takes out the entries whose controller is in the input too, as in an export, and returns how many they were.
pub fn drop_owned(entries: &mut Vec<Entry>) -> u32 {
    let given: HashSet<(Name, Owner)> = entries
        .iter()
        .filter(|entry| entry.has_template)
        .map(|entry| (entry.workload.namespace.clone(), entry.workload.as_owner()))
        .collect();
    let count = entries.len();
    entries.retain(|entry| {
        let Workload { namespace, owner: Some(owner), template, .. } = &entry.workload else { return true };
        let mut above = [Some(owner.clone()), owner.deployment(&template.labels)].into_iter().flatten();
        let is_owned =
            above.any(|above| above != entry.workload.as_owner() && given.contains(&(namespace.clone(), above)));
        !is_owned || !entry.is_valid()
    });
    (count - entries.len()) as u32
}

/// Refuses a selector that differs from the deployed one. The entry is for files that leave the deployed one out.
pub fn check_selector(cluster: &Cluster, workload: &Workload) -> Result<Option<NotChecked>, Remark> {
    if !workload.kind.has_fixed_selector() {
        return Ok(None);
    }
    let deployed = cluster.catalog().workload(&workload.namespace, &workload.as_owner());
    let (Some(selector), Some(deployed)) = (&workload.selector, deployed) else { return Ok(None) };
    let labels = &deployed.template.labels;
    match &deployed.selector {
        Some(old) if old == selector => Ok(None),
        Some(old) => Err(cannot_change("the one in the cluster", Some(old))),
        None if labels.is_empty() || *labels == workload.template.labels => Ok(None),
        // The old selector matches the old labels, so one that does not must differ from it.
        None if !selector.matches(labels) => Err(cannot_change("the one in the cluster", None)),
        None => Ok(Some(NotChecked::new(
            Rule::Selector,
            "its labels change, and the cluster's files do not say whether its selector would, which is refused",
        ))),
    }
}

/// Refuses a change to the other fields of a deployed StatefulSet that bear on placement, and are fixed.
pub fn check_stateful_set(cluster: &Cluster, workload: &Workload) -> Result<(), Remark> {
    let deployed = cluster.catalog().workload(&workload.namespace, &workload.as_owner());
    let Some(deployed) = deployed.filter(|_| workload.kind == WorkloadKind::StatefulSet) else { return Ok(()) };
    // An older snapshot has only the names of the templates.
    let is_known = deployed.claim_templates.iter().all(|template| template.spec.storage.is_some());
    let field = if is_known && deployed.claim_templates != workload.claim_templates {
        "spec.volumeClaimTemplates"
    } else if deployed.starts_in_order != workload.starts_in_order {
        "spec.podManagementPolicy"
    } else {
        return Ok(());
    };
    let advice = "keep it as it is, or first delete the StatefulSet with --cascade=orphan";
    Err(Remark::new(
        Code::InvalidField,
        field,
        format!("{field}: cannot change, and differs from the one in the cluster; {advice}"),
    ))
}

fn cannot_change(holder: &str, old: Option<&LabelSelector>) -> Remark {
    let old = old.map_or_else(|| "another".to_owned(), LabelSelector::to_string);
    let message = format!("{SELECTOR}: cannot change, and {holder} has {old}; keep that, or delete the workload first");
    Remark::new(Code::InvalidField, SELECTOR, message)
}
