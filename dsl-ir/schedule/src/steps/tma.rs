//! `tma(a, b)`: before, every thread copies a part of each staged tile; after, one thread asks the
//! copy engine for the whole tile, and the block waits on an `mbarrier`.

use tilewright_ir::{
    Access, BufferId, Diagnostic, Kernel, Op, Slope, StepArg, StepCall, Target, ValueId,
};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments, show_tile};
use crate::schedule::LONGEST_BOX;
use crate::{Arrangement, CHUNK, Scheduled};

const MOST_RANK: usize = 5;
/// A copy starts at a multiple of this many bytes of shared memory.
const ALIGNMENT: u64 = 128;

pub(super) static STEP: Step = Step {
    name: "tma",
    example: "tma(a, b)",
    effect: "Has the copy engine fetch a tensor's staged tiles, in place of the threads.",
    refused: "The target is before sm_90; the tensor is not staged, is padded or is an output; or a tile is not a box of it, in rows of a multiple of 16 bytes.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates).needing(&["stage"]).excluding(&["pad"]),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let fetched = scope.tensors(|op, access| match *op {
        Op::Load { fill, .. } if scope.has_tma() => obstacle(&scope.kernel, access, fill).is_none(),
        _ => false,
    });
    STEP.offer_each(fetched, true)
}

/// Refuses `call` on a target with no copy engine.
pub(super) fn require_engine(draft: &Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    if draft.target.gpu().is_some_and(|gpu| gpu.has_tma) {
        return Ok(());
    }
    let family = draft.target.family();
    let first = Target::earliest(|gpu| gpu.has_tma).expect("a built-in GPU has one");
    let message = format!("`{}` needs the copy engine of {first}, which {family} lacks", call.name);
    Err(Diagnostic::new(call.pos, message)
        .help(format!("use `target = {first}`, or remove this step")))
}

/// Each copy of a tile of the tensor that `arg` names.
fn copies<'a>(
    kernel: &'a Kernel,
    arg: &'a StepArg,
) -> impl Iterator<Item = (BufferId, &'a Access, Option<ValueId>)> {
    kernel.ops().filter_map(|op| match op {
        Op::Stage { buffer, access, fill }
            if kernel.signature.params[access.tensor].name == arg.name =>
        {
            Some((*buffer, access, *fill))
        }
        _ => None,
    })
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    require_engine(draft, call)?;
    for arg in STEP.args(call)? {
        let (kernel, name) = (&*draft.kernel, &arg.name);
        let tensor = STEP.tensor(kernel, arg)?;
        if copies(kernel, arg).next().is_none() {
            return Err(Diagnostic::new(arg.pos, format!("`{name}` is not staged"))
                .help(format!("put `stage({name})` before this step")));
        }
        let obstacle = |(_, access, fill)| obstacle(kernel, access, fill);
        if let Some(reason) = copies(kernel, arg).find_map(obstacle) {
            let message = format!("the copy engine cannot fetch `{name}`: {reason}");
            return Err(arguments::unwanted(arg, message));
        }
        draft.gpu.tma.push(tensor);
    }
    Ok(())
}

