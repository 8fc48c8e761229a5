//! The built-in admission plugins, in the API server's order.

use super::review::Review;
use super::{classes, limit_ranger, node_selectors, quota, tolerations};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, Namespace};
use crate::model::{Name, NotChecked, Plugin, Pod, PodSpec, Rule};

/// The revision of a snapshot's namespaces from which they hold their annotations.
const WITH_ANNOTATIONS: u8 = 2;

/// `stored` is the pod of the same name, which keeps what admission gave it though its classes may have changed since.
pub(super) fn mutate(
    cluster: &Cluster,
    namespace: &Name,
    spec: &mut PodSpec,
    stored: Option<&Pod>,
    review: &mut Review,
) {
    let (plugins, object) = (cluster.plugins().unwrap_or_default(), cluster.catalog().get::<Namespace>("", namespace));
    limit_ranger::apply_defaults(cluster, namespace, spec, review);
    if let Some((annotation, source)) = node_selectors::of_namespace(cluster, namespace)
        && let Some(labels) = review.parsed(annotation)
    {
        node_selectors::merge(&mut spec.steering, labels, || source.clone(), review);
    }
    if !stored.is_some_and(|pod| spec.priority.is_some() && spec.priority == pod.spec.priority) {
        classes::apply_priority(cluster, spec, review);
    }
    tolerations::add_default_tolerations(&mut spec.steering);
    if plugins.has(Plugin::PodTolerationRestriction) {
        tolerations::add_for_namespace(object, spec, review);
    }
    if plugins.has(Plugin::ExtendedResourceToleration) {
        tolerations::add_for_extended_resources(spec);
    }
    if !stored.is_some_and(|pod| !spec.overhead.is_empty() && spec.overhead == pod.spec.overhead) {
        classes::apply_runtime_class(cluster, spec, review);
    }
}

pub(super) fn validate(cluster: &Cluster, namespace: &Name, spec: &PodSpec, review: &mut Review) {
    let object = cluster.catalog().get::<Namespace>("", namespace);
    limit_ranger::validate(cluster, namespace, spec, review);
    if cluster.plugins().is_some_and(|plugins| plugins.has(Plugin::PodTolerationRestriction))
        && let Some(list) = object.and_then(|object| object.allowed_tolerations.as_ref())
    {
        tolerations::hold_to_allow_list(list, &spec.steering, review);
    }
    quota::validate(cluster, namespace, spec, review);
    for volume in &spec.volumes {
        if let Some(template) = volume.template()
            && let Some(breach) = limit_ranger::claim_refusal(cluster, namespace, &template.spec)
        {
            review.refuse_claim(volume, format!("the claim for {} is refused: {breach}", template.name));
        }
    }
    note_unknown_plugins(cluster, object, review);
    // With access to nodes alone, only the missing pods are worth naming.
    if knows_pods(cluster) {
        for (kind, rule) in [(Kind::LimitRange, Rule::LimitRanger), (Kind::ResourceQuota, Rule::ResourceQuota)] {
            review.not_checked.extend(cluster.why_withheld(kind).map(|why| NotChecked::new(rule, why)));
        }
    }
}

pub(super) fn knows_pods(cluster: &Cluster) -> bool {
    cluster.coverage(Kind::Pod) == Coverage::Listed || cluster.has_only_own_pods()
}

fn note_unknown_plugins(cluster: &Cluster, namespace: Option<&Namespace>, review: &mut Review) {
    let Some(plugins) = cluster.plugins() else {
        // Nobody writes such an annotation for a plugin that is off.
        let Some(own) = namespace else { return };
        let annotations = own.node_selector.iter();
        let selectors =
            annotations.filter(|annotation| annotation.value.as_ref().is_none_or(|labels| !labels.is_empty()));
        let tolerations = own.default_tolerations.iter().chain(&own.allowed_tolerations);
        let keys = selectors
            .map(|annotation| (Rule::PodNodeSelector, annotation.key))
            .chain(tolerations.map(|annotation| (Rule::PodTolerationRestriction, annotation.key)));
        for (rule, key) in keys {
            let message = format!(
                "the namespace has the annotation {key}, and whether its plugin is on is unknown; say so with --admission-plugins"
            );
            review.not_checked.push(NotChecked::new(rule, message));
        }
        return;
    };
    let has_own_selector = namespace
        .is_some_and(|namespace| namespace.node_selector.is_some() || namespace.project_node_selector.is_some());
    if plugins.has(Plugin::OriginPodNodeEnvironment)
        && !has_own_selector
        && knows_pods(cluster)
        && let Some(why) = cluster.why_withheld(Kind::Scheduler)
    {
        let message = format!("OpenShift's default node selector is unknown: {why}");
        review.not_checked.push(NotChecked::new(Rule::PodNodeSelector, message));
    }
    for (plugin, rule) in [
        (Plugin::PodNodeSelector, Rule::PodNodeSelector),
        (Plugin::PodTolerationRestriction, Rule::PodTolerationRestriction),
    ] {
        if plugins.has(plugin)
            && knows_pods(cluster)
            && let Some(why) = cluster
                .why_withheld(Kind::Namespace)
                .or_else(|| cluster.why_fields_unknown(Kind::Namespace, WITH_ANNOTATIONS))
        {
            review.not_checked.push(NotChecked::new(rule, format!("the namespace's annotations are unknown: {why}")));
        }
    }
}
