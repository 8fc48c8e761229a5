//! `--web-addr`: every call as JSON over HTTP. Each goes through the gate and the service that gRPC has.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CACHE_CONTROL, HOST, HeaderValue, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use tonic::body::Body;
use tonic::{Code, Status};

use super::delivery::Permit;
use super::gate::{Admitted, Gate, is_grpc};
use super::http::{JSON, discard, reply};
use super::json::{self, ROUTES, Route};
use super::memory::blame_memory;
use super::packed_body::FRAME_HEADER;
use super::shared::Shared;
use super::workers::{Workers, cores};

/// So few bytes are translated on the thread that read them.
const INLINE_BYTES: usize = 64 << 10;
const TRANSLATIONS_IN_FLIGHT: usize = 64;
/// About what a message takes once it is decoded and written again, for each of its bytes.
const GROWTH: usize = 8;

pub(super) struct Web {
    shared: Arc<Shared>,
    gate: Arc<Gate>,
    translators: Workers,
    /// Nothing but the address keeps others out, so no web page may reach it under a name of its own.
    is_local: bool,
}

impl Web {
    pub fn new(shared: Arc<Shared>, gate: Arc<Gate>, is_local: bool) -> anyhow::Result<Self> {
        Ok(Self {
            shared,
            gate,
            translators: Workers::new("json", cores().min(2), TRANSLATIONS_IN_FLIGHT, 10)?,
            is_local,
        })
    }

    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let path = request.uri().path().strip_prefix("/v1/").unwrap_or_default();
        let route = ROUTES.iter().find(|route| route.path.eq_ignore_ascii_case(path));
        let mut response = match (self.check_origin(&request), route) {
            (Ok(()), Some(route)) if request.method() == Method::POST => {
                let answer = self.gate.watch(route.method, request, |request| self.answer(route, request)).await;
                answer.unwrap_or_else(|status| refusal(&status))
            }
            (origin, route) => {
                let response = misdirected(&request, origin, route.is_some());
                discard(request.into_body()).await;
                response
            }
        };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }

    /// A browser sends these headers, and lets no page choose them.
    fn check_origin(&self, request: &Request<Incoming>) -> Result<(), Status> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let own = request.uri().authority().cloned().or_else(|| header(HOST)?.parse::<Authority>().ok());
        let host = own.as_ref().map_or("localhost", |own| own.host().trim_matches(['[', ']']));
        if self.is_local && host != "localhost" && host.parse::<IpAddr>().is_err() {
            return Err(Status::permission_denied("the Host header must be localhost or an IP address"));
        }
        let is_own =
            |origin: &str| origin.split_once("://").map(|(_, rest)| rest) == own.as_ref().map(Authority::as_str);
        if !header(ORIGIN).is_none_or(is_own) {
            return Err(Status::permission_denied("Berth does not answer the pages of other sites"));
        }
        Ok(())
    }

    async fn answer(&self, route: &Route, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let Admitted { mut head, body, permit, held: _held } = self.gate.admit(request).await?;
        let method = route.method;
        let message = self.translate(body, move |body| json::read(method, body)).await?;
        let mut frame = Vec::with_capacity(FRAME_HEADER + message.len());
        frame.put_u8(0);
        frame.put_u32(message.len() as u32);
        frame.put(message);
        head.uri = format!("/berth.v1.Placement/{method}").parse().map_err(|_| Status::unimplemented(method))?;
        let answer = self.gate.dispatch(head, frame.into()).await?;
        if let Some(status) = Status::from_header_map(answer.headers()).filter(|own| own.code() != Code::Ok) {
            return Err(status);
        }
        let frame = answer.into_body().collect().await?.to_bytes();
        let json = self.translate(frame.slice(FRAME_HEADER.min(frame.len())..), route.write).await?;
        let mut response = reply(StatusCode::OK, JSON, json);
        Permit::attach(permit, &mut response);
        Ok(response)
    }

    /// What it returns counts against the memory for answers for as long as it lives.
    async fn translate(
        &self,
        bytes: Bytes,
        translate: impl FnOnce(&[u8]) -> Result<Vec<u8>, Status> + Send + 'static,
    ) -> Result<Bytes, Status> {
        if bytes.len() <= INLINE_BYTES {
            return translate(&bytes).map(Bytes::from);
        }
        let allowance = self.shared.memory.allowance();
        let (mut working, mut kept) = (allowance.hold(), allowance.hold());
        let job = move || {
            working.add(GROWTH * bytes.len()).map_err(|_| Status::cancelled("the work was called off"))?;
            let translated = translate(&bytes)?;
            drop(working);
            kept.add(translated.capacity()).map_err(|_| Status::cancelled("the work was called off"))?;
            Ok(Bytes::from_owner(Charged { bytes: translated, _held: kept }))
        };
        self.translators.run(&allowance, job).await?.map_err(|status| blame_memory(status, &allowance))
    }
}

fn misdirected(request: &Request<Incoming>, origin: Result<(), Status>, has_route: bool) -> Response<Body> {
    if is_grpc(request.headers()) {
        return Status::invalid_argument("this is the port of --web-addr; gRPC is at that of --grpc-addr").into_http();
    } else if let Err(status) = origin {
        return refusal(&status);
    } else if !has_route {
        let paths = ROUTES.map(|route| format!("/v1/{}", route.path)).join(", ");
        return refusal(&Status::not_found(format!("the paths here are {paths}")));
    }
    let mut response = refusal(&Status::invalid_argument("use POST, with the request as JSON"));
    *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
    response
}

struct Charged {
    bytes: Vec<u8>,
    _held: crate::simulate::Held,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// With the HTTP status that Google's APIs have for each gRPC code.
fn refusal(status: &Status) -> Response<Body> {
    let (http, code) = match status.code() {
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
        Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        Code::Cancelled => (StatusCode::BAD_REQUEST, "CANCELLED"),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        Code::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
    };
    let mut response =
        reply(http, JSON, format!("{}\n", serde_json::json!({"code": code, "message": status.message()})));
    if http == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
