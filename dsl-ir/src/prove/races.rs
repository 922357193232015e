//! Checks that blocks write disjoint elements, and do not read what another block writes. It goes by the
//! form of each index alone, and needs no arithmetic.

use super::describe::Describer;
use crate::{Access, Diagnostic, Kernel, LoopVar, Op, ParamId, Pos, WriteMode};

/// A load, which has no mode, or a write.
struct Use<'a> {
    access: &'a Access,
    mode: Option<WriteMode>,
    pos: Pos,
}

impl Use<'_> {
    fn is_scatter(&self) -> bool {
        matches!(self.mode, Some(WriteMode::Scatter | WriteMode::ScatterAdd))
    }

    fn method(&self) -> &'static str {
        self.mode.map_or("load", WriteMode::name)
    }
}

/// Each `&mut` tensor with its uses, in program order.
fn outputs(kernel: &Kernel) -> impl Iterator<Item = (ParamId, Vec<Use<'_>>)> {
    let nodes = kernel.walk(&kernel.body);
    let outputs = kernel.signature.params.iter().filter(|(_, param)| param.is_mutable());
    outputs.map(move |(tensor, _)| {
        let uses = nodes.iter().filter_map(|&node| {
            let node = &kernel.nodes[node];
            let access = node.op.access().filter(|access| access.tensor == tensor)?;
            let mode = if let Op::Write { mode, .. } = node.op { Some(mode) } else { None };
            Some(Use { access, mode, pos: node.pos })
        });
        (tensor, uses.collect())
    })
}

/// A tensor that is scattered to is neither loaded nor stored, and has an atomic add if it needs one.
pub(super) fn check_scatters(kernel: &Kernel) -> Result<(), Diagnostic> {
    for (tensor, uses) in outputs(kernel) {
        let param = &kernel.signature.params[tensor];
        let (name, dtype) = (&param.name, param.dtype);
        if let Some(add) = uses.iter().find(|it| it.mode == Some(WriteMode::ScatterAdd))
            && dtype.bytes() < 4
        {
            let message =
                format!("`scatter_add` needs 32- or 64-bit elements, but `{name}` holds `{dtype}`");
            let wider = if dtype.is_float() { "f32" } else { "i32" };
            return Err(Diagnostic::new(add.pos, message)
                .help(format!("make `{name}` a tensor of `{wider}`")));
        }
        if let Some(other) = uses.iter().find(|it| it.is_scatter() != uses[0].is_scatter()) {
            let (first, second) = (uses[0].method(), other.method());
            let message = format!("`{name}` is used with both `{first}` and `{second}`");
            return Err(Diagnostic::new(other.pos, message)
                .note("a scatter may write any element, whichever block loads or stores it")
                .help("load or store it in another launch, or use a second tensor"));
        }
    }
    Ok(())
}

/// Every access to a stored tensor has each block variable alone in the same place. A variable
/// that is `single` has one position, and so tells no blocks apart.
pub(super) fn check_stores(kernel: &Kernel, single: &[bool]) -> Result<(), Diagnostic> {
    for (_, mut uses) in outputs(kernel) {
        // The stores come first, so that a load which disagrees with them gets the blame.
        uses.sort_by_key(|it| it.mode != Some(WriteMode::Store));
        if uses.first().is_none_or(|first| first.mode != Some(WriteMode::Store)) {
            continue;
        }
        for (&var, _) in kernel.grid.iter().zip(single).filter(|(_, single)| !**single) {
            let mut places: Vec<usize> = (0..uses[0].access.index.len()).collect();
            for (count, next) in uses.iter().enumerate() {
                let earlier = places.first().copied().filter(|_| count > 0);
                places.retain(|&place| kernel.is_variable(next.access.index[place], var));
                if places.is_empty() {
                    return Err(race(kernel, var, next, earlier));
                }
            }
        }
    }
    Ok(())
}

/// The error for a use that lacks `var` at the place where the `earlier` uses have it.
fn race(kernel: &Kernel, var: LoopVar, at_fault: &Use, earlier: Option<usize>) -> Diagnostic {
    let tensor = &kernel.signature.params[at_fault.access.tensor].name;
    let name = kernel.loop_name(var);
    let message = match at_fault.mode {
        Some(_) => {
            format!("blocks with different `{name}` may write the same element of `{tensor}`")
        }
        None => format!("this may read an element of `{tensor}` that another block writes"),
    };
    let error = Diagnostic::new(at_fault.pos, message);
    let sequential = format!("loop over `{name}` in sequence, inside the `blocks` loop");
    let Some(place) = earlier else {
        return error
            .note(format!("the block variable `{name}` does not stand alone in this index"))
            .help(format!(
                "store at `{name}` itself and do any arithmetic in the loads; or {sequential}; or \
                 use `scatter` or `scatter_add`"
            ));
    };
    let found = Describer::new(kernel).show(at_fault.access.index[place]);
    let help = match at_fault.mode {
        Some(_) => format!("put `{name}` there too, or {sequential}"),
        None => format!("read from an input and write to a separate output, or {sequential}"),
    };
    error
        .note(format!(
            "axis {place} of `{tensor}` is stored at `{name}`, but here its index is `{found}`"
        ))
        .help(help)
}
