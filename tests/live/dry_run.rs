//! What Berth learns from dry runs on a real API server, and what it says where it cannot make them.

use serde_json::{Value, json};

use crate::support::api::path;
use crate::support::berth::{
    Server, assert_mentions, berth, command, evictions, finding, findings, outcomes, unchecked_rules,
};
use crate::support::governed::*;
use crate::support::kubelet::Kubelets;
use crate::support::objects::*;
use crate::support::process::{Folder, Output, run};
use crate::support::text_if_any;
use crate::support::{items, merged, text, tools, until};

fn with_nodes() -> Governed {
    let governed = Governed::start();
    governed.plane.api.create_all([node("a", json!({"pool": "old"}), &[]), node("b", json!({}), &[])]);
    governed
}

fn image(name: &str) -> Value {
    json!({"containers": [container(json!({"image": name}))]})
}

fn secretive() -> Value {
    json!({"containers": [container(json!({"env": [{"name": "PASSWORD", "value": "MARKER"}], "args": ["MARKER"]}))]})
}

fn await_pods(governed: &Governed, app: &str, count: usize) {
    until(&format!("the pods of {app}"), || {
        governed.plane.api.pods_of(app).iter().filter(|pod| pod["status"]["phase"] == "Running").count() == count
    });
}

#[test]
fn the_api_servers_answer_is_the_verdict() {
    let governed = with_nodes();
    a_refusal_is_in_the_servers_words_at_the_manifests_line(&governed);
    the_pod_that_comes_back_is_the_one_that_is_placed(&governed);
    what_the_input_creates_first_is_no_refusal(&governed);
    an_update_is_what_kubectl_would_send(&governed);
    what_cannot_be_asked_is_said_once_and_modelled(&governed);
    a_runbook_is_for_the_cluster_that_it_names(&governed);
    a_policy_that_reads_what_the_dry_run_lacks_is_unknown(&governed);
    governed.assert_berth_stored_nothing();
}

fn a_policy_that_reads_what_the_dry_run_lacks_is_unknown(governed: &Governed) {
    let verdict = |objects: &[Value]| text(&governed.check(objects, &[]).json()["workloads"][0]["verdict"]).to_owned();
    let generated =
        merged(workload("Job", "x", 1, json!({})), &json!({"metadata": {"name": null, "generateName": "x-"}}));
    assert_eq!(verdict(&[generated]), "fits");

    let web = |spec: Value| deployment("web", 1, spec);
    let with_account = vec![service_account("runner"), web(json!({"serviceAccountName": "runner"}))];
    let in_new_namespace = vec![labelled_namespace("newer", json!({})), in_namespace("newer", web(json!({})))];
    for (index, (expression, input)) in [
        ("object.spec.serviceAccountName == 'default'", &with_account),
        ("object.spec.serviceAccountName != 'default'", &with_account),
        ("namespaceObject.metadata.name != 'newer'", &in_new_namespace),
        ("request.namespace == 'newer'", &in_new_namespace),
        ("request.dryRun", &vec![web(json!({}))]),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("reads-{index}");
        let objects = policy(&name, "pods", &format!("object.metadata.labels.app != 'probe' && {expression}"), "no");
        governed.plane.api.create_all(objects.clone());
        let is_in_force =
            || governed.try_pod(&pod("probe", json!({}))).is_err_and(|error| error.to_string().contains(&name));
        until("the policy to take effect", is_in_force);
        assert_eq!(verdict(input), "unknown", "{expression}");
        governed.plane.api.delete(&objects[1]);
        until("the policy to end", || !is_in_force());
    }
}

