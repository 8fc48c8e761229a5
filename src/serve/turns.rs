//! Which of the calls in flight run now. The others wait at their next `Allowance::check`.
//!
//! Each client's oldest call always runs, so the kernel shares the processor between clients, and every call ends in
//! time. The other turns go to the calls that have had the least, so a short one never waits for a long one.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use crate::model::Name;
use crate::simulate::{Allowance, Pressure};

/// Calls between two of these times rank alike, and go in the order of their arrival.
const RANKS: [Duration; 4] = [Duration::from_millis(25), LONG, Duration::from_secs(2), Duration::from_secs(16)];
const LONG: Duration = Duration::from_millis(200);
/// For one client.
const MAX_CALLS: usize = 32;
const MAX_LONG_CALLS: usize = 8;

/// Who has a share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Client {
    User(Name),
    Address(IpAddr),
    /// The API server or the scheduler, which has the threads to itself.
    Sole,
}

struct Call {
    number: u64,
    client: Client,
    allowance: Allowance,
    /// About how much processor time it has had.
    served: Duration,
    is_running: bool,
    is_long: bool,
}

pub(super) struct Turns {
    threads: usize,
    limit: usize,
    /// The oldest first.
    calls: Vec<Call>,
    admitted: u64,
    dealt: Instant,
}

impl Turns {
    /// `limit` counts the calls that run and those that wait.
    pub fn new(threads: usize, limit: usize) -> Self {
        Self { threads, limit, calls: Vec::new(), admitted: 0, dealt: Instant::now() }
    }

    pub fn has_idle_thread(&self) -> bool {
        self.calls.len() < self.threads
    }

    /// Returns the number for `leave`, or the limit that keeps the call out.
    pub fn admit(&mut self, client: &Client, allowance: &Allowance, now: Instant) -> Result<u64, String> {
        // However many others fill the server, a client that has no call in flight gets one.
        let own = self.calls_of(client).count();
        if self.calls.len() >= if own == 0 { 2 * self.limit } else { self.limit } {
            return Err(format!("Berth is at its limit of {} such requests in flight; try again", self.limit));
        } else if *client != Client::Sole && own >= MAX_CALLS {
            return Err(format!("you are at your share of {MAX_CALLS} such requests in flight; try again"));
        }
        self.admitted += 1;
        let (number, client, allowance) = (self.admitted, client.clone(), allowance.clone());
        self.calls.push(Call { number, client, allowance, served: Duration::ZERO, is_running: false, is_long: false });
        self.deal(now);
        Ok(number)
    }

    pub fn leave(&mut self, number: u64, now: Instant) {
        for call in self.calls.extract_if(.., |call| call.number == number) {
            call.allowance.set_paused(false);
        }
        self.deal(now);
    }

