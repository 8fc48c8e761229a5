//! The allocator of the binary and the benchmarks. Decoding requests is mostly small allocations, and mimalloc
//! hands freed memory back after a relist.

#![allow(unsafe_code, reason = "an allocator is unsafe to implement")]

use std::alloc::{GlobalAlloc, Layout};

use libmimalloc_sys::{
    mi_free, mi_malloc, mi_malloc_aligned, mi_realloc, mi_realloc_aligned, mi_zalloc, mi_zalloc_aligned,
};

/// mimalloc, asked for alignment only where it is needed. The `mimalloc` crate always asks, and for a size that is
/// no power of two that means a slow path and a block of the next size up.
pub struct Allocator;

/// Hands this thread's free memory back to the system. mimalloc does that by itself only while a thread allocates.
pub fn release() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// Every mimalloc block is aligned to a word at least.
fn is_plain(layout: Layout) -> bool {
    layout.align() <= align_of::<usize>()
}

// SAFETY: each call returns null or a block of the layout's size and alignment, and `mi_free` takes any such block.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        unsafe { if is_plain(layout) { mi_malloc(size) } else { mi_malloc_aligned(size, align) }.cast() }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        unsafe { if is_plain(layout) { mi_zalloc(size) } else { mi_zalloc_aligned(size, align) }.cast() }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (block, align) = (block.cast(), layout.align());
        unsafe {
            if is_plain(layout) { mi_realloc(block, size) } else { mi_realloc_aligned(block, size, align) }.cast()
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { mi_free(block.cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_zeroed_and_keep_their_bytes_as_they_grow() {
        for align in (0..13).map(|power| 1 << power) {
            for size in [1, 7, 24, 40, 632, 640, 5000, 100_000] {
                let layout = Layout::from_size_align(size, align).unwrap();
                unsafe {
                    let used = Allocator.alloc(layout);
                    assert_eq!(used.addr() % align, 0);
                    used.write_bytes(1, size);
                    Allocator.dealloc(used, layout);

                    let block = Allocator.alloc_zeroed(layout);
                    assert_eq!((block.addr() % align, std::slice::from_raw_parts(block, size)), (0, &*vec![0; size]));
                    block.write_bytes(7, size);
                    let grown = Allocator.realloc(block, layout, size * 3);
                    assert_eq!((grown.addr() % align, std::slice::from_raw_parts(grown, size)), (0, &*vec![7; size]));
                    Allocator.dealloc(grown, Layout::from_size_align(size * 3, align).unwrap());
                }
            }
        }
    }
}
