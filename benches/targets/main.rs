//! Every speed and memory target, each as a ratio to a peer measured in the same run.
//!
//!     cargo bench --config .cargo/released.toml --bench targets [-- SECTION...]

mod advice;
mod api_stand_in;
mod as_bytes;
mod devices;
mod dry_run;
#[path = "../fleet/mod.rs"]
mod fleet;
mod gate;
mod in_process;
mod measure;
mod plans;
mod plot;
mod reading;
mod scale_up;
mod scheduler;
mod service;
#[path = "../../tests/support/mod.rs"]
mod support;
mod under_load;
mod upgrade;
mod webhook;
mod whole_scheduler;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SECTIONS: [(&str, fn()); 26] = [
    ("query", in_process::queries),
    ("extender", in_process::extender),
    ("scale", in_process::scale),
    ("advice", advice::deployments),
    ("mixed", advice::mixed),
    ("entangled", advice::entangled),
    ("scale-up", scale_up::run),
    ("plans", plans::run),
    ("upgrade", upgrade::run),
    ("calls", service::calls),
    ("latency", service::latency),
    ("memory", service::memory),
    ("backlog", under_load::memory),
    ("fairness", under_load::fairness),
    ("hard", under_load::hard_questions),
    ("dumps", reading::dumps),
    ("pending", reading::pending),
    ("command", reading::live_command),
    ("gate", gate::run),
    ("dry-run", dry_run::run),
    ("scheduler", scheduler::node_rules),
    ("throughput", scheduler::throughput),
    ("tiers", scheduler::tiers),
    ("webhook", webhook::run),
    ("fit", whole_scheduler::run),
    ("devices", devices::run),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    println!("| What | Berth | Peer | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |");
    for (_, run) in
        SECTIONS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        run();
    }
}
