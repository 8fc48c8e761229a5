//! Workloads that the real controllers and scheduler cannot run, what explain says of them, and whether its first fix works.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::{Api, is_terminating, node_of, path};
use crate::support::berth::{Server, assert_mentions, berth, finding};
use crate::support::generate_broken::{Broken, Fault, PRIORITY_CLASS};
use crate::support::kubelet::Kubelets;
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::process::run;
use crate::support::{eventually, items, items_if_any, name, sample, text, tools, until, yaml};

const CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,resourcequota,serviceaccount,garbagecollector";

fn wait_for_quiet(api: &Api) {
    let (mut last, mut since) = (Vec::new(), Instant::now());
    until("the pods to stay as they are", || {
        let state = Vec::from_iter(
            api.pods().iter().map(|pod| json!([pod["metadata"]["uid"], node_of(pod), pod["status"]["phase"]])),
        );
        if state != last {
            (last, since) = (state, Instant::now());
        }
        since.elapsed() > Duration::from_secs(5)
    });
}

fn is_up(case: &Broken, pods: &[Value]) -> bool {
    let is_own = |pod: &&Value| pod["metadata"]["namespace"] == case.namespace && name(pod) != "bystander";
    let own = Vec::from_iter(pods.iter().filter(is_own));
    let is_ready = |pod: &&Value| {
        let mut conditions = items_if_any(&pod["status"]["conditions"]).iter();
        pod["status"]["phase"] == "Running"
            && !is_terminating(pod)
            && conditions.any(|own| own["type"] == "Ready" && own["status"] == "True")
    };
    // A change of strategy must get the new template to every pod, and not only leave the old ones running.
    let image = case.versions.last().unwrap().pointer("/spec/template/spec/containers/0/image");
    let is_current = |pod: &&Value| image.is_none_or(|image| pod["spec"]["containers"][0]["image"] == *image);
    own.len() == case.replicas && own.iter().all(is_ready) && own.iter().all(is_current)
}

fn break_all(plane: &Plane, cases: &[Broken]) {
    let api = &plane.api;
    let apply = |version: usize| {
        let objects = Vec::from_iter(cases.iter().filter_map(|case| case.versions.get(version).cloned()));
        plane.kubectl(&["apply", "-f", "-"], &list(&objects).to_string()).succeeded();
    };
    let of_kinds = |kinds: &'static [&str]| {
        cases.iter().flat_map(|case| &case.setting).filter(|object| kinds.contains(&text(&object["kind"]))).cloned()
    };
    api.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": PRIORITY_CLASS}, "value": 0}));
    api.create_all(of_kinds(&["Namespace", "Node"]));
    until("the default accounts", || items(&api.get("/api/v1/serviceaccounts")["items"]).len() >= cases.len() + 4);
    api.create_all(of_kinds(&["Pod"]));
    api.create_all(of_kinds(&["ResourceQuota", "LimitRange"]));
    until("the quotas to be counted", || {
        items(&api.get("/api/v1/resourcequotas")["items"]).iter().all(|quota| quota["status"]["used"].is_object())
    });
    apply(0);
    for case in cases.iter().filter(|case| case.versions[0]["kind"] == "CronJob") {
        plane.kubectl(&["create", "job", "app-1", "--from=cronjob/app", "-n", &case.namespace], "").succeeded();
    }
    wait_for_quiet(api);
    apply(1);
    for case in cases.iter().filter(|case| case.fault == Fault::Evicted) {
        let status = json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}});
        api.try_send("PATCH", &format!("{}/status", path(&case.versions[0])), Some(&status)).unwrap();
    }
    wait_for_quiet(api);
}

