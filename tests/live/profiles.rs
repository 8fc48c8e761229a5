//! Which configurations the real scheduler starts with.

use serde_json::Value;

use crate::support::berth::berth;
use crate::support::config_cases::{refused, with_misspelt_plugins};
use crate::support::generate_scores::{configuration, profiles};
use crate::support::plane::Plane;

#[test]
fn berth_refuses_the_configurations_that_the_scheduler_refuses() {
    let plane = Plane::start();
    // With this flag the scheduler builds its profiles, and exits.
    let flags = ["--secure-port=0", "--write-config-to", &plane.folder.file("written.yaml")];
    let starts = |config: &Value| plane.spawn_scheduler(config, &flags).wait().success();
    for (config, _) in refused() {
        assert!(!starts(&config), "{config}");
    }
    // What it writes has every field, with its default.
    for config in [with_misspelt_plugins(), configuration(&profiles())] {
        assert!(starts(&config), "{config}");
        berth(&["profiles", "--scheduler-config", flags[2]], "").succeeded();
    }
}
