//! Custom resources: templates at any depth, and the table of operators.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::storage::*;
use crate::support::{items, merged, text, yaml};

fn resource(api_version: &str, kind: &str, spec: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": yaml(spec)})
}

/// Each as `NAME VERDICT PLACEABLE/REPLICAS`.
fn rows(cluster: &[Value], input: &[Value]) -> Vec<String> {
    let row = |own: &Value| {
        format!("{} {} {}/{}", text(&own["name"]), text(&own["verdict"]), own["placeable"], own["replicas"])
    };
    items(&check(cluster, input).json()["workloads"]).iter().map(row).collect()
}

/// Two nodes of 4 CPUs that want a toleration, and a class.
fn reserved() -> Vec<Value> {
    let nodes = ["a", "b"].map(|name| node(name, json!({ZONE: name}), &["db:NoSchedule"]));
    [&nodes[..], &[running("tiny", "a", json!({})), storage_class("fast", DISK)]].concat()
}

const MONITORING: &str = "monitoring.coreos.com/v1";
const STRIMZI: &str = "kafka.strimzi.io/v1beta2";

/// Each asks for 3 replicas of `$cpu`, with `$tolerations` and, if it has storage, the class `$class`.
const TABLE: [(&str, &str, &str); 11] = [
    (
        MONITORING,
        "Prometheus",
        "{replicas: 3, resources: $cpu, tolerations: $tolerations, storage: {volumeClaimTemplate: {spec: {storageClassName: $class, resources: {requests: {storage: 1Gi}}}}}}",
    ),
    (MONITORING, "PrometheusAgent", "{shards: 3, resources: $cpu, tolerations: $tolerations}"),
    (
        MONITORING,
        "Alertmanager",
        "{replicas: 3, resources: $cpu, tolerations: $tolerations, storage: {volumeClaimTemplate: {spec: {storageClassName: $class, resources: {requests: {storage: 1Gi}}}}}}",
    ),
    (
        "postgresql.cnpg.io/v1",
        "Cluster",
        "{instances: 3, resources: $cpu, affinity: {tolerations: $tolerations}, storage: {storageClass: $class, size: 1Gi}}",
    ),
    (
        "postgresql.cnpg.io/v1",
        "Pooler",
        "{instances: 3, template: {spec: {tolerations: $tolerations, containers: [{name: pgbouncer, resources: $cpu}]}}}",
    ),
    (
        "elasticsearch.k8s.elastic.co/v1",
        "Elasticsearch",
        "{nodeSets: [{name: hot, count: 3, podTemplate: {spec: {tolerations: $tolerations, containers: [{name: elasticsearch, resources: $cpu}]}}, volumeClaimTemplates: [{metadata: {name: elasticsearch-data}, spec: {storageClassName: $class, resources: {requests: {storage: 1Gi}}}}]}]}",
    ),
    (
        "kibana.k8s.elastic.co/v1",
        "Kibana",
        "{count: 3, podTemplate: {spec: {tolerations: $tolerations, containers: [{name: kibana, resources: $cpu}]}}}",
    ),
    (
        STRIMZI,
        "Kafka",
        "{kafka: {replicas: 3, resources: $cpu, template: {pod: {tolerations: $tolerations}}, storage: {type: persistent-claim, class: $class, size: 1Gi}}, entityOperator: {topicOperator: {}}}",
    ),
    (
        STRIMZI,
        "KafkaNodePool",
        "{replicas: 3, resources: $cpu, template: {pod: {tolerations: $tolerations}}, storage: {type: jbod, volumes: [{id: 0, type: persistent-claim, class: $class, size: 1Gi}]}}",
    ),
    (STRIMZI, "KafkaConnect", "{resources: $cpu, template: {pod: {tolerations: $tolerations}}}"),
    (
        "rabbitmq.com/v1beta1",
        "RabbitmqCluster",
        "{replicas: 3, resources: $cpu, tolerations: $tolerations, persistence: {storageClassName: $class}}",
    ),
];

