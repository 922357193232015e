//! Expressions of the thread IR, and the constructors that keep index arithmetic short.
//!
//! An expression has no effect, and knows its own type. The operators `+`, `-`, `*`, `/` and `%`
//! are for positions: they promise that nothing overflows, widen the narrower operand, and fold
//! what is constant. The kernel's own arithmetic goes through [`Expr::map`].

use std::ops::{Add, Div, Mul, Rem, Sub};
use std::sync::Arc;

use tilewright_ir::{AxisId, DType, Literal, MapOp, NodeId, Operands, gcd};

use super::types::{Counter, Form, Parameter, Type, Var};

/// An operation on other expressions. A clone shares them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr(Arc<Node>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Node {
    op: Op,
    operands: Vec<Expr>,
    ty: Type,
    /// A set of the three constants below.
    sources: u8,
}

const COUNTERS: u8 = 1;
const THREAD: u8 = 2;
const RUN_TIME: u8 = 4;

/// What an [`Expr`] does with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A scalar constant.
    Const(Literal),
    /// What the host passed.
    Parameter(Parameter),
    /// What the hardware or a graph supplies.
    Builtin(Builtin),
    /// The value of an unrolled loop's counter.
    Counter(Counter),
    /// A variable, with a subscript for each of its dimensions. It can also be assigned to.
    Var(Var),
    /// An operation on scalars. `Select` takes vectors too. It evaluates only the operand that it
    /// chooses, and so do `And` and `Or` of `bool`s, so all three can guard a load.
    Map(MapOp, Mode),
    /// The same bits in another type, with zeros above them if that is wider.
    Bitcast,
    /// An `f32`, rounded to the nearest that has ten bits of mantissa.
    RoundToTf32,
    /// The vector whose elements are the operand, for each value of the counter.
    Vector(Counter),
    /// The element of a vector that the second operand names.
    Extract,
    /// The first operand, as the thread has it whose number differs in the bits of the second. The
    /// whole subgroup must evaluate it together.
    Shuffle,
    /// The first element of a shared buffer, by its place in [`Function::shared`](super::Function::shared).
    Shared(usize),
    /// An address, plus some elements.
    Offset,
    /// An address, plus some bytes.
    OffsetBytes,
    /// An address, plus a constant number of rows, times their stride in elements. No product overflows.
    OffsetRows,
    /// What lies at an address, which is a multiple of the result's size.
    Load,
    /// The operand, which the GPU's compiler should keep in a register, and not take apart.
    Keep,
    /// The operand, which is worth computing once under this name. Hoisting removes it.
    Named(Arc<str>),
    /// An address, with what it stands for in the tile IR.
    Site(Arc<Site>),
}

/// How closely a [`Op::Map`] follows the tile IR's definition of its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// For all operands: integers wrap, and floats round once and never fuse.
    Defined,
    /// For integers that neither overflow nor divide by zero. Any other result is unspecified.
    Exact,
    /// To within a few units in the last place of an `f32`, with subnormals flushed.
    Approximate,
}

/// A value that no parameter holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    /// The thread's number in its block, as a `u32`. A subgroup's threads have consecutive numbers.
    Thread,
    /// That number over the least size of a subgroup. The whole subgroup must evaluate it together.
    Subgroup,
    /// A `bool` that is true in one thread of the subgroup.
    Elected,
    /// The block's number in the launch, as a `u32`, or as a `u64` if there may be too many for that.
    Block,
    /// The blocks that the launch really has, if each is persistent and takes many tiles.
    ResidentBlocks,
    /// In a member of a graph: which tile of a variable of `blocks` to work on, as a `u64`.
    GraphIndex(usize),
}

/// Which element of which access of the tile IR an address belongs to. Only the cost model reads it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// The `Load`, `Stage` or `Write`.
    pub node: NodeId,
    /// Within the tile.
    pub positions: Vec<(AxisId, Expr)>,
}

impl Expr {
    /// An expression as it is given, with nothing folded.
    pub fn new(op: Op, operands: impl Into<Vec<Self>>, ty: impl Into<Type>) -> Self {
        let own = match op {
            Op::Counter(_) => COUNTERS,
            Op::Builtin(Builtin::Thread) => THREAD,
            Op::Parameter(_) | Op::Builtin(_) | Op::Var(_) | Op::Load | Op::Shuffle => RUN_TIME,
            _ => 0,
        };
        let operands: Vec<Self> = operands.into();
        let sources = operands.iter().fold(own, |all, operand| all | operand.0.sources);
        Self(Arc::new(Node { op, operands, ty: ty.into(), sources }))
    }

