//! Which pods and workloads a request is about.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::advise::request::fail;
use crate::advise::request::{Error, namespace_or_default, require_full_sight, require_sight};
use crate::api::latest::ExplainRequest;
use crate::diagnose::not_running::is_notable;
use crate::index::{Cluster, Coverage};
use crate::kinds::{self, Kind};
use crate::model::WorkloadKind;
use crate::model::{LabelSelector, Name, Owner, Pod, Reference};
use crate::simulate::Branch;
use crate::simulate::Evidence;
use crate::simulate::not_running::{self, Trouble};

/// A pod, its ReplicaSet, the Deployment of that, and an operator's resource.
const MAX_OWNERS: usize = 4;

pub(super) struct Subjects<'a> {
    /// Sorted by namespace and name.
    pub pods: Vec<Arc<Pod>>,
    pub troubles: Vec<Trouble<'a>>,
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

pub(super) fn choose<'a>(
    branch: &Branch<'a>,
    evidence: &Evidence<'_>,
    request: &ExplainRequest,
) -> Result<Subjects<'a>, Error> {
    let cluster = branch.cluster();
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
    let (mut pods, mut troubles);
    match (request.pod.as_str(), request.selector.as_str()) {
        ("", "") => {
            if !request.all_namespaces && is_unknown_namespace(cluster, namespace) {
                fail!(NotFound, "there is no namespace {namespace:?}");
            }
            pods = cluster.pods().pending().filter(|pod| is_in_scope(&pod.namespace)).cloned().collect();
            troubles = not_running::find(branch, evidence, is_in_scope)?;
            troubles.retain(|trouble| is_notable(cluster, trouble));
        }
        ("", text) => {
            let selector = LabelSelector::parse(text).map_err(|cause| Error::Refused(format!("selector: {cause}")))?;
            pods = pods_where(&|pod| !pod.is_terminating && selector.matches(&pod.labels));
            troubles = not_running::find(branch, evidence, is_in_scope)?;
            troubles.retain(|trouble| selector.matches(&trouble.pod.labels));
            if pods.is_empty() && troubles.is_empty() {
                fail!(NotFound, "the selector {text:?} matches no pod or workload in {scope}");
            }
        }
        (text, "") => {
            let target = &Reference::parse(text).unwrap_or_else(|| Reference::new("pod", text));
            pods = pods_where(&|pod| is_named_by(cluster, target, pod));
            troubles = of_named(branch, evidence, target, &pods, is_in_scope)?;
            if pods.is_empty() && troubles.is_empty() {
                return Err(not_found(cluster, target, &scope));
            }
        }
        _ => fail!(Refused, "a name and a selector exclude each other"),
    }
    pods.sort_unstable_by_key(|pod| pod.key());
    Ok(Subjects { pods, troubles })
}

/// The objects of the cluster that `target` names, or that it controls, each with its namespace.
fn named_objects<'c>(cluster: &'c Cluster, target: &'c Reference) -> impl Iterator<Item = (&'c Name, Owner)> {
    let kinds = WorkloadKind::all_built_in().filter_map(|kind| Kind::named(kind.as_ref()));
    let kinds = kinds.map(|kind| (kind, if kind == Kind::Pod { Kind::FinishedPod } else { kind }));
    let all = kinds.flat_map(|(kind, held_as)| {
        cluster.catalog().of_kind(held_as).map(move |(namespace, name, _)| {
            (namespace, Owner { kind: Name::new_static(kind.as_str()), name: name.clone() })
        })
    });
    all.filter(|(namespace, object)| controls(cluster, target, namespace, object))
}

/// What is wrong with what `target` names, which has `pods`. Something that has none always gets a word.
fn of_named<'a>(
    branch: &Branch<'a>,
    evidence: &Evidence<'_>,
    target: &Reference,
    pods: &[Arc<Pod>],
    is_in_scope: impl Fn(&str) -> bool,
) -> Result<Vec<Trouble<'a>>, Error> {
    let cluster = branch.cluster();
    let mut workloads = BTreeSet::from_iter(pods.iter().map(|pod| (&pod.namespace, cluster.top_owner(pod))));
    let objects = Vec::from_iter(named_objects(cluster, target).filter(|(namespace, _)| is_in_scope(namespace)));
    let is_target = |object: &Owner| object.name == target.name && target.is_of_kind(&object.kind);
    for (namespace, object) in &objects {
        let stored = not_running::stored(cluster, namespace, object);
        // A Job answers for itself, though its CronJob has later ones.
        let stands_alone = is_target(object) && object.kind == Kind::Job.as_str() && pods.is_empty();
        workloads.insert((
            namespace,
            stored.filter(|_| !stands_alone).map_or(object.clone(), |stored| not_running::top_owner(stored)),
        ));
    }
    let mut troubles = Vec::new();
    for (namespace, workload) in workloads {
        troubles.extend(not_running::of(branch, evidence, namespace, &workload)?);
    }
    if target.is_of_kind(Kind::Pod.as_str()) {
        let is_about_it = |trouble: &Trouble<'_>| trouble.pod.name == target.name;
        troubles.retain(|trouble| is_about_it(trouble) || pods.iter().any(|pod| !pod.is_ready));
    }
    let is_paused = |(namespace, object): &(&Name, Owner)| {
        let stored = not_running::stored(cluster, namespace, object).filter(|_| is_target(object));
        stored.is_some_and(|stored| stored.is_suspended && stored.kind == WorkloadKind::Deployment)
    };
    if troubles.is_empty() && (pods.is_empty() || objects.iter().any(is_paused)) {
        let has_target = objects.iter().any(|(_, object)| is_target(object));
        let idle = objects.iter().filter(|(_, object)| is_target(object) || !has_target);
        let stored = idle.filter_map(|(namespace, object)| not_running::stored(cluster, namespace, object));
        troubles.extend(stored.map(|workload| not_running::idle(branch, workload)));
    }
    Ok(troubles)
}

fn not_found(cluster: &Cluster, target: &Reference, scope: &str) -> Error {
    let Reference { kind, name } = target;
    let shown =
        cluster.pods().iter().filter(|pod| cluster.sight().shows(&pod.namespace) && is_named_by(cluster, target, pod));
    let objects = named_objects(cluster, target)
        .map(|(namespace, _)| namespace)
        .filter(|namespace| cluster.sight().shows(namespace));
    let elsewhere =
        shown.map(|pod| &pod.namespace).chain(objects).min().map(|other| format!("there is one in {other}"));
    let tracked = Kind::ALL.iter().find(|kind| target.is_of_kind(kind.as_str()));
    let why = elsewhere.or_else(|| cluster.why_unknown(*tracked?)).map(|why| format!("; {why}")).unwrap_or_default();
    let what =
        if tracked.is_some() { format!("{kind} {name:?}") } else { format!("pod or workload of {kind} {name:?}") };
    Error::NotFound(format!("no {what} is in {scope}{why}"))
}

fn is_unknown_namespace(cluster: &Cluster, namespace: &str) -> bool {
    cluster.coverage(Kind::Namespace) == Coverage::Listed
        && cluster.catalog().object(Kind::Namespace, "", namespace).is_none()
        && cluster.pods_in(namespace).next().is_none()
        && namespace != kinds::DEFAULT_NAMESPACE
}
