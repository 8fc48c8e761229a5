//! Keeps the server's memory in bounds, and hands it back after large requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tonic::Status;

use super::workers::Workers;
use crate::simulate::{Allowance, Memory};

/// What all requests may hold together, beside their bodies. With the index, that stays within the chart's 2Gi.
const MEMORY_BYTES: usize = 1 << 30;
/// Charges are estimates, so reports are also stopped once the process has really grown by this much.
const MAX_GROWTH: usize = MEMORY_BYTES + MEMORY_BYTES / 4;
const MEASURE_EVERY: Duration = Duration::from_millis(20);
/// Once this much has been given back, or the process has grown by the second, free memory is handed to the system.
const WORTH_RELEASING: usize = 1 << 20;
const GROWTH_WORTH_RELEASING: usize = 32 << 20;
const RELEASE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct MemoryGuard {
    memory: Arc<Memory>,
    /// The resident size when no report was last running.
    at_rest: AtomicUsize,
}

impl MemoryGuard {
    pub fn new() -> Self {
        Self { memory: Arc::new(Memory::new(MEMORY_BYTES)), at_rest: resident_bytes().into() }
    }

    pub fn allowance(&self) -> Allowance {
        Allowance::within(Arc::clone(&self.memory))
    }

    fn growth(&self) -> usize {
        resident_bytes().saturating_sub(self.at_rest.load(Relaxed))
    }

    /// Runs beside a report.
    pub async fn watch(&self, allowance: &Allowance) -> Infallible {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            if self.growth() > MAX_GROWTH {
                allowance.run_out_of_memory();
            }
        }
    }

    pub async fn keep_releasing(&self, batches: &Workers, reports: &Workers) -> Infallible {
        let (mut given_back, mut has_released) = (0, false);
        loop {
            tokio::time::sleep(RELEASE_EVERY).await;
            let more = self.memory.take_given_back();
            given_back += more;
            if std::mem::take(&mut has_released) && reports.is_idle() {
                self.at_rest.store(resident_bytes(), Relaxed);
            }
            // While requests keep coming, the memory would only be taken again.
            let has_calmed = given_back >= WORTH_RELEASING && more < WORTH_RELEASING;
            if has_calmed || (reports.is_idle() && self.growth() >= GROWTH_WORTH_RELEASING) {
                batches.release_memory();
                reports.release_memory();
                super::workers::release_thread_memory();
                (given_back, has_released) = (0, true);
            }
        }
    }
}

/// Work that has run out of memory stops as if it had been called off.
pub(super) fn blame_memory(status: Status, allowance: &Allowance) -> Status {
    if !allowance.is_out_of_memory() {
        return status;
    }
    let limit = MEMORY_BYTES >> 20;
    Status::resource_exhausted(format!(
        "the requests in flight would take more than Berth's limit of {limit} MiB of memory; ask for less at a time, or try again"
    ))
}

/// 0 where there is no /proc, and then the charges alone count.
fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0_usize) << 10
}
