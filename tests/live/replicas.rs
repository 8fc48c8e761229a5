//! `placeable` and rollouts, against the real controllers. Each case has a group of nodes to itself.

use serde_json::{Value, json};

use crate::support::api::{is_terminating, node_of, path};
use crate::support::berth::findings;
use crate::support::kubelet::{Kubelets, settled};
use crate::support::objects::*;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::{items, merged, name, text, until, yaml};

/// Five nodes of 4 CPUs in zones a, a, b, c and c. The one in b has a GPU, and the last has a taint.
fn group(name: &str) -> Vec<Value> {
    let member = |(index, zone): (usize, &str)| {
        let labels = json!({"group": name, ZONE: format!("{name}-{zone}"), "side": format!("{name}-{}", index % 2)});
        let node =
            node(&format!("{name}-{index}"), labels, if index == 4 { &["dedicated=db:NoSchedule"] } else { &[] });
        merged(
            node,
            &json!({"status": {"allocatable": {"pods": "12", "nvidia.com/gpu": if zone == "b" { "2" } else { "0" }}}}),
        )
    };
    ["a", "a", "b", "c", "c"].into_iter().enumerate().map(member).collect()
}

fn confined(kind: &str, name: &str, replicas: u32, fragments: &[Value]) -> Value {
    workload(kind, name, replicas, merged(all(fragments), &json!({"nodeSelector": {"group": name}})))
}

fn with_container(fields: Value) -> Value {
    json!({"containers": [container(fields)]})
}

fn gpus(count: u32) -> Value {
    with_container(json!({"resources": {"limits": {"nvidia.com/gpu": count}}}))
}

