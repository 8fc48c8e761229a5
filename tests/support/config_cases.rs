//! Scheduler configurations that the scheduler refuses to start with.

use serde_json::{Value, json};

use super::generate_scores::configuration;
use super::merged;

/// Each with what Berth's error says.
pub fn refused() -> Vec<(Value, &'static str)> {
    let root = |fields: Value| merged(configuration(&[]), &fields);
    let with_plugins = |plugins: Value| configuration(&[json!({"plugins": plugins})]);
    let with_args =
        |plugin: &str, args: Value| configuration(&[json!({"pluginConfig": [{"name": plugin, "args": args}]})]);
    let no_candidates = json!({"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0});
    let weighted = json!({"resources": [{"name": "cpu", "weight": 5}]});
    vec![
        (root(json!({"kind": "ConfigMap"})), "the file that this ConfigMap holds"),
        (root(json!({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"})), "apiVersion"),
        (root(json!({"leaderElection": {"leaderElec": false}})), "leaderElection.leaderElec"),
        (root(json!({"percentageOfNodesToScore": 150})), "percentageOfNodesToScore"),
        (root(json!({"parallelism": 0})), "parallelism"),
        (root(json!({"podInitialBackoffSeconds": 11})), "podMaxBackoffSeconds"),
        (root(json!({"extenders": [{"urlPrefix": "http://127.0.0.1:1", "prioritizeVerb": "p"}]})), "weight"),
        (configuration(&[json!({"plugin": {}})]), "profiles[0].plugin"),
        (configuration(&[json!({}), json!({})]), "profiles[0].schedulerName"),
        (with_plugins(json!({"multiPoint": {"disabled": [{"name": "*"}]}})), "no queueSort plugin"),
        (with_plugins(json!({"bind": {"disabled": [{"name": "DefaultBinder"}]}})), "no bind plugin"),
        (with_plugins(json!({"filter": {"enabled": [{"name": "ImageLocality"}]}})), "not a filter plugin"),
        (with_plugins(json!({"score": {"enabled": [{"name": "NodePorts"}]}})), "not a score plugin"),
        (with_args("NodeResourcesFit", json!({"scoringStrategy": {"type": "Most"}})), "scoringStrategy.type"),
        (with_args("NodeResourcesFit", json!({"kind": "NodeAffinityArgs"})), "NodeResourcesFitArgs"),
        (with_args("NodeResourcesBalancedAllocation", weighted), "the weight 1"),
        (with_args("InterPodAffinity", json!({"hardPodAffinityWeight": 101})), "hardPodAffinityWeight"),
        (with_args("DefaultPreemption", no_candidates), "minCandidateNodesAbsolute"),
        (with_args("VolumeBinding", json!({"bindTimeoutSecond": 1})), "bindTimeoutSecond"),
    ]
}

/// The scheduler passes over both names.
pub fn with_misspelt_plugins() -> Value {
    configuration(&[json!({
        "plugins": {"score": {"disabled": [{"name": "ImageLocalty"}]}},
        "pluginConfig": [{"name": "NodeResourceFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
    })])
}
