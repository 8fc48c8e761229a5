//! `/filter` and `/prioritize`, from a request's body to a response's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::args::{Args, Candidates, NodeName};
use super::scale;
use crate::index::{Cluster, NodeIndex, Slot};
use crate::kinds;
use crate::manifest::json;
use crate::model::{Pod, Problem, validate};
use crate::place::{Fit, Policy, Ranking, Rules};
use crate::source::store::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Filter,
    Prioritize,
    /// The same for the best tier alone, where the weight lets no other win. The scheduler has less to decode.
    Best,
}

pub fn answer(verb: Verb, body: &[u8], state: &State, policy: &Policy) -> Result<Vec<u8>, Problem> {
    let Args { pod, candidates } = Args::parse(body)?;
    let pod = read_pod(pod).map_err(|problem| problem.under("Pod"))?;
    // The scheduler's pods passed the API server, so what we do not know comes from a newer Kubernetes.
    let doubt =
        validate::steering(pod.steering()).into_iter().next().map(|problem| problem.under("Pod.spec").to_string());
    let (sent, names, objects) = match candidates {
        Candidates::Names(names) => (None, names, None),
        Candidates::Nodes(objects) => {
            let (cluster, names) = read_nodes(&objects)?;
            (Some(cluster), names, Some(objects))
        }
    };
    let cluster = sent.as_ref().unwrap_or(&state.cluster);
    Ok(match verb {
        Verb::Filter => {
            let doubt = doubt
                .or_else(|| (sent.is_none() && !state.has_fresh_nodes()).then(|| "the index is not fresh".to_owned()));
            filter(cluster, pod, &names, objects.as_deref(), doubt)
        }
        Verb::Prioritize | Verb::Best if doubt.is_some() || (sent.is_none() && !state.has_nodes()) => b"[]".to_vec(),
        Verb::Prioritize => prioritize(cluster.nodes(), &pod, policy, &names, 1),
        Verb::Best => prioritize(cluster.nodes(), &pod, policy, &names, scale::BEST),
    })
}

fn read_pod(raw: &RawValue) -> Result<Pod, Problem> {
    let mut pod = kinds::read_pod(&json::parse(raw.get()).map_err(|error| Problem::invalid("", error.message))?)?;
    if let Some(node) = pod.node.take() {
        std::sync::Arc::make_mut(&mut pod.spec).steering.node_name = Some(node.into());
    }
    Ok(pod)
}

/// A node that cannot be read is left out of the cluster, and so is treated as unknown.
fn read_nodes(objects: &[&RawValue]) -> Result<(Cluster, Vec<NodeName<'static>>), Problem> {
    let (mut nodes, mut names) = (Vec::new(), Vec::new());
    for (index, object) in objects.iter().enumerate() {
        let field = format!("Nodes.items[{index}]");
        let tree = json::parse(object.get()).map_err(|error| Problem::invalid(&field, error.message))?;
        let name = tree
            .text_at(&["metadata", "name"])
            .ok_or_else(|| Problem::invalid("metadata.name", "is required").under(&field))?;
        names.push(NodeName(Cow::Owned(name.to_owned())));
        nodes.extend(kinds::read_node(&tree).ok());
    }
    Ok((Cluster::of_nodes(nodes), names))
}

/// With a `doubt`, every candidate passes.
fn filter(
    cluster: &Cluster,
    pod: Pod,
    names: &[NodeName<'_>],
    objects: Option<&[&RawValue]>,
    doubt: Option<String>,
) -> Vec<u8> {
    let (nodes, fit) = (cluster.nodes(), Fit::new(cluster, Arc::new(pod), Rules::Node));
    // The scheduler's own words name no node, and so add up in its summary.
    let reasons = if doubt.is_some() { Vec::new() } else { fit.scheduler_reasons(cluster) };
    let reason = |slot: Slot| reasons.iter().find(|(_, refused)| refused.contains(slot)).map(|(words, _)| &**words);
    let mut failed: BTreeMap<&str, &str> = BTreeMap::new();
    let mut out = Vec::with_capacity(128 + names.len() * 32);
    out.extend_from_slice(if objects.is_some() {
        br#"{"NodeNames":null,"Nodes":{"items":["#
    } else {
        br#"{"Nodes":null,"NodeNames":["#
    });
    for (index, name) in names.iter().enumerate() {
        match (nodes.names().slot_of(&name.0).and_then(reason), objects) {
            (Some(words), _) => {
                failed.insert(&name.0, words);
                continue;
            }
            (None, Some(objects)) => out.extend_from_slice(objects[index].get().as_bytes()),
            (None, None) => write_name(&mut out, name),
        }
        out.push(b',');
    }
    close_list(&mut out);
    // Preemption cannot cure a taint or a label. Go ignores the key NotChecked, which is for people.
    let rest =
        serde_json::json!({"FailedNodes": {}, "FailedAndUnresolvableNodes": failed, "Error": "", "NotChecked": doubt})
            .to_string();
    out.extend_from_slice(if objects.is_some() { b"}," } else { b"," });
    out.extend_from_slice(&rest.as_bytes()[1..]);
    out
}

/// The scheduler gives 0 to a host that is left out, so those below `least` are, and so is everything when all are equal.
fn prioritize(nodes: &NodeIndex, pod: &Pod, policy: &Policy, names: &[NodeName<'_>], least: u8) -> Vec<u8> {
    let table = nodes.names();
    let slots: Vec<Option<Slot>> = names.iter().map(|name| table.slot_of(&name.0)).collect();
    let among = nodes.set_of(slots.iter().flatten().copied());
    let tiers = scale::by_tier(&Ranking::new(nodes, among, pod.steering(), policy, &pod.namespace, &pod.labels));
    if tiers.len() <= 1 && !slots.contains(&None) {
        return b"[]".to_vec();
    }
    let mut by_slot = vec![0_u8; slots.iter().flatten().max().map_or(0, |&last| last as usize + 1)];
    for (priority, tier) in tiers.iter() {
        tier.iter().for_each(|slot| by_slot[slot as usize] = *priority);
    }

    let mut out = Vec::with_capacity(2 + names.len() * 64);
    out.push(b'[');
    for (name, slot) in names.iter().zip(slots) {
        let priority = slot.map_or(scale::UNKNOWN, |slot| by_slot[slot as usize]);
        if priority >= least {
            out.extend_from_slice(br#"{"Host":"#);
            write_name(&mut out, name);
            out.extend_from_slice(br#","Score":"#);
            match priority {
                scale::BEST => out.extend_from_slice(b"10},"),
                digit => out.extend_from_slice(&[b'0' + digit, b'}', b',']),
            }
        }
    }
    close_list(&mut out);
    out
}

#[inline]
fn write_name(out: &mut Vec<u8>, name: &NodeName<'_>) {
    match &name.0 {
        // It stood in the request between quotes just like this.
        Cow::Borrowed(plain) => {
            out.push(b'"');
            out.extend_from_slice(plain.as_bytes());
            out.push(b'"');
        }
        Cow::Owned(any) => out.extend_from_slice(serde_json::Value::from(any.as_str()).to_string().as_bytes()),
    }
}

fn close_list(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b']');
}
