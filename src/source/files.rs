//! Inputs from paths, and a cluster from inputs.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{convert, kinds, snapshot};
use crate::index::{Cluster, Coverage, Interner};
use crate::manifest::read::Identity;
use crate::manifest::{Document, Input, InputError, Tree, diagnose, why_not_an_object};
use crate::model::{Kind, Object};
use crate::place::Rules;

const STDIN: &str = "<stdin>";
const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_FOLDER_DEPTH: usize = 32;

/// `paths`, with each folder replaced by the YAML and JSON files below it, in order of name.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, 0, &mut files)?
        } else {
            files.push(path.clone())
        }
        if files.len() == before {
            return Err(error(path, "the folder has no .yaml, .yml or .json file"));
        }
    }
    Ok(files)
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<(), InputError> {
    if depth > MAX_FOLDER_DEPTH {
        return Err(error(
            folder,
            format!("folders nest deeper than the limit of {MAX_FOLDER_DEPTH}; is there a link loop?"),
        ));
    }
    if folder.join("Chart.yaml").is_file() {
        return Err(error(
            folder,
            "this is a Helm chart, whose templates are not rendered; pass it to `berth check --chart`",
        ));
    }
    let listing = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = listing.map_err(|cause: std::io::Error| error(folder, cause))?;
    entries.sort();
    for path in entries
        .into_iter()
        .filter(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")))
    {
        let is_manifest = path
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        if path.is_dir() {
            walk(&path, depth + 1, files)?;
        } else if is_manifest {
            files.push(path);
        }
    }
    Ok(())
}

/// Reads a file, or for `-` standard input.
pub fn read(path: &Path) -> Result<Input, InputError> {
    let too_large = || error(path, format!("larger than the limit of {} GiB", MAX_FILE_BYTES >> 30));
    let mut bytes = Vec::new();
    let (name, reader): (String, Box<dyn Read>) = if path == Path::new("-") {
        (STDIN.to_owned(), Box::new(std::io::stdin()))
    } else {
        let file = std::fs::File::open(path).map_err(|cause| error(path, cause))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        if size > MAX_FILE_BYTES {
            return Err(too_large());
        }
        bytes.reserve(size as usize + 1);
        (path.display().to_string(), Box::new(file))
    };
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| error(path, cause))? as u64
        > MAX_FILE_BYTES
    {
        return Err(too_large());
    }
    Input::decode(name, bytes)
}

fn error(path: &Path, cause: impl ToString) -> InputError {
    InputError { file: path.display().to_string(), line: None, message: cause.to_string() }
}

/// Builds a cluster from `kubectl get` output or snapshots. An object that comes twice is taken as it comes last.
/// `observe` sees each one that is kept.
pub fn load(
    inputs: impl IntoIterator<Item = Result<Input, InputError>>,
    rules: Rules,
    observe: &mut dyn FnMut(Kind, &Tree),
) -> Result<Cluster, InputError> {
    let mut cluster = Cluster::default();
    let mut loader = Loader { edit: cluster.edit(), interner: Interner::default(), kinds: kinds(rules), observe };
    let mut names = Vec::new();
    for input in inputs {
        let input = input?;
        loader.add(&input)?;
        names.push(input.name);
    }
    drop(loader);
    if cluster.coverage(Kind::Node) != Coverage::Listed {
        let message =
            "holds no Node; make a file with `berth snapshot`, or `kubectl get nodes,pods -A -o yaml`".to_owned();
        return Err(InputError { file: crate::advise::listing(names, 3), line: None, message });
    }
    Ok(cluster)
}

struct Loader<'a> {
    edit: crate::index::Edit<'a>,
    interner: Interner,
    kinds: &'static [Kind],
    observe: &'a mut dyn FnMut(Kind, &Tree),
}

impl Loader<'_> {
    fn add(&mut self, input: &Input) -> Result<(), InputError> {
        // A snapshot's header arrives after its items, and says whether their faults are errors.
        let mut first_fault: Option<InputError> = None;
        let mut header: Option<Result<(), InputError>> = None;
        input.for_each_document(&mut |document| {
            if snapshot::is_header(&document.tree) {
                header = Some(self.add_header(input, &document.tree));
            } else if let Err(fault) = self.add_document(input, &document) {
                first_fault.get_or_insert(fault);
            }
        })?;
        header.or(first_fault.map(Err)).unwrap_or(Ok(()))
    }

    fn add_header(&mut self, input: &Input, header: &Tree) -> Result<(), InputError> {
        let coverage = snapshot::coverage(header)
            .map_err(|problem| input.error(Some(header.line_of(&problem.field)), problem.to_string()))?;
        coverage
            .into_iter()
            .filter(|(kind, _)| self.kinds.contains(kind))
            .for_each(|(kind, coverage)| self.edit.cover(kind, coverage));
        Ok(())
    }

    fn add_document(&mut self, input: &Input, document: &Document) -> Result<(), InputError> {
        let tree = &document.tree;
        if document.is_list {
            // An empty PodList says that there are no pods, which an empty List cannot.
            let kind = document.item_kind.as_deref().and_then(Kind::named).filter(|kind| self.kinds.contains(kind));
            kind.inspect(|&kind| self.edit.cover(kind, Coverage::Listed));
            return Ok(());
        }
        let Some(identity) = Identity::of(document) else {
            let (line, message) = diagnose(&input.text).unwrap_or_else(|| (tree.line, why_not_an_object(tree)));
            return Err(input.error(Some(line), message));
        };
        let Some(kind) = identity.cluster_kind().filter(|kind| self.kinds.contains(kind)) else { return Ok(()) };
        let (key, object) = convert(kind, tree, &self.interner);
        let outcome = match &object {
            Some(Object::Unreadable(unreadable)) => Err(input.error(
                Some(tree.line_of(&unreadable.problem.field)),
                format!("{} {key}: {}", kind.as_str(), unreadable.problem),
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
