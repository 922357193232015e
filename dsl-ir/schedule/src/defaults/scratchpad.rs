//! Defaults for a machine whose blocks work from a partitioned scratchpad.

use tilewright_ir::{AxisId, Kernel, LoopVar, Op, Schedule, StepCall, words};

use super::{schedule, step_on};
use crate::Scheduled;

/// Bytes of a tile in each partition: enough for DMA to reach its rate and for an instruction to
/// outlast its start, and few enough for several blocks to be under way.
const ROW_BYTES: u64 = 8192;

/// Dots go to the tensor engine, and each loop copies its next tiles while it computes.
pub(super) fn schedules(kernel: &Kernel) -> Vec<Schedule> {
    let (mut tensors, mut loops) = (Vec::new(), Vec::new());
    for (_, looped) in kernel.loops() {
        for node in looped.body.nodes.iter().map(|&node| &kernel.nodes[node]) {
            let Op::Load { access, .. } = &node.op else { continue };
            if kernel.is_regular(access) && !kernel.writes(access.tensor) {
                tensors.push(access.tensor);
                loops.push(kernel.loop_name(looped.var));
            }
        }
    }
    let pipeline =
        |name| Some(StepCall::unwritten("pipeline", [(name, None), ("stages", Some(2))]));
    let pipelines = words::distinct(loops).into_iter().map(pipeline);
    let copies: Vec<_> = [step_on("stage", kernel, tensors)].into_iter().chain(pipelines).collect();
    let engine = vec![(!kernel.dots().is_empty()).then(|| StepCall::unwritten("tensor_cores", []))];
    let choices = [[&copies[..], &engine].concat(), engine, copies];
    words::distinct(choices.map(|steps| schedule(Vec::new(), steps)))
}

/// Every partition gets a row, and rows are long.
pub(super) fn sizes(scheduled: &Scheduled) -> Vec<u32> {
    let (mut sized, chip) = (scheduled.clone(), scheduled.target.chip());
    let (rows, bank) = (chip.scratchpad.partitions, chip.accumulators.sums_per_bank);
    let set = |kernel: &mut Kernel, axis: AxisId, size: u64| {
        let longest = kernel.longest_span(LoopVar::Tiles(axis), &scheduled.guards);
        let most = longest.unwrap_or(u64::MAX).clamp(1, tilewright_ir::limits::MAX_TILE_SIZE);
        kernel.axes[axis].size = Some(size.clamp(1, most) as u32);
    };
    scheduled.unsaid.iter().for_each(|&axis| set(&mut sized.kernel, axis, rows));
    let (kernel, partitions) = (&scheduled.kernel, sized.partitions());
    let (mut chosen, mut open) = (sized.kernel.clone(), scheduled.unsaid.clone());
    let mut close = |chosen: &mut Kernel, axis: AxisId, size: u64| {
        open.extract_if(.., |it| *it == axis).for_each(|axis| set(chosen, axis, size));
    };
    let dots = kernel.dots();
    for &(dot, result) in dots.iter().filter(|(dot, _)| scheduled.is_on_matrix_engine(dot)) {
        // A lone dot has half of the banks, as a square: its operands are then read least often.
        let folds = if dots.len() == 1 { (chip.accumulators.banks / 2).max(1) } else { 1 };
        let across = partitions.across(result);
        across.into_iter().for_each(|axis| close(&mut chosen, axis, rows * folds));
        let widest = result.iter().rev().find(|&&axis| Some(axis) != across);
        widest.into_iter().for_each(|&axis| close(&mut chosen, axis, bank));
        result.iter().for_each(|&axis| close(&mut chosen, axis, 1));
        if let Op::Dot { axis, .. } = dot {
            close(&mut chosen, *axis, if dots.len() == 1 { 2 * bank } else { bank });
        }
    }
    let mut tiles: Vec<Vec<AxisId>> =
        kernel.ops().map(|op| kernel.axes_of(&op.operands())).collect();
    tiles.sort_by_key(|axes| usize::MAX - axes.len());
    let contiguous: Vec<AxisId> =
        kernel.ops().filter_map(Op::access).filter_map(|it| kernel.contiguous_axis(it)).collect();
    for axes in tiles {
        let across = partitions.across(&axes);
        let mut along = Vec::from_iter(axes.iter().copied().filter(|&it| Some(it) != across));
        along.sort_by_key(|axis| (scheduled.unsaid.contains(axis), !contiguous.contains(axis)));
        let mut room = ROW_BYTES / 4;
        // Memory's rows run along the axis that lies across, so it must be long too.
        if let Some(axis) = across.filter(|axis| contiguous.contains(axis) || along.is_empty()) {
            close(&mut chosen, axis, if along.is_empty() { rows * room } else { room / 2 });
            room /= 2;
        }
        across.into_iter().for_each(|axis| close(&mut chosen, axis, rows));
        for axis in along {
            close(&mut chosen, axis, room);
            room = (room / chosen.size(axis)).max(1);
        }
    }
    scheduled.unsaid.iter().map(|&axis| chosen.size(axis) as u32).collect()
}
