//! Every access to memory goes through here, and meets all the checks.

use std::ops::Range;

use super::{Machine, Run};
use crate::error::Error;
use crate::hazard::{Hazard, HazardKind};
use crate::memory::{Buffer, LOCAL_WINDOW, PARAM_WINDOW, Region, SHARED_WINDOW};
use crate::program::{Op, Pointer, Program, Slot, Transfer};
use crate::race::{Cause, Clock, Conflict, Event};
use crate::types::{Lanes, Scope, Space, lanes};

/// How many more instructions may run after a read of unwritten memory, in search of its cause.
const GRACE_INSTRUCTIONS: u64 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Read,
    Write,
    Update,
}

impl Mode {
    fn noun(self) -> &'static str {
        if self == Mode::Read { "read" } else { "write" }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub mode: Mode,
    pub clock: Clock,
    pub scope: Option<Scope>,
    pub non_coherent: bool,
    pub align: u64,
    /// A bit for each byte of a span that the program uses. The others may hold anything, and race.
    pub used_bytes: u32,
    /// Whether it shows in the counters.
    pub counted: bool,
}

impl Access {
    pub fn new(mode: Mode, clock: Clock, align: u64) -> Access {
        Access {
            mode,
            clock,
            scope: None,
            non_coherent: false,
            align,
            used_bytes: u32::MAX,
            counted: true,
        }
    }

    pub fn uncounted(self) -> Access {
        Access { counted: false, ..self }
    }

    pub fn within(self, scope: Option<Scope>) -> Access {
        Access { scope, ..self }
    }
}

/// Bytes at a generic address that one thread accesses.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub address: u64,
    pub size: u64,
    pub lane: usize,
}

/// The first unwritten byte in a `part` of what the instruction at `pc` reads from `start`, leaving
/// out the elements of a vector that go to registers which nothing reads. Compilers load three
/// elements as four.
#[cold]
fn first_unwritten_in_use(
    program: &Program,
    pc: usize,
    buffer: &Buffer,
    start: usize,
    part: Range<usize>,
) -> Option<usize> {
    let Op::Load(Transfer { ty, registers, .. }, _) = &program.code[pc].op else {
        return buffer.first_unwritten(part);
    };
    let is_read = |slot: &Slot| {
        program.code.iter().any(|instruction| instruction.reads.contains(slot))
            || program.returns(*slot)
    };
    let mut unwritten = part.filter(|&byte| buffer.first_unwritten(byte..byte + 1).is_some());
    unwritten.find(|byte| registers.len() == 1 || is_read(&registers[(byte - start) / ty.bytes()]))
}

/// The runs of `range` whose bytes have their bits set in `used`.
#[inline]
fn used_parts(mut used: u32, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = range.start + used.trailing_zeros() as usize;
        let end = match used {
            0 => return None,
            u32::MAX => range.end,
            _ => range.end.min(start + (used >> used.trailing_zeros()).trailing_ones() as usize),
        };
        // Clears the lowest run of ones.
        used &= (used | (used - 1)).wrapping_add(1);
        (start < end).then_some(start..end)
    })
}

/// What an access met that need not stop the kernel at once.
struct Doubts {
    /// The first byte that it read and that nothing wrote.
    unwritten: Option<Span>,
    racing_loads: Vec<Conflict>,
}

enum Trouble {
    Outside { length: Option<usize> },
    BetweenVariables,
    ReadOnly,
    Misaligned,
    Conflict(Conflict),
}

impl Machine<'_, '_> {
    /// The `size` bytes that a pointer names in each of some threads.
    pub fn spans(&self, pointer: Pointer, mask: u32, size: u64) -> Run<Vec<Span>> {
        let (window, bits) = match pointer.space {
            None | Some(Space::Global) => (0, u64::MAX),
            Some(Space::Shared) => (SHARED_WINDOW, 0xffff_ffff),
            Some(Space::Local) => (LOCAL_WINDOW, 0xffff_ffff),
            Some(Space::Param) => (PARAM_WINDOW, 0xffff_ffff),
            Some(Space::Const) => (self.grid.variables.const_bank, 0xffff_ffff),
        };
        let bases = &self.warp.registers[pointer.base];
        let span = |lane: usize| Span {
            address: window | bases[lane].wrapping_add(pointer.offset) & bits,
            size,
            lane,
        };
        let spans = match mask {
            u32::MAX => (0..32).map(span).collect(),
            _ => lanes(mask).map(span).collect(),
        };
        match pointer.space {
            Some(Space::Global) => self.expect_space(spans, Space::Global),
            _ => Ok(spans),
        }
    }

