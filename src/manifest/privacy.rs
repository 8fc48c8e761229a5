//! Which parts of a manifest a report may repeat.
//!
//! Reports end up in build logs and pull requests, and a password can stand in any field. So a value is repeated only
//! if its field is listed here as one that Berth judges.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Tree, Value};

/// What stands in the place of text that is left out.
const ELLIPSIS: &str = "…";

/// Fields that are shown with all that is in them.
const SHOWN_TREES: [&str; 21] = [
    "accessModes",
    "affinity",
    "labels",
    "limits",
    "matchExpressions",
    "matchLabels",
    "nodeAffinity",
    "nodeSelector",
    "nodeSelectorTerms",
    "os",
    "overhead",
    "podAffinity",
    "podAntiAffinity",
    "ports",
    "requests",
    "rollingUpdate",
    "securityContext",
    "selector",
    "taints",
    "tolerations",
    "topologySpreadConstraints",
];

/// Fields that are shown where they hold a single value.
const SHOWN_VALUES: [&str; 32] = [
    "activeDeadlineSeconds",
    "apiVersion",
    "claimName",
    "completionMode",
    "completions",
    "generateName",
    "groupName",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "imagePullPolicy",
    "kind",
    "maxReplicas",
    "minReplicas",
    "name",
    "namespace",
    "nodeName",
    "parallelism",
    "paused",
    "podManagementPolicy",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "replicas",
    "restartPolicy",
    "runtimeClassName",
    "schedulerName",
    "serviceAccountName",
    "serviceName",
    "suspend",
    "type",
];

/// YAML's own words, which give nothing away.
const SYNTAX: [&str; 4] = ["-", "---", "null", "~"];
const BOOLEANS: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "y", "n"];

/// Shorter text is taken for a secret only between quotes, or it would blank out ordinary words.
const SHORTEST_SECRET: usize = 5;
/// A word of a script or a file with no digit in it must be this long to be taken for a secret by itself.
const SHORTEST_SECRET_WORD: usize = 12;

/// Of one byte, as in `\u003c`.
const LONGEST_ESCAPE: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exposure {
    Shown,
    /// Its keys are shown, and its values are not.
    Keys,
    /// It is where secrets are kept, so not even its keys are shown.
    Secret,
}

impl Exposure {
    fn of_child(self, key: &str, child: &Tree) -> Self {
        let is_scalar = !matches!(child.value, Value::Map(_) | Value::List(_));
        if self == Self::Secret {
            Self::Secret
        } else if self == Self::Shown && is_scalar {
            // A label may be called `env`.
            Self::Shown
        } else if holds_secrets(key) {
            Self::Secret
        } else if SHOWN_TREES.contains(&key) || (is_scalar && SHOWN_VALUES.contains(&key)) {
            Self::Shown
        } else {
            self
        }
    }
}

/// Charts and operators have names of their own for these, such as `extraEnv` and `additionalArgs`.
fn holds_secrets(key: &str) -> bool {
    let is_environment = key.starts_with("env") || key.contains("Env");
    is_environment
        || key.ends_with("Args")
        || matches!(key, "args" | "arguments" | "command" | "httpHeaders" | "data" | "stringData" | "binaryData")
}

/// Calls `visit` for each value, with its key if that may be shown.
fn walk<'t>(
    key: Option<&'t str>,
    tree: &'t Tree,
    exposure: Exposure,
    visit: &mut impl FnMut(Option<&'t str>, &'t Tree, Exposure),
) {
    visit(key, tree, exposure);
    for (key, child) in tree.entries() {
        let shown_key = if exposure != Exposure::Secret || key == "name" { Some(key.as_str()) } else { None };
        walk(shown_key, child, exposure.of_child(key, child), visit);
    }
    for item in tree.items() {
        walk(None, item, exposure, visit);
    }
}

fn scalar(tree: &Tree) -> Option<&str> {
    match &tree.value {
        Value::Text(text) | Value::Number(text) => Some(text),
        _ => None,
    }
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "{}[],:\"'".contains(character)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// For each line of a manifest, the words that may be shown there.
#[derive(Default)]
pub struct ShownWords(HashMap<u32, HashSet<Box<str>>>);

impl ShownWords {
    pub fn of(tree: &Tree) -> Self {
        let mut shown = Self::default();
        shown.add(tree);
        shown
    }

    pub fn add(&mut self, tree: &Tree) {
        walk(None, tree, Exposure::Keys, &mut |key, tree, exposure| {
            let on_line = self.0.entry(tree.line).or_default();
            on_line.extend(words(key.unwrap_or_default()).map(Box::from));
            if exposure == Exposure::Shown {
                on_line.extend(words(scalar(tree).unwrap_or_default()).map(Box::from));
                if matches!(tree.value, Value::Bool(_)) {
                    on_line.extend(BOOLEANS.map(Box::from));
                }
            }
        });
    }

    /// The `text` of `line`, with an ellipsis for each run of other words, comments included.
    pub fn mask(&self, line: u32, text: &str) -> String {
        let on_line = self.0.get(&line);
        let is_shown = |word: &str| {
            let is_listed = |word: &str| on_line.is_some_and(|shown| shown.contains(word));
            let lower_case = word.to_lowercase();
            SYNTAX.contains(&word) || is_listed(word) || (BOOLEANS.contains(&&*lower_case) && is_listed(&lower_case))
        };
        let (mut masked, mut copied_up_to, mut is_in_run) = (String::new(), 0, false);
        for word in words(text) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            if is_shown(word) {
                masked.push_str(&text[copied_up_to..start + word.len()]);
                is_in_run = false;
            } else if !is_in_run {
                masked.push_str(&text[copied_up_to..start]);
                masked.push_str(ELLIPSIS);
                is_in_run = true;
            }
            copied_up_to = start + word.len();
        }
        masked + &text[copied_up_to..]
    }
}

