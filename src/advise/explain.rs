//! `berth explain`: the report of a check, for pods that are in the cluster. They are not admitted again.

use std::sync::Arc;

use serde_json::Value as Json;

use super::request::{Context, Error, allowed, namespace_or_default, rules_or};
use crate::api::latest::{CheckResponse, ExplainRequest, Fix, WorkloadReport};
use crate::api::patch;
use crate::diagnose::fix::{self, Subject, Trial};
use crate::diagnose::{Autoscaler, Code, Describer, Finding, Miss, Pools, Verdict, misses, reports};
use crate::index::{Cluster, Coverage, Slot};
use crate::kinds::{self, Kind};
use crate::manifest::Tree;
use crate::model::words::{count, listing};
use crate::model::{Key, Pod, WorkloadKind};
use crate::place::{Fit, Rules, not_checked, preemption};
use crate::simulate::Branch;

/// Entries in the `nodes` lists of one report.
const MAX_NODE_REPORTS: usize = 2_000_000;

pub fn explain(context: Context<'_>, request: ExplainRequest) -> Result<CheckResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = allowed(&request.allow)?;
    let pods = chosen_pods(context.cluster, &request)?;
    if request.nodes && pods.len() * context.cluster.nodes().len() > MAX_NODE_REPORTS {
        return Err(Error::TooLarge(format!(
            "nodes: more than Berth's limit of {MAX_NODE_REPORTS} node reports; name one pod"
        )));
    }
    let branch = context.branch(rules);
    let explainer =
        Explainer { branch: &branch, pools: Pools::new(branch.cluster().nodes()), lists_nodes: request.nodes };
    let autoscaler = Autoscaler::new(context.cluster);
    let (mut workloads, mut findings) = (Vec::new(), Vec::new());
    let mut previous: Option<(&Arc<Pod>, WorkloadReport)> = None;
    for pod in &pods {
        branch.go_on()?;
        let object = format!("Pod/{}", pod.key());
        // The replicas of one workload are Pending for the same reasons.
        let is_twin = |other: &Pod| {
            other.node.is_none()
                && (&other.namespace, &other.labels, &other.spec) == (&pod.namespace, &pod.labels, &pod.spec)
        };
        let report = match previous.filter(|(other, _)| is_twin(other)) {
            Some((_, report)) => report,
            None if pod.node.is_some() => explainer.running(pod, &object, &mut findings),
            None => {
                let report = explainer.pending(pod, &object, &mut findings);
                let scale_up = autoscaler.remark().filter(|_| report.placeable == 0);
                findings.extend(scale_up.map(|remark| remark.code.about(&object, remark.message)));
                report
            }
        };
        let (kind, namespace, name) = (Kind::Pod.as_str().to_owned(), pod.namespace.to_string(), pod.name.to_string());
        workloads.push(WorkloadReport { kind, namespace, name, replicas: 1, ..report.clone() });
        previous = Some((pod, report));
    }
    Ok(CheckResponse { workloads, findings: allowed.report(findings), ..CheckResponse::default() })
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
    branch: &'a Branch<'a>,
    pools: Pools,
    lists_nodes: bool,
}

impl Explainer<'_> {
    fn pending(&self, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> WorkloadReport {
        let (cluster, now) = (self.branch.cluster(), trial(self.branch, Arc::clone(pod)));
        let mut report = reports::first_replica(cluster, &now.next, self.branch.policy(), self.lists_nodes);
        let mut not_checked = not_checked::of_fit(cluster, &now.next);
        findings.extend(
            pod.steering().unscorable().map(|problem| Code::UnscorablePreference.about(object, problem.to_string())),
        );
        // An operator that we do not know matches nothing here, which says nothing of the real scheduler.
        let verdict = if now.placeable > 0 || pod.steering().unknown_word().is_some() {
            report.pools = reports::open_pools(cluster, &now.next, &self.pools, self.branch.policy());
            Verdict::unless(&not_checked)
        } else {
            let misses = misses(cluster, &now.next, cluster.nodes().all());
            report.pools = reports::closed_pools(cluster, &now.next, &self.pools, &misses);
            report.fixes = self.fixes(pod, &now, &misses);
            not_checked.extend(preemption::not_checked(cluster, &now.next));
            Verdict::Unschedulable
        };
        WorkloadReport {
            verdict: verdict.as_str().to_owned(),
            placeable: now.placeable,
            not_checked: reports::not_checked(not_checked),
            ..report
        }
    }

    fn fixes(&self, pod: &Pod, now: &Trial, misses: &[Miss]) -> Vec<Fix> {
        let Some(object) = pod.written.as_ref().and_then(|written| serde_json::from_str(written).ok()) else {
            return Vec::new();
        };
        let evaluate = |object: &Json, changed: Option<&Branch<'_>>| {
            Some(trial(changed.unwrap_or(self.branch), Arc::new(kinds::read_pod(&Tree::from_json(object)).ok()?)))
        };
        let subject = Subject {
            object,
            kind: &WorkloadKind::Pod,
            branch: self.branch,
            pools: &self.pools,
            replicas: 1,
            evaluate: &evaluate,
        };
        let mut fixes = fix::fixes(&subject, now, misses);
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

    fn running(&self, pod: &Arc<Pod>, object: &str, findings: &mut Vec<Finding>) -> WorkloadReport {
        let mut branch = self.branch.fork();
        branch.evict(&pod.key());
        let fit = branch.fit(Arc::clone(pod));
        let without = branch.cluster();
        let node_name = pod.node.as_deref().unwrap_or("");
        findings.push(match without.slot_under(pod) {
            None => Code::CannotReturn.about(object, format!("it is bound to {node_name}, which is not in the cluster")),
            Some(slot) if fit.feasible().contains(slot) => Code::PlacedHere.about(object, self.why_here(without, &fit, slot)),
            Some(slot) => {
                let reasons = listing(Describer::new(without, &fit).messages(slot), 5);
                let message = format!("it is on {node_name} and could not be scheduled there now ({reasons}): the node has changed since, or the pod named it");
                Code::CannotReturn.about(object, message)
            }
        });
        let not_checked = not_checked::of_cluster(without);
        WorkloadReport {
            verdict: Verdict::unless(&not_checked).as_str().to_owned(),
            placeable: 1,
            pools: reports::open_pools(without, &fit, &self.pools, self.branch.policy()),
            not_checked: reports::not_checked(not_checked),
            ..reports::first_replica(without, &fit, self.branch.policy(), self.lists_nodes)
        }
    }

    fn why_here(&self, cluster: &Cluster, fit: &Fit, slot: Slot) -> String {
        let node = cluster.nodes().node(slot);
        let ranking = reports::ranking(cluster, fit, self.branch.policy());
        let own = ranking.scores(slot).total();
        let better: usize = ranking.tiers().take_while(|(score, _)| *score > own).map(|(_, slots)| slots.len()).sum();
        let preferences = reports::preferences(fit.pod(), self.branch.policy(), node);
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

fn trial(branch: &Branch<'_>, pod: Arc<Pod>) -> Trial {
    let next = branch.fork().fit(pod);
    Trial { cluster: branch.cluster().clone(), feasible: next.feasible(), placeable: next.would_bind().into(), next }
}
