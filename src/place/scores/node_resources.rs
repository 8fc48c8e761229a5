//! NodeResourcesFit and NodeResourcesBalancedAllocation: how full a node would be, and how evenly.

use crate::index::{Cluster, Room, Slot};
use crate::model::{CPU, EPHEMERAL_STORAGE, Feature, MEMORY, Pod, ScoringStrategy, is_scalar};

/// One resource that is scored.
struct Column<'a> {
    room: &'a Room,
    request: i64,
    /// Its position in `Demand::non_zero`, if other pods count by that.
    non_zero: Option<usize>,
}

impl<'a> Column<'a> {
    /// Upstream's calculateResourceAllocatableRequest leaves out a scalar resource that the pod does not ask for.
    fn new(cluster: &'a Cluster, resource: &str, request: i64) -> Option<Self> {
        let is_scored = matches!(resource, CPU | MEMORY | EPHEMERAL_STORAGE) || (is_scalar(resource) && request > 0);
        Some(Self { room: cluster.occupancy().room(resource).filter(|_| is_scored)?, request, non_zero: None })
    }

    /// With `request` more in use. `None` for a node that has none of the resource.
    fn used_and_allocatable(&self, cluster: &Cluster, slot: Slot, request: i64) -> Option<(i64, i64)> {
        let allocatable = Some(self.room.allocatable(slot)).filter(|amount| *amount > 0)?;
        let used = match self.non_zero {
            Some(position) => cluster.occupancy().non_zero(slot)[position],
            None => allocatable.wrapping_sub(self.room.free(slot)),
        };
        Some((used.saturating_add(request).clamp(0, allocatable), allocatable))
    }
}

/// Upstream builds this scorer without its flag for pod-level resources, so the pod counts by its containers.
pub(super) fn fit(cluster: &Cluster, pod: &Pod, slots: &[Slot]) -> Vec<u32> {
    let profile = cluster.profile_of(&pod.spec);
    let first = if cluster.release().has(Feature::ScoresAddSidecars) { 0 } else { 2 };
    let mut columns = Vec::new();
    for (resource, weight) in &profile.scored_resources {
        let non_zero = [CPU, MEMORY].iter().position(|known| known == resource).map(|position| first + position);
        let column = Column::new(cluster, resource, pod.spec.non_zero_request(resource));
        columns.extend(column.map(|column| (Column { non_zero, ..column }, *weight)));
    }
    let is_shaped = matches!(profile.strategy, ScoringStrategy::RequestedToCapacityRatio(_));
    let score = |&slot: &Slot| {
        let (mut sum, mut weights) = (0, 0);
        for (column, weight) in &columns {
            let Some((used, allocatable)) = column.used_and_allocatable(cluster, slot, column.request) else {
                continue;
            };
            let percent = |amount: i64| amount.saturating_mul(100) / allocatable;
            let score = match &profile.strategy {
                ScoringStrategy::LeastAllocated => percent(allocatable - used),
                ScoringStrategy::MostAllocated => percent(used),
                ScoringStrategy::RequestedToCapacityRatio(shape) => on_shape(shape, percent(used)),
            };
            // buildRequestedToCapacityRatioScorerFunction drops a resource that scores 0, and rounds.
            if score > 0 || !is_shaped {
                (sum, weights) = (sum + score * weight, weights + weight);
            }
        }
        (sum + if is_shaped { weights / 2 } else { 0 }).checked_div(weights).unwrap_or(0) as u32
    };
    slots.iter().map(score).collect()
}

/// Upstream's BuildBrokenLinearFunction.
fn on_shape(shape: &[(i64, i64)], utilization: i64) -> i64 {
    let next = shape.partition_point(|(point, _)| *point < utilization);
    match (next.checked_sub(1).map(|previous| shape[previous]), shape.get(next)) {
        (Some((from, low)), Some((to, high))) => low + (high - low) * (utilization - from) / (to - from),
        (Some((_, last)), None) => last,
        (None, first) => first.map_or(0, |(_, score)| *score),
    }
}

/// The order of the operations is upstream's, since the score is truncated.
pub(super) fn balance(cluster: &Cluster, pod: &Pod, slots: &[Slot]) -> Vec<u32> {
    let resources = &cluster.profile_of(&pod.spec).balanced_resources;
    if resources.iter().all(|resource| pod.demand.of(resource) == 0)
        && cluster.release().has(Feature::BalanceSkipsBestEffort)
    {
        return Vec::new();
    }
    let columns =
        Vec::from_iter(resources.iter().filter_map(|resource| Column::new(cluster, resource, pod.demand.of(resource))));
    let mut shares = Vec::with_capacity(columns.len());
    let mut evenness = |slot: Slot, has_pod: bool| {
        shares.clear();
        let amounts = columns
            .iter()
            .filter_map(|column| column.used_and_allocatable(cluster, slot, if has_pod { column.request } else { 0 }));
        shares.extend(amounts.map(|(used, allocatable)| used as f64 / allocatable as f64));
        let deviation = match shares[..] {
            [] | [_] => 0.0,
            [first, second] => ((first - second) / 2.0_f64).abs(),
            _ => {
                let mean = shares.iter().sum::<f64>() / shares.len() as f64;
                (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / shares.len() as f64).sqrt()
            }
        };
        ((1.0 - deviation) * 100.0) as u32
    };
    let scores_change = cluster.release().has(Feature::BalanceScoresChange);
    let score = |&slot: &Slot| {
        let with_pod = evenness(slot, true);
        if scores_change { 50 + (50 + with_pod - evenness(slot, false)) / 2 } else { with_pod }
    };
    slots.iter().map(score).collect()
}
