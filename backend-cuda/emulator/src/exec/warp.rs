//! A warp's own state: registers, and the paths that its divergent threads are on.

use super::Grid;
use super::grid::coordinates;
use crate::memory::{Buffer, SHARED_START};
use crate::program::{Condition, Preset, Program, Slot};
use crate::race::Event;
use crate::types::{Lanes, lanes, lanes_where};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Ready,
    /// It polled in vain, and runs again in the warp's next turn.
    Deferred,
    /// Its instruction needs threads that are elsewhere.
    Parked,
}

/// Threads that are at one instruction.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub pc: usize,
    pub mask: u32,
    pub state: State,
}

/// Where a warp last had to wait.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub pc: usize,
    pub lane: usize,
    pub address: Option<u64>,
}

pub(super) struct Warp {
    pub index: usize,
    pub registers: Vec<Lanes>,
    /// The threads that have not exited.
    pub live: u32,
    pub paths: Vec<Path>,
    /// For each lane. Empty if the kernel has no local memory and no calls.
    pub stacks: Vec<Stack>,
    /// The block barrier that the whole warp waits at.
    pub at_barrier: Option<usize>,
    pub stalled: Option<Stall>,
    /// The instructions and addresses of its strong reads since the launch's progress had this value.
    pub polls: (u64, Vec<(usize, u64)>),
    /// The threads that have stored something since their last barrier.
    pub has_stored: u32,
    /// For each queue, the lanes and the time of each commit, oldest first.
    pub groups: [Vec<(u32, u32)>; 3],
    /// The last bulk store of each lane that has made one.
    pub bulk_stores: Vec<(usize, Event)>,
    pub claims: Claims,
}

impl Warp {
    pub fn new(grid: &mut Grid, block: u32, index: usize) -> Warp {
        let program = grid.program;
        let live = u32::MAX >> (32 * (index as u64 + 1)).saturating_sub(grid.launch.threads());
        let spare = grid.spare_registers.pop();
        let mut registers = spare.unwrap_or_else(|| vec![[0; 32]; program.slots]);
        for &(slot, preset) in &program.presets {
            registers[slot] = initial_value(grid, preset, block, index as u32);
        }
        let kernel = &program.functions[0];
        let needs_stacks = kernel.frame_bytes > 0 || program.functions.len() > 1;
        let stacks = (0..if needs_stacks { 32 } else { 0 }).map(|_| Stack::new(kernel.frame_bytes));
        Warp {
            index,
            registers,
            live,
            paths: vec![Path { pc: 0, mask: live, state: State::Ready }],
            stacks: stacks.collect(),
            at_barrier: None,
            stalled: None,
            polls: (0, Vec::new()),
            has_stored: 0,
            groups: Default::default(),
            bulk_stores: Vec::new(),
            claims: Claims::new(program),
        }
    }

    /// Puts threads at an instruction, where they join any that are there.
    pub fn place(&mut self, pc: usize, mask: u32, state: State) {
        match self.paths.iter_mut().find(|path| path.pc == pc) {
            _ if mask == 0 => {}
            Some(path) => (path.mask, path.state) = (path.mask | mask, State::Ready),
            None => self.paths.push(Path { pc, mask, state }),
        }
    }

    pub fn take_next_path(&mut self, ranks: &[u32]) -> Option<Path> {
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, path)| ranks[path.pc])?;
        Some(self.paths.swap_remove(index))
    }

    /// Makes the paths in a state ready, and says whether there were any.
    pub fn wake(&mut self, state: State) -> bool {
        let sleeping = self.paths.iter_mut().filter(|path| path.state == state);
        sleeping.map(|path| path.state = State::Ready).count() > 0
    }

    /// The lanes of `among` in which a condition holds.
    #[inline]
    pub fn satisfying(&self, (slot, wanted): Condition, among: u32) -> u32 {
        let values = &self.registers[slot];
        let set = lanes_where(among, |lane| values[lane] & 1 != 0);
        if wanted { set } else { among & !set }
    }

    #[inline]
    pub fn write(&mut self, slot: Slot, mask: u32, values: &Lanes) {
        let register = &mut self.registers[slot];
        match mask {
            u32::MAX => *register = *values,
            _ => lanes(mask).for_each(|lane| register[lane] = values[lane]),
        }
    }
}

