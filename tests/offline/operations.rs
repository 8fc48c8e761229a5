//! Access and shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;

use berth::latest;
use rustix::process::Signal;
use serde_json::json;

use crate::support::berth::{Server, berth, typed};
use crate::support::certificates::Authority;
use crate::support::message;
use crate::support::process::Folder;
use crate::support::until;

fn one_query() -> berth::latest::ScoreRequest {
    message!(latest::ScoreRequest { queries: vec![typed(Default::default())] })
}

#[test]
fn a_listener_beyond_loopback_needs_client_certificates_or_a_flag() {
    let folder = Folder::new();
    let [cert, key, _] = Authority::new().issue(&folder, "server");
    for flag in ["--grpc-addr", "--extender-addr"] {
        berth(&["serve", "--demo", flag, "0.0.0.0:0"], "").refused(&[flag, "--allow-unauthenticated"]);
        berth(&["serve", "--demo", flag, "[::]:0", "--tls-cert", &cert, "--tls-key", &key], "")
            .refused(&["--tls-client-ca"]);
    }
}

#[test]
fn mutual_tls_admits_only_the_authoritys_clients_and_follows_a_rotation() {
    let (folder, old, new) = (Folder::new(), Authority::new(), Authority::new());
    let [cert, key, ca] = old.issue(&folder, "server");
    let server = Server::ready(&["--demo", "--tls-cert", &cert, "--tls-key", &key, "--tls-client-ca", &ca]);
    let (old_client, new_client) = (old.issue(&folder, "old"), new.issue(&folder, "new"));
    let call = |[cert, key, _]: &[String; 3]| {
        let tls = ["--remote", &server.grpc, "--tls-ca", &ca, "--tls-cert", cert, "--tls-key", key];
        berth(
            &[&["load", "--extender", &server.extender, "--rate", "10", "--duration", "100ms"], &tls[..]].concat(),
            "",
        )
        .code
    };
    assert_eq!((call(&old_client), call(&new_client)), (0, 2));
    berth(&["audit", "--remote", &server.grpc, "--tls-ca", &ca], "").refused(&[&server.grpc]);
    berth(&["audit", "--remote", &server.url()], "").refused(&[&server.grpc]);

    new.issue(&folder, "server");
    until("the new certificates", || call(&new_client) == 0);
    assert_eq!(call(&old_client), 2);
    folder.write("server.key", "half written");
    until("the bad key to be counted", || server.metric("berth_config_valid") == 0.0);
    assert_eq!(call(&new_client), 0);
}

#[test]
fn sigterm_drops_readiness_first_and_answers_what_was_accepted() {
    let mut server = Server::ready(&["--demo", "--drain-delay", "3s"]);
    let body = json!({"Pod": {}, "NodeNames": ["gen-a", "spot-a"]}).to_string();
    let mut slow = TcpStream::connect(&server.extender).unwrap();
    write!(slow, "POST /prioritize HTTP/1.1\r\nHost: berth\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();

    server.process.signal(Signal::TERM);
    until("readiness to drop", || server.get("/readyz").0 == 503);
    assert_eq!(server.score(one_query()).unwrap().results[0].feasible_nodes, 5);
    until("the listener to close", || TcpStream::connect(&server.extender).is_err());
    let mut reply = String::new();
    slow.write_all(body.as_bytes()).unwrap();
    slow.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with(r#"[{"Host":"gen-a","Score":10}]"#), "{reply}");
    assert!(server.process.wait().success());
}

#[test]
fn an_oversized_body_is_refused_unread_and_slow_clients_are_dropped() {
    let server = Server::ready(&["--demo"]);
    let head = |length: u64| {
        format!("POST /filter HTTP/1.1\r\nHost: berth\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n")
    };
    let streams = [head(1 << 40), head(10), "POST /fil".to_owned(), String::new()].map(|start| {
        let mut stream = TcpStream::connect(&server.extender).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    });
    let statuses =
        streams.map(|stream| std::io::read_to_string(stream).unwrap_or_default().chars().take(12).collect::<String>());
    assert_eq!(statuses, ["HTTP/1.1 413", "HTTP/1.1 408", "", ""]);
}
