//! Generated pods under each level and version of Pod Security, put to the real API server and to Berth's model.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::api::collection;
use crate::support::berth::{RUNTIME, berth, findings};
use crate::support::generate::Generator;
use crate::support::governed::labelled_namespace;
use crate::support::objects::{in_namespace, list, node};
use crate::support::plane::Plane;
use crate::support::sample;
use crate::support::{fixed, items, merged, name, text};

/// Each check changes at one of these, or just after it.
const VERSIONS: [&str; 16] = [
    "latest", "latest", "latest", "v1.0", "v1.8", "v1.18", "v1.19", "v1.22", "v1.23", "v1.25", "v1.27", "v1.30",
    "v1.31", "v1.32", "v1.34", "v1.99",
];

/// The names of the checks in the API server's refusal, or `None` for a pod that is not valid at all.
fn ask(plane: &Plane, pods: &[Value]) -> Vec<Option<BTreeSet<String>>> {
    let one = async |pod: &Value| {
        let message = match plane.api.send("POST", &format!("{}?dryRun=All", collection(pod)), Some(pod)).await {
            Ok(_) => return Some(BTreeSet::new()),
            Err(kube::Error::Api(status)) if status.code == 403 => status.message,
            Err(kube::Error::Api(status)) if status.code == 422 => return None,
            Err(error) => panic!("{error}"),
        };
        let checks = message.split_once("violates PodSecurity").unwrap().1.split_once(": ").unwrap().1;
        Some(
            checks.split("), ").map(|check| check.split(" (").next().unwrap().replace("profiles", "profile")).collect(),
        )
    };
    RUNTIME.block_on(futures::stream::iter(pods).map(one).buffered(8).collect())
}

fn id(pod: &Value) -> String {
    format!("Pod/{}/{}", text(&pod["metadata"]["namespace"]), name(pod))
}

pub fn agree(plane: &Plane) {
    let namespace_of = |level: &str, version: &str| format!("{level}-{}", version.replace('.', "-"));
    let mut namespaces = BTreeMap::new();
    for (level, version) in
        ["baseline", "restricted"].into_iter().flat_map(|level| VERSIONS.map(|version| (level, version)))
    {
        let labels =
            json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        namespaces.insert(namespace_of(level, version), labels);
    }
    plane.api.create_all(namespaces.iter().map(|(name, labels)| labelled_namespace(name, labels.clone())));
    let roomy = |name: &str, os: &str| {
        merged(node(name, json!({"kubernetes.io/os": os}), &[]), &json!({"status": {"allocatable": {"pods": "9000"}}}))
    };
    plane.api.create_all([roomy("secured-linux", "linux"), roomy("secured-windows", "windows")]);

    let (mut generator, mut pods) = (Generator::new(24), Vec::new());
    for index in 0..sample(1150, 345) {
        let (pod, version) = (generator.secured_pod(&format!("p{index}")), generator.pick(&VERSIONS));
        pods.extend(["baseline", "restricted"].map(|level| in_namespace(&namespace_of(level, version), pod.clone())));
    }
    let answers = ask(plane, &pods);
    let (pods, answers): (Vec<Value>, Vec<BTreeSet<String>>) =
        pods.into_iter().zip(answers).filter_map(|(pod, answer)| Some((pod, answer?))).unzip();
    assert!(pods.len() >= 2 * sample(1000, 280), "only {} are valid", pods.len() / 2);

    let snapshot = plane.folder.write("snapshot.json", plane.berth(&["snapshot"], "").succeeded().stdout);
    let report = berth(&["check", "--from", &snapshot, "-f", "-", "-o", "json"], list(&pods).to_string()).json();
    let mut said: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for finding in findings(&report, "pod-refused") {
        let checks = text(&finding["message"]).split_once("\" (").unwrap().1.split_once("): ").unwrap().0;
        said.insert(text(&finding["object"]), checks.split(", ").map(str::to_owned).collect());
    }
    let mut mended = Vec::new();
    for ((pod, real), workload) in pods.iter().zip(&answers).zip(items(&report["workloads"])) {
        assert_eq!(said.get(&*id(pod)).cloned().unwrap_or_default(), *real, "{pod:#}");
        assert_eq!(workload["verdict"] == "invalid", !real.is_empty(), "{pod:#}\n{workload:#}");
        mended.extend(
            items(&workload["fixes"]).first().filter(|_| !real.is_empty()).and_then(|fix| fixed(pod.clone(), fix)),
        );
    }
    let seen: BTreeSet<&String> = answers.iter().flatten().collect();
    let admitted = answers.iter().filter(|checks| checks.is_empty()).count();
    assert!(
        seen.len() >= sample(15, 12) && admitted.min(mended.len()) > sample(600, 150),
        "{admitted} admitted, {} mended, {seen:?}",
        mended.len()
    );
    for (pod, answer) in mended.iter().zip(ask(plane, &mended)) {
        assert_eq!(answer, Some(BTreeSet::new()), "{pod:#}");
    }
}

#[test]
fn pod_security_agrees_with_the_api_server_on_1000_pods_at_both_levels() {
    agree(&Plane::start());
}