/// Whether the lists in `patch` hold only what may be shown. A merge patch repeats a whole list to change one item.
pub fn repeats_nothing_private(patch: &Tree, shows_images: bool) -> bool {
    let mut is_clean = true;
    walk(None, patch, Exposure::Keys, &mut |_, list, exposure| {
        for item in list.items() {
            walk(None, item, exposure, &mut |key, value, exposure| {
                let is_shown = exposure == Exposure::Shown || (shows_images && key == Some("image"));
                is_clean &= is_shown || (exposure == Exposure::Keys && scalar(value).is_none());
            });
        }
    });
    is_clean
}

/// Text that must be taken out of another program's message.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl From<Vec<String>> for Secrets {
    fn from(texts: Vec<String>) -> Self {
        Self(texts)
    }
}

impl From<Secrets> for Vec<String> {
    fn from(secrets: Secrets) -> Self {
        secrets.0
    }
}

impl Secrets {
    /// Those of an object: its environment, arguments and data.
    pub fn of(object: &Tree) -> Self {
        let mut secrets = Self::default();
        walk(None, object, Exposure::Keys, &mut |key, value, exposure| {
            // A refusal is of little use without the name of the variable.
            if exposure == Exposure::Secret && key != Some("name") {
                secrets.add(scalar(value).unwrap_or_default());
                // With no space after its colon, `value:secret` is all key.
                for (_, stray) in value.entries().iter().filter_map(|(key, _)| key.split_once([':', '='])) {
                    secrets.add(stray);
                }
            }
        });
        secrets
    }

    /// Adds every value in `values`.
    pub fn add_all(&mut self, values: &Tree) {
        walk(None, values, Exposure::Secret, &mut |_, value, _| self.add(scalar(value).unwrap_or_default()));
    }

    /// A message may quote the whole of `text`, or only a part such as the value of a flag.
    pub fn add(&mut self, text: &str) {
        let parts = text.split(|character| is_separator(character) || "=@".contains(character));
        let looks_secret = |part: &&str| {
            part.len() >= SHORTEST_SECRET_WORD
                || (part.len() >= SHORTEST_SECRET && part.contains(|character: char| character.is_ascii_digit()))
        };
        let flag_value = text.split_once('=').map(|(_, value)| value);
        let all = [text].into_iter().chain(flag_value).chain(parts.filter(looks_secret));
        self.0.extend(all.map(str::trim).filter(|secret| !secret.is_empty()).map(str::to_owned));
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    /// Without those that `object` also has in a field which is shown, as a variable may hold its namespace.
    pub fn unless_shown_in(mut self, object: &Tree) -> Self {
        let mut shown = HashSet::default();
        walk(None, object, Exposure::Keys, &mut |_, value, exposure| {
            if exposure == Exposure::Shown {
                shown.extend(scalar(value));
            }
        });
        self.0.retain(|secret| !shown.contains(secret.as_str()) && !BOOLEANS.contains(&secret.as_str()));
        self
    }

    pub fn remove_from(&self, message: &str) -> String {
        let mut secrets: Vec<&str> = self.0.iter().map(String::as_str).collect();
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        let mut message = message.to_owned();
        for secret in secrets {
            if secret.len() < SHORTEST_SECRET {
                for quote in ['"', '\''] {
                    message = message.replace(&format!("{quote}{secret}{quote}"), &format!("{quote}{ELLIPSIS}{quote}"));
                }
                continue;
            }
            let mut searched_up_to = 0;
            while let Some(found) = find_in_any_quoting(&message[searched_up_to..], secret) {
                message.replace_range(searched_up_to + found.start..searched_up_to + found.end, ELLIPSIS);
                searched_up_to += found.start + ELLIPSIS.len();
            }
        }
        message
    }
}

/// Each program escapes punctuation and other scripts in its own way, and leaves ASCII letters and digits alone. So
/// their runs are looked for in order, with room for an escape of each character between them.
fn find_in_any_quoting(message: &str, secret: &str) -> Option<Range<usize>> {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    let runs: Vec<&str> = secret.split(|character| !is_plain(character)).filter(|run| !run.is_empty()).collect();
    let offset_of = |run: &str| run.as_ptr().addr() - secret.as_ptr().addr();
    if let Some(start) = message.find(secret) {
        return Some(start..start + secret.len());
    } else if runs.iter().map(|run| run.len()).sum::<usize>() < SHORTEST_SECRET {
        return None;
    }
    message.match_indices(runs[0]).find_map(|(start, first)| {
        let (mut end, mut reach) = (start + first.len(), start + first.len());
        for pair in runs.windows(2) {
            let gap = offset_of(pair[1]) - offset_of(pair[0]) - pair[0].len();
            reach += gap * LONGEST_ESCAPE + pair[1].len();
            end += message[end..message.floor_char_boundary(reach)].find(pair[1])? + pair[1].len();
        }
        Some(start..end)
    })
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        for (secret, quoted) in [
            ("S3cr\"etPa", r#"S3cr\"etPa"#),
            ("S3cret'Pass", r"S3cret\'Pass"),
            ("gehe\u{ed}m<wort", r"gehe\u00edm\u003cwort"),
            ("*anchored", "anchored"),
        ] {
            let mut secrets = Secrets::default();
            secrets.add(secret);
            assert_eq!(secrets.remove_from(&format!("bad: {quoted}, and {quoted}.")), "bad: …, and ….");
        }
    }
}
