//! The running server, from a client in this process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use berth::cli::load::{grpc, open_loop};
use berth::latest::placement_client::PlacementClient;
use berth::latest::{self, ScoreRequest};
use bytes::Bytes;
use prost::Message;
use serde_json::{Value, json};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::api_stand_in::{ApiStandIn, event};
use crate::as_bytes::AsBytes;
use crate::fleet::applications::*;
use crate::fleet::*;
use crate::measure::{Target, medians, megabytes, multiple, noisy_multiple, rate, samples, time};
use crate::support::berth::{Server, typed};
use crate::support::{merged, message, until};

/// A client on one thread, which leaves the other cores to the server.
pub struct Client {
    runtime: tokio::runtime::Runtime,
    channel: tonic::transport::Channel,
}

impl Client {
    pub fn new(server: &Server) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let channel =
            runtime.block_on(tonic::transport::Channel::from_shared(server.url()).unwrap().connect()).unwrap();
        Self { runtime, channel }
    }

    /// Calls a second, with `in_flight` at all times, for half a second.
    fn closed_loop<T>(&self, in_flight: usize, call: impl AsyncFn(usize) -> T) -> f64 {
        let started = Instant::now();
        let lane = async |lane: usize| {
            let mut calls = 0;
            while started.elapsed() < Duration::from_millis(500) {
                call(calls * in_flight + lane).await;
                calls += 1;
            }
            calls
        };
        self.runtime.block_on(futures::future::join_all((0..in_flight).map(lane))).iter().sum::<usize>() as f64
            / started.elapsed().as_secs_f64()
    }

    fn single_queries(&self, in_flight: usize, pods: &[latest::Pod]) -> f64 {
        self.closed_loop(in_flight, async |number| {
            PlacementClient::new(self.channel.clone())
                .score(top_ten(vec![typed(pods[number % pods.len()].clone())]))
                .await
                .unwrap()
        })
    }

    /// Seconds for each query, one request in flight. Each call is timed from encoding to decoding, and building
    /// its request is not.
    pub fn batches(&self, requests: impl Iterator<Item = ScoreRequest>) -> f64 {
        let (mut queries, mut spent) = (0, Duration::ZERO);
        for request in requests {
            queries += request.queries.len();
            let started = Instant::now();
            let response =
                self.runtime.block_on(PlacementClient::new(self.channel.clone()).score(request)).unwrap().into_inner();
            spent += started.elapsed();
            assert!(response.results.iter().all(|result| result.nodes.len() == TOP), "{:?}", response.results[0]);
        }
        spent.as_secs_f64() / queries as f64
    }

    /// The same for requests with newer fields. Each must get a result that `is_right`.
    pub fn latest_calls(
        &self,
        requests: impl Iterator<Item = latest::ScoreRequest>,
        is_right: fn(&latest::ScoreResult) -> bool,
    ) -> f64 {
        let (mut calls, mut spent) = (0, Duration::ZERO);
        let mut client = latest::placement_client::PlacementClient::new(self.channel.clone());
        for request in requests {
            let started = Instant::now();
            let response = self.runtime.block_on(client.score(request)).unwrap().into_inner();
            (calls, spent) = (calls + 1, spent + started.elapsed());
            assert!(is_right(&response.results[0]), "{:?}", response.results[0]);
        }
        spent.as_secs_f64() / f64::from(calls)
    }

    /// The same with each request encoded ahead, and each response decoded after.
    pub fn encoded_batches(&self, requests: impl Iterator<Item = ScoreRequest>) -> f64 {
        let (mut queries, mut spent, mut grpc) = (0, Duration::ZERO, tonic::client::Grpc::new(self.channel.clone()));
        let requests: Vec<Bytes> = requests.map(|request| request.encode_to_vec().into()).collect();
        let mut responses = Vec::new();
        for request in requests {
            let started = Instant::now();
            responses.push(self.runtime.block_on(async {
                grpc.ready().await.unwrap();
                let path = hyper::http::uri::PathAndQuery::from_static("/berth.v1.Placement/Score");
                grpc.unary(tonic::Request::new(request), path, AsBytes).await.unwrap().into_inner()
            }));
            spent += started.elapsed();
        }
        for response in responses {
            let results = latest::ScoreResponse::decode(response).unwrap().results;
            assert!(
                results.iter().all(|result| result.feasible_nodes as usize >= TOP && result.nodes.len() % TOP == 0),
                "{:?}",
                results[0]
            );
            queries += results.len();
        }
        spent.as_secs_f64() / queries as f64
    }
}

pub fn top_ten(queries: Vec<latest::Query>) -> ScoreRequest {
    message!(ScoreRequest { queries, limit: Some(TOP as u32) })
}

pub fn hundreds(pods: &[latest::Pod], batches: usize) -> impl Iterator<Item = ScoreRequest> {
    pods.chunks(100).cycle().take(batches).map(|pods| top_ten(pods.iter().cloned().map(typed).collect()))
}

