//! What a browser has asked for, and the links and buttons that ask for something near it.

use std::collections::BTreeMap;

use maud::{Markup, html};

/// The id of the form that holds a pasted text.
pub(super) const TEXT_FORM: &str = "asked";
/// The fields that say where a list starts. A new search starts each at its top.
const STARTS: [&str; 3] = ["from", "findings", "zones"];

/// A path, and the fields of its query or its form.
#[derive(Clone, Default)]
pub struct Visit {
    pub path: String,
    pub fields: BTreeMap<String, String>,
    /// The page's script asks, for a page that has its form already.
    pub is_refresh: bool,
}

impl Visit {
    /// Empty where it was not given.
    pub fn get(&self, field: &str) -> &str {
        self.text(field).trim()
    }

    /// As it was typed.
    pub fn text(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    pub fn has(&self, field: &str) -> bool {
        !self.get(field).is_empty()
    }

    pub fn is_for_runbook(&self) -> bool {
        self.path == "whatif" && (self.has("runbook") || self.get("change") == "runbook")
    }

    /// Whether the question has a text, which no address can hold.
    pub(super) fn is_posted(&self) -> bool {
        self.path == "check" || self.is_for_runbook()
    }

    /// Whether `text` has every word of the search.
    pub fn finds(&self, text: impl FnOnce() -> String) -> bool {
        let mut words = self.get("q").split_whitespace().peekable();
        let text = if words.peek().is_some() { text().to_lowercase() } else { String::new() };
        words.all(|word| text.contains(&word.to_lowercase()))
    }

    /// It is relative, so that a proxy may serve the page under any path, and keeps the chosen namespace.
    pub fn link(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let kept =
            Some(("namespace", self.get("namespace"))).filter(|_| fields.iter().all(|(name, _)| *name != "namespace"));
        let fields = fields.iter().copied().chain(kept).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }

    /// The fields that stay as they are when `field` changes.
    pub(super) fn others<'v>(&'v self, field: &'v str) -> impl Iterator<Item = (&'v str, &'v str)> {
        let stays = move |name: &str| name != field && !(field == "q" && STARTS.contains(&name));
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).filter(move |(name, _)| stays(name))
    }

    /// Asks this question again with one field changed: by a link, or where it has a text, by a button of the text's form.
    pub(super) fn control(&self, field: &str, value: &str, class: &str, label: &str) -> Markup {
        if self.is_posted() {
            return html! { button.(class) form=(TEXT_FORM) name=(field) value=(value) { (label) } };
        }
        let path = if self.path.is_empty() { "./" } else { &self.path };
        let address = self.link(path, &Vec::from_iter(self.others(field).chain([(field, value)])));
        html! { a.(class) href=(address) { (label) } }
    }
}
