//! Whether strided tensors share a byte.
//!
//! Comparing address ranges would refuse the even and the odd columns of one array. So where
//! ranges meet, this searches for a solution of `sum of stride * count = target` in bounded counts.

use super::TensorDesc;
use crate::gcd::gcd;
use crate::limits::MAX_RANK;

/// Steps after which the search gives up and reports an overlap. Slices of one array take few.
const SEARCH_BUDGET: u32 = 1 << 22;

/// Whether two indices of `tensor` name one element.
pub(super) fn with_itself(tensor: &TensorDesc) -> bool {
    if tensor.is_empty() || is_nested(tensor) {
        return false;
    }
    // The two indices first differ on some axis, where the second is the greater.
    (0..tensor.rank).filter(|&first| tensor.shape[first] > 1).any(|first| {
        let step = i128::from(tensor.strides[first]).abs();
        let mut terms = Terms::default();
        terms.push(step, i128::from(tensor.shape[first]) - 2);
        let mut target = -step;
        for (len, stride) in tensor.axes().skip(first + 1) {
            let (stride, last) = (i128::from(stride).abs(), i128::from(len) - 1);
            terms.push(stride, 2 * last);
            target += stride * last;
        }
        terms.can_sum_to(target)
    })
}

/// Whether each axis steps over all that the axes of smaller stride reach, as in any slice.
fn is_nested(tensor: &TensorDesc) -> bool {
    let axes = tensor.axes().enumerate().filter(|(_, (len, _))| *len > 1);
    let axes = axes.map(|(axis, (len, stride))| ((stride.unsigned_abs(), axis), len as u64 - 1));
    axes.clone().all(|(outer, _)| {
        let inner = axes.clone().filter(|&(order, _)| order < outer);
        let reaches = inner.map(|((stride, _), last)| stride.saturating_mul(last));
        reaches.fold(0, u64::saturating_add) < outer.0
    })
}

/// Whether some byte lies in both tensors.
pub(super) fn between(left: &TensorDesc, right: &TensorDesc) -> bool {
    if left.is_empty() || right.is_empty() {
        return false;
    }
    let ((left_first, left_last), (right_first, right_last)) = (bytes(left), bytes(right));
    if left_last < right_first || right_last < left_first {
        return false;
    }
    // Count up from the left's first byte and down from the right's last, until they meet.
    let mut terms = Terms::default();
    for tensor in [left, right] {
        let size = i128::from(tensor.dtype.bytes());
        terms.push(1, size - 1);
        for (len, stride) in tensor.axes() {
            terms.push(i128::from(stride).abs() * size, i128::from(len) - 1);
        }
    }
    terms.can_sum_to(right_last - left_first)
}

/// The addresses of the first and last bytes of a tensor that has elements.
fn bytes(tensor: &TensorDesc) -> (i128, i128) {
    let (address, size) = (i128::from(tensor.address), i128::from(tensor.dtype.bytes()));
    let reaches = tensor.axes().map(|(len, stride)| i128::from(len - 1) * i128::from(stride));
    let (down, up) =
        reaches.fold((0, 0), |(down, up), reach| (down + reach.min(0), up + reach.max(0)));
    (address + down * size, address + up * size + size - 1)
}

/// Any multiple of `stride` from 0 to `most` times it.
#[derive(Clone, Copy, Default)]
struct Term {
    stride: i128,
    most: i128,
}

/// Terms with distinct, positive strides.
#[derive(Default)]
struct Terms {
    terms: [Term; 2 * MAX_RANK + 1],
    len: usize,
}

impl Terms {
    fn push(&mut self, stride: i128, most: i128) {
        if stride == 0 || most == 0 {
            return;
        }
        if let Some(same) = self.terms[..self.len].iter_mut().find(|term| term.stride == stride) {
            same.most += most;
        } else {
            self.terms[self.len] = Term { stride, most };
            self.len += 1;
        }
    }

    fn can_sum_to(mut self, target: i128) -> bool {
        let terms = &mut self.terms[..self.len];
        terms.sort_unstable_by_key(|term| -term.stride);
        let mut budget = SEARCH_BUDGET;
        search(terms, target, &mut budget)
    }
}

/// Tries each count of the largest stride that leaves a sum which the others may reach.
fn search(terms: &[Term], target: i128, budget: &mut u32) -> bool {
    let Some((first, rest)) = terms.split_first() else { return target == 0 };
    if *budget == 0 {
        return true;
    }
    *budget -= 1;
    if target < 0 || !residues_allow(terms, target) {
        return false;
    }
    let least = ((target - reach(rest)).max(0) + first.stride - 1) / first.stride;
    let most = first.most.min(target / first.stride);
    (least..=most).any(|count| search(rest, target - count * first.stride, budget))
}

/// The larger strides move in multiples of their common divisor; the smaller must cover the rest.
fn residues_allow(terms: &[Term], target: i128) -> bool {
    let mut divisor = 0;
    terms.iter().enumerate().all(|(place, term)| {
        divisor = gcd(divisor, term.stride);
        target % divisor <= reach(&terms[place + 1..])
    })
}

fn reach(terms: &[Term]) -> i128 {
    terms.iter().map(|term| term.stride * term.most).sum()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::{between, with_itself};
    use crate::{DType, TensorDesc};

    fn tensor(address: u64, dtype: DType, axes: &[(i64, i64)]) -> TensorDesc {
        let mut tensor =
            TensorDesc { address, dtype, rank: axes.len(), shape: [0; 6], strides: [0; 6] };
        for (axis, &(len, stride)) in axes.iter().enumerate() {
            (tensor.shape[axis], tensor.strides[axis]) = (len, stride);
        }
        tensor
    }

    fn every_byte(tensor: &TensorDesc) -> Vec<i64> {
        let size = tensor.dtype.bytes() as i64;
        let first = (0..size).map(|byte| tensor.address as i64 + byte).collect();
        tensor.axes().fold(first, |bytes: Vec<i64>, (len, stride)| {
            (0..len).flat_map(|at| bytes.iter().map(move |b| b + at * stride * size)).collect()
        })
    }

    fn small_tensor() -> impl Strategy<Value = TensorDesc> {
        let dtype = prop::sample::select(vec![DType::U8, DType::F16, DType::F32]);
        let axes = prop::collection::vec((0..5i64, -20..20i64), 0..4);
        (2000..2040u64, dtype, axes).prop_map(|(at, dtype, axes)| tensor(at, dtype, &axes))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn agrees_with_listing_every_byte(left in small_tensor(), right in small_tensor()) {
            let listed = every_byte(&left);
            let distinct: HashSet<i64> = listed.iter().copied().collect();
            prop_assert_eq!(with_itself(&left), distinct.len() < listed.len());
            let shared = every_byte(&right).iter().any(|byte| distinct.contains(byte));
            prop_assert_eq!(between(&left, &right), shared);
        }
    }

    #[test]
    fn huge_interleaved_views_are_decided() {
        let rows = 1 << 40;
        let left = tensor(0, DType::F32, &[(rows / 2, 8), (2, 1)]);
        assert!(!between(&left, &tensor(8, DType::F32, &[(rows / 3, 12), (2, 1)])));
        assert!(between(&left, &tensor(4, DType::F32, &[(rows / 3, 12), (2, 1)])));
    }
}
