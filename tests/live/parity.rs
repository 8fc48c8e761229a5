//! Generated pods, put to the real scheduler and to Berth. With `BERTH_RECORD=1` the first cluster of each
//! kind is written to tests/recorded, where the offline suite replays it.

use serde_json::{Value, json};

use crate::support::api::{node_of, path};
use crate::support::generate::{Generator, NAMESPACES, fixtures};
use crate::support::objects::list;
use crate::support::oracle::Oracle;
use crate::support::parity::disagreements;
use crate::support::plane::Plane;
use crate::support::{items, project_file, text};

const CLUSTERS: u64 = 10;
const PODS_EACH: usize = 200;

#[test]
fn the_node_rules_agree_with_the_scheduler_on_2000_pods() {
    agree("steering", 0, |plane, generator| plane.api.create_all(generator.nodes()), Generator::steered_pod);
}

#[test]
fn all_filters_agree_with_the_scheduler_on_2000_pods() {
    let messages = agree("fit", 100, populate, Generator::demanding_pod);
    let reasons = [
        "Insufficient cpu",
        "Insufficient memory",
        "Insufficient ephemeral-storage",
        "Insufficient nvidia.com/gpu",
        "Insufficient hugepages-2Mi",
        "Too many pods",
        "free ports",
        "topology spread constraints,",
        "missing required label",
        "pod affinity rules",
        "match pod anti-affinity rules",
        "existing pods anti-affinity",
        "PersistentVolume's node affinity",
        "volume zone",
        "persistentvolumeclaim \"",
        "persistentvolume \"",
    ];
    let unseen: Vec<_> = reasons.iter().filter(|reason| !messages.contains(**reason)).collect();
    assert!(unseen.is_empty(), "the generator never provoked {unseen:?}");
}

/// Nodes, volumes and pods, some of them finished, terminating or being resized.
pub fn populate(plane: &Plane, generator: &mut Generator) {
    let api = &plane.api;
    api.create_all(generator.nodes().into_iter().chain(generator.volumes()));
    for pod in generator.running_pods() {
        let pod = api.create(&pod);
        let set_status = |status: Value| {
            api.try_send("PATCH", &format!("{}/status", path(&pod)), Some(&json!({"status": status}))).unwrap()
        };
        let held = json!([{"name": "c0", "allocatedResources": {"cpu": "1200m"}, "resources": {"requests": {"cpu": "300m", "memory": "1Gi"}}}]);
        let infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        assert!(node_of(&pod).is_some());
        match generator.0.u8(..20) {
            0 | 1 => set_status(json!({"phase": generator.pick(&["Succeeded", "Failed"])})),
            2..=4 => api.try_send("DELETE", &path(&pod), None).unwrap(),
            5 => set_status(json!({"phase": "Running", "containerStatuses": held})),
            6 => set_status(json!({"phase": "Running", "containerStatuses": held, "conditions": infeasible})),
            _ => continue,
        };
    }
}

fn clear(plane: &Plane) {
    NAMESPACES.iter().for_each(|namespace| plane.api.delete_all(&format!("/api/v1/namespaces/{namespace}/pods")));
    ["namespaces/default/persistentvolumeclaims", "persistentvolumes", "nodes"]
        .iter()
        .for_each(|kind| plane.api.delete_all(&format!("/api/v1/{kind}")));
}

/// Returns the scheduler's messages.
fn agree(
    name: &str,
    first_seed: u64,
    populate: fn(&Plane, &mut Generator),
    pod: fn(&mut Generator, &str) -> Value,
) -> String {
    let plane = Plane::start();
    fixtures().iter().for_each(|object| drop(plane.api.create(object)));
    let (mut wrong, mut answers) = (Vec::new(), Vec::new());
    for seed in first_seed..first_seed + CLUSTERS {
        let mut generator = Generator::new(seed);
        populate(&plane, &mut generator);
        let pods: Vec<Value> = (0..PODS_EACH).map(|index| pod(&mut generator, &format!("p{seed}-{index}"))).collect();
        let report = plane.berth(&["check", "-f", "-", "--nodes"], list(&pods).to_string()).json();
        let expected = Oracle::start(&plane).ask(&pods);
        wrong.extend(disagreements(&report, &expected));
        if seed == first_seed && std::env::var_os("BERTH_RECORD").is_some() {
            record(&plane, name, &pods, &expected);
        }
        answers.extend(expected.as_object().unwrap().values().cloned());
        clear(&plane);
    }
    let with =
        |wanted: fn(usize) -> bool| answers.iter().filter(|answer| wanted(items(&answer["feasible"]).len())).count();
    let (nowhere, several) = (with(|nodes| nodes == 0), with(|nodes| nodes > 1));
    println!(
        "{name}: {} of {} agree; {nowhere} fit nowhere, {several} fit several nodes",
        answers.len() - wrong.len(),
        answers.len()
    );
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(8)].join("\n"));
    assert!(nowhere * 5 >= answers.len() && several * 2 >= answers.len());
    answers.iter().map(|answer| text(&answer["message"])).collect()
}

fn record(plane: &Plane, name: &str, pods: &[Value], expected: &Value) {
    let folder = project_file("tests/recorded").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("snapshot.json"), plane.berth(&["snapshot"], "").succeeded().stdout).unwrap();
    let lines =
        pods.iter().map(|pod| format!("{}\n", json!({"pod": pod, "scheduler": expected[crate::support::name(pod)]})));
    std::fs::write(folder.join("answers.jsonl"), lines.collect::<String>()).unwrap();
}
