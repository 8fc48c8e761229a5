//! Installs and upgrades, each checked and then applied with the real controllers.

mod cluster;
mod releases;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::releases::*;
use crate::support::api::{Api, path};
use crate::support::berth::findings;
use crate::support::generate::Generator;
use crate::support::kubelet::Kubelets;
use crate::support::plane::{Plane, WORKLOAD_CONTROLLERS};
use crate::support::sample;
use crate::support::text_if_any;
use crate::support::{items, name, text, until};

/// More would fill the quotas.
const MOST_INSTALLED: usize = 8;
/// How long a rollout must stand still to count as stuck; and how long, if that is not what Berth said.
const STUCK_AFTER: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(40)];

/// How far a workload has come.
#[derive(Debug, PartialEq)]
struct Progress {
    is_complete: bool,
    ready: u64,
}

struct Run {
    plane: Plane,
    checked: usize,
    harmful: usize,
    unknown: usize,
    wrong: Vec<String>,
}

#[test]
fn no_verdict_is_wrong_on_a_cluster_as_people_run_one() {
    let plane = Plane::start_with(&["--enable-admission-plugins=ExtendedResourceToleration"]);
    for object in cluster::objects() {
        plane.api.create(&object);
    }
    let controllers =
        format!("{WORKLOAD_CONTROLLERS},resourcequota,horizontalpodautoscaling,persistentvolume-binder,attachdetach");
    let running = (
        plane.scheduler(&json!({"podInitialBackoffSeconds": 1, "podMaxBackoffSeconds": 1}), &[]),
        plane.controllers(
            &controllers,
            // A quota that has counted a pod which was never made is right again only after a full count.
            &[
                "--horizontal-pod-autoscaler-sync-period=1s",
                "--pvclaimbinder-sync-period=1s",
                "--resource-quota-sync-period=20s",
            ],
        ),
        Kubelets::with_disks(&plane.api),
    );
    let mut run = Run { plane, checked: 0, harmful: 0, unknown: 0, wrong: Vec::new() };
    let (mut generator, mut installed) = (Generator::new(14), Vec::new());
    for round in 0..sample(42, 12) {
        let install = sound_install(&mut generator, round % SOUND_INSTALLS, &format!("app-{round}"));
        installed.extend(run.deploy(install, true));

        let which = round % (HARMFUL_INSTALLS + HARMFUL_UPGRADES);
        let slip = match which.checked_sub(HARMFUL_INSTALLS) {
            None => run.deploy(harmful_install(which, &format!("slip-{round}")), true),
            Some(which) => {
                let [install, upgrade] = harmful_upgrade(which, &format!("slip-{round}"));
                run.deploy(install, true).and_then(|_| run.deploy(upgrade, false))
            }
        };
        if let Some(release) = slip {
            uninstall(&run.plane.api, &release);
        }

        let chosen = generator.random.usize(..installed.len());
        if round % 2 == 0
            && let Some(upgrade) = sound_upgrade(&mut generator, &installed[chosen])
        {
            installed.remove(chosen);
            installed.extend(run.deploy(upgrade, false));
        }
        if installed.len() > MOST_INSTALLED {
            uninstall(&run.plane.api, &installed.remove(0));
        }
    }
    drop(running);
    let Run { checked, harmful, unknown, wrong, .. } = &run;
    println!("production: {checked} checked, {harmful} harmful, {unknown} unknown, {} wrong", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(*checked >= sample(100, 25) && harmful * 3 >= *checked && unknown * 50 <= *checked);
}

impl Run {
    /// Checks the release and applies it. Returns it if it runs, and else takes it out again.
    fn deploy(&mut self, release: Release, is_install: bool) -> Option<Release> {
        let api = &self.plane.api;
        until("the counts to catch up", || is_at_rest(api));
        let output = self.plane.berth(&["check", "-f", "-"], release.manifest());
        let report = output.json();
        let workload = &report["workloads"][0];
        let (replicas, placeable) = (workload["replicas"].as_u64().unwrap(), workload["placeable"].as_u64().unwrap());
        let will_run = workload["verdict"] == "fits"
            && findings(&report, "rollout-stalls").iter().all(|stall| stall["severity"] != "error");
        assert_eq!(output.code == 0, will_run || workload["verdict"] == "unknown", "{report}");
        // In an upgrade that stops halfway, old pods are among those that are Ready.
        let agrees =
            |real: &Progress| real.is_complete == will_run && (real.ready == placeable || !(is_install || will_run));

        self.plane.kubectl(&["apply", "-f", "-"], &release.manifest()).succeeded();
        let (mut real, mut since) = (progress(api, &release), Instant::now());
        while !(real.is_complete && agrees(&real)) && since.elapsed() < STUCK_AFTER[usize::from(!agrees(&real))] {
            std::thread::sleep(Duration::from_millis(100));
            let now = progress(api, &release);
            if now != real {
                (real, since) = (now, Instant::now());
            }
        }
        self.checked += 1;
        self.harmful += usize::from(!real.is_complete);
        if workload["verdict"] == "unknown" {
            self.unknown += 1;
        } else if !agrees(&real) {
            self.wrong.push(format!(
                "{}\n  really {real:?}\n  Berth: {} {placeable}/{replicas} {}",
                release.workload, workload["verdict"], report["findings"]
            ));
        }
        if !real.is_complete {
            uninstall(api, &release);
        }
        real.is_complete.then_some(release)
    }
}

/// As `kubectl rollout status` has it, and with no fewer replicas than an autoscaler will ask for.
fn progress(api: &Api, release: &Release) -> Progress {
    let object = api.get(&path(&release.workload));
    let count = |field: &str| object["status"][field].as_u64().unwrap_or(0);
    let least = release.others.iter().filter_map(|other| other["spec"]["minReplicas"].as_u64()).max().unwrap_or(1);
    let (wanted, ready, counts) = match text(&object["kind"]) {
        "Job" => {
            return Progress { is_complete: object["spec"]["parallelism"] == count("ready"), ready: count("ready") };
        }
        "DaemonSet" => (
            count("desiredNumberScheduled"),
            count("numberReady"),
            ["updatedNumberScheduled", "currentNumberScheduled"],
        ),
        _ => (object["spec"]["replicas"].as_u64().unwrap(), count("readyReplicas"), ["updatedReplicas", "replicas"]),
    };
    let is_current = object["metadata"]["generation"] == count("observedGeneration");
    Progress {
        is_complete: is_current && wanted >= least && ready == wanted && counts.map(count) == [wanted; 2],
        ready,
    }
}

fn uninstall(api: &Api, release: &Release) {
    let (namespace, app) = (release.namespace(), name(&release.workload));
    for object in [&release.workload].into_iter().chain(&release.others) {
        api.try_send("DELETE", &path(object), Some(&json!({"propagationPolicy": "Background"}))).unwrap();
    }
    // No garbage collector runs, and a controller may yet make a pod from its cache.
    let mut empty_since = Instant::now();
    until("the release to be gone", || {
        for (root, kind) in [("apis/apps/v1", "replicasets"), ("api/v1", "pods"), ("api/v1", "persistentvolumeclaims")]
        {
            let own = format!("/{root}/namespaces/{namespace}/{kind}?labelSelector=app%3D{app}");
            if !items(&api.get(&own)["items"]).is_empty() {
                api.delete_all(&own);
                empty_since = Instant::now();
            }
        }
        empty_since.elapsed() > Duration::from_millis(400)
    });
    // A local disk is wiped, and offered again.
    for volume in items(&api.get("/api/v1/persistentvolumes")["items"]) {
        if volume["spec"]["storageClassName"] == "local"
            && text_if_any(&volume["spec"]["claimRef"]["name"]).starts_with(&format!("data-{app}-"))
        {
            api.try_send(
                "PATCH",
                &format!("/api/v1/persistentvolumes/{}", name(volume)),
                Some(&json!({"spec": {"claimRef": null}})),
            )
            .unwrap();
        }
    }
}

/// Whether the quotas, the volumes and their attachments show what is really there.
fn is_at_rest(api: &Api) -> bool {
    let list = |path: &str| items(&api.get(path)["items"]).to_vec();
    let (pods, claims) = (api.pods(), list("/api/v1/persistentvolumeclaims"));
    let is_counted = |quota: &Value| {
        let held = |objects: &[Value]| {
            objects
                .iter()
                .filter(|own| own["metadata"]["namespace"] == quota["metadata"]["namespace"])
                .count()
                .to_string()
        };
        let used = &quota["status"]["used"];
        used["pods"] == held(&pods)
            && (used["persistentvolumeclaims"].is_null() || used["persistentvolumeclaims"] == held(&claims))
    };
    let unavailable =
        list("/api/v1/persistentvolumes").iter().filter(|volume| volume["status"]["phase"] != "Available").count();
    list("/api/v1/resourcequotas").iter().all(is_counted)
        && unavailable == claims.len()
        && list("/apis/storage.k8s.io/v1/volumeattachments").len() == claims.len()
}
