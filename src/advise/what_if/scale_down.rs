//! `berth whatif scale-down`: which nodes can go together, and what keeps each of the others.

use std::collections::BTreeMap;

use crate::advise::request::{Context, Error, Report, Request, allowed, fail, require_full_sight};
use crate::api::latest::{KeptNode, ScaleDownPool, ScaleDownRequest, ScaleDownResponse};
use crate::diagnose::scale_down::{Kept, KeptReason, describe};
use crate::diagnose::scale_up::{autoscaler_of, unread_pools};
use crate::diagnose::{
    Autoscaler, Code, Finding, Pools, Severity, doubt_entry, fates, nearest_open_miss, reports, require_pods,
};
use crate::index::{Cluster, Coverage, Slot};
use crate::kinds::Kind;
use crate::model::well_known::SAFE_TO_EVICT;
use crate::model::words::{count, listing};
use crate::model::{CPU, NotChecked, Rule};
use crate::place::Rules;
use crate::simulate::pools::{Assumption, KnownPools, PoolId};
use crate::simulate::scale_down::{self, Flags, Keep, RemovalRules, ScaleDown};
use crate::simulate::{Doubt, Scaling};

/// What the report takes for each node, and a pod that is moved.
const NODE_BYTES: usize = 1000;
const POD_BYTES: usize = 500;

pub fn scale_down(context: Context<'_>, request: ScaleDownRequest) -> Result<ScaleDownResponse, Error> {
    require_full_sight(context.cluster)?;
    let (allowed, flags) = (allowed(&request.allow)?, flags(&request)?);
    let plain = context.branch(Rules::All, request.settings())?;
    let (cluster, nodes) = (plain.cluster(), plain.cluster().nodes());
    let mut held = context.allowance.hold();
    held.add(nodes.len() * NODE_BYTES + cluster.pods().iter().count() * POD_BYTES)?;
    let scaling = Scaling::new(cluster, &[]);
    let known = scaling.as_ref().map(|scaling| scaling.pools(cluster));
    let mut rules = RemovalRules::new(cluster, known, flags);
    let result = scale_down::scale_down(&plain.with_scaling(scaling.clone()), &mut rules, nearest_open_miss)?;

    let (by_label, mut pools, mut response) = (Pools::new(nodes), BTreeMap::new(), ScaleDownResponse::default());
    for &slot in nodes.in_name_order() {
        let (name, id, keep) = (nodes.name(slot).to_string(), rules.pool_of(slot), result.kept.get(&slot));
        let pool_name =
            known.zip(id).map_or(by_label.all[by_label.index_of(slot)].name.as_str(), |(known, id)| known.name(id));
        let autoscaler = id.map_or("none", autoscaler_of);
        let pool = pools.entry((id.is_none(), pool_name, autoscaler)).or_insert_with(|| ScaleDownPool {
            name: pool_name.to_owned(),
            autoscaler: autoscaler.to_owned(),
            at_a_time: if let Some(PoolId::Karpenter(index)) = id {
                Some(rules.at_a_time(index)).filter(|most| *most < u32::MAX)
            } else {
                None
            },
            ..ScaleDownPool::default()
        });
        let cores = u32::try_from(nodes.node(slot).allocatable(CPU).saturating_add(999) / 1000).unwrap_or(0);
        (pool.nodes, pool.cores) = (pool.nodes + 1, pool.cores.saturating_add(cores));
        if keep.is_none() {
            pool.leaving.push(name.clone());
            pool.leaving_cores = pool.leaving_cores.saturating_add(cores);
            if id.is_some() { &mut response.removable } else { &mut response.drainable }.push(name);
        }
        if keep.is_some() || id.is_none() {
            response.kept.push(KeptNode { pool: pool_name.to_owned(), ..kept_node(cluster, slot, keep, id.is_some()) });
        }
    }
    let mut findings = losses(cluster, &result);
    findings.extend(known.into_iter().flat_map(scheduled_budgets));
    findings.extend(context.caveats(cluster));
    let mut gaps = Vec::from_iter(result.doubts.iter().filter_map(|doubt| doubt_entry(cluster, doubt)));
    let has_pods_to_move = |&slot: &Slot| cluster.pods().on_node(slot).any(|pod| rules.must_move(slot, pod));
    if cluster.coverage(Kind::PodDisruptionBudget) != Coverage::Listed && result.leaving.iter().any(has_pods_to_move) {
        gaps.extend(doubt_entry(cluster, &Doubt::BudgetsUnknown));
    }
    let unknown = Vec::from_iter(
        response.kept.iter().filter(|kept| kept.reason == KeptReason::Unknown.into_str()).map(|kept| &kept.node),
    );
    if !unknown.is_empty() {
        gaps.push(NotChecked::new(Rule::ScaleUp, format!("whether {} can go is not known", listing(unknown, 3))));
    }
    let is_assumed = |id: PoolId| known.is_some_and(|known| known.assumptions(id).contains(&Assumption::NoStatus));
    if result.leaving.iter().filter_map(|&slot| rules.pool_of(slot)).any(is_assumed) {
        findings
            .push(Code::Assumed.about("", "cluster-autoscaler's status is not known, so it is taken to be running"));
    }
    gaps.extend(require_pods(cluster).into_iter().chain(unread_pools(cluster)));
    if let Some(sign) = known.is_none().then(|| Autoscaler::new(cluster).sign().cloned()).flatten() {
        let message = format!(
            "the cluster seems to have an autoscaler ({sign}), and Berth knows none of its pools: let it read the NodePools or cluster-autoscaler's status, or pass --pools"
        );
        gaps.push(NotChecked::new(Rule::ScaleUp, message));
    }
    if !result.is_reordered && !result.leaving.is_empty() {
        findings.push(Code::Assumed.about(
            "",
            "on a cluster this large, the nodes that can go were drained in only the scheduler's likeliest order",
        ));
    }
    (response.pools, response.findings, response.not_checked) =
        (pools.into_values().collect(), allowed.report(findings), reports::not_checked(gaps));
    Ok(response.with_settings_of(cluster))
}

