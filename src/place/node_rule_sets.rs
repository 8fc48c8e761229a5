//! The part of a fit that is the same for all pods that steer alike, whatever other pods come or go.

use std::sync::{Arc, OnceLock};

use super::node_rules;
use super::sample::Sample;
use crate::index::{NodeIndex, SlotSet};
use crate::model::Steering;

#[derive(Debug, Default)]
pub struct NodeRuleSets {
    /// The nodes with no taint that stops the pod.
    pub tolerated: SlotSet,
    /// The nodes that its `nodeSelector` and required node affinity choose.
    pub selected: SlotSet,
    /// The nodes that pass every filter which depends on steering alone.
    pub allowed: OnceLock<SlotSet>,
    /// `allowed` by score, best first, for pods to which the policy adds no preference.
    pub tiers: OnceLock<Arc<[SlotSet]>>,
    /// Of `selected`, and the same with some of `allowed`.
    pub samples: OnceLock<[Sample; 2]>,
    /// The nodes that hold a pod which could not be read.
    pub unreadable: OnceLock<SlotSet>,
}

impl NodeRuleSets {
    pub fn new(nodes: &NodeIndex, steering: &Steering) -> Self {
        let (mut tolerated, mut selected) = (nodes.all().clone(), nodes.all().clone());
        node_rules::keep_tolerated(nodes, steering, &mut tolerated);
        node_rules::keep_selected(nodes, steering, &mut selected);
        Self { tolerated, selected, ..Self::default() }
    }
}
