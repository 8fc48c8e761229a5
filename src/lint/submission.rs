//! The documents of a check or a lint, sorted into workloads, objects that they need, and the rest.

use std::sync::Arc;

use crate::api::latest::{self};
use crate::diagnose::{Allowed, Code, Finding, Location, Remark};
use crate::kinds::{self, Identity, Kind, Object};
use crate::manifest::{
    Document, Input, InputError, SourceMap, Tree, Value, damage, diagnose, placement_field_in, stray_fields,
    why_not_an_object,
};
use crate::model::words::{count, listing};
use crate::model::{Key, NotChecked, Problem, ProblemKind, Rule, Workload, WorkloadKind};

pub const MAX_WORKLOADS: usize = 50_000;
/// Silences findings about one object, as a comma-separated list of codes.
const ALLOW_ANNOTATION: &str = "berth/allow";

#[derive(Default)]
pub struct Submission {
    pub entries: Vec<Entry>,
    pub supporting: Vec<(Kind, Key, Object)>,
    /// Objects that make no pods, the supporting ones included.
    pub skipped: u32,
}

/// One workload as it was written.
pub struct Entry {
    pub workload: Workload,
    pub tree: Tree,
    /// What is wrong with how it is written. An error here makes it invalid.
    pub remarks: Vec<Remark>,
    /// Equal for two entries that are one object in a cluster. `None` for one whose name is generated.
    pub stored_as: Option<String>,
    /// Says that it takes the place of an earlier copy.
    pub repeats: Option<Remark>,
    /// Placement fields that a custom resource has outside a pod template.
    pub unread_fields: Option<NotChecked>,
    pub has_template: bool,
    pub source: Arc<SourceMap>,
    allowed: Allowed,
    repeated_keys: Vec<(smol_str::SmolStr, u32)>,
}

pub fn inputs(documents: Vec<latest::Document>) -> impl Iterator<Item = Input> {
    documents.into_iter().enumerate().map(|(index, latest::Document { name, text })| {
        Input::new(if name.is_empty() { format!("documents[{index}]") } else { name }, text)
    })
}

/// Calls `read` on each object in `input`, and stops at the first that it cannot use.
pub fn for_each_object(
    input: &Input,
    mut read: impl FnMut(Document) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let mut outcome = Ok(());
    input.for_each_document(&mut |document| {
        if outcome.is_err() {
            return;
        }
        if let Some(cause) = damage::cut_list(&document) {
            outcome = Err(input.error(Some(document.tree.line), cause));
        } else if !document.is_list && !matches!(document.tree.value, Value::Null) {
            outcome = read(document);
        }
    })?;
    outcome
}

impl Submission {
    pub fn read(documents: Vec<latest::Document>, namespace: &str, allowed: &Allowed) -> Result<Self, InputError> {
        let mut submission = Self::default();
        let mut names = Vec::new();
        for input in inputs(documents) {
            names.push(input.name.clone());
            let source = Arc::new(SourceMap::new(input));
            for_each_object(source.input(), |document| submission.add(document, &source, namespace, allowed))?;
        }
        if submission.entries.is_empty() {
            let found = if submission.skipped == 0 {
                "the input is empty".to_owned()
            } else {
                format!("only {}", count(submission.skipped, "other object"))
            };
            let file = if names.is_empty() { "documents".to_owned() } else { listing(names, 3) };
            let message = format!(
                "no workload to check: {found}. Pass a Pod, Deployment, StatefulSet, DaemonSet, Job or CronJob; a cluster's own objects go to --from"
            );
            return Err(InputError { file, line: None, message });
        }
        Ok(submission)
    }

