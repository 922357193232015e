//! A queue of launches and copies.

use std::any::Any;
use std::sync::{Arc, Mutex};

use tilewright_ir::{Arg, Definition, Launch};
use tilewright_schedule::Scheduled;

use super::driver::{Grid, StreamId};
use super::print_log::{PrintLog, Printer};
use super::staging::Staged;
use super::workspace::Kept;
use super::{Counters, DeviceError, Gpu, Result, lock};
use crate::precompiled::Precompiled;

/// What keeps someone else's stream alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Runs its work in order, and beside that of the GPU's other streams.
pub struct Stream {
    gpu: Arc<Gpu>,
    pub(super) id: StreamId,
    /// `None` for a stream that was made here.
    owner: Option<Owner>,
    counters: Mutex<Option<Counters>>,
    pub(super) workspace: Mutex<Kept>,
}

/// What a launch needs to know of an argument, beside its [`Arg`].
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Whether its address is the host's, and not the device's.
    pub is_on_host: bool,
    /// Whether the kernel may write it.
    pub is_output: bool,
}

/// One launch.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The kernel.
    pub definition: &'a Definition,
    /// Its schedule for the GPU's target. Compiled code is found again by this pointer.
    pub scheduled: &'a Arc<Scheduled>,
    /// What a build script compiled for it.
    pub precompiled: Precompiled<'a>,
    /// The arguments.
    pub launch: &'a Launch<'a>,
    /// One for each argument.
    pub operands: &'a [Operand],
    /// The warp instructions after which the emulator stops it.
    pub budget: u64,
    /// Is given the log of a kernel that prints.
    pub print: Printer<'a>,
}

