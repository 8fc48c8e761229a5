//! A report as a list of blocks, before it has a format.

use std::fmt::Display;

use crate::api::latest::{Admission, DryRun, Finding, NotChecked, Scheduler};
use crate::model::Release;
use crate::model::words::{count, listing, plain};

/// Each list is cut to this share, in percent, of what it would show on a roomy screen.
const SHARES: [usize; 8] = [2000, 400, 100, 50, 25, 10, 4, 0];
/// In HTML a longer list of names goes on in further lines, which a search and a pager can take one by one.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warning,
    Error,
}

/// All text in it has passed through `plain`, since most of it comes from users' files.
#[derive(Clone)]
pub enum Block {
    Gap,
    /// It starts with `label` in its tone. At no indent, one with a label is a heading for the indented blocks after it.
    Line {
        indent: usize,
        tone: Tone,
        label: String,
        rest: String,
    },
    Table {
        indent: usize,
        header: Vec<String>,
        rows: Vec<Vec<String>>,
        /// The column that is drawn as badges, and the tone of each row's.
        badges: Option<(usize, Vec<Tone>)>,
    },
    /// To be copied, so never wrapped.
    Code {
        indent: usize,
        lines: Vec<String>,
    },
    /// The kubectl lines with which a view can try the fix above it, and the workload that it is for.
    Trial {
        workload: String,
        lines: String,
    },
    Finding(Box<Finding>),
    /// What a list leaves out.
    More {
        indent: usize,
        what: String,
    },
    Timeline(Vec<Moment>),
}

impl Block {
    /// A block with none ends what a heading holds.
    pub(super) fn indent(&self) -> usize {
        match self {
            Self::Line { indent, .. }
            | Self::Table { indent, .. }
            | Self::Code { indent, .. }
            | Self::More { indent, .. } => *indent,
            Self::Trial { .. } => 6,
            Self::Timeline(_) => 2,
            Self::Finding(_) | Self::Gap => 0,
        }
    }
}

#[derive(Clone)]
pub struct Moment {
    pub tone: Tone,
    pub when: String,
    pub what: String,
    pub moves: Vec<Move>,
    pub left_out: usize,
}

#[derive(Clone)]
pub struct Move {
    pub tone: Tone,
    pub pod: String,
    pub from: String,
    pub to: String,
    pub why: String,
}

#[derive(Clone)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// The answer in one line. A terminal shows it last, where the eye is, and a document first.
    pub summary: Option<(Tone, String)>,
    /// The cluster that it is about, which a comment must name.
    pub subject: Option<String>,
    /// `None` leaves nothing out.
    pub(super) share: Option<usize>,
    /// It can show a picture, and has room for what is fine too.
    pub(super) is_html: bool,
}

impl Page {
    /// With nothing left out.
    pub fn whole() -> Self {
        Self { blocks: Vec::new(), summary: None, subject: None, share: None, is_html: false }
    }

    /// Draws with ever shorter lists, from `share` down, until what `write` makes of it `fits`. Returns the last try.
    pub(super) fn shrunk(self, share: usize, draw: &dyn Fn(&mut Self), fits: impl Fn(&Self) -> bool) -> Self {
        let mut page = self.clone();
        for share in SHARES.into_iter().filter(|smaller| *smaller <= share) {
            page = Self { share: Some(share), ..self.clone() };
            draw(&mut page);
            if fits(&page) {
                break;
            }
        }
        page
    }

    /// For a limit that must hold whatever the report is: drops its end.
    pub(super) fn cut_until(mut self, fits: impl Fn(&Self) -> bool) -> Self {
        let mut kept = self.blocks.len();
        while !fits(&self) && kept > 0 {
            kept /= 2;
            self.blocks.truncate(kept);
            self.blocks.push(Block::More { indent: 0, what: "the rest of this report".to_owned() });
        }
        self
    }

    pub(super) fn is_wide(&self) -> bool {
        self.share.is_none()
    }

    pub fn line(&mut self, indent: usize, text: impl AsRef<str>) {
        self.styled(indent, Tone::Plain, "", text.as_ref());
    }

    pub fn styled(&mut self, indent: usize, tone: Tone, label: &str, rest: &str) {
        let (mut indent, mut label, mut rest, mut glue) = (indent, label, rest, "");
        while self.is_html
            && let Some(end) = rest.get(rest.floor_char_boundary(LONGEST_LINE)..).and_then(|tail| tail.find(", "))
        {
            let (start, tail) = rest.split_at(rest.floor_char_boundary(LONGEST_LINE) + end + 1);
            self.blocks.push(Block::Line { indent, tone, label: plain(label), rest: glue.to_owned() + &plain(start) });
            if indent == 0 {
                (indent, label) = (2, "");
            }
            (rest, glue) = (tail, if label.is_empty() { "" } else { ":" });
        }
        self.blocks.push(Block::Line { indent, tone, label: plain(label), rest: glue.to_owned() + &plain(rest) });
    }

    pub fn gap(&mut self) {
        if !matches!(self.blocks.last(), None | Some(Block::Gap)) {
            self.blocks.push(Block::Gap);
        }
    }

    pub fn heading(&mut self, tone: Tone, text: &str) {
        self.gap();
        self.styled(0, tone, text, "");
    }

