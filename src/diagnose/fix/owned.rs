//! Fixes for what runs in a cluster. Each is for the object that a user owns, and has the command that applies it.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::edits::Draft;
use super::harm::Untouchable;
use super::kubectl::{self, Patch};
use super::merge_patch;
use super::remedy::ObjectPatch;
use super::subject::{Applier, Evaluation, Subject};
use crate::api::latest::{Fix, Target};
use crate::diagnose::misses::{Miss, misses};
use crate::diagnose::pools::Pools;
use crate::diagnose::stalls::{Stall, stall};
use crate::index::Cluster;
use crate::kinds::{self, Kind};
use crate::manifest::Tree;
use crate::model::well_known::JOB_UID_LABELS;
use crate::model::words::{count, listing};
use crate::model::{Name, Owner, Pod, Problem, Toleration, Workload, WorkloadKind};
use crate::simulate::rollout::{Update, place};
use crate::simulate::workloads::Deployed;
use crate::simulate::workloads::successor::{self, Successor};
use crate::simulate::{Branch, Cancelled, Order, not_running};

/// The digest of a template that a fix has changed.
const CHANGED: &str = "changed";
/// Admission and the DaemonSet controller add tolerations of these taints to each pod.
const ADDED_TOLERATIONS: &str = "node.kubernetes.io/";

pub struct Owned<'a> {
    branch: &'a Branch<'a>,
    pools: &'a Pools,
    target: Target,
    /// That of the target, or `Pod` where an operator makes the pods itself.
    kind: WorkloadKind,
    /// Its placement fields, in the shape of `kind`.
    object: Json,
    source: Source,
    /// Those that are not on their way out.
    pods: Vec<Arc<Pod>>,
    /// The operator's resource that decides what the target is like.
    operator: Option<Owner>,
}

/// What shows the pods that the target makes.
enum Source {
    Template(Arc<Workload>),
    /// A bare pod, or one whose controller is not known.
    Pod(Arc<Pod>),
}

impl<'a> Owned<'a> {
    /// `cluster` has the workloads, which a `branch` for the node rules lacks. `pod` is one of the workload's, if it has any.
    pub fn new(
        cluster: &Cluster,
        branch: &'a Branch<'a>,
        pools: &'a Pools,
        owner: &Owner,
        pod: &Arc<Pod>,
    ) -> Option<Self> {
        let stored = not_running::stored(cluster, &pod.namespace, owner);
        let built_in = WorkloadKind::built_in("", &owner.kind);
        let operator =
            if built_in.is_some() { stored.and_then(|stored| stored.owner.clone()) } else { Some(owner.clone()) };
        let kind = built_in.unwrap_or(WorkloadKind::Pod);
        let (object, source) = match stored.and_then(|stored| Some((stored, stored.status.as_ref()?.written.as_ref()?)))
        {
            Some((stored, written)) => (serde_json::from_str(written).ok()?, Source::Template(Arc::clone(stored))),
            None => (as_template(pod, &kind)?, Source::Pod(Arc::clone(pod))),
        };
        let mut pods = cluster.pods_of(&pod.namespace, owner);
        pods.retain(|pod| !pod.is_terminating);
        let named = operator.as_ref().unwrap_or(owner);
        let target = Target::new(&named.kind, &pod.namespace, &named.name);
        Some(Self { branch, pools, target, kind, object, source, pods, operator })
    }

    /// Whether `pod` comes from the template that the object has now, as far as steering and size go.
    pub fn makes(&self, pod: &Pod) -> bool {
        self.pod_from(&self.object).is_some_and(|next| is_like(&next, pod))
    }

