//! One workload of the input.

use std::cell::LazyCell;
use std::sync::Arc;

use super::custom::Source;
use super::hook::Hook;
use crate::diagnose::{Allowed, Code, Finding, Location, Remark};
use crate::manifest::{ShownWords, SourceMap, Tree};
use crate::model::{NotChecked, Workload, WorkloadKind};

pub struct Entry {
    pub workload: Workload,
    pub tree: Tree,
    /// What is wrong with how it is written. An error here makes it invalid.
    pub remarks: Vec<Remark>,
    /// Equal for two entries that are one object in a cluster. `None` for one whose name is generated.
    pub stored_as: Option<String>,
    /// Says that it takes the place of an earlier copy.
    pub repeats: Option<Remark>,
    /// What a custom resource has that bears on its pods, and was not read.
    pub unread_fields: Option<NotChecked>,
    pub has_template: bool,
    pub source: Arc<SourceMap>,
    /// For a group of pods of a custom resource, whose `tree` was put together from that.
    pub made_from: Option<Source>,
    pub(super) allowed: Allowed,
    pub(super) repeated_keys: Vec<(smol_str::SmolStr, u32)>,
}

impl Entry {
    /// The name of its row.
    pub fn name(&self) -> String {
        match self.made_from.as_ref().filter(|source| source.has_siblings) {
            Some(source) => format!("{}/{}", self.workload.name, source.group.name),
            None => self.workload.name.to_string(),
        }
    }

    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.workload.kind.as_str(), self.workload.namespace, self.name())
    }

    /// For a Job or a Pod that Helm or Argo CD runs to its end.
    pub fn hook(&self) -> Option<Hook> {
        matches!(self.workload.kind, WorkloadKind::Pod | WorkloadKind::Job).then(|| Hook::of(&self.tree)).flatten()
    }

    /// Its workload in an edited copy of what was written, unless that would be refused.
    pub fn read_again(&self, edited: &Tree) -> Option<Workload> {
        let Workload { kind, namespace, .. } = &self.workload;
        if let Some(source) = &self.made_from {
            return source.read_again(edited, namespace);
        }
        let (workload, faults) = super::faults::read_workload(edited, kind, namespace).ok()?;
        (!faults.iter().any(|fault| matches!(fault.code, Code::InvalidField | Code::WrongType))).then_some(workload)
    }

    pub fn is_valid(&self) -> bool {
        self.remarks.is_empty()
    }

    /// Its own faults and then `more`, each traced to its line, less those that are silenced.
    pub fn findings(&self, more: Vec<Remark>) -> Vec<Finding> {
        let repeats = self.repeated_keys.iter().map(|(key, line)| {
            (Remark::new(Code::DuplicateKey, "", format!("`{key}` is given twice, and only this one counts")), *line)
        });
        let located = self.remarks.iter().chain(&self.repeats).cloned().chain(more).map(|mut remark| {
            if let Some(source) = &self.made_from {
                remark.message = source.group.as_written(&remark.message);
            }
            // What the table of operators puts in has no line.
            let line = Some(self.tree.line_of(&remark.field)).filter(|line| *line > 0).unwrap_or(self.tree.line);
            (remark, line)
        });
        let audible = located.chain(repeats).filter(|(remark, _)| !self.allowed.has(remark.code));
        let written = self.made_from.as_ref().map_or(&self.tree, |source| &source.resource.tree);
        let shown = LazyCell::new(|| ShownWords::of(written));
        audible.map(|(remark, line)| locate(&self.source, &shown, line, remark, self.id())).collect()
    }
}

pub fn locate(source: &SourceMap, shown: &ShownWords, line: u32, remark: Remark, object: String) -> Finding {
    let place = source.place(line);
    let template = place.template.map(str::to_owned);
    let location =
        Location { file: place.file.to_owned(), line: place.line, excerpt: source.excerpt(line, shown), template };
    Finding {
        code: remark.code,
        severity: remark.severity,
        object,
        message: remark.message,
        location: Some(location.into()),
    }
}
