//! Causes in words, naming the taint, label or amount.

use std::cell::RefCell;

use foldhash::HashMap;

use super::{count, listing, near_miss};
use crate::api::latest::Reason;
use crate::index::{Cluster, Slot};
use crate::model::well_known::{TaintRole, taint_role};
use crate::model::{AffinityTerm, Node, Operator, PODS, Requirement, Taint, format_amount};
use crate::place::{Cause, Fit};

pub(super) struct Describer<'a> {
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
        let (key, message) = self.key_and_message(cause, slots);
        let hint = self.hints.borrow_mut().entry(cause.clone()).or_insert_with(|| self.hint(cause)).clone();
        Reason { rule: cause.rule().to_owned(), message, key, hint, nodes: None }
    }

    /// The messages of `reasons`.
    pub fn messages(&self, slot: Slot) -> Vec<String> {
        self.fit.causes(self.cluster, slot).iter().map(|cause| self.message(cause, &[slot])).collect()
    }

    /// The message alone, which spares the search for a hint.
    pub fn message(&self, cause: &Cause, slots: &[Slot]) -> String {
        self.key_and_message(cause, slots).1
    }

    fn key_and_message(&self, cause: &Cause, slots: &[Slot]) -> (Option<String>, String) {
        let spec = &self.fit.pod().spec;
        let keyed = |key: &str, message: String| (Some(key.to_owned()), message);
        match cause {
            Cause::Cordoned => (None, "cordoned".to_owned()),
            Cause::OtherNode => (None, format!("nodeName is {}", spec.steering.node_name.as_deref().unwrap_or(""))),
            Cause::Taint(taint) => keyed(&taint.key, format!("taint {taint} is not tolerated")),
            Cause::Selector(position) => {
                let (key, value) = &spec.steering.node_selector[*position];
                keyed(key, format!("nodeSelector wants {key}={value:?}, {}", self.what_they_have(key, slots)))
            }
            Cause::RequiredTerm { term, failing } => self.required_term(*term, failing, slots),
            Cause::Port(port) => {
                keyed(&port.port.to_string(), format!("host port {}/{} is taken", port.port, port.protocol))
            }
            Cause::Short { resource, is_too_small } => keyed(resource, self.shortage(resource, *is_too_small, slots)),
            Cause::ClaimVeto(message) => (None, message.clone()),
            Cause::VolumeAffinity(claim) => {
                keyed(claim, format!("the volume of claim {claim} cannot be reached from here"))
            }
            Cause::VolumeZone(claim) => keyed(claim, format!("the volume of claim {claim} is in another zone")),
            Cause::SpreadLabel(position) => {
                let key = &spec.spread[*position].topology_key;
                keyed(key, format!("no {key} label to spread over"))
            }
            Cause::Skew(position) => {
                let constraint = &spec.spread[*position];
                let spread = self.fit.spread().iter().filter(|spread| spread.position == *position);
                let counts = spread.flat_map(|spread| slots.iter().map(|&slot| spread.count_and_minimum(slot)));
                let (here, minimum) = counts.min().unwrap_or_default();
                let (key, max_skew) = (&constraint.topology_key, constraint.max_skew);
                keyed(
                    key,
                    format!(
                        "spread over {key}: {} here against a minimum of {minimum}, and maxSkew is {max_skew}",
                        count(here, "pod")
                    ),
                )
            }
            Cause::PodAffinity(position) => {
                let term = &spec.affinity[*position];
                keyed(
                    &term.topology_key,
                    format!("pod affinity: no pod {} is in the same {}", selector(term), term.topology_key),
                )
            }
            Cause::PodAntiAffinity(position) => {
                let term = &spec.anti_affinity[*position];
                keyed(
                    &term.topology_key,
                    format!("pod anti-affinity: a pod {} is in the same {}", selector(term), term.topology_key),
                )
            }
            Cause::Repelled => match self.fit.repellers(self.cluster, slots[0]).first() {
                Some((home, term)) => keyed(
                    &term.topology_key,
                    format!("a pod in namespace {home} keeps pods {} out of its {}", selector(term), term.topology_key),
                ),
                None => (None, "another pod's anti-affinity keeps this one out".to_owned()),
            },
            Cause::UnreadablePod => (None, "holds a pod that could not be read, so its room is unknown".to_owned()),
        }
    }

    fn failing(&self, term: usize, failing: &[usize]) -> Vec<(&'a Requirement, bool)> {
        let term = self.fit.pod().steering().required_terms().get(term);
        let parts = term
            .into_iter()
            .flat_map(|term| term.expressions.iter().map(|e| (e, true)).chain(term.fields.iter().map(|f| (f, false))));
        parts.enumerate().filter(|(position, _)| failing.contains(position)).map(|(_, part)| part).collect()
    }

    fn required_term(&self, term: usize, failing: &[usize], slots: &[Slot]) -> (Option<String>, String) {
        let failing = self.failing(term, failing);
        let describe = |(requirement, is_label): &(&Requirement, bool)| match is_label {
            true => format!("{}, {}", abridged(requirement), self.what_they_have(requirement.key(), slots)),
            false => abridged(requirement),
        };
        let message = match (failing.is_empty(), self.fit.pod().steering().required_terms().len()) {
            (true, _) => "node affinity has only empty terms, which match no node".to_owned(),
            (false, 1) => {
                format!("node affinity wants {}", failing.iter().map(describe).collect::<Vec<_>>().join("; "))
            }
            (false, _) => format!(
                "no node affinity term matches; the closest wants {}",
                failing.iter().map(describe).collect::<Vec<_>>().join("; ")
            ),
        };
        (failing.first().map(|(requirement, _)| requirement.key().to_owned()), message)
    }

    fn what_they_have(&self, key: &str, slots: &[Slot]) -> String {
        let mut values: Vec<&str> = slots.iter().filter_map(|&slot| self.node(slot).label(key)).collect();
        values.sort_unstable();
        values.dedup();
        match values.is_empty() {
            true => "and the label is missing".to_owned(),
            false => format!("not {}", listing(values.iter().map(|value| format!("{value:?}")), 3)),
        }
    }

    fn shortage(&self, resource: &str, is_too_small: bool, slots: &[Slot]) -> String {
        let wanted = format_amount(resource, self.fit.pod().demand.of(resource));
        let most = |amount: &dyn Fn(Slot) -> i64| slots.iter().map(|&slot| amount(slot)).max().unwrap_or(0).max(0);
        let allocatable = most(&|slot| self.node(slot).allocatable(resource));
        let at_most = if slots.len() > 1 { "at most " } else { "" };
        match (resource, is_too_small, allocatable) {
            (PODS, _, 0) => "allows no pods: status.allocatable has no `pods`".to_owned(),
            (PODS, ..) => format!("is full, at {at_most}{}", count(allocatable, "pod")),
            (_, _, 0) => format!("needs {wanted} {resource}, and has none"),
            (_, true, _) => {
                format!("needs {wanted} {resource}, and has {at_most}{} in all", format_amount(resource, allocatable))
            }
            (_, false, _) => {
                let free = format_amount(resource, most(&|slot| self.cluster.occupancy().free(resource, slot)));
                format!("needs {wanted} {resource}, and has {at_most}{free} free")
            }
        }
    }

    fn hint(&self, cause: &Cause) -> Option<String> {
        let nodes = self.cluster.nodes();
        let steering = self.fit.pod().steering();
        match cause {
            Cause::OtherNode => steering
                .node_name
                .as_ref()
                .filter(|name| nodes.named(name).is_none())
                .map(|_| "no node has that name".to_owned()),
            Cause::Taint(taint) => self.taint_hint(taint),
            Cause::Selector(position) => {
                let (key, value) = &steering.node_selector[*position];
                near_miss::label(nodes, key, std::slice::from_ref(value))
            }
            Cause::RequiredTerm { term, failing } => {
                self.failing(*term, failing).into_iter().find_map(|(requirement, is_label)| {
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
            Cause::SpreadLabel(position) => {
                near_miss::label(nodes, &self.fit.pod().spec.spread[*position].topology_key, &[])
            }
            Cause::Skew(position) => self.spread_arithmetic(*position),
            _ => None,
        }
    }

    fn taint_hint(&self, taint: &Taint) -> Option<String> {
        let pod = self.fit.pod();
        let (role, meaning) = taint_role(&taint.key);
        // The default tolerations of node conditions are no near miss, and nobody should widen them.
        let near_miss =
            near_miss::toleration(pod.steering(), taint).filter(|_| role != TaintRole::Condition).map(|(_, text)| text);
        let by_admission = (pod.demand.of(&taint.key) > 0 && near_miss.is_none())
            .then(|| "where the ExtendedResourceToleration admission plugin is on, it adds this toleration".to_owned());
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

    fn node(&self, slot: Slot) -> &'a Node {
        self.cluster.nodes().node(slot)
    }
}

fn selector(term: &AffinityTerm) -> String {
    term.selector.as_ref().map_or_else(|| "(no labelSelector)".to_owned(), ToString::to_string)
}

fn abridged(requirement: &Requirement) -> String {
    let (key, operator) = (requirement.key(), requirement.operator().as_str());
    if requirement.values().is_empty() {
        format!("{key} {operator}")
    } else {
        format!("{key} {operator} [{}]", listing(requirement.values(), 6))
    }
}
