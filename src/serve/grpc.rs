//! The `berth.v1.Placement` service: a thin adapter over `advise`.

use std::sync::Arc;

use rayon::prelude::*;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use super::Shared;
use super::gate::MAX_REQUEST_BYTES;
use super::workers::{WorkError, Workers};
use crate::advise::query::{Batch, ManifestCache};
use crate::advise::{self, Cancel, Context, Error};
use crate::api::v1::placement_server::{Placement, PlacementServer};
use crate::api::v1::{self, query::Subject};
use crate::source::store::State;

const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// A batch that should take less than this, in microseconds, is answered on the thread that read it.
const INLINE_COST: usize = 300;
const BATCHES_IN_FLIGHT: usize = 64;
const REPORTS_IN_FLIGHT: usize = 16;

pub(super) fn routes(shared: Arc<Shared>, health: HealthReporter) -> anyhow::Result<Routes> {
    let service = Service {
        shared,
        manifests: Arc::default(),
        batches: Workers::new("batch", BATCHES_IN_FLIGHT, 5)?,
        reports: Workers::new("report", REPORTS_IN_FLIGHT, 10)?,
    };
    let placement = PlacementServer::new(service)
        .max_decoding_message_size(MAX_REQUEST_BYTES)
        .max_encoding_message_size(MAX_RESPONSE_BYTES);
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(crate::api::DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(placement).add_service(HealthServer::new(HealthService::from_health_reporter(health)));
    Ok(routes.add_service(reflection().build_v1()?).add_service(reflection().build_v1alpha()?).prepare())
}

struct Service {
    shared: Arc<Shared>,
    manifests: Arc<ManifestCache>,
    batches: Workers,
    reports: Workers,
}

/// What a Filter and a Score request have in common.
struct Queries {
    queries: Vec<v1::Query>,
    limit: Option<u32>,
    all_nodes: bool,
    rules: i32,
}

impl Service {
    fn synced_state(&self) -> Result<Arc<State>, Status> {
        Some(self.shared.store.state())
            .filter(|state| state.is_synced())
            .ok_or_else(|| Status::unavailable("Berth has not listed the cluster yet"))
    }

    async fn batch<R: Send + 'static>(
        &self,
        request: Queries,
        answer: fn(&Batch<'_>, v1::Query) -> R,
    ) -> Result<(Vec<R>, Arc<State>), Status> {
        let Queries { queries, limit, all_nodes, rules } = request;
        let (state, policy, manifests) =
            (self.synced_state()?, self.shared.policy.load_full(), Arc::clone(&self.manifests));
        let limit = if all_nodes { Some(u32::MAX) } else { limit };
        let is_small = cost(&queries, state.cluster.nodes().len(), limit) <= INLINE_COST;
        let run = move |cancel: Option<&Cancel>| {
            let batch = Batch::new(&state.cluster, &policy, &manifests, &queries, rules, limit)?;
            let results = match cancel {
                None => queries.into_iter().map(|query| answer(&batch, query)).collect(),
                Some(cancel) => queries
                    .into_par_iter()
                    .map(|query| cancel.check().map(|()| answer(&batch, query)))
                    .collect::<Result<_, _>>()?,
            };
            Ok::<_, Error>((results, Arc::clone(&state)))
        };
        Ok(if is_small { run(None) } else { self.batches.run(move |cancel| run(Some(cancel))).await? }?)
    }

    async fn report<Q: Send + 'static, R: Send + 'static>(
        &self,
        request: Request<Q>,
        answer: fn(Context<'_>, Q) -> Result<R, Error>,
    ) -> Result<(R, Arc<State>), Status> {
        let (state, policy) = (self.synced_state()?, self.shared.policy.load_full());
        let run = move |cancel: &Cancel| {
            answer(Context { cluster: &state.cluster, policy: &policy, cancel }, request.into_inner())
                .map(|report| (report, state))
        };
        Ok(self.reports.run(run).await??)
    }
}

/// A rough number of microseconds.
fn cost(queries: &[v1::Query], nodes: usize, limit: Option<u32>) -> usize {
    let per_pass = 1 + nodes / 2000;
    let names = nodes.min(limit.unwrap_or(100) as usize) / 20;
    let of_query = |query: &v1::Query| {
        let subject = match &query.subject {
            Some(Subject::Manifest(text)) => 20 * per_pass + text.len() / 20,
            Some(Subject::Pod(pod)) => per_pass * (2 + parts(pod) / 8),
            None => 0,
        };
        subject + names + query.candidates.as_ref().map_or(0, |candidates| candidates.names.len() / 20)
    };
    queries.iter().map(of_query).sum()
}

/// The tolerations, selector entries and expressions of a typed pod, with long lists of values counting for more.
fn parts(pod: &v1::Pod) -> usize {
    let affinity = pod.affinity.iter().filter_map(|affinity| affinity.node_affinity.as_ref());
    let terms = affinity.flat_map(|affinity| {
        let required = affinity
            .required_during_scheduling_ignored_during_execution
            .iter()
            .flat_map(|selector| &selector.node_selector_terms);
        required.chain(
            affinity
                .preferred_during_scheduling_ignored_during_execution
                .iter()
                .flat_map(|preferred| &preferred.preference),
        )
    });
    let expressions = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
    pod.tolerations.len()
        + pod.node_selector.len()
        + expressions.map(|expression| 1 + expression.values.len() / 4).sum::<usize>()
}

/// Sets what every response says of the state that it was answered from.
macro_rules! stamped {
    ($message:ident, $state:expr, $rest:expr) => {
        Ok(Response::new(v1::$message { revision: $state.revision.clone(), stale: $state.is_stale(), ..$rest }))
    };
}

#[tonic::async_trait]
impl Placement for Service {
    async fn filter(&self, request: Request<v1::FilterRequest>) -> Result<Response<v1::FilterResponse>, Status> {
        let v1::FilterRequest { queries, limit, all_nodes, rules } = request.into_inner();
        let (results, state) =
            self.batch(Queries { queries, limit, all_nodes, rules }, |batch, query| batch.filter(query)).await?;
        self.shared.metrics.queries(results.len(), results.iter().filter(|result| result.error.is_some()).count());
        stamped!(FilterResponse, state, v1::FilterResponse { results, ..Default::default() })
    }

    async fn score(&self, request: Request<v1::ScoreRequest>) -> Result<Response<v1::ScoreResponse>, Status> {
        let v1::ScoreRequest { queries, limit, all_nodes, rules } = request.into_inner();
        let (results, state) =
            self.batch(Queries { queries, limit, all_nodes, rules }, |batch, query| batch.score(query)).await?;
        self.shared.metrics.queries(results.len(), results.iter().filter(|result| result.error.is_some()).count());
        stamped!(ScoreResponse, state, v1::ScoreResponse { results, ..Default::default() })
    }

    async fn check(&self, request: Request<v1::CheckRequest>) -> Result<Response<v1::CheckResponse>, Status> {
        let (report, state) = self.report(request, advise::check).await?;
        stamped!(CheckResponse, state, report)
    }

    async fn explain(&self, request: Request<v1::ExplainRequest>) -> Result<Response<v1::CheckResponse>, Status> {
        let (report, state) = self.report(request, advise::explain).await?;
        stamped!(CheckResponse, state, report)
    }

    async fn what_if(&self, request: Request<v1::WhatIfRequest>) -> Result<Response<v1::WhatIfResponse>, Status> {
        let (report, state) = self.report(request, advise::what_if).await?;
        stamped!(WhatIfResponse, state, report)
    }

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Result<Response<v1::AuditResponse>, Status> {
        let (report, state) = self.report(request, advise::audit).await?;
        stamped!(AuditResponse, state, report)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        // A status travels in a header, and clients drop the connection over one that is too long.
        let message: String = error.to_string().chars().take(1000).collect();
        match error {
            Error::Unreadable(_) | Error::Refused(_) => Self::invalid_argument(message),
            Error::NotFound(_) => Self::not_found(message),
            Error::TooLarge(_) => Self::resource_exhausted(message),
            Error::Cancelled => Self::cancelled(message),
        }
    }
}

impl From<WorkError> for Status {
    fn from(error: WorkError) -> Self {
        match error {
            WorkError::Overloaded(_) => Self::resource_exhausted(error.to_string()),
            WorkError::Panicked => Self::internal(error.to_string()),
        }
    }
}
