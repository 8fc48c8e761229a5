//! Reports as text for people.

mod audit;
mod capacity;
mod check;
mod each;
mod findings;
mod plan;
pub mod sarif;
mod scale_up;
mod what_if;

use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};

pub use self::audit::audit;
pub use self::capacity::capacity;
pub use self::check::check;
pub use self::each::each;
pub use self::findings::lint;
pub use self::plan::plan;
pub use self::what_if::what_if;
use crate::api::latest::{NotChecked, Scheduler};
use crate::model::Release;
pub use crate::model::words::plain;
use crate::model::words::{count, listing};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const HEADING: Style = Style::new().bold();

/// Text under construction. All that goes in passes through `plain`, since most of it comes from users' files.
pub struct Page {
    text: String,
    is_wide: bool,
}

impl Page {
    pub fn new(is_wide: bool) -> Self {
        Self { text: String::new(), is_wide }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn line(&mut self, indent: usize, text: impl AsRef<str>) {
        self.styled(indent, Style::new(), "", text.as_ref());
    }

    /// A line that starts with `label` in `style`.
    fn styled(&mut self, indent: usize, style: Style, label: &str, rest: &str) {
        self.text += &format!("{:indent$}{style}{}{style:#}{}\n", "", plain(label), plain(rest));
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn heading(&mut self, text: &str) {
        self.gap();
        self.styled(0, HEADING, text, "");
    }

    pub fn table(&mut self, indent: usize, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header.iter().map(|title| plain(title)));
        table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| plain(cell)).collect::<Vec<_>>()));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        for (index, line) in table.lines().enumerate() {
            self.styled(indent, if index == 0 { HEADING } else { Style::new() }, line.trim_end(), "");
        }
    }

    /// The first `most` of `items`, or with `-o wide` all of them.
    fn some_of<'i, T>(&self, items: &'i [T], most: usize) -> &'i [T] {
        if self.is_wide { items } else { &items[..items.len().min(most)] }
    }

    /// Says what `some_of` left out.
    fn and_more<T>(&mut self, indent: usize, items: &[T], most: usize, what: &str) {
        let hidden = items.len() - self.some_of(items, most).len();
        if hidden > 0 {
            self.line(indent, format!("... and {} (-o wide shows all)", count(hidden, &format!("more {what}"))));
        }
    }

    fn admission(&mut self, admission: Option<&crate::api::latest::Admission>) {
        let Some(admission) = admission else { return };
        let plugins = if admission.plugins.is_empty() { "none".to_owned() } else { admission.plugins.join(", ") };
        let origin = admission
            .platform
            .as_ref()
            .filter(|_| !admission.given)
            .map_or_else(|| "as given".to_owned(), |platform| format!("as on {platform}"));
        self.line(0, format!("optional admission plugins, {origin}: {plugins}"));
    }

    /// Nothing for the default profile of the default release.
    fn scheduler(&mut self, scheduler: Option<&Scheduler>) {
        let Some(Scheduler { release, profiles }) = scheduler else { return };
        if !profiles.is_empty() {
            let profiles = profiles.iter().map(|own| format!("{} (strict weight {})", own.name, own.strict_weight));
            self.line(0, format!("as Kubernetes {release} schedules, with the profiles {}", listing(profiles, 4)));
        } else if *release != Release::default().to_string() {
            self.line(0, format!("as Kubernetes {release} schedules"));
        }
    }

    fn not_checked(&mut self, indent: usize, not_checked: &[NotChecked]) {
        for entry in self.some_of(not_checked, 6) {
            self.styled(indent, WARNING, "not checked", &format!(" {}: {}", entry.rule, entry.message));
        }
        self.and_more(indent, not_checked, 6, "gap");
    }
}
