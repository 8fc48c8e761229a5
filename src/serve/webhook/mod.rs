//! A validating webhook that only warns. It allows every write, and is silent when it is unsure, stale, busy or late.

mod nodes;
mod review;
mod workloads;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use arc_swap::ArcSwap;
use hyper::{Response, StatusCode};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};
use tonic::Code;
use tonic::body::Body;

use self::nodes::Harm;
use self::review::{Review, Subject};
use super::http::{BodyBudget, JSON, reply};
use super::shared::Shared;
use super::turns::Client;
use super::workers::{Workers, cores};
use crate::advise::Context;
use crate::model::Sight;
use crate::model::words::plain;
use crate::source::reload::follow;
use crate::source::reviews::User;
use axum::Router;
use axum::extract::{Request, State};
use axum::routing::post;

/// The API server takes objects of 3 MiB, and an update has two.
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_IN_FLIGHT: usize = 32;
/// Less than the shortest timeout that the API server can be given.
const ANSWER_WITHIN: Duration = Duration::from_millis(800);
/// Long enough for the watches to bring what the same command has just written.
const SETTLE_FOR: Duration = Duration::from_millis(100);
/// For a caller who may not list the pods of all namespaces, each namespace costs a SubjectAccessReview.
const MOST_NAMESPACES: usize = 16;
/// The API server cuts every warning short once they have 4,096 characters together.
const MOST_CHARACTERS: usize = 500;

const NO_SUCH_PATH: &str = "the path here is /validate, or /validate/SECRET where one is set";

pub(super) struct Webhook {
    shared: Arc<Shared>,
    bodies: BodyBudget,
    workers: Workers,
    /// The digest of what must follow `/validate/`.
    secret: Option<Arc<ArcSwap<[u8; 32]>>>,
    /// Anyone may pose as the API server, so a warning names nothing but what the review has.
    is_terse: bool,
}

impl Webhook {
    pub fn new(shared: Arc<Shared>, secret_file: Option<PathBuf>, is_terse: bool) -> anyhow::Result<Self> {
        Ok(Self {
            shared,
            bodies: BodyBudget::new(MAX_BODY_BYTES, 8 * MAX_BODY_BYTES),
            workers: Workers::new("webhook", cores().min(4), MAX_IN_FLIGHT, 0)?,
            secret: secret_file.map(follow_secret).transpose()?,
            is_terse,
        })
    }

    pub fn router(self) -> Router {
        let handler = post(|State(webhook): State<Arc<Self>>, request: Request| webhook.handle(request));
        Router::new()
            .route("/validate", handler.clone())
            .route("/validate/", handler.clone())
            .route("/validate/{*secret}", handler)
            .method_not_allowed_fallback(async || refuse(StatusCode::METHOD_NOT_ALLOWED, "use POST"))
            .fallback(async || refuse(StatusCode::NOT_FOUND, NO_SUCH_PATH))
            .with_state(Arc::new(self))
    }

    async fn handle(self: Arc<Self>, request: Request) -> Response<Body> {
        let given = request.uri().path().strip_prefix("/validate").unwrap_or_default().trim_start_matches('/');
        if self.secret.as_ref().is_some_and(|secret| **secret.load() != digest(given)) {
            return refuse(StatusCode::NOT_FOUND, NO_SUCH_PATH);
        }
        let (call, deadline) =
            (self.shared.metrics.begin("/validate", request.headers()), Instant::now() + ANSWER_WITHIN);
        let body = self.bodies.read(request.into_body()).await.map_err(|cause| cause.to_string());
        let review = body.as_ref().map_err(String::clone).and_then(|(body, _)| {
            serde_json::from_slice::<Review<'_>>(body)
                .map_err(|cause| format!("the body is not an AdmissionReview: {cause}"))
        });
        let Review { api_version, request } = match review {
            Ok(review) => review,
            Err(cause) => {
                call.end(Code::InvalidArgument);
                return refuse(StatusCode::BAD_REQUEST, &cause);
            }
        };
        let mut warnings = Vec::new();
        let mut is_late = false;
        if let Some(subject) = request.subject() {
            is_late = timeout_at(deadline, self.warn(subject.into(), &request.user_info, &mut warnings)).await.is_err();
        }
        self.shared.metrics.admission_reviewed(if !warnings.is_empty() {
            "warned"
        } else if is_late {
            "late"
        } else {
            "silent"
        });
        call.end(Code::Ok);
        let mut response = serde_json::json!({"uid": request.uid, "allowed": true});
        if !warnings.is_empty() {
            response["warnings"] = warnings.iter().map(|warning| one_line(warning)).collect();
        }
        let review = serde_json::json!({"apiVersion": api_version, "kind": "AdmissionReview", "response": response});
        reply(StatusCode::OK, JSON, review.to_string())
    }

