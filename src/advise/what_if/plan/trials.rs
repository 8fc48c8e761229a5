//! The same plan, played again: as the scheduler might just as well choose, and with more nodes.

use super::player::{Ending, Extra, Player};
use super::runbook::{Action, MAX_ADDED};
use crate::advise::request::Error;
use crate::simulate::Order;

/// How many of the steps that add nodes are tried with more.
const MOST_ADDS_TRIED: usize = 3;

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
    let candidates = adds.take(MOST_ADDS_TRIED).map(|step| (step, None)).chain([(step, Some(node))]);
    // A pod that a budget held back may hide others behind it.
    let most = ending.moved.saturating_mul(2).clamp(1, MAX_ADDED);
    for (step, model) in candidates {
        let extra = |count: u32| Extra { step, model: model.clone(), count };
        let mends = |count: u32| {
            Ok::<_, Error>(
                quietly(Player { extra: Some(&extra(count)), ..player })?.is_some_and(|ending| ending.is_well()),
            )
        };
        if !mends(most)? {
            continue;
        }
        let (mut too_few, mut enough) = (0, most);
        while enough - too_few > 1 {
            let middle = too_few + (enough - too_few) / 2;
            if mends(middle)? { enough = middle } else { too_few = middle }
        }
        return Ok(Some(extra(enough)));
    }
    Ok(None)
}
