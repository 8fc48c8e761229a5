//! Filter and Score: one pod in, nodes out.

mod encoded;
mod manifests;
mod typed_pod;

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub use manifests::ManifestCache;
use prost::Message;

pub use self::typed_pod::TypedPod;
use super::request::Context;
use super::request::{Error, all_scores, namespace_or_default, require_sight, rules_or};
use crate::admit::{self, Ground, Injected, Replica, quota};
use crate::advise::request::fail;
use crate::api::latest::query::Subject;
use crate::api::latest::{self};
use crate::diagnose::{limits, preemption, reports, scores};
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{
    Effect, Labels, Name, NotChecked, Pod, PodSpec, Problem, ProblemKind, Profile, Rule, Sight, Steering, validate,
};
use crate::place::volumes::shared_disk;
use crate::place::{Fit, Policy, Ranking, Rules, Scoring, node_rules, not_checked};
use crate::simulate::{self, Allowance, Branch};

pub const MAX_QUERIES: usize = 10_000;
/// Node names in one response.
pub const MAX_NAMES: usize = 1_000_000;
/// A node with all its scores takes as much room as this many names.
const NAMES_IN_ALL_SCORES: usize = 8;
const DEFAULT_LIMIT: u32 = 100;

/// What the queries of one request share.
pub struct Batch<'a> {
    cluster: &'a Cluster,
    /// Made only if a query needs more than the node index.
    nodes_only: OnceLock<Cluster>,
    policy: &'a Policy,
    allowance: &'a Allowance,
    manifests: &'a ManifestCache,
    rules: Rules,
    all_scores: bool,
    limit: usize,
    cluster_gaps: Vec<NotChecked>,
    /// What is not known of the default scheduler's profile.
    scheduler_gaps: Vec<NotChecked>,
    /// The node names returned so far, where they could pass the limit.
    names: Option<&'a AtomicUsize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Filter,
    Score,
}

/// What a Filter and a Score result have in common.
#[derive(Default)]
struct QueryResult {
    /// With all scores, its own `nodes` are set. A Filter's result differs from it only in those.
    result: latest::ScoreResult,
    /// Each node with its score, or 0 for a Filter.
    nodes: Vec<(Slot, u32)>,
    not_checked: Vec<NotChecked>,
}

/// What a query is about.
enum Asked<'p> {
    Pod(&'p mut TypedPod),
    Manifest(String),
    Nothing,
}

/// A pod, and the nodes that it fits.
struct Fitted<'p> {
    steering: &'p Steering,
    namespace: &'p str,
    labels: &'p Labels,
    feasible: SlotSet,
    /// Where the pod spec is in the query.
    path: &'p str,
    /// For a manifest, with the cluster as that finds it.
    fit: Option<(&'p Cluster, &'p Fit)>,
}

