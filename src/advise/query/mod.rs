//! Filter and Score: one pod in, nodes out.

mod typed_pod;

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;

use super::request::{Error, namespace_or_default, rules_or};
use crate::admit::{self, Injected, Replica, quota};
use crate::api::latest::query::Subject;
use crate::api::latest::{self};
use crate::diagnose::{limits, reports};
use crate::index::{Cluster, SlotSet};
use crate::kinds::{DEFAULT_NAMESPACE, Identity};
use crate::lint::{for_each_object, read_workload};
use crate::manifest::{Input, why_not_an_object};
use crate::model::{Labels, Name, NotChecked, Pod, PodSpec, Problem, ProblemKind, Rule, Steering, Workload, validate};
use crate::place::volumes::shared_disk;
use crate::place::{Fit, Policy, Ranking, Rules, node_rules, not_checked, preemption};

pub const MAX_QUERIES: usize = 10_000;
/// Node names in one response.
pub const MAX_NAMES: usize = 1_000_000;
const DEFAULT_LIMIT: u32 = 100;
const MAX_MANIFEST_BYTES: usize = 3 << 20;

/// Manifests that were read before. Reading one costs far more than answering it.
#[derive(Debug, Default)]
pub struct ManifestCache(DashMap<String, Arc<Workload>, foldhash::fast::RandomState>);

impl ManifestCache {
    const MAX_ENTRIES: usize = 2048;
    const MAX_TEXT_BYTES: usize = 16 << 10;

    fn read(&self, text: String) -> Result<Arc<Workload>, Problem> {
        if let Some(workload) = self.0.get(&text) {
            return Ok(Arc::clone(&workload));
        }
        let input = Input::new("manifest", text);
        let workload = Arc::new(read_manifest(&input)?);
        if input.text.len() <= Self::MAX_TEXT_BYTES {
            if self.0.len() >= Self::MAX_ENTRIES {
                self.0.clear();
            }
            self.0.insert(input.text, Arc::clone(&workload));
        }
        Ok(workload)
    }
}

fn read_manifest(input: &Input) -> Result<Workload, Problem> {
    if input.text.len() > MAX_MANIFEST_BYTES {
        return Err(Problem::too_large("", input.text.len(), MAX_MANIFEST_BYTES));
    }
    let mut only = None;
    let read = for_each_object(input, |document| match only.replace(document) {
        Some(_) => Err(input.error(None, "holds more than one object; send one query for each, or call Check")),
        None => Ok(()),
    });
    read.map_err(|error| {
        Problem::invalid(
            "",
            error.line.map_or_else(|| error.message.clone(), |line| format!("line {line}: {}", error.message)),
        )
    })?;
    let document = only.ok_or_else(|| Problem::invalid("", "is empty"))?;
    let identity = Identity::of(&document).ok_or_else(|| Problem::invalid("", why_not_an_object(&document.tree)))?;
    let kind = identity.workload_kind(&document.tree);
    let kind = kind.ok_or_else(|| Problem::invalid("kind", format!("a {} has no pod template", identity.kind)))?;
    if let Some(fault) = identity.kind_fault(&document.tree).or_else(|| identity.version_fault(&kind)) {
        return Err(fault);
    }
    let (workload, remarks) = read_workload(&document.tree, &kind, DEFAULT_NAMESPACE)?;
    match remarks.into_iter().next() {
        Some(remark) => Err(Problem::invalid(remark.field, remark.message)),
        None => Ok(workload),
    }
}

/// What the queries of one request share.
pub struct Batch<'a> {
    cluster: &'a Cluster,
    /// Made only if a query needs more than the node index.
    nodes_only: OnceLock<Cluster>,
    policy: &'a Policy,
    manifests: &'a ManifestCache,
    rules: Rules,
    limit: usize,
    cluster_gaps: Vec<NotChecked>,
    /// The node names returned so far, where they could pass the limit.
    names: Option<AtomicUsize>,
}

/// What a Filter and a Score result have in common.
#[derive(Default)]
struct Answer<T> {
    feasible_nodes: u32,
    nodes: Vec<T>,
    unknown_nodes: Vec<String>,
    not_checked: Vec<NotChecked>,
    error: Option<latest::QueryError>,
    scheduler_message: String,
}

