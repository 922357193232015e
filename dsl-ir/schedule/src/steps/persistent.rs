//! `persistent`: before, a block is launched for each tile; after, only as many are launched as the
//! GPU holds at once, and each takes tile after tile.

use tilewright_ir::{Diagnostic, StepCall};

use super::{Candidates, Draft, MachineKind, Step};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "persistent",
    example: "persistent",
    effect: "Launches only the blocks that can be resident at once; each walks many tiles.",
    refused: "The kernel has one block.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(|scope| STEP.offer_if(!scope.block_loops().is_empty(), false)),
    apply,
    check,
};

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    STEP.no_args(call)?;
    draft.gpu.persistent = true;
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    if scheduled.kernel.grid.is_empty() {
        return Err(Diagnostic::new(
            call.pos,
            "there are no tiles to walk: the kernel has one block",
        )
        .help("remove this step"));
    }
    let overlap = match scheduled.gpu.warp_specialize {
        true => " The next tile's copies start while this one's results are stored.",
        false => "",
    };
    Ok(format!(
        "As many blocks as the GPU holds at once stay there, and take the tiles in turn.{overlap}"
    ))
}
