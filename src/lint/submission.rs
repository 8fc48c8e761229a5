//! The documents of a check or a lint, sorted into workloads, objects that they need, and the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::custom::{self, GroupWorkload, Source};
use super::entry::{Entry, locate};
use super::faults::read_workload;
use super::hook::Hook;
use super::inheritance::{self, Resources};
use crate::admit::Refusal;
use crate::api::latest::{self};
use crate::diagnose::{Allowed, Code, Finding, Remark};
use crate::kinds::{self, Identity, Kind, Object, PodGroup};
use crate::manifest::{
    Document, Input, InputError, ShownWords, SourceMap, Tree, Value, damage, diagnose, why_not_an_object,
};
use crate::model::words::{count, listing};
use crate::model::{Key, Problem, WorkloadKind};
use crate::simulate::Held;

pub const MAX_WORKLOADS: usize = 50_000;
/// Silences findings about one object, as a comma-separated list of codes.
const ALLOW_ANNOTATION: &str = "berth/allow";

#[derive(Default)]
pub struct Submission {
    pub entries: Vec<Entry>,
    pub supporting: Vec<Supporting>,
    /// Objects that make no pods, the supporting ones included.
    pub skipped: u32,
    /// Those of them that are custom resources, and might make some after all.
    pub skipped_kinds: BTreeSet<String>,
    /// The custom resources, while they are being read.
    resources: Resources,
}

/// An object that takes effect for the workloads beside it.
pub struct Supporting {
    pub kind: Kind,
    pub key: Key,
    pub object: Object,
    pub hook: Option<Hook>,
    /// Why the API server would refuse it.
    pub fault: Option<Problem>,
    source: Arc<SourceMap>,
    tree: Tree,
}

impl Supporting {
    pub fn finding(&self, remark: Remark) -> Finding {
        locate(
            &self.source,
            &ShownWords::of(&self.tree),
            self.tree.line,
            remark,
            format!("{}/{}", self.kind.as_str(), self.key),
        )
    }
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
    pub fn read(
        documents: Vec<latest::Document>,
        namespace: &str,
        allowed: &Allowed,
        held: &mut Held,
    ) -> Result<Self, InputError> {
        let mut submission = Self::default();
        let mut names = Vec::new();
        for input in inputs(documents) {
            names.push(input.name.clone());
            let source = Arc::new(SourceMap::new(input));
            for_each_object(source.input(), |document| {
                // Its tree is kept, and the workload that is read from it is about as large.
                held.add(2 * document.tree.bytes())
                    .map_err(|_| source.input().error(Some(document.tree.line), "reading was stopped"))?;
                submission.add(document, &source, namespace, allowed)
            })?;
        }
        let resources = std::mem::take(&mut submission.resources);
        inheritance::resolve(&mut submission.entries, &resources, namespace)?;
        if submission.entries.is_empty() && !allowed.has(Code::NoWorkloads) {
            let found = if submission.skipped == 0 {
                "the input is empty".to_owned()
            } else {
                format!("only {}", count(submission.skipped, "other object"))
            };
            let file = if names.is_empty() { "documents".to_owned() } else { listing(names, 3) };
            let message = format!(
                "no workload to check: {found}. Pass a Pod, Deployment, StatefulSet, DaemonSet, Job or CronJob; a cluster's own objects go to --from, and --allow no-workloads lets this pass"
            );
            return Err(InputError { file, line: None, message });
        }
        Ok(submission)
    }

