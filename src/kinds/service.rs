//! Services. The scheduler spreads the pods that one selects, and quotas count their ports.

use core::net::IpAddr;
use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use crate::manifest::Tree;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector};

pub(super) static INFO: Info = Info {
    kind: "Service",
    plural: "services",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: true,
    // 2: those with no selector, and what quotas count.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let spec = Keep::fields(&["selector", "type", "allocateLoadBalancerNodePorts"]);
        Keep::object(Keep::name(), spec.with("ports", Keep::fields(&["nodePort"])))
    }),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// Empty where it selects no pods.
    pub selector: LabelSelector,
    pub is_load_balancer: bool,
    pub node_ports: u32,
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<Service> {
    // A field of the wrong type is passed over, since a dump is of use without its Services.
    let spec = object.tree()?.get("spec").map(Tree::to_json).unwrap_or_default();
    let labels = serde_json::from_value(spec["selector"].clone()).unwrap_or_default();
    let ports = spec["ports"].as_array().map_or(&[][..], Vec::as_slice);
    // As upstream's serviceEvaluator counts them.
    let node_ports = match spec["type"].as_str() {
        Some("LoadBalancer") if spec["allocateLoadBalancerNodePorts"] == false => {
            ports.iter().filter(|port| port["nodePort"].as_u64().is_some_and(|number| number > 0)).count()
        }
        Some("LoadBalancer" | "NodePort") => ports.len(),
        _ => 0,
    };
    Some(Service {
        selector: LabelSelector::of_labels(&labels),
        is_load_balancer: spec["type"] == "LoadBalancer",
        node_ports: node_ports as u32,
    })
}

/// Records what the API server would refuse in the type and the address, where a manifest may have a placeholder.
pub(super) fn check(object: Field<'_>) {
    let spec = object.get("spec");
    if !spec.get("type").text().is_empty() {
        spec.get("type").one_of(&["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]);
    }
    let address = spec.get("clusterIP").text();
    if !matches!(address, "" | "None") && address.parse::<IpAddr>().is_err() {
        spec.refuse("clusterIP", "must be an IP address, or None");
    }
}
