//! The watch, and Berth inside the real scheduler with the configurations in deploy/.

use serde_json::{Value, json};

use crate::support::api::{node_of, path, refusal};
use crate::support::berth::{Server, berth};
use crate::support::certificates::Authority;
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS, is_built_in, shipped};
use crate::support::populate::{deploy, populate};
use crate::support::process::Output;
use crate::support::{eventually, items, merged, project_file, until};

#[test]
fn changes_to_the_cluster_reach_the_answers_and_a_heartbeat_changes_nothing() {
    let plane = Plane::start();
    let [a, b] = ["a", "b"].map(|name| plane.api.create(&node(name, json!({"pool": "web"}), &[])));
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    let probe = pod("probe", all(&[cpu("3"), json!({"nodeSelector": {"pool": "web"}})]));
    let becomes =
        |nodes: &[&str]| until(&format!("the answer to be {nodes:?}"), || server.fits(&probe).0.nodes == nodes);
    assert_eq!(server.fits(&probe).0.nodes, ["a", "b"]);

    plane.kubectl(&["taint", "nodes", "a", "k=v:NoSchedule"], "").succeeded();
    becomes(&["b"]);
    plane.api.patch(&b, &json!({"metadata": {"labels": {"pool": "db"}}}));
    becomes(&[]);
    plane.api.patch(&a, &json!({"spec": {"taints": []}}));
    becomes(&["a"]);
    let tenant = plane.api.create(&pod("tenant", all(&[cpu("2"), json!({"nodeName": "a"})])));
    becomes(&[]);
    plane
        .api
        .try_send("PATCH", &format!("{}/status", path(&tenant)), Some(&json!({"status": {"phase": "Succeeded"}})))
        .unwrap();
    becomes(&["a"]);

    let revision = || server.filter(Default::default()).unwrap().revision;
    let (before, events) = (revision(), server.metric("berth_watch_events_total"));
    plane
        .api
        .try_send(
            "PATCH",
            &format!("{}/status", path(&a)),
            Some(&json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})),
        )
        .unwrap();
    until("the heartbeat to arrive", || server.metric("berth_watch_events_total") > events);
    assert_eq!(revision(), before);
    plane.api.delete(&a);
    becomes(&[]);
    assert_ne!(revision(), before);
}

