//! Runs the instructions on `mbarrier` objects. An object's bits are opaque, so its state is kept
//! beside shared memory.

use super::access::{Access, Mode, Span};
use super::block::Mbarrier;
use super::{Flow, Machine, Run};
use crate::hazard::HazardKind;
use crate::number::to_bytes;
use crate::program::{MbarrierOp, Pointer, Slot};
use crate::race::Clock;
use crate::types::{Scope, lane_groups, lanes};

/// Counts of arrivals and of bytes have 20 bits.
const MAX_COUNT: i64 = (1 << 20) - 1;

impl Machine<'_, '_> {
    pub fn mbarrier(&mut self, pointer: Pointer, op: &MbarrierOp) -> Run<Flow> {
        let spans = self.shared_spans(pointer, self.active, 8)?;
        match *op {
            MbarrierOp::Init { count } => return self.reset_mbarriers(&spans, Some(count)),
            MbarrierOp::Invalidate => return self.reset_mbarriers(&spans, None),
            _ => {}
        }
        let mut addresses = [0; 32];
        spans.iter().for_each(|span| addresses[span.lane] = span.address);
        let mut flow = Flow::Next;
        for (address, group) in lane_groups(self.active, |lane| addresses[lane]) {
            let users: Vec<_> =
                spans.iter().copied().filter(|span| span.address == address).collect();
            let index = self.use_mbarrier(&users)?;
            if !self.apply_to_mbarrier(index, op, group)? {
                self.stall(Some(address));
                flow = Flow::Defer(self.pc + 1);
            }
        }
        Ok(flow)
    }

    /// Initialises with a count, or invalidates.
    fn reset_mbarriers(&mut self, spans: &[Span], count: Option<Slot>) -> Run<Flow> {
        let counts =
            count.map_or([0; 32], |slot| self.warp.registers[slot].map(|n| n & 0xffff_ffff));
        let access = Access::new(Mode::Write, Clock::Thread, 8).uncounted();
        self.touch(access, spans, |i, _, bytes| to_bytes(counts[spans[i].lane], bytes))?;
        for span in spans {
            let (address, is_valid, expected) =
                (span.address, count.is_some(), counts[span.lane] as i64);
            if is_valid && !(1..=MAX_COUNT).contains(&expected) {
                let message = format!("an mbarrier cannot count {expected} arrivals");
                return Err(self.fault_at(span, HazardKind::InvalidOperand, message).into());
            }
            let fresh =
                Mbarrier { address, is_valid, expected, pending: expected, ..Mbarrier::default() };
            match self.block.mbarriers.iter_mut().find(|known| known.address == address) {
                Some(known) => *known = Mbarrier { last_load: known.last_load, ..fresh },
                None => self.block.mbarriers.push(fresh),
            }
        }
        Ok(Flow::Next)
    }

    /// Checks that threads may use the mbarrier that they all name, and returns its index.
    pub fn use_mbarrier(&mut self, users: &[Span]) -> Run<usize> {
        let access = Access::new(Mode::Read, Clock::Thread, 8).within(Some(Scope::Block));
        self.touch(access.uncounted(), users, |_, _, _| false)?;
        let is_it = |known: &Mbarrier| known.address == users[0].address && known.is_valid;
        self.block.mbarriers.iter().position(is_it).ok_or_else(|| {
            let message = "no mbarrier has been initialised here, or it has been invalidated";
            self.fault_at(&users[0], HazardKind::UnwrittenRead, message).into()
        })
    }

