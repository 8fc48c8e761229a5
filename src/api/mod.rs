//! The messages of `berth.v1`. They are the requests and reports of every front end, not only of gRPC.

pub mod codec;
pub mod patch;

/// The `berth.v1` gRPC API: its messages, and a client in [`v1::placement_client`].
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/berth.v1.rs"));
}

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.v1.descriptors"));
