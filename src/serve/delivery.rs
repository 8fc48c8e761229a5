//! Keeps track of responses until their client has taken them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::Response;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::OwnedSemaphorePermit;

/// hyper queues a frame of any size and then drops the body, so only in pieces does a response show that it is stuck.
const PIECE_BYTES: usize = 256 << 10;

/// The responses of one connection.
#[derive(Default)]
pub(super) struct Deliveries {
    untaken: AtomicUsize,
    has_taken: AtomicBool,
}

impl Deliveries {
    /// Whether a response waits, and none has been taken since the last call.
    pub fn have_stalled(&self) -> bool {
        self.untaken.load(Relaxed) > 0 && !self.has_taken.swap(false, Relaxed)
    }
}

/// What a response holds on to until the client has taken it. It travels in the response's extensions.
#[derive(Clone)]
pub(super) struct Permit {
    _held: Arc<OwnedSemaphorePermit>,
}

impl Permit {
    pub fn attach<B>(permit: OwnedSemaphorePermit, response: &mut Response<B>) {
        response.extensions_mut().insert(Self { _held: Arc::new(permit) });
    }
}

/// A response's body. With a permit, it holds that and counts as untaken until its last piece is on its way.
pub(super) struct Delivery {
    body: tonic::body::Body,
    unsent: Bytes,
    held: Option<(Permit, Arc<Deliveries>)>,
}

impl Delivery {
    pub fn of(mut response: Response<tonic::body::Body>, deliveries: Arc<Deliveries>) -> Response<Self> {
        let permit = response.extensions_mut().remove::<Permit>();
        deliveries.untaken.fetch_add(permit.is_some().into(), Relaxed);
        response.map(|body| Self { body, unsent: Bytes::new(), held: permit.map(|permit| (permit, deliveries)) })
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some((_, deliveries)) = &self.held {
            deliveries.untaken.fetch_sub(1, Relaxed);
            deliveries.has_taken.store(true, Relaxed);
        }
    }
}

impl Body for Delivery {
    type Data = Bytes;
    type Error = tonic::Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(ref frame)) if let Some(data) = frame.data_ref().filter(|data| data.len() > PIECE_BYTES) => {
                    self.unsent = data.clone();
                }
                other => return Poll::Ready(other),
            }
        }
        let length = self.unsent.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}
