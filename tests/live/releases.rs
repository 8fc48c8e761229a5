//! Older releases, whose version Berth learns from their API server.
//!
//!     BERTH_RELEASE=1.30.3 cargo test --test live another_release -- --ignored

use crate::support::sample;
use berth::model::{Feature, Release};
use serde_json::json;

use crate::generated::with_fixtures;
use crate::parity::{on_shaped_clusters, with_storage};
use crate::scores;
use crate::support::api::{path, refusal};
use crate::support::berth::assert_mentions;
use crate::support::eventually;
use crate::support::objects::{cpu, node, pod};
use crate::support::plane::Plane;

/// Returns the scheduler's messages.
fn agree(release: &str) -> String {
    let plane = with_fixtures(Some(release));
    let small = |count: usize, asked: usize| (0..count).map(move |seed| (1 + seed / 4 % 6, asked));
    let filters = on_shaped_clusters(&plane, [(30, 200)].into_iter().chain(small(sample(24, 4), 20)));
    let volumes = with_storage(&plane, [(12, 100)].into_iter().chain(small(sample(8, 2), 20)), None);
    scores::agree(&plane, [(12, 80), (3, 20), (4, 20), (2, 20)].into_iter(), None);
    crate::pod_security::agree(&plane);
    filters + &volumes
}

#[test]
fn filters_messages_scores_and_pod_security_agree_with_1_31() {
    assert_mentions(&agree("1.31.4"), &["untolerated taint {", "had volume node affinity conflict"]);
}

#[test]
fn filters_messages_scores_and_pod_security_agree_with_1_33() {
    assert_mentions(&agree("1.33.4"), &["untolerated taint {", "didn't match PersistentVolume's node affinity"]);
}

#[test]
#[ignore = "for the release that BERTH_RELEASE names"]
fn filters_messages_scores_and_pod_security_agree_with_another_release() {
    agree(&std::env::var("BERTH_RELEASE").expect("set BERTH_RELEASE to a version of conda-forge's kubernetes-server"));
}

#[test]
fn a_node_that_is_too_small_is_unresolvable_from_the_release_in_the_table() {
    for release in [Some("1.33.4"), None] {
        let plane = Plane::start_release(release, &[]);
        let _scheduler = plane.spawn_scheduler(&json!({}), &["--secure-port=0"]);
        plane.api.create(&node("a", json!({}), &[]));
        let message = eventually("a verdict with the node", || {
            let created = plane.api.create(&pod("large", cpu("100")));
            let message = eventually("a verdict", || Some(refusal(&plane.api.get(&path(&created)))?.1.to_owned()));
            plane.api.delete(&created);
            Some(message).filter(|message| message.contains("Insufficient cpu"))
        });
        let is_skipped = release.and_then(Release::parse).unwrap_or_default().has(Feature::PreemptionSkipsSmallNodes);
        assert_eq!(message.contains("Preemption is not helpful"), is_skipped, "{release:?}: {message}");
    }
}
