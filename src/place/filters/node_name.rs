//! NodeName: a pod that names a node fits no other.

use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{Slot, SlotSet};
use crate::place::node_rules;

#[derive(Clone, Debug)]
pub struct NodeName {
    named: SlotSet,
}

impl Filter for NodeName {
    type Part = ();
    type Cause = ();

    const PLUGIN: &'static str = "NodeName";
    const DEPENDS_ON: DependsOn = DependsOn::Steering;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        pod.steering().node_name.is_some().then(|| Self { named: node_rules::named(cluster.nodes(), pod.steering()) })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Outside(&self.named)))
    }

    fn reason(&self, _: Attempt<'_>, (): ()) -> Reason {
        Reason::nodes("node(s) didn't match the requested node name")
    }

    fn causes(&self, _: Attempt<'_>, (): (), _: Slot, causes: &mut Vec<Self::Cause>) {
        causes.push(());
    }

    fn describe(&self, attempt: Attempt<'_>, _: &Self::Cause, _: &[Slot]) -> Description {
        Description::new(format!("nodeName is {}", attempt.pod.steering().node_name.as_deref().unwrap_or("")))
    }

    fn distance(_: &Self::Cause) -> u32 {
        10
    }
}
