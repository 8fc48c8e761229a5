//! deploy/, on a real API server.

use std::collections::BTreeSet;

use ::berth::kinds::Kind;
use serde_json::{Value, json};

use crate::support::api::{node_of, path};
use crate::support::berth::assert_mentions;
use crate::support::berth::{self, Server};
use crate::support::chart::*;
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::process::{free_port, run};
use crate::support::{eventually, items, merged, project_file, text, tools, until, yaml};

#[test]
fn the_plain_manifests_are_the_charts_defaults() {
    let plain = std::fs::read_to_string(project_file("deploy/berth.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&plain).unwrap();
    assert!(objects == render(&[]), "run: helm template berth deploy/chart --namespace berth > deploy/berth.yaml");
    run(tools::command("helm").args(["lint", "--strict"]).arg(project_file("deploy/chart")), "").succeeded();
    berth::berth(&["check", "--demo", "--strict", "-f", "-"], plain).succeeded();
    for mistake in ["replica=3", "access=open", "rules=nodes"] {
        assert!(helm_template(&["--set", mistake]).stderr.contains("schema"), "{mistake}");
    }
}

#[test]
fn berth_runs_on_the_charts_read_only_account() {
    for flags in [&[][..], &["--set", "rules=node", "--set", "access=unauthenticated"]] {
        let (plane, objects) = (Plane::start(), render(flags));
        plane.api.create(&node("a", json!({}), &[]));
        install(&plane, &objects);
        let rules = items(&find(&objects, "ClusterRole", "berth-berth")["rules"]);
        assert!(rules.iter().all(|rule| rule["verbs"] == json!(["get", "list", "watch"])));
        let mut allowed = BTreeSet::new();
        for rule in rules {
            if items(&rule["resources"]).contains(&json!("configmaps")) {
                assert_eq!(rule["resourceNames"], json!(["cluster-autoscaler-status"]));
            }
            for group in items(&rule["apiGroups"]) {
                allowed.extend(items(&rule["resources"]).iter().map(|resource| (text(group), text(resource))));
            }
        }
        let watched = if flags.is_empty() { Kind::ALL } else { &[Kind::Node] };
        assert_eq!(allowed, watched.iter().map(|kind| (kind.group(), kind.plural())).collect(), "the table of kinds");
        let server = start_berth(&plane, &objects);
        assert_eq!(
            (server.fits(&pod("p", json!({}))).0.nodes, server.metric("berth_watch_forbidden")),
            (vec!["a".to_owned()], 0.0)
        );
    }
}

#[test]
fn berth_follows_the_charts_scheduler_config() {
    let profiles = json!([{"plugins": {"filter": {"disabled": [{"name": "TaintToleration"}]}}}]);
    let (plane, objects) = (Plane::start(), render(&["--set-json", &format!("schedulerConfig.profiles={profiles}")]));
    plane.api.create(&node("a", json!({}), &["gpu=yes:NoSchedule"]));
    install(&plane, &objects);
    assert_eq!(start_berth(&plane, &objects).fits(&pod("p", json!({}))).0.nodes, ["a"]);
}

#[test]
fn the_second_scheduler_runs_on_the_charts_configuration_and_calls_berth_over_mutual_tls() {
    let policy = yaml(&std::fs::read_to_string(project_file("examples/policy.yaml")).unwrap());
    let policy =
        format!("policy={}", json!({"preferences": policy["preferences"], "softTaints": policy["softTaints"]}));
    let (plane, objects) = (Plane::start(), render(&["--set", "scheduler.enabled=true", "--set-json", &policy]));
    plane.api.create_all([
        node("empty", json!({}), &[]),
        node("spot", json!({"pool": "spot"}), &[]),
        pod("tenant", all(&[cpu("3"), json!({"nodeName": "spot"})])),
    ]);
    install(&plane, &objects);
    let server = start_berth(&plane, &objects);

    let deployment = find(&objects, "Deployment", "berth-scheduler");
    let (kubeconfig, relocate) = mount(&plane, deployment);
    let config_file = relocate("/etc/berth/scheduler/config.yaml");
    let mut config = merged(
        yaml(&relocate(&std::fs::read_to_string(&config_file).unwrap())),
        &json!({"clientConnection": {"kubeconfig": kubeconfig}}),
    );
    config["extenders"][0]["urlPrefix"] = format!("https://{}", server.extender).into();
    std::fs::write(config_file, config.to_string()).unwrap();
    let own_args =
        items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(|arg| relocate(text(arg)));
    let args: Vec<String> =
        own_args.chain(["--bind-address=127.0.0.1".to_owned(), format!("--secure-port={}", free_port())]).collect();
    let mut scheduler = plane.spawn("kube-scheduler", &args);

    let pod = plane.api.create(&merged(
        pod("batch", json!({"schedulerName": "berth"})),
        &json!({"metadata": {"labels": {"tier": "batch"}}}),
    ));
    let node = eventually("the pod to be bound", || {
        scheduler.assert_running();
        node_of(&plane.api.get(&path(&pod))).map(str::to_owned)
    });
    assert_eq!(node, "spot");
    assert!(!scheduler.log().contains("forbidden"), "{}", scheduler.log());
    berth::berth(
        &[
            "audit",
            "--remote",
            &server.grpc,
            "--tls-ca",
            &relocate("/etc/berth/client/ca.crt"),
            "--tls-server-name",
            "berth.berth.svc",
        ],
        "",
    )
    .refused(&["cannot reach"]);
}

#[test]
fn prometheus_scrapes_berth_and_evaluates_the_rules_and_the_dashboard() {
    let plane = Plane::start();
    plane.api.create(&node("a", json!({}), &[]));
    let policy = plane.folder.write("policy.yaml", "{apiVersion: berth/v1, kind: Policy}");
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig, "--policy", &policy]);
    server.fits(&pod("p", json!({})));
    // A client that stalls gives the counter of refused connections its first series.
    let mut stalled = std::net::TcpStream::connect(&server.extender).unwrap();
    std::io::Write::write_all(&mut stalled, b"POST /fil").unwrap();
    let rules = project_file("deploy/chart/files/alerts.yaml");
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [rules],
        "scrape_configs": [{"job_name": "berth", "static_configs": [{"targets": [server.ops]}]}],
    });
    let address = format!("127.0.0.1:{}", free_port());
    let config_file = plane.folder.write("prometheus.yaml", config.to_string());
    let mut prometheus = plane.spawn(
        "prometheus",
        &[
            "--config.file",
            &config_file,
            "--storage.tsdb.path",
            &plane.folder.file("tsdb"),
            "--web.listen-address",
            &address,
        ],
    );
    let mut get = |path: &str| {
        prometheus.assert_running();
        berth::http_get(&format!("http://{address}/api/v1/{path}"))
            .and_then(|(_, body)| serde_json::from_str::<Value>(&body).ok())
            .unwrap_or_default()
    };
    let query = |expression: &str| {
        format!("query?query={}", form_urlencoded::byte_serialize(expression.as_bytes()).collect::<String>())
    };
    until("a scrape", || get(&query("berth_index_nodes"))["data"]["result"][0]["value"][1] == "1");

    plane.folder.write("policy.yaml", "broken");
    until("the alert", || {
        items(&get("alerts")["data"]["alerts"]).iter().any(|alert| alert["labels"]["alertname"] == "BerthConfigInvalid")
    });
    assert!(items(&get("rules")["data"]["groups"][0]["rules"]).iter().all(|rule| rule["health"] == "ok"));

    let dashboard: Value =
        serde_json::from_str(&std::fs::read_to_string(project_file("deploy/chart/files/dashboard.json")).unwrap())
            .unwrap();
    let panels = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let alerts = yaml(&std::fs::read_to_string(rules).unwrap());
    for expression in panels
        .chain(items(&alerts["groups"][0]["rules"]))
        .map(|entry| text(&entry["expr"]).replace("$__rate_interval", "1m"))
    {
        assert_eq!(get(&query(&expression))["status"], "success", "{expression}");
        for metric in
            expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("berth_"))
        {
            until(metric, || !items(&get(&query(metric))["data"]["result"]).is_empty());
        }
    }
    let monitored = render(&[
        "--set",
        "monitoring.serviceMonitor=true",
        "--set",
        "monitoring.prometheusRule=true",
        "--set",
        "monitoring.dashboard=true",
    ]);
    assert_eq!(find(&monitored, "PrometheusRule", "berth")["spec"], alerts);
    assert_eq!(find(&monitored, "ServiceMonitor", "berth")["spec"]["endpoints"][0]["port"], "ops");
}

