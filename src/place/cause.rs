use crate::model::{HostPort, Name, Taint};

/// One reason why a node refuses a pod. Nodes refused for the same reason have equal causes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    Cordoned,
    /// `nodeName` names another node.
    OtherNode,
    Taint(Taint),
    /// The entry of `nodeSelector` at this position.
    Selector(usize),
    /// No required term matches; this one comes closest, and fails on these of its expressions and then fields.
    RequiredTerm {
        term: usize,
        failing: Vec<usize>,
    },
    Port(HostPort),
    /// `is_too_small` when the node could not hold the request even if it were empty.
    Short {
        resource: Name,
        is_too_small: bool,
    },
    /// The scheduler refuses the pod over a claim before it looks at any node.
    ClaimVeto(String),
    VolumeAffinity(Name),
    VolumeZone(Name),
    /// The node lacks the key of the spread constraint at this position.
    SpreadLabel(usize),
    Skew(usize),
    PodAffinity(usize),
    PodAntiAffinity(usize),
    /// A pod nearby has anti-affinity to this one.
    Repelled,
    UnreadablePod,
}

impl Cause {
    /// The upstream plugin that gives this cause.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Cordoned => "NodeUnschedulable",
            Self::OtherNode => "NodeName",
            Self::Taint(_) => "TaintToleration",
            Self::Selector(_) | Self::RequiredTerm { .. } => "NodeAffinity",
            Self::Port(_) => "NodePorts",
            Self::Short { .. } | Self::UnreadablePod => "NodeResourcesFit",
            Self::ClaimVeto(_) | Self::VolumeAffinity(_) => "VolumeBinding",
            Self::VolumeZone(_) => "VolumeZone",
            Self::SpreadLabel(_) | Self::Skew(_) => "PodTopologySpread",
            Self::PodAffinity(_) | Self::PodAntiAffinity(_) | Self::Repelled => "InterPodAffinity",
        }
    }
}
