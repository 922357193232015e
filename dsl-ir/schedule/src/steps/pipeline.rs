//! `pipeline(k, stages = 3)`: before, each iteration of `k` stages its tiles and waits for them;
//! after, its `stage`s and their indices lie in `pipelined 2 ahead { .. }` at the top of the body,
//! and each of their buffers is a ring of three slots.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{
    Diagnostic, Kernel, Loop, NodeId, Op, Pos, Region, StepArg, StepCall, ValueId, words,
};

use super::{Candidate, Candidates, Draft, MachineKind, Scope, Step, arguments, is_load, stage};
use crate::Scheduled;
use crate::advice::smaller_tile;

const STAGES: &str = "stages";
const MOST_STAGES: u32 = 8;

pub(super) static STEP: Step = Step {
    name: "pipeline",
    example: "pipeline(k, stages = 3)",
    effect: "Copies the staged tiles of later iterations while the current one is computed.",
    refused: "The loop stages nothing, a copy depends on an earlier iteration, or the stages exceed the target's capacity.",
    machines: &[MachineKind::Gpu, MachineKind::Trainium],
    keywords: &[STAGES],
    repeats: true,
    loses_accuracy: false,
    candidates: Candidates::new(candidates).needing(&["stage"]),
    apply,
    check,
};

fn candidates(scope: &Scope<'_>) -> Vec<Candidate> {
    let kernel = &scope.kernel;
    let loads = |looped: &Loop| looped.body.nodes.iter().any(|&it| is_load(&kernel.nodes[it].op));
    let loading = kernel.loops().into_iter().filter(|(_, looped)| loads(looped));
    let loops = scope.named(loading.map(|(_, looped)| looped.var));
    STEP.offer(loops.into_iter().flat_map(|(name, _)| {
        [2, 3, 4, 5, 6, 8].map(|stages| (vec![(name, None), (STAGES, Some(stages))], stages <= 4))
    }))
}

fn read_arguments(call: &StepCall) -> Result<(&StepArg, &StepArg, u32), Diagnostic> {
    match call.args.as_slice() {
        [looped, count] if count.name == STAGES => {
            STEP.bare(looped)?;
            let stages = count.value.and_then(|stages| u32::try_from(stages).ok());
            let stages = stages.filter(|stages| (2..=MOST_STAGES).contains(stages));
            stages.map(|stages| (looped, count, stages)).ok_or_else(|| {
                Diagnostic::new(count.pos, format!("a pipeline cannot have `{count}`"))
                    .help(format!("choose from 2 to {MOST_STAGES} stages"))
            })
        }
        _ => Err(STEP.misused(call.pos, "`pipeline` takes a loop and a number of stages".into())),
    }
}

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    let (arg, _, stages) = read_arguments(call)?;
    let (kernel, name) = (&mut *draft.kernel, &arg.name);
    let mut named = arguments::sequential_loops(kernel, arg)?;
    if named.is_empty() {
        let message =
            format!("`{name}` is a variable of `blocks`, so no iteration follows another");
        return Err(Diagnostic::new(arg.pos, message).help("name a sequential loop"));
    }
    named.retain(|(_, looped)| looped.body.nodes.iter().any(|&node| is_stage(kernel, node)));
    if named.is_empty() {
        let message = format!("there is nothing to pipeline: `{name}` stages no tile of its own");
        return Err(Diagnostic::new(arg.pos, message).help(
            "put `stage(..)` before this step, and name the innermost loop around the load",
        ));
    }
    let named: Vec<NodeId> = named.into_iter().map(|(node, _)| node).collect();
    for node in named {
        let mut looped = kernel.loop_at(node).clone();
        let needed = needed_by_copies(kernel, &looped).map_err(|(reason, help)| {
            Diagnostic::new(arg.pos, format!("the copies of `{name}` cannot run ahead: {reason}"))
                .help(help)
        })?;
        let copies = take_copies(kernel, &mut looped.body, &needed);
        let pos = kernel.nodes[node].pos;
        for buffer in kernel.filled_buffers(&copies) {
            kernel.buffers[buffer].slots = stages;
        }
        let pipelined = Op::Pipelined { ahead: stages - 1, in_flight: stages - 2, copies };
        looped.body.nodes.insert(0, kernel.add_node(pipelined, [], pos));
        kernel.nodes[node].op = Op::For(looped);
    }
    Ok(())
}

fn is_stage(kernel: &Kernel, node: NodeId) -> bool {
    matches!(kernel.nodes[node].op, Op::Stage { .. })
}

