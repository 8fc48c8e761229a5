//! What-if reports. Evictions and drains themselves are held to the real controllers by the live suite.

use serde_json::{Value, json};

use crate::support::berth::{berth, evictions, finding, findings, what_if};
use crate::support::eviction_cases::{JOB_EVICTIONS, job};
use crate::support::objects::*;
use crate::support::{items, merged, text};

fn two_nodes() -> Vec<Value> {
    vec![node("a", json!({"pool": "web", ZONE: "a"}), &[]), node("b", json!({"pool": "web", ZONE: "b"}), &[])]
}

#[test]
fn nothing_chosen_or_a_malformed_change_is_an_error_and_never_an_all_clear() {
    let cases: [(&[&str], &str); 8] = [
        (&["drain", "gen-x"], "did you mean gen-a"),
        (&["remove", "-l", "pool=genral"], "closest is \"general\""),
        (&["cordon", "-l", "pool in gpu"], "invalid selector"),
        (&["cordon"], "name at least one node"),
        (&["taint", "gen-a", "k=v"], "invalid taint spec"),
        (&["taint", "gen-a", "k=v:Never"], "invalid taint effect"),
        (&["taint", "gen-a"], "at least one change"),
        (&["label", "gen-a", "pool=x"], "--overwrite"),
    ];
    for (args, words) in cases.iter() {
        berth(&[&["whatif", "--demo"], *args].concat(), "").refused(&[words]);
    }
    assert_eq!(what_if(&two_nodes(), "drain a").json()["notChecked"][0]["rule"], "Pods");
}

#[test]
fn replacements_come_from_the_current_template_and_count_against_each_other() {
    let mut db = deployed(&workload("StatefulSet", "db", 2, cpu("1")), &["a", "a"]);
    db[2]["spec"]["template"]["spec"] = cpu("3");
    let foreign = merged(
        running("foreign", "a", json!({})),
        &json!({"metadata": {"ownerReferences": [{"apiVersion": "x.io/v1", "kind": "Thing", "name": "t", "controller": true}]}}),
    );
    let cluster =
        [two_nodes(), db, vec![running("bare", "a", json!({})), foreign, budget("db", json!({"minAvailable": 2}))]]
            .concat();
    let output = what_if(&cluster, "taint a k:NoExecute");
    let report = output.json();
    assert_eq!(
        (output.code, evictions(&report)),
        (1, ["bare 0 lost", "db-0 0 rescheduled", "db-1 0 stranded", "foreign 0 unknown"].map(String::from).to_vec())
    );
    let changes: Vec<Value> = items(&report["workloads"])
        .iter()
        .map(|change| json!([change["name"], change["before"], change["after"]]))
        .collect();
    assert_eq!(json!(changes), json!([["bare", 1, 0], ["db", 2, 1], ["t", 1, 1]]));
    assert!(finding(&report, "budget-bypassed").starts_with("PodDisruptionBudget/default/db"));
    assert!(evictions(&what_if(&cluster, "taint a k:PreferNoSchedule").succeeded().json()).is_empty());
}

#[test]
fn removing_a_taint_lets_pending_pods_run_and_others_in() {
    let cluster = [
        vec![node("a", json!({}), &[]), node("db", json!({}), &["dedicated=db:NoSchedule"]), pod("waiting", cpu("3"))],
        deployed(&deployment("web", 1, cpu("2")), &["a"]),
    ]
    .concat();
    let report = what_if(&cluster, "taint nodes db dedicated-").succeeded().json();
    assert_eq!((text(&report["arriving"][0]["name"]), text(&report["arriving"][0]["node"])), ("waiting", "db"));
    assert!(finding(&report, "pool-opened").contains("Deployment/default/web"));
}

