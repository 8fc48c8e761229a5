//! The loops over words. Each chooses at run time between AVX2 and baseline x86-64.

#![allow(unsafe_code, reason = "multiversion calls a version only once it has detected the features")]

use multiversion::multiversion;

pub const WORD_BITS: usize = 64;

#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn count_ones(words: &[u64]) -> usize {
    let mut count = 0;
    for word in words {
        count += word.count_ones() as usize;
    }
    count
}

#[multiversion(targets("x86_64+avx2"))]
pub fn add(words: &mut [u64], other: &[u64]) {
    for (ours, theirs) in words.iter_mut().zip(other) {
        *ours |= theirs;
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn keep(words: &mut [u64], other: &[u64]) {
    for (ours, theirs) in words.iter_mut().zip(other) {
        *ours &= theirs;
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn subtract(words: &mut [u64], other: &[u64]) {
    for (ours, theirs) in words.iter_mut().zip(other) {
        *ours &= !theirs;
    }
}

/// Whether `words` has a bit inside `other`, and whether it has one outside, as far as both reach.
#[multiversion(targets("x86_64+avx2"))]
pub fn overlap(words: &[u64], other: &[u64]) -> (bool, bool) {
    let (mut inside, mut outside) = (0, 0);
    for (ours, theirs) in words.iter().zip(other) {
        inside |= ours & theirs;
        outside |= ours & !theirs;
    }
    (inside != 0, outside != 0)
}

/// A bit for each of up to 64 words that is not zero.
#[multiversion(targets("x86_64+avx2"))]
pub fn occupied(words: &[u64]) -> u64 {
    let mut occupied = 0;
    for (bit, word) in words.iter().take(WORD_BITS).enumerate() {
        occupied |= u64::from(*word != 0) << bit;
    }
    occupied
}

/// A bit for each value that is above 0 and below `amount`.
#[multiversion(targets("x86_64+avx2"))]
pub fn positive_below(values: &[i64; WORD_BITS], amount: i64) -> u64 {
    let mut below = 0;
    for (bit, value) in values.iter().enumerate() {
        below |= u64::from((*value > 0) & (*value < amount)) << bit;
    }
    below
}

/// A bit for each value that is `amount` or more.
#[multiversion(targets("x86_64+avx2"))]
pub fn at_least(values: &[i64; WORD_BITS], amount: i64) -> u64 {
    let mut enough = 0;
    for (bit, value) in values.iter().enumerate() {
        enough |= u64::from(*value >= amount) << bit;
    }
    enough
}

/// 0 if none is positive.
#[multiversion(targets("x86_64+avx2"))]
pub fn least_positive(values: &[i64; WORD_BITS]) -> i64 {
    let mut one_less = i64::MAX;
    for value in values {
        one_less = one_less.min(if *value > 0 { *value - 1 } else { i64::MAX });
    }
    one_less.checked_add(1).unwrap_or(0)
}

/// Adds `addend & mask` and `carry` to one bit plane. Returns whether anything is carried on.
#[multiversion(targets("x86_64+avx2"))]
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

/// Takes `borrow` from one bit plane, and leaves in it what is borrowed from the next.
#[multiversion(targets("x86_64+avx2"))]
pub fn subtract_with_borrow(plane: &mut [u64], borrow: &mut [u64]) {
    for (count, borrow) in plane.iter_mut().zip(borrow) {
        *count ^= *borrow;
        *borrow &= *count;
    }
}