#[test]
fn the_chart_takes_the_released_values() {
    let objects = render(&["--values", project_file("tests/released/chart-values.yaml").to_str().unwrap()]);
    assert!(find(&objects, "Deployment", "berth")["spec"]["template"].is_object());
}

#[test]
fn rendering_again_changes_nothing_where_the_certificates_are_not_the_charts() {
    let with = |values: &str| render(&["--set", "scheduler.enabled=true", "--set", values]);
    for values in ["tls.certManager.enabled=true", "tls.secretName=own,tls.clientSecretName=caller"] {
        let objects = with(values);
        assert!(objects == with(values) && objects.iter().all(|object| object["kind"] != "Secret"), "{values}");
    }
    // Each Secret that a pod mounts is one that cert-manager makes, from an issuer that is there.
    let objects = with("tls.certManager.enabled=true");
    for (deployment, certificate) in [("berth", "berth-tls"), ("berth-scheduler", "berth-client")] {
        let spec = &find(&objects, "Certificate", certificate)["spec"];
        let volumes = items(&find(&objects, "Deployment", deployment)["spec"]["template"]["spec"]["volumes"]);
        assert!(volumes.iter().any(|volume| volume["secret"]["secretName"] == spec["secretName"]));
        let issuer = find(&objects, "Issuer", text(&spec["issuerRef"]["name"]));
        assert_eq!(issuer["spec"]["ca"]["secretName"], find(&objects, "Certificate", "berth-ca")["spec"]["secretName"]);
    }
    let objects = with("tls.certManager.enabled=true,tls.certManager.issuerRef.name=own");
    assert_eq!(find(&objects, "Certificate", "berth-tls")["spec"]["issuerRef"]["name"], "own");
    assert!(objects.iter().all(|object| object["kind"] != "Issuer"));
}

