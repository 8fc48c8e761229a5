//! Objects that are already in a cluster. They passed the API server, so they are not validated again.

use std::sync::Arc;

use super::pod_spec::{INLINE_DISKS, label_selector, node_selector, pod_spec, tolerations};
use super::workload::{amount, owner, workload};
use crate::manifest::Tree;
use crate::manifest::field::{Field, read_with};
use crate::manifest::prune::{AUTOSCALER_ANNOTATIONS, BIND_COMPLETED, DIGEST_FIELD, MIRROR_ANNOTATION, snapshot_item};
use crate::model::well_known::{BETA_REGION, BETA_ZONE, NAMESPACE_NAME, REGION, ZONE};
use crate::model::{
    Budget, Claim, Effect, Key, Kind, LimitRange, Node, Object, PersistentVolume, Pod, PodSpec, PriorityClass, Problem,
    ResourceList, RuntimeClass, Taint, WorkloadKind, to_units, validate,
};

/// Reads an object of `kind`. It is `None` when it has no bearing on placement, as a finished pod has none.
pub fn object(kind: Kind, key: &Key, tree: &Tree) -> Result<Option<Object>, Problem> {
    strictly(tree, |object| {
        let spec = object.get("spec");
        if key.name.is_empty() {
            object.at(&["metadata", "name"]).text();
            object.refuse("metadata.name", "is required");
        }
        Some(match kind {
            Kind::Node => Object::Node(Arc::new(read_node(object))),
            Kind::Pod if matches!(object.at(&["status", "phase"]).text(), "Succeeded" | "Failed") => return None,
            Kind::Pod => Object::Pod(Arc::new(cluster_pod(object, key))),
            Kind::Namespace => {
                let mut labels = object.at(&["metadata", "labels"]).labels();
                labels.insert(NAMESPACE_NAME.to_owned(), key.name.to_string());
                Object::Namespace(Arc::new(labels))
            }
            Kind::PersistentVolume => Object::Volume(Arc::new(volume(object))),
            Kind::PersistentVolumeClaim => Object::Claim(Arc::new(claim(object))),
            Kind::CSINode => {
                let limited =
                    spec.get("drivers").items().filter(|driver| driver.at(&["allocatable", "count"]).is_set());
                Object::LimitedDrivers(limited.filter_map(|driver| driver.get("name").name()).collect())
            }
            Kind::PriorityClass => Object::PriorityClass(PriorityClass {
                value: object.get("value").integer().unwrap_or(0),
                is_default: object.get("globalDefault").flag(),
                never_preempts: object.get("preemptionPolicy").text() == "Never",
            }),
            Kind::RuntimeClass => Object::RuntimeClass(Arc::new(RuntimeClass {
                node_selector: object.at(&["scheduling", "nodeSelector"]).labels(),
                tolerations: tolerations(object.at(&["scheduling", "tolerations"])),
                overhead: object.at(&["overhead", "podFixed"]).quantities(),
            })),
            Kind::LimitRange => Object::LimitRange(Arc::new(limit_range(spec))),
            Kind::ResourceQuota => {
                spec.get("hard").entries().any(|(name, _)| limits_pods(name)).then_some(Object::Quota)?
            }
            Kind::PodDisruptionBudget => Object::Budget(Arc::new(Budget {
                selector: label_selector(spec.get("selector")),
                min_available: amount(spec.get("minAvailable")),
                max_unavailable: amount(spec.get("maxUnavailable")),
                always_allows_unhealthy: spec.get("unhealthyPodEvictionPolicy").text() == "AlwaysAllow",
            })),
            Kind::Deployment
            | Kind::ReplicaSet
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::Job
            | Kind::ReplicationController => return controller(object, kind, key),
        })
    })
}

pub fn node(tree: &Tree) -> Result<Node, Problem> {
    strictly(tree, read_node)
}

/// A pod as the scheduler sends it.
pub fn pod(tree: &Tree) -> Result<Pod, Problem> {
    let key = super::key_of(Kind::Pod, tree, super::DEFAULT_NAMESPACE);
    strictly(tree, |object| bare_pod(object, &key))
}

