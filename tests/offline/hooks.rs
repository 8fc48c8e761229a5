//! Hooks, and releases with no workloads.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::merged;
use crate::support::objects::*;

fn hook(name: &str, phases: &str, spec: Value) -> Value {
    merged(workload("Job", name, 2, spec), &json!({"metadata": {"annotations": {"helm.sh/hook": phases}}}))
}

#[test]
fn a_hook_has_the_room_of_its_own_phase_and_holds_none_after_it() {
    let web = merged(deployment("web", 2, cpu("3")), &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let before = [hook("a", "pre-install,pre-upgrade", cpu("3")), web.clone(), hook("b", "pre-install", cpu("3"))];
    assert_eq!(outcomes(&check(&two_zones(), &before).succeeded().json()), [("fits", 2); 3]);
    let after = [
        hook("big", "post-install", cpu("3")),
        hook("a", "post-upgrade", cpu("1")),
        hook("b", "post-upgrade", cpu("1")),
        web,
    ];
    assert_eq!(
        outcomes(&check(&two_zones(), &after).json()),
        [("unschedulable", 0), ("fits", 2), ("fits", 2), ("fits", 2)]
    );
}

#[test]
fn a_test_hook_takes_no_room_and_fails_no_release() {
    let cluster = [two_zones(), vec![quota("team", json!({"requests.cpu": "8"}))]].concat();
    for spec in [cpu("3"), json!({})] {
        let report = check(&cluster, &[hook("test", "test", spec), deployment("web", 2, cpu("3"))]).succeeded().json();
        assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 0), ("fits", 2)], vec!["Hook"]));
    }
}

#[test]
fn a_release_with_no_workloads_is_refused_unless_that_is_allowed() {
    for input in ["", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"] {
        for command in ["check", "lint"] {
            berth(&[command, "--demo", "-f", "-"], input).refused(&["no workload", "--allow no-workloads"]);
            berth(&[command, "--demo", "-f", "-", "--strict", "--allow", "no-workloads"], input).succeeded();
        }
    }
}

#[test]
fn a_pod_that_a_windows_node_would_take_is_warned_of_unless_it_chooses_a_system() {
    let cluster = [
        node("lin", json!({"kubernetes.io/os": "linux"}), &[]),
        node("win", json!({"kubernetes.io/os": "windows"}), &[]),
    ];
    let choosing = |os: &str| deployment(os, 1, json!({"nodeSelector": {"kubernetes.io/os": os}}));
    let report = check(&cluster, &[choosing("linux"), choosing("windows"), hook("certs", "pre-install", json!({}))])
        .succeeded()
        .json();
    assert_mentions(&finding(&report, "no-os-selector"), &["Job/default/certs", "(win)", "kubernetes.io/os"]);
    let running = [&cluster[..], &deployed(&deployment("web", 1, json!({})), &["lin"])].concat();
    assert_mentions(&finding(&on(&running, &["audit"], "").json(), "no-os-selector"), &["Deployment/default/web"]);
}
