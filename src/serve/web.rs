//! Sorts requests into gRPC, JSON and the page. A call as JSON goes through the gate and the service that gRPC has.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use http_body_util::BodyExt;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode, Version};
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_health::server::HealthReporter;

use super::delivery::Permit;
use super::gate::{Admitted, Gate};
use super::http::{JSON, discard, reply, status_of};
use super::json::{self, ROUTES, Route};
use super::packed_body::FRAME_HEADER;
use super::reports::Reports;
use super::shared::Shared;
use super::ticket::Ticket;
use super::turns::Client;
use super::ui::Pages;
use super::workers::{Workers, cores};
use super::{grpc, origin};
use crate::advise::Error;
use crate::simulate::Held;
use crate::source::reviews::Reviews;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::post;

/// So few bytes are translated on the thread that read them.
const INLINE_BYTES: usize = 64 << 10;
const TRANSLATIONS_IN_FLIGHT: usize = 64;
/// About what a request takes once it is decoded and written again, for each of its bytes.
const GROWTH: usize = 8;

/// The content type of a visit that `berth ui --remote` hands on to the gRPC port. No browser can send it there.
pub(super) const RELAYED: &str = "application/grpc+berth-page";

pub(super) struct Web {
    pub pages: Pages,
    pub translators: Workers,
    /// See `origin::check`.
    pub is_local: bool,
    /// Where JSON should have gone.
    pub web_addr: Option<SocketAddr>,
}

impl Web {
    /// With `reviews`, every call must say who makes it.
    pub fn new(
        shared: &Arc<Shared>,
        health: HealthReporter,
        reviews: Option<Arc<Reviews>>,
        is_local: bool,
    ) -> anyhow::Result<Self> {
        let reports = Arc::new(Reports::new(Arc::clone(shared))?);
        let routes = grpc::routes(Arc::clone(shared), Arc::clone(&reports), health)?;
        let pages = Pages { shared: Arc::clone(shared), gate: Gate::new(Arc::clone(shared), routes, reviews), reports };
        let translators = Workers::new("json", cores().min(2), TRANSLATIONS_IN_FLIGHT, 10)?;
        Ok(Self { pages, translators, is_local, web_addr: None })
    }

    /// For the port of `--grpc-addr`.
    pub async fn handle_grpc(self: Arc<Self>, request: Request) -> Response<Body> {
        if request.version() == Version::HTTP_2
            && request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == RELAYED)
        {
            return private(Box::pin(self.pages.handle(request)).await);
        } else if is_grpc(&request) {
            return self.pages.gate.handle(request).await;
        }
        Box::pin(discard(request.into_body())).await;
        let place = match self.web_addr {
            Some(address) => format!("to port {} (--web-addr)", address.port()),
            None => "to the address of `berth serve --web-addr`, which this server was not given".to_owned(),
        };
        let mut response = refusal(&Status::invalid_argument(format!(
            "this port speaks gRPC; POST JSON {place}, at a path such as /v1/check"
        )));
        *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
        response
    }

    /// For the port of `--web-addr`.
    pub fn router(self: Arc<Self>) -> Router {
        let page = async |State(web): State<Arc<Self>>, request: Request| web.pages.handle(request).await;
        Router::new()
            .route("/v1/{*call}", post(Self::call).fallback(Self::misuse))
            .fallback(page)
            .layer(middleware::from_fn_with_state(self.is_local, guard))
            .with_state(self)
    }

    async fn call(State(web): State<Arc<Self>>, Path(call): Path<String>, request: Request) -> Response<Body> {
        let Some(route) = Route::at(&call) else { return Self::misuse(Path(call), request).await };
        let answer = web.pages.gate.watch(route.method, request, |request| web.answer(route, request)).await;
        answer.unwrap_or_else(|status| refusal(&status))
    }

    /// For a path that has no call, or a method other than POST.
    async fn misuse(Path(call): Path<String>, request: Request) -> Response<Body> {
        discard(request.into_body()).await;
        if Route::at(&call).is_none() {
            let paths = ROUTES.map(|route| format!("/v1/{}", route.path)).join(", ");
            return refusal(&Status::not_found(format!("the paths here are {paths}")));
        }
        let mut response = refusal(&Status::invalid_argument("use POST, with the request as JSON"));
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        response
    }

    async fn answer(&self, route: &Route, request: Request) -> Result<Response<Body>, Status> {
        let Admitted { mut head, body, permit, held: _held } = self.pages.gate.admit(request).await?;
        let (method, client) = (route.method, Ticket::new(&head.headers, &head.extensions).client);
        let message = self
            .translate(&client, body, move |body, held| {
                held.add(GROWTH * body.len()).map_err(Error::from)?;
                json::read(method, body)
            })
            .await?;
        let mut frame = Vec::with_capacity(FRAME_HEADER + message.len());
        frame.put_u8(0);
        frame.put_u32(message.len() as u32);
        frame.put(message);
        head.uri = format!("/berth.v1.Placement/{method}").parse().map_err(|_| Status::unimplemented(method))?;
        let answer = self.pages.gate.dispatch(head, frame.into()).await?;
        if let Some(status) = Status::from_header_map(answer.headers()).filter(|status| status.code() != Code::Ok) {
            return Err(status);
        }
        let frame = answer.into_body().collect().await?.to_bytes();
        let json = self.translate(&client, frame.slice(FRAME_HEADER.min(frame.len())..), route.write).await?;
        let mut response = reply(StatusCode::OK, JSON, json);
        Permit::attach(permit, &mut response);
        Ok(response)
    }

    /// What it returns counts against the memory for answers for as long as it lives.
    async fn translate(
        &self,
        client: &Client,
        bytes: Bytes,
        translate: impl FnOnce(&[u8], &mut Held) -> Result<Vec<u8>, Status> + Send + 'static,
    ) -> Result<Bytes, Status> {
        let allowance = self.pages.shared.budget.allowance(None);
        let (is_small, mut held) = (bytes.len() <= INLINE_BYTES, allowance.hold());
        let job = move || {
            held.add(bytes.len()).map_err(Error::from)?;
            Ok(Bytes::from_owner(Charged { bytes: translate(&bytes, &mut held)?, _held: held }))
        };
        if is_small {
            return job().map_err(|status: Status| allowance.refusal().map_or(status, Status::resource_exhausted));
        }
        self.translators.run(client, &allowance, job).await?
    }
}

fn is_grpc(request: &Request) -> bool {
    request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

fn private<B>(mut response: Response<B>) -> Response<B> {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Turns away gRPC, and the pages of other sites.
async fn guard(State(is_local): State<bool>, request: Request, next: Next) -> axum::response::Response {
    let refused = if is_grpc(&request) {
        Status::invalid_argument("this is the port of --web-addr; gRPC is at that of --grpc-addr").into_http()
    } else if let Err(status) = origin::check(&request, is_local) {
        refusal(&status)
    } else {
        return private(next.run(request).await);
    };
    discard(request.into_body()).await;
    private(refused).into_response()
}

struct Charged {
    bytes: Vec<u8>,
    _held: Held,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn refusal(status: &Status) -> Response<Body> {
    let (http, code) = status_of(status.code());
    let mut response =
        reply(http, JSON, format!("{}\n", serde_json::json!({"code": code, "message": status.message()})));
    if http == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
