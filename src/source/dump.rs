//! A cluster from saved objects: `kubectl get` output, `kubectl cluster-info dump`, or snapshots.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;

use super::bundle::{self, REDACTED};
use super::cluster_info::{Logs, Sections};
use super::pages::Pages;
use super::{convert, kinds, snapshot};
use crate::index::{Cluster, Coverage, Edit, Interner};
use crate::kinds::{EVIDENCE_KINDS, Unreadable, has_finished};
use crate::kinds::{Identity, Kind, Object, is_status_body, status_config_map};
use crate::manifest::{Document, Input, InputError, Stream, Tree, damage, diagnose};
use crate::model::Problem;
use crate::model::words::listing;
use crate::model::{Capabilities, Pod};
use crate::place::Rules;
use crate::source::discovery;

/// An object that comes twice is taken as it comes last. `observe` sees each one that is kept.
pub fn load<'s>(
    inputs: impl IntoIterator<Item = Result<Stream<'s>, InputError>>,
    rules: Rules,
    observe: &mut dyn FnMut(Kind, &Tree),
) -> Result<Cluster, InputError> {
    load_with(rules, observe, |loader| {
        inputs.into_iter().try_for_each(|input| loader.add(input?, Strictness::Dump).map(drop))
    })
}

pub(super) fn load_with(
    rules: Rules,
    observe: &mut dyn FnMut(Kind, &Tree),
    add_files: impl FnOnce(&mut Loader<'_>) -> Result<(), InputError>,
) -> Result<Cluster, InputError> {
    let mut cluster = Cluster::default();
    let (edit, interner, pages) = (cluster.edit(), Interner::default(), Pages::default());
    let (capabilities, missing_pods, names) = Default::default();
    let mut loader = Loader { edit, interner, kinds: kinds(rules), observe, pages, capabilities, missing_pods, names };
    add_files(&mut loader)?;
    loader.pages.check()?;
    let Loader { capabilities, missing_pods, names, .. } = { loader };
    if let Some(why) = missing_pods {
        cluster.set_missing_pods(&why);
    }
    cluster.set_capabilities(capabilities);
    if cluster.coverage(Kind::Node) != Coverage::Listed {
        let message =
            "holds no Node; make a file with `berth snapshot`, or `kubectl get nodes,pods -A -o yaml`".to_owned();
        return Err(InputError { file: listing(names, 3), line: None, message });
    }
    fill_priorities(&mut cluster);
    Ok(cluster)
}

/// A pod that was written by hand may name its class and lack the number, which the API server would have added.
fn fill_priorities(cluster: &mut Cluster) {
    let mut filled = Vec::new();
    for pod in cluster.pods().iter().filter(|pod| pod.spec.priority.is_none()) {
        if let Some(class) = pod.spec.priority_class.as_deref().and_then(|name| cluster.priority_class(name)) {
            let mut pod = Pod::clone(pod);
            let spec = Arc::make_mut(&mut pod.spec);
            spec.priority = Some(class.value);
            spec.never_preempts.get_or_insert(class.never_preempts);
            filled.push(Arc::new(pod));
        }
    }
    for pod in filled {
        cluster.put_pod(pod);
    }
}

/// What a file must be like.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Strictness {
    /// All that it holds are objects, and each can be read.
    #[default]
    Dump,
    /// It is where a bundle keeps nodes or pods.
    NodesOrPods,
    /// It is elsewhere in a bundle, and may be anything.
    Other,
}

/// What is wrong with one file.
#[derive(Default)]
struct Faults {
    strictness: Strictness,
    /// It has an object, or an empty list, of a kind that Berth reads.
    is_used: bool,
    /// Some of its values are hidden.
    is_redacted: bool,
    /// The file cannot be trusted to hold all that it should.
    fatal: Option<InputError>,
    /// An object that cannot be read. A snapshot keeps these on purpose, and its header comes after its items.
    unreadable: Option<InputError>,
    /// The latest object stops halfway, which matters if the file ends with it.
    unfinished: Option<InputError>,
    header: Option<Result<(), InputError>>,
}

