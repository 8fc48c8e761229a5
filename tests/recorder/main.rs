//! Runs the real autoscalers, with their kwok providers, and the real Kueue, and writes what they do to `tests/recorded`.
//!
//! `docs/testing.md` says which variables name the programs.

#[path = "../support/mod.rs"]
mod support;

mod cloud;
mod kueue;
mod programs;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::support::api::node_of;
use crate::support::generate_scaling::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::{items, name, project_file};

#[test]
fn cluster_autoscaler_scales_up() {
    let scenarios = (0..220).map(|seed| scale_up_scenario(Scaler::ClusterAutoscaler, seed));
    record("cluster-autoscaler-up", Scaler::ClusterAutoscaler, scenarios.collect(), (40, 15));
}

#[test]
fn karpenter_scales_up() {
    let scenarios = (0..220).map(|seed| scale_up_scenario(Scaler::Karpenter, seed));
    record("karpenter-up", Scaler::Karpenter, scenarios.collect(), (40, 35));
}

#[test]
fn cluster_autoscaler_scales_down() {
    let scenarios = (0..60).map(|seed| scale_down_scenario(Some(Scaler::ClusterAutoscaler), seed));
    record("cluster-autoscaler-down", Scaler::ClusterAutoscaler, scenarios.collect(), (30, 25));
}

/// Karpenter waits 15 seconds before each removal, so few scenarios share a cluster.
#[test]
fn karpenter_scales_down() {
    let scenarios = (0..24).map(|seed| scale_down_scenario(Some(Scaler::Karpenter), seed));
    record("karpenter-down", Scaler::Karpenter, scenarios.collect(), (6, 50));
}

/// `together` scenarios share a cluster, which has settled once nothing has changed for `quiet` seconds.
fn record(file: &str, scaler: Scaler, scenarios: Vec<Scenario>, (together, quiet): (usize, u64)) {
    let mut lines = String::new();
    for pair in scenarios.chunks(2 * together) {
        std::thread::scope(|scope| {
            let runs =
                Vec::from_iter(pair.chunks(together).map(|batch| scope.spawn(move || run(scaler, batch, quiet))));
            lines.extend(runs.into_iter().flat_map(|run| run.join().unwrap()).map(|line| format!("{line}\n")));
        });
    }
    std::fs::write(project_file(&format!("tests/recorded/autoscalers/{file}.jsonl")), lines).unwrap();
}

/// The autoscaler starts last, so that it finds every pod Pending that will be.
fn run(scaler: Scaler, scenarios: &[Scenario], quiet: u64) -> Vec<Value> {
    let (plane, common) = (Plane::start(), common_objects(scaler));
    let api = &plane.api;
    let cluster = Vec::from_iter(common.iter().chain(scenarios.iter().flat_map(|own| &own.cluster)).cloned());
    let groups = Vec::from_iter(scenarios.iter().flat_map(|own| &own.groups).cloned());
    let (classes, others): (Vec<Value>, Vec<Value>) =
        cluster.into_iter().partition(|own| own["kind"] == "PriorityClass");
    api.create_all(classes);
    let mut program = match scaler {
        Scaler::Karpenter => programs::karpenter(&plane, &others),
        Scaler::ClusterAutoscaler => programs::cluster_autoscaler(&plane, &others, &groups),
    };
    create_residents(api, &others);
    let _running =
        (plane.scheduler(&json!({"podMaxBackoffSeconds": 1}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]));
    let mut cloud = Cloud::new(api, &groups);
    cloud.run_until_quiet(4);
    api.create_all(scenarios.iter().flat_map(|own| &own.input).cloned());
    cloud.run_until_quiet(5);
    let scales_down = scenarios[0].input.is_empty();
    let mut process = program(scales_down);
    cloud.run_until_quiet(quiet);
    process.assert_running();

    let (nodes, pods) = (api.get("/api/v1/nodes"), api.pods());
    let line = |scenario: &Scenario| {
        let old = Vec::from_iter(scenario.cluster.iter().filter(|own| own["kind"] == "Node").map(name));
        let own = items(&nodes["items"]).iter().filter(|node| node["metadata"]["labels"]["case"] == scenario.name);
        let (stayed, came): (Vec<&Value>, Vec<&Value>) = own.partition(|node| old.contains(&name(node)));
        let bound =
            |app: &str| pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == app).filter_map(node_of).count();
        json!({
            "name": scenario.name, "cluster": ([&common[..], &scenario.cluster].concat()), "groups": scenario.groups, "input": scenario.input,
            "bound": BTreeMap::from_iter(scenario.input.iter().map(|workload| (name(workload), bound(name(workload))))),
            "added": Vec::from_iter(came.iter().map(|node| &node["metadata"]["labels"][support::pools::INSTANCE_TYPE])),
            "removed": Vec::from_iter(old.iter().filter(|old| stayed.iter().all(|node| name(node) != **old))),
        })
    };
    scenarios.iter().map(line).collect()
}
