//! Which revision a StatefulSet or a DaemonSet wants. Berth cannot compute the controllers' hashes, so it infers them.

use std::sync::Arc;

use crate::model::{Name, Pod, Workload};
use crate::simulate::workloads::Revision;

/// Why a workload's pods are to be replaced, with a hash for the new revision.
#[derive(Clone)]
pub enum Renewal {
    Template(Name),
    Restart(Name),
}

#[derive(Clone)]
pub(super) struct Revisions {
    pub latest: Revision,
    /// The one that the update started from.
    pub previous: Option<Revision>,
    /// The hash that a pod is taken to have if a file leaves its label out.
    unlabelled: Name,
    /// Why they may be other than they are taken to be.
    pub doubt: Option<&'static str>,
}

impl Revisions {
    pub fn only(workload: Arc<Workload>, hash: &str) -> Self {
        let latest = Revision { owner: workload.as_owner(), workload, hash: hash.into() };
        Self { unlabelled: latest.hash.clone(), latest, previous: None, doubt: None }
    }

    /// For a workload as the cluster has it, with these pods.
    pub fn of(stored: Arc<Workload>, pods: &[Arc<Pod>]) -> Self {
        let labelled = Vec::from_iter(pods.iter().filter(|pod| !pod.is_terminating && pod.revision().is_some()));
        let is_mixed = labelled.iter().any(|pod| pod.revision() != labelled[0].revision());
        let alike = Vec::from_iter(labelled.iter().filter(|pod| resembles(pod, &stored)));
        let newest = alike.iter().copied().max_by_key(|pod| pod.created).or(labelled.first().filter(|_| !is_mixed));
        let hash = stored.revision.as_deref().or(newest.and_then(|pod| pod.revision())).unwrap_or("current");
        let mut revisions = Self::only(Arc::clone(&stored), hash);
        if stored.revision.is_none() && alike.iter().any(|pod| pod.revision() != Some(hash)) {
            revisions.doubt = Some("it is in the middle of an update, whose latest pods are taken to be the new ones");
        }
        revisions
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        pod.revision().unwrap_or(&self.unlabelled) != self.latest.hash
    }

    /// Makes the template of `workload` the wanted one.
    pub fn renew(&mut self, workload: Arc<Workload>, renewal: Renewal, pods: &[Arc<Pod>]) {
        let outdated = Vec::from_iter(pods.iter().filter(|pod| !pod.is_terminating && self.is_outdated(pod)));
        let is_rolled_back = |pod: &&&Arc<Pod>| resembles(pod, &workload) && !resembles(pod, &self.latest.workload);
        // Below a partition, pods are made from the revision that the first of several updates started from.
        let keeps_old_revision = workload.rolling_update.as_ref().is_some_and(|update| update.partition != Some(0));
        self.doubt = None;
        let hash = match (renewal, &self.previous) {
            (Renewal::Template(_), Some(previous)) if previous.workload.digest == workload.digest => {
                previous.hash.clone()
            }
            (Renewal::Template(_), None)
                if let Some(hash) = outdated.iter().find(is_rolled_back).and_then(|pod| pod.revision()) =>
            {
                self.doubt = Some("it is in the middle of an update, which this template is taken to roll back");
                hash.into()
            }
            (Renewal::Template(hash) | Renewal::Restart(hash), _) => hash,
        };
        if self.previous.is_none() && !outdated.is_empty() && keeps_old_revision {
            self.doubt = Some("it is in the middle of an update, and the template that it started from is not known");
        }
        let latest = Revision { owner: workload.as_owner(), workload, hash };
        let replaced = std::mem::replace(&mut self.latest, latest);
        self.previous = self.previous.take().or(Some(replaced)).filter(|previous| previous.hash != self.latest.hash);
    }
}

/// Whether `pod` may have been made from the template of `workload`. Admission may have added to it.
fn resembles(pod: &Pod, workload: &Workload) -> bool {
    let (made, template) = (&pod.spec, &workload.template.spec);
    let selector = &made.steering.node_selector;
    template.steering.node_selector.iter().all(|wanted| selector.iter().any(|entry| entry == wanted))
        && template.containers.iter().all(|wanted| {
            made.containers.iter().any(|container| {
                let requests = &container.resources.requests;
                (&container.name, container.image) == (&wanted.name, wanted.image)
                    && wanted.resources.requests.iter().all(|(resource, amount)| requests.get(resource) == Some(amount))
            })
        })
}
