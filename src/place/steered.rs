//! The part of a fit that is the same for all pods that steer alike, whatever other pods come or go.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::headcount::Headcounts;
use super::sample::Sample;
use super::{Fit, Rules, node_rules};
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::model::{Pod, Steering};

/// Each entry holds a few sets, and one for each tier.
const MAX_KNOWN: usize = 512;

#[derive(Debug)]
pub(super) struct Steered {
    pub tolerated: SlotSet,
    pub selected: SlotSet,
    pub allowed: SlotSet,
    /// `allowed` by score, best first, for pods to which the policy adds no preference.
    pub tiers: OnceLock<Arc<[SlotSet]>>,
    /// Of `selected`, and the same with some of `allowed`.
    pub samples: OnceLock<[Sample; 2]>,
    /// The nodes that hold a pod which could not be read.
    pub unreadable: OnceLock<SlotSet>,
}

impl Steered {
    pub fn new(nodes: &NodeIndex, steering: &Steering) -> Self {
        let (mut tolerated, mut selected) = (nodes.all().clone(), nodes.all().clone());
        node_rules::keep_tolerated(nodes, steering, &mut tolerated);
        node_rules::keep_selected(nodes, steering, &mut selected);
        let mut allowed = node_rules::named(nodes, steering);
        allowed.intersect_with(&tolerated);
        allowed.intersect_with(&selected);
        if steering.is_stopped_by_cordon() {
            nodes.cordoned().remove_from(&mut allowed);
        }
        Self {
            tolerated,
            selected,
            allowed,
            tiers: OnceLock::new(),
            samples: OnceLock::new(),
            unreadable: OnceLock::new(),
        }
    }
}

/// Fits many pods to one branch under all rules, and does once the work that they share.
/// The branch's pods may change between calls; the rest of it and the policy may not.
#[derive(Default)]
pub struct Fitter {
    known: HashMap<Steering, Arc<Steered>>,
    headcounts: Headcounts,
}

impl Fitter {
    pub fn fit(&mut self, cluster: &mut Cluster, pod: Arc<Pod>) -> Fit {
        let steered = self.known.get(pod.steering()).cloned().unwrap_or_else(|| {
            if self.known.len() == MAX_KNOWN {
                self.known.clear();
            }
            let steered = Arc::new(Steered::new(cluster.nodes(), pod.steering()));
            self.known.insert(pod.steering().clone(), Arc::clone(&steered));
            steered
        });
        let fit = Fit::from_steered(cluster, pod, Rules::All, steered, &mut self.headcounts);
        if !self.headcounts.is_empty() {
            cluster.keep_journal();
        }
        fit
    }
}
