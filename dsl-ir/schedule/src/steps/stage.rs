//! `stage(a)`: before, `%x = load a[..]`; after, `stage @a = a[..]` and `%x = read @a`, with a
//! buffer of its own for each load of a tile of `a`.

use tilewright_ir::{
    Buffer, BufferId, Diagnostic, Kernel, Machine, Op, ParamId, Pos, StepCall, words,
};

use super::{
    Builder, Candidate, Candidates, Draft, EVERY_MACHINE, Scope, Step, arguments, is_load,
    show_tile,
};
use crate::Scheduled;
use crate::advice::smaller_tile;

pub(super) static STEP: Step = Step {
    name: "stage",
    example: "stage(a, b)",
    effect: "Copies a tensor's tiles to the scratchpad or shared memory before use; packs them on the CPU.",
    refused: "No tile of the tensor is loaded, it is an index of pipelined copies, or the copies exceed the target's capacity.",
    machines: EVERY_MACHINE,
    keywords: &[],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates),
    apply,
    check,
};

/// The main ones are what a loop loads, which a pipeline can then fetch ahead.
fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let in_loops = scope.tensors(|op, _| is_load(op) && scope.is_in_a_loop(op));
    let loaded = scope.tensors(|op, _| is_load(op)).into_iter();
    STEP.offer(loaded.map(|name| (vec![(name, None)], in_loops.contains(&name))))
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    for arg in STEP.args(call)? {
        let tensor = STEP.loaded_tensor(draft.kernel, arg)?;
        if is_loaded_ahead(draft.kernel, tensor) {
            let message =
                format!("`{}` cannot be staged: it gives an index of a pipelined copy", arg.name);
            return Err(arguments::unwanted(arg, message));
        }
        stage_loads(draft.kernel, tensor);
    }
    Ok(())
}

/// Whether the copies of a pipeline load `tensor`, to compute their indices.
fn is_loaded_ahead(kernel: &Kernel, tensor: ParamId) -> bool {
    let copies = kernel.ops().filter(|op| matches!(op, Op::Pipelined { .. })).flat_map(Op::regions);
    let mut ahead = copies.flat_map(|copies| &copies.nodes).map(|&node| &kernel.nodes[node].op);
    ahead.any(|op| matches!(op, Op::Load { access, .. } if access.tensor == tensor))
}

fn stage_loads(kernel: &mut Kernel, tensor: ParamId) {
    Builder::before_each(kernel, |code, node| {
        let Op::Load { access, fill } = code.kernel.nodes[node].op.clone() else { return };
        let ty = code.kernel.ty(code.kernel.nodes[node].results[0]).clone();
        if access.tensor == tensor && !ty.is_scalar() {
            let buffer = code.kernel.buffers.push(Buffer { tensor, ty, slots: 1 });
            code.node(Op::Stage { buffer, access, fill }, []);
            code.kernel.nodes[node].op = Op::Staged(buffer);
        }
    });
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    let (place, capacity) = scheduled.target.scratchpad();
    // On the CPU each packed copy has scratch of its own.
    let held = match scheduled.target.machine() {
        Machine::Cpu => kernel.buffers.ids().collect(),
        _ => kernel.home_buffers(),
    };
    let staged_bytes = |kernel: &Kernel| {
        held.iter().fold(0u64, |sum, &id| sum.saturating_add(kernel.bytes(&kernel.buffers[id].ty)))
    };
    let needed = staged_bytes(kernel);
    if needed > capacity {
        let fix = smaller_tile(kernel, |smaller| staged_bytes(smaller) <= capacity);
        let help = fix.map_or("choose smaller tiles, or stage fewer tensors".to_owned(), |fix| {
            format!("`{fix}` fits")
        });
        return Err(overflow(scheduled, needed, call.pos)
            .note(show_buffers(kernel, &held))
            .help(help));
    }
    let is_named = |buffer: &&Buffer| {
        call.args.iter().any(|arg| arg.name == kernel.signature.params[buffer.tensor].name)
    };
    let buffers = kernel.buffers.iter().map(|(_, buffer)| buffer).filter(is_named);
    let size = words::bytes(buffers.map(|buffer| kernel.bytes(&buffer.ty)).sum());
    let tensors = arguments::named(call);
    Ok(match scheduled.target.machine() {
        Machine::Cpu => {
            format!("Each tile of {tensors} is packed in the order in which it is used ({size}).")
        }
        _ => format!("Each tile of {tensors} is copied to {place} before use ({size})."),
    })
}

/// The error for staging buffers that take `needed` bytes, which is more than a block has.
pub(super) fn overflow(scheduled: &Scheduled, needed: u64, pos: Pos) -> Diagnostic {
    let (place, capacity) = scheduled.target.scratchpad();
    let message = format!(
        "the staged tiles need {} of {place}, but a block on {} has {}",
        words::bytes(needed),
        scheduled.target.family(),
        words::bytes(capacity),
    );
    Diagnostic::new(pos, message)
}

/// The bytes of one slot of each of `buffers`, as a sum.
pub(super) fn show_buffers(kernel: &Kernel, buffers: &[BufferId]) -> String {
    let terms = buffers.iter().map(|&id| {
        let Buffer { tensor, ty, .. } = &kernel.buffers[id];
        let name = &kernel.signature.params[*tensor].name;
        format!("{name}: {} = {}", show_tile(kernel, ty), words::bytes(kernel.bytes(ty)))
    });
    terms.collect::<Vec<_>>().join(" + ")
}
