//! One copy of each value that many pods share.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashSet;

use crate::kinds::Object;
use crate::model::{Demand, Labels, Name, PodSpec};

const FIRST_SWEEP: usize = 1024;

/// Lets the replicas of a workload share one copy of their labels, spec and demand, and pods their longer names.
#[derive(Debug, Default)]
pub struct Interner {
    labels: Pool<Labels>,
    specs: Pool<PodSpec>,
    demands: Pool<Demand>,
    names: Pool<str>,
}

impl Interner {
    pub fn share(&self, object: &mut Object) {
        if let Object::Pod(pod) = object {
            let pod = Arc::make_mut(pod);
            self.labels.share(&mut pod.labels);
            self.specs.share(&mut pod.spec);
            self.demands.share(&mut pod.demand);
            let owner = pod.owner.as_mut().map(|owner| &mut owner.name);
            pod.node.iter_mut().chain(owner).chain([&mut pod.namespace]).for_each(|name| self.share_name(name));
        }
    }

    fn share_name(&self, name: &mut Name) {
        if name.is_heap_allocated() {
            let mut text: Arc<str> = std::mem::take(name).into();
            self.names.share(&mut text);
            *name = text.into();
        }
    }
}

#[derive(Debug)]
struct Pool<T: Hash + Eq + ?Sized> {
    values: DashSet<Arc<T>, foldhash::fast::RandomState>,
    inserts_until_sweep: AtomicUsize,
}

impl<T: Hash + Eq + ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: DashSet::default(), inserts_until_sweep: AtomicUsize::new(FIRST_SWEEP) }
    }
}

impl<T: Hash + Eq + ?Sized> Pool<T> {
    fn share(&self, value: &mut Arc<T>) {
        if let Some(shared) = self.values.get(value).map(|shared| Arc::clone(&shared)) {
            *value = shared;
            return;
        }
        self.values.insert(Arc::clone(value));
        // Values that no pod holds any more are dropped each time the pool may have grown by a quarter.
        if self.inserts_until_sweep.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.inserts_until_sweep.store(FIRST_SWEEP.max(self.values.len() / 4), Ordering::Relaxed);
        }
    }
}
