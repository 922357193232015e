//! Runs a kernel as written, at given tile sizes, within a number of steps.
//!
//! The macro is built without optimisation, where an iterator costs several calls for each element.
//! So the loops over elements count with `while`, and index slices.

use std::rc::Rc;

use tilewright_ir::{
    Access, Arena, AxisBound, AxisId, Id, Kernel, Loop, LoopVar, MapOp, NodeId, Op, ParamId,
    ReduceOp, Region, Type, ValueId,
};

use super::arguments::Arguments;
use super::arithmetic::{Arithmetic, Word, literal, word};
use super::memory::Tensor;

/// The steps that an operation takes beside those of its elements.
const STEPS_PER_NODE: u64 = 60;

/// In a sketch, the most positions of a `whole` axis, and of a loop that need not stop early.
const SKETCHED_AXIS: usize = 4;
const SKETCHED_LOOP: i64 = 64;

/// The elements of a tile, in row-major order over its axes.
pub(super) type Tile = Rc<Vec<Word>>;

/// The size of each tiled axis.
pub(super) type Tiling = Arena<AxisId, i64>;

/// What a run leaves.
#[derive(Clone)]
pub(super) struct Outcome {
    /// One for each parameter.
    pub tensors: Arena<ParamId, Tensor>,
    /// For each axis, the most positions that its loop covered.
    pub spans: Arena<AxisId, i64>,
    /// The results of each loop over tiles, in the order in which they ended.
    pub totals: Vec<(ValueId, Tile)>,
    pub has_left_domain: bool,
    /// Whether a sketch left out any positions.
    pub is_cut_short: bool,
}

/// Runs the blocks of `arguments`, and takes the work from `steps`. Gives none if they are too few.
pub(super) fn run(
    kernel: &Kernel,
    arguments: &Arguments,
    tiling: &Tiling,
    noise: f64,
    steps: &mut u64,
) -> Option<Outcome> {
    let tensors = kernel.signature.params.iter().map(|(id, param)| {
        let data = (arguments.contents, arguments.seed);
        Tensor::new(id, param.dtype, &arguments.shapes[id], param.is_mutable(), data)
    });
    let nothing = Tile::default();
    let mut interpreter = Interpreter {
        kernel,
        arguments,
        tiling,
        steps,
        arithmetic: Arithmetic::with_noise(noise),
        values: kernel.values.map(|_| nothing.clone()),
        axes: kernel.axes.map(|_| (0, 0)),
        outcome: Outcome {
            tensors: tensors.collect::<Option<_>>()?,
            spans: kernel.axes.map(|_| 0),
            totals: Vec::new(),
            has_left_domain: false,
            is_cut_short: false,
        },
    };
    interpreter.spend(kernel.values.len() + 1000)?;
    interpreter.blocks(0)?;
    Some(Outcome { has_left_domain: interpreter.arithmetic.has_left_domain, ..interpreter.outcome })
}

struct Interpreter<'a> {
    kernel: &'a Kernel,
    arguments: &'a Arguments,
    tiling: &'a Tiling,
    steps: &'a mut u64,
    arithmetic: Arithmetic,
    values: Arena<ValueId, Tile>,
    /// The first position and the length of each axis.
    axes: Arena<AxisId, (i64, usize)>,
    outcome: Outcome,
}

