//! Reading request bodies within limits, and plain replies.

use axum::body::Body;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Body as _;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Code;

pub(super) const JSON: &str = "application/json";
const BODY_WITHIN: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the request is larger than Berth's limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("too many large requests are in flight; try again")]
    Overloaded,
    #[error("the request's body did not arrive within {} s", BODY_WITHIN.as_secs())]
    TooSlow,
    #[error("the request's body broke off: {0}")]
    Broken(#[from] axum::Error),
}

/// A limit on each request's body, and on the bodies in flight together.
pub(super) struct BodyBudget {
    each: usize,
    bytes: Arc<Semaphore>,
}

/// A body, which counts against its budget for as long as the permit is held.
pub(super) type Held = (Bytes, Option<OwnedSemaphorePermit>);

impl BodyBudget {
    pub fn new(each: usize, together: usize) -> Self {
        Self { each, bytes: Arc::new(Semaphore::new(together)) }
    }

    pub async fn read(&self, body: Body) -> Result<Held, BodyError> {
        if body.size_hint().lower() > self.each as u64 {
            return Err(BodyError::TooLarge(self.each));
        }
        tokio::time::timeout(BODY_WITHIN, self.collect(body)).await.unwrap_or(Err(BodyError::TooSlow))
    }

    async fn collect(&self, mut body: Body) -> Result<Held, BodyError> {
        let (mut chunks, mut length): (Vec<Bytes>, usize) = (Vec::new(), 0);
        let mut held: Option<OwnedSemaphorePermit> = None;
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame?.into_data() else { continue };
            length += chunk.len();
            if length > self.each {
                return Err(BodyError::TooLarge(self.each));
            }
            // Only bytes that have arrived count, so that announcing a large body reserves nothing.
            let cost = (chunk.len() + size_of::<Bytes>()) as u32;
            let permit = Arc::clone(&self.bytes).try_acquire_many_owned(cost).map_err(|_| BodyError::Overloaded)?;
            match &mut held {
                Some(held) => held.merge(permit),
                None => held = Some(permit),
            }
            chunks.extend((!chunk.is_empty()).then_some(chunk));
        }
        Ok((if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() }, held))
    }
}

/// Over HTTP/2, some clients lose a reply that comes before they have sent their body.
pub(super) async fn discard(body: Body) {
    tokio::time::timeout(Duration::from_secs(1), Limited::new(body, 1 << 20).collect()).await.ok();
}

pub(super) fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<tonic::body::Body> {
    let mut response = Response::new(tonic::body::Body::new(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// The HTTP status that Google's APIs have for a gRPC code, and the code's name.
pub(super) fn status_of(code: Code) -> (StatusCode, &'static str) {
    match code {
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
        Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        Code::Cancelled => (StatusCode::BAD_REQUEST, "CANCELLED"),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        Code::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
    }
}