#[test]
fn a_label_or_a_cordon_evicts_nothing_and_shows_who_could_not_come_back() {
    let in_pool = json!({"nodeSelector": {"pool": "web"}});
    let workloads = [
        deployed(&deployment("web", 2, all(&[in_pool.clone(), apart("web", HOSTNAME)])), &["a", "b"]),
        deployed(&workload("DaemonSet", "agent", 0, in_pool), &["a", "b"]),
    ];
    let cluster = [two_nodes(), workloads.concat()].concat();
    for (command, daemon_changes) in [("label b pool-", 1), ("cordon b", 0), ("taint b k:NoSchedule", 0)] {
        let report = what_if(&cluster, command).json();
        assert!(
            evictions(&report).is_empty() && finding(&report, "nowhere-to-go").contains("only 1 of 2 pods"),
            "{command}"
        );
        assert_eq!(findings(&report, "daemon-set-change").len(), daemon_changes);
    }
}

#[test]
fn a_lost_zone_still_counts_for_a_spread_until_its_nodes_are_deleted() {
    let mut spec = spread("web", ZONE, json!({}));
    spec["tolerations"] = json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]);
    let stubborn = running("stubborn", "a", json!({"tolerations": [{"operator": "Exists"}]}));
    let report = what_if(
        &[two_nodes(), deployed(&deployment("web", 2, spec), &["a", "b"]), vec![stubborn]].concat(),
        "remove a",
    )
    .json();
    assert_eq!(evictions(&report), ["web-0 300 stranded"]);
    assert!(text(&report["evictions"][0]["detail"]).starts_with("until the Nodes are deleted"));
    assert_eq!(findings(&report, "waits-for-node-deletion").len(), 2);
}

#[test]
fn a_volume_ties_a_replacement_to_its_zone() {
    let cluster =
        [two_nodes(), zonal_claim("data", "a").to_vec(), deployed(&deployment("web", 1, mounting("data")), &["a"])]
            .concat();
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["web-0 0 stranded"]);
}

/// One zone: `count` nodes to clear, which hold any number of pods, and a spare one.
fn roomy_nodes(count: usize) -> Vec<Value> {
    let names = (0..count).map(|index| (format!("a{index}"), "old")).chain([("spare".to_owned(), "new")]);
    let room = json!({"status": {"allocatable": {"pods": "9999"}}});
    names.map(|(name, pool)| merged(node(&name, json!({"pool": pool, ZONE: "a"}), &[]), &room)).collect()
}

