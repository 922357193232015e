//! Gives a graph's temporaries their memory. Those whose lives do not overlap share it.

use tilewright_ir::{Arg, DType, Id, Op, WriteMode};

use super::Task;
use super::footprint::Touch;
use crate::Error;
use crate::host::device::{Allocation, Runtime};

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
    pub count: usize,
    /// What they would take if none shared.
    pub separate_bytes: usize,
    pub shared_bytes: usize,
    _memory: Vec<Box<dyn Allocation>>,
}

/// Memory that temporaries of one type use in turn, so that each finds valid elements in it.
struct Slot {
    dtype: DType,
    bytes: usize,
    /// The last call that uses it so far.
    busy_until: usize,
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

    /// Allocates, and points the arguments of `tasks` at the real memory.
    pub fn place(&self, tasks: &mut [Task], runtime: &dyn Runtime) -> Result<Placed, Error> {
        let lives = self.lives(tasks)?;
        let (mut slots, mut homes) = (Vec::<Slot>::new(), vec![0; self.0.len()]);
        for &(temporary, first, last) in &lives {
            let Temporary { bytes, dtype, .. } = self.0[temporary];
            let free = (0..slots.len())
                .filter(|&it| slots[it].dtype == dtype && slots[it].busy_until < first);
            // The least growth, then the least waste, then the one that has been free longest.
            let cost = |&it: &usize| {
                (bytes.saturating_sub(slots[it].bytes), slots[it].bytes, slots[it].busy_until)
            };
            homes[temporary] = free.min_by_key(cost).unwrap_or(slots.len());
            match slots.get_mut(homes[temporary]) {
                Some(slot) => (slot.bytes, slot.busy_until) = (slot.bytes.max(bytes), last),
                None => slots.push(Slot { dtype, bytes, busy_until: last }),
            }
        }
        let allocate = |Slot { bytes, .. }: &Slot| {
            let message =
                || format!("{} has no room for a temporary of {bytes} bytes", runtime.home().name);
            runtime.allocate(*bytes)?.ok_or_else(|| Error::OutOfMemory { message: message() })
        };
        let memory = slots.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
        for arg in tasks.iter_mut().flat_map(|task| &mut task.args) {
            let Arg::Tensor(tensor) = arg else { continue };
            if tensor.is_empty() {
                tensor.address = 0;
            } else if let Some(temporary) = self.at(tensor.address) {
                tensor.address = memory[homes[temporary]].address()
                    + (tensor.address - self.0[temporary].address);
            }
        }
        Ok(Placed {
            count: lives.len(),
            separate_bytes: lives.iter().map(|&(temporary, ..)| self.0[temporary].bytes).sum(),
            shared_bytes: slots.iter().map(|slot| slot.bytes).sum(),
            _memory: memory,
        })
    }

    /// Each temporary that is used, with the first and the last call that do, in order of the first.
    fn lives(&self, tasks: &[Task]) -> Result<Vec<(usize, usize, usize)>, Error> {
        let (mut lives, mut places) = (Vec::new(), vec![None; self.0.len()]);
        let mut written: Vec<Vec<Touch>> = vec![Vec::new(); self.0.len()];
        for (call, task) in tasks.iter().enumerate() {
            let kernel = task.kernel();
            for (id, param) in kernel.signature.params.iter() {
                let tensor = task.args[id.index()].tensor().filter(|it| !it.is_empty());
                let Some(temporary) = tensor.and_then(|it| self.at(it.address)) else { continue };
                let first = kernel.ops().find(|op| op.access().is_some_and(|it| it.tensor == id));
                let reads = matches!(
                    first,
                    Some(Op::Load { .. } | Op::Write { mode: WriteMode::ScatterAdd, .. })
                );
                let view = tensor.and_then(|it| Touch::whole(*it, param.is_mutable()));
                let view = view.expect("the tensor is not empty");
                if reads && !written[temporary].iter().any(|earlier| view.conflicts(earlier)) {
                    let name = &param.name;
                    return Err(task.program.refuse(format!(
                        "it reads `{name}`, a temporary that no earlier call of the graph has written"
                    )));
                }
                written[temporary].extend(view.writes.then_some(view));
                let place = *places[temporary].get_or_insert(lives.len());
                match lives.get_mut(place) {
                    Some((_, _, last)) => *last = call,
                    None => lives.push((temporary, call, call)),
                }
            }
        }
        Ok(lives)
    }
}
