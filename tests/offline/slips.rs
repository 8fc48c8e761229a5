//! Slips in selectors and tolerations, and the fixes that must and must not be offered for them.

use serde_json::{Value, json};

use crate::support::berth::*;
use crate::support::objects::*;
use crate::support::{fixed, items, merged, text};

const POOLS: [&str; 6] = ["general", "spot", "gpu", "batch", "highmem", "ingress"];

/// A letter is dropped, added, changed, or swapped with the next.
fn slip(word: &str, random: &mut fastrand::Rng) -> String {
    let (mut letters, at) = (Vec::from_iter(word.chars()), random.usize(..word.len()));
    match random.u8(..4) {
        0 if word.len() > 1 => _ = letters.remove(at),
        1 => letters[at] = random.lowercase(),
        2 if at > 0 => letters.swap(at - 1, at),
        _ => letters.insert(at, random.lowercase()),
    }
    String::from_iter(letters)
}

fn cluster() -> Vec<Value> {
    let member = |(index, pool): (usize, &str)| {
        let taint = format!("dedicated={pool}:NoSchedule");
        let taints = Vec::from_iter((index % POOLS.len() >= 2).then_some(taint.as_str()));
        node(&format!("n{index}"), json!({"pool": pool, ZONE: format!("zone-{}", index / POOLS.len())}), &taints)
    };
    POOLS
        .into_iter()
        .cycle()
        .take(2 * POOLS.len())
        .enumerate()
        .map(member)
        .chain([running("other", "n0", json!({}))])
        .collect()
}

/// `words` are the key and the value of a label, and then of a taint.
fn spec(words: &[String; 4], is_affinity: bool, is_tainted: bool) -> Value {
    let selecting = if is_affinity {
        requiring(&[&[expression(&words[0], "In", &[&words[1]])]])
    } else {
        json!({"nodeSelector": {&words[0]: words[1]}})
    };
    let toleration = json!({"key": words[2], "operator": "Equal", "value": words[3], "effect": "NoSchedule"});
    merged(selecting, &json!({"tolerations": is_tainted.then_some([toleration])}))
}

#[test]
fn the_first_fix_for_a_slip_of_one_or_two_letters_is_its_correction() {
    let (mut random, mut cases) = (fastrand::Rng::with_seed(1), Vec::new());
    while cases.len() < 1200 {
        let pool = random.usize(..POOLS.len());
        let right = ["pool", POOLS[pool], "dedicated", POOLS[pool]].map(str::to_owned);
        let (mut wrong, at) = (right.clone(), random.usize(..if pool >= 2 { 4 } else { 2 }));
        for _ in 0..=cases.len() % 2 {
            wrong[at] = slip(&wrong[at], &mut random);
        }
        let (name, is_affinity) = (format!("case-{}", cases.len()), random.bool());
        if wrong != right && !POOLS.contains(&wrong[at].as_str()) {
            cases.push([wrong, right].map(|words| deployment(&name, 1, spec(&words, is_affinity, pool >= 2))));
        }
    }
    let report = check(&cluster(), &Vec::from_iter(cases.iter().map(|[wrong, _]| wrong.clone()))).json();
    let mut misses = Vec::new();
    for ([wrong, right], row) in cases.iter().zip(items(&report["workloads"])) {
        if items(&row["fixes"]).first().and_then(|fix| fixed(wrong.clone(), fix)).as_ref() != Some(right) {
            misses.push(format!("{}: {}", wrong["spec"]["template"]["spec"], row["fixes"][0]["summary"]));
        }
        assert!(!row["fixes"].to_string().contains("kubectl label"), "{row}");
    }
    println!("of {} slips, {} do not get their correction first", cases.len(), misses.len());
    assert!(misses.len() * 50 <= cases.len(), "{}", misses.join("\n"));
}

#[test]
fn short_words_are_corrected_too_and_a_word_that_may_be_meant_is_only_a_guess() {
    let nodes = ["db", "general", "gpu", "spot"]
        .map(|pool| node(pool, json!({"pool": pool, "kubernetes.io/arch": "amd64"}), &[]));
    let first_fix = |key: &str, value: &str| {
        check(&nodes, &[pod("p", json!({"nodeSelector": {key: value}}))]).json()["workloads"][0]["fixes"][0].take()
    };
    for (key, value, meant) in [
        ("pool", "spt", "spot"),
        ("pool", "gpus", "gpu"),
        ("pool", "gup", "gpu"),
        ("pool", "dbs", "db"),
        ("pool", "genrl", "general"),
        ("pol", "spot", "spot"),
    ] {
        let fix = first_fix(key, value);
        assert_eq!(
            (&fix["patch"]["spec"]["nodeSelector"]["pool"], &fix["isCorrection"], &fix["caution"]),
            (&json!(meant), &json!(true), &Value::Null)
        );
        assert_eq!(fix["target"], json!({"kind": "Pod", "namespace": "default", "name": "p"}));
    }
    assert_mentions(text(&first_fix("kubernetes.io/arch", "arm64")["caution"]), &["only the closest"]);
}

