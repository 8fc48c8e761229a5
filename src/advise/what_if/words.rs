//! The outcome of a what-if, in words.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnose::{Code, Finding, Severity, fates, limits, preemption};
use crate::index::{Cluster, Slot};
use crate::model::words::{count, listing};
use crate::model::{Pod, Workload};
use crate::simulate::{
    Arrival, Blocker, DaemonSetChange, Departure, Event, Pace, Preempted, Reason, Stay, TaintEviction, Unasked,
};

pub(super) fn reason(reason: &Reason) -> String {
    match reason {
        Reason::Drain { round: 0 } => "drained".to_owned(),
        Reason::Drain { round } => format!("drained in round {}, once its budget allows", round + 1),
        Reason::NodeDeleted => "its Node is deleted".to_owned(),
        Reason::Deleted => "deleted".to_owned(),
        Reason::Earlier => "it left in an earlier step".to_owned(),
        Reason::Preempted(by) => format!("preempted for a pod of {}", by.1.id(&by.0)),
        Reason::Taint(eviction) => match &**eviction {
            TaintEviction { taint, toleration: None, .. } => format!("does not tolerate {taint}"),
            TaintEviction { taint, seconds, is_running: true, .. } => {
                format!("its timer of {seconds} s for {taint} is already running, so it goes sooner")
            }
            TaintEviction { taint, seconds, toleration: Some(position), .. } => {
                format!("tolerations[{position}] allows {taint} for {seconds} s")
            }
        },
    }
}

pub(super) fn stay(stay: Stay) -> &'static str {
    match stay {
        Stay::DrainLeavesDaemonSet => "a DaemonSet's pod, which drain leaves running",
        Stay::DrainLeavesStaticPod => "a static pod, which drain leaves running",
        Stay::NotSelected => "--pod-selector does not match it",
        Stay::NodeAgent => "its operator keeps one on each node, and makes none elsewhere",
        Stay::StaticPod => "a static pod, which the kubelet keeps running",
        Stay::ToleratesTaint => "tolerates the taint for ever",
        Stay::GoesDownWithNode => "goes down with its node",
        Stay::ToleratesLostNode => {
            "tolerates an unreachable node for ever, so nothing replaces it until the Node is deleted"
        }
    }
}

pub(super) fn blocker(blocker: &Blocker) -> String {
    match blocker {
        Blocker::DaemonSet => "a DaemonSet manages it (use --ignore-daemonsets to leave it running)".to_owned(),
        Blocker::DaemonSetIsGone => "its DaemonSet no longer exists (use --force to delete it)".to_owned(),
        Blocker::LocalData => "it has local storage in an emptyDir (use --delete-emptydir-data to lose it)".to_owned(),
        Blocker::NoController => "it has no controller (use --force to delete it for good)".to_owned(),
        Blocker::Budget { name, healthy, desired, unhealthy } => {
            let culprits = if unhealthy.is_empty() {
                String::new()
            } else {
                format!("; not Ready or not replaced: {}", unhealthy.join(", "))
            };
            format!(
                "PodDisruptionBudget {name} allows no disruption: {healthy} healthy, and it needs {desired}{culprits}"
            )
        }
        Blocker::DoNotDisrupt => "it is annotated karpenter.sh/do-not-disrupt, which Karpenter's finalizer waits for".to_owned(),
        Blocker::NodeIsUnreachable => {
            "its node is unreachable, so it stays Terminating (use --skip-wait-for-delete-timeout to go on, or delete the Node)".to_owned()
        }
        Blocker::SeveralBudgets(names) => {
            format!(
                "more than one PodDisruptionBudget selects it ({}), which the eviction API refuses",
                listing(names, 3)
            )
        }
    }
}

pub(super) fn arrival(arrival: Arrival) -> &'static str {
    match arrival {
        Arrival::WasPending => "was Pending, and can now run",
        Arrival::NewReplica => "a new replica",
        Arrival::DaemonSet => "a new pod of this DaemonSet",
    }
}

