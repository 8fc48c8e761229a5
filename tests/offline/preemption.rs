//! What reports make of preemption. The victims and the node are held to the real scheduler by the live suite.

use serde_json::{Value, json};

use crate::support::berth::{
    Server, assert_mentions, berth, check, evictions, finding, findings, on, outcomes, score_latest, unchecked_rules,
    what_if,
};
use crate::support::items_if_any;
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::{merged, text};

fn urgent(spec: Value) -> Value {
    merged(spec, &json!({"priorityClassName": "system-cluster-critical"}))
}

fn of_priority(priority: i32, spec: Value) -> Value {
    merged(spec, &json!({"priority": priority}))
}

fn nodes(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| node(name, json!({ZONE: "z"}), &[])).collect()
}

/// A Deployment with a Ready pod on each of `hosts`.
fn tenant(name: &str, spec: Value, hosts: &[&str]) -> Vec<Value> {
    started(deployed(&deployment(name, hosts.len() as u32, spec), hosts))
}

/// Those of the first workload, each as `NAME NODE OUTCOME`.
fn victims(report: &Value) -> Vec<String> {
    let line = |victim: &Value| ["name", "node", "outcome"].map(|field| text(&victim[field])).join(" ");
    items_if_any(&report["workloads"][0]["preemption"]["victims"]).iter().map(line).collect()
}

#[test]
fn only_lower_pods_go_and_only_if_that_makes_room() {
    let cluster = [
        nodes(&["a"]),
        vec![running("low", "a", cpu("2")), running("high", "a", of_priority(2_000_001_000, cpu("1")))],
    ]
    .concat();
    let asking = |spec: Value| victims(&check(&cluster, &[pod("p", spec)]).json());
    assert_eq!(asking(urgent(cpu("3"))), ["low a lost"]);
    assert!(asking(urgent(cpu("4"))).is_empty() && asking(cpu("3")).is_empty());
}

#[test]
fn rivals_by_anti_affinity_go_only_if_all_are_lower_and_on_one_node() {
    let count = |tenants: &[(&str, i32)], spec: &Value| {
        let mut cluster = [nodes(&["a", "b"]), exclusive_claim("data").to_vec()].concat();
        for (index, (host, priority)) in tenants.iter().enumerate() {
            let tenant = running(&format!("t{index}"), host, of_priority(*priority, mounting("data")));
            cluster.push(merged(tenant, &json!({"metadata": {"labels": {"app": "rival"}}})));
        }
        victims(&check(&cluster, &[pod("p", spec.clone())]).json()).len()
    };
    // The scheduler takes one holder of a claim for all, and so evicts them in turn.
    for (spec, expected) in [(apart("rival", ZONE), [2, 0, 0]), (mounting("data"), [2, 2, 1])] {
        let counts = [[("b", -1), ("b", -1)], [("a", -1), ("b", -1)], [("b", -1), ("b", 0)]]
            .map(|tenants| count(&tenants, &spec));
        assert_eq!(counts, expected);
    }
}

#[test]
fn the_verdict_is_for_nobody_evicted_and_the_gate_may_accept_victims() {
    let cluster = [nodes(&["a", "b"]), tenant("batch", cpu("3"), &["a", "b"])].concat();
    let gate = |replicas: u32, flags: &[&str]| {
        let output = on(
            &cluster,
            &[&["check", "-f", "-"], flags].concat(),
            deployment("web", replicas, urgent(cpu("3"))).to_string(),
        );
        let workload = &output.json()["workloads"][0];
        assert_eq!((text(&workload["verdict"]), &workload["preemption"]["placeable"]), ("unschedulable", &json!(2)));
        output.code
    };
    let accept = ["--accept", "preemption"];
    assert_eq!([gate(2, &[]), gate(2, &accept), gate(3, &accept)], [1, 0, 1]);
}