    /// Lends it as something to fix.
    pub fn with_subject<T>(&self, visit: impl FnOnce(&Subject<'_>) -> T) -> T {
        let cluster = self.branch.cluster();
        let (untouchable, replicas) = match &self.source {
            Source::Template(workload) if workload.kind == WorkloadKind::DaemonSet => {
                (Untouchable::of_workload(workload), not_running::wanted(cluster, workload))
            }
            Source::Template(_) => {
                let workload = self.edited(&self.object);
                (
                    workload.as_ref().map(Untouchable::of_workload).unwrap_or_default(),
                    workload.map_or(1, |workload| Deployed::of(cluster, &workload).replicas),
                )
            }
            Source::Pod(pod) => (Untouchable::of_pod(cluster, pod), 1),
        };
        visit(&Subject {
            object: self.object.clone(),
            kind: &self.kind,
            resource: None,
            target: self.target.clone(),
            applier: Some(self),
            untouchable,
            is_rendered: false,
            branch: self.branch,
            pools: self.pools,
            replicas,
            evaluate: &|object, changed| self.evaluate(object, changed.unwrap_or(self.branch)),
        })
    }

    /// For pods that have no node. `known` are the misses of `pod`, which is one of them, if they have been found already.
    pub fn fixes(&self, pod: &Arc<Pod>, known: Option<&[Miss]>, stall: Option<&Stall>) -> Result<Vec<Fix>, Cancelled> {
        self.with_subject(|subject| {
            let Some(now) = self.evaluate(&self.object, self.branch) else { return Ok(Vec::new()) };
            if now.placeable >= subject.replicas && (subject.replicas > 0 || !now.feasible.is_empty()) {
                let strategy = stall.and_then(|stall| self.change_of_strategy(subject, stall, &now));
                return Ok(Vec::from_iter(strategy.or_else(|| self.replacement(pod, &now))));
            }
            let (next, cluster) = (now.next.pod(), &now.cluster);
            let has_same_room =
                now.placeable as usize == self.running().count() || matches!(self.source, Source::Pod(_));
            if let Some(known) = known.filter(|_| is_like(next, pod) && has_same_room) {
                return Ok(with_shortfalls(super::fixes(subject, &now, known), subject.replicas));
            }
            // A DaemonSet's pod can use no node but its own.
            let lacks_pod = |slot| {
                !cluster
                    .pods()
                    .on_node(slot)
                    .any(|other| other.made_for() == next.made_for() || self.pods.contains(other))
            };
            let mut slots = cluster.nodes().all().clone();
            if self.kind == WorkloadKind::DaemonSet && subject.replicas > 0 {
                slots = cluster.nodes().set_of(now.next.allowed().iter().filter(|&slot| lacks_pod(slot)));
            }
            let misses = misses(cluster, &now.next, &slots, self.branch.allowance)?;
            Ok(with_shortfalls(super::fixes(subject, &now, &misses), subject.replicas))
        })
    }

    /// The pod that a version of the object would make next.
    pub fn pod_from(&self, object: &Json) -> Option<Arc<Pod>> {
        let Source::Pod(like) = &self.source else {
            let workload = self.edited(object)?;
            return Some(Deployed::of(self.branch.cluster(), &workload).create_pod(self.branch, &workload, 0).pod);
        };
        let template = self.kind.template_path().iter().try_fold(object, |json, key| json.get(key))?;
        let read = kinds::read_pod(&Tree::from_json(template)).ok()?;
        let mut spec = Arc::unwrap_or_clone(read.spec);
        let added = like.steering().tolerations.iter().filter(|toleration| is_added(toleration));
        spec.steering.tolerations.extend(added.cloned());
        Some(Arc::new(Pod { spec: Arc::new(spec), demand: read.demand, labels: read.labels, ..Pod::clone(like) }))
    }

    /// The workload that a version of the object is, where its template is known.
    pub(super) fn edited(&self, object: &Json) -> Option<Workload> {
        let Source::Template(stored) = &self.source else { return None };
        Some(edited(stored, object).0)
    }

    fn evaluate(&self, object: &Json, before: &Branch<'_>) -> Option<Evaluation> {
        let mut branch = before.fork();
        let Some(workload) = self.edited(object) else {
            let next = branch.fit(self.pod_from(object)?);
            return Some(Evaluation {
                cluster: branch.cluster().clone(),
                feasible: next.feasible(),
                placeable: next.would_bind().into(),
                next,
            });
        };
        let placed = place(&mut branch, &workload).ok()?;
        let mut feasible = before.without_pods_of(&workload).fit(Arc::clone(placed.next.pod())).feasible();
        feasible.extend(placed.settled.slots.iter().copied());
        Some(Evaluation {
            cluster: branch.cluster().clone(),
            feasible,
            placeable: placed.placeable(),
            next: placed.next,
        })
    }

    fn running(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.node.is_some())
    }

