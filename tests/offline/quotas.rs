//! Quotas across an input's workloads, a rollout and a drain. The live suite holds single pods to the API server.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::storage::*;
use crate::support::{merged, text};

fn cpus(hard: &str) -> Value {
    quota("team", json!({"requests.cpu": hard}))
}

fn with(objects: &[Value]) -> Vec<Value> {
    [&two_zones(), objects].concat()
}

#[test]
fn workloads_share_a_quota_in_input_order_and_the_nodes_stay_feasible() {
    let input = [deployment("first", 2, cpu("1")), deployment("second", 3, cpu("1")), deployment("third", 1, cpu("1"))];
    let report = check(&with(&[cpus("4")]), &input).json();
    assert_eq!(outcomes(&report), [("fits", 2), ("partial", 2), ("invalid", 0)]);
    assert_eq!(report["workloads"][2]["feasibleNodes"], 2);
    let message = "exceeded quota: team, requested: requests.cpu=1, used: requests.cpu=4, limited: requests.cpu=4";
    assert_eq!(findings(&report, "quota-exceeded")[1]["message"], message);
}

#[test]
fn a_quota_with_room_or_on_other_things_leaves_a_verdict_definite() {
    let stock = merged(
        quota("stock", json!({"pods": "5k", "services": "1500"})),
        &json!({"status": {"used": {"pods": "70", "services": "1500"}}}),
    );
    on(&with(&[cpus("4"), stock]), &["check", "-f", "-", "--strict"], deployment("web", 2, cpu("1")).to_string())
        .succeeded();
}

#[test]
fn every_container_must_specify_what_a_quota_counts_unless_a_limit_range_does() {
    let init = json!({"initContainers": [container(json!({"name": "wait"}))]});
    let input = [deployment("batch", 2, all(&[cpu("1"), init]))];
    let report = check(&with(&[cpus("4")]), &input).json();
    assert_eq!(outcomes(&report), [("invalid", 0)]);
    assert_mentions(&finding(&report, "pod-refused"), &["failed quota: team: must specify requests.cpu for: wait"]);
    let defaults = limit_range("defaults", json!([{"type": "Container", "defaultRequest": {"cpu": "100m"}}]));
    assert_eq!(outcomes(&check(&with(&[cpus("4"), defaults]), &input).json()), [("fits", 2)]);
}

#[test]
fn a_deployed_workload_gives_back_its_own_room_but_its_surge_pod_needs_more() {
    let web = deployment("web", 2, cpu("1"));
    let cluster = |hard: &str| with(&[started(deployed(&web, &["a", "b"])), vec![cpus(hard)]].concat());
    let report = check(&cluster("2"), &[upgraded(web.clone())]).json();
    assert_eq!(
        (outcomes(&report), text(&findings(&report, "rollout-stalls")[0]["severity"])),
        (vec![("fits", 2)], "error")
    );
    assert_mentions(&finding(&report, "rollout-stalls"), &["exceeded quota: team", "maxUnavailable: 1"]);
    assert!(findings(&check(&cluster("3"), &[upgraded(web.clone())]).succeeded().json(), "rollout-stalls").is_empty());
}

#[test]
fn pods_that_a_refused_update_leaves_running_keep_their_room() {
    let cluster = with(&[started(deployed(&deployment("web", 2, cpu("1")), &["a", "b"])), vec![cpus("3")]].concat());
    let report = check(&cluster, &[deployment("web", 2, cpu("3500m")), deployment("other", 2, cpu("1"))]).json();
    assert_eq!(outcomes(&report), [("invalid", 0), ("partial", 1)]);
}

#[test]
fn running_pods_stay_under_a_quota_that_would_refuse_the_next() {
    let web = deployment("web", 1, json!({}));
    let cluster = [&two_zones()[..2], &deployed(&web, &["a"]), &[cpus("4")]].concat();
    let report = check(&cluster, &[web]).succeeded().json();
    assert_eq!(outcomes(&report), [("fits", 1)]);
    for report in [report, on(&cluster, &["audit"], "").json()] {
        assert_mentions(&finding(&report, "nowhere-to-go"), &["must specify requests.cpu"]);
    }
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["web-0 0 stranded"]);
}

