//! What the real kubectl writes, whole and cut short.

use serde_json::json;

use crate::support::api::collection;
use crate::support::berth::berth;
use crate::support::generate::{Generator, fixtures};
use crate::support::generate_preemption::priority_classes;
use crate::support::items;
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::process::Output;

#[test]
fn every_dump_of_kubectl_gives_the_live_answer_and_no_cut_of_one_gives_more_room() {
    let plane = Plane::start();
    plane.api.create(&node("a", json!({}), &[]));
    plane.api.create_all((0..4).map(|index| running(&format!("p{index}"), "a", cpu("1"))));
    let asked = plane.folder.write("pod.json", pod("asked", cpu("1")).to_string());
    let check = |dump: &str| berth(&["check", "--from", "-", "-f", &asked, "-o", "json"], dump);
    let live = plane.berth(&["check", "-f", &asked], "").json()["workloads"][0].take();
    assert_eq!(live["verdict"], "unschedulable");

    for command in [
        "get nodes,pods -A -o yaml",
        "get nodes,pods -A -o json",
        "cluster-info dump -A",
        "cluster-info dump -A -o yaml",
    ] {
        let dump = plane.kubectl(&command.split(' ').collect::<Vec<_>>(), "").succeeded().stdout;
        assert_eq!(check(&dump).json()["workloads"][0]["schedulerMessage"], live["schedulerMessage"], "{command}");
        for end in (1..40).map(|step| dump.len() * step / 40) {
            let output = check(&dump[..end]);
            assert!(
                output.code == 2 || output.json()["workloads"][0]["verdict"] != "fits",
                "{command}:\n{}",
                &dump[..end]
            );
        }
    }
}

#[test]
fn pods_that_are_listed_as_protobuf_are_what_kubectl_gets_as_json() {
    let (plane, mut generator) = (Plane::start(), Generator::new(27));
    plane.api.create_all(fixtures().into_iter().chain(generator.nodes()).chain(priority_classes()));
    let mut pods = [generator.running_pods(), generator.residents(), generator.nominees()].concat();
    for index in 0..200 {
        let name = |sort: &str| format!("{sort}-{index}");
        pods.extend([
            generator.demanding_pod(&name("demanding")),
            generator.secured_pod(&name("secured")),
            generator.pod_with_volumes(&name("stored")),
        ]);
    }
    let crashing = json!({"name": "app", "restartCount": 3, "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, "resources": {"requests": {"cpu": "2"}}});
    let status = json!({"status": {"startTime": "2026-01-01T00:00:00Z", "containerStatuses": [crashing], "conditions": [{"type": "PodScheduled", "status": "False", "message": "no"}]}});
    // Some of the generated pods are not valid.
    let created =
        Vec::from_iter(pods.iter().filter(|pod| plane.api.try_send("POST", &collection(pod), Some(pod)).is_ok()));
    plane.api.create(&pod("crashing", json!({})));
    plane.api.try_send("PATCH", "/api/v1/namespaces/default/pods/crashing/status", Some(&status)).unwrap();
    let pods_of = |snapshot: Output| {
        Vec::from_iter(
            items(&snapshot.succeeded().json()["items"]).iter().filter(|item| item["kind"] == "Pod").cloned(),
        )
    };
    let dump = plane.kubectl(&["get", "nodes,pods", "-A", "-o", "json"], "").succeeded().stdout;
    let (live, dumped) = (pods_of(plane.berth(&["snapshot"], "")), pods_of(berth(&["snapshot", "--from", "-"], dump)));
    assert!(
        created.len() > 500 && live.len() == created.len() + 1 && dumped.len() == live.len(),
        "{} of {}",
        live.len(),
        created.len()
    );
    for (live, dumped) in live.iter().zip(&dumped) {
        assert_eq!(live, dumped);
    }
}
