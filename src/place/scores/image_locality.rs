//! ImageLocality: a node that holds the pod's images scores higher, the more so the more nodes hold them.

use crate::index::{NodeIndex, Slot};
use crate::model::Pod;

const LEAST: i64 = 23 << 20;
const MOST_FOR_EACH_CONTAINER: i64 = 1000 << 20;

pub(super) fn scores(nodes: &NodeIndex, pod: &Pod, slots: &[Slot]) -> Vec<u32> {
    let mut sums = Vec::new();
    for (holders, size) in pod.spec.all_containers().filter_map(|container| nodes.with_image(container.image?)) {
        let scaled = (*size as f64 * (holders.len() as f64 / nodes.len() as f64)) as i64;
        sums.resize(slots.len(), 0_i64);
        for (sum, _) in sums.iter_mut().zip(slots).filter(|(_, slot)| holders.contains(**slot)) {
            *sum = sum.saturating_add(scaled);
        }
    }
    let most = MOST_FOR_EACH_CONTAINER * pod.spec.all_containers().count() as i64;
    sums.into_iter().map(|sum| (100 * (sum.clamp(LEAST, most) - LEAST) / (most - LEAST)) as u32).collect()
}
