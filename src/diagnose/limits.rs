//! What keeps replicas from running that the scheduler does not see: admission, a disk, an autoscaler's maximum.

use super::findings::{Code, Remark};
use super::misses::nearest_miss;
use crate::admit::Injected;
use crate::index::Cluster;
use crate::model::words::count;
use crate::place::volumes::SharedDisk;
use crate::simulate::horizontal_pod_autoscaler::Shortfall;
use crate::simulate::{Limit, Phase, Stuck};

pub fn disk(cluster: &Cluster, disk: &SharedDisk) -> String {
    let node = cluster.nodes().name(disk.node);
    format!(
        "claim {} is a ReadWriteOnce disk that a pod on {node} holds, so a pod on any other node never starts",
        disk.claim
    )
}

/// What stops the next pod, as the rest of a sentence about that pod.
pub fn limit(Stuck { cluster, limit }: &Stuck) -> String {
    match limit {
        Limit::Refused(problem) => format!("is refused ({problem})"),
        Limit::NoNode(fit) => format!("has no node ({})", nearest_miss(cluster, fit)),
        Limit::Disk(shared) => format!("may go to another node than its disk ({})", disk(cluster, shared)),
        Limit::Awaits { member, is_outdated } => {
            let node = member.slot.map_or("", |slot| cluster.nodes().name(slot));
            let state = match member.phase {
                Phase::Terminating => format!("stays Terminating while its node {node} is unreachable"),
                _ if cluster.is_on_unreachable_node(&member.pod) => format!("is on the unreachable node {node}"),
                Phase::Pending if *is_outdated => "is Pending with an earlier template".to_owned(),
                Phase::Pending => "is Pending".to_owned(),
                _ if let Some(failure) = member.pod.failure => format!("fails with {}", failure.into_str()),
                _ if !member.pod.has_started && !member.pod.is_simulated() => {
                    "has a node, and has not started".to_owned()
                }
                _ => "is not Ready".to_owned(),
            };
            format!("waits for {}, which {state}", member.name())
        }
    }
}

/// What ends a controller's wait for one of its pods.
pub fn end_of_wait(Stuck { cluster, limit }: &Stuck) -> Option<String> {
    let Limit::Awaits { member, is_outdated } = limit else { return None };
    let (name, namespace) = (member.name(), &member.pod.namespace);
    if cluster.is_on_unreachable_node(&member.pod) {
        return Some(format!("bring {} back, or delete that Node once its machine is off", member.pod.node.as_ref()?));
    }
    let command = shlex::try_join(["kubectl", "delete", "pod", name, "-n", namespace]).ok()?;
    is_outdated.then(|| format!("once this is applied, run {command}, so that it is made from the new template"))
}

pub fn shortfall(Shortfall { autoscaler, max, reached, stuck }: &Shortfall) -> Remark {
    let (kind, name, allowed) = (&autoscaler.kind, &autoscaler.name, count(*max, "replica"));
    let message = format!("{kind} {name} allows {allowed}, and about {reached} would run: the next {}", limit(stuck));
    Remark::new(Code::AutoscalerMaximum, "", message)
}

pub fn injected(injected: &Injected) -> String {
    format!(
        "its running pods have more than their template, as a webhook would add, and new ones are taken to get it too: {}",
        injected.summary()
    )
}
