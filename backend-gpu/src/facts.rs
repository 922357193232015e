//! What is known of a launch's tensors when code is made for it.
//!
//! One schedule is lowered once for each set of facts that its launches have. The facts are kept
//! for each tensor, so a view that is transposed, reversed or misaligned costs only its own accesses.

use tilewright_ir::{Id, Launch, ParamId, Signature, TensorDesc};
use tilewright_schedule::CHUNK;

/// Positions up to this count in an `i32`, with room to add two of them and to run past an edge.
pub const LONGEST_SMALL_EXTENT: i64 = 1_000_000_000;

/// What a kind of launch has in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    /// Whether extents and the bounds of `blocks` lie between 0 and [`LONGEST_SMALL_EXTENT`], and
    /// the blocks can be counted in an `i32`.
    pub has_small_extents: bool,
    /// Whether no tile has a ragged edge, along the axes for which a launch can tell.
    pub has_whole_tiles: bool,
    /// One for each parameter; a scalar's mean nothing.
    pub tensors: Vec<TensorFacts>,
}

/// How one tensor lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorFacts {
    /// The axis along which neighbouring elements lie, if there is one.
    pub unit_axis: Option<usize>,
    /// Whether that axis has a stride of -1, and not of 1.
    pub is_reversed: bool,
    /// The most elements along it that alignment lets one access move.
    pub width: u32,
    /// Whether its lengths and the offsets of its elements fit an `i32`.
    pub has_short_offsets: bool,
    /// Whether the TMA may read it, should the schedule ask for that.
    pub suits_tma: bool,
}

impl Facts {
    /// What most launches have: small, row-major and aligned tensors.
    pub fn row_major(signature: &Signature) -> Self {
        let tensors = signature.params.iter().map(|(_, param)| TensorFacts {
            unit_axis: param.shape().len().checked_sub(1),
            is_reversed: false,
            width: (CHUNK / param.dtype.bytes()) as u32,
            has_short_offsets: true,
            suits_tma: true,
        });
        Self { has_small_extents: true, has_whole_tiles: false, tensors: tensors.collect() }
    }

    /// What every launch has.
    pub fn general(signature: &Signature) -> Self {
        let unknown = TensorFacts {
            unit_axis: None,
            is_reversed: false,
            width: 1,
            has_short_offsets: false,
            suits_tma: false,
        };
        let tensors = vec![unknown; signature.params.len()];
        Self { has_small_extents: false, has_whole_tiles: false, tensors }
    }

    /// These, with no tensor that the TMA may read.
    pub fn without_tma(mut self) -> Self {
        self.tensors.iter_mut().for_each(|tensor| tensor.suits_tma = false);
        self
    }

    /// These, with no tensor aligned.
    pub fn unaligned(mut self) -> Self {
        self.tensors.iter_mut().for_each(|tensor| tensor.width = 1);
        self.without_tma()
    }

    /// Those of one tensor.
    pub fn of(&self, tensor: ParamId) -> TensorFacts {
        self.tensors[tensor.index()]
    }

    pub(crate) fn of_mut(&mut self, tensor: ParamId) -> &mut TensorFacts {
        &mut self.tensors[tensor.index()]
    }
}

impl TensorFacts {
    /// The axes of a tensor of this `rank`, with its unit axis moved to the end.
    pub fn order(&self, rank: usize) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let unit_axis = self.unit_axis;
        (0..rank).filter(move |&axis| Some(axis) != unit_axis).chain(unit_axis)
    }

    /// What is given for each axis, in that order.
    pub(crate) fn reordered<T: Clone>(&self, by_axis: &[T]) -> Vec<T> {
        self.order(by_axis.len()).map(|axis| by_axis[axis].clone()).collect()
    }

    /// The stride of the unit axis.
    pub fn unit_stride(&self) -> i64 {
        if self.is_reversed { -1 } else { 1 }
    }

    /// Whether `tensor` has this unit axis, and offsets that are as short. An axis of one element
    /// has any stride.
    pub fn describe(&self, tensor: &TensorDesc) -> bool {
        let is_unit = |axis: usize| {
            tensor.is_empty()
                || tensor.shape[axis] == 1
                || tensor.strides[axis] == self.unit_stride()
        };
        self.unit_axis.is_none_or(is_unit) && (!self.has_short_offsets || has_short_offsets(tensor))
    }

    /// Whether the runs of `width` elements along the unit axis, counted from its start, are aligned.
    pub fn are_runs_aligned(&self, tensor: &TensorDesc, width: u32) -> bool {
        let size = tensor.dtype.bytes();
        let boundary = tensor.address.wrapping_add(if self.is_reversed { size } else { 0 });
        let mut others = (0..tensor.rank).filter(|&axis| Some(axis) != self.unit_axis);
        boundary.is_multiple_of(u64::from(width) * size)
            && others.all(|axis| stride(tensor, axis) % i64::from(width) == 0)
    }
}

/// The tensor that `launch` passes for `param`.
pub(crate) fn tensor<'a>(launch: &Launch<'a>, param: ParamId) -> &'a TensorDesc {
    launch.args[param.index()].tensor().expect("the launch has passed the kernel's checks")
}

/// The stride of an axis, or 0 where it cannot matter and so may be anything.
pub(crate) fn stride(tensor: &TensorDesc, axis: usize) -> i64 {
    if tensor.shape[axis] > 1 && !tensor.is_empty() { tensor.strides[axis] } else { 0 }
}

pub(crate) fn has_short_offsets(tensor: &TensorDesc) -> bool {
    let reach = |axis| i128::from(stride(tensor, axis)).abs() * i128::from(tensor.shape[axis] - 1);
    tensor.axes().all(|(len, _)| len <= i32::MAX.into())
        && (0..tensor.rank).map(reach).fold(0, i128::saturating_add) <= i32::MAX.into()
}
