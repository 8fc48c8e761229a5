//! `berth whatif`: makes a change on a private branch, and follows it through the controllers.

mod budgets;
mod daemon_sets;
mod drain;
mod jobs;
mod latent;
mod node_edits;
mod queue;
mod removal;
mod replay;
mod report;
mod taint_eviction;

pub use node_edits::{is_label_spec, is_taint_spec};

use self::replay::Replay;
use super::findings::Allowed;
use super::{Context, Error, fleet, near_miss, rules_or};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{Drain, WhatIfRequest, WhatIfResponse};
use crate::index::{NodeIndex, Slot};
use crate::model::{LabelSelector, Node};
use crate::place::Rules;

pub fn what_if(context: Context<'_>, request: WhatIfRequest) -> Result<WhatIfResponse, Error> {
    let rules = rules_or(Rules::All, request.rules)?;
    let allowed = Allowed::from_request(&request.allow)?;
    let change = request
        .change
        .as_ref()
        .ok_or_else(|| Error::Refused("change: set one of taint, label, cordon, drain and remove".into()))?;
    let before = context.branch(rules);
    let slots = choose_nodes(before.nodes(), &request)?;
    let mut nodes: Vec<Node> = slots.iter().map(|&slot| (**before.nodes().node(slot)).clone()).collect();
    let mut notices = Vec::new();
    match change {
        Change::Taint(edit) => node_edits::taint(&mut nodes, edit)?,
        Change::Label(edit) => notices = node_edits::label(&mut nodes, edit)?,
        Change::Cordon(_) | Change::Drain(_) => nodes.iter_mut().for_each(node_edits::cordon),
        Change::Remove(_) => nodes.iter_mut().for_each(removal::make_unreachable),
    }
    let mut after = before.clone();
    let mut edit = after.edit();
    nodes.into_iter().for_each(|node| edit.put_node(node));
    drop(edit);

    let mut replay = Replay::new(context, &before, after, &slots);
    replay.findings.extend(notices);
    replay.gaps.extend(fleet::require_pods(&before));
    match change {
        Change::Drain(flags) => drain::run(&mut replay, &slots, flags)?,
        Change::Remove(_) => removal::run(&mut replay, &slots)?,
        Change::Taint(_) | Change::Label(_) | Change::Cordon(_) => {
            taint_eviction::run(&mut replay, &slots)?;
            daemon_sets::follow(&mut replay);
            latent::admit_pending(&mut replay)?;
            latent::next_restart(&mut replay)?;
        }
    }
    replay.end_failed_jobs();
    let mut response = report::report(replay);
    response.drain = echo_of(change);
    response.nodes = super::why::names(&before, &slots);
    allowed.drop_from(&mut response.findings);
    Ok(response)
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
