//! The page. Each view is a report like any other, under the same limits, deadlines, metrics and access rules.

mod answer;
mod check;
mod findings;
mod views;
mod what_if;

use std::sync::Arc;

use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue, IF_NONE_MATCH, REFERRER_POLICY, WWW_AUTHENTICATE};
use hyper::{Method, Response, StatusCode};
use maud::html;
use tonic::body::Body;
use tonic::{Code, Status};

use super::delivery::Permit;
use super::gate::{Admitted, Gate};
use super::http::{reply, status_of};
use super::reports::Reports;
use super::shared::Shared;
use super::ticket::Ticket;
use crate::advise::ONE_NAMESPACE;
use crate::render::html::frame::{self, Freshness, View};
use crate::render::html::{Visit, parts};
use crate::source::store::State;
use axum::extract::Request;

/// A field is echoed in many links. A manifest or a runbook is not, and may be as long as any request.
const MAX_FIELD_BYTES: usize = 1000;
const MAX_FIXES_BYTES: usize = 20_000;
const MAX_FIELDS: usize = 20;

pub(super) struct Pages {
    pub shared: Arc<Shared>,
    pub gate: Gate,
    pub reports: Arc<Reports>,
}

impl Pages {
    pub async fn handle(&self, request: Request) -> Response<Body> {
        let asked =
            visit(request.uri().path(), request.uri().query().unwrap_or_default().as_bytes()).unwrap_or_default();
        let answer = self.gate.watch("/page", request, |request| self.answer(request)).await;
        answer.unwrap_or_else(|status| {
            let is_live = self.shared.discovery.get().is_some();
            refusal(&asked, &status, if is_live { Freshness::Waiting } else { Freshness::Refused })
        })
    }

    async fn answer(&self, request: Request) -> Result<Response<Body>, Status> {
        let Admitted { head, body, permit, held: _held } = self.gate.admit(request).await?;
        let known = head.headers.get(IF_NONE_MATCH).and_then(|value| value.to_str().ok());
        if known.is_some_and(|known| known.trim_matches('"') == version(&self.shared.store.state())) {
            return Ok(page(StatusCode::NOT_MODIFIED, String::new()));
        }
        let form = if head.method == Method::POST { &body[..] } else { &[] };
        let visit = visit(head.uri.path(), &[head.uri.query().unwrap_or_default().as_bytes(), b"&", form].concat())?;
        let visit = Arc::new(Visit { is_refresh: known.is_some(), ..visit });
        let ticket = Ticket::new(&head.headers, &head.extensions);
        let ((view, refused), state) = self.reports.run(&ticket, Arc::clone(&visit), views::draw).await?;
        let status = refused.map_or(StatusCode::OK, |error| status_of(Status::from(error).code()).0);
        let mut response = page(status, frame::view(&visit, &view, self.freshness(&state), &version(&state)));
        Permit::attach(permit, &mut response);
        Ok(response)
    }

    fn freshness(&self, state: &State) -> Freshness {
        match (self.shared.discovery.get(), state.is_stale()) {
            (None, _) => Freshness::Snapshot(Some(state.cluster.now()).filter(|time| *time > 0)),
            (Some(_), false) => Freshness::Live,
            (Some(_), true) => Freshness::Stale(state.stale_for()),
        }
    }
}

fn version(state: &State) -> String {
    format!("{}{}", state.revision, if state.is_stale() { "-stale" } else { "" })
}

/// Of two fields with one name the later counts, so a form wins over its address. But a fix adds to those before it.
fn visit(path: &str, fields: &[u8]) -> Result<Visit, Status> {
    let mut visit = Visit { path: path.trim_start_matches('/').chars().take(20).collect(), ..Visit::default() };
    for (name, mut value) in form_urlencoded::parse(fields) {
        if name == "fixes" && visit.has("fixes") {
            value = format!("{}\n{value}", visit.get("fixes")).into();
        }
        let most = match &*name {
            "manifest" | "runbook" => usize::MAX,
            "fixes" => MAX_FIXES_BYTES,
            _ => MAX_FIELD_BYTES,
        };
        if visit.fields.len() == MAX_FIELDS || name.len() + value.len() > most {
            let message = format!(
                "a page takes {MAX_FIELDS} fields of {MAX_FIELD_BYTES} bytes each, and {MAX_FIXES_BYTES} bytes of fixes"
            );
            return Err(Status::invalid_argument(message));
        }
        visit.fields.insert(name.into_owned(), value.into_owned());
    }
    // Only their own views put a text in a form. Any other would put it in each link.
    for (text, path) in [("manifest", "check"), ("fixes", "check"), ("runbook", "whatif")] {
        if visit.path != path || visit.get(text).is_empty() {
            visit.fields.remove(text);
        }
    }
    Ok(visit)
}

/// A view that says why there is none. With a live cluster it keeps asking, and so gives way once there is.
pub(super) fn refusal(visit: &Visit, status: &Status, freshness: Freshness) -> Response<Body> {
    let (title, advice) = match status.code() {
        Code::Unauthenticated => {
            ("Sign in", "Reload, and give your Kubernetes token as the password. Any user name will do.")
        }
        Code::PermissionDenied if visit.path == "whatif" => (
            "Not for this account",
            "A change to nodes moves the pods of every namespace. The other views can keep to one.",
        ),
        Code::PermissionDenied => ("Not for this account", "Choose a namespace in which you may list pods."),
        Code::Unavailable => ("Not ready", "This page will try again by itself."),
        Code::NotFound => ("Not found", "The views are at the top."),
        _ => ("No answer", "Try again, or ask for less."),
    };
    let path =
        if matches!(visit.path.as_str(), "workloads" | "findings" | "nodes" | "check") { &visit.path } else { "./" };
    let form = html! { @if status.code() == Code::PermissionDenied { form.search action=(path) { (parts::namespace_field(visit, "")) button { "Open" } } } };
    // The advice takes the place of the one for the command line.
    let message = status.message().trim_end_matches(ONE_NAMESPACE);
    let body = html! { (parts::error(message)) p.muted { (advice) } };
    // Asking again would only bring up the browser's prompt again.
    let freshness = if status.code() == Code::Unauthenticated { Freshness::Refused } else { freshness };
    let mut response = page(
        status_of(status.code()).0,
        frame::view(visit, &View { title: title.to_owned(), tab: "", form, body }, freshness, "none"),
    );
    if status.code() == Code::Unauthenticated {
        response.headers_mut().insert(
            WWW_AUTHENTICATE,
            HeaderValue::from_static("Basic realm=\"Berth: your Kubernetes token is the password\""),
        );
    }
    response
}

fn page(status: StatusCode, html: String) -> Response<Body> {
    let mut response = reply(status, "text/html; charset=utf-8", html);
    let policy = HeaderValue::try_from(format!("{}; frame-ancestors 'none'", *frame::POLICY)).expect("it is ASCII");
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
