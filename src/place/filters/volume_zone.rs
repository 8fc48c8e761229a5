//! VolumeZone: a node must be in the zone and region that a bound volume's labels name.

use super::claims::bound_volumes;
use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{NodeIndex, Slot, SlotSet};
use crate::kinds::PersistentVolume;
use crate::model::Name;
use crate::model::well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE, successor_of};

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
        let zonal = bound_volumes(cluster, pod).filter(|(_, volume)| !volume.topology_labels.is_empty());
        let outside: Vec<_> =
            zonal.map(|(claim, volume)| (claim.clone(), outside_zone(cluster.nodes(), volume))).collect();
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

    fn describe(&self, _: Attempt<'_>, claim: &Name, _: &[Slot]) -> Description {
        Description::keyed(claim, format!("the volume of claim {claim} is in another zone"))
    }

    fn distance(_: &Name) -> u32 {
        30
    }
}

fn outside_zone(nodes: &NodeIndex, volume: &PersistentVolume) -> SlotSet {
    let mut inside = nodes.all().clone();
    for (key, values) in &volume.topology_labels {
        if values.split("__").any(str::is_empty) {
            continue;
        }
        let mut listed = nodes.none();
        // A node without the deprecated label is judged by its successor.
        if let Some(successor) = successor_of(key) {
            values.split("__").for_each(|value| nodes.with_label(successor, value).add_to(&mut listed));
            if let Some(column) = nodes.label(key) {
                column.all().remove_from(&mut listed);
            }
        }
        values.split("__").for_each(|value| nodes.with_label(key, value).add_to(&mut listed));
        inside.intersect_with(&listed);
    }
    // A node with no zone or region at all passes.
    let mut zoned = nodes.none();
    [ZONE, REGION, BETA_ZONE, BETA_REGION]
        .iter()
        .filter_map(|key| nodes.label(key))
        .for_each(|column| column.all().add_to(&mut zoned));
    zoned.without(&inside)
}
