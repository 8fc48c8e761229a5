//! The smallest changes that let a pod in. Each is checked again before it is offered.

mod edits;
mod harm;
mod kubectl;
mod merge_patch;
mod node_commands;
mod owned;
mod pod_security;
mod pools;
mod refusals;
mod remedy;
mod requests;
mod restarts;
mod slips;
mod subject;

pub use harm::Untouchable;
pub use kubectl::{for_other_pod, in_context};
pub use owned::{Owned, patched_workload};
pub use pod_security::pod_security;
pub use pools::{Refused, scale_up_fixes};
pub use refusals::{refusal_fixes, scheduler_fix};
pub use remedy::{ObjectPatch, Remedy, lines_of};
pub use restarts::restart_fix;
pub use subject::{Evaluation, Subject};

use self::edits::Draft;
use self::harm::Risk;
use super::misses::Miss;
use crate::api::latest::Fix;
use crate::api::latest::Target;
use crate::index::Slot;
use crate::kinds::Kind;
use crate::place::{Cause, Shortage};

const MAX_PATCHES: usize = 3;
const MAX_COMMANDS: usize = 2;
/// How many nodes to try a change for, once one has worked.
const MAX_TARGETS: usize = 12;
/// One change can uncover another: loosening a selector brings more domains into a spread, say.
const MAX_ROUNDS: usize = 5;

/// A fix that is offered, and where it stands among the others.
struct Offer {
    /// If it corrects slips and loosens nothing, by how many letters.
    corrected: Option<usize>,
    /// That of a change to nodes is `None`, unless it relabels them.
    risk: Option<Risk>,
    fix: Fix,
}

impl Offer {
    /// A correction comes first, and then what brings up every replica. Changing nodes comes before loosening the pod.
    fn rank(&self, replicas: u32) -> impl Ord + use<> {
        let risk = self.risk.unwrap_or(Risk::Loosens);
        (
            self.corrected.unwrap_or(usize::MAX),
            risk >= Risk::DropsRequest,
            self.fix.placeable < replicas,
            risk,
            self.risk,
        )
    }
}

/// `misses` are those of `now.next`. It gives up early once the work is called off.
pub fn fixes(subject: &Subject<'_>, now: &Evaluation, misses: &[Miss]) -> Vec<Fix> {
    let mut offers = patches(subject, now, misses);
    offers.sort_by_key(|offer| offer.rank(subject.replicas));
    offers.truncate(MAX_PATCHES);
    // Where a mild change does it all, one alternative is enough.
    let is_enough = |offer: &Offer| offer.risk < Some(Risk::Loosens) && offer.fix.placeable >= subject.replicas;
    if offers.iter().any(|offer| is_enough(offer) && offer.risk == Some(Risk::None)) {
        offers.truncate(offers.iter().rposition(|offer| offer.risk == Some(Risk::None)).unwrap_or(0) + 2);
    } else if offers.iter().any(is_enough) {
        offers.truncate(offers.iter().rposition(|offer| offer.risk < Some(Risk::Loosens)).unwrap_or(0) + 2);
    }
    let commands = misses.iter().take(MAX_TARGETS).filter_map(|miss| command(subject, now, miss)).take(MAX_COMMANDS);
    offers.extend(commands);
    offers.sort_by_key(|offer| offer.rank(subject.replicas));
    offers.into_iter().map(|offer| offer.fix).collect()
}

