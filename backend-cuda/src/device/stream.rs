//! A queue of launches and copies.

use std::sync::{Arc, Mutex};

use tilewright_ir::{Arg, Definition, Launch, Scheduled};

use super::driver::{Grid, StreamId};
use super::print_log::{PrintLog, Printer};
use super::staging::Staged;
use super::workspace::Kept;
use super::{Counters, Gpu, Result, lock};

/// Runs its work in order, and beside that of the GPU's other streams.
pub struct Stream {
    gpu: Arc<Gpu>,
    pub(super) id: StreamId,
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
        let id = gpu.driver.create_stream()?;
        Ok(Arc::new(Self {
            gpu: Arc::clone(gpu),
            id,
            counters: Mutex::default(),
            workspace: Mutex::default(),
        }))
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

    /// # Safety
    ///
    /// As for [`run`](Self::run), with every tensor on the device.
    unsafe fn launch(self: &Arc<Self>, job: &Job<'_>) -> Result {
        let Gpu { driver, card, kernels, .. } = &*self.gpu;
        let lowered = kernels.lower(job.definition, job.scheduled)?;
        let loadable = lowered.entry_for(job.definition, job.launch);
        let entry = &loadable.entry;
        let Some(mut blocks) = entry.grid(job.launch) else { return Ok(()) };
        let function = kernels.function(&**driver, card.architecture, &loadable)?;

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
        // Its work must end before the GPU unloads the kernels.
        drop(self.synchronize());
        lock(&self.workspace).release(self);
        // SAFETY: the stream is live, and nothing uses it after this.
        unsafe { self.gpu.driver.destroy_stream(self.id) };
    }
}
