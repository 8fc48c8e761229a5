//! The typed pod of a gRPC query, moved into the model without copying its strings.

use crate::api::latest;
use crate::model::{
    NodeTerm, Operator, PreferredTerm, Requirement, Steering, Toleration, TolerationEffect, TolerationOperator,
};

#[derive(Debug, Default, PartialEq)]
pub struct TypedPod {
    pub steering: Steering,
    pub namespace: String,
    pub labels: crate::model::Labels,
}

impl From<latest::Pod> for TypedPod {
    fn from(mut pod: latest::Pod) -> Self {
        Self { steering: take_steering(&mut pod), namespace: pod.namespace, labels: pod.labels }
    }
}

fn take_steering(pod: &mut latest::Pod) -> Steering {
    let affinity = pod.affinity.take().and_then(|affinity| affinity.node_affinity).unwrap_or_default();
    let required = affinity.required_during_scheduling_ignored_during_execution;
    let preferred = affinity.preferred_during_scheduling_ignored_during_execution.into_iter();
    Steering {
        node_name: Some(std::mem::take(&mut pod.node_name)).filter(|name| !name.is_empty()),
        tolerations: pod.tolerations.drain(..).map(toleration).collect(),
        node_selector: std::mem::take(&mut pod.node_selector).into_iter().collect(),
        required: required.map(|selector| selector.node_selector_terms.into_iter().map(term).collect()),
        preferred: preferred
            .map(|entry| PreferredTerm { weight: entry.weight, term: term(entry.preference.unwrap_or_default()) })
            .collect(),
    }
}

fn toleration(wire: latest::Toleration) -> Toleration {
    Toleration {
        is_operator_implied: wire.operator.is_empty(),
        key: wire.key,
        operator: TolerationOperator::from(wire.operator.as_str()),
        value: wire.value,
        effect: TolerationEffect::parse(&wire.effect),
        seconds: wire.toleration_seconds,
    }
}

fn term(wire: latest::NodeSelectorTerm) -> NodeTerm {
    let requirement = |wire: latest::NodeSelectorRequirement| {
        Requirement::new(wire.key, Operator::from(wire.operator.as_str()), wire.values)
    };
    NodeTerm {
        expressions: wire.match_expressions.into_iter().map(requirement).collect(),
        fields: wire.match_fields.into_iter().map(requirement).collect(),
    }
}
