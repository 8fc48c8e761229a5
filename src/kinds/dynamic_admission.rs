//! Admission webhooks and policies. Berth evaluates none, and reads only which requests each would see.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::selector::label_selector;
use crate::manifest::Tree;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector, Name};

/// Upstream's MatchResources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MatchResources {
    pub rules: Vec<ResourceRule>,
    pub excluded: Vec<ResourceRule>,
    /// `None` matches everything, as does an empty one.
    pub namespace_selector: Option<LabelSelector>,
    pub object_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceRule {
    pub operations: Vec<String>,
    pub groups: Vec<String>,
    pub resources: Vec<String>,
    pub names: Vec<String>,
    pub is_for_cluster_scope: bool,
}

/// A webhook, or a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interceptor {
    pub name: Name,
    pub matches: MatchResources,
    /// An expression of its own asks who sends the request, so it may answer a controller otherwise than a person.
    pub reads_user: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyBinding {
    pub policy: Name,
    pub matches: MatchResources,
}

const WEBHOOK_VERSIONS: &[&str] = &["admissionregistration.k8s.io/v1"];
const POLICY_VERSIONS: &[&str] = &[
    "admissionregistration.k8s.io/v1",
    "admissionregistration.k8s.io/v1beta1",
    "admissionregistration.k8s.io/v1alpha1",
];

macro_rules! admission_kinds {
    ($($module:ident: $kind:ident($content:ty), $plural:literal, $versions:ident, $read:ident;)*) => {$(
        pub mod $module {
            use crate::kinds::dynamic_admission::{self as shared, *};

            pub static INFO: Info = Info {
                kind: stringify!($kind),
                plural: $plural,
                api_versions: $versions,
                is_namespaced: false,
                supports_workloads: true,
                field_revision: 1,
                snapshot_fields: LazyLock::new(shared::snapshot_fields),
            };

            #[derive(Clone, Debug, PartialEq, Eq)]
            pub struct $kind(pub $content);

            pub fn read(object: Field<'_>, key: &Key) -> Option<$kind> {
                Some($kind(shared::$read(object, key)))
            }
        }
    )*};
}

admission_kinds! {
    mutating_webhooks: MutatingWebhookConfiguration(Vec<Interceptor>), "mutatingwebhookconfigurations", WEBHOOK_VERSIONS, webhooks;
    validating_webhooks: ValidatingWebhookConfiguration(Vec<Interceptor>), "validatingwebhookconfigurations", WEBHOOK_VERSIONS, webhooks;
    mutating_policy: MutatingAdmissionPolicy(Interceptor), "mutatingadmissionpolicies", POLICY_VERSIONS, policy;
    validating_policy: ValidatingAdmissionPolicy(Interceptor), "validatingadmissionpolicies", POLICY_VERSIONS, policy;
    mutating_binding: MutatingAdmissionPolicyBinding(Option<PolicyBinding>), "mutatingadmissionpolicybindings", POLICY_VERSIONS, binding;
    validating_binding: ValidatingAdmissionPolicyBinding(Option<PolicyBinding>), "validatingadmissionpolicybindings", POLICY_VERSIONS, binding;
}

/// A webhook's address may hold a secret, and is not among them.
fn snapshot_fields() -> Keep {
    let spec = Keep::fields(&["matchConstraints", "matchResources", "policyName", "validationActions"]);
    Keep::object(Keep::name(), spec)
        .with("webhooks", Keep::fields(&["name", "rules", "namespaceSelector", "objectSelector"]))
}

fn webhooks(object: Field<'_>, _: &Key) -> Vec<Interceptor> {
    let webhook = |webhook: Field<'_>| Interceptor {
        name: webhook.get("name").text().into(),
        matches: match_resources(webhook, "rules"),
        reads_user: webhook.get("matchConditions").tree().is_some_and(reads_user),
    };
    object.get("webhooks").items().map(webhook).collect()
}

fn policy(object: Field<'_>, key: &Key) -> Interceptor {
    let spec = object.get("spec");
    Interceptor {
        name: key.name.clone(),
        matches: match_resources(spec.get("matchConstraints"), "resourceRules"),
        reads_user: spec.tree().is_some_and(reads_user),
    }
}

/// `None` for one that only warns or audits. That of a mutating policy has no actions.
fn binding(object: Field<'_>, _: &Key) -> Option<PolicyBinding> {
    let spec = object.get("spec");
    let actions = spec.get("validationActions").strings();
    if !actions.is_empty() && !actions.iter().any(|action| action == "Deny") {
        return None;
    }
    let matches = match_resources(spec.get("matchResources"), "resourceRules");
    Some(PolicyBinding { policy: spec.get("policyName").text().into(), matches })
}

fn match_resources(holder: Field<'_>, rules_key: &str) -> MatchResources {
    MatchResources {
        rules: holder.get(rules_key).items().map(rule).collect(),
        excluded: holder.get("excludeResourceRules").items().map(rule).collect(),
        namespace_selector: label_selector(holder.get("namespaceSelector")),
        object_selector: label_selector(holder.get("objectSelector")),
    }
}

/// Its versions are left aside: by default a request in one version is converted for a rule that names another.
fn rule(rule: Field<'_>) -> ResourceRule {
    ResourceRule {
        operations: rule.get("operations").strings(),
        groups: rule.get("apiGroups").strings(),
        resources: rule.get("resources").strings(),
        names: rule.get("resourceNames").strings(),
        is_for_cluster_scope: rule.get("scope").text() == "Cluster",
    }
}

fn reads_user(tree: &Tree) -> bool {
    let expression = tree.text_at(&["expression"]).unwrap_or_default();
    let mut children = tree.entries().iter().map(|(_, child)| child).chain(tree.items());
    expression.contains("userInfo") || expression.contains("authorizer") || children.any(reads_user)
}
