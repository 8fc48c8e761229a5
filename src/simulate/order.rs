//! The choices that the scheduler and the controllers leave to chance.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// How to choose among the feasible nodes, and among equal pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The best by every score. Where that costs too much: the best tier, then the fewest replicas, then the most room.
    #[default]
    Likely,
    /// Always the first node by name, or the last, or any as this seed has it: to see whether the choice matters.
    First,
    Last,
    Shuffled(u8),
}

/// On a cluster this small, random orders cost little and find what the two lopsided ones miss.
const MOST_NODES_SHUFFLED: usize = 250;
const SHUFFLES: u8 = 10;

impl Order {
    /// The orders to try besides the likely one, to see whether chance matters on a cluster with this many nodes.
    pub fn others(nodes: usize) -> impl Iterator<Item = Self> {
        let shuffles = if nodes <= MOST_NODES_SHUFFLED { SHUFFLES } else { 0 };
        [Self::First, Self::Last].into_iter().chain((0..shuffles).map(Self::Shuffled))
    }

    /// To sort equals by. In the likely order all tie, and so stay as they are.
    pub fn rank_of(self, name: &str) -> u64 {
        let hash = |seed: u8| FixedState::with_seed(seed.into()).hash_one(name);
        match self {
            Self::Likely => 0,
            Self::First => hash(u8::MAX),
            Self::Last => !hash(u8::MAX),
            Self::Shuffled(seed) => hash(seed),
        }
    }
}
