//! The calls that a graph adds in order to zero parts of its temporaries.

use std::ops::Range;

use tilewright_ir::limits::MAX_RANK;
use tilewright_ir::{Arg, DType, TensorDesc};

use super::Task;
use super::footprint::Touch;
use super::spans::Spans;
use crate::{Error, Target, kernel};

/// A temporary that would need more calls than this is cleared from the first byte that needs it
/// to the last.
const MOST_CALLS: usize = 8;

#[kernel(specialize(T = [u8, u32]))]
fn clear<T: Integer>(y: &mut Tensor<T, M, N>) {
    for (m, n) in blocks((0..M, tiles(N))) {
        y.store((m, n), full(n, T::ZERO));
    }
}

/// Runs of `len` bytes at equal distances.
struct Rows {
    start: u64,
    len: u64,
    stride: u64,
    count: u64,
}

impl Rows {
    fn one(run: Range<u64>) -> Self {
        Self { start: run.start, len: run.end - run.start, stride: 0, count: 1 }
    }

    /// Takes `run` as its next row, if it can be that.
    fn extend(&mut self, run: &Range<u64>) -> bool {
        let stride = if self.count == 1 { run.start - self.start } else { self.stride };
        let start = self.start + self.count * stride;
        let is_next = *run == (start..start + self.len);
        if is_next {
            (self.stride, self.count) = (stride, self.count + 1);
        }
        is_next
    }

    fn end(&self) -> u64 {
        self.start + (self.count - 1) * self.stride + self.len
    }

    fn task(&self, target: Target) -> Result<Task, Error> {
        let has_words = (self.start | self.len | self.stride).is_multiple_of(4);
        let dtype = if has_words { DType::U32 } else { DType::U8 };
        let elements = |bytes: u64| (bytes / dtype.bytes()) as i64;
        let (mut shape, mut strides) = ([0; MAX_RANK], [0; MAX_RANK]);
        shape[..2].copy_from_slice(&[self.count as i64, elements(self.len)]);
        strides[..2].copy_from_slice(&[elements(self.stride.max(self.len)), 1]);
        let tensor = TensorDesc { address: self.start, dtype, rank: 2, shape, strides };
        Task::checked(&clear::__PROGRAM, &[dtype], &[Arg::Tensor(tensor)], target)
    }
}

/// Calls that zero `spans`, which lie in one temporary. They must come before its first use, as
/// they may also zero what lies between.
pub(super) fn tasks(spans: &Spans, target: Target) -> Result<Vec<Task>, Error> {
    let mut all: Vec<Rows> = Vec::new();
    for run in spans.iter() {
        if !all.last_mut().is_some_and(|rows| rows.extend(&run)) {
            all.push(Rows::one(run));
        }
    }
    if all.len() > MOST_CALLS {
        all = vec![Rows::one(all[0].start..all[all.len() - 1].end())];
    }
    all.iter().map(|rows| rows.task(target)).collect()
}

impl Task {
    /// What it zeroes, if the graph added it for that.
    pub(super) fn cleared(&self) -> Option<&TensorDesc> {
        std::ptr::eq(self.program, &clear::__PROGRAM).then(|| self.args[0].tensor())?
    }

    /// From the first byte of that to its last.
    pub(in crate::host) fn cleared_bytes(&self) -> Option<Range<u64>> {
        Some(Touch::whole(*self.cleared()?, true)?.bytes())
    }
}
