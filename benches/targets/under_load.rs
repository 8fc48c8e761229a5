//! What the hardest questions cost, and what they cost those who ask beside them.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::measure::{Target, medians, megabytes, multiple, time, timed};
use crate::support::berth::{Server, berth, command, http_get};
use crate::support::large::{backlog, busy_cluster, replacing, urgent};
use crate::support::objects::*;
use crate::support::process::{Folder, peak_of};

const WITH_JSON: [&str; 2] = ["--web-addr", "127.0.0.1:0"];

pub fn memory() {
    let folder = Folder::new();
    let file = folder.write("backlog.json", list(&backlog(300, 5000)).to_string());
    let what = "Peak memory of `explain -A`, 5,000 twin Pending pods and 300 NodePools, against 300 MB";
    multiple(
        what,
        [peak_of(command().args(["explain", "-A", "--from", &file])), 300e6],
        megabytes,
        Target::AtMost(1.0),
    );
    let server = Server::ready(&[&["--from", &file], &WITH_JSON[..]].concat());
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(http_get(&format!("http://{}/findings", server.web)).unwrap().0, 200));
        }
    });
    multiple(
        "The same of a server, with eight Findings tabs",
        [server.process.peak_bytes(), 300e6],
        megabytes,
        Target::AtMost(1.0),
    );
}

fn documents(objects: &[Value]) -> Value {
    json!({"documents": [{"name": "input", "text": list(objects).to_string()}]})
}

pub fn fairness() {
    let server = Server::of(&busy_cluster(1000, 30), &WITH_JSON);
    let small = documents(&[deployment("small", 3, cpu("100m"))]).to_string();
    let quantile = |percent: usize| {
        let mut times =
            Vec::from_iter((0..500).map(|_| timed(|| assert_eq!(server.call("check", &[], &small).0, 200))));
        times.sort_by(f64::total_cmp);
        times[times.len() * percent / 100]
    };
    let many = documents(&Vec::from_iter((0..200).map(|index| deployment(&format!("d{index}"), 1, cpu("100m")))));
    let each = json!({"each": "EACH_NODE", "whatIf": {"drain": {"ignoreDaemonsets": true}}});
    let plan = json!({"plan": {"text": replacing(498, 166)}});
    for (what, route, request, callers) in [
        ("one `--each`", "whatifeach", each, 1),
        ("two `Capacity` calls", "capacity", many, 2),
        ("eight plans", "plan", plan, 8),
    ] {
        let (alone, is_done) = (quantile(50), AtomicBool::new(false));
        let beside = std::thread::scope(|scope| {
            for _ in 0..callers {
                scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) {
                        assert!(matches!(
                            server.call(route, &[("grpc-timeout", "3S")], request.to_string()).0,
                            200 | 504
                        ));
                    }
                });
            }
            std::thread::sleep(std::time::Duration::from_millis(500));
            let beside = quantile(99);
            is_done.store(true, Ordering::Relaxed);
            beside
        });
        let what = format!("The 99th percentile of a small `Check` beside {what}, against its median alone");
        multiple(&what, [beside, alone], time, Target::AtMost(20.0));
    }
}

pub fn hard_questions() {
    let folder = Folder::new();
    let run = |args: &[&str], stdin: &str, code: i32| timed(|| assert_eq!(berth(args, stdin).code, code));
    let base = folder.write("base.json", list(&busy_cluster(1000, 30)).to_string());
    let [short, enough] = [1, 200].map(|added| folder.write(&format!("{added}.sh"), replacing(498, added)));
    let plan = |runbook: &str, code: i32| run(&["whatif", "plan", runbook, "--from", &base], "", code);
    let what = "A plan of 502 steps on 1,000 nodes that ends badly, against one that ends well";
    multiple(what, medians(3, [&mut || plan(&short, 1), &mut || plan(&enough, 0)]), time, Target::AtMost(4.0));

    let full = folder.write("full.json", list(&busy_cluster(1000, 39)).to_string());
    let check = |input: &[Value]| {
        run(&["check", "-f", "-", "--accept", "preemption", "--from", &full], &list(input).to_string(), 0)
    };
    let times = medians(5, [&mut || check(&urgent(2000)), &mut || check(&[pod("small", json!({}))])]);
    multiple("2,000 replicas that preempt on 1,000 nodes, against loading", times, time, Target::AtMost(2.0));
}
