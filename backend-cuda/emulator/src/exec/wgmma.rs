//! `wgmma`. Each warp computes its 16 rows when it issues the instruction. No program can tell,
//! because touching the operands or the accumulator before the wait is a hazard.

use super::access::{Access, Mode, Span};
use super::mma::{Matrix, Role, decode};
use super::warp::Claim;
use super::{Flow, Machine, Run};
use crate::counters::InstructionKind;
use crate::hazard::{Hazard, HazardKind};
use crate::memory::SHARED_WINDOW;
use crate::number::from_bytes;
use crate::program::{Instruction, LeftOperand, Op, Queue, SharedMatrix, Slot, Wgmma};
use crate::race::Clock;
use crate::tensor_map::Swizzle;

/// A matrix descriptor, decoded.
struct Layout {
    start: u64,
    leading: u64,
    stride: u64,
    base_offset: u64,
    swizzle: Swizzle,
}

impl Layout {
    fn new(descriptor: u64) -> Layout {
        let field = |shift: u32| (descriptor >> shift & 0x3fff) << 4;
        let modes = [Swizzle::None, Swizzle::B128, Swizzle::B64, Swizzle::B32];
        let (base_offset, swizzle) = (descriptor >> 49 & 7, modes[(descriptor >> 62) as usize]);
        Layout { start: field(0), leading: field(16), stride: field(32), base_offset, swizzle }
    }

    /// The address of a 16-byte chunk. Its elements run along K, and `mn` counts rows; or, if the
    /// operand is transposed, they run along M or N, `mn` counts chunks and `k` elements.
    fn chunk(&self, transposed: bool, mn: u64, k: u64) -> u64 {
        let Layout { leading, stride, swizzle, .. } = *self;
        let (row, per_row) = (swizzle.row_bytes(), swizzle.row_bytes() / 16);
        let offset = match (transposed, swizzle) {
            (false, Swizzle::None) => mn / 8 * stride + mn % 8 * row + k * leading,
            (false, _) => mn / 8 * stride + mn % 8 * row + k * 16,
            (true, Swizzle::None) => mn * stride + k % 8 * row + k / 8 * leading,
            (true, _) => mn / per_row * leading + mn % per_row * 16 + k % 8 * row + k / 8 * stride,
        };
        SHARED_WINDOW + swizzle.apply(self.start + offset, self.base_offset)
    }
}

impl Machine<'_, '_> {
    fn register_in_flight(&self, claim: Claim) -> Hazard {
        let message = "it uses a register of a `wgmma` that nothing has waited for";
        self.fault(HazardKind::MissingWait, message).with(self.site(self.active, claim.pc))
    }

    /// Checks an ordinary instruction against the claims. A `mov` only renames a register, which
    /// the assembler undoes, so it passes its source's claim on.
    pub fn check_claims(&mut self, instruction: &Instruction) -> Run<()> {
        let Instruction { op, reads, writes, .. } = instruction;
        let claims = &self.warp.claims;
        let written = Claim { needs_fence: claims.fences + 1, ..Claim::default() };
        let is_move = self.grid.program.origins[self.pc].1 == InstructionKind::Move;
        let claim = match op {
            Op::Wgmma(_) => return Ok(()),
            Op::Compute(..) | Op::ComputeMany(_) if is_move => {
                let sources = reads.iter().map(|&slot| claims.registers[slot]);
                sources.max_by_key(|claim| claim.wgmma).unwrap_or(written)
            }
            _ => {
                let overwritten = || writes.iter().find_map(|&slot| claims.in_flight(slot));
                match claims.unfinished_result(reads).or_else(overwritten) {
                    Some(claim) => return Err(self.register_in_flight(claim).into()),
                    None => written,
                }
            }
        };
        writes.iter().for_each(|&slot| self.warp.claims.registers[slot] = claim);
        Ok(())
    }

    fn claim_registers(&mut self, wgmma: &Wgmma) -> Run<()> {
        let claims = &self.warp.claims;
        let inputs = match &wgmma.a {
            LeftOperand::Registers(fragment) => &fragment.registers[..],
            LeftOperand::Shared(_) => &[],
        };
        if let Some(claim) = claims.unfinished_result(inputs) {
            return Err(self.register_in_flight(claim).into());
        }
        let is_unfenced = |&slot: &Slot| claims.registers[slot].needs_fence > claims.fences;
        if !claims.in_batch && wgmma.d.registers.iter().chain(inputs).any(is_unfenced) {
            let message = "no `wgmma.fence` follows the last write to its registers";
            return Err(self.fault(HazardKind::MissingWgmmaFence, message).into());
        }
        let number = &mut self.block.wgmmas_issued[self.warp.index];
        *number += 1;
        self.grid.progress += 1;
        for (slots, is_accumulator) in [(inputs, false), (&wgmma.d.registers, true)] {
            let claim = Claim { wgmma: *number, pc: self.pc, is_accumulator, needs_fence: 0 };
            slots.iter().for_each(|&slot| self.warp.claims.registers[slot] = claim);
        }
        Ok(())
    }

