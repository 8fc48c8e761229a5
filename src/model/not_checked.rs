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

/// What would decide it: an upstream plugin or controller, or what Berth lacks. The names are interface, and reports
/// list them in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(const_into_str)]
pub enum Rule {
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
    /// Whether a replacement that was found a node might still not run.
    pub fn casts_doubt(self) -> bool {
        let bears_on_who_leaves = [Self::Controller, Self::DaemonSet, Self::Drain, Self::PodDisruptionBudget];
        let bears_on_pending_pods = [Self::DefaultPreemption, Self::PodScheduled, Self::ScaleUp, Self::Scores];
        let bears_on_applying = [Self::Hook, Self::Selector];
        !bears_on_who_leaves.iter().chain(&bears_on_pending_pods).chain(&bears_on_applying).any(|&rule| rule == self)
    }
}
