//! Generated pods, put to the real scheduler and to Berth. With `BERTH_RECORD=1` the first cluster of each
//! kind is written to tests/recorded, where the offline suite replays it.

use serde_json::{Value, json};

use crate::support::api::{is_terminating, path};
use crate::support::generate::{Generator, fixtures};
use crate::support::objects::list;
use crate::support::oracle::Oracle;
use crate::support::parity::disagreements;
use crate::support::plane::Plane;
use crate::support::populate::{add_running_pods, add_storage, clear, populate};
use crate::support::rule_cases::cases;
use crate::support::shapes::Shape;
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

#[test]
fn all_filters_agree_with_the_scheduler_on_300_clusters_of_one_to_six_nodes() {
    let plane = with_fixtures();
    let (mut wrong, mut answers) = (Vec::new(), Vec::new());
    for seed in 0..300 {
        let (size, shape) = (1 + seed / 4 % 6, Shape::ALL[seed % 4]);
        let mut generator = Generator::sized(1000 + seed as u64, size);
        let nodes = generator.shaped_nodes(shape);
        plane.api.create_all([nodes.clone(), generator.volumes()].concat());
        let count = generator.random.usize(..=2 * size);
        let running = generator.tenants(count);
        add_running_pods(&plane, &mut generator, &running);
        let pods: Vec<Value> = (0..15).map(|index| generator.pod_for(&format!("p{seed}-{index}"), &nodes)).collect();
        let expected = compare(&plane, &pods, &mut wrong);
        answers.extend(expected.as_object().unwrap().values().cloned());
        clear(&plane);
    }
    let (nowhere, several) = summarise("small clusters", &answers, &wrong);
    assert!(nowhere * 5 >= answers.len() && several * 5 >= answers.len());
}

#[test]
fn storage_agrees_with_the_scheduler_on_1400_pods_with_volumes() {
    let plane = with_fixtures();
    let _claims = plane.controllers("ephemeral-volume-controller", &[]);
    let (mut wrong, mut answers) = (Vec::new(), Vec::new());
    let clusters = [(30, 200), (30, 200), (12, 100)].into_iter().chain((0..36).map(|seed| (1 + seed % 6, 25)));
    for (seed, (size, count)) in clusters.enumerate() {
        let mut generator = Generator::sized(2000 + seed as u64, size);
        plane.api.create_all(generator.shaped_nodes(Shape::ALL[(seed + 3) % 4]));
        add_storage(&plane, &[generator.storage(), generator.storage_tenants()].concat());
        let pods: Vec<Value> =
            (0..count).map(|index| generator.pod_with_volumes(&format!("p{seed}-{index}"))).collect();
        let expected = compare(&plane, &pods, &mut wrong);
        if seed == 0 && std::env::var_os("BERTH_RECORD").is_some() {
            record(&plane, "volumes", &pods, &expected);
        }
        answers.extend(expected.as_object().unwrap().values().cloned());
        clear(&plane);
    }
    let (nowhere, several) = summarise("volumes", &answers, &wrong);
    assert!(answers.len() == 1400 && nowhere * 5 >= answers.len() && several * 5 >= answers.len());
    let messages: String = answers.iter().map(|answer| text(&answer["message"])).collect();
    for reason in [
        "max volume count",
        "available persistent volumes",
        "free storage",
        "node affinity",
        "unbound immediate",
        "not found",
    ] {
        assert!(messages.contains(reason), "the generator never provoked {reason:?}");
    }
}

#[test]
fn the_scheduler_gives_the_answer_of_every_case_in_the_tables_of_rules() {
    let plane = with_fixtures();
    let mut wrong = Vec::new();
    for (name, case) in cases().into_iter().filter(|(_, case)| !case.is_for_the_kubelet()) {
        for object in case.cluster() {
            plane.api.create(&object);
            if is_terminating(&object) {
                plane.api.try_send("DELETE", &path(&object), None).unwrap();
            }
            if let Some(phase) = object["status"].get("phase") {
                let status = json!({"status": {"phase": phase}});
                plane.api.try_send("PATCH", &format!("{}/status", path(&object)), Some(&status)).unwrap();
            }
        }
        if let Some(difference) = case.difference(Oracle::start(&plane).ask(&[case.pod()])["asked"].take()) {
            wrong.push(format!("{name}{difference}"));
        }
        clear(&plane);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn with_fixtures() -> Plane {
    let plane = Plane::start();
    for object in fixtures() {
        plane.api.create(&object);
    }
    plane
}

/// Adds to `wrong` the pods on which Berth and the scheduler differ, and returns the scheduler's answers.
fn compare(plane: &Plane, pods: &[Value], wrong: &mut Vec<String>) -> Value {
    let oracle = Oracle::start(plane);
    let report = plane.berth(&["check", "-f", "-", "--nodes"], list(pods).to_string()).json();
    let expected = oracle.ask(pods);
    wrong.extend(disagreements(&report, &expected));
    expected
}

/// Fails unless nothing is `wrong`. Returns how many pods fit nowhere, and how many fit several nodes.
fn summarise(name: &str, answers: &[Value], wrong: &[String]) -> (usize, usize) {
    let with =
        |wanted: fn(usize) -> bool| answers.iter().filter(|answer| wanted(items(&answer["feasible"]).len())).count();
    let (nowhere, several) = (with(|nodes| nodes == 0), with(|nodes| nodes > 1));
    let (total, agreed) = (answers.len(), answers.len() - wrong.len());
    println!("{name}: {agreed} of {total} agree; {nowhere} fit nowhere, {several} fit several nodes");
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(8)].join("\n"));
    (nowhere, several)
}

/// Returns the scheduler's messages.
fn agree(
    name: &str,
    first_seed: u64,
    populate: fn(&Plane, &mut Generator),
    pod: fn(&mut Generator, &str) -> Value,
) -> String {
    let plane = with_fixtures();
    let (mut wrong, mut answers) = (Vec::new(), Vec::new());
    for seed in first_seed..first_seed + CLUSTERS {
        let mut generator = Generator::new(seed);
        populate(&plane, &mut generator);
        let pods: Vec<Value> = (0..PODS_EACH).map(|index| pod(&mut generator, &format!("p{seed}-{index}"))).collect();
        let expected = compare(&plane, &pods, &mut wrong);
        if seed == first_seed && std::env::var_os("BERTH_RECORD").is_some() {
            record(&plane, name, &pods, &expected);
        }
        answers.extend(expected.as_object().unwrap().values().cloned());
        clear(&plane);
    }
    let (nowhere, several) = summarise(name, &answers, &wrong);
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
