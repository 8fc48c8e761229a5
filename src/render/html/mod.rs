//! Pages for a browser: a report as one file, and the views of `berth ui`. Maud escapes all that goes in.

mod blocks;
pub mod cluster;
pub mod frame;
pub mod node;
pub mod parts;
pub mod questions;
pub mod workloads;

use maud::Markup;

use super::page::Page;

/// With the frame and the form around it, a view stays under 500 kB.
const MAX_REPORT_BYTES: usize = 200_000;

/// The whole report, in a file that needs nothing else.
pub fn file(draw: &dyn Fn(&mut Page)) -> String {
    let mut page = Page { is_html: true, ..Page::whole() };
    draw(&mut page);
    frame::file(page.summary.as_ref().map_or("Report", |(_, summary)| summary), &blocks::report(&page))
}

/// As much of the report as suits a view.
pub fn report(draw: &dyn Fn(&mut Page)) -> Markup {
    let fits = |page: &Page| blocks::report(page).0.len() <= MAX_REPORT_BYTES;
    blocks::report(&Page { is_html: true, ..Page::whole() }.shrunk(2000, draw, fits).cut_until(fits))
}
