//! Pods and domains found through the index, and counted through a branch's journal, against looking at all afresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth::index::{Cluster, IndexedPod, Slot};
use berth::model::{AffinityTerm, Key, Pod};
use berth::place::{AffinityCause, Cause, Fit, FitCache, Rules};
use proptest::prelude::*;

use crate::support::generate::Generator;
use crate::support::in_process::{as_node, as_pod, branch_of, feasible_names, with_empty_nodes};
use crate::support::objects::ZONE;
use crate::support::seeded;

/// Enough for a term to match more pods than are counted afresh each time.
const ROUNDS_OF_PODS: usize = 25;

/// Pods that each have labels of their own, as a StatefulSet's do.
fn newcomers(generator: &mut Generator) -> Vec<Pod> {
    let mut pods: Vec<Pod> = generator.running_pods().iter().map(as_pod).collect();
    for pod in &mut pods {
        pod.name = format!("pod-{}", generator.random.u64(..)).into();
        Arc::make_mut(&mut pod.labels).insert("name".into(), pod.name.to_string());
    }
    pods
}

fn keys_of(cluster: &Cluster) -> Vec<Key> {
    cluster.pods().iter().map(|pod| pod.key()).collect()
}

/// The nodes that share a value of the term's topology key with one of `hosts`.
fn around(cluster: &Cluster, term: &AffinityTerm, hosts: impl Iterator<Item = Slot>) -> BTreeSet<Slot> {
    let value = |slot: Slot| cluster.nodes().node(slot).label(&term.topology_key);
    let values: BTreeSet<&str> = hosts.filter_map(value).collect();
    cluster.nodes().all().iter().filter(|&slot| value(slot).is_some_and(|own| values.contains(own))).collect()
}

/// The nodes that anti-affinity closes to `pod`, whether its own or that of others.
fn kept_from(cluster: &Cluster, pod: &Pod) -> BTreeSet<Slot> {
    let reaches = |term: &AffinityTerm, holder: &Pod, other: &Pod| {
        term.reaches(&holder.namespace, &other.namespace, &cluster.catalog().namespace_labels(&other.namespace))
    };
    let mut closed = BTreeSet::new();
    for other in cluster.pods().iter() {
        let own = pod.spec.anti_affinity.iter().filter(|term| {
            let reaches_all = term.reaches(&pod.namespace, &other.namespace, &Default::default());
            term.selects(&other.labels) && (reaches_all || reaches(term, pod, other))
        });
        let theirs =
            other.spec.anti_affinity.iter().filter(|term| term.selects(&pod.labels) && reaches(term, other, pod));
        own.chain(theirs).for_each(|term| closed.extend(around(cluster, term, cluster.slot_under(other).into_iter())));
    }
    closed
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn anti_affinity_closes_the_same_nodes_as_a_look_at_every_pod_while_pods_and_nodes_come_and_go(seed: u64) {
        let mut generator = Generator::new(seed);
        let mut cluster = with_empty_nodes(&mut generator);
        for share_that_goes in [0, 60, 100, 90] {
            for pod in newcomers(&mut generator) { drop(cluster.put_pod(Arc::new(pod))); }
            keys_of(&cluster).iter().filter(|_| generator.chance(share_that_goes)).for_each(|key| drop(cluster.remove_pod(key)));
            generator.nodes().iter().take(5).for_each(|node| cluster.edit().put_node(as_node(node)));
            for _ in 0..40 {
                let pod = Arc::new(as_pod(&generator.demanding_pod("p")));
                let fit = Fit::new(&cluster, Arc::clone(&pod), Rules::All);
                let is_apart = |cause: &Cause| matches!(cause, Cause::InterPodAffinity(AffinityCause::AntiAffinity(_)) | Cause::InterPodAffinity(AffinityCause::Existing));
                let closed = cluster.nodes().all().iter().filter(|&slot| fit.causes(&cluster, slot).iter().any(is_apart));
                prop_assert_eq!(closed.collect::<BTreeSet<_>>(), kept_from(&cluster, &pod), "{:#?}", pod);
            }
        }
    }

    #[test]
    fn the_numbers_of_a_labels_values_follow_each_node_that_comes_or_goes(seed: u64) {
        let mut generator = Generator::new(seed);
        let mut cluster = Cluster::default();
        for node in (0..3).flat_map(|_| generator.nodes()).collect::<Vec<_>>().iter().map(as_node) {
            if generator.chance(60) { cluster.edit().put_node(node) } else { cluster.edit().remove_node(&node.name) }
            let nodes = cluster.nodes();
            let Some(numbered) = nodes.label(ZONE).map(|column| column.numbered()) else { continue };
            for slot in nodes.all().iter() {
                let number = numbered.by_slot.get(slot as usize).copied().flatten();
                let peers = number.map(|number| Vec::from_iter(numbered.postings[number as usize].iter()));
                prop_assert_eq!(peers, nodes.node(slot).label(ZONE).map(|zone| nodes.with_label(ZONE, zone).iter().collect()));
            }
        }
    }

    #[test]
    fn counts_that_a_branch_caches_stay_those_of_a_fresh_fit(seed: u64) {
        let mut generator = Generator::new(seed);
        let mut cluster = with_empty_nodes(&mut generator);
        (0..ROUNDS_OF_PODS).flat_map(|_| newcomers(&mut generator)).for_each(|pod| drop(cluster.put_pod(Arc::new(pod))));
        let asked: Vec<Arc<Pod>> = (0..30).map(|_| Arc::new(as_pod(&generator.demanding_pod("p")))).collect();
        let (mut branch, mut untouched) = (branch_of(&cluster), keys_of(&cluster));
        for _ in 0..6 {
            for pod in &asked {
                let fits = [branch.fit(Arc::clone(pod)), Fit::new(branch.cluster(), Arc::clone(pod), Rules::All)];
                let cluster = branch.cluster();
                let [cached, fresh] = fits.map(|fit| {
                    let about = |slot| (fit.causes(cluster, slot), Vec::from_iter(fit.spread().iter().map(|spread| spread.count_and_minimum(slot))));
                    (feasible_names(cluster, &fit), Vec::from_iter(cluster.nodes().all().iter().map(about)))
                });
                prop_assert_eq!(cached, fresh, "{:#?}", pod);
            }
            // All of one node's pods go, so that some domains are emptied.
            let node = cluster.pods().get(&untouched[0]).unwrap().node.clone();
            for key in untouched.extract_if(.., |key| cluster.pods().get(key).unwrap().node == node) {
                branch.evict(&key);
            }
            for pod in newcomers(&mut generator).into_iter().take(5) {
                branch.put_pod(Arc::new(pod));
            }
            let old = Arc::clone(cluster.pods().get(&untouched.pop().unwrap()).unwrap());
            let slot = cluster.slot_under(&old);
            branch.abandon(&[&IndexedPod { pod: Arc::clone(&old), slot }]);
            prop_assert_eq!(branch.evict(&old.key()).is_none(), slot.is_some(), "a pod on a lost node cannot be evicted");
        }
        let mut cache = FitCache::default();
        for pod in asked {
            Fit::with_cache(&cluster, pod, Rules::All, Some(&mut cache));
        }
        prop_assert!(!cache.counts.is_empty(), "no count is large enough to be cached");
    }
}
