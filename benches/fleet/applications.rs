//! The workloads that run on the fleet: as many applications as there are nodes, of thirty replicas each.

use serde_json::{Value, json};

use super::{RACK, TEAM, TEAMS};
use crate::support::objects::*;
use crate::support::{merged, name};

pub const REPLICAS: usize = 30;

/// The pod spec of application number `app`: a third keep apart by host, and a third spread over zones.
pub fn app_spec(app: usize) -> Value {
    let name = format!("app-{app}");
    let requests = json!({"containers": [container(json!({"resources": {"requests": {"cpu": format!("{}m", 50 + app % 4 * 50), "memory": "256Mi"}}}))]});
    let default = |key: &str| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let tolerations = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}, {"key": "nvidia.com/gpu", "operator": "Exists"}, default("not-ready"), default("unreachable")]});
    all(&[
        requests,
        tolerations,
        [apart(&name, HOSTNAME), spread(&name, ZONE, json!({"maxSkew": 10})), json!({})][app % 3].clone(),
    ])
}

pub fn namespace_of(app: usize) -> String {
    format!("team-{}", app % 50)
}

/// How the applications choose their nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Steered {
    /// All may run anywhere.
    Alike,
    /// Each keeps to its team's nodes, and has a preference that no other has.
    EachItsOwnWay,
}

impl Steered {
    fn spec(self, app: usize) -> Value {
        let preference = (1 + app as u32 % 100, expression(RACK, "In", &[&format!("rack-{}", app / 100)]));
        match self {
            Self::Alike => app_spec(app),
            Self::EachItsOwnWay => {
                all(&[app_spec(app), json!({"nodeSelector": {TEAM: team_of(app)}}), preferring(&[preference])])
            }
        }
    }

    pub fn deployments(self, nodes: &[Value]) -> impl Iterator<Item = Value> {
        (0..nodes.len()).map(move |app| {
            let deployment = deployment(&format!("app-{app}"), REPLICAS as u32, self.spec(app));
            merged(deployment, &json!({"metadata": {"namespace": namespace_of(app)}}))
        })
    }

    pub fn bound_pods(self, nodes: &[Value]) -> impl Iterator<Item = Value> {
        (0..nodes.len()).flat_map(move |app| {
            let (app_name, spec, team) = (format!("app-{app}"), self.spec(app), team_of(app));
            let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app_name}-7d4f"), "uid": format!("uid-{app}"), "controller": true}]);
            let metadata = json!({"metadata": {"namespace": namespace_of(app), "labels": {"app": app_name, "pod-template-hash": "7d4f"}, "ownerReferences": owner}});
            let hosts = (app..).step_by(13).map(|index| &nodes[index % nodes.len()]);
            let hosts = hosts.filter(move |node| self == Self::Alike || node["metadata"]["labels"][TEAM] == team);
            hosts.take(REPLICAS).enumerate().map(move |(replica, host)| {
                let spec = merged(json!({"nodeName": name(host)}), &spec);
                merged(pod(&format!("{app_name}-7d4f-{replica}"), spec), &metadata)
            })
        })
    }
}

fn team_of(app: usize) -> String {
    format!("team-{}", app % TEAMS)
}