    /// The same, for an instruction whose generic address must be a shared one.
    pub fn shared_spans(&self, pointer: Pointer, mask: u32, size: u64) -> Run<Vec<Span>> {
        self.expect_space(self.spans(pointer, mask, size)?, Space::Shared)
    }

    fn expect_space(&self, spans: Vec<Span>, space: Space) -> Run<Vec<Span>> {
        let Some(stray) = spans.iter().find(|span| Region::of(span.address).space() != space)
        else {
            return Ok(spans);
        };
        let message = format!("the instruction needs an address in {space} memory");
        Err(self.fault_at(stray, HazardKind::OutOfBounds, message).into())
    }

    pub fn fault_at(&self, span: &Span, kind: HazardKind, message: impl Into<String>) -> Hazard {
        self.fault_of(1 << span.lane, kind, message).at(span.address)
    }

    pub fn event(&self, access: Access) -> Event {
        let (block, warp) = (&self.block, self.warp.index);
        let time =
            if access.clock == Clock::Wgmma { block.wgmmas_issued[warp] } else { block.order.now };
        let Access { clock, scope, non_coherent, .. } = access;
        Event {
            block: block.index,
            time,
            pc: self.pc as u32,
            warp: warp as u8,
            clock,
            scope,
            non_coherent,
        }
    }

    /// Checks the spans, and calls `apply` with the index of each, the warp's registers and its
    /// bytes. `apply` says whether it changed the bytes.
    #[inline]
    pub fn touch(
        &mut self,
        access: Access,
        spans: &[Span],
        mut apply: impl FnMut(usize, &mut [Lanes], &mut [u8]) -> bool,
    ) -> Run<()> {
        let mut done = 0;
        // Each thread has a local memory of its own.
        let same_memory = |a: &Span, b: &Span| {
            a.address >> 32 == b.address >> 32 && Region::of(a.address) != Region::Local
        };
        for run in spans.chunk_by(same_memory) {
            let region = Region::of(run[0].address);
            let shifted = |i, registers: &mut _, bytes: &mut _| apply(done + i, registers, bytes);
            match self.touch_region(access, region, run, shifted) {
                Ok(Doubts { unwritten: None, racing_loads }) if racing_loads.is_empty() => {}
                Ok(doubts) => self.note_doubts(access, region, doubts),
                Err((span, trouble)) => return Err(self.explain(access, &span, trouble)),
            }
            if access.counted {
                self.count(access, region, run);
            }
            done += run.len();
        }
        Ok(())
    }

