//! A seeded cluster shaped like a cloud provider's, and the pods that are asked about on it.

#![allow(dead_code, reason = "each benchmark uses its own part")]

pub mod applications;
pub mod entangled;
pub mod mixed;
pub mod storage;

use crate::support::message;
use berth::index::Cluster;
use berth::kinds;
use berth::latest;
use berth::manifest::Tree;
use berth::model::{Labels, Node, NodeTerm, Requirement, Steering, TolerationOperator};
use berth::place::{Policy, Ranking, node_rules};
use serde_json::{Value, json};

use crate::support::generate::Generator;
use crate::support::merged;
use crate::support::objects::*;

pub const NODES: usize = 5000;
pub const QUERIES: usize = 600;
pub const TOP: usize = 10;
const POOLS: usize = 60;
const TEAMS: usize = 12;
const TEAM: &str = "example.com/team";
pub const RACK: &str = "example.com/rack";
pub const POOL: &str = "cloud.google.com/gke-nodepool";
const MACHINE: &str = "node.kubernetes.io/instance-type";
const ZONES: [&str; 3] = ["europe-west1-b", "europe-west1-c", "europe-west1-d"];
const FAMILIES: [&str; 6] = ["n2", "n2d", "c3", "e2", "t2a", "m3"];
const CORES: [&str; 4] = ["8", "16", "32", "64"];

/// Node number `serial`. As with an autoscaler, no two numbers give the same name.
pub fn fleet_node(serial: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(serial as u64);
    let (pool, zone) = (random.usize(..POOLS), ZONES[random.usize(..3)]);
    let (family, cores, is_spot) = (FAMILIES[pool % 6], CORES[pool / 6 % 4], pool % 4 == 1);
    let (machine, arch) = (format!("{family}-standard-{cores}"), if family == "t2a" { "arm64" } else { "amd64" });
    let labels = json!({
        POOL: format!("pool-{pool}"), ZONE: zone, MACHINE: machine, "topology.kubernetes.io/region": "europe-west1",
        "kubernetes.io/os": "linux", "kubernetes.io/arch": arch, "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": arch,
        "cloud.google.com/machine-family": family, "cloud.google.com/gke-boot-disk": if pool % 3 == 0 { "pd-ssd" } else { "pd-balanced" },
        "cloud.google.com/gke-provisioning": if is_spot { "spot" } else { "standard" },
        "example.com/cores": cores, RACK: format!("rack-{}", random.usize(..200)), TEAM: format!("team-{}", pool % TEAMS),
    });
    let (dedicated, candidate) = (
        format!("dedicated=team-{}:NoSchedule", pool % TEAMS),
        format!("DeletionCandidateOfClusterAutoscaler={serial}:PreferNoSchedule"),
    );
    let taints = [
        (pool % 7 == 0, dedicated.as_str()),
        (pool % 20 == 3, "nvidia.com/gpu=present:NoSchedule"),
        (is_spot, "spot=true:PreferNoSchedule"),
        (random.u8(..50) == 0, &candidate),
    ];
    let taints: Vec<&str> = taints.into_iter().filter_map(|(applies, taint)| applies.then_some(taint)).collect();
    let node = node(&format!("gke-prod-pool-{pool}-{:08x}-{serial:x}", random.u32(..)), labels, &taints);
    merged(
        node,
        &json!({"spec": {"unschedulable": random.u8(..100) == 0}, "status": {"allocatable": {"cpu": cores, "memory": format!("{}Gi", cores.parse::<u32>().unwrap() * 4)}}}),
    )
}

/// A pod spec with tolerations, required terms and this many preferred terms.
pub fn fleet_spec(number: usize, preferred: usize) -> Value {
    let mut generator = Generator::new(number as u64);
    let team = format!("team-{}", generator.random.usize(..TEAMS));
    let tolerations = [
        json!({"key": "dedicated", "value": team, "effect": "NoSchedule"}),
        json!({"key": generator.pick(&["spot", "nvidia.com/gpu", "maintenance"]), "operator": "Exists"}),
    ];
    let excluded = format!("pool-{}", generator.random.usize(..POOLS));
    let broad = [
        generator.pick(&[
            expression("kubernetes.io/arch", "In", &["amd64"]),
            expression("example.com/cores", "Gt", &["8"]),
            expression(ZONE, "In", &ZONES[..2]),
        ]),
        expression(POOL, "NotIn", &[&excluded]),
    ];
    let narrow = [expression(TEAM, "In", &[&team])];
    let preference = |generator: &mut Generator, index: usize| {
        let rack = format!("rack-{}", generator.random.usize(..200));
        let (key, value) = match index % 6 {
            0 => (ZONE, generator.pick(&ZONES)),
            1 => ("cloud.google.com/machine-family", generator.pick(&FAMILIES)),
            2 => ("cloud.google.com/gke-provisioning", generator.pick(&["spot", "standard"])),
            _ => (RACK, rack.as_str()),
        };
        (generator.random.u32(1..=100), expression(key, "In", &[value]))
    };
    let preferences: Vec<_> = (0..preferred).map(|index| preference(&mut generator, index)).collect();
    let required = if number.is_multiple_of(2) { requiring(&[&broad, &narrow]) } else { requiring(&[&broad]) };
    all(&[
        json!({"tolerations": tolerations, "nodeSelector": {"kubernetes.io/os": "linux"}}),
        required,
        preferring(&preferences),
    ])
}