#[test]
fn each_operators_replicas_resources_tolerations_and_storage_count() {
    for (api_version, kind, spec) in TABLE {
        let object = |cpu: &str, key: &str, class: &str| {
            let spec = spec
                .replace("$cpu", &format!("{{requests: {{cpu: {cpu}}}}}"))
                .replace("$tolerations", &format!("[{{key: {key}, operator: Exists}}]"));
            resource(api_version, kind, &spec.replace("$class", class))
        };
        assert_eq!(rows(&reserved(), &[object("1", "db", "fast")]), ["x fits 3/3"], "{kind}");
        assert_eq!(rows(&reserved(), &[object("3", "db", "fast")]), ["x partial 2/3"], "{kind}");
        if spec.contains("$class") {
            assert_eq!(rows(&reserved(), &[object("1", "db", "absent")]), ["x unschedulable 0/3"], "{kind}");
        }
        let intolerant = object("1", "other", "fast");
        let report = check(&reserved(), std::slice::from_ref(&intolerant)).json();
        assert_mentions(&finding(&report, "operator-pods"), &["may add more"]);
        assert_eq!(outcomes(&report), [("unschedulable", 0)], "{kind}");
        assert_eq!(
            rows(&reserved(), &[crate::support::fixed(intolerant, &report["workloads"][0]["fixes"][0]).unwrap()]),
            ["x fits 3/3"],
            "{kind}"
        );
    }
}

