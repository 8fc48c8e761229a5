//! A report in a view, where it is a digest until someone searches or opens it, and in a file, where it is whole.

use std::sync::{Arc, OnceLock};

use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::blocks::{self, Place};
use super::entries::{Entry, blocks_of, entries};
use super::frame;
use super::parts::{MAX_LIST_BYTES, Pager, empty};
use super::visit::Visit;
use crate::model::words::plain;
use crate::render::page::{Block, Page, Tone};

/// A digest shows this much, in percent, of what a terminal's screen would.
const DIGEST_SHARE: usize = 400;
const MOST_ENTRIES: usize = 100;

/// What tells the reader of a saved report which one it is.
#[derive(Clone, Default)]
pub struct Origin {
    pub command: String,
    /// `None` for a command that reads none.
    pub cluster: Option<String>,
    /// It is set when a cluster is read from files: to the latest time that they show, in seconds since 1970, or to 0.
    pub saved_at: Arc<OnceLock<u32>>,
}

/// The whole report, in a file that needs nothing else.
pub fn file(origin: &Origin, draw: &dyn Fn(&mut Page)) -> String {
    let mut page = blank();
    draw(&mut page);
    let (made, cluster) = (frame::written(Timestamp::now()), page.subject.as_ref().or(origin.cluster.as_ref()));
    let age = origin.saved_at.get().map(|&seconds| match Timestamp::from_second(seconds.into()) {
        Ok(time) if seconds > 0 => format!(", a snapshot that shows nothing after {}", frame::written(time)),
        _ => ", a snapshot of unknown age".to_owned(),
    });
    let body = html! {
        dl.origin {
            dt { "Command" } dd { code { (plain(&origin.command)) } }
            @if let Some(cluster) = cluster { dt { "Cluster" } dd { (plain(cluster)) (age.unwrap_or_default()) } }
            dt { "Made" } dd { (made) ", by Berth " (env!("CARGO_PKG_VERSION")) }
        }
        label.filter hidden { "Search this report" input type="search" placeholder="A pod, a node or any words"; }
        (blocks::summary(&page))
        p #matches .muted role="status" {}
        (blocks::draw(&page.blocks, Place::File))
    };
    frame::file(page.summary.as_ref().map_or("Report", |(_, summary)| summary), &body)
}

fn blank() -> Page {
    Page { is_html: true, ..Page::whole() }
}

/// `field` says where its page starts.
pub fn report(visit: &Visit, field: &str, draw: &dyn Fn(&mut Page)) -> Markup {
    in_view(visit, field, draw, &|entry| visit.finds(|| entry.words()))
}

/// For a report that holds only what the search has found.
pub fn report_of_matches(visit: &Visit, field: &str, draw: &dyn Fn(&mut Page)) -> Markup {
    in_view(visit, field, draw, &|_| true)
}

fn in_view(visit: &Visit, field: &str, draw: &dyn Fn(&mut Page), is_found: &dyn Fn(&Entry<'_>) -> bool) -> Markup {
    let place = Place::View(visit, field);
    if !visit.has("q") && !visit.has(field) {
        let fits = |page: &Page| blocks::draw(&page.blocks, place).0.len() <= MAX_LIST_BYTES;
        let page = blank().shrunk(DIGEST_SHARE, draw, fits).cut_until(fits);
        return html! {
            (blocks::summary(&page))
            (blocks::draw(&page.blocks, place))
            p.actions { (visit.control(field, "0", "button", "List everything")) }
        };
    }
    let mut page = blank();
    draw(&mut page);
    let mut found = entries(&page);
    let total = found.len();
    found.retain(is_found);
    let bytes = |entry: &Entry<'_>| blocks::draw(&blocks_of([entry]), place).0.len();
    let pager = Pager::new(visit, field, &found, MOST_ENTRIES, bytes);
    let mut shown = blocks_of(&found[pager.shown.clone()]);
    if pager.shown.len() == 1 && bytes(&found[pager.shown.start]) > MAX_LIST_BYTES {
        let rest = "This entry is too long for a view. The command's -o html has it.".to_owned();
        shown = vec![Block::Line { indent: 0, tone: Tone::Plain, label: String::new(), rest }];
    }
    html! {
        // It is that of the whole answer, whatever is shown below it.
        (blocks::summary(&page))
        @if found.len() < total { p.actions { span.muted { "The search finds " (found.len()) " of the " (total) " entries of this answer." } } }
        @if found.is_empty() && total > 0 { (empty("Nothing matches.", "All of the answer was searched. Try fewer words.")) }
        (pager.links("entries"))
        (blocks::draw(&shown, place))
        (pager.links("entries"))
    }
}