    fn pending(&self) -> Vec<&str> {
        self.pods.iter().filter(|pod| pod.node.is_none()).map(|pod| pod.name.as_str()).collect()
    }

    fn change_of_strategy(&self, subject: &Subject<'_>, stall: &Stall, now: &Evaluation) -> Option<Fix> {
        let mut draft = Draft::new(self.object.clone(), &self.kind, &subject.untouchable);
        merge_patch::apply(&mut draft.object, stall.patch.clone()?);
        let mut fix = subject.tried(&draft, stall.advice.clone()?, now);
        if let Some(caution) = fix.caution.as_mut().filter(|_| stall.is_refused) {
            *caution += "; a controller that has been refused for long may take minutes to replace the first of them";
        }
        Some(fix)
    }

    /// Where the template would run, and the pod that is Pending comes from an earlier one.
    fn replacement(&self, pod: &Pod, now: &Evaluation) -> Option<Fix> {
        let Source::Template(stored) = &self.source else { return None };
        let would_run = || matches!(successor::of(self.branch, pod), Successor::Made(next, ..) if self.branch.fork().fit(Arc::clone(&next)).would_bind());
        let (target, summary, steps) = match self.kind {
            WorkloadKind::CronJob => {
                (self.target.clone(), "replace its Job, which has an earlier template".to_owned(), self.follow_up()?)
            }
            WorkloadKind::Deployment if stored.is_suspended => {
                (self.target.clone(), "resume it, since its template is mended already".to_owned(), self.follow_up()?)
            }
            // A Job counts a deleted pod as failed.
            WorkloadKind::Job => return None,
            _ if pod.is_stored() && would_run() => {
                let summary = format!(
                    "delete {}, which is out of date; the pod that replaces it has a node",
                    listing(self.pending(), 3)
                );
                (Target::new(Kind::Pod.as_str(), &pod.namespace, &pod.name), summary, vec![self.delete_pending()?])
            }
            _ => return None,
        };
        let (feasible_nodes, placeable) = (now.feasible.len() as u32, now.placeable);
        let caution = (self.kind == WorkloadKind::CronJob).then(|| self.side_effect()).flatten();
        Some(Fix {
            summary,
            command: Some(steps.join(" && ")),
            target: Some(target),
            caution,
            feasible_nodes,
            placeable,
            ..Fix::default()
        })
    }

    fn delete_pending(&self) -> Option<String> {
        kubectl::line(&["delete", "pod"], &self.pending(), &["-n", &self.target.namespace, "--ignore-not-found"])
    }

    /// The Jobs of a CronJob that have pods, or are to have some.
    fn active_jobs(&self) -> Vec<&Name> {
        let (cluster, namespace) = (self.branch.cluster(), Name::from(&self.target.namespace));
        let jobs = cluster.catalog().children(
            &namespace,
            &Owner { kind: Kind::CronJob.as_str().into(), name: self.target.name.as_str().into() },
        );
        let is_active = |job: &&Owner| {
            cluster.catalog().workload(&namespace, job).is_some_and(|job| not_running::wanted(cluster, job) > 0)
        };
        let mut names = Vec::from_iter(jobs.iter().filter(is_active).map(|job| &job.name));
        names.sort_unstable();
        names
    }