#[test]
fn operators_defaults_and_switches_count() {
    let class = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    let cluster = [two_zones(), vec![merged(storage_class("fast", DISK), &class)]].concat();
    let cases = [
        ("rabbitmq.com/v1beta1", "RabbitmqCluster", "{replicas: 9}", "x partial 8/9"),
        (
            "rabbitmq.com/v1beta1",
            "RabbitmqCluster",
            "{replicas: 9, override: {statefulSet: {spec: {replicas: 2}}}}",
            "x fits 2/2",
        ),
        (
            "rabbitmq.com/v1beta1",
            "RabbitmqCluster",
            "{persistence: {storage: 0Gi, storageClassName: absent}}",
            "x fits 1/1",
        ),
        ("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "{nodeSets: [{name: a, count: 17}]}", "x partial 16/17"),
        (
            "elasticsearch.k8s.elastic.co/v1",
            "Elasticsearch",
            "{nodeSets: [{name: a, count: 1, zoneAwareness: {zones: [z]}}]}",
            "x unknown 1/1",
        ),
        ("postgresql.cnpg.io/v1", "Cluster", "{instances: 3, storage: {size: 1Gi}}", "x fits 3/3"),
        (
            "postgresql.cnpg.io/v1",
            "Cluster",
            "{instances: 3, storage: {size: 1Gi}, affinity: {podAntiAffinityType: required}}",
            "x partial 2/3",
        ),
        (MONITORING, "Prometheus", "{replicas: 3, hostNetwork: true}", "x partial 2/3"),
        (STRIMZI, "Kafka", "{kafka: {replicas: 1, rack: {topologyKey: rack}}}", "x unschedulable 0/1"),
    ];
    for (api_version, kind, spec, row) in cases {
        assert_eq!(rows(&cluster, &[resource(api_version, kind, spec)]), [row], "{spec}");
    }
}

#[test]
fn a_node_pool_takes_what_it_lacks_from_its_kafka_and_is_unknown_without_it() {
    let pool = merged(
        resource(STRIMZI, "KafkaNodePool", "{replicas: 3}"),
        &json!({"metadata": {"name": "brokers", "labels": {"strimzi.io/cluster": "x"}}}),
    );
    let kafka = resource(STRIMZI, "Kafka", "{kafka: {resources: {requests: {cpu: 3}}}}");
    assert_eq!(rows(&two_zones(), &[pool.clone(), kafka]), ["brokers partial 2/3"]);
    assert_eq!(rows(&two_zones(), &[pool]), ["brokers unknown 3/3"]);
}

#[test]
fn an_operators_running_pods_give_back_their_room_and_keep_their_disks() {
    let owner = json!([{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "x", "controller": true}]);
    let metadata = json!({"metadata": {"labels": {"cnpg.io/cluster": "x", "cnpg.io/podRole": "instance"}, "ownerReferences": owner}});
    let pod = merged(running("x-1", "a", all(&[cpu("3"), mounting("x-1")])), &metadata);
    let cluster = [two_zones(), disk("x-1", "fast", "a").to_vec(), vec![pod, storage_class("fast", DISK)]].concat();
    let database = |more: &str| {
        resource(
            "postgresql.cnpg.io/v1",
            "Cluster",
            &format!("{{resources: {{requests: {{cpu: 3}}}}, storage: {{size: 1Gi, storageClass: fast}}, {more}}}"),
        )
    };
    assert_eq!(rows(&cluster, &[database("instances: 2")]), ["x fits 2/2"]);
    assert_eq!(
        rows(&cluster, &[database("affinity: {nodeSelector: {topology.kubernetes.io/zone: b}}")]),
        ["x unschedulable 0/1"]
    );
    let pending = merged(cluster[cluster.len() - 2].clone(), &json!({"spec": {"nodeName": null}}));
    let cluster = [&cluster[..cluster.len() - 2], &[pending, storage_class("fast", DISK)]].concat();
    let in_other_zone = database("affinity: {nodeSelector: {topology.kubernetes.io/zone: b}}");
    assert_eq!(rows(&cluster, &[in_other_zone]), ["x unschedulable 0/1"]);
}

fn node_pool(api_version: &str, spec: &str) -> Value {
    let metadata = json!({"metadata": {"name": "brokers", "labels": {"strimzi.io/cluster": "x"}}});
    merged(resource(api_version, "KafkaNodePool", spec), &metadata)
}

#[test]
fn a_rule_on_an_operators_own_label_counts_where_the_label_is_known_and_else_leaves_it_unknown() {
    let row = |role: &str, label: &str| {
        let term = format!("{{topologyKey: {HOSTNAME}, labelSelector: {{matchLabels: {{{label}: 'true'}}}}}}");
        let affinity = format!("{{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
        let pool = node_pool(
            STRIMZI,
            &format!("{{replicas: 3, roles: [{role}], template: {{pod: {{affinity: {affinity}}}}}}}"),
        );
        rows(&two_zones(), &[pool, resource(STRIMZI, "Kafka", "{kafka: {}}")]).remove(0)
    };
    assert_eq!(row("broker", "strimzi.io/broker-role"), "brokers partial 2/3");
    assert_eq!(row("controller", "strimzi.io/broker-role"), "brokers fits 3/3");
    assert_eq!(row("broker", "strimzi.io/some-new-label"), "brokers unknown 3/3");
    assert_eq!(row("broker", "example.com/noisy"), "brokers fits 3/3");
}

#[test]
fn a_node_pools_template_is_merged_with_its_kafkas_by_property_from_strimzi_0_49() {
    let kafka = "{kafka: {template: {pod: {tolerations: [{key: db, operator: Exists}]}}}}";
    let row = |api_version: &str| {
        let pool = node_pool(api_version, "{replicas: 1, template: {perPodService: {}}}");
        rows(&reserved(), &[pool, resource(api_version, "Kafka", kafka)]).remove(0)
    };
    assert_eq!(["kafka.strimzi.io/v1", STRIMZI].map(row), ["brokers fits 1/1", "brokers unknown 1/1"]);
}

#[test]
fn a_quota_on_cpu_leaves_an_operators_pods_unknown() {
    let cluster = [two_zones(), vec![quota("team", json!({"requests.cpu": "9"}))]].concat();
    let report = check(&cluster, &[resource(MONITORING, "Prometheus", "{resources: {requests: {cpu: 1}}}")]).json();
    assert_eq!((outcomes(&report), unchecked_rules(&report)), (vec![("unknown", 1)], vec!["ResourceQuota"]));
}

#[test]
fn templates_are_found_at_any_depth_with_the_counts_on_the_way() {
    let template = |amount: &str| json!({"spec": cpu(amount)});
    let ray = format!(
        "{{headGroupSpec: {{template: {}}}, workerGroupSpecs: [{{groupName: big, replicas: 6, template: {}}}]}}",
        template("100m"),
        template("3")
    );
    assert_eq!(
        rows(&two_zones(), &[resource("ray.io/v1", "RayCluster", &ray)]),
        ["x/headGroupSpec fits 1/1", "x/big partial 2/6"]
    );
    let jobs = format!(
        "{{replicatedJobs: [{{name: w, replicas: 2, template: {{spec: {{parallelism: 3, template: {}}}}}}}]}}",
        template("1")
    );
    assert_eq!(rows(&two_zones(), &[resource("jobset.x-k8s.io/v1alpha2", "JobSet", &jobs)]), ["x fits 6/6"]);
}

#[test]
fn what_stays_unknown_reads_as_not_checked_and_nothing_is_skipped_in_silence() {
    let input = [
        resource("example.com/v1", "Cache", "{replicas: 3}"),
        resource("example.com/v1", "Route", "{host: a}"),
        resource(MONITORING, "ServiceMonitor", "{}"),
    ];
    let table = berth(&["check", "--demo", "-f", "-"], list(&input).to_string()).succeeded().stdout;
    assert!(
        table.lines().nth(1).unwrap().contains("unknown  not checked")
            && !table.contains("0 of 1 replica")
            && !table.contains("0/"),
        "{table}"
    );
    assert!(finding(&check(&two_zones(), &input).json(), "skipped-custom-resources").ends_with(": Route"));
}

#[test]
fn minimums_and_claims_beside_a_template_count_and_a_pod_for_each_node_is_unknown() {
    let template = json!({"spec": cpu("3")});
    let cases = [
        (
            "ray.io/v1",
            "RayCluster",
            format!("{{workerGroupSpecs: [{{replicas: 1, minReplicas: 8, template: {template}}}]}}"),
            "x partial 2/8",
        ),
        (
            "actions.github.com/v1alpha1",
            "AutoscalingRunnerSet",
            format!("{{minRunners: 3, template: {template}}}"),
            "x partial 2/3",
        ),
        (
            "serving.knative.dev/v1",
            "Service",
            format!(
                "{{template: {}}}",
                merged(
                    template.clone(),
                    &json!({"metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "4"}}})
                )
            ),
            "x partial 2/4",
        ),
        ("apps.kruise.io/v1alpha1", "DaemonSet", format!("{{template: {template}}}"), "x unknown 1/1"),
        (
            "apps.kruise.io/v1alpha1",
            "CloneSet",
            format!(
                "{{template: {template}, volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {}}}]}}",
                claim_spec(Some("absent"), "1Gi")
            ),
            "x unschedulable 0/1",
        ),
        (
            "sparkoperator.k8s.io/v1beta2",
            "SparkApplication",
            "{executor: {instances: 20, cores: 3}}".to_owned(),
            "x unknown 0/1",
        ),
        (
            "flink.apache.org/v1beta1",
            "FlinkDeployment",
            "{taskManager: {resource: {cpu: 16, memory: 2g}}}".to_owned(),
            "x unknown 0/1",
        ),
    ];
    for (api_version, kind, spec, row) in cases {
        assert_eq!(
            rows(&[two_zones(), vec![storage_class("fast", DISK)]].concat(), &[resource(api_version, kind, &spec)]),
            [row],
            "{kind}"
        );
    }
}
