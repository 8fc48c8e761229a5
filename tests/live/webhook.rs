//! The chart's webhook, called by the real API server for the real kubectl and helm.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::developers::developer;
use crate::support::berth::{Server, assert_mentions};
use crate::support::chart::{WEBHOOK, find, install, render, start_berth, webhook_at};
use crate::support::kubelet::{Kubelets, settled};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::pools::selecting;
use crate::support::process::{Output, run};
use crate::support::{items, tools, until};

fn stuck(name: &str) -> Value {
    deployment(name, 2, selecting(json!({"pool": "gpu"})))
}

/// With the node a, and the node gpu with its taint.
fn with_webhook() -> (Plane, Server) {
    let (plane, objects) = (Plane::start(), render(&["--set", "webhook.enabled=true"]));
    plane.api.create_all([
        node("a", json!({"pool": "web"}), &[]),
        node("gpu", json!({"pool": "gpu"}), &["gpu=yes:NoSchedule"]),
    ]);
    install(&plane, &objects);
    let written = find(&objects, WEBHOOK, "berth-berth");
    assert!(items(&written["webhooks"]).iter().all(|own| own["failurePolicy"] == "Ignore"));
    plane.kubectl(&["create", "--dry-run=server", "-f", "-"], &written.to_string()).succeeded();
    let server = start_berth(&plane, &objects);
    plane.api.create(&webhook_at(&objects, &server.webhook));
    until("the first warning", || {
        plane
            .kubectl(&["create", "--dry-run=server", "-f", "-"], &stuck("trial").to_string())
            .stderr
            .contains("Warning: berth")
    });
    (plane, server)
}

fn warnings(output: Output) -> String {
    output.succeeded().stderr
}

#[test]
fn kubectl_and_helm_print_the_warnings_and_controllers_are_not_asked_about() {
    let (plane, server) = with_webhook();
    plane.kubectl(&["delete", "deployment", "berth", "-n", "berth"], "").succeeded();
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    let reviews = || server.metric("berth_admission_reviews_total");
    let (kubectl, before) = (|line: &str| warnings(plane.kubectl(&Vec::from_iter(line.split(' ')), "")), reviews());
    let apply = |object: Value| warnings(plane.kubectl(&["apply", "-f", "-"], &object.to_string()));
    assert_mentions(
        &apply(stuck("train")),
        &["Warning: berth: deployment/train: none of its 2 pods will run", "gpu=yes:NoSchedule", "fix: tolerate"],
    );
    assert_eq!(apply(deployment("web", 2, all(&[cpu("1500m"), selecting(json!({"pool": "web"}))]))), "");
    assert_eq!(settled(&plane.api).len(), 4);
    assert_eq!(reviews() - before, 2.0);

    assert_mentions(
        &kubectl("scale deploy/web --replicas=5 --dry-run=server"),
        &["only 2 of its 5", "keep to 2 replicas"],
    );
    assert_mentions(&kubectl("set image deploy/web app=example.invalid/app:2 --dry-run=server"), &["will stall"]);
    assert_mentions(
        &kubectl("run huge --image=example.invalid/app --overrides={\"spec\":{\"nodeSelector\":{\"pool\":\"none\"}}}"),
        &["pod/huge"],
    );
    assert_eq!(
        kubectl("run fine --image=example.invalid/app --dry-run=server") + &kubectl("label deploy/train a=b"),
        ""
    );

    plane.folder.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    plane.folder.write(
        "chart/templates/app.yaml",
        deployment("charted", 1, selecting(json!({"pool": "{{ .Values.pool }}"}))).to_string(),
    );
    let helm = |pool: &str| {
        let mut command = tools::command("helm");
        command.args(["upgrade", "--install", "app", &plane.folder.file("chart"), "--kubeconfig", &plane.kubeconfig]);
        warnings(run(command.args(["--set", &format!("pool={pool}")]), ""))
    };
    assert!(!helm("web").contains("berth"));
    assert_mentions(&helm("gpu"), &["berth: deployment/charted: its pod will not run"]);

    assert_mentions(
        &kubectl("label node a pool=other --overwrite --dry-run=server"),
        &["no node for", "default/web (Deployment)"],
    );
    assert_eq!(kubectl("label node a rack=7"), "");
    assert_mentions(&kubectl("cordon a"), &["node/a", "default/web (Deployment)"]);
    assert_eq!(kubectl("uncordon a"), "");
    assert_mentions(
        &kubectl("taint node a maint:NoExecute"),
        &["this evicts", "default/web-", "no replacement will run"],
    );
}

#[test]
fn a_caller_is_told_only_of_the_pods_that_they_may_list() {
    let (plane, _server) = with_webhook();
    let (kubeconfig, _) = developer(&plane, "shop");
    plane.api.create(&namespace("canary-space", json!({})));
    plane.api.create_all(
        [("shop", "cart"), ("canary-space", "canary-pod")]
            .map(|(space, name)| in_namespace(space, running(name, "a", json!({})))),
    );
    for line in [
        "create clusterrole taint --verb=get,patch --resource=nodes",
        "create clusterrolebinding taint --clusterrole=taint --serviceaccount=shop:developer",
    ] {
        plane.kubectl(&Vec::from_iter(line.split(' ')), "").succeeded();
    }
    let taint = |kubeconfig: &str| {
        plane
            .kubectl(&["taint", "node", "a", "maint:NoExecute", "--dry-run=server", "--kubeconfig", kubeconfig], "")
            .stderr
    };
    until("both pods to be named to the admin", || {
        taint(&plane.kubeconfig).contains("canary-space/canary-pod, shop/cart")
    });
    let told = taint(&kubeconfig);
    assert!(told.contains("shop/cart, and pods that you may not list") && !told.contains("canary"), "{told}");
}

#[test]
fn every_write_succeeds_with_berth_slow_stale_or_dead() {
    let (plane, mut server) = with_webhook();
    let write = |name: &str| {
        let told = warnings(plane.kubectl(&["apply", "-f", "-"], &stuck(name).to_string()))
            + &warnings(plane.kubectl(&["scale", "deploy", name, "--replicas=3"], ""))
            + &warnings(plane.kubectl(&["taint", "node", "gpu", &format!("{name}:NoExecute")], ""));
        assert_eq!(
            plane.api.get(&format!("/apis/apps/v1/namespaces/default/deployments/{name}"))["spec"]["replicas"],
            3
        );
        told
    };
    assert_mentions(&write("well"), &["Warning: berth"]);

    server.process.signal(Signal::STOP);
    assert_eq!(write("slow"), "");
    server.process.signal(Signal::CONT);

    // A watch is held to its rights only when it starts, so the API server has to restart.
    plane.kubectl(&["delete", "clusterrolebinding", "berth-berth"], "").succeeded();
    let mut plane = plane;
    plane.api_server = None;
    plane.start_api_server();
    until("Berth to be stale", || server.metric("berth_staleness_seconds") > 0.0);
    let silent = || server.try_metric("berth_admission_reviews_total{outcome=\"silent\"").unwrap_or(0.0);
    let (before, apply) =
        (silent(), |name: &str| warnings(plane.kubectl(&["apply", "-f", "-"], &stuck(name).to_string())));
    assert_eq!((apply("stale"), silent() > before), (String::new(), true));

    server.process.signal(Signal::KILL);
    server.process.wait();
    assert_eq!(apply("dead"), "");
}
