//! The edit to a manifest that removes each cause.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::harm::{Risk, Untouchable};
use super::requests::lower_requests;
use crate::diagnose::near_miss;
use crate::diagnose::near_miss::Meant;
use crate::index::{Cluster, NodeIndex, Slot};
use crate::model::Effect;
use crate::model::well_known::{PREFERRED, REQUIRED, TaintRole, taint_role};
use crate::model::{HostPort, Node, Operator, PODS, Pod, Taint, WorkloadKind, format_amount, is_extended, to_units};
use crate::place::{AffinityCause, Cause, Fit, SelectorCause, Shortage, SpreadCause, existing_anti_affinity};

/// Whether an edit to the pod can, and should, remove `cause`.
pub(super) fn has_edit(cause: &Cause) -> bool {
    match cause {
        Cause::TaintToleration(taint) => taint_role(&taint.key).0 != TaintRole::Condition,
        Cause::NodeResourcesFit(Shortage { resource, .. }) => resource != PODS,
        Cause::NodeName(())
        | Cause::NodeAffinity(SelectorCause::Entry(_) | SelectorCause::RequiredTerm { .. })
        | Cause::NodePorts(_)
        | Cause::PodTopologySpread(_)
        | Cause::InterPodAffinity(_) => true,
        // A filter has no fix until it is given one here.
        _ => false,
    }
}

