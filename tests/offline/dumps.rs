//! A dump that has lost objects must never pass for a cluster with more room.

use berth::index::Cluster;
use berth::kinds::Kind;
use berth::manifest::Input;
use berth::place::Rules;
use berth::source::dump;
use serde_json::{Value, json};

use crate::support::berth::berth;
use crate::support::merged;
use crate::support::objects::*;
use crate::support::process::Folder;

fn load(text: &str) -> Result<Cluster, String> {
    dump::load([Ok(Input::new("dump", text.to_owned()).into())], Rules::All, &mut |_, _| {})
        .map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let error = load(text).map(|cluster| cluster.pods().len()).unwrap_err();
    assert!(error.starts_with("dump:") && error.contains(words), "{error}");
}

/// A node and three pods, with the fields and in the order that the API server gives them.
fn objects() -> Vec<Value> {
    let stored = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}});
    let mut objects = vec![merged(node("a", json!({}), &[]), &stored)];
    for name in ["p", "q", "r"] {
        objects.push(all(&[running(name, "a", cpu("1")), stored.clone(), json!({"status": {"phase": "Running"}})]));
    }
    objects
}

fn as_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn is_whole(cluster: &Cluster) -> bool {
    cluster.nodes().len() == 1 && cluster.occupancy().free("cpu", 0) == 1000
}

#[test]
fn a_list_or_snapshot_that_is_cut_at_any_byte_is_refused_or_has_lost_nothing() {
    let list = list(&objects());
    let snapshot = berth(&["snapshot", "--from", "-"], list.to_string()).succeeded().stdout;
    for text in [as_yaml(&list), serde_json::to_string_pretty(&list).unwrap(), snapshot] {
        assert!(is_whole(&load(&text).unwrap()));
        for end in 0..text.len() {
            assert!(load(&text[..end]).ok().is_none_or(|cluster| is_whole(&cluster)), "{}", &text[..end]);
        }
    }
}

#[test]
fn a_stream_of_documents_that_ends_inside_a_pod_is_refused() {
    let text = objects().iter().map(as_yaml).collect::<Vec<_>>().join("---\n");
    assert!(is_whole(&load(&text).unwrap()));
    for end in text.rfind("apiVersion").unwrap() + 1..text.rfind("phase").unwrap() {
        assert!(load(&text[..end]).is_err(), "{}", &text[..end]);
    }
}

#[test]
fn a_cut_list_is_refused_though_a_whole_one_follows_it() {
    let (whole, more) = (as_yaml(&list(&objects())), as_yaml(&list(&[running("s", "a", json!({}))])));
    let cut = &whole[..whole.rfind("- apiVersion").unwrap()];
    for between in ["", "---\n"] {
        assert_eq!(load(&format!("{whole}{between}{more}")).unwrap().pods().len(), 4);
        assert_refused(&format!("{cut}{between}{more}"), "cut short");
    }
}

#[test]
fn objects_joined_with_nothing_between_them_are_refused() {
    assert_refused(&objects().iter().map(as_yaml).collect::<String>(), "no `---` between them");
}

#[test]
fn a_page_of_a_list_needs_the_pages_after_it() {
    let objects = objects();
    let page = |items: &[Value], next: &str| json!({"kind": "PodList", "metadata": {"resourceVersion": "7", "continue": next}, "items": items});
    let first = format!("{}\n{}\n", objects[0], page(&objects[1..3], "token"));
    assert_refused(&first, "a later page is missing");
    let counted = merged(page(&objects[1..2], "token"), &json!({"metadata": {"remainingItemCount": 2}}));
    let with_last = |items: &[Value]| format!("{}\n{counted}\n{}", objects[0], page(items, ""));
    assert!(is_whole(&load(&with_last(&objects[2..])).unwrap()));
    assert_refused(&with_last(&objects[3..]), "a later page is missing");
    let unrelated = json!({"kind": "PodList", "metadata": {"resourceVersion": "8"}, "items": []});
    assert_refused(&format!("{first}{unrelated}"), "a later page is missing");
    assert!(is_whole(&load(&format!("{first}{}", page(&objects[3..], ""))).unwrap()));
}

