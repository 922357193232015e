//! What the GPU's defaults ask about the shape of a kernel, and the guards that test a launch's.

use tilewright_ir::{AxisId, AxisKind, Expr, ExprOp, Kernel, LoopVar, Op, words};

/// The most positions that a block usually covers along a row which it does not reduce.
pub(super) const USUAL_COLUMNS: u64 = 128;

/// The guard that all blocks together cover fewer than that many `positions`.
pub(super) fn fewer_than(kernel: &Kernel, positions: u64) -> Option<Expr> {
    let spans: Option<Vec<Expr>> = kernel.grid.iter().map(|&var| kernel.span(var)).collect();
    let all = spans?.into_iter().reduce(|a, b| Expr::binary(ExprOp::Mul, a, b))?;
    Some(Expr::binary(ExprOp::Lt, all, Expr::Const(positions as i64)))
}

/// The guard that a tiled axis covers at most `limit` positions, unless that is known anyway.
pub(super) fn at_most(kernel: &Kernel, axis: AxisId, limit: i64) -> Option<Expr> {
    let var = LoopVar::Tiles(axis);
    let is_open = kernel.longest_span(var, &[]).is_none_or(|span| span > limit as u64);
    let is_tiled = kernel.axes[axis].kind != AxisKind::Whole;
    let span = kernel.span(var).filter(|_| is_open && is_tiled)?;
    Some(Expr::binary(ExprOp::Le, span, Expr::Const(limit)))
}

pub(super) fn contiguous_axes(kernel: &Kernel) -> Vec<AxisId> {
    let first = |access| kernel.memory_order(access).first().copied();
    words::distinct(kernel.ops().filter_map(Op::access).filter_map(first))
}

/// Tells whether an axis of the same name is reduced, scanned or contracted.
pub(super) fn reduced(kernel: &Kernel) -> impl Fn(AxisId) -> bool {
    let names = words::distinct(kernel.reduced_axes().map(|axis| &kernel.axes[axis].name));
    move |axis| names.contains(&&kernel.axes[axis].name)
}
