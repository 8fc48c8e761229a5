//! Runs a report for a caller: on the threads for those, within the memory for answers, and with what they may see.

use std::sync::Arc;

use tonic::Status;

use super::caller::Caller;
use super::memory::blame_memory;
use super::shared::Shared;
use super::workers::{Workers, cores};
use crate::advise::{Context, Error};
use crate::model::Sight;
use crate::source::store::State;

/// A report may hold, for a moment, more than it is charged.
const MAX_THREADS: usize = 4;
const IN_FLIGHT: usize = 16;

pub(super) struct Reports {
    shared: Arc<Shared>,
    pub workers: Workers,
}

impl Reports {
    pub fn new(shared: Arc<Shared>) -> anyhow::Result<Self> {
        Ok(Self { shared, workers: Workers::new("report", cores().min(MAX_THREADS), IN_FLIGHT, 10)? })
    }

    /// With the state that it was answered from.
    pub async fn run<Q: Clone + Send + 'static, T: Send + 'static>(
        &self,
        caller: Option<Caller>,
        request: Q,
        answer: fn(Context<'_>, Q) -> Result<T, Error>,
    ) -> Result<(T, Arc<State>), Status> {
        let mut sight = Sight::All;
        if let Some(caller) = caller {
            sight = caller.sight().await?;
            if sight != Sight::All {
                // With no namespace in sight, a question gets as far as saying which it is about.
                match self.run_with(sight, request.clone(), answer).await? {
                    Err(Error::Unseen(namespaces)) => sight = caller.sight_of(namespaces).await?,
                    outcome => return Ok(outcome?),
                }
            }
        }
        Ok(self.run_with(sight, request, answer).await??)
    }

    async fn run_with<Q: Send + 'static, T: Send + 'static>(
        &self,
        sight: Sight,
        request: Q,
        answer: fn(Context<'_>, Q) -> Result<T, Error>,
    ) -> Result<Result<(T, Arc<State>), Error>, Status> {
        let (state, policy, allowance) =
            (self.shared.synced_state()?, self.shared.policy.load_full(), self.shared.memory.allowance());
        let for_job = allowance.clone();
        let run = move || {
            let report = answer(Context::new(&state.cluster.seen_with(sight), &policy, &for_job), request);
            report.map(|report| (report, state))
        };
        let outcome = tokio::select! {
            outcome = self.workers.run(&allowance, run) => outcome,
            never = self.shared.memory.watch(&allowance) => match never {},
        };
        match outcome.map_err(|error| blame_memory(error.into(), &allowance))? {
            Err(error) if allowance.is_out_of_memory() => Err(blame_memory(error.into(), &allowance)),
            answer => Ok(answer),
        }
    }
}
