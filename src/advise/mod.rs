//! Each question that Berth answers, as one call from a request to a report.

mod audit;
mod check;
mod describe;
mod explain;
mod findings;
mod fix;
mod fleet;
mod lint;
mod near_miss;
mod order;
mod pools;
pub mod query;
mod submission;
mod successor;
mod typed_pod;
mod whatif;
mod why;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use audit::audit;
pub use check::check;
pub use explain::explain;
pub use findings::{Code, Severity};
pub use lint::lint;
pub use whatif::{echo_of, is_label_spec, is_taint_spec, what_if};

use crate::api::latest;
use crate::index::Cluster;
use crate::manifest::InputError;
use crate::model::NotChecked;
use crate::model::words::{count, listing};
use crate::place::{Policy, Rules};

/// Why a request has no report.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] InputError),
    /// An argument that kubectl would refuse too.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the caller stopped waiting")]
    Cancelled,
}

/// What a request is answered from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub cancel: &'a Cancel,
}

impl Context<'_> {
    /// A private branch of as much of the cluster as `rules` read.
    fn branch(&self, rules: Rules) -> Cluster {
        match rules {
            Rules::Node => self.cluster.nodes_only(),
            Rules::All => self.cluster.clone(),
        }
    }
}

/// Lets whoever asked call long work off.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

fn rules_or(default: Rules, wire: i32) -> Result<Rules, Error> {
    match latest::Rules::try_from(wire) {
        Ok(latest::Rules::Unspecified) => Ok(default),
        Ok(latest::Rules::Node) => Ok(Rules::Node),
        Ok(latest::Rules::All) => Ok(Rules::All),
        Err(_) => Err(Error::Refused(format!("rules: unknown value {wire}; use RULES_NODE or RULES_ALL"))),
    }
}

fn not_checked(mut gaps: Vec<NotChecked>) -> Vec<latest::NotChecked> {
    gaps.sort_unstable();
    gaps.dedup();
    gaps.into_iter()
        .map(|gap| latest::NotChecked { rule: gap.rule.as_str().to_owned(), message: gap.message })
        .collect()
}

fn namespace_or_default(namespace: &str) -> &str {
    if namespace.is_empty() { crate::kinds::DEFAULT_NAMESPACE } else { namespace }
}
