//! NodeVolumeLimits: a node attaches no more volumes of a driver than its CSINode allows.

use super::filter::{
    Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Impact, NodeInfo, Prepare, Reason, Refused,
};
use crate::index::{Cluster, Coverage, NodeVolumes, Slot, SlotSet, volume_id};
use crate::kinds::{CsiDriver, Kind};
use crate::model::words::count;
use crate::model::{Feature, Name, NotChecked, Pod, Rule, VolumeId};
use crate::place::Rules;

#[derive(Clone, Debug)]
pub struct NodeVolumeLimits {
    drivers: Vec<Driver>,
}

/// The pod's volumes of one driver.
#[derive(Clone, Debug)]
struct Driver {
    name: Name,
    /// Those that another pod on the node may have too.
    shared: Vec<VolumeId>,
    /// How many each replica has its own of.
    own: i64,
    counts_attachments: bool,
    full: SlotSet,
}

impl Driver {
    fn free(&self, node: &NodeVolumes) -> Option<i64> {
        if self.counts_attachments { node.free(&self.name) } else { node.free_of_pods(&self.name) }
    }

    /// A volume that is attached for no pod counts twice, as it does upstream.
    fn is_refused_by(&self, node: &NodeVolumes) -> bool {
        let new = self.own + self.shared.iter().filter(|volume| !node.is_in_a_pod(volume)).count() as i64;
        new > 0 && self.free(node).is_some_and(|free| free < new)
    }
}

impl Filter for NodeVolumeLimits {
    /// A position in `drivers`.
    type Part = usize;
    /// The driver.
    type Cause = Name;

    const PLUGIN: &'static str = "NodeVolumeLimits";
    const DEPENDS_ON: DependsOn = DependsOn::Pods;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        if !prepare.attempt.is_scheduled() {
            return None;
        }
        let (attachments, mut drivers) = (cluster.attachments(), drivers(cluster, pod));
        drivers.retain(|driver| attachments.has_limits_for(&driver.name));
        for driver in &mut drivers {
            driver.full = attachments.short_of(&driver.name, driver.own + driver.shared.len() as i64);
            if driver.shared.is_empty() && driver.counts_attachments {
                continue;
            }
            for slot in driver.full.clone().iter() {
                let Some(node) = attachments.node(slot) else { continue };
                let may_differ =
                    !driver.counts_attachments || driver.shared.iter().any(|volume| node.is_in_a_pod(volume));
                if may_differ && !driver.is_refused_by(node) {
                    driver.full.remove(slot);
                }
            }
        }
        (!drivers.is_empty()).then_some(Self { drivers })
    }

    fn refusals(&self) -> impl Iterator<Item = (usize, Refused<'_>)> {
        self.drivers.iter().map(|driver| Refused::Inside(&driver.full)).enumerate()
    }

    fn reason(&self, _: Attempt<'_>, _: usize) -> Reason {
        Reason::nodes("node(s) exceed max volume count")
    }

    fn causes(&self, _: Attempt<'_>, part: usize, _: Slot, causes: &mut Vec<Name>) {
        causes.push(self.drivers[part].name.clone());
    }

    fn describe(&self, Attempt { cluster, .. }: Attempt<'_>, driver: &Name, slots: &[Slot]) -> Description {
        let nodes = || slots.iter().filter_map(|&slot| cluster.attachments().node(slot));
        let limit = count(nodes().filter_map(|node| node.limit(driver)).max().unwrap_or(0), "volume");
        let own = self.drivers.iter().find(|listed| listed.name == *driver);
        let free = nodes().filter_map(|node| own?.free(node)).max().unwrap_or(0).max(0);
        Description::keyed(driver, format!("attaches at most {limit} of {driver}, and has room for {free} more"))
    }

    fn distance(_: &Name) -> u32 {
        3
    }

    fn not_checked(attempt @ Attempt { cluster, pod, rules }: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if rules == Rules::Node {
            return;
        }
        for Driver { name, .. } in drivers(cluster, pod) {
            if cluster.catalog().get::<CsiDriver>("", &name).is_some_and(|driver| driver.must_be_installed) {
                let message =
                    format!("CSIDriver {name} has preventPodSchedulingIfMissing, so nodes that lack it may be refused");
                not_checked.push(NotChecked::new(Rule::NodeVolumeLimits, message));
            }
            let why = if !cluster.attachments().has_limits_for(&name) {
                why_limits_unknown(cluster)
            } else if !attempt.is_scheduled() {
                Some("the pod names its node, so no scheduler checks".to_owned())
            } else {
                let counted = [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::VolumeAttachment];
                cluster.why_unknown(Kind::Pod).or_else(|| counted.iter().find_map(|&kind| cluster.why_withheld(kind)))
            };
            if let Some(why) = why {
                let message = format!("nodes may limit how many {name} volumes they attach: {why}");
                not_checked.push(NotChecked::new(Rule::NodeVolumeLimits, message));
            }
        }
    }

    fn add(&mut self, _: Attempt<'_>, node: NodeInfo<'_>, pod: &Pod) -> Impact {
        if pod.spec.has_storage() && self.judge(node) { Impact::ClosesItsNode } else { Impact::None }
    }

    fn remove(&mut self, _: Attempt<'_>, node: NodeInfo<'_>, _: &[&Pod]) {
        self.judge(node);
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        Vec::new()
    }

    fn capacity(&self, Attempt { cluster, .. }: Attempt<'_>, slot: Slot) -> Option<u64> {
        let node = cluster.attachments().node(slot)?;
        let times = |driver: &Driver| {
            let shared = driver.shared.iter().filter(|volume| !node.is_in_a_pod(volume)).count() as i64;
            (driver.free(node)? - shared).max(0).checked_div(driver.own)
        };
        self.drivers.iter().filter_map(times).min().map(|times| times as u64)
    }

    fn is_related_to(&self, Attempt { cluster, .. }: Attempt<'_>, earlier: &EarlierPods) -> bool {
        let could_fill = |driver: &Driver| {
            let most = (earlier.volumes as i64).saturating_add(driver.own + driver.shared.len() as i64);
            !cluster.attachments().short_of(&driver.name, most).is_empty()
        };
        earlier.volumes > 0 && self.drivers.iter().any(could_fill)
    }
}

