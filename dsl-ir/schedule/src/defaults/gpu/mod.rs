//! Defaults for a GPU.

mod products;
mod sizes;

pub(super) use sizes::sizes;

use tilewright_ir::{
    AxisId, AxisKind, Expr, ExprOp, Gpu, Kernel, Loop, LoopVar, Op, Schedule, StepCall, WARP, words,
};

use super::schedule;

/// Rows this short share a block, if they are reduced.
const SHORT_ROW: i64 = 128;
/// Rows this short, such as an image's channels, would leave most of a usual tile empty.
const FEW_COLUMNS: [i64; 2] = [8, 32];
/// The most positions that a block usually covers along a row which it does not reduce.
const USUAL_COLUMNS: u64 = 128;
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
    let rows = contiguous_axes(kernel);
    let short: Vec<Expr> = match (rows.iter().find(|&&axis| is_folded(kernel, axis)), &rows[..]) {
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
    let few = few.map(|few| schedule(vec![few], [Some(walk.narrowing()), walk.unrolling()]));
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
    fn narrowing(&self) -> StepCall {
        let Self { kernel, columns, .. } = *self;
        let types = kernel.values.iter().map(|(_, value)| &value.ty);
        let stands_alone = types.filter(|ty| ty.has(columns)).all(|ty| ty.axes.len() == 1);
        let width = if stands_alone { WARP.into() } else { SECTOR / self.element_bytes };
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

/// The guard that all blocks together cover fewer than that many `positions`.
fn fewer_than(kernel: &Kernel, positions: u64) -> Option<Expr> {
    let spans: Option<Vec<Expr>> = kernel.grid.iter().map(|&var| kernel.span(var)).collect();
    let all = spans?.into_iter().reduce(|a, b| Expr::binary(ExprOp::Mul, a, b))?;
    Some(Expr::binary(ExprOp::Lt, all, Expr::Const(positions as i64)))
}

/// The guard that a tiled axis covers at most `limit` positions, unless that is known anyway.
fn at_most(kernel: &Kernel, axis: AxisId, limit: i64) -> Option<Expr> {
    let var = LoopVar::Tiles(axis);
    let is_open = kernel.longest_span(var, &[]).is_none_or(|span| span > limit as u64);
    let is_tiled = kernel.axes[axis].kind != AxisKind::Whole;
    let span = kernel.span(var).filter(|_| is_open && is_tiled)?;
    Some(Expr::binary(ExprOp::Le, span, Expr::Const(limit)))
}

fn contiguous_axes(kernel: &Kernel) -> Vec<AxisId> {
    let first = |access| kernel.memory_order(access).first().copied();
    words::distinct(kernel.ops().filter_map(Op::access).filter_map(first))
}

/// Whether an axis of this name is reduced, scanned or contracted.
fn is_folded(kernel: &Kernel, axis: AxisId) -> bool {
    kernel.folded_axes().any(|folded| kernel.axes[folded].name == kernel.axes[axis].name)
}
