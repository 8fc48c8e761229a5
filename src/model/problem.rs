//! A fault in one field of an object.

use std::fmt;

/// Why a field cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// A boolean where a string belongs, say.
    WrongType,
    /// The API server refuses the value.
    Invalid,
    /// Kubernetes would take it, but it is past one of Berth's limits.
    TooLarge,
}

/// A fault in one field. `field` is a path such as `spec.tolerations[0].effect` or `nodeSelector[a.io/b]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Invalid, field: field.into(), message: message.into() }
    }

    pub fn too_large(field: impl Into<String>, found: usize, limit: usize) -> Self {
        let message = format!("{found} is more than Berth's limit of {limit}");
        Self { kind: ProblemKind::TooLarge, field: field.into(), message }
    }

    /// The same problem, seen from `parent`.
    #[must_use]
    pub fn under(mut self, parent: &str) -> Self {
        if !parent.is_empty() {
            let dot = if self.field.is_empty() { "" } else { "." };
            self.field = format!("{parent}{dot}{}", self.field);
        }
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.field, self.message) }
    }
}

impl std::error::Error for Problem {}
