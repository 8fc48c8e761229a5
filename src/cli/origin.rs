//! The command and the cluster that a saved report names.

use std::sync::Arc;

use super::args::{Change, ClusterArgs, Command};
use crate::render::html::Origin;

const LEFT_OUT: &str = "…";
/// Their values may be passwords.
const PRIVATE_FLAGS: [&str; 3] = ["--set", "--set-string", "--set-json"];

pub(super) fn of(command: &Command, cluster: &ClusterArgs) -> Origin {
    let script_arguments = match command {
        Command::Whatif(args) if let Change::Plan { arguments, .. } = &args.change => &arguments[..],
        _ => &[],
    };
    let (mut words, mut is_private) = (vec!["berth".to_owned()], false);
    for word in std::env::args_os().skip(1) {
        let word = word.to_string_lossy();
        let shown = match word.split_once('=') {
            _ if is_private || script_arguments.iter().any(|argument| *argument == word) => LEFT_OUT.to_owned(),
            Some((flag, _)) if PRIVATE_FLAGS.contains(&flag) => format!("{flag}={LEFT_OUT}"),
            _ => shlex::try_quote(&without_user(&word)).map_or_else(|_| LEFT_OUT.to_owned(), String::from),
        };
        is_private = PRIVATE_FLAGS.contains(&&*word);
        words.push(shown);
    }
    let has_cluster = !matches!(command, Command::Lint(_) | Command::Profiles);
    // The targets of a repository may each have files of their own.
    let saved_at = if cluster.from.is_empty() { Arc::default() } else { Arc::clone(&cluster.saved_at) };
    Origin { command: words.join(" "), cluster: has_cluster.then(|| cluster.name()), saved_at }
}

/// A URL may hold a password before its host, or a token in its query.
fn without_user(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let rest = rest.rsplit('@').next().unwrap_or(rest);
    format!("{scheme}://{}", rest.split('?').next().unwrap_or(rest))
}
