//! Workloads of every kind that do not run, each for a known cause, in a namespace and on nodes of its own.

use serde_json::{Value, json};

use super::kubelet::NEVER_READY;
use super::merged;
use super::objects::*;

const KINDS: [&str; 8] =
    ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicaSet", "ReplicationController", "Pod"];
pub const PRIORITY_CLASS: &str = "important";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    SelectorSlip,
    AffinityKeySlip,
    TolerationSlip,
    SchedulerSlip,
    TooLarge,
    NoToleration,
    MissingAccount,
    ClassSlip,
    Quota,
    QuotaDemand,
    LimitRange,
    PodSecurity,
    SurgeLacksDevice,
    SurgeLacksPort,
    SurgeLacksQuota,
    StalePod,
    NeverReady,
    Suspended,
    Evicted,
}

fn pairs() -> Vec<(Fault, &'static str)> {
    use Fault::*;
    let controllers = &KINDS[..7];
    let table: [(&[Fault], &[&str]); 9] = [
        (&[SurgeLacksDevice, SurgeLacksPort, SurgeLacksQuota, NeverReady], &["Deployment"]),
        (&[SurgeLacksDevice, SurgeLacksPort], &["DaemonSet"]),
        (&[StalePod], &["StatefulSet", "DaemonSet", "CronJob", "ReplicaSet", "ReplicationController"]),
        (&[Suspended], &["Job"]),
        (&[Evicted], &["Pod"]),
        (&[SelectorSlip, AffinityKeySlip, TolerationSlip, SchedulerSlip, TooLarge], &KINDS),
        (&[NoToleration], &["Deployment", "StatefulSet", "Job", "Pod"]),
        (&[MissingAccount, ClassSlip, Quota, PodSecurity], controllers),
        (&[QuotaDemand, LimitRange], controllers),
    ];
    let all = table
        .into_iter()
        .flat_map(|(faults, kinds)| faults.iter().flat_map(|fault| kinds.iter().map(|kind| (*fault, *kind))));
    let mut pairs = Vec::from_iter(all);
    // The first few have every fault.
    let positions = Vec::from_iter(pairs.iter().map(|(fault, kind)| {
        let alike = Vec::from_iter(pairs.iter().filter(|(other, _)| other == fault).map(|(_, kind)| kind));
        (alike.iter().position(|other| *other == kind).unwrap() + *fault as usize) % alike.len()
    }));
    let mut order = positions.into_iter();
    pairs.sort_by_cached_key(|_| order.next());
    pairs
}

pub struct Broken {
    pub fault: Fault,
    pub namespace: String,
    /// Its namespace, its nodes, a pod of someone else, and what refuses it.
    pub setting: Vec<Value>,
    /// They are applied one after the other.
    pub versions: Vec<Value>,
    pub replicas: usize,
    /// What explain must say of it.
    pub code: &'static str,
    pub words: &'static str,
}

