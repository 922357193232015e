//! The totals that keep long `f32` sums from drifting. The schedule crate's `sums` explains the method.

use super::Tile;
use super::isa::Floats;

/// Moves `sum` into `total`. Gives what that has no bits for, and the new total. An infinity or NaN
/// goes into the total alone.
#[inline]
pub fn spill(sum: f32, total: f32) -> (f32, f32) {
    let next = total + sum;
    let rest = sum - (next - total);
    (if rest.is_finite() { rest } else { 0.0 }, next)
}

/// Adds `term` to a sum, and its rounding error to what that sum has lost so far.
#[inline(always)]
pub fn add_compensated<F: Floats>([sum, lost]: [F; 2], term: F) -> [F; 2] {
    let next = sum + term;
    [next, lost + (term - (next - sum))]
}

/// A sum with what it has lost. For an infinite one that is NaN, and is left out.
#[inline(always)]
pub fn compensated<F: Floats>([sum, lost]: [F; 2]) -> F {
    let zero = F::splat(sum.isa(), 0.0);
    (sum + lost).or_else((lost * zero).eq(zero), sum)
}

/// What the finished runs of a tile's sum add up to. A short loop never touches its memory.
#[derive(Debug)]
pub struct Total<const R: usize> {
    tile: Tile<f32, R>,
    is_set: bool,
}

impl<const R: usize> Total<R> {
    /// A total of nothing, with room in `tile`.
    #[inline(always)]
    pub fn empty(tile: Tile<f32, R>) -> Self {
        Self { tile, is_set: false }
    }

    /// The total that `tile` holds.
    #[inline(always)]
    pub fn holding(tile: Tile<f32, R>) -> Self {
        Self { tile, is_set: true }
    }

    /// Moves `sum` into the total.
    ///
    /// # Safety
    /// Both tiles have the same lengths, and their elements are writable and distinct.
    #[inline(always)]
    pub unsafe fn take(&mut self, sum: Tile<f32, R>) {
        // A copy, so that no address of `self` escapes and it can stay in registers.
        let (total, is_set) = (self.tile, std::mem::replace(&mut self.is_set, true));
        // SAFETY: the caller's promise.
        unsafe { take(&sum.lens, [Elements::of(&sum), Elements::of(&total)], is_set) }
    }

    /// Moves the total back into `sum`.
    ///
    /// # Safety
    /// As for [`take`](Self::take).
    #[inline(always)]
    pub unsafe fn give_back(&mut self, sum: Tile<f32, R>) {
        // SAFETY: the caller's promise, and with strides of 0 every factor is this one.
        unsafe { self.give_back_to_scale(sum, &0.0, [0; R]) }
    }

    /// Moves the total back into those elements of `sum` whose factor is not 1.
    ///
    /// # Safety
    /// As for [`take`](Self::take). With these `strides`, `factors` is a readable tile of the same
    /// lengths, which overlaps neither.
    #[inline(always)]
    pub unsafe fn give_back_to_scale(
        &mut self,
        sum: Tile<f32, R>,
        factors: *const f32,
        strides: [isize; R],
    ) {
        if self.is_set {
            let (total, factors) = (self.tile, Tile { start: factors.cast_mut(), strides, ..sum });
            // SAFETY: the caller's promise.
            self.is_set =
                unsafe { give_back(&sum.lens, [&sum, &total, &factors].map(Elements::of)) };
        }
    }
}

/// A tile of any rank, so that a user's crate compiles none of the loops below.
#[derive(Clone, Copy)]
struct Elements<'a> {
    start: *mut f32,
    strides: &'a [isize],
}

impl<'a> Elements<'a> {
    #[inline(always)]
    fn of<const R: usize>(tile: &'a Tile<f32, R>) -> Self {
        Self { start: tile.start, strides: &tile.strides }
    }

    /// The part at one position of the first axis.
    fn at(self, position: usize) -> Self {
        let offset = (position as isize).wrapping_mul(self.strides[0]);
        Self { start: self.start.wrapping_offset(offset), strides: &self.strides[1..] }
    }
}

/// Visits each row of tiles with these `lens`, of which there is at least one, with its length.
fn each_row<const N: usize>(
    lens: &[usize],
    tiles: [Elements<'_>; N],
    visit: &mut impl FnMut(usize, [Elements<'_>; N]),
) {
    match *lens {
        [0] => {}
        [len] => visit(len, tiles),
        _ => (0..lens[0]).for_each(|at| each_row(&lens[1..], tiles.map(|it| it.at(at)), visit)),
    }
}

/// # Safety
/// As for [`Total::take`].
#[cold]
unsafe fn take(lens: &[usize], tiles: [Elements<'_>; 2], is_set: bool) {
    each_row(lens, tiles, &mut |len, [sums, totals]| {
        for at in 0..len {
            let (sum, total) = (sums.at(at).start, totals.at(at).start);
            // SAFETY: the caller's promise.
            unsafe { (*sum, *total) = spill(*sum, if is_set { *total } else { -0.0 }) };
        }
    });
}

/// Says whether any of the total is left.
///
/// # Safety
/// As for [`Total::give_back_to_scale`].
#[cold]
unsafe fn give_back(lens: &[usize], tiles: [Elements<'_>; 3]) -> bool {
    let mut is_left = false;
    // SAFETY: the caller's promise.
    each_row(lens, tiles, &mut |len, [sums, totals, factors]| unsafe {
        // Late in an online softmax, nearly every row is such a one.
        if factors.strides[0] == 0 && *factors.start == 1.0 {
            return is_left = true;
        }
        for at in 0..len {
            let (sum, total) = (sums.at(at).start, totals.at(at).start);
            match *factors.at(at).start {
                1.0 => is_left = true,
                _ => (*sum, *total) = (*sum + *total, -0.0),
            }
        }
    });
    is_left
}