fn strictly<T>(tree: &Tree, read: impl FnOnce(Field<'_>) -> T) -> Result<T, Problem> {
    let (result, problems) = read_with(tree, read);
    problems.into_iter().next().map_or(Ok(result), Err)
}

fn read_node(object: Field<'_>) -> Node {
    let metadata = object.get("metadata");
    let status = object.get("status");
    let mut taints: Vec<Taint> = Vec::new();
    for entry in object.at(&["spec", "taints"]).items() {
        let effect = entry.get("effect").text();
        let Some(effect) = Effect::parse(effect) else {
            entry.refuse("effect", format!("unknown effect {effect:?}; use {}", Effect::CHOICES));
            continue;
        };
        let taint = Taint::new(entry.get("key").text(), entry.get("value").text(), effect);
        if let Some(fault) = validate::key_fault(&taint.key) {
            entry.refuse("key", fault);
        } else if taints.iter().any(|other| other.collides_with(&taint)) {
            entry.refuse("", "taints must be unique by key and effect");
        }
        taints.push(taint);
    }
    let allocatable = status.get("allocatable").set().unwrap_or(status.get("capacity")).quantities();
    let is_autoscalers = |key: &str| AUTOSCALER_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix));
    Node {
        name: metadata.get("name").text().into(),
        labels: metadata.get("labels").labels(),
        taints,
        unschedulable: object.at(&["spec", "unschedulable"]).flag(),
        allocatable: allocatable
            .into_iter()
            .map(|(name, quantity)| (name.clone(), to_units(&name, quantity)))
            .collect(),
        autoscaler_annotated: metadata.get("annotations").entries().any(|(key, _)| is_autoscalers(key)),
    }
}

fn bare_pod(object: Field<'_>, key: &Key) -> Pod {
    let mut spec = pod_spec(object.get("spec"), &[]);
    // A pod that was written by hand has not been through the API server.
    spec.apply_defaults();
    let node = spec.steering.node_name.take().map(Into::into);
    let labels = object.at(&["metadata", "labels"]).labels();
    Pod { node, ..Pod::new(key.namespace.clone(), key.name.clone(), labels, spec) }
}

fn cluster_pod(object: Field<'_>, key: &Key) -> Pod {
    let metadata = object.get("metadata");
    let status = object.get("status");
    let mut pod = bare_pod(object, key);
    for (index, term) in pod.spec.anti_affinity.iter().enumerate() {
        // Unevaluated, it would let other pods in beside this one.
        let selectors = term.selector.iter().chain(&term.namespace_selector);
        if let Some(bad) = selectors.flat_map(|selector| selector.requirements()).find(|entry| !entry.parses()) {
            object
                .refuse(&format!("spec.{}[{index}]", PodSpec::ANTI_AFFINITY_PATH), format!("cannot evaluate `{bad}`"));
        }
    }
    // A pod with no node holds no room, so one that has lost its node must not pass for one.
    if pod.node.is_none() && status.get("phase").text() == "Running" {
        object.refuse("spec.nodeName", "is required for a pod that is Running");
    } else if pod.node.is_none() && !object.at(&["spec", "containers"]).items().any(|container| container.is_set()) {
        object.refuse("spec", "has no containers and no nodeName, so it is cut short or misspelt");
    }
    pod.owner = owner(metadata);
    pod.is_terminating = metadata.get("deletionTimestamp").is_set();
    pod.is_mirror = metadata.at(&["annotations", MIRROR_ANNOTATION]).is_set();
    // A hand-written pod with no status is taken to be running.
    pod.has_started = pod.node.is_some() && status.get("phase").text() != "Pending";
    pod.is_ready = match condition(status, "Ready") {
        Some(ready) => ready.get("status").text() == "True",
        None => pod.has_started && !status.get("phase").is_set(),
    };
    if pod.node.is_none() {
        pod.written = object.tree().map(|tree| snapshot_item(Kind::Pod, tree).to_string().into());
    } else if let Some(resized) = as_resized(&pod.spec, status) {
        pod.demand = Arc::new(resized.demand());
    }
    pod
}

fn condition<'a>(status: Field<'a>, kind: &str) -> Option<Field<'a>> {
    status.get("conditions").items().find(|condition| condition.get("type").text() == kind)
}

