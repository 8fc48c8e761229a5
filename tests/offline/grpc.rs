//! Filter and Score, over the wire.

use crate::support::message;
use berth::latest::placement_client::PlacementClient;
use berth::latest::{self, FilterRequest, ScoreRequest};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tonic::Code;

use crate::support::berth::{RUNTIME, Server, manifest, typed};
use crate::support::objects::*;

fn tolerating(key: &str, operator: &str, effect: &str) -> latest::Query {
    typed(message!(latest::Pod {
        tolerations: vec![message!(latest::Toleration {
            key: key.into(),
            operator: operator.into(),
            effect: effect.into()
        })]
    }))
}

#[test]
fn the_limit_caps_the_names_and_not_the_count() {
    let server =
        Server::of(&(0..150).rev().map(|index| node(&format!("n{index:03}"), json!({}), &[])).collect::<Vec<_>>(), &[]);
    for (limit, all_nodes, returned) in
        [(None, false, 100), (Some(0), false, 0), (Some(3), false, 3), (Some(3), true, 150)]
    {
        let result = server
            .filter(message!(FilterRequest {
                queries: vec![typed(latest::Pod::default())],
                limit,
                all_nodes,
                rules: 0
            }))
            .unwrap()
            .results
            .remove(0);
        assert_eq!(
            (result.feasible_nodes, result.nodes),
            (150, (0..returned).map(|index| format!("n{index:03}")).collect())
        );
    }
}

#[test]
fn candidates_narrow_the_nodes_and_what_the_scores_are_relative_to() {
    let server = Server::of(
        &[
            node("a", json!({}), &["x:PreferNoSchedule"]),
            node("b", json!({}), &["x:PreferNoSchedule", "y:PreferNoSchedule"]),
        ],
        &[],
    );
    let among = |names: Option<&[&str]>| {
        let candidates =
            names.map(|names| message!(latest::Candidates { names: names.iter().map(ToString::to_string).collect() }));
        let result = server
            .score(message!(ScoreRequest {
                queries: vec![message!(latest::Query { candidates, ..typed(latest::Pod::default()) })]
            }))
            .unwrap()
            .results
            .remove(0);
        (
            result.nodes.iter().map(|node| format!("{}={}", node.name, node.score)).collect::<Vec<_>>().join(" "),
            result.unknown_nodes.join(" "),
        )
    };
    assert_eq!(among(None), ("a=150 b=0".into(), "".into()));
    assert_eq!(among(Some(&["a", "ghost"])), ("a=0".into(), "ghost".into()));
    assert_eq!(among(Some(&[])), ("".into(), "".into()));
}

#[test]
fn a_bad_query_names_its_field_and_spares_the_batch() {
    let server = Server::ready(&["--demo"]);
    let text = |text: &str| {
        message!(latest::Query { subject: Some(latest::query::Subject::Manifest(text.into())), candidates: None })
    };
    let crowded = typed(message!(latest::Pod { tolerations: vec![latest::Toleration::default(); 30_000] }));
    let cases = [
        (tolerating("k", "exists", ""), "pod.tolerations[0].operator"),
        (tolerating("k", "Exists", "Never"), "pod.tolerations[0].effect"),
        (crowded, "pod.tolerations"),
        (latest::Query::default(), "pod"),
        (text("a: ["), "manifest"),
        (text("kind: Service"), "manifest.kind"),
        (manifest(&list(&[pod("a", json!({})), pod("b", json!({}))])), "manifest"),
        (manifest(&deployment("d", 1, json!({"toleration": []}))), "manifest.spec.template.spec.toleration"),
        (tolerating("", "Exists", ""), ""),
    ];
    let results = server
        .score(message!(ScoreRequest { queries: cases.iter().map(|(query, _)| query.clone()).collect() }))
        .unwrap()
        .results;
    let fields: Vec<&str> =
        results.iter().map(|result| result.error.as_ref().map_or("", |error| &error.field)).collect();
    assert_eq!(fields, cases.map(|(_, field)| field));
    assert_eq!(results.last().unwrap().feasible_nodes, 12);
    assert_eq!(server.metric("berth_queries_total{outcome=\"refused\"}"), 8.0);
}

#[test]
fn the_node_rules_are_the_default_and_all_rules_need_a_manifest() {
    let server = Server::ready(&["--demo"]);
    let ask = |query: latest::Query, rules: latest::Rules| {
        server.filter(message!(FilterRequest { queries: vec![query], rules: rules.into() })).unwrap().results.remove(0)
    };
    let by_node_rules = ask(manifest(&pod("p", cpu("64"))), latest::Rules::Unspecified);
    assert_eq!((by_node_rules.feasible_nodes, by_node_rules.not_checked[0].rule.as_str()), (5, "NodeResourcesFit"));
    assert_eq!(
        ask(manifest(&pod("p", cpu("64"))), latest::Rules::All).scheduler_message,
        "0/12 nodes are available: 5 Insufficient cpu, 7 node(s) had untolerated taint(s)."
    );
    assert!(ask(typed(latest::Pod::default()), latest::Rules::All).error.unwrap().message.contains("manifest"));
}

