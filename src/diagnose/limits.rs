//! What keeps replicas from running that the scheduler does not see: admission, a disk, an autoscaler's maximum.

use super::findings::{Code, Finding, Remark};
use crate::admit::Injected;
use crate::index::Cluster;
use crate::model::words::count;
use crate::place::volumes::SharedDisk;
use crate::simulate::controllers::horizontal_pod_autoscaler::{Limit, Shortfall};
use crate::simulate::unmade::{Cause, Unmade};

pub fn disk(cluster: &Cluster, disk: &SharedDisk) -> String {
    let node = &cluster.nodes().node(disk.node).name;
    format!(
        "claim {} is a ReadWriteOnce disk that a pod on {node} holds, so a pod on any other node never starts",
        disk.claim
    )
}

/// What stops the next replica.
pub fn limit(cluster: &Cluster, limit: &Limit) -> String {
    match limit {
        Limit::Quota(problem) => format!("is refused ({problem})"),
        Limit::NoNode(diagnosis) => format!("has no node ({diagnosis})"),
        Limit::Disk(shared) => format!("may go to another node than its disk ({})", disk(cluster, shared)),
    }
}

pub fn shortfall(cluster: &Cluster, Shortfall { autoscaler, max, reached, limit: why }: &Shortfall) -> Remark {
    let (kind, name) = (&autoscaler.kind, &autoscaler.name);
    let message = format!(
        "{kind} {name} allows {}, and about {reached} would run: the next {}",
        count(*max, "replica"),
        limit(cluster, why)
    );
    Remark::new(Code::AutoscalerMaximum, "", message)
}

pub fn injected(injected: &Injected) -> String {
    format!(
        "its running pods have more than their template, as a webhook would add, and new ones are taken to get it too: {}",
        injected.summary()
    )
}

/// `None` where nothing shows why.
pub fn unmade(unmade: &Unmade) -> Option<Finding> {
    let cause = match unmade.cause.as_ref()? {
        Cause::Refused(problem) => format!("the API server refuses them: {problem}"),
        Cause::Reported(message) if message.is_empty() => {
            "the controller reports ReplicaFailure, whose message kubectl describe shows".to_owned()
        }
        Cause::Reported(message) => format!("the controller reports: {message}"),
    };
    let object = format!("{}/{}/{}", unmade.workload.kind, unmade.namespace, unmade.workload.name);
    Some(Code::PodsNotCreated.about(object, format!("{} never made, since {cause}", count(unmade.missing, "pod"))))
}
