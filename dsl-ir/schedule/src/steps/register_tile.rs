//! `register_tile(m = 6, n = 16)`: before, the compiler chooses how much of a dot's result one
//! thread holds in registers; after, it is 6 positions of `m` by 16 of `n`.

use tilewright_ir::{AxisId, Diagnostic, Kernel, StepCall, words};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments, warps};
use crate::{MAX_THREADS, Scheduled};

/// Vector registers for accumulators, of the 32 that the widest instruction set has.
const CPU_ACCUMULATORS: u32 = 28;
const CPU_LANES: u32 = 16;

pub(super) static STEP: Step = Step {
    name: "register_tile",
    example: "register_tile(m = 6, n = 16)",
    effect: "Sets the piece of a dot's result that one thread keeps in registers.",
    refused: "An axis is in no dot's result, the piece is larger than the tile, it needs too many registers, or on a GPU the pieces do not make whole warps.",
    machines: &[MachineKind::Cpu, MachineKind::Gpu],
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(candidates).excluding(&["tensor_cores", "warps"]),
    apply,
    check,
};

/// Each piece either way round. In a chain of dots, the axis that they share takes one count and
/// each dot's other axis the other.
fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let pieces: &[(u64, u64, bool)] = match scope.machine() {
        MachineKind::Cpu => {
            &[(6, 16, true), (4, 24, true), (4, 16, false), (3, 32, false), (12, 8, false)]
        }
        _ => &[
            (8, 8, true),
            (4, 4, true),
            (4, 8, false),
            (8, 16, false),
            (2, 4, false),
            (1, 8, false),
        ],
    };
    let results = dot_results(&scope.kernel);
    let axes = results.iter().flat_map(|axes| &axes[axes.len().saturating_sub(2)..]);
    let names = words::distinct(axes.map(|&axis| scope.axis_name(axis)));
    let both_ways = pieces.iter().flat_map(|&(a, b, is_main)| [(a, b, is_main), (b, a, is_main)]);
    STEP.offer(both_ways.filter(|_| !names.is_empty()).map(|(first, rest, is_main)| {
        let counts = std::iter::once(first).chain(std::iter::repeat(rest)).map(Some);
        (names.iter().copied().zip(counts).collect(), is_main)
    }))
}

/// The axes of each dot's result.
fn dot_results(kernel: &Kernel) -> Vec<&[AxisId]> {
    kernel.dots().into_iter().map(|(_, axes)| axes).collect()
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let kernel = &*draft.kernel;
    let computed = dot_results(kernel).concat();
    for arg in STEP.args(call)? {
        let mut axes = arguments::axes(kernel, arg)?;
        let count = STEP.count(arg, 1024)?;
        axes.retain(|axis| computed.contains(axis));
        if axes.is_empty() {
            let known = words::names(computed.iter().map(|&axis| &kernel.axes[axis].name));
            let help = if known.is_empty() {
                "remove this step".to_owned()
            } else {
                format!("name {known}")
            };
            let message = format!("`{}` is not an axis of any dot's result", arg.name);
            return Err(Diagnostic::new(arg.pos, message).help(help));
        }
        draft.choices.register_tile.extend(axes.into_iter().map(|axis| (axis, count)));
    }
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    for &(axis, count) in &scheduled.choices.register_tile {
        let (name, size) = (&kernel.axes[axis].name, kernel.size(axis));
        if u64::from(count) > size {
            let pos =
                call.args.iter().find(|arg| arg.name == *name).map_or(call.pos, |arg| arg.pos);
            let message = format!(
                "the register tile takes {count} of `{name}`, but the tile has only {size}"
            );
            return Err(Diagnostic::new(pos, message)
                .help(format!("take at most {size}, or use a larger tile")));
        }
    }
    for axes in dot_results(kernel) {
        match scheduled.target.gpu() {
            Some(_) => check_gpu_threads(scheduled, axes, call)?,
            None => check_cpu_registers(scheduled, axes, call)?,
        }
    }
    Ok(format!("A dot keeps {} in registers while it sums.", arguments::counted(call)))
}

fn check_cpu_registers(
    scheduled: &Scheduled,
    axes: &[AxisId],
    call: &StepCall,
) -> Result<(), Diagnostic> {
    let mut counts: Vec<u32> =
        axes.iter().filter_map(|&axis| scheduled.register_count(axis)).collect();
    counts.sort_unstable();
    let (rows, columns) = match counts[..] {
        [] => return Ok(()),
        [columns] => (1, columns),
        [rows, columns] => (rows, columns),
        _ => {
            let message = format!(
                "a register tile on cpu has two axes, but this gives one dot {}",
                counts.len()
            );
            return Err(STEP.misused(call.pos, message));
        }
    };
    let vectors = columns.div_ceil(CPU_LANES);
    if rows * vectors <= CPU_ACCUMULATORS {
        return Ok(());
    }
    let message = format!(
        "the register tile needs {} vector registers, but a core has at most {CPU_ACCUMULATORS} for sums",
        rows * vectors
    );
    Err(Diagnostic::new(call.pos, message)
        .note(format!("{rows} rows x {vectors} vectors of {CPU_LANES} lanes, with AVX-512"))
        .help("6 by 16 suits most processors"))
}

/// On a GPU each piece is one thread's, so the pieces must cover the tile and make up the block.
fn check_gpu_threads(
    scheduled: &Scheduled,
    axes: &[AxisId],
    call: &StepCall,
) -> Result<(), Diagnostic> {
    let kernel = &scheduled.kernel;
    let refuse = |message: String, help: String| Err(Diagnostic::new(call.pos, message).help(help));
    if scheduled.gpu.tensor_cores {
        let message = "with `tensor_cores`, the instruction fixes what each thread holds";
        return refuse(message.to_owned(), "use `warps` in place of this step".to_owned());
    }
    let (mut lanes, warp) = (1, scheduled.capabilities().subgroup);
    for &axis in axes {
        let Some(count) = scheduled.register_count(axis) else { continue };
        let (name, size) = (&kernel.axes[axis].name, kernel.size(axis));
        if !size.is_multiple_of(count.into()) {
            let message = format!("threads cannot share `{name}`: {count} does not divide {size}");
            return refuse(message, format!("make the tile's `{name}` a multiple of {count}"));
        }
        let threads = size / u64::from(count);
        if !scheduled.gpu.warps.is_empty() {
            let warps = u64::from(scheduled.warp_count(axis).unwrap_or(1));
            lanes *= threads / warps;
            if !threads.is_multiple_of(warps) || !u64::from(warp).is_multiple_of(lanes) {
                let message = format!(
                    "`{name}` takes {threads} threads, which its {warps} in `warps` cannot supply"
                );
                let help = format!("each warp must cover exactly {warp} pieces; or remove `warps`");
                return refuse(message, help);
            }
        }
    }
    let (needed, threads) = (scheduled.register_tile_threads(axes), scheduled.threads());
    let names_all =
        axes.iter().all(|&axis| scheduled.register_count(axis).is_some() || kernel.size(axis) == 1);
    if needed > MAX_THREADS.into() {
        let message =
            format!("the tile has {needed} pieces, but a block has {MAX_THREADS} threads");
        return refuse(message, "use larger pieces, or a smaller tile".to_owned());
    }
    if !u64::from(threads).is_multiple_of(needed) || (names_all && needed != threads.into()) {
        let message = format!("a dot has {needed} pieces, but the block has {threads} threads");
        return refuse(message, format!("give each dot the same multiple of {warp} pieces"));
    }
    warps::check_sums_fit(scheduled, call)
}
