//! What a driver needs in order to launch a kernel. None of it requires knowing the IR.

use std::ops::Range;

use tilewright_ir::{Arg, Expr, ExtentId, Id, Launch, ParamId, TensorDesc};

use crate::analysis::{Alignment, Multiples};
use crate::emit::with_prelude;
use crate::tensor_map::BoxShape;
use crate::{PrintFormats, TensorMap};

/// The fast path counts in `int`s, with room to add two positions and to run past an edge.
pub(crate) const LONGEST_FAST_EXTENT: i64 = 1_000_000_000;
const MOST_BLOCKS_IN_X: u64 = i32::MAX as u64;
const MOST_BLOCKS_IN_Y: u64 = 65_535;

/// One of the two forms in which every kernel is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    /// For tensors whose last stride is 1, that are aligned, and whose offsets fit 32 bits.
    Fast,
    /// For any arguments.
    General,
}

/// One scheduled kernel as CUDA C++. It displays as source with every entry point.
#[derive(Clone, Debug, PartialEq)]
pub struct CudaKernel {
    pub(crate) heading: String,
    /// The fast path with no edge masks.
    pub(crate) whole_tiles: Option<Entry>,
    pub(crate) fast: Entry,
    pub(crate) general: Entry,
    pub(crate) prints: PrintFormats,
    pub(crate) notes: Vec<String>,
}

/// One `extern "C" __global__` function.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub(crate) name: String,
    pub(crate) path: Path,
    pub(crate) function: String,
    pub(crate) threads: u32,
    pub(crate) shared_bytes: u32,
    pub(crate) is_persistent: bool,
    /// What it needs of a launch, beside what its path does.
    pub(crate) alignments: Vec<Alignment>,
    pub(crate) multiples: Multiples,
    pub(crate) tensor_maps: Vec<BoxShape>,
    /// Each with its size in bytes.
    pub(crate) parameters: Vec<(Parameter, usize)>,
    /// The positions that one block covers of each variable of `blocks`.
    pub(crate) block_sizes: Vec<u64>,
}

/// Where the value of one of an entry's parameters comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Parameter {
    /// By its place in [`Entry::tensor_maps`]. These come first, as they are aligned most.
    TensorMap(usize),
    /// A tensor's address, or a scalar.
    Argument(ParamId),
    Stride(ParamId, usize),
    Length(ParamId, usize),
    Extent(ExtentId),
    /// Of a variable of `blocks`, by its place.
    GridLo(usize),
    GridHi(usize),
    GridBlocks(usize),
    AllBlocks,
    PrintLog,
}

/// The values of an entry's parameters, laid out as the device reads them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    /// Each value in turn, little-endian and aligned to its size.
    pub bytes: Vec<u8>,
    /// Where each value lies in `bytes`.
    pub places: Vec<Range<usize>>,
    /// The values that are still zeros, because only a driver can encode them.
    pub tensor_maps: Vec<(Range<usize>, TensorMap)>,
}

impl CudaKernel {
    /// Every entry point, fastest first.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.whole_tiles.iter().chain([&self.fast, &self.general])
    }

    /// The entry point for `path` that takes ragged edges.
    pub fn entry(&self, path: Path) -> &Entry {
        match path {
            Path::Fast => &self.fast,
            Path::General => &self.general,
        }
    }

    /// The fastest entry point that can run `launch`, whose addresses must be the device's.
    pub fn entry_for(&self, launch: &Launch<'_>) -> &Entry {
        let fastest = self.entries().find(|entry| entry.suits(launch));
        fastest.filter(|_| self.is_compact(launch)).unwrap_or(&self.general)
    }

    /// Whether `launch` has the strides and the small numbers that the fast path needs.
    pub(crate) fn is_compact(&self, launch: &Launch<'_>) -> bool {
        let is_small = |value: &i64| (0..=LONGEST_FAST_EXTENT).contains(value);
        let grid = &launch.grid[..self.fast.block_sizes.len()];
        launch.extents.iter().all(is_small)
            && grid.iter().all(|(lo, hi)| is_small(lo) && is_small(hi))
            && self.fast.blocks(launch) <= MOST_BLOCKS_IN_X
            && launch.args.iter().filter_map(Arg::tensor).all(has_short_strides)
    }

    /// How to read what the kernel prints, if it has a `println!`.
    pub fn prints(&self) -> Option<&PrintFormats> {
        Some(&self.prints).filter(|formats| !formats.lines.is_empty())
    }

    /// Every entry point, without the helpers that they call.
    pub(crate) fn functions(&self) -> String {
        let functions: Vec<&str> = self.entries().map(|entry| &*entry.function).collect();
        format!("{}{}", self.heading, functions.join("\n"))
    }
}

impl std::fmt::Display for CudaKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&with_prelude(&self.functions()))
    }
}

/// The stride of an axis, or 0 where it cannot matter and so may be anything.
fn stride(tensor: &TensorDesc, axis: usize) -> i64 {
    if tensor.shape[axis] > 1 && !tensor.is_empty() { tensor.strides[axis] } else { 0 }
}