#[test]
fn a_victim_is_followed_to_its_next_node_and_to_its_own_victims() {
    let on_a = urgent(merged(cpu("3"), &json!({"nodeSelector": {HOSTNAME: "a"}})));
    let with = |others: Vec<Value>| {
        check(&[nodes(&["a", "b"]), tenant("batch", cpu("3"), &["a"]), others].concat(), &[pod("p", on_a.clone())])
            .json()
    };
    assert_eq!(victims(&with(Vec::new())), ["batch-0 a rescheduled"]);

    let full = with(vec![running("equal", "b", cpu("3"))]);
    assert_eq!(victims(&full), ["batch-0 a stranded"]);
    assert_mentions(&finding(&full, "preempts"), &["default/batch-0 would not run again"]);

    let chain = with(vec![running("lowest", "b", of_priority(-1, cpu("3")))]);
    assert_eq!(victims(&chain), ["batch-0 a rescheduled"]);
    assert_eq!(chain["workloads"][0]["preemption"]["laterVictims"][0]["name"], "lowest");
}

#[test]
fn a_budget_is_kept_where_another_node_will_do_and_else_is_broken_with_a_warning() {
    let guarded = [
        nodes(&["a"]),
        tenant("db", of_priority(-1, cpu("3")), &["a"]),
        vec![budget("db", json!({"minAvailable": 1}))],
    ]
    .concat();
    let asked = [pod("p", urgent(cpu("3")))];
    assert_mentions(&finding(&check(&guarded, &asked).json(), "budget-bypassed"), &["default/db ", "default/db-0"]);

    let report = check(&[guarded, nodes(&["b"]), tenant("web", cpu("3"), &["b"])].concat(), &asked).json();
    assert_eq!(report["workloads"][0]["preemption"]["node"], "b");
}

#[test]
fn two_workloads_of_one_input_do_not_count_on_the_same_victim() {
    let cluster = [nodes(&["a"]), tenant("batch", cpu("3"), &["a"])].concat();
    let input = list(&["one", "two"].map(|name| pod(name, urgent(cpu("3")))));
    let output = on(&cluster, &["check", "-f", "-", "--accept", "preemption"], input.to_string());
    let report = output.json();
    assert_eq!((output.code, victims(&report).len(), &report["workloads"][1]["preemption"]), (1, 1, &Value::Null));
}

#[test]
fn the_node_may_differ_where_candidates_tie_or_are_more_than_the_scheduler_compares() {
    let on_full_nodes = |count: i32, step: i32| {
        let full = |index: i32| {
            let name = format!("n{index:03}");
            [node(&name, json!({}), &[]), running(&format!("low-{index}"), &name, of_priority(index * step, cpu("3")))]
        };
        let report = check(&Vec::from_iter((0..count).flat_map(full)), &[pod("p", urgent(cpu("3")))]).json();
        (report["workloads"][0]["preemption"]["exact"] == true, finding(&report, "preempts"))
    };
    assert!(on_full_nodes(100, 1).0);
    for ((is_exact, message), cause) in [(on_full_nodes(101, 1), "a sample"), (on_full_nodes(2, 0), "tie")] {
        assert!(!is_exact && message.contains(cause) && message.contains("the node may differ"), "{message}");
    }
}

#[test]
fn a_nominated_pod_holds_room_against_all_but_higher_pods() {
    let nominee = merged(pod("waiting", cpu("3")), &json!({"status": {"nominatedNodeName": "a"}}));
    let cluster = [nodes(&["a"]), vec![nominee]].concat();
    let report = check(&cluster, &[pod("p", cpu("2"))]).json();
    assert_eq!(outcomes(&report), [("unschedulable", 0)]);
    assert_mentions(text(&report["workloads"][0]["schedulerMessage"]), &["1 Insufficient cpu"]);
    assert_eq!(outcomes(&check(&cluster, &[deployment("small", 2, cpu("1"))]).json()), [("partial", 1)]);
    assert_eq!(outcomes(&check(&cluster, &[pod("p", urgent(cpu("2")))]).json()), [("fits", 1)]);
    assert_eq!(outcomes(&on(&cluster, &["explain"], "").json()), [("fits", 1)]);
}

#[test]
fn a_nominees_anti_affinity_counts_only_where_the_plugin_runs_anyway() {
    let nominee = merged(pod("waiting", apart("p", HOSTNAME)), &json!({"status": {"nominatedNodeName": "a"}}));
    let cluster = [nodes(&["a"]), vec![nominee]].concat();
    let verdict = |spec: Value| outcomes(&check(&cluster, &[pod("p", spec)]).json())[0].0.to_owned();
    assert_eq!([verdict(json!({})), verdict(apart("nobody", HOSTNAME))], ["fits", "unschedulable"]);
}

