//! Why a pod does not fit, and what is offered for it.

use serde_json::{Value, json};

use crate::support::berth::{berth, check, finding, on};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::text_if_any;
use crate::support::{items, merged, text};

/// The summaries of the patches, after checking that each does what it says.
fn patches(cluster: &[Value], object: &Value) -> Vec<String> {
    let report = check(cluster, std::slice::from_ref(object)).json();
    let verify = |fix: &Value| {
        let fixed =
            check(cluster, &[crate::support::fixed(object.clone(), fix).unwrap()]).json()["workloads"][0].take();
        assert_eq!((&fixed["placeable"], &fixed["feasibleNodes"]), (&fix["placeable"], &fix["feasibleNodes"]));
        format!(
            "{}{}",
            text(&fix["summary"]).split(", which opens").next().unwrap(),
            if fix.get("caution").is_some() { " (!)" } else { "" }
        )
    };
    items(&report["workloads"][0]["fixes"]).iter().filter(|fix| fix.get("command").is_none()).map(verify).collect()
}

#[test]
fn every_failing_rule_of_a_node_is_named() {
    let cordoned = merged(
        node("a", json!({"disk": "hdd"}), &["x=1:NoSchedule", "y:NoExecute"]),
        &json!({"spec": {"unschedulable": true}}),
    );
    let report = on(
        &[cordoned],
        &["check", "-f", "-", "--nodes"],
        pod("p", all(&[cpu("5"), json!({"nodeSelector": {"disk": "ssd"}})])).to_string(),
    )
    .json();
    let reasons: Vec<_> = items(&report["workloads"][0]["nodes"][0]["reasons"])
        .iter()
        .map(|reason| (text(&reason["rule"]), text_if_any(&reason["key"])))
        .collect();
    assert_eq!(
        reasons,
        [
            ("NodeUnschedulable", ""),
            ("TaintToleration", "x"),
            ("TaintToleration", "y"),
            ("NodeAffinity", "disk"),
            ("NodeResourcesFit", "cpu")
        ]
    );
}

#[test]
fn a_toleration_that_is_almost_right_is_pointed_out_and_corrected() {
    let cluster = [node("a", json!({}), &["dedicated=db:NoExecute"])];
    let slips = [
        (json!({"key": "dedicated", "value": "DB"}), "value \"DB\""),
        (json!({"key": "dedicated"}), "operator Exists"),
        (json!({"key": "dedicated", "value": "db", "effect": "NoSchedule"}), "effect NoSchedule"),
        (json!({"key": "dedciated", "value": "db"}), "key \"dedciated\""),
    ];
    for (toleration, fault) in slips {
        let web = deployment("web", 2, json!({"tolerations": [{"key": "kept", "operator": "Exists"}, toleration]}));
        assert!(finding(&check(&cluster, std::slice::from_ref(&web)).json(), "near-miss-toleration").contains(fault));
        assert_eq!(patches(&cluster, &web), ["correct tolerations[1] to dedicated=db:NoExecute (!)"]);
    }
}

#[test]
fn a_label_that_no_node_has_is_shown_beside_the_closest_and_corrected() {
    let cluster = [node(
        "a",
        json!({"pool": "general", "kubernetes.io/arch": "arm64", "node-role.kubernetes.io/infra": "true"}),
        &[],
    )];
    let slips = [
        ("pool", "genral", "closest is \"general\""),
        ("pool", "General", "case matters"),
        ("Pool", "general", "case matters"),
        ("beta.kubernetes.io/arch", "arm64", "deprecated"),
        ("arch", "arm64", "closest is kubernetes.io/arch"),
        ("node-role.kubernetes.io/infra", "", "nodes have \"true\""),
    ];
    for (key, value, hint) in slips {
        for spec in [json!({"nodeSelector": {key: value}}), requiring(&[&[expression(key, "In", &[value])]])] {
            let pod = pod("p", spec);
            assert!(
                finding(&check(&cluster, std::slice::from_ref(&pod)).json(), "unknown-label").contains(hint),
                "{key}={value}"
            );
            assert!(
                matches!(&patches(&cluster, &pod)[..], [only] if only.starts_with("correct") && !only.ends_with("(!)")),
                "{key}={value}"
            );
        }
    }
}

