//! What goes wrong in production, each under load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::support::message;
use berth::latest;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::berth::{RUNTIME, Server, berth, manifest};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS, shipped};
use crate::support::populate::deploy;
use crate::support::process::free_port;
use crate::support::{until, yaml};

/// Asks without pause about two nodes that no test changes, and panics on any wrong answer.
struct Load {
    stop: Arc<AtomicBool>,
    thread: std::thread::JoinHandle<usize>,
}

impl Load {
    fn steady_nodes() -> [Value; 2] {
        [
            node("steady", json!({"steady": "true"}), &[]),
            node("steady-tainted", json!({"steady": "true"}), &["k=v:NoSchedule"]),
        ]
    }

    fn start(server: &Server) -> Self {
        let (mut client, stop) = (server.client(), Arc::new(AtomicBool::new(false)));
        let stopped = Arc::clone(&stop);
        let request = message!(latest::FilterRequest {
            queries: vec![manifest(&pod("load", json!({"nodeSelector": {"steady": "true"}}))); 5]
        });
        let thread = std::thread::spawn(move || {
            let mut answered = 0;
            while !stopped.load(Ordering::Relaxed) {
                match RUNTIME.block_on(client.filter(request.clone())) {
                    Ok(response) => {
                        assert!(
                            response.get_ref().results.iter().all(|result| result.nodes == ["steady"]),
                            "{response:?}"
                        );
                        answered += 1;
                    }
                    Err(status) => assert!(answered == 0 && status.code() == tonic::Code::Unavailable, "{status}"),
                }
                std::thread::sleep(Duration::from_millis(20));
            }
            answered
        });
        Self { stop, thread }
    }

    fn finish(self) {
        self.stop.store(true, Ordering::Relaxed);
        assert!(self.thread.join().unwrap() > 0);
    }
}

fn anywhere() -> Value {
    pod("anywhere", cpu("3"))
}

fn becomes(server: &Server, nodes: &[&str], is_stale: bool) {
    until(&format!("{nodes:?}, stale: {is_stale}"), || {
        let (result, stale) = server.fits(&anywhere());
        result.nodes == nodes && stale == is_stale
    });
}

#[test]
fn the_api_server_is_down_at_start_then_killed_then_silent() {
    let mut plane = Plane::start();
    let [gone, full] = ["gone", "full"].map(|name| node(name, json!({}), &[]));
    let tenant = pod("tenant", all(&[cpu("2"), json!({"nodeName": "full"})]));
    plane.api.create_all(Load::steady_nodes().into_iter().chain([gone.clone(), full, tenant.clone()]));
    plane.api_server = None;

    let server = Server::start(&["--kubeconfig", &plane.kubeconfig]);
    let load = Load::start(&server);
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!((server.get("/healthz").0, server.get("/readyz").0), (200, 503));
    assert_eq!(
        server.post("/prioritize", json!({"Pod": anywhere(), "NodeNames": ["steady", "x"]}).to_string()).1,
        json!([])
    );
    let attempts = server.metric("berth_watch_events_total{event=\"error\",kind=\"nodes\"}");
    assert!((1.0..=10.0).contains(&attempts), "retries back off, and there were {attempts}");
    plane.start_api_server();
    server.wait_until_ready();
    becomes(&server, &["gone", "steady"], false);

    plane.api_server = None;
    becomes(&server, &["gone", "steady"], true);
    assert_eq!((server.get("/readyz").0, server.metric("berth_stale ")), (200, 1.0));
    for (amount, status) in [("3", 0), ("9", 1)] {
        let output = berth(&["check", "--remote", &server.url(), "-f", "-"], pod("p", cpu(amount)).to_string());
        assert!(output.code == status && output.stderr.contains("lost its watch"), "{output:#?}");
    }
    // Any broken watch makes an answer stale, and the nodes' may be seen to break a moment after another.
    let request = json!({"Pod": anywhere(), "NodeNames": ["steady-tainted"]}).to_string();
    until("stale nodes to take no node away", || {
        server.post("/filter", request.clone()).1["NodeNames"] == json!(["steady-tainted"])
    });
    // Berth is held still, so that the deletions are over before it can watch again.
    server.process.signal(Signal::STOP);
    plane.start_api_server();
    plane.api.delete(&gone);
    plane.api.delete(&tenant);
    server.process.signal(Signal::CONT);
    becomes(&server, &["full", "steady"], false);

    plane.api_server.as_ref().unwrap().signal(Signal::STOP);
    let since = Instant::now();
    becomes(&server, &["full", "steady"], true);
    assert!(since.elapsed() < Duration::from_secs(60));
    plane.api_server.as_ref().unwrap().signal(Signal::CONT);
    plane.api.create(&gone);
    becomes(&server, &["full", "gone", "steady"], false);
    load.finish();
}

