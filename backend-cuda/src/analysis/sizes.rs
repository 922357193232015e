//! Refuses layouts that give a thread too much of a tile.

use tilewright_ir::{AxisId, Diagnostic, Op, words};

use super::{DotMethod, Facts, Placement};

/// The most elements of one tile in a thread, and the most products in its part of a dot. Beyond
/// these the unrolled code would take minutes to compile.
const MOST_ELEMENTS: u64 = 1024;
const MOST_PRODUCTS: u64 = 4096;

impl Placement {
    pub fn check_sizes(&self, facts: &Facts<'_>) -> Result<(), Diagnostic> {
        let kernel = facts.kernel;
        for id in kernel.walk(&kernel.body) {
            let node = &kernel.nodes[id];
            let mut values = node.results.clone();
            values.retain(|&it| !facts.inlining.is_positional(it));
            let mut layouts: Vec<_> =
                values.iter().map(|&it| (self.of(it), MOST_ELEMENTS)).collect();
            layouts.push((self.of_access(id), MOST_ELEMENTS));
            match node.op {
                Op::Print(_) | Op::Reduce { .. } => {
                    let operands = node.op.operands().into_iter();
                    layouts.extend(operands.map(|it| (self.of(it), MOST_ELEMENTS)));
                }
                Op::Dot { .. } => {
                    let plan = self.dot(id);
                    layouts.extend(
                        plan.operands.iter().flatten().map(|it| (it.clone(), MOST_ELEMENTS)),
                    );
                    if let DotMethod::Fold(frame) = &plan.method {
                        layouts.push((frame.clone(), MOST_PRODUCTS));
                    }
                }
                _ => {}
            }
            if let Some((layout, most)) = layouts.iter().find(|(it, most)| it.registers() > *most) {
                let axes: Vec<AxisId> = layout.axes().map(|(axis, _)| axis).collect();
                let message = format!(
                    "each of {} threads would have {} elements of a tile over {}, but the limit is {most}",
                    facts.threads,
                    layout.registers(),
                    words::names(axes.iter().map(|&axis| &kernel.axes[axis].name)),
                );
                return Err(Diagnostic::new(facts.scheduled.blame_sizes(&axes), message)
                    .help("choose smaller tiles, or more warps"));
            }
        }
        Ok(())
    }
}
