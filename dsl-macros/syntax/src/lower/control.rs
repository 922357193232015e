//! Lowers `if` and sequential loops. Each carries the variables that are assigned inside it.

use tilewright_ir::limits::MAX_NESTING;
use tilewright_ir::prove::WrittenRange;
use tilewright_ir::{
    AxisKind, DType, Diagnostic, Literal, Loop, LoopVar, MapOp, NodeId, Op, Region, Type, ValueId,
};

use super::builder::Builder;
use super::{Lowered, Lowerer, Val};
use crate::tree::{Branch, Expr, ForLoop, Local, Range};

impl Lowerer<'_> {
    /// The values of `locals`, as one tuple.
    fn state(&mut self, locals: &[Local]) -> Val {
        *self.expressions += locals.len();
        Val::Tuple(locals.iter().map(|&local| self.frame.locals[local].clone()).collect())
    }

    fn set_state(&mut self, locals: &[Local], state: &Val) {
        for (&local, value) in locals.iter().zip(state.parts()) {
            self.builder.name_all(value, &self.frame.function.locals[local]);
            self.frame.locals[local] = value.clone();
        }
    }

    /// Runs `lower` in a new region, and gives that region's nodes.
    fn region<T>(
        &mut self,
        at: &Expr,
        lower: impl FnOnce(&mut Self) -> Lowered<T>,
    ) -> Lowered<(Vec<NodeId>, T)> {
        if self.builder.nesting == MAX_NESTING {
            let message = format!("loops and `if`s are nested more than {MAX_NESTING} deep here");
            let help = "each `else if` counts as one level; look values up in a tensor";
            return Err(Diagnostic::new(self.pos(at), message).help(help));
        }
        let outer = std::mem::take(&mut self.builder.nodes);
        self.builder.nesting += 1;
        let lowered = lower(self)?;
        self.builder.nesting -= 1;
        Ok((std::mem::replace(&mut self.builder.nodes, outer), lowered))
    }

    pub(super) fn branch(&mut self, branch: &Branch, at: &Expr) -> Lowered<Val> {
        let condition = self.expr(&branch.condition)?.data();
        let before = self.state(&branch.assigned);
        let mut arm = |body: &Expr| {
            self.set_state(&branch.assigned, &before);
            self.region(at, |this| {
                Ok(Val::Tuple(vec![this.expr(body)?, this.state(&branch.assigned)]))
            })
        };
        let ((then, first), (otherwise, second)) = (arm(&branch.then)?, arm(&branch.otherwise)?);
        if let Some((first, second)) = self.builder.different_axes(&first, &second) {
            let message = format!("this arm has {second}, but the first has {first}");
            let help = "both arms of an `if` keep the same axes; `full(axes, value)` makes a \
                        constant with all of them";
            let pos = self.spans.pos(branch.otherwise.last_part().site.value());
            return Err(Diagnostic::new(pos, message).help(help));
        }
        self.builder.pos = self.pos(at);
        let then = Region { params: Vec::new(), nodes: then, yields: first.values() };
        let otherwise = Region { params: Vec::new(), nodes: otherwise, yields: second.values() };
        let results = self.builder.choose(condition, then, otherwise);
        let merged = first.refilled(&mut results.into_iter());
        self.set_state(&branch.assigned, &merged.parts()[1]);
        Ok(merged.parts()[0].clone())
    }

    pub(super) fn for_loop(&mut self, looped: &ForLoop, at: &Expr) -> Lowered<Val> {
        let (lo, hi) = self.bounds(&looped.range)?;
        let written = WrittenRange { lo, hi, is_inclusive: looped.range.inclusive };
        let bounds = self.builder.loop_bounds(written, looped.range.tiled)?;
        let var = self.loop_var(&looped.range, AxisKind::Loop);
        let before = self.state(&looped.assigned);
        let inits = before.values();
        let types: Vec<Type> = inits.iter().map(|&it| self.builder.kernel.ty(it).clone()).collect();
        let kernel = &mut self.builder.kernel;
        let params: Vec<_> = types.iter().map(|ty| kernel.add_param(ty.clone(), None)).collect();
        self.set_state(&looped.assigned, &before.refilled(&mut params.iter().copied()));
        let (nodes, after) = self.region(at, |this| {
            let value = match (var, bounds.is_counted) {
                (LoopVar::Range(count), true) => Val::Data(this.builder.nth(written, count)),
                _ => this.loop_value(&looped.range, var),
            };
            this.bind(&looped.pattern, value);
            this.expr(&looped.body)?;
            Ok(this.state(&looped.assigned))
        })?;
        let body = Region { params, nodes, yields: after.values() };
        self.builder.pos = self.pos(at);
        let op = Op::For(Loop::new(var, bounds.lo, bounds.hi, inits, body));
        let node = self.builder.add(op, types);
        self.builder.claim_range(node, &bounds);
        let results = self.builder.kernel.nodes[node].results.clone();
        self.set_state(&looped.assigned, &before.refilled(&mut results.into_iter()));
        Ok(Val::UNIT)
    }

    /// The two ends of `range`, in the type that they are written in.
    pub(super) fn bounds(&mut self, range: &Range) -> Lowered<(ValueId, ValueId)> {
        let bounds = (self.expr(&range.lo)?.data(), self.expr(&range.hi)?.data());
        self.builder.pos = self.spans.pos(range.site);
        Ok(bounds)
    }

    pub(super) fn loop_var(&mut self, range: &Range, kind: AxisKind) -> LoopVar {
        match range.tiled {
            true => LoopVar::Tiles(self.builder.axis(kind)),
            false => LoopVar::Range(self.builder.kernel.add_param(Type::scalar(DType::I64), None)),
        }
    }

    /// What the body of a loop sees of its variable.
    pub(super) fn loop_value(&mut self, range: &Range, var: LoopVar) -> Val {
        match var {
            LoopVar::Tiles(axis) => Val::Axis(axis),
            LoopVar::Range(index) => {
                Val::Data(self.builder.copy_as(index, self.dtype_of(&range.lo.ty)))
            }
        }
    }
}