/// A pod with no controller that leaves this long after the taint `k`.
fn lingering(name: &str, node: &str, seconds: u32) -> Value {
    let toleration = json!({"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    running(name, node, json!({"tolerations": [toleration]}))
}

#[test]
fn a_crowd_of_waiting_replacements_gets_nodes_once_the_last_obstacle_has_left() {
    let crowd = deployed(&deployment("crowd", 3000, apart("rival", ZONE)), &["a0"; 3000]);
    let others =
        (1..5).map(|step| lingering(&format!("other-{step}"), "a0", step)).chain([lingering("rival", "a0", 9)]);
    let report = what_if(&[roomy_nodes(1), crowd, others.collect()].concat(), "taint a0 k:NoExecute").json();
    assert_eq!(items(&report["evictions"]).iter().filter(|pod| pod["toNode"] == "spare").count(), 3000);
}

#[test]
fn a_long_drain_hangs_only_on_a_budget_whose_replacement_still_has_no_node() {
    // They wait for a pod that never comes, and so use up the retries.
    let hopeless = deployed(&deployment("hopeless", 3000, pod_term("podAffinity", "absent", ZONE)), &["a0"; 3000]);
    let web = deployed(&deployment("web", 2, apart("rival", ZONE)), &["a0", "a5"]);
    let fillers = (1..4).map(|index| running(&format!("other-{index}"), &format!("a{index}"), json!({})));
    let cluster =
        [roomy_nodes(6), hopeless, web, fillers.collect(), vec![budget("web", json!({"maxUnavailable": 1}))]].concat();
    for (rivals_node, blocked) in [("a4", 0), ("spare", 1)] {
        let cluster = [cluster.clone(), vec![running("rival", rivals_node, json!({}))]].concat();
        assert_eq!(items(&what_if(&cluster, "drain -l pool=old --force").json()["blocked"]).len(), blocked);
    }
}

#[test]
fn each_workloads_restart_is_tried_in_the_room_that_there_is_now() {
    let one = |name: &str| deployed(&deployment(name, 1, cpu("2")), &["a"]);
    let cluster = [two_nodes(), one("first"), one("second"), vec![running("half", "b", cpu("2"))]].concat();
    assert!(findings(&what_if(&cluster, "cordon a").json(), "nowhere-to-go").is_empty());
}

#[test]
fn a_job_replaces_an_evicted_pod_only_within_its_limits_on_failures() {
    for (spec, command, is_replaced) in JOB_EVICTIONS {
        let cluster = [two_nodes(), deployed(&job("work", spec, json!({})), &["a"])].concat();
        let output = what_if(&cluster, &command.replace("NODE", "a"));
        let expected = if is_replaced { (0, "rescheduled") } else { (1, "lost") };
        assert_eq!((output.code, text(&output.json()["evictions"][0]["outcome"])), expected, "{spec}, {command}");
    }
}

#[test]
fn a_jobs_earlier_failures_count_and_an_exit_code_cannot_be_known() {
    let outcomes = |job: Value| evictions(&what_if(&[two_nodes(), deployed(&job, &["a"])].concat(), "drain a").json());
    let failed = |count: u32| merged(job("work", "{}", json!({})), &json!({"status": {"failed": count}}));
    assert_eq!([outcomes(failed(5)), outcomes(failed(6))], [["work-0 0 rescheduled"], ["work-0 0 lost"]]);
    let by_code = "{podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [143]}}]}}";
    assert_eq!(outcomes(job("work", by_code, json!({}))), ["work-0 0 unknown"]);
}

#[test]
fn a_replacement_that_a_rule_in_not_checked_could_stop_is_unknown() {
    for (spec, rule) in [
        (json!({"schedulingGates": [{"name": "example.com/wait"}]}), "SchedulingGates"),
        (json!({"schedulerName": "other"}), "SchedulerName"),
        (json!({"priorityClassName": "unlisted"}), "Priority"),
        (json!({"runtimeClassName": "unlisted"}), "RuntimeClass"),
    ] {
        let cluster = [two_nodes(), deployed(&deployment("web", 1, spec), &["a"])].concat();
        let report = what_if(&cluster, "drain a").json();
        assert_eq!(evictions(&report), ["web-0 0 unknown"], "{rule}");
        assert!(items(&report["notChecked"]).iter().any(|gap| gap["rule"] == rule), "{report:#}");
    }
}

#[test]
fn a_drain_is_refused_over_a_terminating_bare_pod_and_takes_kubectls_other_flags() {
    let leaving =
        merged(running("bare", "a", json!({})), &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let others = vec![leaving, budget("web", json!({"minAvailable": 1}))];
    let cluster = [two_nodes(), deployed(&deployment("web", 1, json!({})), &["a"]), others].concat();
    for (flags, blocked, evicted) in [
        ("", &["bare"][..], &[][..]),
        (" --force", &["web-0"], &[]),
        (" --pod-selector app=web", &["web-0"], &[]),
        (" --pod-selector app=web --disable-eviction", &[], &["web-0 0 rescheduled"]),
        (" --pod-selector app=none", &[], &[]),
    ] {
        let report = what_if(&cluster, &format!("drain a{flags}")).json();
        assert_eq!(Vec::from_iter(items(&report["blocked"]).iter().map(|pod| text(&pod["name"]))), blocked, "{flags}");
        assert_eq!(evictions(&report), evicted, "{flags}");
    }
}

#[test]
fn a_daemon_sets_new_pod_is_pinned_to_its_node_so_that_its_spread_sees_no_other() {
    let zones = [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b")];
    let nodes = zones.map(|(name, zone)| node(name, json!({ZONE: zone, "agent": (name != "a3").then_some("on")}), &[]));
    for (policy, arrives) in [("Honor", true), ("Ignore", false)] {
        let spec = all(&[
            json!({"nodeSelector": {"agent": "on"}}),
            spread("agent", ZONE, json!({"nodeAffinityPolicy": policy})),
        ]);
        let cluster =
            [nodes.to_vec(), deployed(&workload("DaemonSet", "agent", 0, spec), &["a1", "a2", "b1"])].concat();
        let message = finding(&what_if(&cluster, "label a3 agent=on").json(), "daemon-set-change");
        assert!(message.ends_with(if arrives { "gains a pod on a3" } else { "stays Pending on a3" }), "{message}");
    }
}

#[test]
fn a_daemon_sets_new_pod_goes_through_admission() {
    let label = |spec: Value| {
        let agent = workload("DaemonSet", "agent", 0, merged(spec, &json!({"nodeSelector": {"agent": "on"}})));
        what_if(&[two_nodes(), vec![agent, running("idle", "a", json!({}))]].concat(), "label a agent=on").json()
    };
    let refused = label(json!({"overhead": {"cpu": "1"}}));
    assert!(
        finding(&refused, "daemon-set-change").contains("would refuse its pod for a")
            && refused["arriving"] == json!([])
    );
    assert_eq!(label(json!({"runtimeClassName": "unlisted"}))["notChecked"][0]["rule"], "RuntimeClass");
}

#[test]
fn a_stateful_set_makes_a_pod_again_only_once_those_before_it_are_ready() {
    let unready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}});
    let outcomes = |policy: Option<&str>, nodes: &[&str], unready_ordinal: usize| {
        let db = merged(workload("StatefulSet", "db", 2, json!({})), &json!({"spec": {"podManagementPolicy": policy}}));
        let mut objects = deployed(&db, nodes);
        objects[unready_ordinal] = merged(objects[unready_ordinal].take(), &unready);
        objects.truncate(if policy.is_some() { 3 } else { 2 });
        evictions(&what_if(&[two_nodes(), objects].concat(), "drain a").json())
    };
    assert_eq!(outcomes(Some("OrderedReady"), &["b", "a"], 0), ["db-1 0 stranded"]);
    assert_eq!(outcomes(Some("OrderedReady"), &["a", "b"], 1), ["db-0 0 rescheduled"]);
    assert_eq!(outcomes(Some("Parallel"), &["b", "a"], 0), ["db-1 0 rescheduled"]);
    assert_eq!(outcomes(None, &["b", "a"], 0), ["db-1 0 unknown"]);
}

#[test]
fn a_lower_ordinal_that_is_missing_or_terminating_is_never_taken_to_be_ready() {
    let outcome = |policy: &str, lower_is_on: Option<&str>| {
        let db = merged(workload("StatefulSet", "db", 2, json!({})), &json!({"spec": {"podManagementPolicy": policy}}));
        let mut objects = deployed(&db, &[lower_is_on.unwrap_or("b"), "a"]);
        objects[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        objects.drain(..usize::from(lower_is_on.is_none()));
        objects.push(node("dead", json!({}), &["node.kubernetes.io/unreachable:NoSchedule"]));
        evictions(&what_if(&[two_nodes(), objects].concat(), "drain a").json()).concat()
    };
    assert_eq!(outcome("OrderedReady", Some("dead")), "db-1 0 stranded");
    assert_eq!(outcome("OrderedReady", Some("b")), "db-1 0 unknown");
    assert_eq!(outcome("OrderedReady", None), "db-1 0 unknown");
    for lower_is_on in [Some("dead"), Some("b"), None] {
        assert_eq!(outcome("Parallel", lower_is_on), "db-1 0 rescheduled");
    }
}

#[test]
fn a_pod_that_stands_for_its_unknown_template_goes_through_admission_again() {
    let class = |name: &str| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 5});
    let at_most = |cpu: &str| json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "most", "namespace": "default"}, "spec": {"limits": [{"type": "Container", "max": {"cpu": cpu}}]}});
    let spec = all(&[cpu("1"), json!({"priorityClassName": "old"})]);
    let mut db = deployed(&workload("StatefulSet", "db", 1, spec), &["a"]);
    db[1]["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    db[1]["spec"]["template"]["spec"] = cpu("100m");
    for known in [&db[..], &db[..1]] {
        let outcome =
            |more: Value| evictions(&what_if(&[&two_nodes(), known, &[more]].concat(), "drain a").json()).concat();
        assert_eq!([outcome(class("old")), outcome(at_most("1"))], ["db-0 0 rescheduled"; 2]);
        assert_eq!([outcome(class("new")), outcome(at_most("500m"))], ["db-0 0 unknown"; 2]);
    }
}

