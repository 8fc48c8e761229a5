//! What the views share: links, search, paging, gauges, and empty and error states.

use std::ops::Range;

use maud::{Markup, html};

use super::visit::{TEXT_FORM, Visit};
use crate::advise::overview::Usage;
use crate::api::latest::NotChecked;
use crate::model::words::plain;
use crate::render::page::Tone;

/// For one page of a list or a report. A view has at most three that can be this long.
pub(super) const MAX_LIST_BYTES: usize = 140_000;
const MOST_GAPS: usize = 6;

pub(super) fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain | Tone::Strong => "plain",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Error => "error",
    }
}

/// The style sheet gives each tone a sign too, so that no colour has to be told from another.
pub(super) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(class_of(tone)) { (text) } }
}

/// For a view of the cluster, which may keep to a namespace.
pub fn search(visit: &Visit, hint: &str) -> Markup {
    html! {
        form.search role="search" {
            (hidden_fields(visit.others("q").filter(|(name, _)| *name != "namespace")))
            label.grow { "Search" input type="search" name="q" value=(visit.get("q")) placeholder=(hint) maxlength="200"; }
            (namespace_field(visit, "all"))
            button { "Search" }
        }
    }
}

/// For the answer to a question. The style sheet hides it while there is none.
pub fn search_in_answer(visit: &Visit) -> Markup {
    let form = visit.is_posted().then_some(TEXT_FORM);
    let fields = html! {
        label.grow { "Search this answer" input type="search" name="q" form=[form] value=(visit.get("q")) placeholder="A pod, a node or any words" maxlength="200"; }
        button form=[form] { "Search" }
    };
    html! {
        @if form.is_some() { div.search.in-answer role="search" { (fields) } }
        @else { form.search.in-answer role="search" { (hidden_fields(visit.others("q"))) (fields) } }
    }
}

pub fn hidden_fields<'f>(fields: impl Iterator<Item = (&'f str, &'f str)>) -> Markup {
    html! { @for (name, value) in fields.filter(|(_, value)| !value.is_empty()) { input type="hidden" name=(name) value=(value); } }
}

/// What narrows an answer. Its form may say something else by now.
pub fn scope(visit: &Visit, has_namespace: bool) -> Markup {
    let has_namespace = has_namespace && visit.has("namespace");
    html! { @if has_namespace || visit.has("q") { p.actions.scope {
        @if has_namespace { span { "For the pods of namespace " strong { (plain(visit.get("namespace"))) } "." } }
        @if visit.has("q") {
            span { "Only what matches " strong { (plain(visit.get("q"))) } " is listed." }
            (visit.control("q", "", "link", "Clear the search"))
        }
    } } }
}

/// What could not be checked, for a view that is no report.
pub fn gaps(visit: &Visit, not_checked: &[NotChecked]) -> Markup {
    let line = |gap: &NotChecked| html! { p.line { strong.warning { "not checked" } " " (plain(&gap.rule)) ": " (plain(&gap.message)) } };
    let (lines, more) = paged(visit, "gaps", not_checked, MOST_GAPS, "gaps", line);
    html! { (lines) (more) }
}

pub fn namespace_field(visit: &Visit, if_empty: &str) -> Markup {
    html! { label { "Namespace" input name="namespace" value=(visit.get("namespace")) placeholder=(if_empty) maxlength="63" size="14"; } }
}

pub fn empty(what: &str, advice: &str) -> Markup {
    html! { div.empty { p { strong { (what) } } p.muted { (advice) } } }
}

pub fn no_match() -> Markup {
    empty("Nothing matches.", "Try fewer words, or another namespace.")
}

pub fn error(message: &str) -> Markup {
    let message = String::from_iter(message.chars().take(20_000));
    html! { p.summary.error role="alert" { @for (number, line) in message.lines().enumerate() { @if number > 0 { br; } (plain(line)) } } }
}

pub(super) fn percent(Usage { used, total }: Usage) -> i128 {
    i128::from(used) * 100 / i128::from(total.max(1))
}

pub(super) fn gauge(name: &str, usage: Usage) -> Markup {
    let percent = percent(usage);
    html! { span.gauge { span { (name) } progress.full[percent >= 90] max="100" value=(percent.min(100)) aria-label=(name) {} span { (percent) "%" } } }
}

/// The rows of one page of `items`, and the links to the others. `field` says where it starts.
pub(super) fn paged<T>(
    visit: &Visit,
    field: &str,
    items: &[T],
    most: usize,
    noun: &str,
    row: impl Fn(&T) -> Markup,
) -> (Markup, Markup) {
    let pager = Pager::new(visit, field, items, most, |item| row(item).0.len());
    (html! { @for item in &items[pager.shown.clone()] { (row(item)) } }, pager.links(noun))
}

pub(super) struct Pager<'v> {
    visit: &'v Visit,
    field: &'v str,
    pub shown: Range<usize>,
    /// Where the page starts that ends with the item before these.
    previous: usize,
    length: usize,
}

impl<'v> Pager<'v> {
    /// A page has at most `most` items, and fewer if they take too many `bytes`.
    pub fn new<T>(visit: &'v Visit, field: &'v str, items: &[T], most: usize, bytes: impl Fn(&T) -> usize) -> Self {
        let fitting = |items: &mut dyn Iterator<Item = &T>| {
            let (mut taken, mut total) = (0, 0);
            for item in items.take(most) {
                total += bytes(item);
                if total > MAX_LIST_BYTES && taken > 0 {
                    break;
                }
                taken += 1;
            }
            taken
        };
        let start = visit.get(field).parse().ok().filter(|start| *start < items.len()).unwrap_or(0);
        let (shown, previous) =
            (start..start + fitting(&mut items[start..].iter()), start - fitting(&mut items[..start].iter().rev()));
        Self { visit, field, shown, previous, length: items.len() }
    }

    pub fn links(&self, noun: &str) -> Markup {
        let Self { visit, field, shown, previous, length } = self;
        html! { @if shown.len() < *length {
            nav.pager aria-label={"More " (noun)} {
                @if shown.start > 0 { (visit.control(field, &previous.to_string(), "button", "← Previous")) }
                span.muted { (shown.start + 1) " to " (shown.end) " of " (length) " " (noun) }
                @if shown.end < *length { (visit.control(field, &shown.end.to_string(), "button", "Next →")) }
            }
        } }
    }
}
