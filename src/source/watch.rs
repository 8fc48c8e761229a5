//! Keeps the store fresh: for each kind a list, and then watches that each go on from where the last one ended.
//!
//! kube's own `watcher` resumes without a word, so a caller cannot tell when it has caught up. Here a kind is stale
//! from a fault until then.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;

use super::access::Access;
use super::connection::{Connection, Failure, JSON};
use super::list::{self, EXPIRED, coverage_after};
use super::store::{Event, Feed};
use super::{convert, discovery, kinds, vital};
use crate::index::{Coverage, Interner};
use crate::kinds::{Kind, Object};
use crate::manifest::json;
use crate::model::{Key, Release};
use crate::place::Rules;

/// The server is asked to end each watch after this long, so one that outlasts it has gone silent.
const WATCH_SECONDS: u64 = 25;
/// After a fault. The server sends a bookmark two seconds before the end, which shows that all before it has come.
const CATCH_UP_SECONDS: u64 = 3;
const GRACE: Duration = Duration::from_secs(10);
/// A watch that ends sooner than this counts as a failure, or a server that hangs up at once would be hammered.
const HEALTHY_AFTER: Duration = Duration::from_secs(1);
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(16);
/// A server that is not there is not burdened by being asked.
const LONGEST_REDIAL: Duration = Duration::from_secs(4);
/// A kind that was listed is given up only after it has been refused for this long, since a restart of the API
/// server or of an authorizer refuses everyone for a while.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// Starts the watches on a thread of their own, so that reading a large list delays no request.
pub fn spawn(access: Access, rules: Rules, feed: Feed) -> anyhow::Result<Connection> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connection = runtime.block_on(Connection::open(access))?;
    runtime.block_on(connection.authenticate())?;
    let (interner, shared) = (Arc::new(Interner::default()), connection.clone());
    let watchers = kinds(rules).iter().map(move |&kind| {
        let (connection, feed, interner) = (shared.clone(), feed.clone(), Arc::clone(&interner));
        let (position, is_behind, failures, refusals) = Default::default();
        Watcher { kind, connection, feed, interner, position, is_behind, failures, refusals }.run()
    });
    vital::spawn("watch", move || {
        runtime.block_on(futures::future::join_all(watchers));
    })?;
    Ok(connection)
}

