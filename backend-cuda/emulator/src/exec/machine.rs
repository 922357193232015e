//! The interpreter's inner loop. It runs one warp's instructions until that warp's turn is over.

use super::block::Block;
use super::warp::{Path, Stall, State, Warp};
use super::{Grid, Run};
use crate::error::Error;
use crate::hazard::{Hazard, HazardKind, Site};
use crate::memory::reported;
use crate::program::{Op, Slot};
use crate::types::{Lanes, lane_groups};

pub(super) struct Machine<'m, 'a> {
    pub grid: &'m mut Grid<'a>,
    pub block: &'m mut Block,
    pub warp: &'m mut Warp,
    pub pc: usize,
    /// The threads that run the instruction: those at it whose guard holds.
    pub active: u32,
}

/// Where the active threads go after an instruction.
pub(super) enum Flow {
    Next,
    Jump(usize),
    /// The instruction has put them on their paths itself, or they have exited.
    Placed,
    /// They stay until the other threads that the instruction needs have come.
    Park,
    /// They go on from this instruction, once others have had a turn.
    Defer(usize),
}

impl Machine<'_, '_> {
    /// Runs up to `length` instructions. Says whether the warp could have gone on.
    pub fn turn(&mut self, mut length: u64) -> Run<bool> {
        while self.leave_barrier() && self.warp.live != 0 {
            if length == 0 {
                // A path that never waits must not starve those that did.
                self.warp.wake(State::Deferred);
                return Ok(true);
            }
            match self.warp.take_next_path(&self.grid.program.ranks) {
                Some(path) => length -= self.follow(path, length)?,
                None if self.warp.wake(State::Deferred) => break,
                None => self.rendezvous()?,
            }
        }
        Ok(false)
    }

    /// Follows a path while it is the only one and stays whole. Returns the instructions it ran.
    fn follow(&mut self, Path { pc, mask, .. }: Path, length: u64) -> Run<u64> {
        let program = self.grid.program;
        if self.grid.budget == 0 {
            let at = Box::new(program.origins[pc].0.clone());
            return Err(Error::BudgetExceeded { budget: self.grid.launch.budget, at });
        }
        let length = if self.warp.paths.is_empty() { length.min(self.grid.budget) } else { 1 };
        let mut ran = 0;
        self.pc = pc;
        let flow = loop {
            let instruction = &program.code[self.pc];
            self.grid.executed[self.pc] += 1;
            ran += 1;
            self.active = instruction.guard.map_or(mask, |guard| self.warp.satisfying(guard, mask));
            self.block.idle_reads.note_run(self.warp.index, self.pc, self.active);
            if program.uses_wgmma && self.active != 0 {
                self.check_claims(instruction)?;
            }
            let flow = if self.active == 0 { Flow::Next } else { self.execute(&instruction.op)? };
            match flow {
                Flow::Next if ran < length => self.pc += 1,
                Flow::Jump(target) if ran < length && self.active == mask => self.pc = target,
                _ => break flow,
            }
        };
        self.warp.place(self.pc + 1, mask & !self.active, State::Ready);
        match flow {
            Flow::Next => self.warp.place(self.pc + 1, self.active, State::Ready),
            Flow::Jump(target) => self.warp.place(target, self.active, State::Ready),
            Flow::Placed => {}
            Flow::Park => self.warp.place(self.pc, self.active, State::Parked),
            Flow::Defer(next) => self.warp.place(next, self.active, State::Deferred),
        }
        // An instruction that has to be tried again counts when it succeeds.
        if matches!(flow, Flow::Park) || matches!(flow, Flow::Defer(next) if next == self.pc) {
            self.grid.executed[self.pc] -= 1;
        }
        self.grid.budget = self.grid.budget.saturating_sub(ran);
        Ok(ran)
    }