/// During an in-place resize a container holds the larger of what it asks for and what it has.
fn as_resized(spec: &PodSpec, status: Field<'_>) -> Option<PodSpec> {
    let is_infeasible = condition(status, "PodResizePending").is_some_and(|c| c.get("reason").text() == "Infeasible");
    let mut resized: Option<PodSpec> = None;
    let reports = status.get("containerStatuses").items().chain(status.get("initContainerStatuses").items());
    for report in reports.filter(|report| report.get("resources").is_set()) {
        let name = report.get("name").text();
        let held = [report.at(&["resources", "requests"]).quantities(), report.get("allocatedResources").quantities()];
        let is_settled =
            |asked: &ResourceList| held.iter().all(|list| list == asked || list.is_empty()) && !is_infeasible;
        if spec.all_containers().any(|container| container.name == name && is_settled(&container.resources.requests)) {
            continue;
        }
        let spec = resized.get_or_insert_with(|| spec.clone());
        let sidecars = spec.init_containers.iter_mut().filter(|container| container.is_sidecar);
        if let Some(container) = spec.containers.iter_mut().chain(sidecars).find(|container| container.name == name) {
            if is_infeasible {
                container.resources.requests.clear();
            }
            held.iter().for_each(|list| container.resources.raise_requests(list));
        }
    }
    resized
}

fn volume(object: Field<'_>) -> PersistentVolume {
    let spec = object.get("spec");
    let mut topology_labels = object.at(&["metadata", "labels"]).labels();
    topology_labels.retain(|key, _| matches!(key.as_str(), ZONE | REGION | BETA_ZONE | BETA_REGION));
    let in_tree = || INLINE_DISKS.into_iter().find(|source| spec.get(source).is_set()).map(Into::into);
    PersistentVolume {
        topology_labels,
        node_affinity: node_selector(spec.at(&["nodeAffinity", "required"])),
        driver: spec.at(&["csi", "driver"]).name().or_else(in_tree),
    }
}

fn claim(object: Field<'_>) -> Claim {
    let spec = object.get("spec");
    let is_bound = object.at(&["metadata", "annotations", BIND_COMPLETED]).is_set();
    Claim {
        volume: spec.get("volumeName").name().filter(|_| is_bound),
        is_single_pod: spec.get("accessModes").items().any(|mode| mode.text() == "ReadWriteOncePod"),
        is_terminating: object.at(&["metadata", "deletionTimestamp"]).is_set(),
    }
}

fn limit_range(spec: Field<'_>) -> LimitRange {
    let mut range = LimitRange::default();
    for item in spec.get("limits").items() {
        let kind = item.get("type").text();
        range.has_other_bounds |= kind == "Pod" || (kind == "Container" && item.get("maxLimitRequestRatio").is_set());
        if kind != "Container" {
            continue;
        }
        let (min, max) = (item.get("min").quantities(), item.get("max").quantities());
        // Later lists override earlier ones: a default limit falls back on `max`, and a default request on
        // the default limit, then on `min`.
        let limits: ResourceList = max.clone().into_iter().chain(item.get("default").quantities()).collect();
        let requests = min.clone().into_iter().chain(limits.clone()).chain(item.get("defaultRequest").quantities());
        range.defaults.requests.extend(requests);
        range.defaults.limits.extend(limits);
        range.container_min.extend(min);
        range.container_max.extend(max);
    }
    range
}

fn limits_pods(quota: &str) -> bool {
    let is_compute = ["requests.", "limits.", "hugepages-"].iter().any(|prefix| quota.starts_with(prefix));
    (is_compute && quota != "requests.storage")
        || matches!(quota, "pods" | "count/pods" | "cpu" | "memory" | "ephemeral-storage")
}

fn controller(object: Field<'_>, kind: Kind, key: &Key) -> Option<Object> {
    let mut workload = workload(object, &WorkloadKind::built_in("", kind.as_str())?, &key.namespace);
    if let Some(digest) = object.get(DIGEST_FIELD).name() {
        workload.digest = digest.into();
    }
    // A Deployment keeps ten old revisions, none of which makes pods.
    let is_retired = kind == Kind::ReplicaSet && workload.owner.is_some() && workload.replicas == Some(0);
    (!is_retired).then(|| Object::Workload(Arc::new(workload)))
}
