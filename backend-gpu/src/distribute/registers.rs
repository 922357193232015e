//! Tiles in registers: the loops over them, their edges, and the expression for each element.

use tilewright_ir::{AxisBound, AxisId, DType, LoopVar, MapOp, Op, ValueId};

use super::builder::{Builder, Covered};
use super::point::{Array, Offset, Point, Runs, register_offset};
use crate::ir::{self, Counter, Expr, Kind, Parameter, Var};
use crate::layout::{Layout, Threads, unused_threads};

impl Builder<'_> {
    /// One part of the thread's number, as a `u32`.
    pub fn thread_part(&self, part: Threads) -> Expr {
        let value = Expr::thread() / part.stride;
        if part.stride * part.count < self.cx.threads || part.count == 1 {
            value % part.count
        } else {
            value
        }
    }

    /// The sum of some parts of the thread's number, each times its weight.
    pub fn thread_offset(
        &self,
        name: &str,
        parts: impl IntoIterator<Item = (Threads, u32)>,
    ) -> Expr {
        let terms = parts.into_iter().map(|(part, weight)| self.thread_part(part) * weight);
        terms.fold(Expr::from(0), |sum, term| sum + term).cast(DType::I32).named(name)
    }

    /// The conditions under which a thread has the first copy of what `used` tells apart.
    pub fn is_first_copy(&self, used: Vec<Threads>) -> Vec<Expr> {
        let unused = unused_threads(used, self.cx.threads).into_iter();
        unused.map(|part| self.thread_part(part).equals(0)).collect()
    }

    /// The element in the given register of each axis.
    pub fn point(&self, layout: &Layout, register: impl Fn(AxisId) -> Expr) -> Point {
        let places = layout.axes().map(|(axis, digits)| {
            let (name, register) =
                (format!("{}_mine", self.cx.kernel.axes[axis].name), register(axis));
            let (mine, common) =
                (self.thread_offset(&name, digits.threads()), register_offset(digits, &register));
            (axis, register, Offset { mine, common })
        });
        Point { layout: layout.clone(), places: places.collect() }
    }

    /// A counter of `count` registers of `axis`. Axes of one name get different ones.
    pub fn counter(&self, axis: AxisId, count: u32) -> Counter {
        let axes = &self.cx.kernel.axes;
        let outer =
            self.scope.axes.iter().map(|&(other, _)| other).take_while(|&other| other != axis);
        let twins = outer.filter(|&other| axes[other].name == axes[axis].name).count();
        Counter::new(&format!("{}_{}", "i".repeat(1 + twins), axes[axis].name), count)
    }

    /// The loops that visit runs of some width along an axis, or else single elements.
    pub fn runs(&self, layout: &Layout, along: Option<(AxisId, u32)>) -> Runs {
        let step = |axis| along.filter(|&(of, _)| of == axis).map_or(1, |(_, width)| width);
        let counter =
            |axis| Counter { step: step(axis), ..self.counter(axis, layout.of(axis).registers()) };
        let first = self.point(layout, |axis| (&counter(axis)).into());
        let within = Counter::new("i", along.map_or(1, |(_, width)| width));
        let element = match along.filter(|&(_, width)| width > 1) {
            Some((along, _)) => self.point(layout, |axis| match axis == along {
                true => first.register(axis) + &within,
                false => first.register(axis),
            }),
            None => first.clone(),
        };
        Runs {
            loops: layout.axes().map(|(axis, _)| counter(axis)).collect(),
            first,
            counter: within,
            element,
        }
    }

    /// Writes statements for each of the thread's elements in `layout`.
    pub fn each_element<T>(
        &mut self,
        layout: &Layout,
        write: impl FnOnce(&mut Self, &Point) -> T,
    ) -> T {
        let Runs { loops, first, .. } = self.runs(layout, None);
        self.each(&loops, |this| write(this, &first))
    }

    /// The condition under which `point` lies before the edge along `axis`, unless it always does.
    pub fn is_inside(&self, point: &Point, axis: AxisId) -> Option<Expr> {
        let (digits, size) = (point.layout.of(axis), self.cx.size(axis));
        let (Covered { len, reach, .. }, Offset { mine, common }) =
            (self.covered(axis), point.parts(axis));
        let fits = digits.capacity() <= size;
        // A run that the edge cannot cut takes one comparison, and each is with a constant.
        let run = self.even_lengths.get(&axis).copied().unwrap_or(1).min(digits.run());
        let first =
            if common.divisor() % i64::from(run) == 0 { common } else { common / run * run };
        (!fits || len.as_int() != Some(size.into()))
            .then(|| first.below(if fits { reach } else { len } - mine))
    }

    /// The conditions under which `point` lies before every edge.
    pub fn is_within_edges(&self, point: &Point) -> Vec<Expr> {
        point.layout.axes().filter_map(|(axis, _)| self.is_inside(point, axis)).collect()
    }

    /// The value of `var` that comes `iterations` after `at`. Past `hi` it may be any that is too.
    pub fn ahead(&self, var: LoopVar, at: &Expr, iterations: impl Into<Expr>, hi: &Expr) -> Expr {
        let step = iterations.into() * self.cx.step(var);
        if self.cx.ranges.counts_narrow(var) {
            return at + step;
        }
        // The sum could overflow, and so could a signed difference.
        let room = hi.cast(DType::U64).with(MapOp::Sub, at.cast(DType::U64));
        let has_room = Expr::map(MapOp::And, [at.below(hi), step.cast(DType::U64).below(room)]);
        has_room.select(&(at + step), hi)
    }

    /// Lets `var` stand for the position or the tile at `start`. Both that and `hi` have its counter's type.
    pub fn bind(&mut self, var: LoopVar, start: &Var, hi: &Expr) {
        let (name, start) = (&start.name, Expr::from(start));
        let axis = match var {
            LoopVar::Tiles(axis) => axis,
            LoopVar::Range(index) => {
                let value = start.cast(self.cx.type_of(index));
                let var = match value.op() {
                    ir::Op::Var(same) => same.clone(),
                    _ => self.constant_var(name, value),
                };
                return self.hold(index, Array { var, layout: Layout::default() });
            }
        };
        let (size, name) = (Expr::from(self.cx.size(axis)), format!("{name}_len"));
        let (len, reach) = if self.cx.is_full(axis) {
            (size.clone(), size)
        } else if self.cx.ranges.counts_narrow(var) {
            (self.constant(&name, (hi - &start).with(MapOp::Min, size)), hi - &start)
        } else {
            let len =
                self.constant(&name, (self.ahead(var, &start, 1, hi) - &start).cast(DType::I32));
            (len.clone(), len)
        };
        self.scope.axes.push((axis, Covered { start, len, reach }));
    }

    pub fn hold(&mut self, value: ValueId, array: Array) {
        self.scope.held.push((value, array));
    }

    /// The array that holds `value` in `layout`, or with none the latest that holds it at all.
    pub fn held(&self, value: ValueId, layout: Option<&Layout>) -> Option<&Array> {
        let mut all =
            self.scope.held.iter().rev().filter(|(of, _)| *of == value).map(|(_, array)| array);
        all.find(|array| layout.is_none_or(|layout| array.layout == *layout))
    }

    /// The element of `value` that broadcasts to `point`. It must be [prepared](Self::prepare).
    pub fn element(&self, value: ValueId, point: &Point) -> Expr {
        let (cx, ty) = (self.cx, self.cx.kernel.ty(value));
        let Some(op) = cx.kernel.op_of(value).filter(|_| cx.inlining.is_inlined(value)) else {
            let array = self.held(value, Some(&point.layout.restrict(&ty.axes)));
            return array.expect("it was prepared").at(point);
        };
        let element = match op {
            Op::Const(literal) => Expr::literal(*literal, cx.type_of(value)),
            Op::Extent(extent) => self.parameter(Parameter::Extent(*extent)),
            Op::Scalar(param) => self.parameter(Parameter::Argument(*param)),
            Op::Index(axis) => &self.covered(*axis).start + point.offset(*axis),
            Op::Bound(axis, bound) => match (bound, self.covered(*axis).clone()) {
                (AxisBound::Start, Covered { start, .. }) => start,
                (AxisBound::End, Covered { start, len, .. }) => start + len,
                (AxisBound::Len, Covered { len, .. }) => len,
            },
            Op::Broadcast(inner) => self.element(*inner, point),
            Op::Map(op, operands) => self.mapped(*op, operands, value, point),
            _ => unreachable!("nothing else is inlined"),
        };
        element.cast(cx.type_of(value))
    }

    /// The element at `point` of `result`, which is `op` on `operands`.
    pub fn mapped(&self, op: MapOp, operands: &[ValueId], result: ValueId, point: &Point) -> Expr {
        let element = |value| self.element(value, point);
        let fused = |(place, &term)| Some((place, self.cx.fusion.factors(term)?));
        let Some((place, factors)) = operands.iter().enumerate().find_map(fused) else {
            return self.cx.map(
                op,
                operands,
                operands.iter().copied().map(element).collect(),
                result,
            );
        };
        let ([a, b], c) = (factors.map(element), element(operands[1 - place]));
        let terms = match (op, place) {
            (MapOp::Sub, 0) => [a, b, Expr::map(MapOp::Neg, [c])],
            (MapOp::Sub, _) => [Expr::map(MapOp::Neg, [a]), b, c],
            _ => [a, b, c],
        };
        Expr::map(MapOp::MulAdd, terms)
    }

    pub fn scalar(&self, value: ValueId) -> Expr {
        self.element(value, &Point::default())
    }

    /// Declares an array in `layout`, which holds zeros or else nothing yet.
    pub fn declare_array(
        &mut self,
        name: &str,
        dtype: DType,
        layout: &Layout,
        is_zeroed: bool,
    ) -> Array {
        Array {
            var: self.declare(name, dtype, &Array::dimensions(layout), is_zeroed),
            layout: layout.clone(),
        }
    }

    /// Declares an array in `layout`, and sets each element.
    pub fn define(
        &mut self,
        name: &str,
        layout: &Layout,
        element: impl FnOnce(&Self, &Point) -> Expr,
    ) -> Array {
        let Runs { loops, first, .. } = self.runs(layout, None);
        let element = element(self, &first);
        if layout.registers() == 1 {
            let var = self.function.new_var(name, element.ty(), &[]);
            self.push(Kind::Declare(var.clone(), Some(element)));
            return Array { var, layout: layout.clone() };
        }
        let array = self.declare_array(name, element.dtype(), layout, false);
        self.each(&loops, |this| this.assign(&array.at(&first), element));
        array
    }

    /// Copies the first of `runs`, whose value is `run`, into its place in `array`. It may come reversed.
    pub fn unpack(&mut self, runs: &Runs, run: Expr, array: &Array, is_reversed: bool) {
        let run = if runs.width() == 1 { run } else { self.constant("run", run) };
        let element = run.extract(runs.place(is_reversed)).cast(array.var.ty.dtype);
        self.each(std::slice::from_ref(&runs.counter), |this| {
            this.assign(&array.at(&runs.element), element)
        });
    }
}
