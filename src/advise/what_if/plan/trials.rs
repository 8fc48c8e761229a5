//! The same plan, played again: as the scheduler might just as well choose, and with more nodes.

use super::player::{Ending, Extra, Player};
use super::runbook::{Action, MAX_ADDED};
use crate::advise::request::Error;
use crate::simulate::Order;

/// How many of the steps that add nodes are tried with more.
const MOST_ADDS_TRIED: usize = 3;
/// More than most nodes take, so that the first try is too few and shows how many they do take.
const PODS_ON_A_NODE: u32 = 110;
/// After this many the search halves its range.
const MOST_GUESSES: u32 = 5;

/// `None` where a step cannot be played at all, as when it names a node that an autoscaler has not brought this time.
pub(super) fn quietly(player: Player<'_>) -> Result<Option<Ending>, Error> {
    match player.play(&mut |_| Ok(())) {
        Err(Error::Cancelled) => Err(Error::Cancelled),
        ending => Ok(ending.ok()),
    }
}

pub(super) fn other_orders(player: Player<'_>) -> Result<Vec<Ending>, Error> {
    let orders = Order::others(player.start.cluster().nodes().len());
    orders.map(|order| Ok(quietly(Player { order, ..player })?.unwrap_or_default())).collect()
}

/// The fewest nodes with which a plan that ends badly would end well: more of those that it adds, or else copies of
/// a node that a pod was left wanting.
pub(super) fn mending(player: Player<'_>, ending: &Ending) -> Result<Option<Extra>, Error> {
    let Some((step, node)) = ending.first_want.clone() else { return Ok(None) };
    let adds = (0..player.steps.len()).rev().filter(|&step| matches!(player.steps[step].action, Action::Add(_)));
    let has_untried_adds = adds.clone().count() > MOST_ADDS_TRIED;
    let candidates = adds.take(MOST_ADDS_TRIED).map(|step| (step, None)).chain([(step, Some(node))]);
    // A pod that a budget held back may hide others behind it.
    let most = ending.moved.saturating_mul(2).clamp(1, MAX_ADDED);
    for (step, model) in candidates {
        let extra = |count: u32| Extra { step, model: model.clone(), count };
        let play = |count: u32| quietly(Player { extra: Some(&extra(count)), ..player });
        if let Some(count) = fewest(ending.unplaced, most, play)? {
            return Ok(Some(extra(count)));
        }
    }
    if most == MAX_ADDED || has_untried_adds {
        player.start.allowance.reach_limit(format!("Berth found no nodes that mend the plan; it tries up to {MAX_ADDED}, in one of the last {MOST_ADDS_TRIED} steps that add some"));
    }
    Ok(None)
}

/// The least count up to `most` with which `play` ends well. With none, `unplaced` pods have no node.
///
/// Each play is dear. Every node takes about as many pods as the last, so two bad endings tell where the first good one is.
fn fewest(unplaced: u32, most: u32, play: impl Fn(u32) -> Result<Option<Ending>, Error>) -> Result<Option<u32>, Error> {
    // The highest count that is too low, with the pods that it leaves, and the lowest that is enough.
    let (mut too_few, mut enough) = ((0, unplaced), None);
    let (mut count, mut guesses) = ((unplaced / PODS_ON_A_NODE).clamp(1, most), 0);
    loop {
        let mut guess = None;
        match play(count)? {
            Some(ending) if ending.is_well() => {
                enough = Some(count);
                guess = Some(count - 1);
            }
            ending => {
                let left = ending.map_or(u32::MAX, |ending| ending.unplaced);
                let (added, placed) = (u64::from(count - too_few.0), too_few.1.saturating_sub(left));
                if placed > 0 {
                    guess =
                        u32::try_from(u64::from(count) + (u64::from(left) * added).div_ceil(placed.into()).max(1)).ok();
                }
                too_few = (count, left);
            }
        }
        guesses += 1;
        let guess = guess.filter(|_| guesses <= MOST_GUESSES);
        count = match enough {
            Some(enough) if enough - too_few.0 <= 1 => return Ok(Some(enough)),
            Some(enough) => guess.unwrap_or(too_few.0.midpoint(enough)).clamp(too_few.0 + 1, enough - 1),
            None if count == most => return Ok(None),
            None => guess.unwrap_or(most).min(most),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_fewest_nodes_are_found_however_the_pods_that_are_left_fall_off() {
        let curves: [fn(u32) -> u32; 4] =
            [|short| short * 39, |short| short, |short| short.min(1) * 7, |short| short * short];
        for (needed, curve) in
            [1, 2, 3, 38, 400, 999, 1000, 1001].into_iter().flat_map(|needed: u32| curves.map(|curve| (needed, curve)))
        {
            let plays = Cell::new(0);
            let play = |count: u32| {
                plays.set(plays.get() + 1);
                Ok(Some(Ending { unplaced: curve(needed.saturating_sub(count)), ..Ending::default() }))
            };
            assert_eq!(fewest(curve(needed), 1000, play), Ok((needed <= 1000).then_some(needed)));
            assert!(plays.get() <= if curve(2) == 2 * curve(1) { 3 } else { 16 }, "{} plays for {needed}", plays.get());
        }
    }
}
