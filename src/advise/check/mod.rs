//! `berth check`: places every workload of an input, in order, in the room that is left.

mod assumptions;
mod base;
mod budgets;
mod bystanders;
mod chart;
mod checker;
mod daemon_set;
mod draft;
mod first_replica;
mod gangs;
mod preemption;
mod queue;
mod release;
mod remarks;
mod scale_up;
mod together;
mod trial;
mod update;

use std::collections::BTreeSet;
use std::mem::take;

use self::checker::Checker;
use self::release::Installation;
pub use self::trial::Trial;
use crate::advise::applying;
use crate::advise::dry_run::Session;
use crate::advise::packed::Packed;
use crate::advise::request::Report;
use crate::advise::request::Request;
use crate::advise::request::{Context, Error, all_scores, allowed, namespace_of_input, require_sight, rules_or};
use crate::api::latest::{Base, BaseReport, CheckRequest, CheckResponse, Rendering};
use crate::diagnose::reports::Detail;
use crate::diagnose::{Autoscaler, Code, Pools};
use crate::index::{Cluster, Coverage};
use crate::kinds::Kind;
use crate::lint::applying::{Tool, has_namespace};
use crate::lint::{Given, Phase, Pruning, Submission, Values, added_nodes, deployer, pruning};
use crate::model::{Name, Workload, WorkloadKind};
use crate::place::Rules;
use crate::simulate::{Allowance, Held, Scaling, autoscaler};

/// Replicas in one check, and entries in its `nodes` lists.
const MAX_TOTAL: u64 = 2_000_000;
/// What a simulated replica takes, and about how many sets of nodes are kept for a workload.
const REPLICA_BYTES: usize = 500;
const SETS_FOR_EACH_WORKLOAD: usize = 12;

pub fn check(context: Context<'_>, request: CheckRequest) -> Result<CheckResponse, Error> {
    check_packed(context, request)?.unpack()
}

pub fn check_with_fixes(
    context: Context<'_>,
    mut request: CheckRequest,
    trial: &Trial<'_>,
) -> Result<CheckResponse, Error> {
    let (mut held, namespace) = (context.allowance.hold(), namespace_of_input(&request.namespace)?.to_owned());
    let (cluster, submission) = trial.make(context, &mut request, &namespace, &mut held)?;
    judge(Context { cluster: &cluster, ..context }, &request, submission, &mut held)?.unpack()
}

pub fn check_packed(context: Context<'_>, mut request: CheckRequest) -> Result<Packed, Error> {
    let mut held = context.allowance.hold();
    let (allowed, namespace) = (allowed(&request.allow)?, namespace_of_input(&request.namespace)?.to_owned());
    let mut read = |documents, renderings| Submission::read(documents, renderings, &namespace, &allowed, &mut held);
    let mut submission = read(take(&mut request.documents), take(&mut request.renderings))?;
    let Some(Base { documents, renderings }) = request.base.take() else {
        let kinds = submission.objects.iter().filter_map(|given| given.supporting.as_ref().map(|(kind, _)| *kind));
        if !kinds.into_iter().any(bystanders::bears_on_workloads)
            || submission.objects.iter().any(|given| given.is(Kind::Node))
        {
            submission.require_workloads(&allowed)?;
        }
        return judge(context, &request, submission, &mut held);
    };
    let (mut summary, mut caveat) = (BaseReport::default(), None);
    let mut earlier = match read(documents.clone(), renderings.clone()) {
        Ok(earlier) => {
            summary.left_behind = pruning::compare(&mut submission, earlier);
            read(documents, renderings)?
        }
        // The input may be what mends it.
        Err(cause) => {
            caveat = Some(Code::Assumed.about(
                "",
                format!("the base cannot be read, so all is taken to be new and nothing to be deleted: {cause}"),
            ));
            Submission::default()
        }
    };
    summary.deleted = submission.deleted.iter().map(|deletion| deletion.given.id()).collect();
    let is_changed = |given: &&Given| given.previous.as_ref().is_none_or(|copy| copy.to_json() != given.tree.to_json());
    let changed = BTreeSet::from_iter(submission.objects.iter().filter(is_changed).map(Given::id));
    let is_as_before = |(id, rendering): &(&Name, &Rendering)| {
        rendering.fingerprint.is_some()
            && earlier.renderings.get(*id).is_some_and(|old| old.fingerprint == rendering.fingerprint)
    };
    let unrendered_alike =
        BTreeSet::from_iter(submission.renderings.iter().filter(is_as_before).map(|(id, _)| id.to_string()));
    // Where the cluster does not show whether it has an object, it is taken to have those of the base.
    for given in submission.objects.iter_mut().filter(|_| !earlier.objects.is_empty()) {
        given.exists = Some(given.previous.is_some());
    }
    for given in &mut earlier.objects {
        given.exists = Some(true);
    }
    let mut report = judge(context, &request, submission, &mut held)?.unpack()?;
    let base = judge(context, &CheckRequest { nodes: false, ..request }, earlier, &mut held)?.unpack()?;
    report.findings.extend(allowed.report(Vec::from_iter(caveat)));
    summary.mended = base::compare(&mut report, base, &changed, &unrendered_alike);
    Packed::new(context.allowance).with(&CheckResponse { base: Some(summary), ..report })
}

