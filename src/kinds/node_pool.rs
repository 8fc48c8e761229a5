//! Karpenter's NodePools, which EKS Auto Mode and AKS node auto-provisioning use too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::node::{amounts, taints};
use super::node_class::{KUBELET_FIELDS, kubelet};
use super::workload::condition;
use crate::manifest::field::Field;
use crate::model::autoscaling::{LabelSets, NODE_POOL, NodeSettings, Provider, ValueSet, normalized};
use crate::model::well_known::HOSTNAME;
use crate::model::{Key, Name, Operator, Requirement, Taint, validate};

pub(super) static INFO: Info = Info {
    kind: "NodePool",
    plural: "nodepools",
    api_versions: &["karpenter.sh/v1", "karpenter.sh/v1beta1"],
    is_namespaced: false,
    supports_workloads: true,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        let node =
            Keep::fields(&["requirements", "taints", "nodeClassRef"]).with("kubelet", Keep::fields(&KUBELET_FIELDS));
        let template = Keep::object(Keep::fields(&["labels"]), node);
        let spec = Keep::fields(&["limits", "weight", "replicas", "disruption"]).with("template", template);
        Keep::object(Keep::name().with("deletionTimestamp", Keep::All), spec)
            .with("status", Keep::fields(&["resources"]).with("conditions", Keep::Conditions(None)))
    }),
};

