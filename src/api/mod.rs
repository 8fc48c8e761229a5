//! The messages of `berth.v1`. They are the requests and reports of every front end, not only of gRPC.

pub mod codec;
pub mod patch;
pub mod twins;

/// The `berth.v1` gRPC API: its messages, and a client in [`latest::placement_client`].
///
/// Any release may add fields, variants and calls. Start a message from `Default`, and end a `match` with `_`.
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation, reason = "generated")]
pub mod latest {
    include!(concat!(env!("OUT_DIR"), "/client/berth.v1.rs"));
}

/// It goes up whenever a request or a report gains a field. A server sends it with every answer, under this header, since
/// protobuf would let an older one ignore a field without a word.
pub const REVISION: u32 = 5;
pub const REVISION_HEADER: &str = "berth-api-revision";

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.v1.descriptors"));

impl latest::Target {
    pub(crate) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl latest::Fix {
    /// With the first `most` pools that it opens.
    pub(crate) fn headline(&self, most: usize) -> String {
        match self.opens.len() {
            0 => self.summary.clone(),
            _ => format!("{}, which opens {}", self.summary, crate::model::words::listing(&self.opens, most)),
        }
    }

    pub(crate) fn is_same_change(&self, other: &Self) -> bool {
        let is_only_words = self.patch.is_none() && self.json_patch.is_empty() && self.command.is_none();
        (&self.patch, &self.json_patch, &self.command) == (&other.patch, &other.json_patch, &other.command)
            && (!is_only_words || self.summary == other.summary)
    }
}
