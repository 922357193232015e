//! What the GPU steps chose, and the figures that follow from it. The steps' checks and the CUDA
//! backend both read them here, so the two cannot disagree.

mod code_size;

use std::collections::BTreeMap;

use tilewright_ir::{AxisId, BufferId, DType, Gpu, MatrixInstruction, Op, ParamId};

use super::{Arrangement, GpuChoices, Scheduled, Summary};

/// The most threads in a block.
pub const MAX_THREADS: u32 = 1024;
/// Bytes in the widest access of one thread, which is the unit of swizzling and padding too.
pub const CHUNK: u64 = 16;

/// A dot that runs in pieces, each of which is one matrix instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixDot {
    /// An axis that only the left operand has.
    pub rows: AxisId,
    /// An axis that only the right operand has.
    pub columns: AxisId,
    /// The contracted axis.
    pub inner: AxisId,
    /// A row of the target's table.
    pub instruction: &'static MatrixInstruction,
}

impl MatrixDot {
    /// Each axis with the positions of it that one instruction covers.
    pub fn pieces(&self) -> [(AxisId, u32); 3] {
        let MatrixInstruction { rows, columns, depth, .. } = *self.instruction;
        [(self.rows, rows), (self.columns, columns), (self.inner, depth)]
    }
}

impl Arrangement {
    /// The bytes from one row to the next.
    pub fn pitch(self, row_bytes: u64) -> u64 {
        match self {
            Self::Padded => (row_bytes.div_ceil(CHUNK) | 1) * CHUNK,
            Self::Plain | Self::Swizzled => row_bytes,
        }
    }
}

impl GpuChoices {
    /// How the buffers of `tensor` are arranged.
    pub fn arrangement(&self, tensor: ParamId) -> Arrangement {
        let chosen = self.arrangements.iter().find(|(named, _)| *named == tensor);
        chosen.map_or(Arrangement::Plain, |&(_, arrangement)| arrangement)
    }

    /// The instruction with which `gpu` may multiply matrices of `dtype`.
    pub(crate) fn instruction(
        &self,
        dtype: DType,
        gpu: &Gpu,
    ) -> Option<&'static MatrixInstruction> {
        gpu.matrix(dtype).filter(|_| dtype != DType::F32 || self.tf32)
    }
}

impl Scheduled {
    /// Those of the target, which must be a GPU.
    pub fn capabilities(&self) -> Gpu {
        self.target.gpu().expect("the target is a GPU")
    }

    /// The count that `warps` gave `axis`.
    pub fn warp_count(&self, axis: AxisId) -> Option<u32> {
        let name = &self.kernel.axes[axis].name;
        self.gpu.warps.iter().find(|(named, _)| named == name).map(|&(_, count)| count)
    }

    /// How `dot` runs on the matrix units, if it does. Of several axes that one operand has alone,
    /// the largest that suits the instruction is taken.
    pub fn matrix_dot(&self, dot: &Op) -> Option<MatrixDot> {
        let (kernel, &Op::Dot { left, axis: inner, .. }) = (&self.kernel, dot) else { return None };
        let instruction = self.gpu.instruction(kernel.ty(left).dtype, &self.target.gpu()?)?;
        let best = |axes: &[AxisId], piece: u32| {
            let size = |axis: AxisId| kernel.axes[axis].size.unwrap_or(0);
            axes.iter().copied().max_by_key(|&axis| (size(axis) % piece == 0, size(axis)))
        };
        let [rows, columns] = kernel.own_axes(dot).filter(|_| self.gpu.tensor_cores)?;
        let (rows, columns) =
            (best(&rows, instruction.rows)?, best(&columns, instruction.columns)?);
        Some(MatrixDot { rows, columns, inner, instruction })
    }

    /// The threads over which `register_tile` spreads those of `axes` that it names.
    pub(crate) fn register_tile_threads(&self, axes: &[AxisId]) -> u64 {
        let share = |&axis: &AxisId| {
            Some(self.kernel.size(axis).div_ceil(self.register_count(axis)?.into()))
        };
        axes.iter().filter_map(share).fold(1, u64::saturating_mul)
    }

