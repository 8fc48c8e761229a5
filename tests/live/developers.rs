//! A developer who may see one namespace: straight from the cluster, and through `serve --authorize kubernetes`.

use serde_json::{Value, json};

use crate::support::api::refusal;
use crate::support::berth::{Server, assert_mentions, berth, reasons, unchecked_rules};
use crate::support::certificates::Authority;
use crate::support::chart::{find, install, mount, render, start_berth};
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::pools::selecting;
use crate::support::process::Output;
use crate::support::{items, text, until, yaml};

/// Makes the namespace, and an account with Kubernetes' own right to view it. Returns its kubeconfig and its token.
pub fn developer(plane: &Plane, space: &str) -> (String, String) {
    for line in [
        format!("create namespace {space}"),
        format!("create serviceaccount developer -n {space}"),
        format!(
            "create rolebinding view --clusterrole=system:aggregate-to-view --serviceaccount={space}:developer --group=shoppers -n {space}"
        ),
    ] {
        kubectl(plane, &line);
    }
    let token = plane.api.token_for(space, "developer");
    let file = plane.kubeconfig_for(space, json!({"token": token}));
    let mut config = yaml(&std::fs::read_to_string(&file).unwrap());
    config["contexts"][0]["context"]["namespace"] = space.into();
    std::fs::write(&file, config.to_string()).unwrap();
    (file, token)
}

fn kubectl(plane: &Plane, line: &str) {
    plane.kubectl(&Vec::from_iter(line.split(' ')), "").succeeded();
}

fn host_port() -> Value {
    json!({"containers": [container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]}))]})
}

/// In shop, one pod is Pending for a taint and one for what a pod of another namespace holds.
fn shop() -> (Plane, String, String) {
    let plane = Plane::start();
    let (kubeconfig, token) = developer(&plane, "shop");
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000});
    plane.api.create_all([
        node("a", json!({}), &[]),
        node("gpu", json!({"pool": "gpu"}), &["gpu=yes:NoSchedule"]),
        namespace("canary-space", json!({})),
        class,
    ]);
    plane.api.create_all([
        in_namespace("canary-space", running("canary-pod", "a", host_port())),
        in_namespace("canary-space", pod("canary-waiting", cpu("9"))),
        in_namespace("shop", pod("train", selecting(json!({"pool": "gpu"})))),
        in_namespace("shop", pod("proxy", host_port())),
        in_namespace("shop", running("web", "a", json!({}))),
    ]);
    let _scheduler = plane.scheduler(&json!({}), &[]);
    until("the scheduler to refuse three pods", || plane.api.pods().iter().filter_map(refusal).count() == 3);
    (plane, kubeconfig, token)
}

/// Runs `line` with `-o json`. Whatever comes of it holds no name of the other namespace that `line` does not.
fn run(line: &str, source: &[&str], stdin: &str) -> Output {
    let output = berth(&[&Vec::from_iter(line.split(' '))[..], source, &["-o", "json"]].concat(), stdin);
    let told = format!("{}{}", output.stdout, output.stderr);
    assert!(
        !told.contains("canary")
            || (line.contains("canary") || stdin.contains("canary")) && !told.contains("canary-pod"),
        "{told}"
    );
    output
}

fn unplaced(object: Value) -> String {
    let mut object = object;
    object["metadata"].as_object_mut().unwrap().remove("namespace");
    object.to_string()
}

