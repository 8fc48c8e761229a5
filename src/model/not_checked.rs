//! What Berth could not evaluate. Reports list it under `notChecked`.

/// Something that could change a verdict and was not evaluated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NotChecked {
    pub rule: Rule,
    pub message: String,
}

impl NotChecked {
    pub fn new(rule: Rule, message: impl Into<String>) -> Self {
        Self { rule, message: message.into() }
    }
}

macro_rules! rules {
    ($($rule:ident,)*) => {
        /// What would decide it: an upstream plugin or controller, or what Berth lacks. The names are interface.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$rule => stringify!($rule)),* }
            }
        }
    };
}

// In the order in which reports list them.
rules! {
    AdmissionPolicy,
    AdmissionWebhook,
    Controller,
    CustomResource,
    DaemonSet,
    DefaultPreemption,
    Drain,
    DynamicResources,
    GangScheduling,
    Hook,
    InterPodAffinity,
    Job,
    Kubelet,
    LimitRanger,
    MultiAttach,
    NodeAffinity,
    NodeDeclaredFeatures,
    NodePorts,
    NodeResourcesFit,
    NodeVolumeLimits,
    PodDisruptionBudget,
    PodNodeSelector,
    PodScheduled,
    PodSecurity,
    PodTolerationRestriction,
    PodTopologySpread,
    Pods,
    Priority,
    Queue,
    ResourceQuota,
    RuntimeClass,
    ScaleUp,
    SchedulerConfig,
    SchedulerName,
    SchedulingGates,
    SchedulingOrder,
    Scores,
    Selector,
    ServiceAccount,
    StatefulSet,
    Suspended,
    UnknownOperator,
    Unreadable,
    Unrendered,
    VolumeBinding,
    VolumeRestrictions,
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.as_str() == name)
    }

    /// Whether a replacement that was found a node might still not run.
    pub fn casts_doubt(self) -> bool {
        match self {
            Self::AdmissionPolicy
            | Self::AdmissionWebhook
            | Self::Kubelet
            | Self::PodSecurity
            | Self::Queue
            | Self::ServiceAccount
            | Self::Unrendered
            | Self::CustomResource
            | Self::DynamicResources
            | Self::GangScheduling
            | Self::NodeDeclaredFeatures
            | Self::SchedulerConfig
            | Self::InterPodAffinity
            | Self::Job
            | Self::LimitRanger
            | Self::MultiAttach
            | Self::PodNodeSelector
            | Self::PodTolerationRestriction
            | Self::NodeAffinity
            | Self::NodePorts
            | Self::NodeResourcesFit
            | Self::NodeVolumeLimits
            | Self::PodTopologySpread
            | Self::Pods
            | Self::Priority
            | Self::ResourceQuota
            | Self::RuntimeClass
            | Self::SchedulerName
            | Self::SchedulingGates
            | Self::SchedulingOrder
            | Self::StatefulSet
            | Self::Suspended
            | Self::UnknownOperator
            | Self::Unreadable
            | Self::VolumeBinding
            | Self::VolumeRestrictions => true,
            // These bear on who leaves, on a pod with no node, or on applying a manifest.
            Self::Controller
            | Self::DaemonSet
            | Self::DefaultPreemption
            | Self::Drain
            | Self::Hook
            | Self::PodScheduled
            | Self::ScaleUp
            | Self::Scores
            | Self::PodDisruptionBudget
            | Self::Selector => false,
        }
    }
}
