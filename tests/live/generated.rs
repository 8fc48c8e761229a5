//! What the runs that put generated pods to the real scheduler have in common.

use serde_json::{Value, json};

use crate::support::generate::fixtures;
use crate::support::plane::Plane;
use crate::support::{items, name, project_file};

/// `release` is `None` for that of the rest of the suite.
pub fn with_fixtures(release: Option<&str>) -> Plane {
    let plane = Plane::start_release(release, &[]);
    for object in fixtures() {
        plane.api.create(&object);
    }
    plane
}

/// The scheduler's answers so far, and a line for each that Berth did not give.
#[derive(Default)]
pub struct Tally {
    pub answers: Vec<Value>,
    pub wrong: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, expected: &Value, wrong: Vec<String>) {
        self.answers.extend(expected.as_object().unwrap().values().cloned());
        self.wrong.extend(wrong);
    }

    pub fn count(&self, holds: impl Fn(&Value) -> bool) -> usize {
        self.answers.iter().filter(|answer| holds(answer)).count()
    }

    /// How many pods fit nowhere, and how many fit several nodes.
    pub fn spread(&self) -> (usize, usize) {
        (
            self.count(|answer| items(&answer["feasible"]).is_empty()),
            self.count(|answer| items(&answer["feasible"]).len() > 1),
        )
    }

    /// As one text.
    pub fn messages(&self) -> String {
        self.answers.iter().filter_map(|answer| answer["message"].as_str()).collect()
    }

    #[track_caller]
    pub fn assert_agreed(&self, name: &str) {
        println!("{name}: {} answers, {} differences", self.answers.len(), self.wrong.len());
        assert!(self.wrong.is_empty(), "{}", self.wrong[..self.wrong.len().min(30)].join("\n"));
    }
}

/// With `BERTH_RECORD=1`, writes the cluster and its answers to tests/recorded, where the offline suite replays them.
pub fn record(plane: &Plane, case: &str, pods: &[Value], expected: &Value) {
    if std::env::var_os("BERTH_RECORD").is_none() {
        return;
    }
    let folder = project_file("tests/recorded").join(case);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("snapshot.json"), plane.berth(&["snapshot"], "").succeeded().stdout).unwrap();
    let lines = pods.iter().map(|pod| format!("{}\n", json!({"pod": pod, "scheduler": expected[name(pod)]})));
    std::fs::write(folder.join("answers.jsonl"), lines.collect::<String>()).unwrap();
}
