//! One object of the input, of any kind, as it would be sent to the API server.

use std::sync::Arc;

use serde_json::Value as Json;

use super::hook::Hook;
use crate::diagnose::{Finding, Location, Remark};
use crate::kinds::EVIDENCE_KINDS;
use crate::kinds::{Identity, Kind, Object};
use crate::manifest::{ShownWords, SourceMap, Tree};
use crate::model::{Key, Labels, Name};

/// The options of a server-side apply.
#[derive(Clone)]
pub struct ServerSide {
    pub field_manager: String,
    pub forces_conflicts: bool,
}

pub struct Given {
    /// Empty where the document has none.
    pub api_version: Name,
    pub kind: Name,
    /// Its name is empty if it is generated, and its namespace if its kind is known to have none.
    pub key: Key,
    pub is_custom: bool,
    pub tree: Arc<Tree>,
    pub hook: Option<Hook>,
    /// It is deleted and created anew, so none of its fields is fixed.
    pub is_recreated: bool,
    /// For one that takes effect for the workloads beside it.
    pub supporting: Option<(Kind, Object)>,
    /// Whether the cluster has it already, if that is known.
    pub exists: Option<bool>,
    /// An error among these means that it is not stored.
    pub remarks: Vec<Remark>,
    /// An earlier object is refused for the same missing namespace, and has the finding.
    pub is_repeated_refusal: bool,
    pub source: Arc<SourceMap>,
    /// The Flux or Argo CD object that deploys it.
    pub deployer: Option<Name>,
    /// `None` unless it is known to be applied that way.
    pub server_side: Option<ServerSide>,
    /// As an earlier revision of the input has it. Applying drops the fields that only this has.
    pub previous: Option<Arc<Tree>>,
}

impl Given {
    pub(super) fn new(identity: Identity<'_>, tree: Arc<Tree>, namespace: &str, source: &Arc<SourceMap>) -> Self {
        let text = |key: &str| tree.text_at(&["metadata", key]).filter(|text| !text.is_empty());
        let namespace = if identity.is_cluster_scoped() { "" } else { text("namespace").unwrap_or(namespace) };
        let annotation = |key: &str| tree.text_at(&["metadata", "annotations", key]).unwrap_or_default().to_lowercase();
        let is_forced = annotation("argocd.argoproj.io/sync-options").contains("force=true")
            || annotation("kustomize.toolkit.fluxcd.io/force") == "enabled";
        let hook = Hook::of(&tree);
        Self {
            api_version: tree.text_at(&["apiVersion"]).unwrap_or_default().into(),
            kind: identity.kind.into(),
            key: Key::new(namespace, text("name").unwrap_or_default()),
            is_custom: identity.is_custom(),
            is_recreated: hook.is_some() || is_forced,
            hook,
            is_repeated_refusal: false,
            supporting: None,
            exists: None,
            deployer: None,
            server_side: None,
            previous: None,
            remarks: Vec::new(),
            source: Arc::clone(source),
            tree,
        }
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.kind, self.key.unhidden())
    }

    /// What was applied before, which is `recorded` and whatever else the earlier revision has.
    pub fn applied_before(&self, recorded: &Json) -> Json {
        let mut applied = self.previous.as_deref().map(Tree::to_json).unwrap_or_default();
        if recorded.is_object() {
            json_patch::merge(&mut applied, recorded);
        }
        applied
    }

    pub fn annotation(&self, key: &str) -> &str {
        self.tree.text_at(&["metadata", "annotations", key]).unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// `None` for a kind that the index does not hold.
    pub fn tracked_kind(&self) -> Option<Kind> {
        let is_whole = |kind: &Kind| *kind != Kind::ConfigMap && !EVIDENCE_KINDS.contains(kind);
        Kind::named(&self.kind).filter(|kind| kind.group() == self.group() && is_whole(kind))
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.tracked_kind() == Some(kind)
    }

    /// The name of its resource, as upstream's UnsafeGuessKindToResource has it.
    pub fn plural(&self) -> String {
        let singular = self.kind.to_lowercase();
        match singular.strip_suffix('y') {
            _ if singular == "endpoints" => singular,
            Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
            _ if singular.ends_with('s') => format!("{singular}es"),
            _ => format!("{singular}s"),
        }
    }

    pub fn labels(&self) -> Labels {
        let entries = self.tree.at(&["metadata", "labels"]).map_or(&[][..], Tree::entries);
        entries.iter().filter_map(|(key, value)| Some((key.to_string(), value.as_text()?.to_owned()))).collect()
    }

    pub fn is_refused(&self) -> bool {
        self.remarks.iter().any(Remark::is_error)
    }

    /// Whether helm wrote it.
    pub fn is_rendered(&self) -> bool {
        self.source.place(self.tree.line).template.is_some()
    }

    pub fn finding(&self, remark: Remark) -> Finding {
        let line = self.tree.line_of(&remark.field);
        locate(&self.source, &ShownWords::of(&self.tree), line, remark, self.id())
    }
}

pub fn locate(source: &SourceMap, shown: &ShownWords, line: u32, remark: Remark, object: String) -> Finding {
    // An object that only stands for one of the cluster is in no file.
    if source.input().name.is_empty() {
        return remark.about(object);
    }
    let place = source.place(line);
    let template = place.template.map(str::to_owned);
    let excerpt = source.excerpt(line, shown);
    let location = Location { file: place.file.to_owned(), line: place.line, excerpt, template };
    remark.about(object).at(&location)
}
