//! Objects with all that a real cluster adds to them and no rule reads, and clusters whose reports are large.

use serde_json::{Value, json};

use super::merged;
use super::objects::{cpu, node, pod};

/// `pod` as it is once it runs: about 5 kB of compact JSON, with IDs that do not compress.
pub fn with_real_size(pod: Value, serial: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(serial as u64);
    let mut id = || format!("{:032x}", random.u128(..));
    let (time, address) =
        ("2026-01-01T00:00:00Z", format!("10.{}.{}.{}", serial >> 16, (serial >> 8) % 256, serial % 256));
    let setting = |number: usize| json!({"name": format!("SETTING_{number}"), "value": format!("https://service-{number}.example.com:8443/v2")});
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1});
    let mount =
        json!({"name": "api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true});
    let container = json!({
        "env": (0..25).map(setting).collect::<Vec<_>>(), "args": ["--listen=:8080", "--log-format=json"],
        "livenessProbe": probe, "readinessProbe": probe, "volumeMounts": [mount], "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    let sources = json!([{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}, {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}}]);
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": time}));
    let state = json!({
        "name": "app", "containerID": format!("containerd://{}{}", id(), id()), "image": "example.invalid/app:1.2.3",
        "imageID": format!("example.invalid/app@sha256:{}", "5f70bf18".repeat(8)), "ready": true, "restartCount": 0,
        "started": true, "state": {"running": {"startedAt": time}}, "volumeMounts": [mount],
    });
    let containers = [merged(container, &pod["spec"]["containers"][0])];
    let annotations = json!({"checksum/config": "9b74c9897bac770f".repeat(4), "prometheus.io/port": "9090", "prometheus.io/scrape": "true"});
    merged(
        pod,
        &json!({
            "metadata": {"uid": id(), "creationTimestamp": time, "annotations": annotations},
            "spec": {
                "containers": containers, "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "terminationGracePeriodSeconds": 30,
                "volumes": [{"name": "api-access", "projected": {"defaultMode": 420, "sources": sources}}],
            },
            "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [state], "podIP": address, "podIPs": [{"ip": address}], "startTime": time},
        }),
    )
}

/// 300 pools of one node, each with a taint of its own, and Pending pods that are replicas of this many `workloads`.
pub fn pending_on_300_pools(pods: usize, workloads: usize) -> Vec<Value> {
    let member = |pool: usize| {
        let (labels, taint) =
            (json!({"cloud.google.com/gke-nodepool": format!("pool-{pool}")}), format!("team=t{pool}:NoSchedule"));
        node(&format!("node-{pool}"), labels, &[&taint])
    };
    let replica = |number: usize| {
        let app = number % workloads;
        let labels = json!({"metadata": {"labels": {"app": format!("app-{app}")}}});
        merged(pod(&format!("app-{app}-{number}"), cpu(&format!("{}m", 4001 + app))), &labels)
    };
    (0..300).map(member).chain((0..pods).map(replica)).collect()
}
