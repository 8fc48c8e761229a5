//! The node that cluster-autoscaler expects of a group: a copy of a member, or else what is declared.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::obstacle::Obstacle;
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::aws_machine_types;
use crate::model::autoscaling::{AWS_PREFIX, CORE_RESOURCES, Cloud, NodeGroup, aliases_of};
use crate::model::well_known::{
    ARCH, DISK_PRESSURE, HOSTNAME, INSTANCE_TYPE, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, OS, PID_PRESSURE,
    REGION, UNREACHABLE, UNSCHEDULABLE, ZONE,
};
use crate::model::{CPU, MEMORY, Name, Node, Pod};

pub struct Template {
    /// It has no name yet.
    pub node: Node,
    /// What cluster-autoscaler takes it to be, where that differs.
    pub advertised: Option<Node>,
    /// The member that it is a copy of, and that one's static pods.
    pub model: Option<Name>,
    pub mirror_pods: Vec<Arc<Pod>>,
    /// Its `allocatable` comes from the cloud's formulas.
    pub is_computed: bool,
}

/// A template for each zone, or else why there is none.
pub(super) fn templates(
    cluster: &Cluster,
    members: &SlotSet,
    declared: Option<&NodeGroup>,
    zone: Option<&str>,
) -> (Vec<Template>, Option<Obstacle>) {
    let nodes = cluster.nodes();
    let is_sound = |slot: Slot| {
        let node = nodes.node(slot);
        !node.unschedulable && !node.taints.iter().any(|taint| is_passing(&taint.key) && taint.effect.is_hard())
    };
    let mut models: BTreeMap<Option<&str>, Slot> = BTreeMap::new();
    for slot in nodes.by_name(members) {
        let model = models.entry(nodes.node(slot).label(ZONE)).or_insert(slot);
        if !is_sound(*model) && is_sound(slot) {
            *model = slot;
        }
    }
    if !models.is_empty() {
        return (models.into_values().map(|slot| of_member(cluster, slot)).collect(), None);
    }
    let Some(declared) = declared else { return (Vec::new(), Some(Obstacle::NoTemplate(None))) };
    let mut zones: Vec<Option<&str>> = declared.zones.iter().map(|zone| Some(zone.as_str())).collect();
    if zone.is_some() {
        zones = vec![zone];
    } else if zones.is_empty() && declared.cloud == Some(Cloud::Aws) {
        // EKS names only subnets. Those of a group are mostly those of its cluster.
        zones.extend(
            nodes.label(ZONE).into_iter().flat_map(|column| column.values()).map(|(zone, _)| Some(zone.as_str())),
        );
        zones.sort_unstable();
    }
    if zones.is_empty() {
        zones.push(None);
    }
    let templates: Vec<Template> = zones.into_iter().filter_map(|zone| of_declared(cluster, declared, zone)).collect();
    let obstacle =
        templates.is_empty().then(|| Obstacle::NoTemplate(Some(declared.machine_type.clone().unwrap_or_default())));
    (templates, obstacle)
}

/// The taints that upstream's SanitizeTaints takes off.
fn is_passing(key: &str) -> bool {
    const KEYS: [&str; 13] = [
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        NOT_READY,
        UNREACHABLE,
        UNSCHEDULABLE,
        MEMORY_PRESSURE,
        DISK_PRESSURE,
        PID_PRESSURE,
        NETWORK_UNAVAILABLE,
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "NodeWithImpairedVolumes",
    ];
    let purpose = key.split_once("-taint.cluster-autoscaler.kubernetes.io/").map(|(purpose, _)| purpose);
    KEYS.contains(&key) || matches!(purpose, Some("ignore" | "startup" | "status"))
}

fn of_member(cluster: &Cluster, slot: Slot) -> Template {
    let member = cluster.nodes().node(slot);
    let taints = member.taints.iter().filter(|taint| !is_passing(&taint.key)).cloned().collect();
    let mut node =
        Node { labels: member.labels.clone(), taints, allocatable: member.allocatable.clone(), ..Node::default() };
    node.labels.insert(HOSTNAME.to_owned(), String::new());
    let mirror_pods = cluster.pods().on_node(slot).filter(|pod| pod.is_mirror).cloned().collect();
    Template { node, advertised: None, model: Some(member.name.clone()), mirror_pods, is_computed: false }
}

