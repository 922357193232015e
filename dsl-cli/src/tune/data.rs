//! Makes random arguments, in the host's memory, for the launches that the tuner times and checks.

use std::ops::Range;

use tilewright_cpu::scalar::raw;
use tilewright_ir::{Arg, DType, Id, Launch, Op, ParamId, WriteMode, words};
use tilewright_model::Problem;

use super::task::Task;

/// Fills an output before a launch. It is a NaN in each float type.
pub const POISON: u8 = 0xFF;
const CACHE_LINE: usize = 64;
/// Where in a cache line a tensor starts, as a large `Vec` does. On whole lines, streamed stores of
/// short rows would seem cheaper than they are in a user's program.
const PLACE_IN_LINE: usize = 16;
/// Integers are often indices or counts, so they stay small.
const INTEGERS: Range<i64> = 0..16;
const FLOAT_SCALAR: f64 = 0.75;

pub struct Data {
    args: Vec<Arg>,
    /// For each parameter, its memory and the part that a tensor has.
    tensors: Vec<(Vec<u8>, Range<usize>)>,
}

/// Whether the kernel's results hang on what `tensor` held before.
pub fn is_input(task: &Task, tensor: ParamId) -> bool {
    let kernel = task.kernel();
    !kernel.writes(tensor)
        || kernel.reads().any(|read| read.tensor == tensor)
        || is_written_by(task, tensor, WriteMode::ScatterAdd)
}

pub fn is_written_by(task: &Task, tensor: ParamId, by: WriteMode) -> bool {
    let writes = |op: &Op| matches!(op, Op::Write { access, mode, .. } if access.tensor == tensor && *mode == by);
    task.kernel().ops().any(writes)
}

/// Poisoned memory, and the part of it for a tensor of that many bytes.
fn allocate(bytes: usize) -> Option<(Vec<u8>, Range<usize>)> {
    let mut memory = Vec::new();
    memory.try_reserve_exact(bytes.checked_add(CACHE_LINE)?).ok()?;
    memory.resize(bytes + CACHE_LINE, POISON);
    let start = PLACE_IN_LINE.wrapping_sub(memory.as_ptr().addr()) % CACHE_LINE;
    Some((memory, start..start + bytes))
}

impl Data {
    /// The same values at each call, with the outputs poisoned.
    pub fn random(task: &Task, problem: &Problem) -> Result<Self, String> {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut data = Self { args: problem.launch().args.to_vec(), tensors: Vec::new() };
        for ((id, param), arg) in task.kernel().signature.params.iter().zip(&mut data.args) {
            let (dtype, width) = (param.dtype, param.dtype.bytes() as usize);
            let from = if dtype.is_float() { DType::F64 } else { DType::I64 };
            let cast = raw::cast(from, dtype);
            let elements = match arg {
                Arg::Tensor(tensor) => tensor.axes().map(|(len, _)| len as usize).product(),
                Arg::Scalar(_, bits) => {
                    let value = if dtype.is_float() { FLOAT_SCALAR.to_bits() } else { *bits };
                    *bits = cast(value, 0, 0) & (u64::MAX >> (64 - 8 * width));
                    0usize
                }
            };
            let bytes = elements.saturating_mul(width);
            let (mut memory, part) = allocate(bytes).ok_or_else(|| {
                format!("there is no room for `{}`, of {}", param.name, words::bytes(bytes as u64))
            })?;
            let is_poisoned = !is_input(task, id) && dtype != DType::Bool;
            if !is_poisoned {
                for element in memory[part.clone()].chunks_exact_mut(width) {
                    let value = match dtype {
                        DType::Bool => rng.u64(..2),
                        _ if dtype.is_float() => (2.0 * rng.f64() - 1.0).to_bits(),
                        _ => rng.i64(INTEGERS) as u64,
                    };
                    element.copy_from_slice(&cast(value, 0, 0).to_le_bytes()[..width]);
                }
            }
            data.tensors.push((memory, part));
        }
        Ok(data)
    }

    pub fn shape(&self, tensor: ParamId) -> &[i64] {
        self.args[tensor.index()].tensor().map_or(&[], |it| &it.shape[..it.rank])
    }

    pub fn bytes(&self, tensor: ParamId) -> &[u8] {
        let (memory, part) = &self.tensors[tensor.index()];
        &memory[part.clone()]
    }

    pub fn bytes_mut(&mut self, tensor: ParamId) -> &mut [u8] {
        let (memory, part) = &mut self.tensors[tensor.index()];
        &mut memory[part.clone()]
    }

    /// A launch that has passed the kernel's checks, and that borrows every tensor exclusively.
    pub fn launch(&mut self, task: &Task) -> Result<Launch<'_>, String> {
        for (arg, (memory, part)) in self.args.iter_mut().zip(&mut self.tensors) {
            if let Arg::Tensor(tensor) = arg {
                tensor.address = memory[part.clone()].as_mut_ptr().expose_provenance() as u64;
            }
        }
        let checked =
            task.definition.check_launch(&Vec::from_iter(task.variant.types()), &self.args);
        checked.map(|(_, launch)| launch).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_is_aligned_no_better_than_a_users_array() {
        for bytes in [0, 4, 1000, 1 << 20] {
            let (memory, part) = allocate(bytes).unwrap();
            let tensor = &memory[part];
            assert_eq!((tensor.as_ptr().addr() % 32, tensor.len()), (16, bytes));
        }
        assert!(allocate(usize::MAX).is_none());
    }
}
