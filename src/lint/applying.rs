//! What becomes of each object of an input when it is applied to a cluster, as far as the cluster's objects show.

use std::sync::Arc;

use super::given::Given;
use super::hook::{self, Phase};
use super::{Entry, Submission};
use crate::admit::interceptors::{self, Request};
use crate::admit::{precedent, queue_doubt};
use crate::diagnose::{Code, Remark, Severity};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, Namespace, Object, ServiceAccount};
use crate::manifest::strategic_merge::{PatchType, apply_patch, patched};
use crate::model::words::listing;
use crate::model::{Capabilities, Workload, WorkloadKind};

/// Every cluster has these.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// What applies the input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// It is taken to create namespaces and definitions before what needs them, as Helm, Flux and Argo CD do.
    Unknown,
    /// The input is all that a chart installs, its CustomResourceDefinitions included.
    Helm,
    /// It goes through the input in order.
    Kubectl { is_server_side: bool },
}

/// `None` where the namespaces are not known.
pub fn has_namespace(cluster: &Cluster, name: &str) -> Option<bool> {
    let is_there = cluster.catalog().get::<Namespace>("", name).is_some() || SYSTEM_NAMESPACES.contains(&name);
    if is_there || cluster.pods_in(name).next().is_some() {
        return Some(true);
    }
    (cluster.coverage(Kind::Namespace) == Coverage::Listed).then_some(false)
}

/// `cluster`, once it has the input's namespaces, classes, policies and so on, and serves the kinds that it defines.
pub fn with_input(cluster: &Cluster, objects: &[Given]) -> Cluster {
    let mut after = cluster.clone();
    let mut capabilities = None;
    for given in objects.iter().filter(|given| !given.is_refused()) {
        if let Some((kind, object)) = &given.supporting {
            let object = match (object, cluster.catalog().get::<Namespace>("", &given.key.name)) {
                (Object::Namespace(new), Some(old)) => Object::Namespace(Arc::new(old.after_applying(new))),
                _ => object.clone(),
            };
            after.edit().set(*kind, &given.key, Some(object));
        } else if given.kind == "CustomResourceDefinition" {
            crate::kinds::add_defined_kinds(capabilities.get_or_insert_with(|| cluster.capabilities()), &given.tree);
        }
    }
    if let Some(capabilities) = capabilities {
        after.set_served_apis(capabilities);
    }
    after
}

/// Refuses the objects that `before` would not take. `after` is that cluster `with_input`.
pub fn review_objects(before: &Cluster, after: &Cluster, objects: &mut [Given], tool: Tool) {
    let capabilities = after.capabilities();
    let mut namespaces_so_far = Vec::new();
    let mut missing_namespaces = Vec::new();
    for given in objects.iter_mut().filter(|given| !given.is_refused()) {
        if capabilities
            .resources
            .get(&format!("{}/{}", given.api_version, given.kind))
            .is_some_and(|resource| !resource.is_namespaced)
        {
            given.key.namespace = "".into();
        }
        given.exists = exists(before, given);
        given.remarks.extend(unserved(&capabilities, given, tool));
        given.remarks.extend(fixed_field(before, given));
        if given.is(Kind::Namespace) {
            namespaces_so_far.push(given.key.name.clone());
        }
        let namespace = given.key.namespace.clone();
        // A custom resource that names no namespace may have none.
        let is_namespaced = !namespace.is_empty()
            && (!given.is_custom
                || given.tree.at(&["metadata", "namespace"]).is_some()
                || given.tree.at(&["spec", "template"]).is_some());
        if !is_namespaced || given.is_refused() {
            continue;
        }
        let comes_too_late = matches!(tool, Tool::Kubectl { .. })
            && has_namespace(before, &namespace) == Some(false)
            && !namespaces_so_far.contains(&namespace);
        let is_missing = has_namespace(after, &namespace) == Some(false);
        let is_terminating =
            before.catalog().get::<Namespace>("", &namespace).is_some_and(|object| object.is_terminating);
        let (code, message) = if is_missing {
            let advice = if tool == Tool::Unknown || tool == Tool::Helm {
                "add it to the input, or pass --create-namespace"
            } else {
                "create it first"
            };
            (Code::MissingReference, format!("no namespace {namespace:?} is in the cluster or the input; {advice}"))
        } else if comes_too_late {
            (
                Code::MissingReference,
                format!("kubectl applies this before the Namespace {namespace}, which comes later in the input"),
            )
        } else if is_terminating && given.exists != Some(true) {
            (Code::ObjectRefused, format!("namespace {namespace} is Terminating, so nothing can be created in it"))
        } else {
            continue;
        };
        given.remarks.push(Remark::new(code, "metadata.namespace", message));
        given.is_repeated_refusal = missing_namespaces.contains(&namespace);
        if !given.is_repeated_refusal {
            missing_namespaces.push(namespace);
        }
    }
}

