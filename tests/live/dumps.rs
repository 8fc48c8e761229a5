//! What the real kubectl writes, whole and cut short.

use serde_json::json;

use crate::support::berth::berth;
use crate::support::objects::*;
use crate::support::plane::Plane;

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
