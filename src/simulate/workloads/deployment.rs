//! The Deployment controller, which shares replicas out among its ReplicaSets. Each keeps its own template, so an old
//! pod that is evicted in the middle of an update comes back as it was.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::controller::{Action, Controller, Revision, Status};
use super::pods::{Age, Pods, State};
use super::replica_set::ReplicaSet;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::TEMPLATE_HASH;
use crate::model::{Name, Operator, Owner, Pod, Strategy, Workload, WorkloadKind};

/// A pod's group is the position of its ReplicaSet.
#[derive(Clone)]
pub struct Deployment {
    /// With its `replicas` given.
    workload: Arc<Workload>,
    /// The oldest first.
    sets: Vec<ReplicaSet>,
    /// The set that has the Deployment's template.
    newest: usize,
    /// The replicas, and those plus the surge, that the controller last saw. Upstream keeps both in annotations.
    seen: (u32, u32),
    /// Why the sets may be other than they are taken to be.
    pub doubt: Option<&'static str>,
}

impl Deployment {
    /// With one ReplicaSet, which wants all the replicas.
    pub fn of_one_set(workload: Arc<Workload>, hash: &str) -> Self {
        let replicas = workload.replicas.unwrap_or(1);
        let sets = vec![ReplicaSet { revision: revision(&workload, hash), replicas }];
        Self { seen: seen(&workload), workload, sets, newest: 0, doubt: None }
    }

    /// As `cluster` has it, which has yet to store `workload`. ReplicaSets that the files lack are made up.
    pub fn in_cluster(cluster: &Cluster, workload: Arc<Workload>) -> Self {
        let stored = cluster.stored(&workload);
        let model = stored.unwrap_or(&workload);
        let mut sets = replica_sets(cluster, model);
        let active = Vec::from_iter((0..sets.len()).filter(|&group| sets[group].replicas > 0));
        let has_template = |group: &usize| sets[*group].revision.workload.template.spec == model.template.spec;
        let candidates = Vec::from_iter(active.iter().copied().filter(has_template));
        let mut doubt = None;
        if stored.is_none() && !active.is_empty() {
            doubt = Some("the files have its pods and not the template that they come from");
        } else if candidates.len() > 1 {
            doubt = Some("it is in the middle of an update, whose latest pods are taken to be the new ones");
        }
        let newest = candidates.last().copied().unwrap_or(sets.len());
        if candidates.is_empty() {
            sets.push(ReplicaSet { revision: revision(model, "current"), replicas: 0 });
        } else if stored.is_some() {
            Arc::make_mut(&mut sets[newest].revision.workload).digest.clone_from(&model.digest);
        }
        if stored.is_some() && (active == [newest] || (active.is_empty() && model.is_suspended)) {
            sets[newest].replicas = model.replicas.unwrap_or(1);
        }
        let total = sets.iter().map(|set| set.replicas).sum();
        let seen = if stored.is_some() { seen(model) } else { (total, total) };
        Self { workload, sets, newest, seen, doubt }
    }

    pub fn with_spec(self, workload: Arc<Workload>) -> Self {
        Self { workload, ..self }
    }

    /// Makes the template of `workload` the wanted one. A restart changes an annotation, so no ReplicaSet has it yet.
    pub fn renew(&mut self, hash: &str, is_restart: bool) {
        if self.workload.is_suspended {
            self.doubt = Some("it is paused, and the update that it would resume is not followed");
            return;
        }
        let earlier = if is_restart { None } else { self.set_with_template() };
        if is_restart {
            for set in &mut self.sets {
                Arc::make_mut(&mut set.revision.workload).digest.clear();
            }
        }
        self.newest = earlier.unwrap_or(self.sets.len());
        if earlier.is_none() {
            self.sets.push(ReplicaSet { revision: revision(&self.workload, hash), replicas: 0 });
        }
    }

    /// The ReplicaSet that an apply rolls back to. One that was read has no digest, and is known only by its pod spec.
    fn set_with_template(&mut self) -> Option<usize> {
        let (wanted, templates) = (&self.workload, || self.sets.iter().map(|set| &set.revision.workload));
        if let Some(group) = templates().position(|known| !known.digest.is_empty() && known.digest == wanted.digest) {
            return Some(group);
        }
        if self.sets[self.newest].revision.workload.template.spec == wanted.template.spec {
            return None;
        }
        let group =
            templates().position(|known| known.digest.is_empty() && known.template.spec == wanted.template.spec)?;
        self.doubt = Some("it is in the middle of an update, which this template is taken to roll back");
        Some(group)
    }

