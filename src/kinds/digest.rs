//! A fingerprint of a pod template that is the same before and after the API server fills in its defaults.
//!
//! Snapshots store these digests: a change to what is hashed needs a new snapshot version.

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};

use crate::manifest::{Tree, Value};
use crate::model::Quantity;
use crate::model::well_known::{JOB_NAME_LABELS, JOB_UID_LABELS};

/// Where a snapshot holds the digest, since it does not hold the whole template.
pub(super) const DIGEST_FIELD: &str = "templateDigest";

/// Defaults, by the parent field (`*` for any), the field, and its value.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("spec", "dnsPolicy", "ClusterFirst"),
    ("spec", "restartPolicy", "Always"),
    ("spec", "schedulerName", "default-scheduler"),
    ("spec", "terminationGracePeriodSeconds", "30"),
    ("spec", "volumeMode", "Filesystem"),
    ("*", "terminationMessagePath", "/dev/termination-log"),
    ("*", "terminationMessagePolicy", "File"),
    ("ports", "protocol", "TCP"),
    ("ports", "hostPort", "0"),
    ("*", "initialDelaySeconds", "0"),
    ("*", "timeoutSeconds", "1"),
    ("*", "timeoutSeconds", "0"),
    ("*", "periodSeconds", "10"),
    ("*", "periodSeconds", "0"),
    ("*", "successThreshold", "1"),
    ("*", "successThreshold", "0"),
    ("*", "failureThreshold", "3"),
    ("*", "failureThreshold", "0"),
    ("httpGet", "scheme", "HTTP"),
    ("httpGet", "path", "/"),
    ("fieldRef", "apiVersion", "v1"),
    ("fileKeyRef", "optional", "false"),
    ("resourceFieldRef", "divisor", "0"),
    ("*", "defaultMode", "420"),
    ("serviceAccountToken", "expirationSeconds", "3600"),
    ("iscsi", "iscsiInterface", "default"),
    ("rbd", "pool", "rbd"),
    ("rbd", "user", "admin"),
    ("rbd", "keyring", "/etc/ceph/keyring"),
    ("azureDisk", "cachingMode", "ReadWrite"),
    ("azureDisk", "kind", "Shared"),
    ("azureDisk", "fsType", "ext4"),
    ("*", "hostNetwork", "false"),
    ("*", "hostPID", "false"),
    ("*", "hostIPC", "false"),
    ("*", "readOnly", "false"),
    ("*", "stdin", "false"),
    ("*", "stdinOnce", "false"),
    ("*", "tty", "false"),
];

/// Maps whose keys are the user's own, and whose empty values mean something.
const FREE_FORM: [&str; 6] = ["labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options"];
/// `kubectl rollout restart` adds it, and applying a manifest leaves it in place.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub(super) fn template_digest(template: &Tree) -> String {
    let canonical = canonical("", template).unwrap_or_default();
    Sha256::digest(canonical.to_string())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Without the labels that the API server gives a Job's template.
pub(super) fn job_digest(template: &Tree) -> String {
    let mut template = template.to_json();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Json::as_object_mut) {
        labels.retain(|key, _| !JOB_NAME_LABELS.contains(&key.as_str()) && !JOB_UID_LABELS.contains(&key.as_str()));
    }
    template_digest(&Tree::from_json(&template))
}

/// The value of the field `name`, or `None` where it says no more than its absence would.
fn canonical(name: &str, tree: &Tree) -> Option<Json> {
    match &tree.value {
        Value::Null => None,
        Value::Text(text) if text.is_empty() => None,
        Value::List(items) if items.is_empty() => None,
        Value::List(items) => Some(items.iter().map(|item| canonical(name, item).unwrap_or_default()).collect()),
        Value::Map(_) => {
            let fields = fields(name, tree);
            // An empty selector matches everything and a missing one nothing.
            (!fields.is_empty() || matches!(name, "labelSelector" | "namespaceSelector"))
                .then_some(Json::Object(fields))
        }
        _ => Some(tree.to_json()),
    }
}

fn fields(parent: &str, map: &Tree) -> Map<String, Json> {
    let mut fields = Map::new();
    for (key, child) in map.entries() {
        let holds_quantity =
            matches!(parent, "requests" | "limits" | "overhead") || matches!(key.as_str(), "sizeLimit" | "divisor");
        let value = if FREE_FORM.contains(&parent) {
            (key != RESTARTED_AT).then(|| child.as_text().unwrap_or("").into())
        } else if is_default(parent, key, child, map) {
            None
        } else if let Some(quantity) =
            scalar(child).filter(|_| holds_quantity).and_then(|text| text.parse::<Quantity>().ok())
        {
            Some(quantity.to_string().into())
        } else {
            canonical(key, child)
        };
        let Some(value) = value else { continue };
        // The API server keeps the deprecated `serviceAccount` equal to `serviceAccountName`, which wins.
        if key == "serviceAccount" {
            fields.entry("serviceAccountName").or_insert(value);
        } else {
            fields.insert(key.to_string(), value);
        }
    }
    fields.sort_keys();
    fields
}

fn is_default(parent: &str, key: &str, value: &Tree, map: &Tree) -> bool {
    let Some(text) = scalar(value) else { return false };
    match (parent, key) {
        (_, "imagePullPolicy") => text == pull_policy(map.text_at(&["image"]).unwrap_or("")),
        ("image", "pullPolicy") => text == pull_policy(map.text_at(&["reference"]).unwrap_or("")),
        _ => DEFAULTS
            .iter()
            .any(|&(within, field, default)| field == key && default == text && (within == "*" || within == parent)),
    }
}

fn scalar(tree: &Tree) -> Option<&str> {
    match &tree.value {
        Value::Text(text) | Value::Number(text) => Some(text),
        Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
        _ => None,
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag == Some("latest") || (tag.is_none() && digest.is_empty()) { "Always" } else { "IfNotPresent" }
}
