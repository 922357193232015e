//! An NVIDIA GPU. The CUDA emitter says which requests its code makes, and this prices them.

use tilewright_cuda::{Action, SharedRequests, Tally, TensorRequests};
use tilewright_ir::{
    Arena, DType, Diagnostic, Kernel, MapOp, NodeId, Op, Scheduled, Unroll, ValueId, WARP,
    WriteMode,
};

use super::{active_cores, buffers_within, is_function, lanes, memory_rate, slowness};
use crate::constants::gpu::*;
use crate::constants::{SUSTAINED, USABLE_CACHE};
use crate::reuse::Reuse;
use crate::runs::Runs;
use crate::work::{Description, Engine, Occupancy, Work, tightest};

const SECTOR: u64 = 32;
const LINE: u64 = 128;
/// Of each of a multiprocessor's four quarters, which gives them to a thread 8 at a time.
const REGISTERS: u64 = 16_384;
/// Of shared memory, for each block from `sm_80` on.
const RESERVED: u64 = 1024;

struct Pricer<'a> {
    scheduled: &'a Scheduled,
    kernel: &'a Kernel,
    runs: &'a Runs<'a>,
    tally: &'a Tally,
    warps: f64,
    /// The bytes of one run of each access that come from main memory.
    misses: Arena<NodeId, f64>,
    /// A multiprocessor's share of the bytes that L2 and main memory move in a cycle.
    cache_rate: f64,
    memory_rate: f64,
}

pub fn describe(
    scheduled: &Scheduled,
    runs: &Runs<'_>,
    reuse: &Reuse<'_>,
) -> Result<Description, Diagnostic> {
    let (kernel, target, chip) = (&scheduled.kernel, scheduled.target, scheduled.target.chip());
    let tally = tilewright_cuda::tally(scheduled)?;
    let wanted = registers(scheduled, &tally);
    let limit = u64::from(scheduled.registers_per_thread());
    let nodes = kernel.walk(&kernel.body);
    let most = nodes.iter().map(|&node| wanted[node]).max().unwrap_or(OTHER_REGISTERS);
    let occupancy = occupancy(scheduled, &tally, most.min(limit));

    let (cores, capacity) = (chip.cores as f64, (chip.cache.kib << 10) as f64 * USABLE_CACHE);
    let share = |rate: f64| (rate * SUSTAINED / active_cores(runs, cores)).min(CORE_BYTES);
    let pricer = Pricer {
        scheduled,
        kernel,
        runs,
        tally: &tally,
        warps: f64::from(tally.threads / WARP),
        misses: reuse.misses(capacity, cores * occupancy.blocks_per_core as f64),
        cache_rate: share(chip.cache.bytes_per_cycle as f64),
        memory_rate: share(memory_rate(target)),
    };
    let mut works = kernel.nodes.map(|_| Work::default());
    for node in nodes {
        works[node] = pricer.node(node, wanted[node].saturating_sub(limit));
    }
    let mut start = Work { latency: BLOCK_CYCLES, ..Work::default() };
    pricer.issue(&mut start, START_INSTRUCTIONS * pricer.warps, 1.0);
    Ok(Description {
        cores,
        lanes: lanes(target),
        occupancy,
        allocations: buffers_within(scheduled, tally.shared_bytes.into(), "exchanges"),
        works,
        start,
        overlaps_blocks: false,
    })
}

/// The registers that a thread would like at each node.
fn registers(scheduled: &Scheduled, tally: &Tally) -> Arena<NodeId, u64> {
    let kernel = &scheduled.kernel;
    let words = |value: ValueId| {
        // A dot that reads an operand from memory holds only a part of it at a time.
        let is_unread = match kernel.op_of(value) {
            Some(Op::Staged(_) | Op::Load { .. }) => {
                kernel.values[value].node.is_some_and(|node| tally.actions[node].is_empty())
            }
            _ => false,
        };
        let elements = tally.elements[value].filter(|_| !is_unread).unwrap_or(0);
        (elements * kernel.ty(value).dtype.bytes()).div_ceil(4)
    };
    let mut wanted = kernel.lifetimes().totals(&kernel.values.ids().map(words).collect());
    for node in kernel.walk(&kernel.body) {
        wanted[node] += OTHER_REGISTERS;
        if let Op::Dot { .. } = kernel.nodes[node].op {
            // Each of two steps' operands is about a side of the square that a thread sums.
            let sums = tally.elements[kernel.nodes[node].results[0]].unwrap_or(1);
            wanted[node] += 4 * sums.isqrt();
        }
    }
    wanted
}

