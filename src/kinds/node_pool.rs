//! Karpenter's NodePools, which EKS Auto Mode and AKS node auto-provisioning use too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::node::{amounts, taints};
use super::node_class::{KUBELET_FIELDS, kubelet};
use super::times::seconds;
use super::workload::condition;
use crate::manifest::field::Field;
use crate::model::autoscaling::{LabelSets, NODE_POOL, NodeSettings, Provider, ValueSet, normalized};
use crate::model::well_known::HOSTNAME;
use crate::model::{Amount, Key, Name, Operator, Requirement, Taint, validate};

pub(super) static INFO: Info = Info {
    kind: "NodePool",
    plural: "nodepools",
    api_versions: &["karpenter.sh/v1", "karpenter.sh/v1beta1"],
    is_namespaced: false,
    supports_workloads: true,
    // 2: terminationGracePeriod.
    field_revision: 2,
    snapshot_fields: LazyLock::new(|| {
        let node = Keep::fields(&["requirements", "taints", "nodeClassRef", "terminationGracePeriod"])
            .with("kubelet", Keep::fields(&KUBELET_FIELDS));
        let template = Keep::object(Keep::fields(&["labels"]), node);
        let spec = Keep::fields(&["limits", "weight", "replicas", "disruption"]).with("template", template);
        Keep::object(Keep::name().with("deletionTimestamp", Keep::All), spec)
            .with("status", Keep::fields(&["resources"]).with("conditions", Keep::Conditions(None)))
    }),
};

const USUAL_BUDGET: Amount = Amount::Percent(10);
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
    pub disruption: Disruption,
    /// After some time, Karpenter deletes the pods that keep it from draining a node.
    pub has_grace_period: bool,
    /// `None` for a manifest.
    pub status: Option<PoolStatus>,
    /// The fields that a snapshot keeps, for trying a patch on them.
    pub written: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disruption {
    pub policy: ConsolidationPolicy,
    pub budgets: Vec<NodeBudget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsolidationPolicy {
    /// `consolidateAfter: Never`.
    Never,
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

/// How many nodes may be disrupted at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeBudget {
    pub nodes: Amount,
    /// Empty for all.
    pub reasons: Vec<String>,
    /// The schedule on which it begins, if it holds only at times.
    pub schedule: Option<Name>,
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
        disruption: disruption(spec.get("disruption")),
        has_grace_period: node.get("terminationGracePeriod").is_set(),
        status: status(object.get("status")),
        written: object.tree().map(|tree| INFO.snapshot_item(tree)).unwrap_or_default(),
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
    let key = entry.get("key").text();
    if let Some(fault) = key_fault(key) {
        entry.refuse("key", fault);
    }
    let Some(set) = value_set(entry) else { return };
    if let Some(least) = in_range(entry.get("minValues"), 50) {
        let listed = entry.get("values").items().count();
        if entry.get("operator").text() == "In" && listed < least {
            entry.refuse("minValues", format!("asks for {least} values of the {listed} that are listed"));
        }
        let held = pool.min_values.entry(normalized(key).into()).or_default();
        *held = least.max(*held);
    }
    pool.offers.add(key, set);
    pool.requirement_keys.push(key.into());
}

/// What one of Karpenter's requirements allows for its key.
pub(super) fn value_set(entry: Field<'_>) -> Option<ValueSet> {
    let (key, values) = (entry.get("key").text(), entry.get("values").strings());
    let Some(operator) = entry.get("operator").one_of(&OPERATORS) else {
        entry.refuse("operator", format!("is required; use one of {}", OPERATORS.join(", ")));
        return None;
    };
    let bound =
        if let [only] = values.as_slice() { only.parse::<i64>().ok().filter(|bound| *bound >= 0) } else { None };
    if operator.starts_with(['G', 'L']) && bound.is_none() {
        entry.refuse("values", format!("{operator} takes one whole number that is not negative"));
    } else if operator == "In" && values.is_empty() {
        entry.refuse("values", "In takes at least one value");
    }
    Some(match operator {
        "Gte" => ValueSet::between(bound, None),
        "Lte" => ValueSet::between(None, bound),
        _ => ValueSet::of_requirement(&Requirement::new(key.to_owned(), Operator::from(operator), values)),
    })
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

fn disruption(disruption: Field<'_>) -> Disruption {
    let policies = ["WhenEmpty", "WhenEmptyOrUnderutilized", "WhenUnderutilized", "Balanced"];
    let policy = match disruption.get("consolidationPolicy").one_of(&policies) {
        _ if disruption.get("consolidateAfter").text() == "Never" => ConsolidationPolicy::Never,
        Some("WhenEmpty") => ConsolidationPolicy::WhenEmpty,
        Some("Balanced") => ConsolidationPolicy::Balanced,
        _ => ConsolidationPolicy::WhenEmptyOrUnderutilized,
    };
    let mut budgets = Vec::from_iter(disruption.get("budgets").items().map(node_budget));
    if !disruption.get("budgets").is_set() {
        budgets.push(NodeBudget { nodes: USUAL_BUDGET, reasons: Vec::new(), schedule: None });
    }
    Disruption { policy, budgets }
}

fn node_budget(budget: Field<'_>) -> NodeBudget {
    let written = budget.get("nodes").text();
    let nodes = match written.strip_suffix('%') {
        _ if written.is_empty() => Ok(USUAL_BUDGET),
        Some(percent) => percent.parse().map(Amount::Percent),
        None => written.parse().map(Amount::Count),
    };
    if nodes.is_err() {
        budget.refuse("nodes", "must be a number of nodes or a percentage, such as \"5\" or \"10%\"");
    }
    // One that begins every day and lasts a day never ends.
    let lasts_a_day = seconds(budget.get("duration").text()) >= Some(24 * 3600);
    let is_daily =
        |schedule: &Name| ["@daily", "@midnight", "@hourly", "* * *"].iter().any(|end| schedule.ends_with(end));
    let schedule = budget.get("schedule").name().filter(|schedule| !(lasts_a_day && is_daily(schedule)));
    NodeBudget { nodes: nodes.unwrap_or(USUAL_BUDGET), reasons: budget.get("reasons").strings(), schedule }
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