#[test]
fn the_webhook_renders_the_same_twice_and_has_either_a_secret_or_nothing_to_tell() {
    for (values, flag) in [
        ("tls.certManager.enabled=true", "--webhook-terse"),
        ("tls.certManager.enabled=true,access=kubernetes,webhook.secret=0123456789abcdef", "--webhook-secret"),
        ("tls.secretName=own,webhook.caBundle=PEM", "--webhook-terse"),
    ] {
        let with = || render(&["--set", "webhook.enabled=true,webhook.port=10250", "--set", values]);
        let (objects, text) = (with(), Value::from(with()).to_string());
        assert!(objects == with() && !text.contains("8443") && !text.contains("0.0.0.0"), "{values}");
        assert_mentions(&text, &[flag, "--webhook-addr=[::]:10250", "--ops-addr=[::]:9464"]);
        let volumes = items(&find(&objects, "Deployment", "berth")["spec"]["template"]["spec"]["volumes"]);
        for secret in volumes.iter().map(|volume| &volume["secret"]["secretName"]).filter(|name| **name != "own") {
            let makes_it = |object: &Value| {
                object["spec"]["secretName"] == *secret
                    || (object["kind"] == "Secret" && object["metadata"]["name"] == *secret)
            };
            assert!(objects.iter().any(makes_it), "{values}: {secret}");
        }
    }
}

#[test]
fn a_new_authority_restarts_the_scheduler_and_its_tag_is_the_clusters() {
    let scheduler = |flags: &[&str]| {
        let objects = render(&[&["--set", "scheduler.enabled=true"], flags].concat());
        let authorities = ["berth-tls", "berth-client"].map(|name| &find(&objects, "Secret", name)["data"]["ca.crt"]);
        assert_eq!(authorities[0], authorities[1]);
        find(&objects, "Deployment", "berth-scheduler")["spec"]["template"].clone()
    };
    assert_ne!(scheduler(&[])["metadata"]["annotations"], scheduler(&[])["metadata"]["annotations"]);
    let tag = |flags: &[&str]| {
        text(&scheduler(flags)["spec"]["containers"][0]["image"]).rsplit(':').next().unwrap().to_owned()
    };
    assert!(tag(&[]).starts_with("v1.34."));
    assert_eq!(tag(&["--kube-version", "v1.33.4-gke.100"]), "v1.33.4");
}

#[test]
fn the_images_default_command_answers_probes_from_outside() {
    let dockerfile = std::fs::read_to_string(project_file("deploy/Dockerfile")).unwrap();
    let args: Vec<String> = serde_json::from_str(dockerfile.rsplit_once("CMD").unwrap().1).unwrap();
    let here: Vec<String> = args.iter().map(|arg| arg.replace("[::]:9464", "127.0.0.1:0")).collect();
    assert_ne!(args, here);
    Server::start_with(berth::command().args(here).arg("--demo")).wait_until_ready();
}
