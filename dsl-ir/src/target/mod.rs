//! The machines that kernels are scheduled for.

mod built_in;
mod chip;
#[cfg(feature = "target-files")]
mod file;
#[cfg(feature = "target-files")]
mod keys;
mod kind;
mod occupancy;

use std::fmt;
use std::hash::{Hash, Hasher};

pub use chip::Chip;
#[cfg(feature = "target-files")]
pub use file::TargetError;
pub use kind::MachineKind;
pub use occupancy::{WARP, register_limit};

use crate::{DType, ScheduleTarget};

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
    /// An NVIDIA GPU.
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

/// The limits of an NVIDIA GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpu {
    /// The compute capability, such as 80 for `sm_80`.
    pub architecture: u32,
    /// Streaming multiprocessors.
    pub sms: u32,
    /// Bytes of shared memory on each.
    pub shared_per_sm: u64,
    /// Bytes of shared memory that one block may opt in to.
    pub shared_per_block: u64,
    /// Resident threads on each multiprocessor.
    pub threads_per_sm: u32,
    /// Resident blocks on each multiprocessor.
    pub blocks_per_sm: u32,
}

/// The positions that one matrix instruction sums, if `architecture` has one for `dtype`. That for
/// `f32` rounds its operands to TF32.
pub fn matrix_depth(dtype: DType, architecture: u32) -> Option<u32> {
    match (dtype, architecture) {
        (DType::F16 | DType::BF16, 80..) => Some(16),
        (DType::F16, 75..) | (DType::F32, 80..) => Some(8),
        (DType::I8, 80..) => Some(32),
        _ => None,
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
            MachineKind::Gpu => Machine::Gpu(Gpu {
                architecture: chip.architecture as u32,
                sms: chip.cores as u32,
                shared_per_sm: chip.scratchpad.kib * KIB,
                shared_per_block: chip.scratchpad.block_kib * KIB,
                threads_per_sm: chip.threads_per_core as u32,
                blocks_per_sm: chip.blocks_per_core as u32,
            }),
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
        self.gpu().iter().try_for_each(|gpu| write!(f, " (sm_{})", gpu.architecture))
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
