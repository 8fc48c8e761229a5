//! kubectl lines for a POSIX shell.

use serde_json::{Value as Json, json};

use crate::api::latest::{Fix, Target};
use crate::api::patch;
use crate::model::well_known::JOB_UID_LABELS;

/// `None` if one of the `operands`, which may come from a file, could pass for an option or could not be typed.
pub(super) fn line(verb: &[&str], operands: &[&str], flags: &[&str]) -> Option<String> {
    if operands.iter().any(|word| word.starts_with('-'))
        || operands.iter().chain(flags).any(|word| word.contains(char::is_control))
    {
        return None;
    }
    let quoted = |word: &&str| {
        if word.starts_with("--type=") {
            Some((*word).to_owned())
        } else {
            Some(shlex::try_quote(word).ok()?.into_owned())
        }
    };
    let words: Option<Vec<String>> = ["kubectl"].iter().chain(verb).chain(operands).chain(flags).map(quoted).collect();
    Some(words?.join(" "))
}

/// A line about one object, such as `kubectl VERB deployment web -n shop FLAGS`.
pub(super) fn about(verb: &[&str], Target { kind, namespace, name }: &Target, flags: &[&str]) -> Option<String> {
    line(verb, &[&kind.to_lowercase(), name], &[&["-n", namespace], flags].concat())
}

pub(super) struct Patch {
    flag: &'static str,
    text: String,
}

impl Patch {
    pub fn merge(changes: &Json) -> Self {
        Self { flag: "--type=merge", text: changes.to_string() }
    }

    pub fn of(fix: &Fix) -> Self {
        match &fix.patch {
            Some(changes) => Self::merge(&patch::to_json(changes)),
            None => Self {
                flag: "--type=json",
                text: Json::from_iter(fix.json_patch.iter().map(patch::to_json)).to_string(),
            },
        }
    }

    /// The API server refuses a new Job that has the selector and the labels which it gave to the old one.
    pub fn for_new_job() -> Self {
        let labels = Json::from_iter(JOB_UID_LABELS.map(|key| (key, Json::Null)));
        Self::merge(
            &json!({"metadata": {"labels": labels}, "spec": {"selector": null, "template": {"metadata": {"labels": labels}}}}),
        )
    }

    pub fn command(&self, target: &Target) -> Option<String> {
        about(&["patch"], target, &[self.flag, "-p", &self.text])
    }
}

/// Deletes an object whose spec cannot change, and makes it again with `patches`. If one fails, nothing is deleted.
pub(super) fn recreate(target: &Target, patches: &[Patch]) -> Option<String> {
    let mut lines = vec![about(&["get"], target, &["-o", "json"])?];
    for patch in patches {
        lines.push(line(&["patch", "--local", "-f", "-", "-o", "json"], &[], &[patch.flag, "-p", &patch.text])?);
    }
    lines.push(line(&["replace", "--force", "-f", "-"], &[], &[])?);
    Some(lines.join(" | "))
}

/// `command`, with each of its kubectl lines told to use `context`.
pub fn in_context(command: &str, context: &str) -> Option<String> {
    let (words, mut lines) = (shlex::split(command)?, String::new());
    for part in words.split_inclusive(|word| word == "&&" || word == "|") {
        let part = Vec::from_iter(part.iter().skip(1).map(String::as_str));
        let (words, operator) = part.split_at(part.len() - usize::from(matches!(part.last(), Some(&("&&" | "|")))));
        lines += &line(&["--context"], &[context], words)?;
        lines.extend(operator.iter().map(|operator| format!(" {operator} ")));
    }
    Some(lines)
}

/// The same fix for a bare pod of this `name`, which is like the one that it was made for.
pub fn for_other_pod(mut fix: Fix, name: &str) -> Fix {
    if let Some(target) = fix.target.as_mut().filter(|target| target.kind == "Pod") {
        let old = about(&["get"], target, &[]);
        name.clone_into(&mut target.name);
        let rest = old.and_then(|old| fix.command.as_ref()?.strip_prefix(&old));
        fix.command = about(&["get"], target, &[]).zip(rest).map(|(new, rest)| new + rest);
    }
    fix
}
