//! Queues one launch on a stream. The host's arrays are copied to the device and back around it,
//! and it waits for other streams' work on the same buffers.

use std::sync::Arc;

use tilewright_ir::{Arg, Definition, Launch};
use tilewright_schedule::Scheduled;

use super::driver::Grid;
use super::print_log::{PrintLog, Printer};
use super::staging::Staged;
use super::{Gpu, Result, Stream};
use crate::precompiled::Precompiled;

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
                self.acquire(tensor.address, operand.is_output)?;
            }
        }
        let (queue, is_borrowed) = (self.queue(), self.owner().is_some());
        self.workspace.with(
            queue,
            is_borrowed,
            job.scheduled,
            &Launch { args: &args, ..*job.launch },
            |launch| {
                // SAFETY: only addresses and strides have changed, to those of copies that outlive the
                // work, and the launch has gained the workspace that its schedule expects.
                unsafe { self.launch(&Job { launch, ..*job }) }
            },
        )?;
        for (copy, _) in staged.iter().filter(|(_, is_output)| *is_output) {
            // SAFETY: the caller's promise.
            unsafe { copy.download() }?;
        }
        Ok(())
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
            } else if self.gpu().ordering.knows(tensor.address) {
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
        let Gpu { driver, kernels, .. } = &**self.gpu();
        let lowered = kernels.lower(job.scheduled)?;
        let loadable = lowered.entry_for(job.definition, job.precompiled, job.launch, || {
            self.gpu().compiler().is_ok()
        })?;
        let entry = &loadable.entry;
        let Some(mut blocks) = entry.grid(job.launch) else { return Ok(()) };
        let function = self.gpu().function(job, &loadable)?;

        let log = PrintLog::for_entry(self, entry)?;
        let arguments = entry.arguments(job.launch, log.as_ref().map_or(0, PrintLog::address));
        let (threads, shared_bytes) = (entry.threads(), entry.shared_bytes());
        if entry.function.is_persistent {
            blocks[0] = blocks[0].min(self.gpu().resident_blocks(threads, function, shared_bytes));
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