    fn add(
        &mut self,
        document: Document,
        source: &Arc<SourceMap>,
        namespace: &str,
        allowed: &Allowed,
    ) -> Result<(), InputError> {
        let input = source.input();
        let tree = &document.tree;
        let at = |problem: Problem| input.error(Some(tree.line_of(&problem.field)), problem.to_string());
        let Some(identity) = Identity::of(&document) else {
            if input.name.ends_with("kustomization.yaml") {
                self.skipped += 1;
                return Ok(());
            }
            let (line, message) = diagnose(&input.text).unwrap_or_else(|| (tree.line, why_not_an_object(tree)));
            return Err(input.error(Some(line), message));
        };
        let kind = identity.workload_kind(tree);
        let template = kind.as_ref().and_then(|kind| tree.at(kind.template_path()));
        let is_custom = identity.is_custom() || matches!(kind, Some(WorkloadKind::Custom(_)));
        let elsewhere = is_custom.then(|| placement_field_in(tree, template)).flatten();
        if kind.is_none() && elsewhere.is_none() {
            if let Some(kind) = identity.cluster_kind().filter(|kind| kind.info().supports_workloads) {
                let key = kind.key_of(tree, namespace);
                self.supporting.extend(kind.read(&key, tree).map_err(at)?.map(|object| (kind, key, object)));
            }
            self.skipped += 1;
            return Ok(());
        }
        if self.entries.len() == MAX_WORKLOADS {
            return Err(input.error(Some(tree.line), format!("more than the limit of {MAX_WORKLOADS} workloads")));
        }

        let own_codes = tree.text_at(&["metadata", "annotations", ALLOW_ANNOTATION]).unwrap_or("").split(',');
        let field = format!("metadata.annotations[{ALLOW_ANNOTATION}]");
        let allowed = Allowed::parse(own_codes).map_err(|cause| at(Problem::invalid(field, cause)))?.and(allowed);
        let has_template = kind.is_some();
        let kind = kind.unwrap_or_else(|| WorkloadKind::Custom(identity.kind.into()));
        let (workload, mut remarks) = read_workload(tree, &kind, namespace).map_err(at)?;
        let as_remark = |fault: Problem| Remark::new(Code::InvalidField, fault.field.clone(), fault.to_string());
        if let Some(fault) = identity.kind_fault(tree) {
            // With no kind to go by, other faults would be guesses.
            remarks = vec![as_remark(fault)];
        } else if let Some(fault) = identity.version_fault(&kind).or_else(|| identity.missing_field(&kind)) {
            remarks.insert(0, as_remark(fault));
        }
        let name = tree.text_at(&["metadata", "name"]).filter(|name| !name.is_empty());
        let stored_as = name.map(|_| format!("{}/{}", identity.group().unwrap_or(""), workload.id()));
        // Silencing a stray field says that it is meant, as a newer Kubernetes' field would be.
        remarks.retain(|remark| {
            has_template
                && !(matches!(remark.code, Code::UnknownField | Code::MisplacedField) && allowed.has(remark.code))
        });
        let unread_fields = elsewhere.map(|path| {
            NotChecked::new(
                Rule::CustomResource,
                format!("{path} is outside a pod template, and only its controller knows what pods follow"),
            )
        });
        let Document { tree, repeated_keys, .. } = document;
        self.entries.push(Entry {
            workload,
            tree,
            remarks,
            stored_as,
            repeats: None,
            unread_fields,
            has_template,
            source: Arc::clone(source),
            allowed,
            repeated_keys,
        });
        Ok(())
    }
}

/// A workload with its faults, or the one that is past a limit.
pub fn read_workload(tree: &Tree, kind: &WorkloadKind, namespace: &str) -> Result<(Workload, Vec<Remark>), Problem> {
    let (workload, problems) = kinds::read_submitted(tree, kind, namespace);
    let strays = stray_fields(tree, kind);
    let remark = |code: Code, problem: &Problem| Remark::new(code, problem.field.clone(), problem.to_string());
    let mut remarks: Vec<Remark> = strays
        .iter()
        .map(|stray| remark(if stray.is_misplaced { Code::MisplacedField } else { Code::UnknownField }, &stray.problem))
        .collect();
    for problem in problems {
        match problem.kind {
            ProblemKind::TooLarge => return Err(problem),
            ProblemKind::WrongType => remarks.push(remark(Code::WrongType, &problem)),
            ProblemKind::Invalid => remarks.push(remark(Code::InvalidField, &problem)),
        }
    }
    Ok((workload, remarks))
}

impl Entry {
    pub fn is_valid(&self) -> bool {
        self.remarks.is_empty()
    }

    /// Its own faults and then `more`, each traced to its line, less those that are silenced.
    pub fn findings(&self, more: Vec<Remark>) -> Vec<Finding> {
        let repeats = self.repeated_keys.iter().map(|(key, line)| {
            (Remark::new(Code::DuplicateKey, "", format!("`{key}` is given twice, and only this one counts")), *line)
        });
        let located = self.remarks.iter().chain(&self.repeats).cloned().chain(more).map(|remark| {
            let line = self.tree.line_of(&remark.field);
            (remark, line)
        });
        let audible = located.chain(repeats).filter(|(remark, _)| !self.allowed.has(remark.code));
        audible.map(|(remark, line)| locate(&self.source, line, remark, self.workload.id())).collect()
    }
}

pub fn locate(source: &SourceMap, line: u32, remark: Remark, object: String) -> Finding {
    let place = source.place(line);
    let template = place.template.map(str::to_owned);
    let location = Location { file: place.file.to_owned(), line: place.line, excerpt: source.excerpt(line), template };
    Finding {
        code: remark.code,
        severity: remark.severity,
        object,
        message: remark.message,
        location: Some(location.into()),
    }
}