    /// What it does.
    #[inline]
    pub fn op(&self) -> &Op {
        &self.0.op
    }

    /// What it does that to.
    #[inline]
    pub fn operands(&self) -> &[Self] {
        &self.0.operands
    }

    /// The type of its value.
    #[inline]
    pub fn ty(&self) -> Type {
        self.0.ty
    }

    /// The type of its elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.ty.dtype
    }

    /// Whether it is a constant once the loops around it are unrolled.
    pub fn is_static(&self) -> bool {
        self.0.sources & !COUNTERS == 0
    }

    /// Whether it uses the counter of an unrolled loop.
    pub fn has_counters(&self) -> bool {
        self.0.sources & COUNTERS != 0
    }

    /// Whether it follows from the thread's number and counters alone.
    pub fn is_invariant(&self) -> bool {
        self.0.sources & RUN_TIME == 0
    }

    /// Calls `visit` on it and on everything within it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands().iter().for_each(|operand| operand.walk(visit));
    }

    /// The same operation on each operand's `replacement`.
    pub fn with_operands(&self, replacement: impl FnMut(&Self) -> Self) -> Self {
        let operands = Vec::from_iter(self.operands().iter().map(replacement));
        let is_same = operands.iter().zip(self.operands()).all(|(a, b)| Arc::ptr_eq(&a.0, &b.0));
        match self.op() {
            _ if is_same => self.clone(),
            &Op::Map(op, Mode::Exact) => operands[0].exact(op, &operands[1]),
            op => Self::new(op.clone(), operands, self.ty()),
        }
    }

    /// With `new` wherever it has `old`.
    pub fn replace(&self, old: &Self, new: &Self) -> Self {
        if self == old { new.clone() } else { self.with_operands(|it| it.replace(old, new)) }
    }

    /// The value of an integer constant.
    pub fn as_int(&self) -> Option<i64> {
        if let Op::Const(Literal::Int(value)) = *self.op() { Some(value) } else { None }
    }

    /// The address that an address is an offset from.
    pub fn base(&self) -> &Self {
        self.operands().first().map_or(self, Self::base)
    }
}

/// Constructors.
impl Expr {
    /// A constant, which `dtype` must hold exactly.
    pub fn literal(literal: Literal, dtype: DType) -> Self {
        Self::new(Op::Const(literal), [], dtype)
    }

    /// An integer constant.
    pub fn int(value: i64, dtype: DType) -> Self {
        Self::literal(Literal::Int(value), dtype)
    }

    /// A float constant; an `f32` is rounded.
    pub fn float(value: f64, dtype: DType) -> Self {
        let value = if dtype == DType::F32 { f64::from(value as f32) } else { value };
        Self::literal(Literal::float(value), dtype)
    }

    /// The scalar whose bits are all zero.
    pub fn zero(dtype: DType) -> Self {
        Self::literal(Literal::zero(dtype), dtype)
    }

    /// The thread's number in its block.
    pub fn thread() -> Self {
        Self::new(Op::Builtin(Builtin::Thread), [], DType::U32)
    }

    /// An element of the array `var`.
    pub fn element(var: &Var, subscripts: impl Into<Vec<Self>>) -> Self {
        Self::new(Op::Var(var.clone()), subscripts, var.ty)
    }

    /// `op` on operands of one type, as the tile IR defines it.
    pub fn map(op: MapOp, operands: impl Into<Vec<Self>>) -> Self {
        Self::map_in(Mode::Defined, op, operands.into())
    }

    /// The same in any mode.
    pub fn map_in(mode: Mode, op: MapOp, operands: Vec<Self>) -> Self {
        let is_comparison = op.operands() == Operands::Compared;
        let ty = if is_comparison { DType::Bool.into() } else { operands[operands.len() - 1].ty() };
        Self::new(Op::Map(op, mode), operands, ty)
    }

    /// Rust's `as`.
    pub fn cast(&self, to: DType) -> Self {
        let fits = |value: &i64| {
            *value >= 0 && to.int_range().is_some_and(|(_, most)| i128::from(*value) <= most)
        };
        match self.as_int().filter(fits) {
            _ if self.dtype() == to => self.clone(),
            Some(value) => Self::int(value, to),
            None => Self::new(Op::Map(MapOp::Cast, Mode::Defined), [self.clone()], to),
        }
    }

    /// One operation on this operand alone, which gives its type.
    pub fn wrap(&self, op: Op) -> Self {
        Self::new(op, [self.clone()], self.ty())
    }

