//! A copy-on-write hash map.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::OccupiedEntry;

/// A map this small stays in one shard.
const SMALL: usize = 64;

type Shard<K, V> = Arc<HashTable<(K, V)>>;

/// A hash map that is cloned in constant time. A write to a clone copies about the square root of its entries.
/// The order of iteration is arbitrary.
#[derive(Clone, Debug)]
pub struct CowMap<K, V> {
    /// A power of two of them.
    shards: Arc<[Shard<K, V>]>,
    hasher: RandomState,
    len: usize,
}

impl<K, V> Default for CowMap<K, V> {
    fn default() -> Self {
        Self { shards: Arc::new([Shard::default()]), hasher: RandomState::default(), len: 0 }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> CowMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        let shard = &self.shards[shard_of(hash, self.shards.len())];
        shard.find(hash, |(other, _)| other.borrow() == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.shards.iter().flat_map(|shard| shard.iter()).map(|(key, value)| (key, value))
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let old = self.remove(&key);
        self.entry_or(key, || value);
        old
    }

    pub fn entry(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.entry_or(key, V::default)
    }

    pub fn entry_or(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        &mut self.occupied(key, make).0.into_mut().1
    }

    /// Like `shrink`, starting from the default where `key` has no value.
    pub fn update(&mut self, key: K, change: impl FnOnce(&mut V) -> bool)
    where
        V: Default,
    {
        let (mut entry, len) = self.occupied(key, V::default);
        if change(&mut entry.get_mut().1) {
            entry.remove();
            *len -= 1;
        }
    }

    fn occupied(&mut self, key: K, make: impl FnOnce() -> V) -> (OccupiedEntry<'_, (K, V)>, &mut usize) {
        if self.len > SMALL.max(4 * self.shards.len() * self.shards.len()) {
            self.split();
        }
        let Self { shards, hasher, len } = self;
        let hash = hasher.hash_one(&key);
        let entry =
            shard_mut(shards, hash).entry(hash, |(other, _)| *other == key, |(other, _)| hasher.hash_one(other));
        let entry = entry.or_insert_with(|| {
            *len += 1;
            (key, make())
        });
        (entry, len)
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.get(key)?;
        let hash = self.hasher.hash_one(key);
        let entry = shard_mut(&mut self.shards, hash).find_entry(hash, |(other, _)| other.borrow() == key).ok()?;
        self.len -= 1;
        Some(entry.remove().0.1)
    }

    /// Changes the value at `key`, if there is one, and drops it when `shrink` says that nothing is left.
    pub fn shrink<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, shrink: impl FnOnce(&mut V) -> bool)
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        if let Ok(mut entry) = shard_mut(&mut self.shards, hash).find_entry(hash, |(other, _)| other.borrow() == key)
            && shrink(&mut entry.get_mut().1)
        {
            entry.remove();
            self.len -= 1;
        }
    }

    fn split(&mut self) {
        let count = self.shards.len() * 4;
        let mut tables: Vec<HashTable<(K, V)>> = std::iter::repeat_with(HashTable::new).take(count).collect();
        for (key, value) in self.iter() {
            let hash = self.hasher.hash_one(key);
            tables[shard_of(hash, count)]
                .insert_unique(hash, (key.clone(), value.clone()), |(key, _)| self.hasher.hash_one(key));
        }
        self.shards = tables.into_iter().map(Arc::new).collect();
    }
}

/// The table itself uses the lowest and the highest bits.
fn shard_of(hash: u64, shards: usize) -> usize {
    (hash >> 32) as usize & (shards - 1)
}

fn shard_mut<K: Clone, V: Clone>(shards: &mut Arc<[Shard<K, V>]>, hash: u64) -> &mut HashTable<(K, V)> {
    let index = shard_of(hash, shards.len());
    Arc::make_mut(&mut Arc::make_mut(shards)[index])
}
