//! Each question that Berth answers, as one call from a request to a report. None knows of another.

mod audit;
mod check;
mod explain;
mod lint;
pub mod query;
mod request;
mod what_if;

pub use audit::audit;
pub use check::check;
pub use explain::explain;
pub use lint::lint;
pub use request::{Context, Error, with_plugins};
pub use what_if::{echo_of, is_label_spec, is_taint_spec, what_if};
