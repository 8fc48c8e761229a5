//! Corrections of slips that no node shows: a resource's name or unit, a topology key, the label of a pod, and a claim.

use serde_json::{Map, Value as Json};

use super::edits::Draft;
use super::harm::Risk;
use crate::diagnose::near_miss;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::well_known::REQUIRED;
use crate::model::{CPU, MEMORY, Pod, is_extended};

/// From this many cores, or gibibytes, an amount that no node has is likelier to lack its `m`, or to mean `Mi`.
const ODD_AMOUNT: u64 = 100;
/// Pods of a larger namespace are not all searched for a label.
const MAX_PODS_COMPARED: usize = 20_000;

/// Returns what it has corrected, if anything.
pub(super) fn correct(draft: &mut Draft<'_>, cluster: &Cluster, pod: &Pod) -> Option<String> {
    let mut slips = Slips { cluster, pod, steps: Vec::new(), is_guess: false };
    let spec = draft.spec()?;
    for list in ["containers", "initContainers"] {
        for container in items(spec.get_mut(list)) {
            slips.resources(container);
        }
    }
    for constraint in items(spec.get_mut("topologySpreadConstraints")) {
        slips.topology_key(constraint);
    }
    let affinity = spec.get_mut("affinity").and_then(|affinity| affinity.get_mut("podAffinity"));
    for term in items(affinity.and_then(|affinity| affinity.get_mut(REQUIRED))) {
        slips.topology_key(term);
        slips.pod_labels(term);
    }
    for volume in items(spec.get_mut("volumes")) {
        slips.claim(volume);
    }
    let Slips { mut steps, is_guess, .. } = slips;
    steps.dedup();
    draft.corrected = Some(steps.len());
    draft.risks.extend(is_guess.then_some(Risk::OtherUnit));
    (!steps.is_empty()).then(|| steps.join("; "))
}

fn items(list: Option<&mut Json>) -> impl Iterator<Item = &mut Json> {
    list.and_then(Json::as_array_mut).into_iter().flatten()
}

struct Slips<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    steps: Vec<String>,
    is_guess: bool,
}

impl Slips<'_> {
    fn resources(&mut self, container: &mut Json) {
        for side in ["requests", "limits"] {
            if let Some(amounts) = container.pointer_mut(&format!("/resources/{side}")).and_then(Json::as_object_mut) {
                self.resource_names(amounts);
                self.unit(amounts, CPU, "", "m");
                self.unit(amounts, MEMORY, "Gi", "Mi");
            }
        }
    }

    fn resource_names(&mut self, amounts: &mut Map<String, Json>) {
        let nodes = self.cluster.nodes();
        for written in Vec::from_iter(amounts.keys().filter(|name| is_extended(name)).cloned()) {
            if !self.is_beyond_every_node(&written, 1) {
                continue;
            }
            let listed = nodes.all().iter().flat_map(|slot| nodes.node(slot).allocatable.iter());
            let real = listed.filter(|(name, amount)| **amount > 0 && is_extended(name)).map(|(name, _)| name.as_str());
            if let Some(meant) = near_miss::name(&written, real)
                && let Some(amount) = amounts.remove(&written)
            {
                amounts.insert(meant.to_owned(), amount);
                self.steps.push(format!("correct the resource {written} to {meant}"));
            }
        }
    }

    fn unit(&mut self, amounts: &mut Map<String, Json>, resource: &str, unit: &str, meant_unit: &str) {
        let Some(amount) = amounts.get_mut(resource) else { return };
        let written = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        let number = written.strip_suffix(unit).and_then(|number| number.parse::<u64>().ok());
        // A quarter of it would still not fit, so this is no pod that has merely outgrown its nodes.
        if let Some(number @ ODD_AMOUNT..) = number
            && self.is_beyond_every_node(resource, self.pod.demand.of(resource) / 4)
        {
            *amount = format!("{number}{meant_unit}").into();
            self.steps.push(format!("correct {resource} {written} to {number}{meant_unit}"));
            self.is_guess = true;
        }
    }

    fn is_beyond_every_node(&self, resource: &str, amount: i64) -> bool {
        self.cluster.occupancy().room(resource).is_none_or(|room| room.large_enough_for(amount).is_empty())
    }

    fn topology_key(&mut self, term: &mut Json) {
        let nodes = self.cluster.nodes();
        let written = term["topologyKey"].as_str().filter(|key| nodes.label(key).is_none());
        if let Some(meant) = written.and_then(|key| near_miss::label_key(nodes, key)) {
            term["topologyKey"] = meant.into();
            self.steps.push(format!("correct topologyKey to {meant}"));
        }
    }

    /// Only the pods that the caller may see are compared.
    fn pod_labels(&mut self, term: &mut Json) {
        let named = term["namespaces"].as_array().into_iter().flatten().filter_map(Json::as_str).map(str::to_owned);
        let mut namespaces = Vec::from_iter(named);
        if namespaces.is_empty() {
            namespaces.push(self.pod.namespace.to_string());
        }
        namespaces.retain(|namespace| self.cluster.sight().shows(namespace));
        let Some(labels) = term.pointer_mut("/labelSelector/matchLabels").and_then(Json::as_object_mut) else { return };
        for (key, value) in labels {
            let pods = namespaces.iter().flat_map(|namespace| self.cluster.pods_in(namespace)).take(MAX_PODS_COMPARED);
            let real =
                std::collections::BTreeSet::from_iter(pods.filter_map(|pod| Some(pod.labels.get(key)?.as_str())));
            let written = value.as_str().filter(|written| !real.contains(written));
            if let Some(meant) = written.and_then(|written| near_miss::name(written, real)) {
                *value = meant.into();
                self.steps.push(format!("correct pod affinity to {key}={meant:?}"));
            }
        }
    }

    fn claim(&mut self, volume: &mut Json) {
        let Some(name) = volume.pointer_mut("/persistentVolumeClaim/claimName") else { return };
        let (catalog, namespace) = (self.cluster.catalog(), &self.pod.namespace);
        let written =
            name.as_str().filter(|name| catalog.object(Kind::PersistentVolumeClaim, namespace, name).is_none());
        let claims = catalog.of_kind(Kind::PersistentVolumeClaim).filter(|(scope, ..)| *scope == namespace);
        if let Some(meant) =
            written.and_then(|written| near_miss::name(written, claims.map(|(_, name, _)| name.as_str())))
        {
            *name = meant.into();
            self.steps.push(format!("correct claimName to {meant}"));
        }
    }
}
