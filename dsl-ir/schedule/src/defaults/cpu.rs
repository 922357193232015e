//! Defaults for the CPU. A dot is sized so that its packed operand stays in cache, and gets schedules of
//! its own for launches with few rows. Every other axis is sized by how its accesses lie in memory.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{
    Access, Arena, AxisId, AxisKind, Expr, ExprOp, Kernel, LoopVar, MapOp, Op, ParamId, Schedule,
    WriteMode,
};

use super::{schedule, step_on};
use crate::Scheduled;

/// With no more rows than this, a product is bound by reading its other operand once.
const FEW_STRIPS: u64 = 32;
/// The rows that one register tile covers.
const ONE_STRIP: u64 = 6;
/// With no more rows than this, vectors along them would be mostly empty.
const FEWER_THAN_LANES: u64 = 8;
/// Elements in a run that is long enough to stream, and short enough for the first-level cache.
const LONG_ROW: u64 = 4096;
/// Elements in a tile of additions that far outnumber the sums which a block then hands on.
const LONG_SCATTER: u64 = 1 << 16;
/// Rows, each a stream from memory, that a core follows at once.
const STREAMS: u64 = 8;
/// The most elements in a tile whose sizes the compiler chooses, unless a dot sums into it.
const LARGEST_TILE: u64 = 1 << 18;

/// A dot seen as `left[rows, depth] * right[depth, columns]`.
struct Product<'a> {
    rows: Option<AxisId>,
    columns: Option<AxisId>,
    depth: AxisId,
    /// The size of an element of its result.
    sum_bytes: u64,
    /// What the operand that has `columns` reads, or is computed from an element at a time.
    right: Option<&'a Access>,
    /// Whether that operand is what was read, at most widened.
    is_loaded: bool,
}

impl<'a> Product<'a> {
    /// The backend ranks axes by their sizes, which are yet to be chosen. So here the
    /// columns are the axis along which a result is stored; failing that, the second operand's.
    fn all(kernel: &'a Kernel) -> Vec<Self> {
        let writes =
            kernel.ops().filter(|op| matches!(op, Op::Write { .. })).filter_map(Op::access);
        let stored_along: HashSet<_> = writes.filter_map(|it| kernel.contiguous_axis(it)).collect();
        let products = kernel.ops().filter_map(|dot| {
            let &Op::Dot { axis: depth, .. } = dot else { return None };
            let pick =
                |own: &[AxisId]| own.iter().copied().max_by_key(|axis| stored_along.contains(axis));
            let ([left, right], own, columns) = kernel.as_product(dot, pick)?;
            let rows = pick(&own);
            let sum_bytes = kernel.ty(left).dtype.dot_result()?.bytes();
            let unwidened = match kernel.op_of(right) {
                Some(Op::Map(MapOp::Cast, from))
                    if kernel.ty(from[0]).dtype.dot_result() == Some(kernel.ty(right).dtype) =>
                {
                    from[0]
                }
                _ => right,
            };
            let is_loaded = kernel.read_of(unwidened).is_some();
            let right = kernel.source_of(right, |_| true).and_then(Op::access);
            Some(Self { rows, columns, depth, sum_bytes, right, is_loaded })
        });
        products.collect()
    }

    /// Whether blocks share out both its rows and its columns, as in a matrix multiplication.
    fn is_shared_out(&self, kernel: &Kernel) -> bool {
        [self.rows, self.columns]
            .iter()
            .all(|axis| axis.is_some_and(|axis| kernel.axes[axis].kind == AxisKind::Block))
    }

    fn has_rows_within(&self, most: u64, kernel: &Kernel, guards: &[Expr]) -> bool {
        self.rows.is_none_or(|rows| {
            kernel.longest_span(LoopVar::Tiles(rows), guards).is_some_and(|rows| rows <= most)
        })
    }

    fn lies_along_depth(&self, kernel: &Kernel) -> bool {
        self.right.is_some_and(|right| kernel.contiguous_axis(right) == Some(self.depth))
    }

