//! Upgrades from starts that the real controllers of v1.34.3 were brought to, in the live suite.

use serde_json::{Value, json};

use crate::support::generate_upgrades::Upgrade;
use crate::support::upgrades::{assert_as_predicted, by_check, by_plan};
use crate::support::webhook::Webhook;
use crate::support::{items, project_file};

fn recorded() -> Vec<Value> {
    let lines = std::fs::read_to_string(project_file("tests/recorded/upgrades.jsonl")).unwrap();
    let cases = Vec::from_iter(lines.lines().map(|line| serde_json::from_str(line).unwrap()));
    assert!(cases.len() >= 150);
    cases
}

#[test]
fn upgrades_end_as_they_did_with_the_real_controllers() {
    assert_as_predicted(&recorded());
}

#[test]
fn check_a_plan_and_the_webhook_agree_on_other_upgrades_from_those_starts() {
    let (mut compared, mut warned) = (0, 0);
    for (seed, case) in recorded().iter().enumerate().take(120) {
        let (cluster, mut upgrade) = (items(&case["cluster"]), Upgrade::new(seed));
        assert_eq!(upgrade.next_input(), case["input"], "the generator has changed since the recording");
        let webhook = Webhook::of(cluster, &[]);
        for input in [upgrade.next_input(), upgrade.next_input()] {
            let (check, plan) = (by_check(cluster, &input), by_plan(cluster, &input));
            let warning = webhook.review(json!({"namespace": upgrade.group, "object": input}));
            let context = format!("{input}\ncheck: {check:?}\nplan: {plan:?}\nwebhook: {warning}");
            assert!(warning.is_empty() || !(plan.passes || check.passes), "{context}");
            if check.gets_through.is_some() && plan.gets_through.is_some() {
                assert_eq!((check.gets_through, check.running), (plan.gets_through, plan.running), "{context}");
                assert_eq!(warning.is_empty(), plan.passes, "{context}");
                assert!(plan.passes || !check.passes, "{context}");
                compared += 1;
                warned += usize::from(!warning.is_empty());
            }
        }
    }
    assert!(compared >= 170 && warned >= 50 && compared - warned >= 50, "{compared} {warned}");
}
