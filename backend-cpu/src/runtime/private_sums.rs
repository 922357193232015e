//! Privatisation of a `scatter_add`: a block sums into a copy of its own and adds that to the tensor
//! once, so that threads do not fight over a few elements.

use super::Tensor;
use crate::MOST_PRIVATE_SUMS;
use crate::scalar::{self, Number};

/// Collects one tile's additions to a tensor.
#[derive(Debug)]
pub struct PrivateSums<T, const D: usize> {
    tensor: Tensor<T, D>,
    /// A dense tensor of the same shape, if there are enough additions to pay for one.
    sums: Option<Tensor<T, D>>,
}

impl<T: Number, const D: usize> PrivateSums<T, D> {
    /// What adding leaves unchanged. For floats that is `-0.0`.
    fn nothing() -> T {
        scalar::cast(-0.0f32)
    }

    /// Prepares for `additions` calls of [`scatter_add`](Self::scatter_add).
    ///
    /// # Safety
    /// `spare` has room for `MOST_PRIVATE_SUMS`, for these sums alone.
    #[inline(always)]
    pub unsafe fn new(tensor: Tensor<T, D>, additions: usize, spare: *mut T) -> Self {
        let elements = tensor.elements();
        let sums = (elements <= MOST_PRIVATE_SUMS.min(additions / 2)).then(|| {
            // SAFETY: the caller's promise.
            unsafe { std::slice::from_raw_parts_mut(spare, elements) }.fill(Self::nothing());
            tensor.dense_at(spare)
        });
        Self { tensor, sums }
    }

    /// As [`Tensor::scatter_add`], by the time of [`finish`](Self::finish).
    ///
    /// # Safety
    /// As for `Tensor::scatter_add`.
    #[inline(always)]
    pub unsafe fn scatter_add(&self, index: [i64; D], value: T) {
        // SAFETY: the caller's promise, and the index is checked.
        unsafe {
            match &self.sums {
                None => self.tensor.scatter_add(index, value),
                Some(sums) if sums.contains(index) => {
                    *sums.at(index) = scalar::add(*sums.at(index), value)
                }
                Some(_) => {}
            }
        }
    }

    /// Adds the sums to the tensor.
    ///
    /// # Safety
    /// As for `Tensor::scatter_add`.
    #[inline]
    pub unsafe fn finish(self) {
        let Some(sums) = self.sums else { return };
        let mut index = [0; D];
        for _ in 0..sums.elements() {
            // SAFETY: the caller's promise, and `index` is in bounds.
            unsafe {
                let sum = *sums.at(index);
                if sum.to_raw() != Self::nothing().to_raw() {
                    self.tensor.scatter_add(index, sum);
                }
            }
            index = sums.index_after(index);
        }
    }
}
