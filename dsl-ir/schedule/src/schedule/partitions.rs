//! How tiles lie on a chip like Trainium, and the limits that follow.
//!
//! The scratchpad has partitions, each wired to one lane of every engine. One axis of a tile lies
//! across them, folding over if it is longer, and the others lie along each. So a tile of few rows
//! leaves lanes idle, and fills its partitions as much as one of many rows does.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{
    Arena, AxisId, BufferId, DType, Diagnostic, Kernel, NodeId, Op, Region, StepCall, ValueId,
    words,
};

use crate::Scheduled;
use crate::advice::{show_tile, smaller_tile};

/// Which axis of each tile lies across the partitions.
pub struct Partitions<'a> {
    scheduled: &'a Scheduled,
    /// How well each axis suits them, from 0 for the best.
    ranks: HashMap<AxisId, usize>,
    /// The axes of each tile that is computed or written.
    passes: Vec<Vec<AxisId>>,
    /// The loads that feed the matrix engine, each with its contracted axis.
    operands: HashMap<ValueId, AxisId>,
    readers: HashMap<BufferId, ValueId>,
}

/// Room in each partition.
pub struct Room {
    /// The variable or tensor that it is for.
    pub name: String,
    /// Of one slot.
    pub bytes: u64,
    /// More than one for a pipeline's buffer.
    pub slots: u32,
    /// What it holds.
    axes: Vec<AxisId>,
}

impl Scheduled {
    /// Whether `op` is a dot that runs on the matrix engine of a chip with partitions.
    pub fn is_on_matrix_engine(&self, op: &Op) -> bool {
        let rates = &self.target.chip().matrix.gflops;
        let has_rate = |left| rates.get(self.kernel.ty(left).dtype).is_some();
        self.gpu.tensor_cores
            && matches!(*op, Op::Dot { left, .. } if has_rate(left))
            && self.kernel.own_axes(op).is_some_and(|own| own.iter().any(|it| !it.is_empty()))
    }

    /// How its tiles lie, on a chip with partitions.
    pub fn partitions(&self) -> Partitions<'_> {
        let kernel = &self.kernel;
        let (mut passes, mut operands, mut readers) = (Vec::new(), HashMap::new(), HashMap::new());
        for node in kernel.live_nodes() {
            match node.op {
                Op::Dot { left, right, axis, .. } if self.is_on_matrix_engine(&node.op) => {
                    let read = [left, right].into_iter().filter(|&it| kernel.read_of(it).is_some());
                    read.for_each(|operand| _ = operands.entry(operand).or_insert(axis));
                }
                Op::Map(..) | Op::Dot { .. } | Op::Write { .. } => {
                    passes.push(kernel.axes_of(&node.op.operands()));
                }
                Op::Staged(buffer) => _ = readers.entry(buffer).or_insert(node.results[0]),
                _ => {}
            }
        }
        let fed: HashSet<_> = operands.keys().filter_map(|&it| kernel.read_of(it)).collect();
        let others = kernel.ops().filter_map(Op::access).filter(|access| !fed.contains(access));
        let wide = others.filter(|access| kernel.axes_of(&access.index).len() > 1);
        let contiguous: HashSet<_> = wide.filter_map(|it| kernel.contiguous_axis(it)).collect();
        let (mut ranking, reduced) =
            (kernel.live_axes(), HashSet::<_>::from_iter(kernel.reduced_axes()));
        ranking.sort_by_cached_key(|&axis| {
            let size = kernel.size(axis);
            (size == 1, reduced.contains(&axis), contiguous.contains(&axis), u64::MAX - size)
        });
        let ranks = ranking.into_iter().zip(0..).collect();
        Partitions { scheduled: self, ranks, passes: words::distinct(passes), operands, readers }
    }
}

