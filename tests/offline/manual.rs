//! Keeps the manual true.

use berth::diagnose::Code;
use berth::model::Rule;

use crate::support::berth::berth;
use crate::support::project_file;

fn read(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

#[test]
fn the_output_in_the_manual_is_what_the_commands_print() {
    let manual = [
        "README.md",
        "docs/commands.md",
        "docs/admission.md",
        "docs/autoscalers.md",
        "docs/plans.md",
        "docs/explain.md",
    ]
    .map(read)
    .concat();
    let examples: Vec<&str> =
        manual.split("```console\n$ berth ").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 3);
    for (command, shown) in examples.iter().map(|example| example.split_once('\n').unwrap()) {
        assert_eq!(berth(&command.split(' ').collect::<Vec<_>>(), "").stdout, shown, "berth {command}");
    }
}

#[test]
fn every_finding_code_is_documented_with_its_severity() {
    let page = read("docs/findings.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{}` | {}", code.as_str(), code.severity().into_str())), "{}", code.as_str());
    }
    assert_eq!(page.lines().filter(|line| line.starts_with("| `")).count(), Code::ALL.len());
}

#[test]
fn every_rule_that_can_go_unchecked_is_documented() {
    let page = read("docs/not-checked.md");
    for rule in <Rule as strum::VariantArray>::VARIANTS {
        assert!(page.contains(&format!("`{}`", rule.into_str())), "{}", rule.into_str());
    }
}
