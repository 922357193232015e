//! The sizes that a GPU's schedule leaves unsaid.

use tilewright_ir::{AxisId, AxisKind, DType, Kernel, LoopVar, Op, words};

use super::products::{Size, matrix_products, suit_wide_tiles};
use super::{USUAL_COLUMNS, contiguous_axes, reduced};
use crate::Scheduled;

pub(in crate::defaults) fn sizes(scheduled: &Scheduled) -> Vec<u32> {
    let mut sizer = Sizer::new(scheduled);
    let dots = matrix_products(&scheduled.kernel);
    if dots.is_empty() {
        sizer.for_bandwidth();
    } else {
        let size = Size::of(scheduled);
        let has_fill = |op: &Op| matches!(op, Op::Stage { fill: Some(_), .. });
        let (is_chained, has_fills) =
            (scheduled.kernel.chains_dots(), scheduled.kernel.ops().any(has_fill));
        for (dot, may_be_wide) in dots.iter().zip(suit_wide_tiles(&scheduled.kernel)) {
            sizer.for_product(dot, Product { size, is_chained, has_fills, may_be_wide });
        }
        let rest: Vec<AxisId> = contiguous_axes(&scheduled.kernel);
        sizer.grow(&rest, |_| 128, 4096);
    }
    scheduled.unsaid.iter().map(|&axis| sizer.kernel.size(axis) as u32).collect()
}

/// What the sizes of one product depend on, beside its axes and its type.
struct Product {
    size: Size,
    is_chained: bool,
    has_fills: bool,
    may_be_wide: bool,
}

/// Grows the unsaid sizes from 1. Axes of one name grow together, as `tile` would set them.
struct Sizer<'a> {
    scheduled: &'a Scheduled,
    kernel: Kernel,
    open: Vec<AxisId>,
    tiles: Vec<Vec<AxisId>>,
}

impl<'a> Sizer<'a> {
    fn new(scheduled: &'a Scheduled) -> Self {
        let mut kernel = scheduled.kernel.clone();
        scheduled.unsaid.iter().for_each(|&axis| kernel.axes[axis].size = Some(1));
        let accessed = kernel.ops().filter_map(Op::access).map(|it| kernel.axes_of(&it.index));
        let computed = kernel.values.iter().map(|(_, value)| value.ty.axes.clone());
        let live = kernel.live_axes();
        let mut tiles = words::distinct(accessed.chain(computed));
        tiles.retain(|tile| tile.iter().all(|axis| live.contains(axis)));
        let mut sizer = Self { scheduled, kernel, open: scheduled.unsaid.clone(), tiles };
        scheduled.unsaid.iter().for_each(|&axis| sizer.set(axis, 1));
        sizer
    }

    /// Sets a size, rounded up to what `warps` and `register_tile` can share.
    fn set(&mut self, axis: AxisId, size: u64) {
        let name = &self.scheduled.kernel.axes[axis].name;
        for &same in self.open.iter().filter(|&&it| self.scheduled.kernel.axes[it].name == *name) {
            let warps = self.scheduled.warp_count(same).unwrap_or(1);
            let piece = if self.scheduled.gpu.tensor_cores && warps > 1 { 16 } else { 1 };
            let unit = warps * piece * self.scheduled.register_count(same).unwrap_or(1);
            let multiple = size.div_ceil(unit.into()).next_power_of_two();
            self.kernel.axes[same].size = Some(multiple as u32 * unit);
        }
    }

    fn close(&mut self, axis: AxisId) {
        let axes = &self.scheduled.kernel.axes;
        self.open.retain(|&other| axes[other].name != axes[axis].name);
    }

    fn longest(&self, axis: AxisId) -> u64 {
        let span = self.kernel.longest_span(LoopVar::Tiles(axis), &self.scheduled.guards);
        span.unwrap_or(u64::MAX)
    }

    /// Doubles each of `axes` in turn, up to its `cap`, while no tile exceeds `budget` elements.
    fn grow(&mut self, axes: &[AxisId], cap: impl Fn(AxisId) -> u64, budget: u64) {
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for &axis in axes {
                let size = self.kernel.size(axis);
                let mut around = self.tiles.iter().filter(|tile| tile.contains(&axis));
                let fits = around.all(|tile| self.kernel.elements(tile) <= budget / 2);
                if self.open.contains(&axis) && fits && size < cap(axis).min(self.longest(axis)) {
                    self.set(axis, size * 2);
                    grew = true;
                }
            }
        }
        axes.iter().for_each(|&axis| self.close(axis));
    }

    /// Long runs of neighbouring elements first, then enough rows to occupy a block.
    fn for_bandwidth(&mut self) {
        let kernel = &self.scheduled.kernel;
        let contiguous = contiguous_axes(kernel);
        let widest = self.tiles.iter().map(Vec::len).max().unwrap_or(0);
        let of_widest = kernel.ops().filter_map(Op::access).map(|it| kernel.memory_order(it));
        let rows = of_widest.filter(|order| order.len() == widest && widest > 0);
        let rows = words::distinct(rows.map(|order| order[0]));
        let is_reduced = reduced(kernel);
        let is_long = |axis| widest == 1 || is_reduced(axis);
        self.grow(&rows, |axis| if is_long(axis) { 1024 } else { USUAL_COLUMNS }, 2048);
        let folds_columns = |axis: &AxisId| kernel.axes[*axis].kind == AxisKind::Loop;
        let budget = if self.open.iter().any(folds_columns) { 4096 } else { 1024 };
        let rest = words::distinct(contiguous.into_iter().chain(self.open.iter().rev().copied()));
        self.grow(&rest, |_| 1024, budget);
    }

    fn for_product(&mut self, dot: &Op, product: Product) {
        let Product { size, is_chained, has_fills, may_be_wide } = product;
        let (scheduled, kernel) = (self.scheduled, &self.scheduled.kernel);
        let (&Op::Dot { left, axis: inner, .. }, Some([rows, columns])) =
            (dot, kernel.own_axes(dot))
        else {
            return;
        };
        let (dtype, matrix) = (kernel.ty(left).dtype, scheduled.matrix_dot(dot));
        let (rows, columns) = (rows[rows.len() - 1], columns[columns.len() - 1]);
        let gpu = scheduled.capabilities();
        let by_warpgroups = matrix.is_some() && gpu.warpgroup.is_some();
        let is_bare = may_be_wide && !has_fills;
        let (height, width) = match (is_chained, matrix) {
            (true, None) => (32, 32),
            (true, Some(_)) if size == Size::Small => (64, 64),
            (true, Some(_)) => (128, 64),
            _ if dtype == DType::F64 => size.tile(false).min((64, 64)),
            // Copies through registers, or fills, would leave room for only one block of 256 threads.
            (_, None) if !gpu.has_async_copies || !is_bare => size.tile(false).min((128, 64)),
            _ => size.tile(by_warpgroups && may_be_wide),
        };
        let depth =
            size.row_bytes(by_warpgroups) / dtype.bytes().max(if matrix.is_some() { 1 } else { 4 });
        let least = matrix.map_or([1; 3], |matrix| matrix.pieces().map(|(_, piece)| piece.into()));
        let wanted = [(rows, height), (columns, width), (inner, depth)];
        for ((axis, size), least) in wanted.into_iter().zip(least) {
            self.set(axis, size.min(self.longest(axis)).max(least));
            self.close(axis);
        }
    }
}
