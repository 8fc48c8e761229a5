//! Workloads that are applied over another: one in the cluster, or an earlier copy in the same input.

use foldhash::HashMap;

use crate::advise::findings::Remark;
use crate::advise::submission::Entry;
use crate::advise::{Code, Severity};
use crate::index::Cluster;
use crate::model::{Gap, LabelSelector, Rule, Workload};

const SELECTOR: &str = "spec.selector";

/// Leaves one entry for each object, as applying them in order would: the last that is taken, where the first stood.
pub(super) fn merge_copies(entries: Vec<Entry>) -> Vec<Entry> {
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
        if earlier.workload.selector != entry.workload.selector {
            entry.remarks.push(cannot_change(&format!("the copy at {place}"), earlier.workload.selector.as_ref()));
            merged.push(entry);
            continue;
        }
        entry.repeats = Some(
            if earlier.tree.to_json() == entry.tree.to_json()
                && earlier.repeats.as_ref().is_none_or(|remark| remark.severity == Severity::Note)
            {
                let message = format!("is also given at {place}, and counts once");
                Remark::new(Code::DuplicateObject, "", message).with_severity(Severity::Note)
            } else {
                Remark::new(
                    Code::DuplicateObject,
                    "",
                    format!("is given more than once, last at {place}; the copies differ, and only this one counts"),
                )
            },
        );
        merged[position] = entry;
    }
    merged
}

/// Refuses a selector that differs from the deployed one. The gap is for files that leave the deployed one out.
pub(super) fn check_selector(cluster: &Cluster, workload: &Workload) -> Result<Option<Gap>, Remark> {
    let deployed = cluster.catalog().workload(&workload.namespace, &workload.as_owner());
    let (Some(selector), Some(deployed)) = (&workload.selector, deployed) else { return Ok(None) };
    let labels = &deployed.template.labels;
    match &deployed.selector {
        Some(old) if old == selector => Ok(None),
        Some(old) => Err(cannot_change("the one in the cluster", Some(old))),
        None if labels.is_empty() || *labels == workload.template.labels => Ok(None),
        // The old selector matches the old labels, so one that does not must differ from it.
        None if !selector.matches(labels) => Err(cannot_change("the one in the cluster", None)),
        None => Ok(Some(Gap::new(
            Rule::Selector,
            "its labels change, and the cluster's files do not say whether its selector would, which is refused",
        ))),
    }
}

fn cannot_change(holder: &str, old: Option<&LabelSelector>) -> Remark {
    let old = old.map_or_else(|| "another".to_owned(), LabelSelector::to_string);
    let message = format!("{SELECTOR}: cannot change, and {holder} has {old}; keep that, or delete the workload first");
    Remark::new(Code::InvalidField, SELECTOR, message)
}
