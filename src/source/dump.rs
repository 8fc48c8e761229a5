//! A cluster from saved objects: `kubectl get` output, `kubectl cluster-info dump`, or snapshots.

use std::sync::Arc;

use super::cluster_info::{Logs, Sections};
use super::pages::Pages;
use super::{convert, kinds, snapshot};
use crate::index::{Cluster, Coverage, Edit, Interner};
use crate::kinds::{Identity, Kind, Object, is_status_body, status_config_map};
use crate::manifest::{Document, Input, InputError, Stream, Tree, damage, diagnose};
use crate::model::words::listing;
use crate::model::{Capabilities, Pod};
use crate::place::Rules;
use crate::source::discovery;

/// An object that comes twice is taken as it comes last. `observe` sees each one that is kept.
pub fn load(
    inputs: impl IntoIterator<Item = Result<Stream, InputError>>,
    rules: Rules,
    observe: &mut dyn FnMut(Kind, &Tree),
) -> Result<Cluster, InputError> {
    let mut cluster = Cluster::default();
    let (edit, interner, pages) = (cluster.edit(), Interner::default(), Pages::default());
    let mut loader =
        Loader { edit, interner, kinds: kinds(rules), observe, pages, capabilities: Capabilities::default() };
    let mut names = Vec::new();
    for input in inputs {
        let stream = input?;
        if stream.head.text.trim().is_empty() {
            return Err(stream
                .head
                .error(None, "is empty, as a command that failed leaves it; save it again, or remove it"));
        }
        names.push(stream.head.name.clone());
        loader.add(stream)?;
    }
    loader.pages.check()?;
    let capabilities = std::mem::take(&mut loader.capabilities);
    drop(loader);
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

/// What is wrong with one file.
#[derive(Default)]
struct Faults {
    /// The file cannot be trusted to hold all that it should.
    fatal: Option<InputError>,
    /// An object that cannot be read. A snapshot keeps these on purpose, and its header comes after its items.
    unreadable: Option<InputError>,
    /// The latest object stops halfway, which matters if the file ends with it.
    unfinished: Option<InputError>,
    header: Option<Result<(), InputError>>,
}

struct Loader<'a> {
    edit: Edit<'a>,
    interner: Interner,
    kinds: &'static [Kind],
    observe: &'a mut dyn FnMut(Kind, &Tree),
    pages: Pages,
    capabilities: Capabilities,
}

impl Loader<'_> {
    fn add(&mut self, stream: Stream) -> Result<(), InputError> {
        let (mut faults, mut sections, mut logs) = (Faults::default(), Sections::default(), Logs::default());
        let input = stream.for_each_document(&mut |block| logs.blank(block), &mut |input, document| {
            sections.add(&document);
            if snapshot::is_header(&document.tree) {
                faults.header = Some(self.add_header(input, &document.tree));
            } else if let Some(cause) = damage::cut_list(&document) {
                // The cut explains whatever was wrong with the last item.
                faults.fatal = Some(input.error(Some(document.tree.line), cause));
            } else if faults.fatal.is_none() {
                faults.fatal = self.add_document(input, &document, &mut faults).err();
            }
        })?;
        if faults.header.transpose()?.is_some() {
            faults.unreadable = None;
        }
        faults.fatal.or(faults.unfinished).or(faults.unreadable).map_or_else(|| sections.check(&logs, &input), Err)
    }

    fn add_header(&mut self, input: &Input, header: &Tree) -> Result<(), InputError> {
        let holdings = snapshot::holdings(header).map_err(|problem| input.error_in(header, &problem))?;
        snapshot::add_capabilities(header, &mut self.capabilities);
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
            }
            return Ok(());
        }
        if is_status_body(tree) {
            let config_map = status_config_map(tree).map_err(|problem| input.error_in(tree, &problem))?;
            return if self.kinds.contains(&Kind::ConfigMap) {
                self.add_object(input, Kind::ConfigMap, &config_map)
            } else {
                Ok(())
            };
        }
        let Some(identity) = Identity::of(document) else {
            if input.name.ends_with("kustomization.yaml") {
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
            let Some(problem) = identity.doubt(tree) else { return Ok(()) };
            return Err(input.error_in(tree, &problem));
        };
        if self.kinds.contains(&kind)
            && let Err(fault) = self.add_object(input, kind, tree)
        {
            faults.unreadable.get_or_insert(fault);
        }
        Ok(())
    }

    fn add_object(&mut self, input: &Input, kind: Kind, tree: &Tree) -> Result<(), InputError> {
        let (key, object) = convert(kind, tree, &self.interner);
        let outcome = match &object {
            Some(Object::Unreadable(unreadable)) => Err(input.error(
                Some(tree.line_of(&unreadable.problem.field)),
                format!("{} {}: {}", kind.as_str(), key.unhidden(), unreadable.problem),
            )),
            _ => Ok(()),
        };
        if object.is_some() {
            (self.observe)(kind, tree);
        }
        self.edit.cover(kind, Coverage::Listed);
        self.edit.set(kind, &key, object);
        outcome
    }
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
