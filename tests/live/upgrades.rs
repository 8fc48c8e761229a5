//! Generated upgrades from troubled starts, carried out by the real controllers.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::{Api, is_terminating, node_of, path, refusal};
use crate::support::generate_upgrades::{Upgrade, VERSION, version_of};
use crate::support::kubelet::Kubelets;
use crate::support::objects::{list, namespace, taint};
use crate::support::objects::{two_zones, workload};
use crate::support::plane::Plane;
use crate::support::upgrades::assert_as_predicted;
use crate::support::{eventually, is_recording, items, merged, name, project_file, sample, text};

/// Without taint eviction, so that the pods of a dead node go only when the test says.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,resourcequota";
const COLLECTIONS: [(&str, &str, &str); 7] = [
    ("v1", "Node", "/api/v1/nodes"),
    ("v1", "Pod", "/api/v1/pods"),
    ("v1", "ResourceQuota", "/api/v1/resourcequotas"),
    ("apps/v1", "Deployment", "/apis/apps/v1/deployments"),
    ("apps/v1", "ReplicaSet", "/apis/apps/v1/replicasets"),
    ("apps/v1", "StatefulSet", "/apis/apps/v1/statefulsets"),
    ("apps/v1", "DaemonSet", "/apis/apps/v1/daemonsets"),
];

fn objects(api: &Api) -> Vec<Value> {
    let mut objects = Vec::new();
    for (version, kind, collection) in COLLECTIONS {
        let head = json!({"apiVersion": version, "kind": kind});
        objects.extend(items(&api.get(collection)["items"]).iter().map(|object| merged(object.clone(), &head)));
    }
    objects
}

/// Waits until no pod changes, even when each controller is made to look again: one that a quota has refused backs off.
fn settle(api: &Api, dead_nodes: &BTreeSet<String>) {
    let quiet = || {
        let (mut last, mut since) = (Vec::new(), Instant::now());
        eventually("the pods to settle", || {
            std::thread::sleep(Duration::from_millis(300));
            let pods = api.pods();
            let is_done = |pod: &Value| match node_of(pod) {
                Some(node) => {
                    dead_nodes.contains(node) || (pod["status"]["phase"] == "Running" && !is_terminating(pod))
                }
                None => refusal(pod).is_some(),
            };
            let state = Vec::from_iter(
                pods.iter().map(|pod| json!([pod["metadata"]["uid"], node_of(pod), is_terminating(pod)])),
            );
            if state != last || !pods.iter().all(is_done) {
                (last, since) = (state.clone(), Instant::now());
            }
            (since.elapsed() > Duration::from_secs(3)).then_some(state)
        })
    };
    let mut state = quiet();
    loop {
        let all = objects(api);
        let quotas = all.iter().filter(|object| object["kind"] == "ResourceQuota");
        let limited = BTreeSet::from_iter(quotas.map(|quota| text(&quota["metadata"]["namespace"])));
        for object in all.iter().filter(|object| text(&object["kind"]).ends_with("Set")) {
            if limited.contains(text(&object["metadata"]["namespace"])) {
                api.patch(
                    object,
                    &json!({"metadata": {"annotations": {"nudge": object["metadata"]["resourceVersion"]}}}),
                );
            }
        }
        if std::mem::replace(&mut state, quiet()) == state {
            return;
        }
    }
}

