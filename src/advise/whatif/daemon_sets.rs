//! The DaemonSet controller, which reacts to labels and taints at once.

use std::sync::Arc;

use super::replay::{Replay, affected};
use crate::admit::{self, Replica};
use crate::advise::check::daemon_nodes;
use crate::advise::{Code, listing};
use crate::index::Coverage;
use crate::kinds::Kind;
use crate::model::{NotChecked, Rule, Workload};
use crate::place::{Order, Placer, Rules};

pub(super) fn follow(replay: &mut Replay<'_>) {
    let before = replay.before;
    if let Some(why) = before.why_unknown(Kind::DaemonSet)
        && (before.coverage(Kind::DaemonSet) == Coverage::Forbidden
            || before.pods().iter().any(|pod| pod.is_owned_by(Kind::DaemonSet.as_str())))
    {
        replay
            .gaps
            .push(NotChecked::new(Rule::DaemonSet, format!("which DaemonSet pods come or go is unknown: {why}")));
    }
    let mut daemon_sets: Vec<_> = before.catalog().workloads(Kind::DaemonSet).collect();
    daemon_sets.sort_unstable_by_key(|&(namespace, name, _)| (namespace, name));
    daemon_sets.into_iter().for_each(|(.., workload)| follow_one(replay, workload));
}

fn follow_one(replay: &mut Replay<'_>, workload: &Workload) {
    let (made, kept) = daemon_nodes(replay.before.nodes(), &workload.template.spec);
    let (makes, keeps) = daemon_nodes(replay.after.nodes(), &workload.template.spec);
    if (&made, &kept) == (&makes, &keeps) {
        return;
    }
    let (dropped, mut gained) = (kept.without(&keeps), makes.without(&made));
    let mut removed = Vec::new();
    for pod in replay.after.pods_of(&workload.namespace, &workload.as_owner()) {
        let Some(slot) = replay.after.slot_under(&pod) else { continue };
        gained.remove(slot);
        if dropped.contains(slot) && !pod.is_terminating {
            replay.after.remove_pod(&pod.key());
            replay.shift(&workload.namespace, workload.as_owner(), -1);
            removed.push(format!("{} from {}", pod.name, replay.after.nodes().node(slot).name));
        }
    }
    let pod = Arc::new(admit::admit(&replay.after, workload, Replica::FIRST).pod);
    let mut placer = Placer::new(&replay.after, Arc::clone(&pod), Rules::All, replay.context.policy, Order::First);
    let (mut added, mut pending) = (Vec::new(), Vec::new());
    for slot in replay.after.nodes().first_by_name(&gained, usize::MAX) {
        let node = replay.after.nodes().node(slot).name.clone();
        if placer.feasible().contains(slot) {
            placer.bind(&mut replay.after, None, slot);
            replay.shift(&workload.namespace, workload.as_owner(), 1);
            replay.arriving.push(affected(&pod, &node, "a new pod of this DaemonSet"));
            added.push(node.to_string());
        } else {
            pending.push(node.to_string());
        }
    }
    for (what, items) in [
        ("its controller at once removes", removed),
        ("it gains a pod on", added),
        ("it gains a pod that stays Pending on", pending),
    ] {
        replay.findings.extend(
            (!items.is_empty())
                .then(|| Code::DaemonSetChange.about(workload.id(), format!("{what} {}", listing(items, 5)))),
        );
    }
}
