//! `tile(m = 128)`: before, the axis `m` has no size; after, it covers 128 positions at a time.

use tilewright_ir::limits::MAX_TILE_SIZE;
use tilewright_ir::{Diagnostic, LoopVar, StepCall};

use super::{Candidate, Candidates, Draft, EVERY_MACHINE, MachineKind, Scope, Step, arguments};
use crate::Scheduled;

pub(super) static STEP: Step = Step {
    name: "tile",
    example: "tile(m = 128, k = 32)",
    effect: "Sets how many positions of each axis a tile covers.",
    refused: "A size is zero or above 2^20, no loop over `tiles` has that name, or a tile cannot fit.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

/// Powers of two, the sizes halfway between them, and those that cover a loop in one or two tiles.
fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let (kernel, machine) = (&scope.kernel, scope.machine());
    let is_in_a_dot =
        |axis| kernel.dots().iter().any(|(dot, _)| kernel.axes_of(&dot.operands()).contains(&axis));
    let is_in_a_result = |axis| kernel.dots().iter().any(|(_, result)| result.contains(&axis));
    let mut offers = Vec::new();
    for (name, var) in scope.named(kernel.loop_vars()) {
        let LoopVar::Tiles(axis) = var else { continue };
        let main = match (machine, scope.has_product() && is_in_a_dot(axis)) {
            (MachineKind::Gpu, true) if is_in_a_result(axis) => 32..=256,
            (MachineKind::Gpu, true) => 16..=128,
            (MachineKind::Gpu, false) => 1..=8192,
            (_, true) => 32..=2048,
            (_, false) => 1..=16384,
        };
        let span = scope.span(var).min(MAX_TILE_SIZE);
        let most = span.next_power_of_two().min(4 * main.end());
        let least = (main.start() / 4).clamp(1, most);
        let powers = (least.ilog2()..=most.ilog2()).map(|power| 1 << power);
        let halfway = powers.clone().map(|size| size / 4 * 3).filter(|&size| size >= 24);
        let covering = [span, span.div_ceil(2)].into_iter().filter(|it| (least..most).contains(it));
        offers.extend(powers.chain(halfway).chain(covering).map(|size: u64| {
            let is_main =
                size.is_power_of_two() && (most.min(*main.start())..=*main.end()).contains(&size);
            (vec![(name, Some(size))], is_main)
        }));
    }
    STEP.offer(offers)
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let kernel = &mut *draft.kernel;
    for arg in STEP.args(call)? {
        let loops = arguments::loops(kernel, arg)?;
        let size = STEP.count(arg, MAX_TILE_SIZE)?;
        if loops.iter().all(|var| matches!(var, LoopVar::Range(_))) {
            let message = format!("`{}` runs over a range, one position at a time", arg.name);
            return Err(Diagnostic::new(arg.pos, message)
                .help("loop over `tiles(..)` to make it an axis, or remove it from this step"));
        }
        for var in loops {
            if let LoopVar::Tiles(axis) = var {
                kernel.axes[axis].size = Some(size);
            }
        }
    }
    Ok(())
}

fn check(_: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    Ok(format!("A tile covers {}; one at an edge is smaller.", arguments::counted(call)))
}
