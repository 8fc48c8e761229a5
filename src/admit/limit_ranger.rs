//! The LimitRanger admission plugin.

use super::review::Review;
use crate::index::Cluster;
use crate::kinds::{Bounded, Bounds, LimitRange};
use crate::model::{ClaimSpec, NotChecked, PodSpec, Quantity, ResourceList, Resources, Rule, fill, format_quantity};

/// Containers, times LimitRanges, times their amounts. A real pod comes to a few hundred.
const MAX_COMPARISONS: usize = 200_000;

fn is_past_limit(cluster: &Cluster, namespace: &str, spec: &PodSpec) -> bool {
    let (ranges, mut amounts) = (cluster.catalog().list::<LimitRange>(namespace), 0);
    for (_, range) in &ranges {
        amounts += 1 + range.defaults.limits.len() + range.defaults.requests.len();
        amounts +=
            range.bounds.iter().map(|kind| 1 + kind.min.len() + kind.max.len() + kind.max_ratio.len()).sum::<usize>();
    }
    (spec.containers.len() + spec.init_containers.len()) * ranges.len() * amounts > MAX_COMPARISONS
}

pub(super) fn apply_defaults(cluster: &Cluster, namespace: &str, spec: &mut PodSpec, review: &mut Review) {
    if is_past_limit(cluster, namespace, spec) {
        let message = format!(
            "the pod's containers and the namespace's LimitRanges are past Berth's limit of {MAX_COMPARISONS} comparisons"
        );
        return review.not_checked.push(NotChecked::new(Rule::LimitRanger, message));
    }
    let ranges = cluster.catalog().list::<LimitRange>(namespace);
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        let own = &mut container.resources;
        let disagree = |side: fn(&Resources) -> &ResourceList| {
            let defaults = ranges.iter().flat_map(|(_, range)| side(&range.defaults));
            let mut offers = defaults.filter(|(name, _)| !side(own).contains_key(*name));
            offers.any(|(name, amount)| {
                ranges.iter().any(|(_, other)| side(&other.defaults).get(name).is_some_and(|theirs| theirs != amount))
            })
        };
        if ranges.len() > 1 && (disagree(|resources| &resources.requests) || disagree(|resources| &resources.limits)) {
            let message = "the namespace's LimitRanges give different defaults, and any may apply";
            review.not_checked.push(NotChecked::new(Rule::LimitRanger, message));
        }
        for (_, range) in &ranges {
            fill(&mut own.limits, &range.defaults.limits);
            fill(&mut own.requests, &range.defaults.requests);
        }
    }
}

pub(super) fn validate(cluster: &Cluster, namespace: &str, spec: &PodSpec, review: &mut Review) {
    if is_past_limit(cluster, namespace, spec) {
        return;
    }
    for (name, range) in cluster.catalog().list::<LimitRange>(namespace) {
        let of = |subject: Bounded| range.bounds.iter().filter(move |bounds| bounds.subject == subject);
        for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
            for (index, container) in containers.iter().enumerate() {
                let breach = of(Bounded::Container).find_map(|bounds| breach(bounds, &container.resources));
                if let Some(breach) = breach.or_else(|| above_default_limit(&container.resources, range)) {
                    review.refuse(format!("{field}[{index}].resources"), format!("under LimitRange {name}, {breach}"));
                }
            }
        }
        for bounds in of(Bounded::Pod) {
            let totals = Resources {
                requests: spec.total(|resources| &resources.requests),
                limits: spec.total(|resources| &resources.limits),
            };
            if let Some(breach) = breach(bounds, &totals) {
                review.refuse("containers", format!("under LimitRange {name}, for the whole pod {breach}"));
            }
        }
    }
}

/// Why a LimitRange would refuse to have this claim made.
pub fn claim_refusal(cluster: &Cluster, namespace: &str, claim: &ClaimSpec) -> Option<String> {
    let (size, show) = (claim.storage?, |amount: &Quantity| format_quantity("storage", *amount));
    for (name, range) in cluster.catalog().list::<LimitRange>(namespace) {
        for bounds in range.bounds.iter().filter(|bounds| bounds.subject == Bounded::PersistentVolumeClaim) {
            if let Some(min) = bounds.min.get("storage").filter(|min| size < **min) {
                let (size, min) = (show(&size), show(min));
                return Some(format!("under LimitRange {name}, its {} is below the minimum {}", size, min));
            }
            if let Some(max) = bounds.max.get("storage").filter(|max| size > **max) {
                return Some(format!(
                    "under LimitRange {name}, its {} is above the maximum {}",
                    show(&size),
                    show(max)
                ));
            }
        }
    }
    None
}

fn breach(bounds: &Bounds, Resources { requests, limits }: &Resources) -> Option<String> {
    let sides = [("request", requests), ("limit", limits)];
    for (name, min) in &bounds.min {
        let show = |amount: &Quantity| format_quantity(name, *amount);
        if !requests.contains_key(name) {
            return Some(format!("there is no {name} request, and the minimum is {}", show(min)));
        }
        for (side, amounts) in sides {
            if let Some(amount) = amounts.get(name).filter(|amount| *amount < min) {
                return Some(format!("the {name} {side} {} is below the minimum {}", show(amount), show(min)));
            }
        }
    }
    for (name, max) in &bounds.max {
        let show = |amount: &Quantity| format_quantity(name, *amount);
        if !limits.contains_key(name) {
            return Some(format!("there is no {name} limit, and the maximum is {}", show(max)));
        }
        for (side, amounts) in sides.into_iter().rev() {
            if let Some(amount) = amounts.get(name).filter(|amount| *amount > max) {
                return Some(format!("the {name} {side} {} is above the maximum {}", show(amount), show(max)));
            }
        }
    }
    for (name, max) in &bounds.max_ratio {
        let [request, limit] = sides.map(|(_, amounts)| amounts.get(name).map_or(0, |amount| amount.millis()));
        let max_ratio = max.millis() as f64 / 1000.0;
        if request == 0 || limit == 0 {
            return Some(format!(
                "the {name} limit may be at most {max_ratio} times the request, so both must be above 0"
            ));
        }
        // In floating point, as upstream's limitRequestRatioConstraint has it.
        let ratio = limit as f64 / request as f64;
        if ratio * 1000.0 > max.millis() as f64 {
            return Some(format!(
                "the {name} limit is {ratio:.2} times the request, and may be at most {max_ratio} times"
            ));
        }
    }
    None
}

fn above_default_limit(Resources { requests, limits }: &Resources, range: &LimitRange) -> Option<String> {
    range.defaults.limits.iter().find_map(|(name, limit)| {
        let request = requests.get(name).filter(|request| *request > limit && limits.get(name) == Some(limit))?;
        Some(format!(
            "the {name} request {} is above the default limit {}",
            format_quantity(name, *request),
            format_quantity(name, *limit)
        ))
    })
}