    /// The warps of this warp's group.
    fn warpgroup(&self) -> Run<std::ops::Range<usize>> {
        let first = self.warp.index / 4 * 4;
        if 32 * (first as u64 + 4) <= self.grid.launch.threads() {
            return Ok(first..first + 4);
        }
        Err(self
            .fault(HazardKind::DivergentBarrier, "it needs a whole warpgroup of 128 threads")
            .into())
    }

    pub fn wgmma(&mut self, wgmma: &Wgmma) -> Run<()> {
        let Wgmma { n, k, .. } = *wgmma;
        let first_row = 16 * (self.warp.index - self.warpgroup()?.start);
        self.claim_registers(wgmma)?;
        let mut a = Matrix::zeros(16, k);
        match &wgmma.a {
            LeftOperand::Registers(fragment) => {
                a = Matrix::read(&self.warp.registers, fragment, Role::A { rows: 16 }, [16, k]);
            }
            LeftOperand::Shared(operand) => {
                self.read_operand(operand, first_row, [k, 1], &mut a)?
            }
        }
        if wgmma.negate {
            a.values.iter_mut().for_each(|value| *value = -*value);
        }
        let mut b = Matrix::zeros(k, n);
        self.read_operand(&wgmma.b, 0, [1, n], &mut b)?;
        let mut sum = match self.warp.satisfying(wgmma.accumulate, 1) {
            0 => Matrix::zeros(16, n),
            _ => Matrix::read(&self.warp.registers, &wgmma.d, Role::Accumulator, [16, n]),
        };
        sum.add_product(&a, &b, false);
        sum.write(&mut self.warp.registers, &wgmma.d, wgmma.saturate);
        Ok(())
    }

    /// Fills `into` from shared memory, from row `first` of M or N. The steps lead to its next
    /// element along M or N, and along K.
    fn read_operand(
        &mut self,
        &SharedMatrix { ty, descriptor, transposed }: &SharedMatrix,
        first: usize,
        [mn_step, k_step]: [usize; 2],
        into: &mut Matrix,
    ) -> Run<()> {
        let descriptors = &self.warp.registers[descriptor];
        if descriptors.iter().any(|&other| other != descriptors[0]) {
            let message = "the threads of the warp give different matrix descriptors";
            return Err(self.fault(HazardKind::InvalidOperand, message).into());
        }
        let (layout, size) = (Layout::new(descriptors[0]), ty.bytes());
        let (per_chunk, depth) = (16 / size, 32 / size);
        let (mn_unit, k_unit, step) =
            if transposed { (per_chunk, 1, mn_step) } else { (1, per_chunk, k_step) };
        let (mut spans, mut places) = (Vec::new(), Vec::new());
        for mn in 0..into.values.len() / depth / mn_unit {
            for k in 0..depth / k_unit {
                let address = layout.chunk(transposed, (first / mn_unit + mn) as u64, k as u64);
                spans.push(Span { address, size: 16, lane: 0 });
                places.push(mn * mn_unit * mn_step + k * k_unit * k_step);
            }
        }
        self.touch(Access::new(Mode::Read, Clock::Wgmma, 16), &spans, |i, _, bytes| {
            for (j, element) in bytes.chunks_exact(size).enumerate() {
                [into.values[places[i] + j * step]] = decode(ty, [from_bytes(element)]);
            }
            false
        })
    }

    pub fn wgmma_fence(&mut self) -> Run<()> {
        self.warp.claims.fences += 1;
        self.warp.claims.in_batch = true;
        Ok(())
    }

    pub fn wgmma_commit(&mut self) -> Run<()> {
        let issued = self.block.wgmmas_issued[self.warp.index];
        self.warp.groups[Queue::Wgmma as usize].push((u32::MAX, issued));
        self.warp.claims.in_batch = false;
        Ok(())
    }

    /// A `wgmma` is one operation of the warpgroup, so it is complete only once all four warps
    /// have issued it, and then it is complete for them all.
    pub fn wgmma_wait(&mut self, pending: usize) -> Run<Flow> {
        let groups = &self.warp.groups[Queue::Wgmma as usize];
        let complete = groups.len().saturating_sub(pending);
        let number = groups[..complete].last().map_or(0, |group| group.1);
        if self.block.wgmmas_issued[self.warpgroup()?].iter().any(|&issued| issued < number) {
            self.stall(None);
            return Ok(Flow::Defer(self.pc));
        }
        self.as_warp(|machine| {
            let warp = &mut *machine.warp;
            warp.groups[Queue::Wgmma as usize].drain(..complete);
            warp.claims.completed = warp.claims.completed.max(number);
            machine.block.order.complete(Clock::Wgmma, warp.index, u32::MAX, number);
            Ok(())
        })
    }
}
