//! Claims and volumes across a workload's replicas. What the scheduler says of one pod is in tests/rules.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::storage::*;
use crate::support::{merged, text};

fn with(objects: &[Value]) -> Vec<Value> {
    [&two_zones(), objects].concat()
}

fn default_class(name: &str) -> Value {
    merged(
        storage_class(name, DISK),
        &json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}),
    )
}

fn database(replicas: u32, class: Option<&str>, spec: Value) -> Value {
    with_claims(workload("StatefulSet", "db", replicas, spec), class, "5Gi")
}

#[test]
fn a_claim_template_with_a_default_class_fits_even_when_strict() {
    let cluster = with(&[default_class("fast")]);
    let report =
        on(&cluster, &["check", "-f", "-", "--strict"], database(3, None, json!({})).to_string()).succeeded().json();
    assert_eq!(outcomes(&report), [("fits", 3)]);
    assert_mentions(&finding(&report, "assumed"), &["csinodes"]);
}

#[test]
fn a_claim_that_can_never_bind_is_an_error_that_says_why() {
    let elsewhere = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["z"]}]}]});
    let cluster = with(&[
        storage_class("gp2", DISK),
        storage_class("local", "kubernetes.io/no-provisioner"),
        merged(storage_class("far", DISK), &elsewhere),
    ]);
    for (class, why) in [
        (Some("standard"), "no StorageClass \"standard\""),
        (None, "none is the default"),
        (Some(""), "is empty"),
        (Some("local"), "no free volume of 5Gi"),
        (Some("far"), "allowedTopologies"),
    ] {
        let report = check(&cluster, &[database(2, class, json!({}))]).json();
        assert_eq!(outcomes(&report), [("unschedulable", 0)], "{class:?}");
        assert_mentions(&finding(&report, "claim-never-binds"), &["data-db-0", why]);
    }
}

#[test]
fn explain_and_audit_name_the_claim_that_keeps_a_pod_pending() {
    let cluster = with(&[storage_class("gp2", DISK), claim("home", None, "1Gi"), pod("notebook", mounting("home"))]);
    assert_eq!(outcomes(&on(&cluster, &["explain"], "").json()), [("unschedulable", 0)]);
    for command in ["explain", "audit"] {
        assert_mentions(&finding(&on(&cluster, &[command], "").json(), "claim-never-binds"), &["home", "gp2"]);
    }
}

#[test]
fn replicas_and_later_workloads_use_up_local_volumes() {
    let local = |name: &str, node: &str, size: &str| tied_to(volume(name, "local", size), HOSTNAME, node);
    let cluster = with(&[
        storage_class("local", "kubernetes.io/no-provisioner"),
        local("x", "a", "5Gi"),
        local("y", "b", "9Gi"),
        local("small", "b", "1Gi"),
    ]);
    assert_eq!(outcomes(&check(&cluster, &[database(3, Some("local"), json!({}))]).json()), [("partial", 2)]);
    assert_mentions(
        &finding(&check(&cluster, &[database(3, Some("local"), json!({}))]).json(), "claim-never-binds"),
        &["data-db-2"],
    );
    let other = with_claims(workload("StatefulSet", "other", 1, json!({})), Some("local"), "5Gi");
    assert_eq!(
        outcomes(&check(&cluster, &[database(2, Some("local"), json!({})), other]).json()),
        [("fits", 2), ("unschedulable", 0)]
    );
}

#[test]
fn replicas_use_up_attachments_whether_their_claims_are_templates_or_ephemeral() {
    let cluster = with(&[default_class("fast"), csi_node("a", &[(DISK, Some(2))]), csi_node("b", &[(DISK, Some(1))])]);
    let scratch = deployment("scratch", 5, json!({"volumes": [ephemeral("tmp", claim_spec(None, "1Gi"))]}));
    for workload in [database(5, None, json!({})), scratch] {
        assert_eq!(outcomes(&check(&cluster, &[workload]).json()), [("partial", 3)]);
    }
}

#[test]
fn an_existing_claim_ties_its_ordinal_to_its_zone_and_the_report_names_the_node() {
    let cluster = with(
        &[&disk("data-db-1", "fast", "a")[..], &[default_class("fast"), running("big", "a", cpu("3500m"))]].concat(),
    );
    let report = check(&cluster, &[database(3, None, cpu("1"))]).json();
    assert_eq!(outcomes(&report), [("partial", 1)]);
    assert_mentions(&reasons(&report), &["data-db-1", "zone In [a] (a)", "needs 1 cpu"]);
}

#[test]
fn a_volume_that_is_made_at_once_is_unknown_only_if_it_may_land_where_the_pod_cannot() {
    let cluster = with(&[merged(storage_class("now", DISK), &json!({"volumeBindingMode": "Immediate"}))]);
    assert_eq!(outcomes(&check(&cluster, &[database(1, Some("now"), json!({}))]).json()), [("fits", 1)]);
    let report = check(&cluster, &[database(1, Some("now"), json!({"nodeSelector": {ZONE: "a"}}))]).json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 1)], vec!["VolumeBinding"]));
}