    #[inline]
    fn touch_region(
        &mut self,
        access: Access,
        region: Region,
        spans: &[Span],
        mut apply: impl FnMut(usize, &mut [Lanes], &mut [u8]) -> bool,
    ) -> Result<Doubts, (Span, Trouble)> {
        let (event, start, writes) =
            (self.event(access), region.start(), access.mode != Mode::Read);
        let (program, pc) = (self.grid.program, self.pc);
        let (grid, block, warp) = (&mut *self.grid, &mut *self.block, &mut *self.warp);
        let (buffer, shadow): (Option<&mut Buffer>, _) = match region {
            Region::Shared => (Some(&mut block.shared), Some(&mut block.shadow)),
            Region::Global(index) => (grid.memory.allocation(index), Some(&mut grid.shadow)),
            Region::Param => (Some(&mut grid.params), None),
            Region::Local => (warp.stacks.get_mut(spans[0].lane).map(|s| &mut s.memory), None),
        };
        let buffer = buffer.ok_or((spans[0], Trouble::Outside { length: None }))?;
        let length = buffer.bytes.len();
        if writes && buffer.read_only {
            return Err((spans[0], Trouble::ReadOnly));
        }
        let shadow = shadow.filter(|_| !buffer.read_only);
        let mut recorder = shadow.map(|s| s.recorder((start, length), event, &block.order));
        let (mut unwritten, mut any_changed) = (None, false);
        let sharers = sharers(if access.clock == Clock::Thread && !writes { spans } else { &[] });
        for (i, &span) in spans.iter().enumerate() {
            let Some(range) = buffer.range(span.address.wrapping_sub(start), span.size) else {
                return Err((span, Trouble::Outside { length: Some(length) }));
            };
            let is_hit = |guard: &Range<u64>| {
                guard.start < range.end as u64 && guard.end > range.start as u64
            };
            if region == Region::Shared && program.shared_guards.iter().any(is_hit) {
                return Err((span, Trouble::BetweenVariables));
            }
            let changed = apply(i, &mut warp.registers, &mut buffer.bytes[range.clone()]);
            let lanes = sharers[span.lane];
            if lanes == 0 {
                continue;
            }
            if span.address & (access.align - 1) != 0 {
                return Err((span, Trouble::Misaligned));
            }
            for part in used_parts(access.used_bytes, range.clone()) {
                // Compilers widen loads of local memory over padding.
                if access.mode != Mode::Write
                    && buffer.first_unwritten(part.clone()).is_some()
                    && !(region == Region::Local && buffer.any_written(range.clone()))
                    && let Some(offset) =
                        first_unwritten_in_use(program, pc, buffer, range.start, part.clone())
                {
                    unwritten.get_or_insert(Span { address: start + offset as u64, ..span });
                }
                if writes {
                    any_changed |= changed;
                    buffer.mark_written(part.clone());
                }
                let recorded = match &mut recorder {
                    Some(recorder) if writes => recorder.record(part, lanes, Some(changed)),
                    Some(recorder) => recorder.record_reads(part, lanes),
                    None => Ok(()),
                };
                recorded.map_err(|conflict| (span, Trouble::Conflict(conflict)))?;
            }
        }
        if writes && region != Region::Local {
            grid.progress += u64::from(any_changed);
            warp.has_stored |= self.active;
        }
        Ok(Doubts { unwritten, racing_loads: recorder.map(|r| r.racing_loads).unwrap_or_default() })
    }

    fn count(&mut self, access: Access, region: Region, spans: &[Span]) {
        let traffic = &mut self.grid.traffic[self.pc];
        match region {
            // The copy engine and the tensor cores have their own way into shared memory.
            Region::Shared if !access.clock.is_async_proxy() => {
                let (mut addresses, mut mask) = ([0; 32], 0);
                for span in spans {
                    addresses[span.lane] = span.address;
                    mask |= 1 << span.lane;
                }
                traffic.count_shared(&addresses, mask, spans[0].size);
            }
            Region::Global(_) if region != Region::of(self.grid.variables.const_bank) => {
                let mut pieces: Vec<_> = spans.iter().map(|s| (s.address, s.size)).collect();
                traffic.count_global(&mut pieces, access.mode != Mode::Read);
            }
            _ => {}
        }
    }

    #[cold]
    fn note_doubts(&mut self, access: Access, region: Region, doubts: Doubts) {
        for race in doubts.racing_loads {
            let (load, readers) = match race.wrote {
                true => ((self.pc, self.warp.index), 1 << race.lane),
                false => ((race.event.pc as usize, race.event.warp.into()), race.lanes),
            };
            for reader in self.block.idle_reads.unrecorded(load, readers) {
                let lanes = if race.wrote { race.lanes } else { 1 << reader };
                let hazard = self.explain_conflict(access, region, &Conflict { lanes, ..race });
                self.block.idle_reads.record(self.grid.program, load, reader, hazard);
            }
        }
        if let (Some(span), None) = (&doubts.unwritten, &self.grid.unwritten_read) {
            let message =
                format!("a read of {} bytes includes this one, which nothing wrote", span.size);
            self.grid.unwritten_read =
                Some(self.fault_at(span, HazardKind::UnwrittenRead, message));
            self.grid.budget = self.grid.budget.min(GRACE_INSTRUCTIONS);
        }
    }

