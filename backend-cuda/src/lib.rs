//! Tilewright's CUDA emitter and runtime.
//!
//! [`lower`] writes a scheduled kernel as CUDA C++, and says how to launch it:
//!
//! 1. `analysis` bounds the integers, finds what may be aligned, and gives each tile a `layout`.
//! 2. `emit` writes the kernel once for each [`Path`], and once more without edge masks.
//! 3. [`CudaKernel::entry_for`] picks a path for each launch, and its [`Entry`] gives the source,
//!    the grid and the parameters.
//!
//! With the `runtime` feature, `nvrtc` compiles that source. With the `device` feature, the module
//! of that name runs it.

mod analysis;
#[cfg(feature = "device")]
pub mod device;
mod emit;
mod fit;
mod launch;
mod layout;
#[cfg(feature = "runtime")]
pub mod nvrtc;
mod print_log;
mod tensor_map;

pub use emit::tally::{Action, SharedRequests, Tally, TensorRequests, tally};
pub use emit::{check, lower, lower_fitted, source};
pub use fit::Fit;
pub use launch::{Arguments, CudaKernel, Entry, Path};
pub use print_log::{PrintFormats, Printed, PrintedValue};
pub use tensor_map::TensorMap;
