//! Brief, seeded fuzzing of the parsers that are ours. None may panic, and each has a law to keep.

use berth::advise::{self, Cancel, Context};
use berth::index::Cluster;
use berth::model::{LabelSelector, Quantity};
use berth::place::{Policy, Rules};
use berth::serve::{Verb, extender_answer};
use berth::source::store::Store;
use berth::v1;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::index::seeded;
use crate::support::generate::Generator;

static DEMO: std::sync::LazyLock<Cluster> = std::sync::LazyLock::new(|| {
    berth::source::files::load([Ok(berth::source::demo())], Rules::All, &mut |_, _| {}).unwrap()
});

/// `text` with a few pieces cut out, repeated or replaced.
fn mutated(text: &str, seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), text.as_bytes().to_vec());
    for _ in 0..random.usize(1..3) {
        let start = random.usize(..bytes.len());
        let end = bytes.len().min(start + random.usize(..6));
        let pieces = [
            "",
            "null",
            "-1",
            "1e999",
            "9223372036854775807",
            "\"",
            "{",
            "[",
            "]",
            ": ",
            "\n",
            "\\u0000",
            "é",
            "*a ",
            "&a ",
            "<<: ",
        ];
        let piece = if random.bool() { bytes[start..end].repeat(2) } else { random.choice(pieces).unwrap().into() };
        bytes.splice(start..end, piece);
    }
    bytes
}

#[test]
fn quantities_are_read_as_the_api_server_rounds_them() {
    let millis = |text: &str| text.parse::<Quantity>().ok().map(Quantity::millis);
    let gibibyte = 1000 << 30;
    let cases = [
        ("1", 1000),
        ("+.5", 500),
        ("5.", 5000),
        ("0.0001", 1),
        ("1n", 1),
        ("1e3", 1_000_000),
        ("1E-2", 10),
        ("1E", 10_i128.pow(21)),
        ("1.5Gi", gibibyte * 3 / 2),
        ("0.1Ki", 102_400),
    ];
    cases.iter().for_each(|(text, expected)| assert_eq!(millis(text), Some(*expected), "{text}"));
    assert_eq!(millis("100Ei"), Some(i128::from(i64::MAX) * 1000));
    ["", "1K", "1mi", "1 Gi", "1GB", "1..2", "e3", "1e", "1e1.5", "--1", "0x10"]
        .iter()
        .for_each(|text| assert_eq!(millis(text), None, "{text}"));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_quantity_survives_being_printed(text in r"[-+]?[0-9]{0,25}\.?[0-9]{0,25}([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,11}|\PC{0,2})") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn a_selector_that_is_accepted_can_be_evaluated(text in r"([a-c/.é]{1,3}|[=!<>(), ]| in | notin |[0-9]){0,8}") {
        if let Ok(selector) = LabelSelector::parse(&text) {
            prop_assert!(!selector.is_empty() && selector.requirements().all(|requirement| requirement.parses()));
        }
    }

    #[test]
    fn a_taint_is_accepted_only_in_kubectls_shape(spec in r"([a-b/.é ]{1,2}|[=:-]|NoSchedule|:NoExecute){0,5}") {
        let change = v1::what_if_request::Change::Taint(v1::EditNodes { specs: vec![spec.clone()], overwrite: true });
        let request = v1::WhatIfRequest { nodes: vec!["cp-1".into()], change: Some(change), rules: v1::Rules::Node.into(), ..Default::default() };
        if advise::what_if(Context { cluster: &DEMO, policy: &Policy::default(), cancel: &Cancel::default() }, request).is_ok() {
            prop_assert!(spec.matches(':').count() == 1 && spec.matches('=').count() <= 1 && spec.is_ascii() && !spec.contains(' '));
        }
    }

    #[test]
    fn the_extender_answers_json_or_refuses(seed: u64, filters: bool, sends_nodes: bool) {
        let mut generator = Generator::new(seed);
        let candidates = if sends_nodes { json!({"Nodes": {"items": [generator.node("a")]}}) } else { json!({"NodeNames": ["gen-a", "gpu-a", "q\"uote", "spot-a"]}) };
        let body = crate::support::merged(candidates, &json!({"Pod": {"spec": generator.steering(20)}}));
        let verb = if filters { Verb::Filter } else { Verb::Prioritize };
        if let Ok(reply) = extender_answer(verb, &mutated(&body.to_string(), seed), &Store::new(DEMO.clone(), &[]).state(), &Policy::default()) {
            prop_assert!(serde_json::from_slice::<Value>(&reply).is_ok());
        }
    }

    #[test]
    fn a_mangled_manifest_gets_a_report_or_an_error_that_names_its_file(seed: u64, as_yaml: bool) {
        let pod = Generator::new(seed).demanding_pod("p");
        let text = if as_yaml { serde_saphyr::to_string(&pod).unwrap() } else { pod.to_string() };
        let documents = vec![v1::Document { name: "f.yaml".into(), text: String::from_utf8_lossy(&mutated(&text, seed)).into() }];
        let context = Context { cluster: &DEMO, policy: &Policy::default(), cancel: &Cancel::default() };
        match advise::check(context, v1::CheckRequest { documents, ..Default::default() }) {
            Ok(report) => prop_assert!(!report.workloads.is_empty()),
            Err(error) => prop_assert!(error.to_string().starts_with("f.yaml"), "{}", error),
        }
    }
}
