//! The forms of the views that ask something, and what goes with their answers.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::parts::{hidden_fields, namespace_field, search_in_answer};
use super::visit::{TEXT_FORM, Visit};
use crate::advise::overview::Overview;
use crate::api::latest::Document;
use crate::model::words::{count, listing, plain};

/// A longer text is not sent back in its box. The page's script needs none sent back, since it keeps the text itself.
const MAX_ECHOED_BYTES: usize = 1 << 20;
const MOST_CHOICES: usize = 100;
/// Each field with its label, and how a question tells of it.
const SWITCHES: [(&str, &str, &str); 4] = [
    ("force", "Drain pods with no controller or with local data too", "by force"),
    ("skip", "Pass over pods that stay Terminating", "passing over pods that stay Terminating"),
    ("scale", "Count new nodes", "counting the nodes that an autoscaler would bring"),
    ("create", "Create the namespace", "once that namespace is created"),
];

pub const CHANGES: [(&str, &str); 6] = [
    ("drain", "are drained"),
    ("remove", "are lost"),
    ("delete", "are lost and deleted"),
    ("cordon", "are cordoned"),
    ("taint", "get the taint"),
    ("label", "get the label"),
];
const EACH: [(&str, &str); 4] = [
    ("", "all together"),
    ("node", "one node at a time"),
    ("pool", "one pool at a time"),
    ("zone", "one zone at a time"),
];

fn text_box(visit: &Visit, name: &str, label: &str, hint: &str, rows: u8) -> Markup {
    let text = if visit.is_refresh { "" } else { visit.text(name) };
    let hint =
        if text.len() > MAX_ECHOED_BYTES { "What you sent is too long to show here again. Back has it." } else { hint };
    html! {
        label.block {
            (label)
            // A browser drops the first newline of a box.
            textarea name=(name) rows=(rows) spellcheck="false" placeholder=(hint) { @if (1..=MAX_ECHOED_BYTES).contains(&text.len()) { "\n" (text) } }
        }
    }
}

fn switch(visit: &Visit, name: &str) -> Markup {
    html! { @for (_, label, _) in SWITCHES.iter().filter(|(field, ..)| *field == name) {
        label.switch { input type="checkbox" name=(name) checked[visit.has(name)]; (label) }
    } }
}

pub fn check_form(visit: &Visit) -> Markup {
    html! {
        form #(TEXT_FORM) .card.asks method="post" action=(visit.link("check", &[])) {
            (text_box(visit, "manifest", "Manifests, as YAML or JSON", "Paste a Deployment, or all that `helm template` prints.", 10))
            details open[visit.has("fixes") || visit.has("workload")] {
                summary { "With fixes" }
                (text_box(visit, "fixes", "The kubectl line of each fix. None is run, and taking one out takes it back", "kubectl uncordon node-1", 3))
                label { "And this workload of the cluster" input name="workload" value=(visit.get("workload")) placeholder="Deployment/default/web"; }
            }
            div.fields {
                label.picker hidden { "Or drop files on the box, or choose them" input type="file" multiple; }
                (namespace_field(visit, "default")) (switch(visit, "create")) button.primary { "Check" }
            }
        }
        (search_in_answer(visit))
    }
}

fn choice<'c>(visit: &Visit, name: &str, label: &str, choices: impl IntoIterator<Item = (&'c str, &'c str)>) -> Markup {
    html! { label { (label) select name=(name) { @for (value, words) in choices { option value=(value) selected[visit.get(name) == value] { (words) } } } } }
}

/// Any name may be typed, and the first few are offered.
fn named<'c>(visit: &Visit, name: &str, label: &str, hint: &str, choices: impl Iterator<Item = &'c str>) -> Markup {
    html! {
        label.grow { (label) input name=(name) value=(visit.get(name)) placeholder=(hint) list={"all-" (name)} autocomplete="off"; }
        datalist id={"all-" (name)} { @for choice in choices.take(MOST_CHOICES) { option value=(choice) {} } }
    }
}

