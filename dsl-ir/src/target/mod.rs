//! The machines that kernels are scheduled for.

mod built_in;
mod chip;
#[cfg(feature = "target-files")]
mod file;
mod gpu;
#[cfg(feature = "target-files")]
mod keys;
mod kind;
mod nvidia;

use std::fmt;
use std::hash::{Hash, Hasher};

pub use chip::Chip;
#[cfg(feature = "target-files")]
pub use file::TargetError;
pub use gpu::{Fragments, Gpu, MatrixInstruction, Spread};
pub use kind::MachineKind;

use crate::ScheduleTarget;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// A machine that a kernel can be scheduled, explained and simulated for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    name: &'static str,
    chip: &'static Chip,
}

/// The kind of a [`Target`], with its limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Machine {
    /// Cores with vector registers and caches.
    Cpu,
    /// A GPU.
    Gpu(Gpu),
    /// A NeuronCore, or a chip like it: engines around a partitioned scratchpad.
    Trainium,
}

impl MachineKind {
    /// The kind of `machine`.
    pub fn of(machine: Machine) -> Self {
        match machine {
            Machine::Cpu => Self::Cpu,
            Machine::Gpu(_) => Self::Gpu,
            Machine::Trainium => Self::Trainium,
        }
    }
}

impl Target {
    /// The processor that the program runs on.
    pub const CPU: Self = Self { name: "cpu", chip: &built_in::CPU };
    /// GeForce GTX 1080, `sm_61`.
    pub const GTX_1080: Self = Self { name: "gtx_1080", chip: &built_in::GTX_1080 };
    /// T4, `sm_75`.
    pub const T4: Self = Self { name: "t4", chip: &built_in::T4 };
    /// A100, `sm_80`.
    pub const A100: Self = Self { name: "a100", chip: &built_in::A100 };
    /// GeForce RTX 3090, `sm_86`.
    pub const RTX_3090: Self = Self { name: "rtx_3090", chip: &built_in::RTX_3090 };
    /// GeForce RTX 4090, `sm_89`.
    pub const RTX_4090: Self = Self { name: "rtx_4090", chip: &built_in::RTX_4090 };
    /// H100, `sm_90`.
    pub const H100: Self = Self { name: "h100", chip: &built_in::H100 };
    /// GeForce RTX 5090, `sm_120`.
    pub const RTX_5090: Self = Self { name: "rtx_5090", chip: &built_in::RTX_5090 };
    /// A model of one NeuronCore of AWS Trainium. No code is generated for it.
    pub const TRAINIUM: Self = Self { name: "trainium", chip: &built_in::TRAINIUM };

    /// Every built-in target; GPUs come in order of architecture.
    pub const ALL: &[Self] = &[
        Self::CPU,
        Self::GTX_1080,
        Self::T4,
        Self::A100,
        Self::RTX_3090,
        Self::RTX_4090,
        Self::H100,
        Self::RTX_5090,
        Self::TRAINIUM,
    ];

    /// The name that the command line and `target = "name"` use, such as `a100`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The built-in target called `name`, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name.eq_ignore_ascii_case(name))
    }

    /// The built-in target with this name, or with this architecture, such as `sm_80`.
    #[doc(hidden)]
    pub fn from_name_or_architecture(name: &str) -> Option<Self> {
        let architecture = name.strip_prefix("sm_").and_then(|digits| digits.parse().ok());
        Self::from_name(name).or_else(|| Self::of_architecture(architecture?))
    }

    /// The built-in GPU of exactly this architecture.
    #[doc(hidden)]
    pub fn of_architecture(architecture: u32) -> Option<Self> {
        let matches =
            |target: &Self| target.gpu().is_some_and(|gpu| gpu.architecture == architecture);
        Self::ALL.iter().copied().find(matches)
    }

    /// All of its figures.
    #[doc(hidden)]
    pub fn chip(&self) -> &'static Chip {
        self.chip
    }

    /// Its kind, with its limits.
    #[doc(hidden)]
    pub fn machine(&self) -> Machine {
        let chip = self.chip;
        match chip.kind {
            MachineKind::Cpu => Machine::Cpu,
            MachineKind::Trainium => Machine::Trainium,
            MachineKind::Gpu => Machine::Gpu(chip.gpu()),
        }
    }

    /// Its limits, if it is a GPU.
    #[doc(hidden)]
    pub fn gpu(&self) -> Option<Gpu> {
        match self.machine() {
            Machine::Gpu(gpu) => Some(gpu),
            _ => None,
        }
    }

    /// Its compute capability, if it is an NVIDIA GPU.
    #[doc(hidden)]
    pub fn architecture(&self) -> Option<u32> {
        Some(self.chip.architecture as u32).filter(|&number| number > 0)
    }

    /// How a schedule names the earliest built-in GPU that `can` do something, for a message.
    #[doc(hidden)]
    pub fn earliest(can: impl Fn(&Gpu) -> bool) -> Option<ScheduleTarget> {
        Self::ALL.iter().find(|target| target.gpu().is_some_and(|gpu| can(&gpu))).map(Self::family)
    }

    /// How a schedule names it: `sm_80` and so on, or by its name if it is a user's own.
    #[doc(hidden)]
    pub fn family(&self) -> ScheduleTarget {
        match self.machine() {
            _ if Self::from_name(self.name).is_none() => ScheduleTarget::Named(self.name.into()),
            Machine::Cpu => ScheduleTarget::Cpu,
            Machine::Gpu(gpu) => ScheduleTarget::Sm(gpu.architecture),
            Machine::Trainium => ScheduleTarget::Trainium,
        }
    }

    /// What its scratchpad is called, and the bytes of it that one block may stage into.
    #[doc(hidden)]
    pub fn scratchpad(&self) -> (&'static str, u64) {
        match self.machine() {
            // More than any core's private caches, beyond which a packed copy only costs.
            Machine::Cpu => ("cache", 8 * MIB),
            Machine::Gpu(gpu) => ("shared memory", gpu.shared_per_block),
            Machine::Trainium => ("scratchpad", self.chip.scratchpad.kib * KIB),
        }
    }

    /// What holds a computed tile, and the most bytes that one such tile may have.
    pub fn tile_room(&self) -> (&'static str, u64) {
        match self.machine() {
            Machine::Cpu => ("working memory", 64 * MIB),
            Machine::Gpu(_) => ("registers", 65_536 * 4),
            Machine::Trainium => self.scratchpad(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.architecture().iter().try_for_each(|number| write!(f, " (sm_{number})"))
    }
}

impl Hash for Target {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.name).finish()
    }
}