    /// Tests for launches in which few rows multiply a right operand that is read only once.
    fn few_rows_guards(&self, kernel: &Kernel) -> Option<Vec<Expr>> {
        let (rows, right) = (LoopVar::Tiles(self.rows?), self.right?);
        let span = kernel.span(rows).filter(|span| kernel.signature.constant(span).is_none())?;
        let others = kernel.grid.iter().filter(|&&var| var != rows);
        let is_read_once =
            kernel.grid.contains(&rows) && others.copied().all(|var| follows(kernel, right, var));
        // Where the rows are as many as the operand is long, few rows are little work.
        let is_independent = !kernel.signature.params[right.tensor].shape().contains(&span);
        let bounds: &[u64] =
            if self.is_shared_out(kernel) { &[ONE_STRIP, FEW_STRIPS] } else { &[FEWER_THAN_LANES] };
        let open = bounds.iter().filter(|&&most| !self.has_rows_within(most, kernel, &[]));
        let guards =
            open.map(|&most| Expr::binary(ExprOp::Le, span.clone(), Expr::Const(most as i64)));
        (is_read_once && is_independent).then(|| guards.collect())
    }

    /// Sizes for its rows, columns and depth.
    fn sizes(&self, kernel: &Kernel, guards: &[Expr]) -> [u64; 3] {
        let is_in_a_loop = |axis: Option<AxisId>| {
            axis.is_some_and(|axis| kernel.axes[axis].kind != AxisKind::Block)
        };
        if is_in_a_loop(self.rows) || is_in_a_loop(self.columns) {
            // The result is made and used up within the block, so it should stay near the core.
            let size = |axis| if is_in_a_loop(axis) { 128 } else { 64 };
            [size(self.rows), size(self.columns), 128]
        } else if !self.has_rows_within(FEW_STRIPS, kernel, guards) {
            // The packed operand fills most of a second-level cache, and many rows share it.
            [1024, 256, 2048 / self.sum_bytes]
        } else if self.lies_along_depth(kernel) {
            // What is computed, or read again for more rows, has to stay near the core.
            let is_read_once = self.is_loaded && self.has_rows_within(ONE_STRIP, kernel, guards);
            let columns = if self.is_loaded { 64 } else { STREAMS };
            [FEW_STRIPS, columns, if is_read_once { LONG_ROW } else { LONG_ROW / 4 }]
        } else if self.has_rows_within(ONE_STRIP, kernel, guards) {
            [ONE_STRIP, LONG_ROW / 2, STREAMS]
        } else {
            [FEW_STRIPS, LONG_ROW / 2, 3 * STREAMS]
        }
    }
}

/// Whether what `access` touches changes with `var`.
fn follows(kernel: &Kernel, access: &Access, var: LoopVar) -> bool {
    let mut inputs = access.index.clone();
    // A few steps back find any index that is worth a guess.
    for _ in 0..4 {
        let earlier = inputs.iter().filter_map(|&value| kernel.op_of(value)).flat_map(Op::operands);
        inputs = tilewright_ir::words::distinct(earlier.chain(inputs.iter().copied()));
    }
    match var {
        LoopVar::Tiles(axis) => kernel.axes_of(&access.index).contains(&axis),
        LoopVar::Range(index) => inputs.contains(&index),
    }
}

