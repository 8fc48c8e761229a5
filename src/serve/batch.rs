//! Who answers a batch of queries: the thread that read it, or a batch thread, either with help.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::Notify;
use tonic::Status;

use super::turns::Client;
use super::wire::BatchRequest;
use super::workers::{WorkError, Workers, cores};
use crate::advise::Context;
use crate::advise::query::{Batch, Call, ManifestCache, TypedPod};
use crate::advise::{Error, Packed};
use crate::index::Cluster;
use crate::model::Sight;
use crate::place::Policy;
use crate::simulate::Allowance;
use crate::source::store::State;

/// A batch that should take less than this, in microseconds, is not worth waking another thread for.
const ALONE_COST: usize = 150;
/// Past this it would hold up the other calls of the thread that read it.
const SHARED_COST: usize = 2500;
const QUERIES_IN_A_PART: usize = 8;
const MAX_HELPERS: usize = 3;

pub(super) struct Job {
    pub request: BatchRequest,
    pub call: Call,
    pub state: Arc<State>,
    pub policy: Arc<Policy>,
    pub manifests: Arc<ManifestCache>,
    pub allowance: Allowance,
    pub sight: Sight,
    /// How many node names the results have so far.
    pub names: AtomicUsize,
}

/// The encoded results of some queries, and how many of them are refusals.
type Part = (Bytes, usize);

impl Job {
    /// With the number of refusals.
    pub async fn run(self, client: &Client, workers: &Workers) -> Result<(Packed, usize), Status> {
        let (allowance, cost) = (self.allowance.clone(), self.cost());
        let answered = if cost <= ALONE_COST {
            let part = self.with_batch(|batch| self.answer(batch, &self.request.queries, &mut TypedPod::default()));
            self.pack([part]).map_err(Status::from)
        } else {
            self.share(client, workers, cost > SHARED_COST).await
        };
        answered.map_err(|status| allowance.refusal().map_or(status, Status::resource_exhausted))
    }

    /// Fails with `Error::Unseen` unless every query is about a namespace in `sight`.
    pub fn require_sight(&self) -> Result<(), Error> {
        self.with_batch(|batch| batch.require_sight(&self.request.queries))
    }

    fn limit(&self) -> Option<u32> {
        if self.request.all_nodes { Some(u32::MAX) } else { self.request.limit }
    }

    /// A rough number of microseconds.
    fn cost(&self) -> usize {
        let nodes = self.state.cluster.nodes().len();
        let names = nodes.min(self.limit().unwrap_or(100) as usize) / 20;
        let scoring = if self.request.scores == 0 { 0 } else { nodes / 20 };
        self.request.queries.iter().map(|query| (2 + query.len() / 60) * (1 + nodes / 4000) + names + scoring).sum()
    }

    fn with_batch<T>(&self, work: impl FnOnce(&Batch<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let seen = self.state.cluster.seen_with(self.sight.clone());
        let cluster: &Cluster = &*self.request.settings().apply(&seen)?;
        work(&Batch::new(
            Context::new(cluster, &self.policy, &self.allowance),
            &self.manifests,
            (self.request.queries.len(), &self.names),
            (self.request.rules, if self.call == Call::Score { self.request.scores } else { 0 }),
            self.limit(),
        )?)
    }

    fn answer(&self, batch: &Batch<'_>, queries: &[Bytes], pod: &mut TypedPod) -> Result<Part, Error> {
        let (mut results, mut refusals) = (Vec::with_capacity(640 * queries.len()), 0);
        for query in queries {
            self.allowance.check()?;
            refusals += usize::from(batch.answer_encoded(self.call, query, pod, &mut results)?);
        }
        self.allowance.keep(results.capacity())?;
        Ok((results.into(), refusals))
    }

    fn pack(&self, parts: impl IntoIterator<Item = Result<Part, Error>>) -> Result<(Packed, usize), Error> {
        let (mut packed, mut refusals) = (Packed::new(&self.allowance), 0);
        for part in parts {
            let (results, refused) = part?;
            packed.add_bytes(results)?;
            refusals += refused;
        }
        Ok((packed, refusals))
    }

    /// Waking a thread takes as long as a dozen queries, so this one starts at once, and helpers take what is left.
    async fn share(self, client: &Client, workers: &Workers, is_long: bool) -> Result<(Packed, usize), Status> {
        let parts = self.request.queries.chunks(QUERIES_IN_A_PART).map(|_| OnceLock::new()).collect();
        let shared = Arc::new(Shared { job: self, parts, taken: AtomicUsize::new(0), helper_is_done: Notify::new() });
        for _ in 1..cores().min(MAX_HELPERS + 1).min(shared.parts.len()) {
            let helper = Helper(Arc::clone(&shared));
            workers.offer(move || helper.work());
        }
        if is_long {
            let own = Arc::clone(&shared);
            workers.run(client, &shared.job.allowance, move || own.work()).await??;
        } else {
            shared.work()?;
        }
        // The last part is nearly done, and sleeping for it would take longer.
        let started = std::time::Instant::now();
        while shared.parts.iter().any(|part| part.get().is_none()) {
            if started.elapsed().as_micros() < 60 {
                std::hint::spin_loop();
            } else {
                shared.helper_is_done.notified().await;
                shared.job.allowance.check().map_err(|_| WorkError::Panicked)?;
            }
        }
        Ok(shared.job.pack(shared.parts.iter().filter_map(|part| part.get().cloned()))?)
    }
}

struct Shared {
    job: Job,
    parts: Vec<OnceLock<Result<Part, Error>>>,
    /// How many parts some thread has begun.
    taken: AtomicUsize,
    helper_is_done: Notify,
}

impl Shared {
    fn work(&self) -> Result<(), Error> {
        let mut pod = TypedPod::default();
        self.job.with_batch(|batch| {
            loop {
                let number = self.taken.fetch_add(1, Ordering::Relaxed);
                let Some(queries) = self.job.request.queries.chunks(QUERIES_IN_A_PART).nth(number) else {
                    return Ok(());
                };
                self.parts[number].get_or_init(|| self.job.answer(batch, queries, &mut pod));
            }
        })
    }
}

/// It wakes the thread that waits for it, even if it panics.
struct Helper(Arc<Shared>);

impl Helper {
    fn work(self) {
        // The thread that it helps has the same error.
        self.0.work().ok();
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.job.allowance.cancel();
        }
        self.0.helper_is_done.notify_one();
    }
}
