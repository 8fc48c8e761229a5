//! Threads for work that is too long to do where requests are read.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use crate::simulate::Cancel;

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WorkError {
    #[error("Berth is at its limit of {0} such requests in flight; try again")]
    Overloaded(usize),
    #[error("the request failed inside Berth; please report it")]
    Panicked,
}

/// How many threads one job keeps busy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jobs {
    Serial,
    Parallel,
}

pub(super) struct Workers {
    pool: rayon::ThreadPool,
    places: Arc<Semaphore>,
    limit: usize,
}

impl Workers {
    /// `limit` counts jobs running and waiting. With a `niceness`, the threads yield the processor to small calls.
    pub fn new(name: &'static str, jobs: Jobs, limit: usize, niceness: i32) -> anyhow::Result<Self> {
        let threads = cores();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(move |_| name.to_owned());
        let half = move |index: usize| (jobs == Jobs::Parallel && threads > 1).then_some(index % 2);
        let builder = builder.start_handler(move |index| settle_thread(niceness, half(index))).panic_handler(|_| {});
        Ok(Self { pool: builder.build()?, places: Arc::new(Semaphore::new(limit)), limit })
    }

    /// Runs `job`, and tells it to stop if this future is dropped, as it is when a deadline passes or the caller leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Cancel) -> T + Send + 'static,
    ) -> Result<T, WorkError> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| WorkError::Overloaded(self.limit))?;
        let guard = CancelOnDrop(Cancel::default());
        let cancel = guard.0.clone();
        let (sender, receiver) = oneshot::channel();
        self.pool.spawn_fifo(move || {
            if cancel.check().is_ok() {
                sender.send(job(&cancel)).ok();
            }
            drop(place);
        });
        receiver.await.map_err(|_| WorkError::Panicked)
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Gives a thread its priority, and keeps it to one `half` of the processors. Left to itself, the kernel may wake all
/// of a job's threads on the waker's processor, and a batch is over long before it spreads them out.
#[cfg(target_os = "linux")]
fn settle_thread(niceness: i32, half: Option<usize>) {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    rustix::process::nice(niceness).ok();
    let (Some(half), Ok(allowed)) = (half, sched_getaffinity(None)) else { return };
    let mut share = CpuSet::new();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).skip(half).step_by(2).for_each(|cpu| share.set(cpu));
    sched_setaffinity(None, &share).ok();
}

#[cfg(not(target_os = "linux"))]
fn settle_thread(_niceness: i32, _half: Option<usize>) {}
