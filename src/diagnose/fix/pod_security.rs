//! The fix for a pod that Pod Security refuses. It changes the pod, and never the level of the namespace.

use serde_json::Value as Json;

use super::edits::Draft;
use super::harm::Risk;
use super::subject::Subject;
use crate::admit::pod_security::{Remedy, Standard, Violation};
use crate::api::latest::Fix;
use crate::model::words::listing;
use crate::model::{Pod, Workload};

/// `None` where the pod would have to lose a volume or an annotation, or where more than the template is at fault.
pub fn pod_security(subject: &Subject<'_>, workload: &Workload, pod: &Pod) -> Option<Fix> {
    let cluster = subject.branch.cluster();
    let standard = Standard::of(&cluster.catalog().namespace_labels(&workload.namespace))?;
    let violations = standard.violations(&pod.spec, cluster.release());
    if names_injected_container(workload) {
        return None;
    }
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    let template = subject.kind.template_path().iter().try_fold(&mut draft.object, |json, key| json.get_mut(key))?;
    if violations.iter().any(|violation| is_barred(&violation.field, template)) {
        return None;
    }
    let spec = template.get_mut("spec")?;
    // Backwards, so that removing an item leaves the positions of the earlier ones as they were.
    for violation in violations.iter().rev() {
        mend(spec, violation)?;
    }
    draft.risks.insert(Risk::Confines);
    let trial = (subject.evaluate)(&subject.as_written(&draft.object), None)?;
    Some(subject.tried(&draft, format!("to meet {standard}, {}", listing(&violations, 8)), &trial))
}

/// Whether the API server's refusal is also about a container that a webhook has added, which no fix can reach.
fn names_injected_container(workload: &Workload) -> bool {
    let Some((_, words)) = workload.dry_run.as_ref().and_then(|dry_run| dry_run.wording.as_ref()) else { return false };
    let lists = words.split("container").skip(1).map(|rest| rest.trim_start_matches('s').trim_start());
    let quoted = lists.flat_map(|list| list.split(", ").map_while(|item| item.strip_prefix('"')?.split('"').next()));
    quoted.into_iter().any(|name| workload.template.spec.all_containers().all(|container| container.name != name))
}

/// Whether validation would refuse the change to `field`.
fn is_barred(field: &str, template: &Json) -> bool {
    let annotations = template["metadata"]["annotations"].as_object().into_iter().flatten();
    let is_annotated = |domain: &str| annotations.clone().any(|(key, _)| key.contains(domain));
    // Before 1.25 the level demands these of a Windows pod too.
    let is_of_linux =
        ["allowPrivilegeEscalation", "capabilities", "seccompProfile"].iter().any(|key| field.contains(key));
    // A profile must agree with its older annotation.
    (is_of_linux && template["spec"]["os"]["name"] == "windows")
        || (field.contains("seccompProfile") && is_annotated("seccomp.security.alpha.kubernetes.io/"))
        || (field.contains("appArmorProfile") && is_annotated("apparmor.security.beta.kubernetes.io/"))
}

fn mend(spec: &mut Json, Violation { field, remedy, .. }: &Violation) -> Option<()> {
    if field.starts_with("volumes") || field.starts_with("metadata") {
        return None;
    }
    let steps: Vec<&str> = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    let (last, parents) = steps.split_last()?;
    let mut parent = spec;
    for step in parents {
        parent = match step.parse::<usize>() {
            Ok(position) => parent.get_mut(position)?,
            Err(_) if parent.is_object() || parent.is_null() => &mut parent[*step],
            Err(_) => return None,
        };
    }
    match (remedy, parent) {
        (Remedy::Set(value) | Remedy::Keep(value), parent @ (Json::Object(_) | Json::Null)) => {
            parent[*last] = value.clone();
        }
        // With hostNetwork the API server fills in each hostPort, so the manifest may have none.
        (Remedy::Remove, Json::Object(fields)) => _ = fields.remove(*last),
        (Remedy::Remove, Json::Array(items)) => {
            _ = items.remove(last.parse().ok().filter(|position| *position < items.len())?);
        }
        _ => return None,
    }
    Some(())
}
