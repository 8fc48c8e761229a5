//! Each question that Berth answers, as one call from a request to a report. None knows of another.

mod applying;
mod audit;
mod capacity;
mod check;
mod dry_run;
mod explain;
mod lint;
pub mod overview;
mod packed;
mod parallel;
pub mod query;
mod request;
mod warning;
mod what_if;

pub use audit::{Cell, audit, cell};
pub use capacity::capacity;
pub use check::{Trial, check, check_packed, check_with_fixes, uses_volumes};
pub use dry_run::{ApiServer, Call, Live, Reply, Status, Verb};
pub use explain::{explain, explain_packed};
pub use lint::lint;
pub use packed::{DECODED_GROWTH, MAX_RESPONSE_BYTES, Packed, WORKLOADS};
pub use parallel::in_parallel;
pub use request::{Context, Error, ONE_NAMESPACE, Request, Settings};
pub use warning::{Warning, warning};
pub use what_if::{Runbook, Survey, each, kubectl, plan, scale_down, upgrade, what_if};
