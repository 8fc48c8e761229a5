//! What explain and audit say of workloads that are not running. The live suite runs the fixes.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::process::{Folder, Output};
use crate::support::{items, merged, text};

fn explain(objects: &[Value], args: &[&str]) -> Output {
    on(&[&two_zones(), objects].concat(), &[&["explain"], args].concat(), "")
}

fn table(objects: &[Value], args: &[&str]) -> String {
    let folder = Folder::new();
    berth(
        &[args, &["--from", &folder.write("cluster.json", list(&[&two_zones(), objects].concat()).to_string())]]
            .concat(),
        "",
    )
    .stdout
}

fn with_status(object: Value, status: Value) -> Value {
    merged(object, &json!({"status": status}))
}

/// A workload, with this many pods that are all Pending.
fn stuck(workload: &Value, pods: usize) -> Vec<Value> {
    let pending = json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}});
    let namespace = text(&workload["metadata"]["namespace"]);
    let objects = deployed(workload, &vec!["a"; pods]).into_iter().map(|object| in_namespace(namespace, object));
    objects.map(|object| if object["kind"] == "Pod" { merged(object, &pending) } else { object }).collect()
}

fn event(reason: &str, kind: &str, name: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{name}.{reason}"), "namespace": "default"},
        "involvedObject": {"kind": kind, "name": name}, "reason": reason, "message": message, "lastTimestamp": "2026-06-01T00:00:00Z",
    })
}

#[test]
fn a_failed_create_event_is_the_cause_unless_it_is_older_than_the_workload() {
    for kind in ["StatefulSet", "DaemonSet", "Job"] {
        let denied = event("FailedCreate", kind, "app", "admission webhook \"guard\" denied the request");
        for (created, is_passed_on) in [("2026-01-01T00:00:00Z", true), ("2026-07-01T00:00:00Z", false)] {
            let app = merged(workload(kind, "app", 2, json!({})), &json!({"metadata": {"creationTimestamp": created}}));
            let cluster = [two_zones(), vec![app, denied.clone()]].concat();
            for command in ["explain", "audit"] {
                let output = on(&cluster, &[command], "");
                assert_eq!(
                    finding(&output.json(), "pods-not-created").contains("guard"),
                    is_passed_on,
                    "{kind} {command}"
                );
                assert_eq!(output.code, i32::from(is_passed_on));
            }
        }
    }
}

#[test]
fn a_shortfall_that_the_controller_confirms_exits_1_with_no_cause() {
    let output = explain(&[with_status(workload("StatefulSet", "db", 3, json!({})), json!({"replicas": 0}))], &[]);
    assert_eq!(
        (output.code, &output.json()["workloads"][0]["owner"]),
        (1, &json!({"kind": "StatefulSet", "name": "db", "wanted": 3, "ready": 0}))
    );
}