pub(super) struct Loader<'a> {
    edit: Edit<'a>,
    interner: Interner,
    kinds: &'static [Kind],
    observe: &'a mut dyn FnMut(Kind, &Tree),
    pages: Pages,
    capabilities: Capabilities,
    missing_pods: Option<String>,
    names: Vec<String>,
}

impl Loader<'_> {
    /// Returns whether the file holds anything of the cluster.
    pub fn add(&mut self, stream: Stream<'_>, strictness: Strictness) -> Result<bool, InputError> {
        let head = &stream.head;
        if head.text.trim().is_empty() && strictness != Strictness::Other {
            return Err(head.error(None, "is empty, as a command that failed leaves it; save it again, or remove it"));
        }
        self.names.push(head.name.clone());
        let is_of_no_account = strictness == Strictness::Other && !mentions_nodes_or_pods(&head.text);
        let mut faults = Faults { strictness, ..Faults::default() };
        match self.read(stream, &mut faults) {
            Err(_) if is_of_no_account && !faults.is_used => Ok(false),
            outcome => outcome.map(|()| faults.is_used),
        }
    }

    fn read(&mut self, stream: Stream<'_>, faults: &mut Faults) -> Result<(), InputError> {
        let (mut sections, mut logs, is_redacted) = (Sections::default(), Logs::default(), Cell::new(false));
        let path = PathBuf::from(&stream.head.name);
        let mut edit = |block: String| {
            let block = bundle::restore(&path, logs.blank(block));
            is_redacted.set(is_redacted.get() || memchr::memmem::find(block.as_bytes(), REDACTED.as_bytes()).is_some());
            block
        };
        let input = stream.for_each_document(&mut edit, &mut |input, document| {
            sections.add(&document);
            faults.is_redacted = is_redacted.get();
            if snapshot::is_header(&document.tree) {
                faults.header = Some(self.add_header(input, &document.tree));
            } else if let Some(cause) = damage::cut_list(&document) {
                // The cut explains whatever was wrong with the last item.
                faults.fatal = Some(input.error(Some(document.tree.line), cause));
            } else if faults.fatal.is_none() {
                faults.fatal = self.add_document(input, &document, faults).err();
            }
        })?;
        if faults.header.take().transpose()?.is_some() {
            faults.unreadable = None;
        }
        let fault = faults.fatal.take().or(faults.unfinished.take()).or(faults.unreadable.take());
        fault.map_or_else(|| sections.check(&logs, &input), Err)
    }

    fn add_header(&mut self, input: &Input, header: &Tree) -> Result<(), InputError> {
        let holdings = snapshot::holdings(header).map_err(|problem| input.error_in(header, &problem))?;
        snapshot::add_capabilities(header, &mut self.capabilities);
        self.missing_pods = self.missing_pods.take().or_else(|| snapshot::missing_pods(header));
        for holding in holdings {
            if self.kinds.contains(&holding.kind) {
                self.edit.cover(holding.kind, holding.coverage);
                self.edit.limit_fields(holding.kind, holding.field_revision);
            }
        }
        Ok(())
    }

    fn add_document(&mut self, input: &Input, document: &Document, faults: &mut Faults) -> Result<(), InputError> {
        let tree = &document.tree;
        if let Some(line) = damage::joined_objects(document) {
            return Err(input.error(Some(line), "two objects are joined here with no `---` between them; add one"));
        }
        self.pages.add(input, document);
        if document.is_list {
            if tree.entries().last().is_some_and(|(key, _)| key != "items") {
                faults.unfinished = None;
            }
            // An empty PodList says that there are no pods, which an empty List cannot.
            let kind = document.item_kind.as_deref().and_then(Kind::named).filter(|kind| self.kinds.contains(kind));
            if let Some(kind) = kind {
                self.edit.cover(kind, Coverage::Listed);
                faults.is_used = true;
            }
            return Ok(());
        }
        if is_status_body(tree) {
            let config_map = status_config_map(tree).map_err(|problem| input.error_in(tree, &problem))?;
            return if self.kinds.contains(&Kind::ConfigMap) {
                self.add_object(input, Kind::ConfigMap, &config_map, faults)
            } else {
                Ok(())
            };
        }
        let Some(identity) = Identity::of(document) else {
            if input.name.ends_with("kustomization.yaml") || faults.strictness == Strictness::Other {
                return Ok(());
            }
            let cause =
                "this has no `kind`, and may have been a node or a pod; pass the output of `kubectl get ... -o yaml`";
            let (line, message) = diagnose(&input.text).unwrap_or_else(|| (tree.line, cause.to_owned()));
            return Err(input.error(Some(line), message));
        };
        let cut = identity.cluster_kind().and_then(|kind| cut_object(document, kind));
        faults.unfinished = cut.map(|cause| input.error(Some(tree.line), cause));
        let Some(kind) = identity.cluster_kind() else {
            discovery::note_object(&mut self.capabilities, identity, tree);
            let is_strict = faults.strictness != Strictness::Other;
            let Some(problem) = identity.doubt(tree).filter(|_| is_strict) else { return Ok(()) };
            return Err(input.error_in(tree, &problem));
        };
        faults.is_used = true;
        for kind in [kind].into_iter().chain((kind == Kind::Pod && has_finished(tree)).then_some(Kind::FinishedPod)) {
            if self.kinds.contains(&kind) {
                self.add_object(input, kind, tree, faults)?;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, input: &Input, kind: Kind, tree: &Tree, faults: &mut Faults) -> Result<(), InputError> {
        let (key, mut object) = convert(kind, tree, &self.interner);
        if matches!(kind, Kind::Node | Kind::Pod) && key.name.contains(REDACTED) {
            let cause = format!("the name of this {} is redacted, so it cannot be told from others", kind.as_str());
            return Err(input.error(Some(tree.line), cause));
        }
        if faults.is_redacted && object.is_some() && is_redacted(kind, tree) {
            let node = tree.text_at(&["spec", "nodeName"]).filter(|_| kind == Kind::Pod).map(Into::into);
            let problem = Problem::invalid("", "a field that Berth reads is redacted");
            object = Some(Object::Unreadable(Arc::new(Unreadable { node, problem })));
        } else if let Some(Object::Unreadable(unreadable)) = &object
            && !EVIDENCE_KINDS.contains(&kind)
        {
            let message = format!("{} {}: {}", kind.as_str(), key.unhidden(), unreadable.problem);
            faults
                .unreadable
                .get_or_insert_with(|| input.error(Some(tree.line_of(&unreadable.problem.field)), message));
        }
        if object.is_some() {
            (self.observe)(kind, tree);
        }
        self.edit.cover(kind, Coverage::Listed);
        self.edit.set(kind, &key, object);
        Ok(())
    }
}

fn mentions_nodes_or_pods(text: &str) -> bool {
    let mut kinds = text.split("kind").skip(1).map(|rest| rest.trim_start_matches(['"', ':', ' ']));
    kinds.any(|rest| {
        matches!(
            rest.split(|letter: char| !letter.is_alphanumeric()).next(),
            Some("Node" | "NodeList" | "Pod" | "PodList")
        )
    })
}

fn is_redacted(kind: Kind, tree: &Tree) -> bool {
    let mut item = kind.snapshot_item(tree);
    // Only an autoscaler's pools are found by this.
    item.pointer_mut("/spec/providerID").map(serde_json::Value::take);
    ["metadata", "spec"].iter().any(|part| item[part].to_string().contains(REDACTED))
}

/// Why the object that ends a file seems to stop halfway. The API server gives every pod a phase and every node
/// a status, and writes them last.
fn cut_object(document: &Document, kind: Kind) -> Option<String> {
    let tree = &document.tree;
    if !document.is_open_ended || tree.text_at(&["metadata", "creationTimestamp"]).is_none() {
        return None;
    }
    let has = |path: &[&str]| tree.at(path).is_some();
    let missing = match kind {
        Kind::Pod if !has(&["status", "phase"]) => "status.phase",
        Kind::Node if !has(&["status", "allocatable", "pods"]) && !has(&["status", "nodeInfo"]) => {
            "status.allocatable.pods"
        }
        _ => return None,
    };
    Some(format!("the file ends in a {} with no {missing}, so it is cut short; save it again", kind.as_str()))
}