struct Watcher {
    kind: Kind,
    connection: Connection,
    feed: Feed,
    interner: Arc<Interner>,
    /// The API version that was listed, and the resourceVersion to watch from.
    position: Option<(&'static str, String)>,
    /// The store has been told that the watch is broken.
    is_behind: bool,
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

/// After this many earlier `failures` in a row. A server that is back, and `has_lost` the position that was resumed from, is well enough for a list.
fn delay(failure: &Failure, failures: u32, has_lost: bool) -> Duration {
    let longest = if failure.code().is_some() { LONGEST_DELAY } else { LONGEST_REDIAL };
    FIRST_DELAY.saturating_mul(if has_lost { 1 } else { 1 << failures.min(16) }).min(longest)
}

impl Watcher {
    async fn run(mut self) {
        loop {
            let had_position = self.position.is_some();
            let Err(failure) = self.follow().await;
            let refusal = coverage_after(&failure, self.kind);
            let is_first_refusal = refusal.is_some() && self.refusals.since.is_none();
            let event = self.refusals.event_after(refusal, Instant::now());
            if self.failures == 0 && refusal == Some(Coverage::NotServed) {
                // Most clusters lack most of the custom kinds.
                tracing::info!(
                    kind = self.kind.plural(),
                    "the cluster does not serve this kind; looking again from time to time"
                );
            } else if self.failures == 0 || self.kind == Kind::Node {
                tracing::warn!(kind = self.kind.plural(), cause = %failure, "cannot follow the cluster; retrying");
            }
            // The second is what a server says once its etcd has been restored from a backup.
            let is_gone = failure.code() == Some(EXPIRED) || failure.to_string().contains("Too large resource version");
            if is_gone || refusal == Some(Coverage::NotServed) || !self.refusals.is_listed {
                self.position = None;
            }
            let has_resumed = std::mem::replace(&mut self.is_behind, true) && had_position;
            self.feed.send(self.kind, event).await;
            // Half of the delay is random, so that replicas do not all come back at once.
            let delay = delay(&failure, if is_first_refusal { 0 } else { self.failures }, is_gone && has_resumed);
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0) + failure.retry_after().unwrap_or_default())
                .await;
            self.failures += 1;
        }
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Failure> {
        if self.position.is_none() {
            self.ask_release().await;
            let listing = list::list(&self.connection, self.kind, &self.interner, &|_| {}).await?;
            listing.objects.iter().for_each(|(key, object)| self.log_if_unreadable(key, Some(object)));
            tracing::debug!(kind = self.kind.plural(), objects = listing.objects.len(), "listed");
            self.feed.send(self.kind, Event::Listed(listing.objects)).await;
            self.refusals = Refusals { is_listed: true, since: None };
            (self.position, self.is_behind) = (Some((listing.api_version, listing.resource_version)), false);
        }
        loop {
            let (started, seconds) = (Instant::now(), if self.is_behind { CATCH_UP_SECONDS } else { WATCH_SECONDS });
            let limit = Duration::from_secs(seconds) + GRACE;
            let outcome = self.watch(seconds, limit).await;
            let was_healthy = started.elapsed() >= HEALTHY_AFTER;
            if was_healthy && !self.is_behind {
                self.failures = 0;
            }
            outcome?;
            if !was_healthy {
                return Err(Failure::Broken("the server ended the watch at once".into()));
            }
            self.catch_up().await;
            self.ask_release().await;
        }
    }

    /// An upgrade breaks no watch for long, so the watcher of nodes asks again after each of its own.
    async fn ask_release(&self) {
        if self.kind == Kind::Node
            && let Some(release) = discovery::version(&self.connection).await.as_deref().and_then(Release::parse)
        {
            self.feed.send(self.kind, Event::Release(release)).await;
        }
    }

    async fn catch_up(&mut self) {
        if std::mem::take(&mut self.is_behind) {
            self.refusals.since = None;
            self.feed.send(self.kind, Event::CaughtUp).await;
        }
    }

    /// The server ends it after `seconds`, so one that says nothing for `limit` has gone silent.
    async fn watch(&mut self, seconds: u64, limit: Duration) -> Result<(), Failure> {
        let (api_version, version) = self.position.clone().unwrap_or_default();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds.to_string()),
            ("resourceVersion", &version),
        ];
        let (path, started) = (list::Scope::all(self.kind).path(api_version, &parameters), Instant::now());
        let mut body = tokio::time::timeout(limit, self.connection.stream(&path, JSON))
            .await
            .map_err(|_| Failure::Silent(limit))??;
        let mut unread = Vec::new();
        loop {
            let patience = limit.saturating_sub(started.elapsed()).max(GRACE);
            let frame = match tokio::time::timeout(patience, body.frame()).await {
                Ok(Some(frame)) => frame?,
                Ok(None) if unread.is_empty() => return Ok(()),
                Ok(None) => return Err(Failure::Dropped("the watch ended inside an event".into())),
                Err(_) => return Err(Failure::Silent(limit)),
            };
            let mut rest = frame.data_ref().map_or(&[][..], |data| data);
            while let Some(end) = memchr::memchr(b'\n', rest) {
                unread.extend_from_slice(&rest[..end]);
                self.take(&unread).await?;
                unread.clear();
                rest = &rest[end + 1..];
            }
            unread.extend_from_slice(rest);
        }
    }

    async fn take(&mut self, line: &[u8]) -> Result<(), Failure> {
        let event = std::str::from_utf8(line).ok().and_then(|text| json::parse(text).ok());
        let Some((change, tree)) = event.as_ref().and_then(|event| event.text_at(&["type"]).zip(event.get("object")))
        else {
            // Resuming would only meet it again.
            self.position = None;
            return Err(Failure::Broken("an event of the watch cannot be read".into()));
        };
        match change {
            "ERROR" => {
                let number = |path: &[&str]| tree.at(path)?.to_json().as_u64();
                return Err(Failure::Refused {
                    causes: Vec::new(),
                    code: number(&["code"]).unwrap_or(500) as u16,
                    message: tree.text_at(&["message"]).unwrap_or("").to_owned(),
                    retry_after: number(&["details", "retryAfterSeconds"]).map(Duration::from_secs),
                });
            }
            "BOOKMARK" => self.catch_up().await,
            _ => {
                let (key, object) = convert(self.kind, tree, &self.interner);
                let object = object.filter(|_| change != "DELETED");
                self.log_if_unreadable(&key, object.as_ref());
                self.feed.send(self.kind, Event::Changed(key, object)).await;
            }
        }
        if let Some(((_, version), latest)) = self.position.as_mut().zip(tree.text_at(&["metadata", "resourceVersion"]))
        {
            latest.clone_into(version);
        }
        Ok(())
    }

    fn log_if_unreadable(&self, key: &Key, object: Option<&Object>) {
        if let Some(Object::Unreadable(unreadable)) = object {
            tracing::warn!(kind = self.kind.plural(), object = ?key.unhidden(), cause = ?unreadable.problem.to_string(), "cannot read an object");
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
            Event::Listed(_) | Event::Changed(..) | Event::CaughtUp | Event::Release(_) => "objects",
        };
        failures.iter().map(event).collect()
    }

    #[test]
    fn a_restart_of_the_api_server_is_noticed_soon_and_its_410_costs_no_second_wait() {
        let refused =
            |code: u16| Failure::Refused { code, message: String::new(), causes: Vec::new(), retry_after: None };
        assert_eq!(delay(&Failure::Broken("connection refused".into()), 9, false), LONGEST_REDIAL);
        assert_eq!(delay(&refused(EXPIRED), 9, true), FIRST_DELAY);
        assert_eq!([EXPIRED, 500].map(|code| delay(&refused(code), 9, false)), [LONGEST_DELAY; 2]);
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
