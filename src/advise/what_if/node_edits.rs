//! The arguments of `kubectl taint` and `kubectl label`, with kubectl's refusals.

use crate::advise::Error;
use crate::advise::request::fail;
use crate::api::latest::EditNodes;
use crate::diagnose::{Code, Finding};
use crate::model::validate::{key_fault, value_fault};
use crate::model::words::listing;
use crate::model::{Effect, Node, Taint};

/// Whether kubectl takes this argument for a taint rather than for a node's name.
pub fn is_taint_spec(argument: &str) -> bool {
    argument.contains(['=', ':']) || argument.ends_with('-')
}

pub fn is_label_spec(argument: &str) -> bool {
    argument.contains('=') || argument.ends_with('-')
}

enum TaintSpec {
    Add(Taint),
    /// With no effect, under every effect.
    Remove(String, Option<Effect>),
}

impl TaintSpec {
    fn parse(spec: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("invalid taint spec {spec:?}: {cause}");
        let shape = "write key=value:Effect or key:Effect to add one, and key:Effect- or key- to remove it";
        let (body, removes) = spec.strip_suffix('-').map_or((spec, false), |body| (body, true));
        let (pair, effect) =
            match body.split(':').collect::<Vec<_>>()[..] {
                [key] if removes && !key.contains('=') => (key, None),
                [pair, effect] => (
                    pair,
                    Some(effect.parse::<Effect>().map_err(|_| {
                        format!("invalid taint effect {effect:?} in {spec:?}; use {}", Effect::CHOICES)
                    })?),
                ),
                _ => return Err(invalid(shape)),
            };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let Some(fault) = key_fault(key).or_else(|| value_fault(value)) {
            return Err(invalid(&fault));
        }
        Ok(match effect.filter(|_| !removes) {
            Some(effect) => Self::Add(Taint::new(key, value, effect)),
            None => Self::Remove(key.to_owned(), effect),
        })
    }

    fn touches(&self, taint: &Taint) -> bool {
        match self {
            Self::Add(added) => added.collides_with(taint),
            Self::Remove(key, effect) => *key == taint.key && effect.is_none_or(|effect| effect == taint.effect),
        }
    }
}

pub(super) fn taint(mut nodes: Vec<Node>, edit: &EditNodes) -> Result<Vec<Node>, Error> {
    let specs: Vec<TaintSpec> =
        edit.specs.iter().map(|spec| TaintSpec::parse(spec)).collect::<Result<_, _>>().map_err(Error::Refused)?;
    check_count(specs.len(), "at least one taint update is required, such as key=value:NoSchedule")?;
    for (index, spec) in specs.iter().enumerate() {
        let TaintSpec::Add(taint) = spec else { continue };
        match specs.iter().enumerate().find(|(other, spec)| *other != index && spec.touches(taint)) {
            Some((_, TaintSpec::Add(_))) => {
                fail!(Refused, "duplicated taints with the same key and effect: {taint}");
            }
            Some(_) => {
                fail!(Refused, "cannot both modify and remove the taint {taint} in one command");
            }
            None => {}
        }
    }
    for node in &mut nodes {
        for (spec, text) in specs.iter().zip(&edit.specs) {
            match (spec, node.taints.iter().find(|taint| spec.touches(taint))) {
                (TaintSpec::Add(_), Some(held)) if !edit.overwrite => {
                    fail!(Refused, "node {} already has the taint {held}, and --overwrite is not set", node.name);
                }
                (TaintSpec::Remove(..), None) => {
                    fail!(Refused, "taint {:?} not found on node {}", text.trim_end_matches('-'), node.name);
                }
                _ => node.taints.retain(|taint| !spec.touches(taint)),
            }
            if let TaintSpec::Add(taint) = spec {
                node.taints.insert(0, taint.clone());
            }
        }
    }
    Ok(nodes)
}

/// Like kubectl, remarks on removing a label that is not there, and goes on.
pub(super) fn label(mut nodes: Vec<Node>, edit: &EditNodes, findings: &mut Vec<Finding>) -> Result<Vec<Node>, Error> {
    let specs: Vec<(&str, Option<&str>)> =
        edit.specs.iter().map(|spec| parse_label(spec)).collect::<Result<_, _>>().map_err(Error::Refused)?;
    check_count(specs.len(), "at least one label update is required, such as key=value or key-")?;
    for &(key, value) in &specs {
        let Some(value) = value else {
            if specs.iter().any(|(other, value)| *other == key && value.is_some()) {
                fail!(Refused, "cannot both modify and remove the label {key} in one command");
            }
            let lacking: Vec<_> =
                nodes.iter_mut().filter_map(|node| node.labels.remove(key).is_none().then_some(&node.name)).collect();
            findings.extend(
                (!lacking.is_empty())
                    .then(|| Code::NoChange.about("", format!("label {key:?} not found on {}", listing(lacking, 3)))),
            );
            continue;
        };
        for node in &mut nodes {
            if let Some(held) =
                node.labels.insert(key.to_owned(), value.to_owned()).filter(|held| held != value && !edit.overwrite)
            {
                fail!(Refused, "{key} already has a value ({held}) on node {}, and --overwrite is not set", node.name);
            }
        }
    }
    Ok(nodes)
}

fn parse_label(spec: &str) -> Result<(&str, Option<&str>), String> {
    let (key, value) = match (spec.split_once('='), spec.strip_suffix('-')) {
        (Some((key, value)), _) => (key, Some(value)),
        (None, Some(key)) => (key, None),
        (None, None) => {
            return Err(format!("invalid label spec {spec:?}: write key=value to set a label, or key- to remove it"));
        }
    };
    match key_fault(key).or_else(|| value_fault(value?)) {
        Some(fault) => Err(format!("invalid label spec {spec:?}: {fault}")),
        None => Ok((key, value)),
    }
}

fn check_count(specs: usize, if_none: &str) -> Result<(), Error> {
    const MAX_SPECS: usize = 100;
    match specs {
        0 => Err(Error::Refused(if_none.to_owned())),
        1..=MAX_SPECS => Ok(()),
        _ => Err(Error::TooLarge(format!("specs: {specs} is more than Berth's limit of {MAX_SPECS}"))),
    }
}
