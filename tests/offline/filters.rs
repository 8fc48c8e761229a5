//! Every filter and both scores against the plain reference, on the clusters that a large random one never resembles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth::index::{Cluster, Coverage};
use berth::kinds::{Kind, Object};
use berth::manifest::Tree;
use berth::model::{Labels, Name, Node, Pod};
use berth::place::{Fit, NodeInfo, Policy, Ranking, Rules, node_rules, reference};
use berth::simulate::{Batch, Order, PodRequest, start};
use serde_json::Value;

use crate::support::generate::{Generator, fixtures};
use crate::support::in_process::{as_pod, branch_of, feasible_names};
use crate::support::reference::Reference;
use crate::support::shapes::Shape;
use crate::support::text;

type Goes = fn(&Object) -> bool;

/// One cluster, held both ways.
struct Twins {
    index: Cluster,
    reference: Reference,
    generator: Generator,
    nodes: Vec<Value>,
    /// Its pods are steered by their volumes alone.
    has_storage: bool,
    /// How often each plugin was a node's only refusal, and under "" how often there was none.
    decided_by: BTreeMap<&'static str, usize>,
}

impl Twins {
    fn new(seed: u64, size: usize, shape: Shape) -> Self {
        let mut generator = Generator::sized(seed, size);
        let nodes = generator.shaped_nodes(shape);
        let pod_count = generator.random.usize(..=(3 * size).min(40));
        let others = [fixtures(), generator.volumes(), generator.tenants(pod_count)].concat();
        let mut twins = Self {
            index: Cluster::default(),
            reference: Reference::default(),
            generator,
            nodes: Vec::new(),
            has_storage: false,
            decided_by: BTreeMap::new(),
        };
        for &kind in Kind::ALL {
            twins.index.edit().cover(kind, Coverage::Listed);
        }
        twins.put(&nodes);
        twins.put(&others);
        twins.nodes = nodes;
        twins
    }

    fn with_storage(seed: u64, size: usize, shape: Shape) -> Self {
        let mut twins = Self { has_storage: true, ..Self::new(seed, size, shape) };
        let mut objects = [twins.generator.storage(), twins.generator.storage_tenants()].concat();
        // Watches deliver a pod, its claim and its volume in any order, and in separate batches.
        twins.generator.random.shuffle(&mut objects);
        for batch in objects.chunks(7) {
            twins.put(batch);
        }
        twins
    }

    fn put(&mut self, objects: &[Value]) {
        let mut edit = self.index.edit();
        for json in objects {
            let (kind, tree) = (Kind::named(text(&json["kind"])).unwrap(), Tree::from_json(json));
            let key = kind.key_of(&tree, "default");
            let mut object = kind.read(&key, &tree).unwrap().unwrap();
            if let Object::Pod(pod) = &mut object {
                Arc::make_mut(pod).is_terminating = self.generator.chance(15);
            }
            edit.set(kind, &key, Some(object.clone()));
            self.reference.objects.insert((kind, key), object);
        }
    }

    fn remove(&mut self, goes: impl Fn(&Object) -> bool) {
        let mut edit = self.index.edit();
        for ((kind, key), _) in self.reference.objects.extract_if(.., |_, object| goes(object)) {
            edit.set(kind, &key, None);
        }
    }

    fn next_pod(&mut self) -> Arc<Pod> {
        if self.has_storage {
            return Arc::new(as_pod(&self.generator.pod_with_volumes("p")));
        }
        let mut pod = as_pod(&self.generator.pod_for("p", &self.nodes));
        if self.generator.chance(5) {
            let name = format!("n{}", self.generator.random.usize(..=self.generator.size));
            Arc::make_mut(&mut pod.spec).steering.node_name = Some(name);
        }
        Arc::new(pod)
    }

    #[track_caller]
    fn assert_agree(&mut self, pods: usize, context: &str) {
        let nodes: Vec<Node> = self.reference.nodes().into_iter().cloned().collect();
        for _ in 0..pods {
            let pod = self.next_pod();
            self.assert_same_refusals(&Fit::new(&self.index, Arc::clone(&pod), Rules::All), context);

            let (index, limit) = (self.index.nodes(), self.generator.pick(&[1, 10, usize::MAX]));
            let feasible = node_rules::feasible(index, pod.steering());
            let count = feasible.len();
            let ranking = Ranking::new(index, feasible, pod.steering(), &Policy::default(), "", &Labels::new());
            let best =
                ranking.best(index, limit).into_iter().map(|(slot, score)| (index.node(slot).name.as_str(), score));
            assert_eq!((count, best.collect()), reference::best(pod.steering(), &nodes, limit), "{context}: {pod:#?}");
        }
    }