    #[cold]
    fn explain(&self, access: Access, span: &Span, trouble: Trouble) -> Error {
        let (region, size) = (Region::of(span.address), span.size);
        let this = access.mode.noun();
        let (kind, message) = match trouble {
            Trouble::Conflict(conflict) => {
                return self.explain_conflict(access, region, &conflict).into();
            }
            Trouble::Outside { length: None } => (
                HazardKind::OutOfBounds,
                format!("a {this} of {size} bytes is in no live allocation"),
            ),
            Trouble::Outside { length: Some(length) } => {
                let offset = span.address.wrapping_sub(region.start()) as i64;
                let whole = match region {
                    Region::Global(_) => "an allocation".to_owned(),
                    _ => format!("{} memory", region.space()),
                };
                let place = format!("at offset {offset} of {whole} of {length} bytes");
                (HazardKind::OutOfBounds, format!("a {this} of {size} bytes is {place}"))
            }
            Trouble::BetweenVariables => (
                HazardKind::OutOfBounds,
                format!("a {this} of {size} bytes is outside every shared variable"),
            ),
            Trouble::ReadOnly => (HazardKind::OutOfBounds, "this memory is read-only".to_owned()),
            Trouble::Misaligned => (
                HazardKind::Misaligned,
                format!("the address must be a multiple of {}", access.align),
            ),
        };
        self.fault_at(span, kind, message).into()
    }

    fn explain_conflict(&self, access: Access, region: Region, conflict: &Conflict) -> Hazard {
        let (event, lane) = (conflict.event, conflict.lanes.trailing_zeros() as usize);
        let this = access.mode.noun();
        let that = if conflict.wrote { "write" } else { "read" };
        let (kind, message) = if conflict.cause == Cause::NonCoherent {
            let message = "a non-coherent load may miss a write that the same launch made";
            (HazardKind::Race, message.to_owned())
        } else if conflict.cause == Cause::NoProxyFence {
            let message =
                format!("no `fence.proxy.async` stands between an ordinary {that} and this {this}");
            (HazardKind::MissingProxyFence, message)
        } else if self.block.order.is_in_flight(&event, lane) {
            let message =
                format!("this {this} overlaps an asynchronous {that} that nothing has waited for");
            (HazardKind::MissingWait, message)
        } else {
            let whose = if event.block == self.block.index { "thread" } else { "block" };
            (HazardKind::Race, format!("nothing orders this {this} after another {whose}'s {that}"))
        };
        let address = region.start() + conflict.offset as u64;
        let earlier = self.grid.site(event.block, event.warp.into(), lane, event.pc as usize);
        self.fault_of(1 << conflict.lane, kind, message).at(address).with(earlier)
    }

    /// Reads bytes for the emulator's own use, such as a tensor map or a format string.
    pub fn peek(&mut self, span: Span, align: u64, into: &mut [u8]) -> Run<()> {
        self.touch(
            Access::new(Mode::Read, Clock::Thread, align).uncounted(),
            &[span],
            |_, _, bytes| {
                into.copy_from_slice(bytes);
                false
            },
        )
    }
}

/// For each lane, the lanes that its checks stand for: itself and later ones that read the same
/// address, or none if an earlier lane stands for it. A pair that is missed only costs time.
fn sharers(spans: &[Span]) -> [u32; 32] {
    let mut sharers = std::array::from_fn(|lane| 1 << lane);
    let mut seen = [(0u64, 0u8); 64];
    for span in spans {
        let entry = &mut seen[(span.address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize];
        if entry.0 == span.address && span.address != 0 {
            sharers[usize::from(entry.1)] |= std::mem::take(&mut sharers[span.lane]);
        } else {
            *entry = (span.address, span.lane as u8);
        }
    }
    sharers
}

/// Copies `data` over `bytes`, and says whether that changed them.
#[inline]
pub(super) fn overwrite(bytes: &mut [u8], data: &[u8]) -> bool {
    let changed = bytes != data;
    bytes.copy_from_slice(data);
    changed
}
