//! The index, through random events, against the plain evaluator and against an index built afresh.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth::index::Cluster;
use berth::kinds::{Kind, Object};
use berth::model::{Key, Labels, Node, Operator, Requirement};
use berth::place::{Fit, Policy, Ranking, Rules, node_rules, reference};
use berth::simulate::{Batch, Order, PodRequest, start};
use proptest::prelude::*;
use serde_json::json;

use crate::support::generate::Generator;
use crate::support::in_process::{as_node, as_pod, branch_of, feasible_names, with_empty_nodes, with_pods_known};
use crate::support::objects::node;
use crate::support::seeded;

fn assert_agrees(cluster: &Cluster, nodes: &[Node], generator: &mut Generator) {
    let index = cluster.nodes();
    for _ in 0..6 {
        let mut steering = as_pod(&generator.steered_pod("p")).steering().clone();
        steering.node_name = generator.chance(5).then(|| format!("n{}", generator.random.u8(..)));
        let limit = generator.pick(&[0, 1, 10, usize::MAX]);
        let feasible = node_rules::feasible(index, &steering);
        let count = feasible.len();
        let ranking = Ranking::new(index, feasible, &steering, &Policy::default(), "", &Labels::new());
        let best = ranking.best(index, limit);
        assert!(best.iter().all(|(slot, score)| ranking.scores(*slot).total() == *score));
        let best = best.into_iter().map(|(slot, score)| (index.node(slot).name.as_str(), score)).collect();
        assert_eq!((count, best), reference::best(&steering, nodes, limit), "{steering:#?}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn node_events_keep_the_index_equal_to_the_plain_evaluator_and_leave_old_snapshots_alone(
        batches in prop::collection::vec((0_u8..100, prop::collection::vec(any::<u8>(), 1..200)), 1..8),
        seed: u64,
    ) {
        let mut generator = Generator::new(seed);
        let (mut cluster, mut nodes, mut history) = (Cluster::default(), BTreeMap::new(), Vec::new());
        for (deletions, numbers) in batches {
            let mut edit = cluster.edit();
            for name in numbers.into_iter().map(|number| format!("n{number}")) {
                if generator.chance(deletions) {
                    edit.remove_node(&name);
                    nodes.remove(&name);
                } else {
                    let node = as_node(&generator.node(&name));
                    edit.put_node(node.clone());
                    nodes.insert(name, node);
                }
            }
            drop(edit);
            history.push((cluster.clone(), nodes.values().cloned().collect::<Vec<_>>()));
        }
        for (cluster, nodes) in history.iter() { assert_agrees(cluster, nodes, &mut generator); }
    }

    #[test]
    fn any_history_of_pods_and_nodes_gives_the_answers_of_a_fresh_list(seed: u64) {
        let mut generator = Generator::new(seed);
        let (mut cluster, mut objects) = (with_pods_known(), BTreeMap::new());
        for _ in 0..4 {
            let nodes = generator.nodes().iter().map(as_node).map(|node| (Kind::Node, Key::new("", &node.name), Object::Node(Arc::new(node)))).collect::<Vec<_>>();
            let pods = generator.running_pods().iter().map(as_pod).map(|pod| (Kind::Pod, pod.key(), Object::Pod(Arc::new(pod)))).collect();
            let mut events = [nodes, pods].concat();
            generator.random.shuffle(&mut events);
            for (kind, key, object) in events {
                let object = generator.chance(70).then_some(object);
                cluster.edit().set(kind, &key, object.clone());
                objects.insert((kind, key), object);
            }
        }
        let mut fresh = with_pods_known();
        for ((kind, key), object) in objects { fresh.edit().set(kind, &key, object); }
        for _ in 0..20 {
            let pod = Arc::new(as_pod(&generator.demanding_pod("p")));
            let [lived, listed] = [&cluster, &fresh].map(|cluster| {
                let fit = Fit::new(cluster, Arc::clone(&pod), Rules::All);
                (feasible_names(cluster, &fit), fit.scheduler_message(cluster))
            });
            prop_assert_eq!(lived, listed);
        }
    }

    #[test]
    fn placing_a_replica_updates_the_filters_as_asking_again_would(seed: u64) {
        let mut generator = Generator::new(seed);
        let mut cluster = with_empty_nodes(&mut generator);
        for workload in 0..20 {
            let pod = Arc::new(as_pod(&generator.demanding_pod("p")));
            let mut branch = branch_of(&cluster).in_order(generator.pick(&[Order::Likely, Order::First]));
            let name = |replica: usize| replica.is_multiple_of(2).then(|| format!("p{workload}-{replica}").into());
            let requests = (0..15).map(|replica| PodRequest { name: name(replica), ..PodRequest::default() }).collect();
            let batch = Batch { watched: Some(cluster.nodes().all().clone()), ..Batch::new(Arc::clone(&pod), requests) };
            let (started, mut one_by_one) = (start(&mut branch, batch).unwrap(), branch_of(&cluster));
            for (position, member) in started.members.iter().enumerate() {
                let afresh = Fit::new(one_by_one.cluster(), Arc::clone(&pod), Rules::All).feasible();
                let kept = started.choices.iter().find(|(chosen, _)| *chosen == position).map(|(_, feasible)| feasible);
                prop_assert_eq!(kept, Some(&afresh).filter(|afresh| !afresh.is_empty()));
                let request = PodRequest { node: member.slot, ..member.request.clone() };
                start(&mut one_by_one, Batch::new(Arc::clone(&pod), vec![request])).unwrap();
            }
            prop_assert_eq!(started.fit.feasible(), Fit::new(branch.cluster(), Arc::clone(&pod), Rules::All).feasible());
            if workload % 5 == 0 {
                cluster = branch.cluster().clone();
            }
        }
    }

    #[test]
    fn a_count_that_is_called_order_free_is_the_same_in_random_orders(seed: u64) {
        let mut generator = Generator::new(seed);
        let cluster = with_empty_nodes(&mut generator);
        for _ in 0..20 {
            let pod = Arc::new(as_pod(&generator.demanding_pod("p")));
            if !berth::place::certainty::is_order_free(&cluster, &Fit::new(&cluster, Arc::clone(&pod), Rules::All), 25) {
                continue;
            }
            let mut count = || {
                let mut branch = branch_of(&cluster).in_order(Order::Shuffled(generator.random.u8(..)));
                let started = start(&mut branch, Batch::probe(Arc::clone(&pod), 25)).unwrap();
                started.members.iter().filter(|member| member.slot.is_some()).count()
            };
            let counts = [count(), count(), count()];
            prop_assert_eq!(counts, [counts[0]; 3], "{:#?}", pod);
        }
    }
}

#[test]
fn the_first_names_of_any_set_are_those_that_sorting_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    let named = |_| Node { name: format!("pool-{}-{:x}", random.u8(..20), random.u64(..)).into(), ..Node::default() };
    let cluster = Cluster::of_nodes((0..4500).map(named));
    let nodes = cluster.nodes();
    for (prefix, percent) in
        ["", "pool-1", "pool-9", "none"].into_iter().flat_map(|pool| [1, 3, 20, 100].map(|percent| (pool, percent)))
    {
        let mut slots: Vec<u32> =
            (0..4500).filter(|&slot| nodes.node(slot).name.starts_with(prefix) && random.u8(..100) < percent).collect();
        let set = nodes.set_of(slots.iter().copied());
        assert_eq!(set.iter().collect::<Vec<_>>(), slots);
        slots.sort_by_key(|&slot| &nodes.node(slot).name);
        for limit in [0, 1, 10, 100, usize::MAX] {
            assert_eq!(nodes.first_by_name(&set, limit), slots[..limit.min(slots.len())], "{prefix} {percent} {limit}");
        }
        for start in (0..4500).step_by(47).filter(|_| slots.len() >= 8) {
            let skipped = slots.partition_point(|&slot| (nodes.rank(slot) as usize) < start);
            let wanted: Vec<u32> = slots.iter().copied().cycle().skip(skipped).take(8).collect();
            assert_eq!(nodes.first_by_name_from(&set, start, 8), wanted, "{prefix} {percent} {start}");
        }
    }
}

