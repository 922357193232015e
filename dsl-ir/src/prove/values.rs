//! What is known of each value of a kernel. A tile stands for any one of its elements, and tiles
//! that share an axis for elements at the same position on it.

use std::collections::{BTreeSet, HashMap};

use super::arithmetic::Arithmetic;
use super::linear::{Atom, Linear};
use super::theory::{FALSE, Fact, I64_RANGE, TRUE, Term, Truth, atom_of};
use crate::{
    Arena, AxisBound, AxisId, DType, Expr, ExprOp, ExtentId, Kernel, Literal, LoopVar, MapOp, Op,
    ParamId, ValueId,
};

#[derive(Clone)]
enum Symbol {
    Int(Term),
    Bool(Truth),
    /// A float, or a value that the walk has not reached.
    Nothing,
}

/// The positions that an axis covers now.
#[derive(Clone)]
struct Span {
    start: Term,
    end: Term,
    /// Any one of them.
    position: Term,
}

pub(super) struct Values<'a> {
    kernel: &'a Kernel,
    pub math: Arithmetic,
    symbols: Arena<ValueId, Symbol>,
    axes: HashMap<AxisId, Span>,
    extents: Arena<ExtentId, Term>,
    scalars: Arena<ParamId, Term>,
    /// For the atom of each extent and scalar argument, its magnitude at launch.
    magnitudes: HashMap<Atom, Expr>,
}

