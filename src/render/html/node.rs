//! One node and its pods.

use std::sync::Arc;

use maud::{Markup, html};

use super::parts::{badge, empty, gauge, no_match, paged};
use super::visit::Visit;
use crate::advise::overview::NodeDetail;
use crate::model::words::{count, plain};
use crate::model::{CPU, MEMORY, Owner, Pod, format_amount};
use crate::render::page::Tone;

const MOST_PODS: usize = 250;
/// Of labels, taints and resources.
const MOST_ENTRIES: usize = 100;

pub fn node(visit: &Visit, detail: &NodeDetail) -> Markup {
    let (summary, node) = (&detail.summary, &detail.summary.node);
    let ask = |change: &str| visit.link("whatif", &[("change", change), ("nodes", &node.name)]);
    let entries = |noun: &str, texts: Vec<String>| {
        let (rows, more) =
            paged(visit, noun, &texts, MOST_ENTRIES, noun, |text| html! { div { code { (plain(text)) } } });
        html! { (rows) (more) @if texts.is_empty() { p.muted { "None." } } }
    };
    let (resources, more_resources) =
        paged(visit, "resources", &detail.resources, MOST_ENTRIES, "resources", |(name, usage)| {
            html! { div.resource {
                @if detail.knows_pods { (gauge(name, *usage)) } @else { span { (name) } }
                span.muted { @if detail.knows_pods { (amount(name, usage.used)) " of " } (amount(name, usage.total)) }
            } }
        });
    html! {
        p.actions {
            @if let Some(condition) = summary.condition { (badge(Tone::Warning, condition)) }
            span {
                "In pool " a href=(visit.link("nodes", &[("pool", &detail.pool)])) { (detail.pool) }
                " and zone " a href=(visit.link("nodes", &[("zone", &summary.zone)])) { (summary.zone) } "."
            }
            a.button href=(ask("drain")) { "What if it is drained?" } a.button href=(ask("remove")) { "What if it is lost?" }
        }
        div.columns {
            section.card {
                h2 { @if detail.knows_pods { "Requested" } @else { "Allocatable" } }
                (resources) (more_resources)
            }
            @if !detail.devices.is_empty() { section.card { h2 { "Devices" } (entries("devices", detail.devices.clone())) } }
            section.card { h2 { "Taints" } (entries("taints", node.taints.iter().map(ToString::to_string).collect())) }
            section.card { h2 { "Labels" } (entries("labels", node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect())) }
        }
        h2 { "Pods" }
        (pods(visit, detail))
    }
}

/// Memory is rounded, since a node's is seldom a whole number of anything.
fn amount(resource: &str, amount: i64) -> String {
    let exact = format_amount(resource, amount);
    if resource != CPU && exact.len() > 6 && amount >= 1 << 30 {
        format!("{:.1}Gi", amount as f64 / f64::from(1 << 30))
    } else {
        exact
    }
}

fn pods(visit: &Visit, detail: &NodeDetail) -> Markup {
    let is_found = |(pod, owner): &&(Arc<Pod>, Owner)| {
        ["", pod.namespace.as_str()].contains(&visit.get("namespace"))
            && visit.finds(|| format!("{} {} {}", pod.key().unhidden(), owner.kind, owner.name))
    };
    let pods = Vec::from_iter(detail.pods.iter().filter(is_found));
    let row = |(pod, owner): &&(Arc<Pod>, Owner)| {
        html! {
            tr {
                th scope="row" {
                    a href=(visit.link("explain", &[("pod", &pod.key().unhidden())])) { (pod.key().unhidden()) } " "
                    @if pod.is_terminating { (badge(Tone::Warning, "terminating")) } @else if !pod.is_ready { (badge(Tone::Warning, "not ready")) }
                }
                td { (owner.kind) "/" (owner.name) }
                @for resource in [CPU, MEMORY] { td { (amount(resource, pod.demand.of(resource))) } }
            }
        }
    };
    let (rows, more) = paged(visit, "from", &pods, MOST_PODS, "pods", row);
    let hidden = detail.summary.pods - detail.pods.len();
    html! {
        @if !detail.knows_pods { (empty("Its pods are not known.", "The cluster's view says why.")) }
        @else if detail.summary.pods == 0 { (empty("No pod runs here.", "All of its room is free.")) }
        @else if pods.is_empty() { (no_match()) }
        @else {
            div.scroll tabindex="0" { table.list {
                thead { tr { @for title in ["Pod", "Workload", "cpu", "memory"] { th scope="col" { (title) } } } }
                tbody { (rows) }
            } }
            (more)
        }
        @if hidden > 0 { p.more { "It also has " (count(hidden, "pod")) " of other namespaces." } }
    }
}
