//! Berth's scores on the extender's scale.

use crate::index::SlotSet;
use crate::place::Ranking;

pub const BEST: u8 = 10;
/// For a node that the index has yet to hear of.
pub const UNKNOWN: u8 = 5;

/// Each tier with its priority from 0 to 10, best first.
pub fn by_tier(ranking: &Ranking) -> Vec<(u8, SlotSet)> {
    let tiers: Vec<SlotSet> = ranking.tiers().map(|(_, slots)| slots).collect();
    let count = tiers.len();
    tiers.into_iter().enumerate().map(|(position, slots)| (priority(position, count), slots)).collect()
}

/// Tiers are spread evenly by rank. Only the best gets 10, and they share a priority only when there are more than eleven.
fn priority(position: usize, tiers: usize) -> u8 {
    let steps = usize::from(BEST);
    match position {
        0 => BEST,
        _ => (steps - (position * steps).div_ceil(tiers - 1)) as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_kept_and_tiers_merge_only_beyond_eleven() {
        for tiers in 2..200 {
            let priorities: Vec<u8> = (0..tiers).map(|position| priority(position, tiers)).collect();
            assert_eq!((priorities[0], priorities[tiers - 1]), (10, 0));
            assert!(priorities[1] < 10 && priorities.is_sorted_by(|a, b| a >= b));
            assert_eq!(priorities.chunk_by(|a, b| a == b).count(), tiers.min(11));
        }
    }
}