#[test]
fn a_named_workload_that_exists_always_gets_an_answer() {
    let job = || workload("Job", "app", 1, json!({}));
    let ended = |kind: &str| {
        with_status(job(), json!({"conditions": [{"type": kind, "status": "True", "reason": "BackoffLimitExceeded"}]}))
    };
    let finished = |status: Value| with_status(running("app", "a", json!({})), status);
    let crashed = json!({"phase": "Failed", "containerStatuses": [{"name": "app", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]});
    let cases = [
        (merged(job(), &json!({"spec": {"suspend": true}})), "suspended", "suspended", 0),
        (ended("Complete"), "wants-no-pods", "completed", 0),
        (ended("Failed"), "job-failed", "BackoffLimitExceeded", 1),
        (workload("CronJob", "app", 1, json!({})), "wants-no-pods", "schedule", 0),
        (deployment("app", 0, json!({})), "wants-no-pods", "0 replicas", 0),
        (
            workload("DaemonSet", "app", 0, json!({"nodeSelector": {"accelerator": "true"}})),
            "wants-no-pods",
            "accelerator",
            1,
        ),
        (
            finished(json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected"})),
            "pod-failed",
            "OutOfcpu",
            1,
        ),
        (finished(crashed), "pod-failed", "OOMKilled", 1),
        (finished(json!({"phase": "Succeeded"})), "wants-no-pods", "its end", 0),
    ];
    for (object, code, words, status) in cases {
        let (name, objects) = (format!("{}/app", text(&object["kind"])), [object]);
        let output = explain(&objects, &[&name]);
        assert_mentions(&finding(&output.json(), code), &[words]);
        assert_eq!((output.code, &output.json()["workloads"][0]["code"]), (status, &json!(code)), "{name}");
        let snapshot = on(&[&two_zones(), &objects[..]].concat(), &["snapshot"], "").succeeded().stdout;
        assert_eq!(
            berth(&["explain", &name, "-o", "json", "--from", "-"], snapshot).json()["workloads"],
            output.json()["workloads"]
        );
        explain(&objects, &[&name, "-n", "other"]).refused(&["there is one in default"]);
    }
}

#[test]
fn a_daemon_set_for_nodes_that_the_cluster_lacks_is_listed_only_for_a_slip() {
    let status = |zone: Value| explain(&[workload("DaemonSet", "app", 0, json!({"nodeSelector": zone}))], &[]).code;
    assert_eq!(
        [json!({"kubernetes.io/os": "windows"}), json!({"topology.kubernetes.io/zoen": "a"})].map(status),
        [0, 1]
    );
}

#[test]
fn a_pod_that_no_filter_refuses_is_stuck_only_where_something_shows_that() {
    let claiming = pod("p", json!({"resourceClaims": [{"name": "gpu"}]}));
    assert_eq!(explain(std::slice::from_ref(&claiming), &[]).code, 0);
    let output =
        explain(&[claiming, event("FailedScheduling", "Pod", "p", "device class gpu.example does not exist")], &[]);
    assert_mentions(text(&output.json()["workloads"][0]["cause"]), &["gpu.example"]);
    assert_eq!(output.code, 1);
}

#[test]
fn failing_containers_and_the_stateful_set_that_waits_for_them_are_named() {
    let waiting = json!({"phase": "Running", "containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    for (kind, replicas) in [("Deployment", 1), ("StatefulSet", 3)] {
        let mut objects = deployed(&workload(kind, "app", replicas, json!({})), &["a"]);
        objects[0] = with_status(objects[0].take(), waiting.clone());
        let output = explain(&objects, &[]);
        assert_mentions(&finding(&output.json(), "pods-not-ready"), &[kind, "CrashLoopBackOff"]);
        assert_eq!(output.code, 1);
    }
}

#[test]
fn a_fix_is_for_the_object_that_the_user_owns() {
    let first_fix = |objects: &[Value]| explain(objects, &[]).json()["workloads"][0]["fixes"][0].take();
    let web = stuck(&deployment("web", 2, json!({"nodeSelector": {"topology.kubernetes.io/zoen": "a"}})), 2);
    // The Deployment is last, and its pods alone must do too.
    for objects in [&web[..], &web[..2]] {
        let fix = first_fix(objects);
        assert_eq!(fix["target"], json!({"kind": "Deployment", "namespace": "default", "name": "web"}));
        assert_eq!(
            fix["patch"],
            json!({"spec": {"template": {"spec": {"nodeSelector": {ZONE: "a", "topology.kubernetes.io/zoen": null}}}}})
        );
        assert!(text(&fix["command"]).starts_with("kubectl patch deployment web -n default --type=merge -p "), "{fix}");
    }
    let fix = first_fix(&stuck(&deployment("web", 3, cpu("50")), 3));
    assert_eq!(
        (&fix["patch"], &fix["jsonPatch"][0]["op"], &fix["jsonPatch"][1]["value"]),
        (&Value::Null, &json!("test"), &json!("2"))
    );

    let operator = json!({"metadata": {"ownerReferences": [{"apiVersion": "db.example/v1", "kind": "Database", "name": "main", "controller": true}]}});
    let fix = first_fix(&stuck(&merged(workload("StatefulSet", "db", 1, cpu("100")), &operator), 1));
    assert_eq!(
        (&fix["target"]["kind"], &fix["command"], &fix["jsonPatch"]),
        (&json!("Database"), &Value::Null, &Value::Null)
    );
}

#[test]
fn each_of_two_equal_bare_pods_has_a_command_with_its_own_name() {
    let twin = |name: &str| merged(pod(name, cpu("100")), &json!({"metadata": {"labels": {"app": "twin"}}}));
    let report = explain(&[twin("first"), twin("second")], &[]).json();
    for row in items(&report["workloads"]) {
        let (name, fix) = (text(&row["name"]), &row["fixes"][0]);
        assert!(
            fix["target"]["name"] == name && text(&fix["command"]).starts_with(&format!("kubectl get pod {name} ")),
            "{fix}"
        );
    }
    assert_eq!(items(&report["workloads"]).len(), 2);
}

#[test]
fn a_command_goes_to_the_context_that_was_asked() {
    let command =
        "kubectl get pod p -o json | kubectl patch --local -p '{\"a\": \"kubectl \"}' && kubectl delete pod p";
    let words = shlex::split(&berth::diagnose::fix::in_context(command, "prod eu").unwrap()).unwrap();
    let expected = command
        .replace("kubectl p", "kubectl --context 'prod eu' p")
        .replace("kubectl g", "kubectl --context 'prod eu' g");
    assert_eq!(Some(words), shlex::split(&expected.replace("kubectl d", "kubectl --context 'prod eu' d")));
}

#[test]
fn each_workload_has_a_line_with_its_cause_and_equal_causes_are_grouped() {
    let six = Vec::from_iter(
        (1..=6).flat_map(|index| stuck(&deployment(&format!("app-{index}"), 3, cpu(&format!("{index}0"))), 3)),
    );
    let screen = table(&six, &["explain"]);
    for index in 1..=6 {
        let line = screen.lines().nth(index).unwrap();
        assert_mentions(line, &[&format!("Deployment/default/app-{index}"), "0/3", &format!("needs {index}0 cpu")]);
    }
    assert!(screen.lines().count() <= 50 && table(&six, &["explain", "-o", "wide"]).lines().count() <= 120, "{screen}");

    let many = |index: usize| {
        stuck(&in_namespace(&format!("team-{}", index % 10), deployment(&format!("stuck-{index}"), 3, cpu("100"))), 3)
    };
    let many = Vec::from_iter((0..400).flat_map(many));
    let (screen, wide) = (table(&many, &["explain", "-A"]), table(&many, &["explain", "-A", "-o", "wide"]));
    assert_mentions(&screen, &["40 in team-9", "400 workloads stuck"]);
    assert!(screen.lines().count() <= 50 && screen.matches("needs 100 cpu").count() == 1, "{screen}");
    assert!((0..400).all(|index| wide.contains(&format!("/stuck-{index} "))
        && wide.contains(&format!("patch deployment stuck-{index} "))));
}

#[test]
fn the_summary_agrees_with_the_exit_status_and_names_the_kinds_that_were_skipped() {
    let folder = Folder::new();
    let last_line = |objects: &[Value], flag: &str| {
        let output = table(&[], &["check", flag, "-f", &folder.write("input.json", list(objects).to_string())]);
        output.lines().last().unwrap().to_owned()
    };
    let warned = pod("p", json!({"tolerations": [{"operator": "Exists"}]}));
    assert!(last_line(std::slice::from_ref(&warned), "--strict").starts_with("Fails under --strict"));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"type": "Wrong"}});
    let line = last_line(&[warned, service], "--no-dry-run");
    assert!(line.starts_with("1 error") && line.ends_with("skipped (Service)"), "{line}");
}

