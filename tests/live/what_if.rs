//! Predictions, checked by then doing the thing with the real kubectl and controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::api::{is_terminating, node_of, path};
use crate::support::berth::{finding, findings};
use crate::support::generate::Generator;
use crate::support::items_if_any;
use crate::support::kubelet::{Kubelets, settled};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::{items, merged, name, text, until};

fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

#[test]
fn a_taint_evicts_the_predicted_pods_in_the_predicted_order() {
    let plane = Plane::start();
    let mut generator = Generator::new(3);
    let toleration = |generator: &mut Generator| {
        let key = generator.pick(&["maint", "maint", "second", "second", "other"]);
        let matching = generator.pick(&[
            json!({"key": key, "operator": "Exists"}),
            json!({"key": key, "value": "true"}),
            json!({"key": key, "value": "no"}),
            json!({"operator": "Exists"}),
        ]);
        let timed = json!({"effect": "NoExecute", "tolerationSeconds": generator.pick(&[-1, 0, 6, 6, 12, 12])});
        merged(
            matching,
            &generator.pick(&[
                timed.clone(),
                timed.clone(),
                timed,
                json!({"effect": "NoExecute"}),
                json!({"effect": "NoSchedule"}),
                json!({}),
            ]),
        )
    };
    plane
        .api
        .create_all((0..4).map(|index| node(&format!("n{index}"), json!({"chosen": (index < 3).to_string()}), &[])));
    plane.api.create_all((0..280).map(|index| {
        pod(
            &format!("p{index}"),
            json!({"nodeName": format!("n{}", index % 4), "tolerations": generator.some(0..=5, toleration)}),
        )
    }));
    // Alone, the taint eviction controller lacks the index of pods by node that another adds.
    let controllers = plane.controllers(WORKLOAD_CONTROLLERS, &["-v=1"]);
    until("the controller", || {
        controllers.log().contains("\"Caches are synced\" controller=\"taint-eviction-controller\"")
    });

    let change = ["taint", "nodes", "-l", "chosen=true", "maint=true:NoExecute", "second=true:NoExecute"];
    let report = plane.berth(&[&["whatif"], &change[..]].concat(), "").json();
    let predicted: BTreeMap<&str, u64> = items(&report["evictions"])
        .iter()
        .map(|entry| (text(&entry["name"]), entry["afterSeconds"].as_u64().unwrap()))
        .collect();
    plane.kubectl(&change, "").succeeded();
    until("the evictions", || plane.api.pods().iter().filter(|pod| is_terminating(pod)).count() >= predicted.len());
    std::thread::sleep(Duration::from_secs(3));

    // With no kubelet an evicted pod stays, and its last version says when it was deleted.
    let mut evicted: Vec<Value> = plane.api.pods().into_iter().filter(is_terminating).collect();
    evicted.sort_by_key(|pod| text(&pod["metadata"]["resourceVersion"]).parse::<u64>().unwrap());
    assert_eq!(evicted.iter().map(name).collect::<BTreeSet<_>>(), predicted.keys().copied().collect());
    let mut delays: Vec<u64> = evicted.iter().map(|pod| predicted[name(pod)]).collect();
    delays.dedup();
    assert_eq!(delays, [0, 6, 12]);
    assert_eq!(predicted.len() + items(&report["staying"]).len(), 210);
    println!("{} of 210 pods were evicted, as and in the order predicted", predicted.len());
}

