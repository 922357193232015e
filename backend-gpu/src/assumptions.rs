//! What a function takes for granted, and the test of whether a launch grants it.

use tilewright_ir::{Expr, Kernel, Launch, ParamId, TensorDesc};

use crate::facts::{Facts, LONGEST_SMALL_EXTENT, TensorFacts, tensor};

/// The TMA's strides, in bytes, stay below this.
const STRIDE_LIMIT: u64 = 1 << 40;

/// Terms of the launch, each with the number that must divide it.
pub type Multiples = Vec<(Expr, u32)>;

/// All that a function needs of a launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Assumptions {
    /// What it was made for. It may not use all the width that they allow.
    pub facts: Facts,
    /// How its blocks share the launch.
    pub grid: Grid,
    /// What leaves it no ragged edge, if its facts say that it has none.
    pub whole_tiles: Multiples,
    /// What its vector accesses need.
    pub alignments: Vec<Alignment>,
    /// What the TMA copies.
    pub tensor_maps: Vec<BoxShape>,
}

/// The positions that one block covers of each variable of `blocks`.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid(pub Vec<u64>);

/// What makes every run of `width` elements of an access aligned, and all inside or all outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment {
    /// What is accessed.
    pub tensor: ParamId,
    /// Divides the tensor's address, and all strides but its unit axis's, in elements.
    pub width: u32,
    /// What makes the runs start and end at multiples of that.
    pub multiples: Multiples,
}

/// What a function's code fixes of a tensor map.
#[derive(Clone, Debug, PartialEq)]
pub struct BoxShape {
    /// What is copied.
    pub tensor: ParamId,
    /// From the innermost outwards.
    pub axes: Vec<BoxAxis>,
    /// The rows within which 16-byte chunks are permuted: 32, 64 or 128 bytes, or 16 for none.
    pub swizzle_bytes: u32,
}

/// One axis of a [`BoxShape`].
#[derive(Clone, Debug, PartialEq)]
pub struct BoxAxis {
    /// Which of the tensor's it is.
    pub axis: usize,
    /// The positions in one copy.
    pub size: u32,
    /// Any end before the tensor's own, beyond which a copy must give zeros.
    pub end: Option<Expr>,
}

/// A tensor as the TMA is told of it. Axes go from the innermost outwards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// Of the first element.
    pub address: u64,
    /// 1, 2, 4 or 8.
    pub element_bytes: u64,
    /// Beyond these, elements read as zeros.
    pub lengths: Vec<u64>,
    /// In bytes, for each axis but the innermost.
    pub strides: Vec<u64>,
    /// The positions that one copy covers.
    pub tile: Vec<u32>,
    /// As in [`BoxShape`].
    pub swizzle_bytes: u32,
}

impl Assumptions {
    pub(crate) fn require(&mut self, alignment: Alignment) {
        self.alignments.extend((!self.alignments.contains(&alignment)).then_some(alignment));
    }

    /// Whether the function can run `launch`, whose addresses must be the device's.
    pub fn hold_for(&self, launch: &Launch<'_>) -> bool {
        let mut tensors = self.facts.tensors.iter().zip(launch.args);
        (!self.facts.has_small_extents || self.grid.is_small(launch))
            && tensors.all(|(facts, arg)| arg.tensor().is_none_or(|tensor| facts.describe(tensor)))
            && are_multiples(&self.whole_tiles, launch)
            && self.alignments.iter().all(|it| it.holds_for(launch, self.facts.of(it.tensor)))
            && self.tensor_maps.iter().all(|shape| shape.describe(launch).is_some())
    }
}

impl Grid {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        Self(kernel.grid.iter().map(|&var| kernel.step(var)).collect())
    }

    /// The blocks along the variable at `place`.
    pub fn blocks_along(&self, launch: &Launch<'_>, place: usize) -> u64 {
        let (lo, hi) = launch.grid[place];
        hi.abs_diff(lo).div_ceil(self.0[place])
    }

    /// The blocks of the whole launch.
    pub fn blocks(&self, launch: &Launch<'_>) -> u64 {
        (0..self.0.len()).map(|place| self.blocks_along(launch, place)).fold(1, u64::saturating_mul)
    }

    /// See [`Facts::has_small_extents`].
    pub(crate) fn is_small(&self, launch: &Launch<'_>) -> bool {
        let bounds = launch.grid[..self.0.len()].iter().flat_map(|(lo, hi)| [lo, hi]);
        launch.extents.iter().chain(bounds).all(|value| (0..=LONGEST_SMALL_EXTENT).contains(value))
            && self.blocks(launch) <= i32::MAX as u64
    }
}

impl Alignment {
    pub(crate) fn holds_for(&self, launch: &Launch<'_>, facts: TensorFacts) -> bool {
        facts.are_runs_aligned(tensor(launch, self.tensor), self.width)
            && are_multiples(&self.multiples, launch)
    }
}

pub(crate) fn are_multiples(multiples: &Multiples, launch: &Launch<'_>) -> bool {
    let divides =
        |(term, by): &(Expr, u32)| launch.value(term).is_some_and(|it| it % i64::from(*by) == 0);
    multiples.iter().all(divides)
}

/// The stride in bytes that the TMA is given for an axis, unless it cannot step along that.
pub(crate) fn tma_stride(tensor: &TensorDesc, axis: usize) -> Option<u64> {
    let bytes = match tensor.shape[axis] {
        1 => 16,
        2..=LONGEST_SMALL_EXTENT => {
            u64::try_from(tensor.strides[axis]).ok()?.checked_mul(tensor.dtype.bytes())?
        }
        _ => return None,
    };
    (1..STRIDE_LIMIT).contains(&bytes).then_some(bytes)
}

impl BoxShape {
    /// The map for a launch whose tensor is aligned, unless the TMA cannot read that.
    pub fn describe(&self, launch: &Launch<'_>) -> Option<TensorMap> {
        let (tensor, mut lengths, mut strides) = (tensor(launch, self.tensor), vec![], vec![]);
        for BoxAxis { axis, end, .. } in &self.axes {
            let len = tensor.shape[*axis];
            let end = end.as_ref().map_or(Some(len), |end| launch.value(end))?;
            lengths.push(u64::try_from(end.min(len)).ok().filter(|&it| it > 0)?);
            strides.push(tma_stride(tensor, *axis)?);
        }
        Some(TensorMap {
            address: tensor.address,
            element_bytes: tensor.dtype.bytes(),
            lengths,
            strides: strides.split_off(1),
            tile: self.axes.iter().map(|axis| axis.size).collect(),
            swizzle_bytes: self.swizzle_bytes,
        })
    }
}
