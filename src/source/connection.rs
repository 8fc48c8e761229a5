//! Requests to an API server, with credentials that are renewed and retries as client-go makes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use hyper::{Method, Request, StatusCode};
use kube::Client;
use kube::client::Body;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use super::access::Access;
use super::credential_plugin;
use crate::manifest::protobuf::{self, Shape};

pub(super) const JSON: &str = "application/json";
pub(super) const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const MAX_RETRIES: u32 = 10;
const RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// Credentials serve at least this long, so that many failing requests cannot keep a plugin running.
const RENEW_AFTER: Duration = Duration::from_secs(5);
const REREAD_TOKEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message} ({code})")]
    Refused { code: u16, message: String, causes: Vec<(String, String)>, retry_after: Option<Duration> },
    #[error("no answer in {} s", .0.as_secs())]
    Silent(Duration),
    /// The connection was lost in the middle.
    #[error("{0}")]
    Dropped(String),
    #[error("{0}")]
    Broken(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// How long the server has asked us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { code: 429, retry_after, .. } => retry_after.or(Some(RETRY_DELAY)),
            Self::Refused { code: 500.., retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        let error = anyhow::Error::new(error);
        let is_dropped = error.chain().any(|cause| {
            cause
                .downcast_ref::<hyper::Error>()
                .is_some_and(|cause| cause.is_incomplete_message() || cause.is_canceled())
                || cause.downcast_ref::<std::io::Error>().is_some_and(|cause| {
                    let inner =
                        cause.get_ref().and_then(|inner| inner.downcast_ref::<std::io::Error>()).unwrap_or(cause);
                    matches!(inner.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
                })
        });
        let message = error.root_cause().to_string();
        if is_dropped { Self::Dropped(message) } else { Self::Broken(message) }
    }
}

/// Clones share their credentials.
#[derive(Clone)]
pub struct Connection {
    access: Arc<Access>,
    session: Arc<Mutex<Option<Arc<Session>>>>,
    pub url: String,
    /// That of the kubeconfig's context.
    pub namespace: String,
}

/// One set of credentials, or why there is none.
struct Session {
    client: Result<Client, Failure>,
    started: Instant,
    expires: Option<SystemTime>,
    is_refused: AtomicBool,
}

impl Session {
    async fn start(access: &Access) -> Self {
        let made = async {
            let mut config = access.config().await?;
            let resolve = move || credential_plugin::resolve(&mut config.auth_info).map(|expires| (config, expires));
            let (mut config, expires) = tokio::task::spawn_blocking(resolve).await??;
            let expires = expires.or(read_token_file(&mut config.auth_info)?);
            anyhow::Ok((Client::try_from(config).context("cannot set up a client")?, expires))
        };
        let made = made.await.map_err(|cause| Failure::Broken(format!("{cause:#}")));
        let expires = made.as_ref().ok().and_then(|(_, expires)| *expires);
        let is_refused = made.is_err().into();
        Self { is_refused, client: made.map(|(client, _)| client), started: Instant::now(), expires }
    }

    fn is_spent(&self) -> bool {
        let has_expired = self.expires.is_some_and(|expires| expires <= SystemTime::now());
        (has_expired || self.is_refused.load(Ordering::Relaxed)) && self.started.elapsed() >= RENEW_AFTER
    }
}

/// As in client-go, the file wins over `token` and is trimmed. Returns when to read it again.
fn read_token_file(user: &mut AuthInfo) -> anyhow::Result<Option<SystemTime>> {
    let Some(path) = user.token_file.take() else { return Ok(None) };
    match std::fs::read_to_string(&path) {
        Ok(token) => user.token = Some(token.trim().to_owned().into()),
        Err(_) if user.token.is_some() => {}
        Err(cause) => anyhow::bail!("cannot read the token file {path}: {cause}"),
    }
    Ok(Some(SystemTime::now() + REREAD_TOKEN_AFTER))
}

/// The bearer token that kubectl would send, if it would send one. It may run a credential plugin.
pub async fn token(access: &Access) -> anyhow::Result<Option<String>> {
    let mut user = access.config().await?.auth_info;
    credential_plugin::resolve(&mut user)?;
    read_token_file(&mut user)?;
    let of_provider = || user.auth_provider.as_ref()?.config.get("id-token").cloned();
    Ok(user.token.as_ref().map(|token| token.expose_secret().to_owned()).or_else(of_provider))
}

impl Connection {
    /// Credentials are fetched with the first request.
    pub async fn open(access: Access) -> anyhow::Result<Self> {
        let config = access.config().await?;
        let url = config.cluster_url.to_string();
        Ok(Self { access: Arc::new(access), session: Arc::default(), url, namespace: config.default_namespace })
    }

    /// A token or a certificate may have been rotated on disk, so a new session reads the kubeconfig again.
    async fn session(&self) -> Arc<Session> {
        let mut current = self.session.lock().await;
        match current.as_ref().filter(|session| !session.is_spent()) {
            Some(session) => Arc::clone(session),
            None => Arc::clone(current.insert(Arc::new(Session::start(&self.access).await))),
        }
    }

    /// Fails now if there are no credentials to be had.
    pub async fn authenticate(&self) -> Result<(), Failure> {
        self.session().await.client.clone().map(drop)
    }

    /// One try, as far as the head of the response.
    pub(super) async fn stream(&self, path: &str, accept: &str) -> Result<Body, Failure> {
        self.send(Request::get(path).header(ACCEPT, accept), Body::empty()).await
    }

    /// One try at a TokenReview or a SubjectAccessReview. They store nothing.
    pub(super) async fn review(&self, path: &str, review: &serde_json::Value) -> Result<Bytes, Failure> {
        let request = Request::post(path).header(ACCEPT, JSON).header(CONTENT_TYPE, JSON);
        whole(self.send(request, review.to_string().into_bytes().into()).await?).await
    }

    async fn send(&self, request: hyper::http::request::Builder, body: Body) -> Result<Body, Failure> {
        let session = self.session().await;
        let request = request.header(USER_AGENT, concat!("berth/", env!("CARGO_PKG_VERSION")));
        let request = request.body(body).map_err(|cause| Failure::Broken(cause.to_string()))?;
        let (head, body) = session.client.clone()?.send(request).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        session.is_refused.fetch_or(head.status == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let body = whole(body).await.unwrap_or_default();
        let status: serde_json::Value = match protobuf::unwrap(&body) {
            Some(status) => status
                .and_then(|status| protobuf::parse(status, &[(3, "message", Shape::Text)]))
                .map(|status| status.to_json())
                .unwrap_or_default(),
            None => serde_json::from_slice(&body).unwrap_or_default(),
        };
        let text = |cause: &serde_json::Value, key: &str| cause[key].as_str().unwrap_or_default().to_owned();
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        Err(Failure::Refused {
            causes: causes.map(|cause| (text(cause, "field"), text(cause, "message"))).collect(),
            code: head.status.as_u16(),
            message: status["message"].as_str().or(head.status.canonical_reason()).unwrap_or("").to_owned(),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        })
    }

    /// The whole body. It is asked for again when the server says to, or the connection drops.
    pub(super) async fn get(&self, path: &str, accept: &str) -> Result<Bytes, Failure> {
        self.with_retries(|| self.stream(path, accept)).await
    }

    /// A write that stores nothing. With the reviews, these are all that Berth ever writes.
    pub(super) async fn dry_run(
        &self,
        method: Method,
        path: &str,
        options: &str,
        content_type: &str,
        body: &serde_json::Value,
    ) -> Result<Bytes, Failure> {
        let uri = format!("{path}?dryRun=All&{options}");
        let request =
            || Request::builder().method(&method).uri(&uri).header(ACCEPT, JSON).header(CONTENT_TYPE, content_type);
        self.with_retries(|| self.send(request(), body.to_string().into_bytes().into())).await
    }

    async fn with_retries<F: Future<Output = Result<Body, Failure>>>(
        &self,
        start: impl Fn() -> F,
    ) -> Result<Bytes, Failure> {
        // A plugin may wait for a person, which is no part of the request's time.
        self.authenticate().await?;
        let (limit, mut retries) = (self.access.request_timeout, 0);
        loop {
            let attempt = tokio::time::timeout(limit, async { whole(start().await?).await });
            let failure = match attempt.await.map_err(|_| Failure::Silent(limit))? {
                // Without a length, the end of the connection passes for the end of the body.
                Ok(body) if is_cut_short(&body) => Failure::Dropped("the answer is cut short".into()),
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            let delay = if let Failure::Dropped(_) = failure { Some(RETRY_DELAY) } else { failure.retry_after() };
            let Some(delay) = delay.filter(|_| retries < MAX_RETRIES) else { return Err(failure) };
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }
}

async fn whole(body: Body) -> Result<Bytes, Failure> {
    let collected = body.collect().await.map_err(|cause| Failure::Dropped(Failure::from(cause).to_string()))?;
    Ok(collected.to_bytes())
}

fn is_cut_short(body: &[u8]) -> bool {
    (body.starts_with(b"{") && !body.trim_ascii_end().ends_with(b"}"))
        || protobuf::unwrap(body).is_some_and(|object| object.is_err())
}