fn of_declared(cluster: &Cluster, group: &NodeGroup, zone: Option<&str>) -> Option<Template> {
    let (mut node, is_computed) = machine(cluster, group);
    node.allocatable.extend(group.resources.clone());
    if node.allocatable(CPU) == 0 || node.allocatable(MEMORY) == 0 {
        return None;
    }
    let seen = || Some(cluster.nodes().label(REGION)?.values().map(|(region, _)| region).min()?.clone());
    let region = group.region.clone().or_else(seen);
    let zone = match (group.cloud, &region) {
        (Some(Cloud::Azure), region) => zone.zip(region.as_ref()).map(|(number, region)| format!("{region}-{number}")),
        _ => zone.map(str::to_owned),
    };
    node.labels.extend([(OS, "linux"), (HOSTNAME, "")].map(|(key, value)| (key.to_owned(), value.to_owned())));
    node.labels.extend(zone.map(|zone| (ZONE.to_owned(), zone)));
    node.labels.extend(region.map(|region| (REGION.to_owned(), region.to_string())));
    let dressed = |labels: &BTreeMap<String, String>, taints: &[crate::model::Taint]| {
        let mut node = node.clone();
        node.labels.extend(labels.clone());
        node.taints = taints.iter().filter(|taint| !is_passing(&taint.key)).cloned().collect();
        node
    };
    let mut real = dressed(&group.labels, &group.taints);
    real.labels.extend(group.member_label.map(|label| (label.to_owned(), group.name.to_string())));
    let mut advertised = group.advertised.as_ref().map(|(labels, taints)| dressed(labels, taints));
    for node in advertised.iter_mut().chain([&mut real]) {
        for (alias, key) in aliases_of(group.cloud) {
            let value = node.labels.get(key).cloned();
            node.labels.extend(value.map(|value| (alias.to_owned(), value)));
        }
    }
    Some(Template { node: real, advertised, model: None, mirror_pods: Vec::new(), is_computed })
}

/// What the group's machine type gives a node, and whether its `allocatable` had to be worked out.
fn machine(cluster: &Cluster, group: &NodeGroup) -> (Node, bool) {
    let mut node = Node::default();
    let Some(name) = &group.machine_type else { return (node, false) };
    node.labels.insert(INSTANCE_TYPE.to_owned(), name.to_string());
    let built_in = if group.cloud == Some(Cloud::Aws) { aws_machine_types() } else { &[] };
    let mut types = built_in.iter().chain(&cluster.given_pools().machine_types);
    let listed = types.rfind(|machine| machine.name.eq_ignore_ascii_case(name));
    if let Some(machine) = listed {
        // Karpenter's labels are on its own nodes only.
        let labels =
            machine.labels.iter().filter(|(key, _)| !key.starts_with(AWS_PREFIX) && !key.starts_with("karpenter."));
        node.labels.extend(labels.map(|(key, value)| (key.to_string(), value.to_string())));
        node.allocatable = machine.devices.clone();
        node.allocatable
            .extend(CORE_RESOURCES.map(Name::new_static).into_iter().zip(group.settings.allocatable(machine)));
        return (node, true);
    }
    let nodes = cluster.nodes();
    if let Some(slot) = nodes.with_label(INSTANCE_TYPE, name).iter().min_by_key(|&slot| nodes.rank(slot)) {
        let sample = nodes.node(slot);
        node.labels.extend(sample.label(ARCH).map(|arch| (ARCH.to_owned(), arch.to_owned())));
        node.allocatable = sample.allocatable.clone();
        node.allocatable.extend(group.settings.max_pods.map(|pods| (Name::new_static(crate::model::PODS), pods)));
    }
    (node, false)
}
