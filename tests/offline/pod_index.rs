//! The index's pods and room against plain lists, and the short cuts of a what-if against the long way round.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth::index::{BySelector, Cluster, IndexedPod};
use berth::model::{Key, LabelSelector, Labels, Node, Owner, Pod};
use berth::place::{Fit, Rules};
use proptest::prelude::*;

use crate::support::generate::Generator;
use crate::support::in_process::{as_node, as_pod, feasible_names, with_empty_nodes, with_pods_known};
use crate::support::seeded;

fn keys<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<Key> {
    let mut keys: Vec<Key> = pods.map(|pod| pod.key()).collect();
    keys.sort();
    keys
}

fn owner(kind: &str, name: &str) -> Owner {
    Owner { kind: kind.into(), name: name.into() }
}

/// Gives `pod` one of two Jobs or one of two ReplicaSets, which are named after the Deployment `web`.
fn adopt(pod: &mut Pod, choice: u8) {
    let hash = format!("hash-{choice}");
    pod.owner = Some(if choice < 2 {
        owner("Job", &format!("job-{choice}"))
    } else {
        owner("ReplicaSet", &format!("web-{hash}"))
    });
    Arc::make_mut(&mut pod.labels).insert("pod-template-hash".into(), hash);
}

fn residents(cluster: &Cluster) -> impl Iterator<Item = &IndexedPod> {
    cluster.pods().by_controller().iter().flat_map(|(.., family)| cluster.pods().of_controller(family))
}

fn assert_agrees(cluster: &Cluster, nodes: &BTreeMap<String, Node>, pods: &BTreeMap<Key, Arc<Pod>>) {
    let index = cluster.pods();
    assert_eq!((index.len(), keys(index.iter())), (pods.len(), keys(pods.values())));
    assert!(pods.iter().all(|(key, pod)| index.get(key) == Some(pod)));
    assert_eq!(keys(index.pending()), keys(pods.values().filter(|pod| pod.node.is_none() && !pod.is_terminating)));
    for (workload, prefix) in [
        (owner("Job", "job-0"), "job-0"),
        (owner("ReplicaSet", "web-hash-2"), "web-hash-2"),
        (owner("Deployment", "web"), "web"),
    ] {
        let is_owned = |pod: &&Arc<Pod>| pod.owner.as_ref().is_some_and(|owner| owner.name.starts_with(prefix));
        let owned = || pods.values().filter(|pod| pod.namespace == "default").filter(is_owned);
        assert_eq!(keys(cluster.pods_of(&"default".into(), &workload).iter()), keys(owned()));
        let running = owned().filter(|pod| pod.node.is_some() && !pod.is_terminating).count();
        assert_eq!(cluster.running_pods_of(&"default".into(), &workload) as usize, running);
    }
    assert_eq!(keys(residents(cluster).map(|resident| &resident.pod)), keys(pods.values()));
    assert!(residents(cluster).all(|pod| pod.slot == cluster.slot_under(pod)));

    let on = |node: &Node| pods.values().filter(|pod| pod.node.as_ref() == Some(&node.name)).collect::<Vec<_>>();
    let slot = |node: &Node| cluster.nodes().slot_of(&node.name).unwrap();
    for node in nodes.values() {
        assert_eq!(keys(index.on_node(slot(node))), keys(on(node).into_iter()));
    }
    for resource in ["cpu", "pods", "nvidia.com/gpu"] {
        let free =
            |node: &Node| node.allocatable(resource) - on(node).iter().map(|pod| pod.demand.of(resource)).sum::<i64>();
        for amount in nodes.values().flat_map(|node| [free(node), free(node) + 1]).filter(|amount| *amount > 0) {
            let short = cluster.nodes().set_of(nodes.values().filter(|node| free(node) < amount).map(slot));
            assert_eq!(
                cluster.occupancy().short_of(resource, amount, cluster.nodes().all()),
                short,
                "{amount} {resource}"
            );
        }
    }
}

fn populated(generator: &mut Generator) -> Cluster {
    let mut cluster = with_empty_nodes(generator);
    for pod in generator.running_pods() {
        cluster.put_pod(Arc::new(as_pod(&pod)));
    }
    cluster
}

