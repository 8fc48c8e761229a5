//! What `explain` takes, and the culprits that reports name.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::{items, merged, text};

fn shop() -> Vec<Value> {
    let mut web = started(deployed(&deployment("web", 2, cpu("3")), &["a", "a"]));
    web[1] = merged(web[1].clone(), &json!({"spec": {"nodeName": null}, "status": null}));
    [&two_zones()[..1], &web, &deployed(&workload("StatefulSet", "db", 1, json!({})), &["a"])].concat()
}

fn names(report: &Value) -> Vec<&str> {
    items(&report["workloads"]).iter().map(|workload| text(&workload["name"])).collect()
}

#[test]
fn a_workload_or_a_selector_chooses_its_pods_pending_or_not() {
    for args in [
        &["deploy/web"][..],
        &["Deployment/web"],
        &["deployments.apps/web"],
        &["rs/web-abc"],
        &["-l", "app in (web)"],
        &["-A", "deploy/web"],
    ] {
        let report = on(&shop(), &[&["explain"], args].concat(), "").json();
        assert_eq!(
            (names(&report), outcomes(&report)),
            (vec!["web-0", "web-1"], vec![("fits", 1), ("unschedulable", 0)]),
            "{args:?}"
        );
    }
    assert_eq!(names(&on(&shop(), &["explain", "sts/db"], "").succeeded().json()), ["db-0"]);
    let server = Server::of(&shop(), &[]);
    assert_eq!(
        names(&berth(&["explain", "-l", "app=db", "-o", "json", "--remote", &server.url()], "").json()),
        ["db-0"]
    );
}

#[test]
fn what_matches_nothing_is_an_error() {
    let cases: [(&[&str], &str); 5] = [
        (&["deploy/db"], "no deployment \"db\""),
        (&["deploy/web", "-n", "other"], "there is one in default"),
        (&["-l", "app=none"], "matches no"),
        (&["-l", "app in web"], "selector"),
        (&["web", "-l", "a=b"], "cannot be used with"),
    ];
    for (args, words) in cases {
        on(&shop(), &[&["explain"], args].concat(), "").refused(&[words]);
    }
}

#[test]
fn with_no_cause_found_the_pods_own_condition_is_shown() {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes are available: 2 refused by an extender."});
    let cluster = [
        two_zones(),
        vec![merged(pod("p", json!({})), &json!({"status": {"phase": "Pending", "conditions": [condition]}}))],
    ]
    .concat();
    let report = on(&cluster, &["explain"], "").json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 1)], vec!["PodScheduled"]));
    assert_mentions(text(&report["workloads"][0]["notChecked"][0]["message"]), &["refused by an extender"]);
    assert_mentions(&finding(&on(&cluster, &["audit"], "").json(), "pending-pod"), &["refused by an extender"]);
}

#[test]
fn a_controllers_own_failure_is_shown_where_berth_finds_no_cause() {
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "violates PodSecurity"});
    let web = workload("ReplicaSet", "web", 2, json!({}));
    let cluster = [two_zones(), vec![merged(web.clone(), &json!({"status": {"conditions": [failure]}}))]].concat();
    assert_mentions(&finding(&on(&cluster, &["explain"], "").json(), "pods-not-created"), &["violates PodSecurity"]);
    let report = on(&[two_zones(), vec![web]].concat(), &["explain", "rs/web"], "").json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 0)], vec!["Controller"]));
}

#[test]
fn the_pod_that_holds_a_port_is_named() {
    let port = json!({"containers": [container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]}))]});
    let cluster = [node("a", json!({}), &[]), running("ingress", "a", port.clone()), pod("shop", port)];
    assert_mentions(&reasons(&on(&cluster, &["explain"], "").json()), &["host port 80/TCP", "pod default/ingress"]);
}

#[test]
fn a_daemon_sets_pod_on_a_full_node_is_told_of_priority_and_keeps_its_pin() {
    let nodes = ["a", "b"].map(|name| node(name, json!({"karpenter.sh/nodepool": "main"}), &[]));
    let logs = workload("DaemonSet", "logs", 0, cpu("1"));
    let pin = json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", &["a"])]}]}}}});
    let pending = merged(deployed(&logs, &["a"]).remove(0), &json!({"spec": pin}));
    let full = [&nodes[..], &[running("big", "a", cpu("3500m"))]].concat();
    let cluster = [full.clone(), vec![merged(pending, &json!({"spec": {"nodeName": null}}))]].concat();
    let explained = on(&cluster, &["explain"], "").json();
    assert!(!explained["workloads"][0]["fixes"].to_string().contains("ffinity"));
    for report in [explained, on(&cluster, &["audit"], "").json(), check(&full, &[logs]).json()] {
        assert_mentions(&finding(&report, "needs-priority"), &["a is full", "priorityClassName"]);
        assert!(findings(&report, "autoscaler").is_empty());
    }
}

#[test]
fn the_unready_pod_that_uses_up_a_budget_is_named() {
    let mut web = started(deployed(&deployment("web", 2, json!({})), &["a", "b"]));
    web[1]["status"]["conditions"][0]["status"] = "False".into();
    let cluster = [&two_zones()[..2], &web, &[budget("web", json!({"maxUnavailable": 1}))]].concat();
    assert_mentions(text(&what_if(&cluster, "drain a").json()["blocked"][0]["reason"]), &["web-1"]);
    assert!(findings(&on(&cluster, &["audit"], "").json(), "budget-blocks-drain").is_empty());
}

#[test]
fn an_audit_finds_each_budget_that_blocks_every_drain() {
    let blockers = |kind: &str, budgets: &[Value]| {
        let cluster =
            [&two_zones()[..2], &started(deployed(&workload(kind, "web", 2, json!({})), &["a", "b"])), budgets]
                .concat();
        let is_blocked = !items(&what_if(&cluster, "drain a --ignore-daemonsets").json()["blocked"]).is_empty();
        let found = findings(&on(&cluster, &["audit"], "").json(), "budget-blocks-drain").len();
        assert_eq!(is_blocked, found > 0, "{budgets:?}");
        found
    };
    let specs = [
        json!({"minAvailable": 2}),
        json!({"maxUnavailable": 0}),
        json!({"minAvailable": "51%"}),
        json!({"minAvailable": 1}),
        json!({"maxUnavailable": "1%"}),
    ];
    assert_eq!(specs.map(|spec| blockers("Deployment", &[budget("web", spec)])), [1, 1, 1, 0, 0]);
    let mild = budget("web", json!({"minAvailable": 1}));
    assert_eq!(blockers("Deployment", &[mild.clone(), merged(mild, &json!({"metadata": {"name": "second"}}))]), 1);
    assert_eq!(blockers("DaemonSet", &[budget("web", json!({"maxUnavailable": 0}))]), 0);
}

#[test]
fn a_hard_spread_that_a_rollout_can_skew_is_warned_of() {
    let warnings = |kind: &str, more: Value| {
        findings(
            &check(&two_zones(), &[workload(kind, "web", 4, spread("web", ZONE, more))]).json(),
            "spread-skews-on-rollout",
        )
        .len()
    };
    assert_eq!(warnings("Deployment", json!({})), 1);
    assert_eq!(warnings("Deployment", json!({"matchLabelKeys": ["pod-template-hash"]})), 0);
    assert_eq!(warnings("Deployment", json!({"whenUnsatisfiable": "ScheduleAnyway"})), 0);
    assert_eq!(warnings("StatefulSet", json!({})), 0);
}