impl<'a> Values<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let (mut math, mut magnitudes) = (Arithmetic::new(), HashMap::new());
        let mut given = |range: (i128, i128), expr: Expr| {
            let term = math.theory.atom(range, None);
            math.theory.unknown(&term).reach = Some(term.linear.clone());
            let opposite = Expr::binary(ExprOp::Sub, Expr::Const(0), expr.clone());
            let size = if range.0 < 0 { Expr::binary(ExprOp::Max, expr, opposite) } else { expr };
            magnitudes.insert(atom_of(&term), size);
            term
        };
        let extents = kernel.signature.extents.iter().map(|(id, extent)| match extent.fixed {
            Some(value) => Term::constant(value.into()),
            None => given((0, I64_RANGE.1), Expr::Extent(id)),
        });
        let extents = extents.collect();
        let params = kernel.signature.params.iter();
        let scalars = params
            .map(|(id, param)| given(param.dtype.int_range().unwrap_or((0, 1)), Expr::Scalar(id)))
            .collect();
        let symbols = kernel.values.map(|_| Symbol::Nothing);
        Self { kernel, math, symbols, axes: HashMap::new(), extents, scalars, magnitudes }
    }

    /// The term that a launch checks, for a `reach` over extents and scalar arguments.
    pub fn launch_term(&self, reach: &Linear) -> Expr {
        let terms =
            reach.terms.iter().map(|&(atom, factor)| match (&self.magnitudes[&atom], factor) {
                (size, 1) => size.clone(),
                (size, _) => Expr::binary(ExprOp::Mul, Expr::Const(factor as i64), size.clone()),
            });
        let constant = Expr::Const(reach.constant as i64);
        let terms = terms.chain((reach.constant != 0).then(|| constant.clone()));
        terms.reduce(|sum, term| Expr::binary(ExprOp::Add, sum, term)).unwrap_or(constant)
    }

    /// What every launch has checked: the shapes, and `requires`.
    pub fn signature_facts(&mut self) -> Vec<Fact> {
        let signature = &self.kernel.signature;
        let mut facts = Vec::new();
        for extent in signature.params.iter().flat_map(|(_, param)| param.shape()) {
            let length = self.launch_int(extent);
            facts.push(self.math.theory.within(&length, (0, I64_RANGE.1)).yes);
            self.exact_divisions(extent, &mut facts);
        }
        for requirement in &signature.requires {
            let holds = self.launch(&requirement.holds);
            facts.push(self.truth_of(holds).yes);
        }
        facts.retain(|&fact| fact != TRUE);
        facts
    }

    /// That each division in an `extent` leaves no remainder.
    fn exact_divisions(&mut self, extent: &Expr, facts: &mut Vec<Fact>) {
        let Expr::Binary(op, left, right) = extent else { return };
        if matches!(op, ExprOp::And | ExprOp::Or) {
            return;
        }
        self.exact_divisions(left, facts);
        self.exact_divisions(right, facts);
        if *op == ExprOp::ExactDiv {
            let (dividend, divisor) = (self.launch_int(left), self.launch_int(right));
            let rest = self.math.rem(&dividend, &divisor);
            let zero = Term::constant(0);
            facts.extend(rest.map(|rest| self.math.theory.eq(&rest, &zero)));
            facts.push(self.math.theory.equal(&divisor, &zero).no);
        }
    }

    pub fn launch_int(&mut self, expr: &Expr) -> Term {
        let symbol = self.launch(expr);
        self.int_of(symbol)
    }

    fn launch(&mut self, expr: &Expr) -> Symbol {
        let (op, left, right) = match expr {
            Expr::Const(value) => return Symbol::Int(Term::constant((*value).into())),
            Expr::Extent(extent) => return Symbol::Int(self.extents[*extent].clone()),
            Expr::Scalar(param) => return Symbol::Int(self.scalars[*param].clone()),
            Expr::Binary(op, left, right) => (op.map_op(), self.launch(left), self.launch(right)),
        };
        if matches!(op, MapOp::And | MapOp::Or) {
            return self.logic(op, left, right);
        }
        let (left, right) = (self.int_of(left), self.int_of(right));
        if let Some(truth) = self.compare(op, &left, &right) {
            return Symbol::Bool(truth);
        }
        let exact = self.exact(op, &left, &right);
        Symbol::Int(exact.unwrap_or_else(|| self.math.theory.atom(I64_RANGE, None)))
    }

    pub fn int(&mut self, value: ValueId) -> Term {
        self.int_of(self.symbols[value].clone())
    }

    pub fn truth(&mut self, value: ValueId) -> Truth {
        self.truth_of(self.symbols[value].clone())
    }

    fn int_of(&mut self, symbol: Symbol) -> Term {
        match symbol {
            Symbol::Int(term) => term,
            Symbol::Bool(truth) => self.math.choice(truth, &Term::constant(1), &Term::constant(0)),
            Symbol::Nothing => unreachable!("a verified kernel defines an integer before its use"),
        }
    }

    fn truth_of(&mut self, symbol: Symbol) -> Truth {
        match symbol {
            Symbol::Bool(truth) => truth,
            other => {
                let term = self.int_of(other);
                self.math.theory.equal(&term, &Term::constant(0)).not()
            }
        }
    }

    /// Notes that nothing but its type is known of `value`.
    pub fn forget(&mut self, value: ValueId) {
        let dtype = self.kernel.ty(value).dtype;
        self.symbols[value] = match dtype.int_range() {
            Some(range) => Symbol::Int(self.math.theory.atom(range, None)),
            None if dtype == DType::Bool => {
                let bit = Symbol::Int(self.math.theory.atom((0, 1), None));
                Symbol::Bool(self.truth_of(bit))
            }
            None => Symbol::Nothing,
        };
    }

    /// Defines the variable of a loop over `lo..hi`, for any one iteration.
    pub fn enter(&mut self, var: LoopVar, lo: &Term, hi: &Term) {
        let start = self.math.position(lo, hi);
        match var {
            LoopVar::Range(index) => self.symbols[index] = Symbol::Int(start),
            LoopVar::Tiles(axis) => {
                let last = self.math.position(&start, hi);
                let end = self.math.add(&last, &Term::constant(1));
                self.cover(axis, start, end.unwrap_or_else(|| hi.clone()));
            }
        }
    }

    /// Defines `axis` as `start..end`.
    pub fn cover(&mut self, axis: AxisId, start: Term, end: Term) {
        let position = self.math.position(&start, &end);
        self.axes.insert(axis, Span { start, end, position });
    }

    /// Works out `value` from its operands. `is_exact` says that it is proven not to wrap.
    pub fn define(&mut self, value: ValueId, is_exact: bool) {
        let dtype = self.kernel.ty(value).dtype;
        let symbol = if dtype.is_float() { None } else { self.derive(value, dtype) };
        match (symbol, dtype.int_range()) {
            (Some(Symbol::Int(exact)), Some(range)) if !is_exact => {
                self.symbols[value] = Symbol::Int(self.math.wrap(exact, range));
            }
            (Some(symbol), _) => self.symbols[value] = symbol,
            (None, _) => self.forget(value),
        }
    }

    /// `value` in exact arithmetic, if anything is known of it.
    fn derive(&mut self, value: ValueId, dtype: DType) -> Option<Symbol> {
        let node = &self.kernel.nodes[self.kernel.values[value].node?];
        Some(Symbol::Int(match &node.op {
            &Op::Const(Literal::Bool(truth)) => {
                let yes = Truth { yes: TRUE, no: FALSE };
                return Some(Symbol::Bool(if truth { yes } else { yes.not() }));
            }
            &Op::Const(Literal::Int(bits)) => Term::constant(bits.into()),
            Op::Extent(extent) => self.extents[*extent].clone(),
            Op::Scalar(param) => self.scalars[*param].clone(),
            Op::Index(axis) => self.axes[axis].position.clone(),
            Op::Bound(axis, AxisBound::Start) => self.axes[axis].start.clone(),
            Op::Bound(axis, AxisBound::End) => self.axes[axis].end.clone(),
            Op::Bound(axis, AxisBound::Len) => {
                self.math.sub(&self.axes[axis].end, &self.axes[axis].start)?
            }
            Op::Broadcast(inner) => return Some(self.symbols[*inner].clone()),
            Op::Map(op, operands) => return self.map(*op, operands, dtype),
            Op::Reduce { op, axis, .. } if op.gives_position() => {
                // Over an empty axis it is the start, so the axis counts as one long at least.
                let Span { start, end, .. } = self.axes[axis].clone();
                let next = self.math.add(&start, &Term::constant(1))?;
                let end = self.math.max(&end, &next);
                self.math.position(&start, &end)
            }
            Op::If { condition, then, otherwise } => {
                let place = node.results.iter().position(|&result| result == value)?;
                return Some(self.choice(*condition, then.yields[place], otherwise.yields[place]));
            }
            _ => return None,
        }))
    }

    fn choice(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> Symbol {
        let condition = self.truth(condition);
        if self.kernel.ty(then).dtype != DType::Bool {
            let (then, otherwise) = (self.int(then), self.int(otherwise));
            return Symbol::Int(self.math.choice(condition, &then, &otherwise));
        }
        let (then, otherwise) = (self.truth(then), self.truth(otherwise));
        let theory = &mut self.math.theory;
        let yes = theory.either(condition, then.yes, otherwise.yes);
        Symbol::Bool(Truth { yes, no: theory.either(condition, then.no, otherwise.no) })
    }

    fn map(&mut self, op: MapOp, operands: &[ValueId], dtype: DType) -> Option<Symbol> {
        if operands.iter().any(|&operand| self.kernel.ty(operand).dtype.is_float()) {
            return None;
        }
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        match (op, dtype) {
            (MapOp::Select, _) => return Some(self.choice(first, operands[1], last)),
            (MapOp::Cast, DType::Bool) => return Some(Symbol::Bool(self.truth(first))),
            (MapOp::Not, DType::Bool) => return Some(Symbol::Bool(self.truth(first).not())),
            (MapOp::And | MapOp::Or, DType::Bool) => {
                return Some(self.logic(
                    op,
                    self.symbols[first].clone(),
                    self.symbols[last].clone(),
                ));
            }
            _ => {}
        }
        let (left, right) = (self.int(first), self.int(last));
        let op = if (op, dtype) == (MapOp::Xor, DType::Bool) { MapOp::Ne } else { op };
        if let Some(truth) = self.compare(op, &left, &right) {
            return Some(Symbol::Bool(truth));
        }
        let power_of_two =
            || Some(1 << (right.as_constant()? & (i128::from(dtype.bytes()) * 8 - 1)));
        Some(Symbol::Int(match op {
            MapOp::Cast => left,
            MapOp::Neg => self.math.neg(&left)?,
            MapOp::Abs => self.math.max(&left, &self.math.neg(&left)?),
            MapOp::Shl => self.math.mul(&left, &Term::constant(power_of_two()?))?,
            MapOp::Shr => self.math.floor(&left, power_of_two()?),
            _ => self.exact(op, &left, &right)?,
        }))
    }

    fn exact(&mut self, op: MapOp, left: &Term, right: &Term) -> Option<Term> {
        match op {
            MapOp::Add => self.math.add(left, right),
            MapOp::Sub => self.math.sub(left, right),
            MapOp::Mul => self.math.mul(left, right),
            MapOp::Div => self.math.div(left, right),
            MapOp::Rem => self.math.rem(left, right),
            MapOp::Min => Some(self.math.min(left, right)),
            MapOp::Max => Some(self.math.max(left, right)),
            MapOp::And => self.math.and(left, right),
            _ => None,
        }
    }

    fn compare(&mut self, op: MapOp, left: &Term, right: &Term) -> Option<Truth> {
        let theory = &mut self.math.theory;
        Some(match op {
            MapOp::Lt => theory.less(left, right),
            MapOp::Le => theory.less(right, left).not(),
            MapOp::Gt => theory.less(right, left),
            MapOp::Ge => theory.less(left, right).not(),
            MapOp::Eq => theory.equal(left, right),
            MapOp::Ne => theory.equal(left, right).not(),
            _ => return None,
        })
    }

    fn logic(&mut self, op: MapOp, left: Symbol, right: Symbol) -> Symbol {
        let (left, right) = (self.truth_of(left), self.truth_of(right));
        let theory = &mut self.math.theory;
        Symbol::Bool(if op == MapOp::And {
            theory.and(left, right)
        } else {
            theory.or(left, right)
        })
    }

    /// The position on `axis` of the element that each tile stands for.
    pub fn position(&self, axis: AxisId) -> Term {
        self.axes[&axis].position.clone()
    }

    /// The tiles that `index` is computed from, itself included, in the order of their making.
    pub fn tiles_behind(&self, index: &[ValueId]) -> Vec<ValueId> {
        let (mut tiles, mut pending) = (BTreeSet::new(), index.to_vec());
        while let Some(value) = pending.pop() {
            if !self.kernel.ty(value).is_scalar()
                && tiles.insert(value)
                && let Some(op) = self.kernel.op_of(value)
                && matches!(op, Op::Map(..) | Op::Broadcast(_) | Op::If { .. })
            {
                pending.extend(op.operands());
                pending.extend(op.regions().iter().flat_map(|region| &region.yields));
            }
        }
        tiles.into_iter().collect()
    }

    /// `index`, and the position on each of `axes`, for a second element that is independent of
    /// the first. `tiles` are those [behind](Self::tiles_behind) the index.
    pub fn second_element(
        &mut self,
        index: &[ValueId],
        tiles: &[ValueId],
        axes: &[AxisId],
    ) -> (Vec<Term>, Vec<Term>) {
        let symbols: Vec<Symbol> = tiles.iter().map(|&tile| self.symbols[tile].clone()).collect();
        let spans: Vec<Span> = axes.iter().map(|axis| self.axes[axis].clone()).collect();
        for (&axis, span) in axes.iter().zip(&spans) {
            self.cover(axis, span.start.clone(), span.end.clone());
        }
        tiles.iter().for_each(|&tile| self.forget(tile));
        for &tile in tiles {
            // A tile from the arm of an `if` may have an axis that the index lacks.
            if self.kernel.ty(tile).axes.iter().all(|axis| axes.contains(axis)) {
                self.define(tile, false);
            }
        }
        let second = index.iter().map(|&part| self.int(part)).collect();
        let positions = axes.iter().map(|&axis| self.position(axis)).collect();
        tiles.iter().zip(symbols).for_each(|(&tile, symbol)| self.symbols[tile] = symbol);
        self.axes.extend(axes.iter().copied().zip(spans));
        (second, positions)
    }
}
