//! A profile's `pluginConfig`.

use std::ops::RangeInclusive;

use crate::kinds::pod_spec::{preferred_terms, spread_constraint};
use crate::kinds::selector::node_selector;
use crate::manifest::field::Field;
use crate::model::well_known::{PREFERRED, REQUIRED};
use crate::model::{Name, Profile, ScoringStrategy, validate};

/// More than any cluster has kinds of resource or levels of topology, and each costs a pass over the nodes.
const MAX_ITEMS: usize = 100;

pub(super) fn read(list: Field<'_>, profile: &mut Profile) {
    let mut seen = foldhash::HashSet::default();
    for entry in list.items() {
        let (name, args) = (entry.only(&["name", "args"]).get("name").text(), entry.get("args"));
        if !seen.insert(name) {
            entry.refuse("name", "an earlier entry is for the same plugin");
        }
        let only = |fields: &[&str]| {
            if args.get("kind").name().is_some_and(|kind| kind.strip_suffix("Args") != Some(name)) {
                args.refuse("kind", format!("must be {name}Args, or be left out"));
            }
            args.only(&[fields, &["apiVersion", "kind"]].concat())
        };
        match name {
            "NodeAffinity" => node_affinity(only(&["addedAffinity"]).get("addedAffinity"), profile),
            "NodeResourcesFit" => {
                resources_fit(only(&["ignoredResources", "ignoredResourceGroups", "scoringStrategy"]), profile);
            }
            "NodeResourcesBalancedAllocation" => {
                if let Some(resources) = resources(only(&["resources"]).get("resources")) {
                    if resources.iter().any(|(_, weight)| *weight != 1) {
                        args.refuse("resources", "must each have the weight 1");
                    }
                    profile.balanced_resources = resources.into_iter().map(|(name, _)| name).collect();
                }
            }
            "PodTopologySpread" => spread(only(&["defaultingType", "defaultConstraints"]), profile),
            "InterPodAffinity" => {
                only(&["hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods"]);
                profile.hard_pod_affinity_weight = within(args.get("hardPodAffinityWeight"), 0..=100).unwrap_or(1);
                profile.ignores_preferred_terms_of_existing_pods =
                    args.get("ignorePreferredTermsOfExistingPods").flag();
            }
            "DefaultPreemption" => {
                only(&["minCandidateNodesPercentage", "minCandidateNodesAbsolute"]);
                profile.min_candidates_percent =
                    within(args.get("minCandidateNodesPercentage"), 0..=100).unwrap_or(10) as usize;
                profile.min_candidates =
                    within(args.get("minCandidateNodesAbsolute"), 0..=i32::MAX).unwrap_or(100) as usize;
                if profile.min_candidates == 0 && profile.min_candidates_percent == 0 {
                    args.refuse("minCandidateNodesAbsolute", "cannot be 0 where minCandidateNodesPercentage is 0");
                }
            }
            "VolumeBinding" => {
                only(&["bindTimeoutSeconds", "shape"]);
            }
            _ => {}
        }
    }
}

pub(super) fn within(field: Field<'_>, range: RangeInclusive<i32>) -> Option<i32> {
    let number = field.integer()?;
    if !range.contains(&number) {
        field.refuse("", format!("must be in the range {}-{}, not {number}", range.start(), range.end()));
    }
    Some(number)
}

fn few(list: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    if list.items().count() > MAX_ITEMS {
        list.refuse("", format!("has more than Berth's limit of {MAX_ITEMS} items"));
    }
    list.items()
}

fn node_affinity(added: Field<'_>, profile: &mut Profile) {
    let required = added.only(&[REQUIRED, PREFERRED]).get(REQUIRED).only(&["nodeSelectorTerms"]);
    profile.added_required = node_selector(required);
    for (entry, term) in required.get("nodeSelectorTerms").items().zip(profile.added_required.iter().flatten()) {
        entry.only(&["matchExpressions", "matchFields"]);
        for problem in validate::node_term(term) {
            entry.report(problem);
        }
    }
    profile.added_preferred = preferred_terms(added.get(PREFERRED));
    for problem in validate::preferred_terms(PREFERRED, &profile.added_preferred) {
        added.report(problem);
    }
}

fn resources_fit(args: Field<'_>, profile: &mut Profile) {
    profile.ignored_resources = args.get("ignoredResources").strings();
    profile.ignored_resource_groups = args.get("ignoredResourceGroups").strings();
    let Some(strategy) = args.get("scoringStrategy").set() else { return };
    strategy.only(&["type", "resources", "requestedToCapacityRatio"]);
    if let Some(resources) = resources(strategy.get("resources")) {
        profile.scored_resources = resources;
    }
    match strategy.get("type").one_of(&["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]) {
        Some("LeastAllocated") => {}
        Some("MostAllocated") => profile.strategy = ScoringStrategy::MostAllocated,
        Some(_) => profile.strategy = ScoringStrategy::RequestedToCapacityRatio(shape(strategy)),
        None => strategy.refuse("type", "is required; use LeastAllocated, MostAllocated or RequestedToCapacityRatio"),
    }
}

/// `None` for an empty list, which leaves the default.
fn resources(list: Field<'_>) -> Option<Vec<(Name, i64)>> {
    let resource = |entry: Field<'_>| {
        let weight = within(entry.only(&["name", "weight"]).get("weight"), 0..=100).unwrap_or(1).max(1);
        (entry.get("name").text().into(), weight.into())
    };
    Some(Vec::from_iter(few(list).map(resource))).filter(|resources| !resources.is_empty())
}

fn shape(strategy: Field<'_>) -> Vec<(i64, i64)> {
    let mut points: Vec<(i64, i64)> = Vec::new();
    for entry in strategy.get("requestedToCapacityRatio").only(&["shape"]).get("shape").items() {
        entry.only(&["utilization", "score"]);
        let utilization = within(entry.get("utilization"), 0..=100).unwrap_or(0).into();
        if points.last().is_some_and(|(last, _)| *last >= utilization) {
            entry.refuse("utilization", "must be higher than the one before it");
        }
        points.push((utilization, i64::from(within(entry.get("score"), 0..=10).unwrap_or(0)) * 10));
    }
    if points.is_empty() {
        strategy.refuse("requestedToCapacityRatio.shape", "needs at least one point");
    }
    points
}

fn spread(args: Field<'_>, profile: &mut Profile) {
    let mut constraints = Vec::new();
    for entry in few(args.get("defaultConstraints")) {
        if entry.get("labelSelector").is_set() {
            entry.refuse(
                "labelSelector",
                "must be left out, since each pod's comes from its Services and its controller",
            );
        }
        entry.only(&[
            "maxSkew",
            "topologyKey",
            "whenUnsatisfiable",
            "minDomains",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
            "matchLabelKeys",
        ]);
        let mut constraint = spread_constraint(entry);
        if constraint.max_skew <= 0 {
            entry.refuse("maxSkew", "must be greater than zero");
        }
        if let Some(fault) = validate::key_fault(&constraint.topology_key) {
            entry.refuse("topologyKey", fault);
        }
        // Upstream's buildDefaultConstraints replaces the whole selector.
        constraint.match_label_keys.clear();
        constraints.push(constraint);
    }
    if args.get("defaultingType").one_of(&["System", "List"]) == Some("List") {
        profile.default_spread = Some(constraints);
    } else if !constraints.is_empty() {
        args.refuse("defaultingType", "must be List where there are defaultConstraints");
    }
}
