//! Findings in manifests. Which of them the API server refuses is held to the real one by the live suite.

use serde_json::{Value, json};

use crate::support::berth::{berth, check, finding, findings};
use crate::support::objects::*;
use crate::support::{items, merged, text};

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app
";

fn lint(text: &str) -> Value {
    berth(&["lint", "-f", "-", "-o", "json"], text).json()
}

fn codes(report: &Value) -> Vec<&str> {
    items(&report["findings"])
        .iter()
        .map(|finding| text(&finding["code"]))
        .filter(|code| *code != "no-pods-known")
        .collect()
}

#[test]
fn a_mistake_in_the_text_is_an_error_at_its_line() {
    let cases = [
        ("          tolerations: []", "misplaced-field", "move it under spec.template.spec"),
        ("          requests: {cpu: 1}", "misplaced-field", "containers[0].resources"),
        ("          resource: {}", "unknown-field", "`resources`"),
        ("          securityContext: {nodeSelector: {a: b}}", "misplaced-field", "spec.template.spec"),
        ("      nodeAffinity: {}", "misplaced-field", "spec.template.spec.affinity"),
        ("      toleration: []", "unknown-field", "`tolerations`"),
        ("      nodeselector: {}", "unknown-field", "`nodeSelector`"),
        ("      taints: []", "unknown-field", "`tolerations`"),
        (
            "      affinity: {nodeAffinity: {nodeSelectorTerms: []}}",
            "misplaced-field",
            "requiredDuringSchedulingIgnoredDuringExecution",
        ),
        ("      tolerations: [{key: a, efect: NoSchedule}]", "unknown-field", "`effect`"),
        ("    affinity: {}", "misplaced-field", "spec.template.spec"),
        ("  tolerations: []", "misplaced-field", "spec.template.spec"),
        ("nodeSelector: {a: b}", "misplaced-field", "spec.template.spec"),
        ("      tolerations: [{key: a, value: true}]", "wrong-type", "quote it"),
        ("      nodeSelector: {a: yes}", "wrong-type", "quote it"),
        ("      nodeSelector: {a.io/b: 1}", "wrong-type", "quote it"),
        ("      tolerations: {key: a}", "wrong-type", "must be a list"),
        ("      tolerations: [{key: a, operator: exists}]", "invalid-field", "Equal or Exists"),
        ("      tolerations: [{key: a, effect: NoScheduled}]", "invalid-field", "NoScheduled"),
        ("          resources: {requests: {memory: 1GB}}", "invalid-field", "not a quantity"),
    ];
    for (line, code, advice) in cases {
        let input = format!("{DEPLOYMENT}{line}\n");
        let report = lint(&input);
        assert!(codes(&report) == [code] && finding(&report, code).contains(advice), "{line}: {report:#}");
        assert_eq!((&report["findings"][0]["line"], &report["findings"][0]["excerpt"]), (&json!(12), &json!(line)));
        let checked = berth(&["check", "--demo", "-f", "-", "-o", "json"], &input);
        assert_eq!((checked.code, text(&checked.json()["workloads"][0]["verdict"])), (1, "invalid"));
    }
}

#[test]
fn json_has_line_numbers_too() {
    let input =
        serde_json::to_string_pretty(&pod("p", json!({"tolerations": [{"key": "a"}, {"key": "b", "value": true}]})))
            .unwrap();
    assert_eq!(text(&lint(&input)["findings"][0]["excerpt"]).trim(), "\"value\": true");
}