impl Interpreter<'_> {
    /// Pays ahead, so that work which is too large is neither done nor paid for.
    fn spend(&mut self, steps: usize) -> Option<()> {
        *self.steps = self.steps.checked_sub(STEPS_PER_NODE.saturating_add(steps as u64))?;
        Some(())
    }

    fn count(&self, axes: &[AxisId]) -> usize {
        let (mut count, mut at) = (1usize, 0);
        while at < axes.len() {
            count = count.saturating_mul(self.axes[axes[at]].1);
            at += 1;
        }
        count
    }

    fn scalar(&self, value: ValueId) -> Word {
        self.values[value][0]
    }

    /// Loops over the variables of `blocks` from `place` on.
    fn blocks(&mut self, place: usize) -> Option<()> {
        let kernel = self.kernel;
        let Some(&var) = kernel.grid.get(place) else { return self.region(&kernel.body) };
        self.repeat(var, self.arguments.grid[place], &mut |this| this.blocks(place + 1))
    }

    fn repeat(
        &mut self,
        var: LoopVar,
        (lo, hi): (i64, i64),
        iteration: &mut dyn FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let span = hi.max(lo).checked_sub(lo)?;
        let size = if let LoopVar::Tiles(axis) = var { self.tiling[axis] } else { 1 };
        let (mut start, before) = (lo, *self.steps);
        while start < hi {
            let len = size.min(hi - start);
            match var {
                LoopVar::Range(index) => self.values[index] = Rc::new(vec![start]),
                LoopVar::Tiles(axis) => {
                    self.axes[axis] = (start, len as usize);
                    self.outcome.spans[axis] = self.outcome.spans[axis].max(span);
                }
            }
            self.spend(0)?;
            iteration(self)?;
            // If the first iteration shows that the rest cannot be paid for, stop while steps remain.
            if start == lo && (before - *self.steps).saturating_mul((span / size) as u64) > before {
                return None;
            }
            start += len;
        }
        Some(())
    }

    fn region(&mut self, region: &Region) -> Option<()> {
        region.nodes.iter().try_for_each(|&node| self.node(node))
    }

    fn node(&mut self, id: NodeId) -> Option<()> {
        let kernel = self.kernel;
        let node = &kernel.nodes[id];
        match &node.op {
            Op::For(looped) => self.sequential(looped, &node.results)?,
            Op::If { condition, then, otherwise } => {
                let arm = if self.scalar(*condition) != 0 { then } else { otherwise };
                self.region(arm)?;
                self.assign(&node.results, &arm.yields)?;
            }
            Op::Whole { axis, len } => {
                let len: usize = self.scalar(*len).try_into().ok()?;
                let kept =
                    if self.arguments.sketch.is_some() { len.min(SKETCHED_AXIS) } else { len };
                self.axes[*axis] = (0, kept);
                self.outcome.is_cut_short |= kept < len;
            }
            Op::Write { access, value, mode } => {
                let axes = kernel.axes_of(&access.index);
                self.spend(self.count(&axes).saturating_mul(3))?;
                let (offsets, values) = (self.offsets(access, &axes)?, self.spread(*value, &axes));
                let tensor = &mut self.outcome.tensors[access.tensor];
                for (&offset, &value) in offsets.iter().zip(values.iter()) {
                    if offset >= 0 {
                        tensor.write(offset as usize, value, (id, *mode), &mut self.arithmetic);
                    }
                }
            }
            Op::Print(_) => {}
            op => {
                let result = node.results[0];
                self.spend(self.count(&kernel.ty(result).axes))?;
                self.values[result] = self.value(op, kernel.ty(result))?;
            }
        }
        Some(())
    }

    fn sequential(&mut self, looped: &Loop, results: &[ValueId]) -> Option<()> {
        let body = &looped.body;
        self.assign(&body.params, &looped.inits)?;
        let (lo, mut hi) = (self.scalar(looped.lo), self.scalar(looped.hi));
        if let Some(sketch) = &self.arguments.sketch
            && hi.saturating_sub(lo) > SKETCHED_LOOP + 2 * sketch.stop_after
            && matches!(looped.var, LoopVar::Tiles(axis) if sketch.stoppable.contains(&axis))
        {
            (hi, self.outcome.is_cut_short) = (lo + sketch.stop_after, true);
        }
        self.repeat(looped.var, (lo, hi), &mut |this| {
            this.region(body)?;
            this.assign(&body.params, &body.yields)
        })?;
        self.assign(results, &body.params)?;
        if let LoopVar::Tiles(_) = looped.var {
            self.outcome.totals.extend(results.iter().map(|&it| (it, self.values[it].clone())));
        }
        Some(())
    }

    /// Reads every source first, because a loop may swap its values.
    fn assign(&mut self, targets: &[ValueId], sources: &[ValueId]) -> Option<()> {
        let tiles = Vec::from_iter(sources.iter().map(|&source| self.values[source].clone()));
        targets.iter().zip(tiles).for_each(|(&target, tile)| self.values[target] = tile);
        self.spend(8 * targets.len())
    }

    fn value(&mut self, op: &Op, ty: &Type) -> Option<Tile> {
        Some(Rc::new(match *op {
            Op::Const(constant) => vec![literal(constant)],
            Op::Extent(extent) => vec![self.arguments.extents[extent.index()]],
            Op::Scalar(param) => vec![self.arguments.scalars[param]],
            Op::Index(axis) => {
                let (start, len) = self.axes[axis];
                (start..start + len as i64).collect()
            }
            Op::Bound(axis, AxisBound::Start) => vec![self.axes[axis].0],
            Op::Bound(axis, AxisBound::End) => vec![self.axes[axis].0 + self.axes[axis].1 as i64],
            Op::Bound(axis, AxisBound::Len) => vec![self.axes[axis].1 as i64],
            Op::Broadcast(value) => return Some(self.spread(value, &ty.axes)),
            Op::Map(op, ref operands) => self.map(op, operands, ty),
            Op::Reduce { op, axis, value } => self.reduce(op, axis, value, ty)?,
            Op::Scan { axis, value } => self.scan(axis, value, ty)?,
            Op::Dot { left, right, axis, acc: None } => self.dot([left, right], axis, ty)?,
            Op::Load { ref access, fill } => {
                let mut elements = self.offsets(access, &ty.axes)?;
                let tensor = &self.outcome.tensors[access.tensor];
                let fill = fill.map_or(0, |fill| self.scalar(fill));
                let (slots, mut at) = (&mut elements[..], 0);
                while at < slots.len() {
                    slots[at] = if slots[at] < 0 { fill } else { tensor.read(slots[at] as usize) };
                    at += 1;
                }
                elements
            }
            _ => unreachable!("only steps make the other operations"),
        }))
    }

    /// The elements of `value` in row-major order over `axes`, which include its own.
    fn spread(&self, value: ValueId, axes: &[AxisId]) -> Tile {
        self.arranged(&self.values[value], &self.kernel.ty(value).axes, axes)
    }

    fn arranged(&self, tile: &Tile, own: &[AxisId], axes: &[AxisId]) -> Tile {
        if own.len() == axes.len() && (own.len() < 2 || own == axes) {
            return tile.clone();
        }
        let mut elements = vec![0; self.count(axes)];
        if !elements.is_empty() {
            self.fill(&mut elements, axes, tile, own);
        }
        Rc::new(elements)
    }

    /// Fills `out` from `source`, which starts at the element for the first of `out`.
    fn fill(&self, out: &mut [Word], axes: &[AxisId], source: &[Word], own: &[AxisId]) {
        let place = own.iter().position(|&it| it == axes[0]);
        let stride = place.map_or(0, |place| self.count(&own[place + 1..]));
        let (len, mut at) = (self.axes[axes[0]].1, 0);
        let run = out.len() / len;
        while at < len {
            if run == 1 {
                out[at] = source[at * stride];
            } else {
                let part = &mut out[at * run..(at + 1) * run];
                self.fill(part, &axes[1..], &source[at * stride..], own);
            }
            at += 1;
        }
    }

    /// The elements of `value` as runs along `axis`, one for each element of a tile with `others`.
    fn runs(&mut self, value: ValueId, others: &[AxisId], axis: AxisId) -> Option<Tile> {
        let order = [others, &[axis]].concat();
        self.spend(self.count(&order))?;
        Some(self.spread(value, &order))
    }

    fn other_axes(&self, value: ValueId, axis: AxisId) -> Vec<AxisId> {
        self.kernel.ty(value).axes.iter().copied().filter(|&own| own != axis).collect()
    }

    fn map(&mut self, op: MapOp, operands: &[ValueId], ty: &Type) -> Vec<Word> {
        let from = self.kernel.ty(operands[operands.len() - 1]).dtype;
        let a = self.spread(operands[0], &ty.axes);
        let b = if operands.len() > 1 { self.spread(operands[1], &ty.axes) } else { a.clone() };
        let c = if operands.len() > 2 { self.spread(operands[2], &ty.axes) } else { a.clone() };
        let mut results = vec![0; a.len()];
        let (out, a, b, c) = (&mut results[..], &a[..], &b[..], &c[..]);
        let mut at = 0;
        while at < out.len() {
            out[at] = self.arithmetic.apply(op, from, ty.dtype, [a[at], b[at], c[at]]);
            at += 1;
        }
        results
    }

    fn reduce(
        &mut self,
        op: ReduceOp,
        axis: AxisId,
        value: ValueId,
        ty: &Type,
    ) -> Option<Vec<Word>> {
        let (dtype, (start, len)) = (self.kernel.ty(value).dtype, self.axes[axis]);
        let (least, most) = match dtype.int_range() {
            Some((least, most)) => (least as Word, most as Word),
            None if dtype.is_float() => (word(f64::NEG_INFINITY), word(f64::INFINITY)),
            None => (0, 1),
        };
        let (combine, identity) = match op {
            ReduceOp::Sum => (MapOp::Add, 0),
            ReduceOp::Max | ReduceOp::ArgMax => (MapOp::Max, least),
            ReduceOp::Min | ReduceOp::ArgMin => (MapOp::Min, most),
        };
        let runs = self.runs(value, &ty.axes, axis)?;
        let results = (0..self.count(&ty.axes)).map(|row| {
            let (run, mut total, mut at) = (&runs[row * len..(row + 1) * len], identity, 0);
            while at < len {
                total = self.arithmetic.apply(combine, dtype, dtype, [total, run[at], total]);
                at += 1;
            }
            if !op.gives_position() {
                return total;
            }
            let is_it =
                |&it: &Word| self.arithmetic.apply(MapOp::Eq, dtype, dtype, [it, total, it]) != 0;
            start + run.iter().position(is_it).unwrap_or(0) as i64
        });
        Some(results.collect())
    }

    fn scan(&mut self, axis: AxisId, value: ValueId, ty: &Type) -> Option<Vec<Word>> {
        let (others, len) = (self.other_axes(value, axis), self.axes[axis].1);
        let mut sums = self.runs(value, &others, axis)?.to_vec();
        let (run, mut at) = (&mut sums[..], 0);
        while at < run.len() {
            if at % len != 0 {
                let terms = [run[at - 1], run[at], run[at]];
                run[at] = self.arithmetic.apply(MapOp::Add, ty.dtype, ty.dtype, terms);
            }
            at += 1;
        }
        let order = [&others[..], &[axis]].concat();
        Some(self.arranged(&Rc::new(sums), &order, &ty.axes).to_vec())
    }

    fn dot(&mut self, operands: [ValueId; 2], axis: AxisId, ty: &Type) -> Option<Vec<Word>> {
        let (len, count) = (self.axes[axis].1, self.count(&ty.axes));
        self.spend(count.saturating_mul(len / 3 + 3))?;
        // Each operand as runs, and the number of the run that each sum needs.
        let mut side = |value: ValueId| {
            let others = self.other_axes(value, axis);
            let runs = self.runs(value, &others, axis)?;
            let numbers = Rc::new((0..self.count(&others) as Word).collect());
            Some((runs, self.arranged(&numbers, &others, &ty.axes)))
        };
        let ((left, lefts), (right, rights)) = (side(operands[0])?, side(operands[1])?);
        let sums = lefts.iter().zip(rights.iter()).map(|(&l, &r)| {
            let (l, r) = (l as usize * len, r as usize * len);
            self.arithmetic.dot(ty.dtype, &left[l..l + len], &right[r..r + len])
        });
        Some(sums.collect())
    }

    /// The row-major offset of each element of `access`, or -1 where it is out of bounds.
    fn offsets(&mut self, access: &Access, axes: &[AxisId]) -> Option<Vec<Word>> {
        let count = self.count(axes);
        self.spend((count / 2 + 20).saturating_mul(access.index.len() + 1))?;
        let mut offsets = vec![0; count];
        for (&index, &len) in access.index.iter().zip(&self.arguments.shapes[access.tensor]) {
            let positions = self.spread(index, axes);
            let (out, positions, mut at) = (&mut offsets[..], &positions[..], 0);
            while at < count {
                let is_outside = out[at] < 0 || positions[at] < 0 || positions[at] >= len;
                out[at] = if is_outside { -1 } else { out[at] * len + positions[at] };
                at += 1;
            }
        }
        Some(offsets)
    }
}