pub fn ordinary_spec(number: usize) -> Value {
    fleet_spec(number, 2 + number % 3)
}

pub fn steering_of(spec: &Value) -> Steering {
    kinds::read_pod(&Tree::from_json(&json!({"spec": spec}))).unwrap().steering().clone()
}

/// The pods to ask about, copied so that each lies together in memory as one that has just been read does.
pub fn pods(spec: impl Fn(usize) -> Value) -> Vec<Steering> {
    (0..QUERIES).map(|number| steering_of(&spec(number))).collect::<Vec<_>>().to_vec()
}

pub fn node_of_json(json: &Value) -> Node {
    kinds::read_node(&Tree::from_json(json)).unwrap()
}

/// The index, and the same nodes for the plain evaluator, after half of them have been replaced a few at a time.
pub fn after_churn(count: usize, node: impl Fn(usize) -> Value) -> (Cluster, Vec<Node>) {
    let mut nodes: Vec<Node> = (0..count).map(|serial| node_of_json(&node(serial))).collect();
    let (mut cluster, mut random) = (Cluster::of_nodes(nodes.clone()), fastrand::Rng::with_seed(0));
    for batch in (count..count * 3 / 2).collect::<Vec<_>>().chunks(50) {
        let mut edit = cluster.edit();
        for &serial in batch {
            let (position, new) = (random.usize(..count), node_of_json(&node(serial)));
            edit.remove_node(&std::mem::replace(&mut nodes[position], new.clone()).name);
            edit.put_node(new);
        }
    }
    // A fresh copy lies in memory in the order in which it is read, which is the plain evaluator's best case.
    (cluster, nodes.to_vec())
}

/// Filter, and the best ten with their names, as `reference::best` gives them.
pub fn indexed_best<'a>(cluster: &'a Cluster, steering: &Steering) -> (usize, Vec<(&'a str, u32)>) {
    let nodes = cluster.nodes();
    let feasible = node_rules::feasible(nodes, steering);
    let count = feasible.len();
    let best = Ranking::new(nodes, feasible, steering, &Policy::default(), "default", &Labels::new()).best(nodes, TOP);
    (count, best.into_iter().map(|(slot, score)| (nodes.node(slot).name.as_str(), score)).collect())
}

pub fn typed_pod(steering: &Steering) -> latest::Pod {
    let requirement = |own: &Requirement| {
        message!(latest::NodeSelectorRequirement {
            key: own.key().into(),
            operator: own.operator().as_ref().into(),
            values: own.values().to_vec(),
        })
    };
    let term = |own: &NodeTerm| {
        message!(latest::NodeSelectorTerm {
            match_expressions: own.expressions.iter().map(requirement).collect(),
            match_fields: Vec::new(),
        })
    };
    let tolerations = steering.tolerations.iter().map(|own| {
        message!(latest::Toleration {
            key: own.key.clone(),
            operator: if own.operator == TolerationOperator::Exists { "Exists" } else { "Equal" }.into(),
            value: own.value.clone(),
            effect: own.effect.as_str().into(),
            toleration_seconds: None,
        })
    });
    let preferred = steering
        .preferred
        .iter()
        .map(|own| message!(latest::PreferredSchedulingTerm { weight: own.weight, preference: Some(term(&own.term)) }));
    let node_affinity = message!(latest::NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(message!(latest::NodeSelector {
            node_selector_terms: steering.required_terms().iter().map(term).collect(),
        })),
        preferred_during_scheduling_ignored_during_execution: preferred.collect(),
    });
    message!(latest::Pod {
        tolerations: tolerations.collect(),
        node_selector: steering.node_selector.iter().cloned().collect(),
        affinity: Some(message!(latest::Affinity { node_affinity: Some(node_affinity) }))
    })
}

pub fn typed_pods() -> Vec<latest::Pod> {
    pods(ordinary_spec).iter().map(typed_pod).collect()
}