fn workloads() -> Vec<Value> {
    let tolerant = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    let init = |cpu: &str, more: Value| json!({"initContainers": [container(merged(json!({"name": "init", "resources": {"requests": {"cpu": cpu}}}), &more))]});
    let host_port = with_container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]}));
    let not_in_b = |name: &str| requiring(&[&[expression(ZONE, "NotIn", &[&format!("{name}-b")])]]);
    let web = |name: &str, replicas: u32, fragments: &[Value]| confined("Deployment", name, replicas, fragments);
    let in_namespace = |object: Value| merged(object, &json!({"metadata": {"namespace": "limited"}}));
    let claimed = |name: &str, policy: &str| {
        let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}});
        merged(
            confined("StatefulSet", name, 3, &[]),
            &json!({"spec": {"podManagementPolicy": policy, "volumeClaimTemplates": [claim]}}),
        )
    };
    vec![
        web("plain", 6, &[]),
        web("pod-count", 50, &[]),
        web("cpu", 12, &[cpu("1500m")]),
        web("cpu-tolerant", 12, &[cpu("1500m"), tolerant.clone()]),
        web("too-big", 2, &[cpu("5")]),
        web("limits", 9, &[with_container(json!({"resources": {"limits": {"memory": "7Gi"}}}))]),
        web("init", 9, &[cpu("1"), init("3", json!({}))]),
        web("sidecar", 9, &[cpu("1"), init("1", json!({"restartPolicy": "Always"}))]),
        web("pod-level", 9, &[json!({"resources": {"limits": {"cpu": "3"}}})]),
        web("overhead", 9, &[cpu("1"), json!({"runtimeClassName": "heavy"})]),
        in_namespace(web("limit-range", 9, &[])),
        web("gpu", 3, &[gpus(1)]),
        web("host-port", 6, std::slice::from_ref(&host_port)),
        web(
            "host-network",
            6,
            &[json!({"hostNetwork": true}), with_container(json!({"ports": [{"containerPort": 53}]}))],
        ),
        web("apart-host", 6, &[apart("apart-host", HOSTNAME)]),
        web("apart-zone", 6, &[apart("apart-zone", ZONE)]),
        web("together", 6, &[cpu("1"), pod_term("podAffinity", "together", HOSTNAME)]),
        web("together-zone", 6, &[cpu("1"), pod_term("podAffinity", "together-zone", ZONE)]),
        web("alone", 2, &[pod_term("podAffinity", "nobody", ZONE)]),
        web("zones", 9, &[cpu("2"), spread("zones", ZONE, json!({}))]),
        web("skew-two", 12, &[cpu("3"), spread("skew-two", ZONE, json!({"maxSkew": 2}))]),
        web("hosts", 9, &[spread("hosts", HOSTNAME, json!({}))]),
        web("honor", 9, &[spread("honor", HOSTNAME, json!({"nodeTaintsPolicy": "Honor"}))]),
        web("min-domains", 9, &[spread("min-domains", ZONE, json!({"minDomains": 4}))]),
        web("ignore", 9, &[not_in_b("ignore"), spread("ignore", ZONE, json!({"nodeAffinityPolicy": "Ignore"}))]),
        web("zones-apart", 9, &[apart("zones-apart", HOSTNAME), spread("zones-apart", ZONE, json!({}))]),
        web(
            "two-ways",
            9,
            &[
                json!({"topologySpreadConstraints": [constraint("two-ways", ZONE, json!({})), constraint("two-ways", "side", json!({}))]}),
                cpu("2"),
            ],
        ),
        web("void-spread", 6, &[spread("mistyped", HOSTNAME, json!({}))]),
        web("named", 3, &[json!({"nodeName": "named-4"})]),
        web("no-class", 2, &[json!({"priorityClassName": "absent"})]),
        web("volume", 6, &[cpu("1"), mounting("zonal")]),
        web("unscorable", 2, &[preferring(&[(1, expression("cores", "Gt", &["8Gi"]))])]),
        confined("ReplicaSet", "replica-set", 6, &[cpu("3")]),
        confined("ReplicationController", "controller", 6, &[cpu("3"), tolerant.clone()]),
        confined("Job", "job", 6, &[cpu("2500m")]),
        merged(confined("Job", "completions", 6, &[]), &json!({"spec": {"completions": 2}})),
        confined("StatefulSet", "stateful", 6, &[apart("stateful", ZONE)]),
        claimed("ordered", "OrderedReady"),
        claimed("parallel", "Parallel"),
        confined("DaemonSet", "daemon", 0, &[]),
        confined("DaemonSet", "daemon-gpu", 0, &[gpus(1), tolerant]),
        confined("DaemonSet", "daemon-spread", 0, &[host_port, spread("daemon-spread", ZONE, json!({}))]),
    ]
}

fn bound(pods: &[Value], app: &str) -> Vec<Value> {
    pods.iter()
        .filter(|pod| pod["metadata"]["labels"]["app"] == app && node_of(pod).is_some() && !is_terminating(pod))
        .cloned()
        .collect()
}

#[test]
fn placeable_is_the_number_of_pods_that_get_bound() {
    let plane = Plane::start();
    let workloads = workloads();
    plane.api.create(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: limited}}"));
    plane.api.create(&yaml("{apiVersion: v1, kind: LimitRange, metadata: {name: max, namespace: limited}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}"));
    plane.api.create(&yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: heavy, overhead: {podFixed: {cpu: 1500m}}}"));
    plane.api.create_all(
        workloads.iter().flat_map(|workload| group(name(workload))).chain(zonal_claim("zonal", "volume-b")),
    );
    for set in ["ordered", "parallel"] {
        let zones = [format!("{set}-a"), "nowhere".to_owned(), format!("{set}-c")];
        plane.api.create_all(
            zones.iter().enumerate().flat_map(|(ordinal, zone)| zonal_claim(&format!("data-{set}-{ordinal}"), zone)),
        );
    }
    let check = || plane.berth(&["check", "-f", "-"], list(&workloads).to_string()).json();
    let predicted = check();

    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    plane.api.create_all(workloads.clone());
    let pods = settled(&plane.api);
    let outcome = |report: &Value| {
        (
            text(&report["name"]).to_owned(),
            report["placeable"].as_u64().unwrap() as usize,
            bound(&pods, text(&report["name"])).len(),
        )
    };
    let (exact, inexact): (Vec<&Value>, Vec<&Value>) =
        items(&predicted["workloads"]).iter().partition(|report| report["placeableExact"] == true);
    let wrong: Vec<_> =
        exact.iter().map(|report| outcome(report)).filter(|(_, predicted, real)| predicted != real).collect();
    println!("{} of {} exact counts agree", exact.len() - wrong.len(), exact.len());
    assert_eq!(wrong, []);
    assert_eq!(inexact.iter().map(|report| text(&report["name"])).collect::<Vec<_>>(), ["together-zone", "two-ways"]);

    // What is running takes no room from itself, and the API server's defaults are no change.
    let again = check();
    let wrong: Vec<_> =
        items(&again["workloads"]).iter().map(outcome).filter(|(_, predicted, real)| predicted != real).collect();
    assert_eq!(wrong, []);
    assert!(findings(&again, "rollout-stalls").iter().all(|finding| finding["severity"] == "warning"));
}

