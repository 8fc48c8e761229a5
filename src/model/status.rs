//! What a cluster itself says of a workload or a pod that is not running.

use super::{Name, Owner, Pod, Refuser};

/// Kept only for a workload whose status does not show it to be well.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadStatus {
    /// Its controller has counted fewer pods than it wants.
    pub lacks_pods: bool,
    /// A Deployment's `Progressing` condition, which turns false at its progress deadline.
    pub is_progressing: Option<bool>,
    /// In seconds since 1970.
    pub created: Option<u32>,
    /// Its placement fields as JSON, from which fixes are made.
    pub written: Option<Box<str>>,
    /// Its environment and arguments, which are taken out of what events say of it.
    pub secrets: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(const_into_str)]
pub enum EventReason {
    FailedCreate,
    FailedScheduling,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub reason: EventReason,
    pub object: Owner,
    /// A snapshot drops that of a `FailedCreate`, and keeps the `refuser`.
    pub message: Box<str>,
    pub refuser: Option<Refuser>,
    /// In seconds since 1970.
    pub last_seen: Option<i64>,
}

/// A pod in the phase Failed or Succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FinishedPod {
    /// One that has a controller has no spec here.
    pub pod: Pod,
    pub has_succeeded: bool,
    /// Why the kubelet evicted or rejected it, such as `Evicted` or `OutOfcpu`.
    pub reason: Option<Name>,
    pub message: Box<str>,
    /// The first container that failed: its name, the reason and the exit code.
    pub exit: Option<(Name, Name, i32)>,
}
