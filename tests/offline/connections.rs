//! What a client can hold by connecting often or reading slowly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::message;
use berth::latest::FilterRequest;
use berth::latest::placement_client::PlacementClient;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::support::berth::{RUNTIME, Server, typed};
use crate::support::objects::node;
use crate::support::until;

fn refused(server: &Server, listener: &str, reason: &str) -> f64 {
    server
        .try_metric(&format!("berth_connections_refused_total{{listener=\"{listener}\",reason=\"{reason}\""))
        .unwrap_or(0.0)
}

#[test]
fn connections_past_the_limit_are_closed_and_the_other_listeners_go_on_under_a_low_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit.current.unwrap_or(0).max(4096)), ..limit }).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -Sn 256 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_berth"), "serve", "--demo"]);
    let server = Server::start_with(&mut command);
    server.wait_until_ready();

    // One that has asked is kept for minutes, however slowly this test runs.
    let ask = || {
        let mut stream = TcpStream::connect(&server.extender).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let is_answered = stream.write_all(b"GET / HTTP/1.1\r\nHost: berth\r\n\r\n").is_ok()
            && stream.read(&mut [0; 512]).is_ok_and(|read| read > 0);
        is_answered.then_some(stream)
    };
    let mut held: Vec<TcpStream> = std::iter::from_fn(ask).take(2000).collect();
    assert_eq!(held.len(), 1024);
    assert_eq!(refused(&server, "extender", "connections"), 1.0);
    assert!(server.filter(FilterRequest::default()).is_ok());
    held.pop();
    until("the place to be given back", || ask().is_some());
}

#[test]
fn a_client_that_takes_no_response_is_dropped() {
    let long = "n".repeat(200);
    let server = Server::of(
        &(0..100)
            .map(|index| node(&format!("{long}{index}"), json!({"kubernetes.io/hostname": "h"}), &[]))
            .collect::<Vec<_>>(),
        &[],
    );

    // Both responses are far larger than the buffers between the two ends.
    let body = json!({"Pod": {}, "NodeNames": vec![long; 150_000]}).to_string();
    let mut extender = TcpStream::connect(&server.extender).unwrap();
    write!(extender, "POST /filter HTTP/1.1\r\nHost: berth\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();

    // A proxy that passes on the request, and of the answer only enough for HTTP/2 to get going.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let request = message!(FilterRequest { queries: vec![typed(Default::default()); 1500] });
    let call = RUNTIME.spawn(async move {
        PlacementClient::connect(url).await.unwrap().max_decoding_message_size(usize::MAX).filter(request).await.is_ok()
    });
    let (client, grpc) = (proxy.accept().unwrap().0, TcpStream::connect(&server.grpc).unwrap());
    let (mut from, mut to) = (client.try_clone().unwrap(), grpc.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    std::io::copy(&mut (&grpc).take(1000), &mut &client).unwrap();

    until("both to be dropped", || {
        ["extender", "grpc"].map(|listener| refused(&server, listener, "slow_client")) == [1.0; 2]
    });
    client.shutdown(std::net::Shutdown::Both).unwrap();
    assert!(!RUNTIME.block_on(call).unwrap());
    let mut received = Vec::new();
    extender.read_to_end(&mut received).ok();
    assert!(received.len() < body.len());
}
