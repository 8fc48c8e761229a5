//! The reasons of a report: each filter's own words for a cause, and a hint where there is one.

use std::cell::RefCell;

use foldhash::HashMap;

use super::near_miss;
use crate::admit;
use crate::admit::Injected;
use crate::api::latest::Reason;
use crate::index::{Cluster, Slot};
use crate::model::well_known::{TaintRole, taint_role};
use crate::model::words::listing;
use crate::model::{Operator, Taint};
use crate::place::{Cause, Description, Fit, SelectorCause, SpreadCause, failing_requirements};

pub struct Describer<'a> {
    cluster: &'a Cluster,
    fit: &'a Fit,
    /// A hint is the same for every node, and may take a search of the labels.
    hints: RefCell<HashMap<Cause, Option<String>>>,
}

impl<'a> Describer<'a> {
    pub fn new(cluster: &'a Cluster, fit: &'a Fit) -> Self {
        Self { cluster, fit, hints: RefCell::default() }
    }

    pub fn reasons(&self, slot: Slot) -> Vec<Reason> {
        self.fit.causes(self.cluster, slot).iter().map(|cause| self.reason(cause, &[slot])).collect()
    }

    /// The reason that `slots`, of which there is at least one, give for `cause`.
    pub fn reason(&self, cause: &Cause, slots: &[Slot]) -> Reason {
        let Description { key, message } = self.fit.describe(self.cluster, cause, slots);
        let hint = self.hints.borrow_mut().entry(cause.clone()).or_insert_with(|| self.hint(cause)).clone();
        Reason { rule: cause.plugin().to_owned(), message, key, hint, nodes: None }
    }

    /// The messages of `reasons`.
    pub fn messages(&self, slot: Slot) -> Vec<String> {
        self.fit.causes(self.cluster, slot).iter().map(|cause| self.message(cause, &[slot])).collect()
    }

    /// The message alone, which spares the search for a hint.
    pub fn message(&self, cause: &Cause, slots: &[Slot]) -> String {
        self.fit.describe(self.cluster, cause, slots).message
    }

    fn hint(&self, cause: &Cause) -> Option<String> {
        let nodes = self.cluster.nodes();
        let steering = self.fit.pod().steering();
        match cause {
            Cause::NodeName(()) => steering
                .node_name
                .as_ref()
                .filter(|name| nodes.named(name).is_none())
                .map(|_| "no node has that name".to_owned()),
            Cause::TaintToleration(taint) => self.taint_hint(taint),
            Cause::NodeAffinity(SelectorCause::Entry(position)) => {
                let (key, value) = &steering.node_selector[*position];
                let missing = near_miss::label(nodes, key, std::slice::from_ref(value));
                let parts: Vec<String> = self.who_added(key, value).into_iter().chain(missing).collect();
                (!parts.is_empty()).then(|| parts.join("; "))
            }
            Cause::NodeAffinity(SelectorCause::RequiredTerm { term, failing }) => {
                failing_requirements(steering, *term, failing).into_iter().find_map(|(requirement, is_label)| {
                    match requirement.operator() {
                        _ if !is_label => None,
                        Operator::Gt | Operator::Lt if !requirement.parses() => {
                            Some("Gt and Lt compare whole numbers, not quantities".to_owned())
                        }
                        Operator::In => near_miss::label(nodes, requirement.key(), requirement.values()),
                        Operator::Exists | Operator::Gt | Operator::Lt => {
                            near_miss::label(nodes, requirement.key(), &[])
                        }
                        _ => None,
                    }
                })
            }
            Cause::PodTopologySpread(SpreadCause::MissingLabel(position)) => {
                near_miss::label(nodes, &self.fit.pod().spec.spread[*position].topology_key, &[])
            }
            Cause::PodTopologySpread(SpreadCause::Skew(position)) => self.spread_arithmetic(*position),
            _ => None,
        }
    }

    /// For an entry of `nodeSelector` that the pod's own template may lack.
    fn who_added(&self, key: &str, value: &str) -> Option<String> {
        let pod = self.fit.pod();
        if let Some(source) = admit::source_of_selector(self.cluster, pod, key, value) {
            return Some(format!("admission adds this selector, for {source}"));
        }
        Injected::of(self.cluster, pod).filter(|injected| injected.adds_selector(key))?;
        Some("its template lacks this selector, so a webhook added it".to_owned())
    }

    fn taint_hint(&self, taint: &Taint) -> Option<String> {
        let pod = self.fit.pod();
        let (role, meaning) = taint_role(&taint.key);
        // The default tolerations of node conditions are no near miss, and nobody should widen them.
        let near_miss =
            near_miss::toleration(pod.steering(), taint).filter(|_| role != TaintRole::Condition).map(|(_, text)| text);
        let by_admission = (pod.demand.of(&taint.key) > 0 && near_miss.is_none() && self.cluster.plugins().is_none())
            .then(|| "where the ExtendedResourceToleration admission plugin is on, it adds this toleration; say so with --admission-plugins".to_owned());
        let parts: Vec<String> = near_miss.into_iter().chain(meaning.map(str::to_owned)).chain(by_admission).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// `a=1, b=1, c=0; c counts, though the pod can use none of its nodes`.
    fn spread_arithmetic(&self, position: usize) -> Option<String> {
        let constraint = &self.fit.pod().spec.spread[position];
        let spread = self.fit.spread().iter().find(|spread| spread.position == position)?;
        let domains = spread.domains(self.cluster.nodes(), &constraint.topology_key);
        let mut text =
            format!("pods by domain: {}", listing(domains.iter().map(|(name, (pods, _))| format!("{name}={pods}")), 8));
        let is_closed = |slots: &[Slot]| !slots.iter().any(|&slot| self.fit.allowed().contains(slot));
        let closed: Vec<&&str> =
            domains.iter().filter(|(_, (_, slots))| is_closed(slots)).map(|(name, _)| name).collect();
        if let Some(wanted) = constraint.min_domains.filter(|wanted| *wanted as usize > domains.len()) {
            text += &format!("; with fewer than minDomains ({wanted}) the minimum counts as 0");
        } else if !closed.is_empty() {
            text += &format!("; the pod can use no node in {}, which still counts", listing(closed, 3));
        }
        Some(text)
    }
}
