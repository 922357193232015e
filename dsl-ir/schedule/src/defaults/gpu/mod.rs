//! Defaults for a GPU. A kernel that multiplies matrices gets the steps in `products`. Any other is
//! bound by memory, and needs only good sizes: this file gives it guards that tell short rows from long,
//! and narrows or unrolls a loop that walks down columns.

mod products;
mod shape;
mod sizes;

pub(super) use sizes::sizes;

use tilewright_ir::{AxisId, Expr, Gpu, Kernel, Loop, LoopVar, Op, Schedule, StepCall};

use self::shape::{USUAL_COLUMNS, at_most, contiguous_axes, fewer_than, reduced};
use super::schedule;

/// Rows this short share a block, if they are reduced.
const SHORT_ROW: i64 = 128;
/// Rows this short, such as an image's channels, would leave most of a usual tile empty.
const FEW_COLUMNS: [i64; 2] = [8, 32];
/// The bytes that memory moves at once.
const SECTOR: u64 = 32;
/// A loop with no more iterations is no long chain of work.
const SHORT_LOOP: u64 = 64;
/// A recurrence is unrolled to about this many operations, so that many loads are in flight at once.
const UNROLLED_OPERATIONS: usize = 1024;
/// The fewest iterations that are worth unrolling, and the most.
const UNROLLED_ITERATIONS: (usize, usize) = (8, 32);

pub(super) fn schedules(kernel: &Kernel, gpu: Gpu) -> Vec<Schedule> {
    if !products::matrix_products(kernel).is_empty() {
        return products::schedules(kernel, gpu);
    }
    let (rows, is_reduced) = (contiguous_axes(kernel), reduced(kernel));
    let short: Vec<Expr> = match (rows.iter().find(|&&axis| is_reduced(axis)), &rows[..]) {
        (Some(&row), _) => at_most(kernel, row, SHORT_ROW).into_iter().collect(),
        (None, &[row]) if tiled_blocks(kernel).count() > 1 => {
            FEW_COLUMNS.into_iter().filter_map(|most| at_most(kernel, row, most)).collect()
        }
        _ => Vec::new(),
    };
    let short = short.into_iter().map(|guard| vec![guard]);
    let Some(walk) = ColumnWalk::of(kernel) else {
        return short.map(|guards| schedule(guards, [])).collect();
    };
    let few = fewer_than(kernel, u64::from(gpu.sms) * USUAL_COLUMNS * 2);
    let few = few.map(|few| schedule(vec![few], [Some(walk.narrowing(gpu)), walk.unrolling()]));
    let others = short.chain([Vec::new()]).map(|guards| schedule(guards, [walk.unrolling()]));
    few.into_iter().chain(others).collect()
}

/// A long loop in which each block walks down columns of its own, as a recurrence does.
#[derive(Clone, Copy)]
struct ColumnWalk<'a> {
    kernel: &'a Kernel,
    looped: &'a Loop,
    columns: AxisId,
    element_bytes: u64,
}

impl<'a> ColumnWalk<'a> {
    fn of(kernel: &'a Kernel) -> Option<Self> {
        let is_long =
            |it: &&Loop| kernel.longest_span(it.var, &[]).is_none_or(|span| span > SHORT_LOOP);
        let looped = kernel.loops().into_iter().map(|(_, looped)| looped).rfind(is_long)?;
        let inside = kernel.walk(&looped.body).into_iter().map(|node| &kernel.nodes[node].op);
        inside.filter_map(Op::access).find_map(|access| {
            let columns = kernel.contiguous_axis(access)?;
            let element_bytes = kernel.signature.params[access.tensor].dtype.bytes();
            let walk = Self { kernel, looped, columns, element_bytes };
            tiled_blocks(kernel).any(|axis| axis == columns).then_some(walk)
        })
    }

    /// As few columns as a sector and a warp allow, for when the usual width leaves the card idle.
    fn narrowing(&self, gpu: Gpu) -> StepCall {
        let Self { kernel, columns, .. } = *self;
        let types = kernel.values.iter().map(|(_, value)| &value.ty);
        let stands_alone = types.filter(|ty| ty.has(columns)).all(|ty| ty.axes.len() == 1);
        let width = if stands_alone { gpu.subgroup.into() } else { SECTOR / self.element_bytes };
        StepCall::unwritten("tile", [(&*kernel.axes[columns].name, Some(width))])
    }

    /// For a loop that takes one row at a time, and does little with it.
    fn unrolling(&self) -> Option<StepCall> {
        let (Self { kernel, looped, .. }, (fewest, most)) = (*self, UNROLLED_ITERATIONS);
        let inside = kernel.walk(&looped.body);
        let copies = (UNROLLED_OPERATIONS / inside.len()).min(most);
        let is_innermost = !inside.iter().any(|&node| matches!(kernel.nodes[node].op, Op::For(_)));
        (matches!(looped.var, LoopVar::Range(_)) && is_innermost && copies >= fewest).then(|| {
            StepCall::unwritten(
                "unroll",
                [(kernel.loop_name(looped.var), Some(1 << copies.ilog2()))],
            )
        })
    }
}

fn tiled_blocks(kernel: &Kernel) -> impl Iterator<Item = AxisId> {
    kernel
        .grid
        .iter()
        .filter_map(|var| if let LoopVar::Tiles(axis) = *var { Some(axis) } else { None })
}
