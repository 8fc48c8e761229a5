//! What the webhook adds to the creation of a Deployment, on a real API server with 150,000 pods.

use serde_json::{Value, json};

use crate::fleet::NODES;
use crate::fleet::applications::{REPLICAS, app_spec};
use crate::measure::{Target, noisy_multiple, samples, time, timed};
use crate::support::chart::{install, render, start_berth, webhook_at};
use crate::support::objects::*;
use crate::support::{merged, until};
use crate::whole_scheduler::full_plane;

const ROUNDS: usize = 15;
const CREATES: usize = 41;

pub fn run() {
    let (plane, objects) = (full_plane(), render(&["--set", "webhook.enabled=true"]));
    install(&plane, &objects);
    let server = start_berth(&plane, &objects);
    assert_eq!(server.metric("berth_index_pods"), (NODES * REPLICAS) as f64);
    // Berth is asked in the first namespace, and nobody is in the last. In the second it is called and does no work.
    let mut configuration = webhook_at(&objects, &server.webhook);
    configuration["webhooks"][0]["namespaceSelector"] =
        json!({"matchExpressions": [expression("kubernetes.io/metadata.name", "In", &["asked", "skipped"])]});
    plane.api.create_all(
        ["asked", "skipped", "unasked"].map(|name| namespace(name, json!({}))).into_iter().chain([configuration]),
    );
    let made = std::cell::Cell::new(NODES);
    let create = |space: &str, replicas: u32| {
        let number = made.replace(made.get() + 1);
        let owner = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Other", "name": "other", "uid": "other", "controller": space == "skipped"}]}});
        let object: Value =
            in_namespace(space, merged(deployment(&format!("app-{number}"), replicas, app_spec(number)), &owner));
        timed(|| plane.api.create(&object))
    };
    let reviews = || server.try_metric("berth_admission_reviews_total").unwrap_or(0.0);
    until("the API server to call the webhook", || create("asked", 1) > 0.0 && reviews() > 0.0);
    for replicas in [3, REPLICAS as u32] {
        let median = |space: &str| {
            let mut times = Vec::from_iter((0..CREATES).map(|_| create(space, replicas)));
            *times.select_nth_unstable_by(CREATES / 2, f64::total_cmp).1
        };
        let before = reviews();
        let [asked, skipped, unasked] =
            samples(ROUNDS, [&mut || median("asked"), &mut || median("skipped"), &mut || median("unasked")]);
        assert_eq!(reviews() - before, (2 * ROUNDS * CREATES) as f64);
        noisy_multiple(
            &format!("Creating a Deployment of {replicas} replicas with the webhook, against none"),
            [&asked, &unasked],
            time,
            Target::AtMost(1.25),
        );
        noisy_multiple("The same, against a webhook that does no work", [&asked, &skipped], time, Target::None);
    }
}
