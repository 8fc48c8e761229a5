//! The resources and ports of containers.

use super::fields::each;
use crate::model::names::is_label_key;
use crate::model::{CPU, Container, MEMORY, PodSpec, Port, Problem, Resources, is_extended};

pub(super) fn check(spec: &PodSpec, problems: &mut Vec<Problem>) {
    for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
        problems.extend(each(field, containers, |one| container(one, spec.host_network)));
    }
    repeated_host_ports(spec, problems);
    problems.extend(pod_level(spec));
}

fn container(container: &Container, host_network: bool) -> Vec<Problem> {
    let mut problems = resources(&container.resources);
    problems.extend(each("ports", &container.ports, |one| port(one, host_network)));
    problems
}

fn resources(resources: &Resources) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (side, list) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, quantity) in list {
            let is_huge = name.starts_with("hugepages-");
            let is_standard = is_huge || matches!(name.as_str(), CPU | MEMORY | "ephemeral-storage");
            let limit = resources.limits.get(name);
            let fault = if !is_label_key(name) || !(is_standard || name.contains('/')) {
                "is not a resource; use cpu, memory, ephemeral-storage, hugepages-SIZE or a name with a domain"
            } else if quantity.millis() < 0 {
                "must not be negative"
            } else if is_extended(name) && !quantity.is_whole() {
                "must be a whole number"
            } else if (is_huge || is_extended(name)) && limit != Some(quantity) {
                "cannot be overcommitted, so it needs a limit equal to the request"
            } else if limit.is_some_and(|limit| quantity > limit) {
                "must not be more than the limit"
            } else {
                continue;
            };
            problems.push(Problem::invalid(format!("resources.{side}[{name}]"), fault));
        }
    }
    let names = || resources.requests.keys().chain(resources.limits.keys());
    if names().any(|name| name.starts_with("hugepages-")) && !names().any(|name| name == CPU || name == MEMORY) {
        problems.push(Problem::invalid("resources", "huge pages need a cpu or memory amount too"));
    }
    problems
}

fn port(port: &Port, host_network: bool) -> Option<Problem> {
    let (field, fault) = if !(1..=65535).contains(&port.container_port) {
        ("containerPort", "must be between 1 and 65535")
    } else if !(0..=65535).contains(&port.host.port) {
        ("hostPort", "must be between 1 and 65535")
    } else if !matches!(port.host.protocol.as_str(), "TCP" | "UDP" | "SCTP") {
        ("protocol", "must be TCP, UDP or SCTP")
    } else if host_network && port.host.port != 0 && port.host.port != port.container_port {
        ("hostPort", "must equal containerPort when hostNetwork is true")
    } else {
        return None;
    };
    Some(Problem::invalid(field, fault))
}

fn repeated_host_ports(spec: &PodSpec, problems: &mut Vec<Problem>) {
    let mut seen = std::collections::HashSet::new();
    for (index, container) in spec.containers.iter().enumerate() {
        for (position, port) in container.ports.iter().enumerate() {
            if port.host.port != 0 && !seen.insert(&port.host) {
                let message = format!("host port {} is already used in this pod", port.host.port);
                problems.push(Problem::invalid(format!("containers[{index}].ports[{position}].hostPort"), message));
            }
        }
    }
}

pub fn pod_level(spec: &PodSpec) -> Vec<Problem> {
    if spec.resources == Resources::default() {
        return Vec::new();
    }
    let mut problems = resources(&spec.resources);
    let containers = spec.container_requests();
    for (side, list) in [("requests", &spec.resources.requests), ("limits", &spec.resources.limits)] {
        for (name, quantity) in list {
            let fault = if !PodSpec::is_pod_level_resource(name) {
                "only cpu, memory and huge pages can be set for the whole pod"
            } else if containers.get(name).is_some_and(|sum| sum > quantity) {
                "must be at least what the containers request together"
            } else {
                continue;
            };
            problems.push(Problem::invalid(format!("resources.{side}[{name}]"), fault));
        }
    }
    problems
}
