//! Questions about a kernel that steps, defaults and backends share.

mod buffers;
mod code_size;
mod dots;
mod lifetimes;
mod producer;

use crate::{
    Access, Arena, AxisBound, AxisId, AxisKind, BufferId, DType, Expr, ExprOp, Kernel, Literal,
    Loop, LoopVar, MapOp, NodeId, Op, ParamId, Region, ValueId, WriteMode,
};

/// How an index changes from one position of an axis to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    /// By this much; 0 if it does not have the axis.
    Constant(i64),
    /// By a scalar that is known at run time.
    Uniform,
    /// By different amounts.
    Irregular,
}

impl Kernel {
    /// Whether it has a `println!`.
    pub fn prints(&self) -> bool {
        self.ops().any(|op| matches!(op, Op::Print(_)))
    }

    /// The positions that one iteration of a loop covers, in a scheduled kernel.
    pub fn step(&self, var: LoopVar) -> u64 {
        match var {
            LoopVar::Range(_) => 1,
            LoopVar::Tiles(axis) => self.size(axis),
        }
    }

    /// How the `i64` value `index` changes along `axis`.
    pub fn slope(&self, index: ValueId, axis: AxisId) -> Slope {
        self.slope_within(index, axis, &mut 256)
    }

    /// `budget` bounds the search, which shared operands could make exponential.
    fn slope_within(&self, index: ValueId, axis: AxisId, budget: &mut u32) -> Slope {
        if !self.ty(index).has(axis) {
            return Slope::Constant(0);
        }
        let Some(left) = budget.checked_sub(1) else { return Slope::Irregular };
        *budget = left;
        let mut slope = |value: &ValueId| self.slope_within(*value, axis, budget);
        let combine = |a, b, op: fn(i64, i64) -> i64| match (a, b) {
            (Slope::Irregular, _) | (_, Slope::Irregular) => Slope::Irregular,
            (Slope::Constant(a), Slope::Constant(b)) => Slope::Constant(op(a, b)),
            _ => Slope::Uniform,
        };
        let factor = |value: &ValueId| match self.int_constant(*value) {
            Some(constant) => Slope::Constant(constant),
            None if self.ty(*value).is_scalar() => Slope::Uniform,
            None => Slope::Irregular,
        };
        match self.op_of(index) {
            Some(Op::Index(_)) => Slope::Constant(1),
            Some(Op::Broadcast(inner)) => slope(inner),
            Some(Op::Map(op, operands)) => match (op, operands.as_slice()) {
                (MapOp::Add, [a, b]) => combine(slope(a), slope(b), i64::wrapping_add),
                (MapOp::Sub, [a, b]) => combine(slope(a), slope(b), i64::wrapping_sub),
                (MapOp::Neg, [a]) => combine(Slope::Constant(0), slope(a), i64::wrapping_sub),
                (MapOp::Mul, [a, b]) => {
                    let (tile, scale) = if self.ty(*a).has(axis) { (a, b) } else { (b, a) };
                    combine(slope(tile), factor(scale), i64::wrapping_mul)
                }
                _ => Slope::Irregular,
            },
            _ => Slope::Irregular,
        }
    }

    /// Whether `access` names a tile, and each of its indices is linear in the tile's axes.
    pub fn is_regular(&self, access: &Access) -> bool {
        let is_linear = |&index: &ValueId| {
            self.ty(index).axes.iter().all(|&axis| self.slope(index, axis) != Slope::Irregular)
        };
        !self.axes_of(&access.index).is_empty() && access.index.iter().all(is_linear)
    }

    /// Whether the body stores a tile to `tensor` at a linear index.
    pub fn stores_tile(&self, tensor: ParamId) -> bool {
        self.ops().any(|op| {
            matches!(op, Op::Write { access, mode: WriteMode::Store, .. }
                if access.tensor == tensor && self.is_regular(access))
        })
    }

