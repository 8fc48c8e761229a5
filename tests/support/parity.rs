//! Holds the report of `check --nodes` to the real scheduler's answers.

use serde_json::{Value, json};

use super::berth::findings;
use super::{items, text};

/// What Berth says of one pod, in the form that `Oracle::ask` gives.
pub fn answer(report: &Value, workload: &Value) -> Value {
    let feasible: Vec<&Value> = items(&workload["nodes"]).iter().filter(|node| node["feasible"] == true).collect();
    let mut ours = json!({"feasible": feasible.iter().map(|node| &node["name"]).collect::<Vec<_>>()});
    let is_unscorable =
        findings(report, "unscorable-preference").iter().any(|finding| finding["object"] == id(workload));
    match feasible.len() {
        0 => ours["message"] = workload["schedulerMessage"].clone(),
        1 => {}
        _ if is_unscorable => ours["unscorable"] = true.into(),
        _ => ours["scores"] = feasible.iter().map(|node| (text(&node["name"]), node["scores"].clone())).collect(),
    }
    ours
}

fn id(workload: &Value) -> String {
    format!("Pod/{}/{}", text(&workload["namespace"]), text(&workload["name"]))
}

/// One line for each pod on which they differ.
pub fn disagreements(report: &Value, expected: &Value) -> Vec<String> {
    assert_eq!(items(&report["workloads"]).len(), expected.as_object().unwrap().len());
    let differs = |workload: &Value| {
        let has_reasons = items(&workload["nodes"])
            .iter()
            .all(|node| (node["feasible"] == true) == items(&node["reasons"]).is_empty());
        let (ours, theirs) = (answer(report, workload), &expected[text(&workload["name"])]);
        (ours != *theirs || !has_reasons)
            .then(|| format!("{} ({}):\n  berth     {ours}\n  scheduler {theirs}", id(workload), workload["verdict"]))
    };
    items(&report["workloads"]).iter().filter_map(differs).collect()
}
