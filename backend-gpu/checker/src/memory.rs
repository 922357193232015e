//! All that a block reads and writes, with the latest accesses to each element.

use std::collections::HashMap;

use tilewright_gpu::ir::{Expr, Function, Op, Parameter, SharedBuffer};

use crate::clock::{Access, Clock, Knowledge, SEVERAL};
use crate::hazard::{Checked, Hazard};
use crate::tensors::Tensors;

/// What an address points into. One in a shared buffer counts bytes from that buffer's start.
#[derive(Clone, Copy)]
pub enum Space {
    Global(Parameter),
    Shared(usize),
}

impl Space {
    pub fn of(address: &Expr) -> Self {
        match *address.base().op() {
            Op::Parameter(parameter) => Self::Global(parameter),
            Op::Shared(buffer) => Self::Shared(buffer),
            _ => unreachable!("no variable holds an address"),
        }
    }
}

#[derive(Clone, Default)]
struct History {
    write: Option<Access>,
    /// The shared buffer that that went through.
    buffer: usize,
    /// Since then, the latest by each agent.
    reads: Vec<Access>,
}

/// An `mbarrier`.
pub struct Mbarrier {
    /// What stamps the TMA's writes that it counts.
    pub agent: usize,
    pub arrivals: u32,
    /// The rounds that have ended.
    pub rounds: u32,
    /// What the current one still waits for.
    pub missing_arrivals: u32,
    pub missing_bytes: i64,
    /// What its arrivals knew, so far and when the last round ended.
    pub gathered: Knowledge,
    pub released: Knowledge,
}

pub struct Memory<'a> {
    function: &'a Function,
    pub tensors: Tensors<'a>,
    shared: Vec<u8>,
    /// For each `unit` bytes of shared memory.
    shared_history: Vec<History>,
    unit: u64,
    /// For the elements of outputs, by address.
    global_history: HashMap<u64, History>,
    /// By their buffer and their byte in it.
    pub mbarriers: HashMap<(usize, u64), Mbarrier>,
}

impl<'a> Memory<'a> {
    pub fn new(function: &'a Function, tensors: Tensors<'a>) -> Self {
        let (bytes, unit) = (
            function.shared_bytes(),
            function.shared.iter().map(|it| it.dtype.bytes()).min().unwrap_or(1),
        );
        let (shared, shared_history) =
            (vec![0; bytes as usize], vec![History::default(); (bytes / unit) as usize]);
        Self {
            function,
            tensors,
            shared,
            shared_history,
            unit,
            global_history: HashMap::new(),
            mbarriers: HashMap::new(),
        }
    }

    /// Forgets the last block.
    pub fn begin_block(&mut self) {
        for history in &mut self.shared_history {
            history.write = None;
            history.reads.clear();
        }
        self.global_history.clear();
        self.mbarriers.clear();
    }

    /// The place in a block's shared memory of the `bytes` at `address` in `buffer`.
    pub fn locate(&self, buffer: usize, address: u64, bytes: u64) -> Checked<u64> {
        let buffer = &self.function.shared[buffer];
        if address.checked_add(bytes).is_some_and(|end| end <= buffer.bytes()) {
            return Ok(buffer.span().start + address);
        }
        let (name, len, address) = (&buffer.name, buffer.bytes(), address as i64);
        Err(format!("byte {address} lies outside the shared buffer `{name}`, which has {len}")
            .into())
    }

    /// Refuses an `address` that is no multiple of the `bytes` that move at once, a power of two.
    pub fn check_alignment(&self, space: Space, address: u64, bytes: u64) -> Checked {
        let start = if let Space::Shared(buffer) = space {
            self.function.shared[buffer].span().start
        } else {
            0
        };
        match start.wrapping_add(address) & (bytes - 1) == 0 {
            true => Ok(()),
            false => {
                Err(format!("an access of {bytes} bytes to `{}` is misaligned", self.name(space))
                    .into())
            }
        }
    }

    fn name(&self, space: Space) -> &'a str {
        match space {
            Space::Global(parameter) => &self.function.parameters[&parameter].name,
            Space::Shared(buffer) => &self.function.shared[buffer].name,
        }
    }

    /// Reads one element, or with `written` writes it, as `access` by the subgroup with `clock`.
    pub fn touch(
        &mut self,
        space: Space,
        address: u64,
        written: Option<u64>,
        (access, clock): (Access, &Clock),
    ) -> Checked<u64> {
        let buffer = match space {
            Space::Shared(buffer) => buffer,
            Space::Global(tensor) => {
                let (old, declared) = self.tensors.touch(tensor, address, written)?;
                if declared.is_mutable {
                    let history = self.global_history.entry(address).or_default();
                    history.add(access, written.is_some(), clock, &declared.name)?;
                }
                return Ok(old);
            }
        };
        let SharedBuffer { name, dtype, .. } = &self.function.shared[buffer];
        let size = dtype.bytes();
        let start = self.locate(buffer, address, size)?;
        let [first, end] = [start, start + size].map(|byte| (byte >> self.unit.ilog2()) as usize);
        for history in &mut self.shared_history[first..end] {
            history.add(access, written.is_some(), clock, name)?;
            if written.is_some() {
                history.buffer = buffer;
            } else if history.write.is_none() || history.buffer != buffer {
                return Err(format!(
                    "byte {address} of the shared buffer `{name}` is read before it is written"
                )
                .into());
            }
        }
        let (element, mut old) = (&mut self.shared[start as usize..][..size as usize], [0; 8]);
        old[..element.len()].copy_from_slice(element);
        written
            .iter()
            .for_each(|bits| element.copy_from_slice(&bits.to_le_bytes()[..size as usize]));
        Ok(u64::from_le_bytes(old))
    }
}

impl History {
    #[inline]
    fn add(&mut self, mut new: Access, writes: bool, clock: &Clock, name: &str) -> Checked {
        let reads = self.reads.iter().filter(|_| writes).map(|old| (old, "read"));
        for (old, did) in self.write.iter().map(|old| (old, "written")).chain(reads) {
            let Some(missing) = clock.lacks(old, &new) else { continue };
            let who = |it: &Access| match it.thread {
                SEVERAL if it.is_async_proxy => "the TMA or a warpgroup's product".to_owned(),
                SEVERAL => "several threads".to_owned(),
                thread => format!("thread {thread}"),
            };
            let (does, earlier, later) =
                (if writes { "written" } else { "read" }, who(old), who(&new));
            let message = format!(
                "an element of `{name}` is {did} by {earlier} and {does} by {later}, with no {missing} between"
            );
            return Err(Hazard { pos: None, message, other: old.pos });
        }
        if writes {
            self.write = Some(new);
            self.reads.clear();
        } else if let Some(old) = self.reads.iter_mut().find(|old| old.agent == new.agent) {
            if old.thread != new.thread && !clock.knowledge.has_finished(old) {
                new.thread = SEVERAL;
            }
            *old = new;
        } else {
            self.reads.push(new);
        }
        Ok(())
    }
}

impl Mbarrier {
    /// Ends the round if nothing is missing.
    pub fn settle(&mut self) {
        if self.missing_arrivals == 0 && self.missing_bytes == 0 {
            (self.rounds, self.missing_arrivals) = (self.rounds + 1, self.arrivals);
            self.gathered.finish(self.agent, self.rounds);
            self.released = self.gathered.clone();
        }
    }
}
