//! `berth audit`: what runs today and is waiting to go wrong.

mod pools;
mod workloads;

use std::sync::Arc;

use super::check::daemon_nodes;
use super::findings::Allowed;
use super::fleet::{self, Group};
use super::pools::Pools;
use super::{Context, Error, Severity, not_checked, rules_or};
use crate::api::v1::{AuditRequest, AuditResponse, GridRow};
use crate::index::{Cluster, SlotSet};
use crate::model::Pod;
use crate::place::{Rules, gaps, node_rules};

/// A workload, where it runs and where it could.
struct Standing<'a> {
    group: &'a Group,
    next: Arc<Pod>,
    hosts: SlotSet,
    /// By the node rules, whatever room there is.
    reach: SlotSet,
}

pub fn audit(context: Context<'_>, request: AuditRequest) -> Result<AuditResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = Allowed::from_request(&request.allow)?;
    let cluster = context.branch(rules);
    let pools = Pools::new(cluster.nodes());
    let groups = fleet::groups(&cluster);
    let standings: Vec<Standing<'_>> = groups.iter().filter_map(|group| standing(&cluster, group)).collect();
    let in_scope: Vec<&Standing<'_>> = standings
        .iter()
        .filter(|standing| request.namespace.is_empty() || standing.group.namespace == request.namespace)
        .collect();
    if in_scope.is_empty() && !request.namespace.is_empty() {
        return Err(Error::NotFound(format!("namespace {:?} has no workloads", request.namespace)));
    }

    let mut response =
        AuditResponse { pools: pools.all.iter().map(|pool| pool.name.clone()).collect(), ..AuditResponse::default() };
    let mut scratch = cluster.clone();
    for standing in in_scope {
        context.cancel.check()?;
        response.findings.extend(workloads::findings(&mut scratch, &pools, standing));
        response.grid.push(row(&pools, standing));
    }
    let mut gaps = gaps::of_cluster(&cluster);
    let missing_pods = fleet::require_pods(&cluster);
    if request.namespace.is_empty() {
        response.findings.extend(pools::findings(
            cluster.nodes(),
            &pools,
            missing_pods.is_none().then_some(&standings),
        ));
    }
    gaps.extend(missing_pods);
    response.not_checked = not_checked(gaps);
    response.findings.sort_by_key(Severity::of);
    allowed.drop_from(&mut response.findings);
    Ok(response)
}

fn standing<'a>(cluster: &Cluster, group: &'a Group) -> Option<Standing<'a>> {
    let mut next = group.next_pod(cluster)?;
    if group.is_daemon_set() && cluster.catalog().workload(&group.namespace, &group.owner).is_none() {
        // Its pod names one node, where the template that we lack may have named none.
        Arc::make_mut(&mut Arc::make_mut(&mut next).spec).steering.required = None;
    }
    let reach = match group.is_daemon_set() {
        true => daemon_nodes(cluster.nodes(), &next.spec).0,
        false => node_rules::feasible(cluster.nodes(), next.steering()),
    };
    Some(Standing { group, next, hosts: group.hosts(cluster), reach })
}

fn row(pools: &Pools, standing: &Standing<'_>) -> GridRow {
    let cell = |slots: &SlotSet| match (slots.intersects(&standing.hosts), slots.intersects(&standing.reach)) {
        (true, _) => 'R',
        (false, true) => 'c',
        (false, false) => '-',
    };
    let Group { namespace, owner, .. } = standing.group;
    let cells = pools.all.iter().map(|pool| cell(&pool.slots)).collect();
    GridRow { kind: owner.kind.to_string(), namespace: namespace.to_string(), name: owner.name.to_string(), cells }
}
