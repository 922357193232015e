//! Writes a default in the terms that a user would.

use tilewright_ir::{Expr, Kernel, ParamId, Schedule, StepCall, words};

pub(super) fn schedule(
    guards: Vec<Expr>,
    steps: impl IntoIterator<Item = Option<StepCall>>,
) -> Schedule {
    Schedule { guards, steps: steps.into_iter().flatten().collect(), ..Schedule::default() }
}

/// The step `name` on `tensors`, if there are any.
pub(super) fn step_on(
    name: &str,
    kernel: &Kernel,
    tensors: impl IntoIterator<Item = ParamId>,
) -> Option<StepCall> {
    let arg = |tensor: ParamId| (kernel.signature.params[tensor].name.as_str(), None);
    let args = words::distinct(tensors.into_iter().map(arg));
    (!args.is_empty()).then(|| StepCall::unwritten(name, args))
}
