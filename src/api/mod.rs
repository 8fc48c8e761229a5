//! The messages of `berth.v1`. They are the requests and reports of every front end, not only of gRPC.

pub mod codec;
pub mod patch;

/// The `berth.v1` gRPC API: its messages, and a client in [`latest::placement_client`].
///
/// Any release may add fields, variants and calls. Start a message from `Default`, and end a `match` with `_`.
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated")]
pub mod latest {
    include!(concat!(env!("OUT_DIR"), "/client/berth.v1.rs"));
}

/// It goes up whenever a request or a report gains a field. A server sends it with every answer, under this header, since
/// protobuf would let an older one ignore a field without a word.
pub const REVISION: u32 = 1;
pub const REVISION_HEADER: &str = "berth-api-revision";

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.v1.descriptors"));

impl latest::Fix {
    /// With the first few pools that it opens.
    pub(crate) fn headline(&self) -> String {
        match self.opens.len() {
            0 => self.summary.clone(),
            _ => format!("{}, which opens {}", self.summary, crate::model::words::listing(&self.opens, 3)),
        }
    }

    pub(crate) fn is_same_change(&self, other: &Self) -> bool {
        self.patch == other.patch && self.json_patch == other.json_patch && self.command == other.command
    }
}
