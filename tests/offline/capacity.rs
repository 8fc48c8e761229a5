//! `berth capacity`. The live suite holds its numbers to the real scheduler.

use serde_json::{Value, json};

use crate::support::berth::{Server, assert_mentions, berth, on};
use crate::support::objects::*;
use crate::support::pools::{in_zones, node_pool, of_types, pool_spec, selecting};
use crate::support::{items, text};

/// Two nodes of pool big in zone a, and one of pool small in zone b, where web has one replica.
fn cluster(spec: Value, more: &[Value]) -> Vec<Value> {
    let nodes = [("a1", "big", "a"), ("a2", "big", "a"), ("b1", "small", "b")]
        .map(|(name, pool, zone)| node(name, json!({"pool": pool, ZONE: zone}), &[]));
    started([&nodes[..], &deployed(&deployment("web", 1, all(&[cpu("1"), spec])), &["b1"]), more].concat())
}

fn of_web(cluster: &[Value]) -> Value {
    on(cluster, &["capacity", "deploy/web"], "").succeeded().json()["workloads"][0].take()
}

fn answer(workload: &Value) -> (u64, &str) {
    (workload["more"].as_u64().unwrap(), text(&workload["limitedBy"][0]["rule"]))
}

#[test]
fn it_counts_by_pool_and_names_the_resource_that_runs_out() {
    let web = of_web(&cluster(json!({}), &[]));
    assert_eq!((answer(&web), &web["running"], &web["exact"]), ((11, "NodeResourcesFit"), &json!(1), &json!(true)));
    assert_eq!(web["pools"], json!([{"name": "big", "more": 8}, {"name": "small", "more": 3}]));
    assert_mentions(text(&web["limitedBy"][0]["message"]), &["cpu"]);
}

#[test]
fn it_names_what_stops_the_next_replica() {
    let (none, zonal) = (json!({}), zonal_claim("data", "b").to_vec());
    for (spec, more, wanted) in [
        (none.clone(), vec![quota("team", json!({"requests.cpu": "5500m"}))], (4, "ResourceQuota")),
        (none.clone(), vec![autoscaler("web", 1, 6)], (5, "HorizontalPodAutoscaler")),
        (none.clone(), vec![autoscaler("web", 1, 60)], (11, "NodeResourcesFit")),
        (spread("web", ZONE, none), vec![], (8, "PodTopologySpread")),
        (apart("web", HOSTNAME), vec![], (2, "InterPodAffinity")),
        (mounting("data"), zonal, (3, "VolumeBinding")),
        (mounting("data"), exclusive_claim("data").to_vec(), (0, "VolumeRestrictions")),
        (selecting(json!({"pool": "small"})), vec![], (3, "NodeResourcesFit")),
    ] {
        let web = of_web(&cluster(spec, &more));
        assert_eq!(answer(&web), wanted, "{web:#}");
    }
}

#[test]
fn the_number_with_a_scale_up_stands_beside_it() {
    let requirements = [of_types(&["m5.2xlarge"]), in_zones(&["a"])];
    let limited = node_pool("spare", &requirements, &[pool_spec(json!({"limits": {"cpu": 16}}))]);
    let web = of_web(&cluster(json!({}), &[limited]));
    // Two nodes of eight cores, of which the kubelet keeps a little.
    assert_eq!((&web["more"], &web["scaleUp"]["more"]), (&json!(11), &json!(11 + 2 * 7)), "{web:#}");
    assert_mentions(&web["scaleUp"]["limitedBy"].to_string(), &["spare", "limit"]);
    let web = of_web(&cluster(json!({}), &[node_pool("spare", &requirements, &[]), autoscaler("web", 1, 40)]));
    assert_eq!(answer(&web["scaleUp"]), (39, "HorizontalPodAutoscaler"));
    assert_eq!(of_web(&cluster(json!({}), &[]))["scaleUp"], Value::Null);
}

#[test]
fn each_workload_of_a_file_is_measured_alone_here_and_on_a_server() {
    let cluster = cluster(json!({}), &[]);
    let input = [deployment("a", 1, cpu("2")), deployment("b", 50, cpu("3")), workload("DaemonSet", "c", 0, json!({}))];
    let report = on(&cluster, &["capacity", "-f", "-"], list(&input).to_string()).succeeded().json();
    assert_eq!(Vec::from_iter(items(&report["workloads"]).iter().map(|own| &own["more"])), [5, 3]);
    assert_eq!(report["skipped"], 1);
    let server = Server::of(&cluster, &[]);
    let remote = berth(&["capacity", "-f", "-", "-o", "json", "--remote", &server.url()], list(&input).to_string());
    assert_eq!(remote.json()["workloads"], report["workloads"]);
}

#[test]
fn a_number_that_rests_on_what_is_not_known_is_not_exact() {
    let claimed =
        deployment("a", 1, all(&[cpu("1"), json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]})]));
    let report = on(&cluster(json!({}), &[]), &["capacity", "-f", "-"], claimed.to_string()).json();
    assert_eq!(
        (&report["workloads"][0]["exact"], items(&report["workloads"][0]["notChecked"]).len()),
        (&json!(false), 1)
    );
    let report = on(&[node("a", json!({}), &[])], &["capacity", "-f", "-"], deployment("a", 1, cpu("1")).to_string());
    assert_eq!(report.json()["workloads"][0]["exact"], false);
}

#[test]
fn a_stateful_set_that_waits_for_a_pod_says_so() {
    let mut db = started(deployed(&workload("StatefulSet", "db", 1, cpu("1")), &["a1"]));
    db[0]["status"]["conditions"][0]["status"] = "False".into();
    let report = on(&[cluster(json!({}), &[]), db].concat(), &["capacity", "sts/db"], "").json();
    assert_eq!(report["workloads"][0]["exact"], false);
    assert_mentions(&report["workloads"][0]["notChecked"].to_string(), &["db-0, which is not Ready"]);
}

#[test]
fn a_workload_that_is_not_there_is_an_error() {
    for (reference, cause) in [("deploy/wbe", "wbe"), ("web", "KIND/NAME"), ("daemonset/web", "daemonset")] {
        on(&cluster(json!({}), &[]), &["capacity", reference], "").refused(&[cause]);
    }
}
