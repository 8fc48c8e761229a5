//! The server's side of `berth.v1.Placement`.
//!
//! On the wire a message field is only bytes, so here the queries of a batch stay encoded. Each is then decoded,
//! answered and encoded by one core while it is still in that core's cache, and large batches use all cores for all three.

include!(concat!(env!("OUT_DIR"), "/server/berth.v1.rs"));

/// A `FilterRequest` or a `ScoreRequest`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BatchRequest {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub queries: Vec<Vec<u8>>,
    #[prost(uint32, optional, tag = "2")]
    pub limit: Option<u32>,
    #[prost(bool, tag = "3")]
    pub all_nodes: bool,
    #[prost(int32, tag = "4")]
    pub rules: i32,
}

/// A `FilterResponse` or a `ScoreResponse`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BatchResponse {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub results: Vec<Vec<u8>>,
    #[prost(string, tag = "2")]
    pub revision: String,
    #[prost(bool, tag = "3")]
    pub stale: bool,
}
