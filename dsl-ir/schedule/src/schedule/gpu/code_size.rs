//! How long a thread's code is. Its loops over a tile's elements are unrolled, and NVRTC's time grows
//! with about the square of the length.

use crate::Scheduled;

impl Scheduled {
    /// The most instructions that tiles and unrolling may add to a thread's code. NVRTC takes some
    /// tens of seconds for so many.
    pub const MOST_INSTRUCTIONS: u64 = 30_000;

    /// The fewest threads that keep the code of a kernel with no dot within that limit.
    pub(super) fn threads_for_short_code(&self) -> u64 {
        let kernel = &self.kernel;
        let in_block = kernel.unrolled_copies().into_iter().map(|(node, copies)| {
            let node = &kernel.nodes[node];
            let axes = kernel.axes_of(&[&node.op.operands()[..], &node.results].concat());
            kernel.elements(&axes).saturating_mul(copies * kernel.instructions_per_element(node))
        });
        in_block.fold(0, u64::saturating_add).div_ceil(Self::MOST_INSTRUCTIONS)
    }
}
