//! What each node of a scheduled kernel asks of each kind of machine.

mod common;
mod cpu;
mod gpu;
mod trainium;

use std::borrow::Cow;

use tilewright_ir::{Diagnostic, Launch, Machine};
use tilewright_schedule::Scheduled;

pub use self::common::slowness;
use self::common::{active_cores, buffers_within, is_function, lanes, memory_rate};
pub use self::cpu::cores_and_lanes;
use crate::reuse::Reuse;
use crate::runs::Runs;
use crate::work::Description;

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
