//! kube-scheduler's extender API. Berth may lag the scheduler, so where it is unsure it takes no node away.

mod args;
mod scale;
mod verbs;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::{Response, StatusCode, Version};
use tonic::Code;
use tonic::body::Body;

pub use self::verbs::{Verb, answer};
use super::delivery::Permit;
use super::http::{BodyBudget, BodyError, JSON, reply};
use super::shared::Shared;
use super::turns::Client;
use super::workers::{WorkError, Workers, cores};
use axum::Router;
use axum::extract::{Request, State};
use axum::routing::post;

/// A real node is about 20 kB of JSON, and a `Nodes` request may hold 5,000 of them.
const MAX_BODY_BYTES: usize = 256 << 20;
/// A body this small is answered on the thread that read it.
const INLINE_BYTES: usize = 1 << 20;
const LARGE_IN_FLIGHT: usize = 4;

type Refusal = (StatusCode, Code, String);

pub(super) struct Extender {
    shared: Arc<Shared>,
    bodies: BodyBudget,
    workers: Workers,
}

impl Extender {
    pub fn new(shared: Arc<Shared>) -> anyhow::Result<Self> {
        Ok(Self {
            shared,
            bodies: BodyBudget::new(MAX_BODY_BYTES, 2 * MAX_BODY_BYTES),
            workers: Workers::new("nodes", LARGE_IN_FLIGHT.min(cores()), LARGE_IN_FLIGHT, 0)?,
        })
    }

    async fn run(&self, verb: Verb, body: axum::body::Body) -> Result<Response<Body>, Refusal> {
        let (body, permit) = self.bodies.read(body).await.map_err(|error| match error {
            BodyError::TooLarge(_) => {
                (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted, format!("{error}; set nodeCacheCapable: true"))
            }
            BodyError::Overloaded => (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted, error.to_string()),
            BodyError::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded, error.to_string()),
            BodyError::Broken(_) => (StatusCode::BAD_REQUEST, Code::Cancelled, error.to_string()),
        })?;
        let (state, policy, is_small) =
            (self.shared.store.state(), self.shared.policy.load_full(), body.len() <= INLINE_BYTES);
        let job = move || answer(verb, &body, &state, &policy);
        let answered = if is_small {
            job()
        } else {
            let answered = self.workers.run(&Client::Sole, &self.shared.budget.allowance(None), job).await;
            answered.map_err(|error| match error {
                WorkError::Refused(_) => (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted, error.to_string()),
                WorkError::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal, error.to_string()),
            })?
        };
        let json = answered.map_err(|problem| (StatusCode::BAD_REQUEST, Code::InvalidArgument, problem.to_string()))?;
        let mut response = reply(StatusCode::OK, JSON, json);
        if let Some(permit) = permit {
            Permit::attach(permit, &mut response);
        }
        Ok(response)
    }

    pub fn router(self) -> Router {
        let route = |verb: Verb, path: &'static str| {
            post(move |State(extender): State<Arc<Self>>, request: Request| extender.handle(verb, path, request))
        };
        Router::new()
            .route("/filter", route(Verb::Filter, "/filter"))
            .route("/prioritize", route(Verb::Prioritize, "/prioritize"))
            .route("/best", route(Verb::Best, "/best"))
            .method_not_allowed_fallback(async || refuse(StatusCode::METHOD_NOT_ALLOWED, "use POST"))
            .fallback(async || refuse(StatusCode::NOT_FOUND, "the paths here are /filter, /prioritize and /best"))
            .with_state(Arc::new(self))
    }

    async fn handle(self: Arc<Self>, verb: Verb, method: &'static str, request: Request) -> Response<Body> {
        let (call, version) = (self.shared.metrics.begin(method, request.headers()), request.version());
        let outcome = self.run(verb, request.into_body()).await;
        call.end(outcome.as_ref().map_or_else(|(_, code, _)| *code, |_| Code::Ok));
        let mut response = outcome.unwrap_or_else(|(status, _, message)| refuse(status, &message));
        // The scheduler then dials again, and reaches a replica that is staying.
        if version < Version::HTTP_2 && self.shared.is_draining.load(Ordering::Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

fn refuse(status: StatusCode, message: &str) -> Response<Body> {
    reply(status, JSON, serde_json::json!({"Error": message}).to_string())
}
