//! The shape and the options of a launch, and the limits that CUDA's driver would hold them to.

use std::num::NonZeroUsize;

use crate::kernel::Kernel;
use crate::memory::MAX_LOCAL_BYTES;

const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_THREADS: u64 = 1024;
/// The most that any card gives a block. A driver layer applies its own card's limit.
const MAX_SHARED_BYTES: u64 = 227 * 1024;

/// The shape and the options of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// The kernel is stopped after this many warp instructions.
    pub budget: u64,
    /// How many blocks run at once, taking turns. With `None` they run one after another, and a
    /// further one starts early only when all that are running wait on memory.
    pub resident_blocks: Option<NonZeroUsize>,
    /// Shuffles the order of blocks and the lengths of warps' turns, in the same way for the same
    /// seed. With `None`, blocks start in the order of their indices.
    pub seed: Option<u64>,
}

impl Launch {
    /// The default budget: thirty times what a 512³ matmul takes without tensor cores.
    pub const DEFAULT_BUDGET: u64 = 200_000_000;

    /// A launch with no dynamic shared memory and the default options.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Launch {
        let budget = Launch::DEFAULT_BUDGET;
        Launch { grid, block, shared_bytes: 0, budget, resident_blocks: None, seed: None }
    }

    pub(crate) fn threads(&self) -> u64 {
        self.block.iter().map(|&extent| u64::from(extent)).product()
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.grid.iter().map(|&extent| u64::from(extent)).product()
    }

    pub(crate) fn check(&self, kernel: &Kernel, param_bytes: usize) -> Result<(), String> {
        let Launch { grid, block, .. } = *self;
        let fits =
            |shape: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&shape[i]));
        let most_threads = kernel.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        let shared = kernel.static_shared_bytes() + u64::from(self.shared_bytes);
        Err(if !fits(grid, MAX_GRID) || self.blocks() > u32::MAX.into() {
            format!("the grid {grid:?} is empty, exceeds {MAX_GRID:?}, or has 2^32 blocks or more")
        } else if !fits(block, MAX_BLOCK) || self.threads() > most_threads {
            format!(
                "the block {block:?} is empty, or exceeds {MAX_BLOCK:?} or {most_threads} threads"
            )
        } else if let Some(required) = kernel.required_block.filter(|&required| required != block) {
            format!("the block is {block:?}, but the kernel requires {required:?}")
        } else if shared > MAX_SHARED_BYTES {
            format!(
                "it needs {shared} bytes of shared memory, but at most {MAX_SHARED_BYTES} exist"
            )
        } else if kernel.program.functions[0].frame_bytes > MAX_LOCAL_BYTES {
            format!("a thread needs more than {MAX_LOCAL_BYTES} bytes of local memory")
        } else if param_bytes != kernel.param_bytes() {
            format!("its parameters take {} bytes, but got {param_bytes}", kernel.param_bytes())
        } else {
            return Ok(());
        })
    }
}
