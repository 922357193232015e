//! The checker of GPU code, as a device.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use tilewright_checker::Hazard;
use tilewright_cpu::workspace;
use tilewright_gpu::{Role, Specializer};
use tilewright_ir::Piece;
use tilewright_schedule::Scheduled;
use tilewright_sim::Fault;

use super::device::{Device, Fused, Runtime, Sealed};
use super::graph::Task;
use super::host_memory::HostAllocation;
use super::memory::{Allocation, Home};
use super::print_log::print;
use super::program::Call;
use crate::{Error, Target};

/// Runs what each thread of a GPU would, on the host and with no GPU's compiler. It reports races
/// between threads, accesses outside a shared buffer, and missing waits and fences, as
/// [`Error::Fault`].
///
/// ```
/// use tilewright::Checker;
/// use tilewright::ndarray::Array1;
/// use tilewright::prelude::*;
///
/// #[kernel]
/// fn double(x: &mut Tensor<f32, N>) {
///     for n in blocks(tiles(N)) {
///         x.store(n, x.load(n) * 2.0);
///     }
/// }
///
/// let mut x = Array1::ones(1000);
/// double(&Checker::new(Target::H100)?, &mut x)?;
/// assert_eq!(x.sum(), 2000.0);
/// # Ok::<(), Error>(())
/// ```
///
/// A clone is the same device.
#[derive(Clone)]
pub struct Checker {
    target: Target,
    home: Home,
    /// By the address of each schedule, which is held so that no other gets it.
    lowered: Arc<Mutex<HashMap<usize, Arc<Lowered>>>>,
}

type Lowered = (Specializer, Arc<Scheduled>);

impl Checker {
    /// A checker of the code for `target`, which may be any GPU.
    ///
    /// # Errors
    ///
    /// [`Error::Device`] if the target is not a GPU.
    pub fn new(target: Target) -> Result<Self, Error> {
        let message =
            format!("{target} is not a GPU; name one, such as `Target::A100`, or use `Sim`");
        target.gpu().ok_or(Error::Device { message })?;
        Ok(Self {
            target,
            home: Home::new(format!("Checker({})", target.name())),
            lowered: Arc::default(),
        })
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.home.name)
    }
}

impl Device for Checker {}

impl Sealed for Checker {
    fn runtime(&self) -> &dyn Runtime {
        self
    }
}

impl Runtime for Checker {
    fn schedule_target(&self) -> Target {
        self.target
    }

    fn home(&self) -> &Home {
        &self.home
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>, Error> {
        Ok(HostAllocation::zeroed(bytes))
    }

    unsafe fn zero(&self, bytes: Range<u64>) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { HostAllocation::zero(bytes) };
        Ok(())
    }

    fn run(&self, call: &Call<'_>) -> Result<(), Error> {
        self.run_scheduled(call, call.scheduled(self.target)?)
    }

    fn fuse(&self, _: &[Task], _: &[Piece]) -> Result<Box<dyn Fused>, Error> {
        Ok(Box::new(self.clone()))
    }
}

impl Checker {
    fn run_scheduled(&self, call: &Call<'_>, scheduled: Arc<Scheduled>) -> Result<(), Error> {
        let (specializer, scheduled) = &*{
            let mut known = self.lowered.lock().unwrap_or_else(PoisonError::into_inner);
            let lowered = known.entry(Arc::as_ptr(&scheduled).addr());
            Arc::clone(
                lowered.or_insert_with(|| Arc::new((Specializer::new(&scheduled), scheduled))),
            )
        };
        let outcome = workspace::lend(scheduled.kernel.workspace(), &call.launch, |launch| {
            let function = specializer.function_for(scheduled, launch, Role::Kernel);
            let function =
                function.map_err(|refusal| Error::Device { message: refusal.to_string() })?;
            let mut log = function.prints.empty_log();
            // SAFETY: a `Call` borrows its tensors, and this device's are in the host's memory too.
            let outcome = unsafe { tilewright_checker::run(&function, launch, &mut log) };
            print(&function.prints, &log);
            outcome.map_err(|Hazard { pos, message, other }| {
                call.fault(Fault {
                    pos: pos.unwrap_or_default(),
                    message,
                    other,
                    lacks_memory: false,
                })
            })
        });
        outcome.map_err(|lack| Error::OutOfMemory { message: lack.to_string() })?
    }
}

/// It checks one block at a time, so it runs a graph's calls in turn.
impl Fused for Checker {
    unsafe fn run(&mut self, tasks: &[Task], _: &[Piece]) -> Result<(), Error> {
        tasks
            .iter()
            .try_for_each(|task| self.run_scheduled(&task.call(), Arc::clone(&task.scheduled)))
    }
}
