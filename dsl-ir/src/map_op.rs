//! The table of elementwise operations.

use nanoserde::{DeBin, SerBin};

use crate::DType;

/// The element types that an elementwise operation takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// Floats of one type, giving that type.
    Floats,
    /// Floats or integers of one type, giving that type.
    Numbers,
    /// Integers of one type, giving that type.
    Integers,
    /// Integers or `bool`s of one type, giving that type.
    Bits,
    /// Any one type, giving `bool`.
    Compared,
    /// A `bool` and two of any one type, giving that type.
    Choice,
    /// Any type, giving any type.
    Converted,
}

impl Operands {
    /// Whether the (last) operand may have type `dtype`.
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Self::Floats => dtype.is_float(),
            Self::Numbers => dtype != DType::Bool,
            Self::Integers => dtype.is_int(),
            Self::Bits => !dtype.is_float(),
            Self::Compared | Self::Choice | Self::Converted => true,
        }
    }
}

macro_rules! map_ops {
    ($($(#[$doc:meta])* $op:ident $name:literal $arity:literal $operands:ident;)*) => {
        /// An operation applied to each element. `f16` and `bf16` operations are done in `f32`
        /// and rounded once; integers wrap at their own width.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum MapOp {
            $($(#[$doc])* $op,)*
        }

        impl MapOp {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$op),*];

            const fn row(self) -> (&'static str, usize, Operands) {
                match self {
                    $(Self::$op => ($name, $arity, Operands::$operands),)*
                }
            }
        }
    };
}

map_ops! {
    Add "add" 2 Numbers;
    Sub "sub" 2 Numbers;
    Mul "mul" 2 Numbers;
    /// Integer division truncates, `x / 0 == 0` and `MIN / -1 == MIN`.
    Div "div" 2 Numbers;
    /// Has the sign of the dividend. For integers `x % 0 == x` and `MIN % -1 == 0`.
    Rem "rem" 2 Numbers;
    Neg "neg" 1 Numbers;
    Abs "abs" 1 Numbers;
    /// Ignores NaN.
    Min "min" 2 Numbers;
    /// Ignores NaN.
    Max "max" 2 Numbers;
    /// `a * b + c`, fused where the device can.
    MulAdd "mul_add" 3 Numbers;
    And "and" 2 Bits;
    Or "or" 2 Bits;
    Xor "xor" 2 Bits;
    Not "not" 1 Bits;
    /// The count is masked to the type's width.
    Shl "shl" 2 Integers;
    /// The count is masked to the type's width; signed types shift in their sign.
    Shr "shr" 2 Integers;
    Lt "lt" 2 Compared;
    Le "le" 2 Compared;
    Gt "gt" 2 Compared;
    Ge "ge" 2 Compared;
    Eq "eq" 2 Compared;
    Ne "ne" 2 Compared;
    Select "select" 3 Choice;
    /// Converts to the result's type as `as` does: floats saturate into integers and NaN gives 0.
    /// Anything but zero gives `true`. Every conversion to a float rounds once.
    Cast "cast" 1 Converted;
    Exp "exp" 1 Floats;
    Exp2 "exp2" 1 Floats;
    Ln "ln" 1 Floats;
    Sqrt "sqrt" 1 Floats;
    Rsqrt "rsqrt" 1 Floats;
    Tanh "tanh" 1 Floats;
    Erf "erf" 1 Floats;
    Sigmoid "sigmoid" 1 Floats;
    Sin "sin" 1 Floats;
    Cos "cos" 1 Floats;
    Floor "floor" 1 Floats;
    Ceil "ceil" 1 Floats;
    /// Halves round away from zero.
    Round "round" 1 Floats;
    Trunc "trunc" 1 Floats;
    Tan "tan" 1 Floats;
    Asin "asin" 1 Floats;
    Acos "acos" 1 Floats;
    Atan "atan" 1 Floats;
    Sinh "sinh" 1 Floats;
    Cosh "cosh" 1 Floats;
    Log2 "log2" 1 Floats;
    Log10 "log10" 1 Floats;
    Ln1p "ln_1p" 1 Floats;
    ExpM1 "exp_m1" 1 Floats;
    Cbrt "cbrt" 1 Floats;
    Powf "powf" 2 Floats;
    Atan2 "atan2" 2 Floats;
    Hypot "hypot" 2 Floats;
    Copysign "copysign" 2 Floats;
}

impl MapOp {
    /// The name in IR text; also the method's, where a kernel calls one.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The number of operands.
    pub const fn arity(self) -> usize {
        self.row().1
    }

    /// The element types that it takes.
    pub const fn operands(self) -> Operands {
        self.row().2
    }
}

// The derive cannot read an enum that a macro wrote.
impl SerBin for MapOp {
    fn ser_bin(&self, output: &mut Vec<u8>) {
        (*self as u8).ser_bin(output);
    }
}

impl DeBin for MapOp {
    fn de_bin(offset: &mut usize, bytes: &[u8]) -> Result<Self, nanoserde::DeBinErr> {
        let row = u8::de_bin(offset, bytes)?;
        let unknown = || nanoserde::DeBinErr::new(*offset, 1, bytes.len());
        Self::ALL.get(usize::from(row)).copied().ok_or_else(unknown)
    }
}
