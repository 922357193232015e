//! What the emitter needs to know of a kernel before it writes any of it.

mod alignment;
mod dots;
mod fusion;
mod inlining;
mod likeness;
mod placement;
mod scores;
mod sizes;

pub use alignment::{Alignment, Multiples};
pub use dots::{DotMethod, DotPlan, UNROLLED_PRODUCTS};
pub use fusion::Fusion;
pub use inlining::Inlining;
pub use placement::Placement;
pub use scores::{Exponential, Scores};
use tilewright_ir::{Arena, AxisId, Kernel, LoopVar, NodeId, Op, Ranges, ValueId};
use tilewright_schedule::{Producer, Scheduled};

use crate::{Fit, Path};

/// The facts about one path of a scheduled kernel that do not depend on layouts.
pub struct Facts<'a> {
    pub scheduled: &'a Scheduled,
    pub kernel: &'a Kernel,
    pub path: Path,
    /// Those that compute.
    pub threads: u32,
    /// What the launch allows, if that is less than the fast path would take.
    pub fit: Option<&'a Fit>,
    /// Whether it is one of the functions of a graph's kernel, and not a kernel itself.
    pub is_in_graph: bool,
    /// Only code that uses the copy engine has one.
    pub producer: Option<Producer>,
    pub uses: Arena<ValueId, u32>,
    pub ranges: Ranges,
    pub fusion: Fusion,
    pub scores: Scores,
    pub inlining: Inlining,
    /// The axes that the launch promises no ragged edge.
    pub whole_tiles: Vec<AxisId>,
}

impl<'a> Facts<'a> {
    pub fn new(scheduled: &'a Scheduled, path: Path) -> Self {
        let kernel = &scheduled.kernel;
        let uses = kernel.use_counts();
        let longest = (path == Path::Fast).then_some(crate::launch::LONGEST_FAST_EXTENT);
        let (ranges, fusion) = (Ranges::new(kernel, longest), Fusion::new(kernel, &uses));
        let scores = Scores::new(scheduled, &uses);
        let inlining = Inlining::new(kernel, &uses, &fusion, &scores);
        let (threads, producer) =
            (scheduled.threads(), scheduled.producer().filter(|_| path == Path::Fast));
        Self {
            scheduled,
            kernel,
            path,
            threads,
            producer,
            uses,
            ranges,
            fusion,
            scores,
            inlining,
            whole_tiles: Vec::new(),
            fit: None,
            is_in_graph: false,
        }
    }

    /// For the fast path, within `fit`.
    pub fn fitted(scheduled: &'a Scheduled, fit: &'a Fit) -> Self {
        let producer = scheduled.producer().filter(|_| fit.suits_copy_engine);
        Self { fit: Some(fit), producer, ..Self::new(scheduled, Path::Fast) }
    }

    /// Whether `node` is a `Stage` that the copy engine makes.
    pub fn is_bulk(&self, node: NodeId) -> bool {
        self.path == Path::Fast
            && self.fit.is_none_or(|fit| fit.suits_copy_engine)
            && matches!(&self.kernel.nodes[node].op, Op::Stage { access, .. }
                if self.scheduled.gpu.tma.contains(&access.tensor))
    }

    /// The size of `axis`, which the limits keep within 32 bits.
    pub fn size(&self, axis: AxisId) -> u32 {
        self.kernel.size(axis) as u32
    }

    /// From one value of `var` to the next.
    pub fn step(&self, var: LoopVar) -> u32 {
        self.kernel.step(var) as u32
    }
}
