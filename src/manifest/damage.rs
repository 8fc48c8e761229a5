//! Signs that a file which parses has lost some of its objects.

use super::Document;
use crate::model::well_known::SNAPSHOT_KIND;

/// Why the list that `document` closes is not whole. kubectl writes a list's `kind` after its items.
pub fn cut_list(document: &Document) -> Option<&'static str> {
    if !document.is_list || !document.is_open_ended {
        return None;
    }
    let kind = document.tree.text_at(&["kind"]).unwrap_or("");
    let has_kind = kind.ends_with("List") || kind == SNAPSHOT_KIND;
    let (last_key, _) = document.tree.entries().last()?;
    // Of two lists joined by `>>`, the first may be the one that was cut.
    let lacks_an_end = document.repeats_of("items") > document.repeats_of("kind");
    let is_cut = if has_kind { lacks_an_end } else { last_key == "items" || last_key == "kind" };
    is_cut.then_some("this list has no closing `kind: List`, so it is cut short; save it again")
}

/// The line where a second object begins with no `---` before it, and so overwrites the first.
pub fn joined_objects(document: &Document) -> Option<u32> {
    let tree = &document.tree;
    // Lists lose nothing by being joined, because each item is taken as it comes.
    let is_joined = if document.is_list { tree.get("spec").is_some() } else { document.repeats_of("metadata") > 0 };
    is_joined.then(|| tree.line_of("apiVersion"))
}
