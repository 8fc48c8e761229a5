//! What names an object among those of its kind.

use super::Name;

/// A namespace and a name. The namespace is empty for cluster-scoped objects.
///
/// It has no `Display`: a message gets its text from `Sight`, which hides what the caller may not know of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// `namespace/name`, for an object that the question is about, or for a log. The layer test keeps it from the
    /// modules that meet the objects of others.
    pub fn unhidden(&self) -> String {
        if self.namespace.is_empty() { self.name.to_string() } else { format!("{}/{}", self.namespace, self.name) }
    }
}