    /// The lines that bring a new template to the pods, where the controller does not do that by itself.
    fn follow_up(&self) -> Option<Vec<String>> {
        let stored = if let Source::Template(stored) = &self.source { Some(stored) } else { None };
        let in_namespace = ["-n", &self.target.namespace];
        let rolls = matches!(self.kind, WorkloadKind::Deployment | WorkloadKind::DaemonSet)
            && stored.is_none_or(|stored| stored.updates_all_pods());
        match self.kind {
            WorkloadKind::CronJob => {
                let jobs = Vec::from_iter(self.active_jobs().into_iter().map(Name::as_str));
                let from = format!("--from=cronjob/{}", self.target.name);
                let create =
                    kubectl::line(&["create", "job"], &[jobs.last()?], &[in_namespace[0], in_namespace[1], &from])?;
                Some(vec![kubectl::line(&["delete", "job"], &jobs, &in_namespace)?, create])
            }
            _ if rolls => Some(Vec::new()),
            WorkloadKind::Deployment => Some(vec![kubectl::about(&["rollout", "resume"], &self.target, &[])?]),
            _ if self.pending().is_empty() => Some(Vec::new()),
            _ => Some(vec![self.delete_pending()?]),
        }
    }

    fn command(&self, patch: Patch) -> Option<String> {
        let labels = &self.object["spec"]["template"]["metadata"]["labels"];
        match self.kind {
            WorkloadKind::Job if JOB_UID_LABELS.iter().any(|key| labels.get(key).is_some()) => {
                kubectl::recreate(&self.target, &[patch, Patch::for_new_job()])
            }
            WorkloadKind::Job | WorkloadKind::Pod => kubectl::recreate(&self.target, &[patch]),
            _ => Some([vec![patch.command(&self.target)?], self.follow_up().unwrap_or_default()].concat().join(" && ")),
        }
    }

    /// What the command does to pods that run.
    fn side_effect(&self) -> Option<String> {
        let running = count(self.running().count(), "running pod");
        let has_any = self.running().next().is_some();
        match self.kind {
            WorkloadKind::Pod => Some("it deletes the pod, and makes it again".to_owned()),
            WorkloadKind::Job | WorkloadKind::CronJob if has_any => {
                Some(format!("it starts the Job afresh, which ends its {running}"))
            }
            WorkloadKind::Job | WorkloadKind::CronJob => Some("it starts the Job afresh".to_owned()),
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => None,
            _ => has_any.then(|| format!("the update then replaces its {running}")),
        }
    }
}

impl Applier for Owned<'_> {
    /// A template that fits is of no use if the update stalls on the way there.
    fn amend(&self, edited: &mut Json) -> Option<String> {
        let workload =
            self.edited(edited).filter(|workload| workload.strategy.surges() && workload.digest == CHANGED)?;
        self.running().next()?;
        let mut after = self.branch.fork();
        let placed = place(&mut after, &workload).ok().filter(|placed| placed.is_complete())?;
        let update = Update::due(&after, &placed)?;
        let Stall { patch, advice, .. } = stall(&update, &update.run(Order::Likely).ok()?).ok()??;
        merge_patch::apply(edited, patch?);
        advice
    }

    fn finish(&self, mut fix: Fix) -> Fix {
        let mut cautions = Vec::from_iter(fix.caution.take());
        if let Some(Owner { kind, name }) = &self.operator {
            cautions.push(format!(
                "the operator of {kind} {name} decides what its pods are like, so make the change in that resource"
            ));
            (fix.patch, fix.yaml, fix.json_patch) = (None, None, Vec::new());
        } else {
            fix.command = self.command(Patch::of(&fix));
            cautions.extend(self.side_effect());
        }
        if matches!(self.source, Source::Pod(_)) && self.kind != WorkloadKind::Pod {
            cautions.push("this was worked out from its pod, since its template is not known".to_owned());
        }
        Fix { caution: (!cautions.is_empty()).then(|| cautions.join("; ")), ..fix }
    }
}

/// `stored` with the template and the strategy of `object`, and what is wrong with those.
fn edited(stored: &Workload, object: &Json) -> (Workload, Vec<Problem>) {
    let (read, problems) = kinds::read_submitted(&Tree::from_json(object), &stored.kind, &stored.namespace);
    let mut workload =
        Workload { template: read.template, strategy: read.strategy, is_suspended: false, ..stored.clone() };
    if workload.template != stored.template && !stored.digest.is_empty() {
        CHANGED.clone_into(&mut workload.digest);
    }
    (workload, problems)
}

