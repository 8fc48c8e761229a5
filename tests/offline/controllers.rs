//! What the workload controllers do, asked in each way. The ends are those that the controllers of v1.34.3 reach.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::storage::{DISK, claim, storage_class, tied_to, volume};
use crate::support::upgrades::{by_check, by_plan};
use crate::support::webhook::Webhook;
use crate::support::{items, merged, name, text};

fn with(mut objects: Vec<Value>, object: &str, patch: Value) -> Vec<Value> {
    let changed = objects.iter_mut().find(|other| name(other) == object).unwrap();
    *changed = merged(changed.take(), &patch);
    objects
}

fn pending() -> Value {
    json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": null}})
}

fn plan(cluster: &[Value], flags: &[&str], runbook: &str) -> Value {
    on(cluster, &[&["whatif", "plan", "-"], flags].concat(), runbook).json()
}

/// Check, a plan and the webhook all say that the update stalls, with this many pods running. Returns check's words.
fn stalls(cluster: &[Value], input: &Value, running: u64) -> String {
    for prediction in [by_check(cluster, input), by_plan(cluster, input)] {
        assert_eq!(
            (prediction.gets_through, prediction.running, prediction.passes),
            (Some(false), Some(running), false)
        );
    }
    assert_mentions(&Webhook::of(cluster, &[]).create(input.clone()), &["will stall"]);
    finding(&check(cluster, std::slice::from_ref(input)).json(), "rollout-stalls")
}

#[test]
fn a_stateful_set_waits_for_its_pending_pod_though_the_template_is_mended() {
    let set = |amount: &str| workload("StatefulSet", "db", 3, cpu(amount));
    let cluster = with([two_zones(), deployed(&set("100"), &["a"])].concat(), "db-0", pending());
    assert_mentions(&stalls(&cluster, &set("1"), 0), &["db-0", "delete"]);
}

#[test]
fn a_stateful_set_replaces_nothing_behind_a_pod_that_is_not_ready() {
    let set = workload("StatefulSet", "db", 3, cpu("1"));
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let cluster = with([two_zones(), started(deployed(&set, &["a"]))].concat(), "db-0", unready);
    assert_mentions(&stalls(&cluster, &upgraded(set), 1), &["db-0"]);
}

#[test]
fn a_deployment_scales_its_old_template_first_and_can_then_stall_on_pods_that_would_all_fit() {
    let six_cpus = merged(node("a", json!({}), &[]), &json!({"status": {"allocatable": {"cpu": "6"}}}));
    let cluster = [vec![six_cpus], started(deployed(&deployment("web", 2, cpu("2")), &["a", "a"]))].concat();
    let input = deployment("web", 4, cpu("1"));
    assert!(!by_plan(&cluster, &input).passes);
    assert_mentions(&Webhook::of(&cluster, &[]).create(input.clone()), &["stall"]);
    // The ReplicaSet controller races the Deployment's, so the end is likely and not exact.
    let report = check(&cluster, &[input]).json();
    assert_mentions(&finding(&report, "rollout-stalls"), &["likely to stall"]);
    assert_eq!((&report["updates"][0]["running"], &report["updates"][0]["exact"]), (&json!(3), &json!(false)));
}

#[test]
fn a_stateful_set_that_updates_on_delete_replaces_no_pod_and_gets_no_warning() {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let set = |amount: &str| merged(workload("StatefulSet", "db", 3, cpu(amount)), &on_delete);
    let cluster = [two_zones(), started(deployed(&set("1"), &["a", "a", "b"]))].concat();
    assert_eq!(by_plan(&cluster, &set("3")).running, Some(3));
    assert_eq!(Webhook::of(&cluster, &[]).create(set("3")), "");
    assert_mentions(&finding(&check(&cluster, &[set("2")]).json(), "pods-kept"), &["OnDelete"]);
}

#[test]
fn pending_pods_that_a_plan_makes_hold_their_quota() {
    let cluster = [two_zones(), vec![quota("few", json!({"pods": "3"}))]].concat();
    let folder = crate::support::process::Folder::new();
    let files = [deployment("huge", 2, cpu("100")), deployment("web", 3, cpu("1"))]
        .map(|workload| format!("kubectl apply -f {}", folder.write(name(&workload), workload.to_string())));
    let report = plan(&cluster, &[], &files.join("\n"));
    let web = items(&report["workloads"]).iter().find(|workload| workload["name"] == "web").unwrap();
    assert_eq!(web["after"], 1);
}

#[test]
fn an_added_node_gets_no_pod_of_a_daemon_set_whose_priority_class_is_gone() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "other"}, "value": 1});
    let agent = workload("DaemonSet", "agent", 0, json!({"priorityClassName": "gone"}));
    let cluster = [two_zones(), vec![class], started(deployed(&agent, &["a", "b"]))].concat();
    let report = plan(&cluster, &[], "berth add 1 --like a");
    assert_eq!((&report["endsWell"], &report["workloads"][0]["after"]), (&json!(false), &json!(2)));
    assert_mentions(&report["findings"].to_string(), &["PriorityClass"]);
}

