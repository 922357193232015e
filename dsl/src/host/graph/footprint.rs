//! Works out which memory some blocks of a launch may touch, whatever the data and the scalars are.

use std::ops::Range;

use tilewright_ir::limits::{MAX_GRID_RANK, MAX_RANK};
use tilewright_ir::{DType, Id, Interval, Kernel, Launch, NodeId, Op, Ranges, TensorDesc};

use super::spans::Lattice;

/// The range of each variable of `blocks`.
pub(super) type Grid = [(i64, i64); MAX_GRID_RANK];

/// A box of one tensor that is read or written.
#[derive(Clone, Debug)]
pub(super) struct Touch {
    tensor: TensorDesc,
    pub writes: bool,
    /// The first and the last index along each axis.
    indices: [(i64, i64); MAX_RANK],
    /// The first and the last byte.
    bytes: Interval,
}

impl Touch {
    /// The whole of `tensor`, unless that is empty.
    pub fn whole(tensor: TensorDesc, writes: bool) -> Option<Self> {
        Self::new(tensor, writes, |_| None)
    }

    /// A write of all of `bytes`, which is not empty.
    pub fn write(bytes: Range<u64>) -> Self {
        let (mut shape, strides) = ([0; MAX_RANK], [1; MAX_RANK]);
        shape[0] = (bytes.end - bytes.start) as i64;
        let tensor = TensorDesc { address: bytes.start, dtype: DType::U8, rank: 1, shape, strides };
        Self::whole(tensor, true).expect("it has bytes")
    }

    fn new(
        tensor: TensorDesc,
        writes: bool,
        bounds: impl Fn(usize) -> Option<Interval>,
    ) -> Option<Self> {
        let (mut indices, size) = ([(0, 0); MAX_RANK], i128::from(tensor.dtype.bytes()));
        let mut bytes = (i128::from(tensor.address), i128::from(tensor.address) + size - 1);
        for (axis, (len, stride)) in tensor.axes().enumerate() {
            let (lo, hi) = bounds(axis).unwrap_or((0, i128::MAX));
            let (lo, hi) =
                Some((lo.max(0), hi.min(i128::from(len) - 1))).filter(|(lo, hi)| lo <= hi)?;
            let ends = [lo, hi].map(|index| index * i128::from(stride) * size);
            bytes = (bytes.0 + ends[0].min(ends[1]), bytes.1 + ends[0].max(ends[1]));
            indices[axis] = (lo as i64, hi as i64);
        }
        Some(Self { tensor, writes, indices, bytes })
    }

    pub fn has_tensor_of(&self, other: &Self) -> bool {
        self.tensor == other.tensor
    }

    /// From its first byte to its last.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.0 as u64..self.bytes.1 as u64 + 1
    }

    pub fn lattice(&self) -> Lattice {
        let (size, mut first) = (self.tensor.dtype.bytes(), i128::from(self.tensor.address));
        let mut steps = Vec::new();
        for ((_, stride), (lo, hi)) in self.tensor.axes().zip(self.indices) {
            let stride = i128::from(stride) * i128::from(size);
            first += i128::from(lo) * stride;
            steps.push((stride, hi.abs_diff(lo) + 1));
        }
        Lattice::new(first as u64, size, steps.into_iter())
    }

    /// Its addresses, if they have no gaps.
    pub fn run(&self) -> Option<Range<u64>> {
        let lens = self.indices[..self.tensor.rank].iter().map(|(lo, hi)| hi.abs_diff(*lo) + 1);
        let (bytes, span) =
            (lens.fold(self.tensor.dtype.bytes(), u64::saturating_mul), self.bytes());
        (span.end - span.start == bytes).then_some(span)
    }

    /// Whether this box of an output has every byte of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        fn holds<T: PartialOrd>(a: &(T, T), b: &(T, T)) -> bool {
            a.0 <= b.0 && b.1 <= a.1
        }
        holds(&self.bytes, &other.bytes)
            && (self.run().is_some()
                || self.tensor == other.tensor
                    && self.indices.iter().zip(&other.indices).all(|(a, b)| holds(a, b)))
    }

    /// The two as one box, if together they fill one.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        if self.tensor != other.tensor {
            return None;
        }
        let mut differing = (0..MAX_RANK).filter(|&it| self.indices[it] != other.indices[it]);
        let (axis, None) = (differing.next().unwrap_or(0), differing.next()) else { return None };
        let (own, theirs, mut joined) = (self.indices[axis], other.indices[axis], self.clone());
        joined.indices[axis] = (own.0.min(theirs.0), own.1.max(theirs.1));
        joined.bytes = (self.bytes.0.min(other.bytes.0), self.bytes.1.max(other.bytes.1));
        (own.0.max(theirs.0) <= own.1.min(theirs.1) + 1).then_some(joined)
    }

    /// Whether the two must not run at once. Views that are alike are compared by index, and others
    /// by their first and last bytes.
    pub fn conflicts(&self, other: &Self) -> bool {
        fn meet<T: PartialOrd>(a: &(T, T), b: &(T, T)) -> bool {
            a.0 <= b.1 && b.0 <= a.1
        }
        (self.writes || other.writes)
            && meet(&self.bytes, &other.bytes)
            && (self.tensor != other.tensor
                || self.indices.iter().zip(&other.indices).all(|(a, b)| meet(a, b)))
    }
}

/// Bounds a kernel's indices for one part of its grid after another.
pub(super) struct Footprints<'a> {
    kernel: &'a Kernel,
    launch: Launch<'a>,
    accesses: Vec<NodeId>,
}

impl<'a> Footprints<'a> {
    /// `kernel` is as written. No schedule makes a block touch more.
    pub fn new(kernel: &'a Kernel, launch: Launch<'a>) -> Self {
        let mut accesses = kernel.walk(&kernel.body);
        accesses.retain(|&node| kernel.nodes[node].op.access().is_some());
        Self { kernel, launch, accesses }
    }

    /// What each access may touch, in the blocks within `grid`.
    pub fn of(&mut self, grid: &Grid) -> impl Iterator<Item = (NodeId, Touch)> + use<> {
        let Self { kernel, launch, accesses } = &*self;
        let ranges = Ranges::in_blocks(kernel, grid, &launch.extents);
        let touch = |&node: &NodeId| {
            let (op, access) = (&kernel.nodes[node].op, kernel.nodes[node].op.access()?);
            let tensor =
                launch.args[access.tensor.index()].tensor().expect("the launch is checked");
            let bounds = |axis: usize| Some(ranges.of(kernel, access.index[axis]));
            Some((node, Touch::new(*tensor, matches!(op, Op::Write { .. }), bounds)?))
        };
        Vec::from_iter(accesses.iter().filter_map(touch)).into_iter()
    }
}
