//! Reports for people. Each is drawn once, on a `Page`, which then becomes text, Markdown or HTML.

pub mod html;
pub mod markdown;
mod page;
pub mod reports;
pub mod text;

pub use self::page::{Block, Page, Tone};