#[test]
fn an_item_that_may_have_been_a_node_or_a_pod_is_refused_and_any_other_is_skipped() {
    let with = |item: Value| list(&[objects(), vec![item]].concat()).to_string();
    let (other_node, other_pod) = (node("b", json!({}), &[]), running("s", "a", cpu("1")));
    for (item, change, words) in [
        (&other_node, json!({"kind": "NODE"}), "did you mean Node?"),
        (&other_node, json!({"kind": "Machine"}), "did you mean Node?"),
        (&other_node, json!({"apiVersion": "core/v1"}), "use v1"),
        (&other_pod, json!({"kind": "Pods"}), "did you mean Pod?"),
        (&other_pod, json!({"spec": null}), "cut short or misspelt"),
        (&other_pod, json!({"spec": {"nodeName": null}, "status": {"phase": "Running"}}), "spec.nodeName"),
        (&other_pod, json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table"}), "only a part"),
        (&other_pod, json!({"kind": "Thing", "spec": null}), "may have been a Node or a Pod"),
        (&other_pod, json!({"kind": "Status", "message": "too many requests"}), "too many requests"),
    ] {
        assert_refused(&with(merged(item.clone(), &change)), words);
    }
    assert_refused(&with(json!("text")), "");
    for identity in
        [json!({"kind": "Service", "status": null}), json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node"})]
    {
        assert!(is_whole(&load(&with(merged(other_node.clone(), &identity))).unwrap()));
    }
}

#[test]
fn a_cluster_info_dump_is_read_around_its_logs_unless_it_ends_inside_a_namespace() {
    let objects = objects();
    let typed =
        |kind: &str, items: &[Value]| format!("{:#}\n", json!({"kind": kind, "apiVersion": "v1", "items": items}));
    let mark = |side: &str, pod: &str| format!("==== {side} logs for container app of pod default/{pod} ====\n");
    let mut sections = vec![typed("NodeList", &objects[..1]) + &typed("EventList", &[]), typed("ReplicaSetList", &[])];
    sections.push(typed("PodList", &objects[1..]) + &mark("START", "p") + "{\"kind\": \"Pod\", \"not: [closed\n");
    sections.push(mark("END", "p"));
    sections.extend(["q", "r"].map(|pod| mark("START", pod) + &mark("END", pod)));
    assert!(is_whole(&load(&sections.concat()).unwrap()));
    assert_refused(&(sections.concat() + &typed("EventList", &[])), "cut short");
    for end in 1..sections.len() {
        assert_refused(&sections[..end].concat(), "cut short");
    }
}

#[test]
fn an_empty_file_beside_a_whole_one_is_refused() {
    let folder = Folder::new();
    folder.write("nodes.json", objects()[0].to_string());
    folder.write("kustomization.yaml", "resources: [nodes.json]");
    let snapshot = || berth(&["snapshot", "--from", &folder.file("")], "");
    snapshot().succeeded();
    folder.write("pods.json", "");
    snapshot().refused(&["pods.json", "is empty"]);
}

#[test]
fn a_snapshot_says_which_fields_it_holds_and_a_copy_of_an_old_one_claims_no_more() {
    let objects = [objects(), vec![deployment("web", 1, json!({}))]].concat();
    let copy = |snapshot: &Value| berth(&["snapshot", "--from", "-"], snapshot.to_string()).succeeded().json();
    let new = copy(&list(&objects));
    let old = merged(new.clone(), &json!({"fields": null}));
    let revision = |snapshot: &Value| load(&snapshot.to_string()).unwrap().field_revision(Kind::Deployment);
    let latest = Kind::Deployment.info().field_revision;
    assert!(latest > 1);
    assert_eq!([&new, &copy(&new), &old, &copy(&old)].map(revision), [latest, latest, 1, 1]);
}
