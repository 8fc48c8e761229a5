//! The policy file. examples/policy.yaml is also the stored form of format berth/v1.

use crate::support::message;
use berth::latest;
use serde_json::{Value, json};

use crate::support::berth::{Server, berth, manifest, on};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::{items, merged, until};

const HEAD: &str = "apiVersion: berth/v1\nkind: Policy\n";

fn scores(server: &Server, pod: &Value) -> Vec<(String, u32)> {
    let result =
        server.score(message!(latest::ScoreRequest { queries: vec![manifest(pod)] })).unwrap().results.remove(0);
    result.nodes.into_iter().map(|node| (node.name, node.score)).collect()
}

#[test]
fn weights_go_by_key_and_value_and_a_toleration_cancels_them() {
    let cluster = [("a", "k=1"), ("b", "k=2"), ("c", "k=3"), ("d", "other")]
        .map(|(name, taint)| node(name, json!({}), &[&format!("{taint}:PreferNoSchedule")]));
    let policy = Folder::new();
    let policy = policy.write("policy.yaml", format!("{HEAD}softTaints: [{{key: k, weight: 10}}, {{key: k, value: '2', weight: 5}}, {{key: k, value: '3', weight: 0}}]"));
    let server = Server::of(&cluster, &["--policy", &policy]);
    let ranked = |spec: Value| {
        scores(&server, &pod("p", spec))
            .iter()
            .map(|(name, score)| format!("{name}={score}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(ranked(json!({})), "c=300 d=270 b=150 a=0");
    assert_eq!(ranked(json!({"tolerations": [{"key": "k", "value": "1"}]})), "a=300 c=300 d=240 b=0");
}

#[test]
fn a_preference_applies_alike_to_score_the_extender_and_check() {
    let cluster = [
        node("a", json!({"pool": "general"}), &[]),
        node("b", json!({"pool": "spot"}), &["spot=true:PreferNoSchedule"]),
    ];
    let server = Server::of(&cluster, &["--policy", "examples/policy.yaml"]);
    let batch = merged(pod("p", json!({})), &json!({"metadata": {"labels": {"tier": "batch"}}}));
    assert_eq!(scores(&server, &batch), [("b".into(), 500), ("a".into(), 300)]);
    assert_eq!(scores(&server, &pod("p", json!({}))), [("a".into(), 300), ("b".into(), 300)]);
    assert_eq!(
        server.post("/prioritize", json!({"Pod": batch, "NodeNames": ["a", "b"]}).to_string()).1,
        json!([{"Host": "b", "Score": 10}])
    );
    let report = on(&cluster, &["check", "-f", "-", "--policy", "examples/policy.yaml"], batch.to_string()).json();
    let best = &items(&report["workloads"][0]["pools"])[0];
    assert_eq!(
        (&best["score"], &best["preferences"][0]),
        (&json!(500), &json!("+50 pool In [spot] (policy rule spot-first-for-batch)"))
    );
}

#[test]
fn a_symlink_swap_reloads_it_and_a_bad_file_keeps_the_last_good_one() {
    let folder = Folder::new();
    let publish = |version: &str, text: &str| {
        folder.write(&format!("{version}/policy.yaml"), text);
        std::os::unix::fs::symlink(version, folder.file("..new")).unwrap();
        std::fs::rename(folder.file("..new"), folder.file("..data")).unwrap();
    };
    let preferring = |node: &str| {
        format!(
            "{HEAD}preferences:\n- {{name: r, namespaces: [default], terms: [{{weight: 1, preference: {{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}}}]}}\n"
        )
    };
    publish("one", &preferring("gen-b"));
    std::os::unix::fs::symlink("..data/policy.yaml", folder.file("policy.yaml")).unwrap();
    let server = Server::ready(&["--demo", "--policy", &folder.file("policy.yaml")]);
    let best = |namespace: &str| {
        scores(&server, &merged(pod("p", json!({})), &json!({"metadata": {"namespace": namespace}}))).remove(0).0
    };
    assert_eq!((best("default"), best("other")), ("gen-b".into(), "gen-a".into()));

    publish("two", &format!("{HEAD}softTaints:\n  - key: k\n    wieght: 3\n"));
    until("the bad file to be logged", || server.process.log().contains("policy.yaml:5: softTaints[0].wieght"));
    assert_eq!((best("default"), server.metric("berth_config_valid")), ("gen-b".into(), 0.0));
    publish("three", &preferring("gen-c"));
    until("the new policy", || best("default") == "gen-c");
    assert_eq!(server.metric("berth_config_valid"), 1.0);
}

#[test]
fn a_bad_policy_is_refused_with_its_line() {
    let cases = [
        ("apiVersion: berth/v9\nkind: Policy\n".to_owned(), ":1: apiVersion"),
        (String::new(), "is empty"),
        (format!("{HEAD}softTaints: [{{key: k, weight: 101}}]"), ":3: softTaints[0].weight"),
        (format!("{HEAD}softTaints:\n- {{key: k, weight: 1}}\n- {{key: k, weight: 2}}"), ":5: softTaints[1]"),
        (
            format!(
                "{HEAD}preferences:\n- name: r\n  terms: [{{weight: 1, preference: {{matchExpressions: [{{key: a, operator: Is}}]}}}}]"
            ),
            ":5: preferences[0].terms[0]",
        ),
    ];
    for (text, place) in cases {
        let folder = Folder::new();
        berth(&["serve", "--demo", "--policy", &folder.write("policy.yaml", text)], "").refused(&[place]);
    }
}