/// Makes a pod unready, or a node unreachable, as its kubelet and the node controller would.
fn harm(api: &Api, upgrade: &Upgrade, pods: &[Value]) {
    let is_running = |pod: &&Value| pod["metadata"]["namespace"] == upgrade.group && node_of(pod).is_some();
    let running = Vec::from_iter(pods.iter().filter(is_running));
    let make_unready = |pod: &Value| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        api.try_send("PATCH", &format!("{}/status", path(pod)), Some(&status)).unwrap();
    };
    if let Some(position) = upgrade.unready.filter(|_| !running.is_empty()) {
        make_unready(running[position % running.len()]);
    }
    let (Some(evicts), node) = (upgrade.dead_node, &upgrade.nodes[0]) else { return };
    let taints = ["NoSchedule", "NoExecute"].map(|effect| taint(&format!("node.kubernetes.io/unreachable:{effect}")));
    api.patch(node, &json!({"spec": {"taints": taints}}));
    for pod in running.into_iter().filter(|pod| node_of(pod) == Some(name(node))) {
        make_unready(pod);
        if evicts && upgrade.history[0]["kind"] != "DaemonSet" {
            api.try_send("DELETE", &path(pod), None).unwrap();
        }
    }
}

fn of_group<'a>(objects: &'a [Value], group: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| {
        object["metadata"]["namespace"] == group || object["metadata"]["labels"]["group"] == group
    })
}

/// Defaults and bookkeeping, which would double the size of the recording.
const LEFT_OUT: &str = "managedFields resourceVersion generateName generation uid blockOwnerDeletion daemonEndpoints \
    nodeInfo qosClass dnsPolicy enableServiceLinks imagePullPolicy preemptionPolicy restartPolicy \
    schedulerName securityContext terminationMessagePath terminationMessagePolicy tolerations lastProbeTime lastTransitionTime \
    lastUpdateTime kubectl.kubernetes.io/last-applied-configuration nudge";

fn trimmed(value: &Value) -> Value {
    let is_kept = |key: &str| !LEFT_OUT.split(' ').any(|left_out| left_out == key);
    match value {
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| is_kept(key)).map(|(key, field)| (key.clone(), trimmed(field))).collect()
        }
        Value::Array(items) => items.iter().map(trimmed).collect(),
        _ => value.clone(),
    }
}

/// From the pods alone.
fn outcome(upgrade: &Upgrade, input: &Value, objects: &[Value]) -> Value {
    let pods =
        Vec::from_iter(of_group(objects, &upgrade.group).filter(|pod| pod["kind"] == "Pod" && !is_terminating(pod)));
    let (kind, strategy) = (text(&input["kind"]), &input["spec"]["updateStrategy"]);
    let is_dead = |node: &str| upgrade.dead_node.is_some() && node == name(&upgrade.nodes[0]);
    let replicas = input["spec"]["replicas"].as_u64();
    let index =
        |pod: &Value| name(pod).rsplit('-').next().unwrap().parse::<u64>().ok().filter(|_| kind == "StatefulSet");
    let is_surplus = |pod: &Value| index(pod).is_some() && index(pod) >= replicas;
    let is_outdated = |pod: &Value| {
        let is_reached =
            strategy["type"] != "OnDelete" && index(pod) >= strategy["rollingUpdate"]["partition"].as_u64();
        is_surplus(pod) || (is_reached && pod["metadata"]["annotations"][VERSION] != *version_of(input))
    };
    let running = || pods.iter().filter(|pod| node_of(pod).is_some());
    let has_all = match replicas {
        Some(replicas) => running().filter(|pod| !is_surplus(pod)).count() as u64 >= replicas,
        None => {
            upgrade.nodes.iter().map(name).all(|node| is_dead(node) || running().any(|pod| node_of(pod) == Some(node)))
        }
    };
    let outdated = pods.iter().filter(|pod| is_outdated(pod)).count();
    json!({"getsThrough": has_all && outdated == 0, "running": running().count(), "outdated": outdated})
}

