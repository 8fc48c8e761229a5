//! The filters: generated pods, put to the real scheduler and to Berth.

use serde_json::{Value, json};

use crate::generated::{Tally, record, with_fixtures};
use crate::support::api::{is_terminating, path};
use crate::support::generate::Generator;
use crate::support::objects::list;
use crate::support::oracle::Oracle;
use crate::support::parity::disagreements;
use crate::support::plane::Plane;
use crate::support::populate::{add_running_pods, add_storage, clear, populate};
use crate::support::rule_cases::cases;
use crate::support::sample;
use crate::support::shapes::Shape;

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
    on_shaped_clusters(&with_fixtures(None), (0..sample(300, 48)).map(|seed| (1 + seed / 4 % 6, 15)));
}

#[test]
fn storage_agrees_with_the_scheduler_on_1400_pods_with_volumes() {
    let clusters =
        [(30, 200), (30, 200), (12, 100)].into_iter().chain((0..sample(36, 6)).map(|seed| (1 + seed % 6, 25)));
    let messages = with_storage(&with_fixtures(None), clusters, Some("volumes"));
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
    let plane = with_fixtures(None);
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

/// Each of `clusters` is a number of nodes and a number of pods to ask about. Returns the scheduler's messages.
pub fn on_shaped_clusters(plane: &Plane, clusters: impl Iterator<Item = (usize, usize)>) -> String {
    let mut tally = Tally::default();
    for (seed, (size, asked)) in clusters.enumerate() {
        let mut generator = Generator::sized(1000 + seed as u64, size);
        let nodes = generator.shaped_nodes(Shape::ALL[seed % 4]);
        plane.api.create_all([nodes.clone(), generator.volumes()].concat());
        let count = generator.random.usize(..=2 * size);
        let running = generator.tenants(count);
        add_running_pods(plane, &mut generator, &running);
        let pods: Vec<Value> = (0..asked).map(|index| generator.pod_for(&format!("p{seed}-{index}"), &nodes)).collect();
        compare(plane, &pods, &mut tally, None);
    }
    conclude("shaped clusters", &tally, 5)
}

/// The same with pods that have volumes. The first cluster may be recorded.
pub fn with_storage(
    plane: &Plane,
    clusters: impl Iterator<Item = (usize, usize)>,
    recorded_as: Option<&str>,
) -> String {
    let (_claims, mut tally) = (plane.controllers("ephemeral-volume-controller", &[]), Tally::default());
    for (seed, (size, asked)) in clusters.enumerate() {
        let mut generator = Generator::sized(2000 + seed as u64, size);
        plane.api.create_all(generator.shaped_nodes(Shape::ALL[(seed + 3) % 4]));
        add_storage(plane, &[generator.storage(), generator.storage_tenants()].concat());
        let pods: Vec<Value> =
            (0..asked).map(|index| generator.pod_with_volumes(&format!("p{seed}-{index}"))).collect();
        compare(plane, &pods, &mut tally, recorded_as.filter(|_| seed == 0));
    }
    conclude("volumes", &tally, 5)
}

fn agree(
    name: &str,
    first_seed: u64,
    populate: fn(&Plane, &mut Generator),
    pod: fn(&mut Generator, &str) -> Value,
) -> String {
    let (plane, mut tally) = (with_fixtures(None), Tally::default());
    for seed in first_seed..first_seed + sample(10, 4) as u64 {
        let mut generator = Generator::new(seed);
        populate(&plane, &mut generator);
        let pods: Vec<Value> = (0..PODS_EACH).map(|index| pod(&mut generator, &format!("p{seed}-{index}"))).collect();
        compare(&plane, &pods, &mut tally, (seed == first_seed).then_some(name));
    }
    conclude(name, &tally, 2)
}

/// Asks both about `pods`, and empties the cluster.
fn compare(plane: &Plane, pods: &[Value], tally: &mut Tally, recorded_as: Option<&str>) {
    let oracle = Oracle::start(plane);
    let report = plane.berth(&["check", "-f", "-", "--nodes"], list(pods).to_string()).json();
    let expected = oracle.ask(pods);
    tally.add(&expected, disagreements(&report, &expected));
    if let Some(case) = recorded_as {
        record(plane, case, pods, &expected);
    }
    drop(oracle);
    clear(plane);
}

/// A fifth of the pods must fit nowhere, and one in `one_in` several nodes. Returns the scheduler's messages.
fn conclude(name: &str, tally: &Tally, one_in: usize) -> String {
    tally.assert_agreed(name);
    let ((nowhere, several), total) = (tally.spread(), tally.answers.len());
    assert!(nowhere * 5 >= total && several * one_in >= total, "{nowhere} and {several} of {total}");
    tally.messages()
}
