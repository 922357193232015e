//! How many blocks a multiprocessor holds at once.

use crate::Gpu;

/// Threads in a warp.
pub const WARP: u32 = 32;
/// Each quarter of a multiprocessor has this many registers.
const QUARTER_REGISTERS: u32 = 16_384;
/// A thread gets its registers this many at a time.
const REGISTER_UNIT: u32 = 8;

/// The registers that each thread may have, if a multiprocessor is to hold `threads`.
pub fn register_limit(threads: u32) -> u32 {
    let warps_per_quarter = (threads / WARP).div_ceil(4);
    (QUARTER_REGISTERS / WARP / warps_per_quarter / REGISTER_UNIT * REGISTER_UNIT).min(255)
}

impl Gpu {
    /// The blocks that one multiprocessor holds, each of `threads` with `registers`.
    pub fn resident_blocks(&self, threads: u32, registers: u32, shared_bytes: u64) -> u32 {
        let per_warp = registers.max(1).next_multiple_of(REGISTER_UNIT) * WARP;
        let by_registers = QUARTER_REGISTERS / per_warp * 4 / threads.div_ceil(WARP);
        // From sm_80 the system takes 1 KiB for each block.
        let reserved = if self.architecture >= 80 { 1024 } else { 0 };
        let by_memory = self.shared_per_sm.checked_div(shared_bytes + reserved);
        let most = by_registers.min(self.threads_per_sm / threads).min(self.blocks_per_sm);
        by_memory.map_or(most, |blocks| blocks.min(most.into()) as u32)
    }
}
