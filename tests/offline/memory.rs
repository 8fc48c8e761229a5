//! What a request or a file can make Berth hold, or go on working at. The figures come from /proc.

#![cfg(target_os = "linux")]

use std::io::Write;
use std::time::Duration;

use crate::support::berth::agent;
use crate::support::berth::{command, http_get};
use crate::support::large::backlog;
use crate::support::message;
use crate::support::process::peak_of;
use crate::support::webhook::Webhook;
use berth::latest::{CheckRequest, Document, ExplainRequest};
use prost::Message;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::berth::{RUNTIME, Server};
use crate::support::objects::*;
use crate::support::process::Folder;
use crate::support::real_size::{pending_on_300_pools, with_real_size};
use crate::support::until;

const MB: f64 = 1e6;

/// Runs `work`, and holds the server's peak to this many megabytes over what it had before.
#[track_caller]
fn under_cap<T>(server: &Server, megabytes: f64, work: impl FnOnce() -> T) -> T {
    let (before, result) = (server.process.peak_bytes(), work());
    let grown = (server.process.peak_bytes() - before) / MB;
    assert!(grown < megabytes, "the server grew by {grown} MB");
    result
}

fn checking(input: &[Value]) -> CheckRequest {
    message!(CheckRequest {
        documents: vec![message!(Document { name: "input".into(), text: list(input).to_string() })]
    })
}

#[test]
fn twin_pods_share_their_report_and_too_large_a_response_is_refused() {
    let mut objects = pending_on_300_pools(10_000, 10);
    objects[300..800].iter_mut().for_each(|pod| pod["metadata"]["namespace"] = "few".into());
    let server = Server::of(&objects, &[]);
    let explain =
        |request: ExplainRequest| under_cap(&server, 40.0, || RUNTIME.block_on(server.client().explain(request)));
    let report = explain(message!(ExplainRequest { namespace: "few".into() })).unwrap().into_inner();
    assert!(report.workloads.len() == 500 && report.workloads.iter().all(|pod| pod.pools.len() == 300));
    assert!(report.encoded_len() as f64 > 20.0 * MB);
    let refusal = explain(message!(ExplainRequest { all_namespaces: true })).unwrap_err();
    assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("256 MiB"), "{refusal}");
}

#[test]
fn lists_of_nodes_take_what_they_are_long_and_the_memory_goes_back() {
    let member =
        |index: usize| node(&format!("{}-{index}", "n".repeat(50)), json!({}), &["dedicated=other:NoSchedule"]);
    let server = Server::of(&(0..2000).map(member).collect::<Vec<_>>(), &[]);
    let input: Vec<Value> =
        (0..200).map(|index| pod(&format!("p{index}"), cpu(&format!("{}m", 5000 + index)))).collect();
    let (request, start) =
        (message!(CheckRequest { nodes: true, ..checking(&input) }), server.process.resident_bytes());
    let report = under_cap(&server, 200.0, || RUNTIME.block_on(server.client().check(request))).unwrap();
    assert!(report.get_ref().encoded_len() as f64 > 80.0 * MB, "{}", report.get_ref().encoded_len());
    until("the memory to go back", || server.process.resident_bytes() < start + 40.0 * MB);
}

#[test]
fn work_stops_with_its_deadline() {
    let member = |index: usize| node(&format!("n{index}"), json!({"serial": index.to_string()}), &[]);
    let server = Server::of(&(0..5000).map(member).collect::<Vec<_>>(), &[]);
    let unmet = |index: usize| expression(&format!("example.com/key-{index}"), "In", &["x"]);
    let excluding = |index: usize| expression("serial", "NotIn", &[&index.to_string()]);
    let terms: Vec<[Value; 1]> = (0..9000).map(|index| [unmet(index)]).collect();
    let specs = [
        requiring(&[&(0..19_000).map(unmet).collect::<Vec<_>>()]),
        requiring(&[&(0..19_000).map(excluding).collect::<Vec<_>>()]),
        requiring(&terms.iter().map(|term| &term[..]).collect::<Vec<_>>()),
    ];
    for spec in specs {
        let input: Vec<Value> = (0..4).map(|index| pod(&format!("p{index}"), spec.clone())).collect();
        let mut request = tonic::Request::new(message!(CheckRequest { nodes: true, ..checking(&input) }));
        request.set_timeout(Duration::from_secs(3));
        let refusal = RUNTIME.block_on(server.client().check(request)).map(drop).unwrap_err();
        assert!(matches!(refusal.code(), Code::DeadlineExceeded | Code::Cancelled), "{refusal}");
        // Processor time does not depend on how busy the machine is. The whole work would take minutes of it.
        let (at_deadline, mut last) = (server.process.ticks(), 0);
        until("the server to rest", || {
            std::thread::sleep(Duration::from_millis(500));
            std::mem::replace(&mut last, server.process.ticks()) == last
        });
        assert!(last - at_deadline < 300, "{} hundredths of a second after the deadline", last - at_deadline);
    }
}