pub fn what_if_form(visit: &Visit, overview: &Overview) -> Markup {
    let nodes = || overview.pools.iter().flat_map(|pool| &pool.nodes);
    let pools = || overview.pools.iter().filter(|pool| !pool.nodes.is_empty()).map(|pool| pool.name.as_str());
    let switch = |name: &str| switch(visit, name);
    let (has_runbook, is_scale_down) = (visit.is_for_runbook(), visit.get("change") == "scale-down");
    let is_upgrade = visit.get("change") == "upgrade";
    let namespace = hidden_fields([("namespace", visit.get("namespace"))].into_iter());
    let field = |name: &str, label: &str, hint: &str| html! { label { (label) input name=(name) value=(visit.get(name)) placeholder=(hint); } };
    html! {
        @if !has_runbook && !is_scale_down && !is_upgrade { form.card.asks action="whatif" autocomplete="off" {
            (namespace)
            div.fields {
                (named(visit, "nodes", "These nodes", "any", nodes().map(|summary| summary.node.name.as_str())))
                (named(visit, "pool", "in this pool", "any", pools()))
                (named(visit, "zone", "and this zone", "any", BTreeSet::from_iter(nodes().map(|summary| summary.zone.as_str())).into_iter()))
            }
            div.fields {
                (choice(visit, "change", "What happens to them", CHANGES))
                label.grow { "The taint or label" input name="spec" value=(visit.get("spec")) placeholder="key=value:NoExecute, key=value or key-"; }
                (choice(visit, "each", "For a drain or a loss", EACH))
            }
            div.fields {
                (switch("force")) (switch("skip")) (switch("scale"))
                button.primary { "Show what happens" }
            }
        } }
        details.card open[has_runbook] {
            summary { @if has_runbook { "The runbook" } @else { "Or paste a whole runbook" } }
            form #(TEXT_FORM) .asks method="post" action=(visit.link("whatif", &[("change", "runbook")])) {
                input type="hidden" name="file" value=(visit.get("file"));
                (text_box(visit, "runbook", "A shell script, none of which is run", "berth add 2 --like node-1\nkubectl drain node-1 --ignore-daemonsets", 7))
                div.fields {
                    label.picker hidden { "Or drop a file on the box, or choose one" input type="file"; }
                    (field("arguments", "Its arguments", "none")) (namespace_field(visit, "default")) (switch("scale"))
                    button.primary { "Follow the runbook" }
                }
            }
        }
        details.card open[is_upgrade] {
            summary { @if is_upgrade { "The upgrade" } @else { "Or upgrade a pool" } }
            form.asks action="whatif" autocomplete="off" {
                (namespace) input type="hidden" name="change" value="upgrade";
                div.fields {
                    (choice(visit, "pool", "Pool", [("", "All pools")].into_iter().chain(pools().map(|name| (name, name)))))
                    (field("surge", "Surge", "the platform's")) (field("unavailable", "Unavailable", "the platform's"))
                    (field("type", "Machine type", "as now")) (switch("scale"))
                    button.primary { "Play the upgrade" }
                }
            }
        }
        details.card open[is_scale_down] {
            summary { @if is_scale_down { "Which nodes can go together" } @else { "Or ask which nodes can go together" } }
            form.asks action="whatif" autocomplete="off" {
                (namespace) input type="hidden" name="change" value="scale-down";
                div.fields {
                    (field("threshold", "cluster-autoscaler's utilisation threshold", "0.5"))
                    button.primary { "Show the nodes" }
                }
            }
        }
        @if has_runbook || is_scale_down || is_upgrade { p { a href=(visit.link("whatif", &[])) { "Or change some nodes" } } }
        (search_in_answer(visit))
    }
}

/// `before` and the value, for each of `fields` that is given.
fn given(visit: &Visit, fields: &[(&str, &str)]) -> String {
    let fields = fields.iter().filter(|(field, _)| visit.has(field));
    fields.map(|(field, before)| format!("{before}{}", visit.get(field))).collect()
}

/// An answer names its question, since the form above it may say something else by now.
fn asked(visit: &Visit, mut question: String, switches: &[&str]) -> Markup {
    for (_, _, words) in SWITCHES.iter().filter(|(field, ..)| switches.contains(field) && visit.has(field)) {
        question += &format!(", {words}");
    }
    html! { h2.question { (plain(&question)) "?" } }
}

pub fn asked_what_if(visit: &Visit) -> Markup {
    let words = |choices: &[(&str, &'static str)], field: &str| {
        choices.iter().find(|(value, _)| *value == visit.get(field)).map_or("", |(_, words)| words)
    };
    if visit.is_for_runbook() {
        let lines = count(visit.text("runbook").lines().count(), "line");
        let rest = given(visit, &[("arguments", " with the arguments "), ("namespace", " in namespace ")]);
        return asked(
            visit,
            format!("What would the runbook{} of {lines} do{rest}", given(visit, &[("file", " ")])),
            &["scale"],
        );
    }
    match visit.get("change") {
        "upgrade" => {
            let pools =
                if visit.has("pool") { format!("pool {} is", visit.get("pool")) } else { "all pools are".to_owned() };
            let rest =
                given(visit, &[("type", " to "), ("surge", ", with surge "), ("unavailable", ", with unavailable ")]);
            asked(visit, format!("What if {pools} upgraded{rest}"), &["scale"])
        }
        "scale-down" => asked(
            visit,
            format!("Which nodes can go together{}", given(visit, &[("threshold", ", at the threshold ")])),
            &[],
        ),
        change => {
            let mut question = String::from(if visit.has("nodes") { "What if the nodes" } else { "What if all nodes" });
            question += &given(visit, &[("nodes", " "), ("pool", " of pool "), ("zone", " in zone ")]);
            question += &format!(" {}{}", words(&CHANGES, "change"), given(visit, &[("spec", " ")]));
            if visit.has("each") {
                question += &format!(", {}", words(&EACH, "each"));
            }
            asked(visit, question, if change == "drain" { &["force", "skip", "scale"] } else { &["scale"] })
        }
    }
}

pub fn asked_check(visit: &Visit, documents: &[Document]) -> Markup {
    let name = |Document { name, text }: &Document| {
        if name.starts_with('<') {
            format!("the pasted text of {}", count(text.lines().count(), "line"))
        } else {
            name.clone()
        }
    };
    let mut subjects = Vec::from_iter(documents.iter().map(name));
    subjects.extend(visit.has("workload").then(|| visit.get("workload").to_owned()));
    let subject = if subjects.is_empty() { "the workloads".to_owned() } else { listing(subjects, 5) };
    let fixes = match visit.get("fixes").lines().filter(|line| !line.trim().is_empty()).count() {
        0 => String::new(),
        1 => " with 1 fix".to_owned(),
        fixes => format!(" with {fixes} fixes"),
    };
    let namespace = if visit.has("namespace") { visit.get("namespace") } else { "default" };
    let place = if documents.is_empty() {
        String::new()
    } else {
        format!(", in namespace {namespace} unless it names another")
    };
    html! {
        (asked(visit, format!("Would {subject} run{fixes}{place}"), if place.is_empty() { &[] } else { &["create"] }))
        @if !fixes.is_empty() {
            pre.listing.tried { @for line in visit.get("fixes").lines() { (plain(line)) "\n" } }
            p.muted { "The fixes were made on a copy. Neither the cluster nor the text above was changed." }
        }
    }
}
