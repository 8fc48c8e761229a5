//! Which namespaces a caller may know of. The pods of the others count in every answer, and are named in none.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Key, Name, Pod};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Sight {
    #[default]
    All,
    Only(Arc<BTreeSet<Name>>),
    /// Berth read the cluster as the caller, who could read only these. So it holds nothing to hide.
    Read(Arc<BTreeSet<Name>>),
    /// The caller asks about an object of their own, and may not be able to read any other.
    Nameless,
}

impl Sight {
    pub fn of(namespaces: impl IntoIterator<Item = Name>) -> Self {
        Self::Only(Arc::new(namespaces.into_iter().collect()))
    }

    /// Whether an answer may name what is in `namespace`. What is in none is for everyone.
    pub fn shows(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(namespaces) | Self::Read(namespaces) => namespace.is_empty() || namespaces.contains(namespace),
            Self::Nameless => namespace.is_empty(),
        }
    }

    /// `namespace/name`, if the caller may know of it.
    pub fn name(&self, key: &Key) -> Option<String> {
        self.shows(&key.namespace).then(|| key.unhidden())
    }

    /// How a message names an object: `pod shop/web-0`, or `another pod`.
    pub fn mention(&self, noun: &str, key: &Key) -> String {
        self.name(key).map_or_else(|| format!("another {noun}"), |name| format!("{noun} {name}"))
    }

    /// A simulated pod has no name that anyone knows, so it goes by what it was made for.
    pub fn mention_pod(&self, pod: &Pod) -> String {
        match pod.made_for().and_then(|name| self.name(&Key::new(&pod.namespace, name))) {
            Some(name) => format!("a new pod of {name}"),
            None => self.mention("pod", &pod.key()),
        }
    }

    /// Whether a request may be about `namespace`.
    pub fn admits(&self, namespace: &str) -> bool {
        *self == Self::Nameless || self.shows(namespace)
    }
}
