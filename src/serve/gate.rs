//! What stands before the gRPC service: callers, limits, deadlines, metrics and traces.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http_body_util::Full;
use hyper::Response;
use hyper::http::request::Parts;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_types::FileDescriptorSet;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::body::Body;
use tonic::service::Routes;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::caller::Caller;
use super::delivery::Permit;
use super::http::{BodyBudget, BodyError, discard};
use super::packed_body::{self, FRAME_HEADER};
use super::shared::Shared;
use super::ticket::patience;
use crate::api;
use crate::source::reviews::Reviews;
use axum::extract::Request;

pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_BYTES_IN_FLIGHT: usize = 128 << 20;
const MAX_CALLS_IN_FLIGHT: usize = 2048;
/// Two bytes on the wire can decode to a message of hundreds, so size alone does not bound memory.
pub(super) const MAX_FIELDS: usize = 1_000_000;
const MAX_NESTING: usize = 12;
/// Health and reflection stream, and must answer however busy Berth is. Every other path is held to the limits.
const UNLIMITED: [&str; 3] =
    ["/grpc.health.v1.Health/", "/grpc.reflection.v1.ServerReflection/", "/grpc.reflection.v1alpha.ServerReflection/"];

/// The calls in the protos, which are all that a metric's label may name.
static METHODS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(api::DESCRIPTORS).expect("the build script wrote them").file;
    let services = files.into_iter().flat_map(|file| file.service);
    services.flat_map(|service| service.method).filter_map(|method| method.name).collect()
});

pub(super) struct Gate {
    shared: Arc<Shared>,
    routes: Routes,
    bodies: BodyBudget,
    calls: Arc<Semaphore>,
    /// With these, every call must say who makes it.
    reviews: Option<Arc<Reviews>>,
}

/// A call that is within the limits, and whose caller is known if that is asked for.
pub(super) struct Admitted {
    pub head: Parts,
    pub body: Bytes,
    /// Its place among the calls in flight, and that of its body among theirs.
    pub permit: OwnedSemaphorePermit,
    pub held: Option<OwnedSemaphorePermit>,
}

impl Gate {
    pub fn new(shared: Arc<Shared>, routes: Routes, reviews: Option<Arc<Reviews>>) -> Self {
        let bodies = BodyBudget::new(MAX_REQUEST_BYTES, MAX_BYTES_IN_FLIGHT);
        Self { shared, routes, bodies, calls: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)), reviews }
    }

    async fn route(&self, request: Request<Body>) -> Response<Body> {
        let Ok(response) = self.routes.clone().oneshot(request).await;
        response
    }

    pub async fn admit(&self, request: Request) -> Result<Admitted, Status> {
        let overloaded = |_| {
            let message = format!("Berth is at its limit of {MAX_CALLS_IN_FLIGHT} calls in flight; try again");
            Status::resource_exhausted(message)
        };
        let permit = Arc::clone(&self.calls).try_acquire_owned().map_err(overloaded)?;
        let (mut head, body) = request.into_parts();
        if let Some(reviews) = &self.reviews {
            match Box::pin(Caller::identify(reviews, &head)).await {
                Ok(caller) => _ = head.extensions.insert(caller),
                Err(status) => {
                    Box::pin(discard(body)).await;
                    return Err(status);
                }
            }
        }
        let (body, held) = self.bodies.read(body).await.map_err(|error| match error {
            BodyError::TooLarge(_) | BodyError::Overloaded => Status::resource_exhausted(error.to_string()),
            BodyError::TooSlow => Status::deadline_exceeded(error.to_string()),
            BodyError::Broken(_) => Status::cancelled(error.to_string()),
        })?;
        Ok(Admitted { head, body, permit, held })
    }

    /// Hands one gRPC frame to the service.
    pub async fn dispatch(&self, head: Parts, frame: Bytes) -> Result<Response<Body>, Status> {
        if frame.len() > 2 * MAX_FIELDS && count_fields(&frame[FRAME_HEADER..], 0) > MAX_FIELDS {
            return Err(too_many_fields());
        }
        packed_body::expand(self.route(Request::from_parts(head, Body::new(Full::new(frame)))).await).await
    }

    /// Holds `answer` to the request's deadline, and counts and traces it.
    pub async fn watch<F: Future<Output = Result<Response<Body>, Status>>>(
        &self,
        method: &'static str,
        request: Request,
        answer: impl FnOnce(Request) -> F,
    ) -> Result<Response<Body>, Status> {
        let call = self.shared.metrics.begin(method, request.headers());
        let outcome = tokio::time::timeout(patience(request.headers()), answer(request)).await;
        let outcome = outcome
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("the deadline passed, and the work was called off")));
        // A call that fails has its status in the headers; one that succeeds, only in the trailers.
        let code_of = |response: &Response<Body>| {
            response.headers().get("grpc-status").map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()))
        };
        call.end(outcome.as_ref().map_or_else(Status::code, code_of));
        let mut response = outcome?;
        response.headers_mut().insert(api::REVISION_HEADER, api::REVISION.into());
        Ok(response)
    }

    pub async fn handle(&self, request: Request) -> Response<Body> {
        let path = request.uri().path();
        if UNLIMITED.iter().any(|service| path.starts_with(service)) {
            return self.route(request.map(Body::new)).await;
        }
        let name = path.strip_prefix("/berth.v1.Placement/");
        let Some(method) = METHODS.iter().find(|method| Some(method.as_str()) == name) else {
            return Status::unimplemented("this Berth has no such call").into_http();
        };
        let answer = async |request| {
            let Admitted { head, body, permit, held: _held } = self.admit(request).await?;
            let mut response = self.dispatch(head, body).await?;
            Permit::attach(permit, &mut response);
            Ok(response)
        };
        self.watch(method, request, answer).await.unwrap_or_else(Status::into_http)
    }
}

pub(super) fn too_many_fields() -> Status {
    let message = format!("the request has more than Berth's limit of {MAX_FIELDS} fields; send fewer queries");
    Status::resource_exhausted(message)
}

/// The fields of a protobuf message and of those inside it. Without the schema, a string counts as far as it
/// reads as a message, which text seldom does for long.
fn count_fields(mut bytes: &[u8], depth: usize) -> usize {
    let mut count = 0;
    while count <= MAX_FIELDS
        && let Ok((tag, wire_type)) = decode_key(&mut bytes)
    {
        if wire_type == WireType::LengthDelimited {
            let Some((inner, rest)) =
                decode_varint(&mut bytes).ok().and_then(|length| bytes.split_at_checked(length as usize))
            else {
                break;
            };
            count += 1 + if depth < MAX_NESTING { count_fields(inner, depth + 1) } else { 0 };
            bytes = rest;
        } else if skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
    }
    count
}
