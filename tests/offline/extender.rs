//! The extender's wire format. The live suite has the real scheduler call it.

use serde_json::{Value, json};

use crate::support::berth::Server;
use crate::support::objects::*;
use crate::support::{items, merged, text};

fn priorities(server: &Server, request: Value) -> String {
    let (status, reply) = server.post("/prioritize", request.to_string());
    assert_eq!(status, 200, "{reply}");
    items(&reply)
        .iter()
        .map(|entry| format!("{}={}", text(&entry["Host"]), entry["Score"]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn filter_passes_unknown_nodes_and_gives_the_schedulers_reasons() {
    let server = Server::ready(&["--demo"]);
    let (_, reply) = server.post(
        "/filter",
        json!({"pod": pod("p", json!({})), "nodenames": ["gpu-a", "new \"node\"", "gen-a"], "Nodes": null}).to_string(),
    );
    assert_eq!(reply["NodeNames"], json!(["new \"node\"", "gen-a"]));
    assert_eq!(
        (&reply["FailedAndUnresolvableNodes"], &reply["Error"]),
        (&json!({"gpu-a": "node(s) had untolerated taint(s)"}), &json!(""))
    );
}

#[test]
fn whole_nodes_are_judged_as_sent_and_echoed_as_sent() {
    let server = Server::ready(&["--demo"]);
    let mut healed = node("gpu-a", json!({"pool": "best"}), &[]);
    healed["status"]["images"] = json!([{"names": ["x".repeat(3 << 20)]}]);
    let sent = [node("gen-a", json!({}), &["k:NoExecute"]), healed, node("odd", json!({}), &["k:Someday"])];
    let request = json!({"Pod": pod("p", preferring(&[(1, expression("pool", "In", &["best"]))])), "Nodes": {"items": sent}, "NodeNames": null});
    let (_, reply) = server.post("/filter", request.to_string());
    assert!(reply["Nodes"]["items"] == json!(sent[1..]) && reply["NodeNames"].is_null());
    assert_eq!(priorities(&server, request), "gpu-a=10 odd=5");
}

#[test]
fn prioritize_ranks_within_the_candidates_and_never_filters() {
    let server = Server::ready(&["--demo"]);
    let pod = pod("p", preferring(&[(90, expression("pool", "In", &["gpu"])), (10, expression(ZONE, "In", &["a"]))]));
    let among = |names: &[&str]| priorities(&server, json!({"Pod": pod, "NodeNames": names}));
    assert_eq!(among(&["gen-a", "gpu-b", "spot-b"]), "gen-a=5 gpu-b=10");
    assert_eq!(among(&["gen-a", "gen-b", "new"]), "gen-a=10 new=5");
    assert_eq!(among(&["gen-b", "gen-c"]), "");
    let best = server.post("/best", json!({"Pod": pod, "NodeNames": ["gen-a", "gpu-b", "spot-b", "new"]}).to_string());
    assert_eq!(best, (200, json!([{"Host": "gpu-b", "Score": 10}])));
}

#[test]
fn an_operator_from_a_newer_kubernetes_takes_no_node_away_and_is_named() {
    let server = Server::ready(&["--demo"]);
    let request = json!({"Pod": pod("p", json!({"tolerations": [{"key": "sla", "operator": "Matches", "value": "9"}]})), "NodeNames": ["gpu-a", "spot-a"]});
    let (_, reply) = server.post("/filter", request.to_string());
    assert!(
        reply["NodeNames"] == request["NodeNames"]
            && text(&reply["NotChecked"]).starts_with("Pod.spec.tolerations[0].operator"),
        "{reply}"
    );
    assert_eq!(priorities(&server, request), "");
}

#[test]
fn a_malformed_body_names_its_field_and_the_service_goes_on() {
    let server = Server::ready(&["--demo"]);
    let flood = json!({"Pod": {}, "NodeNames": vec![""; 200_001]}).to_string();
    let cases = [
        ("", "body"),
        ("{\"NodeNames\": []}", "Pod"),
        ("{\"Pod\": {}}", "NodeNames"),
        ("{\"Pod\": {}, \"NodeNames\": [1]}", "NodeNames"),
        ("{\"Pod\": {\"spec\": {\"tolerations\": 3}}, \"NodeNames\": []}", "Pod.spec.tolerations"),
        ("{\"Pod\": {}, \"Nodes\": {\"items\": [{}]}}", "Nodes.items[0].metadata.name"),
        (&flood, "NodeNames"),
    ];
    for ((body, field), path) in cases.iter().flat_map(|case| [(case, "/filter"), (case, "/prioritize")]) {
        let (status, reply) = server.post(path, body);
        assert!(status == 400 && text(&reply["Error"]).starts_with(&format!("{field}: ")), "{reply}");
    }
    assert_eq!(priorities(&server, json!({"Pod": {}, "NodeNames": ["gen-a", "spot-a"]})), "gen-a=10");
}

#[test]
fn five_thousand_nodes_of_real_size_are_within_the_limits() {
    let server = Server::ready(&["--demo"]);
    let images = json!({"status": {"images": vec![json!({"names": ["x".repeat(2000)], "sizeBytes": 1}); 10]}});
    let nodes: Vec<Value> =
        (0..5000).map(|index| merged(node(&format!("n{index}"), json!({}), &[]), &images)).collect();
    let pod = pod("p", preferring(&[(1, expression(HOSTNAME, "In", &["n4321"]))]));
    assert_eq!(priorities(&server, json!({"Pod": pod, "Nodes": {"items": nodes}})), "n4321=10");
}
