//! Whole releases on a cluster with Pod Security, a policy, an injector and service accounts. Each is checked live and
//! from a snapshot, and then applied.

use serde_json::{Value, json};

use crate::support::api::{node_of, refusal};
use crate::support::berth::berth;
use crate::support::governed::*;
use crate::support::objects::*;
use crate::support::process::Output;
use crate::support::{items, merged, text, until};

fn hardened(spec: Value) -> Value {
    let mut spec = merged(
        merged(cpu("100m"), &spec),
        &json!({"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}}),
    );
    spec["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    spec
}

fn service(name: &str, kind: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"type": kind, "ports": [{"port": 80}]}})
}

/// Each has one workload, of two pods.
fn releases() -> Vec<(&'static str, Vec<Value>)> {
    let web = |spec: Value| deployment("app", 2, spec);
    let as_runner = || hardened(json!({"serviceAccountName": "runner"}));
    let host_path = json!({"hostNetwork": true, "volumes": [{"name": "root", "hostPath": {"path": "/"}}]});
    let latest = json!({"containers": [container(json!({"image": "example.invalid/app:latest"}))]});
    let old_budget = merged(budget("app", json!({"minAvailable": 1})), &json!({"apiVersion": "policy/v1beta1"}));
    let settings = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    vec![
        ("plain", vec![web(cpu("100m")), service("app", "")]),
        ("hardened", vec![service_account("runner"), web(as_runner()), settings("one")]),
        ("no-account", vec![web(as_runner())]),
        ("agent", vec![workload("DaemonSet", "app", 0, host_path)]),
        ("latest", vec![web(hardened(latest))]),
        (
            "database",
            vec![merged(
                workload("StatefulSet", "app", 2, hardened(json!({}))),
                &json!({"spec": {"podManagementPolicy": "Parallel"}}),
            )],
        ),
        ("batch", vec![workload("Job", "app", 2, hardened(json!({})))]),
        ("balancers", vec![web(hardened(json!({}))), service("one", "LoadBalancer"), service("two", "LoadBalancer")]),
        ("settings", vec![web(hardened(json!({}))), settings("one"), settings("two"), settings("three")]),
        ("old-api", vec![web(hardened(json!({}))), old_budget]),
        ("bad-name", vec![web(hardened(json!({}))), settings("Web_1")]),
        (
            "placeholder",
            vec![web(hardened(json!({}))), merged(service("app", ""), &json!({"spec": {"clusterIP": "DNS_IP"}}))],
        ),
    ]
}

/// Whether Berth lets the release through, unless it says that it cannot know.
fn prediction(output: &Output) -> Option<bool> {
    assert!(output.code < 2, "{}", output.stderr);
    (output.code == 1 || output.json()["workloads"][0]["verdict"] == "fits").then_some(output.code == 0)
}

#[test]
fn no_release_gets_a_false_fits_or_a_false_alarm() {
    let governed = Governed::start();
    let (plane, api) = (&governed.plane, &governed.plane.api);
    let roomy = |name: &str| merged(node(name, json!({}), &[]), &json!({"status": {"allocatable": {"cpu": "400"}}}));
    api.create_all(["a", "b"].map(roomy));
    let _scheduler = plane.spawn_scheduler(&json!({}), &["--secure-port=0"]);
    let level = |level: &str| json!({"pod-security.kubernetes.io/enforce": level});
    let settings = [
        ("open", json!({})),
        ("baseline", merged(level("baseline"), &json!({"inject": "on"}))),
        ("restricted", level("restricted")),
    ];

    let mut cases = Vec::new();
    for (setting, labels) in &settings {
        for (index, (release, objects)) in releases().into_iter().enumerate() {
            let name = format!("{setting}-{release}");
            let limit = quota("team", json!({"services.loadbalancers": "1", "count/configmaps": "2"}));
            let mut objects = Vec::from_iter(objects.into_iter().map(|object| in_namespace(&name, object)));
            // Every other release brings its own namespace.
            if index % 2 == 1 && release != "balancers" {
                objects.insert(0, labelled_namespace(&name, labels.clone()));
            } else {
                governed.add_namespace(&labelled_namespace(&name, labels.clone()));
                api.create(&in_namespace(&name, limit));
            }
            cases.push((name, objects));
        }
    }
    until("the quotas to be counted", || {
        items(&api.get("/api/v1/resourcequotas")["items"]).iter().all(|quota| quota["status"]["used"].is_object())
    });
    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let predict = |(_, objects): &(String, Vec<Value>)| {
        let offline = berth(&["check", "-f", "-", "--from", &snapshot, "-o", "json"], list(objects).to_string());
        [prediction(&governed.check(objects, &[])), prediction(&offline)]
    };
    let predictions: Vec<[Option<bool>; 2]> = cases.iter().map(predict).collect();
    governed.assert_berth_stored_nothing();

    let (mut passed, mut caught_offline) = (0, 0);
    for ((name, objects), [live, offline]) in cases.iter().zip(predictions) {
        let is_applied = governed.apply(objects).code == 0;
        let runs = is_applied
            && crate::support::eventually(name, || {
                let pods = api.get(&format!("/api/v1/namespaces/{name}/pods"));
                let events = api.get(&format!("/api/v1/namespaces/{name}/events?fieldSelector=reason%3DFailedCreate"));
                // A new namespace lacks its default account for a moment.
                let is_refused = items(&events["items"])
                    .iter()
                    .any(|event| !text(&event["message"]).contains("serviceaccount \"default\""));
                assert!(items(&pods["items"]).iter().all(|pod| refusal(pod).is_none()), "{pods:#}");
                let bound = items(&pods["items"]).iter().filter(|pod| node_of(pod).is_some()).count();
                (bound == 2 || is_refused).then_some(bound == 2)
            });
        assert_eq!(live, Some(runs), "{name}: {}", governed.check(objects, &[]).stdout);
        assert!(offline.is_none_or(|passes| passes == runs), "{name} from a snapshot");
        passed += usize::from(runs);
        caught_offline += usize::from(offline.is_some());
    }
    // A snapshot cannot tell what the policy says, so it catches the other failures and passes nothing.
    assert_eq!((passed, caught_offline), (12, cases.len() - 12 - 3));
}
