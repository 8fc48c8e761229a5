//! Where workloads could run, worked out once for all that steer alike.

use std::rc::Rc;

use foldhash::HashMap;

use crate::diagnose::Pools;
use crate::index::{Cluster, SlotSet};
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
