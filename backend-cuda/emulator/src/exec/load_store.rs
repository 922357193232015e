//! Loads, stores, atomics and fences, and the ordering that passes through them.

use super::access::{Access, Mode, Span};
use super::{Flow, Machine, Run};
use crate::memory::Region;
use crate::number::{from_bytes, to_bytes};
use crate::program::{Combine, Semantics, Slot, Transfer};
use crate::race::{Clock, Joiner, Release};
use crate::types::{Scope, lane_groups};

/// A loop that polls more addresses than this is not recognised as waiting.
const REMEMBERED_POLLS: usize = 16;

impl Machine<'_, '_> {
    fn plan(&self, transfer: &Transfer, mode: Mode) -> Run<(Access, Vec<Span>)> {
        let size = (transfer.ty.bytes() * transfer.registers.len()) as u64;
        let Semantics { scope, non_coherent, .. } = transfer.semantics;
        let access =
            Access { non_coherent, ..Access::new(mode, Clock::Thread, size).within(scope) };
        Ok((access, self.spans(transfer.pointer, self.active, size)?))
    }

    pub fn load(&mut self, transfer: &Transfer, used_bytes: u32) -> Run<Flow> {
        let (access, spans) = self.plan(transfer, Mode::Read)?;
        let access = Access { used_bytes, ..access };
        let (size, width) = (transfer.ty.bytes(), transfer.ty.width());
        self.touch(access, &spans, |i, registers, bytes| {
            let (lane, slots) = (spans[i].lane % 32, transfer.registers.iter());
            if size == 4 {
                for (&slot, &word) in slots.zip(bytes.as_chunks().0) {
                    registers[slot][lane] = width.extend(u32::from_le_bytes(word).into());
                }
            } else {
                for (n, &slot) in slots.enumerate() {
                    registers[slot][lane] = width.extend(from_bytes(&bytes[n * size..][..size]));
                }
            }
            false
        })?;
        Ok(self.after_read(&spans, transfer.semantics))
    }

    pub fn store(&mut self, transfer: &Transfer) -> Run<()> {
        let ((access, spans), size) = (self.plan(transfer, Mode::Write)?, transfer.ty.bytes());
        self.touch(access, &spans, |i, registers, bytes| {
            let mut changed = false;
            for (n, &slot) in transfer.registers.iter().enumerate() {
                changed |= to_bytes(registers[slot][spans[i].lane], &mut bytes[n * size..][..size]);
            }
            changed
        })?;
        if transfer.semantics.scope.is_some() {
            // Unlike an atomic, a store does not pass on the releases before it.
            for span in &spans {
                self.block.released.remove(&span.address);
                self.grid.released.remove(&span.address);
            }
            self.after_write(&spans, transfer.semantics);
        }
        Ok(())
    }

    pub fn atomic(
        &mut self,
        transfer: &Transfer,
        operands: &[[Slot; 2]],
        combine: &Combine,
    ) -> Run<Flow> {
        let ((access, spans), size) = (self.plan(transfer, Mode::Update)?, transfer.ty.bytes());
        self.touch(access, &spans, |i, registers, bytes| {
            let (lane, mut changed) = (spans[i].lane, false);
            let elements = bytes.chunks_exact_mut(size).zip(&transfer.registers);
            for ((element, &result), &[b, c]) in elements.zip(operands) {
                let old = from_bytes(element);
                changed |= to_bytes(combine(old, registers[b][lane], registers[c][lane]), element);
                registers[result][lane] = old;
            }
            changed
        })?;
        let flow = self.after_read(&spans, transfer.semantics);
        self.after_write(&spans, transfer.semantics);
        Ok(flow)
    }

    pub fn fence(&mut self, semantics: Semantics) {
        let (warp, scope) = (self.warp.index, semantics.scope.unwrap_or(Scope::Device));
        if semantics.acquire {
            self.block.order.acquire_fence(warp, self.active, scope);
        }
        if semantics.release {
            self.block.order.release_fence(warp, self.active, scope);
        }
    }

    /// A strong read takes what was released at its address.
    fn after_read(&mut self, spans: &[Span], semantics: Semantics) -> Flow {
        let Some(scope) = semantics.scope else {
            return Flow::Next;
        };
        let (order, warp) = (&mut self.block.order, self.warp.index);
        for table in [&self.block.released, &self.grid.released] {
            if table.is_empty() {
                continue;
            }
            let mut found: [Option<&Release>; 32] = [None; 32];
            spans.iter().for_each(|span| found[span.lane] = table.get(&span.address));
            for (release, group) in lane_groups(self.active, |lane| found[lane]) {
                match release {
                    Some(release) if semantics.acquire => {
                        order.acquire(warp, group, release, scope)
                    }
                    Some(release) => order.observe(warp, group, release),
                    None => {}
                }
            }
        }
        self.yield_if_polling(spans[0].address)
    }

    /// Reading an address again when nothing has changed anywhere is waiting.
    fn yield_if_polling(&mut self, address: u64) -> Flow {
        let (since, polls) = &mut self.warp.polls;
        if *since != self.grid.progress || polls.len() > REMEMBERED_POLLS {
            *since = self.grid.progress;
            polls.clear();
        }
        if !polls.contains(&(self.pc, address)) {
            polls.push((self.pc, address));
            return Flow::Next;
        }
        self.stall(Some(address));
        Flow::Defer(self.pc + 1)
    }

    /// A strong write leaves at its address what it releases, or what an earlier fence did.
    fn after_write(&mut self, spans: &[Span], semantics: Semantics) {
        let (order, warp) = (&mut self.block.order, self.warp.index);
        let own = semantics.release.then(|| order.release(warp, self.active));
        let (mut near, mut far) = (Joiner::default(), Joiner::default());
        for &Span { address, lane, .. } in spans {
            let is_global = matches!(Region::of(address), Region::Global(_));
            let to_device = own.as_ref().or(order.fenced(warp, lane, Scope::Device));
            let to_device =
                to_device.filter(|_| is_global && semantics.scope == Some(Scope::Device));
            if let Some(release) = to_device {
                far.join(self.grid.released.entry(address).or_default(), release);
            }
            let to_block = own.as_ref().or(order.fenced(warp, lane, Scope::Block));
            if let Some(release) = to_block.filter(|_| to_block != to_device) {
                near.join(self.block.released.entry(address).or_default(), release);
            }
        }
    }
}
