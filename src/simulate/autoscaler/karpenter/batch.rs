//! One pass of Karpenter's scheduler over the replicas that are Pending.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::claim::{Added, Claim, Evaluation};
use super::launch::new_node;
use super::machines::Machines;
use super::spare_room::SpareRoom;
use super::topology::{self, Group};
use super::volumes::{self, Tie};
use super::wants::{self, Attempt};
use crate::index::Cluster;
use crate::model::well_known::{HOSTNAME, POD_NAME};
use crate::model::{Effect, Name, Pod};
use crate::place::Fit;
use crate::simulate::autoscaler::new_nodes::{MAX_NEW_NODES, NewNode};
use crate::simulate::branch::Branch;
use crate::simulate::pools::{KnownPools, Obstacle, PoolId, TopologyRule};
use crate::simulate::scaled::{PoolAnswer, Scaling};

/// What a pod asks of any pool.
struct Request<'a> {
    known: &'a KnownPools,
    scaling: &'a Scaling,
    pod: &'a Pod,
    attempts: Vec<Attempt>,
    ties: Result<Vec<Tie>, Obstacle>,
    groups: Vec<Group>,
}

impl<'a> Request<'a> {
    /// `None` where there is no NodePool.
    fn new(cluster: &Cluster, scaling: &'a Scaling, fit: &'a Fit) -> Option<Self> {
        let (known, pod) = (scaling.pools(cluster), &**fit.pod());
        known.node_pools.first()?;
        let mut taints = known.node_pools.iter().flat_map(|pool| &pool.spec.taints);
        let attempts = wants::attempts(pod, taints.any(|taint| taint.effect == Effect::PreferNoSchedule));
        let (ties, groups) = (volumes::ties(cluster, pod), topology::groups(cluster, known, fit));
        Some(Self { known, scaling, pod, attempts, ties, groups })
    }

    fn trial(&self, attempt: usize, pool: usize) -> Evaluation<'_> {
        let (pool, attempt) = (&self.known.node_pools[pool], &self.attempts[attempt]);
        Evaluation { pool, pod: self.pod, attempt, ties: &self.ties, groups: &self.groups }
    }

    /// What remains of each of the pool's limits.
    fn left(&self, pool: usize) -> BTreeMap<Name, i64> {
        let mut left = self.known.node_pools[pool].spec.limits.clone();
        for (resource, amount) in &mut left {
            *amount = amount.saturating_sub(self.scaling.used(pool, resource));
        }
        left
    }

    /// The pool would bring a node if it passes the last attempt, or one with another of the pod's required terms.
    fn answer(&self, pool: usize) -> PoolAnswer {
        let (last, left) = (self.attempts.len() - 1, self.left(pool));
        let alternatives = (0..last).filter(|&attempt| self.attempts[attempt].is_alternative);
        let answer = |attempt: usize| PoolAnswer {
            pool: PoolId::Karpenter(pool),
            obstacles: self.trial(attempt, pool).open(&left).err().unwrap_or_default(),
        };
        alternatives
            .map(answer)
            .fold(answer(last), |best, other| if other.distance() < best.distance() { other } else { best })
    }
}

pub(in crate::simulate::autoscaler) fn answers(cluster: &Cluster, scaling: &Scaling, fit: &Fit) -> Vec<PoolAnswer> {
    let Some(request) = Request::new(cluster, scaling, fit) else { return Vec::new() };
    let mut answers = Vec::from_iter((0..request.known.node_pools.len()).map(|pool| request.answer(pool)));
    for (answer, pool) in answers.iter_mut().zip(&request.known.node_pools) {
        let growth = scaling
            .growth(answer.pool)
            .filter(|growth| growth.first_for.as_ref().is_some_and(|first| *first != workload_of(request.pod)));
        let Some(growth) = growth.filter(|_| pool.types.len() > 1) else { continue };
        let free = |resource: &str| {
            growth.nodes.iter().map(|slot| cluster.occupancy().free(resource, slot)).fold(0, i64::saturating_add)
        };
        for obstacle in &mut answer.obstacles {
            let could_share = match &*obstacle {
                Obstacle::Limit { resource, limit, used, .. } => {
                    resource == "nodes"
                        || free(resource).saturating_add(limit.saturating_sub(*used))
                            >= request.pod.demand.of(resource).max(1)
                }
                Obstacle::Topology { rule: TopologyRule::Affinity, key, .. } => key == HOSTNAME,
                _ => false,
            };
            if could_share {
                *obstacle = Obstacle::PlannedApart(obstacle.clone().into());
            }
        }
    }
    answers
}