fn a_refusal_is_in_the_servers_words_at_the_manifests_line(governed: &Governed) {
    let manifest = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n  template:\n    \
        metadata: {labels: {app: web}}\n    spec:\n      containers:\n      - name: app\n        image: app:latest\n";
    let check = |manifest: &str, flags: &[&str]| {
        governed.plane.berth(&[&["check", "-f", "-"], flags].concat(), manifest).json()
    };
    let report = check(manifest, &[]);
    assert_mentions(
        &finding(&report, "pod-refused"),
        &["ValidatingAdmissionPolicy 'pinned-images'", "pin the image's tag"],
    );
    assert_eq!((outcomes(&report), &findings(&report, "pod-refused")[0]["line"]), (vec![("invalid", 0)], &json!(8)));
    assert_eq!(report["dryRun"], json!({"asked": true, "objects": 1, "pods": 1}));

    let report = check(&format!("{manifest}        imagePullPolicy: Sometimes\n"), &[]);
    assert_mentions(&finding(&report, "invalid-field"), &["the API server refuses it", "Unsupported value"]);
    assert_eq!(findings(&report, "invalid-field")[0]["line"], 12);
    assert_mentions(
        &finding(&check(&format!("{manifest}        imagee: x\n"), &[]), "invalid-field"),
        &["unknown field"],
    );

    let unasked = check(manifest, &["--no-dry-run"]);
    assert_eq!((outcomes(&unasked), unchecked_rules(&unasked)), (vec![("unknown", 1)], vec!["AdmissionPolicy"]));
    assert_eq!(unasked["dryRun"], json!({"asked": false, "reason": "--no-dry-run was given", "objects": 0, "pods": 0}));
    let before = governed.requests_of("berth/").len();
    let server = Server::ready(&["--kubeconfig", &governed.plane.kubeconfig]);
    let served = berth(&["check", "-f", "-", "--remote", &server.url(), "-o", "json"], manifest).json();
    assert_eq!((&served["workloads"], governed.requests_of("berth/").len()), (&unasked["workloads"], before));

    governed.add_namespace(&labelled_namespace("denied", json!({"deny": "on"})));
    let output = governed.check(&[in_namespace("denied", deployment("web", 1, secretive()))], &[]);
    assert_mentions(&finding(&output.json(), "pod-refused"), &["deny.example.com", "PASSWORD"]);
    assert!(!output.stdout.contains("MARKER"), "{}", output.stdout);
}

fn the_pod_that_comes_back_is_the_one_that_is_placed(governed: &Governed) {
    governed.add_namespace(&labelled_namespace("mesh", json!({"inject": "on"})));
    let web = |namespace: &str| in_namespace(namespace, deployment("web", 6, cpu("1")));
    let report = governed.check(&[web("mesh")], &[]).json();
    assert_eq!(outcomes(&report), [("partial", 4)]);
    assert_mentions(&finding(&report, "injected"), &["the container proxy"]);
    let mended = crate::support::fixed(web("mesh"), &report["workloads"][0]["fixes"][0]).unwrap();
    assert_eq!(
        governed.check(&[mended], &[]).json()["workloads"][0]["placeable"],
        report["workloads"][0]["fixes"][0]["placeable"]
    );
    assert_eq!(outcomes(&governed.check(&[web("default")], &[]).json()), [("fits", 6)]);

    let new_namespace = labelled_namespace("new-mesh", json!({"inject": "on"}));
    assert_eq!(outcomes(&governed.check(&[new_namespace.clone(), web("new-mesh")], &[]).json()), [("partial", 4)]);
    let annotated = merged(new_namespace, &json!({"metadata": {"annotations": {"linkerd.io/inject": "enabled"}}}));
    let small = in_namespace("new-mesh", deployment("web", 1, json!({})));
    assert_eq!(unchecked_rules(&governed.check(&[annotated, small], &[]).json()), ["AdmissionWebhook"]);
}

