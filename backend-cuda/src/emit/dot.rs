//! Dots, and the two ways of computing one without the tensor cores.

use tilewright_ir::{AxisId, DType, NodeId, Op, ValueId};
use tilewright_schedule::{Arrangement, MatrixDot, WarpgroupDot};

use super::expr::{C, guard};
use super::function::Emitter;
use super::reduce::Partials;
use super::registers::{Point, dimensions};
use super::scalar::{c_type, cast, multiply_add, zero};
use super::shared::SharedTile;
use super::warpgroup::Timing;
use crate::analysis::{DotMethod, UNROLLED_PRODUCTS};
use crate::layout::{Digit, Layout, SharedLayout, power_of_two_in};

/// A dot that is being written.
pub struct Dot<'a> {
    pub operands: [ValueId; 2],
    pub axis: AxisId,
    /// Of the operands.
    pub dtype: DType,
    /// The array that it adds to, with its type and layout.
    pub sums: &'a str,
    pub sum_type: DType,
    pub layout: &'a Layout,
}

impl Dot<'_> {
    /// The layout of the result's axes that a matrix instruction does not cover.
    pub fn batch_layout(&self, matrix: &MatrixDot) -> Layout {
        let axes = self.layout.axes().map(|(axis, _)| axis);
        let others: Vec<AxisId> =
            axes.filter(|&it| it != matrix.rows && it != matrix.columns).collect();
        self.layout.restrict(&others)
    }
}

