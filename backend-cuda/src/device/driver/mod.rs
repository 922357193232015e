//! The few calls in which a real GPU and an emulated one differ.

mod emulated;
mod library;
mod real;

pub(super) use emulated::Emulated;
pub(super) use real::Real;

use super::{Counters, Result};
use crate::Arguments;
use crate::nvrtc::Compiled;

/// A stream of one driver.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct StreamId(pub usize);

/// An entry point that one driver has loaded. It lasts as long as the driver.
#[derive(Clone, Copy)]
pub(super) struct FunctionId(usize);

/// The shape of a launch.
pub(super) struct Grid {
    pub blocks: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
    /// In warp instructions. A real GPU has none.
    pub budget: u64,
    /// Has the emulator run several blocks at once, in the order that this seed gives.
    pub interleaving: Option<u64>,
}

/// One GPU's driver.
///
/// For each `unsafe fn`, the streams and functions must be live and this driver's, and the
/// addresses must lie in its allocations until the work has run. No size may be zero.
pub(super) trait Driver: Send + Sync {
    /// Memory that holds anything, aligned to 256 bytes.
    fn allocate(&self, bytes: usize) -> Result<u64>;

    unsafe fn free(&self, address: u64);

    /// Memory for the work that is queued on `stream` after this. A CUDA graph can capture it.
    unsafe fn allocate_in_order(&self, _stream: StreamId, bytes: usize) -> Result<u64> {
        self.allocate(bytes)
    }

    /// Frees such memory after the work that is now queued.
    unsafe fn free_in_order(&self, _stream: StreamId, address: u64) {
        // SAFETY: the caller's promise, and a driver that keeps this default queues nothing.
        unsafe { self.free(address) }
    }

    /// Queues the zeroing of memory.
    unsafe fn zero(&self, stream: StreamId, address: u64, bytes: usize) -> Result;

    /// Copies to the device after the stream's work, and waits.
    unsafe fn write(&self, stream: StreamId, address: u64, bytes: &[u8]) -> Result;

    /// Copies to the host after the stream's work, and waits.
    unsafe fn read(&self, stream: StreamId, address: u64, bytes: &mut [u8]) -> Result;

    /// Loads the entry point `name`, and lets it have that much dynamic shared memory.
    fn load(&self, compiled: &Compiled, name: &str, shared_bytes: u32) -> Result<FunctionId>;

    /// Queues a kernel. The emulator runs it at once, and gives its counts.
    unsafe fn launch(
        &self,
        stream: StreamId,
        function: FunctionId,
        grid: &Grid,
        arguments: &Arguments,
    ) -> Result<Option<Counters>>;

    fn create_stream(&self) -> Result<StreamId>;

    unsafe fn destroy_stream(&self, stream: StreamId);

    /// Whether the stream's work goes into a CUDA graph, and does not run.
    unsafe fn is_capturing(&self, _stream: StreamId) -> Result<bool> {
        Ok(false)
    }

    /// Holds back the later work of `stream` until all that is now queued on `other` has finished.
    unsafe fn wait(&self, stream: StreamId, other: StreamId) -> Result;

    unsafe fn synchronize(&self, stream: StreamId) -> Result;
}