fn has_short_strides(tensor: &TensorDesc) -> bool {
    let Some(last) = tensor.rank.checked_sub(1) else { return true };
    let reach = |axis| i128::from(stride(tensor, axis)).abs() * i128::from(tensor.shape[axis] - 1);
    (tensor.is_empty() || tensor.shape[last] == 1 || tensor.strides[last] == 1)
        && tensor.axes().all(|(len, _)| len <= i32::MAX.into())
        && (0..tensor.rank).map(reach).fold(0, i128::saturating_add) <= i32::MAX.into()
}

pub(crate) fn is_aligned(alignment: &Alignment, launch: &Launch<'_>) -> bool {
    let (tensor, width) = (tensor(launch, alignment.tensor), i64::from(alignment.width));
    tensor.address.is_multiple_of(u64::from(alignment.width) * tensor.dtype.bytes())
        && (0..tensor.rank - 1).all(|axis| stride(tensor, axis) % width == 0)
        && are_multiples(&alignment.multiples, launch)
}

fn are_multiples(multiples: &Multiples, launch: &Launch<'_>) -> bool {
    let divides = |(term, by): &(Expr, u32)| {
        launch.value(term).is_some_and(|value| value % i64::from(*by) == 0)
    };
    multiples.iter().all(divides)
}

pub(crate) fn tensor<'a>(launch: &Launch<'a>, param: ParamId) -> &'a TensorDesc {
    launch.args[param.index()].tensor().expect("the launch has passed the kernel's checks")
}

impl Entry {
    /// Whether `launch` has what this entry needs beyond its path: alignment, and even sizes.
    pub fn suits(&self, launch: &Launch<'_>) -> bool {
        are_multiples(&self.multiples, launch)
            && self.alignments.iter().all(|alignment| is_aligned(alignment, launch))
            && self.tensor_maps.iter().all(|shape| shape.describe(launch).is_some())
    }

    /// The function's name in the compiled module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which form of the kernel this is.
    pub fn path(&self) -> Path {
        self.path
    }

    /// CUDA C++ with this entry point alone, so that a path that no launch takes is never compiled.
    pub fn source(&self) -> String {
        with_prelude(&self.function)
    }

    /// The threads in a block, all along x.
    pub fn threads(&self) -> u32 {
        self.threads
    }

    /// The dynamic shared memory of a block. Above 48 KiB the driver must opt in.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    fn blocks_along(&self, launch: &Launch<'_>, place: usize) -> u64 {
        let (lo, hi) = launch.grid[place];
        hi.abs_diff(lo).div_ceil(self.block_sizes[place])
    }

    fn blocks(&self, launch: &Launch<'_>) -> u64 {
        let counts = (0..self.block_sizes.len()).map(|place| self.blocks_along(launch, place));
        counts.fold(1, u64::saturating_mul)
    }

    /// Whether any number of blocks along x does all the work, so that a launch should have only
    /// as many as the GPU holds at once.
    pub fn is_persistent(&self) -> bool {
        self.is_persistent
    }

    /// The blocks along x, y and z, or `None` if there is nothing to launch.
    pub fn grid(&self, launch: &Launch<'_>) -> Option<[u32; 3]> {
        let blocks = Some(self.blocks(launch)).filter(|&blocks| blocks > 0)?;
        let blocks = if self.is_persistent { blocks.min(MOST_BLOCKS_IN_X) } else { blocks };
        let rows = blocks.div_ceil(MOST_BLOCKS_IN_X);
        let z = rows.div_ceil(MOST_BLOCKS_IN_Y);
        let y = rows.div_ceil(z);
        Some([blocks.div_ceil(y * z), y, z].map(|count| count as u32))
    }

    /// The values of the parameters. `print_log` is the device address of a log that started as
    /// [`PrintFormats::empty_log`]; a kernel that does not print ignores it.
    pub fn arguments(&self, launch: &Launch<'_>, print_log: u64) -> Arguments {
        let mut arguments = Arguments::default();
        for &(parameter, size) in &self.parameters {
            let start = arguments.bytes.len().next_multiple_of(size);
            arguments.bytes.resize(start + size, 0);
            arguments.places.push(start..start + size);
            let bits = match parameter {
                Parameter::TensorMap(place) => {
                    let map = self.tensor_maps[place]
                        .describe(launch)
                        .expect("the entry suits the launch");
                    arguments.tensor_maps.push((start..start + size, map));
                    continue;
                }
                Parameter::Argument(param) => match launch.args[param.index()] {
                    Arg::Tensor(tensor) => tensor.address,
                    Arg::Scalar(_, bits) => bits,
                },
                Parameter::Stride(param, axis) => stride(tensor(launch, param), axis) as u64,
                Parameter::Length(param, axis) => tensor(launch, param).shape[axis] as u64,
                Parameter::Extent(extent) => launch.extents[extent.index()] as u64,
                Parameter::GridLo(place) => launch.grid[place].0 as u64,
                Parameter::GridHi(place) => launch.grid[place].1 as u64,
                Parameter::GridBlocks(place) => self.blocks_along(launch, place),
                Parameter::AllBlocks => self.blocks(launch),
                Parameter::PrintLog => print_log,
            };
            arguments.bytes[start..].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        arguments
    }
}