fn what_the_input_creates_first_is_no_refusal(governed: &Governed) {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "gadgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]},
    });
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "one"}});
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 10});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": "MARKER"}});
    let web = deployment("web", 2, json!({"serviceAccountName": "runner", "priorityClassName": "high"}));
    for namespace in ["default", "fresh"] {
        let namespaced = [service_account("runner"), gadget.clone(), secret.clone(), web.clone()]
            .map(|object| in_namespace(namespace, object));
        let release =
            [&[labelled_namespace(namespace, json!({})), class.clone(), definition.clone()], &namespaced[..]].concat();
        let report = governed.check(&release, &["--strict"]).succeeded().json();
        assert_eq!((outcomes(&report), &report["dryRun"]["reason"]), (vec![("fits", 2)], &Value::Null));
        let latest = in_namespace(
            namespace,
            deployment("web", 2, merged(image("app:latest"), &json!({"serviceAccountName": "runner"}))),
        );
        assert_eq!(
            outcomes(&governed.check(&[&release[..release.len() - 1], &[latest]].concat(), &[]).json()),
            [("invalid", 0)]
        );
    }
    assert_mentions(
        &finding(&governed.check(&[class, web.clone()], &[]).json(), "missing-reference"),
        &["serviceaccount \"runner\" not found"],
    );
    let plain = deployment("web", 1, json!({}));
    assert_mentions(
        &finding(&governed.check(&[gadget, plain.clone()], &[]).json(), "object-refused"),
        &["serves no Gadget"],
    );
    let elsewhere = [in_namespace("absent", plain)];
    assert_mentions(
        &finding(&governed.check(&elsewhere, &[]).json(), "missing-reference"),
        &["no namespace \"absent\""],
    );
    governed.check(&elsewhere, &["-n", "absent", "--create-namespace", "--strict"]).succeeded();

    governed.add_namespace(&enforcing("locked", "baseline"));
    let agent = in_namespace("locked", workload("DaemonSet", "agent", 0, json!({"hostNetwork": true})));
    assert_mentions(
        &finding(&governed.check(std::slice::from_ref(&agent), &[]).json(), "pod-refused"),
        &["host namespaces (hostNetwork=true)"],
    );
    governed.check(&[enforcing("locked", "privileged"), agent], &["--strict"]).succeeded();
}

/// Each pair is put to Berth, live and from a snapshot, and then to kubectl.
fn an_update_is_what_kubectl_would_send(governed: &Governed) {
    let plane = &governed.plane;
    let selecting = |pool: &str| merged(cpu("1500m"), &json!({"nodeSelector": {"pool": pool}}));
    let job = workload("Job", "migrate", 0, secretive());
    let set = merged(workload("StatefulSet", "db", 0, json!({})), &json!({"spec": {"serviceName": "db"}}));
    let volume = |source: Value| json!({"volumes": [merged(json!({"name": "data"}), &source)]});
    let first = [
        deployment("patched", 0, json!({})),
        deployment("unpinned", 0, selecting("old")),
        deployment("retyped", 0, volume(json!({"emptyDir": {}}))),
    ];
    governed.apply(&[&first[..], &[job.clone(), set.clone()]].concat()).succeeded();
    plane.api.patch(&first[0], &json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "old"}}}}}));
    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let recreate = json!({"spec": {"strategy": {"type": "Recreate"}}});
    for (update, placeable) in [
        (deployment("patched", 3, cpu("1500m")), Some(2)),
        (deployment("unpinned", 3, cpu("1500m")), Some(3)),
        (merged(deployment("retyped", 1, volume(json!({"configMap": {"name": "x"}}))), &recreate), Some(1)),
        (job.clone(), Some(0)),
        (upgraded(job), None),
        (merged(set, &json!({"spec": {"serviceName": "other"}})), None),
    ] {
        let offline = berth(&["check", "-f", "-", "--from", &snapshot, "-o", "json"], update.to_string());
        let real = plane.kubectl(&["apply", "--dry-run=server", "-o", "json", "-f", "-"], &update.to_string());
        assert_eq!(real.code == 0, placeable.is_some(), "{}", real.stderr);
        if placeable.is_some() {
            assert_eq!(real.json()["spec"]["template"]["spec"]["nodeSelector"]["pool"] == "old", placeable == Some(2));
        }
        for output in [governed.check(std::slice::from_ref(&update), &[]), offline] {
            let (report, row) = (output.json(), format!("{update}\n{}", output.stdout));
            let (verdict, count) = outcomes(&report)[0];
            assert!(placeable.map_or(verdict == "invalid", |wanted| verdict != "invalid" && count == wanted), "{row}");
            assert!(
                !output.stdout.contains("MARKER")
                    && findings(&report, "kept-by-apply").len() == usize::from(placeable == Some(2)),
                "{row}"
            );
        }
    }
}

