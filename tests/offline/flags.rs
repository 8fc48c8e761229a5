//! Each command refuses the shared flags that it would ignore, and leaves them out of its help.

use crate::support::berth::berth;

#[test]
fn a_flag_that_would_have_no_effect_is_refused_and_is_not_in_the_help() {
    let cases = [
        ("lint -f -", "--remote", "http://127.0.0.1:1"),
        ("lint -f -", "--from", "cluster.json"),
        ("ui --demo", "--allow", "single-node"),
        ("snapshot --demo", "--output", "sarif"),
        ("audit --demo", "--accept", "scale-up"),
        ("serve --demo", "--namespace", "shop"),
        ("profiles", "--context", "prod"),
        ("completions bash", "--rules", "node"),
    ];
    for (command, flag, value) in cases {
        let words = Vec::from_iter(command.split(' '));
        berth(&[&words[..], &[flag, value]].concat(), "").refused(&[flag, "no effect", words[0]]);
        berth(&[&[flag, value], &words[..]].concat(), "").refused(&[flag, "no effect"]);
        let help = berth(&[words[0], "--help"], "").succeeded().stdout;
        assert!(!help.contains(&format!("{flag} <")), "{help}");
    }
    assert!(berth(&["explain", "--help"], "").stdout.contains("--remote <"));
}

#[test]
fn a_flag_that_is_for_another_source_is_refused() {
    for flag in ["--as", "--user", "--tls-ca", "--tls-server-name"] {
        berth(&["explain", "--demo", flag, "x"], "").refused(&[flag, "no effect"]);
    }
}
