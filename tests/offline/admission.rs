//! The optional admission plugins by platform, and what webhooks are seen to add.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::{items, merged, text, yaml};

fn gpu_node(labels: Value) -> Vec<Value> {
    let node = merged(
        node("g", labels, &["nvidia.com/gpu=true:NoSchedule"]),
        &json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}}),
    );
    vec![node, running("tiny", "g", json!({}))]
}

fn trainer() -> String {
    pod("train", json!({"containers": [container(json!({"resources": {"limits": {"nvidia.com/gpu": 1}}}))]}))
        .to_string()
}

#[test]
fn the_managed_platforms_give_a_gpu_pod_its_toleration_and_the_report_says_which() {
    for (label, platform) in [
        ("eks.amazonaws.com/nodegroup", "EKS"),
        ("kubernetes.azure.com/agentpool", "AKS"),
        ("cloud.google.com/gke-nodepool", "GKE"),
    ] {
        let cluster = gpu_node(json!({label: "gpu"}));
        let report = on(&cluster, &["check", "-f", "-"], trainer()).json();
        assert_eq!((outcomes(&report), text(&report["admission"]["platform"])), (vec![("fits", 1)], platform));
        let report = on(&cluster, &["check", "-f", "-", "--admission-plugins", "none"], trainer()).json();
        assert_eq!((outcomes(&report), &report["admission"]["given"]), (vec![("unschedulable", 0)], &json!(true)));
    }
}

#[test]
fn on_an_unknown_platform_the_plugins_are_off_and_a_hint_names_the_flag() {
    let report = on(&gpu_node(json!({})), &["check", "-f", "-"], trainer()).json();
    assert_eq!((outcomes(&report), &report["admission"]), (vec![("unschedulable", 0)], &Value::Null));
    assert_mentions(&reasons(&report), &["--admission-plugins"]);
    berth(&["audit", "--demo", "--admission-plugins", "Priority"], "").refused(&["\"Priority\"", "PodNodeSelector"]);
}

#[test]
fn a_request_overrides_the_servers_plugins() {
    let server = Server::of(&gpu_node(json!({})), &["--admission-plugins", "ExtendedResourceToleration"]);
    let ask =
        |flags: &[&str]| berth(&[&["check", "-f", "-", "--remote", &server.url()], flags].concat(), trainer()).code;
    assert_eq!([ask(&[]), ask(&["--admission-plugins", "none"])], [0, 1]);
    for (plugins, feasible) in [("", 1), ("none", 0)] {
        let mut request = berth::latest::FilterRequest::default();
        request.queries = vec![manifest(&yaml(&trainer()))];
        request.admission_plugins = plugins.to_owned();
        let mut client = berth::latest::placement_client::PlacementClient::new(server.channel());
        let response = RUNTIME.block_on(client.filter(request)).unwrap().into_inner();
        assert_eq!(response.results[0].feasible_nodes, feasible);
    }
}

#[test]
fn a_namespaces_selector_is_added_named_and_never_offered_for_change() {
    for (annotation, platform) in [
        ("scheduler.alpha.kubernetes.io/node-selector", "kubernetes.azure.com/agentpool"),
        ("openshift.io/node-selector", "node.openshift.io/os_id"),
    ] {
        let cluster = vec![
            node("a", json!({platform: "x", "team": "red"}), &[]),
            running("tiny", "a", json!({})),
            namespace("default", json!({annotation: "team=blue"})),
        ];
        let checked = check(&cluster, &[pod("p", json!({}))]).json();
        let pending = [cluster.clone(), vec![pod("p", json!({"nodeSelector": {"team": "blue"}}))]].concat();
        for report in [checked, on(&pending, &["explain"], "").json()] {
            assert_eq!(outcomes(&report), [("unschedulable", 0)]);
            assert_mentions(&reasons(&report), &["admission adds this selector", annotation]);
            assert!(items(&report["workloads"][0]["fixes"]).iter().all(|fix| fix["patch"].is_null()));
        }
        assert_eq!(
            outcomes(&check(&cluster, &[pod("p", json!({"nodeSelector": {"team": "red"}}))]).json()),
            [("invalid", 0)]
        );
    }
}

