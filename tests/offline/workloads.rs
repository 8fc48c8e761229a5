//! What Kubernetes refuses, and what its controllers make of a workload that it takes.

use serde_json::{Value, json};

use crate::support::berth::{berth, check, finding, findings};
use crate::support::generate::fixtures;
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::refusal_cases::{classes, refusal_cases};
use crate::support::{items, merged, text, yaml};

/// One node of 4 CPUs, in a cluster whose pods are known.
fn one_node() -> Vec<Value> {
    vec![node("a", json!({}), &[]), running("idle", "a", json!({}))]
}

fn verdicts(report: &Value) -> Vec<String> {
    let line = |own: &Value| format!("{} {} {}", text(&own["name"]), text(&own["verdict"]), own["placeable"]);
    items(&report["workloads"]).iter().map(line).collect()
}

#[test]
fn a_workload_is_invalid_exactly_where_kubernetes_refuses_it_or_its_pods() {
    let cluster = [one_node(), fixtures(), classes()].concat();
    for case in refusal_cases() {
        let output = check(&cluster, &[case.object]);
        let report = output.json();
        let errors: Vec<&Value> = items(&report["findings"]).iter().filter(|own| own["severity"] == "error").collect();
        let names_it = |field| errors.iter().any(|error| text(&error["message"]).contains(field));
        let expected = if case.refused_field.is_some() { (1, "invalid") } else { (0, "fits") };
        assert_eq!((output.code, text(&report["workloads"][0]["verdict"])), expected, "{}: {report:#}", case.name);
        assert!(case.refused_field.is_none_or(names_it), "{}: {errors:#?}", case.name);
    }
}

#[test]
fn a_custom_kind_that_shares_a_built_in_name_is_not_refused() {
    let advanced =
        merged(workload("StatefulSet", "db", 1, json!({})), &json!({"apiVersion": "apps.kruise.io/v1beta1"}));
    assert_eq!(verdicts(&check(&one_node(), &[advanced]).succeeded().json()), ["db fits 1"]);
}

#[test]
fn a_workload_given_twice_counts_once_as_the_later_copy() {
    let (small, large) = (deployment("web", 3, cpu("1")), deployment("web", 5, cpu("1")));
    let twice = check(&one_node(), &[small.clone(), small.clone()]).succeeded().json();
    assert_eq!(verdicts(&twice), ["web fits 3"]);
    assert_eq!(findings(&twice, "duplicate-object")[0]["severity"], "note");

    let changed = check(&one_node(), &[small.clone(), large]).json();
    assert_eq!(verdicts(&changed), ["web partial 4"]);
    assert_eq!(findings(&changed, "duplicate-object")[0]["severity"], "warning");

    let elsewhere = merged(small.clone(), &json!({"metadata": {"namespace": "other"}}));
    assert_eq!(verdicts(&check(&one_node(), &[small, elsewhere]).json()), ["web fits 3", "web partial 1"]);
}

#[test]
fn a_selector_cannot_change() {
    let old = deployment("web", 1, json!({}));
    let labels = json!({"tier": "front"});
    let new = merged(
        old.clone(),
        &json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    let cluster = [one_node(), deployed(&old, &["a"])].concat();
    assert_eq!(verdicts(&check(&cluster, std::slice::from_ref(&new)).json()), ["web invalid 0"]);
    // kubectl creates the first copy, and is refused the second.
    assert_eq!(verdicts(&check(&one_node(), &[old, new]).json()), ["web fits 1", "web invalid 0"]);
}

#[test]
fn a_suspended_job_or_cron_job_takes_no_room() {
    for kind in ["Job", "CronJob"] {
        let suspended = |amount| merged(workload(kind, "later", 1, cpu(amount)), &json!({"spec": {"suspend": true}}));
        let report = check(&one_node(), &[suspended("3"), deployment("web", 1, cpu("3"))]).succeeded().json();
        assert_eq!(verdicts(&report)[1], "web fits 1");
        assert!(finding(&report, "suspended").starts_with(&format!("{kind}/default/later")));
        assert_eq!(check(&one_node(), &[suspended("5")]).succeeded().json()["workloads"][0]["verdict"], "unknown");
    }
}

#[test]
fn each_pod_of_an_indexed_job_has_its_index_as_a_label() {
    let index = "batch.kubernetes.io/job-completion-index";
    let term =
        json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "train"}}, "matchLabelKeys": [index]});
    let job = workload("Job", "train", 3, json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}));
    let indexed = merged(job.clone(), &json!({"spec": {"completionMode": "Indexed", "completions": 3}}));
    assert_eq!(verdicts(&check(&one_node(), &[indexed]).json()), ["train fits 3"]);
    assert_eq!(verdicts(&check(&one_node(), &[job]).json()), ["train partial 1"]);
}

