//! What differs between releases. The live suite runs 1.31 and 1.33; what is newer than 1.34 comes from upstream's source.

use serde_json::{Value, json};

use crate::support::berth::{berth, evictions, finding, findings, on, outcomes, unchecked_rules, what_if};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::storage::{DISK, csi_node, disk, storage_class, volume};
use crate::support::{items, merged, text};

fn check_on(release: &str, cluster: &[Value], spec: &Value) -> Value {
    on(cluster, &["check", "-f", "-", "--kube-version", release], pod("p", spec.clone()).to_string()).json()
}

fn verdicts<const N: usize>(releases: [&str; N], cluster: &[Value], spec: Value) -> [String; N] {
    releases.map(|release| outcomes(&check_on(release, cluster, &spec))[0].0.to_owned())
}

/// One node with these taints, and a pod with this spec.
fn one_node(taints: &[&str], spec: Value) -> Vec<Value> {
    vec![node("a", json!({}), taints), running("old", "a", spec)]
}

#[test]
fn the_version_is_the_flags_else_the_snapshots_else_the_kubelets_else_1_34() {
    let release = |report: Value| text(&report["scheduler"]["release"]).to_owned();
    let old = [merged(
        node("a", json!({}), &[]),
        &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.4-eks-2d5f260"}}}),
    )];
    assert_eq!(release(on(&two_zones(), &["audit"], "").json()), "1.34");
    assert_eq!(release(on(&old, &["audit"], "").json()), "1.31");
    assert_eq!(release(on(&old, &["audit", "--kube-version", "1.36"], "").json()), "1.36");
    let folder = Folder::new();
    let snapshot =
        folder.write("snapshot.json", on(&old, &["snapshot", "--kube-version", "1.33.4"], "").succeeded().stdout);
    assert_eq!(release(berth(&["audit", "-o", "json", "--from", &snapshot], "").json()), "1.33");
}

#[test]
fn a_release_outside_the_table_is_taken_for_the_nearest_with_a_note() {
    assert!(finding(&check_on("1.29", &two_zones(), &json!({})), "assumed").contains("as 1.30 does"));
    assert!(findings(&check_on("1.37", &two_zones(), &json!({})), "assumed").is_empty());
    for command in [&["audit"][..], &["explain", "old"], &["whatif", "drain", "a"]] {
        let report = on(&one_node(&[], json!({})), &[command, &["--kube-version", "1.40"]].concat(), "").json();
        assert!(finding(&report, "assumed").contains("as 1.37 does"));
    }
}

#[test]
fn an_older_scheduler_names_the_taint() {
    let message = |release| {
        check_on(release, &one_node(&["a=b:NoSchedule"], json!({})), &json!({}))["workloads"][0]["schedulerMessage"]
            .clone()
    };
    assert_eq!(message("1.33.4"), "0/1 nodes are available: 1 node(s) had untolerated taint {a: b}.");
    assert_eq!(message("1.34.3"), "0/1 nodes are available: 1 node(s) had untolerated taint(s).");
}

#[test]
fn pod_level_requests_and_a_sidecars_port_count_from_1_34() {
    let (releases, port) = (["1.33.4", "1.34.3"], json!({"ports": [{"containerPort": 80, "hostPort": 80}]}));
    let cluster = one_node(&[], json!({"containers": [container(port.clone())]}));
    let sidecar = container(merged(port, &json!({"name": "sidecar", "restartPolicy": "Always"})));
    for spec in [json!({"resources": {"requests": {"cpu": "5"}}}), json!({"initContainers": [sidecar]})] {
        assert_eq!(verdicts(releases, &cluster, spec), ["fits", "unschedulable"]);
    }
}

#[test]
fn match_label_keys_in_pod_affinity_count_from_1_31() {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {}, "matchLabelKeys": ["app"]});
    let spec = json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}});
    assert_eq!(verdicts(["1.30.3", "1.31.4"], &one_node(&[], json!({})), spec), ["unschedulable", "fits"]);
}

#[test]
fn a_volume_that_is_still_attached_counts_from_1_32() {
    let spec = json!({"attacher": DISK, "nodeName": "a", "source": {"persistentVolumeName": "left"}});
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "left"}, "spec": spec});
    let mut cluster = vec![node("a", json!({ZONE: "a"}), &[]), csi_node("a", &[(DISK, Some(1))]), attachment];
    cluster.extend([running("old", "a", json!({})), storage_class("disks", DISK), volume("left", "disks", "1Gi")]);
    cluster.extend(disk("data", "disks", "a"));
    assert_eq!(verdicts(["1.31.4", "1.32.3"], &cluster, mounting("data")), ["fits", "unschedulable"]);
}

#[test]
fn a_running_pods_sidecar_lowers_the_resource_score_from_1_32() {
    let sidecar =
        container(json!({"name": "sidecar", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}));
    let mut cluster = one_node(&[], merged(cpu("1"), &json!({"initContainers": [sidecar]})));
    cluster.extend([node("b", json!({}), &[]), running("plain", "b", cpu("1"))]);
    let behind = |release: &str| {
        let args = ["check", "-f", "-", "--nodes", "--scores", "all", "--kube-version", release];
        let report = on(&cluster, &args, pod("p", cpu("1")).to_string()).json();
        let score = |name: &str| {
            let node = items(&report["workloads"][0]["nodes"]).iter().find(|node| node["name"] == name).unwrap();
            node["scores"]["NodeResourcesFit"].as_i64().unwrap()
        };
        score("b") - score("a")
    };
    assert_eq!(behind("1.31.4"), 0);
    assert!(behind("1.32.3") > 10);
}