#[test]
fn an_expired_watch_is_listed_again() {
    let plane = Plane::start_with(&["--watch-cache=false", "--etcd-compaction-interval=1s"]);
    let gone = node("gone", json!({}), &[]);
    plane.api.create_all(Load::steady_nodes().into_iter().chain([gone.clone()]));
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    let load = Load::start(&server);
    let noise =
        plane.api.create(&yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: noise, namespace: default}}"));
    until("a 410 for nodes", || {
        plane.api.patch(&noise, &json!({"data": {"n": fastrand::u64(..).to_string()}}));
        server.process.log().lines().any(|line| line.contains("(410)") && line.contains("\"nodes\""))
    });
    plane.api.delete(&gone);
    becomes(&server, &["steady"], false);
    load.finish();
}

#[test]
fn the_token_rotates_and_rbac_is_taken_away_and_given_back() {
    let plane = Plane::start();
    plane.api.create_all(
        Load::steady_nodes().into_iter().chain([pod("tenant", all(&[cpu("2"), json!({"nodeName": "steady"})]))]),
    );
    let account = yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: berth, namespace: default}}");
    let role = plane
        .api
        .create(&yaml("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: berth}}"));
    let allow = |resources: &[&str]| {
        plane.api.patch(
            &role,
            &json!({"rules": [{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}]}),
        )
    };
    let new_token = || {
        plane.api.create(&account);
        plane.folder.write("token", plane.api.token_for("default", "berth"))
    };
    allow(&["nodes"]);
    plane
        .kubectl(
            &["create", "clusterrolebinding", "berth", "--clusterrole=berth", "--serviceaccount=default:berth"],
            "",
        )
        .succeeded();
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig_for("berth", json!({"tokenFile": new_token()}))]);
    let load = Load::start(&server);
    let (result, _) = server.fits(&anywhere());
    assert!(
        result.nodes == ["steady"]
            && result.not_checked.iter().any(|gap| gap.message.contains("listing pods is forbidden")),
        "{result:?}"
    );

    allow(&["*"]);
    let with_old_token = Api::new(&plane.url, &std::fs::read_to_string(plane.folder.file("token")).unwrap());
    plane.api.delete(&account);
    new_token();
    until("the old token to be refused", || with_old_token.try_get_text("/api/v1/nodes").is_err());
    becomes(&server, &[], false);

    // A kind that was listed stays for a while, so that a brief refusal does not empty the nodes.
    allow(&["nodes"]);
    becomes(&server, &[], true);
    std::thread::sleep(Duration::from_secs(3));
    let (result, is_stale) = server.fits(&anywhere());
    assert!(result.nodes.is_empty() && is_stale, "{result:?}");

    allow(&["configmaps"]);
    until("the nodes to go stale", || server.fits(&anywhere()).1 && server.metric("berth_watch_forbidden") > 0.0);
    plane.api.create(&node("new", json!({}), &[]));
    allow(&["*"]);
    becomes(&server, &["new"], false);
    load.finish();
}

