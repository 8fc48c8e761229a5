//! Fixes that belong on the node, as kubectl lines.

use super::kubectl;
use crate::admit;
use crate::diagnose::near_miss;
use crate::index::{Cluster, Slot};
use crate::model::Pod;
use crate::model::validate::{key_fault, value_fault};
use crate::model::well_known::POOL_LABELS;
use crate::model::well_known::{TaintRole, is_managed_node_label, taint_role};
use crate::model::words::listing;
use crate::model::{Node, Operator, Requirement, Steering};
use crate::place::{Cause, SelectorCause};
use crate::simulate::Branch;
use crate::simulate::not_running;

pub(super) struct NodeChange<'a> {
    pub summary: String,
    pub command: String,
    /// It changes or removes a label, which says that the node is not what it was said to be.
    pub relabels: bool,
    /// With the change made.
    pub branch: Branch<'a>,
}

pub enum Step {
    Uncordon,
    Untaint(crate::model::Taint),
    /// Sets a label, or with `None` removes it.
    Label(String, Option<String>),
}

pub(super) fn plan<'a>(
    branch: &Branch<'a>,
    steering: &Steering,
    causes: &[Cause],
    slots: &[Slot],
) -> Option<NodeChange<'a>> {
    let cluster = branch.cluster();
    let mut nodes: Vec<Node> = slots.iter().map(|&slot| (**cluster.nodes().node(slot)).clone()).collect();
    let is_cordoned = causes.contains(&Cause::NodeUnschedulable(()));
    let mut steps = Vec::new();
    for cause in causes {
        match cause {
            Cause::NodeUnschedulable(()) => steps.push(Step::Uncordon),
            Cause::TaintToleration(taint) if is_cordoned && taint.key == crate::model::well_known::UNSCHEDULABLE => {}
            Cause::TaintToleration(taint)
                if !matches!(taint_role(&taint.key).0, TaintRole::Condition | TaintRole::ControlPlane) =>
            {
                steps.push(Step::Untaint(taint.clone()));
            }
            Cause::NodeAffinity(SelectorCause::Entry(position)) => {
                let (key, value) = &steering.node_selector[*position];
                steps.push(label_step(cluster, &Requirement::equals(key, value), &nodes)?);
            }
            Cause::NodeAffinity(SelectorCause::RequiredTerm { term, failing }) if !failing.is_empty() => {
                for position in failing {
                    let requirement = steering.required_terms()[*term].expressions.get(*position)?;
                    steps.push(label_step(cluster, requirement, &nodes)?);
                }
            }
            _ => return None,
        }
    }
    // Opening a reserved node and calling it something else is no small change.
    let has = |is_such: fn(&Step) -> bool| steps.iter().any(is_such);
    if has(|step| matches!(step, Step::Untaint(_))) && has(|step| matches!(step, Step::Label(..))) {
        return None;
    }
    let names: Vec<String> = nodes.iter().map(|node| node.name.to_string()).collect();
    let lines: Vec<String> = steps.iter().map(|step| step.command(&names)).collect::<Option<_>>()?;
    let summary =
        format!("on {}, {}", listing(&names, 3), steps.iter().map(Step::summary).collect::<Vec<_>>().join(" and "));
    for node in &mut nodes {
        for step in &steps {
            step.apply(node);
        }
    }
    // A pod that the node would no longer select is deleted if it is a DaemonSet's, and else cannot come back.
    // A workload that has no pod there now, such as a CronJob, may need the label too.
    let mut relabels = false;
    for (&slot, changed) in slots.iter().zip(&nodes) {
        let is_shut_out =
            |steering: &Steering| steering.selects(cluster.nodes().node(slot)) && !steering.selects(changed);
        let template =
            |pod: &Pod| admit::controller_of(cluster, pod).map(|controller| &controller.template.spec.steering);
        let loses_label =
            cluster.nodes().node(slot).labels.iter().any(|(key, value)| changed.label(key) != Some(value));
        relabels |= loses_label;
        if cluster.pods().on_node(slot).any(|pod| is_shut_out(pod.steering()) || template(pod).is_some_and(is_shut_out))
            || (loses_label
                && not_running::all_workloads(cluster).any(|workload| is_shut_out(&workload.template.spec.steering)))
        {
            return None;
        }
    }
    let mut branch = branch.fork();
    branch.put_nodes(nodes);
    Some(NodeChange { summary, command: lines.join(" && "), relabels, branch })
}

