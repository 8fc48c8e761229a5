//! The releases that get installed and upgraded, and the slips that people make in them.

use serde_json::{Value, json};

use super::cluster::{GENERAL_NODES, POOL};
use crate::support::generate::Generator;
use crate::support::objects::*;
use crate::support::storage::{claim, with_claims};
use crate::support::{merged, name, text};

#[derive(Clone)]
pub struct Release {
    pub workload: Value,
    pub others: Vec<Value>,
}

impl Release {
    fn new(namespace: &str, workload: Value, others: Vec<Value>) -> Self {
        let owned = json!({"metadata": {"namespace": namespace, "labels": {"app": name(&workload)}}});
        Self {
            others: others.into_iter().map(|object| merged(object, &owned)).collect(),
            workload: merged(workload, &owned),
        }
    }

    pub fn namespace(&self) -> &str {
        text(&self.workload["metadata"]["namespace"])
    }

    pub fn manifest(&self) -> String {
        list(&[&self.others[..], std::slice::from_ref(&self.workload)].concat()).to_string()
    }

    fn with_spec(mut self, spec: Value) -> Self {
        self.workload = merged(self.workload, &json!({"spec": spec}));
        self
    }

    fn with_pod_spec(self, spec: Value) -> Self {
        self.with_spec(json!({"template": {"spec": spec}}))
    }

    fn with_new_image(self) -> Self {
        Self { workload: upgraded(self.workload), ..self }
    }
}

fn on_pool(pool: &str) -> Value {
    json!({"nodeSelector": {POOL: pool}, "tolerations": [{"key": if pool == "db" { "dedicated" } else { pool }, "operator": "Exists"}]})
}

fn gpus(count: u32) -> Value {
    json!({"containers": [container(json!({"resources": {"limits": {"nvidia.com/gpu": count}}}))]})
}

/// Its pods would rather be apart, as many charts have it. That keeps a surge pod from landing beside its disk by luck.
fn with_disk(namespace: &str, name: &str) -> Release {
    Release::new(
        namespace,
        deployment(name, 1, all(&[cpu("250m"), mounting(name), rather_apart(name, HOSTNAME, 100)])),
        vec![claim(name, None, "10Gi")],
    )
}

pub const SOUND_INSTALLS: usize = 10;

pub fn sound_install(generator: &mut Generator, which: usize, name: &str) -> Release {
    let (namespace, replicas) = (generator.pick(&["shop", "strict", "platform"]), generator.random.u32(2..=4));
    let small = cpu(generator.pick(&["100m", "250m", "400m"]));
    let web = |more: Value| deployment(name, replicas, all(&[small.clone(), more]));
    let set = |more: Value| workload("StatefulSet", name, 2, all(&[small.clone(), more]));
    let by_zone = spread(name, ZONE, json!({"matchLabelKeys": ["pod-template-hash"], "nodeTaintsPolicy": "Honor"}));
    match which {
        0 => Release::new(namespace, web(by_zone), vec![budget(name, json!({"maxUnavailable": 1}))]),
        1 => Release::new(
            namespace,
            merged(web(json!({})), &json!({"spec": {"replicas": null}})),
            vec![autoscaler(name, replicas, 12)],
        ),
        2 => Release::new(
            namespace,
            with_claims(set(apart(name, HOSTNAME)), generator.pick(&[None, Some("zone-a")]), "10Gi"),
            Vec::new(),
        ),
        3 => Release::new("platform", with_claims(set(on_pool("db")), Some("local"), "15Gi"), Vec::new()),
        4 => with_disk(namespace, name).with_spec(json!({"strategy": {"type": "Recreate"}})),
        5 => Release::new("platform", deployment(name, 2, gpus(1)), Vec::new()),
        6 => Release::new(namespace, web(all(&[on_pool("spot"), json!({"priorityClassName": "high"})])), Vec::new()),
        7 => Release::new("platform", workload("DaemonSet", name, 0, all(&[cpu("50m"), on_pool("spot")])), Vec::new()),
        8 => Release::new("shop", deployment(name, replicas, json!({})), Vec::new()),
        _ => Release::new(namespace, workload("Job", name, replicas, small.clone()), Vec::new()),
    }
}

