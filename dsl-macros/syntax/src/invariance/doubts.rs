//! Finds the loops that the proof leaves in doubt, and what makes them long.

use tilewright_ir::{AxisBound, AxisId, AxisKind, Expr, Kernel, LoopVar, Op, words};

use super::proof::{Leak, axis_of};
use super::sources::Sources;

/// The search's steps would not reach any more names.
const MOST_NAMES: usize = 32;

/// The loops of one name, of which some are not proven.
pub(super) struct Doubt<'a> {
    pub name: &'a str,
    pub axes: Vec<AxisId>,
    /// The extents and scalars that make them long.
    pub ends: Vec<Expr>,
    /// The positions that each covers, if the host can tell.
    pub spans: Vec<Expr>,
}

impl<'a> Doubt<'a> {
    pub fn all(kernel: &'a Kernel, leaks: &[Leak]) -> Vec<Self> {
        let sources = Sources::new(kernel);
        let names = words::distinct(leaks.iter().map(|leak| kernel.axes[leak.axis].name.as_str()));
        let doubts = names.into_iter().take(MOST_NAMES).map(|name| {
            let mut axes = Vec::from_iter(kernel.axes.ids());
            axes.retain(|&it| {
                kernel.axes[it].name == name && kernel.axes[it].kind != AxisKind::Whole
            });
            let ends = words::distinct(axes.iter().take(8).flat_map(|&axis| sources.ends_of(axis)));
            let spans = axes.iter().take(8).filter_map(|&axis| kernel.span(LoopVar::Tiles(axis)));
            let spans = words::distinct(spans.filter(|it| kernel.signature.constant(it).is_none()));
            Doubt { name, axes, ends, spans }
        });
        doubts.collect()
    }
}

/// The loops over tiles whose bounds the launch fixes, and that never ask where they end. Stopping
/// others, or any in a kernel that loads what it wrote, would often raise a false alarm.
pub(super) fn stoppable(kernel: &Kernel) -> Vec<AxisId> {
    if kernel.reads().any(|read| kernel.signature.params[read.tensor].is_mutable()) {
        return Vec::new();
    }
    let is_fixed = |value| kernel.launch_expr(value).is_some();
    let loops = kernel.loops().into_iter().filter(|(_, it)| is_fixed(it.lo) && is_fixed(it.hi));
    let mut axes = Vec::from_iter(loops.filter_map(|(_, looped)| axis_of(looped.var)));
    for op in kernel.ops() {
        if let Op::Bound(axis, AxisBound::End) = op {
            axes.retain(|other| other != axis);
        }
    }
    axes
}