/// Labels that state a fact about the machine are not for changing, and neither is a node's pool. Nor is a likely typo written.
fn label_step(cluster: &Cluster, requirement: &Requirement, nodes: &[Node]) -> Option<Step> {
    let key = requirement.key();
    let is_control_plane = taint_role(key).0 == TaintRole::ControlPlane;
    let is_typo = near_miss::meant_by(cluster.nodes(), requirement).is_some();
    let is_known = requirement.values().first().is_some_and(|value| !cluster.nodes().with_label(key, value).is_empty());
    let overwrites = nodes.iter().any(|node| node.label(key).is_some());
    let changes_pool = POOL_LABELS.contains(&key) && (!is_known || overwrites);
    if is_managed_node_label(key) || is_control_plane || is_typo || changes_pool || !requirement.parses() {
        return None;
    }
    let value = match requirement.operator() {
        Operator::In => Some(requirement.values().first()?.clone()),
        Operator::Exists => Some("true".to_owned()),
        Operator::NotIn | Operator::DoesNotExist => None,
        _ => return None,
    };
    Some(Step::Label(key.to_owned(), value))
}

impl Step {
    /// From `key:Effect-`.
    pub(super) fn untaint(spec: &str) -> Option<Self> {
        let (key, effect) = spec.strip_suffix('-')?.split_once(':').filter(|(key, _)| key_fault(key).is_none())?;
        Some(Self::Untaint(crate::model::Taint::new(key, "", effect.parse().ok()?)))
    }

    /// From `key=value` or `key-`.
    pub(super) fn label(spec: &str) -> Option<Self> {
        let (key, value) = match spec.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (spec.strip_suffix('-')?, None),
        };
        let is_valid = key_fault(key).is_none() && value.and_then(value_fault).is_none();
        is_valid.then(|| Self::Label(key.to_owned(), value.map(str::to_owned)))
    }

    pub(super) fn apply(&self, node: &mut Node) {
        match self {
            Self::Uncordon => {
                node.unschedulable = false;
                node.taints.retain(|taint| taint.key != crate::model::well_known::UNSCHEDULABLE);
            }
            Self::Untaint(taint) => node.taints.retain(|other| !other.collides_with(taint)),
            Self::Label(key, Some(value)) => drop(node.labels.insert(key.clone(), value.clone())),
            Self::Label(key, None) => drop(node.labels.remove(key)),
        }
    }

    fn summary(&self) -> String {
        match self {
            Self::Uncordon => "lift the cordon".to_owned(),
            Self::Untaint(taint) => format!("remove the taint {taint} for all pods"),
            Self::Label(key, Some(value)) => format!("set the label {key}={value}"),
            Self::Label(key, None) => format!("remove the label {key}"),
        }
    }

    fn command(&self, nodes: &[String]) -> Option<String> {
        let (verb, spec): (&[&str], Option<String>) = match self {
            Self::Uncordon => (&["uncordon"], None),
            Self::Untaint(taint) => (&["taint", "nodes"], Some(format!("{}:{}-", taint.key, taint.effect.into_str()))),
            Self::Label(key, Some(value)) => (&["label", "--overwrite", "nodes"], Some(format!("{key}={value}"))),
            Self::Label(key, None) => (&["label", "nodes"], Some(format!("{key}-"))),
        };
        let operands: Vec<&str> = nodes.iter().chain(&spec).map(String::as_str).collect();
        kubectl::line(verb, &operands, &[])
    }
}
