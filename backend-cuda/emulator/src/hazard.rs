//! A hazard is something that a kernel did wrong, such as a race or a read of unwritten memory. Its
//! report says which thread and instruction were at fault.

use std::fmt;

use crate::types::Space;

/// The kinds of fault that stop a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum HazardKind {
    /// Two threads touch the same bytes, one of them writes, and nothing orders them.
    Race,
    /// Memory or a register is touched while an async copy or a `wgmma` still owns it.
    MissingWait,
    /// `wgmma` or a bulk copy reads what ordinary accesses wrote, or overwrites what they touched,
    /// with no `fence.proxy.async` between.
    MissingProxyFence,
    /// `wgmma` uses registers that were written with no `wgmma.fence` between.
    MissingWgmmaFence,
    /// A read of memory that nothing wrote.
    UnwrittenRead,
    /// An access outside every allocation, or a write to read-only memory.
    OutOfBounds,
    /// An address that is not a multiple of what the instruction needs.
    Misaligned,
    /// Only some threads of a warp reach a barrier, or an instruction that needs them all.
    DivergentBarrier,
    /// Every thread that is left waits for something that cannot happen.
    Deadlock,
    /// An operand's value is one that the ISA leaves undefined.
    InvalidOperand,
    /// The kernel ran `trap` or failed an assertion.
    Trap,
}

impl fmt::Display for HazardKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            HazardKind::Race => "race",
            HazardKind::MissingWait => "missing wait",
            HazardKind::MissingProxyFence => "missing proxy fence",
            HazardKind::MissingWgmmaFence => "missing wgmma fence",
            HazardKind::UnwrittenRead => "read of unwritten memory",
            HazardKind::OutOfBounds => "out-of-bounds access",
            HazardKind::Misaligned => "misaligned access",
            HazardKind::DivergentBarrier => "divergent barrier",
            HazardKind::Deadlock => "deadlock",
            HazardKind::InvalidOperand => "invalid operand",
            HazardKind::Trap => "trap",
        })
    }
}

/// A line of the program that the PTX was compiled from, as `.loc` and `.file` give it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SourceLine {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// An instruction, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Location {
    /// The line of the PTX, from 1.
    pub ptx_line: u32,
    /// The opcode with its modifiers: `ld.shared.v4.b32`.
    pub opcode: String,
    /// The source line, if the PTX has line information.
    pub source: Option<SourceLine>,
    /// The line of the kernel itself, if `source` is in a function that was inlined.
    pub inlined_at: Option<SourceLine>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`, PTX line {}", self.opcode, self.ptx_line)?;
        match (&self.source, &self.inlined_at) {
            (Some(source), Some(caller)) => write!(f, " ({source}, inlined at {caller})"),
            (Some(source), None) => write!(f, " ({source})"),
            _ => Ok(()),
        }
    }
}

/// A thread at an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Site {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
    /// The instruction.
    pub location: Location,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {:?} of block {:?} at {}", self.thread, self.block, self.location)
    }
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Address {
    /// Which memory.
    pub space: Space,
    /// The address within that space, as the kernel sees it.
    pub address: u64,
}

/// The fault that stopped a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Hazard {
    /// What kind of fault it is.
    pub kind: HazardKind,
    /// What happened, in a sentence.
    pub message: String,
    /// The memory involved, if any.
    pub address: Option<Address>,
    /// The thread that met the fault.
    pub site: Site,
    /// The earlier access of a race, or the other threads of a deadlock or a divergent barrier.
    pub others: Vec<Site>,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if let Some(Address { space, address }) = self.address {
            write!(f, " at {space} address {address:#x}")?;
        }
        write!(f, ": {}\n  --> {}", self.message, self.site)?;
        self.others.iter().try_for_each(|other| write!(f, "\n  and {other}"))
    }
}

impl std::error::Error for Hazard {}
