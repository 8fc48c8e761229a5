//! What each report puts on a page: what is wrong first, and what is fine in one line.

mod audit;
mod base;
mod capacity;
mod check;
mod each;
mod explain;
mod findings;
mod impact;
mod plan;
mod scale_down;
mod scale_up;
mod story;
mod targets;
mod timeline;
mod what_if;

pub use self::audit::audit;
pub use self::base::check_of_input;
pub use self::capacity::capacity;
pub use self::check::check;
pub use self::each::each;
pub use self::explain::explain;
pub use self::findings::{all as findings, lint};
pub use self::plan::plan;
pub use self::scale_down::scale_down;
pub use self::story::{fix, owner, reasons};
pub use self::targets::{TargetReport, TargetsReport, targets};
pub use self::what_if::what_if;
