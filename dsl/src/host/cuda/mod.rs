//! `Cuda` is the device that runs kernels on an NVIDIA GPU, which may be real or emulated.

mod borrowed;
#[cfg(feature = "cudarc")]
mod cudarc;
mod fused;
mod reports;
mod runtime;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tilewright_cuda::device::{Card, Counters, DEFAULT_BUDGET, Gpu, Stream};
use tilewright_cuda::precompiled::Precompiled;

use self::reports::failure;
use super::Program;
use super::memory::Home;
use crate::{Error, Target};

/// An NVIDIA GPU, or an emulation of one that runs the same PTX and finds its races.
///
/// Unless a build script has precompiled it, a kernel is compiled by NVRTC at its first launch, and
/// kept in memory and on disk. A launch on
/// [`DeviceTensor`](crate::DeviceTensor)s is queued on a stream and returns at once. One with
/// arrays of the host copies them in and out, and waits. A clone uses the same stream.
///
/// ```
/// use tilewright::ndarray::array;
/// use tilewright::prelude::*;
///
/// #[kernel]
/// fn double(x: &mut Tensor<f32, N>) {
///     for n in blocks(tiles(N)) {
///         x.store(n, x.load(n) * 2.0);
///     }
/// }
///
/// let gpu = Cuda::new(0).or_else(|_| Cuda::emulated(Target::A100))?;
/// let mut x = gpu.upload(&array![1.0, 2.0, 3.0])?;
/// double(&gpu, &mut x)?;
/// assert_eq!(x.download()?, array![2.0, 4.0, 6.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Cuda {
    stream: Arc<Stream>,
    home: Home,
    /// Of its views of other libraries' memory, whose uses only this stream keeps in order.
    guests: Home,
    budget: u64,
}

impl Cuda {
    /// A new stream on the GPU with this number, from 0. Every `Cuda` on one GPU shares its tensors
    /// and its compiled kernels.
    ///
    /// # Errors
    ///
    /// If the driver or the GPU is missing. The message says what to do.
    pub fn new(ordinal: usize) -> Result<Self, Error> {
        static OPEN: Mutex<BTreeMap<usize, (Weak<Gpu>, Home)>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let known = open.get(&ordinal).and_then(|(gpu, home)| Some((gpu.upgrade()?, home.clone())));
        let (gpu, home) = match known {
            Some(known) => known,
            None => (Gpu::open(ordinal).map_err(failure)?, Home::new(format!("Cuda({ordinal})"))),
        };
        open.insert(ordinal, (Arc::downgrade(&gpu), home.clone()));
        Self::on(&gpu, home)
    }

    /// A new emulated GPU, which needs no driver. A launch that races, strays out of bounds or
    /// lacks a wait gives [`Error::Fault`], with the line of Rust.
    ///
    /// # Errors
    ///
    /// If `target` is no GPU.
    pub fn emulated(target: Target) -> Result<Self, Error> {
        let home = Home::new(format!("Cuda(emulated {})", target.name()));
        Self::on(&Gpu::emulated(target).map_err(failure)?, home)
    }

    fn on(gpu: &Arc<Gpu>, home: Home) -> Result<Self, Error> {
        Ok(Self::with_stream(Stream::new(gpu).map_err(failure)?, home))
    }

    fn with_stream(stream: Arc<Stream>, home: Home) -> Self {
        let guests = Home::new(format!("{} with another stream", home.name));
        Self { stream, home, guests, budget: DEFAULT_BUDGET }
    }

    /// The same GPU with a stream of its own, whose launches may run beside this one's. Launches
    /// that share a tensor, where either writes it, still run in the order of the calls.
    ///
    /// # Errors
    ///
    /// If the GPU has failed.
    pub fn new_stream(&self) -> Result<Self, Error> {
        Ok(Self::on(self.stream.gpu(), self.home.clone())?.with_instruction_budget(self.budget))
    }

    /// Makes the emulator stop any launch after this many warp instructions, not 200 million. A
    /// real GPU ignores it.
    #[must_use]
    pub fn with_instruction_budget(self, budget: u64) -> Self {
        Self { budget, ..self }
    }

    /// Waits for all that is queued on this stream.
    ///
    /// # Errors
    ///
    /// If any of it failed.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize().map_err(failure)
    }

    /// What the emulator counted in this stream's last launch. `None` on a real GPU, and if that
    /// launch failed or had no blocks.
    #[must_use]
    pub fn counters(&self) -> Option<Counters> {
        self.stream.counters()
    }

    /// The GPU's name and sizes.
    #[must_use]
    pub fn card(&self) -> &Card {
        self.stream.gpu().card()
    }

    /// The major and minor version of the NVRTC that compiles for it.
    ///
    /// # Errors
    ///
    /// If none suits the card and its driver, so that only precompiled kernels run. The message says
    /// what to install.
    pub fn nvrtc_version(&self) -> Result<(u32, u32), Error> {
        self.stream.gpu().compiler().map(|nvrtc| nvrtc.version()).map_err(failure)
    }

    /// For `best_device`. A GPU that is passed over is easy to miss, so this says why, once for each
    /// kernel.
    pub(super) fn can_run(&self, program: &Program) -> bool {
        static TOLD: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
        let (definition, precompiled) = (program.definition(), Precompiled(program.precompiled));
        let Err(reason) = self.stream.gpu().check_can_run(definition, precompiled) else {
            return true;
        };
        let key = std::ptr::from_ref(program).addr();
        if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            let (name, card, reason) = (&definition.name, &self.card().name, reason.to_string());
            let reason = reason.lines().next().unwrap_or_default();
            let told = format!("`{name}` takes the CPU, as {card} cannot run it: {reason}");
            _ = writeln!(io::stderr(), "tilewright: {told}");
        }
        false
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.home.name)
    }
}
