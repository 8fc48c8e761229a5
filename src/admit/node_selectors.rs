//! The admission plugins that add to `nodeSelector`: PodNodeSelector, and OpenShift's own.

use super::review::Review;
use crate::index::Cluster;
use crate::kinds::{Annotation, Namespace, RuntimeClass};
use crate::model::{Labels, Plugin, Plugins, Pod, Steering};

/// OpenShift's plugin stands back where the other's annotation is there.
pub(super) fn of_namespace(namespace: &Namespace, plugins: Plugins) -> Option<&Annotation<Labels>> {
    match &namespace.node_selector {
        Some(selector) => plugins.has(Plugin::PodNodeSelector).then_some(selector),
        None => namespace.project_node_selector.as_ref().filter(|_| plugins.has(Plugin::OriginPodNodeEnvironment)),
    }
}

/// `source` says who demands `labels`.
pub(super) fn merge(steering: &mut Steering, labels: &Labels, source: impl Fn() -> String, review: &mut Review) {
    for (key, value) in labels {
        match steering.node_selector.iter().find(|(own, _)| own == key) {
            None => steering.node_selector.push((key.clone(), value.clone())),
            Some((_, own)) if own == value => {}
            Some(_) => review.refuse(format!("nodeSelector[{key}]"), format!("{} needs the value {value:?}", source())),
        }
    }
}

/// What makes admission give `pod` this entry of its `nodeSelector`, whatever its template says.
pub fn source_of_selector(cluster: &Cluster, pod: &Pod, key: &str, value: &str) -> Option<String> {
    let has_it = |labels: &Labels| labels.get(key).is_some_and(|own| own == value);
    let namespace = cluster.catalog().get::<Namespace>("", &pod.namespace);
    let mut annotations =
        namespace.into_iter().flat_map(|own| [&own.node_selector, &own.project_node_selector]).flatten();
    if let Some(annotation) = annotations.find(|annotation| annotation.value.as_ref().is_some_and(has_it)) {
        return Some(format!("the annotation {} of namespace {}", annotation.key, pod.namespace));
    }
    let class = pod.spec.runtime_class.as_ref()?;
    has_it(&cluster.catalog().get::<RuntimeClass>("", class)?.node_selector).then(|| format!("RuntimeClass {class}"))
}