fn patches(subject: &Subject<'_>, now: &Evaluation, misses: &[Miss]) -> Vec<Offer> {
    let mut found = Vec::from_iter(correction(subject, now));
    let editable = misses.iter().filter(|miss| miss.causes.iter().all(edits::has_edit));
    // A pod that has feasible nodes and still gets none is one that the scheduler cannot score.
    let unscored = now.cluster.nodes().first_by_name(&now.next.feasible(), 1);
    for (tried, target) in unscored.into_iter().chain(editable.map(|miss| roomiest(now, miss))).enumerate() {
        if subject.branch.go_on().is_err() || tried >= MAX_TARGETS * if found.is_empty() { 10 } else { 1 } {
            break;
        }
        let Some((draft, trial)) = open_for_all(subject, now, target) else { continue };
        let opens = Vec::from_iter(opened_pools(subject, now, &trial).into_iter().map(str::to_owned));
        let (risk, corrected) =
            (Some(draft.worst_risk()), draft.corrected.filter(|_| draft.worst_risk() < Risk::Loosens));
        // A later change is a bigger one, and is worth showing only if it opens something new or is safer.
        let is_outdone = |known: &Offer| {
            let is_as_close = known.corrected.unwrap_or(usize::MAX) <= corrected.unwrap_or(usize::MAX);
            known.risk <= risk
                && is_as_close
                && (opens.is_empty() || known.fix.opens == opens)
                && known.fix.placeable >= trial.placeable
        };
        if !found.iter().any(is_outdone) {
            found.push(Offer { corrected, risk, fix: Fix { opens, ..subject.tried(&draft, draft.summary(), &trial) } });
        }
    }
    found
}

/// Of the slips that are the same whichever node the pod is meant for.
fn correction(subject: &Subject<'_>, now: &Evaluation) -> Option<Offer> {
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    let summary = slips::correct(&mut draft, subject.branch.cluster(), now.next.pod())?;
    let trial =
        (subject.evaluate)(&subject.as_written(&draft.object), None).filter(|trial| improves(subject, now, trial))?;
    let opens = opened_pools(subject, now, &trial).into_iter().map(str::to_owned).collect();
    let fix = Fix { opens, ..subject.tried(&draft, summary, &trial) };
    Some(Offer { corrected: draft.corrected, risk: Some(draft.worst_risk()), fix })
}

/// Where shrinking the pod to fill `target` leaves replicas over, shrinks it further so that several share a node.
fn open_for_all<'a>(subject: &'a Subject<'_>, now: &Evaluation, target: Slot) -> Option<(Draft<'a>, Evaluation)> {
    let first = open(subject, now, target, 1)?;
    let (mut sharers, mut placeable) = (1, first.1.placeable);
    let has_dropped_request = first.0.risks.contains(&Risk::DropsRequest) && now.placeable > 0;
    if !(has_dropped_request || (first.0.risks.contains(&Risk::Shrinks) && placeable < subject.replicas)) {
        return Some(first);
    }
    for _ in 0..MAX_ROUNDS {
        sharers = (sharers + 1).max((sharers * u64::from(subject.replicas)).div_ceil(placeable.max(1).into()));
        match open(subject, now, target, sharers as i64).filter(|(draft, _)| !draft.risks.contains(&Risk::DropsRequest))
        {
            Some((draft, trial)) if trial.placeable >= subject.replicas => return Some((draft, trial)),
            Some((_, trial)) if trial.placeable > placeable || has_dropped_request => placeable = trial.placeable,
            _ => break,
        }
    }
    Some(first)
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
fn open<'a>(subject: &'a Subject<'_>, now: &Evaluation, target: Slot, sharers: i64) -> Option<(Draft<'a>, Evaluation)> {
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    draft.sharers = sharers;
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

fn command(subject: &Subject<'_>, now: &Evaluation, miss: &Miss) -> Option<Offer> {
    subject.branch.go_on().ok()?;
    let wanted = subject.replicas.saturating_sub(now.placeable).clamp(1, 3) as usize;
    let slots = &miss.slots[..wanted.min(miss.slots.len())];
    let change = node_commands::plan(subject.branch, now.next.pod().steering(), &miss.causes, slots)?;
    let trial = (subject.evaluate)(&subject.as_written(&subject.object), Some(&change.branch))
        .filter(|trial| improves(subject, now, trial))?;
    let fix = Fix {
        summary: change.summary,
        command: Some(change.command),
        target: Some(Target::new(Kind::Node.as_str(), "", now.cluster.nodes().name(slots[0]))),
        caution: Some(harm::CHANGES_NODES.to_owned()),
        feasible_nodes: trial.feasible.len() as u32,
        placeable: trial.placeable,
        ..Fix::default()
    };
    Some(Offer { corrected: None, risk: change.relabels.then_some(Risk::Loosens), fix })
}
