//! What a CSI driver's sidecars do for `DISK`: make a zonal volume for a claim, attach it, and delete it.

use serde_json::{Value, json};

use super::api::{Api, collection, path};
use super::items_if_any;
use super::objects::ZONE;
use super::storage::{DISK, tied_to, volume};
use super::text_if_any;
use super::{items, merged, name, text};

/// One pass over all that waits for the driver. An object may be gone by the time that we get to it.
pub fn serve_once(api: &Api) {
    let listed = |path: &str, kind: &str, version: &str| -> Vec<Value> {
        items(&api.get(path)["items"])
            .iter()
            .map(|item| merged(item.clone(), &json!({"kind": kind, "apiVersion": version})))
            .collect()
    };
    for claim in listed("/api/v1/persistentvolumeclaims", "PersistentVolumeClaim", "v1") {
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let node = metadata["annotations"]["volume.kubernetes.io/selected-node"].as_str();
        let Some(node) = node.filter(|_| spec["volumeName"].is_null()) else { continue };
        let zone = api.get(&format!("/api/v1/nodes/{node}"))["metadata"]["labels"][ZONE].take();
        let made = volume(
            &format!("pvc-{}", text(&metadata["uid"])),
            text(&spec["storageClassName"]),
            text(&spec["resources"]["requests"]["storage"]),
        );
        let holder = json!({"spec": {"claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]}}});
        let made = merged(tied_to(made, ZONE, text(&zone)), &holder);
        api.try_send("POST", &collection(&made), Some(&made)).ok();
    }
    for volume in listed("/api/v1/persistentvolumes", "PersistentVolume", "v1") {
        if volume["status"]["phase"] == "Released" && name(&volume).starts_with("pvc-") {
            api.try_send("DELETE", &path(&volume), None).ok();
        }
    }
    for attachment in listed("/apis/storage.k8s.io/v1/volumeattachments", "VolumeAttachment", "storage.k8s.io/v1") {
        if attachment["status"]["attached"] != true {
            api.try_send(
                "PATCH",
                &format!("{}/status", path(&attachment)),
                Some(&json!({"status": {"attached": true}})),
            )
            .ok();
        }
    }
}

/// Whether the attach-detach controller has given the node of `pod` each of its disks.
pub fn is_attached(api: &Api, pod: &Value) -> bool {
    let claims = items_if_any(&pod["spec"]["volumes"])
        .iter()
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    let is_there = |claim: &str| -> Option<bool> {
        let get = |path: String| api.try_send("GET", &path, None).ok();
        let claim =
            get(format!("/api/v1/namespaces/{}/persistentvolumeclaims/{claim}", text(&pod["metadata"]["namespace"])))?;
        let node = get(format!("/api/v1/nodes/{}", text(&pod["spec"]["nodeName"])))?;
        let disk = format!("kubernetes.io/csi/{DISK}^{}", text_if_any(&claim["spec"]["volumeName"]));
        Some(super::items_if_any(&node["status"]["volumesAttached"]).iter().any(|attached| attached["name"] == disk))
    };
    claims.into_iter().all(|claim| is_there(claim) == Some(true))
}
