//! One workload of the input.

use std::cell::LazyCell;
use std::sync::Arc;

use serde_json::Value as Json;

use super::custom::Source;
use super::given::Given;
use super::given::locate;
use super::hook::Hook;
use crate::diagnose::{Allowed, Code, Finding, Remark};
use crate::index::Cluster;
use crate::kinds;
use crate::manifest::strategic_merge::{edit_patch, patched};
use crate::manifest::{ShownWords, SourceMap, Tree};
use crate::model::{Labels, Name, NotChecked, Workload, WorkloadKind};

pub struct Entry {
    pub workload: Workload,
    pub tree: Arc<Tree>,
    /// The position of its object among all those of the input.
    pub given: usize,
    /// For a Job or a Pod that Helm or Argo CD runs to its end.
    pub hook: Option<Hook>,
    /// See `Given`.
    pub is_recreated: bool,
    /// What is wrong with how it is written. An error here makes it invalid.
    pub remarks: Vec<Remark>,
    /// Equal for two entries that are one object in a cluster. `None` for one whose name is generated.
    pub stored_as: Option<String>,
    /// Says that it takes the place of an earlier copy.
    pub repeats: Option<Remark>,
    /// Other remarks on how it is applied, which leave it valid.
    pub notes: Vec<Remark>,
    /// What a custom resource has that bears on its pods, and was not read.
    pub unread_fields: Option<NotChecked>,
    /// What else may stand between the object and its pods.
    pub not_checked: Vec<NotChecked>,
    /// Its unknown fields are silenced.
    pub has_meant_strays: bool,
    /// The object as it would be stored, where that is more than was written. `workload` is then read from this.
    pub stored: Option<Json>,
    /// The API server has taken it in a dry run, and `stored` is its answer.
    pub is_accepted: bool,
    /// The webhooks and policies that have let the object pass.
    pub answered_by: Vec<Name>,
    pub has_template: bool,
    /// The workload is the cluster's. The object of the input is its autoscaler, or only stands for it.
    pub is_implied: bool,
    pub source: Arc<SourceMap>,
    /// For a group of pods of a custom resource, whose `tree` was put together from that.
    pub made_from: Option<Source>,
    pub(super) allowed: Allowed,
    pub(super) repeated_keys: Vec<(smol_str::SmolStr, u32)>,
}

impl Entry {
    /// For the last of `objects`.
    pub(super) fn new(workload: Workload, objects: &[Given], allowed: Allowed) -> Self {
        let given = &objects[objects.len() - 1];
        let runs_to_its_end = matches!(workload.kind, WorkloadKind::Pod | WorkloadKind::Job);
        Self {
            workload,
            tree: Arc::clone(&given.tree),
            given: objects.len() - 1,
            hook: given.hook.clone().filter(|_| runs_to_its_end),
            is_recreated: given.is_recreated,
            remarks: Vec::new(),
            stored_as: None,
            repeats: None,
            notes: Vec::new(),
            unread_fields: None,
            not_checked: Vec::new(),
            has_meant_strays: false,
            stored: None,
            is_accepted: false,
            answered_by: Vec::new(),
            has_template: true,
            is_implied: false,
            source: Arc::clone(&given.source),
            made_from: None,
            allowed,
            repeated_keys: Vec::new(),
        }
    }

    /// For a workload of the cluster, whose replicas the object at `position` sets.
    pub fn implied(workload: Workload, objects: &[Given], position: usize) -> Self {
        Self { is_implied: true, ..Self::new(workload, &objects[..=position], Allowed::default()) }
    }

