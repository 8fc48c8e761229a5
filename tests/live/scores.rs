//! Every score, under several profiles, against the real scheduler's.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::generated::{Tally, record, with_fixtures};
use crate::support::generate::Generator;
use crate::support::generate_scores::{configuration, owners, profiles};
use crate::support::objects::list;
use crate::support::oracle::Oracle;
use crate::support::parity::{disagreements, without_zeros, wrong_winners};
use crate::support::plane::Plane;
use crate::support::populate::{add_running_pods, clear};
use crate::support::sample;
use crate::support::shapes::Shape;

#[test]
fn a_thousand_pods_get_the_schedulers_score_from_every_plugin_under_four_profiles() {
    let clusters =
        [(12, 200), (30, 200), (30, 200)].into_iter().chain((0..sample(60, 8)).map(|seed| (2 + seed / 4 % 5, 20)));
    let scored = agree(&with_fixtures(None), clusters, Some("scores"));
    assert!(scored >= sample(1000, 300), "only {scored} pods were scored");
}

/// Each of `clusters` is a number of nodes and a number of pods to ask about. Returns how many of those were scored.
pub fn agree(plane: &Plane, clusters: impl Iterator<Item = (usize, usize)>, recorded_as: Option<&str>) -> usize {
    let (profiles, mut tally) = (profiles(), Tally::default());
    let config = plane.folder.write("profiles.json", configuration(&profiles).to_string());
    plane.api.create_all(owners());
    for (seed, (size, asked)) in clusters.enumerate() {
        let mut generator = Generator::sized(3000 + seed as u64, size);
        let mut nodes = generator.shaped_nodes(Shape::ALL[seed % 4]);
        for node in &mut nodes {
            generator.give_images(node);
        }
        plane.api.create_all([nodes.clone(), generator.volumes()].concat());
        let count = generator.random.usize(size / 2..=2 * size);
        let mut running = generator.tenants(count);
        for pod in &mut running {
            generator.give_leanings(pod);
        }
        add_running_pods(plane, &mut generator, &running);
        let pods: Vec<Value> =
            (0..asked).map(|index| generator.scored_pod(&format!("p{seed}-{index}"), &nodes, &profiles)).collect();

        let oracle = Oracle::with_profiles(plane, &profiles);
        let arguments = ["check", "-f", "-", "--nodes", "--scores", "all", "--scheduler-config", &config];
        let report = without_zeros(plane.berth(&arguments, list(&pods).to_string()).json());
        let expected = oracle.ask(&pods);
        tally.add(&expected, [disagreements(&report, &expected), wrong_winners(&report, &expected)].concat());
        if let Some(case) = recorded_as.filter(|_| seed == 0) {
            record(plane, case, &pods, &expected);
        }
        drop(oracle);
        clear(plane);
    }
    tally.assert_agreed("scores");
    let by_node =
        tally.answers.iter().filter_map(|answer| answer["scores"].as_object()).flat_map(|scores| scores.values());
    let plugins = BTreeSet::from_iter(by_node.flat_map(|scores| scores.as_object().unwrap().keys()));
    assert_eq!(plugins.len(), 7, "{plugins:?}");
    let scored = tally.count(|answer| answer.get("scores").is_some());
    println!("{scored} were scored");
    scored
}
