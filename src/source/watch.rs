//! Keeps the store fresh: for each kind a list, then watches, and after any fault a new list.
//!
//! This drives kube's client directly. Its `watcher` resumes without a word, so a caller cannot tell when it
//! has caught up; here a kind is stale from a fault until the next list is in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt};

use super::api_server::{Access, Connection, Failure, escape, get};
use super::store::{Event, Feed};
use super::{convert, kinds, vital};
use crate::index::{Coverage, Interner};
use crate::kinds::{Kind, Object};
use crate::manifest::json;
use crate::model::Key;
use crate::place::Rules;

/// The server is asked to end each watch after this long, so one that outlasts it has gone silent.
const WATCH_SECONDS: u64 = 25;
const SILENT_AFTER: Duration = Duration::from_secs(WATCH_SECONDS + 10);
/// A watch that ends sooner than this counts as a failure, or a server that hangs up at once would be hammered.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(16);
/// A kind that was listed is given up only after it has been refused for this long, since a restart of the API
/// server or of an authorizer refuses everyone for a while.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// Starts the watches on a thread of their own, so that reading a large list delays no request.
pub fn spawn(access: Access, rules: Rules, feed: Feed) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connection = runtime.block_on(access.connect())?;
    let interner = Arc::new(Interner::default());
    let watchers = kinds(rules).iter().map(move |&kind| {
        let (access, connection, feed, interner) =
            (access.clone(), connection.clone(), feed.clone(), Arc::clone(&interner));
        Watcher { kind, access, connection, feed, interner, failures: 0, refusals: Refusals::default() }.run()
    });
    vital::spawn("watch", move || {
        runtime.block_on(futures::future::join_all(watchers));
    })?;
    Ok(())
}

struct Watcher {
    kind: Kind,
    access: Access,
    connection: Connection,
    feed: Feed,
    interner: Arc<Interner>,
    /// In a row.
    failures: u32,
    refusals: Refusals,
}

/// Decides when a refusal is the API server's last word on a kind.
#[derive(Default)]
struct Refusals {
    /// The store holds objects from a list.
    is_listed: bool,
    /// When the refusals began, if nothing else has happened since.
    since: Option<Instant>,
}

impl Refusals {
    fn event_after(&mut self, refusal: Option<Coverage>, now: Instant) -> Event {
        let Some(coverage) = refusal else {
            self.since = None;
            return Event::Broken;
        };
        // Even at the start it takes two in a row.
        let Some(since) = self.since else {
            self.since = Some(now);
            return Event::Broken;
        };
        if self.is_listed && now - since < GIVE_UP_AFTER {
            return Event::Broken;
        }
        self.is_listed = false;
        if coverage == Coverage::Forbidden { Event::Forbidden } else { Event::NotServed }
    }
}

