//! Chooses the axes that vectors run along.
//!
//! The choice is one ranking of all axes. A tile lies in memory, and a pass runs, along the
//! highest-ranked axis that it has. So tiles that meet always agree, and only a load or a store
//! can need a transposition.

use tilewright_ir::{AxisId, Kernel, LoopVar, MapOp, NodeId, Op, ValueId, words};
use tilewright_schedule::Scheduled;

use super::roles::Roles;

const LANES: f64 = 16.0;
/// What stands in for a number of iterations that is not known.
const USUAL_ITERATIONS: f64 = 8.0;
/// Rough cycles for each element that is transposed.
pub const TRANSPOSED: f64 = 0.5;
/// Rough cycles for each element that is gathered.
pub const GATHERED: f64 = 4.0;

pub(super) struct Layout {
    /// Highest first.
    ranking: Vec<AxisId>,
}

impl Layout {
    /// Starts from the later axes, and promotes one at a time while that lowers the estimate.
    pub fn choose(scheduled: &Scheduled) -> Self {
        let model = Model::new(scheduled);
        let mut best = Self { ranking: scheduled.kernel.live_axes().into_iter().rev().collect() };
        let mut least = model.cycles(&best);
        // The bound keeps a kernel with hundreds of loops quick to compile.
        for _ in
            0..best.ranking.len().min(2_000_000 / (best.ranking.len() * model.nodes.len()).max(1))
        {
            let promotions = (1..best.ranking.len()).map(|place| {
                let mut ranking = best.ranking.clone();
                ranking[..=place].rotate_right(1);
                let layout = Self { ranking };
                (model.cycles(&layout), layout)
            });
            match promotions.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((cycles, layout)) if cycles < least => (least, best) = (cycles, layout),
                _ => break,
            }
        }
        best
    }

    /// The highest-ranked of `axes`.
    pub fn vector_axis(&self, axes: &[AxisId]) -> Option<AxisId> {
        match axes {
            [] | [_] => axes.first().copied(),
            _ => self.ranking.iter().copied().find(|axis| axes.contains(axis)),
        }
    }

    /// A sentence for the plan.
    pub fn describe(&self, kernel: &Kernel) -> Option<String> {
        let passes = kernel.ops().filter_map(|op| match op {
            Op::Write { access, .. } => Some(kernel.axes_of(&access.index)),
            Op::Reduce { value, .. } | Op::Scan { value, .. } => {
                Some(kernel.ty(*value).axes.clone())
            }
            _ => None,
        });
        let along = words::names(
            passes.filter_map(|axes| Some(&kernel.axes[self.vector_axis(&axes)?].name)),
        );
        (!along.is_empty()).then(|| {
            format!("Elementwise operations fuse into loops whose vectors run along {along}.")
        })
    }
}

/// Rough cycles for one vector of an elementwise operation.
pub(super) fn cycles_for_vector(op: MapOp) -> u32 {
    use MapOp::*;
    match op {
        Add | Sub | Mul | Neg | Abs | Min | Max | MulAdd | And | Or | Xor | Not | Shl | Shr => 1,
        Lt | Le | Gt | Ge | Eq | Ne | Select | Cast | Floor => 1,
        _ => 12,
    }
}

/// Estimates one block's cycles under a layout.
struct Model<'a> {
    scheduled: &'a Scheduled,
    /// Each node, with how often a block runs it.
    nodes: Vec<(NodeId, f64)>,
    /// The likely length of each axis.
    lens: tilewright_ir::Arena<AxisId, f64>,
}

impl<'a> Model<'a> {
    fn new(scheduled: &'a Scheduled) -> Self {
        let kernel = &scheduled.kernel;
        let longest =
            |var| kernel.longest_span(var, &scheduled.guards).map(|span| span.max(1) as f64);
        let mut lens = kernel.axes.map(|axis| f64::from(axis.size.unwrap_or(1)));
        for axis in kernel.live_axes() {
            lens[axis] = lens[axis].min(longest(LoopVar::Tiles(axis)).unwrap_or(f64::MAX));
        }
        let mut runs = kernel.nodes.map(|_| 1.0);
        for (_, looped) in kernel.loops() {
            let step = match looped.var {
                LoopVar::Range(_) => 1.0,
                LoopVar::Tiles(axis) => lens[axis],
            };
            let iterations =
                longest(looped.var).map_or(USUAL_ITERATIONS, |span| (span / step).ceil());
            kernel.walk(&looped.body).into_iter().for_each(|node| runs[node] *= iterations);
        }
        let nodes = kernel.walk(&kernel.body).into_iter().map(|node| (node, runs[node])).collect();
        Self { scheduled, nodes, lens }
    }

