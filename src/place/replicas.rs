//! Places replicas one at a time on a private branch, each counting against the next.

use std::sync::Arc;

use foldhash::HashMap;

use super::fit::Impact;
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
    tiers: Arc<[SlotSet]>,
    /// `fit.feasible()`, kept up to date so that most replicas cost no pass over the nodes.
    feasible: SlotSet,
    /// The count and the set of the best-scoring feasible nodes. A count of 0 means that they have to be found again.
    best: (usize, SlotSet),
    replicas_on: HashMap<Slot, u32>,
    /// Where in the name order the next sample starts.
    cursor: usize,
    is_unscorable: bool,
}

impl Placer {
    pub fn new(cluster: &Cluster, pod: Arc<Pod>, rules: Rules, policy: &Policy, order: Order) -> Self {
        Self::of_fit(cluster, Fit::new(cluster, pod, rules), policy, order)
    }

    pub fn of_fit(cluster: &Cluster, fit: Fit, policy: &Policy, order: Order) -> Self {
        let pod = fit.pod();
        let rank = || {
            let ranking = Ranking::new(
                cluster.nodes(),
                fit.allowed().clone(),
                pod.steering(),
                policy,
                &pod.namespace,
                &pod.labels,
            );
            ranking.tiers().map(|(_, slots)| slots).collect()
        };
        let steering_decides =
            fit.narrowed.is_none() && policy.preferences_for(&pod.namespace, &pod.labels).next().is_none();
        let tiers = if steering_decides { Arc::clone(fit.steered.tiers.get_or_init(rank)) } else { rank() };
        // Workloads start their samples in different places, or all would crowd the first nodes.
        let cursor = pod.name.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_unscorable = pod.steering().unscorable().is_some();
        Self {
            feasible: fit.feasible(),
            fit,
            order,
            tiers,
            best: Default::default(),
            replicas_on: HashMap::default(),
            cursor,
            is_unscorable,
        }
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

    /// Binds one replica to a feasible node; to `wish`, if that is one. It needs a `name` only to be found again.
    pub fn place(&mut self, cluster: &mut Cluster, name: Option<Name>, wish: Option<Slot>) -> Option<Slot> {
        if self.is_unscorable && self.feasible.len() > 1 {
            return None;
        }
        let slot = wish.filter(|&slot| self.feasible.contains(slot)).or_else(|| self.choose(cluster))?;
        self.bind(cluster, name, slot);
        Some(slot)
    }

    /// Binds one replica to `slot`, whether or not it fits there.
    pub fn bind(&mut self, cluster: &mut Cluster, name: Option<Name>, slot: Slot) {
        match name {
            _ if self.fit.rules == Rules::Node => {}
            None => cluster.put_unnamed_pod(self.fit.pod(), slot),
            Some(name) => {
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
        }
        match self.fit.place(cluster, slot) {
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

    fn choose(&mut self, cluster: &Cluster) -> Option<Slot> {
        let (nodes, feasible) = (cluster.nodes(), &self.feasible);
        match self.order {
            Order::First => return feasible.iter().min_by_key(|&slot| nodes.rank(slot)),
            Order::Last => return feasible.iter().max_by_key(|&slot| nodes.rank(slot)),
            Order::Likely => {}
        }
        if self.best.0 == 0 {
            let best = self.tiers.iter().find(|tier| tier.intersects(feasible))?.intersection(feasible);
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
