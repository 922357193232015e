//! Reductions: a fold over registers, shuffles across lanes, and shared memory across warps.
//! Every thread that held a part ends with the same result.

use tilewright_ir::{AxisId, ReduceOp, ValueId};

use super::expr::{C, guard};
use super::function::Emitter;
use super::registers::Point;
use super::scalar::{c_type, cast, extremes, float, multiply_add, working_type, zero};
use crate::layout::{Digits, Layout, Threads};

/// An array of partial results, one for each element that a thread keeps.
pub struct Partials<'a> {
    pub name: &'a str,
    pub c_type: &'a str,
    pub bytes: u32,
    pub layout: &'a Layout,
}

/// Where the warps have left their partial results for one element.
pub struct Slots {
    /// The first warp's.
    pub first: C,
    /// Elements from one warp's to the next.
    pub stride: u32,
}

impl Emitter<'_> {
    pub(super) fn reduce(&mut self, op: ReduceOp, axis: AxisId, value: ValueId, result: ValueId) {
        let (kernel, layout) = (self.facts.kernel, self.placement.of(value));
        self.prepare(value, &layout);
        let (dtype, kept) = (kernel.ty(value).dtype, layout.restrict(&kernel.ty(result).axes));
        let working = working_type(dtype);
        let [least, greatest] = extremes(working);
        let (functor, identity) = match op {
            // Adding -0.0 changes nothing, so the compiler drops it.
            ReduceOp::Sum if self.facts.scheduled.choices.fast_math && working.is_float() => {
                ("tw::Sum", float(-0.0, working))
            }
            ReduceOp::Sum => ("tw::Sum", zero(working)),
            ReduceOp::Max => ("tw::Max", least),
            ReduceOp::Min => ("tw::Min", greatest),
            ReduceOp::ArgMax => ("tw::ArgMax", least),
            ReduceOp::ArgMin => ("tw::ArgMin", greatest),
        };
        let (mut ty, mut bytes) = (c_type(working).to_owned(), working.bytes() as u32);
        if op.gives_position() {
            (ty, bytes) = (format!("tw::Best<{ty}>"), 2 * bytes.max(4));
        }
        let is_narrow = self.facts.type_of(value) != c_type(dtype);
        let partial = |element: C, at: C| match op.gives_position() {
            true => C::atom(format!("{ty}{{{element}, {at}}}")),
            false if is_narrow => element.cast(&ty),
            false => element,
        };
        let label = self.label(result);
        let name = self.define(&ty, &label, &kept, |_, _| partial(identity, "tw::nowhere".into()));

        let (header, point) = self.each(&layout);
        let (so_far, inside) = (point.index(&name, &kept), guard(self.is_inside(&point, axis)));
        let next = match self.facts.fusion.factors(value) {
            Some(factors) => {
                let [a, b] = factors.map(|factor| self.element(factor, &point));
                multiply_add(a, b, so_far.clone(), dtype)
            }
            None => {
                let element = cast(self.element(value, &point), dtype, working);
                let element = partial(element, point.offset(axis));
                C::call(format!("{functor}::of"), [so_far.clone(), element])
            }
        };
        self.code.statement(format!("{header}{inside}{so_far} = {next};"));
        let partials = Partials { name: &name, c_type: &ty, bytes, layout: &kept };
        self.combine(&partials, functor, axis, layout.of(axis));

        let name = if op.gives_position() {
            self.define("i64", &label, &kept, |this, point| {
                let offset = C::atom(format!("{}.position()", point.index(&name, &kept)));
                this.covered(axis).start.clone() + offset
            })
        } else if working != dtype {
            let rounded = |_: &Self, point: &Point| cast(point.index(&name, &kept), working, dtype);
            self.define(c_type(dtype), &label, &kept, rounded)
        } else {
            name
        };
        self.hold(result, kept, name);
    }

    /// Combines the partial results of the threads that differ in `digits`, which are of `axis`.
    pub fn combine(
        &mut self,
        partials: &Partials<'_>,
        functor: &str,
        axis: AxisId,
        digits: &Digits,
    ) {
        let (header, point) = self.each(partials.layout);
        let mine = point.index(partials.name, partials.layout);
        for (part @ Threads { stride, count }, _) in digits.threads() {
            let combined = if part.is_lanes() {
                format!("tw::across_lanes<{functor}, {stride}, {count}>({mine})")
            } else {
                let Slots { first, stride } = self.share(partials, &mine, axis, part);
                format!("tw::across_warps<{functor}, {stride}, {count}>(&{first})")
            };
            self.code.statement(format!("{header}{mine} = {combined};"));
        }
    }

    /// Has each of `warps`, which share `axis`, leave `mine` in shared memory for each element.
    pub fn share(
        &mut self,
        partials: &Partials<'_>,
        mine: &C,
        axis: AxisId,
        warps: Threads,
    ) -> Slots {
        let axis = &self.facts.kernel.axes[axis].name;
        self.notes.push(format!("Warps combine their parts of `{axis}` through shared memory."));
        let (header, point) = self.each(partials.layout);
        let (mut index, mut stride) = (C::from(0), 1u32);
        for (axis, digits) in partials.layout.axes() {
            index = index * digits.capacity() + point.offset(axis);
            stride *= digits.capacity();
        }
        let bytes = stride.saturating_mul(warps.count * partials.bytes).min(1 << 30);
        let request = (format!("{}_slots", partials.name), partials.c_type.to_owned(), bytes);
        let slots = self.begin_exchange(vec![request]).remove(0);
        let writes = self.is_first_copy([partials.layout.threads(), vec![warps]].concat());
        let own = self.thread_part(warps) * stride + index.clone();
        self.code.statement(format!("{header}{}{slots}[{own}] = {mine};", guard(C::all(writes))));
        self.publish();
        Slots { first: C::atom(format!("{slots}[{index}]")), stride }
    }
}
