//! Disks for a tenth of the applications, and a quota in each namespace.

use serde_json::{Value, json};

use super::applications::{REPLICAS, bound_pods, namespace_of};
use crate::support::objects::{ZONE, in_namespace, mounting, quota};
use crate::support::storage::{DISK, csi_node, disk};
use crate::support::{merged, name, text};

pub const CLASS: &str = "standard";

/// A disk in `zone`, and its claim in `namespace`.
pub fn claimed_disk(namespace: &str, name: &str, zone: &str) -> [Value; 2] {
    let [volume, claim] = disk(name, CLASS, zone);
    [merged(volume, &json!({"spec": {"claimRef": {"namespace": namespace}}})), in_namespace(namespace, claim)]
}

/// The pods of `bound_pods`, and all that goes with their disks.
pub fn pods_with_disks(nodes: &[Value]) -> impl Iterator<Item = Value> {
    let zones: std::collections::HashMap<&str, &str> =
        nodes.iter().map(|node| (name(node), text(&node["metadata"]["labels"][ZONE]))).collect();
    let with_disk = move |(index, pod): (usize, Value)| {
        let app = index / REPLICAS;
        if !app.is_multiple_of(10) {
            return vec![pod];
        }
        let (claim, node) = (format!("data-{}", name(&pod)), text(&pod["spec"]["nodeName"]).to_owned());
        let attachment = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": claim},
            "spec": {"attacher": DISK, "nodeName": node, "source": {"persistentVolumeName": claim}}, "status": {"attached": true},
        });
        let [volume, bound] = claimed_disk(&namespace_of(app), &claim, zones[node.as_str()]);
        vec![merged(pod, &json!({"spec": mounting(&claim)})), volume, bound, attachment]
    };
    let drivers = nodes.iter().map(|node| csi_node(name(node), &[(DISK, Some(25))]));
    bound_pods(nodes).enumerate().flat_map(with_disk).chain(drivers)
}

pub fn quotas() -> impl Iterator<Item = Value> {
    let hard = json!({"pods": "5000", "requests.cpu": "1000", "requests.memory": "2000Gi"});
    let status =
        json!({"status": {"hard": hard, "used": {"pods": "3000", "requests.cpu": "600", "requests.memory": "750Gi"}}});
    (0..50).map(move |app| merged(in_namespace(&namespace_of(app), quota("team", hard.clone())), &status))
}
