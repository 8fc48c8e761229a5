//! The messages of `berth.v1`. They are the requests and reports of every front end, not only of gRPC.

pub mod codec;
pub mod patch;

/// The `berth.v1` gRPC API as it was first released: its messages, and a client in [`v1::placement_client`].
///
/// These types never change, so they can be built and matched exhaustively. Fields added since are in [`latest`].
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/v1/berth.v1.rs"));
}

/// The `berth.v1` gRPC API with every field that it has today, and a client in [`latest::placement_client`].
///
/// Any release may add fields, variants and calls. Start a message from `Default`, and end a `match` with `_`.
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated")]
pub mod latest {
    include!(concat!(env!("OUT_DIR"), "/latest/berth.v1.rs"));
}

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.v1.descriptors"));

impl latest::Fix {
    pub(crate) fn is_same_change(&self, other: &Self) -> bool {
        self.patch == other.patch && self.json_patch == other.json_patch && self.command == other.command
    }
}