fn exists(cluster: &Cluster, given: &Given) -> Option<bool> {
    if given.key.name.is_empty()
        || (!given.key.namespace.is_empty()
            && !given.is_custom
            && has_namespace(cluster, &given.key.namespace) == Some(false))
    {
        return Some(false);
    }
    let kind = given.tracked_kind()?;
    // The index holds no finished pod, and older snapshots hold no Service that lacks a selector.
    let holds_all = cluster.why_unknown(kind).is_none()
        && kind != Kind::Pod
        && (kind != Kind::Service || cluster.field_revision(kind) > 1);
    if cluster.holds(kind, &given.key) { Some(true) } else { holds_all.then_some(false) }
}

fn unserved(capabilities: &Capabilities, given: &Given, tool: Tool) -> Option<Remark> {
    if given.api_version.is_empty()
        || capabilities.serves(given.api_version.trim_start_matches('/'), &given.kind) != Some(false)
    {
        return None;
    }
    let (prefix, suffix) = (format!("{}/", given.group()), format!("/{}", given.kind));
    let is_in_group =
        |served: &&str| if given.group().is_empty() { !served.contains('/') } else { served.starts_with(&prefix) };
    let others: Vec<&str> = capabilities
        .api_versions
        .iter()
        .filter_map(|served| served.strip_suffix(&suffix))
        .filter(is_in_group)
        .collect();
    let may_come_with_chart = others.is_empty() && given.is_custom && given.is_rendered() && tool == Tool::Unknown;
    let advice = if !others.is_empty() {
        format!("use {}", listing(others, 3))
    } else if may_come_with_chart {
        "if the chart has its CustomResourceDefinition, render it with --include-crds".to_owned()
    } else if given.is_custom {
        "install its CustomResourceDefinition first".to_owned()
    } else {
        "check the kind and the apiVersion".to_owned()
    };
    let message = format!("apiVersion: the cluster serves no {} in {}; {advice}", given.kind, given.api_version);
    let severity = if may_come_with_chart { Severity::Warning } else { Severity::Error };
    Some(Remark::new(Code::ObjectRefused, "kind", message).with_severity(severity))
}

/// The fields of classes and quotas that cannot change. `updates` has those of workloads.
fn fixed_field(cluster: &Cluster, given: &Given) -> Option<Remark> {
    let (kind, new) = given.supporting.as_ref().filter(|_| !given.is_recreated)?;
    let field = match (cluster.catalog().object(*kind, &given.key.namespace, &given.key.name)?, new) {
        (Object::PriorityClass(old), Object::PriorityClass(new)) if old.value != new.value => "value",
        (Object::PriorityClass(old), Object::PriorityClass(new)) if new.never_preempts && !old.never_preempts => {
            "preemptionPolicy"
        }
        (Object::StorageClass(old), Object::StorageClass(new)) if old.provisioner != new.provisioner => "provisioner",
        (Object::StorageClass(old), Object::StorageClass(new)) if new.is_delayed && !old.is_delayed => {
            "volumeBindingMode"
        }
        _ => return None,
    };
    let message = format!(
        "{field}: cannot change, and differs from the one in the cluster; keep it, or delete the {} first",
        given.kind
    );
    Some(Remark::new(Code::InvalidField, field, message))
}

