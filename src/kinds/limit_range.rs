//! LimitRanges, which give containers their default requests, and bound containers, pods and claims.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Key, ResourceList, Resources};

pub(super) static INFO: Info = Info {
    kind: "LimitRange",
    plural: "limitranges",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| Keep::object(Keep::name(), Keep::All)),
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    /// What a container gets for the requests and limits that it lacks.
    pub defaults: Resources,
    pub bounds: Vec<Bounds>,
}

/// One item of a LimitRange.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub subject: Bounded,
    pub min: ResourceList,
    pub max: ResourceList,
    /// Of a limit to its request.
    pub max_ratio: ResourceList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bounded {
    Container,
    Pod,
    PersistentVolumeClaim,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<LimitRange> {
    let mut range = LimitRange::default();
    for item in object.at(&["spec", "limits"]).items() {
        let subject = match item.get("type").text() {
            "Container" => Bounded::Container,
            "Pod" => Bounded::Pod,
            "PersistentVolumeClaim" => Bounded::PersistentVolumeClaim,
            _ => continue,
        };
        let (min, max) = (item.get("min").quantities(), item.get("max").quantities());
        let max_ratio = item.get("maxLimitRequestRatio").quantities();
        range.bounds.push(Bounds { subject, min: min.clone(), max: max.clone(), max_ratio });
        if subject != Bounded::Container {
            continue;
        }
        // Later lists override earlier ones: a default limit falls back on `max`, and a default request on
        // the default limit, then on `min`.
        let limits: ResourceList = max.into_iter().chain(item.get("default").quantities()).collect();
        let requests = min.into_iter().chain(limits.clone()).chain(item.get("defaultRequest").quantities());
        range.defaults.requests.extend(requests);
        range.defaults.limits.extend(limits);
    }
    Some(range)
}
