//! From the schedules as written to the programs that backends run.

mod apply;
mod barriers;
mod choose;
mod gpu;
mod partitions;
mod plan;
mod scales;
mod sums;
mod warpgroups;

use tilewright_ir::{AxisId, Diagnostic, Expr, Kernel, ParamId, Pos, StepCall, Target};

pub use apply::apply;
pub use choose::{alternatives, check_written};
pub use gpu::{Arrangement, CHUNK, GpuChoices, MAX_THREADS, MatrixDot};
pub(crate) use partitions::{check_matrix_engine, check_partitions};
pub use plan::Plan;
pub(crate) use sums::Chain;
pub use sums::{LongSum, RUN};
pub(crate) use warpgroups::LONGEST_BOX;
pub use warpgroups::{HOPPER, Producer, WarpgroupDot, swizzled_panel};

/// Lets a backend refuse a scheduled kernel, or say in sentences for the plan what it will do.
pub type Backend<'a> = &'a dyn Fn(&Scheduled) -> Result<Vec<String>, Diagnostic>;

/// A kernel with a size for every axis and every step applied, for one target.
#[derive(Clone, Debug, PartialEq)]
pub struct Scheduled {
    /// The rewritten IR.
    pub kernel: Kernel,
    /// The machine that it fits.
    pub target: Target,
    /// It runs only in launches where each of these holds.
    pub guards: Vec<Expr>,
    /// Unless each of these holds too, a launch takes the long one of its [`forms`](Self::forms).
    /// The CPU's own code needs no such choice.
    pub short_sums: Vec<Expr>,
    /// Whether it is that form, which few launches take.
    pub is_long_form: bool,
    /// The attribute that it came from; `None` for a default.
    pub written_at: Option<Pos>,
    /// The steps, in order.
    pub steps: Vec<StepCall>,
    /// One for each step, saying what it did.
    pub sentences: Vec<String>,
    /// Further sentences for the plan.
    pub notes: Vec<String>,
    /// Axes whose size no step gave.
    pub unsaid: Vec<AxisId>,
    /// Places in [`Kernel::grid`], from the one that changes slowest from block to block.
    pub block_order: Vec<usize>,
    /// A place in [`Kernel::grid`] and a count. That many consecutive blocks along it run together,
    /// and the groups take its place in `block_order`.
    pub group: Option<(usize, u32)>,
    /// From `register_tile`: the positions of each axis that one thread computes at a time.
    pub register_tile: Vec<(AxisId, u32)>,
    /// Tensors with a load that `hoist` has moved, so that its tile must be kept.
    pub hoisted: Vec<ParamId>,
    /// Tensors whose next tile is fetched into cache ahead of its use.
    pub prefetched: Vec<ParamId>,
    /// Tensors that are stored past the cache.
    pub streamed: Vec<ParamId>,
    /// Whether approximate functions, reciprocals and reassociation are allowed.
    pub fast_math: bool,
    /// What the steps for a GPU chose.
    pub gpu: GpuChoices,
}

impl Scheduled {
    /// `written`, which this was made from, with these tile sizes but no step's rewrite. The two
    /// must give the same values.
    pub fn without_rewrites(&self, written: &Kernel) -> Self {
        let mut kernel = written.clone();
        for axis in kernel.axes.ids() {
            kernel.axes[axis].size = self.kernel.axes[axis].size;
        }
        Self { block_order: (0..kernel.grid.len()).collect(), kernel, group: None, ..self.clone() }
    }

    /// `kernel` before any step.
    fn start(kernel: Kernel, target: Target) -> Self {
        Self {
            block_order: (0..kernel.grid.len()).collect(),
            kernel,
            target,
            guards: Vec::new(),
            short_sums: Vec::new(),
            is_long_form: false,
            written_at: None,
            steps: Vec::new(),
            sentences: Vec::new(),
            notes: Vec::new(),
            unsaid: Vec::new(),
            group: None,
            register_tile: Vec::new(),
            hoisted: Vec::new(),
            prefetched: Vec::new(),
            streamed: Vec::new(),
            fast_math: false,
            gpu: GpuChoices::default(),
        }
    }

    /// The count that `register_tile` gave `axis`.
    pub fn register_count(&self, axis: AxisId) -> Option<u32> {
        self.register_tile.iter().find(|(named, _)| *named == axis).map(|&(_, count)| count)
    }

    /// Whether each launch may shrink `axis`, to fit its shape and the cores. The CPU does so with
    /// the variables of `blocks` that have no written size, unless a workspace is laid out by them.
    pub fn is_fitted_at_launch(&self, axis: AxisId) -> bool {
        self.target.machine() == tilewright_ir::Machine::Cpu
            && self.kernel.axes[axis].kind == tilewright_ir::AxisKind::Block
            && self.unsaid.contains(&axis)
            && self.kernel.split.is_none()
    }

    /// The first step called `name`.
    pub fn step(&self, name: &str) -> Option<&StepCall> {
        self.steps.iter().find(|step| step.name == name)
    }

    /// Where an error about sizes points: the largest size in `tile` among those of `axes`, else
    /// the schedule, else the kernel's name.
    pub fn blame_sizes(&self, axes: &[AxisId]) -> Pos {
        let sizes =
            self.steps.iter().filter(|step| step.name == "tile").flat_map(|step| &step.args);
        let named =
            sizes.filter(|arg| axes.iter().any(|&axis| self.kernel.axes[axis].name == arg.name));
        named.max_by_key(|arg| arg.value).map(|arg| arg.pos).or(self.written_at).unwrap_or_default()
    }
}
