//! Vector loops, and vectors of the types that have no register type of their own.

use super::isa::{Floats, Isa, Lanes, Mask, Register};
use crate::scalar::{self, Number, Scalar, bf16, f16};

/// `a * b + c`, fused only where that is one instruction: elsewhere fusing is 100 times slower.
#[inline(always)]
pub fn mul_add<I: Isa, T: Number>(a: T, b: T, c: T) -> T {
    if I::FUSES || T::DTYPE.is_half() {
        scalar::mul_add(a, b, c)
    } else {
        scalar::add(scalar::mul(a, b), c)
    }
}

/// What generated code does with any instruction set. Loops over lanes are left to the compiler
/// to vectorise.
pub trait LaneOps: Isa {
    /// Calls `body(at, lanes)` for runs that cover `0..len`, all but the last a whole vector.
    #[inline(always)]
    fn vectors(self, len: usize, body: impl FnMut(usize, usize)) {
        self.vectors_after(0, len, body);
    }

    /// As [`vectors`](Self::vectors), where `len` is a multiple of every vector's length.
    #[inline(always)]
    fn whole_vectors(self, len: usize, mut body: impl FnMut(usize, usize)) {
        let mut at = 0;
        while at < len {
            body(at, Self::LANES);
            at += Self::LANES;
        }
    }

    /// As [`vectors`](Self::vectors), with a short first run if a long `row` is not aligned, so
    /// that no whole vector of it straddles two cache lines.
    #[inline(always)]
    fn vectors_aligned_to<T>(self, row: *mut T, len: usize, body: impl FnMut(usize, usize)) {
        let to_boundary = (row.addr() / size_of::<T>()).wrapping_neg() % Self::LANES;
        self.vectors_after(if len >= 8 * Self::LANES { to_boundary } else { 0 }, len, body);
    }

    /// The loop behind the others. `body` is inlined twice: for whole vectors, and for the rest.
    #[inline(always)]
    fn vectors_after(self, head: usize, len: usize, mut body: impl FnMut(usize, usize)) {
        let (mut at, mut part) = (0, head);
        loop {
            if part == 0 {
                while len - at >= Self::LANES {
                    body(at, Self::LANES);
                    at += Self::LANES;
                }
                part = len - at;
                if part == 0 {
                    return;
                }
            }
            // The remainder changes nothing, but tells the optimiser that this is no whole vector.
            body(at, part % Self::LANES);
            (at, part) = (at + part, 0);
        }
    }

    /// `op` on each lane.
    #[inline(always)]
    fn map1<A: Copy, T: Scalar>(self, a: Lanes<A>, op: impl Fn(A) -> T) -> Lanes<T> {
        self.each(|lane| op(a[lane]))
    }

    /// `op` on each lane of two vectors.
    #[inline(always)]
    fn map2<A: Copy, T: Scalar>(
        self,
        a: Lanes<A>,
        b: Lanes<A>,
        op: impl Fn(A, A) -> T,
    ) -> Lanes<T> {
        self.each(|lane| op(a[lane], b[lane]))
    }

    /// `op` on each lane of three vectors.
    #[inline(always)]
    fn map3<A: Copy, T: Scalar>(
        self,
        a: Lanes<A>,
        b: Lanes<T>,
        c: Lanes<T>,
        op: impl Fn(A, T, T) -> T,
    ) -> Lanes<T> {
        self.each(|lane| op(a[lane], b[lane], c[lane]))
    }

    /// `first`, `first + step`, and so on.
    #[inline(always)]
    fn counting(self, first: i64, step: i64) -> Lanes<i64> {
        self.each(|lane| first.wrapping_add(step.wrapping_mul(lane as i64)))
    }

    /// The lanes of `first`, `first + 1`, .. that are less than `limit`, or with
    /// `or_equal` no greater. One subtraction replaces a comparison in each lane.
    #[inline(always)]
    fn counting_below(self, first: i64, limit: i64, or_equal: bool) -> Self::Mask {
        let count = limit.saturating_sub(first).clamp(-1, 16) + i64::from(or_equal);
        let mut bits = !(u32::MAX << count.max(0));
        if first > i64::MAX - 16 {
            bits = wrapping_below(first, limit, or_equal);
        }
        self.mask(bits)
    }

    /// `value` in every lane of a register.
    #[inline(always)]
    fn splat(self, value: f32) -> Self::F32 {
        Self::F32::splat(self, value)
    }

    /// The register that holds `lanes`, widened if they are halves.
    #[inline(always)]
    fn floats<T: InFloats>(self, lanes: Lanes<T>) -> Self::F32 {
        T::widen(self, lanes)
    }

    /// The mask that holds `lanes`.
    #[inline(always)]
    fn truths(self, lanes: Lanes<bool>) -> Self::Mask {
        let bits = self.each(|lane| u32::from(lanes[lane]) << lane);
        self.mask(bits[..Self::LANES].iter().fold(0, |all, bit| all | bit))
    }

