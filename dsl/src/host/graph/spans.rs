//! Two kinds of sets of addresses: `Spans` holds any set, and `Lattice` holds the regular pattern
//! of a strided view without listing its rows.

use std::collections::BTreeMap;
use std::ops::Range;

/// Any set, as the start and the end of runs that do not meet.
#[derive(Clone, Default)]
pub(super) struct Spans(BTreeMap<u64, u64>);

impl Spans {
    pub fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&from, &to)) = self.0.range(..=end).next_back()
            && to >= start
        {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    /// Whether it has all of `span`.
    pub fn covers(&self, span: &Range<u64>) -> bool {
        self.0.range(..=span.start).next_back().is_some_and(|(_, &end)| span.end <= end)
    }

    /// Whether it has any of `span`.
    pub fn meets(&self, span: &Range<u64>) -> bool {
        self.0.range(..span.end).next_back().is_some_and(|(_, &end)| span.start < end)
    }

    /// The parts of `span` that it lacks.
    pub fn gaps(&self, span: &Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut end) = (Vec::new(), span.end);
        for (&from, &to) in self.0.range(..span.end).rev().take_while(|(_, to)| **to > span.start) {
            gaps.extend((to < end).then_some(to..end));
            end = from;
        }
        gaps.extend((span.start < end).then_some(span.start..end));
        gaps
    }

    /// Its runs, from the lowest.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }
}

/// Runs of equal length that repeat at regular steps, as the rows of a view do. It is not empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lattice {
    first: Range<u64>,
    /// A stride in bytes and a count for each way in which the first run repeats, shortest first.
    repeats: Vec<(u64, u64)>,
}

impl Lattice {
    /// The element of `bytes` at `address`, repeated with each stride in bytes so many times.
    pub fn new(address: u64, bytes: u64, steps: impl Iterator<Item = (i128, u64)>) -> Self {
        let (mut start, mut len, mut repeats) = (i128::from(address), bytes, Vec::new());
        for (stride, count) in steps.filter(|&(stride, count)| stride != 0 && count > 1) {
            start += stride.min(0) * i128::from(count - 1);
            repeats.push((stride.unsigned_abs() as u64, count));
        }
        repeats.sort_unstable();
        repeats.retain(|&(stride, count)| {
            let joins = stride <= len;
            len += if joins { stride * (count - 1) } else { 0 };
            !joins
        });
        Self { first: start as u64..start as u64 + len, repeats }
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<u64> {
        let reach: u64 = self.repeats.iter().map(|(stride, count)| stride * (count - 1)).sum();
        self.first.start..self.first.end + reach
    }

    pub fn run_count(&self) -> u64 {
        self.repeats.iter().fold(1, |runs, &(_, count)| runs.saturating_mul(count))
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.run_count()).map(|mut number| {
            let mut offset = 0;
            for &(stride, count) in &self.repeats {
                offset += number % count * stride;
                number /= count;
            }
            self.first.start + offset..self.first.end + offset
        })
    }
}