/// A workload of the cluster once it has `patches`. Where its template is not known, a Pending pod stands for that.
pub fn patched_workload(
    cluster: &Cluster,
    namespace: &Name,
    owner: &Owner,
    patches: &[&ObjectPatch],
) -> Result<Workload, String> {
    let (id, pods) = (owner.id(namespace), cluster.pods_of(namespace, owner));
    let (stored, mut object) = match not_running::stored(cluster, namespace, owner) {
        Some(stored) => {
            let written = stored.status.as_ref().and_then(|status| status.written.as_ref());
            (Some(Workload::clone(stored)), written.and_then(|written| serde_json::from_str(written).ok()))
        }
        None if pods.is_empty() => return Err(format!("{id} is in neither the manifests nor the cluster")),
        None => (None, None),
    };
    let kind = WorkloadKind::built_in("", &owner.kind);
    object = object.or_else(|| pods.iter().find_map(|pod| as_template(pod, kind.as_ref()?)));
    let (Some(mut object), Some(kind)) = (object, kind) else {
        return Err(format!("the template of {id} is not known; paste its manifest to try the fix on that"));
    };
    let stored = stored.unwrap_or_else(|| {
        let (read, _) = kinds::read_submitted(&Tree::from_json(&object), &kind, namespace);
        let replicas = pods.iter().filter(|pod| !pod.is_terminating).count() as u32;
        Workload { namespace: namespace.clone(), name: owner.name.clone(), replicas: Some(replicas), ..read }
    });
    // The index keeps only a part of the object, which has faults of its own.
    let (_, known_problems) = edited(&stored, &object);
    let replicas = object.pointer("/spec/replicas").cloned();
    for patch in patches {
        patch.apply(&mut object).map_err(|cause| format!("{id}: {cause}"))?;
    }
    let (workload, problems) = edited(&stored, &object);
    if let Some(problem) = problems.iter().find(|problem| !known_problems.contains(problem)) {
        return Err(format!("{id}: {problem}"));
    } else if object.pointer("/spec/replicas") != replicas.as_ref() {
        return Err(format!("{id}: a fix changes no replicas; to try that, paste `kubectl scale` as a runbook"));
    }
    Ok(workload)
}

/// A row of an explain is for one pod, so its numbers cannot show that a fix leaves other `replicas` out.
pub(super) fn with_shortfalls(mut fixes: Vec<Fix>, replicas: u32) -> Vec<Fix> {
    for fix in fixes.iter_mut().filter(|fix| fix.placeable < replicas) {
        let shortfall = format!("only {} of {} would then have a node", fix.placeable, count(replicas, "pod"));
        fix.caution = Some(Vec::from_iter([shortfall].into_iter().chain(fix.caution.take())).join("; "));
    }
    fixes
}

fn is_like(left: &Pod, right: &Pod) -> bool {
    let parts = [left, right].map(|pod| (&pod.steering().node_selector, &pod.steering().required, &pod.demand));
    parts[0] == parts[1]
}

fn is_added(toleration: &Toleration) -> bool {
    toleration.key.starts_with(ADDED_TOLERATIONS)
}

/// An object of `kind` whose template is `pod`, less the tolerations that were added to that.
fn as_template(pod: &Pod, kind: &WorkloadKind) -> Option<Json> {
    let mut template: Json = serde_json::from_str(pod.written.as_ref()?).ok()?;
    if let Some(tolerations) =
        template.pointer_mut("/spec/tolerations").and_then(Json::as_array_mut).filter(|_| *kind != WorkloadKind::Pod)
    {
        let own = pod.steering().tolerations.iter().rposition(|toleration| !is_added(toleration));
        tolerations.truncate(own.map_or(0, |last| last + 1));
    }
    Some(kind.template_path().iter().rev().fold(template, |inner, key| json!({*key: inner})))
}
