//! `--scheduler-config`. What each argument does to the filters and scores is held to the real scheduler by the live suite.

use serde_json::{Value, json};

use crate::support::berth::{
    Server, assert_mentions, berth, evictions, finding, findings, on, outcomes, score_latest, unchecked_rules,
};
use crate::support::generate_scores::{configuration, profiles};
use crate::support::objects::*;
use crate::support::process::{Folder, Output};
use crate::support::{config_cases, merged, project_file, yaml};

fn under(config: &Value, cluster: &[Value], args: &[&str], stdin: String) -> Output {
    let folder = Folder::new();
    on(cluster, &[args, &["--scheduler-config", &folder.write("config.yaml", config.to_string())]].concat(), stdin)
}

fn check_under(config: &Value, spec: Value) -> Value {
    under(config, &two_zones(), &["check", "-f", "-"], pod("p", spec).to_string()).json()
}

/// A profile whose pods go to the zone `a` alone.
fn keeping_to_a(name: &str) -> Value {
    let affinity = &requiring(&[&[expression(ZONE, "In", &["a"])]])["affinity"]["nodeAffinity"];
    json!({"schedulerName": name, "pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": affinity}}]})
}

#[test]
fn a_pod_takes_the_profile_of_its_scheduler_name() {
    let config = configuration(&[json!({"schedulerName": "default-scheduler"}), keeping_to_a("narrow")]);
    for (name, nodes, rules) in
        [("default-scheduler", 2, vec![]), ("narrow", 1, vec![]), ("other", 2, vec!["SchedulerName"])]
    {
        let report = check_under(&config, json!({"schedulerName": name}));
        assert_eq!((&report["workloads"][0]["feasibleNodes"], unchecked_rules(&report)), (&json!(nodes), rules));
    }
}

#[test]
fn a_what_if_follows_the_profile() {
    let cluster = [two_zones(), deployed(&deployment("web", 1, json!({})), &["a"])].concat();
    let config = configuration(&[keeping_to_a("default-scheduler")]);
    let report = under(&config, &cluster, &["whatif", "drain", "a", "--pod-selector", "app=web"], String::new()).json();
    assert_eq!(evictions(&report), ["web-0 0 stranded"]);
}

#[test]
fn a_profile_without_preemption_evicts_nobody() {
    let cluster = [node("a", json!({}), &[]), running("low", "a", all(&[cpu("3"), json!({"priority": -1})]))];
    let preempts = |profile: Value| {
        let report =
            under(&configuration(&[profile]), &cluster, &["check", "-f", "-"], pod("p", cpu("3")).to_string()).json();
        report["workloads"][0]["preemption"].is_object()
    };
    assert!(preempts(json!({})) && !preempts(json!({"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}})));
}

#[test]
fn an_unknown_plugin_or_a_filtering_extender_makes_the_verdict_unknown() {
    let plugin = configuration(&[json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}})]);
    let with_extender = |fields: Value| {
        merged(configuration(&[]), &json!({"extenders": [merged(json!({"urlPrefix": "http://127.0.0.1:1"}), &fields)]}))
    };
    for config in [plugin, with_extender(json!({"filterVerb": "filter"}))] {
        let report = check_under(&config, json!({}));
        assert_eq!((outcomes(&report)[0].0, unchecked_rules(&report)), ("unknown", vec!["SchedulerConfig"]));
    }
    let for_devices =
        with_extender(json!({"filterVerb": "filter", "managedResources": [{"name": "example.com/fpga"}]}));
    let scoring = with_extender(json!({"prioritizeVerb": "prioritize", "weight": 1}));
    for config in [&for_devices, &scoring] {
        assert_eq!(outcomes(&check_under(config, json!({}))), [("fits", 1)]);
    }
    let report =
        under(&scoring, &two_zones(), &["check", "-f", "-", "--scores", "all"], pod("p", json!({})).to_string()).json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("fits", 1)], vec!["Scores"]));
    let listed = berth(&["profiles", "--scheduler-config", "-"], scoring.to_string()).succeeded().stdout;
    assert_mentions(&listed, &["which adds to the scores", "if no other extender scores"]);
}

#[test]
fn a_faulty_configuration_is_refused_with_its_file_and_field() {
    for (config, cause) in config_cases::refused() {
        under(&config, &two_zones(), &["audit"], String::new()).refused(&["config.yaml:1", cause]);
    }
}

#[test]
fn the_strict_weight_follows_the_weights_and_the_shipped_one_is_that_of_the_default_profile() {
    let shipped = yaml(&std::fs::read_to_string(project_file("deploy/scheduler/strict.yaml")).unwrap());
    assert_eq!(berth(&["profiles", "-o", "json"], "").json()["strictWeight"], shipped["extenders"][0]["weight"]);
    // The weights of the newest release add up to 15, and one profile raises a 1 to 7.
    let report =
        berth(&["profiles", "-o", "json", "--scheduler-config", "-"], configuration(&profiles()).to_string()).json();
    assert_eq!([&report["profiles"][0]["strictWeight"], &report["strictWeight"]], [151, 211]);
}

#[test]
fn a_request_overrides_the_servers_configuration_and_the_response_says_which_applied() {
    let folder = Folder::new();
    let file = folder.write("config.yaml", configuration(&[keeping_to_a("default-scheduler")]).to_string());
    let server = Server::of(&two_zones(), &["--scheduler-config", &file]);
    let asking =
        |config: String| score_latest(&server, &pod("p", json!({})), |request| request.scheduler_config = config);
    assert_eq!(asking(String::new()).unwrap().results[0].feasible_nodes, 1);
    let response = asking(configuration(&[]).to_string()).unwrap();
    assert_eq!((response.results[0].feasible_nodes, response.scheduler.unwrap().profiles[0].strict_weight), (2, 151));
    assert_eq!(asking("kind: Pod".to_owned()).unwrap_err().code(), tonic::Code::InvalidArgument);
}

#[test]
fn a_missing_default_profile_and_a_misspelt_plugin_are_named() {
    let report = check_under(&configuration(&[keeping_to_a("narrow")]), json!({}));
    assert_mentions(&finding(&report, "assumed"), &["no profile default-scheduler"]);
    let report = check_under(&config_cases::with_misspelt_plugins(), json!({}));
    assert_mentions(&json!(findings(&report, "assumed")).to_string(), &["ImageLocalty", "NodeResourceFit,"]);
}

#[test]
fn explain_says_that_a_profile_does_not_score_a_preference() {
    let cluster = [two_zones(), vec![running("web", "b", preferring(&[(1, expression(ZONE, "In", &["a"]))]))]].concat();
    let config = configuration(&[json!({"plugins": {"score": {"disabled": [{"name": "NodeAffinity"}]}}})]);
    let report = under(&config, &cluster, &["explain", "web"], String::new()).json();
    assert_mentions(&finding(&report, "placed-here"), &["does not score that preference"]);
}
