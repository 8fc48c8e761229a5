//! Fixes for what keeps a pod from being made or tried at all: a name that is wrong, a quota, a LimitRange.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::edits::{Draft, map_at};
use super::harm::Risk;
use super::kubectl::{self, Patch};
use super::owned::{Owned, with_shortfalls};
use super::pod_security::pod_security;
use super::subject::Subject;
use crate::admit::{Ground, Refusal, quota};
use crate::api::latest::{Fix, Target};
use crate::diagnose::near_miss;
use crate::kinds::{Bounded, Kind, LimitRange, ResourceQuota};
use crate::model::words::listing;
use crate::model::{CPU, Container, MEMORY, Name, Pod, PodSpec, Quantity, format_quantity};
use crate::simulate::{Batch, Branch, start};

/// For `missing` pods like `pod`. A change to the workload, if it is `owned`, comes before one to the cluster.
pub fn refusal_fixes(
    branch: &Branch<'_>,
    owned: Option<&Owned<'_>>,
    pod: &Arc<Pod>,
    missing: u32,
    refusals: &[Refusal],
) -> Vec<Fix> {
    let of_workload = owned.and_then(|owned| {
        owned.with_subject(|subject| match refusals[0].ground {
            Ground::PodSecurity => pod_security(subject, &owned.edited(&subject.object)?, pod),
            Ground::MissingAccount | Ground::MissingClass => correct_name(subject, pod, &refusals[0].problem.field),
            Ground::Field | Ground::QuotaDemand => {
                set_resources(subject, &owned.edited(&subject.object)?.template.spec, pod)
            }
            _ => None,
        })
    });
    let of_cluster = || match refusals {
        [Refusal { ground: Ground::MissingAccount, .. }] => create_account(branch, pod),
        [Refusal { ground: Ground::Quota | Ground::EphemeralClaim, .. }] => raise_quotas(branch, pod, missing),
        _ => None,
    };
    let with_outcome = |fix: Fix| {
        let started = start(&mut branch.fork(), Batch::probe(Arc::clone(pod), missing)).ok()?;
        let feasible_nodes = branch.fork().fit(Arc::clone(pod)).feasible().len() as u32;
        Some(Fix { placeable: started.slots().count() as u32, feasible_nodes, ..fix })
    };
    let fix = of_workload.filter(|fix| fix.placeable > 0).or_else(|| with_outcome(of_cluster()?));
    with_shortfalls(Vec::from_iter(fix.filter(|fix| fix.placeable > 0)), missing)
}

/// For a pod that waits for a scheduler whose name it has mistyped.
pub fn scheduler_fix(owned: &Owned<'_>, pod: &Pod) -> Option<Fix> {
    owned.with_subject(|subject| {
        let cluster = subject.branch.cluster();
        let meant = near_miss::scheduler(cluster, near_miss::idle_scheduler(cluster, &pod.spec)?)?;
        set_field(subject, "schedulerName", Some(meant))
    })
}

fn meant_name<'c>(branch: &'c Branch<'_>, kind: Kind, namespace: &str, written: &str) -> Option<&'c str> {
    let objects =
        branch.cluster().catalog().of_kind(kind).filter(|(scope, ..)| scope.is_empty() || *scope == namespace);
    near_miss::name(written, objects.map(|(_, name, _)| name.as_str()))
}

fn correct_name(subject: &Subject<'_>, pod: &Pod, field: &str) -> Option<Fix> {
    let (kind, written) = match field {
        "serviceAccountName" => (Kind::ServiceAccount, &pod.spec.service_account),
        "priorityClassName" => (Kind::PriorityClass, &pod.spec.priority_class),
        _ => (Kind::RuntimeClass, &pod.spec.runtime_class),
    };
    let meant = meant_name(subject.branch, kind, &pod.namespace, written.as_ref()?);
    // Without its account or its runtime, a pod would run with other rights than were meant.
    if meant.is_none() && kind != Kind::PriorityClass {
        return None;
    }
    set_field(subject, field, meant)
}

fn set_field(subject: &Subject<'_>, field: &str, value: Option<&str>) -> Option<Fix> {
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    let summary = if let Some(value) = value {
        draft.spec()?.insert(field.to_owned(), value.into());
        format!("correct {field} to {value}")
    } else {
        draft.spec()?.remove(field)?;
        draft.risks.insert(Risk::Shrinks);
        format!("remove {field}, or else create that class")
    };
    Some(subject.tried(&draft, summary, &(subject.evaluate)(&draft.object, None)?))
}

