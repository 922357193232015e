//! Reads the arguments of steps, with the errors that they share.

use tilewright_ir::{
    AxisId, Diagnostic, Kernel, Loop, LoopVar, NodeId, Op, ParamId, StepArg, StepCall, words,
};

use super::Step;

impl Step {
    /// An error at `pos` whose fix is this step's example.
    pub(super) fn misused(&self, pos: tilewright_ir::Pos, message: String) -> Diagnostic {
        Diagnostic::new(pos, message).help(format!("write it like `{}`", self.example))
    }

    /// Refuses any argument.
    pub(super) fn no_args(&self, call: &StepCall) -> Result<(), Diagnostic> {
        match call.args.first() {
            Some(arg) => Err(self.misused(arg.pos, format!("`{}` takes no arguments", self.name))),
            None => Ok(()),
        }
    }

    /// The arguments, of which there must be some.
    pub(super) fn args<'a>(&self, call: &'a StepCall) -> Result<&'a [StepArg], Diagnostic> {
        if call.args.is_empty() {
            return Err(self.misused(call.pos, format!("`{}` needs arguments", self.name)));
        }
        Ok(&call.args)
    }

    /// The number in `name = number`, from 1 to `most`.
    pub(super) fn count(&self, arg: &StepArg, most: u64) -> Result<u32, Diagnostic> {
        let (step, name) = (self.name, &arg.name);
        let Some(value) = arg.value else {
            return Err(self.misused(arg.pos, format!("`{step}` needs a number for `{name}`")));
        };
        match u32::try_from(value) {
            Ok(count) if (1..=most).contains(&value) => Ok(count),
            _ => {
                Err(Diagnostic::new(arg.pos, format!("`{step}` cannot take {value} for `{name}`"))
                    .help(format!("choose a number from 1 to {most}")))
            }
        }
    }

    /// Refuses `name = number` where only a name belongs.
    pub(super) fn bare(&self, arg: &StepArg) -> Result<(), Diagnostic> {
        match arg.value {
            Some(_) => Err(self
                .misused(arg.pos, format!("`{}` takes no number for `{}`", self.name, arg.name))),
            None => Ok(()),
        }
    }

    /// The tensor that `arg` names.
    pub(super) fn tensor(&self, kernel: &Kernel, arg: &StepArg) -> Result<ParamId, Diagnostic> {
        self.bare(arg)?;
        let params = || kernel.signature.params.iter().filter(|&(id, _)| !kernel.is_workspace(id));
        let tensors = || params().filter(|(_, param)| param.is_tensor());
        let found = tensors().find(|(_, param)| param.name == arg.name);
        found.map(|(id, _)| id).ok_or_else(|| {
            let known = words::names(tensors().map(|(_, param)| &param.name));
            Diagnostic::new(
                arg.pos,
                format!("`{}` has no tensor called `{}`", kernel.name, arg.name),
            )
            .help(format!("its tensors are {known}"))
        })
    }

    /// The tensor that `arg` names, of which the kernel must load a tile.
    pub(super) fn loaded_tensor(
        &self,
        kernel: &Kernel,
        arg: &StepArg,
    ) -> Result<ParamId, Diagnostic> {
        let tensor = self.tensor(kernel, arg)?;
        let loads_tile = |op: &Op| {
            let read = op.access().filter(|_| !matches!(op, Op::Write { .. }));
            read.is_some_and(|read| {
                read.tensor == tensor && !kernel.axes_of(&read.index).is_empty()
            })
        };
        if kernel.ops().any(loads_tile) {
            return Ok(tensor);
        }
        let message = format!(
            "there is nothing to {}: no tile of `{}` is loaded and used",
            self.name, arg.name
        );
        Err(unwanted(arg, message))
    }
}

/// Every loop that `arg` names.
pub(super) fn loops(kernel: &Kernel, arg: &StepArg) -> Result<Vec<LoopVar>, Diagnostic> {
    let all = kernel.loop_vars();
    let named: Vec<LoopVar> =
        all.iter().copied().filter(|&var| kernel.loop_name(var) == arg.name).collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let message = if axes(kernel, arg).is_ok() {
        format!("`{}` is a `whole` axis, not a loop", arg.name)
    } else {
        format!("`{}` has no loop called `{}`", kernel.name, arg.name)
    };
    let known = words::names(all.iter().map(|&var| kernel.loop_name(var)));
    Err(Diagnostic::new(arg.pos, message).help(format!("its loops are {known}")))
}

/// Those of the loops that `arg` names which are sequential, outer ones first.
pub(super) fn sequential_loops<'a>(
    kernel: &'a Kernel,
    arg: &StepArg,
) -> Result<Vec<(NodeId, &'a Loop)>, Diagnostic> {
    loops(kernel, arg)?;
    Ok(kernel.loops().into_iter().filter(|(_, it)| kernel.loop_name(it.var) == arg.name).collect())
}

/// Every axis that `arg` names, `whole` ones too.
pub(super) fn axes(kernel: &Kernel, arg: &StepArg) -> Result<Vec<AxisId>, Diagnostic> {
    let all = kernel.live_axes();
    let named: Vec<AxisId> =
        all.iter().copied().filter(|&axis| kernel.axes[axis].name == arg.name).collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let known = words::names(all.iter().map(|&axis| &kernel.axes[axis].name));
    Err(Diagnostic::new(arg.pos, format!("`{}` has no axis called `{}`", kernel.name, arg.name))
        .help(format!("its axes are {known}")))
}

/// The place in [`Kernel::grid`] of the variable that `arg` names.
pub(super) fn block_loop(kernel: &Kernel, arg: &StepArg) -> Result<usize, Diagnostic> {
    loops(kernel, arg)?;
    kernel.grid.iter().position(|&var| kernel.loop_name(var) == arg.name).ok_or_else(|| {
        let known = words::names(kernel.grid.iter().map(|&var| kernel.loop_name(var)));
        Diagnostic::new(
            arg.pos,
            format!("`{}` is a sequential loop, so its order is fixed", arg.name),
        )
        .help(format!("name a variable of `blocks`: {known}"))
    })
}

/// The names in `call`, for a sentence.
pub(super) fn named(call: &StepCall) -> String {
    words::names(call.args.iter().map(|arg| &arg.name))
}

/// The numbers in `call`, each with its name, for a sentence.
pub(super) fn counted(call: &StepCall) -> String {
    words::list(call.args.iter().map(|arg| format!("{} of `{}`", arg.value.unwrap_or(0), arg.name)))
}

/// An error about `arg` whose fix is to leave it out.
pub(super) fn unwanted(arg: &StepArg, message: String) -> Diagnostic {
    Diagnostic::new(arg.pos, message).help(format!("remove `{}` from this step", arg.name))
}