    /// See [`Op::Bitcast`].
    pub fn bitcast(&self, to: impl Into<Type>) -> Self {
        Self::new(Op::Bitcast, [self.clone()], to)
    }

    /// `then` if this holds, and else `otherwise`.
    pub fn select(&self, then: &Self, otherwise: &Self) -> Self {
        Self::map(MapOp::Select, [self.clone(), then.clone(), otherwise.clone()])
    }

    /// The conjunction of `conditions`, if there are any.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Option<Self> {
        conditions.into_iter().reduce(|left, right| Self::map(MapOp::And, [left, right]))
    }

    /// The vector of this element for each value of `counter`.
    pub fn vector(&self, counter: &Counter) -> Self {
        let ty = Type { dtype: self.dtype(), form: Form::Vector(counter.end) };
        Self::new(Op::Vector(counter.clone()), [self.clone()], ty)
    }

    /// An element of a vector; a scalar is its own.
    pub fn extract(&self, place: impl Into<Self>) -> Self {
        match self.ty().form {
            Form::Scalar => self.clone(),
            _ => Self::new(Op::Extract, [self.clone(), place.into()], self.dtype()),
        }
    }

    /// See [`Op::Shuffle`].
    pub fn shuffle(&self, flipped: &Self) -> Self {
        Self::new(Op::Shuffle, [self.clone(), flipped.clone()], self.ty())
    }

    /// The address that lies `elements` past this one.
    pub fn offset(&self, elements: impl Into<Self>) -> Self {
        match elements.into() {
            elements if elements.as_int() == Some(0) => self.clone(),
            elements => Self::new(Op::Offset, [self.clone(), elements], self.ty()),
        }
    }

    /// The `width` elements at this address.
    pub fn load(&self, width: u32) -> Self {
        Self::new(Op::Load, [self.clone()], Type::run(self.dtype(), width))
    }

    /// See [`Op::Named`].
    pub fn named(&self, name: &str) -> Self {
        if self.is_static() { self.clone() } else { self.wrap(Op::Named(name.into())) }
    }
}

/// Arithmetic on positions.
impl Expr {
    /// Any operation on two integers, in a type that holds both.
    pub fn with(&self, op: MapOp, other: impl Into<Self>) -> Self {
        Self::map(op, self.widened(&other.into()))
    }

    /// Whether it is below `other`.
    pub fn below(&self, other: impl Into<Self>) -> Self {
        self.with(MapOp::Lt, other)
    }

    /// Whether it equals `other`.
    pub fn equals(&self, other: impl Into<Self>) -> Self {
        self.with(MapOp::Eq, other)
    }

    fn widened(&self, other: &Self) -> [Self; 2] {
        // A plain number takes the other's type. Of two types of one size, the signed one wins.
        let rank = |it: &Self| match (it.as_int(), it.dtype()) {
            (Some(0..), DType::I32) => (0, false),
            _ => (it.dtype().bytes(), it.dtype().int_range().is_some_and(|range| range.0 < 0)),
        };
        let to = if rank(self) >= rank(other) { self.dtype() } else { other.dtype() };
        [self.cast(to), other.cast(to)]
    }

    /// `op` in [`Mode::Exact`], folded where that is plain.
    pub fn exact(&self, op: MapOp, other: &Self) -> Self {
        let [left, right] = self.widened(other);
        let constant = |value| Self::int(value, left.dtype());
        let stays_below = |end| left.greatest().is_some_and(|greatest| greatest < end);
        if let Some(value) = left.as_int().zip(right.as_int()).and_then(|(a, b)| fold(op, a, b))
            && (0..=i32::MAX.into()).contains(&value)
        {
            return constant(value);
        }
        match (op, left.as_int(), right.as_int()) {
            (MapOp::Add | MapOp::Sub, _, Some(0)) | (MapOp::Mul | MapOp::Div, _, Some(1)) => left,
            (MapOp::Add, Some(0), _) | (MapOp::Mul, Some(1), _) => right,
            (MapOp::Mul, _, Some(0)) | (MapOp::Mul | MapOp::Div, Some(0), _) => constant(0),
            (MapOp::Div, _, Some(by)) if stays_below(by) => constant(0),
            (MapOp::Rem, _, Some(by @ 1..)) if left.divisor() % by == 0 => constant(0),
            (MapOp::Rem, _, Some(by)) if stays_below(by) => left,
            (MapOp::Mul | MapOp::Div, _, Some(by @ 1..)) => match left.scaled(op, by) {
                Some((value, factor)) => value.exact(MapOp::Mul, &constant(factor)),
                None => Self::map_in(Mode::Exact, op, vec![left, right]),
            },
            _ => Self::map_in(Mode::Exact, op, vec![left, right]),
        }
    }

