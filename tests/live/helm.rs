//! `--chart`, with the real helm, on a chart whose components fall back on `global.tolerations`.

use serde_json::{Value, json};

use crate::support::berth::{Server, command, finding, findings};
use crate::support::objects::{list, node, pod, running};
use crate::support::plane::Plane;
use crate::support::process::{Folder, Output, run};
use crate::support::{items, merged, text, tools, until, yaml};

const CHART: &str = "tests/data/chart";
const SPOT: &str = "[{key: spot, operator: Exists}]";

fn check(values: &[&str], flags: &[&str]) -> Output {
    let folder = Folder::new();
    let cluster =
        folder.write("cluster.json", list(&[node("a", json!({}), &["dedicated=app:NoSchedule"])]).to_string());
    let mut berth = command();
    berth
        .env("HELM_BIN", tools::path("helm"))
        .args(["check", "--from", &cluster, "--chart", CHART, "-o", "json"])
        .args(flags);
    for (index, text) in values.iter().enumerate() {
        berth.args(["--values", &folder.write(&format!("values-{index}.yaml"), text)]);
    }
    run(&mut berth, "")
}

fn verdicts(report: &Value) -> Vec<(&str, &str)> {
    items(&report["workloads"]).iter().map(|workload| (text(&workload["source"]), text(&workload["verdict"]))).collect()
}

const GLOBAL: &str = "global: {tolerations: [{key: dedicated, value: app}]}";

#[test]
fn a_global_list_reaches_every_workload_and_hook() {
    let report = check(&[GLOBAL], &[]).succeeded().json();
    assert_eq!(verdicts(&report), [("platform/templates/api.yaml", "fits"), ("platform/templates/job.yaml", "fits")]);
}

#[test]
fn a_components_list_replaces_the_global_one() {
    let output = check(&[GLOBAL, &format!("configuration: {{jobDeployment: {{tolerations: {SPOT}}}}}")], &[]);
    let report = output.json();
    assert_eq!((output.code, verdicts(&report)[1]), (1, ("platform/templates/job.yaml", "unschedulable")));
    let message = finding(&report, "toleration-not-received");
    for part in
        ["global.tolerations in", "values-0.yaml", "configuration.jobDeployment.tolerations in", "values-1.yaml"]
    {
        assert!(message.contains(part), "{message}");
    }
    assert_eq!(findings(&report, "toleration-not-received")[0]["file"], "platform/templates/job.yaml");
}

#[test]
fn a_later_file_or_a_set_flag_replaces_an_earlier_list() {
    for (values, flags, winner) in [
        (&[GLOBAL, &format!("global: {{tolerations: {SPOT}}}")][..], &[][..], "values-1.yaml replaces"),
        (&[GLOBAL, "global: {tolerations: []}"], &[], "values-1.yaml replaces"),
        (&[GLOBAL], &["--set", "global.tolerations[0].key=spot"], "--set replaces"),
    ] {
        let report = check(values, flags).json();
        let message = text(&findings(&report, "toleration-not-received")[0]["message"]);
        assert!(
            message.contains("values-0.yaml tolerates dedicated=app:NoSchedule") && message.contains(winner),
            "{message}"
        );
    }
}

#[test]
fn a_list_for_pods_made_at_run_time_is_checked_on_its_own() {
    let route = |value: &str| {
        check(
            &[
                GLOBAL,
                &format!(
                    "configuration:\n  dataServiceRouteDeployment:\n    tolerations:\n      - {{key: dedicated, value: {value}, effect: NoSchedule}}\n"
                ),
            ],
            &[],
        )
    };
    let right = route("app").succeeded().json();
    assert!(finding(&right, "unrendered-tolerations").contains("could enter 1 of 1 node"));
    let wrong = route("apps");
    assert_eq!(wrong.code, 1);
    assert!(
        finding(&wrong.json(), "unrendered-tolerations")
            .starts_with("Values/configuration.dataServiceRouteDeployment.tolerations")
    );
    assert_eq!(findings(&wrong.json(), "near-miss-toleration")[0]["line"], 4);
}

#[test]
fn a_boolean_from_set_is_an_error_in_its_template_and_helms_own_errors_come_through() {
    let report = check(&[], &["--set", "global.tolerations[0].key=a,global.tolerations[0].value=true"]).json();
    assert_eq!(findings(&report, "wrong-type")[0]["source"], "platform/templates/api.yaml");
    check(&["not: [yaml"], &[]).refused(&["helm template failed"]);
}

