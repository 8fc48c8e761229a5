//! `berth check`: places every workload of an input, in order, in the room that is left.

mod added_nodes;
mod checker;
mod daemon_set;
mod remarks;

use self::checker::{Checked, Checker};
use crate::advise::request::{Context, Error, allowed, namespace_or_default, rules_or};
use crate::api::latest::{CheckRequest, CheckResponse};
use crate::diagnose::{Autoscaler, Code, Pools, nearest_miss};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, Object};
use crate::lint::{Submission, Values, updates};
use crate::model::{Key, Workload, WorkloadKind};
use crate::place::Rules;
use crate::place::certainty::EarlierReplicas;
use crate::simulate::Branch;
use crate::simulate::controllers::rollout;

/// Replicas in one check, and entries in its `nodes` lists.
const MAX_TOTAL: u64 = 2_000_000;

pub fn check(context: Context<'_>, request: CheckRequest) -> Result<CheckResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = allowed(&request.allow)?;
    let mut submission = Submission::read(request.documents, namespace_or_default(&request.namespace), &allowed)?;
    submission.skipped += updates::drop_owned(&mut submission.entries);
    submission.entries = updates::merge_copies(submission.entries);
    let values = Values::read(request.values)?;

    let mut base = context.branch(rules);
    let added = added_nodes::add(&mut base, request.add_nodes)?;
    add_supporting(&mut base, &submission.supporting);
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
    let (mut shared, mut earlier, mut checked) = (base.fork(), EarlierReplicas::default(), Vec::new());
    for (position, entry) in submission.entries.iter().enumerate() {
        checked.push(checker.check(entry, position, &mut shared, &mut earlier)?);
    }

    let (mut workloads, mut findings) = (Vec::new(), Vec::new());
    for (entry, Checked { report, mut remarks, placed }) in submission.entries.iter().zip(checked) {
        // A rollout has only the room that the whole input leaves.
        if let Some(placed) = &placed
            && let Some(stall) = rollout::stall(&shared, &entry.workload, placed, nearest_miss)?
        {
            remarks.push(remarks::stall(&stall, placed.deployed.is_updated()));
        }
        findings.extend(entry.findings(remarks));
        workloads.push(report);
    }
    findings.extend(values.unrendered(cluster.nodes(), &submission.entries));
    if let Some(why) = cluster.why_unknown(Kind::Pod).filter(|_| cluster.coverage(Kind::Pod) != Coverage::Skipped) {
        findings.push(Code::NoPodsKnown.about("", format!("{why}, so every node was taken to be empty")));
    }
    Ok(CheckResponse {
        workloads,
        findings: allowed.report(findings),
        skipped: submission.skipped,
        ..CheckResponse::default()
    })
}

fn add_supporting(branch: &mut Branch<'_>, objects: &[(Kind, Key, Object)]) {
    for (kind, key, object) in objects {
        // Applying a claim or a volume again leaves it bound as it is.
        let is_storage = matches!(kind, Kind::PersistentVolume | Kind::PersistentVolumeClaim);
        if !(is_storage && branch.cluster().catalog().object(*kind, &key.namespace, &key.name).is_some()) {
            branch.put_object(*kind, key, object.clone());
        }
    }
}

fn refuse_excess(submission: &Submission, cluster: &Cluster, lists_nodes: bool) -> Result<(), Error> {
    let nodes = cluster.nodes().len() as u64;
    let pods_of = |workload: &Workload| match workload.kind {
        WorkloadKind::DaemonSet => nodes,
        _ => workload.replicas.unwrap_or(1).into(),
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