/// The nodes of the body that its `stage`s are or depend on; else why they must wait, and a fix.
fn needed_by_copies(
    kernel: &Kernel,
    looped: &Loop,
) -> Result<HashSet<NodeId>, (String, &'static str)> {
    const UNSTAGE: &str = "remove this step, or do not stage that tensor";
    let inside: Vec<&Op> =
        kernel.walk(&looped.body).into_iter().map(|node| &kernel.nodes[node].op).collect();
    let mut used: HashSet<ValueId> = HashSet::new();
    let mut axes = HashSet::new();
    let mut needed = HashSet::new();
    for &id in looped.body.nodes.iter().rev() {
        let node = &kernel.nodes[id];
        if matches!(&node.op, Op::Whole { axis, .. } if axes.contains(axis)) {
            let reason = "a tile has an axis that the loop's body defines".to_owned();
            return Err((reason, "move its `whole` above the loop"));
        }
        if !is_stage(kernel, id) && !node.results.iter().any(|result| used.contains(result)) {
            continue;
        }
        match &node.op {
            Op::Load { access, .. } | Op::Stage { access, .. } => {
                let writes = |op: &&Op| matches!(op, Op::Write { access: other, .. } if other.tensor == access.tensor);
                if inside.iter().any(writes) {
                    let name = &kernel.signature.params[access.tensor].name;
                    return Err((format!("they read `{name}`, which the loop writes"), UNSTAGE));
                }
            }
            Op::Index(axis) | Op::Bound(axis, _) => drop(axes.insert(*axis)),
            Op::Const(_) | Op::Extent(_) | Op::Scalar(_) | Op::Broadcast(_) | Op::Map(..) => {}
            _ => {
                let reason = "an index comes from a staged tile, a reduction, a loop or an `if`";
                return Err((reason.to_owned(), UNSTAGE));
            }
        }
        axes.extend(node.results.iter().flat_map(|&result| &kernel.ty(result).axes));
        used.extend(node.op.operands());
        needed.insert(id);
    }
    if looped.body.params.iter().any(|param| used.contains(param)) {
        return Err(("an index depends on a variable that the loop changes".to_owned(), UNSTAGE));
    }
    Ok(needed)
}

/// Moves the `stage`s out of `body`, with copies of what they need: the body may need it too.
fn take_copies(kernel: &mut Kernel, body: &mut Region, needed: &HashSet<NodeId>) -> Region {
    let mut copies = Region::default();
    let mut renamed: HashMap<ValueId, ValueId> = HashMap::new();
    for id in body.nodes.iter().filter(|id| needed.contains(id)) {
        let mut node = kernel.nodes[*id].clone();
        for operand in node.op.operands_mut() {
            *operand = renamed.get(operand).copied().unwrap_or(*operand);
        }
        let types: Vec<_> = node.results.iter().map(|&result| kernel.ty(result).clone()).collect();
        let copy = kernel.add_node(node.op, types, node.pos);
        renamed.extend(node.results.into_iter().zip(kernel.nodes[copy].results.clone()));
        copies.nodes.push(copy);
    }
    body.nodes.retain(|&node| !is_stage(kernel, node));
    copies
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let (arg, count, stages) = read_arguments(call)?;
    check_capacity(scheduled, count.pos)?;
    let ahead =
        if stages == 2 { "one iteration".into() } else { format!("{} iterations", stages - 1) };
    Ok(format!("The copies of `{}` start {ahead} ahead, into {stages} slots in turn.", arg.name))
}

/// Refuses staging buffers that do not fit once they have their slots and their padding.
pub(super) fn check_capacity(scheduled: &Scheduled, pos: Pos) -> Result<(), Diagnostic> {
    let kernel = &scheduled.kernel;
    let ((_, capacity), needed) = (scheduled.target.scratchpad(), scheduled.buffer_bytes());
    if needed <= capacity {
        return Ok(());
    }
    let homes = kernel.home_buffers();
    let slots = words::distinct(homes.iter().map(|&buffer| kernel.buffers[buffer].slots));
    let sum = stage::show_buffers(kernel, &homes);
    let mut note = match slots[..] {
        [1] => sum,
        [stages] => format!("{stages} stages x ({sum})"),
        _ => format!("{sum}, in {} stages", words::list(&slots)),
    };
    let padded = |id| scheduled.slot_bytes(id) > kernel.bytes(&kernel.buffers[id].ty);
    if kernel.buffers.ids().any(padded) {
        note += ", before padding";
    }
    let bytes_with = |most: u32| {
        let bytes = |id| scheduled.slot_bytes(id) * u64::from(kernel.buffers[id].slots.min(most));
        homes.iter().copied().map(bytes).sum::<u64>()
    };
    let fewer = (2..MOST_STAGES).rev().find(|&stages| bytes_with(stages) <= capacity);
    let smaller = smaller_tile(kernel, |smaller| {
        Scheduled { kernel: smaller.clone(), ..scheduled.clone() }.buffer_bytes() <= capacity
    });
    let help = match (fewer, smaller) {
        (Some(stages), Some(tile)) => format!("`stages = {stages}` fits, and so does `{tile}`"),
        (Some(stages), None) => format!("`stages = {stages}` fits"),
        (None, Some(tile)) => format!("`{tile}` fits"),
        (None, None) => "choose smaller tiles, or stage fewer tensors".to_owned(),
    };
    Err(stage::overflow(scheduled, needed, pos).note(note).help(help))
}
