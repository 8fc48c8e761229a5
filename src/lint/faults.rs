//! A workload as it was written, with all that the API server would refuse in it.

use crate::diagnose::{Code, Remark};
use crate::kinds;
use crate::manifest::{Tree, stray_fields};
use crate::model::{Problem, ProblemKind, Workload, WorkloadKind};

/// A workload with its faults, or the one that is past a limit.
pub fn read_workload(tree: &Tree, kind: &WorkloadKind, namespace: &str) -> Result<(Workload, Vec<Remark>), Problem> {
    let (workload, problems) = kinds::read_submitted(tree, kind, namespace);
    let strays = stray_fields(tree, kind);
    let mut remarks: Vec<Remark> = strays
        .iter()
        .map(|stray| {
            Remark::of(if stray.is_misplaced { Code::MisplacedField } else { Code::UnknownField }, &stray.problem)
        })
        .collect();
    for problem in problems {
        match problem.kind {
            ProblemKind::TooLarge => return Err(problem),
            ProblemKind::WrongType => remarks.push(Remark::of(Code::WrongType, &problem)),
            ProblemKind::Invalid => remarks.push(Remark::of(Code::InvalidField, &problem)),
        }
    }
    Ok((workload, remarks))
}
