//! What an input does to the workloads that it does not change, by its quotas, classes, namespaces, pools and deletions.

use std::collections::{BTreeMap, BTreeSet};

use crate::admit::Replica;
use crate::diagnose::{Code, Finding, Remark, fates, limits, nearest_open_miss};
use crate::index::{Cluster, SlotSet};
use crate::kinds::{AUTOSCALER_KINDS, DYNAMIC_ADMISSION_KINDS, Kind, NodePool, Object};
use crate::lint::{Entry, Given, Submission};
use crate::model::autoscaling::NODE_POOL;
use crate::model::devices::AllocatedDevice;
use crate::model::words::{count, listing};
use crate::model::{Effect, Name, Pod, Workload, WorkloadKind};
use crate::place::devices::uses_devices;
use crate::simulate::running::{RunningWorkload, running};
use crate::simulate::workloads::Deployed;
use crate::simulate::{
    self, Branch, Cancelled, Fate, Scaling, Simulator, horizontal_pod_autoscaler, not_running, restart,
};

/// An object that the input changes or deletes.
#[derive(Clone, Copy)]
struct Change<'s> {
    kind: Kind,
    given: &'s Given,
    is_deleted: bool,
}

impl Change<'_> {
    fn reaches(&self, namespace: &Name) -> bool {
        let own = if self.kind == Kind::Namespace { &self.given.key.name } else { &self.given.key.namespace };
        own.is_empty() || own == namespace
    }

    fn told(&self) -> String {
        format!(
            "{} {} is {}",
            self.given.kind,
            self.given.key.name,
            if self.is_deleted { "deleted" } else { "applied" }
        )
    }

    /// A finding about `object`, at this one's place in the input if it has one.
    fn finding(&self, object: String, message: String) -> Finding {
        if self.is_deleted {
            return Code::StopsWorkload.about(object, message);
        }
        let field = if self.kind == Kind::Namespace { "metadata.labels" } else { "spec" };
        Finding { object, ..self.given.finding(Remark::new(Code::StopsWorkload, field, message)) }
    }
}

/// Whether a change to an object of this kind can stop a workload that runs. The others only ever serve new ones.
pub(super) fn bears_on_workloads(kind: Kind) -> bool {
    !matches!(kind, Kind::Service | Kind::ServiceAccount | Kind::PersistentVolume | Kind::PersistentVolumeClaim)
}

/// The deployed workloads whose autoscalers the input changes, which are then checked like its own.
pub(super) fn rescaled(before: &Cluster, after: &Cluster, submission: &Submission) -> Vec<Entry> {
    let mut known = BTreeSet::from_iter(submission.entries.iter().map(|entry| entry.workload.id()));
    let mut entries = Vec::new();
    for (position, given) in submission.objects.iter().enumerate().filter(|(_, given)| !given.is_refused()) {
        let Some(bounds) = given.supporting.as_ref().and_then(|(_, object)| object.scale_bounds()) else { continue };
        let [old, new] =
            [before, after].map(|cluster| cluster.catalog().scale_bounds(&given.key.namespace, &bounds.target));
        if let Some(workload) = after.catalog().workload(&given.key.namespace, &bounds.target)
            && old != new
            && known.insert(workload.id())
        {
            entries.push(Entry::implied(Workload::clone(workload), &submission.objects, position));
        }
    }
    entries
}

fn changes<'s>(before: &Cluster, after: &Cluster, submission: &'s Submission) -> Vec<Change<'s>> {
    let applied = submission.objects.iter().map(|given| (given, false));
    let mut changes = Vec::new();
    for (given, is_deleted) in applied.chain(submission.deleted.iter().map(|deletion| (&deletion.given, true))) {
        let Some((kind, _)) = given.supporting else { continue };
        let objects =
            [before, after].map(|cluster| cluster.catalog().object(kind, &given.key.namespace, &given.key.name));
        let differs = match objects {
            [Some(Object::ResourceQuota(old)), Some(Object::ResourceQuota(new))] => {
                (&old.hard, &old.scopes) != (&new.hard, &new.scopes)
            }
            [old, new] => old != new,
        };
        let is_judged_apart =
            matches!(kind, Kind::HorizontalPodAutoscaler | Kind::ScaledObject | Kind::PodDisruptionBudget);
        if differs && !is_judged_apart && (bears_on_workloads(kind) || (is_deleted && kind != Kind::Service)) {
            changes.push(Change { kind, given, is_deleted });
        }
    }
    changes
}

