//! Messages are written for the command line too, so a view says what each flag that they name is on the page.

use maud::{Markup, html};

use super::visit::Visit;

const AT_START: &str = "is a flag of berth ui and berth serve, and holds for every view once Berth is started with it";
const FORCE: &str = "is the box “Drain pods with no controller or with local data too”";
/// Each flag as messages have it, and what it is on the page.
const FLAGS: [(&str, &str); 8] = [
    ("--accept scale-up", "is the box “Count new nodes”"),
    ("--create-namespace", "is the box “Create the namespace”"),
    ("use --force", FORCE),
    ("use --delete-emptydir-data", FORCE),
    ("use --skip-wait-for-delete-timeout", "is the box “Pass over pods that stay Terminating”"),
    ("--admission-plugins", AT_START),
    ("--instance-types", AT_START),
    ("--pools", AT_START),
];

/// For the flags that `answer` names.
pub fn legend(visit: &Visit, answer: &Markup) -> Markup {
    // In a runbook, the flags of a drain go on its own kubectl line.
    let is_named = |flag: &str| answer.0.contains(flag) && !(visit.is_for_runbook() && flag.starts_with("use "));
    html! { @for (flag, meaning) in FLAGS.iter().filter(|(flag, _)| is_named(flag)) {
        p.muted.flag { "On this page, " code { (flag.trim_start_matches("use ")) } " " (meaning) "." }
    } }
}