#[test]
fn a_pending_pod_of_another_scheduler_is_not_promised_the_node_that_opens() {
    let waiting = pod("batch", json!({"schedulerName": "volcano"}));
    let report = what_if(&[node("a", json!({}), &["k:NoSchedule"]), waiting], "taint a k-").json();
    assert_eq!(text(&report["notChecked"][0]["rule"]), "SchedulerName");
}

#[test]
fn each_cron_job_has_the_quota_to_itself_and_those_on_one_schedule_may_wait() {
    let cluster = [two_zones(), vec![quota("few", json!({"pods": "2"})), running("tiny", "a", json!({}))]].concat();
    let job = |name: &str, schedule: &str| {
        merged(workload("CronJob", name, 1, json!({})), &json!({"spec": {"schedule": schedule}}))
    };
    for (schedule, waits) in [("0 0 1 7 *", 0), ("0 0 1 1 *", 1)] {
        let report = check(&cluster, &[job("first", "0 0 1 1 *"), job("second", schedule)]).json();
        assert_eq!((outcomes(&report), findings(&report, "pods-wait").len()), (vec![("fits", 1); 2], waits));
    }
    let report = check(&cluster, &[job("first", "0 0 1 1 *"), deployment("web", 1, json!({}))]).json();
    assert_eq!(outcomes(&report), [("invalid", 0), ("fits", 1)]);
}

#[test]
fn a_claim_whose_binding_is_half_done_is_taken_to_get_its_volume() {
    let reference = json!({"claimRef": {"namespace": "default", "name": "data", "uid": "u"}});
    let bound = json!({"spec": reference, "status": {"phase": "Bound"}});
    let disk = merged(tied_to(volume("pv", "manual", "1Gi"), ZONE, "b"), &bound);
    let immediate = merged(
        storage_class("manual", DISK),
        &json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "Immediate"}),
    );
    for spec in [json!({}), json!({"volumeName": "pv"})] {
        let named = json!({"metadata": {"uid": "u"}, "spec": spec});
        let objects = vec![immediate.clone(), disk.clone(), merged(claim("data", Some("manual"), "1Gi"), &named)];
        let report = check(&[two_zones(), objects].concat(), &[pod("p", mounting("data"))]).json();
        assert_eq!(findings(&report, "claim-never-binds").len(), 0, "{report:#}");
        assert_eq!((outcomes(&report), &report["workloads"][0]["feasibleNodes"]), (vec![("fits", 1)], &json!(1)));
    }
}

#[test]
fn a_stateful_sets_max_unavailable_counts_from_1_37() {
    let strategy =
        json!({"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}});
    let set = merged(workload("StatefulSet", "db", 3, cpu("1")), &json!({"spec": strategy}));
    let cluster = [two_zones(), started(deployed(&set, &["a", "a", "b"]))].concat();
    let lowest = |release: &str| {
        plan(&cluster, &["--kube-version", release], "kubectl rollout restart sts/db")["workloads"][0]["lowest"].take()
    };
    assert_eq!(["1.36", "1.37"].map(lowest), [2, 0]);
}

#[test]
fn a_plan_warns_of_a_template_whose_later_pods_would_have_no_node() {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let set = |amount: &str| merged(workload("StatefulSet", "db", 1, cpu(amount)), &on_delete);
    let cluster = [two_zones(), started(deployed(&set("1"), &["a"]))].concat();
    let folder = crate::support::process::Folder::new();
    let nightly = |amount: &str| workload("CronJob", "nightly", 1, cpu(amount));
    for (input, warnings) in [(set("100"), 1), (nightly("100"), 1), (set("2"), 0), (nightly("1"), 0)] {
        let report = plan(&cluster, &[], &format!("kubectl apply -f {}", folder.write("input", input.to_string())));
        assert_eq!(findings(&report, "nowhere-to-go").len(), warnings, "{report:#}");
    }
}

#[test]
fn pods_on_an_unreachable_node_are_not_taken_to_run() {
    let web = deployment("web", 2, cpu("3"));
    let dead = ["node.kubernetes.io/unreachable:NoSchedule", "node.kubernetes.io/unreachable:NoExecute"];
    let nodes = vec![node("a", json!({}), &dead), node("b", json!({}), &[])];
    let cluster = [nodes, started(deployed(&web, &["a", "b"]))].concat();
    assert_eq!(outcomes(&check(&cluster, std::slice::from_ref(&web)).json()), [("partial", 1)]);
    assert_eq!(by_plan(&cluster, &web).gets_through, None);
}

#[test]
fn a_new_workload_has_its_room_before_the_surge_pod_of_an_update_that_is_applied_with_it() {
    let old = deployment("web", 1, cpu("2"));
    let cluster = [vec![node("a", json!({}), &[])], started(deployed(&old, &["a"]))].concat();
    let input = [upgraded(old), deployment("api", 1, cpu("2"))];
    assert_eq!(check(&cluster, &input).json()["updates"][0]["stalls"], true);
    let folder = crate::support::process::Folder::new();
    let report = plan(&cluster, &[], &format!("kubectl apply -f {}", folder.write("input", list(&input).to_string())));
    assert_mentions(&finding(&report, "rollout-stalls"), &["stalls"]);
}
