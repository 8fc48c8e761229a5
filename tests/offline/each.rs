//! `berth whatif --each`, `--deleted` and `--add-nodes`.

use serde_json::{Value, json};

use crate::support::berth::{Server, berth, evictions, on, what_if};
use crate::support::generate::Generator;
use crate::support::objects::*;
use crate::support::pools::selecting;
use crate::support::{items, text};

/// Pool web has a node in each of the zones a, b and c, and pool db one in a. A DaemonSet runs on all four.
fn cluster(more: &[Value]) -> Vec<Value> {
    let nodes = [("web-a", "web", "a"), ("web-b", "web", "b"), ("web-c", "web", "c"), ("db-a", "db", "a")];
    let agent = deployed(&workload("DaemonSet", "agent", 0, json!({})), &nodes.map(|own| own.0));
    let nodes = nodes.map(|(name, pool, zone)| node(name, json!({"pool": pool, ZONE: zone}), &[]));
    started([&nodes[..], &agent, more].concat())
}

fn in_pool(kind: &str, pool: &str, nodes: &[&str], more: Value) -> Vec<Value> {
    deployed(&workload(kind, pool, nodes.len() as u32, all(&[selecting(json!({"pool": pool})), more])), nodes)
}

fn verdicts(report: &Value) -> Vec<(&str, bool)> {
    items(&report["cases"]).iter().map(|case| (text(&case["name"]), case["survives"] == true)).collect()
}

#[test]
fn failures_come_first_and_a_daemon_sets_pod_is_no_loss() {
    let cluster = cluster(&in_pool("Deployment", "web", &["web-b", "web-c"], cpu("3")));
    let output = what_if(&cluster, "remove --each node");
    assert_eq!((output.code, items(&output.json()["cases"]).len()), (0, 4));
    assert_eq!(what_if(&cluster, "remove --each zone").code, 0);
    let output = what_if(&cluster, "remove --each pool");
    assert_eq!((output.code, verdicts(&output.json())), (1, vec![("web", false), ("db", true)]));
    assert_eq!(output.json()["cases"][0]["nodes"], json!(["web-a", "web-b", "web-c"]));
    assert_eq!(verdicts(&what_if(&cluster, "remove -l pool=db --each node").json()), [("db-a", true)]);
}

#[test]
fn cases_that_fail_alike_share_a_cause() {
    let web = in_pool("Deployment", "web", &["web-a", "web-b", "web-c"], apart("web", HOSTNAME));
    let cluster = cluster(
        &[web, in_pool("Deployment", "db", &["db-a"], json!({})), vec![budget("db", json!({"minAvailable": 1}))]]
            .concat(),
    );
    let report = what_if(&cluster, "drain --ignore-daemonsets --each node").json();
    let causes = items(&report["causes"]).iter().map(|own| json!([own["code"], own["object"], own["cases"]]));
    assert_eq!(
        Vec::from_iter(causes),
        [
            json!(["loses-replicas", "Deployment/default/web", ["web-a", "web-b", "web-c"]]),
            json!(["drain-hangs", "Deployment/default/db", ["db-a"]])
        ]
    );
}

#[test]
fn a_stateful_set_comes_back_only_once_the_node_is_deleted() {
    let cluster = cluster(&in_pool("StatefulSet", "web", &["web-a"], json!({})));
    assert_eq!(verdicts(&what_if(&cluster, "remove --each node").json())[0], ("web-a", false));
    assert_eq!(what_if(&cluster, "remove --each node --deleted").code, 0);
    assert_eq!(evictions(&what_if(&cluster, "remove web-a --deleted").json()), ["web-0 0 rescheduled"]);
}

#[test]
fn added_nodes_take_replacements_and_are_not_cases() {
    let cluster = cluster(&in_pool("Deployment", "db", &["db-a"], json!({})));
    let spare = node("spare", json!({"pool": "db"}), &[]).to_string();
    assert_eq!(what_if(&cluster, "drain db-a --ignore-daemonsets").code, 1);
    let report = on(&cluster, &["whatif", "drain", "db-a", "--ignore-daemonsets", "--add-nodes", "-"], &spare).json();
    assert_eq!(report["evictions"][0]["toNode"], "spare");
    let output = on(&cluster, &["whatif", "remove", "--each", "node", "--add-nodes", "-"], &spare);
    assert_eq!((output.code, items(&output.json()["cases"]).len()), (0, 4));
}

#[test]
fn a_choice_of_no_node_is_an_error() {
    what_if(&cluster(&[]), "remove -l pool=none --each node").refused(&["pool=none"]);
    what_if(&cluster(&[]), "drain absent --each node").refused(&["absent"]);
    what_if(&[node("a", json!({}), &[])], "remove --each zone").refused(&[ZONE]);
}

/// The cases share caches and run side by side, which must not show.
#[test]
fn each_case_is_what_asking_about_it_alone_gives() {
    let mut verdicts_seen = [0, 0];
    for seed in 0..12 {
        let generator = &mut Generator::new(seed);
        let names = Vec::from_iter((0..generator.pick(&[1, 2, 3, 5])).map(|index| format!("n{index}")));
        let mut cluster =
            Vec::from_iter(names.iter().map(|name| node(name, json!({ZONE: generator.pick(&["a", "b"])}), &[])));
        for app in ["one", "two", "three"] {
            let hosts = Vec::from_iter(names.iter().filter(|_| generator.chance(45)).map(String::as_str));
            let rule = generator.pick(&[cpu("1300m"), apart(app, HOSTNAME), spread(app, ZONE, json!({}))]);
            let kind = generator.pick(&["Deployment", "Deployment", "StatefulSet"]);
            cluster.extend(started(deployed(&workload(kind, app, hosts.len() as u32, rule), &hosts)));
            cluster.extend(generator.chance(40).then(|| budget(app, json!({"maxUnavailable": 1}))));
        }
        let server = Server::of(&cluster, &[]);
        let command = ["drain", "remove", "remove --deleted"][seed as usize % 3];
        let report = what_if(&cluster, &format!("{command} --each node")).json();
        let line = format!("whatif {command} --each node -o json --remote {}", server.url());
        assert_eq!(berth(&Vec::from_iter(line.split(' ')), "").json()["cases"], report["cases"]);
        for case in items(&report["cases"]) {
            let alone = what_if(&cluster, &format!("{command} {}", text(&case["name"])));
            assert_eq!(case["survives"], alone.code == 0, "seed {seed}: {case}");
            assert_eq!(case["evicted"], items(&alone.json()["evictions"]).len());
            verdicts_seen[usize::from(alone.code == 0)] += 1;
        }
    }
    assert!(verdicts_seen.iter().all(|&count| count >= 5), "{verdicts_seen:?}");
}
