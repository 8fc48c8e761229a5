//! Answers that kube-scheduler v1.34.3 gave to the live suite.

use serde_json::Value;

use crate::support::berth::berth;
use crate::support::objects::list;
use crate::support::parity::disagreements;
use crate::support::{name, project_file};

fn replay(case: &str, rules: &str) {
    let folder = project_file("tests/recorded").join(case);
    let lines: Vec<Value> = std::fs::read_to_string(folder.join("answers.jsonl"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let pods: Vec<Value> = lines.iter().map(|line| line["pod"].clone()).collect();
    let expected: Value = lines.iter().map(|line| (name(&line["pod"]), line["scheduler"].clone())).collect();
    let snapshot = folder.join("snapshot.json");
    let report = berth(
        &["check", "--from", snapshot.to_str().unwrap(), "-f", "-", "--nodes", "--rules", rules, "-o", "json"],
        list(&pods).to_string(),
    );
    assert_eq!((pods.len(), disagreements(&report.json(), &expected).join("\n")), (200, String::new()));
}

#[test]
fn the_node_rules_give_the_schedulers_answers() {
    replay("steering", "node");
}

#[test]
fn all_filters_give_the_schedulers_answers() {
    replay("fit", "all");
}

#[test]
fn pods_with_volumes_get_the_schedulers_answers() {
    replay("volumes", "all");
}