fn what_cannot_be_asked_is_said_once_and_modelled(governed: &Governed) {
    governed.add_namespace(&labelled_namespace("stalled", json!({"slow": "on"})));
    let many =
        Vec::from_iter((0..40).map(|index| in_namespace("stalled", deployment(&format!("web{index}"), 1, json!({})))));
    let output = governed.check(&[&many[..], &[deployment("web", 1, json!({}))]].concat(), &[]).succeeded();
    let report = output.json();
    assert_eq!(outcomes(&report), [vec![("unknown", 1); 40], vec![("fits", 1)]].concat());
    assert_eq!(
        (text(&report["dryRun"]["reason"]), output.stdout.matches("no answer").count()),
        ("no answer came from the webhook slow.example.com", 1)
    );

    let reader = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]});
    governed.plane.api.create(&reader);
    governed
        .plane
        .kubectl(&["create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader"], "")
        .succeeded();
    let input = [deployment("web", 1, json!({})), in_namespace("locked", pod("host", json!({"hostPID": true})))];
    let report = crate::support::eventually("the binding", || {
        Some(governed.check(&input, &["--as", "reader"])).filter(|output| output.code < 2)
    })
    .json();
    assert_eq!(
        (outcomes(&report), unchecked_rules(&report)),
        (vec![("unknown", 1), ("invalid", 0)], vec!["AdmissionPolicy"])
    );
    assert_eq!(
        report["dryRun"],
        json!({"asked": false, "reason": "you may not write deployments, write pods", "objects": 0, "pods": 0})
    );
}

fn a_runbook_is_for_the_cluster_that_it_names(governed: &Governed) {
    let (plane, folder) = (&governed.plane, Folder::new());
    let plan = |runbook: String| plane.berth(&["whatif", "plan", "-"], runbook);
    let file = |name: &str, objects: &[Value]| folder.write(name, list(objects).to_string());
    let latest = file("latest.json", &[deployment("web", 1, image("app:latest"))]);
    let output = plan(format!("kubectl --context admin apply -f {latest}"));
    assert!(output.code == 1 && output.stdout.contains("pin the image's tag"), "{output:#?}");
    plan(format!("kubectl cordon a\nkubectl --context prod apply -f {latest}"))
        .refused(&["<stdin>:2:", "--context prod"]);

    let objects = [labelled_namespace("later", json!({})), in_namespace("later", deployment("web", 1, json!({})))];
    let [namespace, web] = [file("namespace.json", &objects[..1]), file("web.json", &objects[1..])];
    let report = plan(format!("kubectl apply -f {namespace}\nkubectl apply -f {web}")).succeeded().json();
    assert_eq!((&report["exact"], &report["dryRun"]["pods"]), (&json!(true), &json!(1)));
    assert_eq!(plan(format!("kubectl apply -f {web},{namespace}")).json()["steps"][0]["status"], "blocked");
    assert_ne!(plane.kubectl(&["apply", "-f", &format!("{web},{namespace}")], "").code, 0);
}