#[test]
fn a_static_pod_is_no_victim_that_makes_room() {
    let mirror = merged(
        running("etcd", "a", cpu("3")),
        &json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}),
    );
    let report = check(&[nodes(&["a"]), vec![mirror]].concat(), &[pod("p", urgent(cpu("3")))]).json();
    assert_eq!((victims(&report).len(), unchecked_rules(&report)), (0, vec!["DefaultPreemption"]));
}

#[test]
fn explain_and_grpc_name_the_victims_too() {
    let waiting = pod("p", of_priority(2_000_000_000, urgent(cpu("3"))));
    let cluster = [nodes(&["a"]), tenant("batch", cpu("3"), &["a"]), vec![waiting.clone()]].concat();
    assert_eq!(victims(&on(&cluster, &["explain"], "").json()), ["batch-0 a stranded"]);
    let response =
        score_latest(&Server::of(&cluster, &[]), &waiting, |request| request.rules = berth::latest::Rules::All.into())
            .unwrap();
    let preemption = response.results[0].preemption.as_ref().unwrap();
    assert_eq!((preemption.node(), &*preemption.victims[0].name), ("a", "batch-0"));
}

#[test]
fn a_drain_goes_on_when_a_replacement_preempts_and_the_victim_is_an_eviction() {
    let cluster = |priority: i32| {
        let web = tenant("web", of_priority(priority, cpu("2")), &["a", "a"]);
        [nodes(&["a", "b"]), web, tenant("batch", cpu("4"), &["b"]), vec![budget("web", json!({"maxUnavailable": 1}))]]
            .concat()
    };
    assert!(!findings(&what_if(&cluster(0), "drain a").json(), "drain-hangs").is_empty());
    let report = what_if(&cluster(9), "drain a").json();
    let mut evicted = evictions(&report);
    evicted.sort();
    assert_eq!(evicted, ["batch-0 0 stranded", "web-0 0 rescheduled", "web-1 0 rescheduled"]);
    assert!(findings(&report, "drain-hangs").is_empty());
    assert_mentions(&finding(&report, "loses-replicas"), &["batch"]);
}

#[test]
fn a_surge_pod_that_preempts_is_a_warning_and_no_stall() {
    let web = deployment("web", 1, of_priority(2_000_000_000, urgent(cpu("2"))));
    let cluster = [nodes(&["a"]), started(deployed(&web, &["a"])), tenant("batch", cpu("2"), &["a"])].concat();
    let report = check(&cluster, &[upgraded(web)]).json();
    assert!(findings(&report, "rollout-stalls").is_empty());
    assert_eq!(findings(&report, "preempts")[0]["severity"], "warning");
}

#[test]
fn a_pod_that_only_names_its_class_has_that_priority() {
    let class = |name: &str, value: i32| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
    let of_class = |name: &str| merged(cpu("3"), &json!({"priorityClassName": name}));
    let beside = |name: &str| {
        let objects = vec![running("old", "a", of_class(name)), class("low", 1), class("mid", 5), class("high", 9)];
        let report = check(&[nodes(&["a"]), objects].concat(), &[pod("p", of_class("mid"))]).json();
        (victims(&report).len(), unchecked_rules(&report).contains(&"DefaultPreemption"))
    };
    assert_eq!(
        ["low", "high", "system-node-critical", "gone"].map(beside),
        [(1, false), (0, false), (0, false), (0, true)]
    );
}

#[test]
fn preemption_is_not_exact_where_the_scheduling_was_not_checked() {
    let cluster = [nodes(&["a"]), vec![running("low", "a", cpu("3"))]].concat();
    let folder = Folder::new();
    let file = folder.write("cluster.json", list(&cluster).to_string());
    for (more, words, is_exact) in [
        (json!({}), "1 more after preemption", true),
        (json!({"schedulerName": "other"}), "unknown after preemption", false),
        (json!({"schedulingGates": [{"name": "wait"}]}), "unknown after preemption", false),
    ] {
        let asked = pod("p", urgent(merged(cpu("3"), &more)));
        let output = berth(&["check", "-f", "-", "--from", &file], asked.to_string());
        assert_mentions(&output.stdout, &[words]);
        assert_eq!(check(&cluster, &[asked]).json()["workloads"][0]["preemption"]["exact"] == true, is_exact);
    }
}
