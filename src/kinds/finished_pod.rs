//! Pods that have failed or succeeded. The scheduler does not see them, and their status says why they ended.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::{pod, pod_spec, workload};
use crate::manifest::field::Field;
use crate::model::{FinishedPod, Key, Pod, PodSpec};

const STATUSES: [&str; 2] = ["initContainerStatuses", "containerStatuses"];

/// Only a snapshot's header has this name. The objects themselves are of kind Pod.
pub(super) static INFO: Info = Info {
    kind: "FinishedPod",
    plural: "pods",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: pod_spec::FIELD_REVISION,
    snapshot_fields: LazyLock::new(|| {
        let metadata = Keep::name_and_labels()
            .with("creationTimestamp", Keep::All)
            .with("ownerReferences", workload::owner_fields());
        let state = Keep::fields(&[]).with("terminated", Keep::fields(&["reason", "exitCode"]));
        let container = Keep::fields(&["name"]).with("state", state);
        let status = Keep::fields(&["phase", "reason", "message"])
            .with(STATUSES[0], container.clone())
            .with(STATUSES[1], container);
        Keep::object(metadata, pod_spec::snapshot_fields()).with("status", status)
    }),
};

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<FinishedPod> {
    if !object.tree().is_some_and(pod::has_finished) {
        return None;
    }
    let (status, owner) = (object.get("status"), workload::owner(object.get("metadata")));
    let pod = match owner {
        Some(_) => {
            let labels = object.at(&["metadata", "labels"]).labels();
            let node = object.at(&["spec", "nodeName"]).name();
            Pod { node, ..Pod::new(key.namespace.clone(), key.name.clone(), labels, PodSpec::default()) }
        }
        None => pod::bare_pod(object, key),
    };
    let exit = STATUSES.into_iter().flat_map(|list| status.get(list).items()).find_map(|container| {
        let terminated = container.at(&["state", "terminated"]);
        let code = terminated.get("exitCode").integer().filter(|code| *code != 0)?;
        Some((container.get("name").text().into(), terminated.get("reason").text().into(), code))
    });
    Some(FinishedPod {
        pod: Pod { owner, created: pod::created(object), ..pod },
        has_succeeded: status.get("phase").text() == "Succeeded",
        reason: status.get("reason").name(),
        message: status.get("message").text().into(),
        exit,
    })
}
