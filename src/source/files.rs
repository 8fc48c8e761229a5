//! Inputs from paths.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::manifest::{Input, InputError};

const STDIN: &str = "<stdin>";
const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_FOLDER_DEPTH: usize = 32;

/// `paths`, with each folder replaced by the YAML and JSON files below it, in order of name.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, 0, &mut files)?;
        } else {
            files.push(path.clone());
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
    let (name, reader): (String, Box<dyn Read>) = if path == Path::new("-") {
        (STDIN.to_owned(), Box::new(std::io::stdin()))
    } else {
        let file = std::fs::File::open(path).map_err(|cause| error(path, cause))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        if size > MAX_FILE_BYTES {
            return Err(too_large());
        }
        (path.display().to_string(), Box::new(file))
    };
    let mut reader = reader.take(MAX_FILE_BYTES + 1);
    let input = Input::read(name, &mut reader).map_err(|cause| error(path, cause))?;
    if reader.limit() == 0 { Err(too_large()) } else { Ok(input) }
}

fn error(path: &Path, cause: impl ToString) -> InputError {
    InputError { file: path.display().to_string(), line: None, message: cause.to_string() }
}
