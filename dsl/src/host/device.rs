//! The traits that a device implements. Users see `Device`; behind it, `Runtime` allocates memory,
//! runs a call, and fuses the calls of a graph.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use tilewright_ir::Piece;

use super::Argument;
use super::graph::Task;
use super::memory::{Allocation, Home};
use super::program::Call;
use crate::{Error, Target};

/// Something that runs kernels. Only this crate implements it.
///
/// [`DeviceMemory`](crate::DeviceMemory) gives every device `upload` and `zeros`. To choose a
/// device at run time, use a `Box<dyn Device>`.
pub trait Device: Sealed + Debug + Send + Sync {
    /// The machine whose schedules it runs.
    fn target(&self) -> Target {
        self.runtime().schedule_target()
    }
}

/// Keeps [`Device`] closed, and its workings private.
pub trait Sealed {
    fn runtime(&self) -> &dyn Runtime;
}

/// The workings of one kind of device.
pub trait Runtime {
    fn schedule_target(&self) -> Target;

    fn home(&self) -> &Home;

    /// Whether it can use the tensors that live at `home`.
    fn admits(&self, home: &Home) -> bool {
        home == self.home()
    }

    /// Room for `bytes` zeros, aligned for any vector access; `None` if there is none.
    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>, Error>;

    /// Zeroes these addresses, in order with the launches.
    ///
    /// # Safety
    ///
    /// They must lie in one of its allocations, which is borrowed exclusively.
    unsafe fn zero(&self, bytes: Range<u64>) -> Result<(), Error>;

    /// Runs a launch that has passed its checks. Arrays of the host are up to date on return.
    fn run(&self, call: &Call<'_>) -> Result<(), Error>;

    /// Runs a graph's task as a launch of its own.
    ///
    /// # Safety
    ///
    /// Its tensors must be borrowed, the outputs exclusively, and live at this device's home.
    unsafe fn run_alone(&self, task: &Task) -> Result<(), Error> {
        // A GPU that lacks NVRTC has no code for the kernel that clears.
        if let Some(bytes) = task.cleared_bytes() {
            // SAFETY: the caller's promise. The bytes between the rows are of the same temporary.
            return unsafe { self.zero(bytes) };
        }
        let arguments = task.args.iter().map(|&arg| Argument::recorded(arg, self.home()));
        self.run(&Call { arguments: &arguments.collect::<Vec<_>>(), ..task.call() })
    }

    /// How to cut a graph's call into pieces.
    fn division(&self, _task: &Task) -> tilewright_ir::Division {
        tilewright_ir::Division { pieces: 32, sizes: None, taper: 0 }
    }

    /// Prepares to run all of `tasks` as one launch.
    fn fuse(&self, tasks: &[Task], pieces: &[Piece]) -> Result<Box<dyn Fused>, Error>;
}

/// What one kind of device makes of a graph.
pub trait Fused: Send {
    /// False if each call is a launch of its own.
    fn is_one_launch(&self) -> bool {
        true
    }

    /// Takes the new scalars of the task at `place`, whose grid and schedule are as they were.
    /// False if it must be made again.
    fn update(&mut self, _place: usize, _task: &Task) -> bool {
        true
    }

    /// # Safety
    ///
    /// These are the tasks and the pieces that it was made from. Their tensors must be borrowed, the
    /// outputs exclusively, and live at its device's home.
    unsafe fn run(&mut self, tasks: &[Task], pieces: &[Piece]) -> Result<(), Error>;
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<D: Device + ?Sized> Device for $pointer {}

        impl<D: Device + ?Sized> Sealed for $pointer {
            fn runtime(&self) -> &dyn Runtime {
                (**self).runtime()
            }
        }
    )*};
}

pointers!(&D, Box<D>, Arc<D>);