pub(in crate::simulate::autoscaler) fn plan(
    branch: &mut Branch<'_>,
    scaling: &Scaling,
    fit: &Fit,
    pending: u32,
    skipped: &[PoolId],
) -> Vec<NewNode> {
    let Some(request) = Request::new(branch.cluster(), scaling, fit) else { return Vec::new() };
    let mut spare = if pending > 1 { SpareRoom::new(branch, fit, &request.groups) } else { SpareRoom::default() };
    let open = vec![Vec::new(); request.attempts.len()];
    let mut batch =
        Batch { request, skipped, claims: Vec::new(), open, left: HashMap::default(), dead: HashSet::default() };
    for replica in 0..pending {
        let Request { attempts, groups, .. } = &mut batch.request;
        // The scheduler has just found no node for the first.
        let has_room = replica > 0 && attempts.last().is_some_and(|least| spare.take(groups, least));
        if branch.go_on().is_err() || batch.claims.len() > MAX_NEW_NODES || !(has_room || batch.place()) {
            break;
        }
    }
    for claim in &batch.claims {
        if let Some(scaling) = branch.scaling.as_mut() {
            scaling.growth_mut(PoolId::Karpenter(claim.pool)).first_for.get_or_insert_with(|| workload_of(fit.pod()));
        }
    }
    let Batch { request: Request { known, pod, .. }, claims, .. } = batch;
    claims
        .iter()
        .map(|claim| new_node(branch.cluster(), Machines { pool: &known.node_pools[claim.pool], pod }, claim))
        .collect()
}

/// A pod that is yet to be made is named after its workload, with an ordinal in a StatefulSet.
fn workload_of(pod: &Pod) -> (Name, Name) {
    let parts = pod.name.rsplit_once('-').filter(|_| pod.labels.contains_key(POD_NAME));
    let name = parts.map_or(pod.name.as_str(), |(set, _)| set);
    (pod.namespace.clone(), name.into())
}

struct Batch<'a> {
    request: Request<'a>,
    skipped: &'a [PoolId],
    claims: Vec<Claim>,
    /// For each attempt, the claims that may take another replica.
    open: Vec<Vec<usize>>,
    left: HashMap<usize, BTreeMap<Name, i64>>,
    /// Each attempt and pool that will make no more claims.
    dead: HashSet<(usize, usize)>,
}

impl Batch<'_> {
    fn place(&mut self) -> bool {
        for attempt in 0..self.request.attempts.len() {
            if let Some(claim) = self.join_a_claim(attempt).or_else(|| self.make_a_claim(attempt)) {
                for group in &mut self.request.groups {
                    group.record(&self.claims[claim].labels);
                }
                return true;
            }
        }
        false
    }

    fn join_a_claim(&mut self, attempt: usize) -> Option<usize> {
        let (open, mut position) = (&mut self.open[attempt], 0);
        open.sort_by_key(|&claim| self.claims[claim].replicas);
        while let Some(&index) = open.get(position) {
            let claim = &mut self.claims[index];
            match self.request.trial(attempt, claim.pool).add_to(claim) {
                Added::Yes => return Some(index),
                Added::NotNow => position += 1,
                Added::Never => drop(open.remove(position)),
            }
        }
        None
    }

    fn make_a_claim(&mut self, attempt: usize) -> Option<usize> {
        for pool in 0..self.request.known.node_pools.len() {
            if self.skipped.contains(&PoolId::Karpenter(pool)) || self.dead.contains(&(attempt, pool)) {
                continue;
            }
            let (trial, left) =
                (self.request.trial(attempt, pool), self.left.entry(pool).or_insert_with(|| self.request.left(pool)));
            let (labels, types) = match trial.open(left) {
                Ok(open) => open,
                Err(obstacles) => {
                    if !matches!(obstacles[..], [Obstacle::Topology { .. }]) {
                        self.dead.insert((attempt, pool));
                    }
                    continue;
                }
            };
            // Upstream's subtractMax: until the node is there, it is taken to be the largest that it could be.
            for (resource, amount) in left {
                *amount -=
                    types.iter().map(|position| trial.machines().capacity(position, resource)).max().unwrap_or(0);
            }
            let most = trial.machines().most_replicas(&types);
            self.claims.push(Claim { pool, labels, types, replicas: 1, most });
            self.open.iter_mut().for_each(|open| open.push(self.claims.len() - 1));
            return Some(self.claims.len() - 1);
        }
        None
    }
}
