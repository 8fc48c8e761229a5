//! NodePorts: one pod at most holds a host port on a node.

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Slot, SlotSet};
use crate::kinds::Kind;
use crate::model::{Feature, HostPort, NotChecked, Pod, Rule};

#[derive(Clone, Debug)]
pub struct NodePorts {
    taken: SlotSet,
}

impl Filter for NodePorts {
    type Part = ();
    type Cause = HostPort;

    const PLUGIN: &'static str = "NodePorts";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let attempt @ Attempt { cluster, pod, .. } = prepare.attempt;
        ports(attempt, pod).next()?;
        let mut taken = SlotSet::default();
        for port in ports(attempt, pod) {
            cluster.occupancy().add_clashes(port, &mut taken);
        }
        // The index has the ports of sidecars, whatever the release.
        if !cluster.release().has(Feature::SidecarHostPorts) {
            taken = cluster
                .nodes()
                .set_of(taken.iter().filter(|&slot| cluster.pods().on_node(slot).any(|other| clash(attempt, other))));
        }
        Some(Self { taken })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Inside(&self.taken)))
    }

    fn reason(&self, _: Attempt<'_>, (): ()) -> Reason {
        Reason::nodes("node(s) didn't have free ports for the requested pod ports")
    }

    fn causes(&self, attempt: Attempt<'_>, (): (), slot: Slot, causes: &mut Vec<Self::Cause>) {
        let held = || attempt.cluster.pods().on_node(slot).flat_map(|other| ports(attempt, other));
        causes.extend(ports(attempt, attempt.pod).filter(|port| held().any(|other| other.clashes_with(port))).cloned());
    }

    fn describe(&self, Attempt { cluster, pod, .. }: Attempt<'_>, cause: &Self::Cause, slots: &[Slot]) -> Description {
        let holders = cluster
            .pods()
            .on_node(slots[0])
            .filter(|other| other.spec.host_ports().any(|held| held.clashes_with(cause)));
        let holder = holders.min_by_key(|other| &other.name).map_or_else(
            || "another pod".to_owned(),
            |other| {
                if other.is_simulated() && (&other.namespace, &other.origin) == (&pod.namespace, &pod.origin) {
                    "another of its own pods".to_owned()
                } else {
                    cluster.sight().mention_pod(other)
                }
            },
        );
        let place = if slots.len() > 1 {
            format!(" on {}, and by other pods elsewhere", cluster.nodes().node(slots[0]).name)
        } else {
            String::new()
        };
        Description::keyed(
            &cause.port.to_string(),
            format!("host port {}/{} is taken by {holder}{place}", cause.port, cause.protocol),
        )
    }

    fn distance(_: &Self::Cause) -> u32 {
        3
    }

    fn not_checked(attempt: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if ports(attempt, attempt.pod).next().is_some()
            && let Some(why) = attempt.cluster.why_unknown(Kind::Pod)
        {
            not_checked
                .push(NotChecked::new(Rule::NodePorts, format!("the ports that other pods hold are unknown: {why}")));
        }
    }

    fn add(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, pod: &Pod) -> Impact {
        if !clash(attempt, pod) {
            return Impact::None;
        }
        self.taken.insert(node.slot);
        Impact::ClosesItsNode
    }

    fn remove(&mut self, attempt: Attempt<'_>, node: NodeInfo<'_>, _: &[&Pod]) {
        // Upstream's UsedPorts is a set, so where two pods hold the very same port, it is free once either has gone.
        let is_freed =
            |port: &HostPort| node.absent.iter().any(|gone| ports(attempt, gone).any(|theirs| theirs == port));
        let is_in_the_way =
            |port: &HostPort| ports(attempt, attempt.pod).any(|wanted| wanted.clashes_with(port)) && !is_freed(port);
        if self.taken.contains(node.slot)
            && !node.pods_on(node.slot).flat_map(|other| ports(attempt, other)).any(is_in_the_way)
        {
            self.taken.remove(node.slot);
        }
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        Vec::new()
    }

    fn capacity(&self, _: Attempt<'_>, _: Slot) -> Option<u64> {
        Some(1)
    }

    fn is_related_to(&self, attempt: Attempt<'_>, earlier: &EarlierPods) -> bool {
        earlier.all.iter().any(|other| clash(attempt, other))
    }
}

fn ports<'p>(attempt: Attempt<'_>, pod: &'p Pod) -> impl Iterator<Item = &'p HostPort> + use<'p> {
    pod.spec.host_ports_with(attempt.cluster.release().has(Feature::SidecarHostPorts))
}

fn clash(attempt: Attempt<'_>, other: &Pod) -> bool {
    ports(attempt, other).any(|theirs| ports(attempt, attempt.pod).any(|port| port.clashes_with(theirs)))
}