/// Brings each container of the `template` within its LimitRanges, and gives it what the quotas demand.
fn set_resources(subject: &Subject<'_>, template: &PodSpec, pod: &Pod) -> Option<Fix> {
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    let mut steps = Vec::new();
    for (list, containers) in [("containers", &template.containers), ("initContainers", &template.init_containers)] {
        for (position, container) in containers.iter().enumerate() {
            let admitted = pod.spec.all_containers().find(|admitted| admitted.name == container.name)?;
            for (side, resource, amount) in amounts_to_set(subject.branch, &pod.namespace, admitted) {
                let written = draft.spec()?.get_mut(list)?.get_mut(position)?.as_object_mut()?;
                let amount = format_quantity(&resource, amount);
                steps.push(format!("{side}.{resource} of {} to {amount}", container.name));
                map_at(map_at(written, "resources")?, side)?.insert(resource.to_string(), amount.into());
            }
        }
    }
    draft.risks.insert(Risk::Resizes);
    let trial = (subject.evaluate)(&draft.object, None).filter(|_| !steps.is_empty())?;
    Some(subject.tried(&draft, format!("set {}", listing(steps, 4)), &trial))
}

fn amounts_to_set(branch: &Branch<'_>, namespace: &str, container: &Container) -> Vec<(&'static str, Name, Quantity)> {
    let (catalog, mut amounts) = (branch.cluster().catalog(), Vec::new());
    let (requests, limits) = (&container.resources.requests, &container.resources.limits);
    let ranges = catalog.list::<LimitRange>(namespace);
    for bounds in
        ranges.iter().flat_map(|(_, range)| &range.bounds).filter(|bounds| bounds.subject == Bounded::Container)
    {
        for (side, given) in [("requests", requests), ("limits", limits)] {
            for (resource, &amount) in given {
                let raised = bounds.min.get(resource).map_or(amount, |&least| amount.max(least));
                let allowed = bounds.max.get(resource).map_or(raised, |&most| raised.min(most));
                amounts.extend((allowed != amount).then(|| (side, resource.clone(), allowed)));
            }
        }
    }
    let quotas = catalog.list::<ResourceQuota>(namespace);
    let is_counted = |entry: &str| quotas.iter().any(|(_, quota)| quota.hard.contains_key(entry));
    for resource in [CPU, MEMORY] {
        // The scheduler scores a container that requests nothing as if it requested this.
        let assumed =
            PodSpec { containers: vec![Container::default()], ..PodSpec::default() }.non_zero_request(resource);
        let assumed = Quantity::from_millis(i128::from(assumed) * if resource == CPU { 1 } else { 1000 });
        if !requests.contains_key(resource) && (is_counted(resource) || is_counted(&format!("requests.{resource}"))) {
            amounts.push(("requests", resource.into(), assumed));
        }
        // A limit that was made up could get the container killed.
        if let Some(&request) = requests
            .get(resource)
            .filter(|_| !limits.contains_key(resource) && is_counted(&format!("limits.{resource}")))
        {
            amounts.push(("limits", resource.into(), request));
        }
    }
    amounts
}

fn create_account(branch: &Branch<'_>, pod: &Pod) -> Option<Fix> {
    let name = pod
        .spec
        .service_account
        .as_ref()
        .filter(|name| meant_name(branch, Kind::ServiceAccount, &pod.namespace, name).is_none())?;
    let target = Target::new(Kind::ServiceAccount.as_str(), &pod.namespace, name);
    Some(Fix {
        summary: format!("create the ServiceAccount {name}"),
        command: Some(kubectl::about(&["create"], &target, &[])?),
        caution: Some("a new account has no rights until a role is bound to it".to_owned()),
        target: Some(target),
        ..Fix::default()
    })
}

fn raise_quotas(branch: &Branch<'_>, pod: &Pod, missing: u32) -> Option<Fix> {
    let (mut steps, mut lines, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for (name, needed) in quota::needed(branch.cluster(), &pod.namespace, &quota::charges_of(pod), missing) {
        let hard = Vec::from_iter(
            needed.iter().map(|(resource, &amount)| (resource.as_str(), format_quantity(resource, amount))),
        );
        let raises = hard.iter().map(|(resource, amount)| format!("{resource} to {amount}"));
        steps.push(format!("in ResourceQuota {name}, raise {}", listing(raises, 4)));
        let target = Target::new(Kind::ResourceQuota.as_str(), &pod.namespace, name);
        lines.push(Patch::merge(&json!({"spec": {"hard": Json::from_iter(hard)}})).command(&target)?);
        targets.push(target);
    }
    Some(Fix {
        summary: steps.join("; "),
        command: Some(lines.join(" && ")),
        caution: Some("lets the whole namespace use more than it was given".to_owned()),
        target: Some(targets.into_iter().next()?),
        ..Fix::default()
    })
}
