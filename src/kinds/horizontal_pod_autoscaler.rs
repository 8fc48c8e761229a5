//! HorizontalPodAutoscalers.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, Owner, ScaleBounds};

pub(super) static INFO: Info = Info {
    kind: "HorizontalPodAutoscaler",
    plural: "horizontalpodautoscalers",
    api_versions: &["autoscaling/v2", "autoscaling/v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        let spec = Keep::fields(&["scaleTargetRef", "minReplicas", "maxReplicas"]);
        Keep::object(Keep::name(), spec).with("status", Keep::fields(&["desiredReplicas"]))
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HorizontalPodAutoscaler(pub ScaleBounds);

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<HorizontalPodAutoscaler> {
    let (spec, target) = (object.get("spec"), object.at(&["spec", "scaleTargetRef"]));
    let min = spec.get("minReplicas").integer().unwrap_or(1);
    Some(HorizontalPodAutoscaler(ScaleBounds {
        target: Owner { kind: target.get("kind").name()?, name: target.get("name").name()? },
        min,
        max: spec.get("maxReplicas").integer().unwrap_or(min),
        desired: object.at(&["status", "desiredReplicas"]).integer().unwrap_or(0),
        wakes_from_zero: min == 0,
        is_paused: false,
    }))
}
