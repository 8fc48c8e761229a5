//! Older releases, whose version Berth learns from their API server.
//!
//!     BERTH_RELEASE=1.30.3 cargo test --test live another_release -- --ignored

use crate::generated::with_fixtures;
use crate::parity::{on_shaped_clusters, with_storage};
use crate::scores;
use crate::support::berth::assert_mentions;

/// Returns the scheduler's messages.
fn agree(release: &str) -> String {
    let plane = with_fixtures(Some(release));
    let small = |count: usize, asked: usize| (0..count).map(move |seed| (1 + seed / 4 % 6, asked));
    let filters = on_shaped_clusters(&plane, [(30, 200)].into_iter().chain(small(24, 20)));
    let volumes = with_storage(&plane, [(12, 100)].into_iter().chain(small(8, 20)), None);
    scores::agree(&plane, [(12, 80), (3, 20), (4, 20), (2, 20)].into_iter(), None);
    filters + &volumes
}

#[test]
fn filters_messages_and_scores_agree_with_1_31() {
    assert_mentions(&agree("1.31.4"), &["untolerated taint {", "had volume node affinity conflict"]);
}

#[test]
fn filters_messages_and_scores_agree_with_1_33() {
    assert_mentions(&agree("1.33.4"), &["untolerated taint {", "didn't match PersistentVolume's node affinity"]);
}

#[test]
#[ignore = "for the release that BERTH_RELEASE names"]
fn filters_messages_and_scores_agree_with_another_release() {
    agree(&std::env::var("BERTH_RELEASE").expect("set BERTH_RELEASE to a version of conda-forge's kubernetes-server"));
}
