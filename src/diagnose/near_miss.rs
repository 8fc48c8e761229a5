//! What the user probably meant: a toleration or a label that is almost right.

use crate::index::NodeIndex;
use crate::model::well_known::successor_of;
use crate::model::words::listing;
use crate::model::{Steering, Taint, Toleration, TolerationOperator};

/// Comparing more values than this would be slow, and they are names rather than words.
const MAX_VALUES_COMPARED: usize = 20_000;

/// Whether `written` could be a slip for `real`: its case, or a letter or two.
pub fn resembles(written: &str, real: &str) -> bool {
    let allowed = match written.len().min(real.len()) {
        ..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    written.eq_ignore_ascii_case(real)
        || (written.len().abs_diff(real.len()) <= allowed && strsim::osa_distance(written, real) <= allowed)
}

/// The position of a toleration that seems meant for `taint`, and what is wrong with it.
pub fn toleration(steering: &Steering, taint: &Taint) -> Option<(usize, String)> {
    let by_key = |same: fn(&str, &str) -> bool| {
        let candidates =
            steering.tolerations.iter().enumerate().filter(|(_, toleration)| same(&toleration.key, &taint.key));
        candidates
            .map(|(position, toleration)| (position, faults(toleration, taint)))
            .min_by_key(|(_, faults)| faults.len())
    };
    let (position, faults) = by_key(|a, b| a == b).or_else(|| by_key(resembles))?;
    (!faults.is_empty()).then(|| (position, format!("tolerations[{position}] has {}", faults.join(", and "))))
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
