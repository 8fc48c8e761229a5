//! Where workloads could run, worked out once for all that steer alike.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;

use crate::diagnose::Pools;
use crate::index::NodeIndex;
use crate::index::{Cluster, SlotSet};
use crate::model::{Demand, Name};
use crate::model::{PodSpec, Profile, Steering};
use crate::place::node_rules;
use crate::simulate::workloads::daemon_set::DaemonNodes;

/// The nodes that the node rules allow, whatever room there is.
pub(super) struct Reach {
    /// Tells it from the others of one audit.
    pub number: usize,
    pub steering: Rc<Steering>,
    pub slots: SlotSet,
    /// For each pool, whether it has one of them.
    pub pools: Vec<bool>,
}

pub(super) struct Reaches<'a> {
    cluster: &'a Cluster,
    pools: &'a Pools,
    /// By profile, and then by steering. The stock one and a configured one may have the same name.
    known: HashMap<*const Profile, HashMap<Rc<Steering>, Rc<Reach>>>,
    made: usize,
}

impl<'a> Reaches<'a> {
    pub fn new(cluster: &'a Cluster, pools: &'a Pools) -> Self {
        Self { cluster, pools, known: HashMap::default(), made: 0 }
    }

    pub fn of(&mut self, spec: &PodSpec) -> Rc<Reach> {
        let (steering, profile) = (&spec.steering, self.cluster.profile_of(spec));
        if let Some(known) = self.known.get(&std::ptr::from_ref(profile)).and_then(|known| known.get(steering)) {
            return Rc::clone(known);
        }
        let reach = self.make(steering, node_rules::feasible_under(self.cluster.nodes(), steering, profile));
        self.known.entry(profile).or_default().insert(Rc::clone(&reach.steering), Rc::clone(&reach));
        reach
    }

    pub fn of_daemon_set(&mut self, spec: &PodSpec) -> Rc<Reach> {
        self.make(&spec.steering, DaemonNodes::new(self.cluster.nodes(), spec).should_run)
    }

    fn make(&mut self, steering: &Steering, slots: SlotSet) -> Rc<Reach> {
        self.made += 1;
        let pools = self.pools.all.iter().map(|pool| pool.slots.intersects(&slots)).collect();
        Rc::new(Reach { number: self.made, steering: Rc::new(steering.clone()), slots, pools })
    }
}

/// The nodes that are too small for an amount of a resource, however empty they are. Few amounts are common.
#[derive(Default)]
pub(super) struct Sizes(HashMap<(Name, i64), Option<SlotSet>>);

impl Sizes {
    /// Those of `slots` that are large enough for `demand`, unless that is all of them.
    pub fn narrow(&mut self, nodes: &NodeIndex, slots: &SlotSet, demand: &Demand) -> Option<SlotSet> {
        let mut narrowed: Option<SlotSet> = None;
        for (resource, amount) in demand.iter() {
            let too_small = self.0.entry((resource.clone(), amount)).or_insert_with(|| {
                let small = nodes.all().iter().filter(|&slot| nodes.node(slot).allocatable(resource) < amount);
                Some(nodes.set_of(small)).filter(|small| !small.is_empty())
            });
            if let Some(too_small) = too_small.as_ref().filter(|too_small| too_small.intersects(slots)) {
                narrowed.get_or_insert_with(|| slots.clone()).subtract(too_small);
            }
        }
        narrowed
    }

    /// For each pool, whether it has a node in `reach` that is large enough.
    pub fn open_pools<'r>(
        &mut self,
        nodes: &NodeIndex,
        pools: &Pools,
        reach: &'r Reach,
        demand: &Demand,
    ) -> Cow<'r, [bool]> {
        let Some(slots) = self.narrow(nodes, &reach.slots, demand) else { return Cow::Borrowed(&reach.pools) };
        pools.all.iter().zip(&reach.pools).map(|(pool, &is_open)| is_open && pool.slots.intersects(&slots)).collect()
    }
}
