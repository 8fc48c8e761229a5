//! Which replacements a pool would bring a node for.

use foldhash::HashMap;

use crate::api::latest::{ReplacementScaleUp, WhatIfResponse};
use crate::diagnose::scale_up::{Account, ScaleUpOutcome, reason, unread_pools};
use crate::diagnose::{EvictionOutcome, reports};
use crate::index::Slot;
use crate::model::NotChecked;
use crate::model::Sight;
use crate::simulate::{Fate, Outcome, PoolAnswer};

/// Adds what the autoscalers did in `scaled` to a response, which is for that very run if it `accepts_scale_up`.
pub(super) fn add(response: &mut WhatIfResponse, scaled: &Outcome<'_>) {
    let (cluster, launches) = (scaled.after.cluster(), &scaled.after.scale_ups.launches);
    let Some(scaling) = scaled.after.scaling() else { return };
    let known = scaling.pools(cluster);
    let keys = scaled.departures.iter().map(|departure| (&*departure.pod.namespace, &*departure.pod.name));
    let departures: HashMap<(&str, &str), usize> = keys.zip(0..).collect();
    let (mut worst, mut answers) = (None, Vec::<PoolAnswer>::new());
    for eviction in &mut response.evictions {
        let Some(&index) = departures.get(&(eviction.namespace.as_str(), eviction.name.as_str())) else { continue };
        let is_stranded = EvictionOutcome::of(eviction) == Some(EvictionOutcome::Stranded);
        let (verdict, pool, why) = match (&scaled.departures[index].fate, &scaled.departures[index].pool_answers) {
            (Fate::Replaced { to, doubt }, _)
                if is_stranded || (response.accepts_scale_up && scaling.pool_of(*to).is_some()) =>
            {
                (
                    if doubt.is_some() { ScaleUpOutcome::Unknown } else { ScaleUpOutcome::Yes },
                    scaling.pool_of(*to),
                    None,
                )
            }
            (Fate::Stranded(_), Some(refusals)) if is_stranded => {
                let nearest = refusals.iter().min_by_key(|answer| answer.distance());
                if let Some(nearest) = nearest.filter(|answer| answers.iter().all(|known| known.pool != answer.pool)) {
                    answers.push(nearest.clone());
                }
                let why = nearest.and_then(|answer| Some(reason(&Sight::All, answer.pool, answer.obstacle()?)));
                (ScaleUpOutcome::of_refusal(cluster, refusals), nearest.map(|answer| answer.pool), why)
            }
            _ => continue,
        };
        worst = worst.max(Some(verdict));
        let pool = pool.map(|id| known.name(id).to_string());
        eviction.scale_up = Some(ReplacementScaleUp { outcome: verdict.into_str().to_owned(), pool, reason: why });
    }
    let Some(verdict) = worst else { return };
    let slots: Vec<Slot> = scaled.departures.iter().filter_map(|departure| departure.to()).collect();
    let account = Account { cluster, scaling, launches, answers: &answers, slots: &slots };
    response.scale_up = Some(account.report(verdict, slots.len() as u32));
    let gaps: Vec<NotChecked> = if verdict == ScaleUpOutcome::Yes { Vec::new() } else { unread_pools(cluster) };
    response.not_checked.extend(reports::not_checked(gaps));
}
