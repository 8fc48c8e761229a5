//! ImageLocality: a node that holds the pod's images scores higher, the more so the more nodes hold them.

use crate::index::{Cluster, Slot};
use crate::model::{Feature, Pod};

const LEAST: i64 = 23 << 20;
const MOST_FOR_EACH_IMAGE: i64 = 1000 << 20;

pub(super) fn scores(cluster: &Cluster, pod: &Pod, slots: &[Slot]) -> Vec<u32> {
    let (nodes, release) = (cluster.nodes(), cluster.release());
    let of_volumes = |feature: Feature| if release.has(feature) { &pod.spec.volume_images[..] } else { &[] };
    let of_containers = pod.spec.all_containers().filter_map(|container| container.image);
    let images = of_containers.chain(of_volumes(Feature::ScoresImageVolumes).iter().copied());
    let mut sums = Vec::new();
    for (holders, size) in images.filter_map(|image| nodes.with_image(image)) {
        let scaled = (*size as f64 * (holders.len() as f64 / nodes.len() as f64)) as i64;
        sums.resize(slots.len(), 0_i64);
        for (sum, _) in sums.iter_mut().zip(slots).filter(|(_, slot)| holders.contains(**slot)) {
            *sum = sum.saturating_add(scaled);
        }
    }
    let most = MOST_FOR_EACH_IMAGE
        * (pod.spec.all_containers().count() + of_volumes(Feature::CountsImageVolumes).len()) as i64;
    sums.into_iter().map(|sum| (100 * (sum.clamp(LEAST, most) - LEAST) / (most - LEAST)) as u32).collect()
}
