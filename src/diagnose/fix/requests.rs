//! How to lower a pod's requests for one resource, touching as few containers as will do.

use crate::model::{Container, EPHEMERAL_STORAGE, MEMORY, PodSpec, to_units};

const MEBIBYTE: i64 = 1 << 20;

/// The requests that change, in the scheduler's units.
pub(super) struct Lowered {
    /// For each container: the list that it is in, its index there, and its request.
    pub containers: Vec<(&'static str, usize, i64)>,
    pub pod_level: Option<i64>,
}

pub(super) fn lower_requests(spec: &PodSpec, resource: &str, room: i64) -> Lowered {
    let rounded = |amount: i64| match resource {
        _ if resource.starts_with("hugepages-") => 0,
        MEMORY | EPHEMERAL_STORAGE => amount / MEBIBYTE * MEBIBYTE,
        _ => amount,
    };
    let request = |container: &Container| {
        container.resources.requests.get(resource).map_or(0, |quantity| to_units(resource, *quantity))
    };
    let running =
        || spec.containers.iter().chain(spec.init_containers.iter().filter(|init| init.is_sidecar)).map(request);
    let (total, largest) = (running().fold(0, i64::saturating_add), running().max().unwrap_or(0));
    let mut excess = total - room;
    // The largest container is the workload itself. Its helpers keep what they have, if it can spare enough.
    let is_shared = excess > 0 && largest - excess < total - largest;
    let mut lower = |amount: i64| {
        if is_shared {
            rounded((i128::from(amount) * i128::from(room) / i128::from(total)) as i64)
        } else if amount == largest && excess > 0 {
            rounded(amount - std::mem::take(&mut excess))
        } else {
            amount
        }
    };
    let (mut containers, mut sidecars) = (Vec::new(), 0);
    for (field, list) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
        for (index, container) in list.iter().enumerate() {
            let (requested, runs_alone) = (request(container), field == "initContainers" && !container.is_sidecar);
            let new = match runs_alone {
                true if requested > room - sidecars => rounded(room - sidecars),
                true => requested,
                false => lower(requested),
            };
            sidecars += if field == "initContainers" && container.is_sidecar { new } else { 0 };
            containers.extend((new != requested).then_some((field, index, new)));
        }
    }
    Lowered { containers, pod_level: spec.resources.requests.contains_key(resource).then(|| rounded(room)) }
}
