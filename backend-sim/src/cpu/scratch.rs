//! Each thread's working memory, which is kept from launch to launch.

use std::cell::Cell;

use super::Tile;

/// A load waits for an earlier store to the same place in any page of this size. Large arrays start
/// near the beginning of one, so scratch starts in the middle.
const PAGE: usize = 4096;

thread_local! {
    static MEMORY: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The start of a block's working memory, aligned to a cache line.
#[derive(Clone, Copy, Debug)]
pub struct Scratch(*mut u8);

impl Scratch {
    /// Lends `work` at least `bytes` of this thread's memory. Pages that no block touches cost
    /// nothing, so a launch with small tiles uses little of it.
    pub(super) fn with(bytes: usize, work: impl FnOnce(Self)) {
        // The memory leaves its cell, so a launch within this one gets its own, and a panic frees
        // it. A thread that is shutting down has lost its cell, and gets memory for one launch.
        let mut memory = MEMORY.try_with(Cell::take).unwrap_or_default();
        if memory.len() < bytes + PAGE {
            memory = vec![0; bytes + PAGE];
        }
        let start = memory.as_mut_ptr();
        work(Self(start.wrapping_add((PAGE / 2).wrapping_sub(start.addr()) % PAGE)));
        _ = MEMORY.try_with(|kept| kept.set(memory));
    }

    /// The memory at byte `offset`.
    #[inline(always)]
    pub fn at<T>(self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset).cast()
    }

    /// A tile at byte `offset` whose axis number `unit` has neighbouring elements, and whose rows
    /// are [`row_pitch`](crate::row_pitch) apart.
    #[inline(always)]
    pub fn tile<T, const R: usize>(
        self,
        offset: usize,
        lens: [usize; R],
        unit: usize,
    ) -> Tile<T, R> {
        let (mut strides, mut stride) = ([1; R], crate::row_pitch(lens[unit], size_of::<T>()));
        let mut axis = R;
        while axis > 0 {
            axis -= 1;
            if axis != unit {
                strides[axis] = stride as isize;
                stride *= lens[axis];
            }
        }
        Tile { start: self.at(offset), lens, strides }
    }
}
