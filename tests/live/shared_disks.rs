//! Replicas that share a `ReadWriteOnce` claim whose volume has yet to be made.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::api::node_of;
use crate::support::berth::{assert_mentions, finding};
use crate::support::kubelet::{Kubelets, settled};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::storage::{DISK, claim, csi_node, storage_class};
use crate::support::{merged, until};

#[test]
fn a_slow_provisioner_keeps_replicas_together_only_until_one_is_replaced() {
    let plane = Plane::start();
    let attached =
        json!({"metadata": {"annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}}});
    for name in ["a1", "a2"] {
        plane.api.create(&merged(node(name, json!({ZONE: "a"}), &[]), &attached));
        plane.api.create(&csi_node(name, &[(DISK, Some(8))]));
    }
    plane.api.create(&storage_class("fast", DISK));
    let scheduler = plane.scheduler(&json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}), &[]);
    let _controllers = plane.controllers(
        &format!("{WORKLOAD_CONTROLLERS},persistentvolume-binder,attachdetach"),
        &["--pvclaimbinder-sync-period=1s"],
    );

    let wiki = deployment("wiki", 2, all(&[mounting("data"), rather_apart("wiki", HOSTNAME, 100)]));
    let manifest = list(&[claim("data", Some("fast"), "1Gi"), wiki]).to_string();
    let report = plane.berth(&["check", "-f", "-"], manifest.clone()).json();
    assert_mentions(&finding(&report, "multi-attach"), &["claim data", "being made", "until one is replaced"]);

    // The second pod's first try may conflict with the first pod's write to the claim.
    plane.kubectl(&["apply", "-f", "-"], &manifest).succeeded();
    let mut waiting_since = Instant::now();
    until("both pods to wait for the volume", || {
        if scheduler.try_metric("scheduler_goroutines{operation=\"binding\"") != Some(2.0) {
            waiting_since = Instant::now();
        }
        waiting_since.elapsed() > Duration::from_secs(2)
    });
    let _kubelets = Kubelets::with_disks(&plane.api);
    let pods = settled(&plane.api);
    let first = node_of(&pods[0]).unwrap();
    assert_eq!(Vec::from_iter(pods.iter().map(node_of)), [Some(first); 2]);

    plane.api.delete(&pods[1]);
    until("the replacement to be bound away from the disk", || {
        plane.api.pods().iter().filter_map(node_of).any(|node| node != first)
    });
}