/// `after` has all of the input applied and placed.
pub(super) fn findings(
    before: &Branch<'_>,
    after: &Branch<'_>,
    submission: &Submission,
) -> Result<Vec<Finding>, Cancelled> {
    let cluster = before.cluster();
    let all = changes(cluster, after.cluster(), submission);
    let (to_pools, others): (Vec<Change<'_>>, Vec<_>) =
        all.iter().partition(|change| AUTOSCALER_KINDS.contains(&change.kind));
    let mut findings = replaced_nodes(before, after, &submission.entries, &to_pools)?;
    let unjudged = Vec::from_iter(
        others.iter().filter(|change| DYNAMIC_ADMISSION_KINDS.contains(&change.kind) && !change.is_deleted),
    );
    if !unjudged.is_empty() {
        let names = listing(unjudged.iter().map(|change| change.given.id()), 3);
        findings.push(
            Code::Assumed
                .about("", format!("{names} is taken to let in the next pods of the workloads that are deployed")),
        );
    }
    if others.is_empty() {
        return Ok(findings);
    }
    // The verdicts of these are for their new pods.
    let is_renewed = |entry: &&Entry| {
        !entry.is_implied
            && (entry.workload.kind == WorkloadKind::CronJob || !Deployed::of(cluster, &entry.workload).is_current)
    };
    let mut judged = BTreeSet::from_iter(submission.entries.iter().filter(is_renewed).map(|entry| entry.workload.id()));
    judged.extend(submission.deleted.iter().map(|deletion| deletion.given.id()));
    let evictions = Vec::from_iter(others.iter().flat_map(|change| evicted_by_device_taint(cluster, change)));
    let evicted = BTreeSet::from_iter(evictions.iter().map(|finding| finding.object.clone()));
    findings.extend(evictions);
    let mut branches = [before.with_scaling(Scaling::new(cluster, &[])), after.fork()];
    let reaching = |namespace: &Name| {
        Vec::from_iter(
            others.iter().copied().filter(|change| change.reaches(namespace) && cluster.sight().shows(namespace)),
        )
    };
    for workload in
        running(cluster).filter(|workload| !["Pod", "Job", "CronJob"].contains(&workload.owner.kind.as_str()))
    {
        before.go_on()?;
        let (changes, id) = (reaching(&workload.namespace), workload.id());
        if changes.is_empty() || judged.contains(&id) {
            continue;
        }
        let now = if evicted.contains(&id) { "it loses pods" } else { "its pods run on" };
        if let Some(change) = changes.iter().find(|change| change.is_deleted && change.kind == Kind::Namespace) {
            findings.push(change.finding(id, format!("it is deleted with its namespace, once {}", change.told())));
        } else if let Some(why) = at_restart(&mut branches, &workload, &changes)? {
            findings.push(blame(&changes, id, now, &why));
        } else if submission.entries.iter().all(|entry| entry.workload.name != workload.owner.name) {
            let [old, new] = branches.each_mut().map(|branch| {
                horizontal_pod_autoscaler::shortfall_in_cluster(branch, &workload.namespace, &workload.owner)
            });
            let is_new = old?.is_none();
            findings.extend(new?.filter(|_| is_new).map(|shortfall| limits::shortfall(&shortfall).about(id)));
        }
    }
    for cron_job in
        not_running::all_workloads(cluster).filter(|own| own.kind == WorkloadKind::CronJob && !own.is_suspended)
    {
        let changes = reaching(&cron_job.namespace);
        if changes.is_empty() || judged.contains(&cron_job.id()) {
            continue;
        }
        if let [None, Some(refusal)] =
            [before, after].map(|branch| branch.create_pod(cron_job, Replica::FIRST).refusals.pop())
        {
            let why = format!("the API server would refuse the pods of its next Job: {}", refusal.problem);
            findings.push(blame(&changes, cron_job.id(), "it stays", &why));
        }
    }
    Ok(findings)
}

/// The pods that hold a device lose it to a `NoExecute` taint, unless their request tolerates that for good.
fn evicted_by_device_taint(cluster: &Cluster, change: &Change<'_>) -> Vec<Finding> {
    let Some((_, Object::DeviceTaintRule(rule))) = &change.given.supporting else { return Vec::new() };
    if change.is_deleted || rule.taint.effect != Effect::NoExecute || rule.has_selectors {
        return Vec::new();
    }
    let is_lost = |held: &AllocatedDevice| {
        rule.covers(&held.driver, &held.pool, &held.device)
            && !held.tolerations.iter().any(|own| own.tolerates(&rule.taint) && own.seconds.is_none())
    };
    let is_evicted = |pod: &Pod| cluster.allocations_of(pod).iter().any(|(_, own)| own.devices.iter().any(is_lost));
    let mut findings = Vec::new();
    for workload in running(cluster).filter(|workload| cluster.sight().shows(&workload.namespace)) {
        let names = Vec::from_iter(workload.bound().filter(|pod| is_evicted(pod)).map(|pod| &pod.name));
        if !names.is_empty() {
            let message =
                format!("once {}, the pods that hold its devices are evicted: {}", change.told(), listing(&names, 3));
            let finding = change.given.finding(Remark::new(Code::DeviceTaintEvicts, "spec.taint", message));
            findings.push(Finding { object: workload.id(), ..finding.naming(names) });
        }
    }
    findings
}

/// Names the change that the cause names, or else all that reach the workload.
fn blame(changes: &[Change<'_>], object: String, now: &str, why: &str) -> Finding {
    let is_named = |change: &&Change<'_>| match change.kind {
        Kind::Namespace => why.contains("PodSecurity"),
        Kind::LimitRange => why.contains(" usage per ") || why.contains("LimitRange"),
        _ => why.contains(change.given.key.name.as_str()),
    };
    let culprits = changes.iter().find(is_named).map_or(changes, std::slice::from_ref);
    let told = listing(culprits.iter().map(Change::told), 3);
    culprits[0].finding(object, format!("once {told}, {now}, but {why}"))
}

/// Why fewer of its pods would come back than now.
fn at_restart(
    [before, after]: &mut [Branch<'_>; 2],
    workload: &RunningWorkload<'_>,
    changes: &[Change<'_>],
) -> Result<Option<String>, Cancelled> {
    let pods =
        Vec::from_iter(workload.pods.iter().copied().filter(|pod| after.cluster().pods().get(&pod.key()).is_some()));
    let staying = RunningWorkload { namespace: workload.namespace.clone(), owner: workload.owner.clone(), pods };
    let (Some(old), Some(new)) = (staying.next_pod(before), staying.next_pod(after)) else { return Ok(None) };
    if let (None, Some(refusal)) = (old.refusal, new.refusal) {
        return Ok(Some(format!("the API server would refuse the next one: {refusal}")));
    }
    let takes_room = |change: &Change<'_>| {
        change.kind == Kind::ResourceQuota
            || (change.is_deleted && new.pod.spec.has_storage())
            || (change.kind.group() == Kind::DeviceClass.group() && uses_devices(before.cluster(), &old.pod))
    };
    if old.pod.spec == new.pod.spec && !changes.iter().any(takes_room) {
        return Ok(None);
    }
    let pods = Vec::from_iter(staying.bound());
    let restarted = restart(after, &pods, true, nearest_open_miss)?;
    let Some(miss) = restarted.miss else { return Ok(None) };
    let is_worse = restarted.placed < restart(before, &pods, true, nearest_open_miss)?.placed;
    Ok(is_worse.then(|| {
        format!("after a restart only {} of {} would run; {miss}", restarted.placed, count(pods.len(), "pod"))
    }))
}

/// Karpenter replaces the nodes of a pool that has changed, and deletes those of one that is gone.
fn replaced_nodes(
    before: &Branch<'_>,
    after: &Branch<'_>,
    entries: &[Entry],
    changes: &[Change<'_>],
) -> Result<Vec<Finding>, Cancelled> {
    let (cluster, mut findings) = (before.cluster(), Vec::new());
    for change in changes {
        let (name, mut members) = (&change.given.key.name, SlotSet::default());
        for (pool, spec) in cluster.catalog().list::<NodePool>("") {
            let own = if change.kind == Kind::NodePool { pool } else { &spec.class };
            if own == name && change.kind != Kind::NodeOverlay {
                members.extend(cluster.nodes().with_label(NODE_POOL, pool).iter());
            }
        }
        let Some(old) = cluster.catalog().object(change.kind, "", name).filter(|_| !members.is_empty()) else {
            continue;
        };
        let mut unchanged = after.fork();
        unchanged.put_object(change.kind, &change.given.key, old.clone());
        let stranded = stranded_without(after, &members, entries)?;
        let anyway =
            if stranded.is_empty() { BTreeMap::new() } else { stranded_without(&unchanged, &members, entries)? };
        for (id, (pods, why)) in
            stranded.into_iter().filter(|(id, (pods, _))| anyway.get(id).is_none_or(|(before, _)| pods > before))
        {
            let fate = if change.is_deleted { "go" } else { "are next replaced" };
            let message = format!(
                "once {} and its nodes {fate}, {} would have no node: {why}",
                change.told(),
                count(pods, "pod")
            );
            findings.push(change.finding(id, message));
        }
    }
    Ok(findings)
}

/// For each workload, how many pods find no node once `members` are deleted, and why.
fn stranded_without(
    start: &Branch<'_>,
    members: &SlotSet,
    entries: &[Entry],
) -> Result<BTreeMap<String, (usize, String)>, Cancelled> {
    let (cluster, mut stranded) = (start.cluster(), BTreeMap::new());
    let (branch, slots) = (start.with_scaling(Scaling::new(cluster, &[])), cluster.nodes().by_name(members));
    let outcome = Simulator::new(&branch, nearest_open_miss)
        .change_nodes(&slots, simulate::Change::Delete { heeds_finalizers: false })?;
    for departure in outcome.departures.iter().filter(|departure| matches!(departure.fate, Fate::Stranded(_))) {
        if cluster.sight().shows(&departure.pod.namespace) {
            let (namespace, made_for) = (&departure.pod.namespace, departure.pod.made_for());
            let own = made_for.and_then(|name| {
                entries.iter().find(|entry| (&entry.workload.namespace, &entry.workload.name) == (namespace, name))
            });
            let id = own.map_or_else(|| cluster.top_owner(departure.pod).id(namespace), Entry::id);
            let why = || (0, fates::detail(outcome.after.cluster(), departure).unwrap_or_default());
            stranded.entry(id).or_insert_with(why).0 += 1;
        }
    }
    Ok(stranded)
}
