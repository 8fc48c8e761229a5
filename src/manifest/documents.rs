//! Splits text into objects: YAML documents, JSON streams and the items of lists.

use super::builder::{Builder, Document, SyntaxError};
use super::{json, yaml};

pub fn for_each_document(text: &str, visit: &mut dyn FnMut(Document)) -> Result<(), SyntaxError> {
    let mut builder = Builder::new(visit);
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml::parse(text, 0, &mut builder);
    }
    let Err(failure) = json::parse_stream(text, &mut builder) else { return Ok(()) };
    let Some(offset) = failure.resume_at else { return Err(failure.error) };
    // Flow-style YAML starts like JSON, and JSON documents may be joined by `---`.
    let (before, rest) = text.split_at(offset);
    let lines_before = memchr::memchr_iter(b'\n', before.as_bytes()).count() as u32;
    let is_json = rest.trim_start().starts_with(['{', '['])
        && rest.trim_start_matches(['{', '[', ' ', '\t', '\r', '\n']).starts_with('"');
    builder.values = 0;
    yaml::parse(rest, lines_before, &mut builder).map_err(|error| if is_json { failure.error } else { error })
}