#[test]
fn a_claim_template_takes_the_place_of_the_volume_of_its_name() {
    let templates = |name: &str| json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": name}, "spec": crate::support::storage::claim_spec(None, "1Gi")}]}});
    let db = workload("StatefulSet", "db", 1, mounting("absent"));
    let cluster = [one_node(), bound_claim("data-db-0", json!({})).to_vec()].concat();
    assert_eq!(verdicts(&check(&cluster, &[merged(db.clone(), &templates("data"))]).json()), ["db fits 1"]);
    assert_eq!(verdicts(&check(&cluster, &[merged(db, &templates("other"))]).json()), ["db unschedulable 0"]);
}

#[test]
fn a_running_pod_that_was_written_by_hand_gets_the_api_servers_defaults() {
    let tenant = yaml(
        "{hostNetwork: true, containers: [{name: c, ports: [{containerPort: 80}], resources: {limits: {cpu: 3}}}]}",
    );
    let cluster = [node("a", json!({}), &[]), running("tenant", "a", tenant)];
    let listener = pod("listener", yaml("{containers: [{name: c, ports: [{containerPort: 80, hostPort: 80}]}]}"));
    let report = check(&cluster, &[pod("large", cpu("2")), listener]).json();
    assert_eq!(verdicts(&report), ["large unschedulable 0", "listener unschedulable 0"]);
}

#[test]
fn the_first_copy_of_a_job_stands_because_its_pods_cannot_change_unless_it_is_a_hook() {
    let copies = |annotations: Value| {
        ["5", "1"].map(|amount| {
            merged(workload("Job", "j", 1, cpu(amount)), &json!({"metadata": {"annotations": annotations}}))
        })
    };
    assert_eq!(verdicts(&check(&one_node(), &copies(json!({}))).json()), ["j unschedulable 0", "j invalid 0"]);
    assert_eq!(verdicts(&check(&one_node(), &copies(json!({"helm.sh/hook": "pre-install"}))).json()), ["j fits 1"]);
}

#[test]
fn the_pods_in_an_export_take_no_room_beside_their_controller() {
    let export = deployed(&deployment("web", 2, cpu("2")), &["a", "a"]);
    let report = check(&[one_node(), export.clone()].concat(), &export).succeeded().json();
    assert_eq!((verdicts(&report), &report["skipped"]), (vec!["web fits 2".to_owned()], &json!(2)));
}

#[test]
fn a_pod_that_is_there_already_keeps_the_priority_and_overhead_that_it_was_given() {
    let spec = json!({"priority": 0, "runtimeClassName": "sandbox", "overhead": {"cpu": "100m"}});
    let default = yaml(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: d}, value: 7, globalDefault: true}",
    );
    let cluster = [one_node(), fixtures(), vec![default, running("old", "a", spec.clone())]].concat();
    let report = check(&cluster, &[pod("old", spec.clone()), pod("new", spec)]).json();
    assert_eq!(verdicts(&report), ["old fits 1", "new invalid 0"]);
}

#[test]
fn a_read_write_once_pod_claim_takes_one_replica_and_stalls_a_surge() {
    let cluster = [one_node(), exclusive_claim("data").to_vec()].concat();
    let report = check(&cluster, &[deployment("web", 2, mounting("data"))]).json();
    assert_eq!(
        (verdicts(&report), &report["workloads"][0]["placeableExact"]),
        (vec!["web partial 1".to_owned()], &json!(true))
    );
    let report = check(&cluster, &[deployment("web", 1, mounting("data"))]).succeeded().json();
    assert_eq!(verdicts(&report), ["web fits 1"]);
    assert!(finding(&report, "rollout-stalls").contains("claim data is ReadWriteOncePod"));
}

#[test]
fn an_older_snapshot_cannot_say_who_holds_an_inline_disk() {
    let disk = json!({"volumes": [{"name": "d", "gcePersistentDisk": {"pdName": "d1"}}]});
    let cluster = list(&[node("a", json!({}), &[]), running("holder", "a", disk.clone())]);
    let new = berth(&["snapshot", "--from", "-"], cluster.to_string()).succeeded().json();
    let mut old = merged(new.clone(), &json!({"fields": null}));
    old["items"][1]["spec"]["volumes"][0]["gcePersistentDisk"] = json!({});
    let folder = Folder::new();
    let asked = folder.write("pod.json", pod("p", disk).to_string());
    let [new, old] =
        [new, old].map(|own| berth(&["check", "--from", "-", "-f", &asked, "-o", "json"], own.to_string()).json());
    assert_eq!([verdicts(&new), verdicts(&old)], [["p unschedulable 0"], ["p unknown 1"]]);
    let entry = items(&old["workloads"][0]["notChecked"]).iter().find(|entry| entry["rule"] == "VolumeRestrictions");
    assert!(text(&entry.unwrap()["message"]).contains("older Berth"));
}