pub(super) fn add_findings(
    cluster: &Cluster,
    departures: &[Departure<'_>],
    event: &Event<'_>,
    findings: &mut Vec<Finding>,
) {
    let name = |slot: &Slot| cluster.nodes().name(*slot);
    let node_id = |slot: &Slot| format!("Node/{}", name(slot));
    let all = |pods: &[&Pod]| Vec::from_iter(pods.iter().map(|pod| pod.name.clone()));
    let names = |pods: &[&Pod]| listing(all(pods), 3);
    findings.push(match event {
        Event::Stays(pod, why @ Stay::ToleratesLostNode) => Code::WaitsForNodeDeletion
            .about_pod(pod, format!("{} {}", pod.name, stay(*why)))
            .with_severity(Severity::Error),
        Event::Stays(..) | Event::Blocks(..) | Event::Arrives(..) | Event::Inherits(..) | Event::Preempts(_) => return,
        Event::Returns { pod, node, is_certain, evicted_after } => {
            let (will, node) = (if *is_certain { "will" } else { "may" }, name(node));
            let start = format!("the replacement of {} {will}", pod.name);
            match evicted_after {
                Some(seconds) => Code::EvictionLoop
                    .about_pod(pod, format!("{start} land on {node} again and be evicted after {seconds} s, in a loop"))
                    .with_severity(if *is_certain { Severity::Error } else { Severity::Warning }),
                None => {
                    Code::ComesBack.about_pod(pod, format!("{start} come back to {node}, which it tolerates or names"))
                }
            }
        }
        Event::LosesLocalData(pod) => {
            Code::LocalDataLost.about_pod(pod, format!("{} loses the data in its emptyDir", pod.name))
        }
        Event::BypassesBudget { by, budget, allowed, pods } => {
            let how = match by {
                Unasked::Taint => "taints evict",
                Unasked::Drain => "--disable-eviction deletes",
                Unasked::Deletion => "kubectl deletes",
                Unasked::Timeout => "the cloud gives up waiting, and deletes",
            };
            let severity = match by {
                Unasked::Timeout => Severity::Error,
                _ if pods.len() as i64 > i64::from(*allowed) => Severity::Warning,
                _ => Severity::Note,
            };
            let (allowed, lost) = (count(*allowed, "disruption"), count(pods.len(), "pod"));
            let message =
                format!("{how} without asking budgets: it allows {allowed}, and loses {lost} ({})", names(pods));
            Code::BudgetBypassed
                .about(format!("PodDisruptionBudget/{}", budget.unhidden()), message)
                .naming(all(pods))
                .with_severity(severity)
        }
        Event::DrainIsRefused { node, pods, held } => {
            let mut message =
                format!("kubectl refuses over {}, so it cordons the node and evicts nothing", names(pods));
            if let Some((pod, why)) = held {
                message += &format!(". Beyond that, {} is held: {}", pod.name, blocker(why));
            }
            Code::DrainRefused.about(node_id(node), message).naming(all(pods))
        }
        Event::DrainWaits { node, rounds, budgets } => {
            let (rounds, budgets) =
                (count(*rounds, "round"), listing(budgets.iter().map(|budget| budget.unhidden()), 3));
            let waiting = "each waiting for replacements to be Ready";
            let message = format!("the drain takes {rounds}, {waiting}, because of PodDisruptionBudget {budgets}");
            Code::DrainWaits.about(node_id(node), message)
        }
        Event::DrainHangs { node, pods } => Code::DrainHangs
            .about(node_id(node), format!("the drain hangs for ever on {}", names(pods)))
            .naming(all(pods)),
        Event::TaintsArePaced(how) => pace(how),
        Event::WaitsForNodeDeletion(run) => {
            let (first, pods) = (&departures[run[0]], run.iter().map(|&index| &departures[index].pod.name));
            let message =
                format!("{}: {}", listing(pods.clone(), 3), fates::detail(cluster, first).unwrap_or_default());
            Code::WaitsForNodeDeletion.about_pod(first.pod, message).naming(pods)
        }
        Event::DaemonSetChanges(workload, change) => return findings.extend(daemon_set(cluster, workload, change)),
    });
}

/// A note for each workload that evicts others, and a warning for each budget that this breaks.
pub(super) fn preemptions(cluster: &Cluster, events: &[Event<'_>]) -> Vec<Finding> {
    let all = Vec::from_iter(
        events.iter().filter_map(|event| if let Event::Preempts(one) = event { Some(one) } else { None }),
    );
    let mut by_workload: BTreeMap<_, Vec<&Preempted>> = BTreeMap::new();
    for one in &all {
        by_workload.entry((&one.pod.namespace, cluster.top_owner(&one.pod))).or_default().push(one);
    }
    let mut findings = Vec::new();
    for ((namespace, owner), preemptions) in by_workload {
        let message = format!("it gets room only by evicting {}", preemption::evicted(cluster, &preemptions));
        findings.push(Code::Preempts.about(owner.id(namespace), message));
    }
    for (budget, message) in preemption::broken_budgets(cluster, &all) {
        findings.push(Code::BudgetBypassed.about(format!("PodDisruptionBudget/{}", budget.unhidden()), message));
    }
    findings
}

/// One note for all, since in a service mesh every pod has a sidecar.
pub(super) fn inheritances(cluster: &Cluster, events: &[Event<'_>]) -> Option<Finding> {
    let mut heirs = events
        .iter()
        .filter_map(|event| if let Event::Inherits(pod, injected) = event { Some((pod, injected)) } else { None });
    let (pod, injected) = heirs.next()?;
    let workload = |pod: &Pod| (pod.namespace.clone(), cluster.top_owner(pod));
    let others: BTreeSet<_> = heirs.map(|(other, _)| workload(other)).filter(|other| *other != workload(pod)).collect();
    let more = if others.is_empty() {
        String::new()
    } else {
        format!(". The like holds for {}", count(others.len(), "more workload"))
    };
    let (namespace, owner) = workload(pod);
    Some(Code::Injected.about(owner.id(&namespace), limits::injected(injected) + &more))
}

fn pace(pace: &Pace) -> Finding {
    let most_of = |zone: &str| format!("With most but not all of zone {zone:?} down, it");
    let (severity, pace) = match pace {
        Pace::Usual => (Severity::Note, "It taints one node in 10 s in each zone".to_owned()),
        Pace::Slow { zone } => (Severity::Warning, format!("{} taints only one node in 100 s", most_of(zone))),
        Pace::Stopped { zone } => {
            (Severity::Warning, format!("{} taints none, and their pods are never evicted", most_of(zone)))
        }
        Pace::EveryZoneIsDown => {
            (Severity::Warning, "With every zone down it stops, so these pods may never be evicted".to_owned())
        }
    };
    let start = "they count from when the node controller taints a node, about 50 s after its last heartbeat";
    Code::TimesAreLowerBounds.about("", format!("times are lower bounds: {start}. {pace}")).with_severity(severity)
}

fn daemon_set(cluster: &Cluster, workload: &Workload, change: &DaemonSetChange) -> Vec<Finding> {
    let nodes = |slots: &[Slot]| Vec::from_iter(slots.iter().map(|&slot| cluster.nodes().name(slot).to_string()));
    let mut findings = Vec::new();
    let mut tell = |start: &str, names: Vec<String>, end: &str| {
        if !names.is_empty() {
            let message = format!("{start} {}{end}", listing(&names, 5));
            findings.push(Code::DaemonSetChange.about(workload.id(), message).naming(names));
        }
    };
    let pods = change.removed.iter().map(|pod| format!("{} from {}", pod.name, pod.node.as_deref().unwrap_or("")));
    tell("its controller at once removes", pods.collect(), "");
    tell("it gains a pod on", nodes(&change.added), "");
    tell("it gains a pod that stays Pending on", nodes(&change.pending), "");
    if let Some((problem, slots)) = &change.refused {
        tell("the API server would refuse its pod for", nodes(slots), &format!(": {problem}"));
    }
    findings
}
