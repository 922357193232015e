//! The simulator as a device.

use std::fmt;

use super::device::{Allocation, Device, Home, Runtime, Sealed};
use super::host_memory::HostAllocation;
use super::program::Call;
use crate::{Error, Target};

/// A checked model of a machine. It steps through the schedule that the machine would run, with its
/// tile sizes and staging buffers, and checks every access.
///
/// A clone is the same device.
#[derive(Clone)]
pub struct Sim {
    target: Target,
    home: Home,
}

impl Sim {
    /// A model of `target`.
    #[must_use]
    pub fn new(target: Target) -> Self {
        Self { target, home: Home::new(format!("Sim({})", target.name())) }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.home.name)
    }
}

impl Device for Sim {}

impl Sealed for Sim {
    fn runtime(&self) -> &dyn Runtime {
        self
    }
}

impl Runtime for Sim {
    fn schedule_target(&self) -> Target {
        self.target
    }

    fn home(&self) -> &Home {
        &self.home
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>, Error> {
        Ok(HostAllocation::zeroed(bytes))
    }

    fn run(&self, call: &Call<'_>) -> Result<(), Error> {
        let scheduled = call.scheduled(self.target)?;
        // SAFETY: a `Call` borrows its tensors, and this device's are in the host's memory too.
        let outcome = unsafe { tilewright_sim::sim::run(&scheduled, &call.launch) };
        outcome.map_err(|fault| call.fault(fault))
    }
}
