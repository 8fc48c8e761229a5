//! The typed pod of a gRPC query, moved into the model without copying its strings.

use crate::api::latest;
use crate::model::{
    NodeTerm, Operator, PreferredTerm, Requirement, Steering, Toleration, TolerationEffect, TolerationOperator,
};

/// Takes the steering fields out of `pod`.
pub(super) fn take_steering(pod: &mut latest::Pod) -> Steering {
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
        operator: TolerationOperator::parse(&wire.operator),
        value: wire.value,
        effect: TolerationEffect::parse(&wire.effect),
        seconds: wire.toleration_seconds,
    }
}

fn term(wire: latest::NodeSelectorTerm) -> NodeTerm {
    let requirement = |wire: latest::NodeSelectorRequirement| {
        Requirement::new(wire.key, Operator::parse(&wire.operator), wire.values)
    };
    NodeTerm {
        expressions: wire.match_expressions.into_iter().map(requirement).collect(),
        fields: wire.match_fields.into_iter().map(requirement).collect(),
    }
}
