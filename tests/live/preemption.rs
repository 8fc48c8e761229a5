//! The victims and the node, against the real scheduler's.

use serde_json::Value;

use crate::generated::{Tally, record, with_fixtures};
use crate::support::api::path;
use crate::support::berth::berth;
use crate::support::generate::Generator;
use crate::support::generate_preemption::priority_classes;
use crate::support::name;
use crate::support::parity::preemption_answer;
use crate::support::plane::Plane;
use crate::support::populate::{clear, create_with_status};
use crate::support::preemption_oracle::{PreemptionOracle, account};
use crate::support::sample;
use crate::support::shapes::Shape;

#[test]
fn five_hundred_pods_get_the_schedulers_victims_and_node() {
    let plane = with_fixtures(None);
    plane.api.create_all(priority_classes());
    let (kubeconfig, mut tally) = (account(&plane), Tally::default());
    let clusters =
        [(8, 100), (20, 60), (20, 60)].into_iter().chain((0..sample(92, 12)).map(|seed| (1 + seed / 4 % 6, 24)));
    for (seed, (size, asked)) in clusters.enumerate() {
        let mut generator = Generator::sized(4000 + seed as u64, size);
        let nodes = generator.shaped_nodes(Shape::ALL[seed % 4]);
        let nominees = fill(&plane, &mut generator, &nodes);
        let pods: Vec<Value> =
            (0..asked).map(|index| generator.preemptor(&format!("p{seed}-{index}"), &nodes)).collect();

        let oracle = PreemptionOracle::start(&plane, &kubeconfig);
        oracle.remind_of(&nominees);
        let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
        // One at a time, since the pods of one input take each other's room.
        let ask = |pod: &Value| {
            let report = berth(&["check", "--from", &snapshot, "-f", "-", "--nodes", "-o", "json"], pod.to_string());
            preemption_answer(&report.json()["workloads"][0])
        };
        let ours = Vec::from_iter(pods.iter().map(ask));
        let expected = oracle.ask(&pods);
        let differing = pods.iter().zip(ours).filter(|(pod, ours)| *ours != expected[name(pod)]);
        let wrong =
            differing.map(|(pod, ours)| format!("{pod}\n  berth     {ours}\n  scheduler {}", expected[name(pod)]));
        tally.add(&expected, wrong.collect());

        if seed == 0 {
            record(&plane, "preemption", &pods, &expected);
        }
        drop(oracle);
        plane.api.delete_all("/apis/policy/v1/namespaces/default/poddisruptionbudgets");
        clear(&plane);
    }

    let nominated = tally.count(|answer| answer["node"].is_string());
    let with_choice = tally.count(|answer| answer["victims"].as_object().unwrap().len() > 1);
    println!("{nominated} were nominated, {with_choice} from several candidates");
    tally.assert_agreed("preemption");
    assert!(nominated >= sample(500, 80) && with_choice >= sample(200, 30));
}

/// Returns the nominated pods.
fn fill(plane: &Plane, generator: &mut Generator, nodes: &[Value]) -> Vec<Value> {
    plane.api.create_all([nodes, &generator.volumes()].concat());
    for pod in generator.residents() {
        create_with_status(plane, &pod);
        if generator.chance(8) {
            plane.api.try_send("DELETE", &path(&pod), None).unwrap();
        }
    }
    let nominees = if generator.chance(35) { generator.nominees() } else { Vec::new() };
    for object in generator.budgets().iter().chain(&nominees) {
        create_with_status(plane, object);
    }
    nominees
}