/// The objects on a group of three nodes, and the flags with which its first node is drained.
fn drain_case(index: usize, generator: &mut Generator) -> (Vec<Value>, Vec<&'static str>) {
    let group = format!("g{index}");
    let named = |role: &str| format!("{group}-{role}");
    let within = json!({"nodeSelector": {"group": group}});
    let home = preferring(&[(100, expression(HOSTNAME, "In", &[&named("0")]))]);
    let pinned = json!({"nodeSelector": {HOSTNAME: named("0")}});
    let web = |role: &str, replicas: u32, fragments: &[Value]| {
        deployment(&named(role), replicas, merged(all(fragments), &within))
    };
    let mut objects: Vec<Value> =
        (0..3).map(|member| node(&named(&member.to_string()), json!({"group": group}), &[])).collect();
    let parts: [Vec<Value>; 12] = [
        vec![web("free", 2, std::slice::from_ref(&home))],
        vec![web("apart", 3, &[apart(&named("apart"), HOSTNAME)])],
        vec![web("big", 3, &[cpu("3")])],
        vec![web("paced", 2, std::slice::from_ref(&home)), budget(&named("paced"), json!({"maxUnavailable": 1}))],
        vec![
            web("locked", 3, &[apart(&named("locked"), HOSTNAME)]),
            budget(&named("locked"), json!({"minAvailable": "90%"})),
        ],
        vec![web("pinned", 3, std::slice::from_ref(&pinned)), budget(&named("pinned"), json!({"minAvailable": 2}))],
        vec![
            web("twice", 1, std::slice::from_ref(&pinned)),
            budget(&named("twice"), json!({"minAvailable": 0})),
            merged(
                budget(&named("twice"), json!({"maxUnavailable": 1})),
                &json!({"metadata": {"name": named("again")}}),
            ),
        ],
        vec![web("cache", 1, &[home.clone(), json!({"volumes": [{"name": "c", "emptyDir": {}}]})])],
        vec![pod(&named("bare"), pinned.clone())],
        vec![workload("DaemonSet", &named("agent"), 0, within.clone())],
        vec![web(
            "back",
            1,
            &[
                pinned.clone(),
                json!({"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}),
            ],
        )],
        vec![workload("Job", &named("job"), 1, pinned.clone()), budget(&named("job"), json!({"maxUnavailable": 1}))],
    ];
    for (position, part) in parts.into_iter().enumerate() {
        if position == index % 12 || generator.chance(15) {
            objects.extend(part);
        }
    }
    (
        objects,
        ["--ignore-daemonsets", "--delete-emptydir-data", "--force"]
            .into_iter()
            .filter(|_| generator.chance(65))
            .collect(),
    )
}

#[test]
fn drains_block_and_strand_as_predicted() {
    let plane = Plane::start();
    let mut generator = Generator::new(5);
    let cases: Vec<_> = (0..24).map(|index| drain_case(index, &mut generator)).collect();
    let (nodes, others): (Vec<Value>, Vec<Value>) =
        cases.iter().flat_map(|(objects, _)| objects.clone()).partition(|object| object["kind"] == "Node");
    plane.api.create_all(nodes);
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    plane.api.create_all(others);
    let before = settled(&plane.api);
    assert!(before.iter().all(|pod| node_of(pod).is_some()));

    let targets: Vec<String> = (0..cases.len()).map(|index| format!("g{index}-0")).collect();
    let commands: Vec<Vec<&str>> =
        cases.iter().zip(&targets).map(|((_, flags), node)| [&["drain", node.as_str()], &flags[..]].concat()).collect();
    let reports: Vec<Value> =
        commands.iter().map(|command| plane.berth(&[&["whatif"], &command[..]].concat(), "").json()).collect();
    let outputs: Vec<_> = std::thread::scope(|scope| {
        let drains: Vec<_> = commands
            .iter()
            .map(|command| scope.spawn(|| plane.kubectl(&[&command[..], &["--timeout=45s"]].concat(), "")))
            .collect();
        drains.into_iter().map(|drain| drain.join().unwrap()).collect()
    });
    let after = settled(&plane.api);

    // Which replica a budget lets go is chance, so pods are compared by their workload.
    let app_of = |pod_name: &str| app(before.iter().find(|pod| name(pod) == pod_name).unwrap());
    let sorted = |mut apps: Vec<&str>| (apps.sort_unstable(), apps.join(" ")).1;
    let (mut blocked_drains, mut stranding_drains) = (0, 0);
    for (index, (report, output)) in reports.iter().zip(&outputs).enumerate() {
        let remains =
            |pod: &&Value| node_of(pod) == Some(&targets[index]) && after.iter().any(|other| name(other) == name(pod));
        let is_refusal = output.stderr.contains("cannot delete");
        let is_blocker = |pod: &&Value| {
            if is_refusal {
                output.stderr.lines().any(|line| line.starts_with("cannot delete") && line.contains(name(pod)))
            } else {
                !app(pod).ends_with("agent")
            }
        };
        let blockers = sorted(before.iter().filter(remains).filter(is_blocker).map(app).collect());
        let stranded = sorted(
            after
                .iter()
                .filter(|pod| node_of(pod).is_none() && app(pod).starts_with(&format!("g{index}-")))
                .map(app)
                .collect(),
        );
        let predicted_blockers =
            sorted(items(&report["blocked"]).iter().map(|pod| app_of(text(&pod["name"]))).collect());
        let predicted_stranded = sorted(
            items(&report["evictions"])
                .iter()
                .filter(|pod| pod["outcome"] == "stranded")
                .map(|pod| app_of(text(&pod["name"])))
                .collect(),
        );
        assert_eq!(
            (&predicted_blockers, &predicted_stranded),
            (&blockers, &stranded),
            "{:?}\n{}\n{report:#}",
            commands[index],
            output.stderr
        );
        assert_eq!(output.code != 0, !blockers.is_empty());
        blocked_drains += usize::from(!blockers.is_empty());
        stranding_drains += usize::from(!stranded.is_empty());
    }
    println!("24 drains agree: {blocked_drains} were blocked, and {stranding_drains} stranded pods");
    assert!((6..20).contains(&blocked_drains) && stranding_drains >= 4);
    assert!(
        ["comes-back", "drain-waits", "drain-hangs", "drain-refused"]
            .iter()
            .all(|code| reports.iter().any(|report| !findings(report, code).is_empty()))
    );
}

#[test]
fn a_drain_of_an_unreachable_node_hangs_unless_kubectl_is_told_not_to_wait() {
    let plane = Plane::start();
    let flags = ["--force", "--skip-wait-for-delete-timeout=1", "--grace-period=0"];
    let dead = |index: usize| format!("dead-{index}");
    plane.api.create_all((0..flags.len()).map(|index| node(&dead(index), json!({}), &[])));
    let is_up = Arc::new(AtomicBool::new(true));
    let has_kubelet = Arc::clone(&is_up);
    let _running = (
        plane.scheduler(&json!({}), &[]),
        plane.controllers(WORKLOAD_CONTROLLERS, &[]),
        Kubelets::start_for(&plane.api, move |node| node == "spare" || has_kubelet.load(Ordering::Relaxed)),
    );
    for index in 0..flags.len() {
        let home = requiring(&[&[expression(HOSTNAME, "In", &[&dead(index), "spare"])]]);
        // kubectl counts from the end of the grace period.
        let spec = all(&[home, json!({"terminationGracePeriodSeconds": 1})]);
        plane.api.create(&workload("StatefulSet", &format!("db{index}"), 1, spec));
    }
    settled(&plane.api);
    is_up.store(false, Ordering::Relaxed);
    plane.api.create(&node("spare", json!({}), &[]));

    let mut outcomes = Vec::new();
    for (index, flag) in flags.into_iter().enumerate() {
        plane.kubectl(&["taint", "nodes", &dead(index), "node.kubernetes.io/unreachable:NoSchedule"], "").succeeded();
        let report = plane.berth(&["whatif", "drain", &dead(index), flag], "").json();
        let has_hung = plane.kubectl(&["drain", &dead(index), flag, "--timeout=15s"], "").code != 0;
        let is_back = || plane.api.pods_of(&format!("db{index}")).iter().any(|pod| node_of(pod) == Some("spare"));
        if report["evictions"][0]["outcome"] == "rescheduled" {
            until("the replacement", is_back);
        }
        assert_eq!(
            (!items(&report["blocked"]).is_empty(), report["evictions"][0]["outcome"] == "rescheduled"),
            (has_hung, is_back())
        );
        outcomes.push((has_hung, is_back()));
    }
    assert_eq!(outcomes, [(true, false), (false, false), (false, true)]);
}

#[test]
fn taint_and_label_arguments_are_refused_exactly_when_kubectl_refuses_them() {
    let plane = Plane::start();
    let original = node("a", json!({"pool": "x"}), &["held=1:NoSchedule", "held=1:NoExecute"]);
    plane.api.create(&original);
    let commands = [
        "taint nodes a k=v:NoSchedule",
        "taint node a k:NoExecute k=:NoSchedule",
        "taint nodes a k=v",
        "taint nodes a k=v-",
        "taint nodes a k",
        "taint nodes a k=v:",
        "taint nodes a k=v:Never",
        "taint nodes a k=v=w:NoSchedule",
        "taint nodes a k:v:NoSchedule",
        "taint nodes a =v:NoSchedule",
        "taint nodes a k=no/slash:NoSchedule",
        "taint nodes a held=1:NoSchedule",
        "taint nodes a held=2:NoSchedule --overwrite",
        "taint nodes a held=2:PreferNoSchedule",
        "taint nodes a held-",
        "taint nodes a held=other:NoSchedule-",
        "taint nodes a held:PreferNoSchedule-",
        "taint nodes a absent-",
        "taint nodes a k=1:NoSchedule k=2:NoSchedule",
        "taint nodes a held=2:NoSchedule held- --overwrite",
        "taint nodes k=v:NoSchedule a",
        "taint nodes b k=v:NoSchedule",
        "taint nodes k=v:NoSchedule",
        "taint nodes --all k=v:NoSchedule",
        "taint nodes --all -l pool=x k=v:NoSchedule",
        "label nodes a -l pool=x k=v",
        "taint nodes -l pool!=y,!absent k=v:NoSchedule",
        "label nodes a pool=x",
        "label nodes a pool=y",
        "label nodes a pool=y --overwrite",
        "label nodes a pool- absent-",
        "label nodes a new= other=1",
        "label nodes a new=-1",
        "label nodes a new=1 new-",
        "label nodes a bad/key/x=1",
        "label nodes a",
    ];
    for command in commands {
        let words: Vec<&str> = command.split(' ').collect();
        let ours = plane.berth(&[&["whatif"], &words[..]].concat(), "");
        let theirs = plane.kubectl(&words, "");
        assert_eq!(ours.code == 2, theirs.code != 0, "{command}\n{ours:#?}\n{theirs:#?}");
        plane.api.try_send("PUT", &path(&original), Some(&original)).unwrap();
    }
}

#[test]
fn a_label_change_moves_daemon_set_pods_and_a_pinned_pod_is_evicted_in_a_loop() {
    let plane = Plane::start();
    plane.api.create_all([node("a", json!({"agent": "on"}), &[]), node("b", json!({"agent": "off"}), &[])]);
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    let briefly = json!({"nodeSelector": {HOSTNAME: "a"}, "tolerations": [{"key": "maint", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]});
    let agent = |name: &str| {
        workload("DaemonSet", name, 0, json!({"nodeSelector": {"agent": name.trim_start_matches("agent-")}}))
    };
    plane.api.create_all([agent("agent-on"), agent("agent-off"), deployment("pinned", 1, briefly)]);
    settled(&plane.api);

    let change = ["label", "nodes", "b", "agent=on", "--overwrite"];
    let report = plane.berth(&[&["whatif"], &change[..]].concat(), "").json();
    plane.kubectl(&change, "").succeeded();
    let pods = settled(&plane.api);
    assert_eq!((items(&report["evictions"]).len(), items(&report["workloads"]).len()), (0, 2));
    for workload in items(&report["workloads"]) {
        assert_eq!(workload["after"], pods.iter().filter(|pod| app(pod) == workload["name"]).count(), "{workload}");
    }

    let change = ["taint", "nodes", "a", "maint:NoExecute"];
    assert!(
        finding(&plane.berth(&[&["whatif"], &change[..]].concat(), "").json(), "eviction-loop")
            .contains("will land on a again")
    );
    plane.kubectl(&change, "").succeeded();
    let mut generations = BTreeSet::new();
    until("three replacements on the tainted node", || {
        generations.extend(
            plane.api.pods_of("pinned").iter().filter(|pod| node_of(pod) == Some("a")).map(|pod| name(pod).to_owned()),
        );
        generations.len() > 3
    });
}

#[test]
fn a_lost_node_holds_its_stateful_pod_and_losing_every_zone_stops_evictions() {
    let plane = Plane::start_with(&["--default-unreachable-toleration-seconds=2"]);
    let nodes = [("lost-0", "a"), ("lost-1", "a"), ("kept-0", "b"), ("kept-1", "b")]
        .map(|(name, zone)| node(name, json!({ZONE: zone}), &[]));
    plane.api.create_all(nodes.clone());
    let (zone_a_is_up, zone_b_is_up) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(true)));
    let is_up = {
        let (a, b) = (Arc::clone(&zone_a_is_up), Arc::clone(&zone_b_is_up));
        move |node: &str| if node.starts_with("kept") { &b } else { &a }.load(Ordering::Relaxed)
    };
    let (api, has_heart) = (plane.api.clone(), is_up.clone());
    let heartbeats = std::thread::spawn(move || {
        for beat in (0..).take_while(|_| has_heart("kept")) {
            let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2030-01-01T00:{:02}:{:02}Z", beat / 60 % 60, beat % 60)}]}});
            for node in nodes.iter().filter(|node| has_heart(name(node))) {
                api.try_send("PATCH", &format!("{}/status", path(node)), Some(&ready)).unwrap();
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    });
    let controllers = format!("{WORKLOAD_CONTROLLERS},nodelifecycle,podgc");
    let (_scheduler, controllers, _kubelets) = (
        plane.scheduler(&json!({}), &[]),
        plane.controllers(&controllers, &["--node-monitor-period=1s", "--node-monitor-grace-period=8s"]),
        Kubelets::start_for(&plane.api, is_up),
    );
    let in_zone_a = preferring(&[(100, expression(ZONE, "In", &["a"]))]);
    plane.api.create_all([deployment("web", 1, in_zone_a.clone()), workload("StatefulSet", "db", 1, in_zone_a)]);
    settled(&plane.api);

    let report = plane.berth(&["whatif", "remove", "-l", &format!("{ZONE}=a")], "").json();
    let outcomes: Vec<_> = items(&report["evictions"])
        .iter()
        .map(|entry| (&text(&entry["name"])[..2], entry["afterSeconds"].as_u64().unwrap(), text(&entry["outcome"])))
        .collect();
    assert_eq!(outcomes, [("db", 2, "stranded"), ("we", 2, "rescheduled")]);
    assert!(finding(&report, "waits-for-node-deletion").contains("db-0"));

    zone_a_is_up.store(false, Ordering::Relaxed);
    let evicting_since = |name: &str| {
        let taints = plane.api.get(&format!("/api/v1/nodes/{name}"))["spec"]["taints"].take();
        items_if_any(&taints)
            .iter()
            .find(|taint| taint["effect"] == "NoExecute")
            .map(|taint| text(&taint["timeAdded"]).to_owned())
    };
    until("both nodes to be tainted", || evicting_since("lost-0").is_some() && evicting_since("lost-1").is_some());
    assert_ne!(evicting_since("lost-0"), evicting_since("lost-1"), "the node controller paces its taints");
    until("web's replacement", || {
        plane.api.pods_of("web").iter().any(|pod| node_of(pod).is_some_and(|node| node.starts_with("kept")))
    });
    until("db's eviction", || plane.api.pods_of("db").iter().all(is_terminating));
    std::thread::sleep(Duration::from_secs(3));
    assert!(plane.api.pods_of("db").iter().map(is_terminating).eq([true]));
    for name in ["lost-0", "lost-1"] {
        plane.api.delete(&node(name, json!({}), &[]));
    }
    until("db's replacement", || {
        plane.api.pods_of("db").iter().any(|pod| node_of(pod).is_some_and(|node| node.starts_with("kept")))
    });

    assert!(
        finding(&plane.berth(&["whatif", "remove", "--all"], "").json(), "times-are-lower-bounds").contains("it stops")
    );
    zone_b_is_up.store(false, Ordering::Relaxed);
    heartbeats.join().unwrap();
    until("the controller to stop", || controllers.log().contains("Entering master disruption mode"));
    // At its usual pace it would have tainted both by now. It may taint one in the moment before it stops.
    std::thread::sleep(Duration::from_secs(15));
    assert!(evicting_since("kept-0").is_none() || evicting_since("kept-1").is_none());
}
