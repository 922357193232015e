//! `vectorize(x, bytes = 16)`: before, the compiler chooses how many bytes of `x` a thread moves at
//! once; after, it is 16 in every launch whose arguments are aligned.

use tilewright_ir::{Diagnostic, Op, ParamId, StepArg, StepCall, WriteMode, words};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments};
use crate::{CHUNK, Scheduled};

const BYTES: &str = "bytes";

pub(super) static STEP: Step = Step {
    name: "vectorize",
    example: "vectorize(x, bytes = 16)",
    effect: "Sets the width of each thread's accesses to a tensor; an unaligned launch gets narrower ones.",
    refused: "The width is not 4, 8 or 16, a tile's rows are not a multiple of it, or an access is not to whole, aligned runs.",
    machines: &[MachineKind::Gpu],
    keywords: &[BYTES],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let tensors = scope.tensors(|_, access| scope.kernel.contiguous_axis(access).is_some());
    let widths = |name| [8, 16].map(|bytes| (vec![(name, None), (BYTES, Some(bytes))], false));
    STEP.offer(tensors.into_iter().flat_map(widths))
}

fn is_width(arg: &StepArg) -> bool {
    arg.name == BYTES && arg.value.is_some()
}

fn tensors(call: &StepCall) -> impl Iterator<Item = &StepArg> {
    call.args.iter().filter(|arg| !is_width(arg))
}

fn width(call: &StepCall) -> Result<u64, Diagnostic> {
    let Some(arg) = call.args.iter().find(|arg| is_width(arg)) else { return Ok(CHUNK) };
    arg.value.filter(|bytes| [4, 8, 16].contains(bytes)).ok_or_else(|| {
        Diagnostic::new(arg.pos, format!("a thread cannot move `{arg}` at once"))
            .help("choose 4, 8 or 16")
    })
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let bytes = width(call)?;
    if tensors(call).next().is_none() {
        return Err(STEP.misused(call.pos, "`vectorize` needs a tensor".to_owned()));
    }
    for arg in tensors(call) {
        let tensor = STEP.tensor(draft.kernel, arg)?;
        draft.gpu.vector_bytes.push((tensor, bytes as u32));
    }
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let bytes = width(call)?;
    for arg in tensors(call) {
        check_tensor(scheduled, STEP.tensor(&scheduled.kernel, arg)?, arg, bytes)?;
    }
    let names = words::names(tensors(call).map(|arg| &arg.name));
    Ok(format!("Where they are aligned, a thread moves {bytes} bytes of {names} at a time."))
}

/// The backend checks the rest: that each run can start at a multiple of the width.
fn check_tensor(
    scheduled: &Scheduled,
    tensor: ParamId,
    arg: &StepArg,
    bytes: u64,
) -> Result<(), Diagnostic> {
    let (kernel, name) = (&scheduled.kernel, &arg.name);
    let dtype = kernel.signature.params[tensor].dtype;
    let refuse = |reason: String| {
        arguments::unwanted(arg, format!("`{name}` cannot move {bytes} bytes at a time: {reason}"))
    };
    if bytes < dtype.bytes() {
        return Err(refuse(format!("one {dtype} has {}", dtype.bytes())));
    }
    let tiles = kernel
        .ops()
        .filter_map(|op| Some((op, op.access()?)))
        .filter(|(_, access)| access.tensor == tensor && !kernel.axes_of(&access.index).is_empty());
    let tiles: Vec<_> = tiles.collect();
    if tiles.is_empty() {
        return Err(refuse("no tile of it is loaded or stored".to_owned()));
    }
    for (op, access) in tiles {
        if matches!(op, Op::Write { mode, .. } if *mode != WriteMode::Store) {
            return Err(refuse("a scatter is atomic for each element".to_owned()));
        }
        let Some(axis) = kernel.contiguous_axis(access) else {
            return Err(refuse("a tile's elements are not neighbours in memory".to_owned()));
        };
        let (count, size) = (bytes / dtype.bytes(), kernel.size(axis));
        if !size.is_multiple_of(count) {
            let axis = &kernel.axes[axis].name;
            return Err(refuse(format!("that is {count} of `{axis}`, and the tile has {size}"))
                .help(format!("make `{axis}` a multiple of {count}, or choose fewer bytes")));
        }
    }
    Ok(())
}
