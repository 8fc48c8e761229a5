//! Reads what Pod Security judges in a pod or a template.

use super::keep::Keep;
use crate::manifest::field::Field;
use crate::model::{Name, PodSecurity, SecurityContext};

const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const LIFECYCLE_HANDLERS: [&str; 2] = ["postStart", "preStop"];
const ACTIONS: [&str; 2] = ["httpGet", "tcpSocket"];

/// Every type of volume but those that the restricted level allows.
pub(super) const RESTRICTED_VOLUMES: [&str; 21] = [
    "hostPath",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "gitRepo",
    "glusterfs",
    "iscsi",
    "nfs",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

/// Most pods have little of this, and each is kept in memory.
fn unless_empty<T: Default + PartialEq>(value: T) -> Option<Box<T>> {
    (value != T::default()).then(|| Box::new(value))
}

/// `template` is a pod or a pod template. A StatefulSet replaces the volumes that are `shadowed`.
pub(super) fn of_pod(template: Field<'_>, shadowed: &[Name]) -> Option<Box<PodSecurity>> {
    let spec = template.get("spec");
    let mut security = PodSecurity {
        context: context(spec.get("securityContext")),
        host_pid: spec.get("hostPID").flag(),
        host_ipc: spec.get("hostIPC").flag(),
        has_user_namespace: optional_flag(spec.get("hostUsers")) == Some(false),
        sysctls: spec.at(&["securityContext", "sysctls"]).items().filter_map(|item| item.get("name").name()).collect(),
        ..PodSecurity::default()
    };
    for (position, volume) in spec.get("volumes").items().enumerate() {
        let sources = volume.entries().filter(|(_, source)| source.tree().is_some_and(|tree| tree.is_map()));
        let restricted = sources.filter_map(|(key, _)| RESTRICTED_VOLUMES.into_iter().find(|name| *name == key));
        if !shadowed.iter().any(|name| name == volume.get("name").text()) {
            security.restricted_volumes.extend(restricted.map(|source| (position, source)));
        }
    }
    for (key, value) in template.at(&["metadata", "annotations"]).entries() {
        let profile = value.tree().and_then(|tree| tree.as_text()).unwrap_or_default();
        let is_confined = profile == "runtime/default" || profile.starts_with("localhost/");
        if key.starts_with(APP_ARMOR_PREFIX) && !is_confined && !profile.is_empty() {
            security.app_armor_annotations.push(key.clone());
        }
        let is_seccomp =
            key == POD_SECCOMP || key.strip_prefix(SECCOMP_PREFIX).is_some_and(|name| has_container(spec, name));
        if is_seccomp && !is_confined && profile != "docker/default" {
            security.seccomp_annotations.push(key.clone());
        }
    }
    unless_empty(security)
}

fn has_container(spec: Field<'_>, name: &str) -> bool {
    let mut containers = spec.get("containers").items().chain(spec.get("initContainers").items());
    containers.any(|container| container.get("name").text() == name)
}

pub(super) fn of_container(container: Field<'_>) -> Option<Box<SecurityContext>> {
    let mut security = context(container.get("securityContext"));
    let probes = PROBES.map(|probe| ("", probe, container.get(probe)));
    let hooks = LIFECYCLE_HANDLERS.map(|hook| ("lifecycle.", hook, container.at(&["lifecycle", hook])));
    for (parent, name, handler) in probes.into_iter().chain(hooks).filter(|(.., handler)| handler.is_set()) {
        for action in ACTIONS {
            if !handler.at(&[action, "host"]).text().is_empty() {
                security.handlers_with_host.push(format!("{parent}{name}.{action}.host"));
            }
        }
    }
    unless_empty(security)
}

fn context(context: Field<'_>) -> SecurityContext {
    if !context.is_set() {
        return SecurityContext::default();
    }
    let is_confined =
        |profile: &str| Some(matches!(context.get(profile).set()?.get("type").text(), "RuntimeDefault" | "Localhost"));
    let selinux = context.get("seLinuxOptions");
    let capabilities = context.get("capabilities");
    SecurityContext {
        is_privileged: context.get("privileged").flag(),
        is_host_process: context.at(&["windowsOptions", "hostProcess"]).flag(),
        runs_as_root: context.get("runAsUser").integer() == Some(0_i64),
        run_as_non_root: optional_flag(context.get("runAsNonRoot")),
        allow_privilege_escalation: optional_flag(context.get("allowPrivilegeEscalation")),
        unmasks_proc: !matches!(context.get("procMount").text(), "" | "Default"),
        is_seccomp_confined: is_confined("seccompProfile"),
        is_app_armor_unconfined: is_confined("appArmorProfile") == Some(false),
        selinux_type: selinux.get("type").name(),
        selinux_identity: ["user", "role"].into_iter().filter(|key| selinux.get(key).name().is_some()).collect(),
        added_capabilities: capabilities.get("add").items().map(|name| name.text().into()).collect(),
        drops_all_capabilities: capabilities.get("drop").items().any(|name| name.text() == "ALL"),
        handlers_with_host: Vec::new(),
    }
}

fn optional_flag(field: Field<'_>) -> Option<bool> {
    field.set().map(Field::flag)
}

pub(super) fn context_fields() -> Keep {
    let flags = ["privileged", "runAsUser", "runAsNonRoot", "allowPrivilegeEscalation", "procMount", "capabilities"];
    Keep::fields(&flags)
        .with("windowsOptions", Keep::fields(&["hostProcess"]))
        .with("seccompProfile", Keep::fields(&["type"]))
        .with("appArmorProfile", Keep::fields(&["type"]))
        .with("seLinuxOptions", Keep::fields(&["type", "user", "role"]))
        .with("sysctls", Keep::fields(&["name"]))
        .unless_empty()
}

/// Adds the fields that `of_container` reads.
pub(super) fn with_container_fields(mut container: Keep) -> Keep {
    let mut handler = Keep::fields(&[]);
    for action in ACTIONS {
        handler = handler.with(action, Keep::fields(&["host"]).unless_empty());
    }
    let mut lifecycle = Keep::fields(&[]);
    for name in LIFECYCLE_HANDLERS {
        lifecycle = lifecycle.with(name, handler.clone().unless_empty());
    }
    for name in PROBES {
        container = container.with(name, handler.clone().unless_empty());
    }
    container.with("lifecycle", lifecycle.unless_empty()).with("securityContext", context_fields())
}

/// Adds the annotations that `of_pod` reads.
pub(super) fn with_annotations(annotations: Keep) -> Keep {
    annotations.with(APP_ARMOR_PREFIX, Keep::All).with(SECCOMP_PREFIX, Keep::All).with(POD_SECCOMP, Keep::All)
}
