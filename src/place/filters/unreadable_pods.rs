//! Berth's own filter. A node that holds a pod which could not be read has unknown room, so it takes no other.

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Slot, SlotSet};
use crate::model::Pod;

#[derive(Clone, Debug)]
pub struct UnreadablePods {
    hosts: SlotSet,
}

impl Filter for UnreadablePods {
    type Part = ();
    type Cause = ();

    const PLUGIN: &'static str = "NodeResourcesFit";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let cluster = prepare.attempt.cluster;
        if !cluster.catalog().has_unreadable() {
            return None;
        }
        let find = || {
            let nodes = cluster.catalog().unreadable().filter_map(|(.., unreadable)| unreadable.node.as_ref());
            cluster.nodes().set_of(nodes.filter_map(|name| cluster.nodes().slot_of(name)))
        };
        Some(Self { hosts: prepare.node_rule_sets().unreadable.get_or_init(find).clone() })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Inside(&self.hosts)))
    }

    fn reason(&self, _: Attempt<'_>, (): ()) -> Reason {
        Reason::nodes("node(s) held a pod that Berth could not read")
    }

    fn is_resolvable((): ()) -> bool {
        false
    }

    fn causes(&self, _: Attempt<'_>, (): (), _: Slot, causes: &mut Vec<Self::Cause>) {
        causes.push(());
    }

    fn describe(&self, _: Attempt<'_>, _: &Self::Cause, _: &[Slot]) -> Description {
        Description::new("holds a pod that could not be read, so its room is unknown")
    }

    fn distance(_: &Self::Cause) -> u32 {
        30
    }

    fn add(&mut self, _: Attempt<'_>, _: NodeInfo<'_>, _: &Pod) -> Impact {
        Impact::None
    }

    fn remove(&mut self, _: Attempt<'_>, _: NodeInfo<'_>, _: &[&Pod]) {}

    fn couplings(&self) -> Vec<Coupling<'_>> {
        Vec::new()
    }

    fn capacity(&self, _: Attempt<'_>, _: Slot) -> Option<u64> {
        None
    }

    fn is_related_to(&self, _: Attempt<'_>, _: &EarlierPods) -> bool {
        false
    }
}
