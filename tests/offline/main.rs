//! Everything that needs no Kubernetes binary.

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod audit;
mod autoscaling;
mod capacity;
mod check;
mod cli;
mod connections;
mod dumps;
mod each;
mod explain;
mod extender;
mod filters;
mod fixes;
mod fuzz;
mod grpc;
mod hooks;
mod index;
mod inputs;
mod karpenter;
mod layers;
mod lint;
mod manual;
mod memory;
mod neighbours;
mod node_groups;
mod operations;
mod operators;
mod plans;
mod pod_index;
mod policy;
mod preemption;
mod profiles;
mod quotas;
mod recorded;
mod released;
mod releases;
mod rules;
mod scale_up;
mod scores;
mod storage;
mod telemetry;
mod what_if;
mod workloads;
