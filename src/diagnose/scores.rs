//! Scores in words: why a node wins over one that the pod prefers.

use std::collections::BTreeMap;

use super::findings::{Code, Remark};
use crate::index::{NodeIndex, Slot};
use crate::model::ScorePlugin;
use crate::model::words::count;
use crate::place::{Outvoted, Scoring};

pub fn by_plugin(scoring: &Scoring, slot: Slot) -> BTreeMap<String, u32> {
    scoring.of(slot).map(|(plugin, score)| (plugin.into_str().to_owned(), score)).collect()
}

/// `NodeAffinity puts b ahead of a by 40, and PodTopologySpread outvotes that with 86 (in all, b has 590 and a has 612)`.
pub fn outvoted(nodes: &NodeIndex, outvoted: &Outvoted) -> String {
    let Outvoted { node, rival, preference: (preference, liking), by: (by, lead), totals: [own, rivals] } = outvoted;
    let (node, rival) = (nodes.name(*node), nodes.name(*rival));
    let help =
        if lead < liking { format!(" and {} from other scores", own - rivals + liking - lead) } else { String::new() };
    format!(
        "{} puts {rival} ahead of {node} by {liking}, and {} outvotes that with {lead}{help} \
         (in all, {rival} has {rivals} and {node} has {own})",
        preference.into_str(),
        by.into_str()
    )
}

/// `all` has an entry for each replica that is placed against its preferences.
pub fn outvoted_replicas(nodes: &NodeIndex, all: &[Outvoted], replicas: u32) -> Option<Remark> {
    let first = all.first()?;
    let place = match first.preference.0 {
        ScorePlugin::TaintToleration => "on a node with a PreferNoSchedule taint, though one with fewer has room",
        _ => "on a node that it prefers less than one which has room",
    };
    let advice = match first.by.0 {
        ScorePlugin::TaintToleration => "Tolerate the PreferNoSchedule taints of the nodes that it prefers",
        ScorePlugin::NodeAffinity => "Tolerate the taint if that is meant, or make it NoSchedule",
        _ => "To make preferences count, require them, or register Berth as the scheduler's extender",
    };
    let replicas = count(replicas, "replica");
    let message = format!("{} of {} would land {place}: {}. {advice}", all.len(), replicas, outvoted(nodes, first));
    Some(Remark::new(Code::PreferenceOutvoted, "", message))
}