    pub fn table(&mut self, indent: usize, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut header = Vec::from_iter(header.iter().map(|title| plain(title)));
        let mut rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.iter().map(|cell| plain(cell)).collect()).collect();
        // A last column for remarks is left out where there are none.
        if rows.iter().chain([&header]).all(|row| row.last().is_some_and(String::is_empty)) {
            for row in rows.iter_mut().chain([&mut header]) {
                row.pop();
            }
        }
        self.blocks.push(Block::Table { indent, header, rows, badges: None });
    }

    /// For the table that was added last.
    pub fn badges(&mut self, column: usize, tones: impl Iterator<Item = Tone>) {
        if let Some(Block::Table { badges, .. }) = self.blocks.last_mut() {
            *badges = Some((column, tones.collect()));
        }
    }

    pub(super) fn code(&mut self, indent: usize, text: &str) {
        self.blocks.push(Block::Code { indent, lines: text.lines().map(plain).collect() });
    }

    pub fn sum_up(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.summary = Some((tone, plain(text.as_ref())));
    }

    /// Makes the summary agree with the exit status, where a flag has decided that: `Fails under --strict`.
    pub fn agree_with(&mut self, passes: bool, lead: &str) {
        if let Some((tone, text)) = self.summary.as_mut().filter(|(tone, _)| !passes && *tone != Tone::Error) {
            (*tone, *text) = (Tone::Error, format!("{lead}: {text}"));
        }
    }

    /// How many of a list to show, of which a roomy screen would show `most`.
    pub(super) fn room_for(&self, most: usize) -> usize {
        self.share.map_or(usize::MAX, |share| (most.saturating_mul(share) / 100).max(most.min(1)))
    }

    pub fn some_of<'i, T>(&self, items: &'i [T], most: usize) -> &'i [T] {
        &items[..items.len().min(self.room_for(most))]
    }

    /// The first few of `items`, or all of them where nothing is left out.
    pub fn listing<T: Display>(&self, items: impl IntoIterator<Item = T>, most: usize) -> String {
        listing(items, self.most(most))
    }

    pub(super) fn most(&self, few: usize) -> usize {
        if self.is_wide() { usize::MAX } else { few }
    }

    /// Says what `some_of` left out.
    pub fn and_more<T>(&mut self, indent: usize, items: &[T], most: usize, what: &str) {
        self.left_out(indent, items.len() - self.some_of(items, most).len(), what);
    }

    pub(super) fn left_out(&mut self, indent: usize, hidden: usize, what: &str) {
        if hidden > 0 {
            self.blocks.push(Block::More { indent, what: count(hidden, &format!("more {what}")) });
        }
    }

    /// What the answer knows of admission: whether the API server was asked, and what was taken for granted.
    pub(super) fn admission(&mut self, dry_run: Option<&DryRun>, plugins: Option<&Admission>, absent_kinds: &[String]) {
        let mut parts = Vec::new();
        match dry_run {
            Some(DryRun { asked: true, objects, pods, reason }) => {
                let asked = [(*objects, "object"), (*pods, "pod")].into_iter().filter(|(number, _)| *number > 0);
                let asked: Vec<String> = asked.map(|(number, noun)| count(number, noun)).collect();
                parts.push(format!("the API server judged {} in a dry run", asked.join(" and ")));
                parts.extend(reason.as_ref().map(|reason| format!("the rest is modelled, since {reason}")));
            }
            Some(DryRun { reason: Some(reason), .. }) => parts.push(format!("modelled, with no dry run: {reason}")),
            _ => {}
        }
        if let Some(admission) = plugins {
            let plugins = if admission.plugins.is_empty() { "none".to_owned() } else { admission.plugins.join(", ") };
            let platform = admission.platform.as_ref().filter(|_| !admission.given);
            let origin = platform.map_or_else(|| "as given".to_owned(), |platform| format!("as on {platform}"));
            parts.push(format!("the optional plugins are taken to be {origin}: {plugins}"));
        }
        if !parts.is_empty() {
            self.line(0, format!("admission: {}", parts.join("; ")));
        }
        if !absent_kinds.is_empty() {
            self.line(0, format!("not looked at, since the cluster's files hold none: {}", absent_kinds.join(", ")));
        }
    }

    /// Nothing for the default profile of the default release.
    pub(super) fn scheduler(&mut self, scheduler: Option<&Scheduler>) {
        let Some(Scheduler { release, profiles }) = scheduler else { return };
        if !profiles.is_empty() {
            let profiles =
                profiles.iter().map(|profile| format!("{} (strict weight {})", profile.name, profile.strict_weight));
            self.line(0, format!("as Kubernetes {release} schedules, with the profiles {}", self.listing(profiles, 4)));
        } else if *release != Release::default().to_string() {
            self.line(0, format!("as Kubernetes {release} schedules"));
        }
    }

    pub fn not_checked(&mut self, indent: usize, not_checked: &[NotChecked]) {
        for entry in self.some_of(not_checked, 6) {
            self.styled(indent, Tone::Warning, "not checked", &format!(" {}: {}", entry.rule, entry.message));
        }
        self.and_more(indent, not_checked, 6, "gap");
    }
}

/// In the order in which each key first comes.
pub(super) fn grouped<'i, T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = &'i T>,
    key: impl Fn(&'i T) -> K,
) -> Vec<Vec<&'i T>> {
    let (mut groups, mut positions) = (Vec::<Vec<&T>>::new(), foldhash::HashMap::<K, usize>::default());
    for item in items {
        let position = *positions.entry(key(item)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(item);
    }
    groups
}