#[test]
fn gt_and_lt_hold_on_many_distinct_values_as_they_change() {
    let numbered = |index: i64, value: i64| {
        as_node(&crate::support::objects::node(&format!("n{index}"), serde_json::json!({"n": value.to_string()}), &[]))
    };
    let mut nodes: Vec<Node> = (0..300).map(|index| numbered(index, index * 2)).collect();
    let mut cluster = Cluster::of_nodes(nodes.clone());
    for changed in [0, 150, 299] {
        for (operator, bound) in [Operator::Gt, Operator::Lt]
            .iter()
            .flat_map(|operator| (0..620).step_by(7).chain([i64::MAX]).map(move |bound| (operator, bound)))
        {
            let requirement = Requirement::new("n".into(), operator.clone(), vec![bound.to_string()]);
            let mut slots = cluster.nodes().all().clone();
            cluster.nodes().narrow(&requirement, &mut slots);
            assert_eq!(
                slots,
                cluster.nodes().set_of((0..300).filter(|&slot| requirement.matches(&nodes[slot as usize].labels))),
                "{requirement}"
            );
        }
        nodes[changed] = numbered(changed as i64, 333);
        cluster.edit().put_node(nodes[changed].clone());
    }
}

#[test]
fn slots_labels_and_taints_are_given_back() {
    let mut cluster = Cluster::default();
    for generation in 0..20 {
        let node = |index: usize| {
            let name = format!("n{generation}-{index}");
            let node = as_node(&crate::support::objects::node(
                &name,
                serde_json::json!({format!("only-{name}"): "1"}),
                &[&format!("t-{name}:NoSchedule")],
            ));
            (Key::new("", &name), Object::Node(Arc::new(node)))
        };
        cluster.edit().replace(Kind::Node, (0..100).map(node).collect());
    }
    let nodes = cluster.nodes();
    assert_eq!((nodes.all().iter().max(), nodes.label_keys().count()), (Some(99), 101));
    assert_eq!(
        (
            nodes.label("kubernetes.io/hostname").unwrap().value_count(),
            nodes.taint_keys(berth::model::Effect::NoSchedule).count()
        ),
        (100, 100)
    );
}

