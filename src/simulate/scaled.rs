//! What a branch keeps of the nodes that autoscalers have added to it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::pools::{Assumption, KnownPools, Obstacle, PoolId, has_pools};
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{Name, Workload};

/// A node that an autoscaler brings.
#[derive(Clone, Debug)]
pub struct Launch {
    pub pool: PoolId,
    pub slot: Slot,
    /// It was asked for before, and has yet to start.
    pub is_arriving: bool,
    /// The machine types that it could have, the likeliest first.
    pub types: Vec<Name>,
    pub assumption: Option<Assumption>,
}

/// What one pool says to one pod.
#[derive(Clone, Debug)]
pub struct PoolAnswer {
    pub pool: PoolId,
    /// None, if it would bring a node.
    pub obstacles: Vec<Obstacle>,
}

impl PoolAnswer {
    /// The one that is told: the first that is sure to stop it, if any is.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacles.iter().find(|obstacle| obstacle.is_sure()).or(self.obstacles.first())
    }

    /// Pools that would bring a node come first, and then those that might.
    pub fn distance(&self) -> (bool, u32) {
        (self.obstacle().is_some_and(Obstacle::is_sure), self.obstacles.iter().map(Obstacle::distance).sum())
    }
}

#[derive(Clone, Default)]
pub struct ScaleUps {
    pub launches: Vec<Launch>,
    /// Every pool's: to the first pod that got no node, or else to the first that asked for one.
    pub answers: Vec<PoolAnswer>,
    pub is_refused: bool,
}

/// What one pool has gained.
#[derive(Clone, Default)]
pub(super) struct Growth {
    pub nodes: SlotSet,
    /// The new nodes that count against the pool's limits, which nodes on their way already did.
    pub launched: u32,
    pub used: BTreeMap<Name, i64>,
    /// The namespace and workload that it first grew for.
    pub first_for: Option<(Name, Name)>,
}

/// A branch's autoscalers. Forks share the pools, which are made when a pod first needs a node.
#[derive(Clone)]
pub struct Scaling {
    known: Arc<OnceLock<KnownPools>>,
    /// The DaemonSets of an input, which no cluster has yet.
    daemon_sets: Arc<[Workload]>,
    growth: Arc<BTreeMap<PoolId, Arc<Growth>>>,
    /// The nodes that are on their way have been added.
    pub(super) has_begun: bool,
    pub(super) node_count: usize,
}

impl Scaling {
    /// `None` where no pool is known.
    pub fn new(cluster: &Cluster, daemon_sets: &[Workload]) -> Option<Self> {
        let (known, growth) = (Arc::default(), Arc::default());
        let daemon_sets = daemon_sets.into();
        has_pools(cluster).then(|| Self { known, daemon_sets, growth, has_begun: false, node_count: 0 })
    }

    pub fn pools(&self, cluster: &Cluster) -> &KnownPools {
        self.known.get_or_init(|| KnownPools::new(cluster, &self.daemon_sets))
    }

    /// The same nodes, with other pools from here on.
    pub fn with_pools(&self, pools: KnownPools) -> Self {
        Self { known: Arc::new(pools.into()), ..self.clone() }
    }

    /// The pool that has added this node.
    pub fn pool_of(&self, slot: Slot) -> Option<PoolId> {
        self.growth.iter().find(|(_, growth)| growth.nodes.contains(slot)).map(|(id, _)| *id)
    }

    /// What counts against a limit of a NodePool, with its new nodes.
    pub fn used(&self, pool: usize, resource: &str) -> i64 {
        let added = self.growth(PoolId::Karpenter(pool)).and_then(|growth| growth.used.get(resource));
        let before = self.known.get().and_then(|known| known.node_pools[pool].used.get(resource));
        before.into_iter().chain(added).fold(0, |sum, amount| sum.saturating_add(*amount))
    }

    /// Other nodes may get the slots of these, which are deleted.
    pub(super) fn forget(&mut self, slots: &SlotSet) {
        for growth in Arc::make_mut(&mut self.growth).values_mut().filter(|growth| growth.nodes.intersects(slots)) {
            Arc::make_mut(growth).nodes.subtract(slots);
        }
    }

    pub(super) fn growth(&self, id: PoolId) -> Option<&Growth> {
        self.growth.get(&id).map(|growth| &**growth)
    }

    pub(super) fn growth_mut(&mut self, id: PoolId) -> &mut Growth {
        Arc::make_mut(Arc::make_mut(&mut self.growth).entry(id).or_default())
    }
}