/// A pod, and the nodes that it fits.
struct Fitted<'p> {
    steering: &'p Steering,
    namespace: &'p str,
    labels: &'p Labels,
    feasible: SlotSet,
    /// Where the pod spec is in the query.
    path: &'p str,
}

macro_rules! into_result {
    ($result:ident, $answer:expr) => {{
        let Answer { feasible_nodes, nodes, unknown_nodes, not_checked, error, scheduler_message } = $answer;
        latest::$result {
            feasible_nodes,
            nodes,
            unknown_nodes,
            not_checked: reports::not_checked(not_checked),
            error,
            scheduler_message,
        }
    }};
}

impl<'a> Batch<'a> {
    /// For this many `queries`. `limit` is `None` for the default, and `u32::MAX` for all nodes.
    pub fn new(
        cluster: &'a Cluster,
        policy: &'a Policy,
        manifests: &'a ManifestCache,
        queries: usize,
        rules: i32,
        limit: Option<u32>,
    ) -> Result<Self, Error> {
        if queries > MAX_QUERIES {
            return Err(Error::TooLarge(Problem::too_large("queries", queries, MAX_QUERIES).to_string()));
        }
        let (rules, limit) = (rules_or(Rules::Node, rules)?, limit.unwrap_or(DEFAULT_LIMIT) as usize);
        let names = (queries.saturating_mul(limit.min(cluster.nodes().len())) > MAX_NAMES).then(AtomicUsize::default);
        let mut batch = Self {
            cluster,
            nodes_only: OnceLock::new(),
            policy,
            manifests,
            rules,
            limit,
            cluster_gaps: Vec::new(),
            names,
        };
        if cluster.catalog().has_unreadable() {
            batch.cluster_gaps = not_checked::of_cluster(batch.view());
        }
        Ok(batch)
    }

    /// As much of the cluster as the rules read.
    fn view(&self) -> &Cluster {
        match self.rules {
            Rules::Node => self.nodes_only.get_or_init(|| self.cluster.nodes_only()),
            Rules::All => self.cluster,
        }
    }

    fn count_names(&self, more: usize) -> Result<(), Error> {
        if self.names.as_ref().is_some_and(|names| names.fetch_add(more, Ordering::Relaxed) + more > MAX_NAMES) {
            return Err(Error::TooLarge(format!(
                "limit: the response would hold more than Berth's limit of {MAX_NAMES} nodes; lower `limit`, or send fewer queries"
            )));
        }
        Ok(())
    }

    pub fn filter(&self, query: latest::Query) -> Result<latest::FilterResult, Error> {
        let nodes = self.cluster.nodes();
        let answer = self.answer(query, |fitted, not_checked| {
            not_checked.extend(
                fitted.steering.unscorable().map(|problem| NotChecked::new(Rule::NodeAffinity, problem.to_string())),
            );
            let first = nodes.first_by_name(&fitted.feasible, self.limit);
            Ok(first.into_iter().map(|slot| nodes.node(slot).name.as_str().to_owned()).collect())
        });
        self.count_names(answer.nodes.len())?;
        Ok(into_result!(FilterResult, answer))
    }

    pub fn score(&self, query: latest::Query) -> Result<latest::ScoreResult, Error> {
        let nodes = self.cluster.nodes();
        let answer = self.answer(query, |fitted, _| {
            if let Some(problem) = fitted.steering.unscorable().filter(|_| fitted.feasible.len() > 1) {
                return Err(problem.under(fitted.path));
            }
            let ranking =
                Ranking::new(nodes, fitted.feasible, fitted.steering, self.policy, fitted.namespace, fitted.labels);
            let best = ranking.best(nodes, self.limit).into_iter();
            Ok(best
                .map(|(slot, score)| latest::ScoredNode { name: nodes.node(slot).name.as_str().to_owned(), score })
                .collect())
        });
        self.count_names(answer.nodes.len())?;
        Ok(into_result!(ScoreResult, answer))
    }