fn occupancy(scheduled: &Scheduled, tally: &Tally, registers: u64) -> Occupancy {
    let (chip, threads) = (scheduled.target.chip(), u64::from(tally.threads));
    let reserved = if chip.architecture >= 80 { RESERVED } else { 0 };
    let warps = 4 * (REGISTERS / u64::from(WARP) / registers.next_multiple_of(8));
    let (blocks_per_core, limit) = tightest([
        (chip.threads_per_core / threads, "threads"),
        (chip.blocks_per_core, "blocks"),
        (warps * u64::from(WARP) / threads, "registers"),
        (
            (chip.scratchpad.kib << 10) / (u64::from(tally.shared_bytes) + reserved).max(1),
            "shared memory",
        ),
    ]);
    Occupancy {
        blocks_per_core,
        limit,
        share: (blocks_per_core * threads) as f64 / chip.threads_per_core as f64,
        threads: Some(tally.threads),
        registers: Some(registers as u32),
        banks: None,
    }
}

impl Pricer<'_> {
    /// Adds `count` warp instructions, each `slowness` times as long as one on `f32`.
    fn issue(&self, work: &mut Work, count: f64, slowness: f64) {
        let cycles = f64::from(WARP) * slowness / lanes(self.scheduled.target);
        work.busy[Engine::Vector] += count * cycles.max(1.0 / SCHEDULERS / ISSUED);
        work.serial += count / self.warps * (cycles * SCHEDULERS).max(WARP_CYCLES);
    }

    /// Adds `count` warp instructions that only pass through the schedulers.
    fn pass(&self, work: &mut Work, count: f64) {
        self.issue(work, count, 0.0);
    }

    /// The warp instructions that touch each element of a tile once.
    fn passes(&self, value: ValueId) -> f64 {
        let spread =
            self.kernel.elements(&self.kernel.ty(value).axes).div_ceil(self.tally.threads.into());
        self.tally.elements[value].unwrap_or(spread) as f64 * self.warps
    }

    fn node(&self, id: NodeId, spilled: u64) -> Work {
        let (node, mut work) = (&self.kernel.nodes[id], Work::default());
        let slowness = |value| slowness(self.scheduled.target, self.kernel.ty(value).dtype);
        match &node.op {
            Op::Map(op, operands) => self.map(&mut work, *op, operands, node.results[0]),
            Op::Reduce { op, value, .. } => {
                let each = if op.gives_position() { 4.0 } else { 1.0 };
                self.issue(&mut work, each * self.passes(*value), slowness(*value));
            }
            Op::Scan { value, .. } => {
                self.issue(&mut work, 3.0 * self.passes(*value), slowness(*value))
            }
            Op::Dot { .. } => self.dot(&mut work, id),
            Op::For(looped) => {
                let count = match looped.unroll {
                    Unroll::No => LOOP_INSTRUCTIONS,
                    Unroll::By(copies) => LOOP_INSTRUCTIONS / f64::from(copies),
                    Unroll::Fully(_) => 0.0,
                };
                self.pass(&mut work, count * self.warps);
            }
            Op::Pipelined { .. } => self.barrier(&mut work),
            _ => {}
        }
        for action in &self.tally.actions[id] {
            match action {
                Action::Tensor(requests) => self.tensor(&mut work, id, requests),
                Action::Shared(requests) => self.shared(&mut work, requests),
                Action::Shuffles(count) => {
                    self.pass(&mut work, 2.0 * *count as f64);
                    work.busy[Engine::Scratchpad] += *count as f64;
                    work.latency +=
                        self.scheduled.target.chip().scratchpad.latency_cycles as f64 * 5.0;
                }
                Action::Barrier => self.barrier(&mut work),
            }
        }
        if spilled > 0 && work.serial > 0.0 {
            self.spill(&mut work, id, spilled);
        }
        work
    }

    fn barrier(&self, work: &mut Work) {
        self.pass(work, self.warps);
        work.latency += BARRIER;
        work.is_fence = true;
    }

    fn map(&self, work: &mut Work, op: MapOp, operands: &[ValueId], result: ValueId) {
        let (target, is_formula) = (self.scheduled.target, self.tally.elements[result].is_none());
        let dtype = self.kernel.ty(operands[operands.len() - 1]).dtype;
        if is_formula && self.kernel.ty(result).dtype != DType::Bool {
            // An index is folded into addresses, once for the thread.
            return self.pass(work, self.warps);
        }
        let dtype = if is_formula { DType::I32 } else { dtype };
        let count = self.passes(result);
        let slowness = if op == MapOp::Cast { 1.0 } else { slowness(target, dtype) };
        if !is_function(op) {
            return self.issue(work, count, slowness);
        }
        let is_shared = op == MapOp::Div && self.passes(operands[1]) < count;
        if self.scheduled.fast_math && is_shared && dtype.is_float() {
            return self.issue(work, count, slowness);
        }
        let is_fast = self.scheduled.fast_math && dtype.is_float();
        self.issue(work, count * if is_fast { FAST_FUNCTION } else { EXACT_FUNCTION }, slowness);
        work.busy[Engine::Scalar] += count * f64::from(WARP) / target.chip().scalar.lanes as f64;
    }

    fn dot(&self, work: &mut Work, id: NodeId) {
        let (node, chip) = (&self.kernel.nodes[id], self.scheduled.target.chip());
        let Op::Dot { left, right, .. } = node.op else { return };
        let (dtype, result) = (self.kernel.ty(left).dtype, node.results[0]);
        let products = self.kernel.elements(&self.kernel.axes_of(&[left, right])) as f64;
        if let Some((matrix, gflops)) =
            self.scheduled.matrix_dot(&node.op).zip(chip.matrix.gflops.get(dtype))
        {
            let rate = gflops as f64 * 1e3 / 2.0 / (chip.cores * chip.clock_mhz) as f64;
            work.busy[Engine::Matrix] += products / rate;
            self.pass(work, products / f64::from(16 * 8 * matrix.depth));
            // Each scheduler has a tensor core of its own.
            work.serial =
                work.serial.max(products / rate * SCHEDULERS / self.warps.min(SCHEDULERS));
            return;
        }
        let count = (products / f64::from(WARP)).max(self.passes(result));
        self.issue(work, count, slowness(self.scheduled.target, self.kernel.ty(result).dtype));
        if dtype != self.kernel.ty(result).dtype {
            let sums = self.tally.elements[result].unwrap_or(1) as f64;
            self.issue(work, count * 2.0 / sums.sqrt(), 1.0);
        }
    }

    fn shared(&self, work: &mut Work, requests: &SharedRequests) {
        let (count, wavefronts) = (requests.requests as f64, requests.wavefronts as f64);
        let merges = requests.is_paired && requests.lane_bytes > 4 && !requests.writes;
        let passes = if merges { wavefronts / 2.0 } else { wavefronts };
        let rate = self.scheduled.target.chip().scratchpad.bytes_per_cycle as f64 / LINE as f64;
        self.pass(work, count);
        work.busy[Engine::Scratchpad] += passes.max(count * SHARED_REQUEST) / rate;
        work.counters.shared_wavefronts += wavefronts;
        work.counters.bank_conflicts += requests.conflicts as f64;
        work.counters.scratchpad_bytes += count * f64::from(WARP * requests.lane_bytes);
    }

    fn tensor(&self, work: &mut Work, id: NodeId, requests: &TensorRequests) {
        let (kernel, chip) = (self.kernel, self.scheduled.target.chip());
        let Some(access) = requests.op.access() else { return };
        // A dot that reads an operand in place makes the requests of that operand's load.
        let is_it = |&node: &NodeId| kernel.nodes[node].op == requests.op;
        let sources =
            kernel.nodes[id].op.operands().into_iter().filter_map(|it| kernel.values[it].node);
        let node = [id].into_iter().chain(sources).find(is_it).unwrap_or(id);

        let element = self.runs.tensor(access).dtype.bytes();
        let lane_bytes = u64::from(requests.width) * element;
        let addresses = |places: &[Vec<_>]| {
            let mut all = Vec::from_iter(places.iter().map(|it| self.runs.address(access, it)));
            all.sort_unstable();
            all.dedup();
            all
        };
        let first = addresses(&requests.lanes);
        let pieces = |size: u64| {
            first.chunk_by(|a, b| a.div_euclid(size as i64) == b.div_euclid(size as i64)).count()
                as f64
        };
        let writes = matches!(requests.op, Op::Write { .. });
        // The compiler loads once what a thread asks for twice.
        let repeats = matches!(requests.op, Op::Load { .. }) && id == node;
        let kept = if repeats {
            addresses(&requests.runs).len() as f64 / requests.runs.len() as f64
        } else {
            1.0
        };
        let (axes, count) = (kernel.axes_of(&access.index), requests.requests as f64 * kept);
        let (all, mean) = (kernel.elements(&axes) as f64, self.runs.elements(&axes));
        let filled = mean / all * self.runs.inside[node];
        let copies = |lanes: usize| lanes as f64 / requests.lanes.len().max(1) as f64;
        let mut places = requests.lanes.clone();
        places.sort_unstable();
        places.dedup();
        let distinct = copies(first.len()) / copies(places.len()).max(f64::MIN_POSITIVE);
        let bytes = all * filled * (element * requests.copies) as f64 * kept * distinct;
        let sectors = count * filled * pieces(SECTOR);

        self.pass(work, 2.0 * count);
        let passes =
            (pieces(LINE) / TAGS).max((first.len() as u64 * lane_bytes).div_ceil(LINE) as f64);
        // An asynchronous copy passes through the banks once, as it is written.
        let passes = if requests.is_async { 0.0 } else { passes * filled };
        work.busy[Engine::Scratchpad] += count * passes.max(TENSOR_REQUEST);
        let tile = self.runs.shape(access, SECTOR).rounded_to(SECTOR) * self.runs.inside[node];
        let through =
            if writes || requests.is_async { (sectors * SECTOR as f64).max(tile) } else { tile };
        let missed = self.misses[node] * self.runs.ratio(node, id);
        work.busy[Engine::Cache] += through / self.cache_rate;
        work.busy[Engine::Memory] += missed / self.memory_rate;
        let counters = &mut work.counters;
        *(if writes { &mut counters.bytes_written } else { &mut counters.bytes_read }) += bytes;
        counters.sectors += sectors;
        counters.cache_bytes += through;
        counters.memory_bytes += missed;
        if let Op::Write { mode, .. } = requests.op {
            work.busy[Engine::Cache] *= if mode == WriteMode::ScatterAdd { 2.0 } else { 1.0 };
            return;
        }
        let is_near = self.scheduled.prefetched.contains(&access.tensor);
        let far = if is_near { 0.0 } else { (missed / tile.max(1.0)).min(1.0) };
        let (near, memory) = (chip.cache.latency_cycles as f64, chip.memory.latency_cycles as f64);
        let latency = near + (memory - near) * far.sqrt();
        if id == node {
            work.latency += latency;
        } else {
            let words = count / self.warps * lane_bytes.div_ceil(4) as f64;
            work.serial += latency * (words / LOADED_AHEAD).max(0.5);
        }
    }

    /// Each register that does not fit is stored and loaded again; in a dot, at every step.
    fn spill(&self, work: &mut Work, id: NodeId, spilled: u64) {
        let steps = match self.kernel.nodes[id].op {
            Op::Dot { axis, .. } => self.kernel.size(axis).div_ceil(8),
            _ => 1,
        };
        let requests = 2.0 * (spilled * steps) as f64 * self.warps;
        self.pass(work, requests);
        work.busy[Engine::Scratchpad] += requests * TENSOR_REQUEST;
        work.busy[Engine::Cache] += requests / 2.0 * LINE as f64 / self.cache_rate;
        work.counters.spilled_bytes += requests * LINE as f64;
    }
}
