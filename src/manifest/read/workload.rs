use super::pod_spec::{self, affinity_term, label_selector, pod_spec};
use super::{job, selector};
use crate::manifest::digest::template_digest;
use crate::manifest::field::{Field, read_with};
use crate::manifest::{Tree, Value};
use crate::model::well_known::PREFERRED;
use crate::model::{Amount, Name, Owner, Problem, Strategy, Template, Toleration, Workload, WorkloadKind, validate};

pub const MAX_REPLICAS: u32 = 200_000;

/// Reads a workload that someone means to deploy, with all that the API server would refuse in its placement fields.
pub fn submitted_workload(tree: &Tree, kind: &WorkloadKind, namespace: &str) -> (Workload, Vec<Problem>) {
    read_with(tree, |object| {
        let workload = workload(object, kind, namespace);
        let template = object.at(kind.template_path());
        let spec_path = kind.spec_path();
        if workload.template.spec.containers.is_empty() {
            object.refuse(&format!("{spec_path}.containers"), "a pod needs at least one container");
        }
        let is_readable = |problem: &Problem| !template.get("spec").has_problem_near(&problem.field);
        let problems: Vec<Problem> =
            validate::pod_spec(&workload.template.spec).into_iter().filter(is_readable).collect();
        problems.into_iter().for_each(|problem| template.get("spec").report(problem));
        validate::labels("labels", &workload.template.labels)
            .into_iter()
            .for_each(|problem| template.get("metadata").report(problem));
        // A pod with a uid was copied from a cluster, where its selectors were merged already.
        if *kind == WorkloadKind::Pod && !object.at(&["metadata", "uid"]).is_set() {
            let Template { spec, labels } = &workload.template;
            validate::merged_label_keys(spec, labels)
                .into_iter()
                .for_each(|problem| template.get("spec").report(problem));
        }
        check_preferred_pod_terms(template.at(&["spec", "affinity"]));
        check_admitted_fields(template.get("spec"), kind);
        check_controller(object, &workload);
        workload
    })
}

/// Reads the `tolerations` field of `tree`, wherever that came from.
pub fn tolerations(tree: &Tree) -> (Vec<Toleration>, Vec<Problem>) {
    read_with(tree, |holder| {
        let tolerations = pod_spec::tolerations(holder.get("tolerations"));
        validate::tolerations(&tolerations).into_iter().for_each(|problem| holder.report(problem));
        tolerations
    })
}

pub(super) fn workload(object: Field<'_>, kind: &WorkloadKind, namespace: &str) -> Workload {
    let metadata = object.get("metadata");
    let spec = object.get("spec");
    let template = object.at(kind.template_path());
    let is_stateful = *kind == WorkloadKind::StatefulSet;
    let rolls = is_stateful || matches!(kind, WorkloadKind::Deployment | WorkloadKind::DaemonSet);
    let claim_name = |claim: Field<'_>| Name::from(claim.at(&["metadata", "name"]).text());
    let mut claim_templates: Vec<Name> = Vec::new();
    if is_stateful {
        claim_templates.extend(spec.get("volumeClaimTemplates").items().map(claim_name));
    }
    Workload {
        kind: kind.clone(),
        namespace: metadata.get("namespace").name().unwrap_or_else(|| namespace.into()),
        name: metadata.get("name").name().or_else(|| metadata.get("generateName").name()).unwrap_or_default(),
        replicas: replicas(object, kind),
        template: Template {
            labels: template.at(&["metadata", "labels"]).labels(),
            spec: pod_spec(template.get("spec"), &claim_templates),
        },
        digest: template.tree().filter(|_| rolls).map(template_digest).unwrap_or_default(),
        strategy: strategy(spec, kind),
        owner: owner(metadata),
        claim_templates,
        first_ordinal: if is_stateful { spec.at(&["ordinals", "start"]).integer().unwrap_or(0) } else { 0 },
        starts_in_order: is_stateful && spec.get("podManagementPolicy").text() != "Parallel",
        selector: if kind.has_fixed_selector() { label_selector(spec.get("selector")) } else { None },
        is_suspended: match kind {
            WorkloadKind::Deployment => spec.get("paused").flag(),
            WorkloadKind::Job => spec.get("suspend").flag(),
            WorkloadKind::CronJob => spec.get("suspend").flag() || spec.at(&["jobTemplate", "spec", "suspend"]).flag(),
            _ => false,
        },
        job: job::spec_of(object, kind).map(|spec| job::job(spec, object.get("status"))),
    }
}

