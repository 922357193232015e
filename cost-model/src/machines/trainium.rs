//! A NeuronCore, or a chip like it. An instruction takes one cycle for each element in a partition,
//! however many partitions it uses, and some more for each tile that it touches.

use tilewright_ir::{Arena, AxisId, DType, Kernel, MapOp, NodeId, Op, ValueId};
use tilewright_schedule::Scheduled;

use super::{active_cores, is_function, lanes, memory_rate, slowness};
use crate::runs::Runs;
use crate::work::{Allocation, Description, Engine, Occupancy, Work};

/// A tile as the engines see it.
#[derive(Clone, Copy)]
struct Spread {
    /// The partitions that it uses.
    rows: f64,
    /// How often it folds over them.
    folds: f64,
    /// The elements in each partition, in each fold.
    along: f64,
}

struct Pricer<'a> {
    scheduled: &'a Scheduled,
    kernel: &'a Kernel,
    runs: &'a Runs<'a>,
    formulas: Arena<ValueId, bool>,
    /// The axis of each value, or of what each node writes or stages, that lies across partitions.
    across: Arena<ValueId, Option<AxisId>>,
    accessed: Arena<NodeId, Option<AxisId>>,
    partitions: f64,
}

pub fn describe(scheduled: &Scheduled, runs: &Runs<'_>) -> Description {
    let (kernel, chip) = (&scheduled.kernel, scheduled.target.chip());
    let (partitions, nodes) = (scheduled.partitions(), kernel.walk(&kernel.body));
    let (mut across, mut accessed) = (kernel.values.map(|_| None), kernel.nodes.map(|_| None));
    for &id in &nodes {
        let node = &kernel.nodes[id];
        for &value in node.results.iter().chain(&node.op.operands()) {
            across[value] = partitions.across_value(value);
        }
        accessed[id] = match &node.op {
            Op::Load { .. } => across[node.results[0]],
            Op::Stage { buffer, .. } => {
                partitions.reader(*buffer).and_then(|it| partitions.across_value(it))
            }
            op => partitions.across(&kernel.axes_of(&op.operands())),
        };
    }
    let count = chip.scratchpad.partitions;
    let formulas = kernel.formulas();
    let pricer =
        Pricer { scheduled, kernel, runs, formulas, across, accessed, partitions: count as f64 };
    let (mut works, mut either) = (kernel.nodes.map(|_| Work::default()), Vec::new());
    for &node in &nodes {
        works[node] = pricer.node(node, &mut either);
    }
    share_out(runs, &mut works, either);

    let rooms = partitions.rooms();
    let ((needed, capacity), (banks, _)) = (partitions.bytes_used(&rooms), partitions.banks_used());
    let limits = [
        (chip.blocks_per_core, "blocks"),
        (capacity / needed.max(1), "scratchpad"),
        (chip.accumulators.banks.checked_div(banks).unwrap_or(u64::MAX), "accumulator banks"),
    ];
    let (blocks_per_core, limit) = limits.into_iter().min_by_key(|it| it.0).unwrap_or_default();
    let share = blocks_per_core as f64 / chip.blocks_per_core as f64;
    let allocations = rooms.into_iter().map(|room| Allocation {
        name: room.name,
        bytes: room.bytes.saturating_mul(count),
        slots: room.slots,
    });
    Description {
        cores: chip.cores as f64,
        occupancy: Occupancy {
            banks: Some(banks),
            ..Occupancy::new(blocks_per_core, limit, share)
        },
        allocations: allocations.collect(),
        works,
        start: Work::default(),
        overlaps_blocks: false,
    }
}

/// Moves to the scalar engine those of `either` that then finish sooner, dearest first. Each has its
/// cycles there.
fn share_out(runs: &Runs<'_>, works: &mut Arena<NodeId, Work>, mut either: Vec<(NodeId, f64)>) {
    let total =
        |engine| works.iter().map(|(node, it)| it.busy[engine] * runs.of[node]).sum::<f64>();
    let (mut vector, mut scalar) = (total(Engine::Vector), total(Engine::Scalar));
    either.sort_by(|a, b| (b.1 * runs.of[b.0]).total_cmp(&(a.1 * runs.of[a.0])));
    for (node, cycles) in either {
        let (busy, times) = (&mut works[node].busy, runs.of[node]);
        if scalar + cycles * times < vector {
            (vector, scalar) = (vector - busy[Engine::Vector] * times, scalar + cycles * times);
            (busy[Engine::Vector], busy[Engine::Scalar]) = (0.0, cycles);
        }
    }
}

