//! Audit and what-if with 150,000 pods: against loading them, and against a tenth of the size.

use berth::advise::{self, Context};
use berth::index::Cluster;
use berth::latest::what_if_request::Change;
use berth::latest::{self};
use serde_json::Value;

use crate::fleet::{NODES, applications, entangled, fleet_node, mixed};
use crate::in_process::{as_file, load, time_loading};
use crate::measure::{Target, medians, multiple, time, timed};
use crate::support::objects::ZONE;

/// A change to one zone, or else an audit.
type Question = (&'static str, fn() -> Option<Change>);

const AUDIT: Question = ("audit", || None);
const LOSS: Question = ("losing a zone", || Some(Change::Remove(latest::Remove::default())));
const CORDON: Question = ("cordoning a zone", || Some(Change::Cordon(latest::Cordon::default())));
const DRAIN: Question = ("draining a zone", || {
    let mut drain = latest::Drain::default();
    drain.ignore_daemonsets = true;
    Some(Change::Drain(drain))
});

pub fn deployments() {
    let objects = |nodes: &[Value]| applications::bound_pods(nodes).chain(applications::deployments(nodes)).collect();
    compare("Deployments", objects, &[AUDIT, LOSS], &[]);
}

pub fn mixed() {
    compare("Mixed", mixed::objects, &[AUDIT, LOSS], &[CORDON, DRAIN]);
}

pub fn entangled() {
    compare("Entangled", entangled::objects, &[AUDIT, LOSS], &[]);
}

fn compare(cluster: &str, objects: fn(&[Value]) -> Vec<Value>, with_targets: &[Question], others: &[Question]) {
    let files = [NODES, NODES / 10].map(|count| {
        let nodes: Vec<Value> = (0..count).map(fleet_node).collect();
        as_file(objects(&nodes).into_iter().chain(nodes))
    });
    let [large, small] = files.clone().map(load);
    let loading = medians(5, [&mut || time_loading(&files[0]), &mut || time_loading(&files[1])]);
    multiple(&format!("{cluster}: loading, against a tenth of the size"), loading, time, Target::None);
    for (index, (what, change)) in with_targets.iter().chain(others).enumerate() {
        let (has_targets, change) = (index < with_targets.len(), &change());
        let target = |bound: f64| if has_targets { Target::AtMost(bound) } else { Target::None };
        let times =
            medians(if has_targets { 21 } else { 5 }, [&mut || ask(&large, change), &mut || ask(&small, change)]);
        multiple(&format!("{cluster}: {what}, against loading"), [times[0], loading[0]], time, target(1.0));
        multiple(&format!("{cluster}: {what}, against a tenth of the size"), times, time, target(12.0));
    }
}

fn ask(cluster: &Cluster, change: &Option<Change>) -> f64 {
    let (policy, allowance) = (Default::default(), crate::support::in_process::unlimited());
    let context = Context::new(cluster, &policy, &allowance);
    if change.is_none() {
        return timed(|| advise::audit(context, latest::AuditRequest::default()).unwrap());
    }
    let mut request = latest::WhatIfRequest::default();
    request.selector = format!("{ZONE}=europe-west1-b");
    request.change = change.clone();
    timed(|| advise::what_if(context, request).unwrap())
}
