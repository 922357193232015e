//! Element types and constants.

use std::fmt;

use nanoserde::{DeBin, SerBin};

/// The type of a scalar, or of the elements of a tile or tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerBin, DeBin)]
#[allow(missing_docs)]
pub enum DType {
    F32,
    F64,
    F16,
    BF16,
    I8,
    U8,
    I32,
    U32,
    I64,
    /// Rust's `usize`. Only scalars have this type.
    U64,
    Bool,
}

impl DType {
    /// The types that a tensor may hold.
    pub const ELEMENTS: [Self; 10] = [
        Self::F32,
        Self::F64,
        Self::F16,
        Self::BF16,
        Self::I8,
        Self::U8,
        Self::I32,
        Self::U32,
        Self::I64,
        Self::Bool,
    ];

    /// The name that a kernel uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "usize",
            Self::Bool => "bool",
        }
    }

    /// The type called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ELEMENTS.into_iter().chain([Self::U64]).find(|dtype| dtype.name() == name)
    }

    /// The size of one element in memory.
    #[inline]
    pub const fn bytes(self) -> u64 {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    /// Whether this is `f16` or `bf16`.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is an integer type.
    pub const fn is_int(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// Whether this is an integer type with negative values.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I32 | Self::I64)
    }

    /// The least and greatest values of an integer type.
    pub const fn int_range(self) -> Option<(i128, i128)> {
        let bits = self.bytes() * 8;
        match self {
            Self::I8 | Self::I32 | Self::I64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Self::U8 | Self::U32 | Self::U64 => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    /// The type that a `dot` of this type gives, if there is such a `dot`.
    pub const fn dot_result(self) -> Option<Self> {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => Some(Self::F32),
            Self::F64 => Some(Self::F64),
            Self::I8 | Self::I32 => Some(Self::I32),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A constant. It is exactly representable in the type of the value that it defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerBin, DeBin)]
pub enum Literal {
    /// The bits of an `f64`, so that NaN equals itself and `-0.0` differs from `0.0`.
    Float(u64),
    /// An integer; a `usize` keeps its bits.
    Int(i64),
    /// A truth value.
    Bool(bool),
}

impl Literal {
    /// The constant of type `dtype` whose bits are all zero.
    pub fn zero(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool(false),
            _ if dtype.is_float() => Self::Float(0),
            _ => Self::Int(0),
        }
    }

    /// A floating-point constant.
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Self::Int(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}