/// An object with some edits made.
pub(super) struct Draft<'a> {
    pub object: Json,
    /// Least first.
    pub risks: BTreeSet<Risk>,
    /// If it corrects slips, by how many letters.
    pub corrected: Option<usize>,
    /// How many pods are to share the room that one would be shrunk to.
    pub sharers: i64,
    kind: &'a WorkloadKind,
    untouchable: &'a Untouchable,
    steps: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(object: Json, kind: &'a WorkloadKind, untouchable: &'a Untouchable) -> Self {
        Self {
            object,
            risks: BTreeSet::from([Risk::None]),
            corrected: None,
            sharers: 1,
            kind,
            untouchable,
            steps: Vec::new(),
        }
    }

    pub fn worst_risk(&self) -> Risk {
        self.risks.last().copied().unwrap_or(Risk::None)
    }

    pub fn summary(&self) -> String {
        self.steps.join("; ")
    }

    /// Makes an edit for each cause that `target` gives. `None` if one has none.
    pub fn edit_for(&mut self, cluster: &Cluster, fit: &Fit, target: Slot) -> Option<()> {
        let (pod, nodes) = (fit.pod(), cluster.nodes());
        let node = nodes.node(target);
        let causes = fit.causes(cluster, target);
        if causes.is_empty() {
            return self.drop_unscorable(pod);
        }
        // Backwards, so that removing an item leaves the positions of the earlier ones as they were.
        let first_step = self.steps.len();
        if !fit.allowed().contains(target) {
            self.risks.insert(Risk::of_entering(pod, node));
        }
        for cause in causes.iter().rev() {
            let (risk, step) = match cause {
                _ if !has_edit(cause) => return None,
                Cause::NodeName(()) => {
                    self.spec()?.remove("nodeName").map(|_| (Risk::Loosens, "remove nodeName".to_owned()))?
                }
                Cause::TaintToleration(taint) => self.tolerate(nodes, pod, taint)?,
                Cause::NodeAffinity(SelectorCause::Entry(position)) => {
                    self.reselect(nodes, node, &pod.steering().node_selector[*position])?
                }
                Cause::NodeAffinity(SelectorCause::RequiredTerm { term, failing }) => {
                    self.widen_term(nodes, node, pod, *term, failing)?
                }
                Cause::NodePorts(port) => self.free_port(pod, port)?,
                Cause::NodeResourcesFit(Shortage { resource, .. }) => {
                    let free = cluster.occupancy().free(resource, target);
                    // A node that is filled by its own replicas has their room to share out too.
                    let holds_own = self.sharers > 1 && pod.demand.of(resource) <= node.allocatable(resource);
                    self.shrink(pod, resource, if holds_own { pod.demand.of(resource) } else { free } / self.sharers)?
                }
                Cause::PodTopologySpread(SpreadCause::MissingLabel(position)) => self.soften_spread(*position)?,
                Cause::PodTopologySpread(SpreadCause::Skew(position)) => {
                    self.honor_taints(fit, *position).or_else(|| self.soften_spread(*position))?
                }
                Cause::InterPodAffinity(AffinityCause::Affinity(position)) => {
                    self.soften_pod_term("podAffinity", *position)?
                }
                Cause::InterPodAffinity(AffinityCause::AntiAffinity(position)) => {
                    self.soften_pod_term("podAntiAffinity", *position)?
                }
                Cause::InterPodAffinity(AffinityCause::Existing) => self.relabel(cluster, fit, target)?,
                _ => return None,
            };
            self.risks.insert(risk);
            self.steps.insert(first_step, step);
        }
        Some(())
    }

    fn template(&mut self) -> Option<&mut Json> {
        self.kind.template_path().iter().try_fold(&mut self.object, |json, key| json.get_mut(key))
    }

    pub fn spec(&mut self) -> Option<&mut Map<String, Json>> {
        self.template()?.get_mut("spec")?.as_object_mut()
    }

    fn tolerate(&mut self, nodes: &NodeIndex, pod: &Pod, taint: &Taint) -> Option<(Risk, String)> {
        let mut toleration =
            json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect.into_str()});
        if taint.value.is_empty() {
            toleration = json!({"key": taint.key, "operator": "Exists", "effect": taint.effect.into_str()});
        }
        let meant = near_miss::meant_toleration(nodes, pod.steering(), taint);
        let written = |position: usize| pod.steering().tolerations[position].clone();
        let list = list_at(self.spec()?, "tolerations")?;
        let is_as_written = |(_, position): &(usize, usize)| {
            let text = |field: &str| list.get(*position).map(|entry| entry[field].as_str().unwrap_or(""));
            let toleration = written(*position);
            (text("key"), text("value"), text("effect"))
                == (Some(&toleration.key), Some(&toleration.value), Some(toleration.effect.as_str()))
        };
        Some(match meant.filter(is_as_written) {
            Some((distance, position)) => {
                if let Some(seconds) = written(position).seconds.filter(|_| taint.effect == Effect::NoExecute) {
                    toleration["tolerationSeconds"] = seconds.into();
                }
                list[position] = toleration;
                *self.corrected.get_or_insert(0) += distance;
                (Risk::of_tolerating(pod, &taint.key, true), format!("correct tolerations[{position}] to {taint}"))
            }
            None => {
                list.push(toleration);
                (Risk::of_tolerating(pod, &taint.key, false), format!("tolerate {taint}"))
            }
        })
    }

    fn reselect(&mut self, nodes: &NodeIndex, node: &Node, (key, value): &(String, String)) -> Option<(Risk, String)> {
        if self.untouchable.has_node_selector(key) {
            return None;
        }
        let selector = self.spec()?.get_mut("nodeSelector")?.as_object_mut()?;
        selector.remove(key)?;
        let meant = near_miss::meant_label(nodes, key, std::slice::from_ref(value)).filter(|meant| meant.is_on(node));
        Some(match meant.and_then(|meant| Some((meant.value?.1, meant))) {
            Some((real, meant)) => {
                selector.insert(meant.key.to_owned(), real.into());
                *self.corrected.get_or_insert(0) += meant.distance;
                (risk_of(&meant), format!("correct nodeSelector to {}={real:?}", meant.key))
            }
            None => match node.label(key) {
                Some(real) => {
                    selector.insert(key.clone(), real.into());
                    (Risk::Loosens, format!("change nodeSelector to {key}={real:?}"))
                }
                None => (Risk::Loosens, format!("drop {key} from nodeSelector")),
            },
        })
    }

    fn widen_term(
        &mut self,
        nodes: &NodeIndex,
        node: &Node,
        pod: &Pod,
        index: usize,
        failing: &[usize],
    ) -> Option<(Risk, String)> {
        let mut corrected = self.corrected;
        let is_editable = !self.untouchable.node_affinity && !self.untouchable.pin;
        let term = pod.steering().required_terms().get(index).filter(|_| is_editable)?;
        let affinity = self.spec()?.get_mut("affinity")?.get_mut("nodeAffinity")?;
        let written = affinity.get_mut(REQUIRED)?.get_mut("nodeSelectorTerms")?.get_mut(index)?;
        let (mut risk, mut steps, mut left) = (Risk::None, Vec::new(), term.expressions.len() + term.fields.len());
        for &position in failing.iter().rev() {
            let (list, offset, requirement) = match term.expressions.get(position) {
                Some(expression) => ("matchExpressions", position, expression),
                None => {
                    ("matchFields", position - term.expressions.len(), &term.fields[position - term.expressions.len()])
                }
            };
            let list = written.get_mut(list)?.as_array_mut().filter(|list| offset < list.len())?;
            let is_in = *requirement.operator() == Operator::In && position < term.expressions.len();
            let meant = near_miss::meant_by(nodes, requirement).filter(|_| position < term.expressions.len());
            if let Some(meant) = meant.filter(|meant| meant.is_on(node)) {
                list[offset]["key"] = meant.key.into();
                let mut step = format!("correct node affinity to {}", meant.key);
                if let Some((slip, real)) = meant.value {
                    let values = requirement.values().iter().map(|value| if value == slip { real } else { value });
                    list[offset]["values"] = values.collect();
                    step += &format!("={real:?}");
                }
                (risk, corrected) = (risk.max(risk_of(&meant)), Some(corrected.unwrap_or(0) + meant.distance));
                steps.push(step);
                continue;
            }
            risk = Risk::Loosens;
            if let Some(real) = node.label(requirement.key()).filter(|_| is_in) {
                list[offset].get_mut("values")?.as_array_mut()?.push(real.into());
                steps.push(format!("allow {}={real:?} in node affinity", requirement.key()));
            } else {
                list.remove(offset);
                left -= 1;
                steps.push(format!("drop `{requirement}` from node affinity"));
            }
        }
        // A term with nothing left would match no node, where it should now match all.
        if left == 0 {
            affinity.as_object_mut()?.remove(REQUIRED);
            return Some((Risk::Loosens, "drop the required node affinity".to_owned()));
        }
        steps.reverse();
        self.corrected = corrected;
        Some((risk, steps.join("; ")))
    }

    fn free_port(&mut self, pod: &Pod, port: &HostPort) -> Option<(Risk, String)> {
        let spec = self.spec()?;
        spec.remove("hostNetwork");
        for (field, containers) in [("containers", &pod.spec.containers), ("initContainers", &pod.spec.init_containers)]
        {
            for (index, container) in containers.iter().enumerate() {
                for (position, _) in container.ports.iter().enumerate().filter(|(_, listed)| listed.host == *port) {
                    spec.get_mut(field)?
                        .get_mut(index)?
                        .get_mut("ports")?
                        .get_mut(position)?
                        .as_object_mut()?
                        .insert("hostPort".into(), 0.into());
                }
            }
        }
        let network = if pod.spec.host_network { " and the host network" } else { "" };
        Some((Risk::Shrinks, format!("give up host port {}{network}", port.port)))
    }

    /// Scales every request for `resource` down until the pod takes no more than `free`.
    fn shrink(&mut self, pod: &Pod, resource: &str, free: i64) -> Option<(Risk, String)> {
        let overhead = pod.spec.overhead.get(resource).map_or(0, |quantity| to_units(resource, *quantity));
        let room = free.saturating_sub(overhead).max(0);
        let is_exact = is_extended(resource) || resource.starts_with("hugepages-");
        let set = |holder: &mut Map<String, Json>, amount: i64| {
            let resources = map_at(holder, "resources")?;
            for side in ["requests", "limits"].into_iter().take(if is_exact { 2 } else { 1 }) {
                map_at(resources, side)?.insert(resource.to_owned(), format_amount(resource, amount).into());
            }
            Some(())
        };
        let spec = self.spec()?;
        let lowered = lower_requests(&pod.spec, resource, room);
        for (field, index, amount) in lowered.containers {
            set(spec.get_mut(field)?.get_mut(index)?.as_object_mut()?, amount)?;
        }
        if let Some(amount) = lowered.pod_level {
            set(spec, amount)?;
        }
        Some(match room {
            0 => (Risk::DropsRequest, format!("request no {resource}")),
            _ => (
                Risk::Shrinks,
                format!("lower the {resource} requests to at most {} in all", format_amount(resource, room)),
            ),
        })
    }

    /// Stops nodes that the pod cannot use from holding the spread's minimum down.
    fn honor_taints(&mut self, fit: &Fit, position: usize) -> Option<(Risk, String)> {
        let spread = fit.spread().iter().find(|spread| spread.position == position)?;
        if fit.pod().spec.spread[position].honors_taints || spread.eligible.without(fit.tolerated()).is_empty() {
            return None;
        }
        self.constraint(position)?.insert("nodeTaintsPolicy".into(), "Honor".into());
        Some((Risk::None, format!("set nodeTaintsPolicy: Honor on topologySpreadConstraints[{position}]")))
    }

    fn soften_spread(&mut self, position: usize) -> Option<(Risk, String)> {
        let constraint = self.constraint(position)?;
        constraint.insert("whenUnsatisfiable".into(), "ScheduleAnyway".into());
        constraint.remove("minDomains");
        let key = constraint.get("topologyKey").cloned();
        // Two soft constraints on one key are refused.
        let list = list_at(self.spec()?, "topologySpreadConstraints")?;
        if list.iter().filter(|other| other.get("topologyKey") == key.as_ref()).count() > 1 {
            list.remove(position);
        }
        Some((Risk::Loosens, format!("make topologySpreadConstraints[{position}] ScheduleAnyway")))
    }

    fn constraint(&mut self, position: usize) -> Option<&mut Map<String, Json>> {
        self.spec()?.get_mut("topologySpreadConstraints")?.get_mut(position)?.as_object_mut()
    }

    fn soften_pod_term(&mut self, side: &str, position: usize) -> Option<(Risk, String)> {
        let terms = self.spec()?.get_mut("affinity")?.get_mut(side)?.as_object_mut()?;
        let required = list_at(terms, REQUIRED).filter(|list| position < list.len())?;
        let term = required.remove(position);
        if required.is_empty() {
            terms.remove(REQUIRED);
        }
        list_at(terms, PREFERRED)?.push(json!({"weight": 100, "podAffinityTerm": term}));
        Some((Risk::Loosens, format!("make the required {side} term {position} a preferred one")))
    }

    /// Changes the labels by which other pods' anti-affinity picks this pod out.
    fn relabel(&mut self, cluster: &Cluster, fit: &Fit, target: Slot) -> Option<(Risk, String)> {
        let untouchable = self.untouchable;
        let labels = map_at(map_at(self.template()?.as_object_mut()?, "metadata")?, "labels")?;
        let mut keys = Vec::new();
        for (_, term) in existing_anti_affinity(cluster, fit.pod(), target) {
            let requirement =
                term.selector.as_ref()?.requirements().find(|requirement| !untouchable.has_label(requirement.key()))?;
            match (requirement.operator(), requirement.values().first()) {
                (Operator::In | Operator::Exists, _) => labels.remove(requirement.key()),
                (_, value) => labels.insert(requirement.key().to_owned(), value.map_or("true", String::as_str).into()),
            };
            keys.push(requirement.key());
        }
        keys.dedup();
        Some((Risk::Loosens, format!("change the label {} to escape other pods' anti-affinity", keys.join(", "))))
    }

    fn drop_unscorable(&mut self, pod: &Pod) -> Option<()> {
        let is_bad = |preferred: &crate::model::PreferredTerm| {
            preferred.term.expressions.iter().any(|expression| !expression.parses())
        };
        let position = pod.steering().preferred.iter().position(is_bad)?;
        let terms = self.spec()?.get_mut("affinity")?.get_mut("nodeAffinity")?.get_mut(PREFERRED)?.as_array_mut()?;
        (position < terms.len()).then(|| terms.remove(position))?;
        self.steps.push("drop the preferred term that the scheduler cannot parse".to_owned());
        Some(())
    }
}

fn risk_of(meant: &Meant<'_>) -> Risk {
    if meant.is_sure { Risk::None } else { Risk::Guess }
}

fn list_at<'m>(map: &'m mut Map<String, Json>, key: &str) -> Option<&'m mut Vec<Json>> {
    or_default(map, key, json!([])).as_array_mut()
}

pub(super) fn map_at<'m>(map: &'m mut Map<String, Json>, key: &str) -> Option<&'m mut Map<String, Json>> {
    or_default(map, key, json!({})).as_object_mut()
}

fn or_default<'m>(map: &'m mut Map<String, Json>, key: &str, default: Json) -> &'m mut Json {
    let value = map.entry(key).or_insert(Json::Null);
    if value.is_null() {
        *value = default;
    }
    value
}
