//! What the real Job and StatefulSet controllers, and kubectl's drain, make of the same objects as Berth.

use serde_json::{Value, json};

use crate::support::api::{node_of, path};
use crate::support::eviction_cases::{JOB_EVICTIONS, job};
use crate::support::items_if_any;
use crate::support::kubelet::{Kubelets, settled};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::text_if_any;
use crate::support::{eventually, items, merged, name, text};

#[test]
fn a_job_replaces_an_evicted_pod_or_fails_as_predicted() {
    let plane = Plane::start();
    let mut jobs = Vec::new();
    for (index, (spec, ..)) in JOB_EVICTIONS.into_iter().enumerate() {
        let group = json!({"group": index.to_string()});
        plane.api.create_all(["a", "b"].map(|side| node(&format!("{side}{index}"), group.clone(), &[])));
        jobs.push(plane.api.create(&job(&format!("job-{index}"), spec, json!({"nodeSelector": group}))));
    }
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    settled(&plane.api);

    let mut old_pods = Vec::new();
    for (job, (spec, command, is_replaced)) in jobs.iter().zip(JOB_EVICTIONS) {
        let pod = plane.api.pods_of(name(job)).remove(0);
        let command = command.replace("NODE", node_of(&pod).unwrap());
        let words: Vec<&str> = command.split(' ').collect();
        let report = plane.berth(&[&["whatif"], &words[..]].concat(), "").json();
        assert_eq!(
            report["evictions"][0]["outcome"],
            if is_replaced { "rescheduled" } else { "lost" },
            "{spec}, {command}"
        );
        plane.kubectl(&words, "").succeeded();
        old_pods.push(pod);
    }
    for ((job, old), (spec, command, is_replaced)) in jobs.iter().zip(old_pods).zip(JOB_EVICTIONS) {
        let was_replaced = eventually("the Job to fail or go on", || {
            let status = plane.api.get(&path(job))["status"].take();
            let has_failed = items_if_any(&status["conditions"]).iter().any(|condition| condition["type"] == "Failed");
            let is_new = |pod: &Value| name(pod) != name(&old) && node_of(pod).is_some();
            let has_successor = plane.api.pods_of(name(job)).iter().any(is_new);
            (has_failed || has_successor).then_some(has_successor)
        });
        assert_eq!(was_replaced, is_replaced, "{spec}, {command}");
    }
}

#[test]
fn a_job_that_passes_its_max_failed_indexes_loses_its_other_pods_as_predicted() {
    let plane = Plane::start();
    plane.api.create_all(["a", "b"].map(|name| node(name, json!({}), &[])));
    let jobs = [0, 1].map(|most| {
        let spec = format!(
            "{{completionMode: Indexed, completions: 2, parallelism: 2, backoffLimitPerIndex: 0, maxFailedIndexes: {most}}}"
        );
        let port = json!({"containers": [{"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80 + most}]}]});
        plane.api.create(&job(&format!("spares-{most}"), &spec, port))
    });
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    settled(&plane.api);
    let report = plane.berth(&["whatif", "drain", "a"], "").json();
    plane.kubectl(&["drain", "a"], "").succeeded();
    for (job, is_failing) in jobs.iter().zip([true, false]) {
        let status = eventually("an index to fail", || {
            Some(plane.api.get(&path(job))["status"].take()).filter(|status| !text(&status["failedIndexes"]).is_empty())
        });
        assert_eq!(
            items_if_any(&status["conditions"]).iter().any(|own| own["reason"] == "MaxFailedIndexesExceeded"),
            is_failing
        );
        let change = items(&report["workloads"]).iter().find(|own| own["name"] == name(job)).unwrap();
        assert_eq!(change["after"], u32::from(!is_failing), "{report:#}");
    }
}

#[test]
fn suspended_jobs_indexed_jobs_and_claim_templates_run_as_many_pods_as_predicted() {
    let plane = Plane::start();
    plane.api.create_all(bound_claim("data-db-0", json!({})).into_iter().chain([node("a", json!({}), &[])]));
    let by_index = |app: &str| {
        let keys = ["batch.kubernetes.io/job-completion-index"];
        let term =
            json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}, "matchLabelKeys": keys});
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
    };
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}});
    let workloads = [
        job("suspended", "{suspend: true}", cpu("3")),
        deployment("web", 1, cpu("3")),
        job("indexed", "{completionMode: Indexed, completions: 3, parallelism: 3}", by_index("indexed")),
        job("plain", "{parallelism: 3}", by_index("plain")),
        merged(
            workload("StatefulSet", "db", 1, mounting("absent")),
            &json!({"spec": {"volumeClaimTemplates": [claim]}}),
        ),
    ];
    let report = plane.berth(&["check", "-f", "-"], list(&workloads).to_string()).json();
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    plane.api.create_all(workloads.clone());
    settled(&plane.api);
    let bound = workloads.map(|own| plane.api.pods_of(name(&own)).iter().filter_map(node_of).count());
    let predicted: Vec<&Value> = items(&report["workloads"]).iter().map(|own| &own["placeable"]).collect();
    assert_eq!((json!(predicted), bound), (json!(bound), [0, 1, 3, 1, 1]));
}

