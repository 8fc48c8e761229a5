//! The work that the fits of many pods to one branch share.

use std::sync::Arc;

use foldhash::HashMap;

use super::domain_counts::CountCache;
use super::node_rule_sets::NodeRuleSets;
use crate::index::NodeIndex;
use crate::model::Steering;

/// Each entry holds a few sets, and one for each tier.
const MAX_STEERINGS: usize = 512;

/// `simulate::Branch` owns one. It tells it of each pod that moves, and drops it when anything else changes.
#[derive(Default)]
pub struct FitCache {
    by_steering: HashMap<Steering, Arc<NodeRuleSets>>,
    pub counts: CountCache,
}

impl FitCache {
    pub(super) fn node_rule_sets(&mut self, nodes: &NodeIndex, steering: &Steering) -> Arc<NodeRuleSets> {
        if let Some(known) = self.by_steering.get(steering) {
            return Arc::clone(known);
        }
        if self.by_steering.len() == MAX_STEERINGS {
            self.by_steering.clear();
        }
        let sets = Arc::new(NodeRuleSets::new(nodes, steering));
        self.by_steering.insert(steering.clone(), Arc::clone(&sets));
        sets
    }
}