#[test]
fn replacements_and_updates_are_asked_about_and_quota_that_they_free_is_no_refusal() {
    let governed = with_nodes();
    let (plane, api) = (&governed.plane, &governed.plane.api);
    let (_scheduler, _kubelets) = (plane.spawn_scheduler(&json!({}), &["--secure-port=0"]), Kubelets::start(api));
    governed.add_namespace(&labelled_namespace("tight", json!({"inject": "on"})));
    governed.add_namespace(&labelled_namespace("later", json!({})));
    let limit = api.create(&in_namespace("tight", quota("team", json!({"requests.cpu": "2"}))));
    until("the quota to be counted", || api.get(&path(&limit))["status"]["used"].is_object());
    let recreated = |cores: &str| {
        merged(
            in_namespace("tight", deployment("web", 2, cpu(cores))),
            &json!({"spec": {"strategy": {"type": "Recreate"}}}),
        )
    };
    let others = [in_namespace("later", deployment("old", 1, json!({}))), deployment("free", 1, json!({}))];
    governed.apply(&[&[recreated("500m")], &others[..]].concat()).succeeded();
    for (app, count) in [("web", 2), ("old", 1), ("free", 1)] {
        await_pods(&governed, app, count);
    }
    assert_eq!(
        outcomes(&governed.check(&[upgraded(recreated("500m"))], &["--strict"]).succeeded().json()),
        [("fits", 2)]
    );
    assert_eq!(outcomes(&governed.check(&[recreated("600m")], &[]).json()), [("partial", 1)]);

    api.patch(&labelled_namespace("later", json!({})), &json!({"metadata": {"labels": {"deny": "on"}}}));
    until("the label to count", || governed.try_pod(&in_namespace("later", pod("probe", json!({})))).is_err());
    api.create(&node("spare", json!({}), &[]));
    let drain = |flags: &[&str]| plane.berth(&[&["whatif", "drain", "a", "b"], flags].concat(), "").json();
    let outcomes_of = |report: &Value| {
        Vec::from_iter(evictions(report).iter().map(|row| format!("{} {}", &row[..3], row.rsplit(' ').next().unwrap())))
    };
    let (asked, mut expected) = (drain(&[]), ["fre rescheduled", "old stranded", "web rescheduled", "web rescheduled"]);
    let sorted = |report: &Value| std::collections::BTreeSet::from_iter(outcomes_of(report));
    assert_eq!((sorted(&asked), &asked["dryRun"]["pods"]), (expected.map(str::to_owned).into(), &json!(3)));
    assert!(
        items(&asked["evictions"]).iter().any(|eviction| text_if_any(&eviction["detail"]).contains("deny.example.com"))
    );
    expected[1] = "old rescheduled";
    assert_eq!(sorted(&drain(&["--no-dry-run"])), expected.map(str::to_owned).into());
    governed.assert_berth_stored_nothing();

    let old = api.pods_of("old").remove(0);
    api.delete(&old);
    until("the controller's report", || {
        api.get(&path(&others[0]))["status"]["conditions"].to_string().contains("ReplicaFailure")
    });
    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let report = berth(&["check", "-f", "-", "--from", &snapshot, "-o", "json"], others[0].to_string()).json();
    assert_mentions(&finding(&report, "pod-refused"), &["ReplicaFailure", "AdmissionWebhook"]);
}

const CHART: [(&str, &str); 5] = [
    (
        "templates/once.yaml",
        r#"{{ if .Values.migrates }}
apiVersion: batch/v1
kind: Job
metadata: {name: once-{{ .Release.Revision }}}
spec: {template: {spec: {serviceAccountName: keeper, restartPolicy: Never, containers: [{name: app, image: "app:{{ .Values.migrates }}"}]}}}
{{ end }}
---
{{ if .Values.keeper }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: keeper}}
{{ end }}"#,
    ),
    ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
    ("values.yaml", "{replicas: 1, account: ''}"),
    (
        "templates/web.yaml",
        r#"{{ $settings := lookup "v1" "ConfigMap" "default" "sizes" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "{{ dig "data" "cpu" "1" $settings }}"}}}]
      {{- if .Values.pinned }}
      nodeSelector: {pool: old}
      {{- end }}
"#,
    ),
    (
        "templates/hook.yaml",
        r#"{{ with .Values.account }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ . }}, annotations: {helm.sh/hook: pre-install}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {serviceAccountName: {{ . }}, restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}
{{ end }}"#,
    ),
];

