//! The pools that autoscalers grow: which workloads each would bring a node for, and which have run out.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::audited::AuditedWorkload;
use crate::diagnose::scale_up::{ScaleUpOutcome, reason};
use crate::diagnose::{Code, Finding, Pools, Severity};
use crate::model::Sight;
use crate::model::autoscaling::{LabelSets, normalized};
use crate::model::well_known::HOSTNAME;
use crate::model::words::{count, listing};
use crate::model::{Demand, Name, Pod, PodSpec, format_amount};
use crate::simulate::pools::{KnownPools, Obstacle, PoolId};
use crate::simulate::{Branch, PoolAnswer, autoscaler};

/// A pool that has used this much of a limit is near it.
const NEAR_PERCENT: i128 = 90;

pub(super) struct Autoscaled<'a> {
    known: &'a KnownPools,
    ids: Vec<PoolId>,
    /// For each of `ids`, its column in the grid.
    columns: Vec<usize>,
    /// The pools that have no node, and so no column among those of the nodes.
    pub empty_pools: Vec<String>,
    /// By the number of a reach and a demand: whether each pool suits such a pod.
    suits: HashMap<(usize, Arc<Demand>), Rc<[ScaleUpOutcome]>>,
    /// For each pool, its answer to the workload that comes nearest to using it.
    nearest: Vec<Option<(PoolAnswer, String)>>,
}

impl<'a> Autoscaled<'a> {
    pub fn new(known: &'a KnownPools, pools: &Pools) -> Self {
        let (ids, mut empty_pools) = (Vec::from_iter(known.ids()), Vec::<String>::new());
        let mut column = |id: PoolId| {
            let (name, member) = (known.name(id), known.members(id).iter().next());
            let of_nodes = member
                .map(|slot| pools.index_of(slot))
                .or_else(|| pools.all.iter().position(|pool| pool.name == *name));
            of_nodes.unwrap_or_else(|| {
                if !empty_pools.iter().any(|empty| empty == name) {
                    empty_pools.push(name.to_string());
                }
                pools.all.len() + empty_pools.iter().position(|empty| empty == name).unwrap_or(0)
            })
        };
        let columns = ids.iter().map(|&id| column(id)).collect();
        Self { known, nearest: vec![None; ids.len()], ids, columns, empty_pools, suits: HashMap::default() }
    }

    pub fn ids_in(&self, column: usize) -> impl Iterator<Item = PoolId> {
        self.ids.iter().zip(&self.columns).filter(move |(_, its_column)| **its_column == column).map(|(id, _)| *id)
    }

    /// The columns whose pools make nodes that the workload could run on, however full those pools are now.
    pub fn columns_for(&mut self, branch: &mut Branch<'_>, audited: &AuditedWorkload<'_>) -> Vec<usize> {
        let suits = self.suits(branch, audited);
        let suited = self.columns.iter().zip(suits.iter()).filter(|(_, outcome)| **outcome == ScaleUpOutcome::Yes);
        suited.map(|(column, _)| *column).collect()
    }

    fn suits(&mut self, branch: &mut Branch<'_>, audited: &AuditedWorkload<'_>) -> Rc<[ScaleUpOutcome]> {
        let pod = &audited.next.pod;
        if audited.workload.is_daemon_set() {
            let outcome =
                |&id: &PoolId| if self.known.runs_daemon(id, pod) { ScaleUpOutcome::Yes } else { ScaleUpOutcome::No };
            return self.ids.iter().map(outcome).collect();
        }
        let key = (audited.reach.number, Arc::clone(&pod.demand));
        if let Some(known) = self.suits.get(&key) {
            return Rc::clone(known);
        }
        // Like the rest of the grid, this leaves other pods and volumes aside.
        let spec = Arc::new(PodSpec { steering: pod.steering().clone(), ..PodSpec::default() });
        let fit = branch.fit(Arc::new(Pod { spec, labels: Arc::default(), ..Pod::clone(pod) }));
        let mut outcomes = Vec::new();
        for (mut answer, nearest) in autoscaler::answers(branch, &fit).into_iter().zip(&mut self.nearest) {
            answer.obstacles.retain(|obstacle| !obstacle.is_passing());
            outcomes.push(ScaleUpOutcome::of_answer(&answer));
            if nearest.as_ref().is_none_or(|(known, _)| answer.distance() < known.distance()) {
                *nearest = Some((answer, audited.workload.id()));
            }
        }
        Rc::clone(self.suits.entry(key).or_insert(outcomes.into()))
    }

