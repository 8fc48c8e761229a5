//! What the webhook says, and when it is silent. The live suite has the real API server call it.

use serde_json::{Value, json};

use crate::support::berth::assert_mentions;
use crate::support::merged;
use crate::support::objects::*;
use crate::support::pools::{in_zones, node_pool, of_types, selecting};
use crate::support::process::Folder;
use crate::support::webhook::Webhook;

/// On the node a, the node gpu with its taint, and `more`.
fn on_two_nodes(more: &[Value], flags: &[&str]) -> Webhook {
    let nodes = [
        node("a", json!({ZONE: "a", "disk": "ssd"}), &[]),
        node("gpu", json!({"pool": "gpu"}), &["gpu=yes:NoSchedule"]),
    ];
    let other = in_namespace("other", running("tiny", "gpu", json!({})));
    Webhook::of(&started([&nodes[..], &[other], more].concat()), flags)
}

fn for_gpu() -> Value {
    selecting(json!({"pool": "gpu"}))
}

#[test]
fn it_says_why_and_the_fix() {
    let webhook = on_two_nodes(&[in_namespace("tight", quota("team", json!({"pods": "2"})))], &[]);
    assert_mentions(
        &webhook.create(deployment("web", 2, for_gpu())),
        &["deployment/web: none of its 2 pods", "gpu=yes:NoSchedule", "fix: tolerate"],
    );
    assert_mentions(&webhook.create(workload("StatefulSet", "db", 3, cpu("2"))), &["only 2 of its 3", "cpu", "fix: "]);
    assert_mentions(&webhook.create(pod("bare", cpu("9"))), &["pod/bare: its pod will not run"]);
    let limited = json!({"namespace": "tight", "object": in_namespace("tight", deployment("web", 3, json!({})))});
    assert_mentions(&webhook.review(limited), &["only 2 of its 3", "exceeded quota: team", "keep to 2 replicas"]);
    assert_eq!(webhook.server.metric("berth_admission_reviews_total{outcome=\"warned\""), 4.0);
}

#[test]
fn a_scale_is_judged_by_the_stored_template_and_an_update_by_its_rollout() {
    let web = deployment("web", 2, cpu("2"));
    let webhook = on_two_nodes(&deployed(&web, &["a", "a"]), &[]);
    let scale = |replicas: u32| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": {"replicas": replicas}});
    let to = |replicas: u32| {
        webhook.review(json!({"resource": {"resource": "deployments"}, "subResource": "scale", "object": scale(replicas), "oldObject": scale(2)}))
    };
    assert_mentions(&to(5), &["only 2 of its 5", "keep to 2 replicas"]);
    assert_eq!(to(1), "");
    assert_mentions(
        &webhook.review(json!({"object": upgraded(web.clone()), "oldObject": web})),
        &["will stall", "maxUnavailable: 1"],
    );
}