    /// Those of its objects, with repeats.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let workloads = self.entries.iter().map(|entry| entry.workload.namespace.as_str());
        workloads.chain(self.supporting.iter().map(|own| own.key.namespace.as_str()))
    }

    /// Hands each chosen object to `store`. Claims come last, as they do with Helm, so that the quotas and classes beside
    /// them count.
    pub fn store_supporting(
        &self,
        mut store: impl FnMut(Kind, &Key, Object) -> Result<(), Refusal>,
        is_chosen: impl Fn(&Supporting) -> bool,
    ) -> Vec<Finding> {
        let (claims, others): (Vec<_>, Vec<_>) = self
            .supporting
            .iter()
            .filter(|own| is_chosen(own))
            .partition(|own| own.kind == Kind::PersistentVolumeClaim);
        let mut findings = Vec::new();
        for given in others.into_iter().chain(claims) {
            if let Some(fault) = &given.fault {
                findings.push(given.finding(Remark::new(Code::InvalidField, "", fault.to_string())));
            } else if let Err(refusal) = store(given.kind, &given.key, given.object.clone()) {
                findings.push(given.finding(Remark::new(Code::ClaimRefused, "", refusal.problem.to_string())));
            }
        }
        findings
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
        let is_custom = (identity.is_custom() || matches!(kind, Some(WorkloadKind::Custom(_))))
            && identity.cluster_kind().is_none();
        if is_custom && kinds::makes_no_pods(identity) {
            self.skipped += 1;
            return Ok(());
        }
        if is_custom {
            self.resources.add(identity, tree, namespace);
        }
        let groups = if identity.is_custom() && is_custom { kinds::pod_groups(identity, tree) } else { Vec::new() };
        let unread_fields = match kind.as_ref().and_then(|kind| tree.at(kind.template_path())) {
            _ if !is_custom || !groups.is_empty() => None,
            Some(template) => custom::unread_fields(tree, &[template]),
            None => custom::unread_resource(tree),
        };
        if kind.is_none() && groups.is_empty() && unread_fields.is_none() {
            if let Some(kind) = identity.cluster_kind().filter(|kind| kind.info().supports_workloads) {
                let (key, source) = (kind.key_of(tree, namespace), Arc::clone(source));
                let object = kind.read(&key, tree).map_err(at)?;
                self.supporting.extend(object.map(|object| Supporting {
                    kind,
                    key,
                    object,
                    hook: Hook::of(tree),
                    fault: kinds::supporting_fault(kind, tree),
                    source,
                    tree: tree.clone(),
                }));
            }
            self.skipped_kinds.extend(is_custom.then(|| identity.kind.to_owned()));
            self.skipped += 1;
            return Ok(());
        }
        if self.entries.len() + groups.len().max(1) > MAX_WORKLOADS {
            return Err(input.error(Some(tree.line), format!("more than the limit of {MAX_WORKLOADS} workloads")));
        }
        let own_codes = tree.text_at(&["metadata", "annotations", ALLOW_ANNOTATION]).unwrap_or("").split(',');
        let field = format!("metadata.annotations[{ALLOW_ANNOTATION}]");
        let allowed = Allowed::parse(own_codes).map_err(|cause| at(Problem::invalid(field, cause)))?.and(allowed);
        if !groups.is_empty() {
            return self.add_groups(Arc::new(document), groups, source, namespace, &allowed);
        }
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
            made_from: None,
            allowed,
            repeated_keys,
        });
        Ok(())
    }

    fn add_groups(
        &mut self,
        resource: Arc<Document>,
        groups: Vec<PodGroup>,
        source: &Arc<SourceMap>,
        namespace: &str,
        allowed: &Allowed,
    ) -> Result<(), InputError> {
        let Some(identity) = Identity::of(&resource) else { return Ok(()) };
        let read: Vec<&Tree> = groups.iter().flat_map(|group| group.sources(&resource.tree)).collect();
        let (mut elsewhere, has_siblings) = (custom::unread_fields(&resource.tree, &read), groups.len() > 1);
        let is_named = resource.tree.text_at(&["metadata", "name"]).is_some();
        for (position, group) in groups.into_iter().enumerate() {
            let too_large =
                |problem: Problem| source.input().error(Some(group.tree.line), group.as_written(&problem.to_string()));
            let GroupWorkload { workload, faults, not_checked, is_usable } =
                custom::read_group(identity, &group, namespace).map_err(too_large)?;
            self.entries.push(Entry {
                stored_as: is_named.then(|| format!("{}/{}/{position}", identity.group().unwrap_or(""), workload.id())),
                workload,
                tree: group.tree.clone(),
                remarks: faults,
                repeats: None,
                unread_fields: not_checked.or_else(|| elsewhere.take()),
                has_template: is_usable,
                source: Arc::clone(source),
                made_from: Some(Source {
                    resource: Arc::clone(&resource),
                    position,
                    group,
                    has_siblings,
                    inherited: Vec::new(),
                }),
                allowed: allowed.clone(),
                repeated_keys: if position == 0 { resource.repeated_keys.clone() } else { Vec::new() },
            });
        }
        Ok(())
    }

    /// The note that some custom resources were passed over.
    pub fn skipped_custom_resources(&self) -> Option<Finding> {
        let message = || {
            format!(
                "found no sign of pods in these custom resources, and did not check them: {}",
                listing(&self.skipped_kinds, 8)
            )
        };
        (!self.skipped_kinds.is_empty()).then(|| Code::SkippedCustomResources.about("", message()))
    }
}