/// Packs what many rows multiply, and fetches ahead what comes from memory in long rows. A kernel
/// with a product gets further schedules, for launches with few rows.
pub(super) fn schedules(kernel: &Kernel) -> Vec<Schedule> {
    let products = Product::all(kernel);
    let with_guards = |guards: Vec<Expr>| {
        let (mut staged, mut fetched) = (Vec::new(), Vec::new());
        for product in &products {
            let Some(right) = product.right.filter(|right| kernel.is_regular(right)) else {
                continue;
            };
            let is_streamed = product.has_rows_within(FEW_STRIPS, kernel, &guards);
            let is_packed = product.is_loaded && product.is_shared_out(kernel) && !is_streamed;
            staged.extend(is_packed.then_some(right.tensor));
            fetched.extend((is_packed || is_streamed).then_some(right.tensor));
        }
        if products.is_empty() {
            fetched = streamed_tensors(kernel);
        }
        schedule(guards, [step_on("stage", kernel, staged), step_on("prefetch", kernel, fetched)])
    };
    let few_rows = products.iter().find_map(|product| product.few_rows_guards(kernel));
    few_rows
        .into_iter()
        .flatten()
        .map(|guard| vec![guard])
        .chain([Vec::new()])
        .map(with_guards)
        .collect()
}

/// The accesses of the loop that takes one row at a time, as a recurrence's does. What precedes it
/// runs too seldom to matter. With no such loop, every access.
fn busiest_accesses(kernel: &Kernel) -> Vec<&Op> {
    let is_long = |var| kernel.longest_span(var, &[]).is_none_or(|span| span > FEW_STRIPS);
    let loops = kernel.loops().into_iter().map(|(_, looped)| looped);
    let by_rows = loops.filter(|it| matches!(it.var, LoopVar::Range(_)) && is_long(it.var));
    let inside = by_rows.flat_map(|it| kernel.walk(&it.body)).map(|node| &kernel.nodes[node].op);
    let inside = Vec::from_iter(inside.filter(|op| op.access().is_some()));
    if inside.is_empty() {
        kernel.ops().filter(|op| op.access().is_some()).collect()
    } else {
        inside
    }
}

/// The tensors that a kernel walks through row by row, with each block touching a part of its own.
/// Where it transposes, the rows are too short for a guess at the next.
fn streamed_tensors(kernel: &Kernel) -> Vec<ParamId> {
    let is_scatter = |op: &&Op| matches!(op, Op::Write { mode, .. } if *mode != WriteMode::Store);
    let accesses =
        || busiest_accesses(kernel).into_iter().filter(|op| !is_scatter(op)).filter_map(Op::access);
    let rank = |access: &Access| kernel.axes_of(&access.index).len();
    let widest =
        accesses().filter(|access| kernel.is_regular(access)).max_by_key(|access| rank(access));
    let along = widest
        .and_then(|access| kernel.contiguous_axis(access))
        .filter(|&axis| !is_short(kernel, axis));
    let walked: Vec<&Access> = accesses()
        .filter(|access| {
            kernel.is_regular(access)
                && along.is_some_and(|axis| kernel.axes_of(&access.index).contains(&axis))
        })
        .filter(|access| kernel.grid.iter().all(|&var| follows(kernel, access, var)))
        .collect();
    let all_agree = walked.iter().all(|access| kernel.contiguous_axis(access) == along);
    walked.iter().filter(|_| all_agree).map(|access| access.tensor).collect()
}

pub(super) fn sizes(scheduled: &Scheduled) -> Vec<u32> {
    let (mut kernel, guards) = (scheduled.kernel.clone(), &scheduled.guards);
    let products = Product::all(&scheduled.kernel);
    let mut in_products = HashMap::new();
    for product in &products {
        let axes = [product.rows, product.columns, Some(product.depth)];
        for (axis, size) in axes.into_iter().zip(product.sizes(&scheduled.kernel, guards)) {
            in_products.entry(axis).and_modify(|it| *it = size.min(*it)).or_insert(size);
        }
    }
    let accesses = Vec::from_iter(scheduled.kernel.ops().filter(|op| op.access().is_some()));
    let [all, busiest] =
        [accesses, busiest_accesses(&scheduled.kernel)].map(|ops| by_axis(&scheduled.kernel, ops));
    let mut unbound = HashSet::new();
    for &axis in &scheduled.unsaid {
        let size = in_products.get(&Some(axis)).copied().unwrap_or_else(|| {
            unbound.insert(axis);
            size_for_memory(
                &scheduled.kernel,
                axis,
                [&all[axis], &busiest[axis]],
                !products.is_empty(),
            )
        });
        let longest = kernel.longest_span(LoopVar::Tiles(axis), guards).unwrap_or(size);
        let least = scheduled.register_count(axis).map_or(1, u64::from);
        kernel.axes[axis].size = Some(size.min(longest).max(least) as u32);
    }
    for node in scheduled.kernel.live_nodes() {
        let axes = node.op.access().map_or_else(
            || kernel.axes_of(&node.results[..node.results.len().min(1)]),
            |it| kernel.axes_of(&it.index),
        );
        shrink(&mut kernel, &axes, &unbound);
    }
    scheduled.unsaid.iter().map(|&axis| kernel.size(axis) as u32).collect()
}

