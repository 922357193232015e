//! What an expression stands for while it is lowered. Axes and tuples exist only here: the IR has
//! plain values.

use tilewright_ir::{AxisId, Diagnostic, ValueId};

pub(super) type Lowered<T> = Result<T, Diagnostic>;

/// What an expression gives.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Val {
    /// A scalar, a tile or a position.
    Data(ValueId),
    Axis(AxisId),
    Tuple(Vec<Val>),
}

impl Val {
    /// Also stands for a tensor, which its type identifies.
    pub const UNIT: Self = Self::Tuple(Vec::new());

    pub fn data(&self) -> ValueId {
        match self {
            Self::Data(value) => *value,
            _ => unreachable!("the checker found a scalar or a tile"),
        }
    }

    pub fn axis(&self) -> AxisId {
        match self {
            Self::Axis(axis) => *axis,
            _ => unreachable!("the checker found an axis"),
        }
    }

    /// The parts of a tuple, or else itself.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(parts) => parts,
            single => std::slice::from_ref(single),
        }
    }

    /// The IR values in it, in order.
    pub fn values(&self) -> Vec<ValueId> {
        match self {
            Self::Data(value) => vec![*value],
            Self::Axis(_) => Vec::new(),
            Self::Tuple(parts) => parts.iter().flat_map(Self::values).collect(),
        }
    }

    /// The same shape, with its IR values taken from `values`.
    pub fn refilled(&self, values: &mut impl Iterator<Item = ValueId>) -> Self {
        match self {
            Self::Data(old) => Self::Data(values.next().unwrap_or(*old)),
            Self::Axis(axis) => Self::Axis(*axis),
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(|it| it.refilled(values)).collect()),
        }
    }
}
