//! A cluster as people run one: zones, tainted pools, storage classes, quotas and priorities.

use serde_json::{Value, json};

use crate::support::merged;
use crate::support::objects::*;
use crate::support::storage::{DISK, csi_node, storage_class, tied_to, volume};

pub const POOL: &str = "eks.amazonaws.com/nodegroup";
pub const GENERAL_NODES: u32 = 6;

pub fn objects() -> Vec<Value> {
    let mut objects = Vec::new();
    let pools: [(&str, u32, &[&str]); 4] = [
        ("general", GENERAL_NODES, &[]),
        ("db", 3, &["dedicated=db:NoSchedule"]),
        ("spot", 3, &["spot=true:NoSchedule"]),
        ("gpu", 2, &["nvidia.com/gpu=true:NoSchedule"]),
    ];
    for (pool, count, taints) in pools {
        for index in 0..count {
            let (name, zone) = (format!("{pool}-{index}"), ["a", "b", "c"][index as usize % 3]);
            let more = json!({
                "metadata": {"annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}},
                "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": if pool == "gpu" { "4" } else { "0" }}},
            });
            objects.push(merged(node(&name, json!({POOL: pool, ZONE: zone}), taints), &more));
            objects.push(csi_node(&name, &[(DISK, Some(if pool == "spot" { 1 } else { 8 }))]));
            for disk in (0..8).filter(|_| pool == "db") {
                objects.push(tied_to(
                    volume(&format!("{name}-{disk}"), "local", if disk == 0 && index < 2 { "500Gi" } else { "20Gi" }),
                    HOSTNAME,
                    &name,
                ));
            }
        }
    }
    let is_default = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    let only_a = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]});
    let hard = |cpu: &str| json!({"requests.cpu": cpu, "pods": "40", "persistentvolumeclaims": "20", "requests.storage": "300Gi"});
    objects.extend([
        merged(storage_class("standard", DISK), &is_default),
        merged(storage_class("zone-a", DISK), &only_a),
        storage_class("local", "kubernetes.io/no-provisioner"),
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": DISK}, "spec": {"attachRequired": true}}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000, "preemptionPolicy": "Never"}),
        namespace("shop", json!({})),
        in_namespace("shop", quota("team", hard("14"))),
        in_namespace("shop", limit_range("defaults", json!([{"type": "Container", "defaultRequest": {"cpu": "100m"}, "max": {"cpu": "4"}}]))),
        namespace("strict", json!({})),
        in_namespace("strict", quota("team", hard("10"))),
        namespace("platform", json!({})),
    ]);
    objects
}
