//! What asking the API server adds to a live check.

use serde_json::{Value, json};

use crate::fleet::fleet_node;
use crate::measure::{Target, noisy_multiple, samples, time, timed};
use crate::support::governed::{Governed, labelled_namespace};
use crate::support::objects::{cpu, deployment, in_namespace, list, upgraded};

const WORKLOADS: usize = 50;
const ROUNDS: usize = 15;

pub fn run() {
    let governed = Governed::start();
    governed.plane.api.create_all((0..100).map(fleet_node));
    governed.add_namespace(&labelled_namespace("mesh", json!({"inject": "on"})));
    let release = |replicas: u32| -> Vec<Value> {
        let web = |index: usize| in_namespace("mesh", deployment(&format!("web-{index}"), replicas, cpu("100m")));
        (0..WORKLOADS).map(web).collect()
    };
    compare(&governed, "A live `check` of 50 new workloads, against one with no dry run plus kubectl's", &release(2));
    governed.apply(&release(0)).succeeded();
    compare(&governed, "The same for 50 updates", &Vec::from_iter(release(2).into_iter().map(upgraded)));
}

fn compare(governed: &Governed, what: &str, objects: &[Value]) {
    let mut own = || timed(|| assert_eq!(governed.check(objects, &[]).json()["dryRun"]["pods"], WORKLOADS));
    let mut peer = || {
        timed(|| {
            governed.check(objects, &["--no-dry-run"]).json();
            governed.plane.kubectl(&["apply", "--dry-run=server", "-f", "-"], &list(objects).to_string()).succeeded()
        })
    };
    let [own, peer] = samples(ROUNDS, [&mut own, &mut peer]);
    noisy_multiple(what, [&own, &peer], time, Target::AtMost(1.0));
}
