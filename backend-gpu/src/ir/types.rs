//! The types of the thread IR, and the things that it gives names to.

use std::sync::Arc;

use tilewright_ir::{DType, ExtentId, ParamId};

/// The type of an expression, a variable or a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// Of the elements.
    pub dtype: DType,
    /// What it makes of them.
    pub form: Form,
}

/// The shape of a [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One element.
    Scalar,
    /// This many, packed. Vectors are moved and taken apart, but have no arithmetic.
    Vector(u32),
    /// An address in global memory. No variable holds one.
    Global,
    /// An address in one shared buffer. No variable holds one.
    Shared,
    /// A thread's part of a matrix with these rows and columns, in a layout that only the hardware knows.
    Fragment(u32, u32),
    /// A tensor as it is described to the TMA.
    TensorMap,
}

impl Type {
    /// `width` elements that move together: a scalar if there is one.
    pub fn run(dtype: DType, width: u32) -> Self {
        Self { dtype, form: if width == 1 { Form::Scalar } else { Form::Vector(width) } }
    }

    /// The elements of a vector, and otherwise 1.
    #[inline]
    pub fn width(self) -> u32 {
        if let Form::Vector(width) = self.form { width } else { 1 }
    }

    /// The size of a scalar or a vector.
    #[inline]
    pub fn bytes(self) -> u32 {
        self.width() * self.dtype.bytes() as u32
    }

    /// Whether it is an address.
    pub fn is_pointer(self) -> bool {
        matches!(self.form, Form::Global | Form::Shared)
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self { dtype, form: Form::Scalar }
    }
}

/// A variable in a thread's registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    /// Tells it from the function's other variables. They count up from 0.
    pub id: usize,
    /// For people. It may hold any text, and others may share it.
    pub name: Arc<str>,
    /// Of each element.
    pub ty: Type,
    /// The lengths of an array; empty for a single value.
    pub dimensions: Arc<[u32]>,
}

/// The `i32` variable of an unrolled loop, which counts from 0. It is a constant in each copy of the
/// loop's body, so it can choose among registers. Loops that do not nest may share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    /// Tells it from the counters around it.
    pub name: Arc<str>,
    /// What it stays below.
    pub end: u32,
    /// From one value to the next.
    pub step: u32,
}

impl Counter {
    /// Takes each value below `end`.
    pub fn new(name: &str, end: u32) -> Self {
        Self { name: name.into(), end, step: 1 }
    }

    /// Its values, in order.
    pub fn values(&self) -> impl Iterator<Item = u32> + use<> {
        (0..self.end).step_by(self.step as usize)
    }
}

/// Something that the host passes to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Parameter {
    /// By its place in [`Assumptions::tensor_maps`](crate::Assumptions::tensor_maps). These come
    /// first, as they are aligned most.
    TensorMap(usize),
    /// A tensor's address, or a scalar.
    Argument(ParamId),
    /// Of one axis of a tensor, in elements.
    Stride(ParamId, usize),
    /// Of one axis of a tensor.
    Length(ParamId, usize),
    /// A named extent.
    Extent(ExtentId),
    /// The first position of a variable of `blocks`, which is given by its place.
    GridLo(usize),
    /// One past its last position.
    GridHi(usize),
    /// The blocks along it.
    GridBlocks(usize),
    /// The blocks of the whole launch.
    AllBlocks,
    /// The address of the log that `println!` appends to.
    PrintLog,
}
