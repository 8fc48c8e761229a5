//! What a namespace's LimitRanges and quotas do to a pod.

use super::review::Review;
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, LimitRange};
use crate::model::{Container, NotChecked, PodSpec, Resources, Rule, fill};

pub(super) fn apply_limit_ranges(cluster: &Cluster, namespace: &str, spec: &mut PodSpec, review: &mut Review) {
    let ranges = cluster.catalog().list::<LimitRange>(namespace);
    for (_, range) in &ranges {
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            fill(&mut container.resources.limits, &range.defaults.limits);
            fill(&mut container.resources.requests, &range.defaults.requests);
        }
    }
    for (name, range) in &ranges {
        for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
            for (index, container) in containers.iter().enumerate() {
                if let Some(breach) = breach(container, range) {
                    review.refuse(format!("{field}[{index}].resources"), format!("under LimitRange {name}, {breach}"));
                }
            }
        }
        if range.has_other_bounds {
            review
                .not_checked
                .push(NotChecked::new(Rule::LimitRanger, format!("LimitRange {name} has pod-wide bounds or ratios")));
        }
    }
    let disagree = |(name, quantity)| {
        ranges.iter().any(|(_, other)| other.defaults.requests.get(name).is_some_and(|q| q != quantity))
    };
    if ranges.iter().any(|(_, range)| range.defaults.requests.iter().any(disagree)) {
        review.not_checked.push(NotChecked::new(
            Rule::LimitRanger,
            "the namespace's LimitRanges give different defaults, and any may apply",
        ));
    }
}

fn breach(container: &Container, range: &LimitRange) -> Option<String> {
    let Resources { requests, limits } = &container.resources;
    let too_low = range.container_min.iter().find_map(|(name, min)| {
        requests
            .get(name)
            .filter(|request| *request < min)
            .map(|request| format!("the {name} request {request} is below the minimum {min}"))
    });
    let too_high = || {
        range.container_max.iter().find_map(|(name, max)| {
            limits
                .get(name)
                .filter(|limit| *limit > max)
                .map(|limit| format!("the {name} limit {limit} is above the maximum {max}"))
        })
    };
    let over_limit = || {
        requests.iter().find_map(|(name, request)| {
            limits
                .get(name)
                .filter(|limit| request > *limit)
                .map(|limit| format!("the {name} request {request} is above the default limit {limit}"))
        })
    };
    too_low.or_else(too_high).or_else(over_limit)
}

pub(super) fn note_quotas(cluster: &Cluster, namespace: &str, review: &mut Review) {
    for (name, _) in cluster.catalog().list::<crate::kinds::ResourceQuota>(namespace) {
        review
            .not_checked
            .push(NotChecked::new(Rule::ResourceQuota, format!("ResourceQuota {name} may refuse the pods")));
    }
    // With access to nodes alone, only the missing pods are worth naming.
    if cluster.coverage(Kind::Pod) == Coverage::Listed {
        for (kind, rule) in [(Kind::LimitRange, Rule::LimitRanger), (Kind::ResourceQuota, Rule::ResourceQuota)] {
            let why = cluster.why_unknown(kind).filter(|_| cluster.coverage(kind) == Coverage::Forbidden);
            review.not_checked.extend(why.map(|why| NotChecked::new(rule, why)));
        }
    }
}