    #[track_caller]
    fn assert_same_refusals(&mut self, fit: &Fit, context: &str) {
        let (pod, mut passing) = (fit.pod(), Vec::new());
        for (name, expected) in self.reference.refusals(pod) {
            let causes = fit.causes(&self.index, self.index.nodes().slot_of(name).unwrap());
            let plugins: BTreeSet<&str> = causes.iter().map(|cause| cause.plugin()).collect();
            assert_eq!(plugins, expected, "{context}, on {name}: {pod:#?}");
            assert_eq!(fit.is_feasible(self.index.nodes().slot_of(name).unwrap()), expected.is_empty());
            if expected.is_empty() {
                passing.push(name);
            }
            if expected.len() <= 1 {
                *self.decided_by.entry(expected.first().unwrap_or(&"")).or_default() += 1;
            }
        }
        assert_eq!(feasible_names(&self.index, fit), passing, "{context}: {pod:#?}");
    }
}

#[test]
fn clusters_of_one_to_six_nodes_agree_with_the_reference() {
    let mut decided_by: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in 0..600 {
        let (size, shape) = (1 + seed as usize / 4 % 6, Shape::ALL[seed as usize % 4]);
        let mut twins = Twins::new(seed, size, shape);
        twins.assert_agree(15, &format!("seed {seed}"));
        for (plugin, count) in twins.decided_by {
            *decided_by.entry(plugin).or_default() += count;
        }
    }
    // Eleven plugins, and the nodes that none refuses.
    assert!(decided_by.len() == 12 && decided_by.values().all(|count| *count >= 20), "{decided_by:?}");
}

#[test]
fn storage_agrees_with_the_reference_as_each_kind_of_object_goes_and_comes_back() {
    let mut decided_by: BTreeMap<&str, usize> = BTreeMap::new();
    for (seed, size) in (0..240).map(|seed| 1 + seed / 4 % 6).chain([63, 64, 65, 130]).enumerate() {
        let mut twins = Twins::with_storage(seed as u64, size, Shape::ALL[seed % 4]);
        twins.assert_agree(10, &format!("seed {seed}"));
        let goes: Goes = twins.generator.pick(&[
            (|object| matches!(object, Object::PersistentVolume(_))) as Goes,
            |object| matches!(object, Object::PersistentVolumeClaim(_)),
            // The reference has no PersistentVolume controller, which would bind a claim whose class is gone.
            |object| matches!(object, Object::StorageClass(_) | Object::PersistentVolume(_)),
            |object| matches!(object, Object::CSINode(_)),
            |object| matches!(object, Object::VolumeAttachment(_)),
            |object| matches!(object, Object::Pod(_)),
            |object| matches!(object, Object::Node(_)),
        ]);
        twins.remove(goes);
        twins.assert_agree(4, &format!("seed {seed}, with a kind gone"));
        let objects = [twins.nodes.clone(), twins.generator.storage(), twins.generator.storage_tenants()].concat();
        twins.put(&objects);
        twins.assert_agree(4, &format!("seed {seed}, with other storage"));
        for (plugin, count) in twins.decided_by {
            *decided_by.entry(plugin).or_default() += count;
        }
    }
    assert!(["", "NodeVolumeLimits", "VolumeBinding"].iter().all(|plugin| decided_by[plugin] >= 500), "{decided_by:?}");
}

fn assert_agree_around(boundary: usize, rounds: u64, pods: usize) {
    for size in [boundary - 1, boundary, boundary + 1] {
        for (round, shape) in (0..rounds).flat_map(|round| Shape::ALL.map(|shape| (round, shape))) {
            let seed = size as u64 * 100 + round * 4 + shape as u64;
            Twins::new(seed, size, shape).assert_agree(pods, &format!("{size} nodes, {shape:?}, seed {seed}"));
        }
    }
}

#[test]
fn clusters_that_end_around_a_word_of_64_slots_agree_with_the_reference() {
    assert_agree_around(64, 4, 10);
    assert_agree_around(128, 2, 10);
}

#[test]
fn clusters_that_end_around_a_block_of_1024_slots_agree_with_the_reference() {
    assert_agree_around(1024, 1, 8);
    assert_agree_around(2048, 1, 3);
}

#[test]
fn clusters_that_end_around_the_4096_slots_that_are_scanned_at_once_agree_with_the_reference() {
    assert_agree_around(4096, 1, 2);
}

