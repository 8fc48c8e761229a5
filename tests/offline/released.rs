//! The two promises: programs written against a release keep working, and what it stored still opens.

use berth::diagnose::Code;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::berth::{Server, berth, command};
use crate::support::process::run;
use crate::support::{items, project_file, text};

/// Sentences for people, and a choice among equals. These keep their type, and may change their value.
const FREE_FIELDS: [&str; 9] =
    ["message", "summary", "reason", "detail", "hint", "caution", "excerpt", "yaml", "toNode"];

fn read(name: &str) -> String {
    std::fs::read_to_string(project_file("tests/released").join(name)).unwrap()
}

/// Whether `new` has all that `old` has. It may have more fields, and more items in a list.
fn keeps(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => fields.iter().all(|(key, old)| match new.get(key) {
            Some(new) if FREE_FIELDS.contains(&key.as_str()) => new.is_string() == old.is_string(),
            Some(new) => keeps(new, old),
            None => false,
        }),
        Value::Array(olds) => {
            let mut news = items(new).iter();
            new.is_array() && olds.iter().all(|old| news.any(|new| keeps(new, old)))
        }
        _ => new == old,
    }
}

/// A released output, less what was wrong in it.
fn corrected(mut released: Value) -> Value {
    match text(&released["command"]).split(' ').next() {
        // The fixes for a Deployment's pod were shaped for the Pod, where they are refused.
        Some("explain") => released["output"]["workloads"][0]["fixes"] = json!([{"feasibleNodes": 3, "placeable": 1}]),
        // The trainer was said to be able to run in pools that have no GPU.
        Some("audit") => released["output"]["grid"][2]["cells"] = "-----".into(),
        _ => {}
    }
    released
}

#[test]
fn the_released_files_are_as_they_were_released() {
    for (path, checksum) in [
        ("tests/released/api.binpb", "34e7c3c7a29ad10f"),
        ("tests/released/chart-values.yaml", "3860735dc648486d"),
        ("tests/released/config.yaml", "705c855dbda74a35"),
        ("tests/released/names.json", "864847d6fd29d49a"),
        ("tests/released/outputs.jsonl", "2c28ade3cecade29"),
        ("tests/released/policy.yaml", "cbcf0d2426cdd6e9"),
        ("tests/released/snapshot.json", "f525d7bf578b717b"),
        ("tests/released/workloads.yaml", "1249cb7cb3578ade"),
    ] {
        let digest = format!("{:x}", Sha256::digest(std::fs::read(project_file(path)).unwrap()));
        assert_eq!(&digest[..16], checksum, "{path} stands for what users have, so it must not change");
    }
}

#[test]
fn released_commands_on_a_released_snapshot_and_policy_give_the_released_status_and_json() {
    for line in read("outputs.jsonl").lines() {
        let released = corrected(serde_json::from_str(line).unwrap());
        let words = text(&released["command"]).split(' ');
        let output = run(command().current_dir(project_file("tests/released")).args(words), "");
        assert_eq!(output.code, released["status"], "{}: {}", released["command"], output.stderr);
        assert!(keeps(&output.json(), &released["output"]), "{released:#}\nis now\n{}", output.stdout);
    }
}

#[test]
fn a_released_snapshot_opens_whole() {
    let released: Value = serde_json::from_str(&read("snapshot.json")).unwrap();
    let copy = berth(&["snapshot", "--from", "tests/released/snapshot.json"], "").succeeded().json();
    assert!(keeps(&copy, &released), "{copy:#}");
}

/// These were taken and had no effect. The changelog says that they are refused now.
fn was_ignored(subcommand: &str, flag: &str) -> bool {
    const SOURCE: &str = "--as --as-group --cluster --context --demo --from --kubeconfig --user";
    const REMOTE: &str = "--remote --tls-ca --tls-server-name";
    const CONNECTION: &str = "--request-timeout --tls-cert --tls-key";
    const REPORT: &str = "--allow --namespace --output --strict -n -o";
    let ignored = match subcommand {
        "lint" => vec![SOURCE, REMOTE, CONNECTION, "--policy --rules"],
        "snapshot" => vec![REMOTE, REPORT, "--policy --tls-cert --tls-key"],
        "serve" => vec![REMOTE, REPORT],
        "load" => vec![SOURCE, "--allow --namespace --policy --rules --strict -n"],
        "completions" => vec![SOURCE, REMOTE, CONNECTION, REPORT, "--policy --rules"],
        _ => Vec::new(),
    };
    ignored.iter().flat_map(|flags| flags.split(' ')).any(|other| other == flag)
}

#[test]
fn the_released_flags_finding_codes_and_metrics_are_all_still_there() {
    let names: Value = serde_json::from_str(&read("names.json")).unwrap();
    for (subcommand, flags) in names["flags"].as_object().unwrap() {
        let help = run(command().args(subcommand.split(' ')).arg("--help"), "").succeeded().stdout;
        let lines = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let offered: Vec<&str> = lines.flat_map(|line| line.split([' ', ',', '.', '['])).collect();
        for flag in text(flags).split(' ').filter(|flag| !was_ignored(subcommand, flag)) {
            assert!(offered.contains(&flag), "berth {subcommand} has lost {flag}");
        }
    }
    for code in items(&names["codes"]) {
        assert!(Code::ALL.iter().any(|known| known.as_str() == code), "{code} is gone");
    }
    let server = Server::ready(&["--demo"]);
    berth(&["audit", "--remote", &server.url()], "");
    let metrics = server.get("/metrics").1;
    for metric in items(&names["metrics"]) {
        assert!(metrics.contains(&format!("# TYPE {}\n", text(metric))), "{metric} is gone");
    }
}

/// An older server would ignore a new field in silence, so the two numbers go up together.
#[test]
fn the_api_revision_goes_up_when_the_protos_gain_a_field() {
    let protos = prost_reflect::DescriptorPool::decode(berth::api::DESCRIPTORS).unwrap();
    let messages = protos.all_messages().filter(|message| message.package_name() == "berth.v1");
    assert_eq!((berth::api::REVISION, messages.map(|message| message.fields().len()).sum::<usize>()), (5, 582));
}
