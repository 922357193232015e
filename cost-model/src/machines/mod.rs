//! What each node of a scheduled kernel asks of each kind of machine.

mod cpu;
mod gpu;
mod trainium;

use std::borrow::Cow;

use tilewright_ir::{DType, Diagnostic, Launch, Machine, MapOp, Target};
use tilewright_schedule::Scheduled;

pub use self::cpu::cores_and_lanes;
use crate::constants::{EMULATED_NARROW, EMULATED_WIDE};
use crate::reuse::Reuse;
use crate::runs::Runs;
use crate::work::{Allocation, Description};

/// With the sizes that `launch` gives it.
pub fn as_launched<'a>(scheduled: &'a Scheduled, launch: &Launch<'_>) -> Cow<'a, Scheduled> {
    match scheduled.target.machine() {
        Machine::Cpu => cpu::fit_blocks(scheduled, launch),
        _ => Cow::Borrowed(scheduled),
    }
}

pub fn describe(
    scheduled: &Scheduled,
    runs: &Runs<'_>,
    reuse: &Reuse<'_>,
) -> Result<Description, Diagnostic> {
    match scheduled.target.machine() {
        Machine::Cpu => Ok(cpu::describe(scheduled, runs, reuse)),
        Machine::Gpu(limits) => gpu::describe(scheduled, limits, runs, reuse),
        Machine::Trainium => Ok(trainium::describe(scheduled, runs)),
    }
}

/// The vector engine's results of `f32` in a cycle.
fn lanes(target: Target) -> f64 {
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
fn is_function(op: MapOp) -> bool {
    tilewright_cpu::emit::Vectors::instructions(op) > 1
}

/// The cores that share the memory, on average while blocks are left.
fn active_cores(runs: &Runs<'_>, cores: f64) -> f64 {
    (runs.blocks / (runs.blocks / cores).ceil().max(1.0)).max(1.0)
}

/// The bytes that main memory moves in a cycle.
fn memory_rate(target: Target) -> f64 {
    target.chip().memory.gb_per_s as f64 * 1e3 / target.chip().clock_mhz as f64
}

/// The staging buffers, and under the name `rest` what else makes up `all` bytes.
fn buffers_within(scheduled: &Scheduled, all: u64, rest: &str) -> Vec<Allocation> {
    let kernel = &scheduled.kernel;
    let homes = kernel.buffers.iter().filter(|&(id, _)| kernel.buffer_home(id) == id);
    let buffers = homes.map(|(id, buffer)| Allocation {
        name: kernel.signature.params[buffer.tensor].name.clone(),
        bytes: scheduled.slot_bytes(id),
        slots: buffer.slots,
    });
    let bytes = all.saturating_sub(scheduled.buffer_bytes());
    buffers.chain((bytes > 0).then(|| Allocation { name: rest.into(), bytes, slots: 1 })).collect()
}
