//! What Berth asks of an API server that has priority and fairness on, as that server's audit log has it.

use std::collections::BTreeMap;

use berth::kinds::Kind;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::berth::{Server, berth, sum_of_series};
use crate::support::objects::*;
use crate::support::plane::{Plane, is_built_in};
use crate::support::process::{Folder, run};
use crate::support::real_size::with_real_size;
use crate::support::relay::Relay;
use crate::support::{eventually, merged, text, tools, until, yaml};

struct Audited {
    plane: Plane,
    relay: Relay,
    kubeconfig: String,
    log: Folder,
}

impl Audited {
    /// The admin is exempt from priority and fairness, so Berth has an account of its own.
    fn start(flags: &[&str]) -> Self {
        let log = Folder::new();
        let policy = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, userGroups: ['system:serviceaccounts']}]}";
        let own = [
            &format!("--audit-policy-file={}", log.write("policy.json", yaml(policy).to_string())),
            &format!("--audit-log-path={}", log.file("audit.log")),
            "--enable-priority-and-fairness=true",
        ];
        let plane = Plane::start_with(&[&own, flags].concat());
        plane.api.create(&yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: berth, namespace: default}}"));
        let binding =
            ["create", "clusterrolebinding", "berth", "--clusterrole=cluster-admin", "--serviceaccount=default:berth"];
        plane.kubectl(&binding, "").succeeded();
        let (relay, user) = (Relay::to(&plane.url), json!({"token": plane.api.token_for("default", "berth")}));
        let kubeconfig = plane.kubeconfig_with("berth", user, &json!({"server": format!("https://{}", relay.address)}));
        Self { plane, relay, kubeconfig, log }
    }

    fn berth(&self, args: &[&str], stdin: &str) -> Value {
        berth(&[args, &["--kubeconfig", &self.kubeconfig, "-o", "json"]].concat(), stdin).succeeded().json()
    }

    /// Berth's requests that have ended.
    fn requests(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.log.file("audit.log")).unwrap();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| entry["stage"] == "ResponseComplete" && text(&entry["userAgent"]).starts_with("berth/"))
            .collect()
    }

    fn lists_of(&self, resource: &str) -> Vec<Value> {
        let mut requests = self.requests();
        requests.retain(|entry| entry["verb"] == "list" && entry["objectRef"]["resource"] == resource);
        requests
    }

    /// Gives Berth's account a priority level with next to no seats, which rejects what it has no room for.
    fn throttle(&self) -> Value {
        let object = |kind: &str, spec: &str| {
            self.plane.api.create(&yaml(&format!(
                "{{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: {kind}, metadata: {{name: tight}}, spec: {spec}}}"
            )))
        };
        let limited = "{nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}";
        object("PriorityLevelConfiguration", &format!("{{type: Limited, limited: {limited}}}"));
        let rule = "{subjects: [{kind: Group, group: {name: 'system:serviceaccounts'}}], \
            resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}]}";
        let schema = object(
            "FlowSchema",
            &format!("{{matchingPrecedence: 100, priorityLevelConfiguration: {{name: tight}}, rules: [{rule}]}}"),
        );
        until("the schema to count", || {
            self.plane.api.get(&crate::support::api::path(&schema))["status"]["conditions"].is_array()
        });
        schema
    }

    fn rejections(&self) -> f64 {
        let metrics = self.plane.api.try_get_text("/metrics").unwrap();
        sum_of_series(&metrics, "apiserver_flowcontrol_rejected_requests_total").unwrap_or(0.0)
    }
}

fn becomes(server: &Server, nodes: &[&str], is_stale: bool) {
    until(&format!("{nodes:?}, stale: {is_stale}"), || {
        let (result, stale) = server.fits(&pod("asked", cpu("3")));
        result.nodes == nodes && stale == is_stale
    });
}