impl<'a> Batch<'a> {
    /// For this many `queries`. All threads that answer them count the `names` together. `limit` is `None` for the default, and `u32::MAX` for all nodes.
    pub fn new(
        Context { cluster, policy, allowance, .. }: Context<'a>,
        manifests: &'a ManifestCache,
        (queries, names): (usize, &'a AtomicUsize),
        (rules, scores): (i32, i32),
        limit: Option<u32>,
    ) -> Result<Self, Error> {
        if queries > MAX_QUERIES {
            return Err(Error::TooLarge(Problem::too_large("queries", queries, MAX_QUERIES).to_string()));
        }
        let default_rules = if scores == 0 { Rules::Node } else { Rules::All };
        let (rules, limit) = (rules_or(default_rules, rules)?, limit.unwrap_or(DEFAULT_LIMIT) as usize);
        let all_scores = all_scores(scores, rules)?;
        let may_be_large = rules == Rules::All || queries.saturating_mul(limit.min(cluster.nodes().len())) > MAX_NAMES;
        let names = may_be_large.then_some(names);
        let (nodes_only, cluster_gaps, scheduler_gaps) = Default::default();
        let mut batch = Self {
            allowance,
            cluster,
            nodes_only,
            policy,
            manifests,
            rules,
            all_scores,
            limit,
            cluster_gaps,
            scheduler_gaps,
            names,
        };
        if cluster.catalog().has_unreadable() {
            batch.cluster_gaps = not_checked::of_cluster(batch.view());
        }
        if cluster.scheduler_config().is_some() {
            not_checked::of_scheduler(cluster, &Pod::default(), &mut batch.scheduler_gaps);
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
            fail!(
                TooLarge,
                "limit: the response would hold more than Berth's limit of {MAX_NAMES} nodes; lower `limit`, or send fewer queries"
            );
        }
        Ok(())
    }

    /// `None` for a query that cannot be read, whose answer says only that.
    fn namespace_of(&self, asked: &Asked<'_>) -> Option<Name> {
        match asked {
            Asked::Pod(pod) => Some(namespace_or_default(&pod.namespace).into()),
            Asked::Manifest(text) => Some(self.manifests.read(text.clone()).ok()?.namespace.clone()),
            Asked::Nothing => None,
        }
    }

    /// Names at once all the namespaces of `queries` that the caller may not ask about.
    pub fn require_sight(&self, queries: &[bytes::Bytes]) -> Result<(), Error> {
        let (mut pod, mut namespaces) = (TypedPod::default(), Vec::new());
        for query in queries {
            namespaces.extend(self.namespace_of(&read(query, &mut pod)?.0));
        }
        require_sight(self.cluster, namespaces.iter().map(Name::as_str))
    }

    /// Reads one `Query`, and adds its result to the encoded response in `out`. `pod` is only room to read into.
    /// Returns whether the query is refused.
    pub fn answer_encoded(
        &self,
        call: Call,
        query: &[u8],
        pod: &mut TypedPod,
        out: &mut Vec<u8>,
    ) -> Result<bool, Error> {
        let (asked, candidates) = read(query, pod)?;
        if *self.cluster.sight() != Sight::All {
            require_sight(self.cluster, self.namespace_of(&asked).as_deref())?;
        }
        let QueryResult { mut result, nodes, not_checked } = self.answer(call, asked, candidates);
        let victims = result.preemption.as_ref().map_or(0, |preemption| preemption.victims.len());
        self.count_names(nodes.len() + result.nodes.len() * NAMES_IN_ALL_SCORES + victims)?;
        result.not_checked = reports::not_checked(not_checked);
        let named = nodes
            .iter()
            .map(|&(slot, score)| (self.cluster.nodes().names().name(slot), (call == Call::Score).then_some(score)));
        encoded::write_result(&result, named, out);
        Ok(result.error.is_some())
    }

    fn list(&self, call: Call, fitted: Fitted<'_>, answer: &mut QueryResult) -> Result<(), Problem> {
        let (nodes, unscorable) = (self.cluster.nodes(), fitted.steering.unscorable());
        if call == Call::Filter {
            answer
                .not_checked
                .extend(unscorable.map(|problem| NotChecked::new(Rule::NodeAffinity, problem.to_string())));
            answer.nodes =
                nodes.first_by_name(&fitted.feasible, self.limit).into_iter().map(|slot| (slot, 0)).collect();
            return Ok(());
        }
        if let Some(problem) = unscorable.filter(|_| fitted.feasible.len() > 1) {
            return Err(problem.under(fitted.path));
        }
        let scoring = fitted.fit.filter(|_| self.all_scores).map(|(cluster, fit)| {
            answer.not_checked.extend(not_checked::of_scores(cluster, fit.pod()));
            Scoring::new(cluster, fit, &fitted.feasible, self.policy)
        });
        let ranking =
            Ranking::new(nodes, fitted.feasible, fitted.steering, self.policy, fitted.namespace, fitted.labels);
        let Some(scoring) = scoring else {
            answer.nodes = ranking.best(nodes, self.limit);
            return Ok(());
        };
        answer.result.best_nodes = reports::names(self.cluster, &nodes.first_by_name(&scoring.winners(), self.limit));
        for slot in scoring.best(nodes, self.limit) {
            answer.result.nodes.push(latest::ScoredNode {
                name: nodes.name(slot).to_string(),
                score: ranking.scores(slot).total(),
                scores: scores::by_plugin(&scoring, slot),
                total: scoring.total(slot),
            });
        }
        Ok(())
    }

    fn answer(&self, call: Call, asked: Asked<'_>, candidates: Option<latest::Candidates>) -> QueryResult {
        let mut answer = QueryResult::default();
        let nodes = self.cluster.nodes();
        let finish = |mut fitted: Fitted<'_>, answer: &mut QueryResult| {
            if let Some(candidates) = candidates {
                let mut listed = nodes.none();
                for name in candidates.names {
                    match nodes.slot_of(&name) {
                        Some(slot) => listed.insert(slot),
                        None => answer.result.unknown_nodes.push(name),
                    }
                }
                fitted.feasible.intersect_with(&listed);
            }
            answer.result.feasible_nodes = fitted.feasible.len() as u32;
            self.list(call, fitted, answer)
        };
        let outcome = match asked {
            Asked::Pod(pod) => self.fit_typed(pod, &mut answer, finish),
            Asked::Manifest(text) => self.fit_manifest(text, &mut answer, finish),
            Asked::Nothing => Err(Problem::invalid("pod", "a query needs a pod or a manifest")),
        };
        if let Err(problem) = outcome {
            answer = QueryResult::default();
            answer.result.error = Some(query_error(problem));
        }
        answer
    }

