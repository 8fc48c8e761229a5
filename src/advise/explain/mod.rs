//! `berth explain`: what is not running in a cluster, and why. Pods that are there are not admitted again.

mod explainer;
mod scale_up;
mod subjects;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use self::explainer::Explainer;
use self::subjects::Subjects;
use super::packed::Packed;
use super::request::{Context, Error, all_scores, allowed, rules_or};
use crate::advise::request::Report;
use crate::advise::request::Request;
use crate::advise::request::fail;
use crate::api::latest::{CheckResponse, ExplainRequest};
use crate::api::latest::{Fix, OwnerStatus, ScaleUp, WorkloadReport};
use crate::api::twins;
use crate::diagnose::fix::for_other_pod;
use crate::diagnose::not_running::account;
use crate::diagnose::reports::Detail;
use crate::diagnose::{Autoscaler, Finding, Pools, limits};
use crate::kinds::Kind;
use crate::model::Pod;
use crate::place::Rules;
use crate::simulate::Evidence;
use crate::simulate::horizontal_pod_autoscaler;
use crate::simulate::{Branch, Cancelled, Scaling};

/// Entries in the `nodes` lists of one report.
const MAX_NODE_REPORTS: usize = 2_000_000;
/// Each running pod takes a search of its own, where Pending replicas share one.
const MAX_RUNNING_PODS: usize = 5000;

pub fn explain(context: Context<'_>, request: ExplainRequest) -> Result<CheckResponse, Error> {
    explain_packed(context, request)?.unpack()
}

pub fn explain_packed(context: Context<'_>, request: ExplainRequest) -> Result<Packed, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = allowed(&request.allow)?;
    let branch = context.branch(rules, request.settings())?;
    let (scaling, evidence) = (Scaling::new(branch.cluster(), &[]), Evidence::new(context.cluster));
    // Whatever the rules, only the whole cluster shows which workloads lack pods.
    let whole = if rules == Rules::All {
        branch.with_scaling(scaling.clone())
    } else {
        context.branch(Rules::All, request.settings())?
    };
    let subjects = subjects::choose(&whole, &evidence, &request)?;
    refuse_excess(&subjects, if request.nodes { context.cluster.nodes().len() } else { 0 })?;
    let explainer = Explainer {
        cluster: whole.cluster(),
        evidence: &evidence,
        branch: &branch,
        pools: Pools::new(branch.cluster().nodes()),
        autoscaler: Autoscaler::new(context.cluster),
        scaling,
        scaled: Default::default(),
        detail: Detail { nodes: request.nodes, all_scores: all_scores(request.scores, rules)? },
    };

    let (mut packed, mut findings, mut position) = (Packed::new(context.allowance), Vec::new(), 0);
    let mut accounts = BTreeMap::new();
    for trouble in &subjects.troubles {
        accounts.insert((&trouble.namespace, trouble.workload.clone()), (trouble, account(whole.cluster(), trouble)?));
    }
    let (mut told_by_pods, mut statuses) = (BTreeSet::new(), BTreeMap::new());
    for twins in subjects.pods.chunk_by(|left, right| are_twins(left, right)) {
        let id = (&twins[0].namespace, context.cluster.top_owner(&twins[0]));
        let stalled = accounts
            .get(&id)
            .map(|(_, account)| account)
            .filter(|account| account.stall.is_some() && twins[0].node.is_none());
        told_by_pods.extend(stalled.map(|_| id.clone()));
        let mut report = explainer.pod(&twins[0], stalled, &mut findings)?;
        // Bare pods share all but their names, which their fixes have too.
        let own_fixes = if twins[0].owner.is_none() { take_fixes(&mut report) } else { Default::default() };
        let brief = (request.share_answers && twins.len() > 1)
            .then(|| packed.body(twins::brief(&report, &twins[0].name)))
            .transpose()?;
        let whole = packed.body(report)?;
        for (number, pod) in twins.iter().enumerate() {
            let body = brief.as_ref().filter(|_| number > 0).unwrap_or(&whole);
            let owner = context.cluster.top_owner(pod);
            let status = statuses
                .entry((&pod.namespace, owner.clone()))
                .or_insert_with(|| explainer.owner_status(&pod.namespace, &owner));
            packed.add_workload(position, own_part(pod, status.clone(), &own_fixes), body)?;
            position += 1;
        }
    }
    for (position, (id, (trouble, account))) in (position..).zip(accounts) {
        if !told_by_pods.contains(&id) {
            packed.add_report(position, explainer.trouble(trouble, &account)?)?;
        }
        findings.push(account.finding);
    }
    findings.dedup_by(|left, right| {
        (left.code, &left.object, &left.message) == (right.code, &right.object, &right.message)
    });
    findings.extend(shortfalls(&branch.with_scaling(explainer.scaling.clone()), &subjects.pods)?);
    findings.extend(context.caveats(branch.cluster()));
    let rest = CheckResponse { findings: allowed.report(findings), ..CheckResponse::default() };
    packed.with(&rest.with_settings_of(branch.cluster()))
}