#[test]
fn dropped_watches_go_on_where_they_were_and_miss_nothing() {
    let audited = Audited::start(&[]);
    let (api, tenant) = (&audited.plane.api, running("tenant", "a", cpu("2")));
    api.create_all([node("a", json!({}), &[]), node("b", json!({}), &[]), tenant.clone()]);
    let server = Server::ready(&["--kubeconfig", &audited.kubeconfig]);
    for round in 0..3 {
        becomes(&server, &["b"], false);
        audited.relay.set_down(true);
        becomes(&server, &["b"], true);
        api.delete(&tenant);
        let other = api.create(&running(&format!("other-{round}"), "b", cpu("2")));
        audited.relay.set_down(false);
        let first_fresh = eventually("Berth to catch up", || {
            Some(server.fits(&pod("asked", cpu("3")))).filter(|(_, is_stale)| !is_stale)
        });
        assert_eq!(first_fresh.0.nodes, ["a"]);

        // A pod that finishes leaves the watch, and gives its room back.
        let status = format!("{}/status", crate::support::api::path(&other));
        api.try_send("PATCH", &status, Some(&json!({"status": {"phase": "Succeeded"}}))).unwrap();
        api.create(&tenant);
    }
    // The failed pods have a list of their own.
    assert_eq!(["nodes", "pods"].map(|resource| audited.lists_of(resource).len()), [1, 2]);
    assert!(server.metric("berth_watch_events_total{event=\"resume\",kind=\"pods\"") >= 3.0);
}

#[test]
fn a_rejected_request_waits_as_it_is_told_and_a_rejected_watch_lists_nothing() {
    let audited = Audited::start(&[]);
    audited.plane.api.create_all([
        node("a", json!({}), &[]),
        node("b", json!({}), &[]),
        running("tenant", "a", cpu("2")),
    ]);
    let server = Server::ready(&["--kubeconfig", &audited.kubeconfig]);
    let schema = audited.throttle();
    until("watches to be rejected", || {
        audited.relay.drop_connections();
        std::thread::sleep(std::time::Duration::from_secs(2));
        server.process.log().contains("(429)") || audited.rejections() > 0.0
    });
    let before = audited.rejections();
    let report = std::thread::scope(|scope| {
        let command = scope.spawn(|| audited.berth(&["check", "-f", "-"], &pod("asked", cpu("3")).to_string()));
        until("lists to be rejected", || {
            audited.requests().iter().any(|entry| entry["verb"] == "list" && entry["responseStatus"]["code"] == 429)
                && audited.rejections() > before + 10.0
        });
        audited.plane.api.delete(&schema);
        command.join().unwrap()
    });
    assert_eq!(report["workloads"][0]["feasibleNodes"], 1);
    becomes(&server, &["b"], false);
    assert_eq!(server.metric("berth_watch_events_total{event=\"list\",kind=\"pods\""), 1.0);

    // Only the command lists these by now, and the server's Retry-After is never under a second.
    let (mut rejected, mut waits) = (BTreeMap::new(), 0);
    for entry in audited.requests().iter().filter(|entry| {
        entry["verb"] == "list"
            && Kind::ALL.iter().any(|&kind| is_built_in(kind) && entry["objectRef"]["resource"] == kind.plural())
    }) {
        let (path, at) =
            (entry["requestURI"].to_string(), text(&entry["requestReceivedTimestamp"]).parse::<Timestamp>().unwrap());
        if let Some(last) = rejected.remove(&path) {
            assert!(at.duration_since(last).as_millis() >= 1000, "{entry}");
            waits += 1;
        }
        rejected.extend((entry["responseStatus"]["code"] == 429).then_some((path, at)));
    }
    assert!(waits > 0);
}

