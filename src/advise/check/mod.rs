//! `berth check`: places every workload of an input, in order, in the room that is left.

mod added_nodes;
mod assumptions;
mod checker;
mod daemon_set;
mod draft;
mod first_replica;
mod remarks;

use std::collections::BTreeMap;

use self::checker::{Checker, Stage};
use self::draft::Checked;
use crate::advise::request::{Context, Error, allowed, namespace_or_default, rules_or};
use crate::api::latest::{CheckRequest, CheckResponse};
use crate::diagnose::{Autoscaler, Code, Finding, Pools, Remark, limits, nearest_miss, reports};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::lint::{Entry, Hook, Submission, Supporting, Values, updates};
use crate::model::{Workload, WorkloadKind};
use crate::place::Rules;
use crate::simulate::controllers::replicas::Placed;
use crate::simulate::controllers::{applied_objects, horizontal_pod_autoscaler, rollout};
use crate::simulate::{Branch, Cancelled};

/// Replicas in one check, and entries in its `nodes` lists.
const MAX_TOTAL: u64 = 2_000_000;

pub fn check(context: Context<'_>, request: CheckRequest) -> Result<CheckResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = allowed(&request.allow)?;
    let mut submission = Submission::read(request.documents, namespace_or_default(&request.namespace), &allowed)?;
    submission.skipped += updates::drop_owned(&mut submission.entries);
    submission.entries = updates::merge_copies(submission.entries);
    let values = Values::read(request.values)?;

    let mut base = context.branch(rules, &request.admission_plugins)?;
    let added = added_nodes::add(&mut base, request.add_nodes)?;
    let mut findings = store_supporting(&mut base, &submission.supporting);
    let cluster = base.cluster();
    refuse_excess(&submission, cluster, request.nodes)?;

    let checker = Checker {
        base: &base,
        pools: &Pools::new(cluster.nodes()),
        autoscaler: Autoscaler::new(context.cluster),
        added: &added,
        values: &values,
        lists_nodes: request.nodes,
        reads_identity: submission.entries.iter().any(|entry| entry.workload.template.spec.reads_identity()),
    };
    let mut stage = Stage::new(&base);
    let checked = check_in_phases(&checker, &submission.entries, &mut stage)?;
    let mut workloads = Vec::new();
    for (entry, Checked { report, mut remarks, placed }) in submission.entries.iter().zip(checked) {
        if let Some(placed) = placed.filter(Placed::is_complete) {
            remarks.extend(growth(&mut stage.branch, &entry.workload, &placed)?);
        }
        findings.extend(entry.findings(remarks));
        workloads.push(report);
    }
    findings.extend(values.unrendered(cluster.nodes(), &submission.entries));
    findings.extend(assumptions::findings(cluster, &submission.entries));
    findings.extend(submission.skipped_custom_resources());
    Ok(CheckResponse {
        workloads,
        findings: allowed.report(findings),
        skipped: submission.skipped,
        admission: reports::admission(cluster),
        ..CheckResponse::default()
    })
}

/// A hook has the room that there is in its own phase, and holds none after it.
fn check_in_phases(checker: &Checker<'_>, entries: &[Entry], stage: &mut Stage<'_>) -> Result<Vec<Checked>, Cancelled> {
    let mut order: Vec<(usize, &Entry)> = entries.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, entry)| entry.hook());
    let mut checked = BTreeMap::new();
    for (position, entry) in order {
        let outcome = match entry.hook() {
            None => checker.check(entry, position, stage),
            Some(Hook::Before) => checker.check(entry, position, &mut Stage::new(checker.base)),
            Some(Hook::After | Hook::OnRequest) => checker.check(entry, position, &mut stage.fork()),
        };
        checked.insert(position, outcome?);
    }
    Ok(checked.into_values().collect())
}

/// What stops a rollout or a scale-up, in the room that the whole input leaves.
fn growth(branch: &mut Branch<'_>, workload: &Workload, placed: &Placed) -> Result<Vec<Remark>, Cancelled> {
    let mut remarks = Vec::new();
    if let Some(stall) = rollout::stall(branch, workload, placed, nearest_miss)? {
        remarks.push(remarks::stall(branch.cluster(), &stall, placed.deployed.is_updated()));
    }
    let next = |branch: &Branch<'_>| Some(placed.deployed.create_pod(branch, workload, placed.replicas).pod);
    let target = (&workload.namespace, &workload.as_owner());
    if let Some(shortfall) = horizontal_pod_autoscaler::shortfall(branch, target, placed.replicas, next, nearest_miss)?
    {
        remarks.push(limits::shortfall(branch.cluster(), &shortfall));
    }
    Ok(remarks)
}

/// Claims come last, as they do with Helm, so that the quotas and classes beside them count.
fn store_supporting(branch: &mut Branch<'_>, objects: &[Supporting]) -> Vec<Finding> {
    let (claims, others): (Vec<_>, Vec<_>) =
        objects.iter().partition(|object| object.kind == Kind::PersistentVolumeClaim);
    let mut findings = Vec::new();
    for given in others.into_iter().chain(claims) {
        if let Err(refusal) = applied_objects::store(branch, given.kind, &given.key, given.object.clone()) {
            findings.push(given.finding(Remark::new(Code::ClaimRefused, "", refusal.problem.to_string())));
        }
    }
    findings
}

fn refuse_excess(submission: &Submission, cluster: &Cluster, lists_nodes: bool) -> Result<(), Error> {
    let nodes = cluster.nodes().len() as u64;
    let pods_of = |workload: &Workload| match workload.kind {
        WorkloadKind::DaemonSet => nodes,
        _ => {
            let (asked, autoscaler) = (
                workload.replicas.unwrap_or(1),
                cluster.catalog().scale_bounds(&workload.namespace, &workload.as_owner()),
            );
            autoscaler.map_or(asked, |(_, bounds)| bounds.apply(asked)).into()
        }
    };
    let replicas: u64 = submission.entries.iter().map(|entry| pods_of(&entry.workload)).sum();
    let rows = if lists_nodes { submission.entries.len() as u64 * nodes } else { 0 };
    match [("replicas", replicas), ("node reports", rows)].into_iter().find(|(_, total)| *total > MAX_TOTAL) {
        Some((what, total)) => Err(Error::TooLarge(format!(
            "the input makes {total} {what}, more than Berth's limit of {MAX_TOTAL}; check it in parts"
        ))),
        None => Ok(()),
    }
}
