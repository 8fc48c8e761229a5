//! Brief, seeded fuzzing of the parsers that are ours. None may panic, and each has a law to keep.

use crate::support::message;
use berth::advise::{self, Context};
use berth::index::Cluster;
use berth::latest;
use berth::model::{LabelSelector, Quantity};
use berth::place::{Policy, Rules};
use berth::serve::{Verb, extender_answer};
use berth::source::store::Store;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::generate::Generator;
use crate::support::{merged, seeded};

static DEMO: std::sync::LazyLock<Cluster> = std::sync::LazyLock::new(|| {
    berth::source::dump::load([Ok(berth::source::demo().into())], Rules::All, &mut |_, _| {}).unwrap()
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
    for (text, expected) in cases.iter() {
        assert_eq!(millis(text), Some(*expected), "{text}");
    }
    assert_eq!(millis("100Ei"), Some(i128::from(i64::MAX) * 1000));
    for text in ["", "1K", "1mi", "1 Gi", "1GB", "1..2", "e3", "1e", "1e1.5", "--1", "0x10"].iter() {
        assert_eq!(millis(text), None, "{text}");
    }
}

/// Runs `is_accepted` on 1,000 inputs. A law about accepted inputs says nothing unless many were accepted and many
/// were not.
#[track_caller]
fn fuzz<S: Strategy>(inputs: S, is_accepted: impl Fn(S::Value) -> bool) {
    let accepted = std::cell::Cell::new(0);
    let count = |input| {
        accepted.set(accepted.get() + u32::from(is_accepted(input)));
        Ok(())
    };
    TestRunner::new(seeded(1000)).run(&inputs, count).unwrap();
    assert!((50..=950).contains(&accepted.get()), "{} of 1,000 inputs were accepted", accepted.get());
}

#[test]
fn a_quantity_survives_being_printed() {
    fuzz(r"[-+]?[0-9]{0,25}\.?[0-9]{0,25}([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,11}|\PC{0,2})", |text| {
        let Ok(quantity) = text.parse::<Quantity>() else { return false };
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
        true
    });
}

#[test]
fn a_selector_that_is_accepted_can_be_evaluated() {
    fuzz(r"[a-c]?([a-c/.é]{1,3}|[=!<>(), ]| in | notin |[0-9]){0,6}", |text| {
        let Ok(selector) = LabelSelector::parse(&text) else { return false };
        assert!(!selector.is_empty() && selector.requirements().all(|requirement| requirement.parses()));
        true
    });
}

#[test]
fn a_taint_is_accepted_only_in_kubectls_shape() {
    fuzz(r"[ab]?([a-b/.é ]{1,2}|[=:-]|NoSchedule){0,3}(:NoExecute)?", |spec| {
        let change = latest::what_if_request::Change::Taint(message!(latest::EditNodes {
            specs: vec![spec.clone()],
            overwrite: true
        }));
        let request = message!(latest::WhatIfRequest {
            nodes: vec!["cp-1".into()],
            change: Some(change),
            rules: latest::Rules::Node.into()
        });
        let (policy, allowance) = (Default::default(), crate::support::in_process::unlimited());
        let context = Context::new(&DEMO, &policy, &allowance);
        if advise::what_if(context, request).is_err() {
            return false;
        }
        assert!(spec.matches(':').count() == 1 && spec.matches('=').count() <= 1);
        assert!(spec.is_ascii() && !spec.contains(' '));
        true
    });
}

#[test]
fn the_extender_answers_json_or_refuses() {
    fuzz(any::<(u64, bool, bool)>(), |(seed, filters, sends_nodes)| {
        let mut generator = Generator::new(seed);
        let candidates = if sends_nodes {
            json!({"Nodes": {"items": [generator.node("a")]}})
        } else {
            json!({"NodeNames": ["gen-a", "gpu-a", "q\"uote", "spot-a"]})
        };
        let body = merged(candidates, &json!({"Pod": {"spec": generator.steering(20)}}));
        let verb = if filters { Verb::Filter } else { Verb::Prioritize };
        let state = Store::new(DEMO.clone(), &[]).state();
        let Ok(reply) = extender_answer(verb, &mutated(&body.to_string(), seed), &state, &Policy::default()) else {
            return false;
        };
        serde_json::from_slice::<Value>(&reply).unwrap();
        true
    });
}

#[test]
fn a_mangled_manifest_gets_a_report_or_an_error_that_names_its_file() {
    fuzz(any::<(u64, bool)>(), |(seed, as_yaml)| {
        let pod = Generator::new(seed).demanding_pod("p");
        let text = if as_yaml { serde_saphyr::to_string(&pod).unwrap() } else { pod.to_string() };
        let text = String::from_utf8_lossy(&mutated(&text, seed)).into_owned();
        let request = message!(latest::CheckRequest {
            documents: vec![message!(latest::Document { name: "f.yaml".into(), text })]
        });
        let (policy, allowance) = (Default::default(), crate::support::in_process::unlimited());
        let context = Context::new(&DEMO, &policy, &allowance);
        let outcome = advise::check(context, request);
        match &outcome {
            Ok(report) => assert!(!report.workloads.is_empty()),
            Err(error) => assert!(error.to_string().starts_with("f.yaml"), "{error}"),
        }
        outcome.is_ok()
    });
}