    fn calls_of(&self, client: &Client) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.client == *client)
    }

    pub fn deal(&mut self, now: Instant) {
        self.count_time(now);
        let rank = |call: &Call| RANKS.partition_point(|bound| *bound <= call.served);
        // Where memory is short, only one long call goes on, so that it ends and gives its memory back.
        let is_tight = self.calls.first().is_some_and(|call| call.allowance.pressure() > Pressure::Low);
        let (mut chosen, mut others, mut clients) = (Vec::new(), Vec::new(), Vec::new());
        for (position, call) in self.calls.iter().enumerate() {
            if is_tight && call.is_long && position > 0 {
                continue;
            } else if clients.contains(&&call.client) {
                others.push((rank(call), call.number));
            } else {
                clients.push(&call.client);
                chosen.push(call.number);
            }
        }
        others.sort_unstable();
        // New calls have turns of their own, or a stream of them would leave none for the others.
        let (new, begun) = others.split_at(others.partition_point(|(rank, _)| *rank == 0));
        chosen.extend(
            new.iter().take(self.threads).chain(begun.iter().take(self.threads.max(2) - 1)).map(|(_, number)| number),
        );
        for call in &mut self.calls {
            call.is_running = chosen.contains(&call.number);
            call.allowance.set_paused(!call.is_running);
        }
    }

    /// A call that turns long while its client has its share of those is stopped.
    fn count_time(&mut self, now: Instant) {
        let running = self.calls.iter().filter(|call| call.is_running).count();
        let elapsed = now.saturating_duration_since(std::mem::replace(&mut self.dealt, now));
        let each = elapsed * self.threads as u32 / running.max(self.threads) as u32;
        for position in 0..self.calls.len() {
            let call = &mut self.calls[position];
            call.served += if call.is_running { each } else { Duration::ZERO };
            if call.is_long || call.served < LONG {
                continue;
            }
            let call = &self.calls[position];
            let long_calls = self.calls_of(&call.client).filter(|other| other.is_long).count();
            if call.client != Client::Sole && long_calls >= MAX_LONG_CALLS {
                // Its other calls that are not short would each come to the same, after taking their time.
                for other in self.calls_of(&call.client).filter(|other| !other.is_long && other.served >= RANKS[0]) {
                    other.allowance.refuse(format!("you are at your share of {MAX_LONG_CALLS} long requests in flight; try again when one has ended"));
                }
            } else {
                self.calls[position].is_long = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::simulate::Memory;

    struct Fixture {
        turns: Turns,
        memory: Arc<Memory>,
        now: Instant,
    }

    impl Fixture {
        fn new() -> Self {
            Self { turns: Turns::new(2, 64), memory: Arc::new(Memory::new(1)), now: Instant::now() }
        }

        fn call(&mut self, user: &str) -> Result<u64, String> {
            self.turns.admit(&Client::User(user.into()), &Allowance::new(Arc::clone(&self.memory), None), self.now)
        }

        /// Returns the calls that then run. One that is refused leaves.
        fn after(&mut self, milliseconds: u32) -> Vec<u64> {
            for _ in 0..milliseconds / 10 {
                self.now += Duration::from_millis(10);
                self.turns.deal(self.now);
                self.turns.calls.retain(|call| call.allowance.refusal().is_none());
            }
            self.turns.calls.iter().filter(|call| call.is_running).map(|call| call.number).collect()
        }
    }

    #[test]
    fn a_new_call_runs_at_once_and_so_does_the_oldest_of_each_client() {
        let mut fixture = Fixture::new();
        assert_eq!(["a", "a", "a"].map(|user| fixture.call(user)), [Ok(1), Ok(2), Ok(3)]);
        assert_eq!(fixture.after(1000), [1, 2]);
        assert_eq!(["a", "b"].map(|user| fixture.call(user)), [Ok(4), Ok(5)]);
        assert_eq!(fixture.after(0), [1, 2, 4, 5]);
        assert_eq!(fixture.after(1000), [1, 2, 5]);
        fixture.memory.set_pressure(Pressure::High);
        assert_eq!(fixture.call("c"), Ok(6));
        assert_eq!(fixture.after(10), [1, 6]);
    }

    #[test]
    fn a_full_server_still_takes_the_first_call_of_a_client() {
        let mut fixture = Fixture::new();
        assert!((0..64).all(|number| fixture.call(["a", "b", "c"][number % 3]).is_ok()));
        assert_eq!(["a", "d", "d"].map(|user| fixture.call(user).is_ok()), [false, true, false]);
    }

    #[test]
    fn a_client_keeps_its_share_of_long_calls_and_may_still_make_short_ones() {
        let mut fixture = Fixture::new();
        assert!((0..MAX_CALLS).all(|_| fixture.call("a").is_ok()));
        assert!(fixture.call("a").unwrap_err().contains("share") && fixture.call("b").is_ok());
        fixture.after(4000);
        assert_eq!(fixture.turns.calls.len(), MAX_LONG_CALLS + 1);
        let short = fixture.call("a").unwrap();
        assert!(fixture.after(20).contains(&short));
    }
}
