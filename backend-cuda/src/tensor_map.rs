//! How a tensor and its tiles are described to the copy engine.

use tilewright_ir::{Expr, Launch, ParamId};

use crate::launch::{LONGEST_FAST_EXTENT, tensor};

/// What the kernel's code fixes of a tensor map.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BoxShape {
    pub tensor: ParamId,
    /// From the tensor's last axis to its first: the positions in one copy, and any end beyond which
    /// the copy must give zeros.
    pub axes: Vec<(u32, Option<Expr>)>,
    pub swizzle_bytes: u32,
}

/// What a driver encodes as one parameter. Axes go from the tensor's last to its first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// Of the first element.
    pub address: u64,
    /// 1, 2, 4 or 8.
    pub element_bytes: u64,
    /// Beyond these, elements read as zeros.
    pub lengths: Vec<u64>,
    /// In bytes, for each axis but the one that comes first here.
    pub strides: Vec<u64>,
    /// The positions that one copy covers.
    pub tile: Vec<u32>,
    /// The rows within which 16-byte chunks are permuted: 32, 64 or 128 bytes, or 16 for none.
    pub swizzle_bytes: u32,
}

impl BoxShape {
    /// The map for a launch whose tensor is aligned, unless the copy engine cannot read that.
    pub fn describe(&self, launch: &Launch<'_>) -> Option<TensorMap> {
        let (tensor, mut lengths, mut strides) = (tensor(launch, self.tensor), vec![], vec![]);
        let element_bytes = tensor.dtype.bytes();
        for ((_, end), axis) in self.axes.iter().zip((0..tensor.rank).rev()) {
            let len =
                Some(tensor.shape[axis]).filter(|len| (1..=LONGEST_FAST_EXTENT).contains(len))?;
            let end = end.as_ref().map_or(Some(len), |end| launch.value(end))?;
            lengths.push(u64::try_from(end.min(len)).ok().filter(|&it| it > 0)?);
            let stride = match (len, tensor.strides[axis]) {
                (1, _) => 16,
                (_, stride) => {
                    u64::try_from(stride).ok().filter(|&it| it > 0)?.checked_mul(element_bytes)?
                }
            };
            strides.push(stride);
        }
        strides.remove(0);
        let tile = self.axes.iter().map(|&(size, _)| size).collect();
        let (address, swizzle_bytes) = (tensor.address, self.swizzle_bytes);
        Some(TensorMap { address, element_bytes, lengths, strides, tile, swizzle_bytes })
    }
}

/// The driver's `CUtensorMapDataType` and `CUtensorMapSwizzle`. A copy only moves bits, so the type
/// is an unsigned one of the element's size.
#[cfg(any(feature = "device", feature = "c-launcher"))]
pub(crate) fn driver_codes(element_bytes: u64, swizzle_bytes: u32) -> (u32, u32) {
    (
        if element_bytes == 8 { 4 } else { element_bytes.ilog2() },
        (swizzle_bytes / 16).max(1).ilog2(),
    )
}
