//! HorizontalPodAutoscalers and ScaledObjects, which set the replicas.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::{merged, text, yaml};

fn web(replicas: Option<u32>) -> Value {
    merged(deployment("web", 1, cpu("1")), &json!({"spec": {"replicas": replicas}}))
}

fn replicas(cluster: &[Value], input: &[Value]) -> u64 {
    check(&[&two_zones(), cluster].concat(), input).json()["workloads"][0]["replicas"].as_u64().unwrap()
}

#[test]
fn a_minimum_that_does_not_fit_makes_the_verdict_partial_and_is_named() {
    let report = check(&two_zones(), &[web(None), autoscaler("web", 30, 40)]).json();
    assert_eq!((outcomes(&report), &report["workloads"][0]["replicas"]), (vec![("partial", 8)], &json!(30)));
    assert_mentions(&finding(&report, "autoscaled-replicas"), &["HorizontalPodAutoscaler web", "30 replicas"]);
}

#[test]
fn replicas_are_held_within_the_bounds_of_an_autoscaler_in_the_cluster_or_the_input() {
    let hpa = autoscaler("web", 2, 5);
    for (given, expected) in [(None, 2), (Some(1), 2), (Some(3), 3), (Some(9), 5), (Some(0), 0)] {
        assert_eq!(
            [replicas(std::slice::from_ref(&hpa), &[web(given)]), replicas(&[], &[web(given), hpa.clone()])],
            [expected; 2],
            "{given:?}"
        );
    }
    assert_eq!(replicas(std::slice::from_ref(&hpa), &[web(None), autoscaler("web", 4, 5)]), 4);
    assert_eq!(replicas(&[in_namespace("other", hpa.clone()), autoscaler("api", 3, 3)], &[web(None)]), 1);
    assert_eq!(replicas(&[merged(hpa, &json!({"status": {"desiredReplicas": 4}}))], &[web(Some(2))]), 4);
}

#[test]
fn a_scaled_object_counts_like_an_autoscaler() {
    let scaled = yaml(
        "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: s}, spec: {scaleTargetRef: {name: web}, minReplicaCount: 3}}",
    );
    assert_eq!([replicas(&[], &[web(None), scaled.clone()]), replicas(&[scaled], &[web(Some(0))])], [3, 3]);
}

#[test]
fn a_scaled_object_that_is_paused_leaves_the_replicas_alone() {
    let scaled = |annotations: &str| {
        let metadata = format!("{{name: s, annotations: {{{annotations}}}}}");
        let spec = "{scaleTargetRef: {name: web}, minReplicaCount: 3}";
        yaml(&format!("{{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {metadata}, spec: {spec}}}"))
    };
    for (annotations, expected) in [
        ("autoscaling.keda.sh/paused: 'true'", 1),
        ("autoscaling.keda.sh/paused: 'false'", 3),
        ("autoscaling.keda.sh/paused: 'true', autoscaling.keda.sh/paused-replicas: '2'", 2),
    ] {
        assert_eq!(replicas(&[scaled(annotations)], &[web(Some(1))]), expected, "{annotations}");
    }
}

#[test]
fn check_explain_and_audit_note_a_maximum_that_would_not_fit() {
    let running = [&two_zones()[..2], &started(deployed(&web(Some(2)), &["a", "b"]))].concat();
    let notes = |more: &[Value]| {
        let cluster = [&running, more].concat();
        let reports =
            [check(&cluster, &[web(None)]), on(&cluster, &["explain", "deploy/web"], ""), on(&cluster, &["audit"], "")];
        reports.map(|output| {
            findings(&output.succeeded().json(), "autoscaler-maximum")
                .iter()
                .map(|note| text(&note["message"]))
                .collect::<String>()
        })
    };
    assert_eq!(notes(&[autoscaler("web", 2, 8)]), [""; 3]);
    for note in notes(&[autoscaler("web", 2, 9)]) {
        assert_mentions(&note, &["allows 9 replicas", "about 8", "cpu"]);
    }
    for note in notes(&[autoscaler("web", 2, 8), quota("team", json!({"pods": 5}))]) {
        assert_mentions(&note, &["about 5", "exceeded quota"]);
    }
}
