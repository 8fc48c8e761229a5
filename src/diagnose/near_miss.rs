//! What the user probably meant: a toleration or a label that is almost right.

use crate::index::Cluster;
use crate::index::NodeIndex;
use crate::model::well_known::successor_of;
use crate::model::well_known::{TaintRole, taint_role};
use crate::model::words::listing;
use crate::model::{DEFAULT_SCHEDULER, Effect, Node, Operator, PodSpec, Requirement};
use crate::model::{Steering, Taint, Toleration, TolerationOperator};
use std::collections::BTreeSet;

/// Comparing more values than this would be slow, and they are names rather than words.
const MAX_VALUES_COMPARED: usize = 20_000;
/// Generated manifests have more, and each costs a search of the labels.
const MAX_REQUIREMENTS: usize = 64;

/// How many letters `written` is from `real`, whatever their case, if that is at most two and leaves some in common.
fn slips(written: &str, real: &str) -> Option<usize> {
    if written.len().abs_diff(real.len()) > 2 {
        return None;
    }
    let distance = strsim::damerau_levenshtein(&written.to_ascii_lowercase(), &real.to_ascii_lowercase());
    (distance == 0 || (distance <= 2 && distance < written.len().max(real.len()))).then_some(distance)
}

/// Where one of two words is the other with letters left out, as `prod` and `prd` are of `production`, how far that counts as.
fn abbreviation(left: &str, right: &str) -> Option<usize> {
    let (short, long) = if left.len() < right.len() { (left, right) } else { (right, left) };
    let mut letters = long.bytes();
    let is_near = short.len() >= 3 && long.len() <= 4 * short.len() && short.bytes().next() == long.bytes().next();
    (is_near && short.bytes().all(|letter| letters.any(|other| other == letter))).then_some(3)
}

/// Whether `written` is likely a slip for `real`. Short words that differ by more, as `arm64` and `amd64` do, may both be meant.
pub fn resembles(written: &str, real: &str) -> bool {
    slips(written, real).is_some_and(|distance| written.len().max(real.len()) >= [0, 3, 7][distance])
}

/// Whether two values are neighbours in a series, as zones, machine types and numbered pools are.
fn are_siblings(key: &str, written: &str, real: &str) -> bool {
    let is_zone = key.rsplit('/').next() == Some("zone");
    let stem = |value: &str| String::from_iter(value.chars().filter(|letter| !letter.is_ascii_digit()));
    let without_last = |value: &str| value.chars().rev().skip(1).collect::<String>();
    let is_sibling = key.contains("instance-")
        || stem(written) == stem(real)
        || (is_zone && without_last(written) == without_last(real));
    is_sibling && !written.eq_ignore_ascii_case(real)
}

/// Whether the value `written` for the label `key` is likely a slip for `real`.
pub fn is_mistyped(key: &str, written: &str, real: &str) -> bool {
    written != real && resembles(written, real) && !are_siblings(key, written, real)
}

fn is_flag(value: &str) -> bool {
    matches!(value, "" | "true")
}

/// The label that nodes have, and that a requirement was probably meant to name.
pub struct Meant<'a> {
    pub key: &'a str,
    /// The value as it was written, and the real one. `None` where the requirement has no values.
    pub value: Option<(&'a str, &'a str)>,
    /// In letters.
    pub distance: usize,
    /// If not, it is only the closest.
    pub is_sure: bool,
}

impl Meant<'_> {
    pub fn is_on(&self, node: &Node) -> bool {
        node.label(self.key).is_some_and(|label| self.value.is_none_or(|(_, real)| label == real))
    }
}

/// For `key` with one of `values`, or with none for any value. Only what no node has can be a slip.
pub fn meant_label<'a>(nodes: &'a NodeIndex, key: &'a str, values: &'a [String]) -> Option<Meant<'a>> {
    let is_key_real = nodes.label(key).is_some();
    let mut keys = Vec::from_iter(is_key_real.then_some((key, 0, true)));
    if !is_key_real {
        let likely = label_key(nodes, key);
        for real in nodes.label_keys().map(|real| real.as_str()) {
            let distance = slips(key, real).or((likely == Some(real)).then_some(0));
            let distance = distance.or_else(|| abbreviation(key, real).filter(|_| !values.is_empty()));
            keys.extend(distance.map(|distance| (real, distance, likely == Some(real))));
        }
    }
    let mut found = Vec::new();
    for (key, distance, is_sure) in keys {
        found.extend((values.is_empty() && !is_key_real).then_some(Meant { key, value: None, distance, is_sure }));
        let column = nodes.label(key).filter(|column| column.value_count() <= MAX_VALUES_COMPARED);
        for written in values.iter().filter(|value| !is_key_real || nodes.with_label(key, value).is_empty()) {
            for (real, _) in column.iter().flat_map(|column| column.values()) {
                let is_same = written == real || (is_flag(written) && is_flag(real));
                let in_letters = || slips(written, real).or_else(|| abbreviation(written, real));
                let Some(more) = is_same.then_some(0).or_else(in_letters) else { continue };
                let is_sure = is_sure && (is_same || is_mistyped(key, written, real));
                found.push(Meant { key, value: Some((written, real)), distance: distance + more, is_sure });
            }
        }
    }
    found.sort_unstable_by_key(|meant| (meant.distance, !meant.is_sure, meant.key, meant.value));
    let is_tied = matches!(&found[..], [best, next, ..] if next.is_sure && (best.distance, best.key) == (next.distance, next.key));
    found.into_iter().next().map(|best| Meant { is_sure: best.is_sure && !is_tied, ..best })
}

