//! Which admission webhooks and policies would see a request. What they would say, only a dry run tells.

use crate::index::Cluster;
use crate::kinds::{
    Interceptor, Kind, MatchResources, MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding,
    MutatingWebhookConfiguration, Namespace, PolicyBinding, ResourceRule, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
};
use crate::model::well_known::NAMESPACE_NAME;
use crate::model::words::listing;
use crate::model::{Labels, Name, NotChecked, Rule};

/// Webhooks that neither refuse a pod nor change where it can go: they add credentials or readiness gates.
const HARMLESS: [&str; 6] = [
    "iam-for-pods.amazonaws.com",
    "mpod.elbv2.k8s.aws",
    "pod-identity-webhook.amazonaws.com",
    "pod-ready.common-webhooks.networking.gke.io",
    "pod-ready.config.common-webhooks.networking.gke.io",
    "vpod.vpc.k8s.aws",
];
/// EKS has it on every cluster. It adds a request for one of these resources, where nodes offer them.
const EKS_VPC_WEBHOOK: &str = "mpod.vpc.k8s.aws";
const EKS_VPC_RESOURCES: [&str; 2] = ["vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"];
/// The chart's own webhooks only warn.
const OWN_SUFFIX: &str = ".warn.berth";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub is_update: bool,
    pub group: &'a str,
    pub resource: &'a str,
    pub namespace: &'a str,
    /// `None` where it is generated.
    pub name: Option<&'a str>,
    pub labels: &'a Labels,
}

impl<'a> Request<'a> {
    pub fn for_pod(namespace: &'a str, labels: &'a Labels) -> Self {
        Self { is_update: false, group: "", resource: "pods", namespace, name: None, labels }
    }
}

#[derive(Clone, Copy)]
pub struct Match<'c> {
    pub interceptor: &'c Interceptor,
    pub rule: Rule,
    pub mutates: bool,
    /// Since when it may have seen such requests, in seconds since 1970.
    pub since: Option<u32>,
    pub parameter_name: Option<&'c Name>,
}

/// The webhooks and policies that could refuse or change the object. A `matchCondition` is taken to hold.
pub fn matching<'c>(cluster: &'c Cluster, request: Request<'_>) -> Vec<Match<'c>> {
    let (catalog, mut found) = (cluster.catalog(), Vec::new());
    let mut add_webhooks = |webhooks: &'c [Interceptor], mutates: bool| {
        for interceptor in webhooks {
            if selects(cluster, &interceptor.matches, request)
                && has_rule(&interceptor.matches.rules, request)
                && !is_harmless(cluster, &interceptor.name)
            {
                found.push(Match {
                    interceptor,
                    rule: Rule::AdmissionWebhook,
                    mutates,
                    since: interceptor.created,
                    parameter_name: None,
                });
            }
        }
    };
    for (_, configuration) in catalog.list::<MutatingWebhookConfiguration>("") {
        add_webhooks(&configuration.0, true);
    }
    for (_, configuration) in catalog.list::<ValidatingWebhookConfiguration>("") {
        add_webhooks(&configuration.0, false);
    }
    let mut add_policy = |binding: &'c PolicyBinding, interceptor: &'c Interceptor, mutates: bool| {
        // A binding with no rules of its own has those of its policy.
        let is_bound = binding.matches.rules.is_empty() || has_rule(&binding.matches.rules, request);
        let is_selected =
            [&binding.matches, &interceptor.matches].into_iter().all(|matches| selects(cluster, matches, request));
        if is_bound && is_selected && has_rule(&interceptor.matches.rules, request) {
            let (since, parameter_name) = (interceptor.created.max(binding.created), binding.parameter_name.as_ref());
            found.push(Match { interceptor, rule: Rule::AdmissionPolicy, mutates, since, parameter_name });
        }
    };
    for binding in
        catalog.list::<MutatingAdmissionPolicyBinding>("").into_iter().filter_map(|(_, binding)| binding.0.as_ref())
    {
        if let Some(policy) = catalog.get::<MutatingAdmissionPolicy>("", &binding.policy) {
            add_policy(binding, &policy.0, true);
        }
    }
    for binding in
        catalog.list::<ValidatingAdmissionPolicyBinding>("").into_iter().filter_map(|(_, binding)| binding.0.as_ref())
    {
        if let Some(policy) = catalog.get::<ValidatingAdmissionPolicy>("", &binding.policy) {
            add_policy(binding, &policy.0, false);
        }
    }
    found
}