#[test]
fn a_kind_that_the_cluster_does_not_serve_is_named_and_stops_nothing() {
    let plane =
        Plane::start_with(&["--runtime-config=node.k8s.io/v1=false", "--disable-admission-plugins=RuntimeClass"]);
    plane.api.create(&node("a", json!({}), &[]));
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    becomes(&server, &["a"], false);
    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let input = list(&[anywhere(), pod("sandboxed", json!({"runtimeClassName": "sandbox"}))]).to_string();
    for source in [["--kubeconfig", &plane.kubeconfig], ["--remote", &server.url()], ["--from", &snapshot]] {
        let report = berth(&[&["check", "-f", "-", "-o", "json"], &source[..]].concat(), &input).succeeded().json();
        let [plain, sandboxed] = [0, 1].map(|index| &report["workloads"][index]);
        assert_eq!(json!([plain["verdict"], sandboxed["verdict"]]), json!(["fits", "unknown"]));
        assert!(sandboxed["notChecked"][0]["message"].to_string().contains("not serve"), "{sandboxed}");
    }
}

#[test]
fn the_scheduler_goes_on_binding_while_berth_is_unsynced_or_dead() {
    let plane = Plane::start();
    plane.api.create_all(Load::steady_nodes().into_iter().chain([node("other", json!({}), &[])]));
    let address = format!("127.0.0.1:{}", free_port());
    let _running = (
        plane.scheduler(&shipped("strict", &format!("http://{address}")), &[]),
        plane.controllers(WORKLOAD_CONTROLLERS, &[]),
    );
    let unsynced = Server::start(&[
        "--kubeconfig",
        &plane.kubeconfig_for("nobody", json!({"token": "wrong"})),
        "--extender-addr",
        &address,
    ]);
    assert_eq!(deploy(&plane, "unsynced", 10, json!({})).len(), 10);
    assert!(unsynced.metric("berth_request_duration_seconds_count") >= 10.0 && unsynced.get("/readyz").0 == 503);
    drop(unsynced);

    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig, "--extender-addr", &address]);
    std::thread::scope(|scope| {
        let deploying = scope.spawn(|| deploy(&plane, "killed", 100, json!({})));
        until("the scheduler to call", || server.try_metric("berth_request_duration_seconds_count") > Some(0.0));
        server.process.signal(Signal::KILL);
        assert_eq!(deploying.join().unwrap().len(), 100);
    });
    assert_eq!(deploy(&plane, "dead", 10, json!({})).len(), 10);
}

#[test]
fn an_unreadable_pod_is_reported_and_closes_its_node() {
    let plane = Plane::start();
    plane.api.create_all(Load::steady_nodes().into_iter().chain([node("host", json!({}), &[])]));
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    let load = Load::start(&server);
    // The API server takes a quantity of any length, and Berth none over 128 characters.
    let odd = plane.api.create(&pod("odd", all(&[cpu(&"1".repeat(200)), json!({"nodeName": "host"})])));
    becomes(&server, &["steady"], false);
    assert!(server.fits(&anywhere()).0.not_checked[0].message.contains("default/odd"));
    assert!(server.metric("berth_index_unreadable") == 1.0 && server.process.log().contains("default/odd"));

    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").stdout);
    let saved = berth(&["check", "--from", &snapshot, "-f", "-", "-o", "json"], anywhere().to_string()).json();
    assert_eq!(
        (&saved["workloads"][0]["verdict"], &saved["workloads"][0]["feasibleNodes"]),
        (&json!("unknown"), &json!(1))
    );
    plane.api.delete(&odd);
    becomes(&server, &["host", "steady"], false);
    load.finish();
}

#[test]
fn sigterm_under_load_drops_readiness_first_and_loses_no_request() {
    let plane = Plane::start();
    plane.api.create_all(Load::steady_nodes());
    let mut server = Server::ready(&["--kubeconfig", &plane.kubeconfig, "--drain-delay", "15s"]);
    let load = |target: &[&str]| {
        berth(&[&["load", "--remote", &server.url(), "--rate", "50", "--duration", "4s"], target].concat(), "")
    };
    std::thread::scope(|scope| {
        let loads = [scope.spawn(|| load(&[])), scope.spawn(|| load(&["--extender", &server.extender]))];
        until("the load", || server.try_metric("berth_request_duration_seconds_count") > Some(20.0));
        server.process.signal(Signal::TERM);
        until("readiness to drop", || server.get("/readyz").0 == 503);
        for load in loads {
            load.join().unwrap().succeeded();
        }
    });
    assert!(server.process.wait().success());
}
