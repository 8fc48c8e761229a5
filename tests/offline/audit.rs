use serde_json::{Value, json};

use crate::support::berth::{finding, on};
use crate::support::objects::*;
use crate::support::{items, merged};

fn nodes() -> Vec<Value> {
    ["a", "b", "c"]
        .map(|zone| node(&format!("web-{zone}"), json!({"pool": "web", "disk": "ssd", ZONE: zone}), &[]))
        .to_vec()
}

fn healthy() -> Vec<Value> {
    [
        nodes(),
        deployed(&deployment("web", 2, json!({"nodeSelector": {"disk": "ssd"}})), &["web-a", "web-b"]),
        deployed(&workload("DaemonSet", "agent", 0, json!({})), &["web-a", "web-b", "web-c"]),
    ]
    .concat()
}

fn with_node_changed(index: usize, patch: Value) -> Vec<Value> {
    let mut cluster = healthy();
    cluster[index] = merged(cluster[index].clone(), &patch);
    cluster
}

#[test]
fn a_healthy_cluster_has_no_findings_and_a_grid() {
    // The node is new, and the DaemonSet has yet to make its pod.
    let cluster = [healthy(), vec![node("other", json!({"pool": "other", ZONE: "a"}), &[])]].concat();
    assert_eq!(on(&healthy(), &["audit"], "").json()["findings"], json!([]));
    let report = on(&cluster, &["audit", "--strict", "--allow", "pods-not-created"], "").succeeded().json();
    let cells: Vec<Value> = items(&report["grid"]).iter().map(|row| json!([row["name"], row["cells"]])).collect();
    assert_eq!(
        (&report["findings"], &report["pools"], json!(cells)),
        (&json!([]), &json!(["other", "web"]), json!([["agent", "cR"], ["web", "-R"]]))
    );
}

#[test]
fn each_hazard_is_found_and_named() {
    let plus = |objects: Vec<Value>| [healthy(), objects].concat();
    let db = node("db", json!({"pool": "db"}), &["dedicated=db:NoSchedule"]);
    let gpu =
        merged(node("gpu", json!({"pool": "gpu"}), &[]), &json!({"status": {"allocatable": {"nvidia.com/gpu": 1}}}));
    let on_web_a = |name: &str, replicas: usize, spec: Value| {
        deployed(&deployment(name, replicas as u32, spec), &vec!["web-a"; replicas])
    };
    let cases = [
        (with_node_changed(0, json!({"metadata": {"labels": {"disk": null}}})), "cannot-return", "web-0 on web-a"),
        (
            with_node_changed(0, json!({"metadata": {"labels": {"disk": null}}})),
            "missing-pool-label",
            "disk is on 2 of its 3 nodes, and not on web-a",
        ),
        (with_node_changed(2, json!({"metadata": {"labels": {"pool": null}}})), "missing-pool-label", "web-c"),
        (
            with_node_changed(2, json!({"spec": {"taints": [taint("late:NoSchedule")]}})),
            "cannot-return",
            "agent-2 on web-c",
        ),
        (plus(on_web_a("drifted", 1, json!({"nodeSelector": {"gone": "true"}}))), "nowhere-to-go", "drifted-0"),
        (plus(on_web_a("pinned", 1, json!({"nodeSelector": {HOSTNAME: "web-a"}}))), "single-node", "only on web-a"),
        (plus(on_web_a("huddled", 2, json!({}))), "single-node", "all 2 replicas"),
        (
            plus(
                [
                    on_web_a("zonal", 1, mounting("data")),
                    zonal_claim("data", "a").to_vec(),
                    vec![node("spare", json!({ZONE: "a"}), &[])],
                ]
                .concat(),
            ),
            "single-zone",
            "zone a",
        ),
        (plus(vec![pod("waiting", cpu("9"))]), "pending-pod", "needs 9 cpu"),
        (plus(vec![gpu]), "pool-open-to-others", "nvidia.com/gpu"),
        (
            plus([vec![db.clone()], on_web_a("roamer", 1, json!({"tolerations": [{"operator": "Exists"}]}))].concat()),
            "pool-open-to-others",
            "Deployment/default/roamer",
        ),
        (plus(vec![db.clone()]), "untolerated-taint", "dedicated=db:NoSchedule"),
        (plus(vec![db]), "daemon-set-misses-pool", "pool db"),
    ];
    for (cluster, code, words) in cases {
        let message = finding(&on(&cluster, &["audit"], "").json(), code);
        assert!(message.contains(words), "{message}");
    }
}
