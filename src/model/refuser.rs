//! Which part of admission has refused a pod. The API server tells that only by its words.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refuser {
    Webhook,
    Policy,
    PodSecurity,
    ServiceAccount,
    PriorityClass,
    RuntimeClass,
    LimitRange,
    /// A quota has no room.
    Quota,
    /// A quota demands a request or a limit.
    QuotaDemand,
    Other,
}

/// The first two may go on in any words, and so come first.
const PHRASES: [(Refuser, &str); 12] = [
    (Refuser::Webhook, "admission webhook \""),
    (Refuser::Webhook, "failed calling webhook"),
    (Refuser::Policy, "AdmissionPolicy '"),
    (Refuser::PodSecurity, "violates PodSecurity"),
    (Refuser::ServiceAccount, "error looking up service account"),
    (Refuser::PriorityClass, "no PriorityClass with name"),
    (Refuser::RuntimeClass, "pod rejected: RuntimeClass"),
    (Refuser::LimitRange, " usage per "),
    (Refuser::LimitRange, " max limit to request ratio per "),
    (Refuser::Quota, "exceeded quota: "),
    (Refuser::Quota, "status unknown for quota: "),
    (Refuser::QuotaDemand, "failed quota: "),
];

impl Refuser {
    pub fn of(message: &str) -> Self {
        PHRASES.into_iter().find(|(_, phrase)| message.contains(phrase)).map_or(Self::Other, |(refuser, _)| refuser)
    }

    /// As snapshots have it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Webhook => "AdmissionWebhook",
            Self::Policy => "AdmissionPolicy",
            Self::PodSecurity => "PodSecurity",
            Self::ServiceAccount => "ServiceAccount",
            Self::PriorityClass => "PriorityClass",
            Self::RuntimeClass => "RuntimeClass",
            Self::LimitRange => "LimitRange",
            Self::Quota => "ResourceQuota",
            Self::QuotaDemand => "ResourceQuotaDemand",
            Self::Other => "Other",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let known = PHRASES.into_iter().map(|(refuser, _)| refuser).chain([Self::Other]);
        known.into_iter().find(|refuser| refuser.as_str() == name)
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