/// Those for the nodes that there are, and those for new ones.
fn take_fixes(report: &mut WorkloadReport) -> [Vec<Fix>; 2] {
    let for_new_nodes = report.scale_up.as_mut().map(|scale_up| std::mem::take(&mut scale_up.fixes));
    [std::mem::take(&mut report.fixes), for_new_nodes.unwrap_or_default()]
}

/// What the row of `pod` does not share with its twins.
fn own_part(pod: &Pod, owner: OwnerStatus, fixes: &[Vec<Fix>; 2]) -> WorkloadReport {
    let [fixes, for_new_nodes] =
        fixes.clone().map(|fixes| Vec::from_iter(fixes.into_iter().map(|fix| for_other_pod(fix, &pod.name))));
    let scale_up = (!for_new_nodes.is_empty()).then(|| ScaleUp { fixes: for_new_nodes, ..ScaleUp::default() });
    let [kind, namespace, name] = [Kind::Pod.as_str(), &pod.namespace, &pod.name].map(str::to_owned);
    WorkloadReport { kind, namespace, name, owner: Some(owner), fixes, scale_up, ..WorkloadReport::default() }
}

/// The replicas of one workload are Pending for the same reasons, unless each has claims of its own.
fn are_twins(a: &Pod, b: &Pod) -> bool {
    let are_pending = a.node.is_none() && b.node.is_none();
    let is_same = (&a.namespace, &a.labels, &a.spec, &a.scheduler_message)
        == (&b.namespace, &b.labels, &b.spec, &b.scheduler_message)
        && a.owner == b.owner;
    are_pending && is_same && !a.spec.has_own_claims() && a.nominated_node.is_none() && b.nominated_node.is_none()
}

/// For each workload of `pods` that runs in full and could not reach its autoscaler's maximum.
fn shortfalls(branch: &Branch<'_>, pods: &[Arc<Pod>]) -> Result<Vec<Finding>, Cancelled> {
    let cluster = branch.cluster();
    let owners: BTreeSet<_> =
        pods.iter().filter(|pod| pod.is_running()).map(|pod| (&pod.namespace, cluster.top_owner(pod))).collect();
    let (mut fork, mut findings) = (branch.fork(), Vec::new());
    for (namespace, owner) in owners {
        let shortfall = horizontal_pod_autoscaler::shortfall_in_cluster(&mut fork, namespace, &owner)?;
        findings.extend(shortfall.map(|shortfall| limits::shortfall(&shortfall).about(owner.id(namespace))));
    }
    Ok(findings)
}

fn refuse_excess(subjects: &Subjects<'_>, nodes_listed: usize) -> Result<(), Error> {
    if (subjects.pods.len() + subjects.troubles.len()) * nodes_listed > MAX_NODE_REPORTS {
        fail!(TooLarge, "nodes: more than Berth's limit of {MAX_NODE_REPORTS} node reports; name one pod");
    }
    if subjects.pods.iter().filter(|pod| pod.node.is_some()).count() > MAX_RUNNING_PODS {
        fail!(TooLarge, "that is more than Berth's limit of {MAX_RUNNING_PODS} running pods; choose fewer");
    }
    Ok(())
}
