//! Rates and sums that the descriptions of all kinds of machine use.

use tilewright_ir::{DType, MapOp, Target};
use tilewright_schedule::Scheduled;

use crate::constants::{EMULATED_NARROW, EMULATED_WIDE};
use crate::runs::Runs;
use crate::work::Allocation;

/// The vector engine's results of `f32` in a cycle.
pub fn lanes(target: Target) -> f64 {
    target.chip().vector.lanes.get(DType::F32).unwrap_or(1) as f64
}

/// How many times longer an operation takes on `dtype` than on `f32`.
pub fn slowness(target: Target, dtype: DType) -> f64 {
    match target.chip().vector.lanes.get(dtype) {
        Some(own) => lanes(target) / own as f64,
        None if dtype.bytes() > 4 => EMULATED_WIDE,
        None => EMULATED_NARROW,
    }
}

/// Whether `op` is more than one plain instruction, as `exp` and a division are.
pub fn is_function(op: MapOp) -> bool {
    tilewright_cpu::emit::Vectors::instructions(op) > 1
}

/// The cores that share the memory, on average while blocks are left.
pub fn active_cores(runs: &Runs<'_>, cores: f64) -> f64 {
    (runs.blocks / (runs.blocks / cores).ceil().max(1.0)).max(1.0)
}

/// The bytes that main memory moves in a cycle.
pub fn memory_rate(target: Target) -> f64 {
    target.chip().memory.gb_per_s as f64 * 1e3 / target.chip().clock_mhz as f64
}

/// The staging buffers, and under the name `rest` what else makes up `all` bytes.
pub fn buffers_within(scheduled: &Scheduled, all: u64, rest: &str) -> Vec<Allocation> {
    let kernel = &scheduled.kernel;
    let buffers = kernel.home_buffers().into_iter().map(|id| Allocation {
        name: kernel.signature.params[kernel.buffers[id].tensor].name.clone(),
        bytes: scheduled.slot_bytes(id),
        slots: kernel.buffers[id].slots,
    });
    let bytes = all.saturating_sub(scheduled.buffer_bytes());
    buffers.chain((bytes > 0).then(|| Allocation { name: rest.into(), bytes, slots: 1 })).collect()
}
