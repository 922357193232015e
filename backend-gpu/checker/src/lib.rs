//! Runs a function of the thread IR on the host, and stops at the first hazard.
//!
//! **Unstable:** this crate is internal to `tilewright`, and may change in any release.
//!
//! It needs no GPU's compiler, so it serves any target. Blocks run one after another. In a block, the
//! lanes of a subgroup run together, and a subgroup runs until it must wait for another. It finds:
//!
//! - an address that leaves its shared buffer or its tensor's elements, or is misaligned;
//! - a read of shared memory that was never written through that buffer;
//! - two accesses by one block's threads, of which one writes, that nothing orders;
//! - a missing wait or proxy fence around an asynchronous copy or product;
//! - a barrier or a shuffle that only part of a subgroup reaches, and a wait that cannot end.
//!
//! Races are found from what orders two accesses, and not from the order in which they happened to
//! run. Races between blocks are `Sim`'s to find.

mod block;
mod clock;
mod evaluate;
mod hazard;
mod instructions;
mod matrices;
mod memory;
mod subgroup;
mod tensors;
mod value;

pub use hazard::Hazard;
use tilewright_gpu::ir::Function;
use tilewright_ir::Launch;

/// The blocks of a persistent function. It is odd, so that they seldom share the tiles evenly.
const RESIDENT_BLOCKS: u64 = 3;

/// Runs every block of `launch`. `log` is where the function prints, as
/// [`empty_log`](tilewright_gpu::PrintFormats::empty_log) made it.
///
/// # Safety
///
/// `launch` must have passed the checks of the kernel's signature, and have any workspace. Its tensors
/// must lie in the host's memory, and be borrowed for the whole call, the outputs exclusively.
pub unsafe fn run(function: &Function, launch: &Launch<'_>, log: &mut [u64]) -> Result<(), Hazard> {
    if !function.assumptions.hold_for(launch) {
        return Err("the function's assumptions do not hold for this launch".to_owned().into());
    }
    let all = function.assumptions.grid.blocks(launch);
    let blocks = if function.is_persistent { all.min(RESIDENT_BLOCKS) } else { all };
    // SAFETY: the caller's promise.
    let tensors = unsafe { tensors::Tensors::new(function, launch, log) };
    let mut memory = memory::Memory::new(function, tensors);
    (0..blocks).try_for_each(|number| {
        block::run(subgroup::Place { function, launch, number, blocks }, &mut memory)
    })
}
