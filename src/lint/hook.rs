//! The hooks of Helm and Argo CD, which are applied apart from the rest of a release.

use crate::manifest::Tree;

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Before,
    After,
    /// Not as part of this install or upgrade.
    Never,
}

/// The events that its annotations list, in lower case.
#[derive(Clone, Debug)]
pub struct Hook {
    events: Vec<String>,
    /// It is deleted once it has succeeded.
    pub is_deleted: bool,
}

impl Hook {
    pub(super) fn of(object: &Tree) -> Option<Self> {
        let listed = |suffix: &str| -> Vec<String> {
            let lists = ["helm.sh/hook", "argocd.argoproj.io/hook"]
                .map(|key| object.text_at(&["metadata", "annotations", &format!("{key}{suffix}")]));
            lists
                .into_iter()
                .flatten()
                .flat_map(|list| list.split(','))
                .map(|word| word.trim().to_lowercase())
                .collect()
        };
        let (events, is_deleted) =
            (listed(""), listed("-delete-policy").iter().any(|policy| policy.ends_with("succeeded")));
        (!events.is_empty()).then_some(Self { events, is_deleted })
    }

    /// Of two, the first, when nothing of the release is there yet.
    pub fn phase(&self, is_upgrade: bool) -> Phase {
        let [before, after] =
            if is_upgrade { ["pre-upgrade", "post-upgrade"] } else { ["pre-install", "post-install"] };
        let has = |names: &[&str]| self.events.iter().any(|event| names.contains(&event.as_str()));
        if has(&[before, "presync"]) {
            Phase::Before
        } else if has(&[after, "postsync", "sync"]) {
            Phase::After
        } else {
            Phase::Never
        }
    }
}
