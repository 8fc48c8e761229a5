//! What a workload has that the cluster's release refuses, drops, or takes only with a feature gate.

use super::entry::Entry;
use crate::diagnose::{Code, Remark};
use crate::model::{AffinityTerm, Feature, PodSpec, Release, Workload, validate};

/// Makes invalid the entries that the API server of `release` would refuse.
pub fn validate(entries: &mut [Entry], release: Release) {
    for entry in entries.iter_mut().filter(|entry| entry.has_template) {
        for problem in validate::by_release(&entry.workload.template.spec.steering, release) {
            let problem = problem.under(&entry.workload.kind.spec_path());
            // One fault is enough for an expression or a toleration.
            let item = problem.field.rsplit_once('.').map_or("", |(item, _)| item);
            if !entry.remarks.iter().any(|remark| remark.field.starts_with(item)) {
                entry.remarks.push(Remark::of(Code::InvalidField, &problem));
            }
        }
    }
}

/// For a valid workload.
pub fn remarks(workload: &Workload, release: Release) -> Vec<Remark> {
    let (spec, mut remarks) = (&workload.template.spec, Vec::new());
    let mut add = |field: String, message: String| {
        remarks.push(Remark::new(Code::FeatureGate, field, message).under(&workload.kind.spec_path()));
    };
    let dropped = |what: &str, feature: Feature| {
        format!(
            "Kubernetes {release} drops {what} or refuses the manifest, so this was left out; it counts from {}",
            feature.since()
        )
    };
    if let Some(position) = spec.steering.tolerations.iter().position(|toleration| toleration.compares()) {
        let message = "Gt and Lt in a toleration need the feature gate TaintTolerationComparisonOperators, which is off by default";
        add(format!("tolerations[{position}].operator"), message.to_owned());
    }
    if spec.has_pod_level_resources() && !release.has(Feature::PodLevelResources) {
        add("resources".to_owned(), dropped("a pod's own resources", Feature::PodLevelResources));
    }
    if has_label_keys(spec) && !release.has(Feature::MatchLabelKeysInPodAffinity) {
        add(
            "affinity".to_owned(),
            dropped("matchLabelKeys and mismatchLabelKeys in pod affinity", Feature::MatchLabelKeysInPodAffinity),
        );
    }
    remarks
}

fn has_label_keys(spec: &PodSpec) -> bool {
    let preferred = spec.preferred_pod_terms.iter().map(|preferred| &preferred.term);
    let has_keys = |term: &AffinityTerm| !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty();
    spec.affinity.iter().chain(&spec.anti_affinity).chain(preferred).any(has_keys)
}