impl Watcher {
    async fn run(mut self) {
        loop {
            let Err(failure) = self.follow().await;
            let refusal = failure.coverage(self.kind);
            let is_first_refusal = refusal.is_some() && self.refusals.since.is_none();
            let event = self.refusals.event_after(refusal, Instant::now());
            if self.failures == 0 || self.kind == Kind::Node {
                tracing::warn!(kind = self.kind.plural(), cause = %failure, "cannot follow the cluster; retrying");
            }
            self.feed.send(self.kind, event).await;
            // Half of the delay is random, so that replicas do not all come back at once.
            let doublings = if is_first_refusal { 0 } else { self.failures.min(16) };
            let delay = FIRST_DELAY.saturating_mul(1 << doublings).min(LONGEST_DELAY);
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            self.failures += 1;
            // The token or the certificate may have been rotated on disk.
            if failure.code() == Some(401)
                && let Ok(connection) = self.access.connect().await
            {
                self.connection = connection;
            }
        }
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Failure> {
        let listing = self.connection.list(self.kind, &self.interner, &|_| {}).await?;
        listing.objects.iter().for_each(|(key, object)| self.log_if_unreadable(key, Some(object)));
        tracing::debug!(kind = self.kind.plural(), objects = listing.objects.len(), "listed");
        self.feed.send(self.kind, Event::Listed(listing.objects)).await;
        self.refusals = Refusals { is_listed: true, since: None };
        let mut version = listing.resource_version;
        loop {
            let started = Instant::now();
            let outcome = tokio::time::timeout(SILENT_AFTER, self.watch(listing.api_version, &mut version)).await;
            let was_healthy = started.elapsed() >= HEALTHY_AFTER;
            if was_healthy {
                self.failures = 0;
            }
            outcome.map_err(|_| Failure::Silent(SILENT_AFTER))??;
            if !was_healthy {
                return Err(Failure::Broken("the server ended the watch at once".into()));
            }
        }
    }

    async fn watch(&self, api_version: &str, version: &mut String) -> Result<(), Failure> {
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escape(version)
        );
        let mut lines =
            std::pin::pin!(self.connection.client.request_stream(get(self.kind, api_version, &query)?).await?.lines());
        while let Some(line) = lines.next().await {
            let broken = |cause: &dyn std::fmt::Display| Failure::Broken(format!("the watch broke: {cause}"));
            let event = json::parse(&line.map_err(|cause| broken(&cause))?).map_err(|cause| broken(&cause))?;
            let tree = event.get("object").ok_or_else(|| broken(&"an event has no object"))?;
            match event.text_at(&["type"]).unwrap_or("") {
                "ERROR" => {
                    let code = tree.get("code").and_then(|code| code.to_json().as_u64()).unwrap_or(500) as u16;
                    return Err(Failure::Refused {
                        code,
                        message: tree.text_at(&["message"]).unwrap_or("").to_owned(),
                    });
                }
                "BOOKMARK" => {}
                change => {
                    let (key, object) = convert(self.kind, tree, &self.interner);
                    let object = object.filter(|_| change != "DELETED");
                    self.log_if_unreadable(&key, object.as_ref());
                    self.feed.send(self.kind, Event::Changed(key, object)).await;
                }
            }
            if let Some(latest) = tree.text_at(&["metadata", "resourceVersion"]) {
                latest.clone_into(version);
            }
        }
        Ok(())
    }

    fn log_if_unreadable(&self, key: &Key, object: Option<&Object>) {
        if let Some(Object::Unreadable(unreadable)) = object {
            tracing::warn!(kind = self.kind.plural(), object = ?key.to_string(), cause = ?unreadable.problem.to_string(), "cannot read an object");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The events after failures at these seconds.
    fn events(is_listed: bool, failures: &[(u64, Option<Coverage>)]) -> Vec<&'static str> {
        let (start, mut refusals) = (Instant::now(), Refusals { is_listed, since: None });
        let event = |&(second, refusal)| match refusals.event_after(refusal, start + Duration::from_secs(second)) {
            Event::Broken => "stale",
            Event::Forbidden => "forbidden",
            Event::NotServed => "not served",
            Event::Listed(_) | Event::Changed(..) => "objects",
        };
        failures.iter().map(event).collect()
    }

    const FORBIDDEN: Option<Coverage> = Some(Coverage::Forbidden);
    const NOT_SERVED: Option<Coverage> = Some(Coverage::NotServed);

    #[test]
    fn a_kind_never_listed_is_given_up_at_the_second_refusal_in_a_row() {
        assert_eq!(events(false, &[(0, FORBIDDEN), (1, FORBIDDEN)]), ["stale", "forbidden"]);
        assert_eq!(events(false, &[(0, NOT_SERVED), (1, NOT_SERVED)]), ["stale", "not served"]);
        assert_eq!(events(false, &[(0, FORBIDDEN), (1, None), (2, FORBIDDEN)]), ["stale"; 3]);
    }

    #[test]
    fn a_listed_kind_is_kept_until_it_has_been_refused_for_a_minute() {
        let failures = [0, 1, 59, 60, 61].map(|second| (second, FORBIDDEN));
        assert_eq!(events(true, &failures), ["stale", "stale", "stale", "forbidden", "forbidden"]);
        assert_eq!(events(true, &[(0, FORBIDDEN), (50, None), (70, FORBIDDEN), (80, FORBIDDEN)]), ["stale"; 4]);
    }
}
