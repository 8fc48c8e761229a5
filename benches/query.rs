//! Filter plus the ten best scores, on one thread: the index against the plain evaluator. There is no cache to hit.

mod fleet;
#[path = "../tests/support/mod.rs"]
mod support;

use std::hint::black_box;

use berth::place::reference;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn filter_and_score(criterion: &mut Criterion) {
    let (cluster, nodes) = fleet::after_churn(fleet::NODES, fleet::fleet_node);
    let pods = fleet::pods(fleet::ordinary_spec);
    assert!(pods.iter().all(|pod| fleet::indexed_best(&cluster, pod) == reference::best(pod, &nodes, fleet::TOP)));

    let mut group = criterion.benchmark_group("600 pods on 5000 nodes");
    group.throughput(Throughput::Elements(pods.len() as u64)).sampling_mode(SamplingMode::Flat).sample_size(10);
    group.bench_function("plain", |bencher| {
        bencher.iter(|| pods.iter().for_each(|pod| drop(black_box(reference::best(pod, &nodes, fleet::TOP)))));
    });
    group.bench_function("index", |bencher| {
        bencher.iter(|| pods.iter().for_each(|pod| drop(black_box(fleet::indexed_best(&cluster, pod)))));
    });
    group.finish();
}

criterion_group!(benches, filter_and_score);
criterion_main!(benches);
