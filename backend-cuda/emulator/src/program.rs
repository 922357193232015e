//! A kernel in decoded form: what the decoder makes and the executor runs.

use std::ops::Range;

use crate::counters::InstructionKind;
use crate::hazard::Location;
use crate::tensor_map::MapField;
use crate::types::{Lanes, Scope, Space, Type};

/// An index into a warp's register file. Constants and addresses of variables have slots too, so
/// that every operand is read in the same way.
pub(crate) type Slot = usize;

/// Takes the results that an instruction throws away.
pub(crate) const SINK: Slot = 0;

#[derive(Default)]
pub(crate) struct Program {
    pub code: Vec<Instruction>,
    /// Of each instruction: where it came from, and its class.
    pub origins: Vec<(Location, InstructionKind)>,
    /// Of each instruction: its place in the order in which divergent threads take their turns.
    pub ranks: Vec<u32>,
    /// The kernel itself comes first.
    pub functions: Vec<Function>,
    pub slots: usize,
    pub presets: Vec<(Slot, Preset)>,
    /// As a GPU would count them, without the guards.
    pub static_shared_bytes: u64,
    /// The offsets after each static shared variable that are left empty, to catch an overflow.
    pub shared_guards: Vec<Range<u64>>,
    /// Where dynamic shared memory starts, from the start of shared memory.
    pub dynamic_shared_offset: u64,
    pub uses_wgmma: bool,
}

impl Program {
    /// The offset of the end of the static shared variables and their guards.
    pub fn static_shared_end(&self) -> u64 {
        self.shared_guards.last().map_or(0, |guard| guard.end)
    }

    /// Whether a function returns this register, which no instruction then needs to read.
    pub fn returns(&self, slot: Slot) -> bool {
        let mut results = self.functions.iter().flat_map(|function| &function.results);
        results.any(|place| matches!(*place, Place::Register(result) if result == slot))
    }
}

#[derive(Default)]
pub(crate) struct Function {
    /// Its index among the module's functions, which is what a pointer to it holds.
    pub id: usize,
    pub start: usize,
    pub frame_bytes: u64,
    /// Holds the local address of the frame.
    pub frame: Slot,
    /// Its registers, which a recursive call must save.
    pub registers: Vec<Slot>,
    pub params: Vec<Place>,
    pub results: Vec<Place>,
}

/// Where an argument or a result of a call is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Register(Slot),
    Frame { frame: Slot, offset: u64, bytes: u64 },
}

/// What a slot holds when a warp starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Preset {
    Value(u64),
    /// The address of the module's global variable with this index.
    Global(usize),
    /// The generic address of the module's constants.
    ConstBank,
    DynamicShared,
    DynamicSharedBytes,
    TotalSharedBytes,
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// The lanes below, equal to and above a thread's own, each where its flag is set.
    LaneMask([bool; 3]),
}

/// A predicate, and the value that counts as true.
pub(crate) type Condition = (Slot, bool);

pub(crate) struct Instruction {
    pub op: Op,
    pub guard: Option<Condition>,
    /// The registers it reads and writes, for the checks that follow values through them.
    pub reads: Box<[Slot]>,
    pub writes: Box<[Slot]>,
}

/// Computes one register of a warp from its register file.
pub(crate) type Formula = Box<dyn Fn(&[Lanes]) -> Lanes + Send + Sync>;

/// Combines the value in memory with up to two operands.
pub(crate) type Combine = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Slot,
    pub offset: u64,
}

/// How an access takes part in synchronisation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Semantics {
    /// `None` for a weak access.
    pub scope: Option<Scope>,
    pub acquire: bool,
    pub release: bool,
    /// `ld.global.nc`, whose cache does not see the kernel's own writes.
    pub non_coherent: bool,
}

/// The memory side of a load, a store or an atomic.
pub(crate) struct Transfer {
    pub pointer: Pointer,
    pub ty: Type,
    pub semantics: Semantics,
    /// One register for each element of the vector.
    pub registers: Vec<Slot>,
}