    /// What each load reads, staged or not.
    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.ops().filter(|op| !matches!(op, Op::Write { .. })).filter_map(Op::access)
    }

    /// What `value` is read from, if it is loaded or staged.
    pub fn read_of(&self, value: ValueId) -> Option<&Access> {
        match self.op_of(value)? {
            Op::Staged(read) => self
                .ops()
                .find(|op| matches!(op, Op::Stage { buffer, .. } if buffer == read))?
                .access(),
            op => op.access(),
        }
    }

    /// The axis along which `access` touches neighbouring elements of a row-major tensor. Of
    /// several, as in `l + r`, one that is tiled comes before a `whole` one.
    pub fn contiguous_axis(&self, access: &Access) -> Option<AxisId> {
        let (&last, others) = access.index.split_last()?;
        let elsewhere = self.axes_of(others);
        let axes = self.ty(last).axes.iter().copied();
        axes.filter(|axis| {
            self.slope(last, *axis) == Slope::Constant(1) && !elsewhere.contains(axis)
        })
        .min_by_key(|&axis| self.axes[axis].kind == AxisKind::Whole)
    }

    /// Whether `index` is the variable `var` itself, with no arithmetic on it.
    pub fn is_variable(&self, index: ValueId, var: LoopVar) -> bool {
        match var {
            LoopVar::Range(own) => index == own,
            LoopVar::Tiles(axis) => self.op_of(index) == Some(&Op::Index(axis)),
        }
    }

    /// Whether each value follows from positions and scalars alone, as an index or a mask does, so
    /// that a machine makes it where it is used and keeps no tile of it.
    pub fn formulas(&self) -> Arena<ValueId, bool> {
        let mut formulas = self.values.map(|value| value.ty.is_scalar());
        for node in self.live_nodes() {
            let &[result] = node.results.as_slice() else { continue };
            let is_formula = match &node.op {
                Op::Index(_) => true,
                Op::Broadcast(inner) => formulas[*inner],
                Op::Map(_, operands) => {
                    !self.ty(result).dtype.is_float() && operands.iter().all(|&it| formulas[it])
                }
                _ => false,
            };
            formulas[result] |= is_formula;
        }
        formulas
    }

    /// The axis of each reduction, scan and dot.
    pub fn folded_axes(&self) -> impl Iterator<Item = AxisId> {
        self.ops().filter_map(|op| match *op {
            Op::Reduce { axis, .. } | Op::Scan { axis, .. } | Op::Dot { axis, .. } => Some(axis),
            _ => None,
        })
    }

    /// `value` as the host can compute it at launch, if it can. In a launch where it has a value,
    /// that is `value as i64`.
    pub fn launch_expr(&self, value: ValueId) -> Option<Expr> {
        self.launch_expr_within(value, None, &mut 64)
    }

    /// `zero` is a variable that is taken to be 0.
    fn launch_expr_within(
        &self,
        value: ValueId,
        zero: Option<ValueId>,
        budget: &mut u32,
    ) -> Option<Expr> {
        if zero == Some(value) {
            return Some(Expr::Const(0));
        }
        *budget = budget.checked_sub(1)?;
        let ty = self.ty(value);
        if !ty.is_scalar() || !matches!(ty.dtype, DType::I64 | DType::U64) {
            return None;
        }
        let (op, operands) = match self.op_of(value)? {
            Op::Const(Literal::Int(constant)) => return Some(Expr::Const(*constant)),
            Op::Extent(extent) => return Some(Expr::Extent(*extent)),
            Op::Scalar(param) => return Some(Expr::Scalar(*param)),
            Op::Map(MapOp::Cast, operand) => {
                return self.launch_expr_within(operand[0], zero, budget);
            }
            Op::Map(MapOp::Add, operands) => (ExprOp::Add, operands),
            Op::Map(MapOp::Sub, operands) => (ExprOp::Sub, operands),
            Op::Map(MapOp::Mul, operands) => (ExprOp::Mul, operands),
            Op::Map(MapOp::Div, operands) => (ExprOp::Div, operands),
            Op::Map(MapOp::Min, operands) => (ExprOp::Min, operands),
            Op::Map(MapOp::Max, operands) => (ExprOp::Max, operands),
            _ => return None,
        };
        let sees_sign = matches!(op, ExprOp::Div | ExprOp::Min | ExprOp::Max);
        let mut side = |value: ValueId| {
            let expr = self.launch_expr_within(value, zero, budget)?;
            if !sees_sign || ty.dtype == DType::I64 || self.is_never_negative(value) {
                return Some(expr);
            }
            // What the host finds negative is huge as a `usize`. Dividing by 0 leaves it no value.
            let again = self.launch_expr_within(value, zero, budget)?;
            Some(Expr::binary(ExprOp::Div, expr, Expr::binary(ExprOp::Ge, again, Expr::Const(0))))
        };
        Some(Expr::binary(op, side(operands[0])?, side(operands[1])?))
    }

    /// Whether it is plain that the [`launch_expr`](Self::launch_expr) of `value` is not negative.
    fn is_never_negative(&self, value: ValueId) -> bool {
        let is_unsigned = self.ty(value).dtype == DType::U64;
        match self.op_of(value) {
            Some(Op::Const(Literal::Int(constant))) => *constant >= 0,
            Some(Op::Extent(_) | Op::Scalar(_)) => is_unsigned,
            Some(Op::Map(MapOp::Div | MapOp::Min | MapOp::Max, _)) if is_unsigned => true,
            Some(Op::Map(MapOp::Sub, operands)) => is_unsigned && self.saturates(operands),
            Some(Op::Map(MapOp::Max, operands)) => {
                operands.iter().any(|&it| self.is_never_negative(it))
            }
            Some(Op::Map(_, operands)) => operands.iter().all(|&it| self.is_never_negative(it)),
            _ => false,
        }
    }

    /// Whether the `operands` of a subtraction are `x` and `y.min(x)`, as for `saturating_sub`.
    pub fn saturates(&self, operands: &[ValueId]) -> bool {
        matches!(self.op_of(operands[1]), Some(Op::Map(MapOp::Min, it)) if it.contains(&operands[0]))
    }

    /// The integer that a simplified kernel gives every element of `value`, if it is a constant.
    pub fn int_constant(&self, value: ValueId) -> Option<i64> {
        match self.literal(value)? {
            Literal::Int(constant) => Some(constant),
            _ => None,
        }
    }

    /// Every sequential loop with its node, outer ones first.
    pub fn loops(&self) -> Vec<(NodeId, &Loop)> {
        let looped = |node| match &self.nodes[node].op {
            Op::For(looped) => Some((node, looped)),
            _ => None,
        };
        self.walk(&self.body).into_iter().filter_map(looped).collect()
    }

    /// The variable of every loop, those of `blocks` first.
    pub fn loop_vars(&self) -> Vec<LoopVar> {
        self.grid.iter().copied().chain(self.loops().iter().map(|(_, looped)| looped.var)).collect()
    }

    /// Every axis that the kernel defines, those of `blocks` first.
    pub fn live_axes(&self) -> Vec<AxisId> {
        let tiled = |var: &LoopVar| match var {
            LoopVar::Tiles(axis) => Some(*axis),
            LoopVar::Range(_) => None,
        };
        let inner = self.ops().filter_map(|op| match op {
            Op::For(looped) => tiled(&looped.var),
            Op::Whole { axis, .. } => Some(*axis),
            _ => None,
        });
        self.grid.iter().filter_map(tiled).chain(inner).collect()
    }

    /// The number of positions that a loop covers in all, or that a `whole` axis has, if the host
    /// can compute it at launch. Of a loop that is split it gives the first part, which no other
    /// exceeds, and of one across a tile that tile's size.
    pub fn span(&self, var: LoopVar) -> Option<Expr> {
        if let Some(place) = self.grid.iter().position(|&other| other == var) {
            let range = self.signature.grid[place].clone();
            return Some(Expr::between(range.lo, range.hi));
        }
        self.ops().find_map(|op| match op {
            Op::For(looped) if looped.var == var => {
                if let Some(&Op::Bound(tile, AxisBound::Start)) = self.op_of(looped.lo)
                    && self.op_of(looped.hi) == Some(&Op::Bound(tile, AxisBound::End))
                {
                    return Some(Expr::Const(self.axes[tile].size?.into()));
                }
                let part = self.split.as_ref().map(|split| split.part);
                let bound = |value| self.launch_expr_within(value, part, &mut 256);
                Some(Expr::between(bound(looped.lo)?, bound(looped.hi)?))
            }
            Op::Whole { axis, len } if var == LoopVar::Tiles(*axis) => self.launch_expr(*len),
            _ => None,
        })
    }

    /// A constant that the [`span`](Self::span) of `var` stays within, going by `requires` and
    /// `guards`. For choosing sizes only.
    pub fn longest_span(&self, var: LoopVar, guards: &[Expr]) -> Option<u64> {
        let span = self.span(var)?;
        let facts = self.signature.requires.iter().map(|fact| &fact.holds).chain(guards);
        let bounds = facts.filter_map(|fact| match fact {
            Expr::Binary(op, left, right) if **left == span => match op {
                ExprOp::Le | ExprOp::Eq => self.signature.constant(right),
                ExprOp::Lt => self.signature.constant(right)?.checked_sub(1),
                _ => None,
            },
            _ => None,
        });
        let longest = bounds.chain(self.signature.constant(&span)).min()?;
        Some(longest.max(0).unsigned_abs())
    }

    /// The buffers that the `Stage`s directly in `region` fill.
    pub fn filled_buffers(&self, region: &Region) -> Vec<BufferId> {
        let filled = |&node: &NodeId| match self.nodes[node].op {
            Op::Stage { buffer, .. } => Some(buffer),
            _ => None,
        };
        region.nodes.iter().filter_map(filled).collect()
    }

    /// The loops and `if`s around `node`, outermost first.
    pub fn ancestors(&self, node: NodeId) -> Vec<NodeId> {
        fn path(kernel: &Kernel, region: &Region, node: NodeId) -> Option<Vec<NodeId>> {
            region.nodes.iter().find_map(|&outer| {
                if outer == node {
                    return Some(Vec::new());
                }
                let regions = kernel.nodes[outer].op.regions();
                let mut inner = regions.into_iter().find_map(|inner| path(kernel, inner, node))?;
                inner.insert(0, outer);
                Some(inner)
            })
        }
        path(self, &self.body, node).unwrap_or_default()
    }

    /// How often each value is an operand or is yielded.
    pub fn use_counts(&self) -> Arena<ValueId, u32> {
        let mut counts = self.values.map(|_| 0);
        for op in self.ops() {
            let yields = op.regions().into_iter().flat_map(|region| region.yields.iter().copied());
            op.operands().into_iter().chain(yields).for_each(|value| counts[value] += 1);
        }
        counts
    }

    /// Makes all that lies in `region` use `new` in place of `old`. Its own yields stay.
    pub fn replace_uses(&mut self, region: &Region, old: ValueId, new: ValueId) {
        let replace = |value: &mut ValueId| *value = if *value == old { new } else { *value };
        for node in self.walk(region) {
            let op = &mut self.nodes[node].op;
            op.operands_mut().into_iter().for_each(replace);
            op.regions_mut().into_iter().flat_map(|inner| &mut inner.yields).for_each(replace);
        }
    }

    /// Whether the bounds of a loop are written so that it has only whole tiles, as `peel` does.
    pub fn has_whole_tiles(&self, looped: &Loop) -> bool {
        let LoopVar::Tiles(axis) = looped.var else { return false };
        let Some(Op::Map(MapOp::Add, terms)) = self.op_of(looped.hi) else { return false };
        let Some(Op::Map(MapOp::Mul, factors)) = self.op_of(terms[1]) else { return false };
        let Some(Op::Map(MapOp::Div, quotient)) = self.op_of(factors[0]) else { return false };
        let is_size = |value| self.int_constant(value) == Some(self.size(axis) as i64);
        terms[0] == looped.lo && is_size(factors[1]) && is_size(quotient[1])
    }

    /// Edits the node list of every region, inner regions first.
    pub fn rewrite_regions(&mut self, edit: &mut impl FnMut(&mut Self, &mut Region)) {
        for node in self.walk(&self.body).into_iter().rev() {
            for place in 0..self.nodes[node].op.regions().len() {
                let mut region = std::mem::take(self.nodes[node].op.regions_mut()[place]);
                edit(self, &mut region);
                *self.nodes[node].op.regions_mut()[place] = region;
            }
        }
        let mut body = std::mem::take(&mut self.body);
        edit(self, &mut body);
        self.body = body;
    }
}

