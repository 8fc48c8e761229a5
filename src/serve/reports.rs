//! Runs a report for a caller: on the threads for those, within the memory for answers, and with what they may see.

use std::sync::Arc;

use tonic::Status;

use super::shared::Shared;
use super::ticket::Ticket;
use super::workers::{Workers, cores};
use crate::advise::{Context, Error};
use crate::model::Sight;
use crate::source::store::State;

/// A report may hold, for a moment, more than it is charged.
const MAX_THREADS: usize = 4;
const IN_FLIGHT: usize = 64;

pub(super) struct Reports {
    shared: Arc<Shared>,
    workers: Workers,
}

impl Reports {
    pub fn new(shared: Arc<Shared>) -> anyhow::Result<Self> {
        Ok(Self { shared, workers: Workers::new("report", cores().min(MAX_THREADS), IN_FLIGHT, 10)? })
    }

    /// With the state that it was answered from.
    pub async fn run<Q: Clone + Send + 'static, T: Send + 'static>(
        &self,
        ticket: &Ticket,
        request: Q,
        answer: fn(Context<'_>, Q) -> Result<T, Error>,
    ) -> Result<(T, Arc<State>), Status> {
        let mut sight = Sight::All;
        if let Some(caller) = &ticket.caller {
            sight = caller.sight().await?;
            if sight != Sight::All {
                // With no namespace in sight, a question gets as far as saying which it is about.
                match self.run_with(ticket, sight, request.clone(), answer).await? {
                    Err(Error::Unseen(namespaces)) => sight = caller.sight_of(namespaces).await?,
                    outcome => return Ok(outcome?),
                }
            }
        }
        Ok(self.run_with(ticket, sight, request, answer).await??)
    }

    async fn run_with<Q: Send + 'static, T: Send + 'static>(
        &self,
        ticket: &Ticket,
        sight: Sight,
        request: Q,
        answer: fn(Context<'_>, Q) -> Result<T, Error>,
    ) -> Result<Result<(T, Arc<State>), Error>, Status> {
        let (state, policy, allowance) = (
            self.shared.synced_state()?,
            self.shared.policy.load_full(),
            self.shared.budget.allowance(Some(ticket.deadline)),
        );
        let for_job = allowance.clone();
        let run = move || {
            let report = answer(Context::new(&state.cluster.seen_with(sight), &policy, &for_job), request);
            report.map(|report| (report, state))
        };
        Ok(self.workers.run(&ticket.client, &allowance, run).await?)
    }
}