impl Builder {
    /// An `if`. Arms that only do scalar arithmetic, and need no proof, run both and select.
    fn choose(&mut self, condition: ValueId, then: Region, otherwise: Region) -> Vec<ValueId> {
        let is_plain = |node: &NodeId| {
            let is_claimed =
                self.claims.differences.contains(node) || self.claims.divisions.contains(node);
            let op = &self.kernel.nodes[*node].op;
            !is_claimed && matches!(op, Op::Const(_) | Op::Extent(_) | Op::Bound(..) | Op::Map(..))
        };
        let types: Vec<Type> = then.yields.iter().map(|&it| self.kernel.ty(it).clone()).collect();
        if !types.iter().all(Type::is_scalar)
            || !then.nodes.iter().chain(&otherwise.nodes).all(is_plain)
        {
            let node = self.add(Op::If { condition, then, otherwise }, types);
            return self.kernel.nodes[node].results.clone();
        }
        self.nodes.extend(then.nodes.iter().chain(&otherwise.nodes));
        let pairs = then.yields.iter().zip(&otherwise.yields);
        pairs.map(|(&first, &second)| self.select(condition, first, second)).collect()
    }

    fn select(&mut self, condition: ValueId, first: ValueId, second: ValueId) -> ValueId {
        match (self.kernel.literal(first), self.kernel.literal(second)) {
            (_, Some(Literal::Bool(false))) => self.map(MapOp::And, &[condition, first]),
            (Some(Literal::Bool(true)), _) => self.map(MapOp::Or, &[condition, second]),
            _ => self.map(MapOp::Select, &[condition, first, second]),
        }
    }
}