    /// Adds to `warnings` as it goes, so that a fix which takes too long costs only itself.
    async fn warn(&self, subject: Arc<Subject>, user: &User, warnings: &mut Vec<String>) -> Option<()> {
        if let Subject::Node(nodes) = &*subject {
            let harm = self.ask(&subject, Sight::All, |context, subject| match subject {
                Subject::Node(nodes) => Harm::of(context, nodes),
                _ => None,
            });
            let harm = harm.await?;
            let shown = if self.is_terse { BTreeSet::new() } else { self.shown_to(user, harm.namespaces()).await };
            warnings.extend(harm.warnings(&nodes[1].name, &shown));
            return Some(());
        }
        self.ask(&subject, Sight::Nameless, workloads::warning).await?;
        tokio::time::sleep(SETTLE_FOR).await;
        let (name, warning) = self.ask(&subject, Sight::Nameless, workloads::warning).await?;
        if self.is_terse {
            warnings
                .push(format!("{name}: not all of its pods will run, or its update may stall; `berth check` says why"));
            return Some(());
        }
        warnings.push(format!("{name}: {}", warning.message));
        let fix = self.ask(&subject, Sight::Nameless, workloads::fix).await;
        warnings.push(format!("{name}: fix: {}", fix.or(warning.remedy)?));
        Some(())
    }

    /// From the latest state, if that can be trusted.
    async fn ask<T: Send + 'static>(
        &self,
        subject: &Arc<Subject>,
        sight: Sight,
        answer: fn(Context<'_>, &Subject) -> Option<T>,
    ) -> Option<T> {
        let state = Some(self.shared.store.state()).filter(|state| state.is_synced() && !state.is_stale())?;
        let (policy, allowance, subject) =
            (self.shared.policy.load_full(), self.shared.budget.allowance(None), Arc::clone(subject));
        let for_job = allowance.clone();
        let job = move || answer(Context::new(&state.cluster.seen_with(sight), &policy, &for_job), &subject);
        self.workers.run(&Client::Sole, &allowance, job).await.ok()?
    }

    /// The `namespaces` where `user` is known to be allowed to list pods.
    async fn shown_to<'n>(&self, user: &User, namespaces: BTreeSet<&'n str>) -> BTreeSet<&'n str> {
        let may_list = async |namespace: &str| match &self.shared.reviews {
            Some(reviews) => reviews.may_list_pods(user, namespace).await.unwrap_or(false),
            // With no API server to ask, this is the one group that every cluster allows everything.
            None => user.groups.iter().any(|group| group == "system:masters"),
        };
        if namespaces.is_empty() || may_list("").await {
            return namespaces;
        }
        let rights =
            futures::future::join_all(namespaces.iter().take(MOST_NAMESPACES).map(|namespace| may_list(namespace)))
                .await;
        namespaces.into_iter().zip(rights).filter_map(|(namespace, may)| may.then_some(namespace)).collect()
    }
}

/// The API server drops a warning that has a newline or a tab.
fn one_line(warning: &str) -> String {
    let mut line = plain(&format!("berth: {warning}"));
    if let Some((end, _)) = line.char_indices().nth(MOST_CHARACTERS) {
        line.replace_range(end.., "...");
    }
    line
}

/// Comparing digests takes a time that tells nothing of the secret.
fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

fn follow_secret(path: PathBuf) -> anyhow::Result<Arc<ArcSwap<[u8; 32]>>> {
    follow("webhook secret", vec![path.clone()], move || {
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::ensure!(text.trim().len() >= 16, "{} must hold a secret of at least 16 characters", path.display());
        Ok(digest(text.trim()))
    })
}

fn refuse(status: StatusCode, message: &str) -> Response<Body> {
    reply(status, JSON, serde_json::json!({"message": message}).to_string())
}