    #[inline]
    fn execute(&mut self, op: &Op) -> Run<Flow> {
        let (warp, active) = (self.warp.index, self.active);
        match op {
            Op::Compute(target, formula) => self.set(*target, &formula(&self.warp.registers)),
            Op::ComputeMany(results) => {
                let values: Vec<_> = results.iter().map(|r| r.1(&self.warp.registers)).collect();
                results.iter().zip(&values).for_each(|(result, value)| self.set(result.0, value));
            }
            Op::Clock(target) => {
                self.set(*target, &[self.grid.launch.budget - self.grid.budget; 32])
            }
            Op::ActiveMask(target) => self.set(*target, &[active.into(); 32]),
            Op::Load(transfer, used_bytes) => return self.load(transfer, *used_bytes),
            Op::Store(transfer) => self.store(transfer)?,
            Op::Atomic { transfer, operands, combine } => {
                return self.atomic(transfer, operands, combine);
            }
            Op::Fence(semantics) => self.fence(*semantics),
            Op::ProxyFence(space) => self.block.order.proxy_fence(warp, active, *space),
            Op::Branch(target) => return Ok(Flow::Jump(*target)),
            Op::BranchTable { index, targets } => return self.branch_table(*index, targets),
            Op::Call(call) => return self.call(call),
            Op::Return => return Ok(self.return_from_call()),
            Op::Exit => return self.exit(),
            Op::Trap => return Err(self.fault(HazardKind::Trap, "the kernel aborted").into()),
            Op::Hint => {}
            Op::Collective { members, op } => return self.collective(*members, op),
            Op::Barrier(barrier) => return self.barrier(barrier),
            Op::Mbarrier(pointer, op) => return self.mbarrier(*pointer, op),
            Op::CopyAsync { to, from, bytes, source_bytes } => {
                self.copy_async(*to, *from, *bytes, *source_bytes)?;
            }
            Op::Bulk(copy) => self.bulk_copy(copy)?,
            Op::Commit(queue) => return self.commit(*queue),
            Op::Wait { queue, pending, commit, reads_only } => {
                if *commit {
                    self.commit(*queue)?;
                }
                return self.wait(*queue, *pending, *reads_only);
            }
            Op::ReplaceMapField { map, field, value } => {
                self.replace_field(*map, *field, *value)?
            }
            Op::CopyMap { to, from } => return self.as_warp(|m| m.copy_map(*to, *from)),
            Op::MatrixTransfer(transfer) => return self.as_warp(|m| m.transfer_matrices(transfer)),
            Op::TransposeMatrix { to, from } => {
                return self.as_warp(|m| m.transpose_matrix(*to, *from));
            }
            Op::Mma(mma) => return self.as_warp(|m| m.mma(mma)),
            Op::Wgmma(wgmma) => return self.as_warp(|m| m.wgmma(wgmma)),
            Op::WgmmaFence => return self.as_warp(Self::wgmma_fence),
        }
        Ok(Flow::Next)
    }

    /// Runs an instruction that all 32 threads must reach together.
    pub fn as_warp(&mut self, run: impl FnOnce(&mut Self) -> Run<()>) -> Run<Flow> {
        if self.active == u32::MAX {
            return run(self).map(|()| Flow::Next);
        }
        if self.active != self.warp.live {
            return Ok(Flow::Park);
        }
        let message =
            format!("it needs all 32 threads of the warp, but has lanes {:#010x}", self.active);
        Err(self.fault(HazardKind::DivergentBarrier, message).into())
    }

    fn branch_table(&mut self, index: Slot, targets: &[usize]) -> Run<Flow> {
        for (index, group) in self.by_value(index) {
            let Some(&target) = targets.get(index as usize) else {
                let message = format!("index {index} is past the {} branch targets", targets.len());
                return Err(self.fault_of(group, HazardKind::InvalidOperand, message).into());
            };
            self.warp.place(target, group, State::Ready);
        }
        Ok(Flow::Placed)
    }

    fn exit(&mut self) -> Run<Flow> {
        self.check_bulk_stores_are_read()?;
        self.warp.live &= !self.active;
        self.warp.wake(State::Parked);
        self.grid.progress += 1;
        self.exit_barriers().map(|()| Flow::Placed)
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, values: &Lanes) {
        self.warp.write(slot, self.active, values);
    }

    pub fn first_lane(&self) -> usize {
        self.active.trailing_zeros() as usize % 32
    }

    /// The active threads, grouped by the value of a 32-bit operand.
    pub fn by_value(&self, slot: Slot) -> impl Iterator<Item = (u32, u32)> + use<> {
        let values = self.warp.registers[slot];
        lane_groups(self.active, move |lane| values[lane] as u32)
    }

    /// Notes what the active threads wait for, in case it turns out to be a deadlock.
    pub fn stall(&mut self, address: Option<u64>) {
        self.warp.stalled = Some(Stall { pc: self.pc, lane: self.first_lane(), address });
    }

    pub fn site(&self, mask: u32, pc: usize) -> Site {
        self.grid.site(self.block.index, self.warp.index, mask.trailing_zeros() as usize, pc)
    }

    pub fn fault(&self, kind: HazardKind, message: impl Into<String>) -> Hazard {
        self.fault_of(self.active, kind, message)
    }

    /// A hazard at the current instruction, in the first thread of `mask`.
    #[cold]
    pub fn fault_of(&self, mask: u32, kind: HazardKind, message: impl Into<String>) -> Hazard {
        let site = self.site(mask, self.pc);
        Hazard { kind, message: message.into(), address: None, site, others: Vec::new() }
    }
}

impl Hazard {
    pub(super) fn at(self, generic_address: u64) -> Hazard {
        Hazard { address: Some(reported(generic_address)), ..self }
    }

    pub(super) fn with(mut self, other: Site) -> Hazard {
        self.others.push(other);
        self
    }
}