impl NodeVolumeLimits {
    /// Judges one node afresh, and returns whether it refuses.
    fn judge(&mut self, node: NodeInfo<'_>) -> bool {
        let Some(counted) = node.cluster.attachments().node(node.slot) else { return false };
        let recounted = (!node.absent.is_empty() || !node.nominees.is_empty())
            .then(|| counted.with_pods(node.cluster.catalog(), node.pods_on(node.slot)));
        let mut refuses = false;
        for driver in &mut self.drivers {
            if driver.is_refused_by(recounted.as_ref().unwrap_or(counted)) {
                driver.full.insert(node.slot);
                refuses = true;
            } else {
                driver.full.remove(node.slot);
            }
        }
        refuses
    }
}

fn drivers(cluster: &Cluster, pod: &Pod) -> Vec<Driver> {
    let mut drivers: Vec<Driver> = Vec::new();
    let counts_attachments = cluster.release().has(Feature::CountsVolumeAttachments);
    for volume in &pod.spec.volumes {
        let Some(id) = volume_id(cluster.catalog(), pod, volume) else { continue };
        let position = drivers.iter().position(|driver| driver.name == id.driver).unwrap_or_else(|| {
            drivers.push(Driver {
                name: id.driver.clone(),
                shared: Vec::new(),
                own: 0,
                counts_attachments,
                full: SlotSet::default(),
            });
            drivers.len() - 1
        });
        if volume.template().is_some() {
            drivers[position].own += 1;
        } else if !drivers[position].shared.contains(&id) {
            drivers[position].shared.push(id);
        }
    }
    drivers
}

/// Files that hold StorageClasses were saved with storage in mind, so having no CSINode means that there is none.
fn why_limits_unknown(cluster: &Cluster) -> Option<String> {
    match cluster.coverage(Kind::StorageClass) {
        Coverage::Listed => cluster.why_withheld(Kind::CSINode),
        _ => cluster.why_unknown(Kind::CSINode),
    }
}
