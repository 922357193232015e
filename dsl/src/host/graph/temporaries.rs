//! Gives a graph's temporaries their memory. Those whose lives do not overlap share it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use tilewright_ir::{Arg, DType, Id, ParamId};

use super::footprint::Touch;
use super::spans::Spans;
use super::unwritten::Unwritten;
use super::{Task, clearing};
use crate::Error;
use crate::host::device::Runtime;
use crate::host::memory::Allocation;

/// While calls are recorded, temporaries lie from here on, where no device has memory.
const FIRST_ADDRESS: u64 = 1 << 63;
const ALIGNMENT: u64 = 256;

#[derive(Default)]
pub(super) struct Temporaries(Vec<Temporary>);

struct Temporary {
    address: u64,
    bytes: usize,
    dtype: DType,
}

/// What the temporaries were given.
pub(super) struct Placed {
    /// What they would take if none shared.
    pub separate_bytes: usize,
    pub shared_bytes: usize,
    lives: Vec<Life>,
    /// For each call, the place in `lives` of each temporary among its arguments.
    arguments: Vec<HashMap<ParamId, usize>>,
    _memory: Vec<Box<dyn Allocation>>,
}

/// A temporary that is used, with the first and the last call that do.
struct Life {
    temporary: usize,
    first: usize,
    last: usize,
}

impl Temporaries {
    /// The address that stands for a new one, unless there is no room even for that.
    pub fn add(&mut self, dtype: DType, bytes: usize) -> Option<u64> {
        let after = |last: &Temporary| {
            (last.address + last.bytes as u64).checked_add(1)?.checked_next_multiple_of(ALIGNMENT)
        };
        let address = self.0.last().map_or(Some(FIRST_ADDRESS), after)?;
        address.checked_add(bytes as u64)?;
        self.0.push(Temporary { address, bytes, dtype });
        Some(address)
    }

    fn at(&self, address: u64) -> Option<usize> {
        self.0.partition_point(|it| it.address <= address).checked_sub(1)
    }

    /// Allocates, and points the arguments of `calls` at the real memory.
    pub fn place(&self, calls: &mut [Task], runtime: &dyn Runtime) -> Result<Placed, Error> {
        let (mut lives, mut places) = (Vec::<Life>::new(), vec![None; self.0.len()]);
        let (mut arguments, mut outputs) = (Vec::new(), vec![Spans::default(); self.0.len()]);
        for (call, task) in calls.iter().enumerate() {
            let mut own = HashMap::new();
            for (id, param) in task.kernel().signature.params.iter() {
                let view = task.args[id.index()].tensor().and_then(|&it| Touch::whole(it, false));
                let Some(bytes) = view.map(|view| view.bytes()) else { continue };
                let Some(temporary) = self.at(bytes.start) else { continue };
                if param.is_mutable() {
                    outputs[temporary].add(bytes);
                } else if !outputs[temporary].meets(&bytes) && reads(task, id) {
                    let name = &param.name;
                    return Err(task.program.refuse(format!(
                        "it reads `{name}`, a temporary that no earlier call of the graph has written"
                    )));
                }
                let place = *places[temporary].get_or_insert(lives.len());
                match lives.get_mut(place) {
                    Some(life) => life.last = call,
                    None => lives.push(Life { temporary, first: call, last: call }),
                }
                own.insert(id, place);
            }
            arguments.push(own);
        }

        let (homes, slots) = self.share(&lives);
        let allocate = |&bytes: &usize| {
            let message =
                || format!("{} has no room for a temporary of {bytes} bytes", runtime.home().name);
            runtime.allocate(bytes)?.ok_or_else(|| Error::OutOfMemory { message: message() })
        };
        let memory = slots.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
        for arg in calls.iter_mut().flat_map(|task| &mut task.args) {
            let Arg::Tensor(tensor) = arg else { continue };
            if tensor.is_empty() {
                tensor.address = 0;
            } else if let Some(temporary) = self.at(tensor.address) {
                tensor.address = memory[homes[temporary]].address()
                    + (tensor.address - self.0[temporary].address);
            }
        }
        Ok(Placed {
            separate_bytes: lives.iter().map(|life| self.0[life.temporary].bytes).sum(),
            shared_bytes: slots.iter().sum(),
            lives,
            arguments,
            _memory: memory,
        })
    }

    /// The slot of each temporary, and the bytes of each slot. Those that use one in turn have one
    /// type, so that each finds valid elements in it. `lives` are in order of their first calls.
    fn share(&self, lives: &[Life]) -> (Vec<usize>, Vec<usize>) {
        let (mut homes, mut slots) = (vec![0; self.0.len()], Vec::new());
        let (mut busy, mut free) = (BinaryHeap::new(), BTreeSet::new());
        for life in lives {
            while let Some(&Reverse((until, dtype, slot))) = busy.peek()
                && until < life.first
            {
                busy.pop();
                free.insert((dtype, slots[slot], until, slot));
            }
            // The least growth, then the least waste, then the one that has been free longest.
            let Temporary { bytes, dtype, .. } = self.0[life.temporary];
            let from =
                |bytes| free.range((dtype, bytes, 0, 0)..=(dtype, usize::MAX, usize::MAX, 0));
            let largest = from(0).next_back().map_or(0, |&(_, bytes, ..)| bytes);
            let found = from(bytes.min(largest)).next().copied();
            let slot = found.and_then(|it| free.take(&it)).map_or(slots.len(), |(.., slot)| slot);
            match slots.get_mut(slot) {
                Some(own) => *own = bytes.max(*own),
                None => slots.push(bytes),
            }
            busy.push(Reverse((life.last, dtype, slot)));
            homes[life.temporary] = slot;
        }
        (homes, slots)
    }
}

fn reads(task: &Task, tensor: ParamId) -> bool {
    task.kernel().reads().any(|access| access.tensor == tensor)
}

impl Placed {
    pub fn count(&self) -> usize {
        self.lives.len()
    }

    /// `calls`, with the clearing of what each temporary may be read for before it is written. That
    /// comes just before the temporary's first use, when its memory has become its own.
    pub fn with_clearings(&self, calls: Vec<Task>) -> Result<Vec<Task>, Error> {
        let mut unwritten = Unwritten::new(self.lives.len());
        calls.iter().zip(&self.arguments).for_each(|(task, own)| unwritten.follow(task, own));
        let mut lives = self.lives.iter().zip(unwritten.finish()).peekable();
        let mut tasks = Vec::with_capacity(calls.len());
        for (call, task) in calls.into_iter().enumerate() {
            while let Some((_, spans)) = lives.next_if(|(life, _)| life.first == call) {
                tasks.extend(clearing::tasks(&spans, task.scheduled.target)?);
            }
            tasks.push(task);
        }
        Ok(tasks)
    }
}
