//! What helm would do for a chart, beyond the manifests that were rendered.

use serde_json::json;

use crate::admit::precedent;
use crate::api::latest::{Chart, Document};
use crate::index::Cluster;
use crate::lint::{Entry, Submission};
use crate::model::{NotChecked, Rule};

/// The Namespace that `helm --create-namespace` makes.
pub(super) fn namespace_document(name: &str) -> Document {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
    Document { name: "--create-namespace".to_owned(), text: namespace.to_string() }
}

/// A release that comes out just as it is deployed shows that what the rendering lacked makes no difference.
pub(super) fn doubt_rendering(cluster: &Cluster, submission: &mut Submission, chart: &Chart) {
    let is_as_deployed = |entry: &Entry| {
        let is_same = |(stored, is_same): (&crate::model::Workload, bool)| {
            is_same && entry.workload.replicas.is_none_or(|replicas| stored.replicas == Some(replicas))
        };
        entry.hook.is_some() || precedent::stored(cluster, &entry.workload).is_some_and(is_same)
    };
    if submission.is_upgrade && submission.entries.iter().all(is_as_deployed) {
        return;
    }
    let mut messages = Vec::new();
    if chart.lacks_stored_values && submission.is_upgrade {
        messages.push("helm would use the values that the release has stored, which could not be read; give them with --values, or pass --reset-values");
    }
    if chart.lacks_lookups {
        messages.push("the chart calls lookup, which finds nothing without a live cluster");
    }
    for entry in &mut submission.entries {
        entry.not_checked.extend(messages.iter().map(|message| NotChecked::new(Rule::Unrendered, *message)));
    }
}
