//! Fills a real control plane, and empties it again.

use serde_json::{Value, json};

use super::api::{node_of, path};
use super::eventually;
use super::generate::{Generator, NAMESPACES};
use super::objects::deployment;
use super::plane::Plane;

/// Nodes, volumes and pods.
pub fn populate(plane: &Plane, generator: &mut Generator) {
    plane.api.create_all(generator.nodes().into_iter().chain(generator.volumes()));
    let pods = generator.running_pods();
    add_running_pods(plane, generator, &pods);
}

/// Some of them finish, terminate or are being resized.
pub fn add_running_pods(plane: &Plane, generator: &mut Generator, pods: &[Value]) {
    let api = &plane.api;
    for pod in pods {
        let pod = api.create(pod);
        let set_status = |status: Value| {
            api.try_send("PATCH", &format!("{}/status", path(&pod)), Some(&json!({"status": status}))).unwrap()
        };
        let held = json!([{"name": "c0", "allocatedResources": {"cpu": "1200m"}, "resources": {"requests": {"cpu": "300m", "memory": "1Gi"}}}]);
        let infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        assert!(node_of(&pod).is_some());
        match generator.random.u8(..20) {
            0 | 1 => set_status(json!({"phase": generator.pick(&["Succeeded", "Failed"])})),
            2..=4 => api.try_send("DELETE", &path(&pod), None).unwrap(),
            // Only from 1.33 does a kubelet report what a container holds.
            5 | 6 if plane.release.as_deref().is_some_and(|release| release < "1.33") => continue,
            5 => set_status(json!({"phase": "Running", "containerStatuses": held})),
            6 => set_status(json!({"phase": "Running", "containerStatuses": held, "conditions": infeasible})),
            _ => continue,
        };
    }
}

pub fn create_with_status(plane: &Plane, object: &Value) {
    plane.api.create(object);
    let status = json!({"status": object["status"]});
    plane.api.try_send("PATCH", &format!("{}/status", path(object)), Some(&status)).unwrap();
}

/// Creates objects, with the phases that the PersistentVolume controller would give volumes and claims.
pub fn add_storage(plane: &Plane, objects: &[Value]) {
    for object in objects {
        plane.api.create(object);
        if object["kind"] != "Pod"
            && let Some(phase) = object["status"].get("phase")
        {
            let status = json!({"status": {"phase": phase}});
            plane.api.try_send("PATCH", &format!("{}/status", path(object)), Some(&status)).unwrap();
        }
    }
}

pub fn clear(plane: &Plane) {
    for kind in
        ["storageclasses", "csidrivers", "csinodes", "volumeattachments", "namespaces/default/csistoragecapacities"]
    {
        plane.api.delete_all(&format!("/apis/storage.k8s.io/v1/{kind}"));
    }
    for namespace in NAMESPACES.iter() {
        plane.api.delete_all(&format!("/api/v1/namespaces/{namespace}/pods"));
    }
    for kind in ["namespaces/default/persistentvolumeclaims", "persistentvolumes", "nodes"].iter() {
        plane.api.delete_all(&format!("/api/v1/{kind}"));
    }
}

/// The pools that the pods of a new Deployment are bound in.
pub fn deploy(plane: &Plane, name: &str, replicas: u32, spec: Value) -> Vec<String> {
    plane.api.create(&deployment(name, replicas, spec));
    let pool = |pod: &Value| Some(node_of(pod)?.split('-').next()?.to_owned());
    let mut pools: Vec<String> = eventually("the pods to be bound", || {
        plane
            .api
            .pods_of(name)
            .iter()
            .map(pool)
            .collect::<Option<Vec<_>>>()
            .filter(|pools| pools.len() == replicas as usize)
    });
    pools.sort();
    pools
}
