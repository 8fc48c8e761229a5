//! A page as a comment on a pull request.

use super::page::{Block, Page, Tone};
use crate::api::latest::Finding;
use crate::model::words::plain;

/// GitHub takes 65,536 characters, and a job may add a few lines of its own.
const MAX_BYTES: usize = 64_000;
/// By this, and by the line after it that names the cluster, a job can find its earlier comment.
const MARKER: &str = "<!-- berth -->";

pub fn comment(draw: &dyn Fn(&mut Page)) -> String {
    let fits = |page: &Page| write(page).len() <= MAX_BYTES;
    write(&Page::whole().shrunk(400, draw, fits).cut_until(fits))
}

fn write(page: &Page) -> String {
    let mut out = format!("{MARKER}\n");
    if let Some(subject) = &page.subject {
        // Nothing in it may end the comment.
        let words = subject.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        out += &format!("<!-- berth: {} -->\n", Vec::from_iter(words.take(40)).join("-"));
    }
    if let Some((tone, summary)) = &page.summary {
        out += &format!("### {}Berth: {}\n", sign(*tone), text(summary));
    }
    out.extend(page.subject.as_ref().map(|subject| format!("\nOn {}.\n", code(&plain(subject)))));
    // A list item can only be one level deeper than the one before it.
    let mut levels: Vec<usize> = Vec::new();
    for block in &page.blocks {
        let was_in_list = !levels.is_empty();
        let mut item = |indent: usize, text: String| {
            levels.retain(|level| *level < indent);
            levels.push(indent);
            format!("{}{}- {text}\n", if was_in_list { "" } else { "\n" }, "  ".repeat(levels.len() - 1))
        };
        let written = match block {
            Block::Line { indent: 0, label, rest, .. } if label.is_empty() => format!("\n{}\n", text(rest)),
            Block::Line { indent: 0, tone, label, rest } => format!("\n{}{}\n", sign(*tone), line(label, rest)),
            Block::Line { indent, label, rest, .. } => item(*indent, line(label, rest)),
            Block::Finding(finding) => item(0, finding_line(finding)),
            Block::More { indent, what } => item(*indent, format!("*... and {what}, which `-o wide` shows*")),
            Block::Table { header, rows, .. } => table(header, rows),
            Block::Code { lines, .. } => {
                let fence = "`".repeat(lines.iter().map(|line| longest_ticks(line)).max().unwrap_or(0).max(2) + 1);
                format!("\n{fence}\n{}\n{fence}\n", lines.join("\n"))
            }
            Block::Gap | Block::Timeline(_) | Block::Trial { .. } => continue,
        };
        if !written.trim_start().starts_with("- ") {
            levels.clear();
        }
        out += &written;
    }
    out
}

fn sign(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "✅ ",
        Tone::Warning => "⚠️ ",
        Tone::Error => "❌ ",
        Tone::Plain | Tone::Strong => "",
    }
}

fn line(label: &str, rest: &str) -> String {
    let (glue, words) = rest.split_at(rest.len() - rest.trim_start_matches([':', ',', '.', ' ']).len());
    if label.is_empty() { text(rest) } else { format!("**{}**{glue}{}", text(label), text(words)) }
}

fn finding_line(finding: &Finding) -> String {
    let object = if finding.object.is_empty() { String::new() } else { format!(" {}", code(&finding.object)) };
    let mut out =
        format!("**{}** {}{object}: {}", text(&finding.severity), code(&finding.code), text(&finding.message));
    if let Some(((file, line), excerpt)) = finding.file.as_ref().zip(finding.line).zip(finding.excerpt.as_ref()) {
        let place = format!("{}:{line}", finding.source.as_ref().unwrap_or(file));
        out += &format!("<br>{} {}", code(&place), code(excerpt.trim()));
    }
    out
}

fn table(header: &[String], rows: &[Vec<String>]) -> String {
    let row = |cells: &[String]| {
        // A bar ends a cell even inside a code span, and the backslashes before it would undo its escape.
        let cells = Vec::from_iter(cells.iter().map(|cell| text(&cell.replace("\\|", "\\ |")).replace('|', "\\|")));
        format!("| {} |\n", cells.join(" | "))
    };
    let rows = String::from_iter(rows.iter().map(|cells| row(cells)));
    format!("\n{}|{}\n{}", row(header), " --- |".repeat(header.len()), rows)
}

/// Escapes would not do: GitHub makes mentions and links of what is left after them. So each word that could mean
/// anything to it goes in a code span.
fn text(text: &str) -> String {
    let word = |(index, word): (usize, &str)| {
        let core = word.trim_end_matches([',', ';', ':', '.', ')']);
        let could_start_a_block =
            index == 0 && (word.starts_with(['-', '+', '=']) || core.parse::<u64>().is_ok() && core != word);
        let is_prose = core.chars().all(|letter| letter.is_alphanumeric() || "-/=+%'\"(),;.".contains(letter));
        let could_link = core.contains("www.") || core.to_ascii_lowercase().contains("gh-");
        if core.is_empty() || is_prose && !could_link && !could_start_a_block {
            word.to_owned()
        } else {
            code(core) + &word[core.len()..]
        }
    };
    Vec::from_iter(text.split_whitespace().enumerate().map(word)).join(" ")
}

fn code(text: &str) -> String {
    let (ticks, pad) = ("`".repeat(longest_ticks(text) + 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn longest_ticks(text: &str) -> usize {
    text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0)
}
