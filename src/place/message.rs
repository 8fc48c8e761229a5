//! The scheduler's "0/N nodes are available" text, as v1.34.3 words it, up to the post-filter part.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::filters::{Reason, Refused};
use super::fit::Fit;
use crate::index::{Cluster, SlotSet};

/// The only plugin that narrows the nodes in its PreFilter.
const NOT_NAMED: &str = "node(s) didn't satisfy plugin(s) [NodeAffinity]";

impl Fit {
    pub fn scheduler_message(&self, cluster: &Cluster) -> String {
        let (nodes, attempt) = (cluster.nodes(), self.attempt(cluster));
        if nodes.is_empty() {
            return "no nodes available to schedule pods".to_owned();
        }
        let message = |reasons: &str| format!("0/{} nodes are available: {reasons}.", nodes.len());
        // A node counts under the first plugin that refuses it.
        let mut undecided = nodes.all().clone();
        let mut counts: BTreeMap<Cow<'_, str>, usize> = BTreeMap::new();
        for named in self.filters().filter_map(|filter| filter.node_names(attempt)) {
            *counts.entry(NOT_NAMED.into()).or_default() += take(&mut undecided, Refused::Outside(&named));
        }
        for filter in self.filters() {
            let reaching = filter.gives_every_reason().then(|| undecided.clone());
            let mut untold: BTreeMap<Cow<'_, str>, SlotSet> = BTreeMap::new();
            for (reason, refused) in filter.reasons(attempt) {
                let words = match reason {
                    Reason::Nodes(words) => words,
                    Reason::Veto(words) => return message(&words),
                };
                let mut nodes = take(&mut undecided, refused);
                if let Some(reaching) = &reaching {
                    nodes = take(untold.entry(words.clone()).or_insert_with(|| reaching.clone()), refused);
                }
                *counts.entry(words).or_default() += nodes;
            }
        }
        let counted = counts.iter().filter(|(_, count)| **count > 0);
        let mut entries: Vec<String> = counted.map(|(reason, count)| format!("{count} {reason}")).collect();
        entries.sort_unstable();
        message(&entries.join(", "))
    }

    /// The scheduler's words for each refusal, with its nodes, in the order in which it tries them.
    pub fn scheduler_reasons<'a>(&'a self, cluster: &'a Cluster) -> Vec<(Cow<'static, str>, Refused<'a>)> {
        let reasons = self.filters().flat_map(|filter| filter.reasons(self.attempt(cluster)));
        reasons
            .map(|(reason, refused)| match reason {
                Reason::Nodes(words) => (words, refused),
                Reason::Veto(words) => (words.into(), refused),
            })
            .collect()
    }
}

/// Takes the `refused` nodes out of `slots`, and returns how many they were.
fn take(slots: &mut SlotSet, refused: Refused<'_>) -> usize {
    let before = slots.len();
    refused.remove_from(slots);
    before - slots.len()
}