#[test]
fn a_drained_pods_replacement_takes_its_place_in_a_full_quota_but_not_in_an_overdrawn_one() {
    let web = started(deployed(&deployment("web", 2, cpu("1")), &["a", "b"]));
    let drain = |hard: &str| what_if(&[&two_zones()[..2], &web, &[cpus(hard)]].concat(), "drain a").json();
    assert_eq!(evictions(&drain("2")), ["web-0 0 rescheduled"]);
    assert_eq!(evictions(&drain("1")), ["web-0 0 stranded"]);
    assert_mentions(text(&drain("1")["evictions"][0]["detail"]), &["exceeded quota: team"]);
}

#[test]
fn claims_count_whether_they_come_from_a_template_or_the_input() {
    let cluster = with(&[
        storage_class("fast", DISK),
        quota("disks", json!({"fast.storageclass.storage.k8s.io/requests.storage": "12Gi"})),
    ]);
    let set = with_claims(workload("StatefulSet", "db", 3, json!({})), Some("fast"), "5Gi");
    assert_eq!(outcomes(&check(&cluster, std::slice::from_ref(&set)).json()), [("partial", 2)]);
    assert_eq!(outcomes(&check(&cluster, &[set.clone(), claim("more", Some("fast"), "5Gi")]).json()), [("partial", 1)]);
    let report = check(&cluster, &[set, claim("huge", Some("fast"), "1Ti")]).json();
    assert_mentions(
        &finding(&report, "claim-refused"),
        &["PersistentVolumeClaim/default/huge", "exceeded quota: disks"],
    );
}

#[test]
fn gke_admits_a_system_priority_class_only_under_a_quota_that_is_scoped_to_it() {
    let gke = |more: Value| {
        [node("g", json!({"cloud.google.com/gke-nodepool": "main"}), &[]), running("tiny", "g", json!({})), more]
    };
    let agent = [deployment("agent", 1, json!({"priorityClassName": "system-cluster-critical"}))];
    let plain = quota("q", json!({"pods": "10"}));
    let report = check(&gke(plain.clone()), &agent).json();
    assert_eq!(outcomes(&report), [("invalid", 0)]);
    assert_mentions(&finding(&report, "pod-refused"), &["GKE", "system-cluster-critical"]);
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]});
    let scoped = merged(plain.clone(), &json!({"spec": {"scopeSelector": {"matchExpressions": [scope]}}}));
    assert_eq!(outcomes(&check(&gke(scoped), &agent).json()), [("fits", 1)]);
    assert_eq!(outcomes(&check(&with(&[plain]), &agent).json()), [("fits", 1)]);
}

#[test]
fn explain_and_audit_cover_pods_that_were_never_made() {
    let cluster = with(&[deployed(&deployment("web", 3, cpu("1")), &["a"]), vec![cpus("1")]].concat());
    let output = on(&cluster, &["explain"], "");
    assert_eq!(
        (output.code, outcomes(&output.json()), &output.json()["workloads"][0]["replicas"]),
        (1, vec![("invalid", 0)], &json!(2))
    );
    for command in ["explain", "audit"] {
        assert_mentions(
            &finding(&on(&cluster, &[command], "").json(), "pods-not-created"),
            &["Deployment/default/web", "2 pods", "exceeded quota"],
        );
    }
}

#[test]
fn room_that_a_later_workload_gives_back_goes_to_one_that_was_refused() {
    let cluster = with(&[started(deployed(&deployment("old", 1, cpu("500m")), &["a"])), vec![cpus("1")]].concat());
    let report =
        check(&cluster, &[deployment("new", 1, cpu("700m")), deployment("old", 1, cpu("200m"))]).succeeded().json();
    assert_eq!(outcomes(&report), [("fits", 1); 2]);
}
