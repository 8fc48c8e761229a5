//! Clusters and questions that are hard on a server.

use serde_json::{Value, json};

use super::merged;
use super::objects::*;
use super::pools::node_pool;

const REPLICAS: usize = 10;

/// Nodes `n0` and up with 16 CPUs in three zones, each with this many pods of 400m. A third of the Deployments keep their
/// pods apart, a third spread them by zone, and half have a budget.
pub fn busy_cluster(nodes: usize, pods_on_each: usize) -> Vec<Value> {
    let room = json!({"status": {"allocatable": {"cpu": "16", "memory": "64Gi"}}});
    let zone = |index: usize| json!({ZONE: format!("z{}", index % 3)});
    let mut objects =
        Vec::from_iter((0..nodes).map(|index| merged(node(&format!("n{index}"), zone(index), &[]), &room)));
    for number in 0..nodes * pods_on_each / REPLICAS {
        let (app, namespace) = (format!("w{number}"), format!("ns{}", number % 50));
        let rule = [json!({}), apart(&app, HOSTNAME), spread(&app, ZONE, json!({}))][number % 3].clone();
        let hosts = Vec::from_iter((0..REPLICAS).map(|replica| format!("n{}", (number * REPLICAS + replica) % nodes)));
        let workload = deployment(&app, REPLICAS as u32, all(&[cpu("400m"), rule]));
        let mut own = started(deployed(&workload, &Vec::from_iter(hosts.iter().map(String::as_str))));
        own.extend((number % 2 == 0).then(|| budget(&app, json!({"maxUnavailable": 1}))));
        objects.extend(own.into_iter().map(|object| in_namespace(&namespace, object)));
    }
    objects
}

/// One full node, this many NodePools of which one takes the pods, and the Pending replicas of one Deployment.
pub fn backlog(pools: usize, pods: u32) -> Vec<Value> {
    let pool = |index: usize| {
        let taints = json!({"spec": {"template": {"spec": {"taints": [taint(&format!("team=t{index}:NoSchedule"))]}}}});
        node_pool(&format!("pool-{index}"), &[], &Vec::from_iter((index > 0).then_some(taints)))
    };
    let pending = json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}});
    let replicas = deployed(&deployment("queue", pods, cpu("1500m")), &vec!["a"; pods as usize]).into_iter();
    let replicas = replicas.map(|object| if object["kind"] == "Pod" { merged(object, &pending) } else { object });
    [node("a", json!({}), &[]), running("filler", "a", cpu("4"))]
        .into_iter()
        .chain((0..pools).map(pool))
        .chain(replicas)
        .collect()
}

/// Adds this many nodes in each zone of a `busy_cluster`, and drains its first nodes one by one.
pub fn replacing(drained: usize, added: usize) -> String {
    let mut runbook = String::from_iter((0..3).map(|zone| format!("berth add {added} --like n{zone}\n")));
    runbook += &format!("kubectl cordon {}\n", Vec::from_iter((0..drained).map(|index| format!("n{index}"))).join(" "));
    runbook.extend((0..drained).map(|index| format!("kubectl drain n{index} --ignore-daemonsets\n")));
    runbook
}

/// A class, and replicas of 4 CPUs that have it.
pub fn urgent(replicas: u32) -> Vec<Value> {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000});
    vec![class, deployment("urgent", replicas, all(&[cpu("4"), json!({"priorityClassName": "high"})]))]
}
