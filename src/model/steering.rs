//! What the node rules read of a pod.

use super::well_known::UNSCHEDULABLE;
use super::{
    Effect, Node, NodeTerm, Operator, PreferredTerm, Problem, Taint, Toleration, TolerationEffect, TolerationOperator,
};

/// The part of a pod that the node rules read: what steers it towards some nodes and away from others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Steering {
    pub node_name: Option<String>,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Vec<(String, String)>,
    /// Alternatives. `None` allows every node, and an empty list none.
    pub required: Option<Vec<NodeTerm>>,
    pub preferred: Vec<PreferredTerm>,
}

/// How long a pod stays on a node, and the taint and toleration that decide it.
#[derive(Clone, Copy)]
pub struct Delay<'n> {
    pub seconds: u32,
    pub taint: &'n Taint,
    /// Its position, if one matches.
    pub toleration: Option<usize>,
}

impl Steering {
    pub const REQUIRED_PATH: &str =
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    pub const PREFERRED_PATH: &str = "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution";

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.tolerations.iter().any(|toleration| toleration.matches(UNSCHEDULABLE, "", Effect::NoSchedule))
    }

    /// Whether a taint with this effect keeps the pod out. The kubelet, which alone judges a pod that
    /// names its node, minds only `NoExecute`.
    pub fn is_stopped_by(&self, effect: Effect) -> bool {
        if self.node_name.is_some() { effect == Effect::NoExecute } else { effect.is_hard() }
    }

    pub fn is_stopped_by_cordon(&self) -> bool {
        self.node_name.is_none() && !self.tolerates_cordon()
    }

    /// The taints of `node` that keep the pod out.
    pub fn blocking_taints<'a>(&self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|taint| self.is_stopped_by(taint.effect) && !self.tolerates(taint))
    }

    /// When the taints of `node` evict the pod. For each taint the first matching toleration counts, not the most
    /// generous (`GetMatchingTolerations`). `None` if the pod stays for ever.
    pub fn eviction_delay<'n>(&self, node: &'n Node) -> Option<Delay<'n>> {
        let delays = node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute).filter_map(|taint| {
            let Some(position) = self.tolerations.iter().position(|toleration| toleration.tolerates(taint)) else {
                return Some(Delay { seconds: 0, taint, toleration: None });
            };
            let seconds = self.tolerations[position].seconds.filter(|seconds| *seconds < i64::MAX)?;
            Some(Delay { seconds: seconds.clamp(0, u32::MAX.into()) as u32, taint, toleration: Some(position) })
        });
        delays.min_by_key(|delay| (delay.seconds, delay.toleration.is_some()))
    }

    /// `nodeSelector` and required node affinity.
    pub fn selects(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    pub fn required_terms(&self) -> &[NodeTerm] {
        self.required.as_deref().unwrap_or_default()
    }

    /// The first operator or effect that this version does not know.
    pub fn unknown_word(&self) -> Option<&str> {
        let in_tolerations = self.tolerations.iter().find_map(|toleration| match toleration {
            Toleration { operator: TolerationOperator::Unknown(word), .. }
            | Toleration { effect: TolerationEffect::Unknown(word), .. } => Some(word.as_str()),
            _ => None,
        });
        let terms = self.required_terms().iter().chain(self.preferred.iter().map(|preferred| &preferred.term));
        in_tolerations.or_else(|| {
            let mut operators =
                terms.flat_map(|term| term.expressions.iter().chain(&term.fields)).map(|e| e.operator());
            operators.find(|operator| matches!(operator, Operator::Unknown(_))).map(Operator::as_ref)
        })
    }

    /// A preferred term that the API server accepts and the scheduler cannot parse. Scoring then fails, so
    /// the pod stays Pending whenever it has more than one node to choose from.
    pub fn unscorable(&self) -> Option<Problem> {
        self.preferred.iter().enumerate().find_map(|(index, preferred)| {
            let (position, bad) = preferred.term.expressions.iter().enumerate().find(|(_, e)| !e.parses())?;
            Some(Problem::invalid(
                format!("{}[{index}].preference.matchExpressions[{position}]", Self::PREFERRED_PATH),
                format!(
                    "the scheduler cannot parse `{bad}` (values must be label values, and integers for Gt and Lt), \
                     so the pod stays Pending whenever more than one node fits"
                ),
            ))
        })
    }
}
