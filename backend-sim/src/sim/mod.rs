//! The simulator: runs a scheduled kernel block by block, and checks as it computes.
//!
//! `block` steps through the IR and `tiles` computes on values. Every access to a tensor goes
//! through `memory`, which asks `races` whether another block is in the way. Every use of a staging
//! buffer goes through `scratchpad`.

mod block;
mod grid;
mod loops;
mod memory;
mod races;
mod scratchpad;
mod tiles;

use tilewright_ir::{Launch, Op, Pos, Scheduled};

use crate::workspace;

/// What stopped a simulated kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The source of the operation at fault.
    pub pos: Pos,
    /// What went wrong, and in which block.
    pub message: String,
    /// In a race, the source of the other block's access.
    pub other: Option<Pos>,
}

impl Fault {
    fn at(self, pos: Pos) -> Self {
        Self { pos, ..self }
    }
}

/// A fault whose place is not yet known.
impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { pos: Pos::default(), message, other: None }
    }
}

type Checked<T = ()> = Result<T, Fault>;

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
    outcome.unwrap_or_else(|lack| {
        let arrival = kernel.nodes.iter().find(|(_, node)| matches!(node.op, Op::Arrive { .. }));
        Err(Fault::from(lack.to_string()).at(arrival.map(|(_, node)| node.pos).unwrap_or_default()))
    })
}