    fn answer<T: Default>(
        &self,
        query: latest::Query,
        list: impl FnOnce(Fitted<'_>, &mut Vec<NotChecked>) -> Result<Vec<T>, Problem>,
    ) -> Answer<T> {
        let mut answer = Answer::default();
        let nodes = self.cluster.nodes();
        let finish = |mut fitted: Fitted<'_>, answer: &mut Answer<T>| {
            if let Some(candidates) = query.candidates {
                let mut listed = nodes.none();
                for name in candidates.names {
                    match nodes.slot_of(&name) {
                        Some(slot) => listed.insert(slot),
                        None => answer.unknown_nodes.push(name),
                    }
                }
                fitted.feasible.intersect_with(&listed);
            }
            answer.feasible_nodes = fitted.feasible.len() as u32;
            list(fitted, &mut answer.not_checked).map(|listed| answer.nodes = listed)
        };
        let outcome = match query.subject {
            Some(Subject::Pod(pod)) => self.fit_typed(pod, &mut answer, finish),
            Some(Subject::Manifest(text)) => self.fit_manifest(text, &mut answer, finish),
            None => Err(Problem::invalid("pod", "a query needs a pod or a manifest")),
        };
        match outcome {
            Ok(()) => answer,
            Err(problem) => Answer { error: Some(query_error(problem)), ..Answer::default() },
        }
    }

    fn fit_typed<T>(
        &self,
        mut pod: latest::Pod,
        answer: &mut Answer<T>,
        finish: impl FnOnce(Fitted<'_>, &mut Answer<T>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if self.rules == Rules::All {
            return Err(Problem::invalid(
                "pod",
                "RULES_ALL needs a manifest, since a typed pod has only the fields of the node rules",
            ));
        }
        let mut steering = typed_pod::take_steering(&mut pod);
        if let Some(problem) = validate::steering(&steering).into_iter().next() {
            return Err(problem.under("pod"));
        }
        admit::add_default_tolerations(&mut steering);
        let feasible = node_rules::feasible(self.cluster.nodes(), &steering);
        if feasible.is_empty() {
            let spec = PodSpec { steering: steering.clone(), ..PodSpec::default() };
            let bare = Arc::new(Pod::new(Name::default(), Name::default(), Labels::new(), spec));
            answer.scheduler_message = Fit::new(self.cluster, bare, Rules::Node).scheduler_message(self.cluster);
        }
        answer.not_checked.clone_from(&self.cluster_gaps);
        let namespace = namespace_or_default(&pod.namespace);
        finish(Fitted { steering: &steering, namespace, labels: &pod.labels, feasible, path: "pod" }, answer)
    }

    fn fit_manifest<T>(
        &self,
        text: String,
        answer: &mut Answer<T>,
        finish: impl FnOnce(Fitted<'_>, &mut Answer<T>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let workload = self.manifests.read(text).map_err(|problem| problem.under("manifest"))?;
        let path = format!("manifest.{}", workload.kind.spec_path());
        let (mut cluster, deployed) = (Cow::Borrowed(self.view()), self.view().pods_of_workload(&workload));
        let injected = deployed.first().and_then(|pod| Injected::of(&cluster, pod));
        let admitted = admit::admit(&cluster, &workload, Replica { injected: injected.as_ref(), ..Replica::FIRST });
        for pod in deployed {
            quota::charge_pod(cluster.to_mut(), &pod, -1);
            cluster.to_mut().remove_pod(&pod.key());
        }
        if let Some(refusal) = admitted.refusals.into_iter().next().or_else(|| quota::refusal(&cluster, &admitted.pod))
        {
            return Err(refusal.problem.under(&path));
        }
        let fit = Fit::new(&cluster, Arc::new(admitted.pod), self.rules);
        let feasible = fit.feasible();
        answer.not_checked = admitted.not_checked;
        answer.not_checked.extend(not_checked::of_fit(&cluster, &fit));
        if let Some(disk) =
            shared_disk(&cluster, fit.pod()).filter(|disk| feasible.iter().any(|slot| slot != disk.node))
        {
            answer.not_checked.push(NotChecked::new(Rule::MultiAttach, limits::disk(&cluster, &disk)));
        }
        if feasible.is_empty() {
            answer.scheduler_message = fit.scheduler_message(&cluster);
            answer.not_checked.extend(preemption::not_checked(&cluster, &fit));
        }
        let pod = fit.pod();
        finish(
            Fitted { steering: pod.steering(), namespace: &pod.namespace, labels: &pod.labels, feasible, path: &path },
            answer,
        )
    }
}

fn query_error(problem: Problem) -> latest::QueryError {
    let code = if problem.kind == ProblemKind::TooLarge { "RESOURCE_EXHAUSTED" } else { "INVALID_ARGUMENT" };
    latest::QueryError { code: code.to_owned(), field: problem.field, message: problem.message }
}
