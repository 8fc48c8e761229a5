//! What a workload needs, and the same input creates too late.

use super::Submission;
use super::given::Given;
use super::hook::{self, Phase};
use crate::diagnose::{Code, Remark};
use crate::index::Cluster;
use crate::kinds::{Kind, ServiceAccount};
use crate::model::{Key, Workload, WorkloadKind};

/// The accounts of `objects` that `workload` names.
fn accounts_for<'a>(objects: &'a [Given], workload: &'a Workload) -> impl Iterator<Item = &'a Given> {
    objects.iter().filter(|given| {
        given.is(Kind::ServiceAccount)
            && !given.is_refused()
            && given.key.namespace == workload.namespace
            && workload.template.spec.service_account.as_ref() == Some(&given.key.name)
    })
}

/// Refuses the workloads whose service account the release makes too late, or has deleted again by then.
pub fn review_hook_order(cluster: &Cluster, submission: &mut Submission) {
    let Submission { entries, objects, is_upgrade, .. } = submission;
    let is_upgrade = *is_upgrade;
    for entry in entries.iter_mut().filter(|entry| entry.is_valid()) {
        let (workload, own_hook) = (&entry.workload, entry.hook.clone());
        let Some(name) = workload.template.spec.service_account.clone() else { continue };
        let may_exist = is_upgrade && cluster.why_unknown(Kind::ServiceAccount).is_some();
        let accounts: Vec<&Given> = accounts_for(objects, workload).collect();
        if may_exist
            || accounts.is_empty()
            || cluster.catalog().get::<ServiceAccount>(&workload.namespace, &name).is_some()
        {
            continue;
        }
        if accounts.iter().any(|account| hook::is_there_for(account.hook.as_ref(), own_hook.as_ref(), is_upgrade)) {
            continue;
        }
        let advice = match own_hook.map(|hook| hook.phase(is_upgrade)) {
            Some(Phase::Never) => continue,
            Some(_) => {
                "is not there when this hook runs, so no pod would be created; make it a hook of the same event, with a lower weight"
            }
            None => "is a hook that is gone, or never made, when this workload needs it; make it part of the release",
        };
        let field = format!("{}.serviceAccountName", workload.kind.spec_path());
        let message = format!("{field}: ServiceAccount {name} {advice}");
        entry.remarks.push(Remark::new(Code::MissingReference, field.clone(), message));
    }
}

/// A bare Pod that is refused has no controller to try again once the rest of the input is there.
pub fn review_pod_order(cluster: &Cluster, Submission { entries, objects, .. }: &mut Submission) {
    for entry in entries.iter_mut().filter(|entry| entry.is_valid() && entry.workload.kind == WorkloadKind::Pod) {
        let (namespace, spec) = (entry.workload.namespace.as_str(), &entry.workload.template.spec);
        for (kind, scope, name) in [
            (Kind::ServiceAccount, namespace, &spec.service_account),
            (Kind::PriorityClass, "", &spec.priority_class),
            (Kind::RuntimeClass, "", &spec.runtime_class),
        ] {
            let Some(key) = name.as_ref().map(|name| Key::new(scope, name)) else { continue };
            let position = objects.iter().position(|given| given.is(kind) && given.key == key);
            if position > Some(entry.given) && cluster.why_unknown(kind).is_none() && !cluster.holds(kind, &key) {
                let (kind, name) = (kind.as_str(), &key.name);
                let message = format!("kubectl applies this before the {kind} {name}, which comes later in the input");
                entry.remarks.push(Remark::new(Code::MissingReference, "spec", message));
            }
        }
    }
}
