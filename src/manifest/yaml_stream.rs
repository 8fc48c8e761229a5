//! Cuts YAML into documents, and a list into its items, so that neither is ever whole in memory.

use smol_str::SmolStr;

use super::builder::{Builder, SyntaxError};
use super::tree::{Tree, Value};
use super::window::Window;
use super::yaml::{self, Lines};
use super::yaml_block;

const ITEMS: &str = "items:";

pub(super) fn parse(window: &mut Window<'_>, builder: &mut Builder<'_>) -> Result<(), SyntaxError> {
    while !window.line_at(0).is_empty() {
        let (end, is_list) = document_end(window, 0, true);
        if is_list {
            list(window, end, builder)?;
            continue;
        }
        let text = &window.text()[..end];
        match yaml_block::document(text, window.line(), builder) {
            Some(tree) => {
                builder.is_open_ended = true;
                builder.finish(tree);
            }
            None => yaml::parse(text, Lines::from(window.line()), builder)?,
        }
        window.pass(end);
    }
    Ok(())
}

fn starts_document(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']))
}

/// Where the next document begins, from `offset` on; or with `stops_at_items`, where an `items:` line does, if sooner.
fn document_end(window: &mut Window<'_>, mut offset: usize, stops_at_items: bool) -> (usize, bool) {
    // A directive belongs to the `---` after it.
    let mut is_begun = offset > 0 || !stops_at_items;
    loop {
        let line = window.line_at(offset);
        if line.is_empty() || (is_begun && starts_document(line)) {
            return (offset, false);
        }
        if stops_at_items && line.starts_with(ITEMS) && line.trim_end() == ITEMS {
            return (offset, true);
        }
        is_begun = starts_document(line) || (!line.starts_with('%') && (is_begun || offset == 0));
        offset += line.len();
    }
}

/// The window begins with a document whose `items:` line is at `offset`.
fn list(window: &mut Window<'_>, offset: usize, builder: &mut Builder<'_>) -> Result<(), SyntaxError> {
    let (mut text, first, checkpoint) = (window.text()[..offset].to_owned(), window.line(), builder.checkpoint());
    let head =
        yaml_block::document(&text, first, builder).filter(|head| head.is_map() || matches!(head.value, Value::Null));
    builder.return_to(checkpoint);
    let length = offset + window.line_at(offset).len();
    window.pass(length);
    let first_item = window.line();
    let is_done = head.is_some_and(|head| items(window, head.entries(), builder));

    // The parser gets the document without the items that are done.
    text += if is_done { "items: []\n" } else { "items:\n" };
    let gap = (text.matches('\n').count() as u32, window.line() - first_item);
    let (end, _) = document_end(window, 0, false);
    text += &window.text()[..end];
    window.pass(end);
    yaml::parse(&text, Lines { first, gap }, builder)
}

/// Hands over the items that stand by themselves, and returns whether those were all.
fn items(window: &mut Window<'_>, head: &[(SmolStr, Tree)], builder: &mut Builder<'_>) -> bool {
    let indent = window.line_at(0).bytes().take_while(|&byte| byte == b' ').count();
    let starts_item = |line: &str| {
        line.as_bytes()
            .get(..indent + 2)
            .is_some_and(|start| start.ends_with(b"- ") && start[..indent].iter().all(|&byte| byte == b' '))
    };
    let mut has_any = false;
    while starts_item(window.line_at(0)) {
        let mut end = window.line_at(0).len();
        let is_last = loop {
            let line = window.line_at(end);
            if starts_item(line) || !line.starts_with([' ', '\t', '\r', '\n', '#']) {
                break !starts_item(line);
            }
            end += line.len();
        };
        // What follows the last item may be a broken one, which only the whole parser can explain.
        let is_followed_well =
            !is_last || !window.line_at(end).starts_with('-') || starts_document(window.line_at(end));
        let (text, checkpoint) = (&window.text()[..end], builder.checkpoint());
        let item =
            yaml_block::item(text, window.line(), builder).or_else(|| yaml::parse_item(text, window.line(), builder));
        let Some(item) = item.filter(|item| is_followed_well && Builder::has_kind(item, head)) else {
            builder.return_to(checkpoint);
            return false;
        };
        builder.is_open_ended = true;
        builder.item(item, head, &mut Vec::new());
        window.pass(end);
        has_any = true;
    }
    has_any
}