#[test]
fn an_edit_says_whether_anything_changed_so_that_revisions_move_only_then() {
    let read = |kind: Kind, json: serde_json::Value| {
        let tree = berth::manifest::Tree::from_json(&json);
        kind.read(&Key::new("", "x"), &tree).unwrap()
    };
    let problem = berth::model::Problem::invalid("spec", "odd");
    let unreadable = Some(Object::Unreadable(Arc::new(berth::kinds::Unreadable { node: None, problem })));
    let mut cluster = Cluster::default();
    for (kind, object) in [
        (Kind::Node, read(Kind::Node, crate::support::objects::node("x", serde_json::json!({}), &[]))),
        (Kind::Node, unreadable.clone()),
        (Kind::Node, None),
        (Kind::Namespace, read(Kind::Namespace, serde_json::json!({}))),
        (Kind::Namespace, None),
        (Kind::Pod, unreadable),
        (Kind::Pod, None),
    ] {
        let changes = [(); 2].map(|()| {
            let mut edit = cluster.edit();
            edit.set(kind, &Key::new("", "x"), object.clone());
            edit.has_changed()
        });
        assert_eq!(changes, [true, false], "{kind:?} {object:?}");
    }
    let changes = [(); 2].map(|()| {
        let mut edit = cluster.edit();
        edit.cover(Kind::Pod, berth::index::Coverage::Listed);
        edit.has_changed()
    });
    assert_eq!(changes, [true, false]);
}

#[test]
fn a_driver_is_limited_for_as_long_as_some_node_limits_it() {
    let mut cluster =
        Cluster::of_nodes(["a", "b"].map(|name| berth::model::Node { name: name.into(), ..Default::default() }));
    let driver = berth::kinds::NodeDriver { name: "disk".into(), limit: Some(1), topology_keys: Vec::new() };
    let limiting = Object::CSINode(Arc::new(berth::kinds::CsiNode { drivers: vec![driver] }));
    for (node, is_there, is_limited) in [("a", true, true), ("b", true, true), ("a", false, true), ("b", false, false)]
    {
        cluster.edit().set(Kind::CSINode, &Key::new("", node), is_there.then(|| limiting.clone()));
        assert_eq!(cluster.attachments().has_limits_for("disk"), is_limited);
    }
}

#[test]
fn the_table_of_names_follows_every_change_and_an_old_state_keeps_its_own() {
    let (mut cluster, mut random) = (Cluster::default(), fastrand::Rng::with_seed(1));
    let (names, mut states) =
        (Vec::from_iter((0..70).map(|index| "n".repeat(index % 40) + &index.to_string())), Vec::new());
    for _ in 0..400 {
        let name = &names[random.usize(..names.len())];
        if random.bool() {
            cluster.edit().put_node(as_node(&node(name, json!({}), &[])));
        } else {
            cluster.edit().remove_node(name);
        }
        cluster.nodes().names();
        states.push(cluster.clone());
    }
    for nodes in states.iter().map(Cluster::nodes) {
        for name in &names {
            assert_eq!(nodes.names().slot_of(name), nodes.slot_of(name));
            assert!(nodes.slot_of(name).is_none_or(|slot| nodes.names().name(slot) == name.as_bytes()));
        }
    }
}
