//! Asks the API server who a caller is, and where they may list pods.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::connection::{Connection, Failure};
use crate::model::Name;

/// How long a right that was taken away may still be used, and one that was granted may still be refused.
const FRESH_FOR: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const MAX_CACHED: usize = 10_000;
/// Anyone can send a token that has to be reviewed, and the API server must not feel a flood of those.
const MAX_IN_FLIGHT: usize = 16;

/// Kubernetes' `UserInfo`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

pub struct Reviews {
    connection: Connection,
    /// A token must be for one of these. With none, it must be for the API server.
    audiences: Vec<String>,
    /// By the digest of the token.
    users: Cache<[u8; 32], Option<User>>,
    rights: Cache<(User, Name), bool>,
}

impl Reviews {
    pub fn new(connection: Connection, audiences: Vec<String>) -> Self {
        Self { connection, audiences, users: Cache::new(), rights: Cache::new() }
    }

    pub fn audiences(&self) -> &[String] {
        &self.audiences
    }

    /// `None` for a token that the API server does not accept.
    pub async fn user_of(&self, token: &str) -> Result<Option<User>, Failure> {
        let ask = async {
            let mut status = self
                .post("authentication", "TokenReview", json!({"token": token, "audiences": self.audiences}))
                .await?;
            // An authenticator that knows nothing of audiences accepts a token, and names none.
            let is_ours = |audience: &String| {
                status["audiences"].as_array().is_some_and(|named| named.iter().any(|name| name == audience))
            };
            let is_accepted =
                status["authenticated"] == true && (self.audiences.is_empty() || self.audiences.iter().any(is_ours));
            let user = is_accepted.then(|| serde_json::from_value(status["user"].take()));
            user.transpose().map_err(|cause| Failure::Broken(format!("the TokenReview names no user: {cause}")))
        };
        self.users.get_or(Sha256::digest(token).into(), ask).await
    }

    /// An empty namespace stands for all.
    pub async fn may_list_pods(&self, user: &User, namespace: &str) -> Result<bool, Failure> {
        let ask = async {
            let User { username, uid, groups, extra } = user;
            let pods = json!({"verb": "list", "version": "v1", "resource": "pods", "namespace": namespace});
            let spec =
                json!({"user": username, "uid": uid, "groups": groups, "extra": extra, "resourceAttributes": pods});
            Ok(self.post("authorization", "SubjectAccessReview", spec).await?["allowed"] == true)
        };
        self.rights.get_or((user.clone(), namespace.into()), ask).await
    }

    /// Returns the status of the review.
    async fn post(&self, group: &str, kind: &str, spec: Json) -> Result<Json, Failure> {
        let version = format!("{group}.k8s.io/v1");
        let path = format!("/apis/{version}/{}s", kind.to_lowercase());
        let answer = self.connection.review(&path, &json!({"apiVersion": version, "kind": kind, "spec": spec})).await?;
        // The answer repeats the token, which the parser's own message could quote.
        let mut review: Json =
            serde_json::from_slice(&answer).map_err(|_| Failure::Broken(format!("the answer is not a {kind}")))?;
        Ok(review.get_mut("status").map(Json::take).unwrap_or_default())
    }
}

/// It keeps answers, and never failures.
struct Cache<K, V> {
    answers: DashMap<K, (Instant, V)>,
    places: Semaphore,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    fn new() -> Self {
        Self { answers: DashMap::new(), places: Semaphore::new(MAX_IN_FLIGHT) }
    }

    fn fresh(&self, key: &K) -> Option<V> {
        self.answers.get(key).filter(|known| known.0.elapsed() < FRESH_FOR).map(|known| known.1.clone())
    }

    async fn get_or(&self, key: K, ask: impl Future<Output = Result<V, Failure>>) -> Result<V, Failure> {
        if let Some(answer) = self.fresh(&key) {
            return Ok(answer);
        }
        let in_turn = async {
            let _place = self.places.acquire().await;
            // Another call may have asked meanwhile.
            if let Some(answer) = self.fresh(&key) {
                return Ok(answer);
            }
            let (asked, answer) = (Instant::now(), ask.await?);
            if self.answers.len() >= MAX_CACHED {
                self.answers.clear();
            }
            self.answers.insert(key, (asked, answer.clone()));
            Ok(answer)
        };
        tokio::time::timeout(ANSWER_WITHIN, in_turn).await.unwrap_or(Err(Failure::Silent(ANSWER_WITHIN)))
    }
}
