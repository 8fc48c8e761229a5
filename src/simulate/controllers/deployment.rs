//! How the Deployment controller shares replicas out among its ReplicaSets. Each keeps its own template, so an old pod
//! that is evicted in the middle of an update comes back as it was.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::TEMPLATE_HASH;
use crate::model::{Operator, Owner, Pod, Strategy, Workload, WorkloadKind};

#[derive(Clone)]
pub(super) struct ReplicaSet {
    pub workload: Arc<Workload>,
    pub desired: u32,
    /// How many of its pods are Ready, for the caller to keep up to date.
    pub available: u32,
}

#[derive(Clone, Default)]
pub(super) struct ReplicaSets {
    /// The oldest first. The last is the one that the Deployment wants, unless it is paused.
    pub all: Vec<ReplicaSet>,
    /// The replicas, and those plus the surge, that the controller last saw. Upstream keeps both in annotations.
    seen: (u32, u32),
    /// Why they may be other than they are taken to be.
    pub doubt: Option<&'static str>,
}

impl ReplicaSets {
    /// Those that `cluster` has for `deployment`, which it has yet to store. Any that the files lack are made up.
    pub fn of(cluster: &Cluster, deployment: &Workload) -> Self {
        let (catalog, namespace, owner) = (cluster.catalog(), &deployment.namespace, deployment.as_owner());
        let stored = catalog.workload(namespace, &owner).map(|stored| &**stored);
        let mut pods: BTreeMap<Owner, Vec<Arc<Pod>>> = BTreeMap::new();
        for child in catalog.children(namespace, &owner) {
            if catalog.workload(namespace, child).is_some_and(|set| set.replicas != Some(0)) {
                pods.insert(child.clone(), Vec::new());
            }
        }
        for pod in cluster.pods_of(namespace, &owner).into_iter().filter(|pod| !pod.is_terminating) {
            if let Some(set) = pod.owner.clone() {
                pods.entry(set).or_default().push(pod);
            }
        }
        let mut pods = Vec::from_iter(pods);
        pods.sort_by_key(|(_, pods)| {
            pods.iter().map(|pod| pod.start_time.unwrap_or(i64::MAX)).min().unwrap_or(i64::MAX)
        });
        let (mut sets, model) = (Self::default(), stored.unwrap_or(deployment));
        for (set, pods) in pods {
            let made_up = || {
                let revision = pods.first().and_then(|pod| pod.revision()).unwrap_or_default();
                let replicas = Some(pods.len() as u32);
                Workload { name: set.name.clone(), replicas, ..replica_set(model, revision) }
            };
            let workload = catalog.workload(namespace, &set).map_or_else(made_up, |known| Workload::clone(known));
            sets.push(Workload { digest: String::new(), ..workload });
        }
        let replicas = stored.map_or(sets.total(), |stored| stored.replicas.unwrap_or(1));
        if sets.all.is_empty() && stored.is_some() {
            sets.push(replica_set(model, "current"));
        }
        sets.seen = (replicas, replicas.saturating_add(fenceposts(model, replicas).0));
        match &mut sets.all[..] {
            [] => {}
            [only] if stored.is_some() => {
                Arc::make_mut(&mut only.workload).digest.clone_from(&model.digest);
                only.desired = replicas;
            }
            [_] => sets.doubt = Some("the files have its pods and not the template that they come from"),
            _ => sets.doubt = Some("it is in the middle of an update, whose latest pods are taken to be the new ones"),
        }
        sets
    }

    fn push(&mut self, workload: Workload) {
        self.all.push(ReplicaSet { desired: workload.replicas.unwrap_or(1), workload: workload.into(), available: 0 });
    }

    /// Makes the template of `deployment` the wanted one. A restart changes an annotation, so no ReplicaSet has it yet.
    pub fn renew(&mut self, deployment: &Workload, revision: &str, is_restart: bool) {
        for set in self.all.iter_mut().filter(|_| is_restart) {
            Arc::make_mut(&mut set.workload).digest.clear();
        }
        let is_same = |set: &ReplicaSet| !set.workload.digest.is_empty() && set.workload.digest == deployment.digest;
        match self.all.iter().position(is_same) {
            Some(position) => self.all[position..].rotate_left(1),
            None => self.push(replica_set(deployment, revision)),
        }
    }

    fn total(&self) -> u32 {
        self.all.iter().map(|set| set.desired).sum()
    }

    pub fn available(&self) -> u32 {
        self.all.iter().map(|set| set.available.min(set.desired)).sum()
    }