#[test]
fn a_chart_is_rendered_with_the_values_and_lookups_that_helm_would_use() {
    let governed = with_nodes();
    let (plane, folder) = (&governed.plane, Folder::new());
    for (name, text) in CHART {
        folder.write(&format!("web/{name}"), text);
    }
    let chart = folder.file("web");
    let helm =
        |args: &[&str]| run(tools::command("helm").args(args).args([&chart, "--kubeconfig", &plane.kubeconfig]), "");
    let check = |flags: &[&str]| -> Output {
        let source = if flags.contains(&"--from") { vec![] } else { vec!["--kubeconfig", &plane.kubeconfig] };
        run(
            command()
                .env("HELM_BIN", tools::path("helm"))
                .args(["check", "--chart", &chart, "--release", "web", "-o", "json"])
                .args(source)
                .args(flags),
            "",
        )
    };
    let counts = |flags: &[&str]| {
        let row = check(flags).json()["workloads"][0].take();
        (row["placeable"].as_u64().unwrap(), row["replicas"].as_u64().unwrap())
    };

    // Hooks of one weight run in order of name, and the Job is called migrate.
    for (account, is_in_time) in [("zeta", false), ("alpha", true)] {
        governed.add_namespace(&labelled_namespace(account, json!({})));
        let flags = ["--set", &format!("account={account}"), "-n", account];
        assert_eq!(check(&flags).code == 0, is_in_time, "{account}");
        helm(&[&["install", "--timeout=3s"], &flags[..], &["web"]].concat());
        assert_eq!(
            items(&plane.api.get(&format!("/api/v1/namespaces/{account}/pods"))["items"]).len(),
            usize::from(is_in_time)
        );
    }

    helm(&["install", "--set", "replicas=6,pinned=true", "web"]).succeeded();
    let written = governed
        .requests_of("helm")
        .into_iter()
        .filter(|request| !request.starts_with("get") && !request.starts_with("list"))
        .count();
    assert_eq!(counts(&[]), (4, 6));
    assert_eq!([counts(&["--reset-values"]), counts(&["--set", "replicas=7"])], [(1, 1), (7, 7)]);
    assert_eq!(counts(&["--reuse-values", "--set", "replicas=7"]), (4, 7));
    plane.api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sizes", "namespace": "default"}, "data": {"cpu": "3"}}));
    assert_eq!(counts(&[]), (1, 6));
    let requests = governed
        .requests_of("helm")
        .into_iter()
        .filter(|request| !request.starts_with("get") && !request.starts_with("list"));
    assert!(
        written > 0
            && requests.skip(written).all(|request| request.contains("dryRun=All") && !request.contains("/secrets"))
    );
    governed.assert_berth_stored_nothing();

    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let offline = check(&["--from", &snapshot]).json();
    assert_eq!(unchecked_rules(&offline).iter().filter(|rule| **rule == "Unrendered").count(), 3, "{offline:#}");

    // Each is put to Berth, and then to helm.
    governed.add_namespace(&labelled_namespace("next", json!({})));
    let upgrade = |values: &str, more: &[&str]| {
        let flags = [&["-n", "next", "--set", values], more].concat();
        (check(&flags), helm(&[&["upgrade", "--install"], &flags[..], &["web"]].concat()).code == 0)
    };
    for values in ["replicas=0,migrates=1,keeper=true", "replicas=0,migrates=2,keeper=true"] {
        let (output, is_upgraded) = upgrade(values, &[]);
        assert!(output.code == 0 && is_upgraded, "{}", output.stdout);
    }
    let (output, _) = upgrade("replicas=0,migrates=3", &[]);
    assert_mentions(&finding(&output.json(), "missing-reference"), &["once-3", "keeper"]);
    assert!(plane.api.try_get_text("/api/v1/namespaces/next/serviceaccounts/keeper").is_err());
    plane.kubectl(&["scale", "-n", "next", "deploy/web", "--replicas=1"], "").succeeded();
    for flags in [&[][..], &["--force-conflicts"]] {
        let (output, is_upgraded) = upgrade("replicas=0", flags);
        assert_eq!((output.code == 0, is_upgraded), (!flags.is_empty(), !flags.is_empty()), "{}", output.stdout);
    }
    plane.api.create(&in_namespace("next", service_account("keeper")));
    let (output, is_upgraded) = upgrade("replicas=0,keeper=true", &[]);
    assert!(!is_upgraded && finding(&output.json(), "object-refused").contains("ownership"));
}
