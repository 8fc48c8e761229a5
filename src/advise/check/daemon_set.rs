//! A DaemonSet has no number of replicas: its controller picks the nodes, and the scheduler may refuse some.

use std::sync::Arc;

use super::placement::{Names, Placed, Site};
use crate::admit;
use crate::advise::Error;
use crate::advise::why::{Miss, misses, names, node_groups};
use crate::api::latest::DaemonCoverage;
use crate::index::{Cluster, NodeIndex, SlotSet};
use crate::model::{Effect, Key, Pod, PodSpec, Steering, Workload};
use crate::place::{Fit, Order, Placer, Rules, node_rules, not_checked};

/// The nodes that the controller makes a pod for, and the wider set where it lets one stay.
pub fn daemon_nodes(nodes: &NodeIndex, template: &PodSpec) -> (SlotSet, SlotSet) {
    let steering = admit::daemon_steering(template);
    let mut keeps = node_rules::named(nodes, &steering);
    node_rules::keep_selected(nodes, &steering, &mut keeps);
    node_rules::untolerated(nodes, &steering.tolerations, Effect::NoExecute).keep_zeros(&mut keeps);
    let mut makes = keeps.clone();
    node_rules::untolerated(nodes, &steering.tolerations, Effect::NoSchedule).keep_zeros(&mut makes);
    (makes, keeps)
}

pub(super) fn place(
    site: Site<'_>,
    cluster: &mut Cluster,
    workload: &Workload,
    names: &mut Names,
    placed: &mut Placed,
) -> Result<(), Error> {
    let (mut wanted, _) = daemon_nodes(cluster.nodes(), &workload.template.spec);
    let held =
        cluster.nodes().set_of(placed.pods.iter().filter_map(|key| cluster.slot_under(cluster.pods().get(key)?)));
    wanted.union_with(&held);
    let pod = Arc::clone(placed.next.pod());
    placed.gaps = not_checked::of_fit(cluster, &placed.next);

    // Each pod names its node, so nothing is scored, and its spread sees that node alone.
    let placer_for = |cluster: &Cluster, node: Option<&str>| {
        let mut spec = (*pod.spec).clone();
        spec.steering.preferred.clear();
        node.inspect(|node| admit::pin_to_node(&mut spec.steering, node));
        Placer::new(
            cluster,
            Arc::new(Pod { spec: Arc::new(spec), ..(*pod).clone() }),
            site.rules,
            site.policy,
            Order::First,
        )
    };
    let has_spread = pod.spec.hard_spread().next().is_some();
    let mut placer = placer_for(cluster, None);
    let mut pending = cluster.nodes().none();
    for slot in cluster.nodes().first_by_name(&wanted.without(&held), usize::MAX) {
        site.cancel.check()?;
        if has_spread {
            placer = placer_for(cluster, Some(&cluster.nodes().node(slot).name));
        }
        if placer.feasible().contains(slot) {
            let name = names.next();
            placer.bind(cluster, Some(name.clone()), slot);
            placed.pods.push(Key { namespace: workload.namespace.clone(), name });
            placed.slots.push(slot);
        } else {
            pending.insert(slot);
        }
    }
    placed.replicas = wanted.len() as u32;
    placed.next = Fit::new(cluster, pod, site.rules);
    placed.daemon = Some((wanted, pending));
    Ok(())
}

/// `pending` are the misses of `placed.next` on the nodes that get no pod.
pub(super) fn coverage(
    cluster: &Cluster,
    workload: &Workload,
    placed: &Placed,
    pending: &[Miss],
) -> Option<DaemonCoverage> {
    let (wanted, unserved) = placed.daemon.as_ref()?;
    let nodes = cluster.nodes();
    // The controller ignores cordons and minds NoSchedule even for a named node, as if the pod had no nodeName.
    let steering = Steering { node_name: None, ..admit::daemon_steering(&workload.template.spec) };
    let spec = PodSpec { steering, ..PodSpec::default() };
    let controller = Fit::new(
        cluster,
        Arc::new(Pod::new(workload.namespace.clone(), workload.name.clone(), workload.template.labels.clone(), spec)),
        Rules::Node,
    );
    let skipped = nodes.all().without(wanted);
    let mut groups = node_groups(cluster, &controller, &misses(cluster, &controller, &skipped));
    groups.extend(node_groups(
        cluster,
        &placed.next,
        &misses(cluster, &placed.next, &skipped.intersection(&controller.feasible())),
    ));
    Some(DaemonCoverage {
        covered: names(cluster, &nodes.first_by_name(&wanted.without(unserved), usize::MAX)),
        skipped: groups,
        pending: if unserved.is_empty() { Vec::new() } else { node_groups(cluster, &placed.next, pending) },
    })
}