    /// Goes as far as the controller does before another pod is Ready.
    pub fn sync(&mut self, deployment: &Workload, replicas: u32) {
        let (surge, unavailable) = fenceposts(deployment, replicas);
        // A new number comes before a new template, so it is the old ReplicaSet that grows.
        if replicas != self.seen.0 {
            self.scale(deployment, replicas, surge);
        }
        self.seen = (replicas, replicas.saturating_add(surge));
        while !deployment.is_suspended && self.roll(replicas, surge, unavailable, deployment.strategy) {}
    }

    /// Upstream's `scale`.
    fn scale(&mut self, deployment: &Workload, replicas: u32, surge: u32) {
        let mut active = Vec::from_iter((0..self.all.len()).filter(|&index| self.all[index].desired > 0));
        if active.len() <= 1 {
            if let Some(index) = active.pop().or(self.all.len().checked_sub(1)) {
                self.all[index].desired = replicas;
            }
            return;
        } else if deployment.strategy == Strategy::Replace {
            return;
        }
        let allowed = if replicas > 0 { replicas.saturating_add(surge) } else { 0 };
        let mut left = i64::from(allowed) - i64::from(self.total());
        let grows = left > 0;
        if grows {
            active.reverse();
        }
        active.sort_by_key(|&index| Reverse(self.all[index].desired));
        for &index in &active {
            let size = &mut self.all[index].desired;
            let share = (f64::from(*size) * f64::from(allowed) / f64::from(self.seen.1.max(1))).round() as i64;
            let wanted = share - i64::from(*size);
            let change = if left == 0 {
                0
            } else if grows {
                wanted.min(left)
            } else {
                wanted.max(left)
            };
            (*size, left) = ((i64::from(*size) + change) as u32, left - change);
        }
        let largest = &mut self.all[active[0]].desired;
        *largest = (i64::from(*largest) + left).max(0) as u32;
    }

    /// One turn of upstream's `rolloutRolling` or `rolloutRecreate`. Returns whether it changed anything.
    fn roll(&mut self, replicas: u32, surge: u32, unavailable: u32, strategy: Strategy) -> bool {
        let (total, available, least) = (self.total(), self.available(), replicas.saturating_sub(unavailable));
        let Some((new, old)) = self.all.split_last_mut() else { return false };
        if strategy == Strategy::Replace {
            for set in old.iter_mut() {
                set.desired = 0;
            }
            new.desired = replicas;
            return false;
        }
        let grown = replicas.min(new.desired.saturating_add(replicas.saturating_add(surge).saturating_sub(total)));
        if grown != new.desired {
            new.desired = grown;
            return true;
        }
        let mut unready = total.saturating_sub(least).saturating_sub(new.desired.saturating_sub(new.available));
        if unready == 0 {
            return false;
        }
        // Pods that are not Ready go first, and then as many of the others as can be spared.
        for set in old.iter_mut() {
            let fewer = unready.min(set.desired.saturating_sub(set.available));
            (set.desired, unready) = (set.desired - fewer, unready - fewer);
        }
        let mut spare = available.saturating_sub(least);
        for set in old.iter_mut() {
            let fewer = spare.min(set.desired);
            (set.desired, spare) = (set.desired - fewer, spare - fewer);
        }
        self.total() != total
    }
}

/// The surge and the number that may be unavailable, as upstream's `ResolveFenceposts` has them.
fn fenceposts(deployment: &Workload, replicas: u32) -> (u32, u32) {
    match deployment.strategy {
        Strategy::Replace => (0, replicas),
        Strategy::Rolling { max_surge, max_unavailable } => {
            let surge = max_surge.rounded_up(replicas);
            (surge, max_unavailable.rounded_down(replicas).max(u32::from(surge == 0)))
        }
    }
}

/// An empty ReplicaSet for the template that `deployment` has.
fn replica_set(deployment: &Workload, revision: &str) -> Workload {
    let mut set = Workload {
        kind: WorkloadKind::ReplicaSet,
        name: format!("{}-{revision}", deployment.name).into(),
        owner: Some(Owner { kind: Kind::Deployment.as_str().into(), name: deployment.name.clone() }),
        replicas: Some(0),
        strategy: Strategy::Replace,
        is_suspended: false,
        ..deployment.clone()
    };
    set.template.labels.insert(TEMPLATE_HASH.to_owned(), revision.to_owned());
    if let Some(selector) = &mut set.selector {
        selector.require_own(&[TEMPLATE_HASH.to_owned()], &Operator::In, &set.template.labels);
    }
    set
}
