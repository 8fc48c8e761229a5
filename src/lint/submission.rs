//! The documents of a check or a lint, sorted into workloads, objects that they need, and the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::custom::{self, GroupWorkload, Source};
use super::deletion::Deletion;
use super::entry::Entry;
use super::faults::read_workload;
use super::given::Given;
use super::inheritance::{self, Resources};
use crate::api::latest::{self};
use crate::diagnose::{Allowed, Code, Finding, Remark};
use crate::kinds::{self, Identity, Kind, PodGroup};
use crate::manifest::{
    Document, Input, InputError, KUSTOMIZATION, SourceMap, Tree, Value, damage, diagnose, is_kustomization,
    is_kustomization_file, why_not_an_object,
};
use crate::model::names::is_dns_label;
use crate::model::words::{count, listing};
use crate::model::{Name, NotChecked, Problem, Release, Rule, Workload, WorkloadKind};
use crate::simulate::Held;

pub const MAX_WORKLOADS: usize = 50_000;
pub const NO_WORKLOADS_FLAGS: &str = "; a cluster's own objects go to --from, and --allow no-workloads lets this pass";
/// Silences findings about one object, as a comma-separated list of codes.
const ALLOW_ANNOTATION: &str = "berth/allow";

#[derive(Default)]
pub struct Submission {
    pub entries: Vec<Entry>,
    /// All of them, the workloads' included.
    pub objects: Vec<Given>,
    /// Some workload is in the cluster already. It is set once there is a cluster to look at.
    pub is_upgrade: bool,
    /// The objects of an earlier revision that applying it deletes.
    pub deleted: Vec<Deletion>,
    /// Workloads of the cluster that are checked beside the input, perhaps with another template.
    pub deployed: Vec<Workload>,
    /// By the id of their Flux or Argo CD object. Their documents have been read.
    pub renderings: BTreeMap<Name, latest::Rendering>,
    names: Vec<String>,
    /// Objects that make no pods, the supporting ones included.
    pub skipped: u32,
    /// The kinds of skipped custom resources, which might make pods after all.
    skipped_custom_kinds: BTreeSet<String>,
    /// The custom resources, while they are being read.
    resources: Resources,
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    source: &'a Arc<SourceMap>,
    /// For the objects that name none.
    namespace: &'a str,
    allowed: &'a Allowed,
    deployer: Option<&'a Name>,
}

