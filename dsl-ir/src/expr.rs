//! Integer expressions that the host evaluates at launch.

use nanoserde::{DeBin, SerBin};

use crate::{ExtentId, MapOp, ParamId};

/// An expression over extents and integer or `bool` arguments, in exact arithmetic.
/// A truth value is 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
pub enum Expr {
    /// A constant.
    Const(i64),
    /// A named extent.
    Extent(ExtentId),
    /// A scalar argument.
    Scalar(ParamId),
    /// An operation on two expressions.
    Binary(ExprOp, Box<Expr>, Box<Expr>),
}

/// An operation in an [`Expr`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
#[allow(missing_docs)]
pub enum ExprOp {
    Add,
    Sub,
    Mul,
    /// Truncates.
    Div,
    /// A division that must leave no remainder, as in the extent `{ K / 32 }`.
    ExactDiv,
    Rem,
    Min,
    Max,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    /// Evaluates its right side only if the left is true.
    And,
    /// Evaluates its right side only if the left is false.
    Or,
}

impl Expr {
    /// `left op right`.
    pub fn binary(op: ExprOp, left: Self, right: Self) -> Self {
        Self::Binary(op, Box::new(left), Box::new(right))
    }

    /// The length of `lo..hi`.
    pub fn between(lo: Self, hi: Self) -> Self {
        if lo == Self::Const(0) { hi } else { Self::binary(ExprOp::Sub, hi, lo) }
    }

    /// The form in which the macro embeds guards. Only this version of the crate can read it.
    pub fn list_to_bytes(list: &[Self]) -> Vec<u8> {
        list.to_vec().serialize_bin()
    }

    /// Reads what [`list_to_bytes`](Self::list_to_bytes) wrote.
    pub fn list_from_bytes(bytes: &[u8]) -> Option<Vec<Self>> {
        Vec::deserialize_bin(bytes).ok()
    }
}

impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self::binary(ExprOp::Eq, self, Self::Const(0))
    }
}

impl ExprOp {
    /// The operator or method as a kernel spells it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div | Self::ExactDiv => "/",
            Self::Rem => "%",
            Self::Min => "min",
            Self::Max => "max",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::And => "&&",
            Self::Or => "||",
        }
    }

    /// The result, unless it overflows `i64`, divides by zero or is an inexact `ExactDiv`.
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        let truth = |holds: bool| Some(i64::from(holds));
        match self {
            Self::Add => left.checked_add(right),
            Self::Sub => left.checked_sub(right),
            Self::Mul => left.checked_mul(right),
            Self::Div => left.checked_div(right),
            Self::ExactDiv => (left.checked_rem(right)? == 0).then(|| left / right),
            Self::Rem => left.checked_rem(right),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
            Self::Lt => truth(left < right),
            Self::Le => truth(left <= right),
            Self::Gt => truth(left > right),
            Self::Ge => truth(left >= right),
            Self::Eq => truth(left == right),
            Self::Ne => truth(left != right),
            Self::And => truth(left != 0 && right != 0),
            Self::Or => truth(left != 0 || right != 0),
        }
    }

    /// The operation that computes it in a kernel.
    pub fn map_op(self) -> MapOp {
        match self {
            Self::Add => MapOp::Add,
            Self::Sub => MapOp::Sub,
            Self::Mul => MapOp::Mul,
            Self::Div | Self::ExactDiv => MapOp::Div,
            Self::Rem => MapOp::Rem,
            Self::Min => MapOp::Min,
            Self::Max => MapOp::Max,
            Self::Lt => MapOp::Lt,
            Self::Le => MapOp::Le,
            Self::Gt => MapOp::Gt,
            Self::Ge => MapOp::Ge,
            Self::Eq => MapOp::Eq,
            Self::Ne => MapOp::Ne,
            Self::And => MapOp::And,
            Self::Or => MapOp::Or,
        }
    }

    /// How tightly it binds in Rust; methods bind tightest.
    pub(crate) fn precedence(self) -> u8 {
        match self {
            Self::Or => 1,
            Self::And => 2,
            Self::Lt | Self::Le | Self::Gt | Self::Ge | Self::Eq | Self::Ne => 3,
            Self::Add | Self::Sub => 4,
            Self::Mul | Self::Div | Self::ExactDiv | Self::Rem => 5,
            Self::Min | Self::Max => 6,
        }
    }
}