impl Broken {
    pub fn new(seed: usize) -> Self {
        let (pairs, mut random) = (pairs(), fastrand::Rng::with_seed(seed as u64));
        let ((fault, kind), group) = (pairs[seed % pairs.len()], format!("case{seed}"));
        let is_per_node = kind == "DaemonSet" || matches!(fault, Fault::SurgeLacksDevice | Fault::SurgeLacksPort);
        let (nodes, replicas) = (random.usize(1..=3), random.usize(1..=3));
        let replicas = if kind == "Pod" {
            1
        } else if is_per_node {
            nodes
        } else {
            replicas
        };
        let with = |fields: Value| json!({"containers": [container(fields)]});
        let (mut spec, mut taints, mut others) = (cpu("100m"), Vec::new(), Vec::new());
        let (mut labels, mut outer) = (json!({}), json!({}));
        let (code, words) = match fault {
            Fault::SelectorSlip => {
                spec["nodeSelector"] = json!({"pool": random.choice(["spt", "sopt", "spott", "Spot"])});
                ("pending-pod", "pool")
            }
            Fault::AffinityKeySlip => {
                spec = merged(
                    spec,
                    &requiring(&[&[expression(random.choice(["pol", "poool"]).unwrap(), "In", &["spot"])]]),
                );
                ("pending-pod", "spot")
            }
            Fault::TolerationSlip => {
                taints.push("dedicated=batch:NoSchedule");
                let (key, value) = random.choice([("dedicated", "bacth"), ("dedicatd", "batch")]).unwrap();
                spec["tolerations"] = json!([{"key": key, "value": value, "effect": "NoSchedule"}]);
                ("pending-pod", "dedicated=batch")
            }
            Fault::NoToleration => {
                taints.push("team=data:NoSchedule");
                ("pending-pod", "team=data")
            }
            Fault::SchedulerSlip => {
                spec["schedulerName"] = "default-schedular".into();
                ("pending-pod", "default-schedular")
            }
            Fault::TooLarge | Fault::StalePod => {
                spec = cpu(&random.u32(5..50).to_string());
                if kind == "DaemonSet" && fault == Fault::StalePod {
                    outer = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
                }
                if kind == "StatefulSet" && fault == Fault::StalePod {
                    ("rollout-stalls", "earlier template")
                } else {
                    ("pending-pod", "cpu")
                }
            }
            Fault::MissingAccount => {
                spec["serviceAccountName"] = "runner".into();
                ("pods-not-created", "runner")
            }
            Fault::ClassSlip => {
                spec["priorityClassName"] = "importnat".into();
                ("pods-not-created", "importnat")
            }
            Fault::Quota => {
                // The other pod is one of these.
                others.push(quota("few", json!({"pods": random.usize(1..=replicas).to_string()})));
                ("pods-not-created", "exceeded quota")
            }
            Fault::QuotaDemand => {
                others.push(quota("cpu", json!({"requests.cpu": "8"})));
                spec = json!({});
                ("pods-not-created", "must specify")
            }
            Fault::LimitRange => {
                others.push(limit_range("small", json!([{"type": "Container", "max": {"cpu": "500m"}}])));
                spec = with(json!({"resources": {"limits": {"cpu": "2"}}}));
                ("pods-not-created", "LimitRange")
            }
            Fault::PodSecurity => {
                labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
                spec = with(json!({"securityContext": {"privileged": true}}));
                ("pods-not-created", "PodSecurity")
            }
            Fault::SurgeLacksDevice => {
                spec = with(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}}));
                ("rollout-stalls", "nvidia.com/gpu")
            }
            Fault::SurgeLacksPort => {
                spec = with(json!({"ports": [{"containerPort": 80, "hostPort": 80}]}));
                ("rollout-stalls", "host port 80")
            }
            Fault::SurgeLacksQuota => {
                others.push(quota("few", json!({"pods": (replicas + 1).to_string()})));
                ("rollout-stalls", "exceeded quota")
            }
            Fault::NeverReady => {
                outer = json!({"spec": {"progressDeadlineSeconds": 3}});
                ("rollout-stalls", "is not Ready")
            }
            Fault::Suspended => {
                outer = json!({"spec": {"suspend": true}});
                ("suspended", "suspended")
            }
            Fault::Evicted => ("pod-failed", "Evicted"),
        };
        if kind == "DaemonSet" && code == "rollout-stalls" {
            outer = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
        } else if kind == "CronJob" {
            outer = json!({"spec": {"schedule": "0 0 29 2 *"}});
        }
        let make = |spec: Value| {
            let spec = merged(spec, &json!({"nodeSelector": {"group": group}}));
            let object = if kind == "Pod" { pod("app", spec) } else { workload(kind, "app", replicas as u32, spec) };
            in_namespace(&group, merged(object, &outer))
        };
        let (first, never_ready) =
            (make(spec), json!({"spec": {"template": {"metadata": {"annotations": {NEVER_READY: "true"}}}}}));
        let second = match fault {
            Fault::StalePod => Some(make(cpu("100m"))),
            Fault::NeverReady => Some(merged(first.clone(), &never_ready)),
            _ => (code == "rollout-stalls").then(|| upgraded(first.clone())),
        };
        let gpu = json!({"status": {"allocatable": {"nvidia.com/gpu": u8::from(fault == Fault::SurgeLacksDevice)}}});
        let member = |index: usize| {
            merged(node(&format!("{group}-{index}"), json!({"group": group, "pool": "spot"}), &taints), &gpu)
        };
        let bystander = running("bystander", &format!("{group}-0"), cpu("100m"));
        let mut setting = vec![merged(namespace(&group, json!({})), &json!({"metadata": {"labels": labels}}))];
        setting.extend((0..nodes).map(member));
        setting.extend([bystander].into_iter().chain(others).map(|object| in_namespace(&group, object)));
        let covers_no_node = kind == "DaemonSet"
            && matches!(fault, Fault::SelectorSlip | Fault::AffinityKeySlip | Fault::TolerationSlip);
        let code = if covers_no_node { "wants-no-pods" } else { code };
        Self {
            fault,
            namespace: group.clone(),
            setting,
            versions: [first].into_iter().chain(second).collect(),
            replicas,
            code,
            words,
        }
    }
}