    pub fn newest_group(&self) -> u32 {
        self.newest as u32
    }

    pub fn group_of(&self, pod: &Pod) -> u32 {
        self.sets.iter().position(|set| pod.owner.as_ref() == Some(&set.revision.owner)).unwrap_or(0) as u32
    }

    /// Its ReplicaSets as the API server would hold them.
    pub fn objects(&self) -> impl Iterator<Item = Workload> {
        self.sets.iter().map(|ReplicaSet { revision, replicas }| {
            let mut set = Workload { replicas: Some(*replicas), ..Workload::clone(&revision.workload) };
            if set.kind == WorkloadKind::Deployment {
                set.owner = Some(set.as_owner());
                (set.kind, set.name) = (WorkloadKind::ReplicaSet, revision.owner.name.clone());
                (set.strategy, set.is_suspended) = (Strategy::Replace, false);
                set.template.labels.insert(TEMPLATE_HASH.to_owned(), revision.hash.to_string());
                if let Some(selector) = &mut set.selector {
                    selector.require_own(&[TEMPLATE_HASH.to_owned()], &Operator::In, &set.template.labels);
                }
            }
            set
        })
    }

    /// The surge and the number that may be unavailable, as upstream's ResolveFenceposts has them.
    pub fn fenceposts(workload: &Workload) -> (u32, u32) {
        let replicas = workload.replicas.unwrap_or(1);
        match workload.strategy {
            Strategy::Replace => (0, replicas),
            Strategy::Rolling { max_surge, max_unavailable } => {
                let surge = max_surge.rounded_up(replicas);
                (surge, max_unavailable.rounded_down(replicas).max(u32::from(surge == 0)))
            }
        }
    }

    fn replicas(&self) -> u32 {
        self.workload.replicas.unwrap_or(1)
    }

    fn total(&self) -> u32 {
        self.sets.iter().map(|set| set.replicas).sum()
    }

    fn old_groups(&self) -> impl Iterator<Item = usize> + use<> {
        let newest = self.newest;
        (0..self.sets.len()).filter(move |&group| group != newest)
    }

    fn available(&self, pods: &Pods, group: usize) -> u32 {
        pods.count(Age::Latest, &[State::Ready], group as u32).min(self.sets[group].replicas)
    }

    /// Upstream's `scale`.
    fn scale(&mut self) {
        let (replicas, with_surge) = seen(&self.workload);
        let mut active = Vec::from_iter((0..self.sets.len()).filter(|&group| self.sets[group].replicas > 0));
        if active.len() <= 1 {
            // With no active set, the strategy decides when the new one may grow.
            if let Some(group) = active.pop().or(self.workload.is_suspended.then_some(self.newest)) {
                self.sets[group].replicas = replicas;
            }
            return;
        } else if self.workload.strategy == Strategy::Replace {
            return;
        }
        let allowed = if replicas > 0 { with_surge } else { 0 };
        let mut left = i64::from(allowed) - i64::from(self.total());
        let grows = left > 0;
        if grows {
            active.reverse();
        }
        active.sort_by_key(|&group| Reverse(self.sets[group].replicas));
        for &group in &active {
            let size = i64::from(self.sets[group].replicas);
            let share = (size as f64 * f64::from(allowed) / f64::from(self.seen.1.max(1))).round() as i64;
            let change = if left == 0 {
                0
            } else if grows {
                left.min(share - size)
            } else {
                left.max(share - size)
            };
            self.sets[group].replicas = (size + change) as u32;
            left -= change;
        }
        let largest = &mut self.sets[active[0]].replicas;
        *largest = (i64::from(*largest) + left).max(0) as u32;
    }

    /// Upstream's rolloutRecreate, which also waits for old pods that are Terminating.
    fn recreate(&mut self, pods: &Pods) {
        for group in self.old_groups() {
            self.sets[group].replicas = 0;
        }
        if !self.old_groups().any(|group| pods.has(State::ALL, group as u32)) {
            self.sets[self.newest].replicas = self.replicas();
        }
    }

