//! The admission plugins that add to `nodeSelector`: PodNodeSelector, and OpenShift's own.

use super::review::Review;
use crate::index::Cluster;
use crate::kinds::{Annotation, Namespace, OpenShiftScheduler, RuntimeClass};
use crate::model::{Labels, Plugin, Pod, Steering};

/// The selector that the pods of `namespace` get, and who demands it. OpenShift's plugin stands back where the other's
/// annotation is there.
pub(super) fn of_namespace<'a>(cluster: &'a Cluster, name: &str) -> Option<(&'a Annotation<Labels>, String)> {
    let (catalog, plugins) = (cluster.catalog(), cluster.plugins()?);
    let namespace = catalog.get::<Namespace>("", name)?;
    let annotated = |annotation: &'a Annotation<Labels>| {
        (annotation, format!("the annotation {} of namespace {name}", annotation.key))
    };
    if let Some(selector) = &namespace.node_selector {
        return plugins.has(Plugin::PodNodeSelector).then(|| annotated(selector));
    } else if !plugins.has(Plugin::OriginPodNodeEnvironment) {
        return None;
    }
    namespace.project_node_selector.as_ref().map(annotated).or_else(|| {
        let scheduler = catalog.get::<OpenShiftScheduler>("", OpenShiftScheduler::NAME)?;
        Some((&scheduler.default_node_selector, "the defaultNodeSelector of OpenShift's Scheduler".to_owned()))
    })
}

/// `source` says who demands `labels`.
pub(super) fn merge(steering: &mut Steering, labels: &Labels, source: impl Fn() -> String, review: &mut Review) {
    for (key, value) in labels {
        match steering.node_selector.iter().find(|(held_key, _)| held_key == key) {
            None => steering.node_selector.push((key.clone(), value.clone())),
            Some((_, held_value)) if held_value == value => {}
            Some(_) => review.refuse(format!("nodeSelector[{key}]"), format!("{} needs the value {value:?}", source())),
        }
    }
}

/// What makes admission give `pod` this entry of its `nodeSelector`, whatever its template says.
pub fn source_of_selector(cluster: &Cluster, pod: &Pod, key: &str, value: &str) -> Option<String> {
    let has_it = |labels: &Labels| labels.get(key).is_some_and(|held| held == value);
    let namespace = cluster.catalog().get::<Namespace>("", &pod.namespace);
    let namespaces = namespace.into_iter();
    let mut annotations =
        namespaces.flat_map(|namespace| [&namespace.node_selector, &namespace.project_node_selector]).flatten();
    if let Some(annotation) = annotations.find(|annotation| annotation.value.as_ref().is_some_and(has_it)) {
        return Some(format!("the annotation {} of namespace {}", annotation.key, pod.namespace));
    } else if let Some((default, source)) = of_namespace(cluster, &pod.namespace)
        && default.value.as_ref().is_some_and(has_it)
    {
        return Some(source);
    }
    let class = pod.spec.runtime_class.as_ref()?;
    has_it(&cluster.catalog().get::<RuntimeClass>("", class)?.node_selector).then(|| format!("RuntimeClass {class}"))
}