pub fn meant_by<'a>(nodes: &'a NodeIndex, requirement: &'a Requirement) -> Option<Meant<'a>> {
    let asks_for_label = matches!(requirement.operator(), Operator::In | Operator::Exists);
    asks_for_label.then(|| meant_label(nodes, requirement.key(), requirement.values())).flatten()
}

/// For all that a pod requires of a node's labels.
pub fn meant_labels<'a>(nodes: &'a NodeIndex, steering: &'a Steering) -> Vec<Meant<'a>> {
    let selector =
        steering.node_selector.iter().map(|(key, value)| meant_label(nodes, key, std::slice::from_ref(value)));
    let required = steering.required_terms().iter().flat_map(|term| &term.expressions);
    selector.chain(required.map(|requirement| meant_by(nodes, requirement))).take(MAX_REQUIREMENTS).flatten().collect()
}

/// The one of `names` that `written` is likely a slip for.
pub fn name<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    names.into_iter().filter(|real| is_mistyped("", written, real)).min_by_key(|real| (slips(written, real), *real))
}

fn schedulers_in_use(cluster: &Cluster) -> impl Iterator<Item = &str> {
    let bound = cluster.pods().iter().filter(|pod| pod.node.is_some());
    let configured = cluster.scheduler_config().into_iter().flat_map(|config| &config.profiles);
    let names = configured.map(|profile| profile.name.as_str()).chain([DEFAULT_SCHEDULER]);
    names.chain(bound.filter_map(|pod| pod.spec.scheduler_name.as_deref()))
}

/// The scheduler that a pod asks for, if nothing shows that there is one of that name.
pub fn idle_scheduler<'a>(cluster: &Cluster, spec: &'a PodSpec) -> Option<&'a str> {
    let name = spec.scheduler_name.as_deref().filter(|_| spec.steering.node_name.is_none())?;
    (!schedulers_in_use(cluster).any(|other| other == name)).then_some(name)
}

pub fn scheduler<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a str> {
    BTreeSet::from_iter(schedulers_in_use(cluster)).into_iter().find(|real| {
        resembles(name, real)
            || real.strip_suffix("-scheduler") == Some(name)
            || name.strip_suffix("-scheduler") == Some(real)
    })
}

/// The position of a toleration that seems meant for `taint`, and what is wrong with it.
pub fn toleration(steering: &Steering, taint: &Taint) -> Option<(usize, String)> {
    // A dedicated pool's value says whose it is, so a toleration of another is for another pool.
    let has_other_pool = |toleration: &Toleration| {
        let (written, real) = (&toleration.value, &taint.value);
        let are_names = toleration.operator == TolerationOperator::Equal && !is_flag(written) && !is_flag(real);
        are_names
            && taint_role(&taint.key).0 == TaintRole::Dedicated
            && written != real
            && !is_mistyped(&taint.key, written, real)
    };
    let by_key = |same: fn(&str, &str) -> bool| {
        let candidates = steering.tolerations.iter().enumerate();
        let candidates =
            candidates.filter(|(_, toleration)| same(&toleration.key, &taint.key) && !has_other_pool(toleration));
        candidates
            .map(|(position, toleration)| (position, faults(toleration, taint)))
            .min_by_key(|(_, faults)| faults.len())
    };
    let (position, faults) = by_key(|written, real| written == real).or_else(|| by_key(resembles))?;
    (!faults.is_empty()).then(|| (position, format!("tolerations[{position}] has {}", faults.join(", and "))))
}

