//! What it takes to read a cluster of real-size objects, from an API server or a file, and to report on one.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;

use berth::latest::ExplainRequest;
use serde_json::{Value, json};

use crate::fleet::applications::{REPLICAS, bound_pods, namespace_of};
use crate::fleet::{NODES, fleet_node};
use crate::measure::{Target, medians, megabytes, multiple, time, timed};
use crate::support::berth::{RUNTIME, Server, berth};
use crate::support::objects::pod;
use crate::support::plane::Plane;
use crate::support::process::{Folder, run};
use crate::support::real_size::{pending_on_300_pools, with_real_size};
use crate::support::relay::Relay;
use crate::support::tools;

fn real_pods(nodes: &[Value]) -> impl Iterator<Item = Value> {
    bound_pods(nodes).enumerate().map(|(serial, pod)| with_real_size(pod, serial))
}

fn against_curl(plane: &Plane, what: &str, target: Target) {
    let headers = format!("Accept: application/vnd.kubernetes.protobuf\nAuthorization: Bearer {}", plane.token);
    let flags = ["-sSfk", "--noproxy", "*", "--compressed", "-o", "/dev/null", "-H", "@-"];
    let mut curl = || {
        timed(|| run(Command::new("curl").args(flags).arg(format!("{}/api/v1/pods", plane.url)), &headers).succeeded())
    };
    let mut own = || timed(|| plane.berth(&["check", "-f", "-"], pod("asked", json!({})).to_string()).succeeded());
    multiple(
        &format!("{what}, against curl listing the pods as gzipped protobuf"),
        medians(9, [&mut own, &mut curl]),
        time,
        target,
    );
}

pub fn live_command() {
    let (mut plane, nodes) = (Plane::start(), (0..NODES).map(fleet_node).collect::<Vec<_>>());
    plane.api.create_all(nodes[..100].to_vec());
    plane.api.create_all(
        (0..50).map(|app| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace_of(app)}})),
    );
    plane.preload(real_pods(&nodes).take(10_000));
    against_curl(&plane, "A live `check` on 10,000 real-size pods and 100 nodes", Target::AtMost(1.3));
    plane.api.create_all(nodes[100..].to_vec());
    against_curl(&plane, "The same with 5,000 nodes", Target::None);
    let relay = Relay::to(&plane.url);
    let (kubeconfig, asked) = (plane.kubeconfig_through(&relay), pod("asked", json!({})).to_string());
    let own = || berth(&["check", "-f", "-", "--kubeconfig", &kubeconfig], &asked).succeeded();
    let peer = || {
        let args = ["get", "nodes,pods", "-A", "-o", "json", "--cache-dir", &plane.folder.file("cache")];
        run(tools::command("kubectl").args(args).args(["--kubeconfig", &kubeconfig]), "").succeeded()
    };
    let times = medians(3, [&mut || timed(own), &mut || timed(peer)]);
    relay.take_bytes();
    let bytes = [&own as &dyn Fn() -> _, &peer].map(|command| {
        command();
        relay.take_bytes() as f64
    });
    let what = "A live `check` on 10,000 real-size pods, against `kubectl get nodes,pods -A -o json`: bytes";
    multiple(what, bytes, megabytes, Target::AtMost(1.5));
    multiple("The same: time", times, time, Target::AtMost(1.0));

    let [mut yaml, mut json] = ["yaml", "json"].map(|format| {
        let dump = plane.kubectl(&["get", "nodes,pods", "-A", "-o", format], "").succeeded().stdout;
        let (path, asked) = (plane.folder.write(&format!("dump.{format}"), dump), &asked);
        move || timed(|| berth(&["check", "--from", &path, "-f", "-"], asked).succeeded())
    });
    let what = "Reading kubectl's YAML dump of that cluster, against its JSON dump";
    multiple(what, medians(9, [&mut yaml, &mut json]), time, Target::AtMost(2.5));
}

fn write_dump(path: &str, objects: impl Iterator<Item = Value>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for (index, object) in objects.enumerate() {
        let before = if index == 0 { "{\"apiVersion\": \"v1\", \"items\": [" } else { "," };
        write!(file, "{before}\n{object:#}").unwrap();
    }
    writeln!(file, "], \"kind\": \"List\"}}").unwrap();
}

pub fn dumps() {
    let (folder, nodes) = (Folder::new(), (0..NODES).map(fleet_node).collect::<Vec<_>>());
    let (dump, pipe) = (folder.file("dump.json"), folder.file("pipe"));
    write_dump(&dump, nodes.iter().cloned().chain(real_pods(&nodes)));
    let snapshot = folder.write("snapshot.json", berth(&["snapshot", "--from", &dump], "").succeeded().stdout);
    let peak = |source: &str| {
        let server = Server::ready(&["--from", source]);
        assert_eq!(server.metric("berth_index_pods"), (NODES * REPLICAS) as f64);
        server.process.peak_bytes()
    };
    run(Command::new("mkfifo").arg(&pipe), "").succeeded();
    let piped = std::thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut File::open(&dump).unwrap(), &mut File::create(&pipe).unwrap()).unwrap());
        peak(&pipe)
    });
    let (size, least) = (megabytes(std::fs::metadata(&dump).unwrap().len() as f64), peak(&snapshot));
    let what = format!("Peak memory reading a dump of {size}, against its snapshot");
    multiple(&what, [peak(&dump), least], megabytes, Target::AtMost(2.0));
    multiple("The same from a pipe", [piped, least], megabytes, Target::AtMost(2.0));
}

pub fn pending() {
    for (what, workloads) in [("in 100 workloads", 100), ("no two alike", 4000)] {
        let server = Server::of(&pending_on_300_pools(4000, workloads), &[]);
        let request = crate::support::message!(ExplainRequest { all_namespaces: true });
        assert_eq!(RUNTIME.block_on(server.client().explain(request)).unwrap().get_ref().workloads.len(), 4000);
        let what =
            format!("The server's peak for `explain -A`, 4,000 Pending pods on 300 pools, {what}, against 400 MB");
        multiple(&what, [server.process.peak_bytes(), 400e6], megabytes, Target::AtMost(1.0));
    }
}