    /// One turn of upstream's rolloutRolling. Returns whether it changed anything.
    fn roll(&mut self, pods: &Pods) -> bool {
        let (surge, unavailable) = Self::fenceposts(&self.workload);
        let (replicas, total, new) = (self.replicas(), self.total(), self.sets[self.newest].replicas);
        let grown = replicas.min(new.saturating_add(replicas.saturating_add(surge).saturating_sub(total)));
        if grown != new {
            self.sets[self.newest].replicas = grown;
            return true;
        }
        let least = replicas.saturating_sub(unavailable);
        let mut unready = total.saturating_sub(least).saturating_sub(new - self.available(pods, self.newest));
        if unready == 0 {
            return false;
        }
        // Pods that are not Ready go first, and then as many of the others as can be spared.
        let mut spare =
            (0..self.sets.len()).map(|group| self.available(pods, group)).sum::<u32>().saturating_sub(least);
        for group in self.old_groups() {
            let fewer = unready.min(self.sets[group].replicas - self.available(pods, group));
            self.sets[group].replicas -= fewer;
            unready -= fewer;
        }
        for group in self.old_groups() {
            let fewer = spare.min(self.sets[group].replicas);
            self.sets[group].replicas -= fewer;
            spare -= fewer;
        }
        self.total() != total
    }
}

impl Controller for Deployment {
    fn sync(&mut self, pods: &Pods) -> Vec<Action> {
        // A new number comes before a new template, so it is the old ReplicaSet that grows.
        if self.replicas() != self.seen.0 {
            self.scale();
        }
        self.seen = seen(&self.workload);
        match self.workload.strategy {
            _ if self.workload.is_suspended => {}
            Strategy::Replace => self.recreate(pods),
            Strategy::Rolling { .. } => while self.roll(pods) {},
        }
        self.sets.iter().zip(0..).filter_map(|(set, group)| set.manage(pods, group)).collect()
    }

    fn status(&self, pods: &Pods) -> Status {
        let old = pods.total(State::ACTIVE) - pods.count(Age::Latest, State::ACTIVE, self.newest as u32);
        Status {
            replicas: self.replicas(),
            missing: self.replicas().saturating_sub(pods.total(State::RUNNING)),
            outdated: if self.workload.is_suspended { 0 } else { old },
        }
    }
}

fn seen(workload: &Workload) -> (u32, u32) {
    let replicas = workload.replicas.unwrap_or(1);
    (replicas, replicas.saturating_add(Deployment::fenceposts(workload).0))
}

fn revision(workload: &Arc<Workload>, hash: &str) -> Revision {
    let name = format!("{}-{hash}", workload.name).into();
    let owner = Owner { kind: Name::new_static(Kind::ReplicaSet.as_str()), name };
    Revision { workload: Arc::clone(workload), hash: hash.into(), owner }
}

/// The ReplicaSets of `deployment` that want pods or have some, the oldest first.
fn replica_sets(cluster: &Cluster, deployment: &Arc<Workload>) -> Vec<ReplicaSet> {
    let (catalog, namespace) = (cluster.catalog(), &deployment.namespace);
    let mut by_owner: BTreeMap<Owner, Vec<Arc<Pod>>> = BTreeMap::new();
    for child in catalog.children(namespace, &deployment.as_owner()) {
        if catalog.workload(namespace, child).is_some_and(|set| set.replicas != Some(0)) {
            by_owner.insert(child.clone(), Vec::new());
        }
    }
    for pod in cluster.pods_of(namespace, &deployment.as_owner()) {
        if let Some(owner) = pod.owner.clone() {
            by_owner.entry(owner).or_default().push(pod);
        }
    }
    let first_creation = |pods: &[Arc<Pod>]| {
        let times = pods.iter().filter_map(|pod| pod.created.map(i64::from).or(pod.start_time));
        times.min().unwrap_or(i64::MAX)
    };
    let mut by_age = Vec::from_iter(by_owner);
    by_age.sort_by_cached_key(|(_, pods)| first_creation(pods));
    let mut sets = Vec::new();
    for (owner, pods) in by_age {
        let known = catalog.workload(namespace, &owner);
        let active = pods.iter().filter(|pod| !pod.is_terminating).count() as u32;
        let replicas = known.map_or(active, |known| known.replicas.unwrap_or(1));
        let workload = Workload { digest: String::new(), ..Workload::clone(known.unwrap_or(deployment)) }.into();
        let hash = pods.first().and_then(|pod| pod.revision()).unwrap_or_default().into();
        sets.push(ReplicaSet { revision: Revision { workload, hash, owner }, replicas });
    }
    sets
}
