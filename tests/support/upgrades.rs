//! What check and a one-line plan say of an upgrade, held to each other and to the real controllers.

use serde_json::{Value, json};

use super::berth::on;
use super::process::Folder;
use super::{items, name};

/// How an upgrade ends. Each part is `None` where Berth does not call it exact.
#[derive(Debug, PartialEq)]
pub struct Prediction {
    /// Every replica runs as the workload asks.
    pub gets_through: Option<bool>,
    pub running: Option<u64>,
    /// The old pods that are still to be replaced. Only check says that as a number.
    pub outdated: Option<u64>,
    pub passes: bool,
}

pub fn by_check(cluster: &[Value], input: &Value) -> Prediction {
    let output = on(cluster, &["check", "-f", "-"], input.to_string());
    let (report, passes) = (output.json(), output.code == 0);
    let workload = &report["workloads"][0];
    let (is_exact, gets_through, running, outdated) = match items(&report["updates"]) {
        [] => {
            let is_exact = workload["placeableExact"] == true && workload["verdict"] != "invalid";
            (is_exact, workload["placeable"] == workload["replicas"], &workload["placeable"], Some(0))
        }
        [update] => {
            (update["exact"] == true, update["stalls"] == false, &update["running"], update["outdated"].as_u64())
        }
        _ => panic!("one workload has several updates: {report}"),
    };
    Prediction {
        gets_through: is_exact.then_some(gets_through),
        running: is_exact.then(|| running.as_u64().unwrap()),
        outdated: outdated.filter(|_| is_exact),
        passes,
    }
}

pub fn by_plan(cluster: &[Value], input: &Value) -> Prediction {
    let folder = Folder::new();
    let runbook = format!("kubectl apply -f {}", folder.write("input.json", input.to_string()));
    let output = on(cluster, &["whatif", "plan", "-"], runbook);
    let report = output.json();
    let workload = items(&report["workloads"]).iter().find(|workload| workload["name"] == name(input)).unwrap();
    let is_exact = report["exact"] == true;
    Prediction {
        gets_through: is_exact.then(|| report["endsWell"] == true),
        running: is_exact.then(|| workload["after"].as_u64().unwrap()),
        outdated: None,
        passes: output.code == 0,
    }
}

/// Holds both predictions to the `controllers` of each case, and says how much they have claimed.
pub fn assert_as_predicted(cases: &[Value]) {
    let (mut wrong, mut exact, mut stalled) = (Vec::new(), 0, 0);
    for case in cases {
        let (cluster, input, real) = (items(&case["cluster"]), &case["input"], &case["controllers"]);
        for (question, said) in [("check", by_check(cluster, input)), ("the plan", by_plan(cluster, input))] {
            let claims = [
                ("getsThrough", json!(said.gets_through)),
                ("running", json!(said.running)),
                ("outdated", json!(said.outdated)),
            ];
            let is_false_pass = said.passes && said.gets_through == Some(false);
            if is_false_pass || claims.iter().any(|(key, claim)| !claim.is_null() && *claim != real[key]) {
                wrong.push(format!(
                    "{}: {question} says {said:?}, and the end is {real}",
                    input["metadata"]["namespace"]
                ));
            }
            exact += usize::from(said.gets_through.is_some());
            stalled += usize::from(said.gets_through == Some(false));
        }
    }
    println!("of {} predictions {exact} are exact, and {stalled} of those are that it stalls", 2 * cases.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(2 * exact >= 3 * cases.len() && 4 * stalled >= exact && 4 * stalled <= 3 * exact);
}
