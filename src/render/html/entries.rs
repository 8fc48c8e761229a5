//! A report as a list of entries, each of which makes sense under its heading alone. A search and a pager choose among those.

use crate::render::page::{Block, Moment, Move, Page};

/// Of the blocks that are indented under a line.
const MOST_TOGETHER: usize = 12;

pub(super) struct Entry<'p> {
    heading: Option<&'p Block>,
    part: Part<'p>,
}

enum Part<'p> {
    /// A line with what is indented under it, such as a fix with its caution and its patch, or any other block.
    Blocks(&'p [Block]),
    /// A table, and the number of one of its rows.
    Row(&'p Block, usize),
    /// `None` for a moment in which no pod moves.
    Move(&'p Moment, Option<&'p Move>),
}

pub(super) fn entries(page: &Page) -> Vec<Entry<'_>> {
    let (mut entries, mut rest) = (Vec::new(), &page.blocks[..]);
    let (mut heading, mut holds_findings) = (None, false);
    while let [block, after @ ..] = rest {
        let is_under_heading = match block {
            Block::Gap => true,
            Block::Finding(_) => holds_findings,
            block => block.indent() > 0,
        };
        heading = heading.filter(|_| is_under_heading);
        let next = after.iter().find(|next| !matches!(next, Block::Gap));
        let (mut taken, mut add) = (1, |part| entries.push(Entry { heading, part }));
        match block {
            Block::Gap => {}
            Block::Line { indent: 0, label, rest, .. }
                if !label.is_empty() && (rest.is_empty() || next.is_some_and(|next| next.indent() > 0)) =>
            {
                holds_findings = matches!(next, Some(Block::Finding(_)));
                if holds_findings || next.is_some_and(|next| next.indent() > 0) {
                    heading = Some(block);
                } else {
                    add(Part::Blocks(std::slice::from_ref(block)));
                }
            }
            Block::Table { rows, .. } => {
                for row in 0..rows.len() {
                    add(Part::Row(block, row));
                }
            }
            Block::Timeline(moments) => {
                for moment in moments {
                    if moment.moves.is_empty() {
                        add(Part::Move(moment, None));
                    }
                    for moved in &moment.moves {
                        add(Part::Move(moment, Some(moved)));
                    }
                }
            }
            _ => {
                let is_under = |other: &&Block| {
                    other.indent() > block.indent() && !matches!(other, Block::Table { .. } | Block::Timeline(_))
                };
                taken += after.iter().take(MOST_TOGETHER).take_while(is_under).count();
                add(Part::Blocks(&rest[..taken]));
            }
        }
        rest = &rest[taken..];
    }
    entries
}

impl Entry<'_> {
    /// What a search may find it by.
    pub fn words(&self) -> String {
        let own = match self.part {
            Part::Blocks(blocks) => blocks.iter().map(words).collect(),
            Part::Row(Block::Table { rows, .. }, row) => rows[row].join(" "),
            Part::Row(..) => String::new(),
            Part::Move(Moment { when, what, .. }, None) => format!("{when} {what}"),
            Part::Move(Moment { when, what, .. }, Some(Move { pod, from, to, why, .. })) => {
                format!("{when} {what} {pod} {from} {to} {why}")
            }
        };
        self.heading.map(words).unwrap_or_default() + &own
    }
}

fn words(block: &Block) -> String {
    match block {
        Block::Line { label, rest, .. } => format!("{label}{rest} "),
        Block::Code { lines, .. } => lines.join(" ") + " ",
        Block::Finding(own) => {
            format!("{} {} {} {} {} ", own.severity, own.code, own.object, own.message, own.file())
        }
        _ => String::new(),
    }
}

/// The blocks that show `entries`, each under its heading.
pub(super) fn blocks_of<'e>(entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Vec<Block> {
    let (mut blocks, mut previous) = (Vec::new(), None::<&Entry<'_>>);
    for entry in entries {
        let sibling =
            previous.filter(|other| other.heading.map(std::ptr::from_ref) == entry.heading.map(std::ptr::from_ref));
        if sibling.is_none() {
            blocks.extend(entry.heading.cloned());
        }
        let sibling = sibling.map(|sibling| &sibling.part);
        match entry.part {
            Part::Blocks(own) => blocks.extend_from_slice(own),
            Part::Row(table, row) => {
                let is_begun = matches!(sibling, Some(Part::Row(other, _)) if std::ptr::eq(*other, table));
                add_row(&mut blocks, table, row, is_begun);
            }
            Part::Move(moment, moved) => {
                let is_begun = matches!(sibling, Some(Part::Move(other, _)) if std::ptr::eq(*other, moment));
                add_move(&mut blocks, moment, moved, is_begun);
            }
        }
        previous = Some(entry);
    }
    blocks
}

fn add_row(blocks: &mut Vec<Block>, table: &Block, row: usize, is_begun: bool) {
    let Block::Table { indent, header, rows, badges } = table else { return };
    if !is_begun {
        let badges = badges.as_ref().map(|(column, _)| (*column, Vec::new()));
        blocks.push(Block::Table { indent: *indent, header: header.clone(), rows: Vec::new(), badges });
    }
    if let Some(Block::Table { rows: shown, badges: shown_badges, .. }) = blocks.last_mut() {
        shown.push(rows[row].clone());
        if let (Some((_, shown)), Some((_, tones))) = (shown_badges, badges) {
            shown.extend(tones.get(row));
        }
    }
}

fn add_move(blocks: &mut Vec<Block>, moment: &Moment, moved: Option<&Move>, is_begun: bool) {
    if !matches!(blocks.last(), Some(Block::Timeline(_))) {
        blocks.push(Block::Timeline(Vec::new()));
    }
    let Some(Block::Timeline(moments)) = blocks.last_mut() else { return };
    if !is_begun {
        let Moment { tone, when, what, .. } = moment;
        moments.push(Moment { tone: *tone, when: when.clone(), what: what.clone(), moves: Vec::new(), left_out: 0 });
    }
    if let Some(shown) = moments.last_mut() {
        shown.moves.extend(moved.cloned());
    }
}