#[test]
fn one_namespace_and_the_nodes_are_enough_to_explain_a_pod() {
    let (plane, kubeconfig, _) = shop();
    let ask = |line: &str, stdin: &str| run(line, &["--kubeconfig", &kubeconfig], stdin);
    ask("explain", "").refused(&["cannot list nodes", "kubectl create clusterrole", "--remote"]);
    kubectl(&plane, "create clusterrole list-nodes --verb=list --resource=nodes");
    kubectl(&plane, "create clusterrolebinding list-nodes --clusterrole=list-nodes --group=system:serviceaccounts");
    until("the right to list nodes", || ask("explain", "").code != 2);

    let report = ask("explain train", "").json();
    assert_eq!(report["workloads"][0]["verdict"], "unschedulable");
    assert_mentions(
        &(reasons(&report) + text(&report["workloads"][0]["fixes"][0]["summary"])),
        &["gpu=yes:NoSchedule", "tolerate"],
    );
    let report = ask("explain proxy", "").json();
    assert_eq!(report["workloads"][0]["verdict"], "unknown");
    assert_mentions(&report["workloads"][0]["notChecked"].to_string(), &["other namespaces", "didn't have free ports"]);

    // What only the namespace's own objects decide is judged.
    let report = ask("check -f -", &unplaced(deployment("new", 1, apart("web", HOSTNAME)))).json();
    assert_eq!(
        (&report["workloads"][0]["verdict"], unchecked_rules(&report).contains(&"InterPodAffinity")),
        (&json!("unschedulable"), false)
    );
    plane.api.create(&in_namespace("shop", quota("team", json!({"pods": "4"}))));
    let elsewhere = in_namespace("shop", deployment("new", 3, json!({}))).to_string();
    assert_eq!(ask("check -n default -f -", &elsewhere).json()["workloads"][0]["placeable"], 1);
    assert_eq!(
        ask("check -f -", &deployment("new", 1, cpu("1")).to_string()).json()["workloads"][0]["verdict"],
        "unknown"
    );
    assert_eq!(items(&ask("audit", "").json()["grid"]).len(), 3);
    assert_eq!(ask("check -f -", &unplaced(pod("light", json!({})))).json()["workloads"][0]["verdict"], "unknown");
    let report = ask("whatif taint a maint:NoExecute", "").json();
    assert_eq!((&report["evictions"][0]["name"], items(&report["evictions"]).len()), (&json!("web"), 1));
    assert_mentions(&report["notChecked"].to_string(), &["other namespaces"]);
    assert_mentions(&ask("audit", "").json()["findings"].to_string(), &["didn't have free ports"]);
    ask("explain -A", "").refused(&["other namespaces is forbidden"]);
    ask("explain -n canary-space", "").refused(&["forbidden"]);
}

#[test]
fn a_server_answers_for_the_callers_own_namespace_with_every_pod_counted() {
    let (plane, kubeconfig, token) = shop();
    let server =
        Server::ready(&["--kubeconfig", &plane.kubeconfig, "--authorize", "kubernetes", "--web-addr", "127.0.0.1:0"]);
    let url = server.url();
    let ask =
        |line: &str, stdin: &str| run(line, &["--remote", &url, "--kubeconfig", &kubeconfig, "--send-token"], stdin);
    let report = ask("explain proxy", "").json();
    assert_eq!(
        (&report["workloads"][0]["namespace"], &report["workloads"][0]["verdict"]),
        (&json!("shop"), &json!("unschedulable"))
    );
    assert_mentions(&reasons(&report), &["host port 80/TCP is taken by another pod"]);
    let urgent = unplaced(deployment("new", 1, all(&[host_port(), json!({"priorityClassName": "urgent"})])));
    assert_eq!(ask("check --nodes -f -", &urgent).json()["workloads"][0]["preemption"]["victims"][0]["node"], "a");
    assert_eq!(ask("capacity -f -", &urgent).json()["workloads"][0]["more"], 0);
    assert_eq!(items(&ask("audit", "").json()["grid"]).len(), 3);
    ask("explain --as someone", "").refused(&["--as"]);
    ask("explain canary-waiting", "").refused(&["no pod"]);
    assert!(!ask("explain canary-waiting", "").stderr.contains("canary-space"));
    for line in ["explain -A", "audit -A", "whatif cordon a", "whatif remove --each node"] {
        ask(line, "").refused(&["all namespaces"]);
    }
    ask("whatif plan -", "kubectl cordon a").refused(&["all namespaces"]);
    ask("explain -n canary-space", "").refused(&["may not list pods in namespace canary-space"]);
    ask("check -f -", &in_namespace("canary-space", pod("p", json!({}))).to_string()).refused(&["may not list pods"]);
    run("explain", &["--remote", &url, "--kubeconfig", &kubeconfig], "").refused(&["--send-token"]);
    let admin = berth(
        &["explain", "proxy", "-n", "shop", "--remote", &url, "--kubeconfig", &plane.kubeconfig, "--send-token"],
        "",
    );
    assert_mentions(&admin.stdout, &["canary-space/canary-pod"]);

    let call = |route: &str, token: &str, body: Value| {
        let (status, reply) = server.call(route, &[("authorization", &format!("Bearer {token}"))], body.to_string());
        assert!(!reply.to_string().contains("canary-pod"), "{reply}");
        status
    };
    let filter = |space: &str| json!({"rules": "RULES_ALL", "queries": [{"manifest": in_namespace(space, yaml(&urgent)).to_string()}]});
    assert_eq!([call("filter", &token, filter("shop")), call("filter", &token, filter("canary-space"))], [200, 403]);
    assert_eq!(
        ["shop", "canary-space"].map(|space| call(
            "score",
            &token,
            json!({"queries": [{"pod": {"namespace": space}}]})
        )),
        [200, 403]
    );
    assert_eq!([call("capabilities", "not-a-token", json!({})), server.call("capabilities", &[], "").0], [401, 401]);

    let explain = || call("explain", &token, json!({"namespace": "shop"}));
    assert_eq!(explain(), 200);
    kubectl(&plane, "delete rolebinding view -n shop");
    until("the right to lapse", || explain() == 403);
    let (mut plane, admins) = (plane, json!({"allNamespaces": true}));
    plane.api_server = None;
    until("the server to close", || {
        server.call("explain", &[("authorization", &format!("Bearer {}", plane.token))], admins.to_string()).0 == 503
    });
    assert!(!server.process.log().contains(&token) && !server.process.log().contains(&plane.token));
}