/// Gives a workload the fields that its live object has from elsewhere, which applying leaves in place.
pub fn keep_live_fields(cluster: &Cluster, entry: &mut Entry) {
    let workload = &entry.workload;
    let Some(live) = cluster.catalog().workload(&workload.namespace, &workload.as_owner()) else { return };
    let Some(drift) = live.drift.as_ref().filter(|_| entry.hook.is_none() && entry.made_from.is_none()) else { return };
    let manifest = entry.tree.to_json();
    let stored = patched(&drift.live, &apply_patch(&drift.applied, &drift.live, &manifest, PatchType::Strategic));
    // The merged object lacks the fields that Berth does not keep, so its own digest would mean nothing.
    let digest = if workload.digest == drift.applied_digest { live.digest.clone() } else { workload.digest.clone() };
    let written = workload.clone();
    entry.adopt(stored);
    entry.workload.digest = digest;
    let kept = kept_fields(&written, &entry.workload);
    if !kept.is_empty() {
        let message = format!(
            "the live object has {} that the manifest lacks, and applying it leaves that in place",
            listing(kept, 4)
        );
        entry.notes.push(Remark::new(Code::KeptByApply, written.kind.spec_path(), message));
    }
}

fn kept_fields(written: &Workload, stored: &Workload) -> Vec<String> {
    let (own, merged) = (&written.template.spec, &stored.template.spec);
    let selector = merged.steering.node_selector.iter().filter(|entry| !own.steering.node_selector.contains(entry));
    let mut kept: Vec<String> = selector.map(|(key, value)| format!("the nodeSelector {key}={value}")).collect();
    for (differs, what) in [
        (own.steering.tolerations != merged.steering.tolerations, "tolerations"),
        (own.steering.required != merged.steering.required, "a node affinity"),
        (own.affinity != merged.affinity || own.anti_affinity != merged.anti_affinity, "a pod affinity"),
        (own.spread != merged.spread, "a spread constraint"),
        (own.requests() != merged.requests() || own.limits() != merged.limits(), "requests or limits"),
        (own.priority_class != merged.priority_class, "a priorityClassName"),
        (own.service_account != merged.service_account, "a service account"),
        (written.strategy != stored.strategy, "a strategy"),
        (written.is_suspended != stored.is_suspended, "a pause"),
    ] {
        if differs {
            kept.push(what.to_owned());
        }
    }
    kept
}

/// The accounts of `objects` that `workload` names.
pub fn accounts_for<'a>(objects: &'a [Given], workload: &'a Workload) -> impl Iterator<Item = &'a Given> {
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
        entry.remarks.push(Remark::new(
            Code::MissingReference,
            field.clone(),
            format!("{field}: ServiceAccount {name} {advice}"),
        ));
    }
}

/// Names the webhooks and policies that would see a workload's own object, or one that its controller makes of it.
pub fn doubt_unasked(before: &Cluster, after: &Cluster, submission: &mut Submission) {
    let Submission { entries, objects, .. } = submission;
    for entry in entries.iter_mut().filter(|entry| entry.is_valid() && entry.workload.kind != WorkloadKind::Pod) {
        let (given, workload) = (&objects[entry.given], &entry.workload);
        let labels = entry.stored_labels().unwrap_or_else(|| given.labels());
        entry.not_checked.extend(queue_doubt(&labels));
        let is_unchanged = precedent::stored(before, workload).is_some_and(|(stored, is_same)| {
            is_same && workload.replicas.is_none_or(|replicas| stored.replicas == Some(replicas))
        });
        if is_unchanged {
            continue;
        }
        let plural = given.plural();
        let request = Request {
            is_update: false,
            group: given.group(),
            resource: &plural,
            namespace: &workload.namespace,
            name: Some(&given.key.name),
            labels: &labels,
        };
        let mut matches = Vec::new();
        for is_update in
            [false, true].into_iter().filter(|&is_update| given.exists.is_none_or(|exists| exists == is_update))
        {
            matches.extend(interceptors::matching(after, Request { is_update, ..request }));
        }
        let child = match workload.kind {
            WorkloadKind::Deployment => Some("replicasets"),
            WorkloadKind::CronJob => Some("jobs"),
            _ => None,
        };
        if let Some(resource) = child {
            matches.extend(interceptors::matching(
                after,
                Request { resource, name: None, labels: &workload.template.labels, ..request },
            ));
        }
        // One that sees the pods too is named for them.
        let mut answered = entry.answered_by.clone();
        let of_pods = interceptors::matching(after, Request::for_pod(&workload.namespace, &workload.template.labels));
        if entry.stored.is_none() && workload.dry_run.is_none() {
            answered.extend(of_pods.iter().map(|found| found.interceptor.name.clone()));
        }
        entry.not_checked.extend(interceptors::doubts(&matches, &answered, &format!("the {}", given.kind)));
    }
}
