//! Pods that wait for their victims to go hold their room against those of equal or lower priority.
//!
//! Upstream's RunFilterPluginsWithNominatedPods runs every filter again with them, so `Fit` does the judging.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Slot, SlotSet};
use crate::model::words::listing;
use crate::model::{Key, Pod};

#[derive(Clone, Debug)]
pub struct NominatedPods {
    pub by_node: Arc<BTreeMap<Slot, Vec<Arc<Pod>>>>,
    /// The nodes that would take the pod but for their nominees.
    pub held: SlotSet,
}

impl Filter for NominatedPods {
    type Part = ();
    type Cause = ();

    const PLUGIN: &'static str = "DefaultPreemption";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let attempt @ Attempt { cluster, pod, .. } = prepare.attempt;
        let is_configured = |pod: &Pod| {
            cluster.scheduler_config().is_some_and(|config| config.profile(pod.spec.scheduler_name.as_ref()).is_some())
        };
        let mut by_node: BTreeMap<Slot, Vec<Arc<Pod>>> = BTreeMap::new();
        for other in
            cluster.pods().nominated().filter(|other| attempt.is_scheduled() && other.priority() >= pod.priority())
        {
            let is_itself = pod.is_stored() && (&other.namespace, &other.name) == (&pod.namespace, &pod.name);
            let has_same_scheduler =
                other.spec.scheduler_name == pod.spec.scheduler_name || (is_configured(other) && is_configured(pod));
            if !is_itself
                && has_same_scheduler
                && let Some(slot) = other.nominated_node.as_ref().and_then(|name| cluster.nodes().slot_of(name))
            {
                by_node.entry(slot).or_default().push(Arc::clone(other));
            }
        }
        (!by_node.is_empty()).then(|| Self { by_node: Arc::new(by_node), held: SlotSet::default() })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Inside(&self.held)))
    }

    /// The scheduler's own message has the words of the filter that the nominees trip.
    fn reason(&self, _: Attempt<'_>, (): ()) -> Reason {
        Reason::nodes("node(s) were held for a nominated pod")
    }

    fn causes(&self, _: Attempt<'_>, (): (), _: Slot, causes: &mut Vec<()>) {
        causes.push(());
    }

    fn describe(&self, Attempt { cluster, .. }: Attempt<'_>, _: &(), slots: &[Slot]) -> Description {
        let mut nominees =
            Vec::from_iter(slots.iter().filter_map(|slot| self.by_node.get(slot)).flatten().map(|pod| pod.key()));
        nominees.sort_unstable();
        let name = |key: &Key| cluster.sight().name(key).unwrap_or_else(|| "another pod".to_owned());
        Description::new(format!(
            "is held for {}, which the scheduler has nominated to it",
            listing(nominees.iter().map(name), 3)
        ))
    }

    fn distance(_: &()) -> u32 {
        3
    }

    fn add(&mut self, _: Attempt<'_>, _: NodeInfo<'_>, _: &Pod) -> Impact {
        Impact::None
    }

    fn remove(&mut self, _: Attempt<'_>, _: NodeInfo<'_>, _: &[&Pod]) {}

    fn couplings(&self) -> Vec<Coupling<'_>> {
        Vec::new()
    }

    fn capacity(&self, attempt: Attempt<'_>, slot: Slot) -> Option<u64> {
        let node = NodeInfo { nominees: self.by_node.get(&slot)?, ..NodeInfo::new(attempt.cluster, slot) };
        let counted = attempt.pod.demand.iter().filter(|(resource, _)| !attempt.profile().ignores(resource));
        counted.map(|(resource, amount)| (node.free(resource).max(0) / amount) as u64).min()
    }

    fn is_related_to(&self, _: Attempt<'_>, _: &EarlierPods) -> bool {
        false
    }
}
