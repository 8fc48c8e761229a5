//! Thirty pods to a node again, with what else a real cluster has: DaemonSets, StatefulSets with zonal volumes, budgets,
//! two priorities, Pending pods, workloads kept to a team's nodes, selectors that share a label, and one huge namespace.

use serde_json::{Value, json};

use super::applications::{app_spec, owned_by};
use super::{TEAM, TEAMS, ZONES};
use crate::support::objects::*;
use crate::support::{merged, name};

const DAEMON_SETS: usize = 3;
const REPLICAS: usize = 9;

pub fn objects(nodes: &[Value]) -> Vec<Value> {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000});
    let daemons = (0..DAEMON_SETS).flat_map(|number| daemon_set(number, nodes));
    daemons.chain((0..3 * nodes.len()).flat_map(|app| application(app, nodes))).chain([class]).collect()
}

fn daemon_set(number: usize, nodes: &[Value]) -> Vec<Value> {
    let agent = format!("agent-{number}");
    let port = json!({"ports": [{"containerPort": 9000 + number, "hostPort": 9000 + number}]});
    let spec = json!({"containers": [container(port)], "tolerations": [{"operator": "Exists"}]});
    let metadata = owned_by("DaemonSet", &agent, "default", json!({"app": agent}));
    let pods = nodes.iter().enumerate().map(|(index, node)| {
        merged(pod(&format!("{agent}-{index}"), merged(json!({"nodeName": name(node)}), &spec)), &metadata)
    });
    pods.chain([workload("DaemonSet", &agent, 0, spec.clone())]).collect()
}

fn application(app: usize, nodes: &[Value]) -> Vec<Value> {
    let (app_name, is_stateful) = (format!("app-{app}"), app.is_multiple_of(7));
    let namespace = if app % 2 == 1 { "shared".to_owned() } else { format!("team-{}", app % (nodes.len() / 5)) };
    let in_namespace = |object: Value| merged(object, &json!({"metadata": {"namespace": namespace}}));
    let labels = json!({"a-component": "server", "app": app_name});
    let selector = json!({"matchLabels": labels});
    let team = app.is_multiple_of(5).then(|| format!("team-{}", app / 5 % TEAMS));

    let mut spec = merged(app_spec(app), &json!({"nodeSelector": {TEAM: team}}));
    match app % 3 {
        0 => spec["affinity"]["podAntiAffinity"][REQUIRED][0]["labelSelector"] = selector.clone(),
        1 => spec = merged(spec, &spread(&app_name, ZONE, json!({"labelSelector": selector}))),
        _ => {}
    }
    if app % 4 < 2 {
        spec = merged(spec, &json!({"priorityClassName": "high", "priority": 1000}));
    }
    let controller = merged(
        workload(if is_stateful { "StatefulSet" } else { "Deployment" }, &app_name, REPLICAS as u32, spec.clone()),
        &json!({"spec": {"template": {"metadata": {"labels": labels}}, "volumeClaimTemplates": is_stateful.then(|| json!([{"metadata": {"name": "data"}}]))}}),
    );
    let mut objects = vec![in_namespace(controller)];
    objects.extend(
        (app % 4 != 2).then(|| in_namespace(budget(&app_name, json!({"selector": selector, "maxUnavailable": 1})))),
    );

    let mut hosts = (app * 31..).step_by(13).map(|index| &nodes[index % nodes.len()]);
    for (replica, zone) in ZONES.iter().cycle().take(REPLICAS).enumerate() {
        let suits = |node: &&Value| {
            let labels = &node["metadata"]["labels"];
            labels[ZONE] == *zone && team.as_ref().is_none_or(|team| labels[TEAM] == *team)
        };
        let host = hosts.find(suits).filter(|_| !(app.is_multiple_of(50) && replica == 0));
        let spec = merged(spec.clone(), &json!({"nodeName": host.map(name)}));
        if is_stateful {
            let pod_name = format!("{app_name}-{replica}");
            let labels = merged(labels.clone(), &json!({"statefulset.kubernetes.io/pod-name": pod_name}));
            let [volume, claim] = zonal_claim(&format!("data-{pod_name}"), zone);
            let pod = pod(&pod_name, merged(spec, &mounting(name(&claim))));
            objects.extend([
                merged(pod, &owned_by("StatefulSet", &app_name, &namespace, labels)),
                volume,
                in_namespace(claim),
            ]);
        } else {
            let labels = merged(labels.clone(), &json!({"pod-template-hash": "7d4f"}));
            let metadata = owned_by("ReplicaSet", &format!("{app_name}-7d4f"), &namespace, labels);
            objects.push(merged(pod(&format!("{app_name}-7d4f-{replica}"), spec), &metadata));
        }
    }
    objects
}
