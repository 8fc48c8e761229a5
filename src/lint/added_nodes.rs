//! `--add-nodes`: nodes that are not there yet.

use super::submission::{for_each_object, inputs};
use crate::api::latest::Document;
use crate::index::NodeIndex;
use crate::kinds::{self, Identity, Kind};
use crate::manifest::InputError;
use crate::model::well_known::HOSTNAME;
use crate::model::{Name, Node, PODS, Problem};

pub fn read(existing: &NodeIndex, documents: Vec<Document>) -> Result<Vec<Node>, InputError> {
    let mut names: foldhash::HashSet<Name> = foldhash::HashSet::default();
    let mut added = Vec::new();
    for input in inputs(documents) {
        let before = names.len();
        for_each_object(&input, |document| {
            let at = |problem: Problem| input.error_in(&document.tree, &problem);
            if Identity::of(&document).and_then(Identity::cluster_kind) != Some(Kind::Node) {
                return Err(at(Problem::invalid("kind", "only Nodes can be added")));
            }
            let mut node = kinds::read_node(&document.tree).map_err(at)?;
            if node.name.is_empty() || existing.slot_of(&node.name).is_some() || !names.insert(node.name.clone()) {
                return Err(at(Problem::invalid("metadata.name", "an added node needs a name that no other node has")));
            }
            if !node.allocatable.contains_key(PODS) {
                return Err(at(Problem::invalid(
                    "status.allocatable",
                    "must say what the node holds: cpu, memory and pods",
                )));
            }
            // A node copied from a dump would otherwise share a hostname and images with its model.
            node.labels.insert(HOSTNAME.to_owned(), node.name.to_string());
            node.images = Default::default();
            added.push(node);
            Ok(())
        })?;
        if names.len() == before {
            return Err(input.error(None, "holds no Node to add"));
        }
    }
    Ok(added)
}
