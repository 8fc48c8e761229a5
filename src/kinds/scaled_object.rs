//! KEDA's ScaledObjects. KEDA makes an HPA for each, and itself scales to and from zero.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Name, Owner, ScaleBounds};

pub(super) static INFO: Info = Info {
    kind: "ScaledObject",
    plural: "scaledobjects",
    api_versions: &["keda.sh/v1alpha1"],
    is_namespaced: true,
    supports_workloads: true,
    // 2: the annotation that pauses it.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let spec = Keep::fields(&["minReplicaCount", "maxReplicaCount"])
            .with("scaleTargetRef", Keep::fields(&["kind", "name"]));
        Keep::object(Keep::name().with("annotations", Keep::fields(&[PAUSED, PAUSED_AT])), spec)
    }),
};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_AT: &str = "autoscaling.keda.sh/paused-replicas";
const DEFAULT_MAX: u32 = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScaledObject(pub ScaleBounds);

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<ScaledObject> {
    let (spec, target) = (object.get("spec"), object.at(&["spec", "scaleTargetRef"]));
    let paused_at: Option<u32> = object.at(&["metadata", "annotations", PAUSED_AT]).text().parse().ok();
    // KEDA's NeedToBePausedByAnnotation takes any value for true that Go does not read as false.
    let paused = object.at(&["metadata", "annotations", PAUSED]);
    let is_paused = paused.is_set() && !["false", "False", "FALSE", "f", "F", "0"].contains(&paused.text());
    let kind = target.get("kind").name().unwrap_or(Name::new_static("Deployment"));
    Some(ScaledObject(ScaleBounds {
        target: Owner { kind, name: target.get("name").name()? },
        min: paused_at.or(spec.get("minReplicaCount").integer()).unwrap_or(0),
        max: paused_at.or(spec.get("maxReplicaCount").integer()).unwrap_or(DEFAULT_MAX),
        desired: 0,
        wakes_from_zero: true,
        is_paused: is_paused && paused_at.is_none(),
    }))
}
