//! A check of 1,000 workloads that all need new nodes, against loading 150,000 pods.

use crate::support::in_process::unlimited;
use berth::advise::{self, Context};
use berth::index::Cluster;
use berth::latest;
use berth::place::Policy;
use serde_json::{Value, json};

use crate::fleet::{NODES, applications, fleet_node};
use crate::in_process::{as_file, load, time_loading};
use crate::measure::{Target, medians, multiple, time, timed};
use crate::support::objects::*;
use crate::support::pools::*;

const POOLS: usize = 50;
const WORKLOADS: usize = 1000;

/// Each allows some hundreds of machine types. Every other one is tainted, and every tenth runs out.
fn pool(number: usize) -> Value {
    let aws = |fact: &str, operator: &str, values: &[&str]| {
        expression(&format!("karpenter.k8s.aws/instance-{fact}"), operator, values)
    };
    let requirements = [
        aws("category", "In", &["c", "m", "r"][number % 2..]),
        aws("generation", "Gt", &["4"]),
        expression(CAPACITY_TYPE, "In", &["on-demand", "spot"][number % 2..]),
    ];
    let taints = pool_taints(if number.is_multiple_of(2) { &["reserved:NoSchedule"] } else { &[] });
    let spec = pool_spec(
        json!({"weight": 1 + number % 7, "limits": {"cpu": if number.is_multiple_of(10) { 100 } else { 10_000 }}}),
    );
    node_pool(
        &format!("grown-{number}"),
        &requirements,
        &[pool_labels(json!({"tenant": format!("t{}", number / 2)})), taints, spec],
    )
}

/// One in twenty asks for a label that no pool has.
fn new_workload(number: usize) -> Value {
    let (name, tenant) = (format!("new-{number}"), if number % 20 == 7 { POOLS } else { number % (POOLS / 2) });
    let neighbours = [apart(&name, HOSTNAME), spread(&name, ZONE, json!({})), json!({}), tolerating("reserved")];
    let spec = [
        cpu(&format!("{}m", 500 + number % 7 * 250)),
        selecting(json!({"tenant": format!("t{tenant}")})),
        neighbours[number % 4].clone(),
    ];
    deployment(&name, 2 + number as u32 % 5, all(&spec))
}

pub fn run() {
    let nodes: Vec<Value> = (0..NODES).map(fleet_node).collect();
    let fleet =
        Vec::from_iter(applications::bound_pods(&nodes).chain(applications::deployments(&nodes)).chain(nodes.clone()));
    let agents = (0..3).map(|number| {
        workload("DaemonSet", &format!("agent-{number}"), 0, all(&[cpu("100m"), tolerating("reserved")]))
    });
    let added = Vec::from_iter((0..POOLS).map(pool).chain(agents));
    let file = as_file(fleet.iter().chain(&added).cloned());
    let (large, plain) = (load(file.clone()), load(as_file(fleet.into_iter())));
    // A file with no pod says nothing of pods, which would leave every rule about them unknown.
    let few = &nodes[..NODES / 100];
    let small = load(as_file(applications::bound_pods(few).chain(few.to_vec()).chain(added)));
    let input = list(&Vec::from_iter((0..WORKLOADS).map(new_workload))).to_string();
    let helped = |cluster: &Cluster| {
        let reports = check(cluster, &input).workloads;
        reports.iter().filter(|report| report.scale_up.as_ref().is_some_and(|own| own.outcome == "yes")).count()
    };
    assert_eq!([helped(&large), helped(&small), helped(&plain)], [950, 950, 0]);
    let ask = |cluster: &Cluster| timed(|| check(cluster, &input));
    let [loading, large, small, plain] =
        medians(5, [&mut || time_loading(&file), &mut || ask(&large), &mut || ask(&small), &mut || ask(&plain)]);
    multiple(
        "A check of 1,000 workloads that need 50 NodePools, against loading",
        [large, loading],
        time,
        Target::AtMost(1.0),
    );
    multiple("The same check on 50 nodes, against loading 5,000", [small, loading], time, Target::AtMost(1.0));
    multiple("The same check on 5,000 nodes, against one where no pool is known", [large, plain], time, Target::None);
}

fn check(cluster: &Cluster, input: &str) -> latest::CheckResponse {
    let (mut request, mut document) = (latest::CheckRequest::default(), latest::Document::default());
    document.text = input.to_owned();
    request.documents.push(document);
    advise::check(Context::new(cluster, &Policy::default(), &unlimited()), request).unwrap()
}
