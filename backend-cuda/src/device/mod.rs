//! Runs kernels on a GPU, real or emulated.
//!
//! The two differ only below the `Driver` trait. Above it, a [`Gpu`] compiles and keeps kernels, a
//! [`Stream`] queues launches and stages the host's arrays, and a [`Buffer`] owns device memory.

mod buffer;
mod card;
mod driver;
mod error;
mod gpu;
mod graph;
mod graph_source;
mod kernels;
mod launch;
mod loading;
mod ordering;
mod print_log;
mod staging;
mod stream;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::Buffer;
pub use card::Card;
pub use error::DeviceError;
pub use gpu::Gpu;
pub use graph::{Graph, GraphLaunch};
pub use launch::{Job, Operand};
pub use stream::{Owner, Stream};
pub use tilewright_emulator::{
    Counters, InstructionKind, LineCounters, Location, SourceLine, Traffic,
};

/// The warp instructions after which the emulator stops a kernel, unless told otherwise.
pub const DEFAULT_BUDGET: u64 = tilewright_emulator::Launch::DEFAULT_BUDGET;

type Result<T = (), E = DeviceError> = std::result::Result<T, E>;

/// Nothing that these locks guard is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
