//! The cluster as pools by zones, and the nodes of one pool or zone.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::parts::{Pager, badge, empty, gaps, gauge, no_match, paged, percent};
use super::visit::Visit;
use crate::advise::overview::{NodeSummary, Overview, PoolSummary, Usage};
use crate::model::words::{count, listing};
use crate::render::page::Tone;

/// Up to this many nodes in all, each has its own link in the picture.
const MOST_NAMED: usize = 60;
const MOST_FOUND_IN_CELL: usize = 4;
const MOST_ZONES: usize = 8;
const MOST_POOLS: usize = 80;
const MOST_NODES: usize = 100;
const MOST_TAINTS: usize = 3;
const MOST_TAINTS_FOUND: usize = 50;

/// The nodes that the search finds, and the pool and zone of the visit allow.
fn found<'p>(visit: &Visit, pool: &'p PoolSummary) -> Vec<&'p NodeSummary> {
    let text = |summary: &NodeSummary| {
        let labels = summary.node.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let words = labels.chain(summary.node.taints.iter().map(ToString::to_string));
        let condition = summary.condition.unwrap_or_default();
        format!("{} {} {} {}", summary.node.name, pool.name, condition, listing(words, usize::MAX))
    };
    let allows = |field: &str, value: &str| ["", value].contains(&visit.get(field));
    pool.nodes
        .iter()
        .filter(|summary| allows("pool", &pool.name) && allows("zone", &summary.zone) && visit.finds(|| text(summary)))
        .collect()
}

pub fn picture(visit: &Visit, overview: &Overview) -> Markup {
    let mut pools = Vec::from_iter(overview.pools.iter().map(|pool| (pool, found(visit, pool))));
    pools.retain(|(pool, nodes)| {
        !nodes.is_empty()
            || (pool.nodes.is_empty()
                && visit.finds(|| {
                    format!("{} {}", pool.name, listing(pool.taints.iter().map(|(taint, _)| taint), usize::MAX))
                }))
    });
    let nodes = Vec::from_iter(pools.iter().flat_map(|(_, nodes)| nodes.iter().copied()));
    let mut zones = BTreeSet::from_iter(nodes.iter().map(|summary| summary.zone.as_str()));
    if zones.is_empty() {
        zones.extend(pools.iter().flat_map(|(pool, _)| &pool.zones).map(String::as_str));
    }
    let zones = Vec::from_iter(zones);
    let pager = Pager::new(visit, "zones", &zones, MOST_ZONES, |_| 0);
    let zones = &zones[pager.shown.clone()];
    let row = |(pool, members): &(&PoolSummary, Vec<&NodeSummary>)| {
        html! {
            tr {
                th scope="row" { (pool_head(visit, pool)) }
                @for zone in zones { td data-zone=(zone) { (cell(visit, overview, pool, zone, members, nodes.len() <= MOST_NAMED)) } }
            }
        }
    };
    let (rows, more) = paged(visit, "from", &pools, MOST_POOLS, "pools", row);
    html! {
        (figures(visit, overview))
        (gaps(visit, &overview.not_checked))
        @if overview.pools.is_empty() {
            (empty("This cluster has no nodes.", "They will show here as they join."))
        } @else if pools.is_empty() {
            (no_match())
        } @else {
            (pager.links("zones"))
            div.scroll { table.picture {
                thead { tr {
                    th scope="col" { "Pool" }
                    @for zone in zones { th scope="col" { a href=(visit.link("nodes", &[("zone", zone)])) { "Zone " (zone) } } }
                } }
                tbody { (rows) }
            } }
            (more)
        }
    }
}

fn figures(visit: &Visit, overview: &Overview) -> Markup {
    let nodes = || overview.pools.iter().flat_map(|pool| &pool.nodes);
    let (cpu, memory): (Usage, Usage) =
        (nodes().map(|summary| summary.cpu).sum(), nodes().map(|summary| summary.memory).sum());
    let closed = nodes().filter(|summary| summary.condition.is_some()).count();
    html! {
        ul.figures {
            li { a href=(visit.link("nodes", &[])) { strong { (nodes().count()) } "nodes in " (count(overview.pools.len(), "pool")) } }
            @if closed > 0 { li.warning { span { strong { (closed) } "closed to new pods" } } }
            @if overview.knows_pods {
                li { span { strong { (nodes().map(|summary| summary.pods).sum::<usize>()) } "pods on nodes" } }
                @if overview.is_namespace_empty { li.warning { span { strong { "No" } "pod is in namespace " (visit.get("namespace")) } } }
                @else { li.error[overview.pending > 0] { a href=(visit.link("findings", &[])) { strong { (overview.pending) } "pods Pending" } } }
                li { span { strong { (percent(cpu)) "%" } "of cpu requested" } }
                li { span { strong { (percent(memory)) "%" } "of memory requested" } }
            }
        }
    }
}

