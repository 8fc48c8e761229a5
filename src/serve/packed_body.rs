//! Sends a `Packed` response without copying it. tonic encodes only the small fields, and the pieces go before those.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::Frame;
use tonic::body::Body;

use crate::advise::Packed;

/// The flag and the length before each gRPC message.
pub(super) const FRAME_HEADER: usize = 5;
/// Smaller pieces are joined up to this size, since each would be a frame of its own.
const JOINED_BYTES: usize = 128 << 10;

pub(super) fn response<T>(packed: Packed, rest: T) -> tonic::Response<T> {
    let mut response = tonic::Response::new(rest);
    response.extensions_mut().insert(Arc::new(packed));
    response
}

/// Any other response stays as it is.
pub(super) async fn expand(mut response: Response<Body>) -> Result<Response<Body>, tonic::Status> {
    let Some(packed) = response.extensions_mut().remove::<Arc<Packed>>() else { return Ok(response) };
    let (head, body) = response.into_parts();
    let collected = body.collect().await?;
    let trailers = collected.trailers().cloned().unwrap_or_default();
    let rest = collected.to_bytes().slice(FRAME_HEADER..);
    let mut header = BytesMut::with_capacity(FRAME_HEADER);
    header.put_u8(0);
    header.put_u32((packed.length() + rest.len()) as u32);
    let pieces: Vec<Bytes> = [header.freeze()].into_iter().chain(packed.pieces().cloned()).chain([rest]).collect();
    let (mut left, mut pieces) = (pieces.iter().map(Bytes::len).sum::<usize>(), pieces.into_iter().peekable());
    let frames = std::iter::from_fn(move || {
        // Its memory counts until the last piece has gone.
        let _charged = &packed;
        let mut data = pieces.next()?;
        if data.len() < JOINED_BYTES {
            let mut joined = BytesMut::with_capacity(left.min(JOINED_BYTES));
            joined.put(data);
            while let Some(piece) = pieces.next_if(|piece| joined.len() + piece.len() <= JOINED_BYTES) {
                joined.put(piece);
            }
            data = joined.freeze();
        }
        left -= data.len();
        Some(Frame::data(data))
    });
    let frames = futures::stream::iter(frames.chain([Frame::trailers(trailers)])).map(Ok::<_, Infallible>);
    Ok(Response::from_parts(head, Body::new(StreamBody::new(frames))))
}
