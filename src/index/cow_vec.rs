//! A copy-on-write vector.

use std::sync::Arc;

use super::Slot;
use super::kernels::WORD_BITS;

/// A value for every slot, cloned in constant time. A chunk covers one word of a slot set.
#[derive(Clone, Debug)]
pub struct CowVec<T> {
    chunks: Arc<Vec<Arc<[T; WORD_BITS]>>>,
}

impl<T> Default for CowVec<T> {
    fn default() -> Self {
        Self { chunks: Arc::default() }
    }
}

impl<T: Clone + Default> CowVec<T> {
    pub fn get(&self, slot: Slot) -> Option<&T> {
        self.chunks.get(slot as usize / WORD_BITS).map(|chunk| &chunk[slot as usize % WORD_BITS])
    }

    pub fn get_mut(&mut self, slot: Slot) -> &mut T {
        let chunks = Arc::make_mut(&mut self.chunks);
        let index = slot as usize / WORD_BITS;
        if chunks.len() <= index {
            chunks.resize(index + 1, Arc::new(std::array::from_fn(|_| T::default())));
        }
        &mut Arc::make_mut(&mut chunks[index])[slot as usize % WORD_BITS]
    }

    pub fn chunks(&self) -> &[Arc<[T; WORD_BITS]>] {
        &self.chunks
    }
}