fn assert_same_answers(clusters: [&Cluster; 2], generator: &mut Generator) {
    for _ in 0..30 {
        let pod = Arc::new(as_pod(&generator.demanding_pod("p")));
        let [short_cut, long_way] = clusters.map(|cluster| {
            let fit = Fit::new(cluster, Arc::clone(&pod), Rules::All);
            let causes: Vec<_> = cluster.nodes().all().iter().map(|slot| fit.causes(cluster, slot)).collect();
            (feasible_names(cluster, &fit), fit.scheduler_message(cluster), causes)
        });
        assert_eq!(short_cut, long_way, "{pod:#?}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn events_keep_each_list_of_pods_and_the_room_right_and_leave_old_snapshots_alone(seed: u64) {
        let mut generator = Generator::new(seed);
        let (mut cluster, mut nodes, mut pods, mut history) = (with_pods_known(), BTreeMap::new(), BTreeMap::new(), Vec::new());
        for _ in 0..4 {
            for mut pod in generator.running_pods().iter().map(as_pod) {
                // Some come back as they were, but for a flag.
                if let Some(held) = pods.get(&pod.key()).filter(|_| generator.chance(30)) {
                    pod = Pod { is_terminating: true, ..Pod::clone(Arc::as_ref(held)) };
                } else {
                    if generator.chance(80) { adopt(&mut pod, generator.random.u8(..4)); }
                    pod.node = pod.node.filter(|_| generator.chance(90));
                }
                let pod = Arc::new(pod);
                if generator.chance(75) {
                    cluster.put_pod(Arc::clone(&pod));
                    pods.insert(pod.key(), pod);
                } else {
                    prop_assert_eq!(cluster.remove_pod(&pod.key()).map(|old| old.pod), pods.remove(&pod.key()));
                }
            }
            for node in generator.nodes().iter().map(as_node) {
                if generator.chance(70) {
                    cluster.edit().put_node(node.clone());
                    nodes.insert(node.name.to_string(), node);
                } else {
                    cluster.edit().remove_node(&node.name);
                    nodes.remove(node.name.as_str());
                }
            }
            history.push((cluster.clone(), nodes.clone(), pods.clone()));
        }
        for (cluster, nodes, pods) in history.iter() { assert_agrees(cluster, nodes, pods); }
    }

    #[test]
    fn selectors_are_found_from_the_labels_that_they_match_until_they_are_taken_out(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let tests = ["=a", "=b", "=a", "!=a", " in (a,b)", " in (a,a)", " in (b,c,d,e,f,g,h)", ""];
        let mut clause = || format!("k{}{}", random.u8(..3), tests[random.usize(..tests.len())]);
        let selectors: Vec<LabelSelector> = (0..60).map(|index| LabelSelector::parse(&(0..=index % 3).map(|_| clause()).collect::<Vec<_>>().join(",")).unwrap()).collect();
        let mut index = BySelector::default();
        selectors.iter().enumerate().for_each(|(position, selector)| index.update("home", selector, |list| list.push(position)));
        selectors.iter().enumerate().take(30).for_each(|(position, selector)| index.update("home", selector, |list| list.retain(|held| *held != position)));
        for choice in 0..27 {
            let value = |key: u32| ["a", "b"].get(choice / 3_usize.pow(key) % 3).map(|value| (format!("k{key}"), value.to_string()));
            let labels: Labels = (0..3).filter_map(value).collect();
            let mut found: Vec<usize> = index.candidates("home", &labels).copied().filter(|&position| selectors[position].matches(&labels)).collect();
            found.sort_unstable();
            prop_assert_eq!(found, (30..60).filter(|&position| selectors[position].matches(&labels)).collect::<Vec<_>>());
            prop_assert_eq!(index.candidates("elsewhere", &labels).count(), 0);
        }
    }

    #[test]
    fn a_view_without_some_nodes_answers_as_if_they_were_deleted(seed: u64) {
        let mut generator = Generator::new(seed);
        let mut cluster = populated(&mut generator);
        // Racks of two, so that some lose all their nodes.
        for slot in cluster.nodes().all().clone().iter() {
            let mut node = Node::clone(cluster.nodes().node(slot));
            node.labels.insert("rack".into(), (slot / 2).to_string());
            cluster.edit().put_node(node);
        }
        let gone = cluster.nodes().set_of(cluster.nodes().all().iter().filter(|_| generator.chance(20)));
        let mut deleted = cluster.clone();
        gone.iter().for_each(|slot| deleted.edit().remove_node(&cluster.nodes().node(slot).name));
        assert_same_answers([&cluster.without_nodes(&gone), &deleted], &mut generator);
    }

    #[test]
    fn terminated_and_unnamed_pods_count_as_ordinary_ones_do(seed: u64) {
        let mut generator = Generator::new(seed);
        let cluster = populated(&mut generator);
        let (mut short_cut, mut long_way) = (cluster.clone(), cluster.clone());
        for resident in residents(&cluster) {
            let pod = Pod::clone(resident);
            if resident.name.ends_with(['0', '1', '2', '3']) {
                short_cut.terminate(resident, resident.slot.into_iter());
                long_way.put_pod(Arc::new(Pod { is_terminating: true, ..pod }));
            } else if let Some(slot) = resident.slot.filter(|_| resident.name.ends_with('4')) {
                short_cut.put_unnamed_pod(&resident.pod, slot);
                long_way.put_pod(Arc::new(Pod { name: format!("{}-twin", pod.name).into(), ..pod }));
            }
        }
        assert_same_answers([&short_cut, &long_way], &mut generator);
    }
}
