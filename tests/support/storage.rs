//! Short ways to write storage objects.

use serde_json::{Value, json};

use super::merged;
use super::objects::{ZONE, expression};

pub const DISK: &str = "disk.example.invalid";

/// It waits for the first consumer.
pub fn storage_class(name: &str, provisioner: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    })
}

/// Each driver has its limit, and ties its volumes to a zone.
pub fn csi_node(node: &str, drivers: &[(&str, Option<u32>)]) -> Value {
    let driver = |(name, limit): &(&str, Option<u32>)| {
        merged(
            json!({"name": name, "nodeID": node, "topologyKeys": [ZONE]}),
            &json!({"allocatable": limit.map(|count| json!({"count": count}))}),
        )
    };
    let drivers: Vec<Value> = drivers.iter().map(driver).collect();
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": drivers}})
}

/// A free `ReadWriteOnce` volume of the driver `DISK`.
pub fn volume(name: &str, class: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "storageClassName": class, "csi": {"driver": DISK, "volumeHandle": name}},
        "status": {"phase": "Available"},
    })
}

pub fn tied_to(volume: Value, key: &str, value: &str) -> Value {
    let terms = json!([{"matchExpressions": [expression(key, "In", &[value])]}]);
    merged(volume, &json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}))
}

pub fn claim_spec(class: Option<&str>, size: &str) -> Value {
    merged(
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}),
        &json!({"storageClassName": class}),
    )
}

pub fn claim(name: &str, class: Option<&str>, size: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "default"}, "spec": claim_spec(class, size)})
}

/// A `ReadWriteOnce` disk in `zone`, and the claim of the same name that is bound to it.
pub fn disk(name: &str, class: &str, zone: &str) -> [Value; 2] {
    let reference = json!({"spec": {"claimRef": {"namespace": "default", "name": name}}, "status": {"phase": "Bound"}});
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}, "status": {"phase": "Bound"}});
    [
        merged(tied_to(volume(name, class, "1Gi"), ZONE, zone), &reference),
        merged(claim(name, Some(class), "1Gi"), &bound),
    ]
}

/// An entry of a pod's `volumes`.
pub fn ephemeral(name: &str, spec: Value) -> Value {
    json!({"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}})
}

/// Gives a StatefulSet the claim template `data`.
pub fn with_claims(set: Value, class: Option<&str>, size: &str) -> Value {
    merged(
        set,
        &json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(class, size)}]}}),
    )
}
