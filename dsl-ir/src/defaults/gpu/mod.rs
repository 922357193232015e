//! Defaults for a GPU.

mod products;
mod sizes;

pub(super) use sizes::sizes;

use super::schedule;
use crate::{AxisId, Expr, ExprOp, Gpu, Kernel, LoopVar, Op, Schedule, words};

/// Rows this short share a block.
const SHORT_ROW: i64 = 128;

pub(super) fn schedules(kernel: &Kernel, gpu: Gpu) -> Vec<Schedule> {
    if !products::matrix_products(kernel).is_empty() {
        return products::schedules(kernel, gpu);
    }
    let row = contiguous_axes(kernel).into_iter().find(|&axis| is_folded(kernel, axis));
    let short = row.and_then(|axis| at_most(kernel, axis, SHORT_ROW));
    short.map(|guard| schedule(vec![guard], [])).into_iter().collect()
}

/// The guard that a tiled axis covers at most `limit` positions, unless that is known anyway.
fn at_most(kernel: &Kernel, axis: AxisId, limit: i64) -> Option<Expr> {
    let var = LoopVar::Tiles(axis);
    let is_open = kernel.longest_span(var, &[]).is_none_or(|span| span > limit as u64);
    let is_tiled = kernel.axes[axis].kind != crate::AxisKind::Whole;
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
