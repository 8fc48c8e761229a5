//! The PodSecurity admission plugin, as k8s.io/pod-security-admission has it up to 1.37.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::model::{Labels, PodSecurity, PodSpec, Release, SecurityContext, is_safe_sysctl};

pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
const VERSION_LABEL: &str = "pod-security.kubernetes.io/enforce-version";

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const RESTRICTED_CAPABILITIES: [&str; 1] = ["NET_BIND_SERVICE"];
const SELINUX_TYPES: [(&str, u32); 4] =
    [("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

/// What a namespace enforces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standard {
    is_restricted: bool,
    /// The minor version that the label names. `None` for `latest`.
    pinned_version: Option<u32>,
}

/// One field that breaks a standard.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The name that the API server has for the check.
    pub check: &'static str,
    /// From the pod spec. An annotation has its path from the template.
    pub field: String,
    pub remedy: Remedy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The field is missing or too lax, and must have this value.
    Set(Json),
    Remove,
    /// The list may keep only these.
    Keep(Json),
}

impl Standard {
    /// `None` where nothing is enforced. A label that cannot be parsed fails closed (`PolicyToEvaluate`).
    pub fn of(namespace_labels: &Labels) -> Option<Self> {
        let level = namespace_labels.get(ENFORCE_LABEL).filter(|level| *level != "privileged")?;
        let version = namespace_labels.get(VERSION_LABEL);
        Some(Self { is_restricted: level != "baseline", pinned_version: version.and_then(|text| minor_version(text)) })
    }

    pub fn violations(self, spec: &PodSpec, release: Release) -> Vec<Violation> {
        let (no_security, no_context) = (PodSecurity::default(), SecurityContext::default());
        let security = spec.security.as_deref().unwrap_or(&no_security);
        // An API server knows no later checks than those of its own release.
        let version = self.pinned_version.unwrap_or(u32::MAX).min(release.minor());
        let mut judge = Judge { spec, security, version, is_restricted: self.is_restricted, violations: Vec::new() };
        judge.pod();
        for (list, containers) in [("initContainers", &spec.init_containers), ("containers", &spec.containers)] {
            for (position, container) in containers.iter().enumerate() {
                let path = format!("{list}[{position}].");
                for (index, _) in container.ports.iter().enumerate().filter(|(_, port)| port.host.port != 0) {
                    judge.add("hostPort", format!("{path}ports[{index}].hostPort"), Remedy::Remove);
                }
                judge.container(&path, container.security.as_deref().unwrap_or(&no_context));
            }
        }
        judge.violations
    }
}

fn minor_version(label: &str) -> Option<u32> {
    let digits = label.strip_prefix("v1.")?;
    digits.parse().ok().filter(|minor: &u32| minor.to_string() == digits)
}

/// The label, if the API server would refuse its value in a Namespace.
pub fn invalid_label(namespace_labels: &Labels) -> Option<(&str, &'static str)> {
    for (key, value) in namespace_labels {
        let fault = match key.strip_prefix("pod-security.kubernetes.io/") {
            Some("enforce" | "audit" | "warn")
                if !matches!(value.as_str(), "privileged" | "baseline" | "restricted") =>
            {
                "must be privileged, baseline or restricted"
            }
            Some("enforce-version" | "audit-version" | "warn-version")
                if value != "latest" && minor_version(value).is_none() =>
            {
                "must be latest, or a version such as v1.34"
            }
            _ => continue,
        };
        return Some((key, fault));
    }
    None
}

impl fmt::Display for Standard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_restricted { "restricted" } else { "baseline" };
        match self.pinned_version {
            Some(minor) => write!(out, "{level}:v1.{minor}"),
            None => write!(out, "{level}:latest"),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Remedy::Set(value) => write!(out, "set {} to {value}", self.field),
            Remedy::Remove => write!(out, "remove {}", self.field),
            Remedy::Keep(allowed) => write!(out, "cut {} down to {allowed}", self.field),
        }
    }
}

struct Judge<'a> {
    spec: &'a PodSpec,
    security: &'a PodSecurity,
    version: u32,
    is_restricted: bool,
    violations: Vec<Violation>,
}

