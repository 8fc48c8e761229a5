//! LimitRanges, which give containers their default requests, and bound them.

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
    pub container_min: ResourceList,
    pub container_max: ResourceList,
    /// Pod-wide bounds or ratios, which only ever refuse a pod.
    pub has_other_bounds: bool,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<LimitRange> {
    let mut range = LimitRange::default();
    for item in object.at(&["spec", "limits"]).items() {
        let kind = item.get("type").text();
        range.has_other_bounds |= kind == "Pod" || (kind == "Container" && item.get("maxLimitRequestRatio").is_set());
        if kind != "Container" {
            continue;
        }
        let (min, max) = (item.get("min").quantities(), item.get("max").quantities());
        // Later lists override earlier ones: a default limit falls back on `max`, and a default request on
        // the default limit, then on `min`.
        let limits: ResourceList = max.clone().into_iter().chain(item.get("default").quantities()).collect();
        let requests = min.clone().into_iter().chain(limits.clone()).chain(item.get("defaultRequest").quantities());
        range.defaults.requests.extend(requests);
        range.defaults.limits.extend(limits);
        range.container_min.extend(min);
        range.container_max.extend(max);
    }
    Some(range)
}