    /// If it is a static value times a constant: that value, and the constant after `op` with `by`,
    /// unless that leaves a remainder.
    fn scaled(&self, op: MapOp, by: i64) -> Option<(&Self, i64)> {
        let (Op::Map(MapOp::Mul, Mode::Exact), [value, factor]) = (self.op(), self.operands())
        else {
            return None;
        };
        let factor = factor
            .as_int()
            .filter(|factor| value.is_static() && (op == MapOp::Mul || factor % by == 0))?;
        Some((value, fold(op, factor, by).filter(|&it| i32::try_from(it).is_ok())?))
    }

    /// A number that divides each value of a static integer. It is 0 if they all are.
    pub fn divisor(&self) -> i64 {
        let of = |place: usize| self.operands()[place].divisor();
        match self.op() {
            &Op::Const(Literal::Int(value @ 0..)) => value,
            Op::Counter(counter) => counter.step.into(),
            Op::Map(MapOp::Mul, Mode::Exact) => of(0).checked_mul(of(1)).unwrap_or(1),
            Op::Map(MapOp::Add | MapOp::Rem, Mode::Exact) => gcd(of(0).into(), of(1).into()) as i64,
            _ => 1,
        }
    }

    /// A bound on a static integer that is never negative.
    pub fn greatest(&self) -> Option<i64> {
        let of = |place: usize| self.operands()[place].greatest();
        let divisor = || self.operands()[1].as_int().filter(|&by| by > 0);
        match self.op() {
            &Op::Const(Literal::Int(value @ 0..)) => Some(value),
            Op::Counter(counter) => counter.values().last().map(i64::from),
            Op::Map(op @ (MapOp::Add | MapOp::Mul), Mode::Exact) => fold(*op, of(0)?, of(1)?),
            Op::Map(MapOp::Div, Mode::Exact) => Some(of(0)? / divisor()?),
            Op::Map(MapOp::Rem, Mode::Exact) => Some(of(0)?.min(divisor()? - 1)),
            _ => None,
        }
    }

    /// The value of an integer or a `bool`, if `leaf` knows the values that are not arithmetic.
    pub fn evaluate(&self, leaf: &dyn Fn(&Self) -> Option<i64>) -> Option<i64> {
        let of = |place: usize| self.operands()[place].evaluate(leaf);
        match *self.op() {
            Op::Const(Literal::Int(value)) => Some(value),
            Op::Map(MapOp::Cast, _) | Op::Keep | Op::Named(_) => of(0),
            Op::Map(op, _) if op.arity() == 2 => fold(op, of(0)?, of(1)?),
            _ => leaf(self),
        }
    }
}

/// The operations that positions need.
fn fold(op: MapOp, a: i64, b: i64) -> Option<i64> {
    match op {
        MapOp::Add => a.checked_add(b),
        MapOp::Sub => a.checked_sub(b),
        MapOp::Mul => a.checked_mul(b),
        MapOp::Div => a.checked_div(b),
        MapOp::Rem => a.checked_rem(b),
        MapOp::Shl => a.checked_shl(b.try_into().ok()?),
        MapOp::Xor => Some(a ^ b),
        MapOp::Lt => Some((a < b).into()),
        MapOp::Eq => Some((a == b).into()),
        _ => None,
    }
}

impl From<u32> for Expr {
    fn from(constant: u32) -> Self {
        Self::int(constant.into(), if constant >> 31 == 0 { DType::I32 } else { DType::I64 })
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

impl From<&Var> for Expr {
    fn from(var: &Var) -> Self {
        Self::element(var, [])
    }
}

/// A counter that takes only one value is that constant.
impl From<&Counter> for Expr {
    fn from(counter: &Counter) -> Self {
        match counter.end <= counter.step {
            true => 0.into(),
            false => Self::new(Op::Counter(counter.clone()), [], DType::I32),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<Right: Into<Expr>> $trait<Right> for &Expr {
            type Output = Expr;
            fn $method(self, right: Right) -> Expr {
                self.exact(MapOp::$trait, &right.into())
            }
        }

        impl<Right: Into<Expr>> $trait<Right> for Expr {
            type Output = Expr;
            fn $method(self, right: Right) -> Expr {
                self.exact(MapOp::$trait, &right.into())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);