#[test]
fn capacity_is_the_number_of_pods_that_get_bound_on_top() {
    let plane = Plane::start();
    // No kubelet is here to turn away pods with a `nodeName`, and each of the others needs objects of its own.
    let is_apt = |own: &Value| {
        !["DaemonSet", "Job"].contains(&text(&own["kind"]))
            && !["named", "overhead", "limit-range", "volume", "ordered", "parallel"].contains(&name(own))
    };
    let mut workloads: Vec<Value> = workloads().into_iter().filter(is_apt).collect();
    for (name, hard) in [
        ("few-pods", json!({"pods": "7"})),
        ("little-cpu", json!({"requests.cpu": "2200m"})),
        ("ample-cpu", json!({"requests.cpu": "100"})),
    ] {
        plane.api.create(&namespace(name, json!({})));
        plane.api.create(&in_namespace(name, quota("limit", hard)));
        workloads.push(in_namespace(name, confined("Deployment", name, 1, &[cpu("700m")])));
    }
    plane.api.create_all(workloads.iter().flat_map(|workload| group(name(workload))));
    let _running = (
        plane.scheduler(&json!({}), &[]),
        plane.controllers(&format!("{WORKLOAD_CONTROLLERS},resourcequota"), &[]),
        Kubelets::start(&plane.api),
    );
    let scaled = |replicas: u64| json!({"spec": {"replicas": replicas}});
    until("the quotas", || {
        items(&plane.api.get("/api/v1/resourcequotas")["items"]).iter().all(|own| own["status"]["used"].is_object())
    });
    plane.api.create_all(workloads.iter().zip(0..).map(|(own, index)| merged(own.clone(), &scaled(index % 3))));
    let before = settled(&plane.api);

    let from_file = plane.berth(&["capacity", "-f", "-"], list(&workloads).to_string()).json();
    let reports = items(&from_file["workloads"]);
    for (workload, report) in workloads.iter().zip(reports) {
        assert_eq!(report["running"], bound(&before, name(workload)).len(), "{report}");
        let (reference, namespace) =
            (format!("{}/{}", text(&workload["kind"]), name(workload)), text(&workload["metadata"]["namespace"]));
        let by_name = plane.berth(&["capacity", &reference, "-n", namespace], "").json();
        assert_eq!(by_name["workloads"][0]["more"], report["more"], "{reference}");
    }
    for (workload, report) in workloads.iter().zip(reports) {
        plane.api.patch(workload, &scaled(report["running"].as_u64().unwrap() + report["more"].as_u64().unwrap() + 2));
    }
    let after = settled(&plane.api);
    let gain =
        |report: &Value| bound(&after, text(&report["name"])).len() - bound(&before, text(&report["name"])).len();
    let exact: Vec<&Value> = reports.iter().filter(|report| report["exact"] == true).collect();
    let wrong: Vec<_> = exact.iter().filter(|own| own["more"] != gain(own)).map(|own| (own, gain(own))).collect();
    println!("{} of {} exact capacities agree, of {} in all", exact.len() - wrong.len(), exact.len(), reports.len());
    assert_eq!(wrong, []);
    assert!(exact.len() >= 30);
}

