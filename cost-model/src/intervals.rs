//! Evaluates a kernel's integers over a sample of its iterations, as the least and the greatest value
//! that each takes. Over one iteration, a scalar's are the same.
//!
//! The arithmetic is that of the IR's `Ranges`. That analysis gives bounds that always hold, where this
//! follows one launch closely: it knows the scalars, ignores wrapping, and guesses what depends on data.

use tilewright_ir::{
    Arena, AxisBound, AxisId, Expr, Kernel, Launch, Literal, LoopVar, MapOp, Node, Op, Region,
    ValueId,
};

/// Both ends are included.
pub type Interval = (i64, i64);

/// The positions that a loop of unknown length is taken to cover.
pub const GUESSED_SPAN: i64 = 256;

/// The tiles that an axis covers: where the first and the last start, and where the loop ends.
#[derive(Clone, Copy, Default)]
struct Covered {
    starts: Interval,
    end: i64,
}

#[derive(Clone)]
pub struct Intervals<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch<'a>,
    /// `None` for a float, and for what depends on data or on an earlier iteration.
    values: Arena<ValueId, Option<Interval>>,
    axes: Arena<AxisId, Covered>,
}

impl<'a> Intervals<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch<'a>) -> Self {
        let axes = kernel.axes.map(|_| Covered::default());
        Self { kernel, launch, values: kernel.values.map(|_| None), axes }
    }

    /// Over all iterations of the blocks that start within `starts`, for each variable of `blocks`.
    pub fn over_blocks(&mut self, starts: impl Iterator<Item = Interval>) {
        let (kernel, grid) = (self.kernel, self.launch.grid);
        for ((&var, starts), (_, end)) in kernel.grid.iter().zip(starts).zip(grid) {
            self.bind(var, starts, end);
        }
        self.over_region(&kernel.body);
    }

    fn over_region(&mut self, region: &Region) {
        for node in region.nodes.iter().map(|&node| &self.kernel.nodes[node]) {
            if let Op::For(looped) = &node.op {
                let (lo, hi) = self.bounds(looped.lo, looped.hi);
                self.bind(looped.var, (lo, hi.saturating_sub(1).max(lo)), hi);
            }
            self.evaluate(node);
            node.op.regions().into_iter().for_each(|inner| self.over_region(inner));
        }
    }

    pub fn of(&self, value: ValueId) -> Option<Interval> {
        self.values[value]
    }

    /// The widest that a loop's bounds are, or a guess.
    pub fn bounds(&self, lo: ValueId, hi: ValueId) -> (i64, i64) {
        let first = self.of(lo).map_or(0, |it| it.0);
        (first, self.of(lo).and(self.of(hi)).map_or(first.saturating_add(GUESSED_SPAN), |it| it.1))
    }

    /// The positions from one iteration of `var` to the next.
    pub fn step(&self, var: LoopVar) -> i64 {
        self.kernel.step(var) as i64
    }

    /// Lets `var` take the iterations that start within `starts`, of a loop that stops at `end`.
    pub fn bind(&mut self, var: LoopVar, starts: Interval, end: i64) {
        match var {
            LoopVar::Range(index) => self.values[index] = Some(starts),
            LoopVar::Tiles(axis) => self.axes[axis] = Covered { starts, end },
        }
    }

    /// Where the first and the last tile of `axis` end.
    fn ends(&self, axis: AxisId) -> Interval {
        let Covered { starts, end } = self.axes[axis];
        let after = |start: i64| start.saturating_add(self.step(LoopVar::Tiles(axis))).min(end);
        (after(starts.0), after(starts.1))
    }

    /// The length of the first tile of `axis`.
    pub fn len(&self, axis: AxisId) -> i64 {
        self.ends(axis).0.saturating_sub(self.axes[axis].starts.0).max(0)
    }

    /// Finds the result of `node`, but runs none of its regions.
    pub fn evaluate(&mut self, node: &Node) {
        let point = |value: i64| Some((value, value));
        let found = match node.op {
            Op::Whole { axis, len } => {
                let end = self.of(len).map_or(i64::MAX, |it| it.1);
                return self.bind(LoopVar::Tiles(axis), (0, 0), end);
            }
            Op::Const(Literal::Int(value)) => point(value),
            Op::Const(Literal::Bool(value)) => point(value.into()),
            Op::Extent(extent) => self.launch.value(&Expr::Extent(extent)).and_then(point),
            Op::Scalar(param) if !self.kernel.signature.params[param].dtype.is_float() => {
                self.launch.value(&Expr::Scalar(param)).and_then(point)
            }
            Op::Index(axis) => {
                let first = self.axes[axis].starts.0;
                Some((first, self.ends(axis).1.saturating_sub(1).max(first)))
            }
            Op::Bound(axis, AxisBound::Start) => Some(self.axes[axis].starts),
            Op::Bound(axis, AxisBound::End) => Some(self.ends(axis)),
            Op::Bound(axis, AxisBound::Len) => point(self.len(axis)),
            Op::Broadcast(inner) => self.of(inner),
            // The last part of a split sum is taken to arrive last.
            Op::Arrive { blocks, .. } => {
                let part = self.kernel.split.as_ref().and_then(|split| self.of(split.part));
                apply(MapOp::Ge, |side| if side == 0 { part } else { point(i64::from(blocks) - 1) })
            }
            Op::Map(op, ref operands) if !self.kernel.ty(node.results[0]).dtype.is_float() => {
                apply(op, |place| self.of(operands[place]))
            }
            _ => return,
        };
        self.values[node.results[0]] = found;
    }

    /// The element of `value` that lies `offset` into the first tile along each axis, unless it
    /// depends on data. `budget` bounds the search, which shared operands could make exponential.
    pub fn element(
        &self,
        value: ValueId,
        offset: &impl Fn(AxisId) -> i64,
        budget: &std::cell::Cell<u32>,
    ) -> Option<i64> {
        if self.kernel.ty(value).is_scalar() {
            return Some(self.of(value).map_or(0, |it| it.0));
        }
        budget.set(budget.get().checked_sub(1)?);
        match self.kernel.op_of(value)? {
            Op::Index(axis) => self.axes[*axis].starts.0.checked_add(offset(*axis)),
            Op::Broadcast(inner) => self.element(*inner, offset, budget),
            Op::Map(op, operands) => {
                let operand = |place| self.element(operands[place], offset, budget);
                apply(*op, |place: usize| operand(place).map(|it| (it, it))).map(|it| it.0)
            }
            _ => None,
        }
    }
}