/// Whether `axis` never fills a vector.
fn is_short(kernel: &Kernel, axis: AxisId) -> bool {
    kernel.longest_span(LoopVar::Tiles(axis), &[]).is_some_and(|len| len <= FEWER_THAN_LANES)
}

/// The axis that carries `access` along memory: in a window such as `w * 2 + s`, that is `w`.
fn row_axis(kernel: &Kernel, access: &Access) -> Option<AxisId> {
    let contiguous = kernel.contiguous_axis(access)?;
    let longer =
        kernel.ty(*access.index.last()?).axes.iter().copied().find(|&axis| !is_short(kernel, axis));
    longer.filter(|_| is_short(kernel, contiguous)).or(Some(contiguous))
}

/// For each axis, those of the `accesses` that have it.
fn by_axis<'a>(kernel: &Kernel, accesses: Vec<&'a Op>) -> Arena<AxisId, Vec<&'a Op>> {
    let mut found = kernel.axes.map(|_| Vec::new());
    for (op, access) in accesses.into_iter().filter_map(|op| Some((op, op.access()?))) {
        kernel.axes_of(&access.index).into_iter().for_each(|axis| found[axis].push(op));
    }
    found
}

/// Long along memory and short across it; square if the kernel transposes. It goes by the busiest of
/// the accesses that have `axis`, or else by all of those.
fn size_for_memory(
    kernel: &Kernel,
    axis: AxisId,
    [all, busiest]: [&[&Op]; 2],
    has_products: bool,
) -> u64 {
    let own = if busiest.is_empty() { all } else { busiest };
    let accesses = || own.iter().filter_map(|op| op.access());
    let most_axes = accesses().map(|access| kernel.axes_of(&access.index).len()).max();
    let widest = accesses().filter(|access| Some(kernel.axes_of(&access.index).len()) == most_axes);
    let along: Vec<AxisId> = widest.filter_map(|access| row_axis(kernel, access)).collect();
    let is_histogram = all.iter().any(|op| {
        matches!(op, Op::Write { access, mode: WriteMode::ScatterAdd, .. }
 if !kernel.is_regular(access) && kernel.axes_of(&access.index) == [axis])
    });
    match (along.contains(&axis), along.iter().any(|&other| other != axis)) {
        (true, false) if is_histogram => LONG_SCATTER,
        (true, false) => LONG_ROW,
        (true, true) => 256,
        _ if has_products && most_axes > Some(2) => 4,
        _ if kernel.axes[axis].kind == AxisKind::Block => 64,
        _ => STREAMS,
    }
}

/// Halves those of `axes` that are `unbound`, short ones before long rows, until a tile is not too large.
fn shrink(kernel: &mut Kernel, axes: &[AxisId], unbound: &HashSet<AxisId>) {
    while kernel.elements(axes) > LARGEST_TILE {
        let shrinkable =
            axes.iter().copied().filter(|axis| unbound.contains(axis) && kernel.size(*axis) > 1);
        let Some(axis) =
            shrinkable.max_by_key(|&axis| (kernel.size(axis) < LONG_ROW / 4, kernel.size(axis)))
        else {
            return;
        };
        kernel.axes[axis].size = Some(kernel.size(axis) as u32 / 2);
    }
}
