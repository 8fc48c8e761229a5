//! `berth whatif`: makes a change on a private branch, and follows it through the controllers.

mod next_restart;
mod node_edits;
mod report;
mod scale_up;
mod words;

pub use node_edits::{is_label_spec, is_taint_spec};

use super::request::{Context, Error, Settings, allowed, rules_or};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{Drain, WhatIfRequest, WhatIfResponse};
use crate::diagnose::{near_miss, nearest_miss, reports, scheduler};
use crate::index::{NodeIndex, Slot};
use crate::model::{LabelSelector, Node};
use crate::place::Rules;
use crate::simulate::{self, Branch, Departure, DrainOptions, Fate, Scaling};

pub fn what_if(context: Context<'_>, request: WhatIfRequest) -> Result<WhatIfResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = allowed(&request.allow)?;
    let asked = request
        .change
        .as_ref()
        .ok_or_else(|| Error::Refused("change: set one of taint, label, cordon, drain and remove".into()))?;
    let before = context.branch(rules, Settings::from(&request))?;
    let slots = choose_nodes(before.cluster().nodes(), &request)?;
    let nodes = || slots.iter().map(|&slot| Node::clone(before.cluster().nodes().node(slot))).collect::<Vec<_>>();
    let mut notices = Vec::new();
    let change = match asked {
        Change::Taint(edit) => simulate::Change::Edit(node_edits::taint(nodes(), edit)?),
        Change::Label(edit) => simulate::Change::Edit(node_edits::label(nodes(), edit, &mut notices)?),
        Change::Cordon(_) => simulate::Change::Cordon,
        Change::Drain(flags) => simulate::Change::Drain(drain_options(flags)?),
        Change::Remove(_) => simulate::Change::Remove,
    };
    let leaves_pods_running = matches!(change, simulate::Change::Edit(_) | simulate::Change::Cordon);
    let scaling = Scaling::new(before.cluster(), &[]).map(|scaling| before.with_scaling(Some(scaling)));
    let start = scaling.as_ref().filter(|_| request.accept_scale_up).unwrap_or(&before);
    let mut outcome = simulate::change_nodes(start, &slots, change.clone(), nearest_miss)?;
    let (later, unchecked) =
        if leaves_pods_running { next_restart::findings(&before, &outcome)? } else { Default::default() };
    outcome.doubts.extend(unchecked.into_iter().map(simulate::Doubt::NotChecked));

    let (mut response, mut findings) =
        report::report(with_new_nodes(&before, &outcome.after).cluster(), &outcome, notices);
    response.accepts_scale_up = request.accept_scale_up;
    let is_stranded = |departure: &Departure<'_>| matches!(departure.fate, Fate::Stranded(_));
    if request.accept_scale_up {
        scale_up::add(&mut response, &outcome);
    } else if let Some(scaling) = scaling.as_ref().filter(|_| outcome.departures.iter().any(is_stranded)) {
        scale_up::add(&mut response, &simulate::change_nodes(scaling, &slots, change, nearest_miss)?);
    }
    findings.extend(later);
    findings.extend(scheduler::assumptions(before.cluster()));
    Ok(WhatIfResponse {
        findings: allowed.report(findings),
        drain: echo_of(asked),
        admission: reports::admission(before.cluster()),
        scheduler: reports::scheduler(before.cluster()),
        given_pools: crate::diagnose::scale_up::given_pools(before.cluster()),
        nodes: reports::names(before.cluster(), &slots),
        ..response
    })
}

/// The cluster as it was, with the nodes that have come since in the slots that they have, so that those can be named.
fn with_new_nodes<'a>(before: &Branch<'a>, after: &Branch<'_>) -> Branch<'a> {
    let (mut named, nodes) = (before.fork(), after.cluster().nodes());
    let new = nodes.all().without(before.cluster().nodes().all());
    if !new.is_empty() {
        named.put_nodes(new.iter().map(|slot| Node::clone(nodes.node(slot))));
    }
    named
}

fn drain_options(flags: &Drain) -> Result<DrainOptions, Error> {
    let pod_selector = match flags.pod_selector.as_str() {
        "" => LabelSelector::default(),
        text => LabelSelector::parse(text).map_err(|cause| Error::Refused(format!("--pod-selector: {cause}")))?,
    };
    Ok(DrainOptions {
        ignore_daemonsets: flags.ignore_daemonsets,
        delete_emptydir_data: flags.delete_emptydir_data,
        force: flags.force,
        pod_selector,
        disable_eviction: flags.disable_eviction,
        skip_wait_for_delete_timeout: flags.skip_wait_for_delete_timeout,
    })
}

/// What a response repeats of `change`: a drain's flags, if it has any that an older server would ignore.
pub fn echo_of(change: &Change) -> Option<Drain> {
    let Change::Drain(flags) = change else { return None };
    let has_later_flags =
        !flags.pod_selector.is_empty() || flags.disable_eviction || flags.skip_wait_for_delete_timeout > 0;
    has_later_flags.then(|| flags.clone())
}

/// In the order in which kubectl would take them.
fn choose_nodes(nodes: &NodeIndex, request: &WhatIfRequest) -> Result<Vec<Slot>, Error> {
    let refuse = |message: &str| Err(Error::Refused(message.to_owned()));
    let slots: Vec<Slot> = match (request.nodes.as_slice(), request.selector.as_str(), request.all) {
        ([], "", false) => return refuse("name at least one node, or give a selector or --all"),
        ([], "", true) => nodes.in_name_order().to_vec(),
        ([], selector, false) => {
            let parsed = LabelSelector::parse(selector).map_err(Error::Refused)?;
            let mut slots = nodes.all().clone();
            parsed.requirements().for_each(|requirement| nodes.narrow(requirement, &mut slots));
            if slots.is_empty() {
                let hint = parsed
                    .requirements()
                    .find_map(|requirement| near_miss::label(nodes, requirement.key(), requirement.values()));
                return Err(Error::NotFound(format!(
                    "the selector {selector:?} matches no node{}",
                    hint.map(|hint| format!(": {hint}")).unwrap_or_default()
                )));
            }
            nodes.first_by_name(&slots, usize::MAX)
        }
        (names, "", false) => {
            let mut seen = foldhash::HashSet::default();
            let mut slots = names.iter().map(|name| named(nodes, name)).collect::<Result<Vec<_>, _>>()?;
            slots.retain(|&slot| seen.insert(slot));
            slots
        }
        _ => return refuse("node names, a selector and --all exclude each other"),
    };
    if slots.is_empty() { Err(Error::NotFound("the cluster has no nodes".into())) } else { Ok(slots) }
}

fn named(nodes: &NodeIndex, name: &str) -> Result<Slot, Error> {
    nodes.slot_of(name).ok_or_else(|| {
        let names = nodes.in_name_order().iter().map(|&slot| &nodes.node(slot).name);
        let closest =
            names.filter(|real| near_miss::resembles(name, real)).min_by_key(|real| strsim::osa_distance(name, real));
        Error::NotFound(format!(
            "node {name:?} not found{}",
            closest.map(|real| format!("; did you mean {real}?")).unwrap_or_default()
        ))
    })
}