#[test]
fn a_cordon_names_the_rules_that_it_could_not_check_for_the_next_restart() {
    let gated = deployment("web", 1, json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}));
    let cluster = [two_nodes(), deployed(&gated, &["a"])].concat();
    let names_it =
        |command: &str| what_if(&cluster, command).json()["notChecked"].to_string().contains("DynamicResources");
    assert_eq!([names_it("cordon a"), names_it("cordon b")], [true, false]);
}

#[test]
fn a_stateful_sets_replacements_go_by_ordinal_and_none_passes_one_that_has_no_node() {
    let mut db = deployed(&workload("StatefulSet", "db", 12, cpu("1")), &["a"; 12]);
    let outcomes = |objects: &[Value]| {
        let report = what_if(&[&two_nodes(), objects].concat(), "drain a").json();
        let moved = items(&report["evictions"]).iter().filter(|pod| pod["outcome"] == "rescheduled");
        moved.map(|pod| text(&pod["name"]).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(outcomes(&db), ["db-0", "db-1", "db-2", "db-3"]);
    db[12]["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    for (ordinal, zone) in ["b", "a", "b"].into_iter().enumerate() {
        db.extend(zonal_claim(&format!("data-db-{ordinal}"), zone));
    }
    assert_eq!(outcomes(&db), ["db-0"]);
}

#[test]
fn a_stateful_pod_below_the_partition_comes_back_from_its_own_revision() {
    let outcome = |strategy: Value, status: Value| {
        let mut db = deployed(&workload("StatefulSet", "db", 1, cpu("1")), &["a"]);
        db[0]["metadata"]["labels"]["controller-revision-hash"] = "old".into();
        db[1] = merged(
            db[1].take(),
            &json!({"spec": {"updateStrategy": strategy, "template": {"spec": cpu("5")}}, "status": status}),
        );
        evictions(&what_if(&[two_nodes(), db].concat(), "drain a").json()).concat()
    };
    let partition = |partition: u32| json!({"rollingUpdate": {"partition": partition}});
    let from = |current: &str| json!({"currentRevision": current, "updateRevision": "new"});
    assert_eq!(outcome(partition(1), from("old")), "db-0 0 rescheduled");
    assert_eq!(outcome(partition(1), json!({})), "db-0 0 rescheduled");
    assert_eq!(outcome(partition(0), from("old")), "db-0 0 stranded");
    assert_eq!(outcome(partition(1), from("new")), "db-0 0 stranded");
    assert_eq!(outcome(json!({"type": "OnDelete"}), from("old")), "db-0 0 stranded");
    assert_eq!(outcome(partition(1), from("older")), "db-0 0 unknown");
    assert_eq!(outcome(json!({"type": "RollingUpdate"}), from("old")), "db-0 0 unknown");
}

#[test]
fn a_read_write_once_pod_claim_passes_to_a_drained_pods_replacement_and_stays_on_a_lost_node() {
    let mut spec = mounting("data");
    spec["tolerations"] = json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]);
    let cluster =
        [two_nodes(), exclusive_claim("data").to_vec(), deployed(&deployment("web", 1, spec), &["a"])].concat();
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["web-0 0 rescheduled"]);
    let report = what_if(&cluster, "remove a").json();
    assert_eq!(evictions(&report), ["web-0 300 stranded"]);
    assert!(finding(&report, "waits-for-node-deletion").contains("until the Nodes are deleted"));
}