#[test]
fn mixed_architectures_and_a_volume_with_match_fields_are_warned_of() {
    let nodes = ["amd64", "arm64"].map(|arch| node(arch, json!({"kubernetes.io/arch": arch}), &[]));
    let warnings = |spec: Value| findings(&check(&nodes, &[pod("p", spec)]).json(), "mixed-architectures").len();
    let both = requiring(&[&[expression("kubernetes.io/arch", "In", &["amd64", "arm64"])]]);
    assert_eq!([json!({}), json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}}), both].map(warnings), [1, 0, 0]);

    let affinity =
        json!({"required": {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", &["a"])]}]}});
    let cluster = [two_zones(), bound_claim("data", json!({"spec": {"nodeAffinity": affinity}})).to_vec()].concat();
    assert_mentions(
        &finding(&check(&cluster, &[pod("p", mounting("data"))]).json(), "volume-match-fields"),
        &["volume data"],
    );
}

#[test]
fn the_grid_and_its_cells_promise_no_pool_that_is_too_small_and_no_pod_that_is_never_made() {
    let gpu = json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}});
    let nodes = vec![merged(node("g", json!({"pool": "gpu"}), &[]), &gpu), node("p", json!({"pool": "plain"}), &[])];
    let train = deployment(
        "train",
        1,
        json!({"containers": [container(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}}))]}),
    );
    let agent = deployed(&workload("DaemonSet", "agent", 0, json!({})), &["g", "p"]);
    let cluster = [nodes, deployed(&train, &["g"]), agent, vec![quota("full", json!({"pods": "3"}))]].concat();
    assert_eq!(on(&cluster, &["audit"], "").json()["grid"][1]["cells"], "R-");
    let server = Server::of(&cluster, &["--web-addr", "127.0.0.1:0"]);
    let cell = |workload: &str, pool: &str| {
        http_get(&format!("http://{}/why?workload={workload}&pool={pool}", server.web)).unwrap().1
    };
    assert_mentions(&cell("Deployment/default/train", "plain"), &["It cannot run in plain", "nvidia.com/gpu"]);
    assert_mentions(&cell("Deployment/default/train", "gpu"), &["exceeded quota"]);
    assert_mentions(&cell("DaemonSet/default/agent", "gpu"), &["one pod on each node"]);
}