    /// Brings the [`summary`](Self::summary) up to date.
    pub fn summarize(&mut self) {
        if self.target.gpu().is_none() {
            return;
        }
        let (kernel, mut readers) = (&self.kernel, BTreeMap::<_, Vec<_>>::new());
        for node in kernel.dot_nodes() {
            for operand in
                tilewright_ir::words::distinct(kernel.nodes[node].op.operands().into_iter().take(2))
            {
                if let Some(&Op::Staged(buffer)) = kernel.op_of(operand) {
                    readers.entry(buffer).or_default().push(node);
                }
            }
        }
        self.summary = Summary { threads: self.count_threads(), readers };
    }

    /// The threads that compute in a GPU's block.
    pub fn threads(&self) -> u32 {
        self.summary.threads
    }

    /// What `warps` or `register_tile` says, or else enough for the largest tile.
    fn count_threads(&self) -> u32 {
        let (kernel, subgroup) = (&self.kernel, self.capabilities().subgroup);
        if !self.gpu.warps.is_empty() {
            return self.gpu.warps.iter().map(|(_, count)| count).product::<u32>() * subgroup;
        }
        let dots = kernel.dots();
        if !self.choices.register_tile.is_empty() {
            let most = dots.iter().map(|(_, axes)| self.register_tile_threads(axes)).max();
            return (most.unwrap_or(1).min(MAX_THREADS.into()) as u32).next_multiple_of(subgroup);
        }
        let is_chained = kernel.chains_dots();
        let for_dots = dots.iter().zip(kernel.tiles_like_results()).map(|(&(dot, axes), tiles)| {
            let elements = kernel.elements(axes);
            let wanted = match self.matrix_dot(dot) {
                // Chained dots share by rows, one instruction's to a subgroup, as long as the sums then fit.
                Some(matrix) if is_chained => {
                    let by_rows = kernel.size(matrix.rows) * u64::from(subgroup)
                        / u64::from(matrix.instruction.rows);
                    (elements / 64).min(by_rows).max(elements / 128)
                }
                Some(_) => elements.saturating_mul(tiles) / 128,
                None => elements / 64,
            };
            wanted.max((elements / 8).min(128))
        });
        let tiles = kernel.live_nodes().flat_map(|node| {
            let accessed = node.op.access().map(|access| kernel.axes_of(&access.index));
            node.results.iter().map(|&value| kernel.ty(value).axes.clone()).chain(accessed)
        });
        let largest = tiles.map(|axes| kernel.elements(&axes)).max().unwrap_or(1);
        let wanted = match for_dots.max() {
            Some(threads) => threads.max(largest / 128).max((largest / 32).min(128)),
            None => {
                let usual = (largest / 16).max((largest / 8).min(256));
                usual.max(self.threads_for_short_code().min(largest))
            }
        };
        wanted.clamp(subgroup.into(), MAX_THREADS.into()).next_power_of_two() as u32
    }

    /// The registers that each of those threads may use.
    pub fn registers_per_thread(&self) -> u32 {
        let producer = self.producer();
        let given = producer.and_then(|it| it.registers).map(|(_, given)| given);
        given.unwrap_or_else(|| {
            self.capabilities().register_limit(self.threads() + producer.map_or(0, |it| it.threads))
        })
    }

    /// The bytes of one slot of a staging buffer, with its padding.
    pub fn slot_bytes(&self, buffer: BufferId) -> u64 {
        let (kernel, order) = (&self.kernel, self.kernel.buffer_order(buffer));
        let tilewright_ir::Buffer { tensor, ty, .. } = &kernel.buffers[buffer];
        let pitch = self.gpu.arrangement(*tensor).pitch(kernel.size(order[0]) * ty.dtype.bytes());
        kernel.elements(&order[1..]).saturating_mul(pitch)
    }

    /// The bytes of every slot of every staging buffer.
    pub fn buffer_bytes(&self) -> u64 {
        let bytes = |id| self.slot_bytes(id).saturating_mul(self.kernel.buffers[id].slots.into());
        self.kernel.home_buffers().into_iter().map(bytes).fold(0, u64::saturating_add)
    }
}
