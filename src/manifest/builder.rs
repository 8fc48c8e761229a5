//! What the JSON and YAML parsers build their documents with.

use smol_str::SmolStr;

use super::{Tree, Value};

pub const MAX_DEPTH: usize = 100;
/// Values in one object, aliases expanded.
pub const MAX_VALUES: usize = 1_000_000;

/// One top-level value or list item.
#[derive(Clone, Debug)]
pub struct Document {
    pub tree: Tree,
    /// `Node` for an item of a `NodeList`, whose items carry no kind of their own.
    pub item_kind: Option<SmolStr>,
    /// What is left of a list after its items, which were handed over before it.
    pub is_list: bool,
    /// Keys that a map gives twice, with the line of the one that wins.
    pub repeated_keys: Vec<(SmolStr, u32)>,
    /// It is written in block YAML, which still parses when its end is lost.
    pub is_open_ended: bool,
}

impl Document {
    /// How many more times than once the top level has `key`.
    pub fn repeats_of(&self, key: &str) -> usize {
        let Some(value) = self.tree.get(key) else { return 0 };
        self.repeated_keys.iter().filter(|(repeated, line)| repeated == key && *line == value.line).count()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SyntaxError {
    pub line: u32,
    pub message: String,
}

/// What the two parsers share: limits, repeated keys, and when to hand an object over.
pub(super) struct Builder<'a> {
    visit: &'a mut dyn FnMut(Document),
    repeated_keys: Vec<(SmolStr, u32)>,
    pub values: usize,
    pub(super) handed_over: usize,
    /// How many more values anchors and aliases may copy. Each byte that is read adds one.
    pub(super) copy_budget: usize,
    pub(super) is_open_ended: bool,
}

impl<'a> Builder<'a> {
    pub(super) fn new(visit: &'a mut dyn FnMut(Document)) -> Self {
        Self {
            visit,
            repeated_keys: Vec::new(),
            values: 0,
            handed_over: 0,
            copy_budget: MAX_VALUES,
            is_open_ended: false,
        }
    }

    /// What `return_to` needs to forget a value that has to be parsed again.
    pub(super) fn checkpoint(&self) -> (usize, usize) {
        (self.values, self.repeated_keys.len())
    }

    pub(super) fn return_to(&mut self, (values, repeated_keys): (usize, usize)) {
        self.values = values;
        self.repeated_keys.truncate(repeated_keys);
    }

    /// Whether `item` would be handed over at once.
    pub(super) fn has_kind(item: &Tree, head: &[(SmolStr, Tree)]) -> bool {
        item_kind(head).is_some() || item.get("kind").is_some()
    }

    pub(super) fn count(&mut self, values: usize, depth: usize) -> Result<(), String> {
        self.values += values;
        if depth > MAX_DEPTH {
            return Err(format!("nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        if self.values > MAX_VALUES {
            return Err(format!("one object holds more than the limit of {MAX_VALUES} values"));
        }
        Ok(())
    }

    /// Keeps the last of each key, as kubectl and helm do. A merged key is overridden without remark.
    pub(super) fn map(&mut self, mut entries: Vec<(SmolStr, Tree)>, has_merges: bool) -> Value {
        let repeats =
            |(index, (key, _)): (usize, &(SmolStr, Tree))| entries[..index].iter().any(|(other, _)| other == key);
        if entries.len() > 24 || entries.iter().enumerate().any(repeats) {
            let mut lines = foldhash::HashMap::default();
            entries.reverse();
            entries.retain(|(key, tree)| match lines.get(key) {
                Some(&line) => {
                    self.repeated_keys.extend((!has_merges).then(|| (key.clone(), line)));
                    false
                }
                None => lines.insert(key.clone(), tree.line).is_none(),
            });
            entries.reverse();
        }
        Value::Map(entries)
    }

    /// Takes an item of a top-level list, of which `head` is the part read so far. An item whose kind is
    /// not known yet waits in `held` for the end of the list, and so do those after it.
    pub(super) fn item(&mut self, item: Tree, head: &[(SmolStr, Tree)], held: &mut Vec<Tree>) {
        let item_kind = item_kind(head);
        if held.is_empty() && (item_kind.is_some() || item.get("kind").is_some()) {
            self.hand_over(item, item_kind);
        } else {
            // A real object has dozens of values; a flood of tiny ones must still reach the limit.
            if item.get("metadata").is_some() {
                self.values = 0;
            }
            held.push(item);
        }
    }

    /// Takes a top-level value. An empty document is nothing, unlike an empty item of a list.
    pub(super) fn finish(&mut self, tree: Tree) {
        self.values = 0;
        if !matches!(tree.value, Value::Null) {
            self.hand_over(tree, None);
        }
    }

    fn hand_over(&mut self, mut tree: Tree, kind: Option<SmolStr>) {
        self.values = 0;
        let kind_of_items = item_kind(tree.entries());
        let names_a_list = tree.text_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
        let items = match &mut tree.value {
            Value::List(items) if items.iter().all(Tree::is_map) => Some(std::mem::take(items)),
            Value::Map(entries) => {
                entries.iter_mut().find(|(key, _)| key == "items").and_then(|(_, list)| match &mut list.value {
                    Value::List(items) => Some(std::mem::take(items)),
                    Value::Null if names_a_list => Some(Vec::new()),
                    _ => None,
                })
            }
            _ => None,
        };
        let is_list = items.is_some();
        for item in items.into_iter().flatten() {
            self.hand_over(item, kind_of_items.clone());
        }
        let item_kind = if is_list { kind_of_items } else { kind };
        self.handed_over += 1;
        let repeated_keys = std::mem::take(&mut self.repeated_keys);
        (self.visit)(Document { tree, item_kind, is_list, repeated_keys, is_open_ended: self.is_open_ended });
    }
}

fn item_kind(list: &[(SmolStr, Tree)]) -> Option<SmolStr> {
    let (_, kind) = list.iter().find(|(key, _)| key == "kind")?;
    kind.as_text()?.strip_suffix("List").filter(|kind| !kind.is_empty()).map(SmolStr::from)
}