#[test]
fn files_a_snapshot_a_live_cluster_and_a_server_give_one_answer() {
    let plane = Plane::start();
    let mut generator = crate::support::generate::Generator::new(21);
    for object in &crate::support::generate::fixtures() {
        plane.api.create(object);
    }
    populate(&plane, &mut generator);
    let secret = json!({"containers": [container(json!({"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["hunter2"]}))]});
    let note = json!({"metadata": {"annotations": {"note": "hunter2"}}});
    plane.api.create_all(
        (0..20)
            .map(|index| generator.demanding_pod(&format!("pending-{index}")))
            .chain([budget("web", json!({"minAvailable": 1}))]),
    );
    plane.api.create_all(
        [pod("secretive", secret.clone()), deployment("secretive", 2, secret.clone())]
            .map(|object| merged(object, &note)),
    );
    let input = list(
        &(0..40)
            .map(|index| generator.demanding_pod(&format!("new-{index}")))
            .chain([deployment("secretive", 2, secret)])
            .collect::<Vec<_>>(),
    )
    .to_string();

    let snapshot = plane.berth(&["snapshot"], "").succeeded().stdout;
    assert!(!snapshot.contains("hunter2") && !snapshot.contains("example.invalid"));
    let snapshot = plane.folder.write("snapshot.json", snapshot);
    let dump = plane.folder.path().join("dump");
    for kind in berth::kinds::Kind::ALL.iter().filter(|&&kind| is_built_in(kind)) {
        let list = plane.api.try_get_text(&format!(
            "/{}/{}/{}",
            if kind.group().is_empty() { "api" } else { "apis" },
            kind.api_version(),
            kind.plural()
        ));
        plane.folder.write(&format!("dump/{}.json", kind.plural()), list.unwrap());
    }
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    let commands: [&[&str]; 6] = [
        &["check", "-f", "-", "--nodes"],
        &["check", "-f", "-", "--rules", "node"],
        &["explain", "-A"],
        &["audit"],
        &["whatif", "drain", "n1", "n2", "--force"],
        &["whatif", "remove", "-l", "pool in (batch,gpu)"],
    ];
    let answer = |output: &Output| (output.code, merged(output.json(), &json!({"dryRun": null})));
    for command in commands {
        let live = plane.berth(command, &input);
        for source in [["--from", &snapshot], ["--from", dump.to_str().unwrap()], ["--remote", &server.url()]] {
            let other = berth(&[command, &source, &["-o", "json"]].concat(), &input);
            let first_difference = other.stdout.lines().zip(live.stdout.lines()).find(|(a, b)| a != b);
            assert!(answer(&other) == answer(&live), "{command:?} with {source:?}: {first_difference:?}");
        }
    }
}

#[test]
fn the_shipped_configurations_send_pods_where_they_would_not_go_without_berth() {
    let plane = Plane::start();
    let member = |pool: &'static str, index: usize| {
        node(&format!("{pool}-{index}"), json!({"pool": pool, ZONE: format!("z{}", index % 3)}), &[])
    };
    plane.api.create_all((0..2).map(|index| member("spot", index)).chain((0..6).map(|index| member("general", index))));
    let policy = project_file("examples/policy.yaml");
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig, "--policy", policy.to_str().unwrap()]);
    let url = format!("http://{}", server.extender);
    let _controllers = plane.controllers(WORKLOAD_CONTROLLERS, &[]);
    let on_spot = |pools: Vec<String>| pools.iter().filter(|pool| *pool == "spot").count();
    let prefers_spot = all(&[cpu("100m"), preferring(&[(50, expression("pool", "In", &["spot"]))])]);
    let batch_pod = |name: &str| {
        let pod =
            plane.api.create(&merged(pod(name, cpu("100m")), &json!({"metadata": {"labels": {"tier": "batch"}}})));
        eventually("the pod to be bound", || node_of(&plane.api.get(&path(&pod))).map(|node| node.starts_with("spot")))
    };

    let scheduler = plane.scheduler(&json!({}), &[]);
    let stock = on_spot(deploy(&plane, "stock", 30, prefers_spot.clone()));
    assert!(stock < 30, "spreading outvotes the preference");
    assert!(!batch_pod("without"), "the spot nodes are the fullest");
    drop(scheduler);

    let scheduler = plane.scheduler(&shipped("nudge", &url), &[]);
    assert!(batch_pod("with"), "the policy prefers spot nodes for batch pods");
    drop(scheduler);

    let _scheduler = plane.scheduler(&shipped("strict", &url), &[]);
    assert_eq!(on_spot(deploy(&plane, "strict", 30, prefers_spot.clone())), 30);
    let room = 80 - stock - 31;
    assert_eq!(
        on_spot(deploy(&plane, "overflow", room as u32 + 5, prefers_spot)),
        room,
        "the best tier wins only while it has room"
    );
}

#[test]
fn the_scheduler_calls_both_verbs_with_whole_nodes_over_mutual_tls() {
    let plane = Plane::start();
    plane.api.create_all([
        node("a", json!({}), &["k=v:NoSchedule"]),
        node("b", json!({}), &[]),
        node("c", json!({"pool": "best"}), &[]),
    ]);
    let authority = Authority::new();
    let ([cert, key, ca], [client_cert, client_key, _]) =
        (authority.issue(&plane.folder, "server"), authority.issue(&plane.folder, "client"));
    let server = Server::ready(&[
        "--kubeconfig",
        &plane.kubeconfig,
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ca,
    ]);
    // With the scheduler's own plugins off, only Berth keeps pods from the taint and steers them.
    let config = |tls: Value| {
        json!({
            "profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}, {"name": "NodeAffinity"}]}}}],
            "extenders": [{"urlPrefix": format!("https://{}", server.extender), "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 100, "enableHTTPS": true, "tlsConfig": tls}],
        })
    };
    let outcome = |name: &str, spec: Value| {
        let pod = plane.api.create(&pod(name, spec));
        eventually("the scheduler's verdict", || {
            let pod = plane.api.get(&path(&pod));
            node_of(&pod).or(refusal(&pod).map(|(_, message)| message)).map(str::to_owned)
        })
    };
    let scheduler =
        plane.scheduler(&config(json!({"caFile": ca, "certFile": client_cert, "keyFile": client_key})), &[]);
    assert_eq!(outcome("steered", preferring(&[(1, expression("pool", "In", &["best"]))])), "c");
    let message = outcome("refused", json!({"nodeSelector": {HOSTNAME: "a"}}));
    assert!(message.starts_with("0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) didn't match Pod's node affinity/selector."), "{message}");
    drop(scheduler);

    let _scheduler = plane.scheduler(&config(json!({"caFile": ca})), &[]);
    let message = outcome("anonymous", json!({}));
    assert!(message.contains("/filter"), "{message}");
    until("the refusal to be counted", || {
        server.try_metric("berth_connections_refused_total{listener=\"extender\",reason=\"tls\"}").is_some()
    });
    assert_eq!(items(&plane.api.get("/api/v1/pods?fieldSelector=spec.nodeName%3D")["items"]).len(), 2);
}