pub(crate) enum Op {
    Compute(Slot, Formula),
    /// All results are computed before any is written.
    ComputeMany(Vec<(Slot, Formula)>),
    Clock(Slot),
    /// With a bit for each byte that the program uses. Compilers widen loads over other bytes.
    Load(Transfer, u32),
    Store(Transfer),
    Atomic {
        transfer: Transfer,
        operands: Vec<[Slot; 2]>,
        combine: Combine,
    },
    Fence(Semantics),
    /// `fence.proxy.async`, for one space or for all.
    ProxyFence(Option<Space>),
    Branch(usize),
    BranchTable {
        index: Slot,
        targets: Vec<usize>,
    },
    Call(Call),
    Return,
    Exit,
    Trap,
    /// Changes nothing that a correct program can see: prefetches, sleeps, register budgets.
    Hint,
    ActiveMask(Slot),
    /// An instruction of the threads in a member mask.
    Collective {
        members: Slot,
        op: Collective,
    },
    Barrier(Barrier),
    Mbarrier(Pointer, MbarrierOp),
    CopyAsync {
        to: Pointer,
        from: Pointer,
        bytes: u64,
        source_bytes: SourceBytes,
    },
    Bulk(Box<BulkCopy>),
    Commit(Queue),
    /// Waits until at most `pending` groups are left. `cp.async.wait_all` also commits.
    Wait {
        queue: Queue,
        pending: usize,
        commit: bool,
        reads_only: bool,
    },
    ReplaceMapField {
        map: Pointer,
        field: MapField,
        value: Slot,
    },
    CopyMap {
        to: Pointer,
        from: Pointer,
    },
    MatrixTransfer(MatrixTransfer),
    TransposeMatrix {
        to: Slot,
        from: Slot,
    },
    Mma(Box<Mma>),
    Wgmma(Box<Wgmma>),
    WgmmaFence,
}

pub(crate) struct Call {
    pub callee: Callee,
    pub args: Vec<Place>,
    pub results: Vec<Place>,
}

#[derive(Clone, Copy)]
pub(crate) enum Callee {
    /// Holds a pointer to the function.
    Function(Slot),
    Printf,
    AssertFail,
}

pub(crate) enum Collective {
    Sync,
    Shuffle { mode: ShuffleMode, to: [Slot; 2], value: Slot, lane: Slot, clamp: Slot },
    Vote { mode: VoteMode, to: Slot, condition: Condition },
    Match { all: bool, to: [Slot; 2], value: Slot, ty: Type },
    Reduce { to: Slot, value: Slot, combine: Combine },
    Elect { to: [Slot; 2] },
}

#[derive(Clone, Copy)]
pub(crate) enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy)]
pub(crate) enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

pub(crate) struct Barrier {
    pub id: Slot,
    /// The threads that take part, if not the whole block.
    pub threads: Option<Slot>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Whether the threads of a warp must all be at this very instruction.
    pub aligned: bool,
    pub reduction: Option<(VoteMode, Slot, Condition)>,
}

pub(crate) enum MbarrierOp {
    Init {
        count: Slot,
    },
    Invalidate,
    /// `expect_tx`, or with a negative sign `complete_tx`.
    Transactions {
        bytes: Slot,
        sign: i64,
    },
    Arrive {
        state: Slot,
        count: Slot,
        expect: Option<Slot>,
        drop: bool,
        release: bool,
    },
    /// `cp.async.mbarrier.arrive`; it counts as an arrival only with `.noinc`.
    ArriveAfterCopies {
        counts: bool,
    },
    Test {
        done: Slot,
        phase: Slot,
        by_parity: bool,
        acquire: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum SourceBytes {
    Count(Slot),
    NoneIf(Condition),
}

/// The kinds of asynchronous work that complete in groups.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Queue {
    Copy,
    Bulk,
    Wgmma,
}

pub(crate) struct BulkCopy {
    pub shared: Pointer,
    /// The data, or the tensor map.
    pub global: Pointer,
    pub extent: BulkExtent,
    /// A load signals this mbarrier. A store has none.
    pub mbarrier: Option<Pointer>,
    pub reduction: Option<Reduction>,
}

pub(crate) enum BulkExtent {
    Bytes { count: Slot, ty: Type },
    Tile { coordinates: Vec<Slot> },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
}

/// `ldmatrix` or `stmatrix`.
pub(crate) struct MatrixTransfer {
    pub pointer: Pointer,
    /// One for each 8x8 matrix.
    pub registers: Vec<Slot>,
    pub transpose: bool,
    pub store: bool,
}

/// A matrix spread over the registers of a warp.
pub(crate) struct Fragment {
    pub ty: Type,
    pub registers: Vec<Slot>,
}

pub(crate) struct Mma {
    pub m: usize,
    pub k: usize,
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub d: Fragment,
    pub saturate: bool,
    /// For `m8n8k4` of `f16`, which is four products at once: whether A and B are row-major.
    pub quad_pairs: Option<[bool; 2]>,
}

/// An operand of `wgmma` in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct SharedMatrix {
    pub ty: Type,
    pub descriptor: Slot,
    pub transposed: bool,
}

pub(crate) enum LeftOperand {
    Registers(Fragment),
    Shared(SharedMatrix),
}

pub(crate) struct Wgmma {
    pub n: usize,
    pub k: usize,
    pub a: LeftOperand,
    pub b: SharedMatrix,
    pub d: Fragment,
    pub accumulate: Condition,
    pub negate: bool,
    pub saturate: bool,
}
