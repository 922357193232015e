//! Runs `bar` and `barrier`. Warps gather at one of a block's sixteen barriers, which opens once
//! the expected number has arrived or exited.

use super::block::Gathering;
use super::warp::State;
use super::{Flow, Machine, Run};
use crate::hazard::{HazardKind, Site};
use crate::program::{Barrier, Op};
use crate::types::lanes;

impl Machine<'_, '_> {
    fn site_of(&self, (warp, mask, pc): (usize, u32, usize)) -> Site {
        self.grid.site(self.block.index, warp, mask.trailing_zeros() as usize, pc)
    }

    pub fn barrier(&mut self, barrier: &Barrier) -> Run<Flow> {
        if self.active != self.warp.live {
            let is_elsewhere = self.warp.paths.iter().fold(0, |all, path| all | path.mask);
            let skipping = self.warp.live & !self.active & !is_elsewhere;
            if barrier.aligned && skipping != 0 {
                let message = "the barrier's predicate differs within the warp";
                let hazard = self.fault(HazardKind::DivergentBarrier, message);
                return Err(hazard.with(self.site(skipping, self.pc)).into());
            }
            return Ok(Flow::Park);
        }
        self.arrive(barrier)?;
        self.warp.place(self.pc + 1, self.active, State::Ready);
        Ok(Flow::Placed)
    }

    /// The barrier's number, and how many warps it waits for if not all.
    fn barrier_operands(&self, barrier: &Barrier) -> Run<(usize, Option<u32>)> {
        let operand = |slot: usize| self.warp.registers[slot][self.first_lane()] as u32;
        let (id, threads) = (operand(barrier.id), barrier.threads.map(operand));
        let message = match threads {
            _ if id >= 16 => format!("there is no barrier {id}: a block has 16"),
            Some(count) if count == 0 || count % 32 != 0 => {
                format!("the thread count {count} is not a positive multiple of 32")
            }
            _ => {
                let all = self.block.barriers.warps.count_ones();
                return Ok((id as usize, threads.map(|n| n / 32).filter(|&warps| warps != all)));
            }
        };
        Err(self.fault(HazardKind::InvalidOperand, message).into())
    }

    pub fn arrive(&mut self, barrier: &Barrier) -> Run<()> {
        let (id, expected_warps) = self.barrier_operands(barrier)?;
        let (warp, is_uniform) = (self.warp.index, barrier.aligned && barrier.threads.is_none());
        let first = (warp, self.active, self.pc);
        let fresh = || Gathering { expected_warps, first, is_uniform, ..Gathering::default() };
        let mut gathering = self.block.barriers.gatherings[id].take().unwrap_or_else(fresh);
        let disagreement = if gathering.expected_warps != expected_warps {
            Some("warps give the barrier different thread counts")
        } else if is_uniform && gathering.is_uniform && gathering.first.2 != self.pc {
            Some("the warps of the block meet at different `bar.sync` instructions")
        } else {
            None
        };
        if let Some(message) = disagreement {
            let hazard = self.fault(HazardKind::DivergentBarrier, message);
            return Err(hazard.with(self.site_of(gathering.first)).into());
        }
        gathering.arrivals += 1;
        if let Some((_, _, condition)) = barrier.reduction {
            gathering.votes.add(self.warp.satisfying(condition, self.active), self.active);
        }
        if barrier.waits {
            gathering.waiters |= 1 << warp;
            self.warp.at_barrier = Some(self.pc);
            self.stall(None);
        } else {
            self.block.order.publish(warp, u32::MAX, &mut gathering.view);
        }
        self.warp.has_stored = 0;
        self.grid.progress += 1;
        self.block.barriers.gatherings[id] = Some(gathering);
        self.open_if_complete(id)
    }

    fn open_if_complete(&mut self, id: usize) -> Run<()> {
        let barriers = &mut self.block.barriers;
        let live = barriers.live_warps;
        let is_complete =
            |g: &mut Gathering| g.arrivals >= g.expected_warps.unwrap_or(live.count_ones());
        let Some(gathering) = barriers.gatherings[id].take_if(is_complete) else {
            return Ok(());
        };
        if let Some(absentee) = barriers.absentee.filter(|_| gathering.is_uniform) {
            let message =
                "another thread of the block stores to memory and exits without reaching it";
            let mut hazard = self.fault(HazardKind::DivergentBarrier, message);
            hazard.site = self.site_of(gathering.first);
            return Err(hazard.with(self.site_of(absentee)).into());
        }
        lanes(gathering.waiters).for_each(|warp| barriers.passes[warp] = Some(gathering.votes));
        let exited = if gathering.expected_warps.is_none() { barriers.warps & !live } else { 0 };
        self.block.order.sync_warps(gathering.waiters | exited, gathering.view);
        self.grid.barriers += 1;
        Ok(())
    }

    /// Barriers stop waiting for the active threads, which have just exited.
    pub fn exit_barriers(&mut self) -> Run<()> {
        let (barriers, busy) = (&mut self.block.barriers, self.active & self.warp.has_stored);
        if busy != 0 {
            barriers.absentee.get_or_insert((self.warp.index, busy, self.pc));
        }
        if self.warp.live != 0 {
            return Ok(());
        }
        barriers.live_warps &= !(1 << self.warp.index);
        if barriers.live_warps == 0 {
            self.check_bulk_loads_have_landed()?;
        }
        (0..16).try_for_each(|id| self.open_if_complete(id))
    }

    /// Says whether the warp may run: it waits at no barrier, or its barrier has opened.
    pub fn leave_barrier(&mut self) -> bool {
        let Some(pc) = self.warp.at_barrier else {
            return true;
        };
        let Some(votes) = self.block.barriers.passes[self.warp.index].take() else {
            return false;
        };
        if let Op::Barrier(Barrier { reduction: Some((mode, target, _)), .. }) =
            self.grid.program.code[pc].op
        {
            self.warp.registers[target] = [votes.result(mode); 32];
        }
        self.warp.at_barrier = None;
        true
    }
}
