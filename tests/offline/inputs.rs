//! Files as people save them, and files that are something else.

use serde_json::{Value, json};

use crate::support::berth::berth;
use crate::support::objects::*;
use crate::support::process::{Folder, Output};
use crate::support::{items, merged};

fn nodes() -> [Value; 2] {
    [node("a", json!({"gpu": "true"}), &["k=v:NoSchedule"]), node("b", json!({"gpu": "no"}), &[])]
}

fn pods() -> [Value; 2] {
    [pod("p", json!({"nodeSelector": {"gpu": "true"}})), pod("q", json!({"nodeSelector": {"gpu": "no"}}))]
}

fn forms(objects: &[Value]) -> Vec<(&'static str, Vec<u8>)> {
    let as_yaml = |value: &Value| serde_saphyr::to_string(value).unwrap();
    let joined =
        |each: &dyn Fn(&Value) -> String, between: &str| objects.iter().map(each).collect::<Vec<_>>().join(between);
    let documents = joined(&as_yaml, "---\n");
    let bare: Vec<Value> =
        objects.iter().map(|object| merged(object.clone(), &json!({"kind": null, "apiVersion": null}))).collect();
    let typed_list = json!({"kind": format!("{}List", objects[0]["kind"].as_str().unwrap()), "items": bare});
    let utf16 = |unit: fn(u16) -> [u8; 2], mark: &str| {
        format!("{mark}{}", documents.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
    };
    let texts = [
        ("documents", documents.clone()),
        ("empty documents", format!("---\n# nothing\n---\n{documents}---\n...\n")),
        (
            "other kinds",
            format!(
                "{documents}---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{t: '{{{{ .Values.x }}}}'}}}}"
            ),
        ),
        ("CRLF and BOM", format!("\u{feff}{}", documents.replace('\n', "\r\n"))),
        ("files joined", joined(&|object| format!("\u{feff}{}", as_yaml(object)), "---\n")),
        ("helm's preamble", format!("Pulled: charts.invalid/web:1.0.0\nDigest: sha256:00\n---\n{documents}")),
        (
            "comments with no space before them",
            joined(&|object| format!("{}x: \"x\"# one\ny: ['#',# two\n  z]# three\n", as_yaml(object)), "---\n"),
        ),
        ("YAML list", as_yaml(&list(objects))),
        ("nested list", list(&[list(objects)]).to_string()),
        ("typed list", typed_list.to_string()),
        ("typed YAML list", as_yaml(&typed_list)),
        ("no kinds at all", json!({"items": bare}).to_string()),
        ("array", json!(objects).to_string()),
        ("JSON stream", joined(&|object| format!("{object:#}").replace("  ", "\t"), "\n")),
        ("JSON documents", joined(&Value::to_string, "\n---\n")),
        ("flow style", joined(&|object| object.to_string().replace("\"kind\":", "kind: "), "\n---\n")),
    ];
    let encoded = [
        ("UTF-16 LE", utf16(u16::to_le_bytes, "\u{feff}")),
        ("UTF-16 BE", utf16(u16::to_be_bytes, "\u{feff}")),
        ("Latin-1 in a comment", [b"# caf\xe9\n", documents.as_bytes()].concat()),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(encoded).collect()
}

fn check(cluster: impl AsRef<[u8]>, input: impl AsRef<[u8]>) -> Output {
    let folder = Folder::new();
    berth(
        &[
            "check",
            "--from",
            &folder.write("cluster.yaml", cluster),
            "-f",
            &folder.write("input.yaml", input),
            "--nodes",
            "-o",
            "json",
        ],
        "",
    )
}

fn answers(output: &Output) -> Vec<Value> {
    items(&output.json()["workloads"])
        .iter()
        .map(|workload| json!([workload["name"], workload["verdict"], workload["nodes"]]))
        .collect()
}

#[test]
fn every_form_of_a_file_gives_the_clean_files_result() {
    let (cluster, input) = (list(&nodes()).to_string(), list(&pods()).to_string());
    let clean = answers(&check(&cluster, &input));
    assert_eq!((&clean[0][1], &clean[1][1]), (&json!("unschedulable"), &json!("fits")));
    for (form, bytes) in forms(&nodes()) {
        assert_eq!(answers(&check(bytes, &input)), clean, "cluster: {form}");
    }
    for (form, bytes) in forms(&pods()) {
        assert_eq!(answers(&check(&cluster, bytes)), clean, "input: {form}");
    }

    let anchored = "kind: List\nitems:\n- &p {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: &s {containers: [{name: a}], nodeSelector: {gpu: 'true'}}}\n- {<<: *p, metadata: {name: q}, spec: {<<: [*s], nodeSelector: {gpu: !!str no}}}";
    assert_eq!(answers(&check(&cluster, anchored)), clean);

    let folder = Folder::new();
    for (path, object) in [
        ("cluster/a.YAML", &nodes()[0]),
        ("cluster/deep/b.json", &nodes()[1]),
        ("input/1.yml", &pods()[0]),
        ("input/2/q.yaml", &pods()[1]),
    ] {
        folder.write(path, object.to_string());
    }
    folder.write("input/README.md", "# not a manifest");
    assert_eq!(
        answers(&berth(
            &["check", "--from", &folder.file("cluster"), "-f", &folder.file("input"), "--nodes", "-o", "json"],
            ""
        )),
        clean
    );
}

#[test]
fn something_else_is_named_for_what_it_is() {
    let cluster = list(&nodes()).to_string();
    let bomb = (1..10).fold("kind: Pod\na0: &a0 [x, x]\n".to_owned(), |text, level| {
        format!("{text}a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "))
    });
    let cases: [(&[u8], &[&str]); 17] = [
        (b"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}-web\n", &["input.yaml:3", "helm template"]),
        (b"{{- if .Values.enabled }}\nkind: Pod\n{{- end }}\n", &["input.yaml:1", "helm template"]),
        (b"replicaCount: 2\ntolerations: []\n", &["values file", "--values"]),
        (b"Name:         web\nNamespace:    default\nEvents:       <none>\n", &["kubectl describe"]),
        (b"NAME   READY   STATUS\nweb    1/1     Running\n", &["kubectl table"]),
        (b"", &["the input is empty"]),
        (b"```yaml\nkind: Pod\n```\n", &["Markdown"]),
        (b"apiVersion: v1\nkind:\xc2\xa0Pod\nspec: {}\n", &["input.yaml:2", "no-break space"]),
        (b"\x1f\x8b\x08\0\0\0\0\0", &["gzip"]),
        (b"{kind: Service, metadata: {name: s}}", &["only 1 other object"]),
        (b"metadata: {name: x}\nspec: {}\n", &["no `kind`"]),
        (b"kind: Pod\nspec:\n  a: [\n b: c\n", &["input.yaml:", "invalid YAML"]),
        (b"{\"kind\": \"Pod\",\n\"spec\": {", &["input.yaml:2", "invalid JSON"]),
        (b"k\0i\0n\0d\0:\0 \0P\0o\0d\0", &["input.yaml:1", "byte order mark", "UTF-8"]),
        (bomb.as_bytes(), &["limit"]),
        (&[b'['; 5000], &["input.yaml:1"]),
        (
            b"{kind: Deployment, spec: {replicas: 2000000000, template: {spec: {containers: [{name: a}]}}}}",
            &["spec.replicas", "limit"],
        ),
    ];
    for (input, words) in cases {
        check(&cluster, input).refused(words);
    }
}

#[test]
fn a_cluster_file_with_a_fault_or_no_node_is_refused() {
    let input = pods()[0].to_string();
    check("kind: Node\nmetadata: {name: a}\nspec:\n  taints:\n    - {key: k, effect: Never}\n", &input)
        .refused(&["cluster.yaml:5", "spec.taints[0].effect"]);
    check("kind: Node\nmetadata:\n  name: a\n  labels: {gpu: true}\n", &input).refused(&["cluster.yaml:4", "quote it"]);
    check(&input, &input).refused(&["holds no Node"]);
    check(r#"{"apiVersion": "berth/v2", "kind": "Snapshot", "items": [{"kind": "Node", "spec": 7}]}"#, &input)
        .refused(&["berth/v2", "newer Berth"]);
}

#[test]
fn a_snapshot_of_a_snapshot_is_the_same_file() {
    let first = berth(&["snapshot", "--demo"], "").succeeded().stdout;
    assert_eq!(berth(&["snapshot", "--from", "-"], &first).succeeded().stdout, first);
    assert_eq!(berth(&["audit", "--from", "-"], &first).stdout, berth(&["audit", "--demo"], "").stdout);
}
