//! The scheduler's "0/N nodes are available" text, as v1.34.3 words it, up to the post-filter part.

use std::collections::BTreeMap;

use super::{Fit, node_rules};
use crate::index::{Cluster, SlotSet};
use crate::model::PODS;

/// The reasons that the node rules give.
pub mod reasons {
    pub const UNSCHEDULABLE: &str = "node(s) were unschedulable";
    pub const NODE_NAME: &str = "node(s) didn't match the requested node name";
    pub const TAINT: &str = "node(s) had untolerated taint(s)";
    pub const NODE_AFFINITY: &str = "node(s) didn't match Pod's node affinity/selector";
}

const SPREAD: &str = "node(s) didn't match pod topology spread constraints";

/// Counts each node under the first plugin that refuses it.
struct Tally {
    undecided: SlotSet,
    counts: BTreeMap<String, usize>,
}

impl Tally {
    /// The reasons of one plugin, all of which are reported.
    fn together<'a>(&mut self, reasons: impl Iterator<Item = (String, &'a SlotSet)>) {
        let before = self.undecided.clone();
        for (reason, refused) in reasons {
            *self.counts.entry(reason).or_default() += before.intersection(refused).len();
            self.undecided.subtract(refused);
        }
    }

    fn refuse(&mut self, reason: &str, refused: &SlotSet) {
        self.together(std::iter::once((reason.to_owned(), refused)));
    }

    fn allow_only(&mut self, reason: &str, allowed: &SlotSet) {
        self.refuse(reason, &self.undecided.without(allowed));
    }
}

impl Fit {
    pub fn scheduler_message(&self, cluster: &Cluster) -> String {
        let nodes = cluster.nodes();
        if nodes.is_empty() {
            return "no nodes available to schedule pods".to_owned();
        }
        let shortlist = node_rules::shortlist(self.pod.steering());
        let conflict =
            shortlist.as_ref().filter(|names| names.is_empty()).map(|_| "pod affinity terms conflict".to_owned());
        let reasons = conflict.or_else(|| self.volumes.veto.clone()).unwrap_or_else(|| {
            let mut tally = Tally { undecided: nodes.all().clone(), counts: BTreeMap::new() };
            if let Some(names) = shortlist {
                let listed = nodes.set_of(names.iter().filter_map(|name| nodes.slot_of(name)));
                tally.allow_only("node(s) didn't satisfy plugin(s) [NodeAffinity]", &listed);
            }
            self.tally_node_rules(cluster, &mut tally);
            self.tally_pod_rules(&mut tally);
            let counted = tally.counts.iter().filter(|(_, count)| **count > 0);
            let mut entries: Vec<String> = counted.map(|(reason, count)| format!("{count} {reason}")).collect();
            entries.sort_unstable();
            entries.join(", ")
        });
        format!("0/{} nodes are available: {reasons}.", nodes.len())
    }

    fn tally_node_rules(&self, cluster: &Cluster, tally: &mut Tally) {
        let (nodes, steering) = (cluster.nodes(), self.pod.steering());
        if steering.is_stopped_by_cordon() {
            let mut cordoned = nodes.none();
            nodes.cordoned().add_to(&mut cordoned);
            tally.refuse(reasons::UNSCHEDULABLE, &cordoned);
        }
        tally.allow_only(reasons::NODE_NAME, &node_rules::named(nodes, steering));
        tally.allow_only(reasons::TAINT, self.tolerated());
        tally.allow_only(reasons::NODE_AFFINITY, self.selected());
    }

    fn tally_pod_rules(&self, tally: &mut Tally) {
        tally.refuse("node(s) didn't have free ports for the requested pod ports", &self.port_clashes);
        tally.together(self.short.iter().map(|(resource, short)| {
            (if resource == PODS { "Too many pods".to_owned() } else { format!("Insufficient {resource}") }, short)
        }));
        for reach in &self.volumes.reaches {
            tally.refuse("node(s) didn't match PersistentVolume's node affinity", &reach.outside_affinity);
        }
        for reach in &self.volumes.reaches {
            tally.refuse("node(s) had no available volume zone", &reach.outside_zone);
        }
        for spread in &self.spread {
            tally.refuse(&format!("{SPREAD} (missing required label)"), &spread.unlabelled);
            tally.refuse(SPREAD, &spread.skewed);
        }
        let mut attracting = tally.undecided.clone();
        self.affinity.keep_attracting(&mut attracting);
        tally.allow_only("node(s) didn't match pod affinity rules", &attracting);
        for term in &self.affinity.repelling {
            tally.refuse("node(s) didn't match pod anti-affinity rules", &term.near);
        }
        tally.refuse("node(s) didn't satisfy existing pods anti-affinity rules", &self.affinity.repelled);
        tally.refuse("node(s) held a pod that Berth could not read", &self.unreadable);
    }
}