impl Kernel {
    /// The tile and the scalar of which the `f32` `value` is the product.
    pub fn scaled_tile(&self, value: ValueId) -> Option<(ValueId, ValueId)> {
        let Op::Map(MapOp::Mul, factors) = self.op_of(value)? else { return None };
        let scalar = factors.iter().position(|&factor| self.ty(factor).is_scalar())?;
        (self.ty(value).dtype == DType::F32).then_some((factors[1 - scalar], factors[scalar]))
    }
}

impl Kernel {
    /// The bounds of `looped`, or if `take_share` has narrowed it, those that it had: its tiles are
    /// some of that range's.
    pub fn bounds_before_split(&self, looped: &Loop) -> (ValueId, ValueId) {
        let sides = |value: ValueId, wanted: MapOp| match self.op_of(value)? {
            Op::Map(op, sides) if *op == wanted => Some((sides[0], sides[1])),
            _ => None,
        };
        let original = || {
            let ((lo, first), (same_lo, last)) =
                (sides(looped.lo, MapOp::Add)?, sides(looped.hi, MapOp::Add)?);
            let ((before, span), (_, same_span)) =
                (sides(first, MapOp::Min)?, sides(last, MapOp::Min)?);
            let is_share = sides(before, MapOp::Mul)?.1 == self.split.as_ref()?.part;
            let (hi, _) = sides(sides(span, MapOp::Sub)?.0, MapOp::Max)?;
            (is_share && (lo, span) == (same_lo, same_span)).then_some((lo, hi))
        };
        original().unwrap_or((looped.lo, looped.hi))
    }
}