#[test]
fn a_drain_does_not_name_its_own_node_as_the_nearest() {
    let cluster = [two_zones(), started(deployed(&deployment("web", 2, cpu("3")), &["a", "b"]))].concat();
    let report = what_if(&cluster, "drain b").json();
    assert!(text(&report["evictions"][0]["detail"]).starts_with("nearest is a: needs 3 cpu"), "{report:#}");
}

/// One running Deployment, whose pod has these fields too.
fn with_pod(fields: Value) -> Vec<Value> {
    let objects = deployed(&deployment("web", 1, json!({})), &["a"]).into_iter();
    objects.map(|object| if object["kind"] == "Pod" { merged(object, &fields) } else { object }).collect()
}

#[test]
fn a_pod_that_has_a_node_and_is_not_ready_is_listed_also_from_a_snapshot() {
    let unready = |container: Value| json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]}});
    let ended = |reason: &str| json!({"terminated": {"reason": reason, "exitCode": 1}});
    let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    for (fields, code, words) in [
        (unready(json!({"restartCount": 9, "state": ended("Error")})), 1, "CrashLoopBackOff"),
        (unready(json!({"restartCount": 1, "state": backing_off, "lastState": ended("OOMKilled")})), 1, "OOMKilled"),
        (
            unready(json!({"restartCount": 9, "state": {"running": {}}, "lastState": ended("Error")})),
            0,
            "are not Ready",
        ),
        (
            json!({"spec": {"nodeName": "gone"}, "status": {"phase": "Pending", "conditions": []}}),
            1,
            "not in the cluster",
        ),
    ] {
        let cluster = [two_zones(), with_pod(fields)].concat();
        let snapshot = on(&cluster, &["snapshot"], "").succeeded().stdout;
        for output in [on(&cluster, &["explain"], ""), berth(&["explain", "--from", "-", "-o", "json"], &snapshot)] {
            assert_mentions(&finding(&output.json(), "pods-not-ready"), &[words]);
            assert_eq!(output.code, code, "{words}");
        }
    }
}

