//! NodeUnschedulable: a cordoned node takes only the pods that tolerate a cordon.

use super::filter::{Attempt, DependsOn, Description, Filter, Prepare, Reason, Refused};
use crate::index::{Slot, SlotSet};

#[derive(Clone, Debug)]
pub struct NodeUnschedulable {
    cordoned: SlotSet,
}

impl Filter for NodeUnschedulable {
    type Part = ();
    type Cause = ();

    const PLUGIN: &'static str = "NodeUnschedulable";
    const DEPENDS_ON: DependsOn = DependsOn::Steering;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        if cluster.nodes().cordoned().is_empty() || !pod.steering().is_stopped_by_cordon() {
            return None;
        }
        let mut cordoned = SlotSet::default();
        cluster.nodes().cordoned().add_to(&mut cordoned);
        Some(Self { cordoned })
    }

    fn refusals(&self) -> impl Iterator<Item = ((), Refused<'_>)> {
        std::iter::once(((), Refused::Inside(&self.cordoned)))
    }

    fn reason(&self, _: Attempt<'_>, (): ()) -> Reason {
        Reason::nodes("node(s) were unschedulable")
    }

    fn causes(&self, _: Attempt<'_>, (): (), _: Slot, causes: &mut Vec<Self::Cause>) {
        causes.push(());
    }

    fn describe(&self, _: Attempt<'_>, _: &Self::Cause, _: &[Slot]) -> Description {
        Description::new("cordoned")
    }

    fn distance(_: &Self::Cause) -> u32 {
        6
    }
}