    /// Returns false if it was a wait that failed.
    fn apply_to_mbarrier(&mut self, index: usize, op: &MbarrierOp, group: u32) -> Run<bool> {
        let (warp, order) = (self.warp.index, &mut self.block.order);
        let mbarrier = &mut self.block.mbarriers[index];
        match *op {
            MbarrierOp::Test { done, phase, by_parity, acquire } => {
                let mut passed = 0;
                for lane in lanes(group) {
                    let differences = self.warp.registers[phase][lane] as u32 ^ mbarrier.phase;
                    let is_over = if by_parity { differences & 1 != 0 } else { differences != 0 };
                    self.warp.registers[done][lane] = is_over.into();
                    passed |= u32::from(is_over) << lane;
                }
                if acquire {
                    order.learn(warp, passed, &mbarrier.completed);
                } else {
                    order.observe_view(warp, passed, &mbarrier.completed);
                }
                return Ok(passed == group);
            }
            MbarrierOp::Arrive { release: true, .. } => {
                order.publish(warp, group, &mut mbarrier.gathered)
            }
            MbarrierOp::Arrive { .. } => order.publish_fenced(warp, group, &mut mbarrier.gathered),
            MbarrierOp::ArriveAfterCopies { .. } => {
                order.reveal(Clock::Copy, warp, group, &mut mbarrier.gathered);
            }
            _ => {}
        }
        for lane in lanes(group) {
            let operand = |slot: Slot| i64::from(self.warp.registers[slot][lane] as u32);
            let (arrivals, bytes) = match *op {
                MbarrierOp::Transactions { bytes, sign } => (0, sign * operand(bytes)),
                MbarrierOp::Arrive { state, count, expect, drop, .. } => {
                    let (arrivals, bytes) = (operand(count), expect.map_or(0, operand));
                    let mbarrier = &mut self.block.mbarriers[index];
                    mbarrier.expected -= if drop { arrivals } else { 0 };
                    self.warp.registers[state][lane] = mbarrier.phase.into();
                    (arrivals, bytes)
                }
                MbarrierOp::ArriveAfterCopies { counts: true } => (1, 0),
                _ => continue,
            };
            self.advance_mbarrier(index, lane, arrivals, bytes)?;
        }
        Ok(true)
    }

    /// A bulk load of `bytes` has landed, which waiters learn when the current phase completes.
    pub fn complete_load(&mut self, index: usize, lane: usize, bytes: usize) -> Run<()> {
        let event = self.event(Access::new(Mode::Write, Clock::Mbarrier(index as u16), 1));
        let mbarrier = &mut self.block.mbarriers[index];
        mbarrier.last_load = Some((event, lane));
        self.block.order.reveal(event.clock, self.warp.index, 1 << lane, &mut mbarrier.gathered);
        self.advance_mbarrier(index, lane, 0, -(bytes as i64))
    }

    /// Shared memory goes away with its block, so no bulk load may still be writing to it.
    pub fn check_bulk_loads_have_landed(&self) -> Run<()> {
        let mut loads = self.block.mbarriers.iter().filter_map(|mbarrier| mbarrier.last_load);
        let Some((load, lane)) =
            loads.find(|(load, lane)| self.block.order.is_in_flight(load, *lane))
        else {
            return Ok(());
        };
        let message = "the block ends while a bulk load may still be writing its shared memory";
        let issuer = self.grid.site(load.block, load.warp.into(), lane, load.pc as usize);
        Err(self.fault(HazardKind::MissingWait, message).with(issuer).into())
    }

    fn advance_mbarrier(
        &mut self,
        index: usize,
        lane: usize,
        arrivals: i64,
        bytes: i64,
    ) -> Run<()> {
        self.grid.progress += 1;
        let mbarrier = &mut self.block.mbarriers[index];
        mbarrier.pending -= arrivals;
        mbarrier.bytes += bytes;
        if mbarrier.pending == 0 && mbarrier.bytes == 0 {
            mbarrier.phase = mbarrier.phase.wrapping_add(1);
            mbarrier.pending = mbarrier.expected;
            mbarrier.completed = mbarrier.gathered.clone();
        }
        let Mbarrier { address, expected, pending, bytes, .. } = *mbarrier;
        let message = match () {
            () if pending < 0 => format!(
                "the phase gets more than its {expected} arrivals while it waits for {bytes} bytes"
            ),
            () if bytes.abs() > MAX_COUNT => format!("an mbarrier cannot count {bytes} bytes"),
            () => return Ok(()),
        };
        Err(self.fault_of(1 << lane, HazardKind::InvalidOperand, message).at(address).into())
    }
}