impl Judge<'_> {
    fn add(&mut self, check: &'static str, field: String, remedy: Remedy) {
        self.violations.push(Violation { check, field, remedy });
    }

    fn restricts_since(&self, version: u32) -> bool {
        self.is_restricted && self.version >= version
    }

    /// From 1.25 a Windows pod is spared the restricted checks of fields that only Linux has.
    fn restricts_linux_since(&self, version: u32) -> bool {
        self.restricts_since(version) && !(self.version >= 25 && self.spec.os.as_deref() == Some("windows"))
    }

    /// From 1.35 root in a user namespace does not count as root.
    fn is_relaxed(&self) -> bool {
        self.version >= 35 && self.security.has_user_namespace
    }

    fn pod(&mut self) {
        let security = self.security;
        let namespaces =
            [("hostNetwork", self.spec.host_network), ("hostPID", security.host_pid), ("hostIPC", security.host_ipc)];
        for (field, _) in namespaces.into_iter().filter(|(_, is_shared)| *is_shared) {
            self.add("host namespaces", field.to_owned(), Remedy::Remove);
        }
        for &(position, source) in &security.restricted_volumes {
            if self.is_restricted || source == "hostPath" {
                let check = if self.is_restricted { "restricted volume types" } else { "hostPath volumes" };
                self.add(check, format!("volumes[{position}].{source}"), Remedy::Remove);
            }
        }
        for (position, name) in security.sysctls.iter().enumerate() {
            if !is_safe_sysctl(name, self.version) {
                self.add("forbidden sysctls", format!("securityContext.sysctls[{position}]"), Remedy::Remove);
            }
        }
        for key in &security.app_armor_annotations {
            self.add("forbidden AppArmor profile", format!("metadata.annotations[{key}]"), Remedy::Remove);
        }
        if self.version < 19 {
            for key in &security.seccomp_annotations {
                self.add("seccompProfile", format!("metadata.annotations[{key}]"), Remedy::Remove);
            }
        }
        self.context("securityContext", &security.context);
        self.inherited_fields();
    }

    /// The restricted level wants these on the pod, or else on every container.
    fn inherited_fields(&mut self) {
        let pod = &self.security.context;
        let is_unset = |field: fn(&SecurityContext) -> Option<bool>| {
            let mut containers = self.spec.all_containers();
            field(pod).is_none() && containers.any(|container| container.security.as_deref().and_then(field).is_none())
        };
        let lacks_non_root = is_unset(|context| context.run_as_non_root);
        let lacks_seccomp = is_unset(|context| context.is_seccomp_confined);
        if lacks_non_root && self.is_restricted && !self.is_relaxed() {
            self.add("runAsNonRoot != true", "securityContext.runAsNonRoot".to_owned(), Remedy::Set(true.into()));
        }
        if lacks_seccomp && self.restricts_linux_since(19) {
            let field = "securityContext.seccompProfile.type".to_owned();
            self.add("seccompProfile", field, Remedy::Set("RuntimeDefault".into()));
        }
    }

    /// The fields that a pod and a container both have.
    fn context(&mut self, path: &str, context: &SecurityContext) {
        if context.is_app_armor_unconfined {
            self.add("forbidden AppArmor profile", format!("{path}.appArmorProfile"), Remedy::Remove);
        }
        let is_allowed =
            |name: &str| SELINUX_TYPES.iter().any(|&(known, since)| known == name && since <= self.version);
        let bad_type = context.selinux_type.as_ref().filter(|name| !is_allowed(name)).map(|_| "type");
        for key in context.selinux_identity.iter().copied().chain(bad_type) {
            self.add("seLinuxOptions", format!("{path}.seLinuxOptions.{key}"), Remedy::Remove);
        }
        // The restricted check replaces the baseline one, even for a Windows pod that it spares.
        let checks_seccomp = if self.is_restricted { self.restricts_linux_since(19) } else { self.version >= 19 };
        if checks_seccomp && context.is_seccomp_confined == Some(false) {
            self.add("seccompProfile", format!("{path}.seccompProfile.type"), Remedy::Set("RuntimeDefault".into()));
        }
        if context.is_host_process {
            self.add("hostProcess", format!("{path}.windowsOptions.hostProcess"), Remedy::Remove);
        }
        if context.run_as_non_root == Some(false) && self.is_restricted && !self.is_relaxed() {
            self.add("runAsNonRoot != true", format!("{path}.runAsNonRoot"), Remedy::Set(true.into()));
        }
        if context.runs_as_root && self.restricts_since(23) && !self.is_relaxed() {
            self.add("runAsUser=0", format!("{path}.runAsUser"), Remedy::Remove);
        }
    }

    fn container(&mut self, container: &str, context: &SecurityContext) {
        let path = format!("{container}securityContext");
        if context.is_privileged {
            self.add("privileged", format!("{path}.privileged"), Remedy::Remove);
        }
        if context.unmasks_proc && (self.is_restricted || !self.is_relaxed()) {
            self.add("procMount", format!("{path}.procMount"), Remedy::Remove);
        }
        if self.version >= 34 {
            for handler in &context.handlers_with_host {
                self.add("probe or lifecycle host", format!("{container}{handler}"), Remedy::Remove);
            }
        }
        if context.allow_privilege_escalation != Some(false) && self.restricts_linux_since(8) {
            let field = format!("{path}.allowPrivilegeEscalation");
            self.add("allowPrivilegeEscalation != false", field, Remedy::Set(false.into()));
        }
        self.capabilities(&path, context);
        self.context(&path, context);
    }

    fn capabilities(&mut self, path: &str, context: &SecurityContext) {
        let (check, allowed): (_, &[&str]) = if !self.restricts_since(22) {
            ("non-default capabilities", &BASELINE_CAPABILITIES)
        } else if self.restricts_linux_since(22) {
            ("unrestricted capabilities", &RESTRICTED_CAPABILITIES)
        } else {
            return;
        };
        let added = context.added_capabilities.iter().map(|name| name.as_str());
        let kept: Vec<&str> = added.filter(|name| allowed.contains(name)).collect();
        if kept.len() < context.added_capabilities.len() {
            let remedy = if kept.is_empty() { Remedy::Remove } else { Remedy::Keep(json!(kept)) };
            self.add(check, format!("{path}.capabilities.add"), remedy);
        }
        if self.restricts_since(22) && !context.drops_all_capabilities {
            self.add(check, format!("{path}.capabilities.drop"), Remedy::Set(json!(["ALL"])));
        }
    }
}
