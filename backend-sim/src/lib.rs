//! Tilewright's Rust emitter, CPU runtime and simulator.

#[cfg(feature = "runtime")]
pub mod cpu;
pub mod emit;
#[cfg(feature = "runtime")]
pub mod scalar;
#[cfg(feature = "runtime")]
pub mod sim;
#[cfg(feature = "runtime")]
pub mod workspace;

/// Elements from one row of a tile in scratch to the next. Rows are whole cache lines, and long
/// ones an odd number of them, so that a column spreads over all of the cache's sets. The emitter
/// reserves scratch by this, which never falls as `len` grows.
#[inline(always)]
pub const fn row_pitch(len: usize, element_bytes: usize) -> usize {
    let lines = (len * element_bytes).div_ceil(64);
    (if lines >= 8 { lines | 1 } else { lines }) * 64 / element_bytes
}

/// With no more rows than this, a dot does not make a transposed copy of its right operand.
const FEW_ROWS: usize = 8;