#[test]
fn each_broken_workload_is_named_with_its_cause_and_its_first_fix_brings_it_up() {
    let plane = Plane::start_with_accounts(&[]);
    let (api, cases) = (&plane.api, Vec::from_iter((0..sample(130, 36)).map(Broken::new)));
    let _running = (
        plane.scheduler(&json!({"podMaxBackoffSeconds": 1}), &[]),
        plane.controllers(CONTROLLERS, &[]),
        Kubelets::start(api),
    );
    break_all(&plane, &cases);
    let bystanders = || {
        Vec::from_iter(api.pods_of("bystander").iter().map(|pod| json!([pod["metadata"]["uid"], is_terminating(pod)])))
    };
    let (before, pods, output) = (bystanders(), api.pods(), plane.berth(&["explain", "-A"], ""));
    assert_eq!((output.code, before.len()), (1, cases.len()));

    let (report, mut wrong, mut commands) = (output.json(), Vec::new(), Vec::new());
    for case in &cases {
        let kind = text(&case.versions[0]["kind"]);
        assert!(!is_up(case, &pods), "{:?} does not break a {kind}", case.fault);
        let named = (case.fault == Fault::Suspended)
            .then(|| plane.berth(&["explain", "job/app", "-n", &case.namespace], "").json());
        let is_own = |row: &&Value| {
            row["namespace"] == case.namespace && row["owner"]["kind"] == kind && row["owner"]["name"] == "app"
        };
        let row = items(&named.as_ref().unwrap_or(&report)["workloads"]).iter().find(is_own).unwrap_or(&Value::Null);
        match (row["cause"].as_str(), row["fixes"][0]["command"].as_str()) {
            (Some(cause), Some(command)) if row["code"] == case.code && cause.contains(case.words) => {
                commands.push(command.to_owned());
            }
            _ => wrong.push(format!("{:?} {kind}: {} {} {}", case.fault, row["code"], row["cause"], row["fixes"][0])),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    let folder = tools::path("kubectl").parent().unwrap().to_owned();
    for command in &commands {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", command])
            .env("PATH", &folder)
            .env("HOME", plane.folder.path())
            .env("KUBECONFIG", &plane.kubeconfig);
        let output = run(&mut shell, "");
        assert_eq!(output.code, 0, "{command}\n{}", output.stderr);
    }
    let started = Instant::now();
    until("every workload to come up", || {
        let pods = api.pods();
        let down = cases.iter().zip(&commands).filter(|(case, _)| !is_up(case, &pods));
        let down = Vec::from_iter(down.map(|(case, command)| format!("{:?}: {command}", case.fault)));
        assert!(started.elapsed() < Duration::from_secs(200), "still down after\n{}", down.join("\n"));
        down.is_empty()
    });
    assert_eq!(bystanders(), before);
    until("explain to find nothing", || plane.berth(&["explain", "-A"], "").code == 0);
    println!("{} broken workloads were each named with their cause, and brought up by their first fix", cases.len());
}

#[test]
fn a_refusal_that_only_an_event_tells_of_is_passed_on_and_a_caller_who_may_read_no_events_still_hears_of_the_shortfall()
{
    let plane = Plane::start();
    let api = &plane.api;
    let policy = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: never}, spec: {
        matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
        validations: [{expression: 'false', messageExpression: \"'no such value as ' + object.spec.containers[0].env[0].value\"}]}}";
    let binding =
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: never},
        spec: {policyName: never, validationActions: [Deny]}}";
    api.create_all([policy, binding].map(yaml));
    api.create(&node("a", json!({}), &[]));
    let spec = json!({"containers": [container(json!({"env": [{"name": "TOKEN", "value": "hunter2-planted"}]}))]});
    let probe = pod("probe", spec.clone());
    until("the policy", || api.try_send("POST", "/api/v1/namespaces/default/pods?dryRun=All", Some(&probe)).is_err());
    let _controllers = plane.controllers(CONTROLLERS, &[]);
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig]);
    for kind in ["StatefulSet", "DaemonSet", "Job"] {
        let reference = format!("{kind}/app");
        api.create(&workload(kind, "app", 1, spec.clone()));
        let asked: [&dyn Fn() -> _; 2] = [&|| plane.berth(&["explain", &reference], ""), &|| {
            berth(&["explain", &reference, "-o", "json", "--remote", &server.url()], "")
        }];
        for ask in asked {
            let output =
                eventually("the event", || Some(ask()).filter(|output| output.stdout.contains("no such value")));
            assert_mentions(&finding(&output.json(), "pods-not-created"), &[kind, "ValidatingAdmissionPolicy"]);
            assert!(output.code == 1 && !output.stdout.contains("hunter2"), "{output:?}");
        }
    }
    let snapshot = plane.berth(&["snapshot"], "").succeeded().stdout;
    let saved = berth(&["explain", "sts/app", "-o", "json", "--from", "-"], &snapshot);
    assert_mentions(&finding(&saved.json(), "pods-not-created"), &["AdmissionPolicy"]);
    assert!(!snapshot.contains("hunter2"));

    let role = ["create", "clusterrole", "few", "--verb=list", "--resource=nodes,pods,statefulsets.apps"];
    plane.kubectl(&role, "").succeeded();
    plane.kubectl(&["create", "clusterrolebinding", "few", "--clusterrole=few", "--user=few"], "").succeeded();
    let output =
        eventually("the role", || Some(plane.berth(&["explain", "--as", "few"], "")).filter(|output| output.code != 2));
    assert_mentions(&finding(&output.json(), "pods-not-created"), &["StatefulSet/default/app", "lacks 1 pod"]);
    assert_eq!(output.code, 1);
}