fn initial_value(grid: &Grid, preset: Preset, block: u32, warp: u32) -> Lanes {
    let (launch, program) = (grid.launch, grid.program);
    let per_lane = |f: &dyn Fn(u32) -> u32| std::array::from_fn(|lane| f(lane as u32).into());
    let uniform = match preset {
        Preset::Value(value) => value,
        Preset::Global(index) => grid.variables.addresses[index],
        Preset::ConstBank => grid.variables.const_bank,
        Preset::DynamicShared => SHARED_START + program.dynamic_shared_offset,
        Preset::DynamicSharedBytes => launch.shared_bytes.into(),
        Preset::TotalSharedBytes => program.static_shared_bytes + u64::from(launch.shared_bytes),
        Preset::BlockSize(axis) => launch.block[axis].into(),
        Preset::BlockIndex(axis) => coordinates(block, launch.grid)[axis].into(),
        Preset::GridSize(axis) => launch.grid[axis].into(),
        Preset::Warp => warp.into(),
        Preset::ThreadIndex(axis) => {
            return per_lane(&|lane| coordinates(32 * warp + lane, launch.block)[axis]);
        }
        Preset::Lane => return per_lane(&|lane| lane),
        Preset::LaneMask(wanted) => {
            let side = |other: usize, own: u32| ((other as u32).cmp(&own) as i32 + 1) as usize;
            return per_lane(&|lane| lanes_where(u32::MAX, |other| wanted[side(other, lane)]));
        }
    };
    [uniform; 32]
}

/// One thread's local memory and calls.
pub(super) struct Stack {
    pub memory: Buffer,
    pub frames: Vec<Frame>,
}

/// A call that has yet to return.
pub(super) struct Frame {
    pub call_pc: usize,
    pub function: usize,
    /// The size of local memory before the call.
    pub caller_bytes: usize,
    /// If the call is recursive, the registers of the function's previous activation.
    pub saved: Vec<u64>,
}

impl Stack {
    pub fn new(frame_bytes: u64) -> Stack {
        Stack { memory: Buffer::new(frame_bytes as usize), frames: Vec::new() }
    }
}

/// What has last happened to a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    /// The number and the instruction of the last `wgmma` that used it. Numbers start at 1.
    pub wgmma: u32,
    pub pc: usize,
    pub is_accumulator: bool,
    /// If an ordinary instruction wrote it: the number of the first fence that covers the write.
    pub needs_fence: u32,
}

/// The claims that a warp's `wgmma`s have on its registers.
#[derive(Default)]
pub(super) struct Claims {
    pub registers: Vec<Claim>,
    pub completed: u32,
    pub fences: u32,
    /// True from a fence to the next commit. Compilers sink register writes into that stretch,
    /// and the assembler lifts them out again.
    pub in_batch: bool,
}

impl Claims {
    pub fn new(program: &Program) -> Claims {
        let unused = Claim { needs_fence: 1, ..Claim::default() };
        let count = if program.uses_wgmma { program.slots } else { 0 };
        Claims { registers: vec![unused; count], ..Claims::default() }
    }

    pub fn in_flight(&self, slot: Slot) -> Option<Claim> {
        Some(self.registers[slot]).filter(|claim| claim.wgmma > self.completed)
    }

    pub fn unfinished_result(&self, slots: &[Slot]) -> Option<Claim> {
        slots.iter().find_map(|&slot| self.in_flight(slot).filter(|claim| claim.is_accumulator))
    }
}
