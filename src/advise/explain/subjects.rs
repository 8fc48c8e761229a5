//! Which pods a request is about.

use std::sync::Arc;

use crate::advise::request::fail;
use crate::advise::request::{Error, namespace_or_default, require_full_sight, require_sight};
use crate::api::latest::ExplainRequest;
use crate::index::{Cluster, Coverage};
use crate::kinds::{self, Kind};
use crate::model::{LabelSelector, Name, Owner, Pod, Reference};
use crate::simulate::Branch;
use crate::simulate::unmade::{self, Unmade};

/// A pod, its ReplicaSet, the Deployment of that, and an operator's resource.
const MAX_OWNERS: usize = 4;

pub(super) struct Subjects {
    /// Sorted by namespace and name.
    pub pods: Vec<Arc<Pod>>,
    pub unmade: Vec<Unmade>,
}

/// Whether `reference` names `owner`, or a controller above that.
fn controls(cluster: &Cluster, reference: &Reference, namespace: &Name, owner: &Owner) -> bool {
    let owners =
        std::iter::successors(Some(owner), |owner| cluster.catalog().workload(namespace, owner)?.owner.as_ref());
    owners.take(MAX_OWNERS).any(|owner| owner.name == reference.name && reference.is_of_kind(&owner.kind))
}

fn is_named_by(cluster: &Cluster, reference: &Reference, pod: &Pod) -> bool {
    if reference.is_of_kind(Kind::Pod.as_str()) {
        return pod.name == reference.name;
    }
    let controls = |owner: &Owner| controls(cluster, reference, &pod.namespace, owner);
    !pod.is_terminating && pod.owner.as_ref().is_some_and(|owner| controls(owner) || controls(&cluster.top_owner(pod)))
}

/// `cluster` has the pods, which a `branch` for the node rules lacks.
pub(super) fn choose(cluster: &Cluster, branch: &Branch<'_>, request: &ExplainRequest) -> Result<Subjects, Error> {
    let namespace = namespace_or_default(&request.namespace);
    if request.all_namespaces {
        require_full_sight(cluster)?;
    } else {
        require_sight(cluster, [namespace])?;
    }
    let scope = if request.all_namespaces { "any namespace".to_owned() } else { format!("namespace {namespace}") };
    let unknown =
        if request.all_namespaces { cluster.why_unknown(Kind::Pod) } else { cluster.why_pods_unknown_in(namespace) };
    if let Some(why) = unknown {
        fail!(NotFound, "there are no pods to explain: {why}");
    }
    let is_in_scope = |scope_name: &str| request.all_namespaces || scope_name == namespace;
    let pods_where = |is_wanted: &dyn Fn(&Pod) -> bool| -> Vec<Arc<Pod>> {
        let controllers =
            cluster.pods().by_controller().iter().filter(|(its_namespace, ..)| is_in_scope(its_namespace));
        let pods = controllers.flat_map(|(.., owned)| cluster.pods().of_controller(owned));
        pods.filter(|pod| is_wanted(pod)).map(|indexed| Arc::clone(&indexed.pod)).collect()
    };
    let (mut pods, mut unmade);
    match (request.pod.as_str(), request.selector.as_str()) {
        ("", "") => {
            if !request.all_namespaces && is_unknown_namespace(cluster, namespace) {
                fail!(NotFound, "there is no namespace {namespace:?}");
            }
            pods = cluster.pods().pending().filter(|pod| is_in_scope(&pod.namespace)).cloned().collect();
            unmade = unmade::find(branch, is_in_scope);
            // With no cause, the controller may be waiting its turn, or not have come to it yet.
            unmade.retain(|unmade| unmade.cause.is_some());
        }
        ("", text) => {
            let selector = LabelSelector::parse(text).map_err(|cause| Error::Refused(format!("selector: {cause}")))?;
            pods = pods_where(&|pod| !pod.is_terminating && selector.matches(&pod.labels));
            unmade = unmade::find(branch, is_in_scope);
            unmade.retain(|unmade| selector.matches(&unmade.pod.labels));
            if pods.is_empty() && unmade.is_empty() {
                fail!(NotFound, "the selector {text:?} matches no unfinished pod in {scope}");
            }
        }
        (text, "") => {
            let target = &Reference::parse(text).unwrap_or_else(|| Reference::new("pod", text));
            pods = pods_where(&|pod| is_named_by(cluster, target, pod));
            unmade = if target.is_of_kind(Kind::Pod.as_str()) { Vec::new() } else { unmade::find(branch, is_in_scope) };
            unmade.retain(|unmade| controls(cluster, target, &unmade.namespace, &unmade.controller));
            if pods.is_empty() && unmade.is_empty() {
                return Err(not_found(cluster, target, &scope));
            }
        }
        _ => fail!(Refused, "a name and a selector exclude each other"),
    }
    pods.sort_unstable_by_key(|pod| pod.key());
    Ok(Subjects { pods, unmade })
}

fn not_found(cluster: &Cluster, target: &Reference, scope: &str) -> Error {
    let Reference { kind, name } = target;
    let shown =
        cluster.pods().iter().filter(|pod| cluster.sight().shows(&pod.namespace) && is_named_by(cluster, target, pod));
    let elsewhere = shown.map(|pod| &pod.namespace).min();
    let advice = elsewhere.map(|other| format!("; there is one in {other}")).unwrap_or_default();
    let what = if target.is_of_kind(Kind::Pod.as_str()) { format!("{name:?}") } else { format!("of {kind} {name:?}") };
    Error::NotFound(format!("no unfinished pod {what} is in {scope}{advice}"))
}

fn is_unknown_namespace(cluster: &Cluster, namespace: &str) -> bool {
    cluster.coverage(Kind::Namespace) == Coverage::Listed
        && cluster.catalog().object(Kind::Namespace, "", namespace).is_none()
        && cluster.pods_in(namespace).next().is_none()
        && namespace != kinds::DEFAULT_NAMESPACE
}
