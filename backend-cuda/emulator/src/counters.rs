//! The emulator counts what a launch does, such as its instructions and its memory traffic. Tests
//! use the counts where a real card would be timed.

use std::collections::BTreeMap;
use std::fmt;

use crate::hazard::Location;
use crate::types::lanes;

/// The classes that warp instructions are counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum InstructionKind {
    /// `mov`, `cvta`, and reads of parameters.
    Move,
    /// Integer arithmetic, logic, comparisons and selection.
    Integer,
    /// Floating-point arithmetic and comparisons.
    Float,
    /// Division, roots and transcendental functions of floats.
    Special,
    /// `cvt`.
    Convert,
    /// `mma` and `wgmma`.
    Matrix,
    /// Loads from global or constant memory, or through a generic address.
    GlobalLoad,
    /// Stores to global memory, or through a generic address.
    GlobalStore,
    /// Loads from shared memory, `ldmatrix` included.
    SharedLoad,
    /// Stores to shared memory, `stmatrix` included.
    SharedStore,
    /// Loads and stores of local memory.
    Local,
    /// `atom` and `red`.
    Atomic,
    /// `cp.async`, bulk and tensor copies.
    AsyncCopy,
    /// Shuffles, votes and other exchanges within a warp.
    Shuffle,
    /// Block barriers.
    Barrier,
    /// Fences, commits, waits, `mbarrier` operations and warp barriers.
    Sync,
    /// Branches, calls, returns and hints.
    Control,
}

/// Memory traffic, of one instruction or of a whole launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes read from global memory. Threads of one request that share bytes count them once.
    pub global_bytes_read: u64,
    /// Bytes written to global memory, atomics included, counted in the same way.
    pub global_bytes_written: u64,
    /// The 32-byte sectors that each request touched, summed over requests.
    pub sectors_moved: u64,
    /// The sectors that each request's bytes would fill if they were contiguous and aligned.
    pub sectors_needed: u64,
    /// The passes through the shared-memory banks that threads' accesses took.
    pub shared_wavefronts: u64,
    /// Those of the passes that were only needed because different words share a bank.
    pub bank_conflicts: u64,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Traffic) {
        self.global_bytes_read += other.global_bytes_read;
        self.global_bytes_written += other.global_bytes_written;
        self.sectors_moved += other.sectors_moved;
        self.sectors_needed += other.sectors_needed;
        self.shared_wavefronts += other.shared_wavefronts;
        self.bank_conflicts += other.bank_conflicts;
    }
}

impl Traffic {
    /// Counts one request to global memory, given as address and size of each piece.
    pub(crate) fn count_global(&mut self, pieces: &mut [(u64, u64)], writes: bool) {
        if !pieces.is_sorted() {
            pieces.sort_unstable();
        }
        let (mut bytes, mut covered) = (0, 0u64);
        for &(address, size) in pieces.iter() {
            let end = address + size;
            if end > covered {
                bytes += end - address.max(covered);
                self.sectors_moved += end.div_ceil(32) - (address / 32).max(covered.div_ceil(32));
                covered = end;
            }
        }
        self.sectors_needed += bytes.div_ceil(32);
        match writes {
            true => self.global_bytes_written += bytes,
            false => self.global_bytes_read += bytes,
        }
    }

    /// Counts one warp's access to shared memory. The banks serve 128 bytes a pass, so accesses
    /// of 8 bytes go by half-warps and those of 16 by quarters.
    pub(crate) fn count_shared(&mut self, addresses: &[u64; 32], mask: u32, size: u64) {
        let unit_shift = size.clamp(4, 16).trailing_zeros();
        let phase_lanes = 128 >> unit_shift;
        for first in (0..32).step_by(phase_lanes) {
            let phase = mask & (u32::MAX >> (32 - phase_lanes)) << first;
            let (mut latest, mut depth) = ([u64::MAX; 32], [0; 32]);
            for lane in lanes(phase) {
                let unit = addresses[lane] >> unit_shift;
                let bank = unit as usize & (phase_lanes - 1);
                let same_unit = |other: usize| addresses[other] >> unit_shift == unit;
                let earlier = phase & ((1 << lane) - 1);
                if depth[bank] == 0 || (latest[bank] != unit && !lanes(earlier).any(same_unit)) {
                    depth[bank] += 1;
                    latest[bank] = unit;
                }
            }
            let passes: u8 = depth.into_iter().max().unwrap_or(0);
            self.shared_wavefronts += u64::from(passes);
            self.bank_conflicts += u64::from(passes.saturating_sub(1));
        }
    }
}

/// The counts of one instruction of the PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LineCounters {
    /// The instruction.
    pub location: Location,
    /// Its class.
    pub kind: InstructionKind,
    /// How often a warp issued it, even with its predicate false.
    pub executed: u64,
    /// What it moved.
    pub traffic: Traffic,
}

/// The counts of a launch. They display as a table.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Counters {
    /// Warp instructions issued.
    pub instructions: u64,
    /// The same, by class. A class that never ran is absent.
    pub by_kind: BTreeMap<InstructionKind, u64>,
    /// Block barriers completed: one for each `__syncthreads()` of each block.
    pub barriers: u64,
    /// All memory traffic.
    pub traffic: Traffic,
    /// Each instruction that ran, in the order of the PTX.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub lines: Vec<LineCounters>,
}

impl Counters {
    pub(crate) fn new(mut lines: Vec<LineCounters>, barriers: u64) -> Counters {
        lines.sort_by_key(|line| line.location.ptx_line);
        let mut counters = Counters { barriers, ..Counters::default() };
        for line in &lines {
            counters.instructions += line.executed;
            *counters.by_kind.entry(line.kind).or_default() += line.executed;
            counters.traffic += line.traffic;
        }
        Counters { lines, ..counters }
    }

    /// The warp instructions of one class.
    pub fn of_kind(&self, kind: InstructionKind) -> u64 {
        self.by_kind.get(&kind).copied().unwrap_or(0)
    }

    /// The warp instructions whose opcode starts with `prefix`, such as `"mma.sync"`.
    pub fn of_opcode(&self, prefix: &str) -> u64 {
        let matching = self.lines.iter().filter(|line| line.location.opcode.starts_with(prefix));
        matching.map(|line| line.executed).sum()
    }
}

/// Without the `lines`, of which there are thousands.
impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Counters").field("instructions", &self.instructions))
            .field("by_kind", &self.by_kind)
            .field("barriers", &self.barriers)
            .field("traffic", &self.traffic)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "warp instructions     {:>12}", self.instructions)?;
        for (kind, count) in &self.by_kind {
            writeln!(f, "  {:<20}{count:>12}", format!("{kind:?}"))?;
        }
        let traffic = &self.traffic;
        writeln!(f, "global bytes read     {:>12}", traffic.global_bytes_read)?;
        writeln!(f, "global bytes written  {:>12}", traffic.global_bytes_written)?;
        writeln!(f, "global sectors moved  {:>12}", traffic.sectors_moved)?;
        writeln!(f, "global sectors needed {:>12}", traffic.sectors_needed)?;
        writeln!(f, "shared wavefronts     {:>12}", traffic.shared_wavefronts)?;
        writeln!(f, "bank conflicts        {:>12}", traffic.bank_conflicts)?;
        write!(f, "barriers              {:>12}", self.barriers)
    }
}
