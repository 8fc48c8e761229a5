//! Threads for work that is too long to do where requests are read.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use crate::simulate::Allowance;

pub(super) fn cores() -> usize {
    // Asking reads several files.
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WorkError {
    #[error("Berth is at its limit of {0} such requests in flight; try again")]
    Overloaded(usize),
    #[error("the request failed inside Berth; please report it")]
    Panicked,
}

pub(super) struct Workers {
    pool: rayon::ThreadPool,
    places: Arc<Semaphore>,
    limit: usize,
}

impl Workers {
    /// `limit` counts jobs running and waiting. With a `niceness`, the threads yield the processor to small calls.
    pub fn new(name: &'static str, threads: usize, limit: usize, niceness: i32) -> anyhow::Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(move |_| name.to_owned());
        let builder = builder.start_handler(move |_| lower_priority(niceness)).panic_handler(|_| {});
        Ok(Self { pool: builder.build()?, places: Arc::new(Semaphore::new(limit)), limit })
    }

    /// Runs `job`, and calls off `allowance` if this future is dropped, as it is when a deadline passes or the caller leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        allowance: &Allowance,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, WorkError> {
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| WorkError::Overloaded(self.limit))?;
        let (mut guard, allowance) = (CancelOnDrop(Some(allowance.clone())), allowance.clone());
        let (sender, receiver) = oneshot::channel();
        self.pool.spawn_fifo(move || {
            if allowance.check().is_ok() {
                sender.send(job()).ok();
            }
            drop(place);
        });
        let outcome = receiver.await.map_err(|_| WorkError::Panicked);
        guard.0 = None;
        outcome
    }

    /// For a job that nobody waits for. It is dropped if the threads are busy.
    pub fn offer(&self, job: impl FnOnce() + Send + 'static) {
        if self.limit - self.places.available_permits() < self.pool.current_num_threads()
            && let Ok(place) = Arc::clone(&self.places).try_acquire_owned()
        {
            self.pool.spawn(move || {
                job();
                drop(place);
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.places.available_permits() == self.limit
    }

    /// Has each thread hand its free memory back, once it is done with what it is doing.
    pub fn release_memory(&self) {
        self.pool.spawn_broadcast(|_| release_thread_memory());
    }
}

/// Only Linux has a priority for each thread. Elsewhere this would slow the whole process.
fn lower_priority(niceness: i32) {
    if cfg!(target_os = "linux") {
        rustix::process::nice(niceness).ok();
    }
}

struct CancelOnDrop(Option<Allowance>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|allowance| allowance.cancel());
    }
}

/// Hands this thread's free memory back to the system. mimalloc does that by itself only while a thread allocates.
#[allow(unsafe_code, reason = "the mimalloc crate has no safe call for it")]
pub(super) fn release_thread_memory() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
