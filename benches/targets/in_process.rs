//! What can be measured without a server.

use berth::index::Cluster;
use berth::manifest::Input;
use berth::place::{Policy, Rules, reference};
use berth::serve::{Verb, extender_answer};
use berth::source::dump;
use berth::source::store::Store;
use serde_json::{Value, json};

use crate::fleet::*;
use crate::measure::{Target, each, medians, multiple, speed_up, time, timed};
use crate::support::objects::*;
use crate::support::{items, merged};

/// Returns the seconds for each query, by the index and by the plain evaluator.
fn against_plain(node: impl Fn(usize) -> Value, spec: impl Fn(usize) -> Value) -> [f64; 2] {
    let ((cluster, nodes), pods) = (after_churn(NODES, node), pods(spec));
    assert!(pods.iter().step_by(30).all(|pod| indexed_best(&cluster, pod) == reference::best(pod, &nodes, TOP)));
    let mut shares = pods.chunks(QUERIES / 5).cycle();
    medians(
        5,
        [&mut || each(&pods, 20, |pod| indexed_best(&cluster, pod)), &mut || {
            each(shares.next().unwrap(), 1, |pod| reference::best(pod, &nodes, TOP))
        }],
    )
}

pub fn queries() {
    let tainted = |spec: fn(usize) -> String| {
        move |serial: usize| {
            let mut node = fleet_node(serial);
            node["spec"]["taints"].as_array_mut().unwrap().push(taint(&spec(serial)));
            node
        }
    };
    let tolerant = |number: usize| {
        let spec = ordinary_spec(number);
        merged(
            spec.clone(),
            &json!({"tolerations": ([items(&spec["tolerations"]), &[json!({"key": "own", "operator": "Exists"})]].concat())}),
        )
    };
    let numbered =
        |serial: usize| merged(fleet_node(serial), &json!({"metadata": {"labels": {"serial": serial.to_string()}}}));
    let above = |number: usize| {
        merged(ordinary_spec(number), &requiring(&[&[expression("serial", "Gt", &[&(number * 10).to_string()])]]))
    };
    let ordinary = against_plain(fleet_node, ordinary_spec);
    speed_up("Filter and top 10, against the plain evaluator", ordinary, Target::AtLeast(800.0));
    let cliff = |what: &str, [index, plain]: [f64; 2]| {
        if plain / index >= 100.0 {
            speed_up(&format!("Cliff: {what}"), [index, plain], Target::AtLeast(100.0));
        } else {
            multiple(
                &format!("Cliff: {what} ({:.0}x plain), against the ordinary query", plain / index),
                [index, ordinary[0]],
                time,
                Target::AtMost(2.0),
            );
        }
    };
    let hard = |serial| format!("own={serial}:NoSchedule");
    cliff("ties after churn", against_plain(fleet_node, |number| fleet_spec(number, 0)));
    cliff("30 preferred terms, half on racks", against_plain(fleet_node, |number| fleet_spec(number, 30)));
    cliff("a distinct hard taint on each node, tolerated", against_plain(tainted(hard), tolerant));
    cliff("the same, not tolerated", against_plain(tainted(hard), ordinary_spec));
    cliff(
        "a soft taint with a distinct key on each node",
        against_plain(tainted(|serial| format!("own-{serial}:PreferNoSchedule")), ordinary_spec),
    );
    cliff("`Gt` on distinct values", against_plain(numbered, above));
}

pub fn extender() {
    let (cluster, nodes) = after_churn(NODES, fleet_node);
    let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    let bodies: Vec<String> = (0..50)
        .map(|number| {
            format!(r#"{{"Pod":{},"Nodes":null,"NodeNames":{}}}"#, pod("p", ordinary_spec(number)), json!(names))
        })
        .collect();
    let state = Store::new(cluster, &[]).state();
    let answering = &mut || {
        each(&bodies, 10, |body| {
            extender_answer(Verb::Prioritize, body.as_bytes(), &state, &Policy::default()).unwrap()
        })
    };
    let parsing = &mut || each(&bodies, 10, |body| serde_json::from_str::<Value>(body).unwrap());
    multiple(
        "`/prioritize` of 5,000 names, against only parsing the body with serde_json",
        medians(9, [answering, parsing]),
        time,
        Target::AtMost(1.0),
    );
}

pub fn as_file(objects: impl Iterator<Item = Value>) -> Input {
    let lines: Vec<String> = objects.map(|object| object.to_string()).collect();
    Input::new("cluster.json", format!("{{\"kind\": \"List\", \"items\": [{}]}}", lines.join(",\n")))
}

pub fn time_loading(file: &Input) -> f64 {
    let file = file.clone();
    timed(|| load(file))
}

pub fn load(file: Input) -> Cluster {
    dump::load([Ok(file.into())], Rules::All, &mut |_, _| {}).unwrap()
}

pub fn scale() {
    let pods = pods(ordinary_spec);
    let [(large, large_nodes), (small, small_nodes)] = [10 * NODES, NODES].map(|count| after_churn(count, fleet_node));
    let query = |cluster: &Cluster| each(&pods, 5, |pod| indexed_best(cluster, pod));
    multiple(
        "50,000 nodes against 5,000: query",
        medians(9, [&mut || query(&large), &mut || query(&small)]),
        time,
        Target::AtMost(12.0),
    );

    // The dearest event: one node replaces another, alone in its batch, while a reader holds the old state.
    let newcomers: Vec<_> = (0..200).map(|index| (index, node_of_json(&fleet_node(1_000_000 + index)))).collect();
    let event = |cluster: &Cluster, nodes: &[berth::model::Node]| {
        each(&newcomers, 1, |(index, new)| {
            let mut next = cluster.clone();
            let mut edit = next.edit();
            edit.remove_node(&nodes[*index].name);
            edit.put_node(new.clone());
        })
    };
    multiple(
        "50,000 nodes against 5,000: event",
        medians(9, [&mut || event(&large, &large_nodes), &mut || event(&small, &small_nodes)]),
        time,
        Target::AtMost(12.0),
    );

    let [large, small] = [10 * NODES, NODES].map(|count| as_file((0..count).map(fleet_node)));
    multiple(
        "50,000 nodes against 5,000: load time",
        medians(7, [&mut || time_loading(&large), &mut || time_loading(&small)]),
        time,
        Target::AtMost(12.0),
    );
}