#[test]
fn conditions_are_never_tolerated_and_the_control_plane_and_loosening_come_last() {
    let cluster = [
        node("control", json!({"disk": "ssd"}), &["node-role.kubernetes.io/control-plane:NoSchedule"]),
        node("sick", json!({"disk": "ssd"}), &["node.kubernetes.io/disk-pressure:NoSchedule"]),
        node("slow", json!({"disk": "hdd"}), &[]),
        node("tainted", json!({"disk": "ssd"}), &["team=a:NoSchedule", "spot:NoExecute"]),
    ];
    let pod = pod("p", json!({"nodeSelector": {"disk": "ssd"}}));
    assert_eq!(
        patches(&cluster, &pod),
        ["tolerate team=a:NoSchedule; tolerate spot:NoExecute (!)", "change nodeSelector to disk=\"hdd\" (!)"]
    );
    assert_eq!(
        patches(&cluster[..3], &pod),
        ["change nodeSelector to disk=\"hdd\" (!)", "tolerate node-role.kubernetes.io/control-plane:NoSchedule (!)"]
    );
    assert_eq!(check(&cluster[1..2], &[pod]).json()["workloads"][0]["fixes"], json!([]));
}

#[test]
fn a_hook_job_a_merged_selector_a_tainted_domain_and_a_zonal_volume_each_get_their_fix() {
    let tainted = node("t", json!({ZONE: "b"}), &["infra=true:NoSchedule"]);
    assert_eq!(
        patches(std::slice::from_ref(&tainted), &workload("CronJob", "setup", 1, json!({}))),
        ["tolerate infra=true:NoSchedule (!)"]
    );
    let halves = [node("a", json!({"x": "1"}), &[]), node("b", json!({"y": "1"}), &[])];
    assert_eq!(
        patches(&halves, &pod("p", json!({"nodeSelector": {"x": "1", "y": "1"}})))[0],
        "drop y from nodeSelector (!)"
    );
    let zones = [node("a", json!({ZONE: "a", "pool": "web"}), &[]), tainted];
    assert_eq!(
        patches(&zones, &deployment("web", 4, spread("web", ZONE, json!({}))))[0],
        "set nodeTaintsPolicy: Honor on topologySpreadConstraints[0]"
    );
    let with_volume = [&zones[..], &zonal_claim("data", "b")].concat();
    let pinned = pod("p", all(&[mounting("data"), json!({"nodeSelector": {"pool": "web"}})]));
    assert_eq!(patches(&with_volume, &pinned), ["tolerate infra=true:NoSchedule; drop pool from nodeSelector (!)"]);
}

#[test]
fn a_command_quotes_its_words_and_is_left_out_where_a_name_could_pass_for_an_option() {
    let command = |name: &str| {
        check(&[node(name, json!({}), &["k=v:NoSchedule"])], &[pod("p", json!({}))]).json()["workloads"][0]["fixes"][1]
            ["command"]
            .clone()
    };
    assert_eq!(command("a"), "kubectl taint nodes a k:NoSchedule-");
    assert_eq!(shlex::split(text(&command("a; rm $(x) '"))).unwrap()[3], "a; rm $(x) '");
    assert_eq!(command("--all"), Value::Null);
}

#[test]
fn thousands_of_nodes_read_as_one_screen_with_the_nearest_pool_first() {
    let member = |index: usize| {
        let pool = format!("pool-{}", index % 60);
        node(
            &format!("n{index}"),
            json!({"cloud.google.com/gke-nodepool": pool}),
            &[&format!("team-{}={pool}:NoSchedule", index % 60)],
        )
    };
    let folder = Folder::new();
    let cluster = folder.write("cluster.json", list(&(0..5000).map(member).collect::<Vec<_>>()).to_string());
    let input = pod("p", json!({"nodeSelector": {"cloud.google.com/gke-nodepool": "pool-42"}}));
    let table = berth(&["check", "--from", &cluster, "-f", "-"], input.to_string()).stdout;
    assert!(table.lines().count() <= 50 && table.lines().nth(5).unwrap().starts_with("  pool-42  83 nodes"), "{table}");
}