fn is_custom(identity: Identity<'_>, tree: &Tree) -> bool {
    let has_custom_template = matches!(identity.workload_kind(tree), Some(WorkloadKind::Custom(_)));
    (identity.is_custom() || has_custom_template) && identity.cluster_kind().is_none()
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
        renderings: Vec<latest::Rendering>,
        namespace: &str,
        allowed: &Allowed,
        held: &mut Held,
    ) -> Result<Self, InputError> {
        Self::read_edited(documents, renderings, namespace, allowed, held, &mut |_| {})
    }

    /// `edit` may change each object before it is read.
    pub fn read_edited(
        documents: Vec<latest::Document>,
        renderings: Vec<latest::Rendering>,
        namespace: &str,
        allowed: &Allowed,
        held: &mut Held,
        edit: &mut dyn FnMut(&mut Document),
    ) -> Result<Self, InputError> {
        // Its patches would be refused first, for what they lack.
        if let Some(document) = documents.iter().find(|document| is_kustomization_file(&document.name, &document.text))
        {
            return Err(InputError { file: document.name.clone(), line: None, message: KUSTOMIZATION.to_owned() });
        }
        let (mut submission, mut parts) = (Self::default(), vec![(None, namespace.to_owned(), documents)]);
        for mut rendering in renderings {
            if rendering.namespace.is_empty() {
                namespace.clone_into(&mut rendering.namespace);
            } else if !is_dns_label(&rendering.namespace) {
                let message = "the namespace that it deploys to is not a valid name".to_owned();
                return Err(InputError { file: rendering.object, line: None, message });
            }
            let deployer = Name::from(&rendering.object);
            parts.push((Some(deployer.clone()), rendering.namespace.clone(), std::mem::take(&mut rendering.documents)));
            submission.renderings.insert(deployer, rendering);
        }
        for (deployer, namespace, documents) in parts {
            for input in inputs(documents) {
                submission.names.push(input.name.clone());
                let source = Arc::new(SourceMap::new(input));
                let reading = Reading { source: &source, namespace: &namespace, allowed, deployer: deployer.as_ref() };
                for_each_object(source.input(), |mut document| {
                    edit(&mut document);
                    // Its tree is kept, and the workload that is read from it is about as large.
                    held.add(2 * document.tree.bytes())
                        .map_err(|_| source.input().error(Some(document.tree.line), "reading was stopped"))?;
                    submission.add(document, reading)
                })?;
            }
        }
        let resources = std::mem::take(&mut submission.resources);
        inheritance::resolve(&mut submission.entries, &resources, namespace)?;
        super::pod_sets::link(&mut submission.entries);
        Ok(submission)
    }

    /// Adds the Namespace that `helm --create-namespace` makes, unless the input has it. `origin` is who asks for it.
    pub fn add_namespace(&mut self, name: &str, origin: &str) -> Result<(), InputError> {
        if self.objects.iter().any(|given| given.is(Kind::Namespace) && given.key.name == name) {
            return Ok(());
        }
        let object =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
        let (source, allowed) = (Arc::new(SourceMap::new(Input::new(origin, object.to_string()))), Allowed::default());
        for_each_object(source.input(), |document| {
            self.add(document, Reading { source: &source, namespace: "", allowed: &allowed, deployer: None })
        })
    }

    /// Gives each of `deployed` an entry. A Job or a Pod is made anew, as the command of its fix has it.
    pub fn enter_deployed(&mut self) -> Result<(), InputError> {
        for workload in std::mem::take(&mut self.deployed) {
            let object = json!({"kind": workload.kind.as_ref(), "metadata": {"name": workload.name.as_str()}});
            let source = Arc::new(SourceMap::new(Input::new("", object.to_string())));
            for_each_object(source.input(), |document| {
                let tree = Arc::new(document.tree.clone());
                let given = Identity::of(&document).map(|own| Given::new(own, tree, &workload.namespace, &source));
                self.objects.extend(given);
                Ok(())
            })?;
            let entry = Entry::implied(workload, &self.objects, self.objects.len() - 1);
            self.entries.push(Entry { is_recreated: true, ..entry });
        }
        Ok(())
    }

    /// An input with no workload is likely the wrong one, or a render that came out empty.
    pub fn require_workloads(&self, allowed: &Allowed) -> Result<(), InputError> {
        if !self.entries.is_empty() || !self.renderings.is_empty() || allowed.has(Code::NoWorkloads) {
            return Ok(());
        }
        let found = match self.skipped {
            0 => "the input is empty".to_owned(),
            others => format!("only {}", count(others, "other object")),
        };
        let file = if self.names.is_empty() { "documents".to_owned() } else { listing(&self.names, 3) };
        let message = format!(
            "no workload to check: {found}. Pass a Pod, Deployment, StatefulSet, DaemonSet, Job or CronJob{NO_WORKLOADS_FLAGS}"
        );
        Err(InputError { file, line: None, message })
    }

    /// The namespaces of its objects, with repeats.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let workloads = self.entries.iter().map(|entry| entry.workload.namespace.as_str());
        let supporting = self.objects.iter().filter(|given| given.supporting.is_some());
        let deleted =
            self.deleted.iter().map(|deletion| &deletion.given).filter(|given| given.tracked_kind().is_some());
        workloads.chain(supporting.chain(deleted).map(|given| given.key.namespace.as_str()))
    }

    /// Refuses what the API server of `release` would, whatever is in its cluster.
    pub fn validate(&mut self, release: Release) {
        super::releases::validate(&mut self.entries, release);
        for given in &mut self.objects {
            let faults = super::objects::faults(given, release);
            given.remarks.extend(faults);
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

    /// Files one document as an object, and as many workloads as it has.
    fn add(&mut self, document: Document, reading: Reading<'_>) -> Result<(), InputError> {
        let (input, tree, namespace) = (reading.source.input(), &document.tree, reading.namespace);
        if is_kustomization(tree) {
            return Err(input.error(None, KUSTOMIZATION));
        }
        let Some(identity) = Identity::of(&document) else {
            let (line, message) = diagnose(&input.text).unwrap_or_else(|| (tree.line, why_not_an_object(tree)));
            return Err(input.error(Some(line), message));
        };
        let mut given = Given::new(identity, Arc::new(tree.clone()), namespace, reading.source);
        let is_custom = is_custom(identity, tree);
        given.deployer = reading.deployer.cloned();
        let (groups, mut unread_fields) = custom::pods_of(identity, tree, is_custom);
        let rendering = unread_fields.as_ref().and_then(|_| self.renderings.get(given.id().as_str()));
        if let Some(rendering) = rendering {
            unread_fields = rendering.unrendered.as_ref().map(|why| NotChecked::new(Rule::Unrendered, why));
        }
        let makes_no_pods =
            is_custom && (kinds::makes_no_pods(identity) || (rendering.is_some() && unread_fields.is_none()));
        if is_custom && !makes_no_pods {
            self.resources.add(identity, tree, namespace);
        }
        if makes_no_pods || (identity.workload_kind(tree).is_none() && groups.is_empty() && unread_fields.is_none()) {
            if let Some(kind) = identity.cluster_kind().filter(|kind| kind.info().supports_workloads) {
                let object = kind.read(&kind.key_of(tree, namespace), tree);
                given.supporting =
                    object.map_err(|problem| input.error_in(tree, &problem))?.map(|object| (kind, object));
            }
            self.skipped_custom_kinds.extend((is_custom && !makes_no_pods).then(|| identity.kind.to_owned()));
            self.skipped += 1;
            self.objects.push(given);
            return Ok(());
        }
        self.objects.push(given);
        if self.entries.len() + groups.len().max(1) > MAX_WORKLOADS {
            return Err(input.error(Some(tree.line), format!("more than the limit of {MAX_WORKLOADS} workloads")));
        }
        let codes = tree.text_at(&["metadata", "annotations", ALLOW_ANNOTATION]).unwrap_or("").split(',');
        let field = format!("metadata.annotations[{ALLOW_ANNOTATION}]");
        let allowed = Allowed::parse(codes).map_err(|cause| input.error_in(tree, &Problem::invalid(field, cause)))?;
        let reading = Reading { allowed: &allowed.and(reading.allowed), ..reading };
        if !groups.is_empty() {
            return self.add_groups(Arc::new(document), groups, reading);
        }
        let entry = self.read_entry(identity, tree, reading).map_err(|problem| input.error_in(tree, &problem))?;
        self.entries.push(Entry { unread_fields, repeated_keys: document.repeated_keys.clone(), ..entry });
        Ok(())
    }

    /// For the object that was added last, which is one workload.
    fn read_entry(&self, identity: Identity<'_>, tree: &Tree, reading: Reading<'_>) -> Result<Entry, Problem> {
        let (kind, allowed) = (identity.workload_kind(tree), reading.allowed);
        let has_template = kind.is_some();
        let kind = kind.unwrap_or_else(|| WorkloadKind::Custom(identity.kind.into()));
        let (workload, mut remarks) = read_workload(tree, &kind, reading.namespace)?;
        if let Some(fault) = identity.kind_fault(tree) {
            // With no kind to go by, other faults would be guesses.
            remarks = vec![Remark::of(Code::InvalidField, &fault)];
        } else if let Some(fault) = identity.version_fault(&kind).or_else(|| identity.missing_field(&kind)) {
            remarks.insert(0, Remark::of(Code::InvalidField, &fault));
        }
        let name = tree.text_at(&["metadata", "name"]).filter(|name| !name.is_empty());
        let stored_as = name.map(|_| format!("{}/{}", identity.group().unwrap_or(""), workload.id()));
        // Silencing a stray field says that it is meant, as a newer Kubernetes' field would be.
        let is_meant = |code: Code| matches!(code, Code::UnknownField | Code::MisplacedField) && allowed.has(code);
        let has_meant_strays = remarks.extract_if(.., |remark| !has_template || is_meant(remark.code)).count() > 0;
        let mut entry = Entry::new(workload, &self.objects, allowed.clone());
        if is_custom(identity, tree) {
            entry.not_checked = custom::outer_fields(identity, tree, &entry.workload);
        }
        Ok(Entry { remarks, stored_as, has_template, has_meant_strays, ..entry })
    }

    fn add_groups(
        &mut self,
        resource: Arc<Document>,
        groups: Vec<PodGroup>,
        reading: Reading<'_>,
    ) -> Result<(), InputError> {
        let Reading { source, namespace, allowed, .. } = reading;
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
            let mut entry = Entry::new(workload, &self.objects, allowed.clone());
            entry.tree = Arc::new(group.tree.clone());
            entry.not_checked = custom::outer_fields(identity, &resource.tree, &entry.workload);
            let source =
                Source { resource: Arc::clone(&resource), position, group, has_siblings, inherited: Vec::new() };
            self.entries.push(Entry {
                stored_as,
                remarks: faults,
                unread_fields: not_checked.or_else(|| elsewhere.take()),
                has_template: is_usable,
                made_from: Some(source),
                repeated_keys: if position == 0 { resource.repeated_keys.clone() } else { Vec::new() },
                ..entry
            });
        }
        Ok(())
    }

    /// The kinds of the objects that `skipped` counts.
    pub fn skipped_kinds(&self) -> Vec<String> {
        let workloads = BTreeSet::from_iter(self.entries.iter().map(|entry| entry.given));
        let ids =
            BTreeSet::from_iter(workloads.iter().map(|&given| (&self.objects[given].kind, &self.objects[given].key)));
        let others = self.objects.iter().filter(|given| !ids.contains(&(&given.kind, &given.key)));
        BTreeSet::from_iter(others.map(|given| given.kind.to_string())).into_iter().collect()
    }

    /// The note that some custom resources were passed over.
    pub fn skipped_custom_resources(&self) -> Option<Finding> {
        let kinds = listing(&self.skipped_custom_kinds, 8);
        let message = || format!("found no sign of pods in these custom resources, and did not check them: {kinds}");
        (!self.skipped_custom_kinds.is_empty()).then(|| Code::SkippedCustomResources.about("", message()))
    }
}