fn selects(cluster: &Cluster, matches: &MatchResources, request: Request<'_>) -> bool {
    let selects_namespace = matches.namespace_selector.as_ref().is_none_or(|selector| {
        match cluster.catalog().get::<Namespace>("", request.namespace) {
            Some(namespace) => selector.matches(&namespace.labels),
            // Its other labels are not known.
            None => selector
                .requirements()
                .all(|wanted| wanted.key() != NAMESPACE_NAME || wanted.accepts(Some(request.namespace))),
        }
    });
    selects_namespace
        && matches.object_selector.as_ref().is_none_or(|selector| selector.matches(request.labels))
        && !matches
            .excluded
            .iter()
            .any(|rule| covers(rule, request) && (rule.names.is_empty() || request.name.is_some()))
}

fn has_rule(rules: &[ResourceRule], request: Request<'_>) -> bool {
    rules.iter().any(|rule| covers(rule, request))
}

/// A name that is generated may be any of the rule's.
fn covers(rule: &ResourceRule, request: Request<'_>) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|entry| entry == "*" || entry == wanted);
    let is_resource = |entry: &String| {
        let resource = entry.strip_suffix("/*").unwrap_or(entry);
        resource == "*" || resource == request.resource
    };
    !rule.is_for_cluster_scope
        && has(&rule.operations, if request.is_update { "UPDATE" } else { "CREATE" })
        && has(&rule.groups, request.group)
        && rule.resources.iter().any(is_resource)
        && (rule.names.is_empty() || request.name.is_none_or(|name| has(&rule.names, name)))
}

fn is_harmless(cluster: &Cluster, webhook: &str) -> bool {
    if webhook == EKS_VPC_WEBHOOK {
        let nodes = cluster.nodes();
        let offers_one = |slot| EKS_VPC_RESOURCES.iter().any(|resource| nodes.node(slot).allocatable(resource) > 0);
        return !nodes.all().iter().any(offers_one);
    }
    HARMLESS.contains(&webhook) || webhook.ends_with(OWN_SUFFIX)
}

/// An entry for the webhooks among `matches`, and one for the policies, leaving out those that have `answered`.
pub fn doubts(matches: &[Match<'_>], answered: &[Name], subject: &str) -> Vec<NotChecked> {
    let mut entries = Vec::new();
    for (rule, noun) in [(Rule::AdmissionPolicy, "policy"), (Rule::AdmissionWebhook, "webhook")] {
        let unasked = matches.iter().filter(|found| found.rule == rule && !answered.contains(&found.interceptor.name));
        let mut names: Vec<&Name> = unasked.map(|found| &found.interceptor.name).collect();
        names.sort_unstable();
        names.dedup();
        if !names.is_empty() {
            let message =
                format!("an admission {noun} may refuse or change {subject}, and was not asked: {}", listing(names, 3));
            entries.push(NotChecked::new(rule, message));
        }
    }
    entries
}

/// The rules whose webhooks or policies could not be listed, each with the reason.
pub fn unlisted(cluster: &Cluster) -> impl Iterator<Item = NotChecked> {
    let kinds = [
        (Rule::AdmissionPolicy, [Kind::ValidatingAdmissionPolicyBinding, Kind::ValidatingAdmissionPolicy]),
        (Rule::AdmissionWebhook, [Kind::MutatingWebhookConfiguration, Kind::ValidatingWebhookConfiguration]),
    ];
    kinds.into_iter().filter_map(|(rule, kinds)| {
        let why = kinds.into_iter().find_map(|kind| cluster.why_withheld(kind))?;
        Some(NotChecked::new(rule, format!("one may refuse or change the pods: {why}")))
    })
}