#[test]
fn a_drain_with_kubectls_other_flags_ends_as_predicted() {
    let plane = Plane::start();
    let all_flags = [
        "",
        "--force",
        "--pod-selector=app!=bare",
        "--pod-selector=app!=bare --disable-eviction",
        "--pod-selector=app=none",
    ];
    plane.api.create_all((0..=all_flags.len()).map(|index| node(&format!("n{index}"), json!({}), &[])));
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    for index in 0..all_flags.len() {
        let (web, home) = (format!("web-{index}"), format!("n{index}"));
        let hosts = requiring(&[&[expression(HOSTNAME, "In", &[&home, &format!("n{}", all_flags.len())])]]);
        let spec = all(&[hosts, preferring(&[(100, expression(HOSTNAME, "In", &[&home]))])]);
        plane.api.create_all([deployment(&web, 1, spec), budget(&web, json!({"minAvailable": 1}))]);
    }
    settled(&plane.api);

    let mut succeeded = Vec::new();
    for (index, flags) in all_flags.into_iter().enumerate() {
        let home = format!("n{index}");
        // The finalizer keeps it terminating.
        let metadata = json!({"metadata": {"labels": {"app": "bare"}, "finalizers": ["example.com/hold"]}});
        let bare = plane.api.create(&merged(running(&format!("bare-{index}"), &home, json!({})), &metadata));
        plane.api.try_send("DELETE", &path(&bare), None).unwrap();
        let words: Vec<&str> = ["drain", &home].into_iter().chain(flags.split_whitespace()).collect();
        let report = plane.berth(&[&["whatif"], &words[..]].concat(), "").json();
        let output = plane.kubectl(&[&words[..], &["--timeout=8s"]].concat(), "");
        assert_eq!(items(&report["blocked"]).is_empty(), output.code == 0, "{flags}: {output:#?}");
        assert_eq!(
            text_if_any(&report["blocked"][0]["name"]) == name(&bare),
            output.stderr.contains("cannot delete"),
            "{flags}"
        );
        succeeded.push(output.code == 0);
    }
    assert_eq!(succeeded, [false, false, false, true, true]);
}

#[test]
fn a_daemon_set_with_a_spread_gains_a_pod_as_predicted() {
    let plane = Plane::start();
    let nodes = [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b")];
    plane.api.create_all(
        nodes.map(|(name, zone)| node(name, json!({ZONE: zone, "agent": (name != "a3").then_some("on")}), &[])),
    );
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    plane.api.create_all([("honor", "Honor"), ("ignore", "Ignore")].map(|(name, policy)| {
        let constraint = spread(name, ZONE, json!({"nodeAffinityPolicy": policy}));
        workload("DaemonSet", name, 0, all(&[json!({"nodeSelector": {"agent": "on"}}), constraint]))
    }));
    settled(&plane.api);
    let change = ["label", "nodes", "a3", "agent=on"];
    let report = plane.berth(&[&["whatif"], &change[..]].concat(), "").json();
    plane.kubectl(&change, "").succeeded();
    let pods = settled(&plane.api);
    let arrived = pods.iter().filter(|pod| node_of(pod) == Some("a3")).map(|pod| &pod["metadata"]["labels"]["app"]);
    let predicted = items(&report["arriving"]).iter().map(|pod| &pod["name"]);
    assert_eq!(json!([Vec::from_iter(predicted), Vec::from_iter(arrived)]), json!([["honor"], ["honor"]]));
}

#[test]
fn a_stateful_sets_order_and_partition_decide_who_comes_back_as_predicted() {
    let plane = Plane::start();
    plane.api.create(&node("a", json!({}), &[]));
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    let set = |name: &str, replicas: u32, spec: Value| {
        plane.api.create(&merged(workload("StatefulSet", name, replicas, json!({})), &json!({"spec": spec})))
    };
    set("ordered", 2, json!({}));
    set("parallel", 2, json!({"podManagementPolicy": "Parallel"}));
    let updated = [
        set("partitioned", 1, json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}})),
        set("on-delete", 1, json!({"updateStrategy": {"type": "OnDelete"}})),
    ];
    settled(&plane.api);
    plane.api.create(&node("b", json!({}), &[]));
    for set in &updated {
        plane.api.patch(set, &json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "none"}}}}}));
    }
    for first in ["ordered-0", "parallel-0"].map(|name| pod(name, json!({}))) {
        let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        plane.api.try_send("PATCH", &format!("{}/status", path(&first)), Some(&unready)).unwrap();
    }
    settled(&plane.api);

    let drain = ["drain", "a", "--pod-selector=statefulset.kubernetes.io/pod-name notin (ordered-0,parallel-0)"];
    let report = plane.berth(&[&["whatif"], &drain[..]].concat(), "").json();
    plane.kubectl(&drain, "").succeeded();
    let pods = settled(&plane.api);
    let moved: Vec<&str> = pods.iter().filter(|pod| node_of(pod) == Some("b")).map(name).collect();
    let with = |outcome: &str| -> Vec<&str> {
        items(&report["evictions"])
            .iter()
            .filter(|pod| pod["outcome"] == outcome)
            .map(|pod| text(&pod["name"]))
            .collect()
    };
    assert_eq!(moved, ["parallel-1", "partitioned-0"]);
    assert_eq!((with("rescheduled"), with("stranded")), (moved, vec!["on-delete-0", "ordered-1"]));
}
