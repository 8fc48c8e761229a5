//! InterPodAffinity: the pod's preferred terms, and the terms of bound pods that select it.

use std::collections::BTreeMap;

use crate::index::{Cluster, NodeCount, Pull, Slot};
use crate::model::Pod;
use crate::place::domain_counts::Matches;
use crate::place::filters::reaches;
use crate::place::topology::Topology;

pub(super) fn scores(cluster: &Cluster, pod: &Pod, slots: &[Slot]) -> Vec<u32> {
    let (profile, own) = (cluster.profile_of(&pod.spec), &pod.spec.preferred_pod_terms);
    if own.is_empty() && profile.ignores_preferred_terms_of_existing_pods {
        return Vec::new();
    }
    // For each topology key, the sum of each domain.
    let mut by_key: BTreeMap<&str, (Topology, Vec<i64>)> = BTreeMap::new();
    let mut add = |key, weight: i32, hosts: &[NodeCount]| {
        let (topology, sums) = by_key.entry(key).or_insert_with(|| (Topology::new(cluster.nodes(), key), Vec::new()));
        for host in hosts {
            let Some(domain) = topology.domain_of(host.slot).map(|domain| domain as usize) else { continue };
            sums.resize(sums.len().max(domain + 1), 0);
            sums[domain] += i64::from(weight) * i64::from(host.pods);
        }
    };
    for preferred in own {
        let matches = Matches { own_namespace: &pod.namespace, terms: std::slice::from_ref(&preferred.term) };
        add(&preferred.term.topology_key, preferred.weight, &matches.hosts(cluster));
    }
    for (namespace, term, pull, hosts) in cluster.occupancy().neighbours.scoring_terms_for(pod) {
        if reaches(cluster, term, namespace, pod) {
            let weight = if let Pull::Prefers(weight) = pull { weight } else { profile.hard_pod_affinity_weight };
            add(&term.topology_key, weight, hosts);
        }
    }
    if by_key.is_empty() {
        return Vec::new();
    }
    let raw = |&slot: &Slot| {
        by_key.values().filter_map(|(topology, sums)| sums.get(topology.domain_of(slot)? as usize)).sum()
    };
    let raw: Vec<i64> = slots.iter().map(raw).collect();
    match (raw.iter().min(), raw.iter().max()) {
        // Upstream divides first, so 29 of 100 gives 28.
        (Some(min), Some(max)) if min < max => {
            raw.iter().map(|score| (100.0 * ((score - min) as f64 / (max - min) as f64)) as u32).collect()
        }
        _ => Vec::new(),
    }
}
