//! The closed words that reports are judged by. A report from a server carries them as text, so each can be parsed.

use crate::api::latest::{Eviction, WorkloadReport};
use crate::model::{NotChecked, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    Partial,
    Unschedulable,
    Unknown,
    Invalid,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Partial => "partial",
            Self::Unschedulable => "unschedulable",
            Self::Unknown => "unknown",
            Self::Invalid => "invalid",
        }
    }

    /// For replicas that no rule refuses. A missing score changes only which node they get.
    pub fn unless(not_checked: &[NotChecked]) -> Self {
        if not_checked.iter().all(|entry| entry.rule == Rule::Scores) { Self::Fits } else { Self::Unknown }
    }

    /// `None` for a word that this version does not know.
    pub fn of(report: &WorkloadReport) -> Option<Self> {
        let all = [Self::Fits, Self::Partial, Self::Unschedulable, Self::Unknown, Self::Invalid];
        all.into_iter().find(|verdict| verdict.as_str() == report.verdict)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionOutcome {
    Rescheduled,
    Stranded,
    Lost,
    Unknown,
}

impl EvictionOutcome {
    pub const ALL: [Self; 4] = [Self::Rescheduled, Self::Stranded, Self::Lost, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rescheduled => "rescheduled",
            Self::Stranded => "stranded",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }

    /// `None` for a word that this version does not know.
    pub fn of(eviction: &Eviction) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.as_str() == eviction.outcome)
    }
}
