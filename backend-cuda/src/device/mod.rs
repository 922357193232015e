//! Runs kernels on a GPU, real or emulated.
//!
//! The two differ only below the `Driver` trait. Above it, a [`Gpu`] compiles and keeps kernels, a
//! [`Stream`] queues launches and stages the host's arrays, and a [`Buffer`] owns device memory.

mod buffer;
mod cache;
mod card;
mod driver;
mod error;
mod graph;
mod kernels;
mod ordering;
mod print_log;
mod staging;
mod stream;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use buffer::Buffer;
pub use cache::CACHE_VARIABLE;
pub use card::Card;
use driver::{Driver, Emulated, Real};
pub use error::DeviceError;
pub use graph::{Graph, GraphLaunch};
use kernels::{Function, Kernels};
use ordering::Ordering;
pub use stream::{Job, Operand, Stream};
pub use tilewright_emulator::{Counters, InstructionKind, LineCounters, Traffic};
use tilewright_ir::Target;

use crate::nvrtc::Nvrtc;

/// The warp instructions after which the emulator stops a kernel, unless told otherwise.
pub const DEFAULT_BUDGET: u64 = tilewright_emulator::Launch::DEFAULT_BUDGET;

type Result<T = (), E = DeviceError> = std::result::Result<T, E>;

/// One GPU, with the kernels that have been loaded on it.
pub struct Gpu {
    driver: Box<dyn Driver>,
    card: Card,
    target: Target,
    kernels: Kernels,
    ordering: Ordering,
}

impl Gpu {
    /// The card with this number, in its primary context.
    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        let (driver, card) = Real::open(ordinal)?;
        Self::new(Box::new(driver), card)
    }

    /// An emulated card of the kind that `target` names.
    pub fn emulated(target: Target) -> Result<Arc<Self>> {
        let (driver, card) = Emulated::open(target)?;
        Self::new(Box::new(driver), card)
    }

    fn new(driver: Box<dyn Driver>, card: Card) -> Result<Arc<Self>> {
        let (target, kernels) = (card.target()?, Kernels::new(card.compiler()?));
        Ok(Arc::new(Self { driver, card, target, kernels, ordering: Ordering::default() }))
    }

    /// The blocks of `function` that the whole card holds at once; at least one on each core.
    fn resident_blocks(&self, threads: u32, function: Function, shared_bytes: u32) -> u32 {
        let each = |gpu: tilewright_ir::Gpu| {
            gpu.resident_blocks(threads, function.registers, shared_bytes.into())
        };
        self.card.multiprocessors * self.target.gpu().map_or(1, each).max(1)
    }

    /// What the driver says of it.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// The built-in target whose schedules it runs.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The NVRTC that compiles for it.
    pub fn compiler(&self) -> &Nvrtc {
        self.kernels.compiler()
    }
}

/// Nothing that these locks guard is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