fn judge(
    context: Context<'_>,
    request: &CheckRequest,
    mut submission: Submission,
    held: &mut Held,
) -> Result<Packed, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let (allowed, namespace) = (allowed(&request.allow)?, namespace_of_input(&request.namespace)?);
    let detail = Detail { nodes: request.nodes, all_scores: all_scores(request.scores, rules)? };
    let mut base = context.branch(rules, request.settings())?;
    if request.create_namespace && has_namespace(base.cluster(), namespace) != Some(true) {
        submission.add_namespace(namespace, "--create-namespace")?;
    }
    deployer::follow(&mut submission, base.cluster())?;
    if let Some(rendering) = &request.chart {
        chart::prepare(&mut submission, rendering, namespace, held)?;
    }
    require_sight(context.cluster, submission.namespaces())?;
    let mut session = Session::open(context.live, base.cluster(), rules, request.no_dry_run);
    let tool = if request.chart.is_some() { Tool::Helm } else { Tool::Unknown };
    applying::review(&mut submission, base.cluster(), &[], tool, session.as_mut().ok());
    if let Some(rendering) = &request.chart {
        chart::doubt_rendering(base.cluster(), &mut submission, rendering);
    }
    let values = Values::read(request.values.clone())?;

    let added = added_nodes::read(base.cluster().nodes(), request.add_nodes.clone())?;
    let added = autoscaler::add_nodes(&mut base, added, None, &[]);
    let (before, is_upgrade) = (base.fork(), submission.is_upgrade);
    let is_early = |given: &Given| {
        given.is(Kind::Namespace) || given.hook.as_ref().is_some_and(|hook| hook.phase(is_upgrade) == Phase::Before)
    };
    let mut findings = applying::store(&mut base, &submission, is_early);
    base.reads_identity = submission.entries.iter().any(|entry| entry.workload.template.spec.reads_identity());
    let early_base = base.fork();
    applying::prune(&mut base, &submission, |pruning| pruning != Pruning::Last);
    applying::delete_recreated(&mut base, &submission);
    findings.extend(request.chart.as_ref().and_then(|rendering| chart::finding(rendering, is_upgrade)));
    findings.extend(applying::store(&mut base, &submission, |given| !is_early(given)));
    let (cluster, skipped_kinds) = (base.cluster(), submission.skipped_kinds());
    submission.enter_deployed()?;
    let rescaled = bystanders::rescaled(before.cluster(), cluster, &submission);
    submission.entries.extend(rescaled);
    let replicas = count_replicas(&submission, cluster, request.nodes)?;
    let set_bytes = cluster.nodes().len() / 8;
    held.add(replicas * REPLICA_BYTES + submission.entries.len() * SETS_FOR_EACH_WORKLOAD * set_bytes)?;

    let daemon_sets = submission.entries.iter().filter(|entry| entry.is_valid() && entry.hook.is_none());
    let workloads = daemon_sets.map(|entry| &entry.workload);
    let daemon_sets = Vec::from_iter(workloads.filter(|workload| workload.kind == WorkloadKind::DaemonSet).cloned());
    let (pools, autoscaler) = (&Pools::new(cluster.nodes()), &Autoscaler::new(context.cluster));
    let scaling = &Scaling::new(cluster, &daemon_sets);
    let checker = Checker { base: &base, pools, autoscaler, scaling, added: &added, values: &values, detail };
    let (checked, mut after) =
        Installation { entries: &submission.entries, is_upgrade, checker, early_base: &early_base }.check()?;
    applying::prune(&mut after, &submission, |pruning| pruning == Pruning::Last);
    let stopped = bystanders::findings(&before, &after, &submission)?;
    let stopped_ids =
        BTreeSet::from_iter(stopped.iter().filter(|own| own.code == Code::StopsWorkload).map(|own| &own.object));
    for (entry, mut remarks) in submission.entries.iter().zip(checked.remarks.into_values()) {
        context.allowance.check()?;
        // How a workload of the cluster is written is no matter of this input's.
        let is_about_replicas = |code: Code| {
            matches!(code, Code::AutoscaledReplicas | Code::AutoscalerMaximum | Code::Preempts | Code::BudgetBypassed)
        };
        remarks.retain(|remark| !entry.is_implied || remark.is_error() || is_about_replicas(remark.code));
        remarks.retain(|remark| remark.code != Code::NowhereToGo || !stopped_ids.contains(&entry.id()));
        findings.extend(entry.findings(remarks));
    }
    findings.extend(stopped);
    findings.extend(budgets::findings(before.cluster(), after.cluster(), &submission));
    findings.extend(values.unrendered(cluster.nodes(), &submission.entries));
    findings.extend(assumptions::findings(cluster, &submission.entries));
    findings.extend(context.caveats(cluster));
    findings.extend(submission.skipped_custom_resources());
    let (findings, updates) = (allowed.report(findings), checked.updates.into_values().collect());
    let (skipped, dry_run) = (submission.skipped, Some(Session::report(session)));
    let rest = CheckResponse { findings, skipped, skipped_kinds, is_upgrade, updates, dry_run, ..Default::default() };
    checked.packed.with(&rest.with_settings_of(cluster))
}

