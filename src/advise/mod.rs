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
pub mod query;
mod request;
mod trouble;
mod what_if;

pub use audit::{Cell, audit, cell};
pub use capacity::capacity;
pub use check::{check, check_live, check_packed, uses_volumes};
pub use dry_run::{ApiServer, Call, Live, Reply, Status, Verb};
pub use explain::{explain, explain_packed};
pub use lint::lint;
pub use packed::{MAX_RESPONSE_BYTES, Packed};
pub use request::{Context, Error, Settings};
pub use trouble::{Trouble, trouble};
pub use what_if::{applied_paths, each, kubectl, named_cluster, plan, plan_live, what_if, what_if_live};
