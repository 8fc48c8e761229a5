//! `berth explain`: the report of a check, for pods that are in the cluster. They are not admitted again.

use std::sync::Arc;

use serde_json::Value as Json;

use super::check::{Autoscaler, Verdict, first_replica};
use super::describe::Describer;
use super::findings::Allowed;
use super::fix::{self, Patient, Trial};
use super::pools::Pools;
use super::{Code, Context, Error, count, listing, namespace_or_default, not_checked, rules_or, why};
use crate::api::latest::{CheckResponse, ExplainRequest, Finding, Fix, WorkloadReport};
use crate::api::patch;
use crate::index::{Cluster, Coverage};
use crate::kinds;
use crate::kinds::Kind;
use crate::manifest::Tree;
use crate::model::{Key, Pod, WorkloadKind};
use crate::place::{Fit, Policy, Rules, not_checked, preemption};

/// Entries in the `nodes` lists of one report.
const MAX_NODE_REPORTS: usize = 2_000_000;

pub fn explain(context: Context<'_>, request: ExplainRequest) -> Result<CheckResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = Allowed::from_request(&request.allow)?;
    let pods = chosen_pods(context.cluster, &request)?;
    if request.nodes && pods.len() * context.cluster.nodes().len() > MAX_NODE_REPORTS {
        return Err(Error::TooLarge(format!(
            "nodes: more than Berth's limit of {MAX_NODE_REPORTS} node reports; name one pod"
        )));
    }
    let cluster = context.branch(rules);
    let explainer =
        Explainer { rules, policy: context.policy, pools: Pools::new(cluster.nodes()), lists_nodes: request.nodes };
    let autoscaler = Autoscaler::new(context.cluster);
    let mut response = CheckResponse::default();
    let mut previous: Option<(&Arc<Pod>, WorkloadReport)> = None;
    for pod in &pods {
        context.cancel.check()?;
        let object = format!("Pod/{}", pod.key());
        // The replicas of one workload are Pending for the same reasons.
        let is_twin = |other: &Pod| {
            other.node.is_none()
                && (&other.namespace, &other.labels, &other.spec) == (&pod.namespace, &pod.labels, &pod.spec)
        };
        let report = match previous.filter(|(other, _)| is_twin(other)) {
            Some((_, report)) => report,
            None if pod.node.is_some() => explainer.running(&cluster, pod, &object, &mut response.findings),
            None => {
                let report = explainer.pending(&cluster, pod, &object, &mut response.findings);
                let scale_up = autoscaler.remark().filter(|_| report.placeable == 0);
                response.findings.extend(scale_up.map(|remark| remark.code.about(&object, remark.message)));
                report
            }
        };
        let (kind, namespace, name) = (Kind::Pod.as_str().to_owned(), pod.namespace.to_string(), pod.name.to_string());
        response.workloads.push(WorkloadReport { kind, namespace, name, replicas: 1, ..report.clone() });
        previous = Some((pod, report));
    }
    allowed.drop_from(&mut response.findings);
    Ok(response)
}

fn chosen_pods(cluster: &Cluster, request: &ExplainRequest) -> Result<Vec<Arc<Pod>>, Error> {
    if let Some(why) = cluster.why_unknown(Kind::Pod) {
        return Err(Error::NotFound(format!("there are no pods to explain: {why}")));
    }
    let namespace = namespace_or_default(&request.namespace);
    let is_in_scope = |pod: &Pod| request.all_namespaces || pod.namespace == namespace;
    let name =
        ["pod/", "pods/", "po/"].iter().find_map(|prefix| request.pod.strip_prefix(prefix)).unwrap_or(&request.pod);
    let mut pods: Vec<Arc<Pod>> = match (name, request.all_namespaces) {
        ("", _) => cluster.pods().pending().filter(|pod| is_in_scope(pod)).cloned().collect(),
        (_, false) => cluster.pods().get(&Key::new(namespace, name)).cloned().into_iter().collect(),
        (_, true) => cluster.pods().iter().filter(|pod| pod.name == name).cloned().collect(),
    };
    if pods.is_empty() && !name.is_empty() {
        let elsewhere = cluster.pods().iter().filter(|pod| pod.name == name).map(|pod| &pod.namespace).min();
        let advice = elsewhere.map(|other| format!("; there is one in {other}")).unwrap_or_default();
        let scope = if request.all_namespaces { "any namespace".to_owned() } else { format!("namespace {namespace}") };
        return Err(Error::NotFound(format!("no unfinished pod {name:?} is in {scope}{advice}")));
    }
    let is_unknown = cluster.coverage(Kind::Namespace) == Coverage::Listed
        && cluster.catalog().object(Kind::Namespace, "", namespace).is_none();
    if is_unknown
        && !request.all_namespaces
        && !cluster.pods().iter().any(|pod| is_in_scope(pod))
        && namespace != kinds::DEFAULT_NAMESPACE
    {
        return Err(Error::NotFound(format!("there is no namespace {namespace:?}")));
    }
    pods.sort_unstable_by_key(|pod| pod.key());
    Ok(pods)
}

struct Explainer<'a> {
    rules: Rules,
    policy: &'a Policy,
    pools: Pools,
    lists_nodes: bool,
}

