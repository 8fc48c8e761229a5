//! The smallest changes that let a pod in. Each is checked again before it is offered.

mod edits;
mod harm;
mod merge_patch;
mod node_commands;
mod pod_security;
mod pools;
mod requests;
mod subject;

pub use harm::Untouchable;
pub use pod_security::pod_security;
pub use pools::{Refused, scale_up_fixes};
pub use subject::{Evaluation, Subject};

use self::edits::Draft;
use self::harm::Risk;
use super::misses::Miss;
use crate::api::latest::Fix;
use crate::index::Slot;
use crate::place::{Cause, Shortage};

const MAX_PATCHES: usize = 3;
const MAX_COMMANDS: usize = 2;
/// How many nodes to try a change for, once one has worked.
const MAX_TARGETS: usize = 12;
/// One change can uncover another: loosening a selector brings more domains into a spread, say.
const MAX_ROUNDS: usize = 5;

/// `misses` are those of `now.next`. It gives up early once the work is called off.
pub fn fixes(subject: &Subject<'_>, now: &Evaluation, misses: &[Miss]) -> Vec<Fix> {
    let mut patches = patches(subject, now, misses);
    patches.sort_by_key(|(risk, fix)| (*risk, fix.placeable < subject.replicas));
    patches.truncate(MAX_PATCHES);
    // Where a harmless change does it all, one alternative that is not harmless is enough.
    let harmless = patches.iter().filter(|(risk, _)| *risk == Risk::None);
    if harmless.clone().any(|(_, fix)| fix.placeable >= subject.replicas) {
        patches.truncate(harmless.count() + 1);
    }
    let (mild, mut last_resorts): (Vec<_>, Vec<_>) = patches.into_iter().partition(|(risk, _)| *risk < Risk::Loosens);
    if mild.iter().any(|(_, fix)| fix.placeable >= subject.replicas) {
        last_resorts.truncate(1);
    }
    let commands = misses.iter().take(MAX_TARGETS).filter_map(|miss| command(subject, now, miss)).take(MAX_COMMANDS);
    mild.into_iter().map(|(_, fix)| fix).chain(commands).chain(last_resorts.into_iter().map(|(_, fix)| fix)).collect()
}

fn patches(subject: &Subject<'_>, now: &Evaluation, misses: &[Miss]) -> Vec<(Risk, Fix)> {
    let mut found: Vec<(Risk, Vec<&str>, Fix)> = Vec::new();
    let editable = misses.iter().filter(|miss| miss.causes.iter().all(edits::has_edit));
    // A pod that has feasible nodes and still gets none is one that the scheduler cannot score.
    let unscored = now.cluster.nodes().first_by_name(&now.next.feasible(), 1);
    for (tried, target) in unscored.into_iter().chain(editable.map(|miss| roomiest(now, miss))).enumerate() {
        if subject.branch.go_on().is_err() || tried >= MAX_TARGETS * if found.is_empty() { 10 } else { 1 } {
            break;
        }
        let Some((draft, trial)) = open(subject, now, target) else { continue };
        // A later change is a bigger one, and is worth showing only if it opens something new or is safer.
        let opened = opened_pools(subject, now, &trial);
        let worst = draft.worst_risk();
        let is_outdone = |(risk, pools, known): &(Risk, Vec<&str>, Fix)| {
            *risk <= worst && (opened.is_empty() || *pools == opened) && known.placeable >= trial.placeable
        };
        if found.iter().any(is_outdone) {
            continue;
        }
        let (feasible_nodes, opens) = (trial.feasible.len() as u32, opened.iter().map(ToString::to_string).collect());
        let fix = Fix { feasible_nodes, placeable: trial.placeable, opens, ..subject.fix(&draft, draft.summary()) };
        found.push((worst, opened, fix));
    }
    found.into_iter().map(|(risk, _, fix)| (risk, fix)).collect()
}

/// Of nodes that are short of something, the one that is least short.
fn roomiest(now: &Evaluation, miss: &Miss) -> Slot {
    let lacking = miss.causes.iter().find_map(|cause| {
        if let Cause::NodeResourcesFit(Shortage { resource, .. }) = cause { Some(resource) } else { None }
    });
    let free = |slot: &Slot| lacking.map(|resource| now.cluster.occupancy().free(resource, *slot));
    miss.slots.iter().copied().rev().max_by_key(free).unwrap_or(miss.slots[0])
}

/// Edits the object until `target` takes one more replica.
fn open<'a>(subject: &'a Subject<'_>, now: &Evaluation, target: Slot) -> Option<(Draft<'a>, Evaluation)> {
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    let mut latest: Option<Evaluation> = None;
    for _ in 0..MAX_ROUNDS {
        let current = latest.as_ref().unwrap_or(now);
        draft.edit_for(&current.cluster, &current.next, target)?;
        let trial = (subject.evaluate)(&subject.as_written(&draft.object), None)?;
        if improves(subject, now, &trial) {
            return Some((draft, trial));
        }
        latest = Some(trial);
    }
    None
}

fn improves(subject: &Subject<'_>, now: &Evaluation, trial: &Evaluation) -> bool {
    trial.placeable > now.placeable || (subject.replicas == 0 && !trial.feasible.is_empty())
}

fn opened_pools<'a>(subject: &Subject<'a>, now: &Evaluation, trial: &Evaluation) -> Vec<&'a str> {
    subject.pools.touching(&trial.feasible.without(&now.feasible)).map(|pool| pool.name.as_str()).collect()
}

fn command(subject: &Subject<'_>, now: &Evaluation, miss: &Miss) -> Option<Fix> {
    subject.branch.go_on().ok()?;
    let wanted = subject.replicas.saturating_sub(now.placeable).clamp(1, 3) as usize;
    let slots = &miss.slots[..wanted.min(miss.slots.len())];
    let change = node_commands::plan(subject.branch, now.next.pod().steering(), &miss.causes, slots)?;
    let trial = (subject.evaluate)(&subject.as_written(&subject.object), Some(&change.branch))
        .filter(|trial| improves(subject, now, trial))?;
    Some(Fix {
        summary: change.summary,
        command: Some(change.command),
        caution: Some(harm::CHANGES_NODES.to_owned()),
        feasible_nodes: trial.feasible.len() as u32,
        placeable: trial.placeable,
        ..Fix::default()
    })
}
