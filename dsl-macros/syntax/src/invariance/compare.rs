//! Finds where two runs differ by more than the order of their sums can explain.

use tilewright_ir::{DType, NodeId, ParamId};

use super::arithmetic::{Word, float};
use super::contents::Contents;
use super::interpreter::Outcome;

/// A relative difference that is too small to count. A constant such as `LOG2_E` has only an
/// `f32`'s digits, so two forms of one formula need not agree to those of an `f64`.
const TOLERANCE: f64 = 1e-4;
/// A difference that is too small to count beside 0, such as what a mask of -100 leaves of a weight.
const NEGLIGIBLE: f64 = 1e-20;
/// The relative error that a noisy run puts into each operation: that of rounding to `f32`.
pub(super) const NOISE: f64 = 1.2e-7;
/// How many times a difference must exceed what that noise does to either of its sides.
const MARGIN: f64 = 100.0;

/// An element that two runs leave with different values.
#[derive(Clone, Copy)]
pub(super) struct Mismatch {
    pub tensor: ParamId,
    pub offset: usize,
    pub values: [Word; 2],
    /// The last write to it, in a run that wrote it.
    pub write: NodeId,
}

pub(super) fn differ(dtype: DType, a: Word, b: Word) -> bool {
    if a == b || !dtype.is_float() {
        return a != b;
    }
    let (a, b) = (float(a), float(b));
    match a.is_finite() && b.is_finite() {
        true => (a - b).abs() > NEGLIGIBLE + TOLERANCE * a.abs().max(b.abs()),
        false => !(a.is_nan() && b.is_nan()),
    }
}

/// The elements that differ between two runs on inputs with these `contents`. The first has the
/// larger tiles.
pub(super) fn mismatches(runs: [&Outcome; 2], contents: Contents) -> Vec<Mismatch> {
    // A NaN may spread through a tile, as under a mask of zeros. If the inputs made it, say by the
    // logarithm of a negative number, then they do not suit the kernel, and prove nothing.
    let are_plain = matches!(contents, Contents::Positive | Contents::Lengths(_));
    // Plain inputs that suit the larger tiles do suit it. The smaller may then divide 0 by 0.
    let is_suspect = runs[0].has_left_domain || (runs[1].has_left_domain && !are_plain);
    let mut found = Vec::new();
    if is_suspect && !are_plain {
        return found;
    }
    for tensor in runs[0].tensors.ids() {
        let [one, other] = runs.map(|run| &run.tensors[tensor]);
        let only_other = other.written.iter().filter(|it| one.written_at(it.offset).is_none());
        for written in one.written.iter().chain(only_other) {
            let offset = written.offset;
            let values = [one.read(offset), other.read(offset)];
            if !differ(one.dtype, values[0], values[1]) {
                continue;
            }
            let is_contested =
                written.is_contested || other.written_at(offset).is_some_and(|it| it.is_contested);
            let is_finite = !one.dtype.is_float() || values.iter().all(|&it| float(it).is_finite());
            if !is_contested && (is_finite || !is_suspect) {
                found.push(Mismatch { tensor, offset, values, write: written.node });
            }
        }
    }
    found
}

impl Mismatch {
    /// Whether the value on `side` is much the same in a `noisy` run. If not, the difference may
    /// come from rounding, through a cancellation or a comparison that is a tie.
    pub fn survives(&self, side: usize, noisy: &Outcome) -> bool {
        let tensor = &noisy.tensors[self.tensor];
        let (clean, moved) = (self.values[side], tensor.read(self.offset));
        let gap = (float(self.values[0]) - float(self.values[1])).abs();
        match tensor.dtype.is_float() && gap.is_finite() {
            true => (float(clean) - float(moved)).abs() * MARGIN < gap,
            false => !differ(tensor.dtype, clean, moved),
        }
    }
}