    /// The name of its row.
    pub fn name(&self) -> String {
        match self.made_from.as_ref().filter(|source| source.has_siblings) {
            Some(source) => format!("{}/{}", self.workload.name, source.group.name),
            None => self.workload.name.to_string(),
        }
    }

    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.workload.kind.as_ref(), self.workload.namespace, self.name())
    }

    /// Whether the cluster has the workload, or pods of it.
    pub fn is_deployed(&self, cluster: &Cluster) -> bool {
        let workload = &self.workload;
        self.hook.is_none() && (cluster.stored(workload).is_some() || !cluster.pods_of_workload(workload).is_empty())
    }

    /// All that was left unchecked before any pod was looked at.
    pub fn doubts(&self) -> impl Iterator<Item = NotChecked> {
        self.unread_fields.iter().chain(&self.not_checked).cloned()
    }

    /// Reads the workload anew, from the object as it would be stored.
    pub fn adopt(&mut self, stored: Json) {
        self.workload = self.workload_in(&stored);
        self.stored = Some(stored);
    }

    pub fn stored_labels(&self) -> Option<Labels> {
        serde_json::from_value(self.stored.as_ref()?.pointer("/metadata/labels")?.clone()).ok()
    }

    /// A dry run may have generated its name, or been made in another namespace.
    fn workload_in(&self, stored: &Json) -> Workload {
        let own = &self.workload;
        // A stored Pod has been through admission, which the model would then put it through again.
        if own.kind == WorkloadKind::Pod {
            return own.clone();
        }
        let (workload, _) = kinds::read_submitted(&Tree::from_json(stored), &own.kind, &own.namespace);
        let (namespace, name, dry_run) = (own.namespace.clone(), own.name.clone(), own.dry_run.clone());
        Workload { namespace, name, dry_run, replica_failure: None, ..workload }
    }

    /// Its workload in an edited copy of what was written, unless that would be refused.
    pub fn read_again(&self, edited: &Tree) -> Option<Workload> {
        let Workload { kind, namespace, dry_run, pod_sets, .. } = &self.workload;
        let in_its_place =
            |workload: Workload| Workload { dry_run: dry_run.clone(), pod_sets: pod_sets.clone(), ..workload };
        if let Some(source) = &self.made_from {
            return source.read_again(edited, namespace).map(in_its_place);
        }
        let (workload, faults) = super::faults::read_workload(edited, kind, namespace).ok()?;
        if faults.iter().any(|fault| matches!(fault.code, Code::InvalidField | Code::WrongType)) {
            return None;
        }
        let Some(stored) = self.stored.as_ref().filter(|_| *kind != WorkloadKind::Pod) else {
            return Some(in_its_place(workload));
        };
        let edit = edit_patch(&self.tree.to_json(), &edited.to_json());
        let is_edited = edit.as_object().is_some_and(|fields| !fields.is_empty());
        // Only the written template is whole, and so has a digest that means something.
        Some(if is_edited {
            Workload { digest: workload.digest, ..self.workload_in(&patched(stored, &edit)) }
        } else {
            self.workload.clone()
        })
    }

    pub fn is_valid(&self) -> bool {
        self.remarks.is_empty()
    }

    /// Its own faults and then `more`, each traced to its line, less those that are silenced.
    pub fn findings(&self, more: Vec<Remark>) -> Vec<Finding> {
        let repeats = self.repeated_keys.iter().map(|(key, line)| {
            (Remark::new(Code::DuplicateKey, "", format!("`{key}` is given twice, and only this one counts")), *line)
        });
        let located =
            self.remarks.iter().chain(&self.repeats).chain(&self.notes).cloned().chain(more).map(|mut remark| {
                if let Some(source) = &self.made_from {
                    remark.message = source.group.as_written(&remark.message);
                }
                // What the table of operators puts in has no line.
                let line = Some(self.tree.line_of(&remark.field)).filter(|line| *line > 0).unwrap_or(self.tree.line);
                (remark, line)
            });
        let audible = located.chain(repeats).filter(|(remark, _)| !self.allowed.has(remark.code));
        let written = self.made_from.as_ref().map_or(&*self.tree, |source| &source.resource.tree);
        let shown = LazyCell::new(|| ShownWords::of(written));
        audible.map(|(remark, line)| locate(&self.source, &shown, line, remark, self.id())).collect()
    }
}
