//! The zones that a cluster is seen to have. Only the cloud knows them all.

use crate::index::Cluster;
use crate::model::Name;
use crate::model::autoscaling::{LabelSets, ZONE_ID};
use crate::model::well_known::{REGION, ZONE};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    pub name: Name,
    pub id: Option<Name>,
    pub region: Option<Name>,
}

/// Sorted by name.
pub fn seen(cluster: &Cluster) -> Vec<Zone> {
    let nodes = cluster.nodes();
    let mut zones = Vec::new();
    for (name, members) in nodes.label(ZONE).into_iter().flat_map(|column| column.values()) {
        let label = |key: &str| {
            let mut values = nodes.label(key)?.values();
            values
                .find(|(_, posting)| members.iter().take(8).any(|slot| posting.contains(slot)))
                .map(|(value, _)| value.clone())
        };
        zones.push(Zone { name: name.clone(), id: label(ZONE_ID), region: label(REGION) });
    }
    zones.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    zones
}

/// A cluster has one region, so a zone with no node is in that of the others.
pub fn named(name: &Name, seen: &[Zone]) -> Zone {
    let unseen = || Zone { name: name.clone(), id: None, region: seen.iter().find_map(|zone| zone.region.clone()) };
    seen.iter().find(|zone| zone.name == *name).cloned().unwrap_or_else(unseen)
}

impl Zone {
    pub fn labels(&self) -> [(&'static str, Option<&Name>); 3] {
        [(ZONE, Some(&self.name)), (ZONE_ID, self.id.as_ref()), (REGION, self.region.as_ref())]
    }

    /// Whether it is known to pass what `sets` ask of a zone, its ID and its region.
    pub fn is_in(&self, sets: &LabelSets) -> bool {
        self.labels()
            .into_iter()
            .all(|(key, value)| sets.get(key).is_none_or(|set| set.accepts(value.map(Name::as_str))))
    }
}
