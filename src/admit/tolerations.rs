//! The admission plugins that add tolerations: DefaultTolerationSeconds, PodTolerationRestriction and
//! ExtendedResourceToleration.

use std::collections::BTreeSet;

use super::review::Review;
use crate::kinds::{Annotation, Namespace};
use crate::model::well_known::{MEMORY_PRESSURE, NOT_READY, UNREACHABLE};
use crate::model::{Effect, PodSpec, Steering, Toleration, is_extended};

const DEFAULT_SECONDS: i64 = 300;

/// The admission plugin looks at key and effect alone, so a toleration that does not really match still
/// suppresses the default.
pub fn add_default_tolerations(steering: &mut Steering) {
    for key in [NOT_READY, UNREACHABLE] {
        let stands_in = |toleration: &Toleration| {
            (toleration.key == key || toleration.key.is_empty()) && toleration.effect.covers(Effect::NoExecute)
        };
        if !steering.tolerations.iter().any(stands_in) {
            let seconds = Some(DEFAULT_SECONDS);
            steering.tolerations.push(Toleration { seconds, ..Toleration::exists(key, Effect::NoExecute) });
        }
    }
}

pub(super) fn add_for_extended_resources(spec: &mut PodSpec) {
    let requested = spec.all_containers().flat_map(|container| container.resources.requests.keys());
    let extended: BTreeSet<_> = requested.filter(|name| is_extended(name)).cloned().collect();
    for name in extended {
        let toleration = Toleration::exists(&name, Effect::NoSchedule);
        if !spec.steering.tolerations.contains(&toleration) {
            spec.steering.tolerations.push(toleration);
        }
    }
}

pub(super) fn add_for_namespace(namespace: Option<&Namespace>, spec: &mut PodSpec, review: &mut Review) {
    let defaults = namespace.and_then(|namespace| review.parsed(namespace.default_tolerations.as_ref()?));
    let mut added = defaults.cloned().unwrap_or_default();
    if !spec.is_best_effort() {
        added.push(Toleration::exists(MEMORY_PRESSURE, Effect::NoSchedule));
    }
    if !added.is_empty() {
        merge(&mut spec.steering, &added);
    }
}

pub(super) fn hold_to_allow_list(list: &Annotation<Vec<Toleration>>, steering: &Steering, review: &mut Review) {
    let Some(allowed) = review.parsed(list).filter(|allowed| !allowed.is_empty()) else { return };
    let Some(stray) =
        steering.tolerations.iter().find(|toleration| !allowed.iter().any(|entry| entry.is_superset_of(toleration)))
    else {
        return;
    };
    let what = if stray.key.is_empty() { "every taint" } else { &stray.key };
    let advice = if allowed.iter().any(|entry| entry.covers(stray)) { "; write out `operator: Equal`" } else { "" };
    let message = format!("the namespace's annotation {} does not allow the toleration of {what}{advice}", list.key);
    review.refuse("tolerations", message);
}

/// Upstream's MergeTolerations. One that another covers is dropped, and of exact duplicates the first stays.
pub(super) fn merge(steering: &mut Steering, added: &[Toleration]) {
    let all = [std::mem::take(&mut steering.tolerations).as_slice(), added].concat();
    for (index, toleration) in all.iter().enumerate() {
        let later = all[index + 1..].iter().filter(|other| *other != toleration);
        if !steering.tolerations.iter().chain(later).any(|other| other.is_superset_of(toleration)) {
            steering.tolerations.push(toleration.clone());
        }
    }
}