fn nodes(serials: std::ops::Range<usize>) -> Vec<Value> {
    serials.map(fleet_node).collect()
}

pub fn calls() {
    let (server, pods) = (Server::of(&nodes(0..NODES), &[]), typed_pods());
    let client = Client::new(&server);
    for in_flight in [1, 32] {
        let health = &mut || {
            client.closed_loop(in_flight, async |_| {
                HealthClient::new(client.channel.clone()).check(HealthCheckRequest::default()).await.unwrap()
            })
        };
        let rates = medians(7, [&mut || client.single_queries(in_flight, &pods), health]);
        multiple(
            &format!("One query per call against the health check, {in_flight} in flight"),
            rates,
            rate,
            Target::AtLeast(0.6),
        );
    }
    let [batched, single] =
        medians(7, [&mut || client.batches(hundreds(&pods, 300)), &mut || 1.0 / client.single_queries(1, &pods)]);
    multiple("A query in a batch of 100, against one alone", [batched, single], time, Target::None);
}

pub fn latency() {
    let (nodes, queries) = (nodes(0..NODES), typed_pods());
    let pods: Vec<Value> = bound_pods(&nodes).take(30_000).collect();
    let api = ApiStandIn::start(&nodes, &pods);
    let server = api.berth();
    let [peak] = medians(3, [&mut || Client::new(&server).single_queries(32, &queries)]);

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client = runtime.block_on(PlacementClient::connect(server.url())).unwrap();
    let at = |share: f64| {
        let cases = queries.iter().map(|pod| grpc::Case { pod: pod.clone(), only: None }).collect();
        let summary = open_loop::run(
            runtime.handle(),
            grpc::GrpcLoad::new(client.clone(), cases, 1, false),
            (peak * share) as u32,
            Duration::from_secs(2),
        );
        assert_eq!(summary.wrong_answers, 0, "{summary:?}");
        summary
    };
    // Every event changes the index: a node gains or loses a label and a taint, or a pod goes or comes back.
    let marked = |node: &Value| {
        merged(
            node.clone(),
            &json!({"metadata": {"labels": {"marked": "true"}}, "spec": {"taints": [{"key": "marked", "effect": "PreferNoSchedule"}]}}),
        )
    };
    let node_events: Vec<_> = nodes[..1000]
        .iter()
        .map(marked)
        .chain(nodes[..1000].iter().cloned())
        .map(|node| event("MODIFIED", &node))
        .collect();
    let pod_events: Vec<_> =
        ["DELETED", "ADDED"].iter().flat_map(|kind| pods.iter().step_by(30).map(|pod| event(kind, pod))).collect();
    let mut events = node_events.iter().zip(&pod_events).cycle();
    let mut stormy = || {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let started = Instant::now();
                for (pair, (node, pod)) in events.by_ref().enumerate().take_while(|_| !is_over.load(Ordering::Relaxed))
                {
                    std::thread::sleep((Duration::from_millis(2) * pair as u32).saturating_sub(started.elapsed()));
                    api.nodes.send(node.clone()).and(api.pods.send(pod.clone())).unwrap();
                }
            });
            let p99 = at(0.5).latency_ms.p99;
            is_over.store(true, Ordering::Relaxed);
            p99 / 1000.0
        })
    };
    let [stormy, quiet] = samples(21, [&mut stormy, &mut || at(0.5).latency_ms.p99 / 1000.0]);
    assert!(server.metric("berth_watch_events_total{event=\"change\"") > 13_000.0);
    noisy_multiple(
        &format!("p99 at half of peak ({}) under 1,000 events a second, against quiet", rate(peak / 2.0)),
        [&stormy, &quiet],
        time,
        Target::AtMost(2.0),
    );
    crate::plot::write(&[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8].map(at));
}

pub fn memory() {
    let settled = |server: &Server| {
        std::thread::sleep(Duration::from_secs(3));
        server.process.resident_bytes()
    };
    let apis = [10 * NODES, NODES, 0].map(|count| ApiStandIn::start(&nodes(0..count), &[]));
    let servers = apis.each_ref().map(ApiStandIn::berth);
    let [large, start, empty] = servers.each_ref().map(settled);
    multiple(
        "50,000 nodes against 5,000: memory beyond an empty server's",
        [large - empty, start - empty],
        megabytes,
        Target::AtMost(12.0),
    );

    for generation in 0..20 {
        for serial in generation * NODES..(generation + 1) * NODES {
            apis[1]
                .nodes
                .send(event("DELETED", &fleet_node(serial)))
                .and(apis[1].nodes.send(event("ADDED", &fleet_node(serial + NODES))))
                .unwrap();
        }
        until("the events", || {
            servers[1].try_metric("berth_watch_events_total{event=\"change\"")
                >= Some((2 * NODES * (generation + 1)) as f64)
        });
    }
    multiple(
        "Memory after replacing every node 20 times, against the start",
        [settled(&servers[1]), start],
        megabytes,
        Target::AtMost(1.2),
    );
}