#[test]
fn an_annotation_whose_plugin_may_be_on_is_unknown_until_someone_says_or_allows_it() {
    let cluster =
        [two_zones(), vec![namespace("default", json!({"scheduler.alpha.kubernetes.io/node-selector": "team=blue"}))]]
            .concat();
    let ask = |flags: &[&str]| {
        on(&cluster, &[&["check", "-f", "-", "--strict"], flags].concat(), pod("p", json!({})).to_string())
    };
    assert_eq!((ask(&[]).code, unchecked_rules(&ask(&[]).json())), (1, vec!["PodNodeSelector"]));
    assert_eq!([ask(&["--allow", "PodNodeSelector"]).code, ask(&["--allow", "Priority"]).code], [0, 1]);
    assert_eq!(outcomes(&ask(&["--admission-plugins", "none"]).json()), [("fits", 1)]);
    assert_eq!(outcomes(&ask(&["--admission-plugins", "PodNodeSelector"]).json()), [("unschedulable", 0)]);
}

/// A Deployment with its ReplicaSet, whose one pod on node a has `added` too.
fn mutated(web: &Value, added: impl Fn(&mut Value)) -> Vec<Value> {
    let mut objects = started(deployed(web, &["a"]));
    added(&mut objects[0]["spec"]);
    let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true}]);
    objects.push(merged(
        web.clone(),
        &json!({"kind": "ReplicaSet", "metadata": {"name": "web-abc", "ownerReferences": owner}}),
    ));
    objects
}

#[test]
fn a_sidecar_that_the_running_pods_have_counts_for_their_successors() {
    let web = deployment("web", 1, cpu("1"));
    let sidecar = container(json!({"name": "proxy", "resources": {"requests": {"cpu": "1"}}}));
    let mut cluster =
        [&two_zones()[..2], &mutated(&web, |spec| spec["containers"].as_array_mut().unwrap().push(sidecar.clone()))]
            .concat();
    let input = merged(upgraded(web), &json!({"spec": {"replicas": 8}}));
    let report = check(&cluster, std::slice::from_ref(&input)).json();
    assert_eq!(outcomes(&report), [("partial", 4)]);
    assert_mentions(&finding(&report, "injected"), &["the container proxy"]);

    let folder = Folder::new();
    let snapshot = folder.write("snapshot.json", on(&cluster, &["snapshot"], "").stdout);
    assert_eq!(
        outcomes(&berth(&["check", "-f", "-", "-o", "json", "--from", &snapshot], input.to_string()).json()),
        [("partial", 4)]
    );

    cluster.push(running("big", "b", cpu("2500m")));
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["web-0 0 stranded"]);
}

#[test]
fn a_toleration_that_the_running_pods_have_counts_for_their_successors() {
    let web = deployment("web", 1, json!({}));
    let nodes = ["a", "b"].map(|name| node(name, json!({}), &["spot=true:NoSchedule"]));
    let cluster =
        [&nodes[..], &mutated(&web, |spec| spec["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]))]
            .concat();
    let report = what_if(&cluster, "drain a").json();
    assert_eq!(evictions(&report), ["web-0 0 rescheduled"]);
    assert_mentions(&finding(&report, "injected"), &["a toleration of spot"]);
    assert_eq!(
        outcomes(&check(&cluster, &[upgraded(web), deployment("new", 1, json!({}))]).json()),
        [("fits", 1), ("unschedulable", 0)]
    );
}

#[test]
fn requests_that_a_webhook_has_raised_count_for_the_successors() {
    let web = deployment("web", 1, cpu("1"));
    let cluster =
        [&two_zones()[..2], &mutated(&web, |spec| spec["containers"] = cpu("3")["containers"].take())].concat();
    let report = check(&cluster, &[merged(web, &json!({"spec": {"replicas": 5}}))]).json();
    assert_eq!(outcomes(&report), [("partial", 2)]);
    assert_mentions(&finding(&report, "injected"), &["larger requests for app"]);
}

#[test]
fn a_template_that_opts_out_of_an_injector_loses_its_containers_alone() {
    let web = deployment("web", 1, cpu("1"));
    let sidecars = ["istio-proxy", "vault-agent"]
        .map(|name| container(json!({"name": name, "resources": {"requests": {"cpu": "1"}}})));
    let cluster =
        [&two_zones()[..2], &mutated(&web, |spec| spec["containers"].as_array_mut().unwrap().extend(sidecars.clone()))]
            .concat();
    let spec = json!({"replicas": 8, "template": {"metadata": {"annotations": {"sidecar.istio.io/inject": "false"}}}});
    assert_eq!(outcomes(&check(&cluster, &[merged(web, &json!({"spec": spec}))]).json()), [("partial", 4)]);
}