/// The toleration to correct so that it matches `taint`, as its distance in letters and its position. One that is right
/// for some other taint of the cluster is no slip.
pub fn meant_toleration(nodes: &NodeIndex, steering: &Steering, taint: &Taint) -> Option<(usize, usize)> {
    /// For a toleration that is near in sense and not in letters.
    const FARTHEST: usize = 5;
    let likely = toleration(steering, taint).map(|(position, _)| position);
    let is_idle = |toleration: &Toleration| {
        Effect::ALL.into_iter().all(|effect| {
            let mut values = nodes.taint(&toleration.key, effect).into_iter().flat_map(|column| column.values());
            !values.any(|(value, _)| toleration.matches(&toleration.key, value, effect))
        })
    };
    let distance = |(position, toleration): (usize, &Toleration)| {
        let of_value =
            || if toleration.matches_value(&taint.value) { Some(0) } else { slips(&toleration.value, &taint.value) };
        let in_letters = slips(&toleration.key, &taint.key).and_then(|of_key| Some(of_key + of_value()?));
        let distance = in_letters.or((likely == Some(position)).then_some(FARTHEST))?;
        is_idle(toleration).then_some((distance, position))
    };
    steering.tolerations.iter().enumerate().take(MAX_REQUIREMENTS).filter_map(distance).min()
}

fn faults(toleration: &Toleration, taint: &Taint) -> Vec<String> {
    let mut faults = Vec::new();
    if toleration.key != taint.key {
        faults.push(format!("key {:?} where the taint has {:?}", toleration.key, taint.key));
    }
    if toleration.compares() && !toleration.matches_value(&taint.value) {
        faults.push(format!(
            "{:?} {}, which the taint's value {:?} does not pass",
            toleration.operator, toleration.value, taint.value
        ));
    } else if !toleration.compares()
        && toleration.operator != TolerationOperator::Exists
        && toleration.value != taint.value
    {
        faults.push(match toleration.value.as_str() {
            "" => format!(
                "no value and the operator Equal, so it needs the value {:?} or the operator Exists",
                taint.value
            ),
            value => format!("value {value:?} where the taint has {:?}", taint.value),
        });
    }
    if !toleration.effect.covers(taint.effect) {
        faults.push(format!("effect {} where the taint has {}", toleration.effect.as_str(), taint.effect.into_str()));
    }
    faults
}

/// A key that nodes have and that `key`, which none has, was probably meant to be.
pub fn label_key<'a>(nodes: &'a NodeIndex, key: &str) -> Option<&'a str> {
    let name = |key: &str| key.rsplit('/').next().unwrap_or("").to_ascii_lowercase();
    let distance = |real: &str| {
        if successor_of(key) == Some(real) || successor_of(real) == Some(key) {
            Some(0)
        } else if resembles(key, real) {
            Some(1 + strsim::osa_distance(&key.to_ascii_lowercase(), &real.to_ascii_lowercase()))
        } else {
            (name(key) == name(real)).then(|| 10 + usize::from(successor_of(real).is_some()))
        }
    };
    nodes.label_keys().filter_map(|real| Some((distance(real)?, real.as_str()))).min().map(|(_, real)| real)
}

/// The values that nodes have for `key`, the closest to `value` first.
pub fn label_values<'a>(nodes: &'a NodeIndex, key: &str, value: &str) -> Vec<&'a str> {
    let column = nodes.label(key).filter(|column| column.value_count() <= MAX_VALUES_COMPARED);
    let lower = value.to_ascii_lowercase();
    let values = column.into_iter().flat_map(|column| column.values()).map(|(real, _)| real.as_str());
    let mut ranked: Vec<(usize, &str)> =
        values.map(|real| (strsim::osa_distance(&lower, &real.to_ascii_lowercase()), real)).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, real)| real).collect()
}

/// What to say when no node has `key` with any of `values`, or at all if there are none.
pub fn label(nodes: &NodeIndex, key: &str, values: &[String]) -> Option<String> {
    if nodes.label(key).is_none() {
        return Some(match label_key(nodes, key) {
            Some(real) if successor_of(key) == Some(real) => {
                format!("no node has the deprecated label {key}; nodes have {real}")
            }
            Some(real) if real.eq_ignore_ascii_case(key) => {
                format!("no node has the label {key}; nodes have {real}, and case matters")
            }
            Some(real) => format!("no node has the label {key}; the closest is {real}"),
            None => format!("no node has the label {key}"),
        });
    }
    let value = values.first().filter(|_| values.iter().all(|value| nodes.with_label(key, value).is_empty()))?;
    let real = label_values(nodes, key, value);
    let advice = match real.first() {
        Some(closest) if closest.eq_ignore_ascii_case(value) => format!("; nodes have {closest:?}, and case matters"),
        Some(closest) if resembles(value, closest) => format!("; the closest is {closest:?}"),
        Some(_) => format!("; nodes have {}", listing(real.iter().map(|value| format!("{value:?}")), 4)),
        None => String::new(),
    };
    Some(format!("no node has {key}={value:?}{advice}"))
}
