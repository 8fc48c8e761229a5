//! Admission webhooks and policies. Berth evaluates none, and reads only which requests each would see.

use std::sync::LazyLock;

use super::info::Info;
use super::keep::Keep;
use super::pod::created;
use super::selector::label_selector;
use crate::manifest::Tree;
use crate::manifest::field::Field;
use crate::model::{Key, LabelSelector, Name, Rule};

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
    /// In seconds since 1970.
    pub created: Option<u32>,
    /// The topics that its expressions name. A snapshot has none, since they matter only to a dry run.
    pub topics: Vec<Topic>,
    /// Empty unless it is a policy with parameters.
    pub parameter_kind: Name,
}

/// What an expression may read, and a dry run may get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Caller,
    DryRun,
    Namespace,
    /// The pod's account or class.
    Reference(Rule),
}

const TOPICS: [(Topic, &[&str]); 6] = [
    (Topic::Caller, &["userInfo", "authorizer"]),
    (Topic::DryRun, &["dryRun"]),
    (Topic::Namespace, &["namespaceObject", ".namespace"]),
    (Topic::Reference(Rule::ServiceAccount), &["serviceAccount", "imagePullSecrets"]),
    (Topic::Reference(Rule::Priority), &["priority", "preemptionPolicy"]),
    (Topic::Reference(Rule::RuntimeClass), &["runtimeClass", "overhead"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyBinding {
    pub policy: Name,
    pub matches: MatchResources,
    pub created: Option<u32>,
    /// `None` where a selector chooses the parameters.
    pub parameter_name: Option<Name>,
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
    Keep::object(Keep::name().with("creationTimestamp", Keep::All), spec)
        .with("webhooks", Keep::fields(&["name", "rules", "namespaceSelector", "objectSelector"]))
}

fn webhooks(object: Field<'_>, _: &Key) -> Vec<Interceptor> {
    let webhook = |webhook: Field<'_>| Interceptor {
        name: webhook.get("name").text().into(),
        matches: match_resources(webhook, "rules"),
        created: created(object),
        topics: topics(webhook.get("matchConditions")),
        parameter_kind: Name::default(),
    };
    object.get("webhooks").items().map(webhook).collect()
}

fn policy(object: Field<'_>, key: &Key) -> Interceptor {
    let spec = object.get("spec");
    Interceptor {
        name: key.name.clone(),
        matches: match_resources(spec.get("matchConstraints"), "resourceRules"),
        created: created(object),
        topics: topics(spec),
        parameter_kind: spec.at(&["paramKind", "kind"]).text().into(),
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
    Some(PolicyBinding {
        policy: spec.get("policyName").text().into(),
        matches,
        created: created(object),
        parameter_name: spec.at(&["paramRef", "name"]).name(),
    })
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

fn topics(holder: Field<'_>) -> Vec<Topic> {
    let is_read = |names: &[&str]| holder.tree().is_some_and(|tree| has_expression_with(tree, names));
    TOPICS.into_iter().filter(|(_, names)| is_read(names)).map(|(topic, _)| topic).collect()
}

fn has_expression_with(tree: &Tree, names: &[&str]) -> bool {
    let expression = tree.text_at(&["expression"]).unwrap_or_default();
    let mut children = tree.entries().iter().map(|(_, child)| child).chain(tree.items());
    names.iter().any(|name| expression.contains(name)) || children.any(|child| has_expression_with(child, names))
}