#[test]
fn a_workload_that_fits_shows_which_pools_it_prefers_and_why() {
    let cluster = [
        node("a", json!({"pool": "plain"}), &[]),
        node("b", json!({"pool": "fast"}), &[]),
        node("c", json!({"pool": "spot"}), &["spot:PreferNoSchedule"]),
    ];
    let report = check(&cluster, &[pod("p", preferring(&[(7, expression("pool", "In", &["fast"]))]))]).json();
    let pools: Vec<Value> = items(&report["workloads"][0]["pools"])
        .iter()
        .map(|pool| json!([pool["name"], pool["score"], pool["preferences"]]))
        .collect();
    assert_eq!(
        json!(pools),
        json!([["fast", 500, ["+7 pool In [fast]"]], ["plain", 300, []], ["spot", 0, ["-1 spot:PreferNoSchedule"]]])
    );
}

#[test]
fn entering_a_gpu_pool_and_every_change_to_nodes_carry_a_caution() {
    let gpu = json!({"status": {"allocatable": {"memory": "64Gi", "nvidia.com/gpu": "1"}}});
    let cluster =
        [node("gen", json!({}), &[]), merged(node("gpu", json!({}), &["nvidia.com/gpu=true:NoSchedule"]), &gpu)];
    let big = pod("big", json!({"containers": [container(json!({"resources": {"requests": {"memory": "20Gi"}}}))]}));
    let report = check(&cluster, &[big]).json();
    let fixes = items(&report["workloads"][0]["fixes"]);
    assert!(
        fixes.iter().any(|fix| text(&fix["caution"]).contains("GPU"))
            && fixes.iter().any(|fix| fix["command"].is_string())
    );
    assert!(fixes.iter().all(|fix| fix["caution"].is_string()), "{fixes:#?}");
}

#[test]
fn no_fix_relabels_what_a_provider_owns_tolerates_fargate_or_drops_a_selectors_label() {
    let fixes = |cluster: &[Value], input: Value| check(cluster, &[input]).json()["workloads"][0]["fixes"].to_string();
    for (key, may_relabel) in
        [("karpenter.sh/capacity-type", false), (ZONE, false), ("cloud.google.com/gke-nodepool", false), ("team", true)]
    {
        let offered = fixes(&[node("a", json!({key: "x"}), &[])], pod("p", json!({"nodeSelector": {key: "other"}})));
        assert_eq!(offered.contains("kubectl label"), may_relabel, "{key}");
    }
    assert_eq!(
        fixes(&[node("f", json!({}), &["eks.amazonaws.com/compute-type=fargate:NoSchedule"])], pod("p", json!({}))),
        "[]"
    );
    let guarded = [node("a", json!({}), &[]), running("guard", "a", apart("web", HOSTNAME))];
    assert_eq!(fixes(&guarded, deployment("web", 1, json!({}))), "[]");
}

#[test]
fn lowering_requests_spares_small_containers() {
    let asking = |name: &str, cpu: &str| container(json!({"name": name, "resources": {"requests": {"cpu": cpu}}}));
    let lowered = |containers: Vec<Value>| {
        let spec = json!({"containers": containers, "initContainers": [asking("init", "50m")]});
        let patch = check(&two_zones(), &[pod("p", spec)]).json()["workloads"][0]["fixes"][0]["patch"]["spec"].take();
        assert!(patch["initContainers"].is_null());
        items(&patch["containers"])
            .iter()
            .map(|own| text(&own["resources"]["requests"]["cpu"]).to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(lowered(vec![asking("app", "40"), asking("proxy", "100m")]), ["3900m", "100m"]);
    assert_eq!(lowered(vec![asking("app", "4"), asking("twin", "4")]), ["2", "2"]);
}
