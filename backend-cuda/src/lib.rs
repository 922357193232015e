//! Tilewright's CUDA printer and runtime.
//!
//! **Unstable:** this crate is internal to `tilewright`, and may change in any release.
//!
//! An [`Entry`] is a function of the thread IR, as CUDA has it: `print` spells its source, and it
//! gives the grid and the parameters of a launch.
//!
//! With the `runtime` feature, `nvrtc` compiles that source, and `ahead` does so for a build script,
//! whose modules are `precompiled`. With `device`, the module of that name runs them. With
//! `c-launcher`, `c` writes them out for other languages.

#[cfg(feature = "runtime")]
pub mod ahead;
#[cfg(feature = "c-launcher")]
pub mod c;
#[cfg(feature = "device")]
pub mod device;
mod entry;
#[cfg(feature = "runtime")]
pub mod nvrtc;
#[cfg(feature = "runtime")]
pub mod precompiled;
mod print;
mod source;

pub use entry::{Arguments, Entry};
pub use source::{source, source_of};
