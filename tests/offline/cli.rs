//! How the command behaves in a terminal, a pipe and CI.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::berth::{Server, berth, command};
use crate::support::objects::*;
use crate::support::process::{Folder, run};
use crate::support::{items, text};

#[test]
fn no_cluster_or_two_is_refused_with_what_to_do() {
    berth(&["audit"], "").refused(&["no cluster", "--demo"]);
    berth(&["audit", "--demo", "--from", "x"], "").refused(&["--from and --demo"]);
    berth(&["audit", "--from", "absent.yaml"], "").refused(&["absent.yaml"]);
    berth(&["check", "--from", "-", "-f", "-"], "").refused(&["only once"]);
}

#[test]
fn users_text_cannot_drive_the_terminal_and_colour_needs_asking_for_on_a_pipe() {
    let folder = Folder::new();
    let evil = "x\u{1b}[2J\u{9b}\r\nforged\u{202e}";
    let cluster = folder.write("cluster.json", node(evil, json!({"pool": evil}), &["k:NoSchedule"]).to_string());
    let input = list(&[pod("p", json!({})), pod(evil, json!({"nodeSelector": {"a": evil}}))]).to_string();
    let args = ["check", "--from", &cluster, "-f", "-", "--nodes"];
    let coloured = run(command().args(args).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"), &input).stdout;
    assert!(coloured.contains("\u{1b}[1m") && !coloured.contains("\u{1b}[2J"));
    for output in
        [berth(&args, &input), run(command().args(args).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"), &input)]
    {
        assert!(
            output.stdout.contains("forged")
                && !output.stdout.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}'])
                && !output.stdout.contains("\nforged")
        );
    }
}

#[test]
fn sarif_has_each_finding_and_verdict_at_its_line() {
    let log = berth(&["check", "--demo", "-f", "examples/trainer.yaml", "-o", "sarif"], "").json();
    let summary = |result: &serde_json::Value| {
        let place = &result["locations"][0]["physicalLocation"];
        json!([result["ruleId"], result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"]])
    };
    let results: Vec<_> = items(&log["runs"][0]["results"]).iter().map(summary).collect();
    assert_eq!(
        json!(results),
        json!([
            ["unschedulable", "error", "examples/trainer.yaml", 1],
            ["near-miss-toleration", "warning", "examples/trainer.yaml", 15]
        ])
    );
}

#[test]
fn completions_name_the_commands() {
    assert!(
        ["bash", "zsh", "fish"]
            .iter()
            .all(|shell| berth(&["completions", shell], "").succeeded().stdout.contains("whatif"))
    );
}

#[test]
fn a_server_gives_the_answers_and_the_refusals_of_the_command() {
    let server = Server::ready(&["--demo"]);
    assert!(server.process.log().contains(&format!("explain --remote {}", server.url())));
    let commands: [&[&str]; 6] = [
        &["check", "-f", "examples/trainer.yaml"],
        &["explain", "-o", "json"],
        &["audit"],
        &["whatif", "drain", "gen-a"],
        &["whatif", "cordon", "gen-x"],
        &["check", "-f", "examples/policy.yaml"],
    ];
    for args in commands {
        let [local, remote] =
            [&["--demo"][..], &["--remote", &server.url()]].map(|source| berth(&[args, source].concat(), ""));
        assert_eq!((local.code, local.stdout, local.stderr), (remote.code, remote.stdout, remote.stderr));
    }
    berth(&["audit", "--remote", &server.ops], "").refused(&[&server.ops]);
}

#[test]
fn load_reports_latency_and_checks_answers_on_every_path() {
    let server = Server::ready(&["--demo"]);
    for flags in [
        &["--batch", "5"][..],
        &["--filter"],
        &["--extender", &server.extender],
        &["--extender", &server.extender, "--filter"],
    ] {
        let summary = berth(
            &[&["load", "--remote", &server.url(), "--rate", "200", "--duration", "250ms", "-o", "json"], flags]
                .concat(),
            "",
        )
        .succeeded()
        .json();
        assert_eq!((&summary["sent"], &summary["wrongAnswers"]), (&json!(50), &json!(0)));
        assert_eq!(
            items(&summary["histogram"]).iter().map(|bucket| bucket["count"].as_u64().unwrap()).sum::<u64>(),
            50
        );
    }
    let misdirected = berth(
        &[
            "load",
            "--remote",
            &server.url(),
            "--extender",
            &server.ops,
            "--rate",
            "10",
            "--duration",
            "100ms",
            "-o",
            "json",
        ],
        "",
    );
    assert_eq!((misdirected.code, &misdirected.json()["errors"]), (1, &json!(1)));
}

#[test]
fn every_sarif_result_has_a_file() {
    let (folder, nodes) = (Folder::new(), [node("a", json!({}), &[]), pod("stuck", cpu("9"))]);
    folder.write("cluster.json", list(&nodes).to_string());
    let cases: [(&[&str], &str); 3] = [
        (&["explain", "--from", "cluster.json"], "cluster.json"),
        (&["check", "-f", "-", "--from", "./cluster.json"], "cluster.json"),
        (&["audit", "--demo"], "cluster"),
    ];
    for (args, expected) in cases {
        let log =
            run(command().current_dir(folder.path()).args(args).args(["-o", "sarif"]), nodes[1].to_string()).json();
        let files = items(&log["runs"][0]["results"]).iter().map(|result| &result["locations"][0]["physicalLocation"]);
        assert_eq!(BTreeSet::from_iter(files.map(|place| text(&place["artifactLocation"]["uri"]))), [expected].into());
    }
}

#[test]
fn in_a_pod_a_broken_kubeconfig_is_an_error_and_not_the_pods_own_cluster() {
    let folder = Folder::new();
    let in_pod = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "1")];
    for text in ["clusters: 3", "current-context: gone"] {
        let path = folder.write("kubeconfig", text);
        run(command().arg("audit").envs(in_pod).env("KUBECONFIG", &path), "").refused(&[&path]);
    }
}