#[test]
fn upgrades_from_troubled_starts_end_as_check_and_the_plan_say() {
    let plane = Plane::start();
    let (api, mut upgrades) = (&plane.api, Vec::from_iter((0..sample(240, 40)).map(Upgrade::new)));
    api.create_all(upgrades.iter().map(|upgrade| namespace(&upgrade.group, json!({}))));
    api.create_all(upgrades.iter().flat_map(|upgrade| upgrade.nodes.clone()));
    let _running = (
        plane.scheduler(&json!({"podMaxBackoffSeconds": 1}), &[]),
        plane.controllers(CONTROLLERS, &["--resource-quota-sync-period=2s"]),
    );
    let apply = |objects: Vec<Value>| plane.kubectl(&["apply", "-f", "-"], &list(&objects).to_string()).succeeded();
    let kubelets = Kubelets::start(api);
    apply(upgrades.iter().map(|upgrade| upgrade.history[0].clone()).collect());
    settle(api, &BTreeSet::new());
    api.create_all(upgrades.iter().filter_map(|upgrade| upgrade.quota.clone()));
    apply(upgrades.iter().filter_map(|upgrade| upgrade.history.get(1).cloned()).collect());
    settle(api, &BTreeSet::new());

    drop(kubelets);
    let dead = upgrades.iter().filter(|upgrade| upgrade.dead_node.is_some());
    let (dead_nodes, pods) = (BTreeSet::from_iter(dead.map(|upgrade| name(&upgrade.nodes[0]).to_owned())), api.pods());
    for upgrade in &upgrades {
        harm(api, upgrade, &pods);
    }
    let silent = dead_nodes.clone();
    let _kubelets = Kubelets::start_for(api, move |node| !silent.contains(node));
    settle(api, &dead_nodes);

    let (before, inputs) = (objects(api), Vec::from_iter(upgrades.iter_mut().map(Upgrade::next_input)));
    apply(inputs.clone());
    settle(api, &dead_nodes);
    let after = objects(api);
    let case = |(upgrade, input): (&Upgrade, &Value)| {
        let cluster = Vec::from_iter(of_group(&before, &upgrade.group).map(trimmed));
        json!({"cluster": cluster, "input": input, "controllers": outcome(upgrade, input, &after)})
    };
    let cases = Vec::from_iter(upgrades.iter().zip(&inputs).map(case));
    if is_recording() {
        let lines = String::from_iter(cases.iter().map(|case| format!("{case}\n")));
        std::fs::write(project_file("tests/recorded/upgrades.jsonl"), lines).unwrap();
    }
    assert_as_predicted(&cases);
}

#[test]
fn with_its_gate_on_a_stateful_set_takes_down_as_many_pods_at_once_as_the_plan_says() {
    const GATE: &str = "--feature-gates=MaxUnavailableStatefulSet=true";
    let plane = Plane::start_with(&[GATE]);
    plane.api.create_all(two_zones().into_iter().filter(|object| object["kind"] == "Node"));
    let _running = (plane.scheduler(&json!({}), &[]), plane.controllers(CONTROLLERS, &[GATE]));
    let kubelets = Kubelets::start(&plane.api);
    let sets = [("one", json!(1)), ("two", json!(2)), ("all", json!("100%"))].map(|(name, unavailable)| {
        let strategy = json!({"rollingUpdate": {"maxUnavailable": unavailable}});
        let spec = json!({"podManagementPolicy": "Parallel", "updateStrategy": strategy});
        merged(workload("StatefulSet", name, 3, json!({})), &json!({"spec": spec}))
    });
    plane.api.create_all(sets);
    settle(&plane.api, &BTreeSet::new());
    let report = plane.berth(&["whatif", "plan", "-"], "kubectl rollout restart statefulset").json();

    // With no kubelet, the pods that are deleted first stay Terminating.
    drop(kubelets);
    plane.kubectl(&["rollout", "restart", "statefulset"], "").succeeded();
    settle(&plane.api, &BTreeSet::from(["a", "b"].map(String::from)));
    let (pods, mut lowest) = (plane.api.pods(), Vec::new());
    for set in items(&report["workloads"]) {
        let left = pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == set["name"] && !is_terminating(pod));
        lowest.push(left.count());
        assert_eq!(set["lowest"], lowest[lowest.len() - 1], "{set}");
    }
    lowest.sort_unstable();
    assert_eq!(lowest, [0, 1, 2]);
}