#[test]
fn a_dump_is_never_whole_in_memory() {
    let (folder, tenant) = (Folder::new(), with_real_size(running("NAME", "a", json!({})), 0));
    let (json, yaml) = (serde_json::to_string_pretty(&tenant).unwrap(), serde_saphyr::to_string(&tenant).unwrap());
    let (host, item) = (node("a", json!({}), &[]), format!("- {}\n", yaml.trim_end().replace('\n', "\n  ")));
    let forms = [
        ("list.json", format!("{{\"items\": [{host}"), format!(",{json}"), "], \"kind\": \"List\"}"),
        ("objects.json", host.to_string(), json, ""),
        ("list.yaml", format!("apiVersion: v1\nitems:\n- {host}\n"), item, "kind: List\n"),
        ("documents.yaml", serde_saphyr::to_string(&host).unwrap(), format!("---\n{yaml}"), ""),
    ];
    let empty = Server::of(&[host], &[]).process.peak_bytes();
    for (name, head, each, tail) in forms {
        let mut file = std::fs::File::create(folder.file(name)).unwrap();
        let pods = (0..5000).map(|index| each.replace("NAME", &format!("p{index}")));
        for part in [head].into_iter().chain(pods).chain([tail.to_owned()]) {
            file.write_all(part.as_bytes()).unwrap();
        }
        let server = Server::ready(&["--from", &folder.file(name)]);
        let (grown, size) = (server.process.peak_bytes() - empty, file.metadata().unwrap().len() as f64);
        assert!(server.metric("berth_index_pods") == 5000.0 && grown < size * 0.7, "{name}: {grown} for {size}");
    }
}

#[test]
fn what_admission_or_a_long_name_would_multiply_is_bounded() {
    let server = Server::of(&[node("a", json!({}), &[]), running("tenant", "a", json!({}))], &[]);
    let check = |request: CheckRequest, megabytes: f64| {
        under_cap(&server, megabytes, || RUNTIME.block_on(server.client().check(request)))
    };
    let defaults: Value = (0..2000).map(|index| (format!("example.com/r{index}"), Value::from("0"))).collect();
    let containers: Vec<Value> = (0..2000).map(|index| container(json!({"name": format!("c{index}")}))).collect();
    let input = [
        limit_range("many", json!([{"type": "Container", "default": defaults}])),
        pod("wide", json!({"containers": containers})),
    ];
    let report = check(checking(&input), 40.0).unwrap().into_inner();
    assert!(
        report.workloads[0].verdict == "unknown" && report.workloads[0].not_checked[0].message.contains("limit of")
    );

    let refusal =
        check(message!(CheckRequest { namespace: "n".repeat(1 << 20), ..checking(&input) }), 40.0).unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);

    // Nothing charges for the copies of a file's name, of which each finding has one.
    let mut request = checking(
        &(0..3000)
            .map(|index| pod(&format!("p{index}"), json!({"nodeSelecter": {}, "tolerationz": []})))
            .collect::<Vec<_>>(),
    );
    request.documents[0].name = "f".repeat(1 << 20);
    assert_eq!(check(request, 1600.0).unwrap_err().code(), Code::ResourceExhausted);
    until("the memory to go back", || server.process.resident_bytes() < 200.0 * MB);
    assert!(check(checking(&[pod("p", json!({}))]), 40.0).is_ok());
}

#[test]
fn a_backlog_of_twins_takes_no_more_for_its_pools_in_a_command_or_in_eight_tabs() {
    let folder = Folder::new();
    let file = folder.write("backlog.json", list(&backlog(300, 2000)).to_string());
    let peak = peak_of(command().args(["explain", "-A", "--from", &file]));
    assert!(peak < 120.0 * MB, "{peak}");
    let server = Server::ready(&["--from", &file, "--web-addr", "127.0.0.1:0"]);
    under_cap(&server, 200.0, || {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(http_get(&format!("http://{}/findings", server.web)).unwrap().0, 200));
            }
        });
    });
}

#[test]
fn the_webhook_is_held_to_the_same_budget_and_stops_with_its_reply() {
    let webhook = Webhook::of(&Vec::from_iter((0..5000).map(|index| node(&format!("n{index}"), json!({}), &[]))), &[]);
    let unmet = Vec::from_iter((0..19_000).map(|index| expression(&format!("example.com/key-{index}"), "In", &["x"])));
    under_cap(&webhook.server, 200.0, || {
        webhook.create(deployment("web", 1, requiring(&[&unmet])));
        let (at_reply, mut last) = (webhook.server.process.ticks(), 0);
        until("the server to rest", || {
            std::thread::sleep(Duration::from_millis(500));
            std::mem::replace(&mut last, webhook.server.process.ticks()) == last
        });
        assert!(last - at_reply < 300, "{} hundredths of a second after the reply", last - at_reply);
    });
}

#[test]
fn a_large_report_as_json_takes_little_more_than_its_text() {
    let member = |index: usize| node(&format!("n{index}"), json!({}), &["dedicated=other:NoSchedule"]);
    let server = Server::of(&Vec::from_iter((0..1000).map(member)), &["--web-addr", "127.0.0.1:0"]);
    let input = Vec::from_iter((0..100).map(|index| pod(&format!("p{index}"), json!({}))));
    let request = json!({"nodes": true, "documents": [{"name": "input", "text": list(&input).to_string()}]});
    let length = under_cap(&server, 100.0, || {
        let reply = agent().post(format!("http://{}/v1/check", server.web)).send(request.to_string()).unwrap();
        std::io::copy(&mut reply.into_body().into_reader(), &mut std::io::sink()).unwrap()
    });
    assert!(length as f64 > 10.0 * MB, "{length}");
}
