//! Holds the report of `check --nodes` to the real scheduler's answers.

use serde_json::{Value, json};

use super::berth::findings;
use super::{items, text};

/// One line for each pod on which they differ.
pub fn disagreements(report: &Value, expected: &Value) -> Vec<String> {
    assert_eq!(items(&report["workloads"]).len(), expected.as_object().unwrap().len());
    let differs = |workload: &Value| {
        let feasible: Vec<&Value> = items(&workload["nodes"]).iter().filter(|node| node["feasible"] == true).collect();
        let mut ours = json!({"feasible": feasible.iter().map(|node| &node["name"]).collect::<Vec<_>>()});
        let id = format!("Pod/{}/{}", text(&workload["namespace"]), text(&workload["name"]));
        let is_unscorable =
            findings(report, "unscorable-preference").iter().any(|finding| finding["object"] == id.as_str());
        match feasible.len() {
            0 => ours["message"] = workload["schedulerMessage"].clone(),
            1 => {}
            _ if is_unscorable => ours["unscorable"] = true.into(),
            _ => ours["scores"] = feasible.iter().map(|node| (text(&node["name"]), node["scores"].clone())).collect(),
        }
        let has_reasons = items(&workload["nodes"])
            .iter()
            .all(|node| (node["feasible"] == true) == items(&node["reasons"]).is_empty());
        let theirs = &expected[text(&workload["name"])];
        (ours != *theirs || !has_reasons)
            .then(|| format!("{id} ({}):\n  berth     {ours}\n  scheduler {theirs}", workload["verdict"]))
    };
    items(&report["workloads"]).iter().filter_map(differs).collect()
}