/// A chart whose one pod is named after the version, and after whether the cluster serves a custom kind.
fn capable_chart(folder: &Folder) -> String {
    std::fs::create_dir_all(folder.path().join("chart/templates")).unwrap();
    folder.write("chart/Chart.yaml", "{apiVersion: v2, name: probe, version: 0.0.0}");
    let name = r#"v{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has `example.com/v1/Widget` }}"#;
    folder.write("chart/templates/pod.yaml", pod(name, json!({})).to_string());
    folder.file("chart")
}

#[test]
fn a_chart_is_rendered_for_the_version_and_apis_of_every_source() {
    let (plane, folder) = (Plane::start(), Folder::new());
    let chart = capable_chart(&folder);
    let rendered = |source: &[&str]| {
        let mut berth = command();
        berth.env("HELM_BIN", tools::path("helm")).args(["check", "--chart", &chart, "-o", "json"]).args(source);
        text(&run(&mut berth, "").json()["workloads"][0]["name"]).to_owned()
    };
    let old_node =
        merged(node("a", json!({}), &[]), &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.4-eks-2d5f260"}}}));
    let definition = yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, \
         scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    plane.api.create(&old_node);
    let (live, server) = (["--kubeconfig", &plane.kubeconfig], Server::ready(&["--kubeconfig", &plane.kubeconfig]));
    assert_eq!([rendered(&live), rendered(&["--remote", &server.url()])], ["v34-false"; 2]);
    plane.api.create(&definition);
    until("the kind to be served", || {
        rendered(&live) == "v34-true" && rendered(&["--remote", &server.url()]) == "v34-true"
    });
    let snapshot = folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    assert_eq!(rendered(&["--from", &snapshot]), "v34-true");
    assert_eq!(rendered(&["--from", &snapshot, "--kube-version", "1.30"]), "v30-true");
    assert_eq!(
        rendered(&["--from", &folder.write("dump.json", list(&[old_node, definition]).to_string())]),
        "v31-true"
    );
    assert_eq!(rendered(&["--demo"]), "v34-false");
}

#[test]
fn a_release_that_is_deployed_is_rendered_as_an_upgrade() {
    let (folder, probe) = (Folder::new(), pod("probe", json!({})));
    let chart = capable_chart(&folder);
    folder.write(
        "chart/templates/pod.yaml",
        format!("{probe}\n---\n{}", pod("upgrade-{{ .Release.IsUpgrade }}", json!({}))),
    );
    for (other, expected) in [("other", "upgrade-false"), ("probe", "upgrade-true")] {
        let cluster = folder
            .write("cluster.json", list(&[node("a", json!({}), &[]), running(other, "a", json!({}))]).to_string());
        let mut berth = command();
        berth.env("HELM_BIN", tools::path("helm")).args(["check", "--chart", &chart, "-o", "json", "--from", &cluster]);
        assert_eq!(run(&mut berth, "").json()["workloads"][1]["name"], expected);
    }
}

#[test]
fn sarif_names_a_template_by_its_path_in_the_repository() {
    let folder = Folder::new();
    folder.write("charts/web-chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    folder.write("charts/web-chart/templates/pod.yaml", pod("p", json!({"nodeSelector": {"no": "node"}})).to_string());
    let mut berth = command();
    berth.current_dir(folder.path()).env("PATH", tools::path("helm").parent().unwrap());
    let log = run(berth.args(["check", "--demo", "--chart", "charts/web-chart", "-o", "sarif"]), "").json();
    let place = &log["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "charts/web-chart/templates/pod.yaml");
}

#[test]
fn no_output_repeats_a_set_value() {
    let folder = Folder::new();
    folder.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let template = r#"{{ if .Values.bad }}{{ fail (print "weak password " .Values.bad) }}{{ end }}
apiVersion: v1
kind: Pod
metadata: {name: web, annotations: {key: "{{ .Values.key }}"}}
spec: {tolerations: [{operator: Exists}], containers: [{name: app, image: "app:{{ .Values.key }}", resources: {requests: {cpu: 999}}}]}
"#;
    folder.write("chart/templates/web.yaml", template);
    for (set, status) in [("key=MARKER", 1), ("bad=MARKER", 2), ("key=pass,MARKER", 2)] {
        for format in ["wide", "json", "sarif", "html", "markdown"] {
            let flags = ["check", "--demo", "--chart", &folder.file("chart"), "--set", set, "-o", format];
            let output = run(command().env("HELM_BIN", tools::path("helm")).args(flags), "");
            assert!(output.code == status && !format!("{output:?}").contains("MARKER"), "{output:#?}");
        }
    }
}
