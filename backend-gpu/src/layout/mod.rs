//! Where the elements of a tile lie: in the registers of a block's threads, or in shared memory.

mod build;
mod digits;
mod shared;
#[cfg(test)]
mod tests;

pub use build::Builder;
pub use digits::{Digit, Digits, Layout, Threads, power_of_two_in, unused_threads};
pub use shared::{LINE, SharedLayout, bank_passes};

/// Global memory moves in sectors of this many bytes.
pub const SECTOR: u32 = 32;
