//! Places replicas one at a time on a private branch, each counting against the next.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Fit, Policy, Ranking, Rules};
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{CPU, MEMORY, Name, Pod};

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

pub struct Placer {
    fit: Fit,
    order: Order,
    /// The allowed nodes by score, best first.
    tiers: Vec<SlotSet>,
    replicas_on: HashMap<Slot, u32>,
    /// Where in the name order the next sample starts.
    cursor: usize,
    is_unscorable: bool,
}

impl Placer {
    pub fn new(cluster: &Cluster, pod: Arc<Pod>, rules: Rules, policy: &Policy, order: Order) -> Self {
        let fit = Fit::new(cluster, Arc::clone(&pod), rules);
        let ranking =
            Ranking::new(cluster.nodes(), fit.allowed().clone(), pod.steering(), policy, &pod.namespace, &pod.labels);
        let tiers = ranking.tiers().map(|(_, slots)| slots).collect();
        // Workloads start their samples in different places, or all would crowd the first nodes.
        let cursor = pod.name.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_unscorable = pod.steering().unscorable().is_some();
        Self { fit, order, tiers, replicas_on: HashMap::default(), cursor, is_unscorable }
    }

    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    pub fn into_fit(self) -> Fit {
        self.fit
    }

    /// Binds one replica, under `name`, to a feasible node; to `wish`, if that is one.
    pub fn place(&mut self, cluster: &mut Cluster, name: Name, wish: Option<Slot>) -> Option<Slot> {
        let feasible = self.fit.feasible();
        if self.is_unscorable && feasible.len() > 1 {
            return None;
        }
        let slot = wish.filter(|&slot| feasible.contains(slot)).or_else(|| self.choose(cluster, &feasible))?;
        self.bind(cluster, name, slot);
        Some(slot)
    }

    /// Binds one replica to `slot`, whether or not it fits there.
    pub fn bind(&mut self, cluster: &mut Cluster, name: Name, slot: Slot) {
        if self.fit.rules == Rules::All {
            let node = Some(cluster.nodes().node(slot).name.clone());
            cluster.put_pod(Arc::new(Pod {
                name,
                node,
                has_started: true,
                is_ready: true,
                written: None,
                ..(**self.fit.pod()).clone()
            }));
        }
        self.fit.place(cluster, slot);
        *self.replicas_on.entry(slot).or_default() += 1;
    }

    fn choose(&mut self, cluster: &Cluster, feasible: &SlotSet) -> Option<Slot> {
        let nodes = cluster.nodes();
        match self.order {
            Order::First => return feasible.iter().min_by_key(|&slot| nodes.rank(slot)),
            Order::Last => return feasible.iter().max_by_key(|&slot| nodes.rank(slot)),
            Order::Likely => {}
        }
        let best = self.tiers.iter().find(|tier| tier.intersects(feasible))?.and(feasible);
        let order = nodes.in_name_order();
        let (before, after) = order.split_at(self.cursor % order.len());
        let sample: Vec<Slot> = if best.len() <= SAMPLE {
            best.iter().collect()
        } else {
            let sample: Vec<Slot> =
                after.iter().chain(before).copied().filter(|&slot| best.contains(slot)).take(SAMPLE).collect();
            self.cursor = sample.last().map_or(0, |&last| nodes.rank(last) as usize + 1);
            sample
        };
        let replicas = |slot: Slot| self.replicas_on.get(&slot).copied().unwrap_or(0);
        sample.into_iter().min_by_key(|&slot| (replicas(slot), -room(cluster, slot), nodes.rank(slot)))
    }
}

/// The free shares of cpu and memory, in thousandths, added up.
fn room(cluster: &Cluster, slot: Slot) -> i64 {
    let node = cluster.nodes().node(slot);
    let share = |resource: &str| {
        cluster.occupancy().free(resource, slot).max(0).saturating_mul(1000) / node.allocatable(resource).max(1)
    };
    share(CPU).saturating_add(share(MEMORY))
}
