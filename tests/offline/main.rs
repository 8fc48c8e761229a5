//! Everything that needs no Kubernetes binary.

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod check;
mod cli;
mod connections;
mod dumps;
mod extender;
mod filters;
mod fixes;
mod fuzz;
mod grpc;
mod index;
mod inputs;
mod layers;
mod lint;
mod manual;
mod neighbours;
mod operations;
mod pod_index;
mod policy;
mod recorded;
mod released;
mod rules;
mod what_if;
mod workloads;