#[test]
fn a_certificate_names_a_user_and_groups_and_the_extender_still_needs_one() {
    let (plane, kubeconfig, _) = shop();
    let authority = Authority::new();
    let [cert, key, ca] = authority.issue(&plane.folder, "server");
    let server = Server::ready(&[
        "--kubeconfig",
        &plane.kubeconfig,
        "--authorize",
        "kubernetes",
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ca,
    ]);
    let with = |flags: &[&str]| {
        run("explain train -n shop", &[&["--remote", &server.grpc, "--tls-ca", &ca], flags].concat(), "")
    };
    let as_member = |authority: &Authority, group: &str| {
        let [cert, key, _] = authority.issue_in(&plane.folder, "someone", group);
        with(&["--tls-cert", &cert, "--tls-key", &key])
    };
    assert_eq!(as_member(&authority, "shoppers").json()["workloads"][0]["verdict"], "unschedulable");
    as_member(&authority, "others").refused(&["someone may not list pods in namespace shop"]);
    assert_eq!(as_member(&Authority::new(), "system:masters").code, 2);
    assert_eq!(with(&["--kubeconfig", &kubeconfig, "--send-token"]).code, 1);
    with(&[]).refused(&["--send-token"]);
    let extender = crate::support::api::Api::new(&format!("https://{}", server.extender), "");
    assert!(extender.try_send("POST", "/prioritize", Some(&json!({"Pod": {}, "NodeNames": ["a"]}))).is_err());
}

#[test]
fn the_chart_lets_a_developer_in_with_their_token() {
    let (plane, kubeconfig, token) = shop();
    let objects = render(&["--set", "access=kubernetes", "--set", "web.enabled=true"]);
    install(&plane, &objects);
    let (server, ca) = (
        start_berth(&plane, &objects),
        mount(&plane, find(&objects, "Deployment", "berth")).1("/etc/berth/tls/ca.crt"),
    );
    let report = run(
        "explain train",
        &["--remote", &server.grpc, "--tls-ca", &ca, "--kubeconfig", &kubeconfig, "--send-token"],
        "",
    )
    .json();
    let over_https = crate::support::api::Api::new(&format!("https://{}", server.web), &token);
    assert_eq!(
        over_https.try_send("POST", "/v1/explain", Some(&json!({"namespace": "shop", "pod": "train"}))).unwrap(),
        report
    );
    assert_eq!(report["workloads"][0]["verdict"], "unschedulable");
}

#[test]
fn a_server_with_an_audience_takes_only_tokens_that_are_of_no_use_at_the_api_server() {
    let (plane, _, ordinary) = shop();
    let objects = render(&["--set", "access=kubernetes,tokenAudience=berth"]);
    assert_mentions(&find(&objects, "Deployment", "berth").to_string(), &["--token-audience=berth"]);
    let server =
        Server::ready(&["--kubeconfig", &plane.kubeconfig, "--authorize", "kubernetes", "--token-audience", "berth"]);
    let token_for = |audience: &str| {
        plane.kubectl(&["create", "token", "developer", "-n", "shop", "--audience", audience], "").succeeded().stdout
    };
    let ask = |token: &str| {
        run(
            "explain proxy -n shop",
            &["--remote", &server.url(), "--token-file", &plane.folder.write("token", token)],
            "",
        )
    };
    assert_eq!(ask(&token_for("berth")).json()["workloads"][0]["verdict"], "unschedulable");
    for token in [ordinary, token_for("other")] {
        ask(&token).refused(&["audience berth"]);
    }
    assert_mentions(
        &plane.kubectl(&["get", "pods", "-n", "shop", "--token", token_for("berth").trim()], "").stderr,
        &["logged in"],
    );
}
