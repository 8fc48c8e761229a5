//! `berth lint` against the real API server's strict validation.

use serde_json::{Value, json};

use crate::support::api::collection;
use crate::support::berth::berth;
use crate::support::generate::{Generator, fixtures};
use crate::support::objects::{deployment, list, pod};
use crate::support::plane::Plane;
use crate::support::refusal_cases::{classes, refusal_cases};
use crate::support::sample;
use crate::support::{items, name, until};

/// Every place in a pod spec's placement fields, as JSON pointers.
fn places(value: &Value, at: &str, found: &mut Vec<String>) {
    let is_ours =
        |key: &str| !matches!(key, "name" | "image" | "restartPolicy" | "volumes" | "runtimeClassName" | "hostIP");
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| is_ours(key)).map(|(key, child)| (key.replace('/', "~1"), child)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    for (step, child) in children {
        let place = format!("{at}/{step}");
        if !matches!(
            place.split('/').collect::<Vec<_>>()[1..],
            ["containers" | "initContainers"] | ["containers" | "initContainers", _]
        ) {
            found.push(place.clone());
        }
        places(child, &place, found);
    }
}

/// Makes one slip of the kinds that people make; many leave the spec valid.
fn slip(generator: &mut Generator, spec: &mut Value) -> String {
    let mut all = Vec::new();
    places(spec, "", &mut all);
    let place = generator.pick(&all);
    let (parent, key) = place.rsplit_once('/').unwrap();
    let old = spec.pointer(&place).unwrap().clone();
    let texts = [
        "",
        "Exists",
        "exists",
        "Equal",
        "In",
        "Gt",
        "NoExecute",
        "NoScheduled",
        "has space",
        "-1",
        "a/b/c",
        "UPPER.io/x",
        "5",
        "1.5",
        "500mb",
        "metadata.name",
        "Honor",
        "app",
        "version",
    ];
    let new = match (generator.random.u8(..10), &old) {
        (0..=5, Value::String(_)) => json!(generator.pick(&[&texts[..], &[&"x".repeat(64)]].concat())),
        (0..=5, Value::Number(_)) => json!(generator.pick(&[-1, 0, 1, 100, 101, 70_000])),
        (0..=2, Value::Array(items)) => json!([&items[..], &items[..]].concat()),
        (3..=5, Value::Array(_)) => json!([]),
        (0..=5, _) => json!({}),
        (6, _) => generator.pick(&[json!(true), json!(1), json!("text"), json!([]), json!({})]),
        (7, _)
            if !key.contains('~')
                && !parent.ends_with("requests")
                && !parent.ends_with("limits")
                && key != "ports"
                && !parent.contains("/ports") =>
        {
            if let Some(fields) = spec.pointer_mut(parent).unwrap().as_object_mut() {
                fields.insert(format!("{key}x"), old.clone());
            }
            Value::Null
        }
        _ => Value::Null,
    };
    let description = format!("{place}: {old} -> {new}");
    match (spec.pointer_mut(parent).unwrap(), new) {
        (Value::Object(fields), Value::Null) => drop(fields.remove(&key.replace("~1", "/"))),
        (_, new) => *spec.pointer_mut(&place).unwrap() = new,
    }
    description
}

#[test]
fn lint_refuses_what_the_api_server_refuses_and_nothing_else() {
    let plane = Plane::start();
    for object in &fixtures() {
        plane.api.create(object);
    }
    let mut generator = Generator::new(11);
    let case = |index: usize| {
        let mut pod = generator.demanding_pod(&format!("p{index}"));
        pod["metadata"]["namespace"] = "default".into();
        pod["spec"].as_object_mut().unwrap().remove("runtimeClassName");
        let description = slip(&mut generator, &mut pod["spec"]);
        if index.is_multiple_of(4) {
            let spec = pod["spec"].take();
            pod = deployment(&format!("p{index}"), 1, json!({}));
            pod["spec"]["template"]["spec"] = spec;
        }
        (pod, description)
    };
    let cases: Vec<(Value, String)> = (0..sample(3000, 900)).map(case).collect();
    let objects: Vec<Value> = cases.iter().map(|(object, _)| object.clone()).collect();
    let report = berth(&["lint", "-f", "-", "-o", "json"], list(&objects).to_string()).json();

    let (mut refused, mut wrong) = (0, Vec::new());
    for (object, description) in &cases {
        let theirs = plane
            .api
            .try_send("POST", &format!("{}?dryRun=All&fieldValidation=Strict", collection(object)), Some(object))
            .err();
        let id = format!("{}/default/{}", object["kind"].as_str().unwrap(), name(object));
        let ours = items(&report["findings"])
            .iter()
            .find(|finding| finding["severity"] == "error" && finding["object"] == id.as_str());
        refused += usize::from(theirs.is_some());
        if ours.is_some() != theirs.is_some() {
            let theirs = theirs.map(|error| error.to_string().chars().take(400).collect::<String>());
            wrong.push(format!(
                "{id} {description:.200}\n  berth {:?}\n  API server {theirs:?}",
                ours.map(|finding| &finding["message"])
            ));
        }
    }
    println!("{} of {} agree; the API server refused {refused}", cases.len() - wrong.len(), cases.len());
    assert!(wrong.is_empty(), "{}", wrong[..wrong.len().min(25)].join("\n"));
    assert!((cases.len() / 6..cases.len() * 5 / 6).contains(&refused));
}

#[test]
fn kubectl_and_the_api_server_refuse_the_cases_that_the_table_says_they_do() {
    let plane = Plane::start();
    plane.api.create_all([fixtures(), classes()].concat());
    let create = |object: &Value| plane.kubectl(&["create", "--dry-run=server", "-f", "-"], &object.to_string());
    let admitted = pod("p", json!({"priorityClassName": "high", "runtimeClassName": "bare"}));
    until("admission to see the classes", || create(&admitted).code == 0);
    for case in refusal_cases() {
        let refusal =
            [Some(&case.object), case.pod.as_ref()].into_iter().flatten().map(create).find(|own| own.code != 0);
        assert_eq!(refusal.is_some(), case.refused_field.is_some(), "{}: {refusal:?}", case.name);
    }
}
