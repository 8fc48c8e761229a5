//! A KubeSchedulerConfiguration. It is a file of the scheduler's, and no API serves it.
//!
//! The scheduler refuses to start on an unknown field, and so does this: a misspelt one would silently change nothing.

mod arguments;
mod plugins;

use self::arguments::within;
use crate::manifest::field::{Field, read_strictly};
use crate::manifest::{Input, InputError};
use crate::model::{DEFAULT_SCHEDULER, Extender, Problem, Profile, SchedulerConfig};

const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
const KIND: &str = "KubeSchedulerConfiguration";
const MAX_BYTES: usize = 256 << 10;

pub fn read_scheduler_config(input: &Input) -> Result<SchedulerConfig, InputError> {
    if input.text.len() > MAX_BYTES {
        return Err(input.error(None, format!("is larger than Berth's limit of {} KiB", MAX_BYTES >> 10)));
    }
    let mut documents = Vec::new();
    input.for_each_document(&mut |document| documents.push(document))?;
    let document = match documents.as_slice() {
        [only] => only,
        [] => return Err(input.error(None, format!("is empty; it should hold a {KIND}"))),
        [_, second, ..] => {
            return Err(
                input.error(Some(second.tree.line), format!("holds more than one document; give the {KIND} alone"))
            );
        }
    };
    if let Some((key, line)) = document.repeated_keys.first() {
        return Err(input.error(Some(*line), format!("`{key}` is given twice")));
    }
    let tree = &document.tree;
    read_strictly(tree, config).map_err(|problem: Problem| input.error_in(tree, &problem))
}

fn config(root: Field<'_>) -> SchedulerConfig {
    match root.get("kind").text() {
        KIND => {}
        "ConfigMap" => root.refuse("kind", format!("must be {KIND}; give the file that this ConfigMap holds")),
        _ => root.refuse("kind", format!("must be {KIND}")),
    }
    if root.get("apiVersion").text() != API_VERSION {
        root.refuse("apiVersion", format!("must be {API_VERSION}"));
    }
    root.only(&[
        "apiVersion",
        "kind",
        "profiles",
        "extenders",
        "parallelism",
        "leaderElection",
        "clientConnection",
        "enableProfiling",
        "enableContentionProfiling",
        "percentageOfNodesToScore",
        "podInitialBackoffSeconds",
        "podMaxBackoffSeconds",
        "delayCacheUntilActive",
    ]);
    check_process_settings(root);
    let mut profiles: Vec<Profile> = Vec::new();
    let is_alone = root.get("profiles").items().count() == 1;
    for entry in root.get("profiles").items() {
        entry.only(&["schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig"]);
        let name = entry.get("schedulerName").name();
        if name.is_none() && !is_alone {
            entry.refuse("schedulerName", "is required where there are several profiles");
        }
        let mut profile = Profile { name: name.unwrap_or_else(|| DEFAULT_SCHEDULER.into()), ..Profile::default() };
        if profiles.iter().any(|other| other.name == profile.name) {
            entry.refuse("schedulerName", "an earlier profile has the same name");
        }
        plugins::read(entry, &mut profile);
        within(entry.get("percentageOfNodesToScore"), 0..=100);
        arguments::read(entry.get("pluginConfig"), &mut profile);
        profiles.push(profile);
    }
    if profiles.is_empty() {
        profiles.push(Profile::default());
    }
    // Upstream's buildExtenders puts these in place of each profile's own list.
    let managed = root.get("extenders").items().flat_map(|entry| entry.get("managedResources").items());
    let ignored = managed.filter(|resource| resource.get("ignoredByScheduler").flag());
    let ignored: Vec<String> = ignored.map(|resource| resource.get("name").text().to_owned()).collect();
    for profile in profiles.iter_mut().filter(|_| !ignored.is_empty()) {
        profile.ignored_resources.clone_from(&ignored);
    }
    SchedulerConfig { profiles, extenders: root.get("extenders").items().map(extender).collect() }
}

/// These change no answer, but a fault in one keeps the scheduler from starting.
fn check_process_settings(root: Field<'_>) {
    root.get("leaderElection").only(&[
        "leaderElect",
        "leaseDuration",
        "renewDeadline",
        "retryPeriod",
        "resourceLock",
        "resourceName",
        "resourceNamespace",
    ]);
    root.get("clientConnection").only(&["kubeconfig", "acceptContentTypes", "contentType", "qps", "burst"]);
    within(root.get("percentageOfNodesToScore"), 0..=100);
    within(root.get("parallelism"), 1..=i32::MAX);
    let first = within(root.get("podInitialBackoffSeconds"), 1..=i32::MAX).unwrap_or(1);
    if root.get("podMaxBackoffSeconds").integer().unwrap_or(10) < i64::from(first) {
        root.refuse("podMaxBackoffSeconds", "must be at least podInitialBackoffSeconds");
    }
}

fn extender(entry: Field<'_>) -> Extender {
    entry.only(&[
        "urlPrefix",
        "filterVerb",
        "preemptVerb",
        "prioritizeVerb",
        "weight",
        "bindVerb",
        "enableHTTPS",
        "tlsConfig",
        "httpTimeout",
        "nodeCacheCapable",
        "managedResources",
        "ignorable",
    ]);
    let has = |verb: &str| !entry.get(verb).text().is_empty();
    if has("prioritizeVerb") && entry.get("weight").integer().unwrap_or(0_i64) <= 0 {
        entry.refuse("weight", "must be above 0 where there is a prioritizeVerb");
    }
    Extender {
        url: entry.get("urlPrefix").text().to_owned(),
        may_refuse: has("filterVerb") || has("preemptVerb") || has("bindVerb"),
        scores: has("prioritizeVerb"),
        managed_resources: entry.get("managedResources").items().filter_map(|field| field.get("name").name()).collect(),
    }
}