#[test]
fn an_update_that_mends_a_pending_pod_waits_for_the_new_one_and_not_for_the_old() {
    let mended = deployment("web", 1, json!({}));
    let pod_of = |workload: &Value, hash: &str, fields: Value| {
        let owner =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("web-{hash}"), "controller": true}]);
        let metadata =
            json!({"name": format!("web-{hash}-0"), "labels": {"pod-template-hash": hash}, "ownerReferences": owner});
        let set = json!({"kind": "ReplicaSet", "metadata": {"name": format!("web-{hash}"), "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true}
        ]}});
        let pod = merged(merged(deployed(workload, &["a"]).remove(0), &json!({"metadata": metadata})), &fields);
        vec![merged(workload.clone(), &set), pod]
    };
    let starting = json!({"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}]});
    let old = pod_of(
        &deployment("web", 1, cpu("99")),
        "old",
        json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}}),
    );
    let report =
        explain(&[old, pod_of(&mended, "new", json!({"status": starting})), vec![mended]].concat(), &[]).json();
    let told = report.to_string();
    assert!(told.contains("web-new-0") && !told.contains("surge pod") && !told.contains("maxUnavailable"), "{told}");
}

#[test]
fn a_controller_that_waits_as_it_should_is_not_stuck() {
    let stopping = with_pod(json!({"metadata": {"deletionTimestamp": "2026-06-01T00:00:00Z"}})).into_iter();
    let recreate = Vec::from_iter(stopping.map(|object| match text(&object["kind"]) {
        "ReplicaSet" => merged(object, &json!({"spec": {"replicas": 0}})),
        "Deployment" => with_status(object, json!({"observedGeneration": 2})),
        _ => object,
    }));
    let mut pacing = deployed(&workload("StatefulSet", "db", 3, json!({})), &["a"]);
    pacing[0] = with_status(pacing[0].clone(), json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 0}));
    let exit = json!({"name": "app", "state": {"terminated": {"reason": "Error", "exitCode": 2}}});
    let retrying = deployed(&workload("Job", "once", 1, json!({})), &["a"]).into_iter().map(|object| {
        let is_pod = object["kind"] == "Pod";
        with_status(
            object,
            if is_pod { json!({"phase": "Failed", "containerStatuses": [exit]}) } else { json!({"failed": 1}) },
        )
    });
    for (objects, words) in
        [(recreate, "old ones have stopped"), (pacing, "has not made them"), (retrying.collect(), "code 2")]
    {
        let output = explain(&objects, &[]);
        assert!(output.code == 0 && text(&output.json()["workloads"][0]["cause"]).contains(words), "{output:?}");
        let snapshot = table(&objects, &["snapshot"]);
        assert_eq!(
            berth(&["explain", "--from", "-", "-o", "json"], &snapshot).json()["workloads"],
            output.json()["workloads"]
        );
    }
}

#[test]
fn one_refusal_is_one_cause_whichever_controller_reports_it_and_one_that_is_lifted_only_waits() {
    let denial = "is forbidden: ValidatingAdmissionPolicy 'p' with binding 'p' denied request: no";
    let objects = [
        workload("Job", "job", 1, json!({})),
        event("FailedCreate", "Job", "job", &format!("Error creating: pods \"job-x1\" {denial}")),
        workload("StatefulSet", "db", 1, json!({})),
        event(
            "FailedCreate",
            "StatefulSet",
            "db",
            &format!("create Pod db-0 in StatefulSet db failed error: pods \"db-0\" {denial}"),
        ),
    ];
    assert_mentions(&table(&objects, &["explain"]), &["the same"]);
    let missing = "pods \"db-0\" is forbidden: error looking up service account default/runner: serviceaccount \"runner\" not found";
    let output = explain(
        &[
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner", "namespace": "default"}}),
            workload("StatefulSet", "db", 1, json!({"serviceAccountName": "runner"})),
            event("FailedCreate", "StatefulSet", "db", missing),
        ],
        &[],
    );
    assert!(output.code == 0 && finding(&output.json(), "pods-not-created").contains("no refusal now"), "{output:?}");
}
