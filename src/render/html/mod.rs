//! Pages for a browser: a report as one file, and the views of `berth ui`. Maud escapes all that goes in.

mod blocks;
pub mod cluster;
mod entries;
pub mod flags;
pub mod frame;
pub mod listing;
pub mod node;
pub mod parts;
pub mod questions;
mod report;
mod visit;
pub mod workloads;

pub use self::report::{Origin, file, report, report_of_matches};
pub use self::visit::Visit;
