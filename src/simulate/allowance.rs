//! What one request may use. Whoever asked can call it off, and it stops when it would take too much memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// What all the requests of a server may hold together.
#[derive(Debug)]
pub struct Memory {
    limit: usize,
    held: AtomicUsize,
    given_back: AtomicUsize,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: AtomicUsize::new(0), given_back: AtomicUsize::new(0) }
    }

    /// How many bytes have been given back since the last call.
    pub fn take_given_back(&self) -> usize {
        self.given_back.swap(0, Relaxed)
    }
}

/// The default has no limit.
#[derive(Clone, Debug, Default)]
pub struct Allowance(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_stopped: AtomicBool,
    is_out_of_memory: AtomicBool,
    memory: Option<Arc<Memory>>,
}

/// The work has been stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancelled;

impl Allowance {
    pub fn within(memory: Arc<Memory>) -> Self {
        Self(Arc::new(State { memory: Some(memory), ..State::default() }))
    }

    pub fn is_limited(&self) -> bool {
        self.0.memory.is_some()
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.0.is_out_of_memory.load(Relaxed)
    }

    pub fn cancel(&self) {
        self.0.is_stopped.store(true, Relaxed);
    }

    pub fn run_out_of_memory(&self) {
        self.0.is_out_of_memory.store(true, Relaxed);
        self.cancel();
    }

    /// Every long loop asks this, or `Held::add`.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.0.is_stopped.load(Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    /// Nothing yet.
    pub fn hold(&self) -> Held {
        Held { allowance: self.clone(), bytes: 0 }
    }
}

/// Bytes that count against the memory until this is dropped.
#[derive(Debug)]
pub struct Held {
    allowance: Allowance,
    bytes: usize,
}

impl Held {
    pub fn add(&mut self, bytes: usize) -> Result<(), Cancelled> {
        let state = &self.allowance.0;
        if let Some(memory) = &state.memory {
            let with_these = |held: usize| held.checked_add(bytes).filter(|held| *held <= memory.limit);
            if memory.held.fetch_update(Relaxed, Relaxed, with_these).is_ok() {
                self.bytes += bytes;
            } else {
                self.allowance.run_out_of_memory();
            }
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
        if let Some(memory) = &self.allowance.0.memory {
            memory.held.fetch_sub(self.bytes, Relaxed);
            memory.given_back.fetch_add(self.bytes, Relaxed);
        }
    }
}