fn pool_head(visit: &Visit, pool: &PoolSummary) -> Markup {
    let most = if visit.has("q") { MOST_TAINTS_FOUND } else { MOST_TAINTS };
    let left_out = pool.taints.len().saturating_sub(most) + pool.growth.len().saturating_sub(most);
    html! {
        @if pool.nodes.is_empty() { span.name { (pool.name) } } @else { a.name href=(visit.link("nodes", &[("pool", &pool.name)])) { (pool.name) } }
        " " span.muted { (count(pool.nodes.len(), "node")) }
        @for (taint, nodes) in pool.taints.iter().take(most) {
            div { code.taint { (taint) } @if *nodes < pool.nodes.len() { span.muted { " on " (nodes) } } }
        }
        @for (can_grow, words) in pool.growth.iter().take(most) {
            div.growth {
                @if *can_grow { span.badge.grows { "can scale" } } @else { (badge(Tone::Warning, "cannot scale")) }
                " " span.muted { (words) }
            }
        }
        @if left_out > 0 {
            @let all = if visit.has("q") { visit.link("nodes", &[("pool", &pool.name)]) } else { visit.link("./", &[("q", &pool.name)]) };
            div.more { a href=(all) { "… and " (left_out) " more" } }
        }
    }
}

fn cell(
    visit: &Visit,
    overview: &Overview,
    pool: &PoolSummary,
    zone: &str,
    nodes: &[&NodeSummary],
    names_nodes: bool,
) -> Markup {
    let nodes = Vec::from_iter(nodes.iter().filter(|summary| summary.zone == zone));
    let closed = nodes.iter().filter(|summary| summary.condition.is_some()).count();
    html! {
        @if nodes.is_empty() {
            @if pool.zones.contains(zone) { div.box.ghost { "a node could come" } }
        } @else {
            div.box {
                div.nodes {
                    @if names_nodes || (visit.has("q") && nodes.len() <= MOST_FOUND_IN_CELL) {
                        @for summary in &nodes {
                            a href=(visit.link("node", &[("name", &summary.node.name)])) { (summary.node.name) } " "
                            @if let Some(condition) = summary.condition { (badge(Tone::Warning, condition)) " " }
                        }
                    } @else {
                        a href=(visit.link("nodes", &[("pool", &pool.name), ("zone", zone), ("q", visit.get("q"))])) { (count(nodes.len(), "node")) } " "
                        @if closed > 0 { (badge(Tone::Warning, &format!("{closed} closed"))) }
                    }
                }
                @if overview.knows_pods {
                    (gauge("cpu", nodes.iter().map(|summary| summary.cpu).sum())) (gauge("mem", nodes.iter().map(|summary| summary.memory).sum()))
                    @let gpus: Usage = nodes.iter().map(|summary| summary.gpus).sum();
                    @if gpus.total > 0 { (gauge("gpu", gpus)) }
                }
            }
        }
    }
}

pub fn nodes(visit: &Visit, overview: &Overview) -> Markup {
    let nodes = Vec::from_iter(
        overview.pools.iter().flat_map(|pool| found(visit, pool).into_iter().map(move |summary| (pool, summary))),
    );
    let row = |(pool, summary): &(&PoolSummary, &NodeSummary)| {
        html! {
            tr {
                th scope="row" {
                    a href=(visit.link("node", &[("name", &summary.node.name)])) { (summary.node.name) }
                    @if let Some(condition) = summary.condition { " " (badge(Tone::Warning, condition)) }
                }
                td { (pool.name) } td { (summary.zone) }
                @if overview.knows_pods { td { (gauge("cpu", summary.cpu)) } td { (gauge("mem", summary.memory)) } td { (summary.pods) } }
                td { @if !summary.node.taints.is_empty() { code { (listing(&summary.node.taints, MOST_TAINTS)) } } }
            }
        }
    };
    let (rows, more) = paged(visit, "from", &nodes, MOST_NODES, "nodes", row);
    let ask = |change: &str| {
        visit.link("whatif", &[("change", change), ("pool", visit.get("pool")), ("zone", visit.get("zone"))])
    };
    html! {
        @if nodes.is_empty() { (no_match()) } @else {
            @if (visit.has("pool") || visit.has("zone")) && !visit.has("q") {
                p.actions { a.button href=(ask("drain")) { "What if these are drained?" } a.button href=(ask("remove")) { "What if they are lost?" } }
            }
            div.scroll tabindex="0" { table.list {
                thead { tr {
                    th scope="col" { "Node" } th scope="col" { "Pool" } th scope="col" { "Zone" }
                    @if overview.knows_pods { th scope="col" colspan="2" { "Requested" } th scope="col" { "Pods" } }
                    th scope="col" { "Taints" }
                } }
                tbody { (rows) }
            } }
            (more)
        }
    }
}
