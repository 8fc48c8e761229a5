//! From a shell script's text to its commands. Nothing is run or expanded, so what needs a shell is refused.

use crate::manifest::{Input, InputError};

pub(super) struct Command {
    /// Where it starts.
    pub line: u32,
    /// As written, on one line and without its comment.
    pub text: String,
    pub words: Vec<String>,
}

pub(super) fn commands(input: &Input) -> Result<Vec<Command>, InputError> {
    let (mut commands, mut text, mut start) = (Vec::new(), String::new(), None);
    let (mut quote, mut lines) = (None, (1..).zip(input.text.lines()).peekable());
    while let Some((number, line)) = lines.next() {
        let line_of_command = *start.get_or_insert(number);
        let fail = |cause: String| input.error(Some(number), format!("{cause}: {}", start_of(line)));
        let goes_on = scan(line, &mut quote, &mut text).map_err(fail)?;
        if goes_on && lines.peek().is_some() {
            continue;
        }
        let words = shlex::split(&text).ok_or_else(|| fail("a quote is not closed".to_owned()))?;
        if !words.is_empty() {
            let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            commands.push(Command { line: line_of_command, text, words });
        }
        (text, start) = (String::new(), None);
    }
    Ok(commands)
}

/// Adds `line` to `text`, up to its comment. Returns whether it ends in a backslash.
fn scan(line: &str, quote: &mut Option<char>, text: &mut String) -> Result<bool, String> {
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match (letter, *quote) {
            ('\'' | '"', None) => *quote = Some(letter),
            (_, Some(open)) if letter == open => *quote = None,
            (_, Some('\'')) => {}
            ('\\', _) if letters.as_str().is_empty() => return Ok(true),
            ('\\', _) if letters.as_str().trim().is_empty() => {
                return Err("a space follows the backslash, so the line does not go on".to_owned());
            }
            ('\\', _) => {
                text.extend([letter].into_iter().chain(letters.next()));
                continue;
            }
            ('$' | '`', _) => {
                return Err("variables and substitutions are not expanded; write the value out".to_owned());
            }
            ('#', None) if text.chars().last().is_none_or(char::is_whitespace) => break,
            (';' | '&' | '|' | '<' | '>' | '(' | ')' | '*' | '?' | '{' | '}', None) => {
                return Err(format!("`{letter}` needs a shell, and a plan has one plain command on each line"));
            }
            _ => {}
        }
        text.push(letter);
    }
    Ok(false)
}

/// The first words of a command that is refused. Its flags and assignments may hold a password.
pub(super) fn start_of(command: &str) -> String {
    let is_plain = |word: &&str| {
        !word.starts_with('-') && word.chars().all(|letter| letter.is_alphanumeric() || "-_./".contains(letter))
    };
    let names_a_resource = command.trim_start().starts_with("kubectl");
    let mut words: Vec<&str> =
        command.split_whitespace().take(if names_a_resource { 3 } else { 1 }).take_while(is_plain).collect();
    if words.len() < command.split_whitespace().count() {
        words.push("…");
    }
    words.join(" ")
}
