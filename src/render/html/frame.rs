//! What is around every view and every file.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::parts::badge;
use super::visit::Visit;
use crate::render::page::Tone;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Crect width='16' height='16' rx='3' fill='%230b62c4'/%3E%3Cpath d='M4 4v8h8V4' fill='none' stroke='white' stroke-width='2'/%3E%3C/svg%3E";
const TABS: [(&str, &str); 5] = [
    ("./", "Cluster"),
    ("workloads", "Workloads"),
    ("findings", "Findings"),
    ("check", "Check"),
    ("whatif", "What if"),
];

/// It allows our one style and our one script, and nothing from anywhere.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; connect-src 'self'; \
         form-action 'self'; base-uri 'none'"
    )
});

/// What a view is drawn from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// Files, which do not change, with the latest time that they show, in seconds since 1970.
    Snapshot(Option<u32>),
    Live,
    /// With how long the watch has been broken.
    Stale(Duration),
    /// There is no answer yet, and the page keeps asking.
    Waiting,
    /// There is no answer, and asking again would change nothing.
    Refused,
}

pub struct View {
    pub title: String,
    /// The path of the tab that it is under.
    pub tab: &'static str,
    /// It stays as it is while the rest follows the cluster, so that nothing typed is lost.
    pub form: Markup,
    pub body: Markup,
}

/// `version` changes whenever the body may.
pub fn view(visit: &Visit, view: &View, freshness: Freshness, version: &str) -> String {
    let may_change = !matches!(freshness, Freshness::Snapshot(_) | Freshness::Refused);
    let tabs = html! {
        nav aria-label="Views" { @for (path, name) in TABS {
            a href=(visit.link(path, &[])) aria-current=[(path == view.tab).then_some("page")] { (name) }
        } }
        (age(freshness))
    };
    let main = html! {
        p #offline .summary.warning role="alert" hidden { "Berth cannot be reached. This is what it last said, and the page keeps trying." }
        h1 { (view.title) }
        (view.form)
        div #live data-version=[may_change.then_some(version)] {
            @if matches!(freshness, Freshness::Stale(_)) {
                p.summary.warning role="alert" { "Stale: Berth has lost its watch of the cluster. This is the cluster as it was last seen." }
            }
            (view.body)
        }
    };
    document(&view.title, &tabs, &main)
}

/// It gives the time that the answer is of. The script makes that into an age, from the seconds that had passed by now.
fn age(freshness: Freshness) -> Markup {
    let (state, tone, seconds) = match freshness {
        Freshness::Snapshot(Some(time)) => ("Snapshot", Tone::Plain, Timestamp::now().as_second() - i64::from(time)),
        Freshness::Live => ("Live", Tone::Plain, 0),
        Freshness::Stale(broken_for) => ("Stale", Tone::Warning, broken_for.as_secs() as i64),
        Freshness::Snapshot(None) => {
            return html! { span #freshness { (badge(Tone::Plain, "Snapshot, of unknown age")) } };
        }
        Freshness::Waiting | Freshness::Refused => {
            return html! { span #freshness { (badge(Tone::Warning, "No answer")) } };
        }
    };
    let time = Timestamp::from_second(Timestamp::now().as_second() - seconds).unwrap_or_default();
    // With no script, nothing keeps a live answer live.
    let lead = if freshness == Freshness::Live { "As of".to_owned() } else { format!("{state}, as of") };
    html! { span #freshness data-state=(state) data-age=(seconds.max(0)) title=(written(time)) { (badge(tone, &format!("{lead} {}", written(time)))) } }
}

pub(super) fn written(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(super) fn file(title: &str, report: &Markup) -> String {
    document(title, &html! {}, &html! { h1 { "Placement report" } (report) })
}

fn document(title: &str, tabs: &Markup, main: &Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(*POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Berth" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top { span.brand { "Berth" } (tabs) }
                main #main { (main) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    document.into_string() + "\n"
}