    /// Required spreads that count a domain in which no pool would bring the workload a node.
    pub fn impossible_spreads(&mut self, branch: &mut Branch<'_>, audited: &AuditedWorkload<'_>) -> Vec<Finding> {
        let pod = &audited.next.pod;
        if audited.workload.is_daemon_set()
            || pod.spec.hard_spread().all(|(_, constraint)| constraint.topology_key == HOSTNAME)
        {
            return Vec::new();
        }
        let suits = self.suits(branch, audited);
        let usable = Vec::from_iter(
            self.ids.iter().zip(suits.iter()).filter(|(_, outcome)| **outcome != ScaleUpOutcome::No).map(|(id, _)| *id),
        );
        let (fit, mut findings) = (branch.fit(Arc::clone(pod)), Vec::new());
        let selects = LabelSets::of_pod(pod.steering(), pod.steering().required_terms().last());
        for spread in fit.spread() {
            let Some(constraint) = fit.pod().spec.spread.get(spread.position) else { continue };
            let (written, key) = (&constraint.topology_key, normalized(&constraint.topology_key));
            if key == HOSTNAME || usable.is_empty() || usable.iter().any(|&id| self.known.may_have_more(id, key)) {
                continue;
            }
            let is_selected = |domain: &Name| selects.get(key).is_none_or(|values| values.has(domain));
            let made: BTreeSet<Name> =
                usable.iter().flat_map(|&id| self.known.domains(id, key)).filter(is_selected).collect();
            let of_nodes = spread.domains(branch.cluster().nodes(), written);
            let mut counted: BTreeSet<Name> = of_nodes.keys().map(Name::new).chain(made.iter().cloned()).collect();
            if usable.iter().any(|id| matches!(id, PoolId::Karpenter(_))) {
                let mut others = Vec::from_iter(self.known.node_pools.iter().filter(|pool| pool.is_usable()));
                others.retain(|pool| {
                    !constraint.honors_taints || pool.spec.taints.iter().all(|taint| pod.steering().tolerates(taint))
                });
                counted.extend(others.into_iter().flat_map(|pool| pool.domains(key)).filter(is_selected));
            }
            let pools = listing(BTreeSet::from_iter(usable.iter().map(|&id| self.known.name(id))), 3);
            let missing = Vec::from_iter(counted.difference(&made));
            let least = constraint.min_domains.unwrap_or(0).max(0) as usize;
            let cause = if counted.len() < least {
                format!("asks for {least} domains, and the nodes and its pools ({pools}) have {}", counted.len())
            } else if !missing.is_empty() {
                format!("counts {}, where none of its pools ({pools}) can bring a node", listing(missing, 3))
            } else {
                continue;
            };
            let message =
                format!("its spread over {written} {cause}, so it cannot grow past the skew that this leaves");
            findings.push(Code::SpreadImpossible.about(audited.workload.id(), message));
        }
        findings
    }

    /// `knows_all_workloads` unless the audit is for one namespace, or the pods are not known.
    pub fn findings(&self, knows_all_workloads: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (position, &id) in self.ids.iter().enumerate() {
            let object = format!("Pool/{}", self.known.name(id));
            let (out_of_order, near) = match id {
                PoolId::Karpenter(index) => (&self.known.node_pools[index].out_of_order, self.near_limits(index)),
                PoolId::Group(index) => (&self.known.groups[index].out_of_order, self.near_maximum(index)),
            };
            findings.extend(near.map(|message| Code::PoolNearLimit.about(&object, message)));
            if let Some(obstacle) =
                out_of_order.as_ref().filter(|obstacle| !matches!(obstacle, Obstacle::AutoscalingOff))
            {
                findings.push(Code::PoolCannotScale.about(&object, reason(&Sight::All, id, obstacle).message));
            }
            let Some((answer, workload)) = self.nearest[position].as_ref().filter(|_| knows_all_workloads) else {
                continue;
            };
            let is_fixed = |obstacle: &Obstacle| {
                matches!(
                    obstacle,
                    Obstacle::Static | Obstacle::Deleting | Obstacle::Conflict(_) | Obstacle::AutoscalingOff
                )
            };
            if let Some(obstacle) =
                answer.obstacle().filter(|obstacle| obstacle.is_sure() && !answer.obstacles.iter().any(is_fixed))
            {
                let why = reason(&Sight::All, id, obstacle).message;
                let message = format!("it would bring a node for no workload; the nearest is {workload}: {why}");
                // A pool that has no node costs nothing, and may be kept for Jobs that come and go.
                let severity = if self.known.members(id).is_empty() { Severity::Note } else { Severity::Warning };
                findings.push(Code::PoolUnusable.about(&object, message).with_severity(severity));
            }
        }
        findings.dedup_by(|a, b| (a.code, &a.object, &a.message) == (b.code, &b.object, &b.message));
        findings
    }

    fn near_limits(&self, index: usize) -> Option<String> {
        let pool = &self.known.node_pools[index];
        let describe = |(resource, &limit): (&Name, &i64)| {
            let used = pool.used.get(resource).copied().unwrap_or(0);
            let amounts = || {
                format!(
                    "{} of its {resource} limit of {}",
                    format_amount(resource, used),
                    format_amount(resource, limit)
                )
            };
            // A limit of 0 keeps such machines out on purpose.
            (used > 0 && is_near(used, limit)).then(amounts)
        };
        let near = Vec::from_iter(pool.spec.limits.iter().filter_map(describe));
        (!near.is_empty() && !pool.spec.is_static).then(|| format!("it uses {}", near.join(", and ")))
    }

    fn near_maximum(&self, index: usize) -> Option<String> {
        let group = &self.known.groups[index];
        (group.size.max > group.size.min && is_near(group.target.into(), group.size.max.into()))
            .then(|| format!("it has {} of at most {}", count(group.target, "node"), group.size.max))
    }
}

fn is_near(used: i64, limit: i64) -> bool {
    i128::from(used) * 100 >= i128::from(limit) * NEAR_PERCENT
}
