//! What runs the kernels of a case.

use std::fmt;

use tilewright::InstructionSet;
use tilewright::prelude::*;

/// A device, or `reference`.
pub enum Runner {
    /// The body as written.
    Reference,
    /// A device.
    Device(Box<dyn Device>),
}

/// A case's name and its function.
pub(crate) type Listed = (&'static str, fn(&Runner) -> crate::Outcome);
/// The `CASES` of several modules.
pub(crate) type Group = &'static [&'static [&'static [Listed]]];

/// Every runner that needs nothing but this processor.
pub fn runners() -> Vec<Runner> {
    let mut all = vec![Runner::Reference];
    let levels =
        InstructionSet::ALL.iter().copied().filter(|&level| level <= InstructionSet::best());
    // An odd count, whatever the machine has, so that blocks never share out evenly.
    all.extend(
        levels.map(|level| Runner::on(Cpu::new().with_threads(3).with_instruction_set(level))),
    );
    all.extend([Target::CPU, Target::A100, Target::TRAINIUM].map(Sim::new).map(Runner::on));
    all
}

impl Runner {
    /// Runs kernels on `device`.
    pub fn on(device: impl Device + 'static) -> Self {
        Self::Device(Box::new(device))
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reference => f.write_str("reference"),
            Self::Device(device) => write!(f, "{device:?}"),
        }
    }
}

/// Calls a kernel on a [`Runner`]: `launch!(on, matmul(&a, &b, &mut c))`.
#[macro_export]
macro_rules! launch {
    ($on:expr, $($kernel:ident)::+($($argument:expr),* $(,)?)) => {
        match $on {
            $crate::Runner::Reference => $($kernel)::+::reference($($argument),*),
            $crate::Runner::Device(device) => $($kernel)::+(device, $($argument),*),
        }
    };
}
