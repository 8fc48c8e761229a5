//! The closed words that reports are judged by. A report from a server carries them as text, so each can be parsed.

use crate::api::latest::{Eviction, WorkloadReport};
use crate::model::{NotChecked, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum Verdict {
    Fits,
    Partial,
    Unschedulable,
    Unknown,
    Invalid,
}

impl Verdict {
    /// For replicas that no rule refuses. A missing score changes only which node they get.
    pub fn unless(not_checked: &[NotChecked]) -> Self {
        if not_checked.iter().all(|entry| entry.rule == Rule::Scores) { Self::Fits } else { Self::Unknown }
    }

    /// `None` for a word that this version does not know.
    pub fn of(report: &WorkloadReport) -> Option<Self> {
        report.verdict.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum EvictionOutcome {
    Rescheduled,
    Stranded,
    Lost,
    Unknown,
}

impl EvictionOutcome {
    pub const ALL: [Self; 4] = [Self::Rescheduled, Self::Stranded, Self::Lost, Self::Unknown];

    /// `None` for a word that this version does not know.
    pub fn of(eviction: &Eviction) -> Option<Self> {
        eviction.outcome.parse().ok()
    }
}
