//! One budget for all work, a share for each caller, and the limits that change an answer.

use berth::latest::{self, CheckRequest, Document, ExplainRequest};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::berth::*;
use crate::support::large::{backlog, busy_cluster, replacing, urgent};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::real_size::pending_on_300_pools;
use crate::support::{items, merged, message, text};

fn checking(input: &[Value]) -> CheckRequest {
    message!(CheckRequest {
        documents: vec![message!(Document { name: "input".into(), text: list(input).to_string() })]
    })
}

#[test]
fn a_caller_keeps_its_share_of_long_calls_and_a_small_one_is_answered_beside_them() {
    let server = Server::of(&Vec::from_iter((0..2000).map(|index| node(&format!("n{index}"), json!({}), &[]))), &[]);
    let text = list(&Vec::from_iter((0..1000).map(|index| deployment(&format!("d{index}"), 1, json!({}))))).to_string();
    let endless = message!(latest::CapacityRequest { documents: vec![message!(Document { name: "d".into(), text })] });
    let call = || {
        let (mut client, request) = (server.client(), endless.clone());
        RUNTIME.spawn(async move { client.capacity(request).await.map(drop) })
    };
    let mut calls = Vec::from_iter((0..10).map(|_| call()));
    for _ in 0..2 {
        let (first, _, rest) = RUNTIME.block_on(futures::future::select_all(calls));
        let refusal = first.unwrap().unwrap_err();
        assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("share of 8"), "{refusal}");
        calls = rest;
    }
    // A refusal is right for one that has taken long on a slow machine. What must not happen is that it waits.
    let small = || RUNTIME.block_on(server.client().check(checking(&[pod("p", json!({}))]))).ok();
    assert_eq!(crate::support::eventually("a small check", small).get_ref().workloads[0].verdict, "fits");
    assert!(calls.iter().all(|call| !call.is_finished()));
    calls.iter().for_each(tokio::task::JoinHandle::abort);
}

#[test]
fn twins_that_share_an_answer_are_whole_again_in_json_and_under_a_search() {
    for (cluster, last) in [(backlog(3, 4), "queue-3"), (pending_on_300_pools(4, 1), "app-0-3")] {
        let server = Server::of(&cluster, &["--web-addr", "127.0.0.1:0"]);
        let request = message!(ExplainRequest { share_answers: true });
        let rows = RUNTIME.block_on(server.client().explain(request)).unwrap().into_inner().workloads;
        assert!(rows.len() == 4 && rows[1..].iter().all(|row| row.same_as() == rows[0].name && row.pools.is_empty()));
        assert_eq!(on(&cluster, &["explain"], "").json(), server.call("explain", &[], "").1);
        let page = http_get(&format!("http://{}/findings?q={last}", server.web)).unwrap().1;
        assert_mentions(&page, &[last, &rows[0].pools[0].reasons[0].message]);
    }
}

#[test]
fn every_replica_that_victims_would_make_room_for_gets_it() {
    // Each node holds four, so the last find few nodes that are still of use.
    let report = check(&busy_cluster(150, 39), &urgent(601)).json();
    assert_eq!(report["workloads"][0]["preemption"]["placeable"], 600);
    assert!(!unchecked_rules(&report).contains(&"DefaultPreemption"));
}

#[test]
fn a_plan_with_a_large_backlog_accounts_for_every_pod_and_names_the_limit() {
    let mut cluster = busy_cluster(60, 39);
    cluster.retain(|object| object["kind"] != "PodDisruptionBudget");
    cluster.push(running("bare", "n40", json!({})));
    let folder = Folder::new();
    for (first_line, drained) in [("", 45), ("set -e\n", 40)] {
        let runbook = folder.write("plan.sh", first_line.to_owned() + &replacing(45, 1));
        let report = on(&cluster, &["whatif", "plan", &runbook], "").json();
        let lost: u64 = items(&report["workloads"])
            .iter()
            .map(|row| row["before"].as_u64().unwrap() - row["after"].as_u64().unwrap())
            .sum();
        let told = findings(&report, "loses-replicas")
            .into_iter()
            .map(|finding| text(&finding["message"]).split(' ').nth(5).unwrap().parse::<u64>().unwrap());
        assert!(lost > 1000 && lost < drained * 39 && told.sum::<u64>() == lost, "{lost}");
        assert!(
            findings(&report, "limit-reached").iter().any(|finding| text(&finding["message"]).contains("1000 retries"))
        );
    }
}

#[test]
fn a_plan_outlives_a_search_for_nodes_that_its_deadline_or_its_memory_cuts_short() {
    use berth::simulate::{Allowance, Memory, Pressure};

    let input = berth::manifest::Input::new("cluster", list(&busy_cluster(12, 39)).to_string());
    let cluster = berth::source::dump::load([Ok(input.into())], berth::place::Rules::All, &mut |_, _| {}).unwrap();
    let request =
        message!(latest::PlanRequest { plan: Some(message!(Document { text: "kubectl delete node n0".into() })) });
    let now = std::time::Instant::now();
    for (deadline, pressure, why) in
        [(None, Pressure::Low, ""), (Some(now), Pressure::Low, "deadline"), (None, Pressure::High, "memory")]
    {
        let memory = Memory::new(usize::MAX);
        memory.set_pressure(pressure);
        let (policy, allowance) = (Default::default(), Allowance::new(memory.into(), deadline));
        let report =
            berth::advise::plan(berth::advise::Context::new(&cluster, &policy, &allowance), request.clone()).unwrap();
        let limit = report.findings.iter().find(|finding| finding.code == "limit-reached");
        assert_eq!((report.ends_well, report.steps.len(), report.more_nodes.is_some()), (false, 1, why.is_empty()));
        assert_eq!(limit.is_some_and(|finding| finding.message.contains(why)), !why.is_empty());
    }
}

#[test]
fn a_maximum_that_is_not_tried_and_terms_that_are_not_compared_are_named() {
    let terms = Vec::from_iter((0..65).map(|index| expression(&format!("key-{index}"), "DoesNotExist", &[])));
    for (input, words) in [
        (vec![deployment("web", 1, json!({})), autoscaler("web", 1, 9000)], "5000 replicas"),
        (vec![merged(pod("p", json!({})), &json!({"spec": requiring(&[&terms])}))], "64 expressions"),
    ] {
        assert_mentions(&finding(&check(&two_zones(), &input).succeeded().json(), "limit-reached"), &[words]);
    }
}

#[test]
fn of_the_places_where_more_nodes_would_mend_a_plan_the_one_that_needs_fewest_is_named() {
    let sized = |name: &str, amount: &str| {
        merged(node(name, json!({}), &[]), &json!({"status": {"allocatable": {"cpu": amount}}}))
    };
    let cluster = [
        vec![sized("large", "8"), sized("small", "1")],
        started(deployed(&deployment("web", 16, cpu("1")), &["large"; 16])),
    ]
    .concat();
    let folder = Folder::new();
    let runbook =
        folder.write("plan.sh", "berth add 1 --like large\nberth add 1 --like small\nkubectl delete node large\n");
    let report = on(&cluster, &["whatif", "plan", &runbook], "").json();
    assert_eq!(report["moreNodes"], json!({"count": 1, "like": "large", "line": 1}));
}