pub(super) fn owner(metadata: Field<'_>) -> Option<Owner> {
    let reference = metadata.get("ownerReferences").items().find(|reference| reference.get("controller").flag())?;
    let (group, _) = reference.get("apiVersion").text().split_once('/').unwrap_or_default();
    let kind = reference.get("kind").text();
    // Another project's DaemonSet is not the one that kubectl and the controllers treat specially.
    let is_namesake = WorkloadKind::built_in("", kind).is_some() && WorkloadKind::built_in(group, kind).is_none();
    let kind: Name = if is_namesake { format!("{kind}.{group}").into() } else { kind.into() };
    Some(Owner { kind, name: reference.get("name").text().into() })
}

fn replicas(object: Field<'_>, kind: &WorkloadKind) -> Option<u32> {
    match kind {
        WorkloadKind::Pod | WorkloadKind::PodTemplate | WorkloadKind::DaemonSet => None,
        WorkloadKind::Job | WorkloadKind::CronJob => job::spec_of(object, kind).map(job::pods_at_once),
        _ => object.at(&["spec", "replicas"]).integer(),
    }
}

fn strategy(spec: Field<'_>, kind: &WorkloadKind) -> Strategy {
    let (strategy, other_type, max_surge, max_unavailable) = match kind {
        WorkloadKind::Deployment => (spec.get("strategy"), "Recreate", Amount::Percent(25), Amount::Percent(25)),
        WorkloadKind::DaemonSet => (spec.get("updateStrategy"), "OnDelete", Amount::Count(0), Amount::Count(1)),
        _ => return Strategy::Replace,
    };
    let kind = strategy.get("type");
    if !kind.text().is_empty() && kind.one_of(&["RollingUpdate", other_type]) == Some(other_type) {
        return Strategy::Replace;
    }
    let rolling = strategy.get("rollingUpdate");
    Strategy::Rolling {
        max_surge: amount(rolling.get("maxSurge")).unwrap_or(max_surge),
        max_unavailable: amount(rolling.get("maxUnavailable")).unwrap_or(max_unavailable),
    }
}

pub(super) fn amount(field: Field<'_>) -> Option<Amount> {
    let Value::Text(text) = &field.tree()?.value else { return field.integer().map(Amount::Count) };
    let percent = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
    if percent.is_none() {
        field.refuse("", format!("must be a number, or a percentage such as 25%, not {text:?}"));
    }
    percent.map(Amount::Percent)
}

fn check_preferred_pod_terms(affinity: Field<'_>) {
    for entry in ["podAffinity", "podAntiAffinity"].into_iter().flat_map(|side| affinity.at(&[side, PREFERRED]).items())
    {
        let weight: i32 = entry.get("weight").integer().unwrap_or(0);
        if !(1..=100).contains(&weight) {
            entry.refuse("weight", format!("must be in the range 1-100, not {weight}"));
        }
        let problems = validate::affinity_term(&affinity_term(entry.get("podAffinityTerm")));
        problems.into_iter().for_each(|problem| entry.report(problem.under("podAffinityTerm")));
    }
}

/// What can be seen without a cluster in the fields that admission fills in.
fn check_admitted_fields(spec: Field<'_>, kind: &WorkloadKind) {
    spec.get("preemptionPolicy").one_of(&["PreemptLowerPriority", "Never"]);
    if spec.get("runtimeClassName").is_set() && spec.get("runtimeClassName").text().is_empty() {
        spec.refuse("runtimeClassName", "cannot be empty; name a RuntimeClass, or remove it");
    }
    // A template with an overhead is stored, and its pods are refused.
    if *kind == WorkloadKind::Pod && spec.get("overhead").is_set() && spec.get("runtimeClassName").name().is_none() {
        spec.refuse("overhead", validate::OVERHEAD_WITHOUT_CLASS);
    }
}

fn check_controller(object: Field<'_>, workload: &Workload) {
    use WorkloadKind::DaemonSet;
    let spec = object.get("spec");
    if let Some(replicas) = workload.replicas.filter(|replicas| *replicas > MAX_REPLICAS) {
        spec.report(Problem::too_large("replicas", replicas as usize, MAX_REPLICAS as usize));
    }
    selector::check(object, workload);
    job::check(object, workload);
    if let Strategy::Rolling { max_surge, max_unavailable } = workload.strategy {
        let field = if workload.kind == DaemonSet { "updateStrategy.rollingUpdate" } else { "strategy.rollingUpdate" };
        if max_surge.is_zero() && max_unavailable.is_zero() {
            spec.refuse(field, "maxSurge and maxUnavailable cannot both be 0");
        } else if workload.kind == DaemonSet && !max_surge.is_zero() && !max_unavailable.is_zero() {
            spec.refuse(field, "a DaemonSet with maxSurge needs maxUnavailable: 0");
        }
    }
}
