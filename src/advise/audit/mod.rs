//! `berth audit`: what runs today and is waiting to go wrong.

mod pools;
mod reach;
mod workloads;

use std::rc::Rc;
use std::sync::Arc;

use self::pools::Census;
use self::reach::{Reach, Reaches};
use super::findings::Allowed;
use super::fleet::{self, Group};
use super::pools::Pools;
use super::successor::Next;
use super::{Context, Error, Severity, not_checked, rules_or};
use crate::api::latest::{AuditRequest, AuditResponse, GridRow};
use crate::index::{Cluster, SlotSet};
use crate::place::{Fitter, Rules, not_checked};

/// A workload, where it runs and where it could.
struct Standing<'a> {
    group: Group<'a>,
    next: Next,
    hosts: SlotSet,
    reach: Rc<Reach>,
}

pub fn audit(context: Context<'_>, request: AuditRequest) -> Result<AuditResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = Allowed::from_request(&request.allow)?;
    let cluster = context.branch(rules);
    let pools = Pools::new(cluster.nodes());
    let mut response =
        AuditResponse { pools: pools.all.iter().map(|pool| pool.name.clone()).collect(), ..AuditResponse::default() };

    let (mut scratch, mut reaches) = (cluster.clone(), Reaches::new(cluster.nodes(), &pools));
    let (mut fitter, mut census) = (Fitter::default(), Census::default());
    for group in
        fleet::groups(&cluster).filter(|group| request.namespace.is_empty() || group.namespace == request.namespace)
    {
        context.cancel.check()?;
        let Some(standing) = standing(&cluster, &mut reaches, group) else { continue };
        response.findings.extend(workloads::findings(&mut scratch, &mut fitter, &pools, &mut reaches, &standing));
        response.grid.push(row(&pools, &standing));
        census.add(standing);
    }
    if response.grid.is_empty() && !request.namespace.is_empty() {
        return Err(Error::NotFound(format!("namespace {:?} has no workloads", request.namespace)));
    }

    let mut gaps = not_checked::of_cluster(&cluster);
    let missing_pods = fleet::require_pods(&cluster);
    if request.namespace.is_empty() {
        response.findings.extend(pools::findings(cluster.nodes(), &pools, missing_pods.is_none().then_some(&census)));
    }
    gaps.extend(missing_pods);
    response.not_checked = not_checked(gaps);
    response.findings.sort_by_key(Severity::of);
    allowed.drop_from(&mut response.findings);
    Ok(response)
}

fn standing<'a>(cluster: &Cluster, reaches: &mut Reaches<'_>, group: Group<'a>) -> Option<Standing<'a>> {
    let mut next = group.next_pod(cluster)?;
    if group.is_daemon_set() && cluster.catalog().workload(&group.namespace, &group.owner).is_none() {
        // Its pod names one node, where the template that we lack may have named none.
        Arc::make_mut(&mut Arc::make_mut(&mut next.pod).spec).steering.required = None;
    }
    let reach =
        if group.is_daemon_set() { reaches.of_daemon_set(&next.pod.spec) } else { reaches.of(next.pod.steering()) };
    Some(Standing { hosts: group.hosts(cluster), group, next, reach })
}

fn row(pools: &Pools, standing: &Standing<'_>) -> GridRow {
    let Group { namespace, owner, pods } = &standing.group;
    let mut cells: Vec<char> = standing.reach.pools.iter().map(|&is_open| if is_open { 'c' } else { '-' }).collect();
    pods.iter().filter_map(|pod| pod.slot).for_each(|slot| cells[pools.index_of(slot)] = 'R');
    let cells = cells.into_iter().collect();
    GridRow { kind: owner.kind.to_string(), namespace: namespace.to_string(), name: owner.name.to_string(), cells }
}
