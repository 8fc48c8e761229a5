//! Which part of admission has refused a pod. The API server tells that only by its words.

/// Snapshots hold these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(const_into_str)]
pub enum Refuser {
    AdmissionWebhook,
    AdmissionPolicy,
    PodSecurity,
    ServiceAccount,
    PriorityClass,
    RuntimeClass,
    LimitRange,
    /// A quota has no room.
    ResourceQuota,
    /// A quota demands a request or a limit.
    ResourceQuotaDemand,
    Other,
}

/// The first two may go on in any words, and so come first.
const PHRASES: [(Refuser, &str); 12] = [
    (Refuser::AdmissionWebhook, "admission webhook \""),
    (Refuser::AdmissionWebhook, "failed calling webhook"),
    (Refuser::AdmissionPolicy, "AdmissionPolicy '"),
    (Refuser::PodSecurity, "violates PodSecurity"),
    (Refuser::ServiceAccount, "error looking up service account"),
    (Refuser::PriorityClass, "no PriorityClass with name"),
    (Refuser::RuntimeClass, "pod rejected: RuntimeClass"),
    (Refuser::LimitRange, " usage per "),
    (Refuser::LimitRange, " max limit to request ratio per "),
    (Refuser::ResourceQuota, "exceeded quota: "),
    (Refuser::ResourceQuota, "status unknown for quota: "),
    (Refuser::ResourceQuotaDemand, "failed quota: "),
];

impl Refuser {
    pub fn of(message: &str) -> Self {
        PHRASES.into_iter().find(|(_, phrase)| message.contains(phrase)).map_or(Self::Other, |(refuser, _)| refuser)
    }
}

/// A controller's `ReplicaFailure` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaFailure {
    /// A snapshot drops it, since it may name an image.
    pub message: Box<str>,
    /// `None` in an older snapshot.
    pub refuser: Option<Refuser>,
}
