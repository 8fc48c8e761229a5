//! The warnings for a node that is tainted, labelled or cordoned: who is evicted, and who is left with no node.

use std::collections::BTreeSet;

use crate::advise::{self, Context};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{Cordon, EditNodes, WhatIfRequest};
use crate::diagnose::{Code, EvictionOutcome};
use crate::model::Node;
use crate::model::words::listing;

const MOST_NAMED: usize = 4;

/// Pods or workloads, by namespace and name.
type Names = BTreeSet<(String, String)>;

#[derive(Default)]
pub(super) struct Harm {
    evicted: Names,
    stranded: Names,
    /// The workloads that run on, and would have no node after a restart.
    trapped: Names,
    /// The DaemonSets that lose their pod there.
    daemon_sets: Names,
}

impl Harm {
    pub fn of(context: Context<'_>, [old, new]: &[Node; 2]) -> Option<Self> {
        let mut harm = Self::default();
        for change in changes(old, new) {
            let nodes = vec![new.name.to_string()];
            let request = WhatIfRequest { nodes, change: Some(change), accept_scale_up: true, ..Default::default() };
            let report = advise::what_if(context, request).ok()?;
            for pod in report.evictions {
                let is_stranded =
                    matches!(EvictionOutcome::of(&pod), Some(EvictionOutcome::Stranded | EvictionOutcome::Lost));
                let is_sure = pod.scale_up.is_none_or(|scale_up| scale_up.outcome == "no");
                harm.stranded.extend((is_stranded && is_sure).then(|| (pod.namespace.clone(), pod.name.clone())));
                harm.evicted.insert((pod.namespace, pod.name));
            }
            for finding in report.findings.iter().filter(|finding| finding.code == Code::NowhereToGo.as_str()) {
                if let [kind, namespace, name] = finding.object.splitn(3, '/').collect::<Vec<_>>()[..] {
                    harm.trapped.insert((namespace.to_owned(), format!("{name} ({kind})")));
                }
            }
            let daemon_sets = report
                .workloads
                .into_iter()
                .filter(|change| change.kind == "DaemonSet" && change.after < change.before);
            harm.daemon_sets
                .extend(daemon_sets.filter(|_| harm.evicted.is_empty()).map(|change| (change.namespace, change.name)));
        }
        Some(harm)
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        let names = self.evicted.iter().chain(&self.trapped).chain(&self.daemon_sets);
        names.map(|(namespace, _)| namespace.as_str()).collect()
    }

    /// Of the pods in other namespaces than `shown`, they tell neither names nor numbers.
    pub fn warnings(&self, node: &str, shown: &BTreeSet<&str>) -> Vec<String> {
        let named = |names: &Names| {
            let visible = Vec::from_iter(names.iter().filter(|(namespace, _)| shown.contains(namespace.as_str())));
            let list = listing(visible.iter().map(|(namespace, name)| format!("{namespace}/{name}")), MOST_NAMED);
            match visible.len() {
                _ if visible.len() == names.len() => list,
                0 => "pods that you may not list".to_owned(),
                _ => format!("{list}, and pods that you may not list"),
            }
        };
        let mut warnings = Vec::new();
        if !self.stranded.is_empty() {
            warnings.push(format!(
                "this evicts {}; no replacement will run for {}",
                named(&self.evicted),
                named(&self.stranded)
            ));
        } else if !self.evicted.is_empty() {
            warnings.push(format!("this evicts {}", named(&self.evicted)));
        } else if !self.daemon_sets.is_empty() {
            warnings.push(format!("this removes the DaemonSet pod of {}", named(&self.daemon_sets)));
        }
        if !self.trapped.is_empty() {
            warnings.push(format!("after a restart or a drain there would be no node for {}", named(&self.trapped)));
        }
        warnings.into_iter().map(|warning| format!("node/{node}: {warning}")).collect()
    }
}

/// As kubectl would have been asked for them.
fn changes(old: &Node, new: &Node) -> Vec<Change> {
    let gone = old.taints.iter().filter(|taint| !new.taints.iter().any(|kept| kept.collides_with(taint)));
    let added = new.taints.iter().filter(|taint| !old.taints.contains(taint)).map(ToString::to_string);
    let taints = Vec::from_iter(added.chain(gone.map(|taint| format!("{}:{}-", taint.key, taint.effect.into_str()))));
    let gone = old.labels.keys().filter(|key| !new.labels.contains_key(*key)).map(|key| format!("{key}-"));
    let set = new.labels.iter().filter(|(key, value)| old.labels.get(*key) != Some(value));
    let labels = Vec::from_iter(set.map(|(key, value)| format!("{key}={value}")).chain(gone));
    let edit = |specs: Vec<String>| (!specs.is_empty()).then_some(EditNodes { specs, overwrite: true });
    let cordon = (new.unschedulable && !old.unschedulable).then_some(Change::Cordon(Cordon {}));
    [edit(taints).map(Change::Taint), edit(labels).map(Change::Label), cordon].into_iter().flatten().collect()
}
