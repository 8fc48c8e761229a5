//! Interleaved rounds, medians, and the rows of the table.

use std::time::Instant;

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// Runs each contender once in every round, so that a machine whose speed drifts treats them alike.
pub fn samples<const N: usize>(rounds: usize, mut contenders: [&mut dyn FnMut() -> f64; N]) -> [Vec<f64>; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        contenders.iter_mut().zip(&mut samples).for_each(|(contender, samples)| samples.push(contender()));
    }
    samples
}

pub fn medians<const N: usize>(rounds: usize, contenders: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    samples(rounds, contenders).map(|samples| quartiles(&samples)[1])
}

fn quartiles(samples: &[f64]) -> [f64; 3] {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
}

/// The seconds that `work` takes, without dropping what it returns.
pub fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _result = std::hint::black_box(work());
    started.elapsed().as_secs_f64()
}

/// The seconds for each item, over `passes` passes.
pub fn each<I, T>(items: &[I], passes: usize, mut work: impl FnMut(&I) -> T) -> f64 {
    let count = items.len() * passes;
    timed(|| items.iter().cycle().take(count).for_each(|item| drop(std::hint::black_box(work(item))))) / count as f64
}

pub fn time(seconds: f64) -> String {
    let (unit, scale) =
        [("s", 1.0), ("ms", 1e-3)].into_iter().find(|(_, scale)| seconds >= *scale).unwrap_or(("µs", 1e-6));
    format!("{} {unit}", three_figures(seconds / scale))
}

pub fn megabytes(bytes: f64) -> String {
    format!("{} MB", three_figures(bytes / 1e6))
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", three_figures(per_second))
}

fn three_figures(value: f64) -> String {
    format!("{value:.*}", [10.0, 100.0].iter().filter(|bound| value < **bound).count())
}

pub fn row(what: &str, [berth, peer]: [String; 2], ratio: f64, target: Target) {
    let (goal, is_met) = match target {
        Target::AtLeast(bound) => (format!("at least {bound}x"), Some(ratio >= bound)),
        Target::AtMost(bound) => (format!("at most {bound}x"), Some(ratio <= bound)),
        Target::None => (String::new(), None),
    };
    let outcome = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
    println!("| {what} | {berth} | {peer} | {}x | {goal} | {outcome} |", three_figures(ratio));
}

/// A row for how many times faster Berth is.
pub fn speed_up(what: &str, [berth, peer]: [f64; 2], target: Target) {
    row(what, [time(berth), time(peer)], peer / berth, target);
}

/// A row for Berth's figure as a multiple of the peer's.
pub fn multiple(what: &str, [berth, peer]: [f64; 2], show: fn(f64) -> String, target: Target) {
    row(what, [show(berth), show(peer)], berth / peer, target);
}

/// The same for a noisy figure: the median of the rounds' ratios, and the range of their middle half.
pub fn noisy_multiple(what: &str, rounds: [&[f64]; 2], show: fn(f64) -> String, target: Target) {
    let ratios: Vec<f64> = rounds[0].iter().zip(rounds[1]).map(|(berth, peer)| berth / peer).collect();
    let [low, median, high] = quartiles(&ratios);
    let what = format!("{what} (middle half of {} rounds: {low:.2}x to {high:.2}x)", ratios.len());
    row(&what, rounds.map(|samples| show(quartiles(samples)[1])), median, target);
}
