//! Tiny tight clusters, each with its pools, its DaemonSets and a workload that needs more nodes.

use serde_json::{Value, json};

use super::merged;
use super::objects::*;
use super::pools::*;

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const MACHINES: [&str; 6] = ["t3.medium", "m5.large", "c6g.xlarge", "r6i.large", "m6a.2xlarge", "c5.4xlarge"];

/// All its nodes have the label `case=NAME`, which all its pods select, so that many cases can share a cluster.
pub struct PoolCase {
    pub name: String,
    pub nodes: Vec<Value>,
    pub daemon_sets: Vec<Value>,
    pub node_pools: Vec<Value>,
    /// An eksctl ClusterConfig, for a case that has no NodePool.
    pub groups: Option<Value>,
    pub workload: Value,
    pub replicas: u32,
}

pub fn pool_case(seed: u64) -> PoolCase {
    let (mut random, name) = (fastrand::Rng::with_seed(seed), format!("case-{seed}"));
    let (own, has_groups) = (json!({"case": name}), seed % 4 == 3);
    let member = |index: usize| {
        let mut labels = merged(json!({ZONE: ZONES[index % 3], ARCH: "amd64", "kubernetes.io/os": "linux"}), &own);
        if has_groups {
            labels["eks.amazonaws.com/nodegroup"] = format!("{name}-{}", index % 3).into();
        }
        node(&format!("{name}-old-{index}"), labels, &[])
    };
    let nodes = Vec::from_iter((0..random.usize(0..4)).map(member));
    let daemon_sets = Vec::from_iter(
        (0..random.usize(0..3)).map(|index| daemon_set(&mut random, &format!("{name}-agent-{index}"), &own)),
    );
    let count = if has_groups { 3 } else { random.usize(1..4) };
    let names = (0..count).map(|index| (index, format!("{name}-{index}")));
    let (node_pools, groups) = if has_groups {
        let groups = Vec::from_iter(names.map(|(index, name)| group(&mut random, &name, ZONES[index], &own)));
        (
            Vec::new(),
            Some(json!({"kind": "ClusterConfig", "metadata": {"region": "us-east-1"}, "managedNodeGroups": groups})),
        )
    } else {
        (names.map(|(_, name)| pool(&mut random, &name, &own)).collect(), None)
    };
    let (replicas, spec) = (random.u32(2..14), pod_spec(&mut random, &name, &own, nodes.len()));
    let workload = workload(if random.u8(..5) == 0 { "StatefulSet" } else { "Deployment" }, &name, replicas, spec);
    PoolCase { name, nodes, daemon_sets, node_pools, groups, workload, replicas }
}

fn requesting(cpu: u32, memory: u32, more: Value) -> Value {
    let resources = json!({"resources": {"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}}});
    json!({"containers": [container(merged(resources, &more))]})
}

fn daemon_set(random: &mut fastrand::Rng, name: &str, own: &Value) -> Value {
    let extra = match random.u8(..4) {
        0 => json!({"tolerations": [{"operator": "Exists"}]}),
        1 => selecting(json!({ARCH: "arm64"})),
        2 => selecting(json!({"tier": "gold"})),
        _ => json!({}),
    };
    workload(
        "DaemonSet",
        name,
        0,
        all(&[requesting(random.u32(1..5) * 100, random.u32(1..5) * 100, json!({})), selecting(own.clone()), extra]),
    )
}

fn pool(random: &mut fastrand::Rng, name: &str, own: &Value) -> Value {
    let aws = |fact: &str, operator: &str, values: &[&str]| {
        expression(&format!("karpenter.k8s.aws/instance-{fact}"), operator, values)
    };
    let mut requirements = vec![match random.u8(..4) {
        0 => of_types(&MACHINES[random.usize(..3)..]),
        1 => aws("cpu", "Lt", &[["3", "5", "9"][random.usize(..3)]]),
        2 => aws("size", "In", &["large", "xlarge"]),
        _ => aws("generation", "Gt", &["4"]),
    }];
    requirements.push(in_zones(if random.u8(..4) == 0 { &ZONES[..2] } else { &ZONES }));
    for optional in [
        expression(ARCH, "In", &[["amd64", "arm64"][random.usize(..2)]]),
        expression("tier", "In", &["gold", "silver"]),
        expression(CAPACITY_TYPE, "In", &["on-demand"]),
        merged(aws("family", "Exists", &[]), &json!({"minValues": 2})),
    ] {
        requirements.extend((random.u8(..3) == 0).then_some(optional));
    }
    let taints = [&[][..], &[], &["dedicated=x:NoSchedule"], &["costly:PreferNoSchedule"]][random.usize(..4)];
    let limits = if random.u8(..3) == 0 { json!({"cpu": random.u32(4..60)}) } else { json!({}) };
    let spec = pool_spec(json!({"weight": random.u8(1..4), "limits": limits}));
    node_pool(name, &requirements, &[pool_labels(own.clone()), pool_taints(taints), spec])
}

fn group(random: &mut fastrand::Rng, name: &str, zone: &str, own: &Value) -> Value {
    json!({
        "name": name, "instanceType": MACHINES[random.usize(..6)], "minSize": 0, "maxSize": random.u8(2..20),
        "availabilityZones": [zone], "labels": own,
    })
}

fn pod_spec(random: &mut fastrand::Rng, name: &str, own: &Value, nodes: usize) -> Value {
    let port = if random.u8(..8) == 0 { json!({"ports": [{"containerPort": 80, "hostPort": 80}]}) } else { json!({}) };
    let neighbours = match random.u8(..10) {
        0 => apart(name, HOSTNAME),
        1 | 2 => spread(name, ZONE, json!({"maxSkew": random.u8(1..3)})),
        3 => spread(name, HOSTNAME, json!({"maxSkew": random.u8(1..3)})),
        4 => spread(name, ZONE, json!({"whenUnsatisfiable": "ScheduleAnyway"})),
        5 => rather_apart(name, HOSTNAME, 10),
        // With more nodes, the scheduler would pick the zone by chance.
        6 if nodes < 2 => pod_term("podAffinity", name, ZONE),
        _ => json!({}),
    };
    let steering = match random.u8(..10) {
        0 => selecting(json!({ARCH: "arm64"})),
        1 => selecting(json!({"tier": "gold"})),
        2 => requiring(&[&[expression("absent", "Exists", &[])], &[in_zones(&ZONES[1..])]]),
        3 => requiring(&[&[expression(CAPACITY_TYPE, "NotIn", &["spot"])]]),
        4 => preferring(&[(1, in_zones(&ZONES[2..])), (9, expression(ARCH, "In", &["s390x"]))]),
        5 | 6 => tolerating("dedicated"),
        _ => json!({}),
    };
    all(&[
        requesting(random.u32(2..13) * 250, random.u32(1..9) * 512, port),
        selecting(own.clone()),
        neighbours,
        steering,
    ])
}
