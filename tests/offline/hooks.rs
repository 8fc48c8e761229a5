//! Hooks, and releases with no workloads.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::merged;
use crate::support::objects::*;
use crate::support::storage::{DISK, claim, disk, storage_class};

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
        hook("a", "post-install", cpu("1")),
        hook("b", "post-install", cpu("1")),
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
        for command in [&["check", "--demo", "-f", "-"][..], &["lint", "-f", "-"]] {
            berth(command, input).refused(&["no workload", "--allow no-workloads"]);
            berth(&[command, &["--strict", "--allow", "no-workloads"]].concat(), input).succeeded();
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

#[test]
fn only_the_hooks_of_this_install_or_upgrade_decide() {
    let web = deployment("web", 1, json!({}));
    let input = [hook("setup", "post-install", cpu("9")), hook("migrate", "pre-upgrade", cpu("9")), web.clone()];
    assert_eq!(outcomes(&check(&two_zones(), &input).json()), [("unschedulable", 0), ("unknown", 0), ("fits", 1)]);
    let report = check(&[two_zones(), deployed(&web, &["a"])].concat(), &input).json();
    assert_eq!(
        (outcomes(&report), &report["isUpgrade"]),
        (vec![("unknown", 0), ("unschedulable", 0), ("fits", 1)], &json!(true))
    );
}

#[test]
fn a_hook_before_the_release_has_only_the_objects_that_are_such_hooks_too() {
    let cluster = [two_zones(), disk("other", "fast", "a").to_vec(), vec![storage_class("fast", DISK)]].concat();
    let (job, data) = (
        merged(hook("fill", "pre-install", mounting("data")), &json!({"spec": {"parallelism": 1}})),
        claim("data", Some("fast"), "1Gi"),
    );
    assert_eq!(outcomes(&check(&cluster, &[job.clone(), data.clone()]).json()), [("unschedulable", 0)]);
    let early = merged(data, &json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}));
    assert_eq!(outcomes(&check(&cluster, &[job, early]).json()), [("fits", 1)]);
}

#[test]
fn a_hooks_job_counts_against_a_quota_until_it_is_deleted() {
    let cluster = [two_zones(), vec![quota("jobs", json!({"count/jobs.batch": 1}))]].concat();
    let (first, second) = (hook("a", "pre-install", json!({})), hook("b", "post-install", json!({})));
    assert_eq!(outcomes(&check(&cluster, &[first.clone(), second.clone()]).json()), [("fits", 2), ("invalid", 0)]);
    let deleted =
        merged(first, &json!({"metadata": {"annotations": {"helm.sh/hook-delete-policy": "hook-succeeded"}}}));
    assert_eq!(outcomes(&check(&cluster, &[deleted, second]).json()), [("fits", 2); 2]);
}