fn score_on(release: &str, cluster: &[Value], spec: &Value, plugin: &str) -> u64 {
    let args = ["check", "-f", "-", "--nodes", "--scores", "all", "--kube-version", release];
    let report = on(cluster, &args, pod("p", spec.clone()).to_string()).json();
    items(&report["workloads"][0]["nodes"]).iter().find(|node| node["name"] == "a").unwrap()["scores"][plugin]
        .as_u64()
        .unwrap()
}

#[test]
fn from_1_36_the_balance_score_is_of_the_change_that_the_pod_makes() {
    // Half of the cpu and no memory is a balance of 75, and half of both is one of 100.
    let cluster = [one_node(&[], cpu("2")), vec![node("b", json!({}), &[])]].concat();
    let spec = json!({"containers": [container(json!({"resources": {"requests": {"memory": "8Gi"}}}))]});
    let scores = ["1.35", "1.36"].map(|release| score_on(release, &cluster, &spec, "NodeResourcesBalancedAllocation"));
    assert_eq!(scores, [100, 50 + (50 + 100 - 75) / 2]);
}

#[test]
fn an_image_volume_adds_to_image_locality_from_1_36_and_to_its_divisor_from_1_37() {
    let images = json!({"status": {"images": [{"names": ["models/large:1"], "sizeBytes": 1000 << 20}]}});
    let cluster = [merged(node("a", json!({}), &[]), &images), node("b", json!({}), &[])];
    let spec = json!({"volumes": [{"name": "model", "image": {"reference": "models/large:1"}}]});
    // On one node of two it counts for 500 MiB, on a scale from 23 MiB to 1,000 MiB for each image.
    let scores = ["1.35", "1.36", "1.37"].map(|release| score_on(release, &cluster, &spec, "ImageLocality"));
    assert_eq!(scores, [0, 100 * 477 / 977, 100 * 477 / 1977]);
}

#[test]
fn an_older_api_server_takes_a_node_affinity_value_that_is_no_label_value() {
    let spec = requiring(&[&[expression("pool", "In", &["a b"])], &[expression(HOSTNAME, "Exists", &[])]]);
    assert_eq!(verdicts(["1.30.3", "1.33.4"], &two_zones(), spec), ["fits", "invalid"]);
}

#[test]
fn gt_and_lt_tolerations_compare_the_taints_value_from_1_35() {
    let tolerating =
        |operator: &str, value: &str| json!({"tolerations": [{"key": "sla", "operator": operator, "value": value}]});
    let cluster = one_node(&["sla=950:NoSchedule"], json!({}));
    assert_eq!(verdicts(["1.34", "1.35"], &cluster, tolerating("Gt", "900")), ["invalid", "fits"]);
    for (operator, value, verdict) in
        [("Gt", "950", "unschedulable"), ("Lt", "951", "fits"), ("Lt", "900", "unschedulable")]
    {
        let report = check_on("1.35", &cluster, &tolerating(operator, value));
        assert!(outcomes(&report)[0].0 == verdict && finding(&report, "feature-gate").contains("off by default"));
    }
    let evicted = |value: &str| {
        evictions(&what_if(&one_node(&[], tolerating("Gt", "900")), &format!("taint a sla={value}:NoExecute")).json())
            .len()
    };
    assert_eq!([evicted("950"), evicted("850"), evicted("high")], [0, 1, 1]);
}

#[test]
fn a_pod_that_is_shrinking_holds_what_it_still_has() {
    let mut cluster = one_node(&[], json!({"resources": {"requests": {"cpu": "1"}}}));
    assert_eq!(verdicts(["1.36"], &cluster, cpu("2")), ["fits"]);
    cluster[1]["status"] = json!({"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "3"}});
    assert_eq!(verdicts(["1.36"], &cluster, cpu("2")), ["unschedulable"]);
}

#[test]
fn gangs_and_declared_features_are_named_and_never_called_invalid() {
    let restarts =
        container(json!({"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}));
    for (spec, rule) in [
        (json!({"workloadRef": {"name": "job", "podGroup": "workers"}}), "GangScheduling"),
        (json!({"schedulingGroup": {"podGroupName": "workers"}}), "GangScheduling"),
        (json!({"containers": [restarts]}), "NodeDeclaredFeatures"),
    ] {
        let report = check_on("1.36", &two_zones(), &spec);
        assert_eq!((outcomes(&report)[0].0, unchecked_rules(&report)), ("unknown", vec![rule]));
    }
}

#[test]
fn from_1_36_a_device_that_no_node_lists_may_come_from_a_device_class() {
    let spec = json!({"containers": [container(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}}))]});
    assert!(unchecked_rules(&check_on("1.35", &two_zones(), &spec)).is_empty());
    assert_eq!(unchecked_rules(&check_on("1.36", &two_zones(), &spec)), ["DynamicResources"]);
}

#[test]
fn from_1_34_nodes_that_are_too_small_do_not_widen_the_sample_of_candidates() {
    let mut cluster = Vec::new();
    for index in 0..101 {
        let (name, low) = (format!("n{index:03}"), merged(cpu("3"), &json!({"priority": index})));
        cluster.extend([node(&name, json!({}), &[]), running(&format!("low-{index}"), &name, low)]);
    }
    let one_cpu = json!({"status": {"allocatable": {"cpu": "1"}}});
    cluster.extend((0..1000).map(|index| merged(node(&format!("small-{index}"), json!({}), &[]), &one_cpu)));
    let urgent = merged(cpu("3"), &json!({"priorityClassName": "system-cluster-critical"}));
    let is_exact = |release: &str| check_on(release, &cluster, &urgent)["workloads"][0]["preemption"]["exact"] == true;
    assert_eq!(["1.33.4", "1.34.3"].map(is_exact), [true, false]);
}