fn flags(request: &ScaleDownRequest) -> Result<Flags, Error> {
    let usual = Flags::default();
    let flags = Flags {
        utilization_threshold: request.scale_down_utilization_threshold.unwrap_or(usual.utilization_threshold),
        gpu_utilization_threshold: request
            .scale_down_gpu_utilization_threshold
            .unwrap_or(usual.gpu_utilization_threshold),
        ignores_daemon_sets: request.ignore_daemonsets_utilization,
        ignores_mirror_pods: request.ignore_mirror_pods_utilization,
        skips_system_pods: request.skip_nodes_with_system_pods.unwrap_or(usual.skips_system_pods),
        skips_local_storage: request.skip_nodes_with_local_storage.unwrap_or(usual.skips_local_storage),
        skips_custom_controllers: request
            .skip_nodes_with_custom_controller_pods
            .unwrap_or(usual.skips_custom_controllers),
        expendable_cutoff: request.expendable_pods_priority_cutoff.unwrap_or(usual.expendable_cutoff),
    };
    for (name, threshold) in
        [("utilization", flags.utilization_threshold), ("gpu-utilization", flags.gpu_utilization_threshold)]
    {
        if !(0.0..=1.0).contains(&threshold) {
            fail!(Refused, "--scale-down-{name}-threshold: {threshold} is not a share from 0 to 1, such as 0.5");
        }
    }
    Ok(flags)
}

/// With no `keep`, it is under no autoscaler and could be drained.
fn kept_node(cluster: &Cluster, slot: Slot, keep: Option<&Keep>, is_autoscaled: bool) -> KeptNode {
    let mut node = KeptNode {
        node: cluster.nodes().name(slot).to_string(),
        reason: KeptReason::NotAutoscaled.into_str().to_owned(),
        ..KeptNode::default()
    };
    let Some(keep) = keep else {
        return KeptNode { message: "no autoscaler manages it, and it could be drained".to_owned(), ..node };
    };
    let Kept { reason, cause, remedy, budget } = describe(cluster, keep);
    (node.message, node.remedy) = (cause, remedy);
    if let Keep::Pod(pod, _) = keep {
        node.message = format!("pod {}/{} {}", pod.namespace, pod.name, node.message);
        node.pod = Some(format!("{}/{}", pod.namespace, pod.name));
        node.budget = budget.map(|name| format!("{}/{name}", pod.namespace));
    }
    if is_autoscaled || [KeptReason::Unknown, KeptReason::Leaving].contains(&reason) {
        reason.into_str().clone_into(&mut node.reason);
    } else {
        node.message = format!("no autoscaler manages it, and {}", node.message);
        node.remedy.take_if(|remedy| remedy.contains(SAFE_TO_EVICT));
    }
    node
}

/// What the nodes that go would cost.
fn losses(cluster: &Cluster, result: &ScaleDown) -> Vec<Finding> {
    let mut by_workload: BTreeMap<(String, String), Vec<&str>> = BTreeMap::new();
    for (pod, loss) in &result.unreplaced {
        let why = loss.map_or("it is expendable, and no node that stays has room".to_owned(), fates::loss);
        by_workload.entry((cluster.top_owner(pod).id(&pod.namespace), why)).or_default().push(&pod.name);
    }
    let finding = |((workload, why), pods): ((String, String), Vec<&str>)| {
        let message =
            format!("loses {} ({}) with the nodes that go: {why}", count(pods.len(), "replica"), listing(&pods, 3));
        Code::LosesReplicas.about(workload, message).naming(pods).with_severity(Severity::Warning)
    };
    by_workload.into_iter().map(finding).collect()
}

fn scheduled_budgets(known: &KnownPools) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pool in known.node_pools.iter().filter(|pool| !pool.members.is_empty()) {
        let closed = pool
            .spec
            .disruption
            .budgets
            .iter()
            .filter(|budget| budget.nodes.is_zero() && budget.reasons != ["Drifted"]);
        for schedule in closed.filter_map(|budget| budget.schedule.as_ref()) {
            let message = format!("its nodes can go only outside the disruption budget that begins at {schedule:?}");
            findings.push(Code::Assumed.about(format!("Pool/{}", pool.name), message));
        }
    }
    findings
}
