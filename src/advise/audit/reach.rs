//! Where workloads could run, worked out once for all that steer alike.

use std::rc::Rc;

use foldhash::HashMap;

use crate::diagnose::Pools;
use crate::index::{NodeIndex, SlotSet};
use crate::model::{PodSpec, Steering};
use crate::place::node_rules;
use crate::simulate::controllers::daemon_set::DaemonNodes;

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
    nodes: &'a NodeIndex,
    pools: &'a Pools,
    known: HashMap<Rc<Steering>, Rc<Reach>>,
    made: usize,
}

impl<'a> Reaches<'a> {
    pub fn new(nodes: &'a NodeIndex, pools: &'a Pools) -> Self {
        Self { nodes, pools, known: HashMap::default(), made: 0 }
    }

    pub fn of(&mut self, steering: &Steering) -> Rc<Reach> {
        if let Some(known) = self.known.get(steering) {
            return Rc::clone(known);
        }
        let reach = self.make(steering, node_rules::feasible(self.nodes, steering));
        self.known.insert(Rc::clone(&reach.steering), Rc::clone(&reach));
        reach
    }

    pub fn of_daemon_set(&mut self, spec: &PodSpec) -> Rc<Reach> {
        self.make(&spec.steering, DaemonNodes::new(self.nodes, spec).should_run)
    }

    fn make(&mut self, steering: &Steering, slots: SlotSet) -> Rc<Reach> {
        self.made += 1;
        let pools = self.pools.all.iter().map(|pool| pool.slots.intersects(&slots)).collect();
        Rc::new(Reach { number: self.made, steering: Rc::new(steering.clone()), slots, pools })
    }
}