#[test]
fn churn_that_empties_a_set_and_fills_it_again_leaves_the_index_right() {
    let sizes = (0..72).map(|seed| [1, 2, 3, 4, 6, 65][seed / 4 % 6]).chain([1025; 4]);
    for (seed, size) in sizes.enumerate() {
        let mut twins = Twins::new(seed as u64, size, Shape::ALL[seed % 4]);
        let emptyings: [(&str, Goes); 5] = [
            ("tainted nodes", |object| matches!(object, Object::Node(node) if !node.taints.is_empty())),
            ("odd taint counts", |object| matches!(object, Object::Node(node) if node.taints.len() % 2 == 1)),
            (
                "zoned nodes",
                |object| matches!(object, Object::Node(node) if node.label(crate::support::objects::ZONE).is_some()),
            ),
            ("pods", |object| matches!(object, Object::Pod(_))),
            ("nodes", |object| matches!(object, Object::Node(_))),
        ];
        let pods = if size > 100 { 1 } else { 4 };
        for (what, goes) in emptyings {
            twins.remove(goes);
            twins.assert_agree(pods, &format!("seed {seed}, without {what}"));
            // The same names come back with other labels and taints, in the slots that were given up.
            let shape = twins.generator.pick(&Shape::ALL);
            twins.nodes = twins.generator.shaped_nodes(shape);
            let mut objects = [twins.nodes.clone(), twins.generator.tenants(size.min(20))].concat();
            twins.generator.random.shuffle(&mut objects);
            twins.put(&objects);
            twins.assert_agree(pods, &format!("seed {seed}, with {what} again"));
        }
    }
}

#[test]
fn each_replica_that_is_placed_leaves_the_filters_as_the_reference_has_them() {
    let mut placed = 0;
    for seed in 0..200 {
        let mut twins = Twins::new(seed, 1 + seed as usize / 4 % 6, Shape::ALL[seed as usize % 4]);
        for workload in 0..5 {
            let (pod, order) = (twins.next_pod(), twins.generator.pick(&[Order::Likely, Order::First, Order::Last]));
            let before = twins.index.clone();
            let name = |replica: usize| Name::from(format!("p{workload}-{replica}"));
            // Each batch repeats the one before it, and binds one more.
            for replica in 0..6 {
                let mut branch = branch_of(&before).in_order(order);
                let requests =
                    (0..=replica).map(|replica| PodRequest { name: Some(name(replica)), ..PodRequest::default() });
                let started = start(&mut branch, Batch::new(Arc::clone(&pod), requests.collect())).unwrap();
                let Some(slot) = started.members[replica].slot else { break };
                twins.index = branch.cluster().clone();
                let node = Some(twins.index.nodes().node(slot).name.clone());
                let bound = Pod { name: name(replica), node, ..Pod::clone(&pod) };
                twins.reference.objects.insert((Kind::Pod, bound.key()), Object::Pod(Arc::new(bound)));
                twins.assert_same_refusals(&started.fit, &format!("seed {seed}, replica {replica}"));
                placed += 1;
            }
        }
    }
    assert!(placed > 1000, "only {placed} replicas were placed");
}

#[test]
fn taking_pods_away_from_a_fit_and_adding_them_back_one_by_one_agrees_with_the_reference() {
    let mut opened = 0;
    for seed in 0..600 {
        let make = if seed < 400 { Twins::new } else { Twins::with_storage };
        let mut twins = make(seed, 1 + seed as usize / 4 % 4, Shape::ALL[seed as usize % 4]);
        let cluster = twins.index.clone();
        for _ in 0..6 {
            let mut fit = Fit::new(&cluster, twins.next_pod(), Rules::All);
            let (before, slot) = (fit.feasible().len(), twins.generator.random.u32(..cluster.nodes().len() as u32));
            let mut gone: Vec<&Arc<Pod>> =
                cluster.pods().on_node(slot).filter(|_| twins.generator.chance(80)).collect();
            let mut absent: Vec<&Pod> = gone.iter().map(|pod| &***pod).collect();
            fit.remove(NodeInfo::new(&cluster, slot).without(&absent), &absent);
            twins.remove(|object| matches!(object, Object::Pod(pod) if gone.contains(&pod)));
            twins.assert_same_refusals(&fit, &format!("seed {seed}, without {} pods", gone.len()));
            opened += usize::from(fit.feasible().len() > before);
            while let Some((pod, _)) = gone.pop().zip(absent.pop()) {
                fit.add(NodeInfo::new(&cluster, slot).without(&absent), pod);
                twins.index.put_pod(Arc::clone(pod));
                twins.reference.objects.insert((Kind::Pod, pod.key()), Object::Pod(Arc::clone(pod)));
                twins.assert_same_refusals(&fit, &format!("seed {seed}, with {} again", pod.name));
            }
        }
    }
    assert!(opened > 40, "only {opened} removals opened a node");
}
