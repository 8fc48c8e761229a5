//! Applies Berth's first fix, and lets the real scheduler judge it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::api::{node_of, path, refusal};
use crate::support::generate::{Generator, fixtures};
use crate::support::plane::Plane;
use crate::support::populate::populate;
use crate::support::process::run;
use crate::support::sample;
use crate::support::{berth, eventually, items, merged, name, text, tools, until, yaml};

#[test]
fn the_first_fix_gets_each_of_200_unschedulable_pods_bound() {
    let plane = Plane::start();
    let api = &plane.api;
    for object in &fixtures() {
        api.create(object);
    }
    let mut generator = Generator::new(7);
    populate(&plane, &mut generator);
    let nodes = api.get("/api/v1/nodes");
    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let _scheduler =
        plane.scheduler(&json!({"profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}]}), &[]);

    let (mut patched, mut commanded) = (0, 0);
    for index in 0..5000 {
        let pod = if index % 2 == 0 { Generator::steered_pod } else { Generator::demanding_pod }(
            &mut generator,
            &format!("p{index}"),
        );
        let report =
            berth::berth(&["check", "--from", &snapshot, "-f", "-", "-o", "json"], pod.to_string()).json()["workloads"]
                [0]
            .take();
        if report["verdict"] != "unschedulable" {
            continue;
        }
        let has_patch = items(&report["fixes"]).iter().any(|fix| fix.get("command").is_none());
        // No fix drops a volume or a RuntimeClass.
        assert!(
            has_patch || pod["spec"].get("volumes").is_some() || pod["spec"]["runtimeClassName"] == "pinned",
            "no patch for {pod}"
        );
        // A change to nodes seldom comes first, so some further pods try that.
        let is_for_nodes = |fix: &&Value| fix.get("command").is_some();
        let fixes = items(&report["fixes"]);
        let has_tried_first_fixes = patched + commanded >= sample(200, 60);
        let Some(fix) = fixes.iter().find(|fix| !has_tried_first_fixes || is_for_nodes(fix)) else { continue };
        let mut fixed = pod.clone();
        if let Some(changed) = crate::support::fixed(pod, fix) {
            assert_eq!(fix.get("yaml").map(|written| yaml(text(written))).as_ref(), fix.get("patch"));
            fixed = changed;
            patched += 1;
        } else {
            let folder = tools::path("kubectl").parent().unwrap().to_owned();
            run(
                Command::new("/bin/sh")
                    .args(["-c", text(&fix["command"])])
                    .env("PATH", folder)
                    .env("HOME", plane.folder.path())
                    .env("KUBECONFIG", &plane.kubeconfig),
                "",
            )
            .succeeded();
            commanded += 1;
        }
        api.create(&fixed);
        // After a command, the scheduler may try the pod before it has seen the node change.
        let is_bound = eventually(text(&fix["summary"]), || {
            let pod = api.get(&path(&fixed));
            node_of(&pod).map(|_| true).or((fix.get("command").is_none() && refusal(&pod).is_some()).then_some(false))
        });
        assert!(is_bound, "{fix:#}\n{:#}", api.get(&path(&fixed)));
        api.delete(&fixed);
        if fix.get("command").is_some() {
            restore(&plane, &nodes, text(&fix["command"]));
        }
        if patched + commanded >= sample(200, 60) && commanded >= sample(10, 2) {
            break;
        }
    }
    println!("{patched} patches and {commanded} commands each got their pod bound");
    assert!(patched >= sample(50, 15) && commanded >= sample(10, 2));
}

/// Puts back the nodes that `command` named, and waits until the scheduler has seen that.
fn restore(plane: &Plane, nodes: &Value, command: &str) {
    for node in items(&nodes["items"]).iter().filter(|node| command.split(' ').any(|word| word == name(node))) {
        let original = merged(
            node.clone(),
            &json!({"kind": "Node", "metadata": {"resourceVersion": null, "managedFields": null, "labels": {"restored": "true"}}}),
        );
        plane.api.try_send("PUT", &path(&original), Some(&original)).unwrap();
    }
    let marker = crate::support::objects::node("marker", json!({}), &[]);
    let probe = crate::support::objects::pod("probe", json!({"nodeSelector": {"kubernetes.io/hostname": "marker"}}));
    let marker = merged(marker, &json!({"status": {"allocatable": {"pods": "1", "cpu": "0", "memory": "0"}}}));
    plane.api.create(&marker);
    plane.api.create(&probe);
    until("the scheduler to see the nodes", || node_of(&plane.api.get(&path(&probe))).is_some());
    plane.api.delete(&probe);
    plane.api.delete(&marker);
}