#[test]
fn it_is_silent_when_all_is_well_or_may_be_and_to_controllers() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000});
    let more = [&[class, running("filler", "a", cpu("3"))], &zonal_claim("there", "a")[..]].concat();
    let (webhook, stuck) = (on_two_nodes(&more, &[]), deployment("web", 1, for_gpu()));
    let web = |fragments: &[Value]| json!({"object": deployment("web", 1, all(fragments))});
    let owned = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Other", "name": "o", "controller": true}]}});
    for request in [
        web(&[]),
        web(&[cpu("3"), json!({"priorityClassName": "urgent"})]),
        web(&[for_gpu(), json!({"schedulerName": "other"})]),
        web(&[mounting("comes-next")]),
        web(&[pod_term("podAffinity", "comes-next", HOSTNAME)]),
        json!({"object": deployment("web", 0, for_gpu())}),
        json!({"object": workload("Job", "batch", 6, cpu("1"))}),
        json!({"object": merged(stuck.clone(), &owned)}),
        json!({"object": stuck, "userInfo": {"username": "system:serviceaccount:kube-system:deployment-controller"}}),
        json!({"object": merged(stuck.clone(), &json!({"metadata": {"labels": {"new": "1"}}})), "oldObject": stuck}),
        json!({"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}}),
        json!({"object": null, "oldObject": stuck}),
        json!({"object": {"apiVersion": "apps/v1", "kind": "Deployment", "spec": 7}}),
    ] {
        assert_eq!(webhook.review(request.clone()), "", "{request}");
    }
    assert_mentions(
        &webhook.create(deployment("web", 1, all(&[for_gpu(), mounting("comes-next")]))),
        &["will not run"],
    );

    let urgent = deployment("web", 3, all(&[cpu("3"), json!({"priorityClassName": "urgent"})]));
    assert_mentions(&webhook.create(urgent), &["only 1 of its 3 pods will run, even by evicting others"]);
    let classless = deployment("web", 1, json!({"priorityClassName": "later"}));
    assert_mentions(&webhook.create(classless), &["for now PriorityClass \"later\" does not exist"]);

    let webhook = on_two_nodes(&[node_pool("spare", &[of_types(&["m5.2xlarge"]), in_zones(&["a"])], &[])], &[]);
    assert_eq!(webhook.create(deployment("web", 9, cpu("3"))), "");
    assert_mentions(&webhook.create(stuck), &["will not run"]);
}

#[test]
fn a_change_to_a_node_names_its_victims_only_to_one_who_may_list_them() {
    let pinned = deployed(&deployment("web", 1, selecting(json!({"disk": "ssd"}))), &["a"]);
    let webhook = on_two_nodes(&pinned, &[]);
    let old = node("a", json!({ZONE: "a", "disk": "ssd"}), &[]);
    let change = |patch: Value, groups: &[&str]| {
        webhook.review(json!({"object": merged(old.clone(), &patch), "oldObject": old, "userInfo": {"groups": groups}}))
    };
    let (admin, evicting) = (&["system:masters"], json!({"spec": {"taints": [taint("maint:NoExecute")]}}));
    assert_eq!(
        change(evicting.clone(), admin),
        "berth: node/a: this evicts default/web-0; no replacement will run for default/web-0\n"
    );
    for patch in [json!({"spec": {"unschedulable": true}}), json!({"metadata": {"labels": {"disk": "hdd"}}})] {
        assert_mentions(&change(patch, admin), &["no node for default/web (Deployment)"]);
    }
    assert_eq!(change(json!({"metadata": {"labels": {"rack": "7"}}}), admin), "");
    let told = change(evicting, &[]);
    assert!(
        told.contains("evicts pods that you may not list") && !told.contains("web") && !told.contains("default"),
        "{told}"
    );
}

#[test]
fn a_warning_names_no_other_pod_and_stays_one_short_line() {
    let port = json!({"containers": [container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]}))]});
    let webhook = on_two_nodes(&[in_namespace("canary", running("canary", "a", port.clone()))], &[]);
    let told = webhook.create(deployment("web", 1, all(&[port, selecting(json!({"disk": "ssd"}))])));
    assert!(told.contains("taken by another pod") && !told.contains("canary"), "{told}");
    let wishes: serde_json::Map<_, _> =
        (0..30).map(|index| (format!("{}{index}", "k".repeat(60)), "v".repeat(63).into())).collect();
    let told = webhook.create(deployment("web", 1, selecting(wishes.into())));
    assert!(told.contains("...") && told.lines().all(|line| line.len() < 520), "{told}");
}

#[test]
fn with_a_secret_only_that_path_answers() {
    let folder = Folder::new();
    let webhook = on_two_nodes(&[], &["--webhook-secret", &folder.write("secret", "0123456789abcdef\n")]);
    let review = json!({"apiVersion": "admission.k8s.io/v1", "request": {"uid": "1"}});
    let is_answered = |path: &str, body: &Value| webhook.api.try_send("POST", path, Some(body)).is_ok();
    assert!(is_answered("/validate/0123456789abcdef", &review));
    assert!(!is_answered("/validate", &review) && !is_answered("/validate/0123456789abcde", &review));
    assert!(!is_answered("/validate/0123456789abcdef", &json!({})));
}

#[test]
fn a_warning_repeats_no_environment_or_argument() {
    let fields =
        json!({"env": [{"name": "A", "value": "MARKER"}], "args": ["MARKER"], "resources": {"requests": {"cpu": "9"}}});
    let warnings = on_two_nodes(&[], &[]).create(deployment("web", 1, json!({"containers": [container(fields)]})));
    assert_mentions(&warnings, &["will not run", "fix: "]);
    assert!(!warnings.contains("MARKER"), "{warnings}");
}

#[test]
fn a_terse_one_names_nothing_of_the_cluster_whoever_the_caller_claims_to_be() {
    let webhook = on_two_nodes(&[], &["--webhook-terse"]);
    let warning = webhook.create(deployment("web", 2, for_gpu()));
    assert!(warning.contains("deployment/web: not all") && !warning.contains("gpu"), "{warning}");
    let [old, new] =
        [&["gpu=yes:NoSchedule"], &["gone=yes:NoExecute"]].map(|taints| node("gpu", json!({"pool": "gpu"}), taints));
    let warning = webhook.review(json!({"object": new, "oldObject": old, "userInfo": {"groups": ["system:masters"]}}));
    assert!(warning.contains("evicts") && !warning.contains("tiny"), "{warning}");
}
