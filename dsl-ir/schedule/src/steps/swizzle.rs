//! `swizzle(a)`: before, the rows of a staged tile start in the same banks of shared memory; after,
//! each row's 16-byte chunks are permuted, so that eight rows of one column lie in different banks.

use tilewright_ir::{BufferId, Diagnostic, Kernel, StepArg, StepCall};

use super::{Candidates, Draft, MachineKind, Step, arguments};
use crate::{Arrangement, CHUNK, Scheduled};

pub(super) static STEP: Step = Step {
    name: "swizzle",
    example: "swizzle(a, b)",
    effect: "Permutes the rows of staged tiles so that shared memory has no bank conflicts.",
    refused: "The tensor is not staged or is padded, or its tile's rows are not a multiple of 16 bytes.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(|scope| STEP.offer_each(scope.loaded_matrices(), true))
        .needing(&["stage"]),
    apply: |draft, call| arrange(&STEP, Arrangement::Swizzled, draft, call),
    check,
};

/// Records `arrangement` for each tensor that `call` names.
pub(super) fn arrange(
    step: &Step,
    arrangement: Arrangement,
    draft: &mut Draft<'_>,
    call: &StepCall,
) -> Result<(), Diagnostic> {
    for arg in step.args(call)? {
        let (kernel, name) = (&*draft.kernel, &arg.name);
        let tensor = step.tensor(kernel, arg)?;
        let has_rows = |buffer: BufferId| kernel.buffers[buffer].ty.axes.len() > 1;
        let (message, help) = if buffers(kernel, arg).next().is_none() {
            (format!("`{name}` is not staged"), format!("put `stage({name})` before this step"))
        } else if !buffers(kernel, arg).any(has_rows) {
            let message = format!("the tiles of `{name}` have one axis, and so no rows to arrange");
            (message, format!("remove `{name}` from this step"))
        } else if draft.gpu.arrangement(tensor) != Arrangement::Plain {
            (
                format!("`{name}` cannot be both swizzled and padded"),
                "keep one of the two".to_owned(),
            )
        } else {
            draft.gpu.arrangements.push((tensor, arrangement));
            continue;
        };
        return Err(Diagnostic::new(arg.pos, message).help(help));
    }
    Ok(())
}

/// The staging buffers of the tensor that `arg` names.
pub(super) fn buffers(kernel: &Kernel, arg: &StepArg) -> impl Iterator<Item = BufferId> {
    let name = |buffer| &kernel.signature.params[kernel.buffers[buffer].tensor].name;
    kernel.buffers.ids().filter(move |&buffer| *name(buffer) == arg.name)
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    for arg in &call.args {
        for buffer in buffers(kernel, arg) {
            let (row, dtype) = (kernel.buffer_order(buffer)[0], kernel.buffers[buffer].ty.dtype);
            let (name, axis, size) = (&arg.name, &kernel.axes[row].name, kernel.size(row));
            let bytes = size * dtype.bytes();
            if !bytes.is_multiple_of(CHUNK) {
                let message = format!(
                    "a row of `{name}` has {bytes} bytes, but `swizzle` needs a multiple of {CHUNK}"
                );
                let multiple = CHUNK / dtype.bytes();
                return Err(Diagnostic::new(arg.pos, message)
                    .note(format!("a row is {size} of `{axis}` in {dtype}"))
                    .help(format!(
                        "use `pad({name})`, or make `{axis}` a multiple of {multiple}"
                    )));
            }
        }
    }
    Ok(format!(
        "The 16-byte chunks in each row of {} are permuted, so that a column spans every bank.",
        arguments::named(call)
    ))
}
