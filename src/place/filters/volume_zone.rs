//! VolumeZone: a node must be in the zone and region that a bound volume's labels name.

use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{Slot, SlotSet};
use crate::model::Name;
use crate::place::volumes::{bound_volumes, outside_zone, ties};

#[derive(Clone, Debug)]
pub struct VolumeZone {
    /// For each claim whose volume has such labels, the nodes outside them.
    outside: Vec<(Name, SlotSet)>,
}

impl Filter for VolumeZone {
    /// A position in `outside`.
    type Part = usize;
    /// The claim.
    type Cause = Name;

    const PLUGIN: &'static str = "VolumeZone";
    const DEPENDS_ON: DependsOn = DependsOn::Objects;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        let zonal = bound_volumes(cluster, pod).filter(|(_, volume)| volume.topology_labels().next().is_some());
        let outside: Vec<_> =
            zonal.map(|(claim, volume)| (claim.name, outside_zone(cluster.nodes(), volume))).collect();
        (!outside.is_empty()).then_some(Self { outside })
    }

    fn refusals(&self) -> impl Iterator<Item = (usize, Refused<'_>)> {
        self.outside.iter().map(|(_, outside)| Refused::Inside(outside)).enumerate()
    }

    fn reason(&self, _: Attempt<'_>, _: usize) -> Reason {
        Reason::nodes("node(s) had no available volume zone")
    }

    fn causes(&self, _: Attempt<'_>, part: usize, _: Slot, causes: &mut Vec<Name>) {
        causes.push(self.outside[part].0.clone());
    }

    fn describe(&self, Attempt { cluster, pod, .. }: Attempt<'_>, claim: &Name, _: &[Slot]) -> Description {
        let volume = bound_volumes(cluster, pod).find(|(bound, _)| bound.name == *claim);
        let place = volume.map(|(_, volume)| ties(cluster.nodes(), volume)).unwrap_or_default();
        Description::keyed(claim, format!("the volume of claim {claim} is in another zone: {place}"))
    }

    fn distance(_: &Name) -> u32 {
        30
    }
}
