//! The documents of a check or a lint, sorted into workloads, objects that they need, and the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::custom::{self, GroupWorkload, Source};
use super::entry::Entry;
use super::faults::read_workload;
use super::given::{Given, ServerSide};
use super::inheritance::{self, Resources};
use crate::api::latest::{self};
use crate::diagnose::{Allowed, Code, Finding, Remark};
use crate::kinds::{self, Identity, Kind, PodGroup};
use crate::manifest::{
    Document, Input, InputError, KUSTOMIZATION, SourceMap, Tree, Value, damage, diagnose, is_kustomization,
    is_kustomization_file, why_not_an_object,
};
use crate::model::words::{count, listing};
use crate::model::{Key, Problem, Release, Workload, WorkloadKind};
use crate::simulate::Held;

pub const MAX_WORKLOADS: usize = 50_000;
/// Silences findings about one object, as a comma-separated list of codes.
const ALLOW_ANNOTATION: &str = "berth/allow";

#[derive(Default)]
pub struct Submission {
    pub entries: Vec<Entry>,
    /// All of them, the workloads' included.
    pub objects: Vec<Given>,
    /// Some workload is in the cluster already. It is set once there is a cluster to look at.
    pub is_upgrade: bool,
    /// `None` unless it is known to be applied that way.
    pub server_side: Option<ServerSide>,
    /// The objects of an earlier revision that applying it deletes.
    pub deleted: Vec<(Kind, Key)>,
    /// Objects that make no pods, the supporting ones included.
    pub skipped: u32,
    /// Those of them that are custom resources, and might make some after all.
    pub skipped_kinds: BTreeSet<String>,
    /// The custom resources, while they are being read.
    resources: Resources,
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
        // Its patches would be refused first, for what they lack.
        if let Some(document) = documents.iter().find(|document| is_kustomization_file(&document.name, &document.text))
        {
            return Err(InputError { file: document.name.clone(), line: None, message: KUSTOMIZATION.to_owned() });
        }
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
        let supporting = self.objects.iter().filter(|given| given.supporting.is_some());
        workloads.chain(supporting.map(|given| given.key.namespace.as_str()))
    }

    /// Refuses what the API server of `release` would, whatever is in its cluster.
    pub fn validate(&mut self, release: Release) {
        super::releases::validate(&mut self.entries, release);
        for given in &mut self.objects {
            given.remarks = super::objects::faults(given, release);
        }
        self.hand_down_refusals();
    }

    /// Makes invalid the entries whose objects are refused.
    pub fn hand_down_refusals(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_valid()) {
            let (errors, notes): (Vec<_>, Vec<_>) =
                self.objects[entry.given].remarks.iter().cloned().partition(Remark::is_error);
            entry.remarks = errors;
            for note in notes {
                if entry.notes.iter().all(|known| known.message != note.message) {
                    entry.notes.push(note);
                }
            }
        }
    }

    /// To kubectl a hook is an object like any other.
    pub fn ignore_hooks(&mut self) {
        for given in &mut self.objects {
            (given.hook, given.is_recreated) = (None, false);
        }
        for entry in &mut self.entries {
            (entry.hook, entry.is_recreated) = (None, false);
        }
    }

    /// The findings about the objects that are no workloads.
    pub fn other_findings(&self) -> Vec<Finding> {
        let workloads: BTreeSet<usize> = self.entries.iter().map(|entry| entry.given).collect();
        let others = self.objects.iter().enumerate().filter(|(position, _)| !workloads.contains(position));
        others.flat_map(|(_, given)| given.remarks.iter().map(|remark| given.finding(remark.clone()))).collect()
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
        if is_kustomization(tree) {
            return Err(input.error(None, KUSTOMIZATION));
        }
        let Some(identity) = Identity::of(&document) else {
            let (line, message) = diagnose(&input.text).unwrap_or_else(|| (tree.line, why_not_an_object(tree)));
            return Err(input.error(Some(line), message));
        };
        let (given, shared_tree) = (self.objects.len(), Arc::new(tree.clone()));
        self.objects.push(Given::new(identity, Arc::clone(&shared_tree), namespace, source));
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
        let groups = if identity.is_custom() && is_custom && custom::unrendered(identity).is_none() {
            kinds::pod_groups(identity, tree)
        } else {
            Vec::new()
        };
        let unread_fields = match kind.as_ref().and_then(|kind| tree.at(kind.template_path())) {
            _ if let Some(doubt) = custom::unrendered(identity) => Some(doubt),
            _ if !is_custom || !groups.is_empty() => None,
            Some(template) => custom::unread_fields(tree, &[template]),
            None => custom::unread_resource(tree),
        };
        if kind.is_none() && groups.is_empty() && unread_fields.is_none() {
            if let Some(kind) = identity.cluster_kind().filter(|kind| kind.info().supports_workloads) {
                let object = kind.read(&kind.key_of(tree, namespace), tree).map_err(at)?;
                self.objects[given].supporting = object.map(|object| (kind, object));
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
        let fault_count = remarks.len();
        remarks.retain(|remark| {
            has_template
                && !(matches!(remark.code, Code::UnknownField | Code::MisplacedField) && allowed.has(remark.code))
        });
        let has_meant_strays = remarks.len() < fault_count;
        let mut entry = self.new_entry(workload, shared_tree, allowed);
        if is_custom {
            entry.not_checked = custom::outer_fields(identity, tree, &entry.workload);
        }
        let repeated_keys = document.repeated_keys.clone();
        self.entries.push(Entry {
            remarks,
            stored_as,
            unread_fields,
            has_template,
            has_meant_strays,
            repeated_keys,
            ..entry
        });
        Ok(())
    }

    /// For the object that was added last.
    fn new_entry(&self, workload: Workload, tree: Arc<Tree>, allowed: Allowed) -> Entry {
        let position = self.objects.len() - 1;
        let given = &self.objects[position];
        let runs_to_its_end = matches!(workload.kind, WorkloadKind::Pod | WorkloadKind::Job);
        Entry {
            workload,
            tree,
            given: position,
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
            source: Arc::clone(&given.source),
            made_from: None,
            allowed,
            repeated_keys: Vec::new(),
        }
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
            let stored_as =
                is_named.then(|| format!("{}/{}/{position}", identity.group().unwrap_or(""), workload.id()));
            let mut entry = self.new_entry(workload, Arc::new(group.tree.clone()), allowed.clone());
            entry.not_checked = custom::outer_fields(identity, &resource.tree, &entry.workload);
            self.entries.push(Entry {
                stored_as,
                remarks: faults,
                unread_fields: not_checked.or_else(|| elsewhere.take()),
                has_template: is_usable,
                made_from: Some(Source {
                    resource: Arc::clone(&resource),
                    position,
                    group,
                    has_siblings,
                    inherited: Vec::new(),
                }),
                repeated_keys: if position == 0 { resource.repeated_keys.clone() } else { Vec::new() },
                ..entry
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
