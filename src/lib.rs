//! Berth answers where a Kubernetes workload can land, why not, and what a taint or drain would do.
//!
//! The Rust API is [`latest`], the generated gRPC client and its messages.
//!
//! ```no_run
//! use berth::latest::{Pod, Query, ScoreRequest, placement_client::PlacementClient, query::Subject};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mut client = PlacementClient::connect("http://127.0.0.1:50051").await?;
//! let (mut query, mut request) = (Query::default(), ScoreRequest::default());
//! query.subject = Some(Subject::Pod(Pod::default()));
//! request.queries.push(query);
//! let response = client.score(request).await?;
//! println!("{:?}", response.into_inner().results[0].nodes);
//! # Ok(())
//! # }
//! ```
//!
//! The hidden modules are public only for this crate's own binary, tests and benchmarks, and may change in any release.

pub use api::latest;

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