/// Whether checking `request` would look at any volume or storage class.
pub fn uses_volumes(allowance: &Allowance, request: &CheckRequest) -> Result<bool, Error> {
    let submission =
        Submission::read(request.documents.clone(), Vec::new(), "", &allowed(&request.allow)?, &mut allowance.hold())?;
    let has_claims = |workload: &Workload| workload.template.spec.has_storage() || !workload.claim_templates.is_empty();
    Ok(submission.entries.iter().any(|entry| has_claims(&entry.workload))
        || submission.objects.iter().any(|given| {
            given.is(Kind::PersistentVolumeClaim) || given.is(Kind::ResourceQuota) || given.is(Kind::StorageClass)
        }))
}

/// How many replicas could be placed at most. Refuses an input that is past the limits.
fn count_replicas(submission: &Submission, cluster: &Cluster, lists_nodes: bool) -> Result<usize, Error> {
    let nodes = cluster.nodes().len() as u64;
    let pods_of = |workload: &Workload| match workload.kind {
        WorkloadKind::DaemonSet => nodes,
        _ => {
            let asked = workload.replicas.unwrap_or(1);
            let autoscaler = cluster.catalog().scale_bounds(&workload.namespace, &workload.as_owner());
            autoscaler.map_or(asked, |(_, bounds)| bounds.apply(asked)).into()
        }
    };
    let replicas: u64 = submission.entries.iter().map(|entry| pods_of(&entry.workload)).sum();
    let rows = if lists_nodes { submission.entries.len() as u64 * nodes } else { 0 };
    match [("replicas", replicas), ("node reports", rows)].into_iter().find(|(_, total)| *total > MAX_TOTAL) {
        Some((what, total)) => Err(Error::TooLarge(format!(
            "the input makes {total} {what}, more than Berth's limit of {MAX_TOTAL}; check it in parts"
        ))),
        None => {
            let pods_on = |slot| cluster.nodes().node(slot).allocatable(crate::model::PODS).max(0) as u64;
            let room = cluster.nodes().all().iter().map(pods_on).fold(0, u64::saturating_add);
            Ok(if cluster.coverage(Kind::Pod) == Coverage::Skipped { replicas } else { replicas.min(room) } as usize)
        }
    }
}