/// `op` on integers, as long as none overflows.
fn apply(op: MapOp, operand: impl Fn(usize) -> Option<Interval>) -> Option<Interval> {
    let a = operand(0)?;
    let corners = |b: Interval, op: fn(i64, i64) -> Option<i64>| {
        let all = [op(a.0, b.0)?, op(a.0, b.1)?, op(a.1, b.0)?, op(a.1, b.1)?];
        Some((all.into_iter().min()?, all.into_iter().max()?))
    };
    let arithmetic = |a: Interval, b: Interval| {
        let (lo, hi) = op.integer_bounds((a.0.into(), a.1.into()), (b.0.into(), b.1.into()))?;
        Some((lo.try_into().ok()?, hi.try_into().ok()?))
    };
    let is_point = |it: Interval| it.0 == it.1;
    let exactly = |op: fn(i64, i64) -> i64| {
        let b = operand(1).filter(|&b| is_point(a) && is_point(b))?;
        Some((op(a.0, b.0), op(a.0, b.0)))
    };
    match op {
        MapOp::Not if a.0 >= 0 && a.1 <= 1 => Some((1 - a.1, 1 - a.0)),
        MapOp::Shl => {
            corners(operand(1)?, |a, b| a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?))
        }
        MapOp::Shr => corners(operand(1)?, |a, b| a.checked_shr(b.try_into().ok()?)),
        MapOp::Lt => corners(operand(1)?, |a, b| Some((a < b).into())),
        MapOp::Le => corners(operand(1)?, |a, b| Some((a <= b).into())),
        MapOp::Gt => corners(operand(1)?, |a, b| Some((a > b).into())),
        MapOp::Ge => corners(operand(1)?, |a, b| Some((a >= b).into())),
        MapOp::Eq => exactly(|a, b| (a == b).into()),
        MapOp::Ne => exactly(|a, b| (a != b).into()),
        MapOp::And => exactly(|a, b| a & b),
        MapOp::Or => exactly(|a, b| a | b),
        MapOp::Xor => exactly(|a, b| a ^ b),
        MapOp::Select if is_point(a) => operand(if a.0 != 0 { 1 } else { 2 }),
        MapOp::Select => arithmetic(operand(1)?, operand(2)?),
        _ => arithmetic(a, if op.arity() == 2 { operand(1)? } else { a }),
    }
}
