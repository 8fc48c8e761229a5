//! What reports make of all the scores. The numbers are held to the real scheduler by the live suite.

use berth::latest::Scores;
use serde_json::{Value, json};

use crate::support::berth::{
    Server, assert_mentions, berth, check, finding, findings, on, score_latest, unchecked_rules, what_if,
};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::{items, merged};

const ALL: [&str; 6] = ["check", "-f", "-", "--nodes", "--scores", "all"];

/// Four nodes, of which the first holds the image of every test pod.
fn with_image() -> Vec<Value> {
    let images = json!({"status": {"images": [{"names": ["example.invalid/app:1"], "sizeBytes": 900 << 20}]}});
    let mut cluster = Vec::from(["a", "b", "c", "d"].map(|name| node(name, json!({}), &[])));
    cluster[0] = merged(cluster[0].take(), &images);
    [cluster, vec![running("other", "d", cpu("2"))]].concat()
}

fn scores_of(report: &Value, plugin: &str) -> Value {
    items(&report["workloads"][0]["nodes"]).iter().map(|node| node["scores"][plugin].clone()).collect()
}

/// The preferred node is in a zone of its own, and a weight of 1 beside one of 100 is worth 2 points.
fn slightly_preferring() -> (Vec<Value>, Value) {
    let cluster = ["a", "b"].map(|name| node(name, json!({ZONE: name, "disk": "ssd"}), &[]));
    let spec = preferring(&[(1, expression(ZONE, "In", &["a"])), (100, expression("disk", "In", &["ssd"]))]);
    (cluster.into(), merged(spec, &cpu("1")))
}

#[test]
fn a_snapshot_scores_images_without_holding_their_names() {
    let (folder, asked) = (Folder::new(), pod("p", json!({})).to_string());
    let snapshot = on(&with_image(), &["snapshot"], "").succeeded().stdout;
    assert!(!snapshot.contains("example.invalid"));
    let report =
        berth(&[&ALL[..], &["-o", "json", "--from", &folder.write("snapshot.json", snapshot)]].concat(), &asked).json();
    // The scheduler gives 20 for 900 MiB on one node of four.
    assert_eq!(scores_of(&report, "ImageLocality"), json!([20, 0, 0, 0]));
    assert_eq!(report["workloads"], on(&with_image(), &ALL, &asked).json()["workloads"]);
    assert_eq!((&report["workloads"][0]["bestNodes"], unchecked_rules(&report)), (&json!(["a"]), vec![]));
}

#[test]
fn an_older_snapshot_has_no_images_and_says_so() {
    let from = ["-o", "json", "--from", "tests/recorded/steering/snapshot.json"];
    assert!(
        unchecked_rules(&berth(&[&ALL[..], &from].concat(), pod("p", json!({})).to_string()).json())
            .contains(&"Scores")
    );
}

#[test]
fn without_the_flag_the_scores_stay_the_two_that_steer() {
    let asked = pod("p", json!({})).to_string();
    let workload = &on(&with_image(), &ALL[..4], &asked).json()["workloads"][0];
    assert_eq!(
        (&workload["nodes"][0]["scores"], &workload["bestNodes"]),
        (&json!({"NodeAffinity": 0, "TaintToleration": 300}), &json!([]))
    );
    on(&with_image(), &[&ALL[..], &["--rules", "node"]].concat(), &asked).refused(&["all scores need all rules"]);
}

#[test]
fn score_ranks_by_the_totals_on_request_and_gives_the_nodes_that_tie() {
    let (server, asked) = (Server::of(&with_image()[1..], &[]), pod("p", cpu("1")));
    let response = score_latest(&server, &asked, |request| request.scores = Scores::All.into()).unwrap();
    let result = &response.results[0];
    assert_eq!((&result.best_nodes[..], &*result.nodes[2].name), (&["b", "c"].map(String::from)[..], "d"));
    assert!(
        result
            .nodes
            .iter()
            .all(|node| node.score == 300 && node.scores.len() == 7 && node.total == node.scores.values().sum::<u32>())
    );
    assert_eq!(response.scheduler.unwrap().release, "1.34");
    let plain = score_latest(&server, &asked, |_| ()).unwrap();
    assert!(plain.results[0].best_nodes.is_empty() && plain.results[0].nodes[0].scores.is_empty());
}

#[test]
fn check_warns_of_a_preference_that_spreading_outvotes_and_not_of_one_that_holds() {
    let (nodes, spec) = slightly_preferring();
    let cluster = [nodes, vec![running("tiny", "b", json!({}))]].concat();
    let report = check(&cluster, &[deployment("web", 2, spec.clone())]).json();
    assert_mentions(
        &finding(&report, "preference-outvoted"),
        &["1 of 2 replicas", "NodeAffinity puts a ahead of b by 2", "PodTopologySpread", "extender"],
    );
    let strong = merged(spec, &preferring(&[(1, expression(ZONE, "In", &["a"]))]));
    assert!(findings(&check(&cluster, &[deployment("web", 2, strong)]).json(), "preference-outvoted").is_empty());
}

#[test]
fn check_warns_of_a_soft_taint_that_is_outvoted() {
    let cluster =
        [node("a", json!({}), &["x:PreferNoSchedule"]), node("b", json!({}), &[]), running("tiny", "b", json!({}))];
    let spec = all(&[
        rather_apart("web", HOSTNAME, 1),
        spread("web", HOSTNAME, json!({"whenUnsatisfiable": "ScheduleAnyway"})),
    ]);
    let report = check(&cluster, &[deployment("web", 2, spec)]).json();
    assert_mentions(
        &finding(&report, "preference-outvoted"),
        &["1 of 2 replicas", "PreferNoSchedule", "TaintToleration puts b ahead of a by 300"],
    );
}

#[test]
fn explain_names_the_plugin_that_outvoted_a_running_pods_preference() {
    let (nodes, spec) = slightly_preferring();
    let cluster = [nodes, vec![running("big", "a", cpu("2")), running("web", "b", spec)]].concat();
    assert_mentions(
        &finding(&on(&cluster, &["explain", "web"], "").json(), "placed-here"),
        &["NodeResourcesFit outvotes"],
    );
}

#[test]
fn a_replacement_goes_to_the_node_with_the_highest_total() {
    let mut cluster = with_image();
    cluster.rotate_left(1);
    cluster.push(node("0", json!({}), &[]));
    cluster.extend(deployed(&deployment("web", 1, cpu("100m")), &["c"]));
    assert_eq!(what_if(&cluster, "drain c").json()["evictions"][0]["toNode"], "a");
}
