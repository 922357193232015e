//! One block's staging buffers, with the state of each slot.
//!
//! A pipelined copy lands only at the wait for its group. On a GPU any other copy lands at the next
//! barrier, since many threads make it, and a slot that was read is free only after a barrier.
//! With a producer warp a pipeline passes no barrier, and each iteration hands its own slots back.

use std::cell::Cell;

use tilewright_ir::{Arena, BufferId, words};
use tilewright_schedule::Scheduled;

use crate::Checked;

/// One of the copies into a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CopyId {
    buffer: BufferId,
    slot: usize,
    serial: u64,
}

/// What must happen before a copy has landed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaits {
    Nothing,
    Barrier,
    Wait,
}

struct Contents {
    id: CopyId,
    awaits: Awaits,
    /// The iteration of a pipeline that it is for, until that has ended.
    due: Option<u64>,
    /// Whether it has been read since the last barrier.
    is_read: Cell<bool>,
    shape: Vec<usize>,
    elements: Vec<u64>,
}

pub(crate) struct Scratchpad<'a> {
    scheduled: &'a Scheduled,
    /// The buffer whose room each one uses, and the bytes of that room.
    homes: Arena<BufferId, (BufferId, u64)>,
    /// The slots of each home that is in use. `None` is poison: what an earlier block left behind.
    rings: Arena<BufferId, Vec<Option<Contents>>>,
    /// The slot of each buffer that the current iteration reads.
    turns: Arena<BufferId, usize>,
    bytes_in_use: u64,
    copies: u64,
}

impl<'a> Scratchpad<'a> {
    pub fn new(scheduled: &'a Scheduled) -> Self {
        let (kernel, buffers) = (&scheduled.kernel, &scheduled.kernel.buffers);
        let room = |id| scheduled.slot_bytes(id).saturating_mul(buffers[id].slots.into());
        let homes = kernel.buffer_homes().map(|&home| (home, room(home)));
        let (rings, turns) = (buffers.map(|_| Vec::new()), buffers.map(|_| 0));
        Self { scheduled, homes, rings, turns, bytes_in_use: 0, copies: 0 }
    }

    /// Makes it as a block finds it.
    pub fn poison(&mut self) {
        self.rings.ids().for_each(|home| self.rings[home].clear());
        self.bytes_in_use = 0;
    }

    /// Starts a copy, for an `iteration` of a pipeline or for use at once.
    pub fn stage(
        &mut self,
        buffer: BufferId,
        iteration: Option<u64>,
        shape: Vec<usize>,
        elements: Vec<u64>,
    ) -> Checked<CopyId> {
        self.allocate(buffer)?;
        let (slot, has_threads) = (self.slot(buffer, iteration.unwrap_or(0)), self.has_threads());
        match self.contents(buffer, slot) {
            Some(Contents { due: Some(due), .. }) => {
                let slots = self.scheduled.kernel.buffers[buffer].slots;
                return Err(format!(
                    "{} is reused too soon: a copy starts into slot {slot} of {slots}, which \
                     iteration {due} has yet to use",
                    self.name(buffer)
                )
                .into());
            }
            Some(old) if has_threads && old.is_read.get() => {
                let name = self.name(buffer);
                return Err(
                    format!("{name} is reused too soon: no barrier follows its last use").into()
                );
            }
            _ => {}
        }
        let awaits = match iteration {
            Some(_) => Awaits::Wait,
            None if has_threads => Awaits::Barrier,
            None => Awaits::Nothing,
        };
        self.copies += 1;
        let (id, is_read) = (CopyId { buffer, slot, serial: self.copies }, Cell::new(false));
        self.rings[self.homes[buffer].0][slot] =
            Some(Contents { id, awaits, due: iteration, is_read, shape, elements });
        Ok(id)
    }

