//! The arguments of one launch, free of any array library, and the checks that every device makes.

mod check;
mod eval;
mod explain;
mod overlap;
mod pieces;
mod workspace;

pub use explain::LaunchError;
pub use pieces::{Division, Piece, Wait};
pub use workspace::{Extended, Workspace};

use crate::limits::{MAX_EXTENTS, MAX_GRID_RANK, MAX_RANK};
use crate::{DType, Id, Param, Signature};

/// Where a tensor's elements lie, in the memory of whichever device runs the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorDesc {
    /// Of the element at index 0 on every axis. A host pointer's provenance is exposed.
    pub address: u64,
    /// Of the elements.
    pub dtype: DType,
    /// How many entries of `shape` and `strides` count.
    pub rank: usize,
    /// The length of each axis.
    pub shape: [i64; MAX_RANK],
    /// In elements; may be negative or zero.
    pub strides: [i64; MAX_RANK],
}

/// One argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A tensor.
    Tensor(TensorDesc),
    /// A scalar's type, and its own bits extended with zeros.
    Scalar(DType, u64),
}

/// Arguments that have passed the checks of a [`Signature`](crate::Signature).
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// One for each parameter.
    pub args: &'a [Arg],
    /// The value of each named extent.
    pub extents: [i64; MAX_EXTENTS],
    /// The positions `lo..hi` of each variable of the `blocks` loop, with `lo <= hi`.
    /// Both `hi - lo` and the product of all such lengths fit `i64`.
    pub grid: [(i64, i64); MAX_GRID_RANK],
}

impl TensorDesc {
    /// The length and stride of each axis.
    pub fn axes(&self) -> impl Iterator<Item = (i64, i64)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied()).take(self.rank)
    }

    /// The address of each element, in row-major order.
    pub fn element_addresses(&self) -> Vec<usize> {
        let size = self.dtype.bytes() as i64;
        self.axes().fold(vec![self.address as usize], |starts, (len, stride)| {
            let along =
                |start| (0..len).map(move |at| (start as i64 + at * stride * size) as usize);
            starts.into_iter().flat_map(along).collect()
        })
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.axes().any(|(len, _)| len == 0)
    }
}

impl Arg {
    /// The tensor, unless it is a scalar.
    pub fn tensor(&self) -> Option<&TensorDesc> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(..) => None,
        }
    }
}

/// Each tensor parameter with its argument.
fn tensors<'a>(
    signature: &'a Signature,
    args: &'a [Arg],
) -> impl DoubleEndedIterator<Item = (&'a Param, &'a TensorDesc)> {
    signature.params.iter().filter_map(|(id, param)| Some((param, args[id.index()].tensor()?)))
}