#[test]
fn terms_are_checked_for_their_logic() {
    let is = |key: &str, values: &[&str]| expression(key, "In", values);
    let is_not = |key: &str, values: &[&str]| expression(key, "NotIn", values);
    let cases: Vec<(Value, &[&str])> = vec![
        (requiring(&[&[is("z", &["a"]), is("z", &["b"])]]), &["contradictory-terms"]),
        (requiring(&[&[expression("n", "Gt", &["4"]), expression("n", "Lt", &["5"])]]), &["contradictory-terms"]),
        (
            all(&[requiring(&[&[expression("z", "DoesNotExist", &[])]]), json!({"nodeSelector": {"z": "a"}})]),
            &["contradictory-terms"],
        ),
        (requiring(&[&[expression("n", "Gt", &["4"]), expression("n", "Lt", &["6"])]]), &[]),
        (requiring(&[&[expression("n", "Gt", &["32Gi"])]]), &["term-matches-nothing"]),
        (requiring(&[&[]]), &["term-matches-nothing"]),
        (requiring(&[&[is_not("a", &["1"])], &[is_not("b", &["1"])]]), &["terms-are-alternatives"]),
        (requiring(&[&[is_not("a", &["1"])], &[is_not("a", &["2"])]]), &["terms-are-alternatives"]),
        (requiring(&[&[is("kubernetes.io/os", &["linux"])], &[is("pool", &["web"])]]), &["terms-are-alternatives"]),
        (requiring(&[&[is("z", &["a"])], &[is("z", &["b"])]]), &[]),
        (requiring(&[&[is("z", &["a", "b"])], &[is("z", &["a"]), is("disk", &["ssd"])]]), &["redundant-term"]),
        (requiring(&[&[is("z", &["a"]), expression("z", "Exists", &[])]]), &["redundant-term"]),
        (
            all(&[json!({"nodeSelector": {"z": "a"}}), preferring(&[(1, is("z", &["a", "b"]))])]),
            &["useless-preference"],
        ),
        (preferring(&[(5, is("z", &["a"])), (5, is("z", &["b"]))]), &["equal-weights"]),
        (preferring(&[(5, is("z", &["a"])), (9, is("z", &["b"]))]), &[]),
        (preferring(&[(5, is("z", &["not a value"]))]), &["unscorable-preference"]),
        (spread("mistyped", ZONE, json!({})), &["spread-misses-self"]),
        (json!({"nodeSelector": {"beta.kubernetes.io/os": "linux"}}), &["deprecated-label"]),
        (json!({"tolerations": [{"operator": "Exists"}]}), &["tolerates-everything"]),
        (json!({"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}), &["toleration-without-affinity"]),
        (json!({"nodeSelector": {"dedicated": "db"}}), &["affinity-without-toleration"]),
    ];
    for (spec, expected) in cases {
        let output =
            berth(&["lint", "-f", "-", "-o", "json"], deployment("web", 1, spec.clone()).to_string()).succeeded();
        assert_eq!(codes(&output.json()), expected, "{spec}");
    }
    assert!(
        codes(&lint(&workload("DaemonSet", "agent", 0, json!({"tolerations": [{"operator": "Exists"}]})).to_string()))
            .is_empty()
    );
    assert_eq!(
        codes(&lint(&format!("{DEPLOYMENT}      nodeSelector: {{a: b}}\n      nodeSelector: {{}}\n"))),
        ["duplicate-key"]
    );
}

#[test]
fn the_clusters_own_pools_show_what_a_manifest_forgot() {
    let cluster = [
        node("a", json!({"pool": "web"}), &[]),
        node("b", json!({"pool": "web"}), &[]),
        node("c", json!({"pool": "ml"}), &["team=ml:NoSchedule"]),
        node("d", json!({"pool": "spot"}), &["spot:PreferNoSchedule"]),
    ];
    let (tolerant, selecting) = (
        json!({"tolerations": [{"key": "team", "value": "ml"}]}),
        |pool: &str| json!({"nodeSelector": {"pool": pool}}),
    );
    let cases: Vec<(Value, &[&str])> = vec![
        (tolerant.clone(), &["toleration-without-affinity"]),
        (selecting("ml"), &["affinity-without-toleration"]),
        (all(&[tolerant, selecting("ml")]), &[]),
        (preferring(&[(1, expression("pool", "In", &["ml"]))]), &["useless-preference"]),
        (selecting("spot"), &["soft-tainted-only"]),
    ];
    for (spec, expected) in cases {
        assert_eq!(codes(&check(&cluster, &[pod("p", spec.clone())]).json()), expected, "{spec}");
    }
}

#[test]
fn a_finding_is_silenced_by_flag_or_annotation_and_an_unknown_code_is_refused() {
    let blanket = pod("p", json!({"tolerations": [{"operator": "Exists"}]}));
    let allowing = |codes: &str| {
        merged(blanket.clone(), &json!({"metadata": {"annotations": {"berth/allow": codes}}})).to_string()
    };
    assert_eq!(berth(&["lint", "-f", "-", "--strict"], blanket.to_string()).code, 1);
    berth(&["lint", "-f", "-", "--strict", "--allow", "tolerates-everything"], blanket.to_string()).succeeded();
    berth(&["lint", "-f", "-", "--strict"], allowing("duplicate-key, tolerates-everything")).succeeded();
    berth(&["lint", "-f", "-"], allowing("tolerate-all")).refused(&["tolerate-all", "berth/allow"]);
    berth(&["lint", "-f", "-", "--allow", "nonsense"], blanket.to_string()).refused(&["nonsense"]);
}

#[test]
fn helms_output_on_a_pipe_is_traced_to_its_template() {
    let report = lint(&format!(
        "---\n# Source: c/templates/a.yaml\n{DEPLOYMENT}---\n# Source: c/templates/b.yaml\n{DEPLOYMENT}  tolerations: []\n"
    ));
    let found = findings(&report, "misplaced-field")[0];
    assert_eq!(
        (text(&found["file"]), text(&found["source"]), &found["line"]),
        ("c/templates/b.yaml", "c/templates/b.yaml", &json!(12))
    );
}
