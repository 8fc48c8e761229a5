//! What containers request, and the host ports that they hold.

use std::collections::BTreeMap;

use super::{ImageId, Name, Quantity};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

pub type ResourceList = BTreeMap<Name, Quantity>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Name,
    pub image: Option<ImageId>,
    pub resources: Resources,
    pub ports: Vec<Port>,
    /// An init container with `restartPolicy: Always`, which runs beside the others.
    pub is_sidecar: bool,
    pub security: Option<Box<super::SecurityContext>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub container_port: i32,
    /// Its `port` is 0 when nothing is opened on the host.
    pub host: HostPort,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Name,
    pub ip: Name,
}

impl HostPort {
    pub const ANY_IP: &str = "0.0.0.0";

    pub fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.ip == other.ip || self.ip == Self::ANY_IP || other.ip == Self::ANY_IP)
    }
}

/// What a pod takes from a node, in the scheduler's units: its place among the node's pods, then each non-zero request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    amounts: Vec<(Name, i64)>,
    /// Its cpu and memory as the scores count them, with a default for each container that leaves one out. Then the
    /// same two without `Feature::ScoresAddSidecars`, since a pod is indexed before the release is known.
    pub non_zero: [i64; 4],
}

impl Demand {
    pub fn new(requests: &ResourceList, non_zero: [i64; 4]) -> Self {
        let mut amounts = vec![(Name::new_static(PODS), 1)];
        let counted = requests.iter().filter(|(name, quantity)| is_counted(name) && quantity.millis() > 0);
        amounts.extend(counted.map(|(name, quantity)| (name.clone(), to_units(name, *quantity))));
        Self { amounts, non_zero }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.amounts.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn of(&self, resource: &str) -> i64 {
        self.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn has_requests(&self) -> bool {
        self.amounts.len() > 1
    }
}

/// Millicores for cpu and whole units for the rest, rounded up.
pub fn to_units(resource: &str, quantity: Quantity) -> i64 {
    let millis = quantity.millis().max(0);
    let units = if resource == CPU { millis } else { millis.saturating_add(999) / 1000 };
    i64::try_from(units).unwrap_or(i64::MAX)
}

/// An amount in the scheduler's units, as an exact quantity that people can read.
pub fn format_amount(resource: &str, amount: i64) -> String {
    if resource == CPU {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let is_bytes = resource == MEMORY || resource == EPHEMERAL_STORAGE || resource.starts_with("hugepages-");
    let units = [
        ("Ti", 1_i64 << 40),
        ("Gi", 1 << 30),
        ("Mi", 1 << 20),
        ("G", 1_000_000_000),
        ("M", 1_000_000),
        ("Ki", 1 << 10),
    ];
    match units.iter().find(|(_, size)| is_bytes && amount != 0 && amount % size == 0) {
        Some((unit, size)) => format!("{}{unit}", amount / size),
        None => amount.to_string(),
    }
}

pub fn format_bytes(quantity: Quantity) -> String {
    format_amount(MEMORY, to_units(MEMORY, quantity))
}

/// For any resource of a pod, a claim or a quota.
pub fn format_quantity(resource: &str, quantity: Quantity) -> String {
    let is_bytes = resource.ends_with(MEMORY) || resource.ends_with("storage") || resource.contains("hugepages-");
    if is_bytes { format_bytes(quantity) } else { quantity.to_string() }
}

/// A resource that a device plugin or an operator advertises, such as `nvidia.com/gpu`.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/") && !resource.starts_with("requests.")
}

/// The scheduler silently drops other names.
fn is_counted(resource: &str) -> bool {
    matches!(resource, CPU | MEMORY | EPHEMERAL_STORAGE) || is_scalar(resource)
}

/// Upstream's IsScalarResourceName.
pub fn is_scalar(resource: &str) -> bool {
    is_extended(resource)
        || resource.contains("kubernetes.io/")
        || resource.starts_with("hugepages-")
        || resource.starts_with("attachable-volumes-")
}

/// The most that these containers have at any one time of their requests, or of their limits.
pub(super) fn peak(
    init_containers: &[Container],
    containers: &[Container],
    side: fn(&Resources) -> &ResourceList,
) -> ResourceList {
    let mut sidecars = ResourceList::new();
    let mut peak = ResourceList::new();
    for container in init_containers {
        if container.is_sidecar {
            add(&mut sidecars, side(&container.resources));
        } else {
            let mut step = sidecars.clone();
            add(&mut step, side(&container.resources));
            raise(&mut peak, &step);
        }
    }
    let mut running = sidecars;
    for container in containers {
        add(&mut running, side(&container.resources));
    }
    raise(&mut running, &peak);
    running
}

/// `peak` of the requests for one resource, where a container that leaves it out asks for `default`.
pub(super) fn peak_with_default(
    init_containers: &[Container],
    containers: &[Container],
    resource: &str,
    default: Quantity,
) -> Quantity {
    let request = |container: &Container| container.resources.requests.get(resource).copied().unwrap_or(default);
    let (mut running, mut peak) = (Quantity::default(), Quantity::default());
    for container in init_containers {
        let mut step = running;
        step += request(container);
        if container.is_sidecar {
            running = step;
        }
        peak = peak.max(step);
    }
    for container in containers {
        running += request(container);
    }
    running.max(peak)
}

/// The same as an older calculateResource has it, where sidecars count only beside the init containers.
pub(super) fn peak_without_sidecars(
    init_containers: &[Container],
    containers: &[Container],
    resource: &str,
    default: Quantity,
) -> Quantity {
    let (mut sidecars, mut peak) = (None, peak_with_default(&[], containers, resource, default));
    for container in init_containers {
        let mut step = sidecars;
        if let Some(request) = container.resources.requests.get(resource) {
            *step.get_or_insert_default() += *request;
        }
        if container.is_sidecar {
            sidecars = step;
        }
        peak = peak.max(step.unwrap_or(default));
    }
    peak
}

pub(super) fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, quantity) in more {
        *total.entry(name.clone()).or_default() += *quantity;
    }
}

/// Gives `list` each of `defaults` that it lacks.
pub fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    for (name, quantity) in defaults {
        list.entry(name.clone()).or_insert(*quantity);
    }
}

impl Resources {
    /// Raises each request to at least its amount in `floor`.
    pub fn raise_requests(&mut self, floor: &ResourceList) {
        raise(&mut self.requests, floor);
    }
}

fn raise(list: &mut ResourceList, floor: &ResourceList) {
    for (name, quantity) in floor {
        let entry = list.entry(name.clone()).or_default();
        *entry = (*entry).max(*quantity);
    }
}