    fn elements(&self, axes: &[AxisId]) -> f64 {
        axes.iter().map(|&axis| self.lens[axis]).product()
    }

    /// The rows of a tile that lies along `along`, and its vectors.
    fn rows_and_vectors(&self, axes: &[AxisId], along: Option<AxisId>) -> (f64, f64) {
        let len = along.map_or(1.0, |axis| self.lens[axis]);
        let rows = self.elements(axes) / len;
        (rows, rows * (len / LANES).ceil())
    }

    fn cycles(&self, layout: &Layout) -> f64 {
        let kernel = &self.scheduled.kernel;
        let mut read_anyhow = Vec::new();
        let mut cycles = 0.0;
        // Backwards, so that a dot is met before the loads that feed it.
        for &(id, runs) in self.nodes.iter().rev() {
            let node = &kernel.nodes[id];
            let result = node.results.first().map_or(&[][..], |&result| &kernel.ty(result).axes);
            let pass = |axes: &[AxisId]| self.rows_and_vectors(axes, layout.vector_axis(axes));
            let once = match &node.op {
                Op::Map(op, _) => pass(result).1 * f64::from(cycles_for_vector(*op)),
                Op::Reduce { axis, value, .. } | Op::Scan { axis, value } => {
                    let axes = &kernel.ty(*value).axes;
                    let (rows, vectors) = pass(axes);
                    vectors
                        + if layout.vector_axis(axes) == Some(*axis) { rows * 12.0 } else { 0.0 }
                }
                Op::Dot { .. } => self.dot(layout, id, &mut read_anyhow),
                Op::Load { .. } if read_anyhow.contains(&node.results[0]) => 0.0,
                Op::Stage { buffer, .. }
                    if read_anyhow
                        .iter()
                        .any(|&read| kernel.op_of(read) == Some(&Op::Staged(*buffer))) =>
                {
                    0.0
                }
                op => op.access().map_or(0.0, |access| {
                    let axes = kernel.axes_of(&access.index);
                    let is_along_rows = kernel.contiguous_axis(access) == layout.vector_axis(&axes);
                    let per_element = if kernel.is_regular(access) { TRANSPOSED } else { GATHERED };
                    if is_along_rows { 0.0 } else { self.elements(&axes) * per_element }
                }),
            };
            cycles += once * runs;
        }
        cycles
    }

    /// Adds to `read_anyhow` the operands that this dot can read with any strides.
    fn dot(&self, layout: &Layout, node: NodeId, read_anyhow: &mut Vec<ValueId>) -> f64 {
        let kernel = &self.scheduled.kernel;
        let roles = Roles::of(kernel, layout, node);
        let result = kernel.ty(kernel.nodes[node].results[0]);
        if kernel.ty(roles.left).dtype == result.dtype {
            read_anyhow.push(roles.left);
        }
        let has_few_rows = roles.rows.is_none_or(|rows| {
            crate::sums_along_depth(self.lens[rows] as usize, self.lens[roles.depth] as usize)
        });
        let right = kernel.op_of(roles.right).and_then(Op::access);
        if has_few_rows
            && right.is_some_and(|right| kernel.contiguous_axis(right) == Some(roles.depth))
        {
            read_anyhow.push(roles.right);
        }
        let count = |axis: Option<AxisId>| self.scheduled.register_count(axis?);
        // `register_tile` means its longer side to run along vectors.
        let is_turned = count(roles.rows)
            .zip(count(roles.columns))
            .is_some_and(|(rows, columns)| rows > columns);
        let vectors = self.rows_and_vectors(&result.axes, roles.columns).1;
        vectors * self.lens[roles.depth] * if is_turned { 1000.0 } else { 0.5 }
    }
}