impl Explainer<'_> {
    fn trial(&self, cluster: &Cluster, pod: Arc<Pod>) -> Trial {
        let next = Fit::new(cluster, pod, self.rules);
        let feasible = next.feasible();
        let is_placed =
            if next.pod().steering().unscorable().is_some() { feasible.len() == 1 } else { !feasible.is_empty() };
        Trial { cluster: cluster.clone(), next, feasible, placeable: is_placed.into() }
    }

    fn pending(&self, cluster: &Cluster, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> WorkloadReport {
        let now = self.trial(cluster, Arc::clone(pod));
        let mut report = first_replica(cluster, &now.next, self.policy, self.lists_nodes);
        let mut gaps = not_checked::of_fit(cluster, &now.next);
        findings.extend(
            pod.steering().unscorable().map(|problem| Code::UnscorablePreference.about(object, problem.to_string())),
        );
        // An operator that we do not know matches nothing here, which says nothing of the real scheduler.
        let verdict = if now.placeable > 0 || pod.steering().unknown_word().is_some() {
            report.pools = why::open_pools(cluster, &now.next, &self.pools, self.policy);
            Verdict::unless(&gaps)
        } else {
            let misses = why::misses(cluster, &now.next, cluster.nodes().all());
            report.pools = why::closed_pools(cluster, &now.next, &self.pools, &misses);
            report.fixes = self.fixes(pod, &now, &misses);
            gaps.extend(preemption::gap(cluster, &now.next));
            Verdict::Unschedulable
        };
        WorkloadReport {
            verdict: verdict.as_str().to_owned(),
            placeable: now.placeable,
            not_checked: not_checked(gaps),
            ..report
        }
    }

    fn fixes(&self, pod: &Pod, now: &Trial, misses: &[why::Miss]) -> Vec<Fix> {
        let Some(object) = pod.written.as_ref().and_then(|written| serde_json::from_str(written).ok()) else {
            return Vec::new();
        };
        let judge = |object: &Json, changed: Option<&Cluster>| {
            Some(self.trial(changed.unwrap_or(&now.cluster), Arc::new(kinds::read_pod(&Tree::from_json(object)).ok()?)))
        };
        let patient = Patient {
            object,
            kind: &WorkloadKind::Pod,
            cluster: &now.cluster,
            pools: &self.pools,
            replicas: 1,
            judge: &judge,
        };
        let mut fixes = fix::fixes(&patient, now, misses);
        for fix in &mut fixes {
            let spec = fix.patch.as_ref().map(patch::to_json).unwrap_or_default();
            if ["containers", "initContainers"].iter().any(|list| spec["spec"].get(list).is_some()) {
                let warning = "it lists only the containers' placement fields, so merge it by container name";
                fix.caution = Some(
                    fix.caution.take().map_or_else(|| warning.to_owned(), |caution| format!("{caution}; {warning}")),
                );
            }
        }
        fixes
    }

    fn running(&self, cluster: &Cluster, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> WorkloadReport {
        let mut without = cluster.clone();
        without.remove_pod(&pod.key());
        let fit = Fit::new(&without, Arc::clone(pod), self.rules);
        let node_name = pod.node.as_deref().unwrap_or("");
        findings.push(match without.slot_under(pod) {
            None => Code::CannotReturn.about(object, format!("it is bound to {node_name}, which is not in the cluster")),
            Some(slot) if fit.feasible().contains(slot) => Code::PlacedHere.about(object, self.why_here(&without, &fit, slot)),
            Some(slot) => {
                let reasons = listing(Describer::new(&without, &fit).messages(slot), 5);
                let message = format!("it is on {node_name} and could not be scheduled there now ({reasons}): the node has changed since, or the pod named it");
                Code::CannotReturn.about(object, message)
            }
        });
        let gaps = not_checked::of_cluster(&without);
        WorkloadReport {
            verdict: Verdict::unless(&gaps).as_str().to_owned(),
            placeable: 1,
            pools: why::open_pools(&without, &fit, &self.pools, self.policy),
            not_checked: not_checked(gaps),
            ..first_replica(&without, &fit, self.policy, self.lists_nodes)
        }
    }

    fn why_here(&self, cluster: &Cluster, fit: &Fit, slot: crate::index::Slot) -> String {
        let node = cluster.nodes().node(slot);
        let ranking = why::ranking(cluster, fit, self.policy);
        let own = ranking.scores(slot).total();
        let better: usize = ranking.tiers().take_while(|(score, _)| *score > own).map(|(_, slots)| slots.len()).sum();
        let preferences = why::preferences(fit.pod(), self.policy, node);
        let made_of = if preferences.is_empty() { String::new() } else { format!(" ({})", listing(preferences, 5)) };
        let standing = match better {
            0 => "and none scores higher".to_owned(),
            _ => format!(
                "and {} higher: spreading and resource scores can outvote a preference, or they were full then",
                count(better, "node") + " would score"
            ),
        };
        let waiting = if fit.pod().has_started {
            ""
        } else {
            ". It has a node, so if it stays Pending the cause is its image, volumes or init containers"
        };
        format!(
            "it is on {}, one of {} that it fits; that node scores {own}{made_of}, {standing}{waiting}",
            node.name,
            count(fit.feasible().len(), "node")
        )
    }
}
