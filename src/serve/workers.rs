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

pub(super) struct Workers {
    pool: rayon::ThreadPool,
    places: Arc<Semaphore>,
    limit: usize,
}

impl Workers {
    /// `limit` counts jobs running and waiting. With a `niceness`, the threads yield the processor to small calls.
    pub fn new(name: &'static str, limit: usize, niceness: i32) -> anyhow::Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(cores()).thread_name(move |_| name.to_owned());
        let builder = builder.start_handler(move |_| lower_priority(niceness)).panic_handler(|_| {});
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

/// Only Linux has a priority for each thread. Elsewhere this would slow the whole process.
fn lower_priority(niceness: i32) {
    if cfg!(target_os = "linux") {
        rustix::process::nice(niceness).ok();
    }
}