#[test]
fn a_request_past_a_limit_is_refused_and_the_service_goes_on() {
    let server = Server::of(&(0..200).map(|index| node(&format!("n{index}"), json!({}), &[])).collect::<Vec<_>>(), &[]);
    let of = |query: latest::Query, count: usize, all_nodes: bool| {
        message!(FilterRequest { queries: vec![query; count], all_nodes })
    };
    let huge = message!(latest::Query {
        subject: Some(latest::query::Subject::Manifest("x".repeat(17 << 20))),
        candidates: None
    });
    let hollow = message!(latest::Query {
        subject: None,
        candidates: Some(message!(latest::Candidates { names: vec![String::new(); 1_100_000] }))
    });
    for (request, words) in [
        (of(latest::Query::default(), 10_001, false), "queries"),
        (of(typed(latest::Pod::default()), 6000, true), "limit"),
        (of(huge, 1, false), "16 MiB"),
        (of(hollow, 1, false), "fields"),
    ] {
        let status = server.filter(request).unwrap_err();
        assert!(status.code() == Code::ResourceExhausted && status.message().contains(words), "{status}");
    }
    let large = server.filter(of(typed(latest::Pod::default()), 2000, false)).unwrap();
    assert!(large.results.len() == 2000 && large.results.iter().all(|result| result.nodes.len() == 100));
}

#[test]
fn overload_is_shed_a_deadline_calls_work_off_and_the_extender_goes_on() {
    let server =
        Server::of(&(0..2000).map(|index| node(&format!("n{index}"), json!({}), &[])).collect::<Vec<_>>(), &[]);
    let endless = message!(latest::CheckRequest {
        documents: vec![message!(latest::Document {
            name: "d".into(),
            text: list(&Vec::from_iter((0..10).map(|index| deployment(&format!("d{index}"), 200_000, json!({})))))
                .to_string(),
        })]
    });
    let call = || {
        let (mut client, request) = (server.client(), endless.clone());
        RUNTIME.spawn(async move { client.check(request).await.map(drop).map_err(|status| status.code()) })
    };
    let calls: Vec<_> = (0..20).map(|_| call()).collect();
    let (first, _, rest) = RUNTIME.block_on(futures::future::select_all(calls));
    assert_eq!(first.unwrap(), Err(Code::ResourceExhausted));
    assert_eq!(server.post("/prioritize", json!({"Pod": {}, "NodeNames": ["n1"]}).to_string()), (200, json!([])));
    assert_eq!(
        server.filter(message!(FilterRequest { queries: vec![typed(latest::Pod::default())] })).unwrap().results[0]
            .feasible_nodes,
        2000
    );

    // Were the abandoned checks still running, they would hold every place.
    rest.iter().for_each(tokio::task::JoinHandle::abort);
    crate::support::until("a place for a report", || {
        RUNTIME.block_on(server.client().audit(latest::AuditRequest::default())).is_ok()
    });
    // tonic's channel would give up by itself at the deadline, so this goes through a client that waits.
    let patient = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let mut client = PlacementClient::with_origin(patient, server.url().parse().unwrap());
    let mut hurried = tonic::Request::new(endless);
    hurried.set_timeout(std::time::Duration::from_millis(50));
    let status = RUNTIME.block_on(client.check(hurried)).unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::DeadlineExceeded, "the deadline passed, and the work was called off")
    );
    assert_eq!(server.metric("berth_request_duration_seconds_count{code=\"DEADLINE_EXCEEDED\",method=\"Check\"}"), 1.0);
}

#[test]
fn the_command_refuses_the_answers_of_a_server_that_sends_no_api_revision_or_a_lower_one() {
    use tower::ServiceExt;

    let (server, runtime) = (Server::ready(&["--demo"]), tokio::runtime::Runtime::new().unwrap());
    for (revision, is_refused) in [(None, true), (Some(0), true), (Some(u32::MAX), false)] {
        // The real server, with only that header changed on the way.
        let relay =
            server.channel().map_response(move |mut response: hyper::Response<tonic::body::Body>| {
                assert!(response.headers_mut().remove("berth-api-revision").is_some());
                response.headers_mut().extend(revision.map(|revision| {
                    ("berth-api-revision".parse::<hyper::header::HeaderName>().unwrap(), revision.into())
                }));
                response
            });
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let incoming = tonic::transport::server::TcpIncoming::from(listener);
        runtime.spawn(tonic::transport::Server::builder().serve_with_incoming(relay, incoming));
        let output = crate::support::berth::berth(&["audit", "--remote", &url], "");
        assert_eq!((output.code == 2, output.stderr.contains("older Berth")), (is_refused, is_refused), "{output:?}");
    }
}
