//! A refusal in the API server's words, less the parts of the object that it quotes.

use super::api_server::Status;
use crate::manifest::Secrets;
use crate::model::{Problem, Refuser};

const MOST_CAUSES: usize = 5;
const MOST_CHARACTERS: usize = 1500;
const INVALID_VALUE: &str = "Invalid value: ";

/// A problem for each field at fault, with its path from the object. There is at least one.
pub(super) fn problems(status: &Status, secrets: &Secrets) -> Vec<Problem> {
    let clean = |message: &str| {
        let message = without_values(message);
        // Pod Security quotes only fields that are shown, and its words would be lost to a variable that has one.
        let message =
            if Refuser::of(&status.message) == Refuser::PodSecurity { message } else { secrets.remove_from(&message) };
        let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
        words.chars().take(MOST_CHARACTERS).collect::<String>()
    };
    let is_validation = Refuser::of(&status.message) == Refuser::Other;
    let mut problems = Vec::new();
    for (field, message) in
        status.causes.iter().filter(|(field, _)| is_validation && !field.is_empty() && field != "patch")
    {
        // The lines after the first are a diff of the whole spec.
        let field = secrets.remove_from(field.trim_start_matches('.'));
        problems.push(Problem::invalid(field, clean(message.lines().next().unwrap_or_default())));
    }
    problems.truncate(MOST_CAUSES);
    if problems.is_empty() {
        let message = clean(without_subject(&status.message));
        let field = message
            .split_once("unknown field \"")
            .and_then(|(_, rest)| rest.split_once('"'))
            .map_or("", |(field, _)| field);
        problems.push(Problem::invalid(field.to_owned(), message));
    }
    problems
}

/// Without the lead `pods "web-x7k2p" is forbidden: `, whose name may be a random one.
fn without_subject(message: &str) -> &str {
    for verdict in ["\" is forbidden: ", "\" is invalid: "] {
        if let Some((subject, rest)) = message.split_once(verdict)
            && subject.matches('"').count() == 1
        {
            return rest;
        }
    }
    message
}

/// The value of a field that is invalid may be a whole pod template.
fn without_values(message: &str) -> String {
    let (mut kept, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once(INVALID_VALUE) {
        kept.push_str(before);
        kept.push_str("Invalid value");
        rest = &after[value_length(after)..];
    }
    // A patch that cannot be applied is quoted as Go prints a map.
    let whole = kept + rest;
    whole.split_once("map[").map_or_else(|| whole.clone(), |(before, _)| format!("{before}…"))
}

/// Up to the first colon that is outside all quotes and brackets.
fn value_length(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_i32, false, false);
    for (offset, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth -= 1,
            ':' if depth == 0 => return offset,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_value_is_dropped_whatever_it_holds() {
        let template = r#"Invalid value: {"env":[{"value":"a:b\"}]:"}]}: field is immutable"#;
        assert_eq!(without_values(template), "Invalid value: field is immutable");
        let in_go = r#"[a: Invalid value: core.Spec{Args:[]string{"x"}}: fixed, b: Invalid value: "y": bad]"#;
        assert_eq!(without_values(in_go), "[a: Invalid value: fixed, b: Invalid value: bad]");
        assert_eq!(without_values("cannot merge map[env:secret] here"), "cannot merge …");
    }
}
