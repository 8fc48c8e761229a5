//! The hottest loops over words. Those that gain from instructions beyond baseline x86-64 choose them at run time.

#![allow(unsafe_code, reason = "multiversion calls a version only once it has detected the features")]

use std::sync::Arc;

use multiversion::multiversion;

use super::slot_set::WORD_BITS;

#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn count_ones(words: &[u64]) -> usize {
    let mut count = 0;
    for word in words {
        count += word.count_ones() as usize;
    }
    count
}

/// Keeps the bits whose value in `chunks` is below `amount`.
#[multiversion(targets("x86_64+avx2"))]
pub fn keep_below(words: &mut [u64], chunks: &[Arc<[i64; WORD_BITS]>], amount: i64) {
    for (word, chunk) in words.iter_mut().zip(chunks) {
        let mut below = 0;
        for (bit, value) in chunk.iter().enumerate() {
            below |= u64::from(*value < amount) << bit;
        }
        *word &= below;
    }
}

/// Adds `addend & mask` and `carry` to one bit plane. Returns whether anything is carried on.
pub fn add_with_carry(plane: &mut [u64], carry: &mut [u64], addend: &[u64], mask: u64) -> bool {
    let mut any = 0;
    for ((sum, carry), addend) in plane.iter_mut().zip(carry).zip(addend) {
        let (old, added) = (*sum, addend & mask);
        *sum = old ^ added ^ *carry;
        *carry = (old & added) | (*carry & (old ^ added));
        any |= *carry;
    }
    any != 0
}

/// Whether `words` has a bit inside `other`, and whether it has one outside.
pub fn overlap(words: &[u64], other: &[u64]) -> (bool, bool) {
    let (mut inside, mut outside) = (0, 0);
    for (ours, theirs) in words.iter().zip(other) {
        inside |= ours & theirs;
        outside |= ours & !theirs;
    }
    for ours in words.iter().skip(other.len()) {
        outside |= ours;
    }
    (inside != 0, outside != 0)
}