impl Pricer<'_> {
    fn spread(&self, axes: &[AxisId], across: Option<AxisId>) -> Spread {
        let rows = across.map_or(1.0, |axis| self.runs.lens[axis]);
        let along = axes.iter().filter(|&&axis| Some(axis) != across).map(|&it| self.runs.lens[it]);
        let folds = (rows / self.partitions).ceil();
        Spread { rows: rows.min(self.partitions), folds, along: along.product() }
    }

    fn spread_of(&self, value: ValueId) -> Spread {
        self.spread(&self.kernel.ty(value).axes, self.across[value])
    }

    /// The cycles of `engine` for `instructions` that together read `inputs` tiles and write one.
    fn stream(&self, engine: Engine, tile: Spread, inputs: f64, instructions: f64) -> f64 {
        let (target, chip) = (self.scheduled.target, self.scheduled.target.chip());
        let (lanes, megahertz) = match engine {
            Engine::Scalar => (chip.scalar.lanes as f64, chip.scalar.clock_mhz),
            _ => (lanes(target), chip.vector.clock_mhz),
        };
        let streaming = tile.folds * tile.along * inputs.max(1.0) * (tile.rows / lanes).ceil();
        let starting = instructions * (inputs + 1.0) * chip.vector.access_cycles as f64;
        (streaming + starting) * chip.clock_mhz as f64 / megahertz as f64
    }

    fn vector(&self, work: &mut Work, tile: Spread, inputs: f64, dtype: DType) {
        let cycles = self.stream(Engine::Vector, tile, inputs, 1.0);
        work.busy[Engine::Vector] += cycles * slowness(self.scheduled.target, dtype);
        work.counters.scratchpad_bytes += self.bytes(tile, dtype) * (inputs + 1.0);
    }

    fn bytes(&self, tile: Spread, dtype: DType) -> f64 {
        tile.rows * tile.folds * tile.along * dtype.bytes() as f64
    }

    /// The cycles of the matrix engine for `pieces` stationary pieces, each against `columns`.
    fn multiply(&self, pieces: f64, columns: f64, dtype: DType) -> Option<f64> {
        let chip = self.scheduled.target.chip();
        let rate =
            chip.matrix.gflops.get(dtype)? as f64 * 1e3 / (chip.cores * chip.clock_mhz) as f64;
        let instructions = (columns / chip.accumulators.sums_per_bank as f64).ceil();
        let columns = columns.max(instructions * chip.matrix.least_columns as f64);
        Some(pieces * columns * 2.0 * self.partitions * self.partitions / rate)
    }

    /// Swaps the axis across the partitions for one along them: by multiplying with the identity
    /// and copying the result out of its banks, or else in small squares on the vector engine.
    fn transpose(&self, work: &mut Work, tile: Spread, dtype: DType, times: f64) {
        let pieces = tile.folds * (tile.along / self.partitions).ceil();
        let turned =
            Spread { rows: tile.along.min(self.partitions), folds: pieces, along: tile.rows };
        let mut once = Work::default();
        match self.multiply(pieces, tile.rows, dtype) {
            Some(cycles) => once.busy[Engine::Matrix] = cycles,
            None => self.vector(&mut once, turned, 2.0, dtype),
        }
        self.vector(&mut once, turned, 1.0, dtype);
        work.busy.add(&once.busy, times);
        work.counters += once.counters.times(times);
    }

    /// Adds to `either` what the scalar engine could do in the vector engine's place.
    fn node(&self, id: NodeId, either: &mut Vec<(NodeId, f64)>) -> Work {
        let (node, mut work) = (&self.kernel.nodes[id], Work::default());
        match node.op {
            Op::Map(op, ref operands) if !self.formulas[node.results[0]] => {
                either
                    .extend(self.map(&mut work, op, operands, node.results[0]).map(|it| (id, it)));
            }
            Op::Reduce { axis, value, .. } | Op::Scan { axis, value } => {
                let is_plain = matches!(node.op, Op::Reduce { op, .. } if !op.gives_position());
                let (ty, passes) = (self.kernel.ty(value), if is_plain { 1.0 } else { 2.0 });
                self.reduce(&mut work, &ty.axes, self.across[value], axis, passes, ty.dtype);
            }
            Op::Dot { .. } if self.scheduled.is_on_matrix_engine(&node.op) => {
                self.dot(&mut work, id)
            }
            Op::Dot { left, right, axis, .. } => {
                let (axes, dtype) =
                    (self.kernel.axes_of(&[left, right]), self.kernel.ty(node.results[0]).dtype);
                self.vector(&mut work, self.spread(&axes, self.accessed[id]), 2.0, dtype);
                self.reduce(&mut work, &axes, self.accessed[id], axis, 1.0, dtype);
            }
            Op::Load { .. } | Op::Stage { .. } | Op::Write { .. } => self.copy(&mut work, id),
            _ => {}
        }
        work
    }

    /// Gives the cycles that the scalar engine would take, if it could do it instead.
    fn map(
        &self,
        work: &mut Work,
        op: MapOp,
        operands: &[ValueId],
        result: ValueId,
    ) -> Option<f64> {
        let (tile, across) = (self.spread_of(result), self.across[result]);
        let along = |value: ValueId| {
            self.kernel.ty(value).axes.iter().copied().filter(move |&it| Some(it) != across)
        };
        let longest =
            along(result).max_by(|&a, &b| self.runs.lens[a].total_cmp(&self.runs.lens[b]));
        // An operand that lacks the longest axis is one number for each partition and instruction.
        let (mut inputs, mut instructions) = (0.0, 1f64);
        for &operand in operands.iter().filter(|&&it| !self.formulas[it]) {
            match along(operand).any(|axis| Some(axis) == longest) {
                true => inputs += 1.0,
                false => {
                    instructions =
                        instructions.max(along(operand).map(|it| self.runs.lens[it]).product())
                }
            }
        }
        let dtype = self.kernel.ty(operands[operands.len() - 1]).dtype;
        let on = |engine| {
            let apart = self.stream(engine, tile, inputs, instructions);
            let whole = self.stream(engine, tile, operands.len().min(2) as f64, 1.0);
            (if engine == Engine::Vector { apart.min(whole) } else { apart })
                * slowness(self.scheduled.target, dtype)
        };
        work.counters.scratchpad_bytes += self.bytes(tile, dtype) * (inputs + 1.0);
        let is_scaling = op == MapOp::Div && !along(operands[1]).any(|axis| Some(axis) == longest);
        if is_function(op) && !is_scaling {
            work.busy[Engine::Scalar] += on(Engine::Scalar);
            work.busy[Engine::Vector] += if inputs > 1.0 { on(Engine::Vector) } else { 0.0 };
            return None;
        }
        work.busy[Engine::Vector] += on(Engine::Vector);
        // The scalar engine computes `f(x * scale + bias)`.
        use MapOp::{Abs, Add, Cast, Mul, MulAdd, Neg, Sub};
        let is_affine = matches!(op, Add | Sub | Mul | MulAdd | Neg | Abs | Cast);
        ((is_affine || is_scaling) && inputs <= 1.0).then(|| on(Engine::Scalar))
    }

    /// Lanes cannot combine, so to reduce across the partitions their results are transposed.
    fn reduce(
        &self,
        work: &mut Work,
        axes: &[AxisId],
        across: Option<AxisId>,
        axis: AxisId,
        passes: f64,
        dtype: DType,
    ) {
        let tile = self.spread(axes, across);
        self.vector(work, tile, passes, dtype);
        if across == Some(axis) && tile.rows > 1.0 {
            self.transpose(work, Spread { folds: 1.0, ..tile }, dtype, 2.0);
        }
    }

    fn dot(&self, work: &mut Work, id: NodeId) {
        let (kernel, node) = (self.kernel, &self.kernel.nodes[id]);
        let Op::Dot { left, right, axis, acc } = node.op else { return };
        let (result, dtype) = (node.results[0], kernel.ty(left).dtype);
        let sums = self.spread_of(result);
        let is_shared = |axis: &AxisId| kernel.ty(left).has(*axis) && kernel.ty(right).has(*axis);
        let shared = kernel.ty(result).axes.iter().copied().filter(is_shared);
        let batch: f64 = shared.map(|axis| self.runs.lens[axis]).product();
        let (rows, columns) = match self.across[result].filter(is_shared) {
            Some(_) => (1.0, sums.along),
            None => (sums.folds, sums.along / batch.max(1.0)),
        };
        let pieces = batch * rows * (self.runs.lens[axis] / self.partitions).ceil();
        work.busy[Engine::Matrix] += self.multiply(pieces, columns, dtype).unwrap_or(0.0);
        for operand in [left, right] {
            work.counters.scratchpad_bytes += self.bytes(self.spread_of(operand), dtype);
            if self.across[operand] != Some(axis) {
                let times =
                    kernel.values[operand].node.map_or(1.0, |it| self.runs.ratio(it, id).min(1.0));
                self.transpose(work, self.spread_of(operand), dtype, times);
            }
        }
        // Only a sum that nothing else touches can stay in its banks.
        if acc.is_some_and(|acc| matches!(kernel.op_of(acc), Some(Op::Map(..)))) {
            self.vector(work, sums, 2.0, kernel.ty(result).dtype);
        }
    }

    fn copy(&self, work: &mut Work, id: NodeId) {
        let (kernel, op, target) = (self.kernel, &self.kernel.nodes[id].op, self.scheduled.target);
        let (Some(access), chip) = (op.access(), target.chip()) else { return };
        let (axes, dtype) = (kernel.axes_of(&access.index), self.runs.tensor(access).dtype);
        let (across, shape) = (self.accessed[id], self.runs.shape(access, 1));
        let mut tile = self.spread(&axes, across);
        let mut runs = shape.runs.max(tile.rows);
        if across.is_none() && !axes.is_empty() {
            (tile.rows, runs) = (self.partitions, shape.runs * self.partitions);
        } else if across.is_some() && across == kernel.contiguous_axis(access) && tile.along > 1.0 {
            // A run cannot lie across partitions. Long ones are cut up, and short ones transposed.
            if tile.folds >= self.partitions {
                runs = shape.runs * tile.rows;
            } else {
                let turned = Spread {
                    rows: tile.along.min(self.partitions),
                    folds: (tile.along / self.partitions).ceil(),
                    along: tile.rows * tile.folds,
                };
                self.transpose(work, turned, dtype, 1.0);
                (tile, runs) = (turned, shape.runs.max(turned.rows));
            }
        }
        let bytes = shape.bytes * self.runs.inside[id];
        let delivered = if across.is_none() { bytes * tile.rows } else { bytes };
        let engines = (tile.rows / self.partitions * chip.dma.engines as f64).ceil().max(1.0);
        let rate = engines * chip.dma.mb_per_s as f64 / chip.clock_mhz as f64;
        let moving = (delivered + runs * chip.dma.run_overhead_bytes as f64) / rate;
        let share = memory_rate(target) / active_cores(self.runs, chip.cores as f64);
        work.busy[Engine::Memory] += moving.max(bytes / share);
        work.counters.memory_bytes += bytes;
        work.counters.scratchpad_bytes += delivered;
        let Op::Write { value, .. } = op else {
            work.counters.bytes_read += bytes;
            work.latency = chip.memory.latency_cycles as f64;
            return;
        };
        work.counters.bytes_written += bytes;
        // DMA cannot reach the banks.
        let is_summed = matches!(kernel.op_of(*value), Some(Op::For(_) | Op::Dot { .. }));
        if is_summed && self.scheduled.gpu.tensor_cores {
            self.vector(work, self.spread_of(*value), 1.0, dtype);
        }
    }
}
