//! Berth against the tables in tests/rules.

use crate::support::berth::on;
use crate::support::generate::fixtures;
use crate::support::parity::answer;
use crate::support::rule_cases::cases;

#[test]
fn every_case_of_every_rule_gives_its_answer() {
    let mut wrong = Vec::new();
    for (name, case) in cases() {
        let output =
            on(&[fixtures(), case.cluster()].concat(), &["check", "-f", "-", "--nodes"], case.pod().to_string());
        let report = output.json();
        if let Some(difference) = case.difference(answer(&report, &report["workloads"][0])) {
            wrong.push(format!("{name}{difference}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
