//! What keeps an autoscaler from removing a node, however little it is used.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnose::scale_down::describe;
use crate::diagnose::{Code, Finding};
use crate::index::Cluster;
use crate::model::Name;
use crate::model::words::{count, listing};
use crate::simulate::pools::{KnownPools, PoolId};
use crate::simulate::scale_down::{Flags, Keep, RemovalRules};

/// The nodes that one cause keeps, and the workloads that have it.
#[derive(Default)]
struct Kept {
    nodes: BTreeSet<Name>,
    workloads: BTreeSet<String>,
}

/// A finding for each pool and cause.
pub(super) fn findings(cluster: &Cluster, known: &KnownPools) -> Vec<Finding> {
    let (mut rules, mut kept) =
        (RemovalRules::new(cluster, Some(known), Flags::default()), BTreeMap::<(&Name, String), Kept>::new());
    for slot in cluster.nodes().all().iter() {
        let pool = match rules.pool_of(slot) {
            Some(PoolId::Karpenter(index)) if known.node_pools[index].spec.is_static => continue,
            Some(PoolId::Group(index)) if known.groups[index].size.min == known.groups[index].size.max => continue,
            Some(id) => known.name(id),
            None => continue,
        };
        for keep in rules.keeps(slot) {
            let pod = match &keep {
                Keep::Pod(pod, _) => Some(pod),
                Keep::NodeAnnotation(_) | Keep::ConsolidationOff | Keep::OnlyWhenEmpty | Keep::NodeBudget(..) => None,
                _ => continue,
            };
            let cause = format!("{}{}", if pod.is_some() { "a pod " } else { "" }, describe(cluster, &keep).cause);
            let entry = kept.entry((pool, cause)).or_default();
            entry.nodes.insert(cluster.nodes().name(slot).clone());
            entry.workloads.extend(pod.map(|pod| cluster.top_owner(pod).id(&pod.namespace)));
        }
    }
    let finding = |((pool, cause), Kept { nodes, workloads }): ((&Name, String), Kept)| {
        let whose = if workloads.is_empty() { String::new() } else { format!(" ({})", listing(&workloads, 3)) };
        let message =
            format!("{} cannot be scaled down ({}): {cause}{whose}", count(nodes.len(), "node"), listing(&nodes, 3));
        Code::BlocksNodeRemoval
            .about(format!("Pool/{pool}"), message)
            .naming(nodes.iter().map(ToString::to_string).chain(workloads))
    };
    kept.into_iter().map(finding).collect()
}
