//! `--each`: the same change to every node, pool or zone in turn, always from the cluster as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::changes::{change_of, choose_nodes};
use super::one::{Simulators, scaling_fork, with_added_nodes};
use crate::advise::parallel::in_parallel;
use crate::advise::request::Report;
use crate::advise::request::Request;
use crate::advise::request::fail;
use crate::advise::request::{Context, Error, allowed, require_full_sight, rules_or};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{Case, Each, EachRequest, EachResponse, FailureCause, WhatIfResponse};
use crate::diagnose::{Allowed, Code, EvictionOutcome, Finding, Impact, Pools, Severity, reports, require_pods};
use crate::index::{Cluster, NodeIndex, Slot};
use crate::model::Key;
use crate::model::well_known::{BETA_ZONE, ZONE};
use crate::place::Rules;

const MAX_CASES: usize = 10_000;

/// `progress` is told how many cases are done, and of how many.
pub fn each(
    context: Context<'_>,
    request: EachRequest,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<EachResponse, Error> {
    require_full_sight(context.cluster)?;
    let (unit, mut request) = (request.each(), request.what_if.unwrap_or_default());
    let Some(asked @ (Change::Drain(_) | Change::Remove(_))) = request.change.clone() else {
        fail!(Refused, "change: --each is for a drain or a removal");
    };
    let allowed = allowed(&request.allow)?;
    let before = context.branch(rules_or(Rules::All, request.rules)?, request.settings())?;
    request.all |= request.nodes.is_empty() && request.selector.is_empty();
    let groups = groups(before.cluster().nodes(), &choose_nodes(before.cluster().nodes(), &request)?, unit)?;
    let (before, added_nodes) = with_added_nodes(before, std::mem::take(&mut request.add_nodes))?;
    let (cluster, scaling) = (before.cluster(), scaling_fork(&before));
    // Otherwise the first case to need a pool would decide how all see it.
    scaling.iter().filter_map(|branch| branch.scaling()).for_each(|scaling| _ = scaling.pools(cluster));
    let (simulators, done) = (Simulators::new(&before, scaling.as_ref(), request.accept_scale_up), AtomicUsize::new(0));
    let judge = |&(name, slots): &(&String, &Vec<Slot>)| {
        context.allowance.check()?;
        let (change, notices) = change_of(cluster.nodes(), slots, &asked)?;
        let judged = Judged::new(simulators.cluster(), name, simulators.answer(slots, change, notices)?, &allowed);
        let mut held = context.allowance.hold();
        held.add_message(&judged.case)?;
        progress(done.fetch_add(1, Ordering::Relaxed) + 1, groups.len());
        Ok::<_, Error>((judged, held))
    };
    let (mut judged, _held): (Vec<Judged>, Vec<_>) = in_parallel(&Vec::from_iter(&groups), judge)?.into_iter().unzip();
    judged.sort_by_key(|judged| (judged.case.survives, Impact::parse(&judged.case.impact)));

    let (mut findings, mut told) = (context.caveats(cluster), BTreeSet::new());
    let general = judged.iter_mut().flat_map(|judged| std::mem::take(&mut judged.general));
    findings.extend(general.filter(|finding| told.insert(finding.message.clone())));
    let (causes, cases) = (causes(&judged), judged.into_iter().map(|judged| judged.case).collect());
    let (findings, not_checked) =
        (allowed.report(findings), reports::not_checked(Vec::from_iter(require_pods(cluster))));
    let response = EachResponse { causes, cases, findings, not_checked, added_nodes, ..Default::default() };
    Ok(EachResponse { accepts_scale_up: request.accept_scale_up, ..response }.with_settings_of(cluster))
}

/// The nodes of each case, by its name.
fn groups(nodes: &NodeIndex, slots: &[Slot], unit: Each) -> Result<BTreeMap<String, Vec<Slot>>, Error> {
    let zone = |slot: Slot| nodes.node(slot).label(ZONE).or_else(|| nodes.node(slot).label(BETA_ZONE));
    if unit == Each::Unspecified {
        fail!(Refused, "each: use EACH_NODE, EACH_POOL or EACH_ZONE");
    } else if unit == Each::Zone && slots.iter().all(|&slot| zone(slot).is_none()) {
        fail!(NotFound, "none of the nodes has the label {ZONE}, so there is no zone to try");
    }
    let (pools, mut groups) = ((unit == Each::Pool).then(|| Pools::new(nodes)), BTreeMap::<String, Vec<Slot>>::new());
    for &slot in slots {
        let name = match &pools {
            Some(pools) => &pools.all[pools.index_of(slot)].name,
            None if unit == Each::Zone => zone(slot).unwrap_or("(no zone)"),
            None => nodes.name(slot),
        };
        groups.entry(name.to_owned()).or_default().push(slot);
    }
    if groups.len() > MAX_CASES {
        let count = groups.len();
        fail!(TooLarge, "{count} cases are more than Berth's limit of {MAX_CASES}; choose fewer nodes");
    }
    Ok(groups)
}

struct Judged {
    case: Case,
    /// Why it fails, each with what tells that cause from others.
    causes: BTreeMap<(Code, String), String>,
    /// The notes that are not about this case in particular.
    general: Vec<Finding>,
}

impl Judged {
    fn new(
        cluster: &Cluster,
        name: &str,
        (report, mut findings): (WhatIfResponse, Vec<Finding>),
        allowed: &Allowed,
    ) -> Self {
        let general = findings
            .extract_if(.., |finding| finding.object.is_empty() && finding.severity == Severity::Note)
            .collect();
        let workload = |namespace: &str, pod: &str| {
            let owner = cluster.top_owner(cluster.pods().get(&Key::new(namespace, pod))?);
            Some(owner.id(namespace))
        };
        let hangs = findings.iter().filter(|finding| finding.code == Code::DrainHangs);
        let hung: BTreeSet<&str> = hangs.map(|finding| finding.object.as_str()).collect();
        let mut causes = BTreeMap::new();
        for pod in &report.blocked {
            let object = workload(&pod.namespace, &pod.name).unwrap_or_default();
            let code = if hung.contains(format!("Node/{}", pod.node).as_str()) {
                Code::DrainHangs
            } else {
                Code::DrainRefused
            };
            causes.entry((code, object)).or_insert_with(|| format!("{} blocks the drain: {}", pod.name, pod.reason));
        }
        for finding in
            findings.iter().filter(|finding| finding.severity == Severity::Error && !finding.code.is_about_drain())
        {
            let of_pod = finding.pod.as_ref().and_then(|pod| workload(&pod.namespace, &pod.name));
            let object = of_pod.unwrap_or_else(|| finding.object.clone());
            // As in one what-if, silencing the finding does not excuse a pod that has no node.
            if finding.code == Code::LosesReplicas || !allowed.has(finding.code) {
                causes.entry((finding.code, object)).or_insert_with(|| finding.message.clone());
            }
        }
        let WhatIfResponse { nodes, mut workloads, evictions, blocked, not_checked, scale_up, impact, .. } = report;
        workloads.retain(|change| {
            change.before != change.after || change.is_down_for_a_while || Impact::parse(&change.impact) != Impact::None
        });
        let with = |outcome: EvictionOutcome| {
            evictions.iter().filter(move |eviction| EvictionOutcome::of(eviction) == Some(outcome))
        };
        let unknown_pods =
            Vec::from_iter(with(EvictionOutcome::Unknown).map(|pod| format!("{}/{}", pod.namespace, pod.name)));
        let case = Case {
            name: name.to_owned(),
            nodes,
            survives: causes.is_empty(),
            workloads,
            findings: allowed.report(findings),
            not_checked,
            evicted: evictions.len() as u32,
            unplaced: (with(EvictionOutcome::Stranded).count() + with(EvictionOutcome::Lost).count()) as u32,
            unknown: unknown_pods.len() as u32,
            unknown_pods,
            blocked: blocked.len() as u32,
            scale_up,
            impact,
        };
        Self { case, causes, general }
    }
}

/// The causes that fail the most cases come first.
fn causes(judged: &[Judged]) -> Vec<FailureCause> {
    let mut causes: BTreeMap<&(Code, String), FailureCause> = BTreeMap::new();
    for judged_case in judged {
        for (key @ (code, object), message) in &judged_case.causes {
            let (code, cases) = (code.as_str().to_owned(), Vec::new());
            let first = || FailureCause { code, object: object.clone(), message: message.clone(), cases };
            causes.entry(key).or_insert_with(first).cases.push(judged_case.case.name.clone());
        }
    }
    let mut causes = Vec::from_iter(causes.into_values());
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.cases.len()));
    causes
}
