//! `berth check`: places every workload of an input, in order, in the room that is left.

mod added_nodes;
mod autoscaler;
mod daemon_set;
mod helm_values;
mod placement;
mod report;
mod rollout;
mod updates;

pub(super) use autoscaler::Autoscaler;
pub(super) use daemon_set::daemon_nodes;
pub(super) use report::{Verdict, first_replica};

use self::helm_values::Values;
use self::placement::Site;
use self::report::{Checked, Checker};
use super::findings::Allowed;
use super::pools::Pools;
use super::submission::Submission;
use super::{Code, Context, Error, namespace_or_default, rules_or};
use crate::api::latest::{CheckRequest, CheckResponse};
use crate::index::{Cluster, Coverage};
use crate::kinds::{Kind, Object};
use crate::model::Key;
use crate::place::Rules;
use crate::place::certainty::Movable;

/// Replicas in one check, and entries in its `nodes` lists.
const MAX_TOTAL: u64 = 2_000_000;

pub fn check(context: Context<'_>, request: CheckRequest) -> Result<CheckResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = Allowed::from_request(&request.allow)?;
    let mut submission = Submission::read(request.documents, namespace_or_default(&request.namespace), &allowed)?;
    submission.skipped += updates::drop_owned(&mut submission.entries);
    submission.entries = updates::merge_copies(submission.entries);
    let values = Values::read(request.values)?;

    let mut base = context.branch(rules);
    let added = added_nodes::add(&mut base, request.add_nodes)?;
    add_supporting(&mut base, &submission.supporting);
    refuse_excess(&submission, &base, request.nodes)?;

    let reads_identity = submission.entries.iter().any(|entry| entry.workload.template.spec.reads_identity());
    let checker = Checker {
        site: Site { rules, policy: context.policy, cancel: context.cancel, reads_identity },
        base: &base,
        pools: &Pools::new(base.nodes()),
        autoscaler: Autoscaler::new(context.cluster),
        added: &added,
        values: &values,
        lists_nodes: request.nodes,
    };
    let mut shared = base.clone();
    let mut movable = Movable::default();
    let check_one = |(position, entry)| checker.check(entry, position, &mut shared, &mut movable);
    let checked: Vec<Checked> = submission.entries.iter().enumerate().map(check_one).collect::<Result<_, _>>()?;

    let mut response = CheckResponse { skipped: submission.skipped, ..CheckResponse::default() };
    for (entry, Checked { report, mut remarks, placed }) in submission.entries.iter().zip(checked) {
        // A rollout has only the room that the whole input leaves.
        if let Some(placed) = &placed {
            remarks.extend(rollout::stall(checker.site, &shared, &entry.workload, placed)?);
        }
        response.findings.extend(entry.findings(remarks));
        response.workloads.push(report);
    }
    response.findings.extend(values.unrendered(base.nodes(), &submission.entries));
    if let Some(why) = base.why_unknown(Kind::Pod).filter(|_| base.coverage(Kind::Pod) != Coverage::Skipped) {
        let message = format!("{why}, so every node was taken to be empty");
        response.findings.push(Code::NoPodsKnown.about("", message));
    }
    allowed.drop_from(&mut response.findings);
    Ok(response)
}

fn add_supporting(cluster: &mut Cluster, objects: &[(Kind, Key, Object)]) {
    for (kind, key, object) in objects {
        // Applying a claim or a volume again leaves it bound as it is.
        let is_storage = matches!(kind, Kind::PersistentVolume | Kind::PersistentVolumeClaim);
        if !(is_storage && cluster.catalog().object(*kind, &key.namespace, &key.name).is_some()) {
            cluster.edit().set(*kind, key, Some(object.clone()));
        }
    }
}

fn refuse_excess(submission: &Submission, cluster: &Cluster, lists_nodes: bool) -> Result<(), Error> {
    let nodes = cluster.nodes().len() as u64;
    let pods_of = |workload: &crate::model::Workload| match workload.kind {
        crate::model::WorkloadKind::DaemonSet => nodes,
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