#[test]
fn a_toleration_for_another_dedicated_pool_is_no_near_miss() {
    let cluster = [node("a", json!({}), &[]), node("b", json!({}), &["dedicated=db:NoSchedule"])];
    for (value, warnings) in [("ingress", 0), ("dbs", 1), ("true", 1)] {
        let spec = json!({"tolerations": [{"key": "dedicated", "value": value, "effect": "NoSchedule"}]});
        assert_eq!(
            findings(&check(&cluster, &[pod("p", spec)]).json(), "near-miss-toleration").len(),
            warnings,
            "{value}"
        );
    }
}

#[test]
fn no_fix_takes_a_label_from_a_node_whose_pods_need_it_or_moves_it_to_another_pool() {
    let relabels = |key: &str, tenant: Value| {
        let cluster = [node("a", json!({key: "search"}), &[]), running("tenant", "a", tenant)];
        let report = check(&cluster, &[pod("p", json!({"nodeSelector": {key: "checkout"}}))]).json();
        report["workloads"][0]["fixes"].to_string().contains("kubectl label")
    };
    assert!(relabels("team", json!({})));
    assert!(!relabels("team", json!({"nodeSelector": {"team": "search"}})));
    assert!(!relabels("pool", json!({})));
}

#[test]
fn no_fix_writes_a_slip_into_a_node_pool() {
    let pool_fixes = |team: &str| {
        let pool = crate::support::pools::node_pool("main", &[expression("team", "In", &["search"])], &[]);
        let report =
            check(&[two_zones(), vec![pool]].concat(), &[pod("p", json!({"nodeSelector": {"team": team}}))]).json();
        let fixes = report["workloads"][0]["scaleUp"]["fixes"].to_string();
        (fixes.contains("patch nodepool"), fixes.contains("correct nodeSelector"))
    };
    assert_eq!(["checkout", "serach"].map(pool_fixes), [(true, false), (false, true)]);
}

#[test]
fn abbreviations_units_and_the_names_of_other_things_are_corrected_before_anything_is_given_up() {
    let labels = json!({"env": "production", "disktype": "ssd", ZONE: "a"});
    let gpus = json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "uploads", "namespace": "default"},
"spec": {"volumeName": "disk", "accessModes": ["ReadWriteMany"]}, "status": {"phase": "Bound"}});
    let claim = merged(claim, &json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}));
    let volume =
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"nfs": {}}});
    let neighbour = merged(running("cache", "a", json!({})), &json!({"metadata": {"labels": {"app": "cache"}}}));
    let cluster = [merged(node("a", labels, &[]), &gpus), neighbour, claim, volume];
    let asking = |amounts: Value| json!({"containers": [container(json!({"resources": {"limits": amounts}}))]});
    let near = |app: &str, key: &str| json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}});
    for (spec, summary) in [
        (json!({"nodeSelector": {"env": "prd"}}), "correct nodeSelector to env=\"production\""),
        (json!({"nodeSelector": {"env": "prod"}}), "correct nodeSelector to env=\"production\""),
        (json!({"nodeSelector": {"disk": "ssd"}}), "correct nodeSelector to disktype=\"ssd\""),
        (json!({"nodeSelector": {"env": "staging"}}), "change nodeSelector to env=\"production\""),
        (asking(json!({"nvidia.com/gpus": 1})), "correct the resource nvidia.com/gpus to nvidia.com/gpu"),
        (asking(json!({"cpu": 500})), "correct cpu 500 to 500m"),
        (asking(json!({"memory": "512Gi"})), "correct memory 512Gi to 512Mi"),
        (near("cahce", ZONE), "correct pod affinity to app=\"cache\""),
        (near("cache", "topology.kubernetes.io/zones"), "correct topologyKey to topology.kubernetes.io/zone"),
        (
            json!({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "upload"}}]}),
            "correct claimName to uploads",
        ),
    ] {
        let waiting = pod("p", spec);
        for report in [
            check(&cluster, std::slice::from_ref(&waiting)).json(),
            on(&[&cluster[..], &[waiting]].concat(), &["explain"], "").json(),
        ] {
            let fixes = &report["workloads"][0]["fixes"];
            assert!(
                fixes[0]["summary"] == summary
                    && (summary.starts_with("change") || !fixes.to_string().contains("kubectl label")),
                "{summary}: {fixes}"
            );
        }
    }
}

#[test]
fn no_fix_takes_a_label_that_a_cron_job_needs() {
    let nodes = [
        node("a", json!({"disk": "ssd"}), &[]),
        node("b", json!({"disk": "hdd"}), &["node.kubernetes.io/not-ready:NoSchedule"]),
    ];
    let nightly = workload("CronJob", "nightly", 1, json!({"nodeSelector": {"disk": "ssd"}}));
    let relabels = |others: &[Value]| {
        check(&[&nodes, others].concat(), &[pod("p", json!({"nodeSelector": {"disk": "hdd"}}))])
            .stdout
            .contains("kubectl label")
    };
    assert_eq!([relabels(&[]), relabels(&[nightly])], [true, false]);
}
