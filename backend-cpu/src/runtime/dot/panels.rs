//! The operand of a dot that is read a vector at a time.

use super::factor::Factor;
use crate::runtime::Tile;
use crate::runtime::cache::prefetch_bytes;
use crate::runtime::isa::{InstructionSet, Isa, Register};

/// How wide a register tile is, and so a panel.
pub trait PanelWidth {
    /// The vectors in each row on an instruction set, from 1 to 8.
    fn vectors(level: InstructionSet) -> usize;
}

/// A matrix cut into panels of columns, each as wide as the register tile.
#[derive(Clone, Copy, Debug)]
pub struct Panels<T> {
    pub(super) start: *const T,
    /// Elements from one panel to the next.
    pub(super) panel_stride: isize,
}

impl<T: Factor> Panels<T> {
    /// Widens `matrix` into `to`, one panel after another, so that a dot reads straight through.
    /// With `prefetches`, rows are asked for a little before they are read.
    ///
    /// # Safety
    /// `matrix` is readable. `to` has room for its rows, each rounded up to whole panels,
    /// and is initialised, as what pads the last panel is read.
    #[inline(always)]
    pub unsafe fn pack<I: Isa, S: PanelWidth>(
        isa: I,
        matrix: Tile<T, 2>,
        to: *mut T::Sum,
        prefetches: bool,
    ) -> Panels<T::Sum> {
        let width = width::<I, S, T>();
        let panel_stride = matrix.lens[0] * width;
        // SAFETY: the caller's promise.
        isa.enter(
            #[inline(always)]
            || unsafe {
                if matrix.has_rows(1) {
                    pack_rows::<I, S, T>(isa, matrix, to, panel_stride, prefetches);
                } else {
                    pack_strided::<I, S, T>(isa, matrix, to, panel_stride);
                }
            },
        );
        Panels { start: to, panel_stride: panel_stride as isize }
    }
}

/// Columns in a panel.
#[inline(always)]
pub(super) fn width<I: Isa, S: PanelWidth, T: Factor>() -> usize {
    S::vectors(I::LEVEL) * T::Sums::<I>::LANES
}

/// Reads a few rows at a time from end to end, which the processor's own prefetcher follows.
///
/// # Safety
/// As for [`Panels::pack`], and `matrix` has contiguous rows.
#[inline(always)]
unsafe fn pack_rows<I: Isa, S: PanelWidth, T: Factor>(
    isa: I,
    matrix: Tile<T, 2>,
    to: *mut T::Sum,
    panel_stride: usize,
    prefetches: bool,
) {
    const ROWS_TOGETHER: usize = 8;
    let (lanes, width) = (T::Sums::<I>::LANES, width::<I, S, T>());
    let [rows, columns] = matrix.lens;
    for first_row in (0..rows).step_by(ROWS_TOGETHER) {
        for (panel, column) in (0..columns).step_by(width).enumerate() {
            for row in first_row..rows.min(first_row + ROWS_TOGETHER) {
                let from = matrix.at([row, 0]).wrapping_add(column);
                let to = to.wrapping_add(panel * panel_stride + row * width);
                if prefetches {
                    let later = matrix.at([row + ROWS_TOGETHER, 0]).wrapping_add(column);
                    prefetch_bytes(later, width * size_of::<T>());
                }
                // SAFETY: only the row's own columns are read, and the panel has whole vectors.
                unsafe {
                    if columns - column >= width {
                        for vector in 0..S::vectors(I::LEVEL) {
                            T::widen(isa, from.add(vector * lanes), lanes)
                                .store(to.add(vector * lanes), lanes);
                        }
                    } else {
                        for at in (0..columns - column).step_by(lanes) {
                            T::widen(isa, from.add(at), lanes.min(columns - column - at))
                                .store(to.add(at), lanes);
                        }
                    }
                }
            }
        }
    }
}

/// Any other strides, a transposed matrix above all, go through the general copy.
///
/// # Safety
/// As for [`Panels::pack`].
#[inline(always)]
unsafe fn pack_strided<I: Isa, S: PanelWidth, T: Factor>(
    isa: I,
    matrix: Tile<T, 2>,
    to: *mut T::Sum,
    panel_stride: usize,
) {
    let (lanes, width) = (T::Sums::<I>::LANES, width::<I, S, T>());
    let [rows, columns] = matrix.lens;
    for (panel, column) in (0..columns).step_by(width).enumerate() {
        let lens = [rows, width.min(columns - column)];
        let to = to.wrapping_add(panel * panel_stride);
        // Narrow elements land at the front of each row of the panel, and then widen from its back.
        let strides = [(width * size_of::<T::Sum>() / size_of::<T>()) as isize, 1];
        let narrow = Tile { start: to.cast::<T>(), lens, strides };
        // SAFETY: all lies within the panel, and no vector is stored over what is yet to be read.
        unsafe {
            narrow.copy_from(isa, Tile { start: matrix.at([0, column]), lens, ..matrix });
            for row in (0..rows).filter(|_| T::DTYPE != <T::Sum as crate::scalar::Scalar>::DTYPE) {
                for at in (0..S::vectors(I::LEVEL)).rev().map(|vector| vector * lanes) {
                    T::widen(isa, narrow.at([row, at]), lanes)
                        .store(to.add(row * width + at), lanes);
                }
            }
        }
    }
}