impl Emitter<'_> {
    pub(super) fn dot(&mut self, id: NodeId) {
        let (kernel, plan) = (self.facts.kernel, self.placement.dot(id));
        let node = &kernel.nodes[id];
        let Op::Dot { left, right, axis, acc } = node.op else { unreachable!("the node is a dot") };
        let (result, layout) = (node.results[0], &plan.layout);
        let sum_type = kernel.ty(result).dtype;
        acc.iter().for_each(|&acc| self.prepare(acc, layout));
        let is_folded = matches!(plan.method, DotMethod::Fold(_));
        let timing = Timing {
            starts_empty: matches!(plan.method, DotMethod::Warpgroups(_))
                && acc.is_none_or(|acc| kernel.is_zero(acc)),
            is_overlapped: self.overlapped.contains(&id),
        };
        let sums = match acc.and_then(|acc| self.held(acc, layout)) {
            Some(carried) if timing.is_overlapped => carried.name.clone(),
            _ if timing.starts_empty => {
                let name = self.names.fresh(&self.label(result));
                self.code.plain(format!("{} {name}{};", c_type(sum_type), dimensions(layout)));
                name
            }
            _ => self.define(c_type(sum_type), &self.label(result), layout, |this, point| {
                acc.filter(|_| !is_folded).map_or(zero(sum_type), |acc| this.element(acc, point))
            }),
        };
        let dtype = kernel.ty(left).dtype;
        let dot = Dot { operands: [left, right], axis, dtype, sums: &sums, sum_type, layout };
        match &plan.method {
            DotMethod::Matrix(matrix) => self.matrix_dot(&dot, matrix, plan.operands[0].as_ref()),
            DotMethod::Warpgroups(shared) => {
                self.warpgroup_dot(&dot, shared, plan.operands[0].as_ref(), timing)
            }
            DotMethod::RegisterTile => self.register_tile(&dot),
            DotMethod::Fold(frame) => self.fold(&dot, frame, acc),
        }
        self.hold(result, layout.clone(), sums);
    }

    /// Names the variable that steps along the contracted axis.
    pub fn step_variable(&mut self, dot: &Dot<'_>) -> C {
        C::atom(self.names.fresh(&format!("{}_step", self.facts.kernel.axes[dot.axis].name)))
    }

    /// The element of `value` at `point`, or zero beyond the edge of the contracted axis.
    pub fn masked(&self, dot: &Dot<'_>, value: ValueId, point: &Point) -> C {
        let element = self.element(value, point);
        let is_padded_with_zeros =
            matches!(self.facts.kernel.op_of(value), Some(Op::Load { .. } | Op::Staged(_)));
        match self.is_inside(point, dot.axis).filter(|_| !is_padded_with_zeros) {
            Some(inside) => inside.choose(&element, &zero(dot.dtype)),
            None => element,
        }
    }

    /// Each of `operands` in shared memory: where it is staged, or else in a copy made now, which
    /// suits `wgmma` if that is the `reader`.
    pub fn in_shared_memory(
        &mut self,
        dot: &Dot<'_>,
        operands: &[ValueId],
        reader: Option<&WarpgroupDot>,
    ) -> Vec<SharedTile> {
        let staged = |this: &Self, value| match this.facts.kernel.op_of(value) {
            Some(Op::Staged(buffer)) => Some(this.buffers[buffer].clone()),
            _ => None,
        };
        let mut computed = operands.to_vec();
        computed.retain(|&value| staged(self, value).is_none());
        computed.dedup();
        let (mut layouts, mut requests) = (Vec::new(), Vec::new());
        for &value in &computed {
            self.prepare(value, &self.placement.of(value));
            let (label, bytes) = (self.label(value), dot.dtype.bytes() as u32);
            self.notes.push(format!("`{label}` reaches its dot through shared memory."));
            let layout = match reader {
                Some(shared) => self.panelled_operand(value, shared),
                None => SharedLayout::new(self.sized_order(value), bytes, Arrangement::Swizzled),
            };
            requests.push((
                format!("{label}_shared"),
                c_type(dot.dtype).to_owned(),
                layout.bytes(),
            ));
            layouts.push(layout);
        }
        let mut copies = Vec::new();
        if !computed.is_empty() {
            let arrays = match reader {
                Some(_) => self.begin_large_exchange(requests),
                None => self.begin_exchange(requests),
            };
            for ((array, layout), &value) in arrays.into_iter().zip(layouts).zip(&computed) {
                let tile = SharedTile::new(array, dot.dtype, layout);
                let element = |this: &Self, point: &Point| this.masked(dot, value, point);
                self.write_shared(&tile, &self.placement.of(value), element);
                copies.push((value, tile));
            }
            if reader.is_some() {
                self.code.statement("tw::fence_async();");
            }
            self.publish();
        }
        let copy = |value| copies.iter().find(|(of, _)| *of == value).map(|(_, tile)| tile.clone());
        operands.iter().filter_map(|&value| staged(self, value).or_else(|| copy(value))).collect()
    }

    /// A statement that adds the product of two elements to the sum at `point`.
    fn add_product(dot: &Dot<'_>, point: &Point, elements: [C; 2]) -> String {
        let [left, right] = elements.map(|element| cast(element, dot.dtype, dot.sum_type));
        let sum = point.index(dot.sums, dot.layout);
        format!("{sum} = {};", multiply_add(left, right, sum.clone(), dot.sum_type))
    }

    fn fold(&mut self, dot: &Dot<'_>, frame: &Layout, acc: Option<ValueId>) {
        dot.operands.iter().for_each(|&operand| self.prepare(operand, frame));
        let (header, point) = self.each(frame);
        let add = Self::add_product(dot, &point, dot.operands.map(|it| self.element(it, &point)));
        self.code.statement(format!("{header}{}{add}", guard(self.is_inside(&point, dot.axis))));
        let (c_type, bytes) = (c_type(dot.sum_type), dot.sum_type.bytes() as u32);
        let partials = Partials { name: dot.sums, c_type, bytes, layout: dot.layout };
        self.combine(&partials, "tw::Sum", dot.axis, frame.of(dot.axis));
        if let Some(acc) = acc {
            let (header, point) = self.each(dot.layout);
            let (sum, acc) = (point.index(dot.sums, dot.layout), self.element(acc, &point));
            self.code.statement(format!("{header}{sum} = tw::Sum::of({acc}, {sum});"));
        }
    }

    fn register_tile(&mut self, dot: &Dot<'_>) {
        let (kernel, size) = (self.facts.kernel, self.facts.size(dot.axis));
        let mut in_shared = dot.operands.to_vec();
        in_shared.retain(|&operand| !self.facts.is_read_in_place(operand));
        let tiles = self.in_shared_memory(dot, &in_shared, None);

        let depth = power_of_two_in(size).min((16 / dot.sum_type.bytes()) as u32);
        let frame = dot.layout.with(dot.axis, [Digit::Registers(depth)]);
        let step = self.step_variable(dot);
        let unrolled = (UNROLLED_PRODUCTS / frame.registers()).clamp(1, 16);
        let is_straight = u64::from(size / depth) <= unrolled;
        let end = if is_straight { size.into() } else { self.covered(dot.axis).len.clone() };
        self.code.open(format!(
            "_Pragma(\"unroll {unrolled}\") for (int {step} = 0; {step} < {end}; {step} += {depth})"
        ));
        let parts = dot.operands.map(|operand| {
            let layout = frame.restrict(&kernel.ty(operand).axes);
            let (label, step) = (format!("{}_part", self.label(operand)), Some((dot.axis, &step)));
            let name = match (in_shared.iter().position(|&it| it == operand), kernel.op_of(operand))
            {
                (None, Some(load)) => self.read_tensor(load, &layout, &label, step).0,
                (place, _) => self.read_shared(&tiles[place.unwrap_or(0)], &layout, &label, step),
            };
            (name, layout)
        });
        // The contracted axis is outermost, so that neighbouring instructions are independent.
        let (outer, _) = self.each(&frame.restrict(&[dot.axis]));
        let ((inner, _), (_, point)) = (self.each(dot.layout), self.each(&frame));
        let add =
            Self::add_product(dot, &point, parts.map(|(name, layout)| point.index(&name, &layout)));
        self.code.statement(format!("{outer}{inner}{add}"));
        self.code.close();
    }
}
