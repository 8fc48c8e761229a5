//! What the admission plugins find while they look at one pod.

use crate::model::{NotChecked, Problem};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub problem: Problem,
    pub ground: Ground,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    /// A field has a value that is refused.
    Field,
    /// It names a class that does not exist.
    MissingClass,
    /// It would take a default PriorityClass to allow the field, and the files hold no PriorityClass at all.
    NoClassInFiles,
}

#[derive(Default)]
pub(super) struct Review {
    pub refusals: Vec<Refusal>,
    pub not_checked: Vec<NotChecked>,
}

impl Review {
    pub fn refuse(&mut self, field: impl Into<String>, message: String) {
        self.refusals.push(Refusal { problem: Problem::invalid(field, message), ground: Ground::Field });
    }
}
