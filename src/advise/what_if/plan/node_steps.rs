//! What a runbook's steps for nodes ask of the simulator.

use super::runbook::AddArgs;
use crate::advise::request::Error;
use crate::advise::what_if::changes::named;
use crate::advise::what_if::node_edits;
use crate::api::latest::EditNodes;
use crate::index::{NodeIndex, Slot};
use crate::model::well_known::{HOSTNAME, TaintRole, UNSCHEDULABLE, taint_role};
use crate::model::{Name, Node};
use crate::simulate::Change;

pub(super) fn uncordon(nodes: &NodeIndex, slots: &[Slot]) -> Change {
    let opened = |&slot: &Slot| {
        let mut node = Node { unschedulable: false, ..Node::clone(nodes.node(slot)) };
        node.taints.retain(|taint| taint.key != UNSCHEDULABLE);
        node
    };
    Change::Edit(slots.iter().map(opened).collect())
}

/// `start` has the nodes as they were before the plan, so that one which it has deleted can still be the model.
pub(super) fn add(nodes: &NodeIndex, start: &NodeIndex, args: &AddArgs, more: u32) -> Result<Change, Error> {
    let name = args.like.strip_prefix("node/").unwrap_or(&args.like);
    let model = match nodes.named(name) {
        Some(model) => model,
        None => start.node(named(start, name)?),
    };
    let edit = |specs: &[String]| EditNodes { specs: specs.to_vec(), overwrite: true };
    let mut like = vec![fresh(model)];
    if !args.label.is_empty() {
        like = node_edits::label(like, &edit(&args.label), &mut Vec::new())?;
    }
    if !args.taint.is_empty() {
        like = node_edits::taint(like, &edit(&args.taint))?;
    }
    Ok(copies(nodes, start, &like[0], args.count + more))
}

/// What a node was like when it was new.
pub(super) fn fresh(model: &Node) -> Node {
    let Node { name, labels, taints, allocatable, kubelet_version, .. } = model.clone();
    let mut node = Node { name, labels, taints, allocatable, kubelet_version, ..Node::default() };
    node.taints.retain(|taint| taint_role(&taint.key).0 != TaintRole::Condition);
    node
}

/// They are named `MODEL-new-1` and so on.
pub(super) fn copies(nodes: &NodeIndex, start: &NodeIndex, like: &Node, count: u32) -> Change {
    let names = (1..).map(|number| Name::from(format!("{}-new-{number}", like.name)));
    let copy = |name: Name| {
        let mut node = Node { name, ..like.clone() };
        node.labels.insert(HOSTNAME.to_owned(), node.name.to_string());
        node
    };
    let free = names.filter(|name| nodes.slot_of(name).is_none() && start.slot_of(name).is_none());
    Change::Add { nodes: free.take(count as usize).map(copy).collect(), model: Some(like.name.clone()) }
}