const OPERATORS: [&str; 8] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePool {
    pub provider: Provider,
    pub class: Name,
    /// Its requirements, its template's labels, and the labels that Karpenter gives every node.
    pub offers: LabelSets,
    /// The key of each of its requirements, in order and as written.
    pub requirement_keys: Vec<Name>,
    pub label_keys: Vec<Name>,
    pub min_values: BTreeMap<Name, usize>,
    pub taints: Vec<Taint>,
    /// Only v1beta1 has this here, and not in the node class.
    pub kubelet: Option<NodeSettings>,
    /// In the scheduler's units. `nodes` counts nodes.
    pub limits: BTreeMap<Name, i64>,
    pub weight: u8,
    pub is_static: bool,
    pub is_deleting: bool,
    /// The setting that keeps Karpenter from ever removing an underused node.
    pub keeps_nodes: Option<&'static str>,
    /// `None` for a manifest.
    pub status: Option<PoolStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolStatus {
    /// The capacity of its nodes and claims.
    pub used: Option<BTreeMap<Name, i64>>,
    pub why_not_ready: Option<Name>,
    /// Its latest nodes failed to join the cluster.
    pub fails_to_register: bool,
}

pub(super) fn read(object: Field<'_>, key: &Key) -> Option<NodePool> {
    let (spec, template) = (object.get("spec"), object.at(&["spec", "template"]));
    let (node, class) = (template.get("spec"), template.at(&["spec", "nodeClassRef"]));
    refuse_misplaced(spec);
    let class_name = class.get("name").name().unwrap_or_else(|| {
        object.refuse("spec.template.spec.nodeClassRef.name", "is required");
        Name::default()
    });
    // v1beta1 may leave out both, and then only AWS had a release.
    let group = class.get("group").name().or_else(|| Some(class.get("apiVersion").name()?.split('/').next()?.into()));
    let kind = class.get("kind").name().unwrap_or(Name::new_static("EC2NodeClass"));
    let group = group.unwrap_or(Name::new_static(if kind == "AKSNodeClass" {
        "karpenter.azure.com"
    } else {
        "karpenter.k8s.aws"
    }));
    let mut pool = NodePool {
        provider: Provider::of_group(&group),
        class: class_name,
        offers: LabelSets::default(),
        requirement_keys: Vec::new(),
        label_keys: Vec::new(),
        min_values: BTreeMap::new(),
        taints: taints(node.get("taints")),
        kubelet: node.get("kubelet").set().map(kubelet),
        limits: amounts(spec.get("limits")),
        weight: in_range(spec.get("weight"), 100).unwrap_or(0) as u8,
        is_static: spec.get("replicas").integer::<u32>().is_some(),
        is_deleting: object.at(&["metadata", "deletionTimestamp"]).is_set(),
        keeps_nodes: keeps_nodes(spec.get("disruption")),
        status: status(object.get("status")),
    };
    for entry in node.get("requirements").items() {
        add_requirement(&mut pool, entry);
    }
    for (label, value) in template.at(&["metadata", "labels"]).entries() {
        if let Some(fault) = key_fault(label).or_else(|| validate::value_fault(value.text())) {
            value.refuse("", fault);
        }
        pool.offers.add_label(label, value.text());
        pool.label_keys.push(normalized(label).into());
    }
    pool.offers.add_label(NODE_POOL, &key.name);
    pool.offers.add_label(&format!("{group}/{}", kind.to_lowercase()), &pool.class);
    pool.offers.add_label("karpenter.sh/registered", "true");
    pool.offers.add_label("karpenter.sh/initialized", "true");
    if pool.provider == Provider::AutoMode {
        pool.offers.add_label("eks.amazonaws.com/compute-type", "auto");
    }
    Some(pool)
}

/// The API server drops or refuses these, so reading past them would judge another pool than the one that was meant.
fn refuse_misplaced(spec: Field<'_>) {
    let (template, node) = (spec.get("template"), spec.at(&["template", "spec"]));
    let homes = [
        (["requirements", "taints"], [spec, template], "spec.template.spec"),
        (["limits", "weight"], [template, node], "spec"),
        (["labels", "annotations"], [spec, template], "spec.template.metadata"),
        (["labels", "metadata"], [node, node], "spec.template"),
    ];
    // A field that is merely unknown may come from a newer Karpenter.
    for (name, stray) in [spec, node].into_iter().flat_map(Field::entries) {
        let known = ["limits", "weight", "replicas", "requirements", "taints", "startupTaints"];
        if let Some(meant) = known.into_iter().find(|candidate| strsim::osa_distance(candidate, name) == 1) {
            stray.refuse("", format!("unknown field; did you mean {meant}?"));
        }
    }
    for (names, places, home) in homes {
        for stray in places.into_iter().flat_map(|place| names.map(|name| place.get(name))).filter_map(Field::set) {
            stray.refuse("", format!("is not a field here; it belongs under {home}"));
        }
    }
}

fn add_requirement(pool: &mut NodePool, entry: Field<'_>) {
    let (key, values) = (entry.get("key").text(), entry.get("values").strings());
    if let Some(fault) = key_fault(key) {
        entry.refuse("key", fault);
    }
    let Some(operator) = entry.get("operator").one_of(&OPERATORS) else {
        return entry.refuse("operator", format!("is required; use one of {}", OPERATORS.join(", ")));
    };
    let bound =
        if let [only] = values.as_slice() { only.parse::<i64>().ok().filter(|bound| *bound >= 0) } else { None };
    if operator.starts_with(['G', 'L']) && bound.is_none() {
        entry.refuse("values", format!("{operator} takes one whole number that is not negative"));
    } else if operator == "In" && values.is_empty() {
        entry.refuse("values", "In takes at least one value");
    }
    if let Some(least) = in_range(entry.get("minValues"), 50) {
        if operator == "In" && values.len() < least {
            entry.refuse("minValues", format!("asks for {least} values of the {} that are listed", values.len()));
        }
        let held = pool.min_values.entry(normalized(key).into()).or_default();
        *held = least.max(*held);
    }
    let set = match operator {
        "Gte" => ValueSet::between(bound, None),
        "Lte" => ValueSet::between(None, bound),
        _ => ValueSet::of_requirement(&Requirement::new(key.to_owned(), Operator::from(operator), values)),
    };
    pool.offers.add(key, set);
    pool.requirement_keys.push(key.into());
}

fn key_fault(key: &str) -> Option<String> {
    let is_karpenters = key == HOSTNAME || key == NODE_POOL;
    validate::key_fault(key).or_else(|| is_karpenters.then(|| format!("{key} is for Karpenter to set")))
}

fn in_range(field: Field<'_>, most: usize) -> Option<usize> {
    let number: usize = field.integer()?;
    if !(1..=most).contains(&number) {
        field.refuse("", format!("must be from 1 to {most}"));
    }
    Some(number)
}

fn keeps_nodes(disruption: Field<'_>) -> Option<&'static str> {
    let forbids_all = |budget: Field<'_>| {
        let reasons = budget.get("reasons").strings();
        matches!(budget.get("nodes").text(), "0" | "0%")
            && !budget.get("schedule").is_set()
            && (reasons.is_empty() || reasons.iter().any(|reason| reason == "Underutilized"))
    };
    if disruption.get("consolidateAfter").text() == "Never" {
        Some("consolidateAfter is Never")
    } else {
        disruption.get("budgets").items().any(forbids_all).then_some("a disruption budget allows 0 nodes at all times")
    }
}

fn status(status: Field<'_>) -> Option<PoolStatus> {
    let failed = |name: &str| condition(status, name).filter(|field| field.get("status").text() != "True");
    // The conditions that Ready is made of have the telling reasons.
    let cause = failed("NodeClassReady").or(failed("ValidationSucceeded")).or(failed("Ready"));
    let registration = failed("NodeRegistrationHealthy");
    status.set().map(|status| PoolStatus {
        used: status.get("resources").set().map(amounts),
        why_not_ready: failed("Ready").and(cause).map(|cause| cause.get("reason").text().into()),
        fails_to_register: registration.is_some_and(|field| field.get("status").text() == "False"),
    })
}