#[test]
fn replicas_that_would_share_a_disk_across_nodes_are_an_error_unless_they_keep_together() {
    let cluster = [
        two_zones(),
        vec![node("a2", json!({ZONE: "a"}), &[]), default_class("fast")],
        disk("data", "fast", "a").to_vec(),
    ]
    .concat();
    let report = check(&cluster, &[deployment("wiki", 2, mounting("data"))]).json();
    assert_eq!((outcomes(&report), &report["workloads"][0]["feasibleNodes"]), (vec![("partial", 1)], &json!(2)));
    assert_mentions(&finding(&report, "multi-attach"), &["claim data", "ReadWriteOnce"]);
    assert!(!finding(&report, "multi-attach").contains("being made"));
    let together = deployment("wiki", 2, all(&[mounting("data"), pod_term("podAffinity", "wiki", HOSTNAME)]));
    assert_eq!(outcomes(&check(&cluster, &[together]).succeeded().json()), [("fits", 2)]);
}

#[test]
fn a_rolling_update_over_a_disk_is_an_error_when_the_input_starts_it() {
    let wiki = deployment("wiki", 1, mounting("data"));
    let cluster = [
        two_zones(),
        vec![node("a2", json!({ZONE: "a"}), &[])],
        disk("data", "fast", "a").to_vec(),
        started(deployed(&wiki, &["a"])),
    ]
    .concat();
    for (input, code, severity) in [(wiki.clone(), 0, "warning"), (upgraded(wiki.clone()), 1, "error")] {
        let output = check(&cluster, &[input]);
        assert_eq!((output.code, text(&findings(&output.json(), "rollout-stalls")[0]["severity"])), (code, severity));
        assert_mentions(&finding(&output.json(), "rollout-stalls"), &["claim data", "Recreate"]);
    }
    let recreated = merged(upgraded(wiki), &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    assert!(findings(&check(&cluster, &[recreated]).succeeded().json(), "rollout-stalls").is_empty());
}

#[test]
fn explain_and_audit_find_a_bound_pod_that_waits_for_a_disk() {
    let pods = [
        started(vec![running("old", "a", mounting("data"))]),
        vec![merged(running("new", "a2", mounting("data")), &json!({"status": {"phase": "Pending"}}))],
    ]
    .concat();
    let cluster =
        [two_zones(), vec![node("a2", json!({ZONE: "a"}), &[])], disk("data", "fast", "a").to_vec(), pods].concat();
    for args in [&["explain", "new"][..], &["audit"]] {
        assert_mentions(
            &finding(&on(&cluster, args, "").json(), "multi-attach"),
            &["new is on a2", "a pod on a holds"],
        );
    }
}

#[test]
fn a_drained_pod_follows_its_disk_or_is_stranded() {
    let wiki = started(deployed(&deployment("wiki", 1, mounting("data")), &["a"]));
    let mut cluster =
        [&two_zones()[..2], &disk("data", "fast", "a"), &wiki, &[csi_node("a", &[(DISK, Some(9))])]].concat();
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["wiki-0 0 stranded"]);
    assert_mentions(
        text(&what_if(&cluster, "drain a").json()["evictions"][0]["detail"]),
        &["claim data", "zone In [a] (a)"],
    );
    cluster.push(node("a2", json!({ZONE: "a"}), &[]));
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["wiki-0 0 rescheduled"]);
    cluster.push(csi_node("a2", &[(DISK, Some(0))]));
    assert_eq!(evictions(&what_if(&cluster, "drain a").json()), ["wiki-0 0 stranded"]);
}

#[test]
fn what_the_api_server_refuses_in_a_claim_or_a_change_to_one_is_an_error() {
    let db = database(1, Some("fast"), json!({}));
    let cluster = with(&[&disk("data", "fast", "a")[..], &[default_class("fast"), db.clone()]].concat());
    let template = |patch: Value| {
        let mut set = merged(db.clone(), &json!({"metadata": {"name": "new"}}));
        set["spec"]["volumeClaimTemplates"][0]["spec"] = merged(claim_spec(None, "1Gi"), &patch);
        set
    };
    let cases = [
        (template(json!({"storageClass": "local"})), "storageClass"),
        (template(json!({"accessModes": ["ReadWriteOne"]})), "ReadWriteOne"),
        (template(json!({"accessModes": null})), "accessModes"),
        (template(json!({"resources": null})), "storage"),
        (with_claims(db.clone(), Some("fast"), "9Gi"), "volumeClaimTemplates: cannot change"),
        (
            merged(db.clone(), &json!({"spec": {"podManagementPolicy": "Parallel"}})),
            "podManagementPolicy: cannot change",
        ),
        (claim("data", Some("slow"), "1Gi"), "storageClassName: cannot change"),
        (claim("data", None, "1Mi"), "cannot shrink"),
        (claim("data", None, "2Gi"), "allowVolumeExpansion"),
        (autoscaler("web", 9, 3), "maxReplicas"),
    ];
    for (object, words) in cases {
        let output = check(&cluster, &[pod("p", json!({})), object]);
        assert_eq!(output.code, 1, "{words}");
        assert_mentions(text(&output.json()["findings"][0]["message"]), &[words]);
    }
    check(&cluster, &[db, claim("data", None, "1Gi")]).succeeded();
}

#[test]
fn a_volume_that_its_provisioner_would_not_make_is_unknown() {
    let cluster = with(&[storage_class("gp3", "ebs.csi.aws.com")]);
    for spec in [json!({"accessModes": ["ReadWriteMany"]}), json!({"selector": {"matchLabels": {"a": "b"}}})] {
        let report = check(
            &cluster,
            &[merged(claim("data", Some("gp3"), "1Gi"), &json!({"spec": spec})), pod("p", mounting("data"))],
        )
        .json();
        assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 1)], vec!["VolumeBinding"]));
    }
}
