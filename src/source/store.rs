//! One writer, and immutable states for any number of readers, who never wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

use super::vital;
use crate::index::{Cluster, Coverage};
use crate::kinds::EVIDENCE_KINDS;
use crate::kinds::{Kind, Object};
use crate::model::{Key, Release};

const QUEUE: usize = 4096;
/// The writer rests this long between publications, so that a storm of events shares the cost of copying.
const REST: Duration = Duration::from_millis(20);

/// The cluster at one revision.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub cluster: Cluster,
    pub revision: String,
    /// The kinds whose first list is not in yet.
    unlisted: BTreeSet<Kind>,
    /// The kinds whose watch is broken, and since when.
    broken: BTreeMap<Kind, Instant>,
}

impl State {
    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn is_stale(&self) -> bool {
        !self.broken.is_empty()
    }

    pub fn has_nodes(&self) -> bool {
        !self.unlisted.contains(&Kind::Node)
    }

    pub fn has_fresh_nodes(&self) -> bool {
        self.has_nodes() && !self.broken.contains_key(&Kind::Node)
    }

    pub fn stale_for(&self) -> Duration {
        self.broken.values().min().map(Instant::elapsed).unwrap_or_default()
    }
}

pub enum Event {
    /// These are all the objects of the kind.
    Listed(Vec<(Key, Object)>),
    /// `None` for one that is gone.
    Changed(Key, Option<Object>),
    /// What is known of the kind stays, and is stale until it has caught up or is listed again.
    Broken,
    /// A resumed watch has brought all that was missed.
    CaughtUp,
    /// The API server says that it is of this release.
    Release(Release),
    Forbidden,
    NotServed,
}

/// What the writer tells whoever keeps count.
pub trait Observer: Send + 'static {
    fn received(&self, kind: Kind, event: &Event);
    /// `lag` is how long the oldest event of a batch waited to become visible.
    fn published(&self, lag: Duration);
}

#[derive(Clone)]
pub struct Feed(mpsc::Sender<(Kind, Event, Instant)>);

impl Feed {
    pub async fn send(&self, kind: Kind, event: Event) {
        // This cannot fail: the writer lives as long as a feed does, or takes the process with it.
        self.0.send((kind, event, Instant::now())).await.ok();
    }
}

#[derive(Clone, Debug)]
pub struct Store(Arc<ArcSwap<State>>);

impl Store {
    /// A store that starts from `cluster`, and is synced once each of `awaited` has been listed.
    pub fn new(cluster: Cluster, awaited: &[Kind]) -> Self {
        let revision = revision(fastrand::u32(..), 0);
        // Events may have an etcd of their own, and no verdict should wait for that.
        let unlisted = awaited.iter().copied().filter(|kind| !EVIDENCE_KINDS.contains(kind)).collect();
        let state = State { cluster, revision, unlisted, broken: BTreeMap::new() };
        Self(Arc::new(ArcSwap::from_pointee(state)))
    }

    pub fn state(&self) -> Arc<State> {
        self.0.load_full()
    }

    /// Starts the one writer.
    pub fn feed(&self, observer: impl Observer) -> std::io::Result<Feed> {
        let (sender, mut receiver) = mpsc::channel(QUEUE);
        let (store, epoch) = (self.clone(), fastrand::u32(..));
        vital::spawn("writer", move || {
            let (mut batch, mut publications) = (Vec::new(), 0);
            while receiver.blocking_recv_many(&mut batch, QUEUE) > 0 {
                let oldest: Instant = batch.first().map_or_else(Instant::now, |(_, _, received)| *received);
                let is_behind = batch.len() == QUEUE;
                let mut state = State::clone(&store.state());
                for (kind, event, _) in batch.iter() {
                    observer.received(*kind, event);
                }
                if apply(&mut state, batch.drain(..).map(|(kind, event, _)| (kind, event))) {
                    publications += 1;
                    state.revision = revision(epoch, publications);
                }
                store.0.store(Arc::new(state));
                observer.published(oldest.elapsed());
                if !is_behind {
                    std::thread::sleep(REST);
                }
            }
        })?;
        Ok(Feed(sender))
    }
}

/// The random part keeps the revisions of different replicas and restarts apart.
fn revision(epoch: u32, publications: u64) -> String {
    format!("{epoch:08x}-{publications}")
}

/// Returns whether the cluster changed.
fn apply(state: &mut State, events: impl Iterator<Item = (Kind, Event)>) -> bool {
    let mut edit = state.cluster.edit();
    for (kind, event) in events {
        let (coverage, objects) = match event {
            Event::Changed(key, object) => {
                edit.set(kind, &key, object);
                continue;
            }
            Event::Broken if EVIDENCE_KINDS.contains(&kind) => continue,
            Event::Broken => {
                state.broken.entry(kind).or_insert_with(Instant::now);
                continue;
            }
            Event::CaughtUp => {
                state.broken.remove(&kind);
                continue;
            }
            Event::Release(release) => {
                edit.set_server_release(release);
                continue;
            }
            Event::Listed(objects) => (Coverage::Listed, objects),
            Event::Forbidden => (Coverage::Forbidden, Vec::new()),
            Event::NotServed => (Coverage::NotServed, Vec::new()),
        };
        edit.cover(kind, coverage);
        edit.replace(kind, objects);
        state.unlisted.remove(&kind);
        state.broken.remove(&kind);
    }
    edit.has_changed()
}