impl Stream {
    /// A new stream on `gpu`.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>> {
        Ok(Self::with(gpu, gpu.driver.create_stream()?, None))
    }

    /// Someone else's stream. Dropping it neither waits nor ends it.
    ///
    /// # Safety
    ///
    /// `handle` must be a stream of the GPU's context for as long as the result and `owner` live.
    /// `gpu` must outlive the work that is queued.
    pub unsafe fn borrowed(gpu: &Arc<Gpu>, handle: usize, owner: Owner) -> Arc<Self> {
        Self::with(gpu, StreamId(handle), Some(owner))
    }

    fn with(gpu: &Arc<Gpu>, id: StreamId, owner: Option<Owner>) -> Arc<Self> {
        let (counters, workspace) = Default::default();
        Arc::new(Self { gpu: Arc::clone(gpu), id, owner, counters, workspace })
    }

    /// The driver's name for it.
    pub fn handle(&self) -> usize {
        self.id.0
    }

    /// What it was borrowed from, if it was.
    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }

    /// The GPU that it is on.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Waits for all that is queued.
    pub fn synchronize(&self) -> Result {
        // SAFETY: the stream is live.
        unsafe { self.gpu.driver.synchronize(self.id) }
    }

    /// Holds back its later work until all that is now queued on `other` has finished.
    pub(super) fn wait_for(&self, other: &Self) -> Result {
        // SAFETY: both streams are live, and they share a buffer, so they share a driver.
        unsafe { self.gpu.driver.wait(self.id, other.id) }
    }

    /// What the emulator counted in the last launch, if that ran a kernel to its end.
    pub fn counters(&self) -> Option<Counters> {
        lock(&self.counters).clone()
    }

    pub(super) fn note_counters(&self, counters: Option<Counters>) {
        *lock(&self.counters) = counters;
    }

    /// Queues a launch. If it has arrays of the host or prints, this also waits for it.
    ///
    /// # Safety
    ///
    /// The launch must have passed the kernel's checks and the schedule's guards. Its tensors must
    /// be borrowed, the outputs exclusively, and lie on the host or in this GPU's memory as
    /// `operands` says.
    pub unsafe fn run(self: &Arc<Self>, job: &Job<'_>) -> Result {
        self.note_counters(None);
        self.check_capture(job)?;
        let mut args = job.launch.args.to_vec();
        let mut staged = Vec::new();
        for (arg, operand) in args.iter_mut().zip(job.operands) {
            let Arg::Tensor(tensor) = arg else { continue };
            if tensor.is_empty() {
                tensor.address = 0;
            } else if operand.is_on_host {
                // SAFETY: the caller's promise.
                let copy = unsafe { Staged::upload(self, *tensor) }?;
                *tensor = copy.on_device();
                staged.push((copy, operand.is_output));
            } else {
                self.gpu.ordering.acquire(self, tensor.address, operand.is_output)?;
            }
        }
        self.with_workspace(job.scheduled, &Launch { args: &args, ..*job.launch }, |launch| {
            // SAFETY: only addresses and strides have changed, to those of copies that outlive the
            // work, and the launch has gained the workspace that its schedule expects.
            unsafe { self.launch(&Job { launch, ..*job }) }
        })?;
        for (copy, _) in staged.iter().filter(|(_, is_output)| *is_output) {
            // SAFETY: the caller's promise.
            unsafe { copy.download() }?;
        }
        Ok(())
    }

    /// Whether its work goes into a CUDA graph. Only a borrowed stream's can.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        Ok(self.owner.is_some() && unsafe { self.gpu.driver.is_capturing(self.id) }?)
    }

    /// Refuses work for this `reason` while a CUDA graph is captured, before it spoils the graph.
    pub(super) fn refuse_capture(&self, reason: &str) -> Result {
        match self.is_capturing()? {
            true => {
                Err(DeviceError::Unusable(format!("a CUDA graph cannot capture it, as {reason}")))
            }
            false => Ok(()),
        }
    }

    fn check_capture(&self, job: &Job<'_>) -> Result {
        if !self.is_capturing()? {
            return Ok(());
        }
        let kernel = &job.scheduled.kernel;
        let params = kernel.signature.params.iter().map(|(_, param)| &param.name);
        for ((name, arg), operand) in params.zip(job.launch.args).zip(job.operands) {
            let Some(tensor) = arg.tensor() else { continue };
            if operand.is_on_host {
                return self.refuse_capture(&format!("`{name}` is an array of the host"));
            } else if self.gpu.ordering.knows(tensor.address) {
                return self
                    .refuse_capture(&format!("it might outlive `{name}`, a `DeviceTensor`"));
            }
        }
        if kernel.prints() { self.refuse_capture("the kernel prints") } else { Ok(()) }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), with every tensor on the device.
    unsafe fn launch(self: &Arc<Self>, job: &Job<'_>) -> Result {
        let Gpu { driver, kernels, .. } = &*self.gpu;
        let lowered = kernels.lower(job.definition, job.scheduled)?;
        let loadable =
            lowered.entry_for(job.definition, job.launch, || self.gpu.compiler().is_ok());
        let entry = &loadable.entry;
        let Some(mut blocks) = entry.grid(job.launch) else { return Ok(()) };
        let function = self.gpu.function(job, &loadable)?;

        let log = lowered.code.prints().map(|formats| PrintLog::new(self, formats)).transpose()?;
        let arguments = entry.arguments(job.launch, log.as_ref().map_or(0, PrintLog::address));
        let (threads, shared_bytes) = (entry.threads(), entry.shared_bytes());
        if entry.is_persistent() {
            blocks[0] = blocks[0].min(self.gpu.resident_blocks(threads, function, shared_bytes));
        }
        let grid = Grid { blocks, threads, shared_bytes, budget: job.budget, interleaving: None };
        // SAFETY: the entry gave this grid and these arguments, for a launch that passed its checks.
        let counted = unsafe { driver.launch(self.id, function.id, &grid, &arguments) };

        // The emulator's memory outlives a hazard, and what was printed may explain it.
        let printed = log.map_or(Ok(()), |log| log.print(job.print));
        self.note_counters(counted?);
        printed
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        // Its work must end before the GPU unloads the kernels.
        drop(self.synchronize());
        lock(&self.workspace).release(self);
        // SAFETY: the stream is live, and nothing uses it after this.
        unsafe { self.gpu.driver.destroy_stream(self.id) };
    }
}
