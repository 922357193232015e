//! `Cpu` is the device that runs kernels on this machine's processor.

use std::fmt;
use std::num::NonZero;
use std::ops::Range;
use std::sync::LazyLock;

use tilewright_cpu::runtime::{Code, InstructionSet, NoRoom, run_graph};
use tilewright_ir::{Division, Piece};

use super::device::{Device, Fused, Runtime, Sealed};
use super::graph::Task;
use super::host_memory::HostAllocation;
use super::memory::{Allocation, Home};
use super::program::Call;
use crate::{Error, Target};

/// More threads than any machine has cores.
const MOST_THREADS: usize = 1024;

/// Runs the Rust that `#[kernel]` generated, with vector instructions and on all cores.
///
/// It is cheap to make and to copy. All `Cpu`s share one pool of threads, and each other's tensors.
#[derive(Clone, Copy)]
pub struct Cpu {
    threads: usize,
    instruction_set: InstructionSet,
}

impl Cpu {
    /// Uses every core that this process may, and the widest vectors that they have.
    #[must_use]
    pub fn new() -> Self {
        // Asking the system reads files, which takes longer than a small launch.
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        Self { threads: *CORES, instruction_set: InstructionSet::best() }
    }

    /// Uses up to `threads` threads, the caller's among them. The count is kept from 1 to 1024.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, MOST_THREADS), ..self }
    }

    /// Uses no instructions above `highest`, nor any that the processor lacks.
    #[must_use]
    pub fn with_instruction_set(self, highest: InstructionSet) -> Self {
        Self { instruction_set: highest.min(InstructionSet::best()), ..self }
    }

    /// The most threads that a launch uses.
    #[must_use]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The vector instructions that a launch uses.
    #[must_use]
    pub fn instruction_set(&self) -> InstructionSet {
        self.instruction_set
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cpu({}, threads = {})", self.instruction_set, self.threads)
    }
}

impl Device for Cpu {}

impl Sealed for Cpu {
    fn runtime(&self) -> &dyn Runtime {
        self
    }
}

impl Runtime for Cpu {
    fn schedule_target(&self) -> Target {
        Target::CPU
    }

    fn home(&self) -> &Home {
        static HOME: Home = Home::CPU;
        &HOME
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
        // SAFETY: a `Call` has passed its checks and borrows its tensors, which are in the host's
        // memory. The code is for its variant and its guards.
        unsafe { call.cpu_code().run(&call.launch, self.threads, self.instruction_set) }
            .map_err(out_of_memory)
    }

    fn division(&self, task: &Task) -> Division {
        task.call().cpu_code().division(&task.launch(), self.threads)
    }

    fn fuse(&self, tasks: &[Task], _: &[Piece]) -> Result<Box<dyn Fused>, Error> {
        let codes = tasks.iter().map(|task| task.call().cpu_code()).collect();
        Ok(Box::new(OnCpu { cpu: *self, codes }))
    }
}

fn out_of_memory(lack: NoRoom) -> Error {
    Error::OutOfMemory { message: lack.to_string() }
}

/// A graph, with the code of each of its calls.
struct OnCpu {
    cpu: Cpu,
    codes: Vec<&'static Code>,
}

impl Fused for OnCpu {
    unsafe fn run(&mut self, tasks: &[Task], pieces: &[Piece]) -> Result<(), Error> {
        let launch = |place: usize| (self.codes[place], tasks[place].launch());
        // SAFETY: the caller's promise. Each code is for its task's variant and guards.
        unsafe { run_graph(pieces, &launch, self.cpu.threads, self.cpu.instruction_set) }
            .map_err(out_of_memory)
    }
}
