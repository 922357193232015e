//! The simulator: runs a scheduled kernel block by block, and checks as it computes.
//!
//! `block` steps through the IR and `tiles` computes on values. Every access to a tensor goes
//! through `memory`, which asks `races` whether another block is in the way. Every use of a staging
//! buffer goes through `scratchpad`.
//!
//! **Unstable:** this crate is internal to `tilewright`, and may change in any release.

mod block;
mod grid;
mod lifetimes;
mod loops;
mod memory;
mod races;
mod scratchpad;
mod tiles;

use tilewright_ir::{Launch, Pos};
use tilewright_schedule::Scheduled;

use tilewright_cpu::workspace;

/// What stopped a simulated kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The source of the operation at fault.
    pub pos: Pos,
    /// What went wrong, and in which block.
    pub message: String,
    /// In a race, the source of the other block's access.
    pub other: Option<Pos>,
    /// Whether the host ran out of memory, through no fault of the kernel.
    pub lacks_memory: bool,
}

impl Fault {
    /// It has no message yet, as there may be no room for one until the tiles are freed.
    const NO_ROOM: Self =
        Self { pos: Pos(0), message: String::new(), other: None, lacks_memory: true };

    fn at(self, pos: Pos) -> Self {
        Self { pos, ..self }
    }
}

/// A fault whose place is not yet known.
impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { pos: Pos::default(), message, other: None, lacks_memory: false }
    }
}

type Checked<T = ()> = Result<T, Fault>;

/// An empty vector with room for `len` items. Whatever is as large as a tile starts here.
fn room<T>(len: usize) -> Checked<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_or(Err(Fault::NO_ROOM), |()| Ok(items))
}

/// The first `len` of `items`.
fn collect<T>(len: usize, items: impl IntoIterator<Item = T>) -> Checked<Vec<T>> {
    let mut all = room(len)?;
    all.extend(items.into_iter().take(len));
    Ok(all)
}

/// Runs every block of `launch`, in the schedule's order. The kernel must have passed the verifier;
/// it need not have passed the proofs.
///
/// # Safety
///
/// `launch` must have passed the checks of this kernel's signature. Its tensors must lie in the
/// host's memory, and be borrowed for the whole call, the outputs exclusively.
pub unsafe fn run(scheduled: &Scheduled, launch: &Launch<'_>) -> Result<(), Fault> {
    let kernel = &scheduled.kernel;
    let outcome = workspace::lend(kernel.workspace(), launch, |launch| {
        // SAFETY: the caller's promise; the workspace is lent for as long.
        let memory = unsafe { memory::Memory::new(kernel, launch) };
        let mut block = block::Block::new(scheduled, launch, memory);
        grid::for_each_block(scheduled, launch, &mut |spans| block.run(spans))
    });
    let message = match outcome {
        Ok(Err(Fault { lacks_memory: true, .. })) => {
            let name = &kernel.name;
            format!("the host has no room for the tiles and the checks that simulate `{name}`")
        }
        Ok(outcome) => return outcome,
        Err(lack) => lack.to_string(),
    };
    Err(Fault { message, ..Fault::NO_ROOM })
}