    /// The lanes of `mask`.
    #[inline(always)]
    fn bools(self, mask: Self::Mask) -> Lanes<bool> {
        let bits = mask.bits();
        self.each(|lane| bits & 1 << lane != 0)
    }

    /// Replaces all but the first `lanes` of `vector` with `rest`.
    #[inline(always)]
    fn first<T: Scalar>(self, vector: Lanes<T>, lanes: usize, rest: T) -> Lanes<T> {
        self.each(|lane| if lane < lanes { vector[lane] } else { rest })
    }

    /// Combines the lanes of `vector`.
    #[inline(always)]
    fn fold<T: Scalar>(self, vector: Lanes<T>, op: impl Fn(T, T) -> T) -> T {
        vector[1..Self::LANES].iter().fold(vector[0], |folded, &lane| op(folded, lane))
    }

    /// In each lane, `carry` plus that lane and those before it.
    #[inline(always)]
    fn running_sum<T: Number>(self, vector: Lanes<T>, mut carry: T) -> Lanes<T> {
        self.each(|lane| {
            carry = scalar::add(carry, vector[lane]);
            carry
        })
    }

    /// Reads `lanes` elements; the other lanes are 0.
    ///
    /// # Safety
    /// `lanes <= Self::LANES`, and that many elements at `from` are readable.
    #[inline(always)]
    unsafe fn load_lanes<T: Scalar>(self, from: *const T, lanes: usize) -> Lanes<T> {
        let mut loaded = [T::ZERO; 16];
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(loaded.as_mut_ptr(), lanes) };
        loaded
    }

    /// Writes `lanes` elements.
    ///
    /// # Safety
    /// `lanes <= Self::LANES`, and that many elements at `to` are writable.
    #[inline(always)]
    unsafe fn store_lanes<T: Scalar>(self, to: *mut T, lanes: usize, vector: Lanes<T>) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(vector.as_ptr(), lanes) }
    }

    /// As [`load_lanes`](Self::load_lanes), into a register.
    ///
    /// # Safety
    /// As for `load_lanes`.
    #[inline(always)]
    unsafe fn load(self, from: *const f32, lanes: usize) -> Self::F32 {
        // SAFETY: the caller's promise.
        unsafe { Self::F32::load(self, from, lanes) }
    }

    /// As [`Register::store`], past the cache if it is a whole, aligned vector.
    ///
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    unsafe fn stream(self, to: *mut f32, lanes: usize, vector: Self::F32) {
        // SAFETY: the caller's promise, and the alignment is checked.
        unsafe {
            if lanes == Self::LANES && to.addr().is_multiple_of(size_of::<Self::F32>()) {
                vector.stream(to);
            } else {
                vector.store(to, lanes);
            }
        }
    }

    /// As [`store_lanes`](Self::store_lanes), past the cache if it is a whole, aligned vector.
    ///
    /// # Safety
    /// As for `store_lanes`.
    #[inline(always)]
    unsafe fn stream_lanes<T: Scalar>(self, to: *mut T, lanes: usize, vector: Lanes<T>) {
        if lanes < Self::LANES || !to.addr().is_multiple_of(size_of::<i64>()) {
            // SAFETY: the caller's promise.
            return unsafe { self.store_lanes(to, lanes, vector) };
        }
        for word in 0..Self::LANES * size_of::<T>() / size_of::<i64>() {
            // SAFETY: these words make up the vector, and `to` is aligned for them.
            unsafe {
                let bits = vector.as_ptr().cast::<i64>().add(word).read_unaligned();
                super::cache::stream_word(to.cast::<i64>().add(word), bits);
            }
        }
    }
}

impl<I: Isa> LaneOps for I {}

#[cold]
fn wrapping_below(first: i64, limit: i64, or_equal: bool) -> u32 {
    let is_below =
        |lane| first.wrapping_add(lane) < limit || or_equal && first.wrapping_add(lane) == limit;
    (0..16).fold(0, |bits, lane| bits | u32::from(is_below(lane)) << lane)
}

/// A type whose vectors live in a register of `f32`.
pub trait InFloats: Scalar {
    /// The register that holds `lanes`.
    fn widen<I: Isa>(isa: I, lanes: Lanes<Self>) -> I::F32;
}

macro_rules! in_floats {
    ($($type:ty: $widen:ident),*) => {$(
        impl InFloats for $type {
            #[inline(always)]
            fn widen<I: Isa>(isa: I, lanes: Lanes<Self>) -> I::F32 {
                I::F32::$widen(isa, lanes)
            }
        }
    )*};
}

in_floats!(f32: from_lanes, f16: from_f16, bf16: from_bf16);