/// What keeps the copy engine from making this copy at any tile size.
pub(crate) fn obstacle(kernel: &Kernel, access: &Access, fill: Option<ValueId>) -> Option<String> {
    let (param, rank) = (&kernel.signature.params[access.tensor], access.index.len());
    let counts = |&index: &ValueId| match kernel.ty(index).axes[..] {
        [] => true,
        [axis] => {
            kernel.slope(index, axis) == Slope::Constant(1)
                && access.index.iter().filter(|&&it| kernel.ty(it).has(axis)).count() == 1
        }
        _ => false,
    };
    Some(if param.is_mutable() {
        "it is an output, and the engine does not see the block's stores in order".to_owned()
    } else if rank > MOST_RANK {
        format!("it has {rank} axes, and the engine takes {MOST_RANK}")
    } else if !access.index.iter().all(counts) {
        "each index must be a scalar, or an axis of its own plus a scalar".to_owned()
    } else if kernel.contiguous_axis(access).is_none() {
        "its last index must be an axis".to_owned()
    } else if !fill.is_none_or(|fill| kernel.is_zero(fill)) {
        "the engine fills only with zeros".to_owned()
    } else {
        return None;
    })
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    for arg in &call.args {
        for (buffer, ..) in copies(kernel, arg) {
            let Some((reason, help)) = misfit(scheduled, buffer, &arg.name) else { continue };
            let message = format!("the copy engine cannot fetch `{}`: {reason}", arg.name);
            let note = format!("a tile is {}", show_tile(kernel, &kernel.buffers[buffer].ty));
            return Err(Diagnostic::new(arg.pos, message).note(note).help(help));
        }
    }
    Ok(format!("The copy engine fetches the tiles of {}.", arguments::named(call)))
}

/// Whether the copy engine can fill `buffer` with what `stage` copies, as the tensor's axes are
/// ordered now. A backend that reorders them asks again.
pub fn can_fetch(scheduled: &Scheduled, stage: &Op) -> bool {
    matches!(*stage, Op::Stage { buffer, ref access, fill }
        if obstacle(&scheduled.kernel, access, fill).is_none() && misfit(scheduled, buffer, "").is_none())
}

/// Why the copy engine cannot fill `buffer` at these sizes, and a fix.
fn misfit(scheduled: &Scheduled, buffer: BufferId, name: &str) -> Option<(String, String)> {
    let (kernel, order) = (&scheduled.kernel, scheduled.kernel.buffer_order(buffer));
    let tilewright_ir::Buffer { tensor, ty, .. } = &kernel.buffers[buffer];
    let (bytes, rows) = (ty.dtype.bytes(), kernel.elements(&order[1..]));
    let (row, row_name) = (kernel.size(order[0]), &kernel.axes[order[0]].name);
    let (arrangement, panel) = (scheduled.gpu.arrangement(*tensor), scheduled.panel(buffer)?);
    let long = order[1..].iter().find(|&&axis| kernel.size(axis) > LONGEST_BOX);
    let is_vectorized = scheduled.gpu.vector_bytes.iter().any(|(named, _)| named == tensor);
    Some(if is_vectorized || scheduled.choices.prefetched.contains(tensor) {
        let step = if is_vectorized { "vectorize" } else { "prefetch" };
        (
            format!("`{step}` is about copies that threads make"),
            format!("remove `{name}` from `{step}`"),
        )
    } else if arrangement == Arrangement::Padded {
        ("it does not pad rows".to_owned(), format!("use `swizzle({name})` in place of `pad`"))
    } else if !(row * bytes).is_multiple_of(CHUNK) {
        let reason = format!("a row has {} bytes, not a multiple of {CHUNK}", row * bytes);
        (reason, format!("make `{row_name}` a multiple of {}", CHUNK / bytes))
    } else if let Some(&axis) = long {
        let (axis, size) = (&kernel.axes[axis].name, kernel.size(axis));
        let reason = format!("it takes {LONGEST_BOX} rows along an axis, but `{axis}` has {size}");
        (reason, format!("make `{axis}` at most {LONGEST_BOX}"))
    } else if arrangement == Arrangement::Swizzled && !rows.is_multiple_of(8) {
        let reason = format!("it swizzles 8 rows at a time, but the tile has {rows}");
        (reason, format!("choose a multiple of 8, or do not swizzle `{name}`"))
    } else if !(u64::from(panel) * rows * bytes).is_multiple_of(ALIGNMENT) {
        let copied = u64::from(panel) * rows * bytes;
        let reason = format!("each copy would have {copied} bytes, not a multiple of {ALIGNMENT}");
        (reason, format!("make `{row_name}` a multiple of {}", ALIGNMENT / bytes))
    } else {
        return None;
    })
}
