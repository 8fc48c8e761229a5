//! What one request may use. Whoever asked can call it off or make it wait, and it stops when it would take too much memory.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How much the process has really grown, against the limit. Charges are only estimates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub enum Pressure {
    Low,
    /// Work that an answer can do without is left undone.
    High,
    /// Long requests are stopped. A short one is hardly the cause.
    PastLimit,
    /// All but the shortest are stopped.
    FarPastLimit,
}

/// What all the requests of a process may hold together.
#[derive(Debug)]
pub struct Memory {
    limit: usize,
    held: AtomicUsize,
    pressure: AtomicU8,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: AtomicUsize::new(0), pressure: AtomicU8::new(Pressure::Low as u8) }
    }

    pub fn pressure(&self) -> Pressure {
        Pressure::from_repr(self.pressure.load(Relaxed)).unwrap_or(Pressure::Low)
    }

    pub fn set_pressure(&self, pressure: Pressure) {
        self.pressure.store(pressure as u8, Relaxed);
    }
}

#[derive(Clone, Debug)]
pub struct Allowance(Arc<State>);

#[derive(Debug)]
struct State {
    memory: Arc<Memory>,
    started: Instant,
    /// When the caller stops waiting.
    deadline: Option<Instant>,
    /// For work that the answer can do without: the allowance of that answer.
    parent: Option<Allowance>,
    is_stopped: AtomicBool,
    /// Why it was stopped, unless its caller did that.
    refusal: OnceLock<String>,
    is_paused: AtomicBool,
    /// `is_paused` and `is_stopped` change under this lock, so that no wake-up is lost.
    turn: (Mutex<()>, Condvar),
    /// The bytes that count for as long as the request lives.
    kept: AtomicUsize,
    /// The limits that have changed the answer, in words.
    reached: Mutex<BTreeSet<String>>,
}

/// The work has been stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl Allowance {
    pub fn new(memory: Arc<Memory>, deadline: Option<Instant>) -> Self {
        Self::below(None, memory, deadline)
    }

    fn below(parent: Option<Self>, memory: Arc<Memory>, deadline: Option<Instant>) -> Self {
        let (is_stopped, refusal, is_paused, turn, kept, reached) = Default::default();
        let started = Instant::now();
        Self(Arc::new(State { memory, started, deadline, parent, is_stopped, refusal, is_paused, turn, kept, reached }))
    }

    /// For work that the answer can do without. It stops early enough, in time and in memory, for the rest to be sent.
    pub fn for_extras(&self) -> Self {
        let (now, memory) = (Instant::now(), Arc::clone(&self.0.memory));
        let deadline = self.0.deadline.map(|deadline| now + deadline.saturating_duration_since(now) * 2 / 3);
        Self::below(Some(self.clone()), memory, deadline)
    }

    pub fn memory_limit(&self) -> usize {
        self.0.memory.limit
    }

    pub fn pressure(&self) -> Pressure {
        self.0.memory.pressure()
    }

    /// Which limit has stopped the work, if one has.
    pub fn refusal(&self) -> Option<&str> {
        self.0.refusal.get().map(String::as_str)
    }

    /// For a limit that changes the answer and does not stop the work. The report then says `what`.
    pub fn reach_limit(&self, what: String) {
        if let Some(parent) = &self.0.parent {
            return parent.reach_limit(what);
        }
        self.0.reached.lock().unwrap_or_else(PoisonError::into_inner).insert(what);
    }

    pub fn limits_reached(&self) -> BTreeSet<String> {
        self.0.reached.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn cancel(&self) {
        self.signal(&self.0.is_stopped, true);
    }

    pub fn refuse(&self, why: String) {
        self.0.refusal.get_or_init(|| why);
        self.cancel();
    }

    /// While it is paused, `check` waits.
    pub fn set_paused(&self, is_paused: bool) {
        if self.0.is_paused.load(Relaxed) != is_paused {
            self.signal(&self.0.is_paused, is_paused);
        }
    }

    fn signal(&self, flag: &AtomicBool, value: bool) {
        let _lock = self.0.turn.0.lock().unwrap_or_else(PoisonError::into_inner);
        flag.store(value, Relaxed);
        self.0.turn.1.notify_all();
    }

    /// Every long loop asks this, or `Held::add`. It is also where a request gives way to others.
    #[inline]
    pub fn check(&self) -> Result<(), Cancelled> {
        let state = &*self.0;
        if state.is_paused.load(Relaxed) || state.parent.is_some() || self.pressure() > Pressure::High {
            self.wait_or_stop()?;
        }
        if state.is_stopped.load(Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    #[cold]
    fn wait_or_stop(&self) -> Result<(), Cancelled> {
        let state = &*self.0;
        if let Some(parent) = &state.parent {
            parent.check()?;
            if self.pressure() >= Pressure::High {
                self.refuse("memory was short".to_owned());
            } else if state.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.refuse("the deadline was near".to_owned());
            }
            return Ok(());
        }
        let lock = state.turn.0.lock().unwrap_or_else(PoisonError::into_inner);
        drop(state.turn.1.wait_while(lock, |()| state.is_paused.load(Relaxed) && !state.is_stopped.load(Relaxed)));
        let spared_for = match self.pressure() {
            Pressure::Low | Pressure::High => Duration::MAX,
            Pressure::PastLimit => Duration::from_millis(200),
            Pressure::FarPastLimit => Duration::from_millis(20),
        };
        if state.started.elapsed() > spared_for {
            self.run_out_of_memory();
        }
        Ok(())
    }

    fn run_out_of_memory(&self) {
        let limit = self.memory_limit() >> 20;
        self.refuse(format!(
            "the work in hand would take more than Berth's limit of {limit} MiB of memory; ask for less at a time, or try again"
        ));
    }

    /// Nothing yet.
    pub fn hold(&self) -> Held {
        Held { allowance: self.clone(), bytes: 0 }
    }

    /// For what outlives the function that makes it. The bytes count until the request ends.
    pub fn keep(&self, bytes: usize) -> Result<(), Cancelled> {
        let mut held = self.hold();
        held.add(bytes)?;
        self.0.kept.fetch_add(std::mem::take(&mut held.bytes), Relaxed);
        Ok(())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.memory.held.fetch_sub(*self.kept.get_mut(), Relaxed);
    }
}

/// Bytes that count against the memory until this is dropped.
#[derive(Debug)]
pub struct Held {
    allowance: Allowance,
    bytes: usize,
}

impl Held {
    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    pub fn add(&mut self, bytes: usize) -> Result<(), Cancelled> {
        let memory = &self.allowance.0.memory;
        let with_these = |held: usize| held.checked_add(bytes).filter(|held| *held <= memory.limit);
        if memory.held.fetch_update(Relaxed, Relaxed, with_these).is_ok() {
            self.bytes += bytes;
        } else {
            self.allowance.run_out_of_memory();
        }
        self.allowance.check()
    }

    /// For a message that is still a structure, which takes several times its encoded size.
    pub fn add_message(&mut self, message: &impl prost::Message) -> Result<(), Cancelled> {
        self.add(size_of_val(message) + 4 * message.encoded_len())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.allowance.0.memory.held.fetch_sub(self.bytes, Relaxed);
    }
}
