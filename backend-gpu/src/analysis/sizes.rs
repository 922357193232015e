//! Refuses what would give a thread so much unrolled code that its compiler takes minutes.

use tilewright_ir::{AxisId, AxisKind, Diagnostic, NodeId, Op, words};
use tilewright_schedule::{MAX_THREADS, Scheduled};

use super::context::Context;
use super::dots::{DotMethod, UNROLLED_PRODUCTS};
use super::layouts::Layouts;
use crate::layout::Layout;

/// The most elements of one tile in a thread, and the most products in its part of a dot.
const MOST_ELEMENTS: u64 = 512;
const MOST_PRODUCTS: u64 = 4096;

/// What one node adds to a thread's code.
struct Part {
    /// Its largest tile.
    layout: Layout,
    copies: u64,
    instructions: u64,
}

impl Layouts {
    pub fn check_sizes(&self, cx: &Context<'_>) -> Result<(), Diagnostic> {
        let mut parts = Vec::new();
        for (id, copies) in cx.kernel.unrolled_copies() {
            let layouts = self.layouts_at(cx, id);
            if let Some((layout, most)) = layouts.iter().find(|(it, most)| it.registers() > *most) {
                let message = format!("{}, but the limit is {most}", cx.share_of(layout));
                return Err(cx.refusal(message, layout, 1));
            }
            let layouts = layouts.into_iter().map(|(layout, _)| layout);
            let Some(layout) = layouts.max_by_key(Layout::registers) else { continue };
            // The code for one element is as the kernel is written, so it does not count.
            let each = cx.kernel.instructions_per_element(&cx.kernel.nodes[id]);
            let instructions = (copies * self.length(cx, id, &layout, each)).saturating_sub(each);
            parts.push(Part { layout, copies, instructions });
        }
        let instructions: u64 = parts.iter().map(|part| part.instructions).sum();
        let longest = parts.iter().max_by_key(|part| part.instructions);
        // The form for long sums has nothing to give way to, and its short form has passed.
        let is_over = instructions > Scheduled::MOST_INSTRUCTIONS && !cx.scheduled.is_long_form;
        let Some(longest) = longest.filter(|_| is_over) else {
            return Ok(());
        };
        let message = format!(
            "a thread's code would have about {instructions} instructions, but the limit is {}",
            Scheduled::MOST_INSTRUCTIONS
        );
        let mut note = cx.share_of(&longest.layout);
        if longest.copies > 1 {
            note += &format!(", in each of {} unrolled copies", longest.copies);
        }
        let refusal = cx.refusal(message, &longest.layout, longest.copies).note(note);
        Err(refusal.note(
            "loops over a thread's elements are unrolled, and a GPU's compiler is very slow on long code",
        ))
    }

    /// The layouts of the tiles that a node works on, each with the most that a thread may have of it.
    fn layouts_at(&self, cx: &Context<'_>, id: NodeId) -> Vec<(Layout, u64)> {
        let node = &cx.kernel.nodes[id];
        let mut values = node.results.clone();
        values.retain(|&it| !cx.inlining.is_positional(it));
        if matches!(node.op, Op::Print(_) | Op::Reduce { .. }) {
            values.extend(node.op.operands());
        }
        let held = values.into_iter().map(|it| self.of(it)).chain([self.of_access(id)]);
        let mut layouts: Vec<_> = held.map(|it| (it, MOST_ELEMENTS)).collect();
        if let Op::Dot { .. } = node.op {
            let plan = self.dot(id);
            layouts.extend(plan.operands.iter().flatten().map(|it| (it.clone(), MOST_ELEMENTS)));
            if let DotMethod::Reduction(frame) = &plan.method {
                layouts.push((frame.clone(), MOST_PRODUCTS));
            }
        }
        layouts
    }

    /// The instructions in one copy of a node, which has `each` for an element of its `largest` tile.
    fn length(&self, cx: &Context<'_>, id: NodeId, largest: &Layout, each: u64) -> u64 {
        let (node, elementwise) = (&cx.kernel.nodes[id], largest.registers() * each);
        let combining = |layout: &Layout, axis| match layout.of(axis).threads().next() {
            Some(_) => {
                2 * u64::from(cx.gpu.subgroup.ilog2()) * (layout.with(axis, []).registers() - 1)
            }
            None => 0,
        };
        match node.op {
            Op::Reduce { axis, value, .. } => elementwise + combining(&self.of(value), axis),
            Op::Scan { axis, .. } => elementwise + combining(&self.of(node.results[0]), axis),
            Op::Dot { axis, .. } => {
                let plan = self.dot(id);
                let products = plan.layout.registers() * u64::from(cx.size(axis));
                match &plan.method {
                    DotMethod::Reduction(frame) => elementwise + combining(frame, axis),
                    DotMethod::RegisterTile => products.min(UNROLLED_PRODUCTS),
                    // An instruction adds to four sums, and about one more loads its operands.
                    DotMethod::Matrix(matrix) | DotMethod::OpaqueMatrix(matrix, _) => {
                        products / u64::from(2 * matrix.instruction.depth)
                    }
                    DotMethod::Warpgroups(_) => elementwise,
                }
            }
            _ => elementwise,
        }
    }
}

impl Context<'_> {
    fn share_of(&self, layout: &Layout) -> String {
        let names = words::names(layout.axes().map(|(axis, _)| &self.kernel.axes[axis].name));
        match layout.registers() {
            1 => format!("each of {} threads would have one element of a tile", self.threads),
            elements => format!(
                "each of {} threads would have {elements} elements of a tile over {names}",
                self.threads
            ),
        }
    }

    /// An error that lists what would shorten the code for that many `copies` of a tile in `layout`.
    fn refusal(&self, message: String, layout: &Layout, copies: u64) -> Diagnostic {
        let axes: Vec<AxisId> = layout.axes().map(|(axis, _)| axis).collect();
        let has = |is_whole: bool| {
            let mut long = axes.iter().filter(|&&axis| self.size(axis) > 1);
            long.any(|&axis| (self.kernel.axes[axis].kind == AxisKind::Whole) == is_whole)
        };
        let fixes = [
            (copies > 1, "unroll fewer iterations"),
            (has(false), "choose smaller sizes in `tile`"),
            (self.threads < MAX_THREADS, "ask for more threads with `warps`"),
            (
                has(true) && !has(false),
                "lower the bound in `requires`, or loop over `tiles` in place of `whole`",
            ),
        ];
        let fixes = fixes.iter().filter_map(|&(helps, fix)| helps.then_some(fix));
        Diagnostic::new(self.scheduled.blame_sizes(&axes), message)
            .help(fixes.collect::<Vec<_>>().join(", or "))
    }
}