impl Partitions<'_> {
    fn best(&self, axes: &[AxisId]) -> Option<AxisId> {
        axes.iter().filter_map(|&axis| Some((self.ranks.get(&axis)?, axis))).min().map(|it| it.1)
    }

    /// The axis of a tile that lies across the partitions. With none, each has a copy of it, to
    /// combine with its own part of a larger tile.
    pub fn across(&self, axes: &[AxisId]) -> Option<AxisId> {
        let is_spread = |larger: &Vec<AxisId>| {
            axes.iter().all(|axis| larger.contains(axis)) && self.best(larger) != self.best(axes)
        };
        self.best(axes).filter(|_| !self.passes.iter().any(is_spread))
    }

    /// As [`across`](Self::across). The matrix engine wants the contracted axis there, and gets it
    /// from a copy unless the tensor's rows run along that axis.
    pub fn across_value(&self, value: ValueId) -> Option<AxisId> {
        let kernel = &self.scheduled.kernel;
        let axes = &kernel.ty(value).axes;
        let Some(&inner) = self.operands.get(&value) else {
            return self.across(axes);
        };
        if kernel.read_of(value).and_then(|it| kernel.contiguous_axis(it)) != Some(inner) {
            return Some(inner);
        }
        self.best(&Vec::from_iter(axes.iter().copied().filter(|&it| it != inner))).or(Some(inner))
    }

    /// The value that reads `buffer`.
    pub fn reader(&self, buffer: BufferId) -> Option<ValueId> {
        self.readers.get(&buffer).copied()
    }

    /// The elements of a tile in each partition, and how often it folds over.
    fn shape(&self, axes: &[AxisId], across: Option<AxisId>) -> (u64, u64) {
        let (kernel, chip) = (&self.scheduled.kernel, self.scheduled.target.chip());
        let along = Vec::from_iter(axes.iter().copied().filter(|&axis| Some(axis) != across));
        let rows = across.map_or(1, |axis| kernel.size(axis));
        (kernel.elements(&along), rows.div_ceil(chip.scratchpad.partitions))
    }

    fn bytes(&self, value: ValueId) -> u64 {
        let ty = self.scheduled.kernel.ty(value);
        let (elements, folds) = self.shape(&ty.axes, self.across_value(value));
        elements.saturating_mul(folds).saturating_mul(ty.dtype.bytes())
    }

    /// The staging buffers, and the tiles that are held when they take most room.
    pub fn rooms(&self) -> Vec<Room> {
        let kernel = &self.scheduled.kernel;
        let room = |name: &str, value, slots| {
            let (name, axes) = (name.to_owned(), kernel.ty(value).axes.clone());
            Room { name, bytes: self.bytes(value), slots, axes }
        };
        let buffers = kernel.home_buffers().into_iter().filter_map(|id| {
            let buffer = &kernel.buffers[id];
            Some(room(&kernel.signature.params[buffer.tensor].name, self.reader(id)?, buffer.slots))
        });
        let (formulas, lifetimes) = (kernel.formulas(), kernel.lifetimes());
        let is_sized = |value| kernel.ty(value).axes.iter().all(|it| self.ranks.contains_key(it));
        let is_kept = |value| {
            !formulas[value]
                && !matches!(kernel.op_of(value), Some(Op::Staged(_)))
                && is_sized(value)
        };
        let sizes: Arena<ValueId, u64> =
            kernel.values.ids().map(|it| if is_kept(it) { self.bytes(it) } else { 0 }).collect();
        let totals = lifetimes.totals(&sizes);
        let fullest = kernel.walk(&kernel.body).into_iter().max_by_key(|&node| totals[node]);
        let held = fullest.into_iter().flat_map(|node| lifetimes.held_at(node));
        let tiles = held.filter(|&value| sizes[value] > 0).map(|value| {
            let tensor = kernel.read_of(value).map(|it| &kernel.signature.params[it.tensor].name);
            let name = kernel.values[value].name.as_ref().or(tensor);
            room(name.map_or("a tile", String::as_str), value, 1)
        });
        buffers.chain(tiles).collect()
    }

    /// The bytes of each partition that a block needs, and those that it has.
    pub fn bytes_used(&self, rooms: &[Room]) -> (u64, u64) {
        let scratchpad = self.scheduled.target.chip().scratchpad;
        let bytes = rooms.iter().map(|room| room.bytes.saturating_mul(room.slots.into()));
        (bytes.fold(0, u64::saturating_add), scratchpad.kib * 1024 / scratchpad.partitions)
    }

    fn banks_of(&self, dot: NodeId) -> u64 {
        let (kernel, chip) = (&self.scheduled.kernel, self.scheduled.target.chip());
        let ty = kernel.ty(kernel.nodes[dot].results[0]);
        let (elements, folds) = self.shape(&ty.axes, self.best(&ty.axes));
        let words = elements.saturating_mul(ty.dtype.bytes() / DType::F32.bytes());
        words.div_ceil(chip.accumulators.sums_per_bank).saturating_mul(folds)
    }

    /// The accumulator banks that a block needs, and the dots that sum in them together: those of
    /// one loop's body.
    pub fn banks_used(&self) -> (u64, Vec<NodeId>) {
        let kernel = &self.scheduled.kernel;
        let used = |region: &Region| {
            let mut dots = region.nodes.clone();
            dots.retain(|&node| self.scheduled.is_on_matrix_engine(&kernel.nodes[node].op));
            (dots.iter().map(|&dot| self.banks_of(dot)).fold(0, u64::saturating_add), dots)
        };
        kernel.regions().map(used).max().unwrap_or_default()
    }
}

