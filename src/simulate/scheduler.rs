//! Binds the replicas of one pod, one at a time, each counting against the next.

use std::sync::Arc;

use foldhash::HashMap;

use super::branch::Branch;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{CPU, MEMORY, Name, Pod};
use crate::place::{Fit, Impact, NodeInfo, Rules};

/// Like the scheduler on a large cluster, compare only some of the feasible nodes.
const SAMPLE: usize = 8;

/// How to choose among the feasible nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The best tier, then the fewest replicas, then the most room: close to what the scheduler does.
    Likely,
    /// Always the first node by name, or the last: to see whether the choice matters.
    First,
    Last,
}

/// It holds the branch for as long as it lives, so nothing else can change under its fit.
pub struct Scheduler<'b, 'a> {
    branch: &'b mut Branch<'a>,
    fit: Fit,
    order: Order,
    /// The allowed nodes by score, best first, once they are needed.
    tiers: Option<Arc<[SlotSet]>>,
    /// `fit.feasible()`, kept up to date so that most replicas cost no pass over the nodes.
    feasible: SlotSet,
    /// The count and the set of the best-scoring feasible nodes. A count of 0 means that they have to be found again.
    best: (usize, SlotSet),
    replicas_on: HashMap<Slot, u32>,
    /// Where in the name order the next sample starts.
    cursor: usize,
    is_unscorable: bool,
}

impl<'b, 'a> Scheduler<'b, 'a> {
    pub fn new(branch: &'b mut Branch<'a>, pod: Arc<Pod>, order: Order) -> Self {
        // Workloads start their samples in different places, or all would crowd the first nodes.
        let cursor = pod.name.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_unscorable = pod.steering().unscorable().is_some();
        let fit = branch.fit(pod);
        Self {
            feasible: fit.feasible(),
            branch,
            fit,
            order,
            tiers: None,
            best: Default::default(),
            replicas_on: HashMap::default(),
            cursor,
            is_unscorable,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.branch.cluster()
    }

    pub fn branch(&self) -> &Branch<'a> {
        self.branch
    }

    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    /// The nodes that would take the next replica.
    pub fn feasible(&self) -> &SlotSet {
        &self.feasible
    }

    pub fn into_fit(self) -> Fit {
        self.fit
    }

    /// Binds one replica to a feasible node: to `preferred_node`, if that is one. It needs a `name` only to be found again.
    pub fn schedule(&mut self, name: Option<Name>, preferred_node: Option<Slot>) -> Option<Slot> {
        if self.is_unscorable && self.feasible.len() > 1 {
            return None;
        }
        let slot = preferred_node.filter(|&slot| self.feasible.contains(slot)).or_else(|| self.choose())?;
        self.bind(name, slot);
        Some(slot)
    }

    fn bind(&mut self, name: Option<Name>, slot: Slot) {
        let pod = Arc::clone(self.fit.pod());
        match name {
            _ if self.branch.rules() == Rules::Node => {}
            None => self.branch.put_unnamed_pod(&pod, slot),
            Some(name) => {
                let node = Some(self.cluster().nodes().node(slot).name.clone());
                let bound = Pod { name, node, has_started: true, is_ready: true, written: None, ..Pod::clone(&pod) };
                self.branch.put_pod(Arc::new(bound));
            }
        }
        match self.fit.add(NodeInfo { cluster: self.branch.cluster(), slot, absent: &[] }, &pod) {
            Impact::None => {}
            Impact::ClosesItsNode => {
                let (count, best) = &mut self.best;
                *count = count.saturating_sub(best.contains(slot).into());
                best.remove(slot);
                self.feasible.remove(slot);
            }
            Impact::ReachesOthers => (self.feasible, self.best.0) = (self.fit.feasible(), 0),
        }
        *self.replicas_on.entry(slot).or_default() += 1;
    }

    fn choose(&mut self) -> Option<Slot> {
        let cluster = self.branch.cluster();
        let (nodes, feasible) = (cluster.nodes(), &self.feasible);
        match self.order {
            Order::First => return feasible.iter().min_by_key(|&slot| nodes.rank(slot)),
            Order::Last => return feasible.iter().max_by_key(|&slot| nodes.rank(slot)),
            Order::Likely => {}
        }
        if self.best.0 == 0 {
            let tiers = self.tiers.get_or_insert_with(|| self.fit.tiers(nodes, self.branch.policy()));
            let best = tiers.iter().find(|tier| tier.intersects(feasible))?.intersection(feasible);
            self.best = (best.len(), best);
        }
        let (count, best) = &self.best;
        let sample: Vec<Slot> = if *count <= SAMPLE {
            best.iter().collect()
        } else {
            let sample = nodes.first_by_name_from(best, self.cursor, SAMPLE);
            self.cursor = sample.last().map_or(0, |&last| nodes.rank(last) as usize + 1);
            sample
        };
        let replicas = |slot: Slot| self.replicas_on.get(&slot).copied().unwrap_or(0);
        let rooms = [CPU, MEMORY].map(|resource| cluster.occupancy().room(resource));
        let room = |slot: Slot| rooms.iter().flatten().map(|room| i32::from(room.free_share(slot))).sum::<i32>();
        sample.into_iter().min_by_key(|&slot| (replicas(slot), -room(slot), nodes.rank(slot)))
    }
}