#[test]
fn stuck_and_healthy_rollouts_are_told_apart() {
    let rolling = |surge: Value, unavailable: Value| json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}});
    let web = |name: &str, replicas: u32, fragments: &[Value]| confined("Deployment", name, replicas, fragments);
    let mut by_revision = apart("by-revision", ZONE);
    by_revision["affinity"]["podAntiAffinity"][REQUIRED][0]["matchLabelKeys"] = json!(["pod-template-hash"]);
    let surging = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    let many_defaults = yaml(
        "{serviceAccountName: default, hostPID: false, volumes: [{name: c, configMap: {name: c}}, {name: e, emptyDir: {sizeLimit: 1024Mi}},
          {name: p, projected: {sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}},
          {name: h, hostPath: {path: /tmp}}, {name: bare}],
          containers: [{name: app, image: example.invalid/app, args: [], ports: [{containerPort: 80}], resources: {requests: {cpu: 3.0, memory: 1000M}},
            env: [{name: A, value: ''}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}],
            volumeMounts: [{name: c, mountPath: /c, readOnly: false}], lifecycle: {preStop: {httpGet: {port: 80}}},
            readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}, livenessProbe: {grpc: {port: 80}}}]}",
    );
    let cases = [
        web("apart", 3, &[apart("apart", ZONE)]),
        merged(web("may-leave", 3, &[apart("may-leave", ZONE)]), &rolling(json!(1), json!(1))),
        merged(web("no-surge", 3, &[apart("no-surge", ZONE)]), &rolling(json!(0), json!("10%"))),
        merged(web("recreate", 3, &[apart("recreate", ZONE)]), &json!({"spec": {"strategy": {"type": "Recreate"}}})),
        web("by-revision", 3, &[by_revision]),
        web("spare-node", 3, &[apart("spare-node", HOSTNAME)]),
        web("gpus", 2, &[gpus(1)]),
        web("quarter", 4, &[cpu("3")]),
        merged(web("defaults", 4, &[many_defaults]), &rolling(json!("50%"), json!(0))),
        merged(confined("DaemonSet", "daemon-full", 0, &[cpu("3")]), &surging),
        merged(confined("DaemonSet", "daemon-roomy", 0, &[cpu("1")]), &surging),
    ];
    let plane = Plane::start();
    plane.api.create_all(cases.iter().flat_map(|case| group(name(case))));
    let stalls = |input: &[Value], severity: &str| {
        let report = plane.berth(&["check", "-f", "-"], list(input).to_string()).json();
        let found = findings(&report, "rollout-stalls");
        assert!(found.iter().all(|finding| finding["severity"] == severity), "{found:#?}");
        found.iter().map(|finding| text(&finding["object"]).rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let at_install = stalls(&cases, "warning");
    let _running =
        (plane.scheduler(&json!({}), &[]), plane.controllers(WORKLOAD_CONTROLLERS, &[]), Kubelets::start(&plane.api));
    plane.api.create_all(cases.clone());
    settled(&plane.api);
    assert_eq!(stalls(&cases, "warning"), at_install);

    let updates = cases.clone().map(|mut case| {
        case["spec"]["template"]["spec"]["containers"][0]["image"] = "example.invalid/app:2".into();
        case
    });
    assert_eq!(stalls(&updates, "error"), at_install);
    for update in &updates {
        plane.api.try_send("PUT", &path(update), Some(update)).unwrap();
    }
    let pods = settled(&plane.api);
    let has_old_pods = |app: &&str| {
        bound(&pods, app).iter().any(|pod| pod["spec"]["containers"][0]["image"] != "example.invalid/app:2")
    };
    let stuck: Vec<&str> = cases.iter().map(name).filter(has_old_pods).collect();
    assert_eq!(stuck, at_install);
    assert_eq!(stuck, ["apart", "gpus", "defaults", "daemon-full"]);
}