/// Refuses tiles that overflow a partition, or else gives notes for the plan.
pub(crate) fn check_partitions(scheduled: &Scheduled) -> Result<Vec<String>, Diagnostic> {
    let (kernel, chip) = (&scheduled.kernel, scheduled.target.chip());
    let partitions = scheduled.partitions();
    let rooms = partitions.rooms();
    let (needed, capacity) = partitions.bytes_used(&rooms);
    let [shown, all] = [needed, capacity].map(words::bytes);
    if needed > capacity {
        let term = |Room { name, bytes, slots, .. }: &Room| match slots {
            1 => format!("{name}: {}", words::bytes(*bytes)),
            _ => format!("{name}: {slots} x {}", words::bytes(*bytes)),
        };
        let largest = rooms.iter().max_by_key(|room| room.bytes).map_or(&[][..], |it| &it.axes);
        let message = format!(
            "the tiles need {shown} of each partition of the scratchpad, but on {} one has {all}",
            scheduled.target.family()
        );
        let fits = |smaller: &Partitions<'_>| smaller.bytes_used(&smaller.rooms()).0 <= capacity;
        return Err(Diagnostic::new(scheduled.blame_sizes(largest), message)
            .note(Vec::from_iter(rooms.iter().map(term)).join(" + "))
            .note(format!(
                "only one axis of a tile is spread over the {} partitions",
                chip.scratchpad.partitions
            ))
            .help(advice(scheduled, fits)));
    }
    let spread = partitions.passes.iter().filter_map(|axes| partitions.across(axes));
    let spread = match words::names(spread.map(|axis| &kernel.axes[axis].name)) {
        names if names.is_empty() => String::new(),
        names => format!(" Tiles lie with {names} across the {}.", chip.scratchpad.partitions),
    };
    let mut notes = vec![format!("A block uses {shown} of each partition's {all}.{spread}")];
    let formulas = kernel.formulas();
    let results = kernel.live_nodes().flat_map(|node| &node.results);
    let dtypes = results.filter(|&&value| !formulas[value]).map(|&value| kernel.ty(value).dtype);
    let emulated = dtypes.filter(|&dtype| chip.vector.lanes.get(dtype).is_none());
    let emulated = words::names(emulated.map(DType::name));
    if !emulated.is_empty() {
        notes.push(format!("The engines have no {emulated}, which is emulated."));
    }
    Ok(notes)
}

/// The `check` of the step `tensor_cores` on a chip with partitions.
pub(crate) fn check_matrix_engine(
    scheduled: &Scheduled,
    call: &StepCall,
) -> Result<String, Diagnostic> {
    let (kernel, chip) = (&scheduled.kernel, scheduled.target.chip());
    let (partitions, target) = (scheduled.partitions(), scheduled.target.family());
    let ((needed, dots), banks) = (partitions.banks_used(), chip.accumulators.banks);
    let (rows, columns) = (chip.scratchpad.partitions, chip.accumulators.sums_per_bank);
    if dots.is_empty() {
        let is_product = |op: &&Op| kernel.own_axes(op).is_some_and(|own| !own.concat().is_empty());
        let Some(dot) = kernel.ops().find(is_product) else {
            let message = "there is nothing for the tensor engine to do: no dot has a matrix";
            return Err(Diagnostic::new(call.pos, message).help("remove this step"));
        };
        let dtype = kernel.ty(dot.operands()[0]).dtype;
        let help = match words::list(chip.matrix.gflops.types()) {
            known if known.is_empty() => "remove this step".to_owned(),
            known => format!("it takes {known}; limit the schedule with `when(..)`"),
        };
        let message = format!("the tensor engine of {target} does not multiply {dtype}");
        return Err(Diagnostic::new(call.pos, message).help(help));
    }
    if needed > banks {
        let ty = |dot: NodeId| kernel.ty(kernel.nodes[dot].results[0]);
        let term =
            |&dot: &NodeId| format!("{}: {}", show_tile(kernel, ty(dot)), partitions.banks_of(dot));
        let largest = dots.iter().max_by_key(|&&dot| partitions.banks_of(dot));
        let axes = largest.map_or(&[][..], |&dot| &ty(dot).axes);
        let fits = |smaller: &Partitions<'_>| smaller.banks_used().0 <= banks;
        let message = format!("the sums need {needed} accumulator banks, but {target} has {banks}");
        let terms = Vec::from_iter(dots.iter().map(term)).join(" + ");
        return Err(Diagnostic::new(scheduled.blame_sizes(axes), message)
            .note(format!("{terms}, as a bank holds {rows}x{columns}"))
            .help(advice(scheduled, fits)));
    }
    let is_left_out = |(dot, _): &(&Op, _)| !scheduled.is_on_matrix_engine(dot);
    let rest = match kernel.dots().iter().any(is_left_out) {
        true => " Those that it cannot take run on the vector engine.",
        false => "",
    };
    Ok(format!(
        "Dots run on the tensor engine, in pieces of {rows}x{columns}x{rows}, and sum in {needed} \
         of its {banks} banks.{rest}"
    ))
}

/// A smaller tile with which the schedule `fits`.
fn advice(scheduled: &Scheduled, fits: impl Fn(&Partitions<'_>) -> bool) -> String {
    let with = |kernel: &Kernel| Scheduled { kernel: kernel.clone(), ..scheduled.clone() };
    match smaller_tile(&scheduled.kernel, |smaller| fits(&with(smaller).partitions())) {
        Some(tile) => format!("`{tile}` fits"),
        None => "choose smaller tiles, or loop over `tiles` in place of `whole`".to_owned(),
    }
}