    fn fit_typed(
        &self,
        pod: &mut TypedPod,
        answer: &mut QueryResult,
        finish: impl FnOnce(Fitted<'_>, &mut QueryResult) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if self.rules == Rules::All {
            return Err(Problem::invalid(
                "pod",
                "RULES_ALL needs a manifest, since a typed pod has only the fields of the node rules",
            ));
        }
        let steering = &mut pod.steering;
        let by_release = || validate::by_release(steering, self.cluster.release()).into_iter().next();
        if let Some(problem) = validate::steering(steering).into_iter().next().or_else(by_release) {
            return Err(problem.under("pod"));
        }
        // They tolerate only NoExecute taints.
        if !self.cluster.nodes().taint_counts(Effect::NoExecute).is_unused() {
            admit::add_default_tolerations(steering);
        }
        let profile = self.cluster.profile(None).unwrap_or(Profile::stock());
        let feasible = node_rules::feasible_under(self.cluster.nodes(), steering, profile);
        if feasible.is_empty() {
            let spec = PodSpec { steering: steering.clone(), ..PodSpec::default() };
            let bare = Arc::new(Pod::new(Name::default(), Name::default(), Labels::new(), spec));
            answer.result.scheduler_message = Fit::new(self.cluster, bare, Rules::Node).scheduler_message(self.cluster);
        }
        answer.not_checked.clone_from(&self.cluster_gaps);
        if steering.node_name.is_none() {
            answer.not_checked.extend(self.scheduler_gaps.iter().cloned());
        }
        let namespace = namespace_or_default(&pod.namespace);
        finish(Fitted { steering, namespace, labels: &pod.labels, feasible, path: "pod", fit: None }, answer)
    }

    fn preempt(&self, cluster: &Cluster, fit: &Fit, answer: &mut QueryResult) {
        let mut branch = Branch::new(cluster, self.rules, self.policy, self.allowance);
        answer.result.preemption =
            simulate::preemption::choose(&mut branch, fit, None).map(|one| preemption::summary(cluster, &[&one], 1));
        answer.not_checked.extend(branch.take_preemptions().doubt);
    }

    fn fit_manifest(
        &self,
        text: String,
        answer: &mut QueryResult,
        finish: impl FnOnce(Fitted<'_>, &mut QueryResult) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let workload = self.manifests.read(text).map_err(|problem| problem.under("manifest"))?;
        let path = format!("manifest.{}", workload.kind.spec_path());
        if let Some(problem) =
            validate::by_release(&workload.template.spec.steering, self.cluster.release()).into_iter().next()
        {
            return Err(problem.under(&path));
        }
        let (mut cluster, deployed) = (Cow::Borrowed(self.view()), self.view().pods_of_workload(&workload));
        let injected = deployed.first().and_then(|pod| Injected::of(&cluster, pod));
        let mut admitted = admit::admit(&cluster, &workload, Replica { injected: injected.as_ref(), ..Replica::FIRST });
        // A query has one object, and its account may well come with it.
        for refusal in admitted.refusals.extract_if(.., |refusal| refusal.ground == Ground::MissingAccount) {
            admitted.not_checked.push(NotChecked::new(Rule::ServiceAccount, refusal.problem.message));
        }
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
            answer.result.scheduler_message = fit.scheduler_message(&cluster);
            answer.not_checked.extend(not_checked::of_refusal(&cluster, &fit));
            self.preempt(&cluster, &fit, answer);
        }
        let pod = fit.pod();
        let (steering, fit) = (pod.steering(), Some((&*cluster, &fit)));
        finish(Fitted { steering, namespace: &pod.namespace, labels: &pod.labels, feasible, path: &path, fit }, answer)
    }
}

#[inline]
fn read<'p>(query: &[u8], pod: &'p mut TypedPod) -> Result<(Asked<'p>, Option<latest::Candidates>), Error> {
    if encoded::read_plain_pod(query, pod) {
        return Ok((Asked::Pod(pod), None));
    }
    let query = latest::Query::decode(query).map_err(|cause| Error::Refused(format!("queries: {cause}")))?;
    let asked = match query.subject {
        Some(Subject::Pod(decoded)) => {
            *pod = decoded.into();
            Asked::Pod(pod)
        }
        Some(Subject::Manifest(text)) => Asked::Manifest(text),
        None => Asked::Nothing,
    };
    Ok((asked, query.candidates))
}

fn query_error(problem: Problem) -> latest::QueryError {
    let code = if problem.kind == ProblemKind::TooLarge { "RESOURCE_EXHAUSTED" } else { "INVALID_ARGUMENT" };
    latest::QueryError { code: code.to_owned(), field: problem.field, message: problem.message }
}
