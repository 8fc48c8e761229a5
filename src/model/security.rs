//! The fields of a pod that Pod Security and the kubelet judge.

use super::Name;

/// A pod's or a container's `securityContext`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SecurityContext {
    pub is_privileged: bool,
    pub is_host_process: bool,
    /// It has `runAsUser: 0`.
    pub runs_as_root: bool,
    pub run_as_non_root: Option<bool>,
    pub allow_privilege_escalation: Option<bool>,
    pub unmasks_proc: bool,
    /// `None` where it names no seccomp profile.
    pub is_seccomp_confined: Option<bool>,
    pub is_app_armor_unconfined: bool,
    pub selinux_type: Option<Name>,
    /// Which of `user` and `role` its `seLinuxOptions` set.
    pub selinux_identity: Vec<&'static str>,
    pub added_capabilities: Vec<Name>,
    pub drops_all_capabilities: bool,
    /// For a container: the paths of the probes and lifecycle handlers that name a host.
    pub handlers_with_host: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSecurity {
    pub context: SecurityContext,
    pub host_pid: bool,
    pub host_ipc: bool,
    /// It has `hostUsers: false`.
    pub has_user_namespace: bool,
    pub sysctls: Vec<Name>,
    /// The volumes of a type that the restricted level forbids, each as its position and its type.
    pub restricted_volumes: Vec<(usize, &'static str)>,
    /// The keys of the annotations that turn AppArmor off, and of those that turn seccomp off.
    pub app_armor_annotations: Vec<Name>,
    pub seccomp_annotations: Vec<Name>,
}

/// The sysctls that baseline allows and a kubelet sets without being told to, each from this minor version on.
const SAFE_SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

pub fn is_safe_sysctl(name: &str, minor_version: u32) -> bool {
    SAFE_SYSCTLS.iter().any(|&(safe, since)| safe == name && since <= minor_version)
}
