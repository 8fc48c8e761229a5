//! TaintToleration: a pod must tolerate every `NoSchedule` and `NoExecute` taint of its node.

use std::sync::Arc;

use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::Slot;
use crate::model::well_known::{TaintRole, taint_role};
use crate::model::{Feature, Taint};
use crate::place::node_rule_sets::NodeRuleSets;

#[derive(Clone, Debug)]
pub struct TaintToleration {
    sets: Arc<NodeRuleSets>,
}

impl Filter for TaintToleration {
    type Part = ();
    type Cause = Taint;

    const PLUGIN: &'static str = "TaintToleration";
    const DEPENDS_ON: DependsOn = DependsOn::Steering;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        Some(Self { sets: prepare.node_rule_sets() })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Outside(&self.sets.tolerated)))
    }

    fn reason(&self, attempt: Attempt<'_>, (): ()) -> Reason {
        const WORDS: &str = "node(s) had untolerated taint(s)";
        if attempt.cluster.release().has(Feature::HidesTaints) {
            return Reason::nodes(WORDS);
        }
        Reason::EachNode(WORDS, |Attempt { cluster, pod, .. }, slot| {
            let first = pod.steering().blocking_taints(cluster.nodes().node(slot)).next();
            first.map_or_else(
                || WORDS.to_owned(),
                |Taint { key, value, .. }| format!("node(s) had untolerated taint {{{key}: {value}}}"),
            )
        })
    }

    fn causes(&self, attempt: Attempt<'_>, (): (), slot: Slot, causes: &mut Vec<Self::Cause>) {
        causes.extend(attempt.pod.steering().blocking_taints(attempt.cluster.nodes().node(slot)).cloned());
    }

    fn describe(&self, _: Attempt<'_>, cause: &Self::Cause, _: &[Slot]) -> Description {
        Description::keyed(&cause.key, format!("taint {cause} is not tolerated"))
    }

    fn distance(cause: &Self::Cause) -> u32 {
        match taint_role(&cause.key).0 {
            TaintRole::Condition => 12,
            TaintRole::ControlPlane => 20,
            _ => 4,
        }
    }
}
