//! Berth answers where a Kubernetes workload can land, why not, and what a taint or drain would do.
//!
//! The Rust API is the generated gRPC client and its messages: [`v1`] as first released, which never changes, and
//! [`latest`], which grows.
//!
//! ```no_run
//! use berth::v1::{Pod, Query, ScoreRequest, placement_client::PlacementClient, query::Subject};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mut client = PlacementClient::connect("http://127.0.0.1:50051").await?;
//! let query = Query { subject: Some(Subject::Pod(Pod::default())), candidates: None };
//! let response = client.score(ScoreRequest { queries: vec![query], ..Default::default() }).await?;
//! println!("{:?}", response.into_inner().results[0].nodes);
//! # Ok(())
//! # }
//! ```
//!
//! The hidden modules are public only for this crate's own binary, tests and benchmarks, and may change in any release.

pub use api::{latest, v1};

#[doc(hidden)]
pub mod allocator;

// Each module knows only those above it.
#[doc(hidden)]
pub mod api;

#[doc(hidden)]
pub mod model;

#[doc(hidden)]
pub mod manifest;

#[doc(hidden)]
pub mod kinds;

#[doc(hidden)]
pub mod index;

#[doc(hidden)]
pub mod admit;

#[doc(hidden)]
pub mod place;

#[doc(hidden)]
pub mod simulate;

#[doc(hidden)]
pub mod diagnose;

#[doc(hidden)]
pub mod lint;

#[doc(hidden)]
pub mod advise;

#[doc(hidden)]
pub mod render;

#[doc(hidden)]
pub mod source;

#[doc(hidden)]
pub mod serve;

#[doc(hidden)]
pub mod cli;
