//! A dot that is being written, and the way of its operands to shared memory.

use tilewright_ir::{AxisId, DType, Op, ValueId};
use tilewright_schedule::{Arrangement, MatrixDot};

use super::builder::Builder;
use super::point::{Array, Point, Runs};
use super::tile::SharedTile;
use crate::ir::{Counter, Expr, Instruction};
use crate::layout::{Layout, SharedLayout};

pub struct Dot<'a> {
    pub operands: [ValueId; 2],
    pub axis: AxisId,
    /// Of the operands.
    pub dtype: DType,
    /// What it adds to.
    pub sums: &'a Array,
}

/// What reads a dot's operands from shared memory.
pub struct Reader<'a> {
    /// Whether it can read a staged tile where that lies.
    pub accepts: &'a dyn Fn(ValueId, &SharedLayout) -> bool,
    /// How it wants any other laid out.
    pub layout: &'a dyn Fn(ValueId) -> SharedLayout,
    /// Whether it is a warpgroup's product.
    pub is_async: bool,
}

impl Builder<'_> {
    /// The counter of the `steps` along the contracted axis.
    pub fn step_counter(&self, dot: &Dot<'_>, steps: u32) -> Counter {
        Counter::new(&format!("{}_step", self.cx.kernel.axes[dot.axis].name), steps)
    }

    /// The loops over the axes of `result` that a matrix instruction does not cover.
    pub fn batches(&self, result: &Layout, matrix: &MatrixDot) -> Runs {
        let others = result
            .axes()
            .map(|(axis, _)| axis)
            .filter(|&it| it != matrix.rows && it != matrix.columns);
        self.runs(&result.restrict(&Vec::from_iter(others)), None)
    }

    /// The element of `value` at `point`, or zero beyond the edge of the contracted axis.
    pub fn masked(&self, dot: &Dot<'_>, value: ValueId, point: &Point) -> Expr {
        let element = self.element(value, point);
        let is_padded_with_zeros =
            matches!(self.cx.kernel.op_of(value), Some(Op::Load { .. } | Op::Staged(_)));
        let inside = self.is_inside(point, dot.axis).filter(|_| !is_padded_with_zeros);
        inside.map_or(element.clone(), |inside| inside.select(&element, &Expr::zero(dot.dtype)))
    }

    /// Each of `operands` in shared memory, for threads to read.
    pub fn in_shared_memory(&mut self, dot: &Dot<'_>, operands: &[ValueId]) -> Vec<SharedTile> {
        let (cx, bytes) = (self.cx, dot.dtype.bytes() as u32);
        let layout = |value| {
            SharedLayout::new(cx.sized(cx.memory_order(value)), bytes, Arrangement::Swizzled)
        };
        self.in_shared_memory_for(
            dot,
            operands,
            &Reader { accepts: &|_, _| true, layout: &layout, is_async: false },
        )
    }

    /// Each of `operands` where it is staged, or else in a copy that is made now.
    pub fn in_shared_memory_for(
        &mut self,
        dot: &Dot<'_>,
        operands: &[ValueId],
        reader: &Reader<'_>,
    ) -> Vec<SharedTile> {
        let cx = self.cx;
        let staged = |&value: &ValueId| {
            let tile = &self.memory.buffers[&cx.buffer_of(value)?];
            (reader.accepts)(value, &tile.layout).then(|| tile.clone())
        };
        let mut tiles = Vec::from_iter(operands.iter().map(staged));
        let copied = Vec::from_iter((0..operands.len()).filter(|&place| tiles[place].is_none()));
        let (mut layouts, mut requests) = (Vec::new(), Vec::new());
        for value in copied.iter().map(|&place| operands[place]) {
            if let Some(buffer) = cx.buffer_of(value).filter(|_| self.held(value, None).is_none()) {
                self.read_staged(buffer, value);
            }
            self.prepare(value, &self.layouts.of(value));
            let (label, layout) = (cx.label(value), (reader.layout)(value));
            self.note(format!("`{label}` reaches its dot through shared memory."));
            requests.push((format!("{label}_shared"), dot.dtype, layout.elements().into()));
            layouts.push(layout);
        }
        if !copied.is_empty() {
            let buffers = self.begin_exchange(requests, !reader.is_async);
            for ((buffer, layout), place) in buffers.into_iter().zip(layouts).zip(copied) {
                let value = operands[place];
                let tile = tiles[place].insert(SharedTile::new(
                    &format!("{}_shared", cx.label(value)),
                    buffer,
                    layout,
                ));
                self.write_shared(tile, &self.layouts.of(value), |this, point| {
                    this.masked(dot, value, point)
                });
            }
            if reader.is_async {
                self.run(Instruction::ProxyFence, []);
            }
            self.barrier();
        }
        tiles.into_iter().flatten().collect()
    }
}
