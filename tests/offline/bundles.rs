//! Support bundles, as folders and as archives.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::berth::{assert_mentions, berth, outcomes, unchecked_rules};
use crate::support::merged;
use crate::support::objects::*;
use crate::support::process::{Folder, Output};

type Files = Vec<(&'static str, String)>;

fn typed(kind: &str, objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": format!("{kind}List"), "items": objects}).to_string()
}

fn troubleshoot() -> Files {
    let secret = json!({"containers": [container(json!({"env": [{"name": "PASSWORD", "value": "***HIDDEN***"}], "resources": {"requests": {"cpu": "3"}}}))]});
    vec![
        ("b/cluster-resources/nodes.json", typed("Node", &[node("a", json!({}), &[])])),
        ("b/cluster-resources/namespaces.json", typed("Namespace", &[namespace("default", json!({}))])),
        ("b/cluster-resources/pods/default.json", typed("Pod", &[running("big", "a", secret)])),
        (
            "b/cluster-resources/resources.json",
            r#"[{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod"}]}]"#.to_owned(),
        ),
        (
            "b/cluster-resources/custom-resources/things/default.yaml",
            "- kind: Thing\n  apiVersion: a.example/v1\n  token: ***HIDDEN***\n".to_owned(),
        ),
        ("b/cluster-resources/pods/logs/default/big/app.log", "kind: Pod {".to_owned()),
        ("b/cluster-resources/ingress-errors.json", String::new()),
        ("b/analysis.json", "[{\"name\": ".to_owned()),
    ]
}

fn folder_of(files: &Files) -> Folder {
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(name, text);
    }
    folder
}

/// Asks whether two pods of 1 cpu fit.
fn ask(path: &str) -> Output {
    berth(&["check", "-f", "-", "-o", "json", "--from", path], deployment("web", 2, cpu("1")).to_string())
}

fn on_files(files: &Files) -> Output {
    ask(&folder_of(files).file("b"))
}

fn with(mut files: Files, name: &'static str, text: &str) -> Files {
    files.retain(|(other, _)| *other != name);
    files.push((name, text.to_owned()));
    files
}

#[test]
fn a_troubleshoot_bundle_loads_as_a_folder_a_tarball_or_a_zip_file_and_the_other_files_are_counted() {
    let (files, folder) = (troubleshoot(), folder_of(&troubleshoot()));
    let mut tarball = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    tarball.append_dir_all("b", folder.file("b")).unwrap();
    let tarball = tarball.into_inner().unwrap().finish().unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in &files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let zip = zip.finish().unwrap().into_inner();
    for path in [folder.file("b"), folder.write("b.tar.gz", &tarball), folder.write("b.zip", &zip)] {
        let output = ask(&path);
        assert_eq!(
            (outcomes(&output.json()), unchecked_rules(&output.json())),
            (vec![("partial", 1)], vec![]),
            "{path}"
        );
        assert_mentions(&output.stderr, &["skipped 5 files"]);
    }
    ask(&folder.write("cut.tar.gz", &tarball[..tarball.len() - 4])).refused(&["cut.tar.gz"]);
    ask(&folder.write("cut.zip", &zip[..zip.len() / 2])).refused(&["cut.zip"]);
}

#[test]
fn a_file_that_might_have_held_nodes_or_pods_is_an_error() {
    let pods = typed("Pod", &[running("big", "a", cpu("3"))]);
    for (name, text) in [
        ("b/cluster-resources/pods/default.json", &pods[..pods.len() / 2]),
        ("b/cluster-resources/pods/default.json", ""),
        ("b/cluster-resources/pods/shop.json", r#"{"error": "forbidden"}"#),
        ("b/extra/more.json", r#"{"kind": "PodList", "items": [{"#),
    ] {
        on_files(&with(troubleshoot(), name, text)).refused(&[name]);
    }
    let nameless = typed("Node", &[node("***HIDDEN***", json!({}), &[])]);
    on_files(&with(troubleshoot(), "b/cluster-resources/nodes.json", &nameless)).refused(&["redacted"]);
}

#[test]
fn what_a_bundle_has_left_out_or_redacted_is_never_taken_to_fit() {
    let roomy = || with(troubleshoot(), "b/cluster-resources/pods/default.json", &typed("Pod", &[]));
    assert_eq!(outcomes(&on_files(&roomy()).json()), [("fits", 2)]);
    let namespaces = typed("Namespace", &["default", "shop"].map(|name| namespace(name, json!({}))));
    let partial = with(roomy(), "b/cluster-resources/namespaces.json", &namespaces);
    let report = on_files(&partial).json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 2)], vec!["Pods"]));
    let folder = folder_of(&partial);
    let snapshot = berth(&["snapshot", "--from", &folder.file("b")], "").succeeded().stdout;
    assert_eq!(ask(&folder.write("snapshot.json", snapshot)).json()["workloads"], report["workloads"]);

    let hidden = typed("Pod", &[running("p", "a", json!({"nodeSelector": {"ip": "***HIDDEN***"}}))]);
    let report = on_files(&with(roomy(), "b/cluster-resources/pods/default.json", &hidden)).json();
    assert_eq!((outcomes(&report)[0].1, unchecked_rules(&report)), (0, vec!["Unreadable"]));
}

#[test]
fn ranchers_null_is_read_as_empty_and_must_gather_is_known_to_be_partial() {
    let yaml =
        |kind_items: &str| format!("apiVersion: v1\nitems:\n{kind_items}kind: List\nmetadata:\n  continue: \"null\"\n");
    let node_item = "- apiVersion: v1\n  kind: Node\n  metadata:\n    name: a\n  spec:\n    taints: \"null\"\n  status:\n    allocatable: {cpu: 4, pods: 9}\n";
    let pod_item = "- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: p\n  spec:\n    nodeName: \"null\"\n    priorityClassName: \"null\"\n    containers: [{name: a}]\n";
    let rancher = vec![
        ("b/yamls/cluster/v1/nodes.yaml", yaml(node_item)),
        ("b/yamls/namespaced/default/v1/pods.yaml", yaml(pod_item)),
        ("b/metadata.yaml", "projectnamespaceuuid: x\n".to_owned()),
    ];
    assert_eq!(outcomes(&on_files(&rancher).json()), [("fits", 2)]);
    let explained = berth(&["explain", "-o", "json", "--from", &folder_of(&rancher).file("b")], "").json();
    assert_eq!(explained["workloads"][0]["name"], "p");

    let tiny = merged(running("p", "a", json!({})), &json!({"metadata": {"namespace": "openshift-dns"}}));
    let must_gather = vec![
        ("b/image/cluster-scoped-resources/core/nodes/a.yaml", node("a", json!({}), &[]).to_string()),
        ("b/image/namespaces/openshift-dns/pods/p/p.yaml", tiny.to_string()),
        ("b/image/etcd_info/member_list.json", "{\"members\": []}".to_owned()),
    ];
    assert_eq!(unchecked_rules(&on_files(&must_gather).json()), ["Pods"]);
}
