//! Whether a workload passes, and with what help. The exit status and every rendering go by this one decision.

use super::scale_up;
use super::verdict::Verdict;
use crate::api::latest::WorkloadReport;

/// What was not checked is left aside here, and `--strict` minds that by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadOutcome {
    Fits,
    /// It fits, unless another workload of the input preempts.
    Displaced,
    NeedsPreemption,
    NeedsScaleUp,
    NeedsEither,
    NeedsBoth,
    Fails,
}

const NAMES: [(WorkloadOutcome, &str); 7] = [
    (WorkloadOutcome::Fits, "fits"),
    (WorkloadOutcome::Displaced, "displaced"),
    (WorkloadOutcome::NeedsPreemption, "needs-preemption"),
    (WorkloadOutcome::NeedsScaleUp, "needs-scale-up"),
    (WorkloadOutcome::NeedsEither, "needs-either"),
    (WorkloadOutcome::NeedsBoth, "needs-both"),
    (WorkloadOutcome::Fails, "fails"),
];

impl WorkloadOutcome {
    /// For a report that is otherwise complete.
    pub fn decide(report: &WorkloadReport) -> Self {
        let preemption = report.preemption.as_ref();
        let by_preemption = preemption.map(|preemption| preemption.placeable == report.replicas);
        let by_scale_up =
            report.scale_up.as_ref().is_some_and(|scaled| match scale_up::Outcome::parse(&scaled.outcome) {
                scale_up::Outcome::Yes => true,
                // Every replica has a node, and something was not checked.
                scale_up::Outcome::Unknown => report.replicas > 0 && scaled.placeable == report.replicas,
                scale_up::Outcome::No => false,
            });
        // The scheduler evicts before an autoscaler acts, so a scale-up is all it takes only if nobody is evicted.
        let evicts = preemption.is_some_and(|preemption| !preemption.victims.is_empty());
        match (Verdict::of(report), by_preemption) {
            (Some(Verdict::Invalid) | None, _) => Self::Fails,
            (Some(Verdict::Fits | Verdict::Unknown), Some(false)) => Self::Displaced,
            (Some(Verdict::Fits | Verdict::Unknown), _) => Self::Fits,
            (_, Some(true)) if by_scale_up && !evicts => Self::NeedsEither,
            (_, Some(true)) => Self::NeedsPreemption,
            _ if by_scale_up && evicts => Self::NeedsBoth,
            _ if by_scale_up => Self::NeedsScaleUp,
            _ => Self::Fails,
        }
    }

    pub fn as_str(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// A word that this version does not know is taken to fail.
    pub fn of(report: &WorkloadReport) -> Self {
        NAMES.into_iter().find(|(_, name)| *name == report.outcome).map_or(Self::Fails, |(outcome, _)| outcome)
    }

    pub fn passes(self, accepts_preemption: bool, accepts_scale_up: bool) -> bool {
        match self {
            Self::Fits => true,
            Self::Displaced => !accepts_preemption,
            Self::NeedsPreemption => accepts_preemption,
            Self::NeedsScaleUp => accepts_scale_up,
            Self::NeedsEither => accepts_preemption || accepts_scale_up,
            Self::NeedsBoth => accepts_preemption && accepts_scale_up,
            Self::Fails => false,
        }
    }
}
