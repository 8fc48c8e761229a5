//! Generated pods under quotas, LimitRanges and the optional plugins, put to the real API server and to Berth.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::api::collection;
use crate::support::berth::findings;
use crate::support::generate::Generator;
use crate::support::generate_admission::admission_fixtures;
use crate::support::objects::list;
use crate::support::plane::Plane;
use crate::support::{items, name, text, until};

const PLUGINS: &str = "ExtendedResourceToleration,PodNodeSelector,PodTolerationRestriction";
const NAMESPACES: usize = 80;
const PODS_EACH_ROUND: usize = 10;

fn feasible(workload: &Value) -> Vec<&str> {
    items(&workload["nodes"]).iter().filter(|node| node["feasible"] == true).map(|node| text(&node["name"])).collect()
}

fn id(object: &Value) -> String {
    format!("{}/{}/{}", text(&object["kind"]), text(&object["metadata"]["namespace"]), name(object))
}

/// The second round starts from what the first has used.
#[test]
fn admission_agrees_with_the_api_server_on_1600_pods() {
    let plane = Plane::start_with(&[&format!("--enable-admission-plugins={PLUGINS}")]);
    let mut generator = Generator::new(14);
    let namespaces: Vec<String> = (0..NAMESPACES).map(|index| format!("n{index}")).collect();
    plane.api.create_all(admission_fixtures());
    for object in namespaces.iter().flat_map(|namespace| generator.governed_namespace(namespace)) {
        plane.api.create(&object);
    }
    // From here on admission alone keeps count, which a controller with an old cache could undo.
    let controller = plane.controllers("resourcequota", &[]);
    until("the quotas to be counted", || {
        items(&plane.api.get("/api/v1/resourcequotas")["items"]).iter().all(|quota| quota["status"]["used"].is_object())
    });
    drop(controller);

    let (mut wrong, mut refusals, mut admitted) = (Vec::new(), Vec::new(), 0);
    for round in 0..2 {
        let mut input = Vec::new();
        for namespace in &namespaces {
            input.extend((0..2).map(|index| generator.governed_claim(namespace, &format!("c{round}-{index}"))));
            input.extend(
                (0..PODS_EACH_ROUND).map(|index| generator.governed_pod(namespace, &format!("p{round}-{index}"))),
            );
        }
        let berth = |args: &[&str], stdin: String| {
            plane.berth(&[args, &["--nodes", "--admission-plugins", PLUGINS]].concat(), stdin).json()
        };
        let report = berth(&["check", "-f", "-"], list(&input).to_string());
        let create = |object: &Value| {
            plane.api.try_send("POST", &collection(object), Some(object)).err().map(|error| error.to_string())
        };
        let answers: Vec<Option<String>> = input.iter().map(create).collect();
        let stored = berth(&["explain", "-A"], String::new());

        let by_id = |report: &Value| -> BTreeMap<String, Value> {
            items(&report["workloads"])
                .iter()
                .map(|own| (format!("Pod/{}/{}", text(&own["namespace"]), text(&own["name"])), own.clone()))
                .collect()
        };
        let (predicted, stored) = (by_id(&report), by_id(&stored));
        let refused_claims = findings(&report, "claim-refused");
        for (object, refusal) in input.iter().zip(answers) {
            let id = id(object);
            let agrees = match (predicted.get(&id), &refusal) {
                (None, _) => refused_claims.iter().any(|finding| finding["object"] == id) == refusal.is_some(),
                (Some(own), Some(_)) => own["verdict"] == "invalid",
                // What admission has added shows in the nodes that take the stored pod.
                (Some(own), None) => {
                    ["fits", "unschedulable"].contains(&text(&own["verdict"]))
                        && feasible(own) == feasible(&stored[&id])
                }
            };
            if !agrees {
                let said: Vec<&str> = items(&report["findings"])
                    .iter()
                    .filter(|own| own["object"] == id)
                    .map(|own| text(&own["message"]))
                    .collect();
                let own = predicted.get(&id).map(|own| (&own["verdict"], &own["notChecked"], feasible(own)));
                wrong.push(format!("{object}\n  the API server: {refusal:?}\n  Berth: {own:?} {said:?}"));
            }
            admitted += usize::from(refusal.is_none() && object["kind"] == "Pod");
            refusals.extend(refusal);
        }
    }
    let pods = 2 * NAMESPACES * PODS_EACH_ROUND;
    println!("admission: {} disagree; {admitted} of {pods} pods were admitted", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(8)].join("\n"));
    assert!(admitted * 3 >= pods && admitted * 4 <= pods * 3);
    for reason in [
        "exceeded quota",
        "must specify",
        "per Container",
        "per Pod ",
        "per PersistentVolumeClaim",
        "ratio",
        "whitelist",
        "node label selector",
        "less than or equal to",
    ] {
        assert!(refusals.iter().any(|refusal| refusal.contains(reason)), "the generator never provoked {reason:?}");
    }
}
