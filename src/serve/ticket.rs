//! Whose call this is, and how long they will wait.

use std::time::{Duration, Instant};

use hyper::HeaderMap;
use hyper::http::Extensions;

use super::caller::Caller;
use super::listener::Peer;
use super::turns::Client;

const LONGEST_DEADLINE: Duration = Duration::from_secs(300);

pub(super) struct Ticket {
    /// Under `--authorize`.
    pub caller: Option<Caller>,
    pub client: Client,
    pub deadline: Instant,
}

impl Ticket {
    pub fn new(headers: &HeaderMap, extensions: &Extensions) -> Self {
        let caller = extensions.get::<Caller>().cloned();
        let client = match (&caller, extensions.get::<Peer>()) {
            (Some(caller), _) => Client::User(caller.name().into()),
            (None, Some(peer)) => Client::Address(peer.address),
            (None, None) => Client::Sole,
        };
        Self { caller, client, deadline: Instant::now() + patience(headers) }
    }

    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        Self::new(request.metadata().as_ref(), request.extensions())
    }
}

pub(super) fn patience(headers: &HeaderMap) -> Duration {
    let asked = headers.get("grpc-timeout").and_then(|value| {
        let text = value.to_str().ok()?;
        let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let nanoseconds = [
            ("H", 3_600_000_000_000),
            ("M", 60_000_000_000),
            ("S", 1_000_000_000),
            ("m", 1_000_000),
            ("u", 1000),
            ("n", 1),
        ];
        let (_, scale) = nanoseconds.into_iter().find(|(name, _)| *name == unit)?;
        Some(Duration::from_nanos(amount.parse::<u64>().ok()?.saturating_mul(scale)))
    });
    asked.map_or(LONGEST_DEADLINE, |asked| asked.min(LONGEST_DEADLINE))
}
