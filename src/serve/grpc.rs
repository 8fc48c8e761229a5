//! The `berth.v1.Placement` service: a thin adapter over `advise`.

use std::sync::Arc;

use prost::Message;
use rayon::prelude::*;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use super::gate::MAX_REQUEST_BYTES;
use super::shared::Shared;
use super::wire::placement_server::{Placement, PlacementServer};
use super::wire::{BatchRequest, BatchResponse};
use super::workers::{WorkError, Workers};
use crate::advise::query::{Batch, ManifestCache};
use crate::advise::{self, Context, Error};
use crate::api::latest;
use crate::model::Capabilities;
use crate::simulate::Cancel;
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

impl Service {
    fn synced_state(&self) -> Result<Arc<State>, Status> {
        Some(self.shared.store.state())
            .filter(|state| state.is_synced())
            .ok_or_else(|| Status::unavailable("Berth has not listed the cluster yet"))
    }

    async fn batch(
        &self,
        request: Request<BatchRequest>,
        answer: fn(&Batch<'_>, &[u8]) -> Result<Encoded, Error>,
    ) -> Result<Response<BatchResponse>, Status> {
        let BatchRequest { queries, limit, all_nodes, rules, admission_plugins } = request.into_inner();
        let plugins = admission_plugins.clone();
        let (state, policy, manifests) =
            (self.synced_state()?, self.shared.policy.load_full(), Arc::clone(&self.manifests));
        let (revision, stale) = (state.revision.clone(), state.is_stale());
        let limit = if all_nodes { Some(u32::MAX) } else { limit };
        let is_small = cost(&queries, state.cluster.nodes().len(), limit) <= INLINE_COST;
        let run = move |cancel: Option<&Cancel>| -> Result<Vec<Encoded>, Error> {
            let cluster = advise::with_plugins(&state.cluster, &plugins)?;
            let batch = Batch::new(&cluster, &policy, &manifests, queries.len(), rules, limit)?;
            match cancel {
                None => queries.iter().map(|query| answer(&batch, query)).collect(),
                Some(cancel) => queries
                    .par_iter()
                    .map(|query| cancel.check().map_err(Into::into).and_then(|()| answer(&batch, query)))
                    .collect(),
            }
        };
        let results = if is_small { run(None) } else { self.batches.run(move |cancel| run(Some(cancel))).await? }?;
        self.shared.metrics.queries(results.len(), results.iter().filter(|result| result.is_refusal).count());
        Ok(Response::new(BatchResponse {
            results: results.into_iter().map(|result| result.bytes).collect(),
            revision,
            stale,
            admission_plugins,
        }))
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

/// One query's result.
struct Encoded {
    bytes: Vec<u8>,
    is_refusal: bool,
}

fn decode(query: &[u8]) -> Result<latest::Query, Error> {
    latest::Query::decode(query).map_err(|cause| Error::Refused(format!("queries: {cause}")))
}

/// A rough number of microseconds.
fn cost(queries: &[Vec<u8>], nodes: usize, limit: Option<u32>) -> usize {
    let names = nodes.min(limit.unwrap_or(100) as usize) / 20;
    queries.iter().map(|query| (2 + query.len() / 60) * (1 + nodes / 4000) + names).sum()
}

/// Sets what every response says of the state that it was answered from.
macro_rules! stamped {
    ($message:ident, $state:expr, $rest:expr) => {
        Ok(Response::new(latest::$message { revision: $state.revision.clone(), stale: $state.is_stale(), ..$rest }))
    };
}

#[tonic::async_trait]
impl Placement for Service {
    async fn filter(&self, request: Request<BatchRequest>) -> Result<Response<BatchResponse>, Status> {
        self.batch(request, |batch, query| {
            let result = batch.filter(decode(query)?)?;
            Ok(Encoded { bytes: result.encode_to_vec(), is_refusal: result.error.is_some() })
        })
        .await
    }

    async fn score(&self, request: Request<BatchRequest>) -> Result<Response<BatchResponse>, Status> {
        self.batch(request, |batch, query| {
            let result = batch.score(decode(query)?)?;
            Ok(Encoded { bytes: result.encode_to_vec(), is_refusal: result.error.is_some() })
        })
        .await
    }

    async fn check(&self, request: Request<latest::CheckRequest>) -> Result<Response<latest::CheckResponse>, Status> {
        let (report, state) = self.report(request, advise::check).await?;
        stamped!(CheckResponse, state, report)
    }

    async fn explain(
        &self,
        request: Request<latest::ExplainRequest>,
    ) -> Result<Response<latest::CheckResponse>, Status> {
        let (report, state) = self.report(request, advise::explain).await?;
        stamped!(CheckResponse, state, report)
    }

    async fn what_if(
        &self,
        request: Request<latest::WhatIfRequest>,
    ) -> Result<Response<latest::WhatIfResponse>, Status> {
        let (report, state) = self.report(request, advise::what_if).await?;
        stamped!(WhatIfResponse, state, report)
    }

    async fn audit(&self, request: Request<latest::AuditRequest>) -> Result<Response<latest::AuditResponse>, Status> {
        let (report, state) = self.report(request, advise::audit).await?;
        stamped!(AuditResponse, state, report)
    }

    async fn capabilities(
        &self,
        _: Request<latest::CapabilitiesRequest>,
    ) -> Result<Response<latest::CapabilitiesResponse>, Status> {
        let Capabilities { kube_version, api_versions } = match &self.shared.discovery {
            Some(discovery) => discovery.capabilities().await.map_err(Status::unavailable)?,
            None => self.synced_state()?.cluster.capabilities(),
        };
        Ok(Response::new(latest::CapabilitiesResponse {
            kube_version: kube_version.unwrap_or_default(),
            api_versions: api_versions.into_iter().collect(),
        }))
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
