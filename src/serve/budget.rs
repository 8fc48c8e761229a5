//! The one source of allowances, for the server and for local commands. It measures the process, and hands free memory back.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::simulate::{Allowance, Memory, Pressure};

const MEASURE_EVERY: Duration = Duration::from_millis(20);
const MEASURES_BETWEEN_RELEASES: usize = 50;
/// Less growth than this is not worth handing back to the system.
const WORTH_RELEASING: usize = 16 << 20;

pub struct Budget(Arc<Memory>);

impl Budget {
    /// `limit` is for all work together, beyond what the process has at rest.
    pub fn start(limit: usize) -> std::io::Result<Self> {
        let memory = Arc::new(Memory::new(limit));
        let (watched, at_rest) = (Arc::downgrade(&memory), resident_bytes());
        std::thread::Builder::new().name("budget".to_owned()).spawn(move || watch(&watched, limit, at_rest))?;
        Ok(Self(memory))
    }

    pub fn allowance(&self, deadline: Option<Instant>) -> Allowance {
        Allowance::new(Arc::clone(&self.0), deadline)
    }
}

/// Returns once the budget and its allowances are gone.
fn watch(memory: &Weak<Memory>, limit: usize, mut at_rest: usize) -> Option<()> {
    // What threads hold of the last request is free, and comes back when they end. It takes a few quiet seconds to tell that from a larger index.
    let mut quiet_seconds = 0;
    loop {
        let mut idle_measures = 0;
        for _ in 0..MEASURES_BETWEEN_RELEASES {
            std::thread::sleep(MEASURE_EVERY);
            let is_idle = memory.strong_count() <= 1;
            let memory = memory.upgrade()?;
            idle_measures += usize::from(is_idle);
            if !is_idle || memory.pressure() > Pressure::Low {
                memory.set_pressure(pressure(resident_bytes().saturating_sub(at_rest), limit));
            }
            if memory.pressure() > Pressure::High {
                release_free_memory();
            }
        }
        if resident_bytes() >= at_rest + WORTH_RELEASING {
            release_free_memory();
        }
        quiet_seconds = if idle_measures > MEASURES_BETWEEN_RELEASES / 2 { quiet_seconds + 1 } else { 0 };
        if quiet_seconds >= 4 && memory.strong_count() <= 1 {
            (at_rest, quiet_seconds) = (resident_bytes(), 0);
        }
    }
}

fn pressure(growth: usize, limit: usize) -> Pressure {
    match growth / (limit / 8) {
        0..4 => Pressure::Low,
        4..9 => Pressure::High,
        9 => Pressure::PastLimit,
        _ => Pressure::FarPastLimit,
    }
}

/// 0 where there is no /proc, and then the charges alone count.
fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0_usize) << 10
}

/// Hands back to the system what this thread and those that have ended left free. mimalloc does that by itself only while a thread allocates.
#[allow(unsafe_code, reason = "the mimalloc crate has no safe call for it")]
pub(super) fn release_free_memory() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
