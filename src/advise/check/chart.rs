//! What helm would do for a chart, beyond the manifests that were rendered.

use std::collections::BTreeSet;

use serde_json::json;

use crate::admit::precedent;
use crate::advise::request::Error;
use crate::api::latest::{Chart, Document};
use crate::diagnose::{Allowed, Code, Finding};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::lint::{Entry, Given, ServerSide, Submission};
use crate::model::{NotChecked, Rule, Workload, WorkloadKind};
use crate::simulate::Held;

/// The Namespace that `helm --create-namespace` makes.
pub(super) fn namespace_document(name: &str) -> Document {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
    Document { name: "--create-namespace".to_owned(), text: namespace.to_string() }
}

/// Tells `submission` how helm applies it, and which objects of the deployed release it deletes.
pub(super) fn prepare(
    submission: &mut Submission,
    chart: &Chart,
    namespace: &str,
    held: &mut Held,
) -> Result<(), Error> {
    submission.server_side = chart
        .is_server_side
        .then(|| ServerSide { field_manager: "helm".to_owned(), forces_conflicts: chart.force_conflicts });
    let Some(deployed) = chart.deployed.clone() else { return Ok(()) };
    let allowed = Allowed::parse([Code::NoWorkloads.as_str()]).map_err(Error::Refused)?;
    let deployed = Submission::read(vec![deployed], namespace, &allowed, held)?;
    let staying: BTreeSet<_> = submission.objects.iter().map(|given| (&given.kind, &given.key)).collect();
    let is_deleted = |given: &&Given| {
        !staying.contains(&(&given.kind, &given.key))
            && given.tree.text_at(&["metadata", "annotations", "helm.sh/resource-policy"]) != Some("keep")
    };
    let deleted = deployed.objects.iter().filter(is_deleted);
    let deleted = deleted.filter_map(|given| Some((given.tracked_kind()?, given.key.clone())));
    // A namespace and a claim linger while pods use them.
    submission.deleted =
        deleted.filter(|(kind, _)| !matches!(kind, Kind::Namespace | Kind::PersistentVolumeClaim)).collect();
    submission.is_upgrade = true;
    Ok(())
}

pub(super) fn finding(chart: &Chart, is_upgrade: bool) -> Option<Finding> {
    if let Some(refusal) = &chart.refusal {
        return Some(Code::ObjectRefused.about("", refusal));
    }
    let message = "helm has no release of this name, and its workloads exist, so another tool is taken to apply it; \
        helm install would refuse to take them over";
    (chart.is_new_release && is_upgrade).then(|| Code::Assumed.about("", message))
}

/// A release that comes out just as it is deployed shows that what the rendering lacked makes no difference.
pub(super) fn doubt_rendering(cluster: &Cluster, submission: &mut Submission, chart: &Chart) {
    let is_as_deployed = |entry: &Entry| {
        let is_same = |(stored, is_same): (&Workload, bool)| {
            is_same && entry.workload.replicas.is_none_or(|replicas| stored.replicas == Some(replicas))
        };
        entry.hook.is_some() || precedent::stored(cluster, &entry.workload).is_some_and(is_same)
    };
    let lacks_revision = chart.lacks_revision && submission.is_upgrade;
    if submission.is_upgrade && !lacks_revision && submission.entries.iter().all(is_as_deployed) {
        return;
    }
    let mut messages = Vec::new();
    if chart.lacks_stored_values && submission.is_upgrade {
        messages.push(
            "helm would use the values that the release has stored, which could not be read; give them with --values, \
             or pass --reset-values",
        );
    }
    if chart.lacks_lookups {
        messages.push("the chart calls lookup, which finds nothing without a live cluster");
    }
    if lacks_revision {
        messages.push("the chart uses .Release.Revision, which only a live cluster tells");
    }
    for entry in &mut submission.entries {
        entry.not_checked.extend(messages.iter().map(|message| NotChecked::new(Rule::Unrendered, *message)));
        // A Job is often named for the revision, and is then a new one.
        entry.is_recreated |= lacks_revision && entry.workload.kind == WorkloadKind::Job;
    }
}
