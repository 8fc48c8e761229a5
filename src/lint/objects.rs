//! What the API server refuses in an object of any kind, and can be seen without a cluster.

use super::given::Given;
use crate::admit::pod_security;
use crate::diagnose::{Code, Remark};
use crate::kinds::{self, Kind};
use crate::manifest::Value;
use crate::model::names::{SUBDOMAIN_RULE, is_dns_label, is_subdomain};
use crate::model::{Problem, ProblemKind, Release, validate};

/// Each API version, the kinds that were removed from it (all, where none is named), the minor release that removed
/// them, and what took their place.
const REMOVED_APIS: [(&str, &[&str], u32, &str); 21] = [
    (
        "admissionregistration.k8s.io/v1beta1",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
        22,
        "admissionregistration.k8s.io/v1",
    ),
    ("apiextensions.k8s.io/v1beta1", &[], 22, "apiextensions.k8s.io/v1"),
    ("apiregistration.k8s.io/v1beta1", &[], 22, "apiregistration.k8s.io/v1"),
    ("autoscaling/v2beta1", &[], 25, "autoscaling/v2"),
    ("autoscaling/v2beta2", &[], 26, "autoscaling/v2"),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], 22, "certificates.k8s.io/v1"),
    ("coordination.k8s.io/v1beta1", &["Lease"], 22, "coordination.k8s.io/v1"),
    ("discovery.k8s.io/v1beta1", &[], 25, "discovery.k8s.io/v1"),
    ("extensions/v1beta1", &["Ingress"], 22, "networking.k8s.io/v1"),
    ("extensions/v1beta1", &["NetworkPolicy"], 16, "networking.k8s.io/v1"),
    ("extensions/v1beta1", &["PodSecurityPolicy"], 16, POD_SECURITY_LABELS),
    ("flowcontrol.apiserver.k8s.io/v1beta1", &[], 26, "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &[], 29, "flowcontrol.apiserver.k8s.io/v1"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", &[], 32, "flowcontrol.apiserver.k8s.io/v1"),
    ("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], 22, "networking.k8s.io/v1"),
    ("node.k8s.io/v1beta1", &[], 25, "node.k8s.io/v1"),
    ("policy/v1beta1", &["PodDisruptionBudget"], 25, "policy/v1"),
    ("policy/v1beta1", &["PodSecurityPolicy"], 25, POD_SECURITY_LABELS),
    ("rbac.authorization.k8s.io/v1beta1", &[], 22, "rbac.authorization.k8s.io/v1"),
    ("scheduling.k8s.io/v1beta1", &["PriorityClass"], 22, "scheduling.k8s.io/v1"),
    (
        "storage.k8s.io/v1beta1",
        &["CSIDriver", "CSINode", "CSIStorageCapacity", "StorageClass", "VolumeAttachment"],
        22,
        "storage.k8s.io/v1",
    ),
];
const POD_SECURITY_LABELS: &str = "the namespace's Pod Security labels";

/// The names of these leave room for what their controllers append, or become the value of a label.
const LONGEST_NAMES: [(&str, usize); 5] =
    [("CronJob", 52), ("StatefulSet", 52), ("Job", 63), ("Service", 63), ("Namespace", 63)];

pub fn faults(given: &Given, release: Release) -> Vec<Remark> {
    let mut problems = Vec::from_iter(removed_api(given, release));
    problems.extend(name_fault(given));
    if !given.key.namespace.is_empty() && !is_dns_label(&given.key.namespace) && !given.is_custom {
        let message = format!("{:?} is not a valid namespace name", given.key.namespace);
        problems.push(Problem::invalid("metadata.namespace", message));
    }
    problems.extend(validate::labels("metadata.labels", &given.labels()));
    for side in ["labels", "annotations"] {
        for (key, value) in given.tree.at(&["metadata", side]).map_or(&[][..], |map| map.entries()) {
            if matches!(value.value, Value::Bool(_) | Value::Number(_)) {
                let problem = Problem::invalid(format!("metadata.{side}[{key}]"), "must be a string; quote it");
                problems.push(Problem { kind: ProblemKind::WrongType, ..problem });
            }
        }
    }
    if given.is(Kind::Namespace)
        && let Some((key, fault)) = pod_security::invalid_label(&given.labels())
    {
        problems.push(Problem::invalid(format!("metadata.labels[{key}]"), fault));
    }
    problems.extend(given.supporting.as_ref().and_then(|(kind, _)| kinds::supporting_fault(*kind, &given.tree)));
    let remark = |problem: Problem| {
        let code = if problem.kind == ProblemKind::WrongType { Code::WrongType } else { Code::InvalidField };
        Remark::of(code, &problem)
    };
    problems.into_iter().map(remark).collect()
}

fn removed_api(given: &Given, release: Release) -> Option<Problem> {
    let (_, _, removed_in, successor) = REMOVED_APIS.into_iter().find(|(api_version, kinds, removed_in, _)| {
        given.api_version == *api_version
            && (kinds.is_empty() || kinds.contains(&&*given.kind))
            && *removed_in <= release.minor()
    })?;
    let message = format!(
        "Kubernetes has served no {} in {} since 1.{removed_in}; use {successor}",
        given.kind, given.api_version
    );
    Some(Problem::invalid("apiVersion", message))
}

fn name_fault(given: &Given) -> Option<Problem> {
    let name = given.key.name.as_str();
    // Roles and their bindings take nearly any name, and other API servers have rules of their own.
    let lenient_groups = ["rbac.authorization", "apiregistration", "certificates", "networking", "storage"];
    let is_lenient = given.group().strip_suffix(".k8s.io").is_some_and(|group| lenient_groups.contains(&group));
    let is_strict = matches!(&*given.kind, "Ingress" | "NetworkPolicy" | "StorageClass");
    let has_own_rule = given.is_custom || ((is_lenient || given.group() == "policy") && !is_strict);
    if name.is_empty() || has_own_rule {
        return None;
    }
    let longest = LONGEST_NAMES.into_iter().find(|(kind, _)| given.kind == *kind).map(|(_, longest)| longest);
    let fault = if !is_subdomain(name) {
        SUBDOMAIN_RULE.to_owned()
    } else if let Some(longest) = longest.filter(|longest| name.len() > *longest) {
        format!("that of a {} has at most {longest} characters", given.kind)
    } else if matches!(&*given.kind, "Service" | "Namespace" | "StatefulSet") && !is_dns_label(name) {
        format!("that of a {} has no dot", given.kind)
    } else {
        return None;
    };
    Some(Problem::invalid("metadata.name", format!("{name:?} is not a valid name: {fault}")))
}