pub const HARMFUL_INSTALLS: usize = 14;

pub fn harmful_install(which: usize, name: &str) -> Release {
    let alone = |namespace: &str, workload: Value| Release::new(namespace, workload, Vec::new());
    let set = |replicas: u32, more: Value| workload("StatefulSet", name, replicas, all(&[cpu("100m"), more]));
    match which {
        0 => alone("platform", deployment(name, 2, cpu("9"))),
        1 => alone("shop", deployment(name, 2, json!({"nodeSelector": {POOL: "db"}}))),
        2 => alone("shop", deployment(name, GENERAL_NODES + 2, apart(name, HOSTNAME))),
        3 => Release::new(
            "strict",
            merged(deployment(name, 1, cpu("1")), &json!({"spec": {"replicas": null}})),
            vec![autoscaler(name, 12, 20)],
        ),
        4 => alone("shop", with_claims(set(2, json!({})), Some("gp3"), "10Gi")),
        5 => alone("platform", deployment(name, 3, gpus(4))),
        6 => alone("shop", deployment(name, 8, cpu("2"))),
        7 => alone(
            "strict",
            deployment(name, 2, all(&[cpu("100m"), json!({"initContainers": [container(json!({"name": "wait"}))]})])),
        ),
        8 => alone("platform", with_claims(set(3, on_pool("db")), Some("local"), "400Gi")),
        9 => alone("platform", deployment(name, 2, json!({"priorityClassName": "critical"}))),
        10 => alone("shop", deployment(name, 1, cpu("5"))),
        11 => alone("platform", with_claims(set(4, on_pool("spot")), None, "1Gi")),
        12 => alone("strict", with_claims(set(3, json!({})), None, "120Gi")),
        _ => alone("platform", with_claims(set(1, json!({"nodeSelector": {ZONE: "b"}})), Some("zone-a"), "1Gi")),
    }
}

/// `None` for a Job, which cannot change.
pub fn sound_upgrade(generator: &mut Generator, release: &Release) -> Option<Release> {
    let (workload, release) = (&release.workload, release.clone());
    let may_grow = workload["spec"]["replicas"].as_u64().filter(|replicas| *replicas > 1);
    match may_grow {
        _ if workload["kind"] == "Job" => None,
        Some(replicas) if generator.chance(30) => Some(release.with_spec(json!({"replicas": replicas + 1}))),
        _ => Some(release.with_new_image()),
    }
}

pub const HARMFUL_UPGRADES: usize = 7;

/// An install that works, and an upgrade of it that does not.
pub fn harmful_upgrade(which: usize, name: &str) -> [Release; 2] {
    let alone = |namespace: &str, workload: Value| Release::new(namespace, workload, Vec::new());
    let cautious = json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}});
    let install = match which {
        0 => with_disk("shop", name),
        1 => alone("platform", deployment(name, GENERAL_NODES, apart(name, HOSTNAME))).with_spec(cautious),
        2 => {
            let scope =
                json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]});
            let own = merged(quota(name, json!({"pods": "3"})), &json!({"spec": {"scopeSelector": scope}}));
            Release::new("default", deployment(name, 3, json!({"priorityClassName": "high"})), vec![own])
        }
        3 => alone("shop", with_claims(workload("StatefulSet", name, 2, cpu("100m")), Some("zone-a"), "1Gi")),
        // Two replicas from the start would race with the provisioner.
        6 => with_disk("platform", name),
        _ => alone("strict", deployment(name, 2, cpu("100m"))),
    };
    let upgrade = match which {
        3 => install.clone().with_pod_spec(json!({"nodeSelector": {ZONE: "c"}})),
        4 => install.clone().with_pod_spec(json!({"nodeSelector": {POOL: "genral"}})),
        5 => install.clone().with_pod_spec(cpu("6")),
        6 => install.clone().with_spec(json!({"replicas": 2})),
        _ => install.clone().with_new_image(),
    };
    [install, upgrade]
}
