//! `berth explain`: the report of a check, for pods that are in the cluster. They are not admitted again.

mod explainer;
mod scale_up;
mod subjects;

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
use crate::diagnose::reports::Detail;
use crate::diagnose::{Autoscaler, Finding, Pools, limits, scheduler};
use crate::kinds::Kind;
use crate::model::Pod;
use crate::place::Rules;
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
    let subjects = subjects::choose(context.cluster, &branch, &request)?;
    refuse_excess(&subjects, if request.nodes { context.cluster.nodes().len() } else { 0 })?;
    let explainer = Explainer {
        branch: &branch,
        pools: Pools::new(branch.cluster().nodes()),
        autoscaler: Autoscaler::new(context.cluster),
        scaling: Scaling::new(branch.cluster(), &[]),
        scaled: Default::default(),
        detail: Detail { nodes: request.nodes, all_scores: all_scores(request.scores, rules)? },
    };

    let (mut packed, mut findings, mut position) = (Packed::new(context.allowance), Vec::new(), 0);
    for twins in subjects.pods.chunk_by(|a, b| are_twins(a, b)) {
        let body = packed.body(explainer.pod(&twins[0], &mut findings)?)?;
        for pod in twins {
            packed.add_workload(position, [Kind::Pod.as_str(), &pod.namespace, &pod.name], &body)?;
            position += 1;
        }
    }
    for (position, unmade) in (position..).zip(&subjects.unmade) {
        packed.add_report(position, explainer.unmade(unmade, &mut findings)?)?;
    }
    findings.extend(shortfalls(&branch.with_scaling(explainer.scaling.clone()), &subjects.pods)?);
    findings.extend(scheduler::assumptions(branch.cluster()));
    let rest = CheckResponse { findings: allowed.report(findings), ..CheckResponse::default() };
    packed.with(&rest.with_settings_of(branch.cluster()))
}

/// The replicas of one workload are Pending for the same reasons, unless each has claims of its own.
fn are_twins(a: &Pod, b: &Pod) -> bool {
    let are_pending = a.node.is_none() && b.node.is_none();
    let is_same = (&a.namespace, &a.labels, &a.spec, &a.scheduler_message)
        == (&b.namespace, &b.labels, &b.spec, &b.scheduler_message);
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
        findings.extend(shortfall.map(|shortfall| limits::shortfall(&shortfall).about(owner.id(&namespace))));
    }
    Ok(findings)
}

fn refuse_excess(subjects: &Subjects, nodes_listed: usize) -> Result<(), Error> {
    if (subjects.pods.len() + subjects.unmade.len()) * nodes_listed > MAX_NODE_REPORTS {
        fail!(TooLarge, "nodes: more than Berth's limit of {MAX_NODE_REPORTS} node reports; name one pod");
    }
    if subjects.pods.iter().filter(|pod| pod.node.is_some()).count() > MAX_RUNNING_PODS {
        fail!(TooLarge, "that is more than Berth's limit of {MAX_RUNNING_PODS} running pods; choose fewer");
    }
    Ok(())
}