#[test]
fn a_list_outlives_an_expired_continue_token_and_a_dropped_connection() {
    let audited = Audited::start(&["--watch-cache=false", "--etcd-compaction-interval=1s"]);
    let api = &audited.plane.api;
    api.create_all((0..600).map(|index| node(&format!("n{index}"), json!({}), &[])));
    let noise = api.create(&yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: noise, namespace: default}}"));
    let check = || audited.berth(&["check", "--rules", "node", "-f", "-"], &pod("asked", json!({})).to_string());
    let expire = || {
        let token = api.get("/api/v1/nodes?limit=1")["metadata"]["continue"].take();
        until("the token to expire", || {
            api.patch(&noise, &json!({"data": {"n": fastrand::u64(..).to_string()}}));
            api.try_get_text(&format!("/api/v1/nodes?limit=1&continue={}", text(&token))).is_err()
        });
    };
    // That is past the TLS handshake, and within the first page.
    let held_at = 5000;
    // On a busy machine another connection may get that far first, and be held before the list has begun.
    until("a list to meet an expired token", || {
        assert_eq!(audited.relay.holding(held_at, check, expire)["workloads"][0]["feasibleNodes"], 600);
        audited.lists_of("nodes").iter().any(|entry| entry["responseStatus"]["code"] == 410)
    });
    let report = audited.relay.holding(held_at, check, || audited.relay.drop_connections());
    assert_eq!(report["workloads"][0]["feasibleNodes"], 600);
}

#[test]
fn a_command_takes_only_what_it_uses_and_takes_it_compressed() {
    let mut audited = Audited::start(&[]);
    let tenant = |serial: usize| with_real_size(running(&format!("p{serial}"), "a", json!({})), serial);
    audited.plane.preload((0..2000).map(tenant));
    audited.plane.api.create(&node("b", json!({}), &[]));
    until("the account to be let in", || {
        berth(&["audit", "--rules", "node", "--kubeconfig", &audited.kubeconfig], "").code != 2
    });

    audited.relay.take_bytes();
    run(tools::command("kubectl").args(["--kubeconfig", &audited.kubeconfig, "get", "--raw", "/api/v1/pods"]), "")
        .succeeded();
    let kubectl = audited.relay.take_bytes();
    audited.berth(&["check", "-f", "-"], &pod("asked", json!({})).to_string());
    let own = audited.relay.take_bytes();
    assert!(own < kubectl * 3 / 2, "{own} bytes against kubectl's {kubectl}");
    let pods = audited.lists_of("pods");
    assert!(
        pods.len() == 4 && pods.iter().all(|entry| text(&entry["requestURI"]).contains("status.phase%21%3DSucceeded"))
    );
    let listed = || ["poddisruptionbudgets", "persistentvolumes"].map(|resource| audited.lists_of(resource).len());
    assert_eq!(listed(), [1, 0]);

    let [volume, claim] = zonal_claim("data", "z");
    let input = list(&[volume, claim, merged(pod("asked", json!({})), &json!({"spec": mounting("data")}))]).to_string();
    berth(&["check", "-f", "-", "--kubeconfig", &audited.kubeconfig], input);
    assert_eq!(listed(), [2, 1]);
    audited.berth(&["whatif", "drain", "b"], "");
    assert_eq!(listed(), [3, 2]);
}

#[test]
fn a_resumed_watch_whose_events_are_held_up_stays_stale() {
    let audited = Audited::start(&[]);
    audited.plane.api.create(&node("a", json!({}), &[]));
    let server = Server::ready(&["--kubeconfig", &audited.kubeconfig, "--rules", "node"]);
    let is_stale = || server.metric("berth_stale ") == 1.0;
    audited.relay.set_down(true);
    until("the watch to break", is_stale);
    let labels: Value = (0..1000).map(|index| (format!("label-{index}"), Value::from("x".repeat(60)))).collect();
    audited.plane.api.create(&node("b", labels, &[]));
    // That is past the TLS handshake and the head of the response, and within the event.
    audited.relay.holding(
        8000,
        || audited.relay.set_down(false),
        || {
            std::thread::sleep(std::time::Duration::from_secs(4));
            assert!(is_stale());
        },
    );
    until("Berth to catch up", || !is_stale());
    assert_eq!(server.metric("berth_index_nodes"), 2.0);
}
