//! Berth against a real etcd, kube-apiserver, kube-scheduler, controllers, kubectl, helm and Prometheus.
//!
//!     cargo test --test live -- --test-threads 3

#[path = "../../benches/fleet/mod.rs"]
mod fleet;
#[path = "../support/mod.rs"]
mod support;

mod admission;
mod api_client;
mod chart;
mod clients;
mod controllers;
mod developers;
mod devices;
mod dry_run;
mod dumps;
mod extender;
mod faults;
mod fixes;
mod gate_jobs;
mod generated;
mod governed_releases;
mod helm;
mod kubeconfig;
mod maintenance;
mod mixed_load;
mod not_running;
mod page;
mod page_answers;
mod page_size;
mod parity;
mod plans;
mod pod_security;
mod preemption;
mod production;
mod profiles;
mod pull_requests;
mod releases;
mod replicas;
mod repository;
mod scale_up;
mod scores;
mod shared_disks;
mod upgrades;
mod validation;
mod webhook;
mod what_if;