    /// Gives `buffer` its room, unless it has it.
    fn allocate(&mut self, buffer: BufferId) -> Checked {
        let (home, bytes) = self.homes[buffer];
        if !self.rings[home].is_empty() {
            return Ok(());
        }
        let (place, capacity) = self.scheduled.target.scratchpad();
        let left = capacity - self.bytes_in_use;
        if bytes > left {
            let (name, [bytes, left, capacity]) =
                (self.name(buffer), [bytes, left, capacity].map(words::bytes));
            return Err(format!(
                "{name} overflows {place}: it needs {bytes}, but {left} of {capacity} are left"
            )
            .into());
        }
        self.bytes_in_use += bytes;
        self.rings[home].resize_with(self.scheduled.kernel.buffers[home].slots as usize, || None);
        Ok(())
    }

    /// Waits for a pipelined copy.
    pub fn land(&mut self, copy: CopyId) {
        if let Some(contents) = self.contents_mut(copy.buffer, copy.slot) {
            contents.awaits = Awaits::Nothing;
        }
    }

    pub fn barrier(&mut self) {
        for home in self.rings.ids() {
            for contents in self.rings[home].iter_mut().flatten() {
                contents.is_read.set(false);
                if contents.awaits == Awaits::Barrier {
                    contents.awaits = Awaits::Nothing;
                }
            }
        }
    }

    /// What a pipeline does between its wait and its next copies.
    pub fn meet(&mut self) {
        if !self.scheduled.gpu.warp_specialize {
            self.barrier();
        }
    }

    /// Makes reads of `buffer` go to the slot of a pipeline's `iteration`.
    pub fn begin_turn(&mut self, buffer: BufferId, iteration: u64) {
        self.turns[buffer] = self.slot(buffer, iteration);
    }

    /// That iteration has ended.
    pub fn end_turn(&mut self, buffer: BufferId) {
        let is_handed_back = self.scheduled.gpu.warp_specialize;
        if let Some(contents) = self.contents_mut(buffer, self.turns[buffer]) {
            contents.due = None;
            *contents.is_read.get_mut() &= !is_handed_back;
        }
    }

    /// The copy that `buffer` holds now, which is read as a tile of `shape`.
    pub fn current(&self, buffer: BufferId, shape: &[usize]) -> Checked<CopyId> {
        let contents = self.contents(buffer, self.turns[buffer]);
        let problem = match contents.filter(|contents| contents.id.buffer == buffer) {
            None => "is read before anything is staged in it".to_owned(),
            Some(Contents { awaits: Awaits::Wait, .. }) => {
                "is used too early: its copy is still in flight, as no wait has covered it".into()
            }
            Some(Contents { awaits: Awaits::Barrier, .. }) => {
                "is used too early: no barrier follows its copy".to_owned()
            }
            Some(Contents { shape: staged, .. }) if staged != shape => {
                format!(
                    "is read as a tile of shape {shape:?}, but one of shape {staged:?} was staged"
                )
            }
            Some(contents) => return self.read(contents.id).map(|_| contents.id),
        };
        Err(format!("{} {problem}", self.name(buffer)).into())
    }

    /// The elements of one copy, which must not have been replaced.
    pub fn read(&self, copy: CopyId) -> Checked<&[u64]> {
        let contents = self.contents(copy.buffer, copy.slot).filter(|it| it.id == copy);
        let replaced = || format!("{} is staged again before its last use", self.name(copy.buffer));
        let contents = contents.ok_or_else(replaced)?;
        contents.is_read.set(true);
        Ok(&contents.elements)
    }

    fn has_threads(&self) -> bool {
        self.scheduled.target.gpu().is_some()
    }

    fn slot(&self, buffer: BufferId, iteration: u64) -> usize {
        (iteration % u64::from(self.scheduled.kernel.buffers[buffer].slots)) as usize
    }

    fn contents(&self, buffer: BufferId, slot: usize) -> Option<&Contents> {
        self.rings[self.homes[buffer].0].get(slot)?.as_ref()
    }

    fn contents_mut(&mut self, buffer: BufferId, slot: usize) -> Option<&mut Contents> {
        self.rings[self.homes[buffer].0].get_mut(slot)?.as_mut()
    }

    fn name(&self, buffer: BufferId) -> String {
        let kernel = &self.scheduled.kernel;
        format!("the buffer for `{}`", kernel.signature.params[kernel.buffers[buffer].tensor].name)
    }
}
